//! Moves requests along: one at a time per console, in order.

use std::collections::HashSet;
use std::time::Instant;

use super::setback::STALE;
use super::{Action, Clearance, Gate, Kind, Live, Permit, Phase, Requester, Status};
use crate::dialect::{Sighting, State};
use crate::host::Console;
use crate::host::exchange::Halt;
use crate::identity::Caller;

const EXPIRED: &str = "Nobody approved it in time, and nothing was sent. Ask again when a person is ready.";

#[derive(PartialEq, Eq, Hash)]
enum Resource<'a> {
    Console(&'a str),
    Relays(&'a str),
}

impl Live {
    fn resources(&self) -> impl Iterator<Item = Resource<'_>> {
        let steps = self.request.steps.iter().zip(&self.consoles);
        // A job that does more than read must not lose power half-way.
        let locks_relays = self.request.job().is_some_and(|job| !job.is_survey());
        steps.filter(|(step, _)| !self.has_let_go_of(&step.host)).flat_map(move |(step, console)| {
            let types = step.action.uses_console();
            let relays = (!types || locks_relays).then_some(Resource::Relays(&step.host));
            types.then_some(Resource::Console(console.name())).into_iter().chain(relays)
        })
    }

    fn holds(&self, console: &Console) -> bool {
        self.has_started() && self.resources().any(|resource| resource == Resource::Console(console.name()))
    }
}

impl Gate {
    /// Does all that is due. Returns the permits to carry out, and when to call again if nothing happens.
    pub fn advance(&mut self, now: Instant) -> (Vec<Permit>, Option<Instant>) {
        for id in self.ids(|live| live.phase == Phase::Pending && live.expires <= now) {
            self.end(&id, Status::Expired, EXPIRED);
        }
        let mut permits = Vec::new();
        let next_undo = self.start_undos(now);
        while let Some((id, step)) = self.next_step() {
            if self.start_job(&id) {
                continue;
            }
            match self.issue(now, &id, step) {
                Ok(permit) => permits.push(permit),
                Err(setback) => self.end(&id, setback.status, &setback.next),
            }
        }
        for id in self.ids(|live| live.phase == Phase::Pending && live.typed_over()) {
            self.end(&id, Status::Stale, STALE);
        }
        let due = [
            next_undo,
            self.lapse_terminals(now),
            self.pending().map(|live| live.expires).min(),
            self.review_panel(now),
            self.end_grants(now),
            self.store.write_counts(now, false),
            self.tend_store(now),
        ];
        self.tell_consoles();
        (permits, due.into_iter().flatten().min())
    }

    /// Lets a request take its turn. An agent's goes to the back; a person's goes before all agents', and
    /// stops the agents' work that is in its way.
    pub(super) fn clear(&mut self, now: Instant, id: &str, clearance: Clearance) {
        let Some(mut live) = self.take(id) else { return };
        (live.phase, live.request.status) = (Phase::Cleared, Status::Running);
        live.request.clearance = Some(clearance.clone());
        live.ticket.publish(&live.request);
        let kind = live.request.kind.clone();
        let mut place = self.queue.len();
        if let Requester::User { name } = &live.request.by {
            let in_the_way =
                |other: &Live| other.resources().any(|theirs| live.resources().any(|own| own == theirs));
            self.stop(
                |other| other.yields_to(&live.request) && other.has_started() && in_the_way(other),
                Halt::TakenBy(name.clone()),
            );
            let is_ahead = |other: &Live| !other.request.by.is_agent() && other.phase != Phase::Pending;
            place = self.queue.iter().rposition(|other| is_ahead(other)).map_or(0, |last| last + 1);
        }
        if matches!(live.request.by, Requester::Box { .. }) {
            place = 0;
        }
        let _ = self.queue.insert(place, live);
        match kind {
            Kind::Access(access) => self.grant(now, id, access, clearance),
            Kind::Propose(proposal) => self.add_proposed(now, id, &proposal, &clearance),
            Kind::Loosen(loosening) => self.loosen(now, id, loosening),
            _ => {}
        }
    }

    fn next_step(&self) -> Option<(String, usize)> {
        // A job on a whole rack holds hundreds of resources, and mostly nothing waits for one.
        let some_wait = self.queue.iter().any(|live| live.phase == Phase::Cleared);
        let started = self.queue.iter().filter(|live| some_wait && live.has_started());
        let mut taken: HashSet<Resource> = started.flat_map(|live| live.resources()).collect();
        self.queue.iter().find_map(|live| {
            let step = match live.phase {
                Phase::Between { step } => step,
                Phase::Cleared if self.interrupted_by(live).is_some() => 0,
                Phase::Cleared
                    if live.awaits_seat() || live.resources().any(|resource| taken.contains(&resource)) =>
                {
                    taken.extend(live.resources());
                    return None;
                }
                Phase::Cleared => 0,
                Phase::Pending | Phase::WithPerson | Phase::Sending { .. } | Phase::Working => return None,
            };
            Some((live.request.id.clone(), step))
        })
    }

    /// The running request that `live` is the agent's own interrupt of. It does not wait for that one.
    pub(super) fn interrupted_by(&self, live: &Live) -> Option<String> {
        let (step, console) = live.request.steps.first().zip(live.consoles.first())?;
        if live.request.clearance != Some(Clearance::OwnCommand) || !step.action.interrupts() {
            return None;
        }
        self.sending_on(console)
            .filter(|other| other.request.by == live.request.by)
            .map(|other| other.request.id.clone())
    }

    pub(super) fn sending_on(&self, console: &Console) -> Option<&Live> {
        self.queue.iter().map(Box::as_ref).find(|live| live.is_sending() && live.holds(console))
    }

    /// How a console in use looked before that use began. What it shows meanwhile is passing.
    pub(super) fn settled(&self, console: &Console) -> Option<Sighting> {
        let live = self.sending_on(console)?;
        match &live.phase {
            Phase::Sending { found, .. } => Some(found.clone()),
            _ => live
                .request
                .steps
                .iter()
                .find(|step| step.host == console.name())
                .map(|step| step.seen.clone()),
        }
    }

    /// Whether `action` only pages or interrupts a command that this agent began and nobody has taken over.
    pub(super) fn is_own(&self, by: &Caller, console: &Console, action: &Action) -> bool {
        let (Caller::Agent(agent), Action::Keys { .. }) = (by, action) else { return false };
        let (seen, _) = console.look();
        if let Some(running) = self.sending_on(console) {
            return running.is_by(agent)
                && running.phase != Phase::Working
                && action.interrupts()
                && !seen.rebooting;
        }
        let unfinished = self.last_steps.get(console.name()).is_some_and(|last| {
            last.agent == Some(agent.id())
                && last.inputs == console.inputs()
                && last.left.state != State::Prompt
        });
        unfinished
            && (action.pages(&seen) || action.interrupts() && seen.state != State::Prompt && !seen.rebooting)
    }
}
