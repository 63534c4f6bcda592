//! Simulated lines.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{CONSUMER, GpioError};

/// A blinking LED makes edges for ever, so only the latest are kept.
const HISTORY: usize = 1024;

/// The far end of simulated lines: the finger on the button, and the meter on the relay.
#[derive(Clone, Debug)]
pub struct Bench(Arc<Mutex<HashMap<u32, Wire>>>);

#[derive(Debug, Default)]
struct Wire {
    claimed: bool,
    pressed: watch::Sender<bool>,
    level: watch::Sender<Option<bool>>,
    edges: VecDeque<bool>,
    rises: watch::Sender<u64>,
}

impl Bench {
    pub(super) fn new() -> Bench {
        Bench(Arc::default())
    }

    pub fn set_pressed(&self, line: u32, pressed: bool) {
        self.with(line, |wire| wire.pressed.send_if_modified(|was| mem::replace(was, pressed) != pressed));
    }

    /// The level on a line; `None` while nothing drives it.
    pub fn level(&self, line: u32) -> watch::Receiver<Option<bool>> {
        self.with(line, |wire| wire.level.subscribe())
    }

    /// How often a line has gone high. Unlike [`Bench::level`], it shows a pulse that is already over.
    pub fn rises(&self, line: u32) -> watch::Receiver<u64> {
        self.with(line, |wire| wire.rises.subscribe())
    }

    /// The last 1,024 levels that a line was driven to, oldest first. The level of the first claim is the
    /// first entry; driving the same level again, even after a release, adds none.
    pub fn edges(&self, line: u32) -> Vec<bool> {
        self.with(line, |wire| wire.edges.iter().copied().collect())
    }

    pub(super) fn claim_output(&self, line: u32, high: bool) -> Result<Claim, GpioError> {
        self.claim(line).inspect(|claim| claim.drive(Some(high)))
    }

    pub(super) fn claim_input(&self, line: u32) -> Result<Input, GpioError> {
        Ok(Input { _claim: self.claim(line)?, pressed: self.with(line, |wire| wire.pressed.subscribe()) })
    }

    fn claim(&self, line: u32) -> Result<Claim, GpioError> {
        if self.with(line, |wire| mem::replace(&mut wire.claimed, true)) {
            return Err(GpioError::Busy { line, holder: CONSUMER.into() });
        }
        Ok(Claim { bench: self.clone(), line })
    }

    fn with<T>(&self, line: u32, act: impl FnOnce(&mut Wire) -> T) -> T {
        act(self.0.lock().entry(line).or_default())
    }
}

#[derive(Debug)]
pub(super) struct Claim {
    bench: Bench,
    line: u32,
}

impl Claim {
    pub fn level(&self) -> Option<bool> {
        *self.bench.level(self.line).borrow()
    }

    pub fn drive(&self, level: Option<bool>) {
        self.bench.with(self.line, |wire| {
            if let Some(high) = level.filter(|high| wire.edges.back() != Some(high)) {
                if wire.edges.len() == HISTORY {
                    wire.edges.pop_front();
                }
                wire.edges.push_back(high);
            }
            let changed = wire.level.send_if_modified(|was| mem::replace(was, level) != level);
            if changed && level == Some(true) {
                wire.rises.send_modify(|count| *count += 1);
            }
        });
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.drive(None);
        self.bench.with(self.line, |wire| wire.claimed = false);
    }
}

#[derive(Debug)]
pub(super) struct Input {
    _claim: Claim,
    pressed: watch::Receiver<bool>,
}

impl Input {
    pub fn pressed(&self) -> bool {
        *self.pressed.borrow()
    }

    pub async fn edges(&mut self) {
        // The claim keeps the bench, and with it the sender, alive.
        let _ = self.pressed.changed().await;
    }
}
