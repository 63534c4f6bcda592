//! The fuzz target for the stored form of frames.
#![allow(clippy::unwrap_used)]

use zstd::bulk::{Compressor, Decompressor};

use super::block::{Blocks, Kind};
use super::buffer::Buffer;
use super::segment::Segment;
use super::{Body, Note, Start, read};
use crate::fuzz::Input;

/// Frames come back as they went in, from any offset. Damage costs only the blocks that it touches, and never
/// gives other frames.
pub fn recording(bytes: &[u8]) {
    let mut input = Input(bytes);
    let [place, flip, from] = [(); 3].map(|()| usize::from(input.byte()));
    let (mut buffer, mut zstd) = (Buffer::new(0, Default::default(), || true), Compressor::new(1).unwrap());
    let (mut file, mut stored, mut printed) = (Vec::new(), Vec::new(), Vec::<u8>::new());
    while !input.0.is_empty() {
        let (choice, length) = (input.byte(), usize::from(input.byte() % 32));
        let at_ms = input.pick(&[i64::MIN, -1, 0, 39, 40, 1 << 41, i64::MAX]);
        let part = input.bytes(length);
        if choice & 3 == 0 {
            buffer.push(at_ms, Kind::Note(Note::Mark(String::from_utf8_lossy(part).into())), &[]);
        } else {
            buffer.push(at_ms, Kind::Output(part.len() as u32), part);
            printed.extend(part);
        }
        while let Some(batch) = (choice & 4 > 0 || input.0.is_empty()).then(|| buffer.take()).flatten() {
            let start = file.len();
            file.extend(batch.encode(start as u64, (choice & 8 > 0).then_some(&mut zstd)).unwrap());
            stored.push((start..file.len(), (batch.index.offset, batch.index.entries, batch.output)));
        }
    }

    let dir = tempfile::tempdir().unwrap();
    let path = Segment { number: 1, offset: 0, latest_ms: None }.path(&dir.path().join("sw"));
    std::fs::create_dir(dir.path().join("sw")).and_then(|()| std::fs::write(path, &file)).unwrap();
    let output = read(dir.path(), "sw", Start::Offset(from as u64)).flat_map(|frame| match frame.body {
        Body::Output(bytes) => bytes,
        Body::Note(_) => Vec::new(),
        Body::Damaged(why) => why.into(),
    });
    assert_eq!(Vec::from_iter(output), printed.get(from..).unwrap_or_default());

    let at = place * file.len() / 256;
    let lost = match file.get_mut(at).filter(|_| flip > 0) {
        Some(byte) => {
            *byte ^= flip as u8;
            at..at + 1
        }
        None => at..file.split_off(at).len() + at,
    };
    stored.retain(|(range, _)| range.end <= lost.start || lost.end <= range.start);
    let (mut blocks, mut unzstd, mut found) =
        (Blocks::new(file, 0), Decompressor::new().unwrap(), Vec::new());
    while let Some(block) = blocks.next() {
        if let Ok(block) = block {
            let output = blocks.output(&block, &mut unzstd).unwrap();
            found.push((block.index.offset, block.index.entries, output));
        }
    }
    assert_eq!(found, Vec::from_iter(stored.into_iter().map(|(_, block)| block)));
}
