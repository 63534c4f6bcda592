//! Puts a staged backup in place, while nothing has the state open.
//!
//! Each step can be repeated, so a power cut at any point leaves the rest to the next start. The waiting
//! folder collects what is replaced, and the last step renames it into `replaced/`.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};

use super::{CONFIG, PROFILES, listed, movable, profiles, replaced};
use crate::store::{Folder, FolderLock};

/// Holds what the backup brought.
pub(super) const NEW: &str = "new";

fn waiting(folder: &Folder) -> PathBuf {
    folder.path().join(".restore")
}

pub fn is_waiting(folder: &Folder) -> bool {
    waiting(folder).exists()
}

pub(super) fn schedule(folder: &Folder, staged: &Path) -> io::Result<()> {
    sync(staged)?;
    fs::rename(staged, waiting(folder))?;
    sync(folder.path())
}

/// Finishes the restore that [`is_waiting`].
pub fn take_up(lock: &FolderLock, config: &Path) -> io::Result<()> {
    let (folder, config) = (lock.folder(), &std::path::absolute(config)?);
    let old = waiting(folder);
    let (new, set_aside) = (old.join(NEW), old.join(NEW).join("set-aside"));
    if !set_aside.exists() {
        fs::create_dir_all(old.join("state"))?;
        let brings_recordings = Folder::new(new.join("state")).recordings().exists();
        let mut paths = movable(folder, config)?;
        paths.retain(|path| brings_recordings || *path != folder.recordings());
        move_into(&old.join("state"), paths)?;
        copy(config, &old.join(CONFIG))?;
        copy(&profiles(config), &old.join(PROFILES))?;
        sync(&old)?;
        File::create(set_aside)?;
        sync(&old)?;
    }
    move_into(folder.path(), listed(&new.join("state"))?)?;

    if profiles(config).exists() {
        fs::remove_dir_all(profiles(config))?;
    }
    copy(&new.join("config").join(PROFILES), &profiles(config))?;
    let (config, was) = (config.canonicalize()?, config.metadata()?);
    let beside = config.with_extension("restored");
    fs::copy(new.join("config").join(CONFIG), &beside)?;
    fs::set_permissions(&beside, was.permissions())?;
    // Only root can give a file away.
    let _ = chown(&beside, Some(was.uid()), Some(was.gid()));
    sync(&beside)?;
    fs::rename(beside, &config)?;
    sync(&config)?;

    fs::create_dir_all(replaced(folder))?;
    let numbered =
        (1..=u32::MAX).map(|number| replaced(folder).join(number.to_string())).find(|path| !path.exists());
    let kept = numbered.ok_or(io::ErrorKind::StorageFull)?;
    fs::rename(old, &kept)?;
    sync(&kept)?;
    fs::remove_dir_all(kept.join(NEW))
}

fn move_into(folder: &Path, paths: Vec<PathBuf>) -> io::Result<()> {
    paths.iter().try_for_each(|path| fs::rename(path, folder.join(path.file_name().unwrap_or_default())))
}

/// Copies a file or a tree, if it is there.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_file() {
        fs::copy(from, to)?;
    } else if from.is_dir() {
        fs::create_dir_all(to)?;
        for child in listed(from)? {
            copy(&child, &to.join(child.file_name().unwrap_or_default()))?;
        }
    }
    Ok(())
}

/// Puts the whole file system of `path` on disk.
fn sync(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(path)?)?)
}
