//! Walking a person at the rack through the wiring.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::controls::{DISPLAY, LED, Signals, buttons};
use crate::config::{Active, Wiring};
use crate::doctor::{self, Finding};
use crate::gate::{Action, PowerAction, Status};
use crate::gpio::header::describe;
use crate::identity::{Person, Role};
use crate::ops::{Core, blocking};
use crate::panel::led::Light;
use crate::text::word;
use crate::{Code, Result};

const EACH_LIGHT: Duration = Duration::from_secs(4);
const PATIENCE: Duration = Duration::from_secs(30);

/// Ends the test on the panel, even if its caller goes away.
struct Testing(Signals);

impl Testing {
    fn show(&self, light: Option<Light>) {
        self.0.0.send_modify(|parts| parts.testing = light);
    }
}

impl Drop for Testing {
    fn drop(&mut self) {
        self.show(None);
    }
}

impl Core {
    pub async fn doctor(&self, person: &Person) -> Result<Vec<Finding>> {
        person.must_be_everywhere(Role::Admin)?;
        let config = self.config();
        blocking(move || Ok(doctor::examine(&config.path))).await
    }

    /// Asks only for taps, which approve nothing, so the panel stays in service throughout.
    pub async fn test_panel<F: Future>(&self, person: &Person, say: impl Fn(String) -> F) -> Result<()> {
        person.must_be(Role::Operator)?;
        let (panel, testing) = (self.config().panel.clone(), Testing(self.panel_signals()));
        if panel == Default::default() {
            return Code::Conflict.refuse("This box has no panel.", "Add [panel] to the config.");
        }
        if self.health(person).await?.pending > 0 {
            return Code::Conflict
                .refuse("Requests are waiting for the panel.", "Approve or deny them first.");
        }
        let mut parts = testing.0.0.subscribe();
        let works = |part| !testing.0.0.borrow().faults.contains_key(part);
        let mut faults = self.panel_faults();
        testing.show(Some(Light::Idle));
        if panel.display.is_some() && works(DISPLAY) {
            say("The display should show the box's name and address, and `panel test`.".into()).await;
        }
        for (part, _, line) in buttons(&panel).filter(|(part, ..)| works(part)) {
            let before = parts.borrow().presses.get(part).copied();
            say(format!("Tap the {part}, between {} and ground.", describe(line))).await;
            let pressed = parts.wait_for(|parts| parts.presses.get(part).copied() != before);
            if timeout(PATIENCE, pressed).await.is_ok() {
                say(format!("The {part} works.")).await;
            } else {
                faults.push(format!("No tap came from the {part} on {}.", describe(line)));
            }
        }
        if let Some(line) = panel.led.filter(|_| works(LED)) {
            say(format!("Watch the LED on {}. If it stays dark, turn it round.", describe(line))).await;
            for (light, looks) in [
                (Light::Armed, "Steady: a hold approves."),
                (Light::NeedsArming, "A slow blink: requests wait, and none is armed."),
                (Light::Frozen, "Two flashes and a pause: agents are frozen."),
                (Light::Fault, "A flicker: something is broken."),
            ] {
                testing.show(Some(light));
                say(looks.into()).await;
                sleep(EACH_LIGHT).await;
            }
        }
        match faults.is_empty() {
            true => Ok(()),
            false => {
                Code::Unavailable.refuse(faults.join(" "), "Check the wiring, and run `portcullis doctor`.")
            }
        }
    }

    /// Says what the relays should look like. Only with `cut` does it cycle the power, and then it listens
    /// for the device to boot.
    pub async fn test_power<F: Future>(
        &self,
        person: &Person,
        host: &str,
        cut: bool,
        say: impl Fn(String) -> F,
    ) -> Result<()> {
        person.must_be(Role::Operator)?;
        let host = self.rack().host_for(&person.into(), host)?;
        let name = &host.config.name;
        let Some(power) = host.config.power else {
            return Code::BadArgument
                .refuse(format!("{name} has no power relay."), "Add `power` to its config.");
        };
        if let Some(fault) = host.relay_fault() {
            return Code::Unavailable
                .refuse(format!("A relay of {name} cannot be used: {fault}."), "Run `portcullis doctor`.");
        }
        let lines: Vec<_> = power.gpio.iter().map(describe).collect();
        let (contact, coil) = match power.wiring {
            Wiring::NormallyClosed => ("NC", "released, with its lamp dark"),
            Wiring::NormallyOpen => ("NO", "pulled in, with its lamp lit"),
        };
        let other = if power.active == Active::High { Active::Low } else { Active::High };
        for step in [
            format!("1. The relay's input goes to {}.", lines.join(", and the next one's to ")),
            format!("2. The load goes through COM and {contact}."),
            format!(
                "3. While {name} is on, the relay is {coil}. If not, set `active = \"{}\"`.",
                word(&other)
            ),
            format!(
                "4. The box has it switched {}.",
                host.power_state().as_ref().map(word).unwrap_or_default()
            ),
        ] {
            say(step).await;
        }
        if !cut {
            say(format!("Nothing was switched. `portcullis power {name} test --cut` cuts its power, and listens for it to boot.")).await;
            return Ok(());
        }
        say(format!(
            "5. Cutting the power for {} ms. Listen for a click, and watch its lights go out.",
            power.min_off_ms
        ))
        .await;
        let on_pending =
            async { drop(say("This host is protected: hold the button on the box.".into()).await) };
        let result = self.act(person, name, Action::Power { action: PowerAction::Cycle }, on_pending).await?;
        if result.status != Status::Done {
            return Code::Unavailable.refuse("The power was not cycled.", result.next.unwrap_or_default());
        }
        let (before, mut changes) = (host.console.end(), host.console.changes());
        say("6. The power is back. Listening on the console.".into()).await;
        if timeout(PATIENCE, changes.wait_for(|()| host.console.end() > before)).await.is_err() {
            return Code::Unavailable.refuse(
                format!("{name} printed nothing within {} s of the power coming back.", PATIENCE.as_secs()),
                "If its lights stayed on, the relay is not in its supply; if they are off now, check the contact.",
            );
        }
        say(format!("{name} is printing. `portcullis log {name} --since 1m` shows whether it is booting."))
            .await;
        Ok(())
    }
}
