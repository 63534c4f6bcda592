//! Turns the noisy level of a button's line into deliberate presses.

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use crate::gpio::{GpioError, Input};

/// A level that lasts this long is no contact bounce, and no spike from a relay coil.
const SETTLE: Duration = Duration::from_millis(30);
/// How long a press must last, without a single edge, to count as held.
pub const HOLD: Duration = Duration::from_millis(500);
pub const LONG_HOLD: Duration = Duration::from_secs(3);
/// Nobody holds a button this long: something is leaning on it, or its wires touch.
const JAM: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ButtonEvent {
    /// Pressed, and released before it counted as held.
    Tap,
    /// Held steadily for [`HOLD`]; once per press. `began` is the first contact since the button was last
    /// steadily released, so a glitch cannot make an old press look new.
    Held {
        began: Instant,
    },
    /// The press that gave `Held` has been steady for [`LONG_HOLD`].
    LongHold,
    /// Down at start, or for half a minute. Nothing else is reported until `Freed`.
    Stuck,
    Freed,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Released,
    /// Contact that may yet prove to be noise.
    Touched {
        began: Instant,
    },
    Pressed {
        began: Instant,
    },
    Held,
    LongHeld,
    Stuck,
}

/// Decides what a button's edges mean. It reads no clock: report every edge, and call [`Debouncer::tick`]
/// at each [`Debouncer::deadline`]. A late tick can lose a press, but cannot make one.
#[derive(Debug)]
pub struct Debouncer {
    phase: Phase,
    down: bool,
    steady_since: Instant,
}

impl Debouncer {
    /// Starts from the line's present level, which is a fault if the button is down.
    pub fn start(down: bool, now: Instant) -> (Debouncer, Option<ButtonEvent>) {
        let phase = if down { Phase::Stuck } else { Phase::Released };
        (Debouncer { phase, down, steady_since: now }, down.then_some(ButtonEvent::Stuck))
    }

    /// Notes that the line moved and is now at this level, which after a spike is the one it had before.
    pub fn edge(&mut self, down: bool, now: Instant) {
        (self.down, self.steady_since) = (down, now);
        if down && matches!(self.phase, Phase::Released) {
            self.phase = Phase::Touched { began: now };
        }
    }

    /// When the present level will mean something, if it lasts.
    pub fn deadline(&self) -> Option<Instant> {
        self.step().map(|(after, ..)| self.steady_since + after)
    }

    /// Takes one step, if the line has been steady for long enough.
    pub fn tick(&mut self, now: Instant) -> Option<ButtonEvent> {
        let (_, phase, event) = self.step().filter(|(after, ..)| now >= self.steady_since + *after)?;
        self.phase = phase;
        event
    }

    /// How long the present level must last, the phase that follows, and what that is reported as.
    fn step(&self) -> Option<(Duration, Phase, Option<ButtonEvent>)> {
        Some(match (self.phase, self.down) {
            (Phase::Released, _) | (Phase::Stuck, true) => return None,
            (Phase::Touched { began }, true) => (SETTLE, Phase::Pressed { began }, None),
            (Phase::Pressed { began }, true) => (HOLD, Phase::Held, Some(ButtonEvent::Held { began })),
            (Phase::Held, true) => (LONG_HOLD, Phase::LongHeld, Some(ButtonEvent::LongHold)),
            (Phase::LongHeld, true) => (JAM, Phase::Stuck, Some(ButtonEvent::Stuck)),
            (Phase::Pressed { .. }, false) => (SETTLE, Phase::Released, Some(ButtonEvent::Tap)),
            (Phase::Stuck, false) => (SETTLE, Phase::Released, Some(ButtonEvent::Freed)),
            (Phase::Touched { .. } | Phase::Held | Phase::LongHeld, false) => (SETTLE, Phase::Released, None),
        })
    }
}

/// Reports each event as it happens, until the line fails. A button at rest causes no wake-ups.
pub async fn watch(mut input: Input, mut on: impl FnMut(ButtonEvent) + Send) -> GpioError {
    let now = || tokio::time::Instant::now().into_std();
    let (mut button, mut event) = match input.pressed() {
        Ok(down) => Debouncer::start(down, now()),
        Err(error) => return error,
    };
    loop {
        if let Some(event) = event.take() {
            on(event);
        }
        let deadline = button.deadline();
        let level = tokio::select! {
            biased;
            level = input.changed() => level,
            () = tokio::time::sleep_until(deadline.unwrap_or_else(now).into()), if deadline.is_some() => {
                // An edge can be lost or still on its way, so the line itself has the last word.
                let level = input.pressed();
                if level == Ok(button.down) {
                    event = button.tick(now());
                    continue;
                }
                level
            }
        };
        match level {
            Ok(down) => button.edge(down, now()),
            Err(error) => return error,
        }
    }
}
