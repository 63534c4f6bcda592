//! A console's files, and what their names say.
//!
//! `NUMBER_OFFSET.rec` is a segment as it was appended, and `NUMBER_OFFSET_LATEST.zst` the same once
//! compressed. OFFSET is the console's offset at its start, and LATEST the latest time in it.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::block::{Blocks, Index};

/// A segment is closed once it is this long, which bounds the memory of reading one.
pub(super) const MAX_LENGTH: u64 = 4 << 20;

/// A console's folder. A name cannot lead out of `dir`: one that would is written in hex.
pub(super) fn folder(dir: &Path, name: &str) -> PathBuf {
    if name.bytes().all(|byte| byte == b'.') || name.contains(['/', '\0']) {
        return dir.join(format!("%{}", data_encoding::HEXLOWER.encode(name.as_bytes())));
    }
    dir.join(name)
}

/// Options that write a file, and create it for its owner alone.
pub(super) fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true).mode(0o600);
    options
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Segment {
    pub number: u64,
    pub offset: u64,
    /// Known once the segment is compressed.
    pub latest_ms: Option<i64>,
}

impl Segment {
    /// The segments in a folder, by number. Of one that is there in both forms, the compressed one.
    pub fn list(folder: &Path) -> io::Result<BTreeMap<u64, Segment>> {
        let mut segments = BTreeMap::new();
        let entries = match fs::read_dir(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(segments),
            entries => entries?,
        };
        for entry in entries {
            if let Some(segment) = entry?.file_name().to_str().and_then(Segment::parse)
                && (segment.latest_ms.is_some() || !segments.contains_key(&segment.number))
            {
                segments.insert(segment.number, segment);
            }
        }
        Ok(segments)
    }

    fn parse(name: &str) -> Option<Segment> {
        let (stem, latest_ms) = match name.strip_suffix(".zst") {
            Some(stem) => {
                stem.rsplit_once('_').and_then(|(stem, ms)| Some((stem, Some(ms.parse().ok()?))))?
            }
            None => (name.strip_suffix(".rec")?, None),
        };
        let (number, offset) = stem.split_once('_')?;
        Some(Segment { number: number.parse().ok()?, offset: offset.parse().ok()?, latest_ms })
    }

    pub fn path(&self, folder: &Path) -> PathBuf {
        let Segment { number, offset, latest_ms } = self;
        folder.join(match latest_ms {
            Some(latest) => format!("{number:010}_{offset}_{latest}.zst"),
            None => format!("{number:010}_{offset}.rec"),
        })
    }

    pub fn uncompressed(&self) -> Segment {
        Segment { latest_ms: None, ..*self }
    }

    /// Where the segment's torn tails are set aside.
    pub fn torn_path(&self, folder: &Path) -> PathBuf {
        self.uncompressed().path(folder).with_extension("torn")
    }

    pub fn read(&self, folder: &Path) -> io::Result<Blocks> {
        self.read_windows(folder, &[], |_| false)
    }

    /// Reads only as far back from the end as it takes to start at a block that is `early_enough`.
    pub fn read_end(&self, folder: &Path, early_enough: impl Fn(&Index) -> bool) -> io::Result<Blocks> {
        self.read_windows(folder, &[16 << 10, 256 << 10], early_enough)
    }

    fn read_windows(
        &self,
        folder: &Path,
        windows: &[u64],
        early_enough: impl Fn(&Index) -> bool,
    ) -> io::Result<Blocks> {
        let file = File::open(self.path(folder))?;
        let length = file.metadata()?.len();
        if length > 4 * MAX_LENGTH {
            return Err(ErrorKind::FileTooLarge.into());
        }
        let from = |base: u64| {
            let mut bytes = vec![0; (length - base) as usize];
            file.read_exact_at(&mut bytes, base).map(|()| Blocks::new(bytes, base))
        };
        for window in windows.iter().filter(|window| **window < length) {
            let mut blocks = from(length - window)?;
            if matches!(blocks.align(), Some(Ok(block)) if early_enough(&block.index)) {
                return Ok(blocks);
            }
        }
        from(0)
    }
}
