//! A console's latest output, read by absolute offset.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Older output is in the recording. This is five seconds of a full line at 115200 baud.
const USUAL: usize = 64 << 10;
/// What is kept for a console that has once printed half of `USUAL` within `BURST`.
const KEPT: usize = 256 << 10;
const BURST: Duration = Duration::from_secs(1);

pub(super) struct History {
    bytes: VecDeque<u8>,
    end: u64,
    room: usize,
    /// The time and offset from which the console's pace is being taken.
    burst: (Instant, u64),
}

impl History {
    /// Starts with `tail`, the output that came just before offset `end`.
    pub fn new(tail: &[u8], end: u64) -> Self {
        let end = end.max(tail.len() as u64);
        let mut history = Self { bytes: VecDeque::new(), end, room: USUAL, burst: (Instant::now(), end) };
        history.keep(tail);
        history
    }

    pub fn start(&self) -> u64 {
        self.end - self.bytes.len() as u64
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn append(&mut self, bytes: &[u8]) {
        self.append_at(Instant::now(), bytes);
    }

    fn append_at(&mut self, now: Instant, bytes: &[u8]) {
        if now.duration_since(self.burst.0) > BURST {
            self.burst = (now, self.end);
        }
        self.end += bytes.len() as u64;
        if self.end - self.burst.1 > USUAL as u64 / 2 {
            self.room = KEPT;
        }
        self.keep(bytes);
    }

    fn keep(&mut self, bytes: &[u8]) {
        let (_, bytes) = bytes.split_at(bytes.len().saturating_sub(self.room));
        self.bytes.drain(..(self.bytes.len() + bytes.len()).saturating_sub(self.room));
        // Left to itself a deque doubles past the room, and a ring goes on to touch all that it has.
        let capacity = (self.bytes.len() + bytes.len()).next_power_of_two();
        self.bytes.reserve_exact(capacity - self.bytes.len());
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

    #[test]
    fn only_a_console_that_has_flooded_keeps_more_than_the_usual() {
        let (mut history, began) = (History::new(&[0; USUAL], 1 << 20), Instant::now());
        for tenth in 0..600 {
            history.append_at(began + Duration::from_millis(100) * tenth, &[0; 1152]);
        }
        assert_eq!((history.bytes.len(), history.bytes.capacity()), (USUAL, USUAL));
        for _ in 0..100 {
            history.append_at(began + Duration::from_secs(60), &[0; 4000]);
        }
        assert_eq!((history.bytes.len(), history.bytes.capacity()), (KEPT, KEPT));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_read_is_the_stream_at_that_offset(
            steps in prop::collection::vec((0..KEPT * 5 / 4, 0..KEPT * 2, 0..KEPT), 1..6),
        ) {
            let (mut history, mut stream) = (History::new(b"", 0), Vec::new());
            let now = Instant::now();
            for (size, back, max) in steps {
                let bytes: Vec<u8> = (stream.len()..stream.len() + size).map(|n| (n % 251) as u8).collect();
                history.append_at(now, &bytes);
                stream.extend(bytes);
                let start = stream.len().saturating_sub(back.min(KEPT));
                let expected = stream[start..stream.len().min(start + max)].to_vec();
                prop_assert!(history.read(stream.len().saturating_sub(back) as u64, max) == (start as u64, expected));
            }
        }
    }
}
