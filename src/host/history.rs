//! A console's latest output, read by absolute offset.

use std::collections::VecDeque;

/// Older output is in the recording.
const KEPT: usize = 256 << 10;

pub(super) struct History {
    bytes: VecDeque<u8>,
    end: u64,
}

impl History {
    /// Starts with `tail`, the output that came just before offset `end`.
    pub fn new(tail: &[u8], end: u64) -> Self {
        let mut history = Self { bytes: VecDeque::new(), end: end.saturating_sub(tail.len() as u64) };
        history.append(tail);
        history
    }

    pub fn start(&self) -> u64 {
        self.end - self.bytes.len() as u64
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn append(&mut self, bytes: &[u8]) {
        self.end += bytes.len() as u64;
        let (_, bytes) = bytes.split_at(bytes.len().saturating_sub(KEPT));
        self.bytes.drain(..(self.bytes.len() + bytes.len()).saturating_sub(KEPT));
        self.bytes.extend(bytes);
    }

    /// Up to `max` bytes from offset `from`, and where they start: later than `from` if that is gone.
    pub fn read(&self, from: u64, max: usize) -> (u64, Vec<u8>) {
        let from = from.clamp(self.start(), self.end);
        let skip = (from - self.start()) as usize;
        let (front, back) = self.bytes.as_slices();
        let front_skip = skip.min(front.len());
        let mut bytes = Vec::with_capacity(max.min(self.bytes.len() - skip));
        for part in [front.split_at(front_skip).1, back.split_at(skip - front_skip).1] {
            bytes.extend_from_slice(part.split_at(part.len().min(max - bytes.len())).0);
        }
        (from, bytes)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_read_is_the_stream_at_that_offset(
            steps in prop::collection::vec((0..KEPT * 5 / 4, 0..KEPT * 2, 0..KEPT), 1..6),
        ) {
            let (mut history, mut stream) = (History::new(b"", 0), Vec::new());
            for (size, back, max) in steps {
                let bytes: Vec<u8> = (stream.len()..stream.len() + size).map(|n| (n % 251) as u8).collect();
                history.append(&bytes);
                stream.extend(bytes);
                let start = stream.len().saturating_sub(back.min(KEPT));
                let expected = stream[start..stream.len().min(start + max)].to_vec();
                prop_assert!(history.read(stream.len().saturating_sub(back) as u64, max) == (start as u64, expected));
            }
        }
    }
}
