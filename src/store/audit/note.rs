//! A note of the last synced entry, outside the database. Without it, a damaged write-ahead log would pass for
//! a shorter history.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use super::Head;
use crate::store::Folder;

const NAME: &str = ".head";

impl Head {
    /// The entry must be synced first. The note is not: after a power cut it is older, or fails its checksum.
    pub(in crate::store) fn note(&self, folder: &Folder) {
        let head = format!("{:020}:{}", self.seq, self.hash);
        let line = format!("{head} {:08x}\n", crc32fast::hash(head.as_bytes()));
        let mut options = File::options();
        let file = options.write(true).create(true).mode(0o600).open(folder.beside_database(NAME));
        let _ = file.and_then(|file| file.write_all_at(line.as_bytes(), 0));
    }

    pub(in crate::store) fn noted(folder: &Folder) -> Option<Self> {
        let line = std::fs::read_to_string(folder.beside_database(NAME)).ok()?;
        let (head, sum) = line.trim_end().split_once(' ')?;
        head.parse().ok().filter(|_| u32::from_str_radix(sum, 16) == Ok(crc32fast::hash(head.as_bytes())))
    }
}
