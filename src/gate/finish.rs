//! How a request ends.

use std::sync::Arc;
use std::time::Instant;

use super::schedule::STALE;
use super::{Gate, Kind, LastStep, Live, Phase, Request, Status, StepResult, Ticket};
use crate::Result;
use crate::host::exchange::{End, Halt, Outcome, Stop};
use crate::store::{Outlasts, requests};
use crate::text::clip;

/// Refusals of one agent on one host that are written in full each minute.
const REFUSALS_IN_FULL: u32 = 20;

impl Gate {
    /// Takes in what became of a permit.
    pub fn step_ended(&mut self, id: &str, outcome: Outcome) {
        let Some(live) = self.get_mut(id) else { return };
        let Phase::Sending { step, offset, interrupted, .. } = live.phase else { return };
        let Outcome { end, exit_code, device_error } = outcome;
        let (mut status, mut next) = status_of(end);
        let complaint = device_error
            .clone()
            .or(exit_code.filter(|&code| code != 0).map(|code| format!("exit code {code}")));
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

    /// Withdraws the permits of the requests that have one, and then ends the others.
    pub(super) fn stop(&mut self, wanted: impl Fn(&Live) -> bool, why: Halt) {
        let is_sending = |live: &Live| matches!(live.phase, Phase::Sending { .. } | Phase::Working);
        for live in self.queue.iter().filter(|live| wanted(live) && is_sending(live)) {
            for halt in live.lanes.values().chain([&live.halt]) {
                halt.send_replace(Some(why.clone()));
            }
        }
        let (status, next) = halted(&why, false);
        for id in self.ids(|live| wanted(live) && !is_sending(live)) {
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
                // These two promise that nothing was sent, which is no longer true of the batch.
                let untrue = step > 0 && matches!(status, Status::Blocked | Status::Stale);
                let place = format!(
                    "Stopped at step {} of {}; no later step was sent.",
                    step + 1,
                    request.steps.len()
                );
                (if untrue { Status::Failed } else { status }, Some(format!("{place} {next}")))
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

pub(crate) fn status_of(end: End) -> (Status, String) {
    match end {
        End::Done => (Status::Done, String::new()),
        End::NeedsInput => {
            let next = "The device asks what `console.prompt` shows. Answer with send_keys, or decline with [\"Ctrl+C\"].";
            (Status::NeedsInput, next.into())
        }
        End::Blocked(why) => (Status::Blocked, why),
        End::Stale => (Status::Stale, STALE.into()),
        End::Failed(why) => (Status::Failed, why),
        End::Unknown(why) => (Status::Unknown, why),
        End::Stopped { why: Stop::Halted(halt), entered } => halted(&halt, entered),
        End::Stopped { why: Stop::Offline(why) | Stop::Refused(why), entered: true } => (
            Status::Unknown,
            format!(
                "It was sent, and then the line failed: {why}. Check whether it took effect before you repeat it."
            ),
        ),
        End::Stopped { why: Stop::Offline(why), entered: false } => {
            (Status::Blocked, format!("It did not run, as the host is offline: {why}."))
        }
        End::Stopped { why: Stop::Refused(why), entered: false } => {
            (Status::Failed, format!("It was not done: {why}."))
        }
    }
}

fn halted(halt: &Halt, entered: bool) -> (Status, String) {
    let (status, cause) = match halt {
        Halt::Cancelled => (Status::Cancelled, "It was cancelled.".to_owned()),
        Halt::Frozen => {
            (Status::Denied, "A person has frozen all agents. Stop, and tell the person you work for.".into())
        }
        Halt::Revoked => (Status::Denied, "The agent's token was revoked.".into()),
        Halt::TakenBy(name) => {
            (Status::Blocked, format!("{name} has taken the console. Wait until they have finished."))
        }
        Halt::Reconfigured => (Status::Stale, "The host's config changed. Ask again.".into()),
        Halt::Shutdown => (Status::Cancelled, "The box stopped. Ask again when it is back.".into()),
    };
    if !entered {
        return (status, format!("{cause} It did not run."));
    }
    let status = if *halt == Halt::Cancelled { status } else { Status::Unknown };
    (status, format!("{cause} It had been sent, and may still be running on the device."))
}
