//! Rules lines out for a pattern that holds no word to look for, such as `[A-Z]{4}[0-9]{6}`.
//!
//! Each match holds a stretch of known classes of bytes. The shift-or search for that is much quicker
//! than an automaton, whose every step waits for the one before.

use regex_syntax::hir::{Class, Hir, HirKind};

/// Bytes that are taken between looks at the state.
const STRIDE: usize = 8;
/// The bits above these remember a hit until the next look.
const LONGEST: usize = 64 - STRIDE;

/// ASCII bytes, one bit each.
type Set = u128;

#[derive(Clone)]
pub(super) struct Window {
    /// For each byte, a bit for each place of the window in which it cannot stand.
    misfits: Box<[u64; 256]>,
    length: usize,
}

impl Window {
    /// The most telling window in what `parts` match one after another.
    pub fn within(parts: &[Hir]) -> Option<Self> {
        let from = |first: usize| {
            // The last repeats lead straight to what follows, however many came before.
            let mut head = match parts[first].kind() {
                HirKind::Repetition(it) => Head::of(&it.sub).times(it.min),
                _ => Head::of(&parts[first]),
            };
            head.extend(&parts[first + 1..]);
            head.sets
        };
        let rarity = |sets: &Vec<Set>| sets.iter().map(|set| (set.count_zeros() / 8).pow(2)).sum::<u32>();
        let sets = (0..parts.len()).map(from).max_by_key(rarity).filter(|sets| !sets.is_empty())?;
        let misfit = |byte: usize| {
            let fits = |set: &Set| byte < 128 && (set >> byte) & 1 == 1;
            sets.iter().rev().fold(0, |bits, set| (bits << 1) | u64::from(!fits(set)))
        };
        Some(Self { misfits: Box::new(std::array::from_fn(misfit)), length: sets.len() })
    }

    /// The place of the last byte of the first stretch that fits.
    pub fn find(&self, text: &[u8]) -> Option<usize> {
        let step = |state: u64, byte: &u8| (state << 1) | self.misfits[usize::from(*byte)];
        let (mut state, mut done) = (u64::MAX, 0);
        for stride in text.as_chunks::<STRIDE>().0 {
            let next = (state << STRIDE) | stride.iter().fold(0, step);
            if (next >> (self.length - 1)) as u8 != u8::MAX {
                break;
            }
            (state, done) = (next, done + STRIDE);
        }
        (done..text.len()).find(|at| {
            state = step(state, &text[*at]);
            (state >> (self.length - 1)) & 1 == 0
        })
    }
}

/// The bytes that each match starts with.
struct Head {
    sets: Vec<Set>,
    /// They are the whole match.
    whole: bool,
}

impl Head {
    fn new(sets: impl IntoIterator<Item = Set>, whole: bool) -> Self {
        let sets: Vec<_> = sets.into_iter().take(LONGEST).collect();
        Self { whole: whole && sets.len() < LONGEST, sets }
    }

    fn of(pattern: &Hir) -> Self {
        let set = |from: u32, to: u32| (from..=to.min(127)).fold(0, |set: Set, byte| set | (1 << byte));
        match pattern.kind() {
            HirKind::Empty | HirKind::Look(_) => Self::new([], true),
            HirKind::Literal(it) => Self::new(it.0.iter().map(|&byte| set(byte.into(), byte.into())), true),
            HirKind::Class(Class::Unicode(it)) => {
                Self::new([it.iter().map(|range| set(range.start().into(), range.end().into())).sum()], true)
            }
            HirKind::Class(Class::Bytes(it)) => {
                Self::new([it.iter().map(|range| set(range.start().into(), range.end().into())).sum()], true)
            }
            HirKind::Capture(it) => Self::of(&it.sub),
            HirKind::Repetition(it) => {
                let head = Self::of(&it.sub).times(it.min);
                Self { whole: head.whole && it.max == Some(it.min), ..head }
            }
            HirKind::Concat(parts) => {
                let mut head = Self::new([], true);
                head.extend(parts);
                head
            }
            HirKind::Alternation(parts) => {
                let either = |a: Self, b: Self| {
                    let whole = a.whole && b.whole && a.sets.len() == b.sets.len();
                    Self::new(a.sets.iter().zip(b.sets).map(|(a, b)| a | b), whole)
                };
                parts.iter().map(Self::of).reduce(either).unwrap_or(Self::new([], false))
            }
        }
    }

    fn times(self, count: u32) -> Self {
        let count = count.min(if self.whole { LONGEST as u32 } else { 1 });
        Self::new(self.sets.repeat(count as usize), self.whole)
    }

    fn extend(&mut self, parts: &[Hir]) {
        for part in parts {
            if !self.whole {
                return;
            }
            let next = Self::of(part);
            *self = Self::new(self.sets.iter().copied().chain(next.sets), next.whole);
        }
    }
}
