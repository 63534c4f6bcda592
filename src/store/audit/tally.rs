//! Merges repeats into counted entries, so that no caller can fill the card.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Entry;

const WINDOW: Duration = Duration::from_secs(60);
/// Past this many kinds in one minute, the rest are counted by event alone.
const MAX_KINDS: usize = 4096;

#[derive(Default)]
pub(crate) struct Tally {
    open: HashMap<(String, String, Option<String>), Window>,
}

struct Window {
    ends: Instant,
    written: u32,
    counted: u64,
}

impl Tally {
    /// Whether `entry` is to be written in full. If not, it has been counted.
    pub fn admit(&mut self, now: Instant, allowance: u32, entry: &Entry) -> bool {
        let mut kind = (entry.event.clone(), entry.actor.clone(), entry.host.clone());
        if self.open.len() >= MAX_KINDS && !self.open.contains_key(&kind) {
            kind = (kind.0, "many".into(), None);
        }
        let window = self.open.entry(kind).or_insert(Window { ends: now + WINDOW, written: 0, counted: 0 });
        let admitted = window.written < allowance;
        window.written += u32::from(admitted);
        window.counted += u64::from(!admitted);
        admitted
    }

    pub fn take_due(&mut self, now: Instant, all: bool) -> Vec<Entry> {
        let due = self.open.extract_if(|_, window| all || window.ends <= now);
        due.filter(|(_, window)| window.counted > 0)
            .map(|((event, actor, host), window)| {
                Entry { host, ..Entry::new(&event, actor) }.with("repeats", window.counted)
            })
            .collect()
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.open.values().map(|window| window.ends).min()
    }
}
