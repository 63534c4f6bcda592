//! The stored form of frames. No I/O.
//!
//! | Bytes | Holds (little-endian) |
//! |---|---|
//! | 4 | [`MAGIC`] |
//! | 4 | the length of the next four fields |
//! | 4 | CRC-32 of the rest of the block, seeded with the block's position in its file |
//! | 1 | the format's version |
//! | 4 | the length of the data |
//! | | the [`Index`] of frames, in postcard |
//! | | the data: the frames' output end to end, plain or as one zstd frame |
//!
//! All but the data is a zstd skippable frame, so `zstdcat` of a closed segment prints exactly what the
//! device did. The seed keeps a device that prints a recording from passing it off as blocks.

use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use zstd::bulk::{Compressor, Decompressor};

use super::Note;

const MAGIC: [u8; 4] = [0x5c, 0x2a, 0x4d, 0x18];
const VERSION: u8 = 1;
const HEADER: usize = 17;
/// Where the checksummed part of a block begins.
const CHECKED: usize = 12;
/// No index or data is longer, so a larger length is damage.
const MAX_PART: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Kind {
    /// The next so many bytes of the data.
    Output(u32),
    Note(Note),
    Damaged(String),
}

impl Kind {
    /// How far the frame moves the console's offset.
    pub fn span(&self) -> u64 {
        match self {
            Kind::Output(length) => u64::from(*length),
            Kind::Note(Note::Gap(length)) => *length,
            _ => 0,
        }
    }

    /// Roughly the memory that the frame takes, and more than it takes on disk.
    pub fn weight(&self) -> usize {
        size_of::<Entry>()
            + match self {
                Kind::Output(length) => *length as usize,
                Kind::Note(Note::Offline(text) | Note::Mark(text)) | Kind::Damaged(text) => text.len(),
                Kind::Note(_) => 0,
            }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    /// Stored as the difference from the entry before.
    pub at_ms: i64,
    pub synced: bool,
    pub kind: Kind,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Index {
    /// The console's offset at the first entry.
    pub offset: u64,
    pub compressed: bool,
    pub entries: Vec<Entry>,
}

impl Index {
    pub fn end(&self) -> u64 {
        self.entries.iter().fold(self.offset, |end, entry| end.saturating_add(entry.kind.span()))
    }

    pub fn latest_ms(&self) -> i64 {
        self.entries.iter().map(|entry| entry.at_ms).max().unwrap_or(i64::MIN)
    }
}

/// Frames that are stored together.
#[derive(Debug, Default)]
pub(super) struct Batch {
    pub index: Index,
    pub output: Vec<u8>,
    pub weight: usize,
}

impl Batch {
    pub fn at(offset: u64) -> Batch {
        Batch { index: Index { offset, ..Index::default() }, ..Batch::default() }
    }

    /// The block to store at `position` in a file.
    pub fn encode(&self, position: u64, compressor: Option<&mut Compressor>) -> io::Result<Vec<u8>> {
        let packed = compressor.map(|zstd| zstd.compress(&self.output)).transpose()?;
        let data = packed.as_deref().unwrap_or(&self.output);
        let mut index = Index { compressed: packed.is_some(), ..self.index.clone() };
        let mut before = 0;
        for entry in &mut index.entries {
            (entry.at_ms, before) = (entry.at_ms.wrapping_sub(before), entry.at_ms);
        }
        let index = postcard::to_stdvec(&index).map_err(io::Error::other)?;
        let size = ((HEADER - 8 + index.len()) as u32).to_le_bytes();
        let data_length = (data.len() as u32).to_le_bytes();
        let mut block = [&MAGIC[..], &size, &[0; 4], &[VERSION], &data_length, &index, data].concat();
        let crc = checksum(position, &block[CHECKED..]);
        block[8..CHECKED].copy_from_slice(&crc.to_le_bytes());
        Ok(block)
    }
}

fn checksum(position: u64, bytes: &[u8]) -> u32 {
    let mut crc = crc32fast::Hasher::new_with_initial(position as u32);
    crc.update(bytes);
    crc.finalize()
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(super) enum Flaw {
    #[error("is cut short")]
    Cut,
    #[error("is damaged")]
    Corrupt,
    #[error("was written by a later release; upgrade to read it")]
    Newer,
}

#[derive(Debug)]
pub(super) struct Block {
    pub index: Index,
    data: Range<usize>,
}

/// The blocks in a file, or in the end of one. After a flaw it goes on at the next block that is whole.
#[derive(Debug, Default)]
pub(super) struct Blocks {
    bytes: Vec<u8>,
    /// The position in the file of the first of `bytes`.
    base: u64,
    at: usize,
}

impl Blocks {
    pub fn new(bytes: Vec<u8>, base: u64) -> Blocks {
        Blocks { bytes, base, at: 0 }
    }

    /// The position in the file of what comes next.
    pub fn position(&self) -> u64 {
        self.base + self.at as u64
    }

    pub fn is_finished(&self) -> bool {
        self.at == self.bytes.len()
    }

    /// Moves to the next whole block, and returns it without passing it.
    pub fn align(&mut self) -> Option<Result<Block, Flaw>> {
        self.at = memchr::memmem::find_iter(&self.bytes[self.at..], &MAGIC)
            .map(|found| self.at + found)
            .find(|at| self.check(*at).is_ok())
            .unwrap_or(self.bytes.len());
        self.check(self.at).ok().map(|data| self.parse(self.at, data))
    }

    /// The output of a block that came from here.
    pub fn output(&self, block: &Block, zstd: &mut Decompressor) -> io::Result<Vec<u8>> {
        let data = self.bytes.get(block.data.clone()).unwrap_or_default();
        if block.index.compressed { zstd.decompress(data, MAX_PART) } else { Ok(data.to_vec()) }
    }

    /// Where the data is, if a whole block starts at `at`.
    fn check(&self, at: usize) -> Result<Range<usize>, Flaw> {
        let header: &[u8; HEADER] = self.bytes[at..].first_chunk().ok_or(Flaw::Cut)?;
        let word =
            |at: usize| u32::from_le_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]]);
        let (size, data_length) = (word(4) as usize, word(13) as usize);
        if header[..4] != MAGIC || !(HEADER - 8..MAX_PART).contains(&size) || data_length > MAX_PART {
            return Err(Flaw::Corrupt);
        }
        let data = at + 8 + size..at + 8 + size + data_length;
        let checked = self.bytes.get(at + CHECKED..data.end).ok_or(Flaw::Cut)?;
        if checksum(self.base + at as u64, checked) == word(8) { Ok(data) } else { Err(Flaw::Corrupt) }
    }

    fn parse(&self, at: usize, data: Range<usize>) -> Result<Block, Flaw> {
        if self.bytes[at + CHECKED] != VERSION {
            return Err(Flaw::Newer);
        }
        let mut index: Index =
            postcard::from_bytes(&self.bytes[at + HEADER..data.start]).map_err(|_| Flaw::Newer)?;
        let mut at_ms = 0i64;
        for entry in &mut index.entries {
            at_ms = at_ms.wrapping_add(entry.at_ms);
            entry.at_ms = at_ms;
        }
        Ok(Block { index, data })
    }
}

impl Iterator for Blocks {
    type Item = Result<Block, Flaw>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.is_finished() {
            return None;
        }
        let at = self.at;
        Some(match self.check(at) {
            Ok(data) => {
                self.at = data.end;
                self.parse(at, data)
            }
            Err(flaw) => Err(if self.align().is_some() { Flaw::Corrupt } else { flaw }),
        })
    }
}
