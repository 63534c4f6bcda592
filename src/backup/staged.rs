//! A backup that has been unpacked and checked beside the state, which it has not touched yet.

use std::io::{self, Read};
use std::net::{SocketAddr, TcpListener};
use std::path::{Component, Path, PathBuf};

use age::DecryptError;
use tempfile::TempDir;
use toml_edit::DocumentMut;

use super::{CONFIG, FORMAT, MANIFEST, Manifest, PROFILES, WORK_FACTOR, moves, scratch, swap};
use crate::config::{Config, Source};
use crate::gate::Enrolled;
use crate::identity::Agents;
use crate::store::audit::{self, Entry};
use crate::store::{Folder, Outlasts, Store};
use crate::text::{quoted, visible};
use crate::{Code, Refusal, Result};

const UNCHANGED: &str = "Nothing was changed.";
/// Left free on the disk, so that the audit log and the recordings go on.
const RESERVE: u64 = 32 << 20;
/// The least room that a file takes.
const BLOCK: u64 = 4096;

pub(crate) struct Staged {
    scratch: TempDir,
    store: Store,
    pub manifest: Manifest,
    pub config: Config,
    pub agents: Vec<Enrolled>,
    pub warnings: Vec<String>,
}

impl Staged {
    pub fn unpack(running: &Config, passphrase: String, file: impl Read) -> Result<Self> {
        let folder = Folder::new(&running.state_dir);
        tempfile::tempfile_in(running.path.parent().unwrap_or(&running.path)).map_err(|error| {
            Code::Unavailable.because(
                format!("The folder of {} cannot be written: {error}.", running.path.display()),
                "Let the owner of the state folder write to it.",
            )
        })?;
        let plain = decrypt(passphrase, file)?;
        let scratch = scratch(&folder).map_err(Refusal::storage)?;
        let new = scratch.path().join(swap::NEW);
        let manifest = extract(plain, &folder, &new)?;

        let mut warnings = Vec::new();
        let config = adapt(&new.join("config").join(CONFIG), running, &mut warnings)?;
        let state = Folder::new(new.join("state"));
        if !state.database().is_file() {
            return Err(damaged("it holds no database"));
        }
        let store = Store::open(&state).map_err(|refusal| from_later(&manifest, &refusal.problem))?;
        let damage = audit::verify(&state, None).damage;
        warnings
            .extend(damage.map(|damage| format!("Its audit log was damaged before the backup. {damage}")));
        let agents = Agents::load(&store)?.enrolled();
        Ok(Self { scratch, store, manifest, config, agents, warnings })
    }

    /// From here on the restore happens, at the next start at the latest. A request, grant or undo that was
    /// open when the backup was made may have been settled since, so it does not come back.
    pub fn commit(mut self, folder: &Folder, entry: &Entry) -> Result<()> {
        self.store.commit(Outlasts::PowerCut, Some(entry), |db| {
            db.execute_batch(
                "DELETE FROM requests WHERE live; DELETE FROM undos; DELETE FROM settings WHERE name = 'grants'",
            )
        })?;
        drop(self.store);
        swap::schedule(folder, self.scratch.path()).map_err(Refusal::storage)
    }
}

fn decrypt(passphrase: String, file: impl Read) -> Result<impl Read> {
    let mut identity = age::scrypt::Identity::new(passphrase.into());
    // One more is what the `age` program uses.
    identity.set_max_work_factor(WORK_FACTOR + 1);
    let header = age::Decryptor::new(file).map_err(|_| {
        Code::BadArgument.because(
            "That is not a backup, or its start is damaged.",
            "Give a file from `portcullis backup`.",
        )
    })?;
    header.decrypt([&identity as _].into_iter()).map_err(|error| match error {
        DecryptError::DecryptionFailed => Code::BadArgument.because("The passphrase is wrong.", UNCHANGED),
        error => damaged(error),
    })
}

fn extract(plain: impl Read, folder: &Folder, into: &Path) -> Result<Manifest> {
    let disk = rustix::fs::statvfs(folder.path()).map_err(Refusal::storage)?;
    let mut room = (disk.f_bavail * disk.f_frsize).saturating_sub(RESERVE);
    std::fs::create_dir(into).map_err(Refusal::storage)?;
    let mut archive = tar::Archive::new(zstd::Decoder::new(plain).map_err(damaged)?);
    let mut entries = archive.entries().map_err(damaged)?;
    let first = entries.next().ok_or_else(|| damaged("it is empty"))?.map_err(damaged)?;
    let manifest: Manifest = serde_json::from_reader(first.take(BLOCK))
        .map_err(|_| damaged(format!("it does not start with {MANIFEST}")))?;
    if manifest.format > FORMAT {
        return Err(from_later(&manifest, "Its format is newer."));
    }
    for entry in entries {
        let mut entry = entry.map_err(damaged)?;
        let (name, kind) = (entry.path().map_err(damaged)?.into_owned(), entry.header().entry_type());
        if !(kind.is_file() || kind.is_dir()) || !belongs(folder, &name) {
            return Err(damaged(format!("{} does not belong in it", quoted(&name.to_string_lossy()))));
        }
        room = room.checked_sub(entry.size().saturating_add(BLOCK)).ok_or_else(|| {
            Code::Limit
                .because("The backup does not fit on this disk.", "Free some space, or use a larger card.")
        })?;
        entry.unpack_in(into).map_err(damaged)?;
    }
    // Only the last block shows that nothing was cut off.
    io::copy(&mut archive.into_inner().take(1 << 20), &mut io::sink()).map_err(damaged)?;
    Ok(manifest)
}

fn belongs(folder: &Folder, name: &Path) -> bool {
    let top: PathBuf = name.components().skip(1).take(1).collect();
    name.components().all(|part| matches!(part, Component::Normal(_)))
        && (name == Path::new("config").join(CONFIG)
            || name.starts_with(Path::new("config").join(PROFILES))
            || name.starts_with("state") && top != Path::new("") && moves(folder, &folder.path().join(top)))
}

/// Rewrites the backup's config so that the daemon is sure to start on it here.
fn adapt(path: &Path, running: &Config, warnings: &mut Vec<String>) -> Result<Config> {
    let unusable = |problem: crate::config::Problem| {
        Code::BadArgument
            .because(format!("The backup's config cannot be used: {}", problem.message), UNCHANGED)
    };
    let document =
        |path| Source::read(path).map_err(unusable)?.text().parse::<DocumentMut>().map_err(damaged);
    let (mut text, listen) = (document(path)?, Config::load(path).map_err(unusable)?.listen);
    text.insert("state_dir", toml_edit::value(&*running.state_dir.to_string_lossy()));

    let own =
        [running.listen.https, running.listen.http, running.listen.ssh].map(|own| own.map(|own| own.port()));
    let is_taken = |wanted: &SocketAddr| {
        let port = if own.contains(&Some(wanted.port())) { 0 } else { wanted.port() };
        TcpListener::bind((wanted.ip(), port)).is_err()
    };
    // A relative path is relative to the config, which is about to move.
    let is_here = |file: &Path| {
        let beside = path.parent().and_then(|staged| file.strip_prefix(staged).ok());
        beside.map_or(file.into(), |name| running.path.with_file_name(name)).is_file()
    };
    if let Some(address) = [listen.https, listen.http, listen.ssh].into_iter().flatten().find(is_taken) {
        warnings.push(format!("{address} is not free here, so this box keeps its own [listen]."));
        text.remove("listen");
        text.extend(document(&running.path)?.remove_entry("listen"));
    } else if listen.own_certificate().is_some_and(|(chain, key)| !is_here(chain) || !is_here(key))
        && let Some(table) = text.get_mut("listen").and_then(|listen| listen.as_table_like_mut())
    {
        warnings
            .push("The files of `certificate` and `key` are not here, so the box's own CA is used.".into());
        table.remove("certificate");
        table.remove("key");
    }
    std::fs::write(path, text.to_string()).map_err(Refusal::storage)?;
    Config::load(path).map_err(unusable)
}

fn damaged(why: impl std::fmt::Display) -> Refusal {
    let why = why.to_string();
    let why = visible(why.lines().next().unwrap_or_default());
    Code::BadArgument.because(
        format!("The backup is damaged or cut short ({why})."),
        format!("{UNCHANGED} Try another copy."),
    )
}

fn from_later(manifest: &Manifest, problem: &str) -> Refusal {
    Code::Conflict.because(
        format!("This backup, from version {}, cannot be opened. {problem}", quoted(&manifest.version)),
        format!(
            "{UNCHANGED} This box has {}: if that is older, upgrade it first.",
            env!("CARGO_PKG_VERSION")
        ),
    )
}
