//! The SD card's FAT partition, through which its owner sets the box up from any laptop.
//!
//! Whoever can write to the card owns the box, so this needs no credential. A set-up file is used once: it
//! is checked whole, applied, and replaced by a copy without its secrets.

mod file;
mod system;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

pub use file::Setup;

use crate::config::{Config, Problem, Source};
use crate::identity::{Role, User, Users, password};
use crate::store::audit::Entry;
use crate::store::{Folder, Store};
use crate::{Code, Refusal, Result, clock};

/// Notepad and TextEdit add `.txt` to a name, and then hide it.
const SETUP: [&str; 3] = ["portcullis-setup.toml", "portcullis-setup.toml.txt", "portcullis-setup.toml.rtf"];
const APPLIED: &str = "portcullis-setup.applied.toml";
const ERROR: &str = "portcullis-setup-error.txt";
const RELAYS: &str = "relays.txt";

pub struct Card {
    /// Where the FAT partition is mounted.
    pub boot: PathBuf,
    /// Where the system's own settings are kept.
    pub system: PathBuf,
    pub config: PathBuf,
}

impl Card {
    /// Applies the set-up file, and says whether there was one. The daemon must be stopped.
    pub fn provision(&self) -> Result<bool> {
        let mut defaults = system::defaults()?;
        defaults.retain(|(name, _)| !self.system.join(name).exists());
        let defaulted = self.change_system(defaults);
        let Some(path) = SETUP.iter().map(|name| self.boot.join(name)).find(|path| path.exists()) else {
            return defaulted.map(|()| false);
        };
        let error = self.boot.join(ERROR);
        shred(&error).map_err(unwritable(&error))?;
        let Err(mistake) = self.apply(&path) else { return Ok(true) };
        let report = format!("{mistake}\n\nCorrect the set-up file, and start the box again.\n");
        put(&error, &report.replace('\n', "\r\n")).map_err(unwritable(&error))?;
        // The report may quote a password, so it goes nowhere but beside the file.
        Code::BadArgument.refuse("The set-up file was not applied.", format!("See {}.", error.display()))
    }

    fn apply(&self, path: &Path) -> Result<(), Box<dyn std::error::Error>> {
        let setup = Setup::read(path).map_err(|problem| {
            format!(
                "{}\nNothing was changed.",
                Problem { file: path.file_name().unwrap_or_default().into(), ..problem }
            )
        })?;
        let config = setup.panel.as_ref().map(|panel| self.with_panel(panel)).transpose()?;
        // These come first, so that a box whose state is damaged can still be reached and mended.
        self.change_system(system::changes(&setup)?)?;
        let folder = Folder::new(Config::state_dir_of(&self.config)?);
        // On a thread of its own, which becomes the state's owner for good.
        let stored =
            std::thread::scope(|scope| scope.spawn(|| self.change_state(&folder, &setup, config)).join());
        stored.map_err(|_| "The state could not be changed.")??;

        let note = "# This has been applied, and its passwords removed. To use it again, rename it to";
        put(&self.boot.join(APPLIED), &format!("{note} {}.\n\n{}", SETUP[0], toml::to_string(&setup)?))?;
        Ok(shred(path)?)
    }

    fn change_system(&self, changes: Vec<system::Change>) -> Result<()> {
        changes.into_iter().try_for_each(|(name, text)| {
            let path = self.system.join(name);
            // What is in a folder of its own is read by services that are not root.
            let mode = if name.contains('/') { 0o644 } else { 0o600 };
            text.map_or_else(|| shred(&path), |text| replace(&path, &text, mode)).map_err(unwritable(&path))
        })
    }

    /// The config's text with another `[panel]`.
    fn with_panel(&self, panel: &toml::Table) -> Result<String, Box<dyn std::error::Error>> {
        let mut document: toml_edit::DocumentMut = Source::read(&self.config)?.text().parse()?;
        let panel: toml_edit::DocumentMut = toml::to_string(panel)?.parse()?;
        document.insert(
            "panel",
            toml_edit::Table::from_iter(panel.iter().map(|(key, item)| (key, item.clone()))).into(),
        );
        let text = document.to_string();
        Config::parse(&self.config, &text).map_err(|problem| {
            format!("[panel] does not fit the box's config: {}\nNothing was changed.", problem.message)
        })?;
        Ok(text)
    }

    fn change_state(&self, folder: &Folder, setup: &Setup, config: Option<String>) -> Result<()> {
        let _lock = folder.try_lock_as_owner().map_err(Refusal::storage)?.ok_or_else(|| {
            Code::Conflict
                .because("The daemon is running.", "The set-up file is applied when the box starts.")
        })?;
        let mut store = Store::open(folder)?;
        store.certify(&Entry::by_box("box.provisioned").with("via", "card").with("setup", setup))?;
        if let Some(text) = config {
            replace(&self.config, &text, 0o640).map_err(unwritable(&self.config))?;
        }
        let Some(admin) = &setup.admin else { return Ok(()) };
        let users = Users::load(&store)?;
        let old = users.named(admin.name());
        let entry =
            Entry::by_box(if old.is_some() { "user.reset" } else { "user.added" }).with("via", "card");
        let user = User {
            name: old.as_ref().map_or(admin.name().into(), |old| old.name.clone()),
            role: Role::Admin,
            hosts: vec!["*".into()],
            password_hash: admin.password.as_deref().map(password::hash).transpose()?,
            keys: admin.keys()?,
            created_ms: old.map_or_else(clock::now_ms, |old| old.created_ms),
            ended: CancellationToken::new(),
        };
        users.save(&mut store, entry, user).map(drop)
    }

    /// Has the firmware keep every load powered from power-on.
    pub fn write_relay_levels(&self, config: &Config) -> Result<()> {
        let path = self.boot.join(RELAYS);
        put(&path, &system::relay_levels(config)).map_err(unwritable(&path))
    }
}

/// Writes to the FAT, which has no journal, only if the text is new.
fn put(path: &Path, text: &str) -> io::Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    let mut file = File::create(path)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()
}

/// After a power cut the file is the old one or the new.
fn replace(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}

/// Removing a file leaves its bytes on the partition, so they are blanked first.
fn shred(path: &Path) -> io::Result<()> {
    if !path.exists() {
        return Ok(());
    }
    let mut file = File::options().write(true).open(path)?;
    let size = file.metadata()?.len();
    io::copy(&mut io::Read::take(io::repeat(b' '), size), &mut file)?;
    file.sync_all()?;
    fs::remove_file(path)
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Refusal {
    move |error| {
        Code::Unavailable
            .because(format!("{} cannot be written: {error}.", path.display()), "Check the card.")
    }
}
