//! Reading a recording back, with or without a daemon. Nothing here writes.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use zstd::bulk::Decompressor;

use super::block::{Block, Blocks, Entry, Flaw, Kind};
use super::passage::{Joint, Joints, Passage};
use super::segment::{self, Segment};
use super::{Body, Frame, Note, Start};

/// Whether anything was ever recorded for this console. An unreadable folder counts, so that reading it can
/// say what is wrong.
pub fn exists(dir: &Path, name: &str) -> bool {
    !Segment::list(&segment::folder(dir, name)).is_ok_and(|segments| segments.is_empty())
}

/// A console's frames in the order they happened, up to at least what was stored at the call.
///
/// It holds one segment in memory at a time. Output that the quota removes before it is reached shows as a
/// [`Note::Gap`], and whatever cannot be read as [`Body::Damaged`].
pub fn read(dir: &Path, name: &str, from: Start) -> impl Iterator<Item = Frame> + Send + use<> {
    passages(dir, name, from).flat_map(Passage::into_frames)
}

/// As [`read`], in far fewer pieces.
pub fn passages(dir: &Path, name: &str, from: Start) -> impl Iterator<Item = Passage> + Send + use<> {
    let mut reader = Reader { folder: segment::folder(dir, name), from: Some(from), ..Reader::default() };
    match list(&reader.folder) {
        Ok(segments) => reader.segments = segments,
        Err(error) => reader.damaged(format!("cannot list {}: {error}", reader.folder.display())),
    }
    if let Start::Offset(offset) = from {
        // A note at the very offset may be the last frame of the segment before.
        let first = reader.segments.values().rev().find(|segment| segment.offset < offset);
        reader.segments = reader.segments.split_off(&first.map_or(0, |segment| segment.number));
        reader.offset = offset;
    }
    reader
}

/// A listing can miss a file that is being replaced, but a segment is replaced only once.
fn list(folder: &Path) -> io::Result<BTreeMap<u64, Segment>> {
    let mut segments = Segment::list(folder)?;
    segments.append(&mut Segment::list(folder)?);
    Ok(segments)
}

/// Why the next block need not follow on from the last.
#[derive(Clone, Copy, Default, PartialEq)]
enum Break {
    None,
    #[default]
    Evicted,
    Reported,
}

#[derive(Default)]
struct Reader {
    folder: PathBuf,
    /// Until it is reached.
    from: Option<Start>,
    segments: BTreeMap<u64, Segment>,
    path: PathBuf,
    blocks: Blocks,
    zstd: Decompressor<'static>,
    frames: VecDeque<Passage>,
    /// The offset that the next frame should have.
    offset: u64,
    /// The time of the last frame seen, and whether it was synchronised.
    stamp: (i64, bool),
    broken: Break,
}

impl Iterator for Reader {
    type Item = Passage;

    fn next(&mut self) -> Option<Passage> {
        loop {
            // Damage has no time of its own. Before the first frame, it waits to take that frame's.
            if self.from.is_none()
                && let Some(frame) = self.frames.pop_front()
            {
                return Some(frame);
            }
            let position = self.blocks.position();
            let outcome = match self.blocks.next() {
                Some(Ok(block)) => self.unpack(block).map_err(|_| Flaw::Corrupt),
                // The newest segment may be in the middle of a write.
                Some(Err(Flaw::Cut)) if self.segments.is_empty() => Ok(()),
                Some(Err(flaw)) => Err(flaw),
                None => match self.segments.pop_first() {
                    Some((_, segment)) => {
                        self.load(segment);
                        continue;
                    }
                    None => return self.frames.pop_front(),
                },
            };
            if let Err(flaw) = outcome {
                self.flawed(format_args!("at byte {position} {flaw}"));
            }
        }
    }
}

impl Reader {
    fn load(&mut self, segment: Segment) {
        if matches!((self.from, segment.latest_ms), (Some(Start::Time(at)), Some(latest)) if latest < at) {
            return self.frames.clear();
        }
        self.path = segment.path(&self.folder);
        let blocks = match self.from {
            Some(Start::Offset(offset)) => segment.read_end(&self.folder, |index| index.offset < offset),
            _ => segment.read(&self.folder),
        };
        match blocks {
            Ok(blocks) => self.blocks = blocks,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                // It was compressed or evicted since the listing, and so may its neighbours have been.
                let now = list(&self.folder).unwrap_or_default();
                match now.get(&segment.number).filter(|now| now.latest_ms.is_some() && **now != segment) {
                    Some(compressed) => return self.load(*compressed),
                    None => self.broken = Break::Evicted,
                }
                // Going on at the oldest that is left, even if it is new, gives the gap an end.
                self.segments.retain(|number, _| now.contains_key(number));
                self.segments
                    .extend(now.range(segment.number..).find(|(number, _)| **number > segment.number));
            }
            Err(error) => self.flawed(format_args!("cannot be read: {error}")),
        }
    }

    fn unpack(&mut self, block: Block) -> io::Result<()> {
        let index = &block.index;
        let (early, placed) = match self.from {
            Some(Start::Offset(offset)) => (index.end() < offset, true),
            Some(Start::Time(at)) => (index.latest_ms() < at, false),
            Some(Start::Beginning) => (false, false),
            None => (false, true),
        };
        if early {
            // Damage before a block that is itself too early is of no concern.
            self.frames.clear();
            self.broken = Break::None;
            return Ok(());
        }
        let output = self.blocks.output(&block, &mut self.zstd)?;
        if let Some(first) = index.entries.first().filter(|_| self.from.is_some()) {
            self.stamp = (first.at_ms, first.synced);
            self.frames.iter_mut().for_each(|Passage { frame, .. }| (frame.at_ms, frame.synced) = self.stamp);
        }
        match (index.offset.saturating_sub(self.offset), self.broken) {
            (0, _) | (_, Break::Reported) => {}
            _ if !placed => {}
            (lost, Break::Evicted) => self.emit(Body::Note(Note::Gap(lost))),
            (lost, Break::None) => self.damaged(format!("{lost} bytes of output are missing")),
        }
        (self.offset, self.broken) = (index.offset, Break::None);
        let mut output = &output[..];
        let mut entries = block.index.entries.into_iter();
        while let Some(Entry { at_ms, synced, kind }) = entries.next() {
            let end = self.offset.saturating_add(kind.span());
            let from_here = output;
            if let Kind::Output(length) = kind {
                output = output.get(length as usize..).ok_or(ErrorKind::InvalidData)?;
            }
            let skipped = match self.from {
                Some(Start::Time(at)) if at_ms < at => None,
                Some(Start::Offset(offset)) if self.offset < offset => {
                    (offset < end).then(|| offset - self.offset)
                }
                _ => Some(0),
            };
            let Some(skipped) = skipped else {
                self.offset = end;
                continue;
            };
            let (offset, mut joints) = (self.offset + skipped, Vec::new());
            (self.from, self.stamp, self.offset) = (None, (at_ms, synced), end);
            let body = match kind {
                Kind::Output(_) => {
                    while let [Entry { at_ms, synced, kind: Kind::Output(length) }, ..] = *entries.as_slice()
                    {
                        entries.next();
                        output = output.get(length as usize..).ok_or(ErrorKind::InvalidData)?;
                        joints.push(Joint { offset: self.offset, at_ms, synced });
                        self.stamp = (at_ms, synced);
                        self.offset = self.offset.saturating_add(length.into());
                    }
                    Body::Output(from_here[skipped as usize..from_here.len() - output.len()].to_vec())
                }
                Kind::Note(Note::Gap(length)) => Body::Note(Note::Gap(length - skipped)),
                Kind::Note(note) => Body::Note(note),
                Kind::Damaged(text) => Body::Damaged(text),
            };
            let frame = Frame { at_ms, synced, offset, body };
            self.frames.push_back(Passage { frame, joints: Joints(joints) });
        }
        Ok(())
    }

    fn flawed(&mut self, what: impl Display) {
        let file = self.path.file_name().unwrap_or_default().display();
        self.damaged(format!("{file} {what}"));
    }

    fn damaged(&mut self, text: String) {
        self.broken = Break::Reported;
        self.emit(Body::Damaged(text));
    }

    fn emit(&mut self, body: Body) {
        let (at_ms, synced) = self.stamp;
        let frame = Frame { at_ms, synced, offset: self.offset, body };
        self.frames.push_back(Passage { frame, joints: Joints::default() });
    }
}
