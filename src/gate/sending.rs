//! The last check of a step, which puts its clearance on disk and makes its permit.

use std::time::Instant;

use tokio::sync::watch;

use super::permit::Terms;
use super::policy::Case;
use super::{Action, Clearance, Gate, Kind, Live, Permit, Phase, Request, Requester, Setback, Status, Step};
use crate::dialect::risk::Risk;
use crate::dialect::{Sighting, State};
use crate::host::Console;
use crate::host::exchange::Halt;
use crate::jobs::{Part, Task, Work};

pub(super) const SENDING: &str = "request.sending";

impl Live {
    /// Keys answer what was showing. Once anything else has been typed, the same question may be another one.
    pub(super) fn typed_over(&self) -> bool {
        let Some((step, console)) = self.request.steps.first().zip(self.consoles.first()) else {
            return false;
        };
        matches!(step.action, Action::Keys { .. })
            && self.request.by.is_agent()
            && console.inputs() != self.inputs
    }
}

impl Gate {
    /// Starts a step of a request that is not a job.
    pub(super) fn issue(&mut self, now: Instant, id: &str, index: usize) -> Result<Permit, Setback> {
        let live = self.get(id).ok_or_else(Setback::stale)?;
        let (step, console) =
            live.request.steps.get(index).zip(live.consoles.get(index)).ok_or_else(Setback::stale)?;
        let step_before = self.last_steps.get(console.name()).filter(|last| last.request == id);
        let step = Step { seen: step_before.map_or(&step.seen, |last| &last.left).clone(), ..step.clone() };
        let (halt, is_batch, interrupted) =
            (live.halt.subscribe(), live.request.kind == Kind::Batch, self.interrupted_by(live));
        let (permit, found) = self.permit(now, id, index, step, halt)?;
        let offset = permit.ticket().output().text.len() + usize::from(is_batch);
        if let Some(live) = self.get_mut(id) {
            live.phase = Phase::Sending { step: index, found, offset, interrupted: false };
        }
        if let Some(Live { phase: Phase::Sending { interrupted, .. }, .. }) =
            interrupted.and_then(|id| self.get_mut(&id))
        {
            *interrupted = true;
        }
        Ok(permit)
    }

    /// Checks `step`, which stands at `index` in request `id`, against how things are now. Every permit is made
    /// here. It comes with the console as it was found.
    pub(super) fn permit(
        &mut self,
        now: Instant,
        id: &str,
        index: usize,
        step: Step,
        halt: watch::Receiver<Option<Halt>>,
    ) -> Result<(Permit, Sighting), Setback> {
        let live = self.get(id).ok_or_else(Setback::stale)?;
        let request = &live.request;
        let host = self.rack.host(&step.host).filter(|host| host.wiring() == step.wiring);
        let (host, console) = host.zip(live.consoles.get(index).cloned()).ok_or_else(Setback::stale)?;
        let (found, platform) = console.look();
        if let Some(why) = self.obstacle(request, &step.action, &console, &found) {
            return Err(Setback::new(Status::Blocked, why));
        }
        let (work, part) = request.job().and_then(|job| Some((&job.work, *job.parts.get(index)?))).unzip();
        let (mut by, mut clearance) =
            (request.by.clone(), request.clearance.clone().ok_or_else(Setback::stale)?);
        if matches!(work, Some(Work::Change(_))) && part.is_some_and(Part::undoes) {
            (by, clearance) = (Requester::by_box("undo"), Clearance::Change { id: id.into() });
        }
        if let Some(agent) = by.agent_id() {
            let agent = self.agents.by_id(agent).filter(|agent| agent.sees(&host.config));
            let admitted = self.admit(&agent.ok_or_else(Setback::stale)?);
            admitted.map_err(|refusal| Setback::new(Status::Denied, refusal.to_string()))?;
            let (action, is_own) = (&step.action, clearance == Clearance::OwnCommand);
            let risk = if is_own { Risk::Low } else { action.assess(&found, &platform).risk };
            let case = Case { by: &by, host: &host.config, action, platform: &platform, risk };
            clearance = self.policy.uphold(now, &case, &clearance)?;
            if live.typed_over() {
                return Err(Setback::stale());
            }
        }
        let shown = self.masked(&step).to_string();
        let file =
            if let Action::Task(Task::Transfer { sha256, .. }) = &step.action { Some(sha256) } else { None };
        let entry =
            request.entry(SENDING, by.actor()).on(&step.host).with("command", &shown).with("sha256", file);
        let entry = entry
            // A device may have a command of the same words.
            .with("relay", matches!(step.action, Action::Power { .. }).then_some(true))
            .with("step", (request.kind != Kind::Single).then_some(index + 1))
            .with("cleared", &clearance);
        let heading = match (part, &step.action) {
            (Some(Part::Read), _) | (_, Action::Task(_)) => None,
            (Some(_), _) => Some(format!("--- {shown} ---")),
            (None, _) => (request.kind == Kind::Batch).then(|| format!("--- {}: {shown} ---", step.host)),
        };
        let terms = Terms {
            request: id.into(),
            by,
            clearance,
            host,
            console,
            action: step.action,
            seen: step.seen,
            risk: request.assessment.risk,
            policy: self.policy.clone(),
            issued: now,
            beside_own_exchange: self.interrupted_by(live).is_some(),
            ticket: live.ticket.clone(),
            halt,
        };
        self.collect_late_output(&terms.console);
        // A failed disk stops neither a person nor an undo.
        let receipt = if terms.by.is_agent() || terms.clearance == Clearance::Schedule {
            self.store
                .certify(&entry)
                .map_err(|refusal| Setback::failed(format!("It was not sent. {refusal}")))?
        } else {
            self.store.witness(&entry)
        };
        if terms.action.uses_console() {
            terms.console.count_input();
        }
        heading.iter().for_each(|heading| terms.ticket.add_line(heading));
        Ok((Permit::new(terms, receipt).ok_or_else(Setback::stale)?, found))
    }

    /// Why an action cannot go to a console that shows `seen`, where that is known without typing.
    pub(super) fn obstacle(
        &self,
        request: &Request,
        action: &Action,
        console: &Console,
        seen: &Sighting,
    ) -> Option<String> {
        let name = console.name();
        if self.closing {
            return Some("The box is stopping. Ask again when it is back.".into());
        }
        if let Some(why) = Self::person_in_the_way(request, action, console) {
            return Some(why);
        }
        if let Some(agent) = request.by.agent_id()
            && self.holder(console).is_some_and(|holder| holder.id() != agent)
        {
            return Some(format!("Another agent holds the console of {name}. Try again later."));
        }
        if !action.uses_console() {
            return None;
        }
        if let Some(why) = console.offline().filter(|_| !console.opens_on_demand()) {
            return Some(format!("{name} is offline: {why}. Try again when it is back."));
        }
        if self.sending_on(console).is_some() || !matches!(action, Action::Command { .. }) {
            return None;
        }
        match seen.state {
            State::Question => Some("The device is asking the question in `console.prompt`. Answer or decline it with send_keys first.".into()),
            State::Pager => Some("A pager is showing. Leave it with send_keys [\"q\"] first.".into()),
            _ => None,
        }
    }
}
