//! How a request ends.

use std::sync::Arc;
use std::time::Instant;

use super::setback::{halted, status_of};
use super::{Clearance, Gate, Kind, LastStep, Live, Phase, Request, Status, StepResult, Ticket};
use crate::host::exchange::{Halt, Outcome};
use crate::identity::Caller;
use crate::limits::PAGE_BYTES;
use crate::store::{Outlasts, requests};
use crate::text::clip;
use crate::{Code, Result};

/// Refusals of one agent on one host that are written in full each minute.
const REFUSALS_IN_FULL: u32 = 20;

impl Gate {
    /// Takes in what became of a permit.
    pub fn step_ended(&mut self, id: &str, outcome: Outcome) {
        let Some(live) = self.get_mut(id) else { return };
        let Phase::Sending { step, offset, interrupted, .. } = live.phase else { return };
        let complaint = outcome.complaint();
        let Outcome { end, exit_code, device_error } = outcome;
        let (mut status, mut next) = status_of(end);
        let mut last_step = None;
        if let Some((planned, console)) = live.request.steps.get_mut(step).zip(live.consoles.get(step)) {
            planned.result = Some(StepResult { status, exit_code, device_error, offset });
            let (request, agent, left) = (id.to_owned(), live.request.by.agent_id(), console.look().0);
            let last = LastStep { request, agent, inputs: console.inputs(), left };
            last_step = planned.action.uses_console().then(|| (console.name().to_owned(), last));
        }
        if status == Status::Done && live.request.kind == Kind::Batch {
            if let Some(complaint) = complaint {
                status = Status::Failed;
                next = format!(
                    "The device rejected it ({}). Correct it, and ask again for what is left.",
                    clip(&complaint, 200)
                );
            } else if step + 1 < live.request.steps.len() {
                live.phase = Phase::Between { step: step + 1 };
                live.ticket.publish(&live.request);
                let halt = live.halt.borrow().clone().or(interrupted.then_some(Halt::Cancelled));
                (status, next) = halt.map_or((Status::Running, next), |halt| halted(&halt, false));
            }
        }
        self.last_steps.extend(last_step);
        if status != Status::Running {
            self.end(id, status, &next);
        }
    }

    /// Stops a request: an agent's own, or for a person anyone's. A change that awaits confirmation is undone.
    pub fn cancel(&mut self, now: Instant, caller: &Caller, id: &str) -> Result<Arc<Ticket>> {
        let ticket = self.find(caller, id, 0..0)?;
        let request = ticket.request();
        if let Caller::Person(person) = caller {
            if matches!(request.clearance, Some(Clearance::Change { .. })) && request.status.is_live() {
                return Code::Conflict.refuse(
                    "That was cleared with a change, and is under way.",
                    "Take the console to stop it.",
                );
            }
            self.store.witness(&request.entry("request.cancelling", person.actor()));
        }
        self.stop(|live| live.request.id == request.id, Halt::Cancelled);
        self.hasten_undo(now, &request.id);
        if request.status.is_live() { Ok(ticket) } else { self.find(caller, id, 0..PAGE_BYTES) }
    }

    /// Withdraws the permits of the requests that have one, and then ends the others.
    pub(super) fn stop(&mut self, wanted: impl Fn(&Live) -> bool, why: Halt) {
        for live in self.queue.iter().filter(|live| wanted(live) && live.is_sending()) {
            for halt in live.lanes.values().chain([&live.halt]) {
                halt.send_replace(Some(why.clone()));
            }
        }
        let (status, next) = halted(&why, false);
        for id in self.ids(|live| wanted(live) && !live.is_sending()) {
            self.end(&id, status, &next);
        }
    }

    pub(super) fn end(&mut self, id: &str, status: Status, next: &str) {
        self.end_by(id, status, next, None);
    }

    /// `by` is the actor whose decision ended it, if one did.
    pub(super) fn end_by(&mut self, id: &str, status: Status, next: &str, by: Option<String>) {
        let Some(live) = self.take(id) else { return };
        let Live { mut request, ticket, phase, consoles, .. } = *live;
        let step = match phase {
            Phase::Between { step } | Phase::Sending { step, .. } => Some(step),
            Phase::Pending | Phase::WithPerson | Phase::Cleared | Phase::Working => None,
        };
        request.console = consoles.get(step.unwrap_or(0)).map(|console| console.look().0);
        (request.status, request.next) = match step {
            _ if status == Status::Done => (status, None),
            Some(step) if request.kind == Kind::Batch => {
                let place = format!(
                    "Stopped at step {} of {}; no later step was sent.",
                    step + 1,
                    request.steps.len()
                );
                (if step > 0 { status.part_way() } else { status }, Some(format!("{place} {next}")))
            }
            _ => (status, Some(next.into())),
        };
        if let Some(terminal) = request.terminal.as_ref().and_then(|id| self.terminals.get_mut(id)) {
            terminal.used = None;
        }
        let output = ticket.output();
        (request.output_bytes, request.output_cut) = (output.text.len(), output.cut);
        request.log_lines.clone_from(&output.log_lines);
        let entry = self.conclude(&mut request, by, &output.text);
        // What was never sent must not come back as pending. Any other end, lost to a power cut, is read
        // as `unknown` and never sent again.
        let outlasts = if step.is_none() { Outlasts::PowerCut } else { Outlasts::Crash };
        let _ = self.store.commit(outlasts, Some(&entry), |db| {
            requests::save(db, &request)?;
            requests::append_output(db, id, 0, &output.text)
        });
        drop(output);
        ticket.publish(&request);
    }

    /// Ends a new request that never gets into the queue. Its idempotency key stays free for another try.
    pub(super) fn turn_away(
        &mut self,
        now: Instant,
        mut request: Request,
        status: Status,
        next: String,
    ) -> Result<Arc<Ticket>> {
        (request.status, request.next) = (status, Some(next));
        request.console = request.steps.first().map(|step| step.seen.clone());
        let entry = self.conclude(&mut request, None, "");
        let entry = self.describe(&request, entry);
        self.store.repeatable(now, REFUSALS_IN_FULL, entry, |db| requests::save(db, &request))?;
        Ok(Ticket::new(request))
    }
}
