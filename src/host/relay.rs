//! The relays of one load. Nothing but a permit ever cuts it: start-up and reload only switch on.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep, sleep_until};

use super::Events;
use super::exchange::{End, Stop};
use crate::config::{Active, HostConfig, Lines, Wiring};
use crate::gate::{Permit, PowerAction};
use crate::gpio::{self, Gpio, RelayLine};
use crate::store::Folder;
use crate::store::audit::Entry;

/// What the relay has been told. Nothing measures the load itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PowerState {
    On,
    Off,
    /// The line could not be claimed.
    Unknown,
}

/// How the level of its lines bears on a load. "Cut" is off for power, and held in reset for the other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Circuit {
    lines: Lines,
    cut_level: bool,
    cut_when_undriven: bool,
    is_power: bool,
}

impl Circuit {
    /// A host's power and reset circuits, each with the least time for which its load stays cut.
    pub fn of(host: &HostConfig) -> [Option<(Self, Duration)>; 2] {
        let circuit = |lines, active, wiring, is_power, pause_ms: u32| {
            let open = wiring == Wiring::NormallyOpen;
            let circuit = Self {
                lines,
                cut_level: (active == Active::High) != open,
                cut_when_undriven: open,
                is_power,
            };
            (circuit, Duration::from_millis(pause_ms.into()))
        };
        [
            host.power.map(|p| circuit(p.gpio, p.active, p.wiring, true, p.min_off_ms)),
            host.reset.map(|r| circuit(r.gpio.into(), r.active, Wiring::NormallyClosed, false, r.pulse_ms)),
        ]
    }
}

/// What all relays of the box share.
#[derive(Clone)]
pub(super) struct Board {
    pub gpio: Gpio,
    pub folder: Folder,
    /// Supplies that start together draw their inrush together, which can trip a breaker.
    pub stagger: Duration,
    pub last_start: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

/// Each of a host's lines, and whether it is high while its load runs.
pub(crate) fn resting_levels(host: &HostConfig) -> Vec<(u32, bool)> {
    let circuits = Circuit::of(host);
    let levels = circuits
        .iter()
        .flatten()
        .flat_map(|(circuit, _)| circuit.lines.iter().map(|line| (line, !circuit.cut_level)));
    levels.collect()
}

pub(super) struct Relay {
    circuit: Circuit,
    board: Board,
    legs: Vec<Leg>,
    /// Held through each switching, pauses included.
    turn: Arc<tokio::sync::Mutex<()>>,
}

/// One line. A device with two supplies has two.
struct Leg {
    line: u32,
    claim: Mutex<Result<Claim, String>>,
}

struct Claim {
    output: Arc<RelayLine>,
    cut_since: Option<Instant>,
}

impl Relay {
    /// Takes the lines as it finds them, then switches on a load that nobody has switched off.
    pub fn claim(circuit: Circuit, pause: Duration, board: &Board, host: &str, events: &Events) -> Arc<Self> {
        let legs =
            circuit.lines.iter().map(|line| Leg { line, claim: Mutex::new(Err(String::new())) }).collect();
        let relay = Arc::new(Self { circuit, board: board.clone(), legs, turn: Arc::default() });
        let was_held = relay.take_lines();
        if let Some(fault) = relay.fault() {
            tracing::error!("a relay of {host} cannot be used: {fault}");
            tokio::spawn(Self::claim_later(Arc::downgrade(&relay), pause, host.into(), events.clone()));
        }
        if let Ok(turn) = relay.turn.clone().try_lock_owned() {
            relay.settle(turn, was_held, pause, host, events);
        }
        relay
    }

    async fn claim_later(relay: Weak<Self>, pause: Duration, host: String, events: Events) {
        loop {
            sleep(gpio::RETRY).await;
            let Some(relay) = relay.upgrade().filter(|relay| relay.fault().is_some()) else { return };
            let Ok(turn) = relay.turn.clone().try_lock_owned() else { continue };
            let was_held = relay.take_lines();
            if relay.fault().is_none() {
                tracing::info!("the relay of {host} can be used now");
                return relay.settle(turn, was_held, pause, &host, &events);
            }
        }
    }

    /// Brings lines that have just been taken to the state that was meant, but only by switching on.
    fn settle(
        self: &Arc<Self>,
        turn: OwnedMutexGuard<()>,
        was_held: bool,
        pause: Duration,
        host: &str,
        events: &Events,
    ) {
        let meant_off = self.legs.iter().any(|leg| self.board.folder.switched_off(leg.line).exists());
        let (event, why) = match (meant_off, self.state()) {
            (true, PowerState::On) => ("power.came_back", "nothing held the relay while the box was down"),
            (true, _) => return,
            (false, _) if self.legs.iter().all(|leg| leg.cut_since().is_none()) => return,
            (false, _) if was_held => ("power.cycle_finished", "the box stopped in the middle of it"),
            (false, _) => ("power.restored", "its load is on the normally open contact"),
        };
        events(Entry::by_box(event).on(host).with("why", why));
        let restoring = self.clone();
        tokio::spawn(async move {
            restoring.note(false).await;
            restoring.rest(pause).await;
            if let Err(why) = restoring.restore().await {
                tracing::error!("a load is still off: {why}");
            }
            drop(turn);
        });
    }

    /// Claims each line that is not held yet. Returns whether any was found driven.
    fn take_lines(&self) -> bool {
        let Circuit { cut_level, cut_when_undriven, .. } = self.circuit;
        let mut was_held = false;
        for leg in self.legs.iter().filter(|leg| leg.claim.lock().is_err()) {
            let taken =
                self.board.gpio.relay(leg.line, cut_level == cut_when_undriven).and_then(|(output, held)| {
                    was_held |= held;
                    Ok(Claim { cut_since: (output.level()? == cut_level).then(Instant::now), output })
                });
            *leg.claim.lock() = taken.map_err(|error| error.to_string());
        }
        was_held
    }

    /// A device runs while any of its supplies does.
    pub fn state(&self) -> PowerState {
        match self.fault() {
            Some(_) => PowerState::Unknown,
            None if self.legs.iter().all(|leg| leg.cut_since().is_some()) => PowerState::Off,
            None => PowerState::On,
        }
    }

    pub fn fault(&self) -> Option<String> {
        self.legs.iter().find_map(|leg| leg.claim.lock().as_ref().err().cloned())
    }

    /// Waits for the end of any switching.
    pub async fn at_rest(&self) {
        drop(self.turn.lock().await);
    }

    /// `pause` is the least time for which the load stays cut. Once a cycle has cut it, nothing stops the
    /// cycle, and a crash leaves no marker, so the next start finishes it.
    pub async fn switch(
        &self,
        action: PowerAction,
        pause: Duration,
        permit: &Permit,
        on_cut: impl FnOnce(),
    ) -> Result<End, Stop> {
        let _turn = self.turn.lock().await;
        self.take_lines();
        self.fault().map_or(Ok(()), |why| Err(Stop::Refused(why)))?;
        if action == PowerAction::On {
            self.rest(pause).await;
        }
        permit.standing().map_err(Stop::Halted)?;
        self.note(action == PowerAction::Off).await;
        if action != PowerAction::On {
            if let Err(why) = self.legs.iter().try_for_each(|leg| leg.set(true, self.circuit)) {
                // The device runs on through the supply that would not switch, and must not be left on one.
                self.note(false).await;
                self.rest(pause).await;
                return Err(Stop::Refused(self.restore().await.err().unwrap_or(why)));
            }
            on_cut();
        }
        if action != PowerAction::Off {
            self.rest(pause).await;
            if let Err(why) = self.restore().await {
                return Ok(End::Failed(format!(
                    "A supply of the device is still off: {why}. Someone must check the relay."
                )));
            }
        }
        Ok(End::Done)
    }

    /// Puts on disk whether the load is meant to stay off. A failed disk does not stop a person switching.
    async fn note(&self, stays_off: bool) {
        let (folder, lines) = (self.board.folder.clone(), self.circuit.lines);
        let write = move |line| match folder.switched_off(line) {
            marker if stays_off => folder.write_private(&marker, b""),
            marker if marker.exists() => std::fs::remove_file(marker),
            _ => Ok(()),
        };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || lines.iter().try_for_each(write)).await {
            tracing::error!("the state of a relay will not outlast a restart: {error}");
        }
    }

    async fn rest(&self, pause: Duration) {
        if let Some(since) = self.legs.iter().filter_map(Leg::cut_since).max() {
            sleep_until(since + pause).await;
        }
    }

    /// Switches on every supply that it can.
    async fn restore(&self) -> Result<(), String> {
        let mut result = Ok(());
        for leg in self.legs.iter().filter(|leg| leg.cut_since().is_some()) {
            if self.circuit.is_power {
                self.board.next_start().await;
            }
            result = result.and(leg.set(false, self.circuit));
        }
        result
    }
}

impl Board {
    async fn next_start(&self) {
        let mut last = self.last_start.lock().await;
        if let Some(last) = *last {
            sleep_until(last + self.stagger).await;
        }
        *last = Some(Instant::now());
    }
}

impl Leg {
    fn cut_since(&self) -> Option<Instant> {
        self.claim.lock().as_ref().ok()?.cut_since
    }

    fn set(&self, cut: bool, circuit: Circuit) -> Result<(), String> {
        let mut claim = self.claim.lock();
        let claim = claim.as_mut().map_err(|why| why.clone())?;
        claim.output.set(cut == circuit.cut_level).map_err(|error| error.to_string())?;
        claim.cut_since = cut.then(|| claim.cut_since.unwrap_or_else(Instant::now));
        Ok(())
    }
}
