//! A box in one file: a tar archive, compressed with zstd, and encrypted with age under a passphrase.
//!
//! The archive holds `backup.json`, then `config/` and `state/`. The state folder goes in whole but for what
//! is bound to one card, so whatever is stored there moves with the box.

mod staged;
mod swap;

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

pub(crate) use staged::Staged;
pub use swap::{is_waiting, take_up};

use crate::config::Config;
use crate::store::{Folder, read_only};
use crate::text::{json, timestamp};
use crate::{Refusal, Result, clock};

const FORMAT: u32 = 1;
const MANIFEST: &str = "backup.json";
const CONFIG: &str = "portcullis.toml";
const PROFILES: &str = "profiles";
const SCRATCH: &str = ".backup-";
/// scrypt takes 1 KiB << this. A Pi Zero 2 W has 512 MiB.
const WORK_FACTOR: u8 = 17;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// Of the program that made the backup.
    pub version: String,
    pub made: String,
    #[serde(rename = "box")]
    pub box_name: String,
}

pub(crate) fn write(config: &Config, recordings: bool, passphrase: String, out: impl Write) -> Result<()> {
    let folder = Folder::new(&config.state_dir);
    let scratch = scratch(&folder).map_err(Refusal::storage)?;
    // The database comes first: the files that it refers to are written before it does.
    let copy = Folder::new(scratch.path()).database();
    folder.private_file(&copy).map_err(Refusal::storage)?;
    read_only(&folder)?.execute("VACUUM INTO ?", [copy.to_string_lossy()])?;
    let manifest = json(&Manifest {
        format: FORMAT,
        version: env!("CARGO_PKG_VERSION").into(),
        made: timestamp(clock::now_ms()),
        box_name: rustix::system::uname().nodename().to_string_lossy().into(),
    });
    let pack = || {
        let mut recipient = age::scrypt::Recipient::new(passphrase.into());
        recipient.set_work_factor(WORK_FACTOR);
        let encryptor = age::Encryptor::with_recipients([&recipient as _].into_iter());
        let encrypted = encryptor.map_err(io::Error::other)?.wrap_output(out)?;
        let mut archive = tar::Builder::new(zstd::Encoder::new(encrypted, 3)?);
        std::fs::write(scratch.path().join(MANIFEST), manifest)?;
        append(&mut archive, &scratch.path().join(MANIFEST), MANIFEST.as_ref())?;
        append(&mut archive, &config.path, &Path::new("config").join(CONFIG))?;
        append(&mut archive, &profiles(&config.path), &Path::new("config").join(PROFILES))?;
        let is_wanted = |path: &PathBuf| {
            !path.to_string_lossy().starts_with(&*folder.database().to_string_lossy())
                && (recordings || *path != folder.recordings())
        };
        for path in movable(&folder, &config.path)?.into_iter().filter(is_wanted).chain([copy]) {
            append(&mut archive, &path, &Path::new("state").join(path.file_name().unwrap_or_default()))?;
        }
        archive.into_inner()?.finish()?.finish()?.flush()
    };
    pack().map_err(Refusal::storage)
}

/// Adds a file or a tree. A recording may grow or be evicted meanwhile.
fn append(archive: &mut tar::Builder<impl Write>, path: &Path, name: &Path) -> io::Result<()> {
    let opened = path
        .metadata()
        .and_then(|kind| (kind.is_file() || kind.is_dir()).then(|| File::open(path)).transpose());
    let file = match opened {
        Ok(Some(file)) => file,
        Err(error) if error.kind() != ErrorKind::NotFound => {
            return Err(io::Error::other(format!("{}: {error}", path.display())));
        }
        _ => return Ok(()),
    };
    let (metadata, mut header) = (file.metadata()?, tar::Header::new_gnu());
    header.set_metadata(&metadata);
    if metadata.is_file() {
        return archive.append_data(&mut header, name, file.chain(io::repeat(0)).take(metadata.len()));
    }
    archive.append_data(&mut header, name, io::empty())?;
    listed(path)?
        .iter()
        .try_for_each(|child| append(archive, child, &name.join(child.file_name().unwrap_or_default())))
}

fn listed(folder: &Path) -> io::Result<Vec<PathBuf>> {
    std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// What is in the state folder and belongs to the box, not to the card or to this run.
fn movable(folder: &Folder, config: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = listed(folder.path())?;
    paths.retain(|path| moves(folder, path) && !config.starts_with(path) && *path != profiles(config));
    Ok(paths)
}

/// `path` is at the top of the state folder.
fn moves(folder: &Folder, path: &Path) -> bool {
    let stays = [
        folder.socket(),
        folder.switched_off(0),
        replaced(folder),
        folder.damaged(),
        folder.path().join("lost+found"),
    ];
    path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
        && !stays.iter().any(|stays| stays.starts_with(path))
}

fn profiles(config: &Path) -> PathBuf {
    config.with_file_name(PROFILES)
}

/// Where a restore puts what it replaces.
pub fn replaced(folder: &Folder) -> PathBuf {
    folder.path().join("replaced")
}

/// One backup or restore runs at a time, so any other scratch folder was left by a crash.
fn scratch(folder: &Folder) -> io::Result<TempDir> {
    use std::os::unix::fs::PermissionsExt;
    let is_scratch =
        |path: &PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SCRATCH));
    listed(folder.path())?.into_iter().filter(is_scratch).try_for_each(std::fs::remove_dir_all)?;
    tempfile::Builder::new()
        .prefix(SCRATCH)
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in(folder.path())
}
