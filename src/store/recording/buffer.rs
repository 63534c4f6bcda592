//! One console's frames on their way to the disk. No I/O.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::Note;
use super::block::{Batch, Entry, Kind};

/// Output within this long of a frame's start joins it: finer than the eye, coarser than USB packets.
const MERGE_MS: i64 = 40;
/// The weight at which a batch is full, and so about the most that one flipped bit costs in an open segment.
pub(super) const BATCH: usize = 32 << 10;
/// What a console may hold back however much the others do.
const OWN_ROOM: usize = 256 << 10;
/// What all consoles together may hold back before one that is past its own room loses output.
pub(super) const SHARED_ROOM: usize = 40 << 20;

/// Overflow rule: what is already here is kept, and what arrives becomes a gap.
#[derive(Debug)]
pub(super) struct Buffer {
    batches: VecDeque<Batch>,
    end: u64,
    weight: usize,
    all_weight: Arc<AtomicUsize>,
    /// Asked once per batch, before its frames, so that it is never claimed too early.
    synchronised: fn() -> bool,
    synced: bool,
}

impl Buffer {
    pub fn new(end: u64, all_weight: Arc<AtomicUsize>, synchronised: fn() -> bool) -> Buffer {
        Buffer { batches: VecDeque::new(), end, weight: 0, all_weight, synchronised, synced: false }
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn batches(&self) -> usize {
        self.batches.len()
    }

    /// Adds a frame, with its bytes if it is output. Returns false if it had to become a gap.
    pub fn push(&mut self, at_ms: i64, kind: Kind, output: &[u8]) -> bool {
        let fits = self.weight < OWN_ROOM || self.all_weight.load(Relaxed) < SHARED_ROOM;
        let span = kind.span();
        let (kind, output) = if fits { (kind, output) } else { (Kind::Note(Note::Gap(span)), &[][..]) };
        let mut batch =
            match self.batches.pop_back_if(|batch| batch.weight < BATCH || ends_in_gap(batch) && !fits) {
                Some(batch) => batch,
                None => {
                    self.synced = (self.synchronised)();
                    Batch::at(self.end)
                }
            };
        let added = match (batch.index.entries.last_mut(), &kind) {
            (Some(Entry { at_ms: began, kind: Kind::Output(length), .. }), Kind::Output(more))
                if (0..MERGE_MS).contains(&at_ms.saturating_sub(*began)) =>
            {
                *length += more;
                output.len()
            }
            (Some(Entry { kind: Kind::Note(Note::Gap(length)), .. }), Kind::Note(Note::Gap(more))) => {
                *length = length.saturating_add(*more);
                0
            }
            _ => {
                let weight = kind.weight();
                batch.index.entries.push(Entry { at_ms, synced: self.synced, kind });
                weight
            }
        };
        batch.output.extend_from_slice(output);
        batch.weight += added;
        if batch.weight >= BATCH {
            batch.output.shrink_to_fit();
        }
        self.batches.push_back(batch);
        self.end = self.end.saturating_add(span);
        self.weigh(added);
        fits
    }

    pub fn take(&mut self) -> Option<Batch> {
        let batch = self.batches.pop_front()?;
        self.weight -= batch.weight;
        self.all_weight.fetch_sub(batch.weight, Relaxed);
        Some(batch)
    }

    /// Takes back a batch that could not be written.
    pub fn put_back(&mut self, batch: Batch) {
        self.weigh(batch.weight);
        self.batches.push_front(batch);
    }

    fn weigh(&mut self, added: usize) {
        self.weight += added;
        self.all_weight.fetch_add(added, Relaxed);
    }
}

fn ends_in_gap(batch: &Batch) -> bool {
    matches!(batch.index.entries.last(), Some(Entry { kind: Kind::Note(Note::Gap(_)), .. }))
}
