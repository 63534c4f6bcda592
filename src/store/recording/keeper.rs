//! The slow work on stored segments: syncing, compressing, and keeping to the quota.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use zstd::bulk::{Compressor, Decompressor};

use super::block::Batch;
use super::segment::{self, Segment};
use super::writer::Written;

/// How long written frames may wait for the card. This bounds what a power cut takes; each sync rewrites
/// the file's last page and the journal, so it also sets the wear.
const SYNC_AFTER: Duration = Duration::from_secs(10);
/// The weight of a compressed block, and so the most that one flipped bit costs in a closed segment.
const BLOCK: usize = 256 << 10;
/// A disk filled by something else costs no console the last of its history.
const KEPT_ON_A_FULL_DISK: u64 = 8 << 20;
/// Compression comes before eviction, as it may make that needless, but only this many segments at a time.
const ROUND: usize = 16;

/// The free space on a disk, and how much of it recordings leave for the database.
pub(super) struct Space {
    pub free: u64,
    pub reserve: u64,
}

impl Space {
    pub fn of(dir: &Path) -> Space {
        rustix::fs::statvfs(dir).map_or(Space { free: u64::MAX, reserve: 0 }, |disk| Space {
            free: disk.f_bavail.saturating_mul(disk.f_frsize),
            reserve: (disk.f_blocks.saturating_mul(disk.f_frsize) / 16).min(128 << 20),
        })
    }
}

/// News from the writing thread.
pub(super) struct Report {
    pub quota: u64,
    pub written: Vec<Written>,
}

/// One console's segments by number, each with the room that it takes.
#[derive(Default)]
struct Shelf {
    segments: BTreeMap<u64, (Segment, u64)>,
    size: u64,
}

impl Shelf {
    fn put(&mut self, segment: Segment, length: u64) {
        let size = length.next_multiple_of(4096);
        self.size += size;
        self.size -= self.segments.insert(segment.number, (segment, size)).map_or(0, |(_, size)| size);
    }
}

pub(super) struct Keeper {
    dir: PathBuf,
    quota: u64,
    shelves: BTreeMap<PathBuf, Shelf>,
    to_compress: VecDeque<(PathBuf, Segment)>,
    to_sync: BTreeSet<PathBuf>,
    sync_at: Option<Instant>,
}

impl Keeper {
    pub fn new(dir: PathBuf, quota: u64) -> Keeper {
        let (shelves, to_compress, to_sync) = Default::default();
        Keeper { dir, quota, shelves, to_compress, to_sync, sync_at: None }
    }

    /// Works until the sender is gone and nothing is left to do.
    pub fn run(mut self, reports: Receiver<Report>, alarm: impl Fn(String)) {
        let dir = self.dir.clone();
        let check = |what: &str, outcome: io::Result<()>| match outcome {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                alarm(format!("cannot {what} recordings in {}: {error}; check the disk", dir.display()));
            }
            _ => {}
        };
        for entry in fs::read_dir(&dir).into_iter().flatten().flatten().filter(|entry| entry.path().is_dir())
        {
            check("list", self.survey(entry.path()));
        }
        let mut open = true;
        loop {
            reports.try_iter().for_each(|report| self.note(report));
            for _ in 0..ROUND.min(self.to_compress.len()) {
                check("compress", self.compress_next());
            }
            check("remove old", self.evict());
            if !open || self.sync_at.is_some_and(|at| at <= Instant::now()) {
                self.sync_at = None;
                for path in std::mem::take(&mut self.to_sync) {
                    check("sync", File::open(path).and_then(|file| file.sync_data()));
                }
            }
            if !self.to_compress.is_empty() {
                continue;
            }
            if !open {
                return;
            }
            let wait = self.sync_at.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
            match reports.recv_timeout(wait) {
                Ok(report) => self.note(report),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => open = false,
            }
        }
    }

    fn survey(&mut self, folder: PathBuf) -> io::Result<()> {
        for segment in Segment::list(&folder)?.into_values() {
            if segment.latest_ms.is_some() {
                // Left behind if the last run ended just after compressing it.
                let _ = fs::remove_file(segment.uncompressed().path(&folder));
            }
            let length = fs::metadata(segment.path(&folder)).map_or(0, |file| file.len());
            self.shelve(Written { folder: folder.clone(), segment, length });
        }
        Ok(())
    }

    fn note(&mut self, report: Report) {
        self.quota = report.quota;
        for written in report.written {
            self.sync_at.get_or_insert_with(|| Instant::now() + SYNC_AFTER);
            self.to_sync.insert(written.segment.path(&written.folder));
            self.shelve(written);
        }
    }

    /// A segment is closed by the arrival of the next.
    fn shelve(&mut self, Written { folder, segment, length }: Written) {
        let shelf = self.shelves.entry(folder.clone()).or_default();
        match shelf.segments.last_key_value() {
            // The survey has already seen further than this report.
            Some((newest, _)) if *newest > segment.number => return,
            Some((newest, (closed, _))) if *newest < segment.number && closed.latest_ms.is_none() => {
                self.to_compress.push_back((folder, *closed));
            }
            _ => {}
        }
        shelf.put(segment, length);
    }

    fn compress_next(&mut self) -> io::Result<()> {
        let Some((folder, plain)) = self.to_compress.pop_front() else { return Ok(()) };
        let Some((segment, bytes)) = compress(&folder, plain)? else { return Ok(()) };
        let draft = folder.join("compressing");
        let stored = segment::private().truncate(true).open(&draft).and_then(|mut file| {
            file.write_all(&bytes)?;
            file.sync_data()?;
            fs::rename(&draft, segment.path(&folder))
        });
        stored.inspect_err(|_| drop(fs::remove_file(&draft)))?;
        // The copy must be safe from a power cut before the original goes.
        File::open(&folder)?.sync_all()?;
        fs::remove_file(plain.path(&folder))?;
        self.shelves.entry(folder).or_default().put(segment, bytes.len() as u64);
        Ok(())
    }

    /// Removes the oldest segment of the console that takes the most room, until all fit. A console within
    /// an equal share of the quota therefore never loses anything to another.
    fn evict(&mut self) -> io::Result<()> {
        let share = self.quota / self.shelves.len().max(1) as u64;
        let mut over_quota =
            self.shelves.values().map(|shelf| shelf.size).sum::<u64>().saturating_sub(self.quota);
        let Space { free, reserve } = Space::of(&self.dir);
        let mut over_disk = reserve.saturating_sub(free);
        while let Some((folder, shelf)) = self
            .shelves
            .iter_mut()
            .filter(|(_, shelf)| shelf.segments.len() > 1)
            .max_by_key(|(_, shelf)| shelf.size)
            && (over_quota > 0 && shelf.size > share || over_disk > 0 && shelf.size > KEPT_ON_A_FULL_DISK)
            && let Some(oldest) = shelf.segments.first_entry()
        {
            let (segment, size) = *oldest.get();
            match fs::remove_file(segment.path(folder)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => drop(fs::remove_file(segment.torn_path(folder))),
            }
            oldest.remove();
            shelf.size -= size;
            (over_quota, over_disk) = (over_quota.saturating_sub(size), over_disk.saturating_sub(size));
        }
        Ok(())
    }
}

/// A segment's compressed name and bytes. One with a flaw is left as it is, for whoever wants to salvage it.
fn compress(folder: &Path, segment: Segment) -> io::Result<Option<(Segment, Vec<u8>)>> {
    let (mut zstd, mut unzstd) = (Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?, Decompressor::new()?);
    let mut blocks = segment.read(folder)?;
    let (mut bytes, mut latest_ms) = (Vec::new(), 0);
    let (mut batch, mut end) = (Batch::at(segment.offset), segment.offset);
    while let Some(block) = blocks.next() {
        let Some(block) = block.ok().filter(|block| block.index.offset == end) else { return Ok(None) };
        (end, latest_ms) = (block.index.end(), block.index.latest_ms().max(latest_ms));
        batch.output.append(&mut blocks.output(&block, &mut unzstd)?);
        batch.weight += block.index.entries.iter().map(|entry| entry.kind.weight()).sum::<usize>();
        batch.index.entries.extend(block.index.entries);
        if batch.weight >= BLOCK || blocks.is_finished() {
            bytes.append(&mut batch.encode(bytes.len() as u64, Some(&mut zstd))?);
            batch = Batch::at(end);
        }
    }
    Ok(Some((Segment { latest_ms: Some(latest_ms), ..segment }, bytes)))
}
