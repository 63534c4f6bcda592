//! What the gate and the people at consoles must know of each other.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Action, Gate, Live, Request};
use crate::host::{Claims, Console, Work};

/// What each console was last told, by name. One that is not here has no claims on it.
pub(super) type Told = HashMap<String, (Arc<Console>, Claims)>;

impl Gate {
    /// Tells each console what is running on it, so that a person can see and stop that without the gate.
    pub(super) fn tell_consoles(&mut self) {
        fn claims<'a>(told: &'a mut Told, console: &Arc<Console>) -> &'a mut Claims {
            &mut told.entry(console.name().into()).or_insert_with(|| (console.clone(), Claims::default())).1
        }
        let mut told = Told::new();
        // A person's own leave to sit down must not be what keeps the seat from them.
        let seats_someone = |live: &Live| live.request.steps.iter().any(|step| step.action == Action::Attach);
        for live in self.queue.iter().filter(|live| live.has_started() && !seats_someone(live)) {
            let consoles = live.consoles.chunk_by(Arc::ptr_eq).filter_map(<[_]>::first);
            for (console, halt) in consoles.filter_map(|it| Some((it, live.halt_on(it)?))) {
                let running = &mut claims(&mut told, console).running;
                if running.last().is_none_or(|work| !work.halt.same_channel(halt)) {
                    running.push(Work { actor: live.request.by.actor(), halt: halt.clone() });
                }
            }
        }
        for live in self.queue.iter().filter(|live| live.request.is_plea()) {
            let plea = (live.request.by.name().to_owned(), live.request.reason.clone());
            live.consoles.iter().for_each(|console| claims(&mut told, console).plea = Some(plea.clone()));
        }
        for terminal in self.terminals.values() {
            claims(&mut told, &terminal.console).agent = Some(terminal.agent.name().into());
            let own = self.rack.host(&terminal.host).map(|host| host.console.clone());
            if let Some(own) = own.filter(|own| !Arc::ptr_eq(own, &terminal.console)) {
                claims(&mut told, &own).terminals.push(terminal.console.name().into());
            }
        }
        told.values_mut().for_each(|(_, claims)| claims.terminals.sort());
        for (name, (console, claims)) in &told {
            if self.told.remove(name).is_none_or(|(_, old)| old != *claims) {
                console.set_claims(claims.clone());
            }
        }
        for (console, _) in std::mem::replace(&mut self.told, told).into_values() {
            console.set_claims(Claims::default());
        }
    }

    /// A person at a console keeps agents from the whole host, and other people from typing.
    pub(super) fn person_in_the_way(request: &Request, action: &Action, console: &Console) -> Option<String> {
        let name = console.name();
        let Some(holder) = console.held_by() else {
            let leaving = request.by.is_agent() && console.is_veiled();
            return leaving.then(|| format!("A person is handing {name} back. Ask again in a moment."));
        };
        if request.by.is_agent() {
            return Some(format!(
                "A person, {holder}, holds the console of {name}. Wait until they have finished."
            ));
        }
        (action.uses_console() && holder != request.by.name()).then(|| {
            format!("{holder} holds the console of {name}. Take it with `portcullis console {name} --take`.")
        })
    }
}
