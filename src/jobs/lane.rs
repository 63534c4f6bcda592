//! A job's hold on one host, and the only way in which its script reaches that host.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Job, Part, Progress};
use crate::dialect::{Profile, Sighting};
use crate::gate::{Action, Gate, Permit, Setback, Status, Ticket};
use crate::host::exchange::{End, Halt};
use crate::host::{Host, Rack};
use crate::ops::Keeper;
use crate::text::{clip, quoted};

pub(super) type Done<T = ()> = Result<T, Setback>;

pub(super) struct Lane {
    keeper: Keeper,
    pub rack: Arc<Rack>,
    pub ticket: Arc<Ticket>,
    pub host: Arc<Host>,
    pub id: String,
    /// This host's steps, each with its place in the request.
    pub steps: Vec<(usize, Part, Action)>,
    halt: watch::Sender<Option<Halt>>,
    /// The console as the step before left it.
    left: Mutex<Option<Sighting>>,
    _watching: DropGuard,
}

impl Lane {
    pub fn new(
        keeper: &Keeper,
        rack: &Arc<Rack>,
        ticket: &Arc<Ticket>,
        job: &Job,
        host: Arc<Host>,
        halt: watch::Sender<Option<Halt>>,
    ) -> Self {
        let request = ticket.request();
        let steps = request.steps.iter().zip(&job.parts).enumerate();
        let steps = steps.filter(|(_, (step, _))| step.host == host.config.name);
        let (over, mut seat, halter) = (CancellationToken::new(), host.console.seat(), halt.clone());
        // Whoever the job is for, it gives way to a person at the console.
        tokio::spawn(over.clone().run_until_cancelled_owned(async move {
            let seated = seat.wait_for(|seat| seat.holder.is_some()).await;
            if let Some(name) = seated.ok().and_then(|seat| seat.holder.clone()) {
                halter.send_modify(|halt| _ = halt.get_or_insert(Halt::TakenBy(name)));
            }
        }));
        Self {
            steps: steps.map(|(index, (step, part))| (index, *part, step.action.clone())).collect(),
            keeper: keeper.clone(),
            rack: rack.clone(),
            ticket: ticket.clone(),
            id: request.id.clone(),
            host,
            halt,
            left: Mutex::new(None),
            _watching: over.drop_guard(),
        }
    }

    pub fn name(&self) -> &str {
        &self.host.config.name
    }

    pub fn seen(&self) -> Sighting {
        self.host.console.look().0
    }

    pub fn is_halted(&self) -> bool {
        self.halt.borrow().is_some()
    }

    pub fn profile(&self, name: &str) -> Done<Arc<Profile>> {
        let gone = || Setback::new(Status::Stale, format!("The profile {name} is gone. Put it back."));
        self.rack.config().profiles.get(name).cloned().ok_or_else(gone)
    }

    pub fn steps_of(&self, wanted: Part) -> impl Iterator<Item = (usize, &Action)> {
        self.steps
            .iter()
            .filter(move |(_, part, _)| *part == wanted)
            .map(|(index, _, action)| (*index, action))
    }

    pub fn step_of(&self, part: Part) -> Done<(usize, &Action)> {
        self.steps_of(part).next().ok_or_else(Setback::stale)
    }

    pub async fn at_gate<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Gate, Instant, &str) -> Done<T> + Send + 'static,
    ) -> Done<T> {
        let id = self.id.clone();
        self.keeper.call(move |gate, now| Ok(call(gate, now, &id))).await?
    }

    /// Leave for one step or, with `derived`, for one action that the step's task includes.
    pub async fn permit(&self, step: usize, derived: Option<Action>) -> Done<Permit> {
        let left = self.left.lock().clone();
        self.at_gate(move |gate, now, id| gate.job_permit(now, id, step, derived, left)).await
    }

    /// A rejection by the device, or a question from it, is a setback.
    pub async fn perform(&self, permit: Permit) -> Done {
        let outcome = self.rack.perform(permit).await;
        if outcome.end != End::Stale {
            *self.left.lock() = Some(self.seen());
        }
        let complaint = outcome.complaint();
        match (outcome.end, complaint) {
            (End::Done, None) => Ok(()),
            (End::Done, Some(error)) => {
                let setback = Setback::failed(format!("The device rejected it ({}).", clip(&error, 200)));
                Err(Setback { device_error: Some(error), ..setback })
            }
            (End::NeedsInput, _) => {
                let question = self.rack.mask(&self.seen().prompt.unwrap_or_default());
                Err(Setback::failed(format!("The device asked {}, which got no answer.", quoted(&question))))
            }
            (end, _) => Err(end.into()),
        }
    }

    /// Returns the step's masked output, which the request's output has too.
    pub async fn send(&self, step: usize, derived: Option<Action>) -> Done<String> {
        let permit = self.permit(step, derived).await?;
        let from = self.ticket.output().text.len();
        self.perform(permit).await?;
        Ok(self.ticket.output().text.get(from..).unwrap_or_default().into())
    }

    /// Sends the steps of one part in order, up to the first setback.
    pub async fn play(&self, part: Part) -> Done<String> {
        let mut output = String::new();
        for (step, _) in self.steps_of(part) {
            output += &self.send(step, None).await?;
        }
        Ok(output)
    }

    /// The exact output of a proven read. It is not masked, and the request's output does not have it.
    pub async fn read(&self, command: &str) -> Done<String> {
        let action = Action::command(command.into(), None)?;
        let (permit, kept) = self.permit(self.step_of(Part::Read)?.0, Some(action)).await?.for_reading();
        self.perform(permit).await?;
        let text = kept.lock().take().map(|(text, _)| text);
        text.ok_or_else(|| Setback::failed("The output was too long to keep."))
    }

    pub fn progress(&self, done: usize, total: usize, unit: &str, seconds_left: Option<u64>) {
        let progress = Progress { done: done as u64, total: total as u64, unit: unit.into(), seconds_left };
        self.ticket.progress.send_replace(Some(progress));
    }
}
