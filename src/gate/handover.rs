//! An agent asks a person to step in. Its request waits until one takes the console, and is done when
//! they hand it back.

use std::sync::Arc;

use super::{Action, Gate, Live, Phase, Request, Status};
use crate::host::Console;
use crate::identity::Person;
use crate::store::{self, Outlasts};
use crate::{Code, Result};

impl Request {
    /// It is answered by taking the console, and neither a rule nor an approval clears it.
    pub fn is_plea(&self) -> bool {
        self.steps.first().is_some_and(|step| step.action == Action::AskHuman)
    }

    pub(super) fn must_take_approval(&self) -> Result<()> {
        if !self.is_plea() {
            return Ok(());
        }
        Code::Conflict.refuse(
            format!("Request {} asks for a person at the console, and not for approval.", self.id),
            "Take the console that `portcullis requests` names and leave when you are done, or deny it.",
        )
    }
}

impl Live {
    fn pleads_on(&self, console: &Arc<Console>) -> bool {
        self.request.is_plea() && self.consoles.iter().any(|own| Arc::ptr_eq(own, console))
    }
}

impl Gate {
    /// `person` has taken `console`.
    pub fn step_in(&mut self, person: &Person, console: &Arc<Console>) {
        for id in self.ids(|live| live.phase == Phase::Pending && live.pleads_on(console)) {
            let Some(live) = self.get_mut(&id) else { continue };
            console.draw_veil();
            (live.phase, live.request.status) = (Phase::WithPerson, Status::Running);
            live.request.clearance = Some(person.into());
            live.ticket.publish(&live.request);
            let entry = live.request.entry("request.answered", person.actor());
            self.store.witness(&entry);
        }
        if console.is_veiled() {
            self.keep_veils(console);
        }
    }

    /// `person` has let go of `console`, and their last echo has come.
    pub fn hand_back(&mut self, person: &Person, console: &Arc<Console>) {
        if console.lift_veil() {
            self.keep_veils(console);
            for id in self.ids(|live| live.phase == Phase::WithPerson && live.pleads_on(console)) {
                self.end_by(&id, Status::Done, "", Some(person.actor()));
            }
        }
    }

    fn keep_veils(&mut self, console: &Console) {
        let veils = console.veils();
        let _ = self.store.commit(Outlasts::PowerCut, None, |db| store::set(db, &setting(console), &veils));
    }

    pub(super) fn restore_veils(&self, console: &Console) {
        let stored = store::setting(self.store.db(), &setting(console));
        // Where it cannot be told what was hidden, all that is past is.
        console.restore_veils(
            stored.unwrap_or_else(|_| Some(std::iter::once(0..u64::MAX).collect())).unwrap_or_default(),
        );
    }
}

fn setting(console: &Console) -> String {
    format!("veils:{}", console.name())
}
