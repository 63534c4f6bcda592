//! The stretches of a console's output that agents never see: those of a hand-over to a person.
//!
//! A device may echo what is typed in any form, redrawn or wrapped, so all that it printed meanwhile goes.

use std::ops::Range;

use super::Console;
use crate::terminal::Screen;

/// Stands for as much of a stretch as it covers. NUL, which a terminal ignores, stands for the rest.
const SIGN: &[u8] = b"\r\n<a person had the console>\r\n";
/// Past this many, the oldest two become one.
const MOST: usize = 1000;
/// More output than this is taken to have pushed a stretch off the screen.
const ON_SCREEN: u64 = 4 << 20;
const DRAWN: usize = 64 << 10;
const OPEN: u64 = u64::MAX;

#[derive(Default)]
pub(super) struct Veils {
    /// In order.
    stretches: Vec<Range<u64>>,
    /// The last key that a person typed was not Enter.
    half_typed: bool,
}

impl Veils {
    fn is_drawn(&self) -> bool {
        self.stretches.last().is_some_and(|last| last.end == OPEN)
    }

    fn cover(&self, start: u64, bytes: &mut [u8]) {
        let end = start + bytes.len() as u64;
        let first = self.stretches.partition_point(|stretch| stretch.end <= start);
        for stretch in self.stretches.iter().skip(first).take_while(|stretch| stretch.start < end) {
            let from = stretch.start.max(start);
            let sign = if stretch.end - stretch.start < SIGN.len() as u64 { b"\r\n" } else { SIGN };
            let stand_ins = sign.iter().skip((from - stretch.start) as usize).chain(std::iter::repeat(&0));
            let covered = bytes.iter_mut().take((stretch.end.min(end) - start) as usize);
            covered.skip((from - start) as usize).zip(stand_ins).for_each(|(byte, new)| *byte = *new);
        }
    }
}

impl Console {
    /// Hides output from now on.
    pub(crate) fn draw_veil(&self) {
        let (end, mut veils) = (self.end(), self.veils.lock());
        if veils.is_drawn() {
            return;
        }
        veils.stretches.push(end..OPEN);
        if veils.stretches.len() > MOST {
            let oldest = veils.stretches.remove(0);
            veils.stretches.iter_mut().take(1).for_each(|next| next.start = oldest.start);
        }
    }

    /// Returns whether it did: not while a person holds the console.
    pub(crate) fn lift_veil(&self) -> bool {
        // Held meanwhile, so that nobody sits down under a veil that is about to go.
        let seat = self.seat.borrow();
        let (end, mut veils) = (self.end(), self.veils.lock());
        let lifts = seat.holder.is_none() && veils.is_drawn();
        if let Some(last) = veils.stretches.last_mut().filter(|_| lifts) {
            last.end = end;
        }
        let half_typed = veils.half_typed;
        drop((seat, veils));
        if lifts && half_typed {
            // Else the reader would give that line, once it ends, to the agent's next request.
            self.reader().skip();
        }
        lifts
    }

    /// Returns whether the key before this one left a line half typed.
    pub(super) fn note_last_key(&self, key: u8) -> bool {
        std::mem::replace(&mut self.veils.lock().half_typed, !matches!(key, b'\r' | b'\n'))
    }

    pub(crate) fn is_veiled(&self) -> bool {
        self.veils.lock().is_drawn()
    }

    pub(crate) fn veils(&self) -> Vec<Range<u64>> {
        self.veils.lock().stretches.clone()
    }

    /// Takes up what an earlier run hid. A hand-over does not outlast a restart, and how it left the line
    /// is not known.
    pub(crate) fn restore_veils(&self, stored: Vec<Range<u64>>) {
        let (end, mut veils) = (self.end(), self.veils.lock());
        if veils.stretches.is_empty() {
            veils.stretches = stored.iter().map(|old| old.start.min(end)..old.end.min(end)).collect();
            veils.half_typed = !stored.is_empty();
        }
    }

    /// Makes the output at offset `start` fit for an agent. Offsets stay as they are.
    pub(crate) fn cover(&self, start: u64, bytes: &mut [u8]) {
        self.veils.lock().cover(start, bytes);
    }

    /// Whether the cursor's line may hold what a person typed in a hand-over.
    pub(super) fn line_is_private(&self) -> bool {
        let veils = self.veils.lock();
        let Some(end) = veils.stretches.last().map(|last| last.end) else { return false };
        let half_typed = veils.half_typed;
        drop(veils);
        end == OPEN || half_typed && !self.recent(end, DRAWN).1.contains(&b'\n')
    }

    /// The screen as it would be had nothing been printed in any hand-over.
    pub(crate) fn covered_screen(&self) -> String {
        let (text, encoding) = {
            let reader = self.reader();
            (reader.screen(), reader.encoding())
        };
        let end = self.end();
        let last = self.veils.lock().stretches.last().map(|last| last.end);
        let Some(veil_end) = last.filter(|last| last.saturating_add(ON_SCREEN) > end) else { return text };
        let (start, mut bytes) = self.recent(end.saturating_sub(DRAWN as u64), DRAWN);
        self.cover(start, &mut bytes);
        let mut screen = Screen::new(encoding);
        screen.feed(&bytes);
        let prompt = self.look().0.prompt.filter(|_| veil_end == end);
        [Some(screen.text()), prompt].into_iter().flatten().collect::<Vec<_>>().join("\n")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn exactly_the_stretches_are_covered_wherever_a_read_starts(
            edges in prop::collection::btree_set(0..200_u64, 0..8),
            (start, size) in (0..200_u64, 0..200_usize),
        ) {
            let edges: Vec<_> = edges.into_iter().chain([OPEN]).collect();
            let stretches: Vec<_> = edges.chunks_exact(2).map(|pair| pair[0]..pair[1]).collect();
            let mut bytes = vec![b'#'; size];
            Veils { stretches: stretches.clone(), half_typed: false }.cover(start, &mut bytes);
            for (byte, at) in bytes.into_iter().zip(start..) {
                prop_assert_eq!(byte != b'#', stretches.iter().any(|stretch| stretch.contains(&at)));
            }
        }
    }
}
