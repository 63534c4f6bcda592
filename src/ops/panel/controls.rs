//! Joins the buttons, the LED and the display to the gate.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;

use super::display::Display;
use crate::config::Panel;
use crate::gate::Button;
use crate::gpio::{self, Bench, GpioError};
use crate::identity::{Person, Role};
use crate::ops::Core;
use crate::panel::Frame;
use crate::panel::button::{self, ButtonEvent};
use crate::panel::led::{self, Light};
use crate::{Code, Result};

/// A little longer than a press must be held.
const SIMULATED_HOLD: Duration = Duration::from_millis(700);
const SIMULATED_TAP: Duration = Duration::from_millis(175);
pub(in crate::ops) const DISPLAY: &str = "display";
pub(in crate::ops) const LED: &str = "LED";

#[derive(Default)]
pub(in crate::ops) struct FrontPanel {
    signals: Signals,
    /// What the display shows, or showed when it last worked.
    frames: watch::Sender<Frame>,
    running: tokio::sync::Mutex<Option<(Panel, JoinSet<()>)>>,
}

/// What the panel's parts tell each other.
#[derive(Clone, Default)]
pub(in crate::ops) struct Signals(pub watch::Sender<Parts>);

#[derive(Default)]
pub(in crate::ops) struct Parts {
    pub faults: BTreeMap<&'static str, String>,
    /// How often each button has been pressed, for however long.
    pub presses: BTreeMap<&'static str, u64>,
    /// What a test wants the LED to show.
    pub testing: Option<Light>,
}

impl Signals {
    pub fn set_fault(&self, part: &'static str, fault: Option<String>) {
        self.0.send_if_modified(|parts| {
            let is_news = parts.faults.get(part) != fault.as_ref();
            parts.faults.remove(part);
            if let Some(fault) = fault.as_ref().filter(|_| is_news) {
                tracing::error!("the {part} cannot be used: {fault}");
            }
            parts.faults.extend(fault.map(|fault| (part, fault)));
            is_news
        });
    }

    /// Tries `claim` at once, and again until it works. Meanwhile the part has a fault.
    fn claim<T, F>(&self, part: &'static str, claim: F) -> impl Future<Output = T> + use<T, F>
    where
        F: Fn() -> Result<T, GpioError>,
    {
        let signals = self.clone();
        let attempt = move || {
            let tried = claim();
            signals.set_fault(part, tried.as_ref().err().map(ToString::to_string));
            tried.ok()
        };
        let mut claimed = attempt();
        async move {
            loop {
                if let Some(line) = claimed {
                    return line;
                }
                tokio::time::sleep(gpio::RETRY).await;
                claimed = attempt();
            }
        }
    }

    pub fn has_fault(&self) -> bool {
        !self.0.borrow().faults.is_empty()
    }
}

pub(in crate::ops) fn buttons(panel: &Panel) -> impl Iterator<Item = (&'static str, Button, u32)> + use<> {
    let both = [("button", Button::Approve, panel.button), ("deny button", Button::Deny, panel.deny_button)];
    both.into_iter().filter_map(|(part, which, line)| Some((part, which, line?)))
}

impl Core {
    /// Claims the panel's lines, unless they are held already and working.
    pub(in crate::ops) async fn set_up_panel(&self) {
        let (lines, signals) = (self.config().panel.clone(), self.panel_signals());
        if self.0.panel.running.lock().await.as_ref().is_some_and(|(old, _)| *old == lines)
            && !signals.has_fault()
        {
            return;
        }
        self.close_panel().await;
        let mut running = self.0.panel.running.lock().await;
        let (mut tasks, gpio) = (JoinSet::new(), &self.rack().gpio);
        for (part, which, line) in buttons(&lines) {
            let (gpio, keeper, signals) = (gpio.clone(), self.0.keeper.clone(), signals.clone());
            let input = signals.claim(part, move || gpio.button(line));
            tasks.spawn(async move {
                let on_event = |event| match event {
                    ButtonEvent::Stuck => {
                        signals.set_fault(part, Some("it is held down; free it, or check its wiring".into()))
                    }
                    ButtonEvent::Freed => signals.set_fault(part, None),
                    event => {
                        keeper.post(move |gate, now| gate.button(now, which, event));
                        signals.0.send_modify(|parts| *parts.presses.entry(part).or_default() += 1);
                    }
                };
                let error = button::watch(input.await, on_event).await;
                signals.set_fault(part, Some(error.to_string()));
            });
        }
        if let Some(line) = lines.led {
            let (gpio, (light, shown)) = (gpio.clone(), watch::channel(Light::Idle));
            let output = signals.claim(LED, move || gpio.output(line, false));
            tasks.spawn(async move { led::show(output.await, shown).await });
            tasks.spawn(follow_gate(self.pulse(), signals.0.subscribe(), light));
        }
        if lines.display.is_some() {
            let (keeper, rack, frames) =
                (self.0.keeper.clone(), self.0.rack.clone(), self.0.panel.frames.clone());
            tasks.spawn(
                Display { keeper, rack, signals, frames, core: std::sync::Arc::downgrade(&self.0) }.run(),
            );
        }
        *running = Some((lines, tasks));
    }

    /// Leaves the LED and the display dark.
    pub(in crate::ops) async fn close_panel(&self) {
        if let Some((_, mut tasks)) = self.0.panel.running.lock().await.take() {
            tasks.shutdown().await;
            self.0.keeper.post(|gate, _| gate.display_works(false));
            self.0.panel.signals.0.send_modify(|parts| parts.faults.clear());
            self.0.panel.frames.send_replace(Frame::DARK);
        }
    }

    pub(in crate::ops) fn panel_signals(&self) -> Signals {
        self.0.panel.signals.clone()
    }

    pub(in crate::ops) fn panel_faults(&self) -> Vec<String> {
        let parts = self.0.panel.signals.0.borrow();
        parts.faults.iter().map(|(part, fault)| format!("The {part} cannot be used: {fault}.")).collect()
    }

    /// What the display shows. It stays dark on a box with none.
    pub fn display(&self, person: &Person) -> Result<watch::Receiver<Frame>> {
        person.must_be_everywhere(Role::Viewer).map(|()| self.0.panel.frames.subscribe())
    }

    /// The far side of the simulated GPIO lines, where the config asks for those.
    pub fn bench(&self) -> Option<&Bench> {
        self.0.bench.as_ref()
    }

    /// Holds a simulated button down. There is no such thing for a real one.
    pub async fn press_simulated(&self, person: &Person, deny: bool) -> Result<()> {
        self.touch_simulated(person, deny, SIMULATED_HOLD).await
    }

    /// Taps a simulated button, which turns the display's page.
    pub async fn tap_simulated(&self, person: &Person, deny: bool) -> Result<()> {
        self.touch_simulated(person, deny, SIMULATED_TAP).await
    }

    async fn touch_simulated(&self, person: &Person, deny: bool, length: Duration) -> Result<()> {
        let panel = self.config().panel.clone();
        let line = if deny { panel.deny_button } else { panel.button };
        let Some((bench, line)) = self.bench().cloned().zip(line).filter(|_| person.is_local()) else {
            return Code::Forbidden.refuse(
                "Only a simulated button can be pressed from here, and only on the box itself.",
                "Go to the rack.",
            );
        };
        // Like a person, the finger waits for the display.
        let _ = self.call(|gate, _| Ok(gate.views())).await?.wait_for(|view| !view.undrawn).await.is_ok();
        // The finger lifts even if the caller goes away.
        let _ = tokio::spawn(async move {
            bench.set_pressed(line, true);
            tokio::time::sleep(length).await;
            bench.set_pressed(line, false);
            tokio::time::sleep(SIMULATED_TAP).await;
        })
        .await;
        Ok(())
    }
}

async fn follow_gate(
    mut pulse: watch::Receiver<crate::ops::Pulse>,
    mut parts: watch::Receiver<Parts>,
    light: watch::Sender<Light>,
) {
    loop {
        let wanted = match (pulse.borrow_and_update().light, &*parts.borrow_and_update()) {
            (Light::Idle | Light::Frozen, Parts { testing: Some(light), .. }) => *light,
            (light, parts) if parts.faults.is_empty() => light,
            // With the display out, only the LED can tell what a press would do.
            (light, parts) if light != Light::Idle && parts.faults.keys().eq([&DISPLAY]) => light,
            _ => Light::Fault,
        };
        light.send_if_modified(|shown| std::mem::replace(shown, wanted) != wanted);
        tokio::select! {
            _ = pulse.changed() => {}
            _ = parts.changed() => {}
        }
    }
}
