//! Reads rows straight from the pages of a database and its write-ahead log, as sqlite.org/fileformat.html
//! lays them out. SQLite itself gives up on all that lies behind one bad header or branch.
//!
//! Nothing read here is trusted: it includes old versions of rows, entries of indexes, and rubbish.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rusqlite::types::ValueRef;

use crate::store::PAGE;

const LOG_HEADER: u64 = 32;
const FRAME_HEADER: u64 = 24;
/// No stored row is longer.
const LONGEST_ROW: usize = 64 << 20;

const INDEX_BRANCH: u8 = 2;
const INDEX_LEAF: u8 = 10;
const TABLE_LEAF: u8 = 13;

pub(super) struct Pages {
    main: Option<File>,
    log: Option<File>,
    /// The position of each committed page in the log, oldest first.
    logged: Vec<u64>,
    /// The same for the latest of each, by page number.
    latest: HashMap<u32, u64>,
}

impl Pages {
    pub fn open(database: &Path, log: &Path) -> Self {
        let (main, log) = (File::open(database).ok(), File::open(log).ok());
        let word = |at: u64| read::<8>(log.as_ref(), at).map(u64::from_be_bytes);
        let (mut frames, mut committed, salt) = (Vec::new(), 0, word(16).unwrap_or_default());
        let positions = (LOG_HEADER..).step_by(FRAME_HEADER as usize + PAGE);
        for (at, head, own_salt) in positions.map_while(|at| Some((at, word(at)?, word(at + 8)?))) {
            // A frame with another salt is left from before the log was last emptied. One bit may be damage.
            if (salt ^ own_salt).count_ones() <= 1 {
                frames.push(((head >> 32) as u32, at + FRAME_HEADER));
                committed = if head as u32 == 0 { committed } else { frames.len() };
            }
        }
        frames.truncate(committed);
        let logged = frames.iter().map(|(_, at)| *at).collect();
        Self { main, log, logged, latest: frames.into_iter().collect() }
    }

    /// Each rowid, where there is one, with its record. Newer versions come first.
    pub fn records(&self) -> impl Iterator<Item = (Option<i64>, Vec<u8>)> {
        let length = self.main.as_ref().and_then(|file| file.metadata().ok()).map_or(0, |file| file.len());
        let logged = self.logged.iter().rev().map(|at| read::<PAGE>(self.log.as_ref(), *at));
        let main = (0..length).step_by(PAGE).map(|at| read::<PAGE>(self.main.as_ref(), at));
        logged.chain(main).flatten().flat_map(move |page| {
            let word = move |at: usize| usize::from(u16::from_be_bytes([page[at], page[at + 1]]));
            let (pointers, cells) = match page[0] {
                INDEX_BRANCH => (12, word(3)),
                INDEX_LEAF | TABLE_LEAF => (8, word(3)),
                _ => (0, 0),
            };
            let pointers = (pointers..PAGE).step_by(2).take(cells);
            pointers.filter_map(move |pointer| self.cell(page[0], page.get(word(pointer)..)?))
        })
    }

    fn cell(&self, kind: u8, mut cell: &[u8]) -> Option<(Option<i64>, Vec<u8>)> {
        cell.split_off(..if kind == INDEX_BRANCH { 4 } else { 0 })?;
        let size = usize::try_from(varint(&mut cell)?).ok().filter(|size| *size <= LONGEST_ROW)?;
        let rowid = if kind == TABLE_LEAF { Some(varint(&mut cell)?) } else { None };
        let most = if kind == TABLE_LEAF { PAGE - 35 } else { (PAGE - 12) * 64 / 255 - 23 };
        if size <= most {
            return Some((rowid, cell.get(..size)?.to_vec()));
        }
        let least = (PAGE - 12) * 32 / 255 - 23;
        let local = Some(least + (size - least) % (PAGE - 4)).filter(|local| *local <= most).unwrap_or(least);
        let mut record = cell.split_off(..local)?.to_vec();
        let mut next = u32::from_be_bytes(*cell.first_chunk()?);
        while record.len() < size {
            let page = match self.latest.get(&next) {
                Some(at) => read::<PAGE>(self.log.as_ref(), *at)?,
                None => read::<PAGE>(self.main.as_ref(), u64::from(next.checked_sub(1)?) * PAGE as u64)?,
            };
            next = u32::from_be_bytes(*page.first_chunk()?);
            record.extend_from_slice(&page[4..]);
        }
        record.truncate(size);
        Some((rowid, record))
    }
}

fn read<const N: usize>(file: Option<&File>, at: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    file?.read_exact_at(&mut bytes, at).ok().map(|()| bytes)
}

/// A record's columns. No table of history has a float or a blob.
pub(super) fn columns(record: &[u8]) -> Option<Vec<ValueRef<'_>>> {
    let mut rest = record;
    let header = usize::try_from(varint(&mut rest)?).ok()?;
    let (mut types, mut body) = (record.get(record.len() - rest.len()..header)?, record.get(header..)?);
    let mut columns = Vec::new();
    while !types.is_empty() {
        columns.push(match usize::try_from(varint(&mut types)?).ok()? {
            0 => ValueRef::Null,
            kind @ 1..=6 => {
                let bytes = body.split_off(..[1, 2, 3, 4, 6, 8][kind - 1])?;
                let sign = -i64::from(*bytes.first()? >> 7);
                ValueRef::Integer(bytes.iter().fold(sign, |number, byte| number << 8 | i64::from(*byte)))
            }
            kind @ 8..=9 => ValueRef::Integer(kind as i64 - 8),
            kind @ 13.. if kind % 2 == 1 => ValueRef::Text(body.split_off(..(kind - 13) / 2)?),
            _ => return None,
        });
    }
    Some(columns)
}

fn varint(bytes: &mut &[u8]) -> Option<i64> {
    let mut number = 0;
    for _ in 0..8 {
        let byte = *bytes.split_off_first()?;
        number = number << 7 | i64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(number);
        }
    }
    Some(number << 8 | i64::from(*bytes.split_off_first()?))
}
