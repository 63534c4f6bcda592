//! Second copies of what the box cannot do without. `NAME.spare` is the content's SHA-256 on one line, and
//! then the content.

use std::fmt::Display;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Folder;
use crate::text::sha256;

fn spare_of(path: &Path) -> PathBuf {
    path.with_added_extension("spare")
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub(super) fn remove_if_there(path: &Path) -> io::Result<()> {
    unless_absent(fs::remove_file(path)).map(drop)
}

fn mode_of(path: &Path) -> u32 {
    path.metadata().map_or(0o600, |file| file.permissions().mode() & 0o644)
}

impl Folder {
    /// One that is damaged is reported, and counts as absent.
    pub(super) fn read_spare(&self, path: &Path) -> Option<Vec<u8>> {
        let spare = spare_of(path);
        let stored = fs::read(&spare).ok()?;
        let split = stored.split_at_checked(65);
        let sound = split.filter(|(sum, content)| *sum == format!("{}\n", sha256(content)).as_bytes());
        if sound.is_none() {
            let (name, original) = (self.name_of(&spare), self.name_of(path));
            self.report(format!("{name} was damaged, and is made again from {original}."), &[&spare]);
            let _ = fs::remove_file(&spare);
        }
        sound.map(|(_, content)| content.to_vec())
    }

    /// After an error there is no spare, as an outdated one could bring back what was revoked.
    pub(super) fn write_spare(&self, path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
        let (spare, sum) = (spare_of(path), sha256(content));
        self.write_whole(&spare, &*[sum.as_bytes(), b"\n", content].concat(), mode)
            .inspect_err(|_| drop(fs::remove_file(&spare)))
    }

    /// Writes a file that never changes afterwards, such as a key, and its spare.
    pub fn write_key(&self, path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
        remove_if_there(&spare_of(path))?;
        self.write_whole(path, content, mode)?;
        // If this fails, the next read tries again.
        let _ = self.write_spare(path, content, mode);
        Ok(())
    }

    /// Reads what `write_key` wrote, and mends either copy from the other. `None` if there is neither.
    pub fn read_key<T, E: Display>(
        &self,
        path: &Path,
        parse: impl Fn(&[u8]) -> Result<T, E>,
    ) -> io::Result<Option<T>> {
        let name = self.name_of(path);
        let parse = |content: &[u8]| parse(content).map_err(|why| io::Error::other(format!("{name}: {why}")));
        let stored = unless_absent(fs::read(path));
        let Some(spare) = self.read_spare(path) else {
            let Some(content) = stored? else { return Ok(None) };
            let key = parse(&content)?;
            let _ = self.write_spare(path, &content, mode_of(path));
            return Ok(Some(key));
        };
        if stored.ok().flatten().as_ref() != Some(&spare) {
            let what = format!(
                "{name} was damaged, replaced or removed, so its spare is used. To change it on purpose, \
                 remove {name}.spare first."
            );
            self.report(what, &[path]);
            let _ = self.write_whole(path, &*spare, mode_of(&spare_of(path)));
        }
        parse(&spare).map(Some)
    }
}
