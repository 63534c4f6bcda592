//! How long a line must be quiet before its silence means something.

use std::time::Duration;

use tokio::time::Instant;

const LEAST_GAP: Duration = Duration::from_millis(5);
/// A longer pause is the device at work, not the line.
const LONGEST_STALL: Duration = Duration::from_millis(250);
const WIDEST_GAP: Duration = Duration::from_secs(2);

/// How fast a line is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Timing {
    /// One character's time on the wire. Zero where there is no wire. A PTY reports its nominal baud
    /// rate but may run at any speed.
    pub character: Duration,
    /// How long the adapter or network may hold bytes back.
    pub latency: Duration,
}

#[derive(Default)]
pub(super) struct Pace {
    pub timing: Timing,
    pub last_heard: Option<Instant>,
    /// The last output stopped inside a line, and nothing has been sent since.
    mid_line: bool,
    /// The longest recent pause inside a line. Only such a pause can pass output off as a prompt.
    stall: Duration,
    /// How long the current command's output has been flowing.
    flowing: Duration,
    /// Raised each time that a command was ended too early.
    widened: Duration,
}

impl Pace {
    /// `live` says that output is being fed as it arrives, so that its pauses are real.
    pub fn heard(&mut self, at: Instant, live: bool, mid_line: bool) {
        let pause = self.last_heard.map_or(Duration::ZERO, |last| at.saturating_duration_since(last));
        if live && self.mid_line && pause <= LONGEST_STALL {
            self.stall = self.stall.max(pause);
            self.flowing += pause;
        }
        self.last_heard = Some(at);
        self.mid_line = mid_line;
    }

    pub fn sent(&mut self) {
        self.mid_line = false;
    }

    pub fn next_command(&mut self) {
        self.stall = self.stall * 3 / 4;
        self.widened = self.widened * 31 / 32;
        self.flowing = Duration::ZERO;
    }

    pub fn widen(&mut self, pause: Duration) {
        // No gap that is worth waiting would have ridden out a longer pause.
        if pause < WIDEST_GAP {
            self.widened = (self.widened * 2).max(pause * 2).clamp(LEAST_GAP * 10, WIDEST_GAP);
        }
    }

    /// The quiet that shows that the device has stopped sending.
    pub fn gap(&self) -> Duration {
        // The nominal rate counts only on a line that has been seen to keep to it.
        let paced = self.stall * 2 >= self.timing.character;
        let wire = if paced { self.timing.character * 4 } else { Duration::ZERO };
        LEAST_GAP.max(wire + self.timing.latency).max(self.stall * 2)
    }

    /// The quiet that ends a command. After slow output a longer wait costs little, and rides out more.
    pub fn final_gap(&self) -> Duration {
        self.gap().max((self.flowing / 50).min(LONGEST_STALL)).max(self.widened)
    }
}
