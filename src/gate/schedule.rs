//! Moves requests along: one at a time per console, in order, each checked again as its turn comes.

use std::collections::HashSet;
use std::time::Instant;

use super::permit::Terms;
use super::policy::{Case, Ruling};
use super::{Action, Clearance, Gate, Kind, Live, Permit, Phase, Request, Requester, Status};
use crate::dialect::risk::Risk;
use crate::dialect::{Sighting, State};
use crate::host::exchange::Halt;
use crate::host::{Console, Host};
use crate::identity::Caller;

pub(super) const SENDING: &str = "request.sending";
pub(super) const STALE: &str = "The console or its config changed after this was asked for, so it was not sent. Read the console, then ask again.";
const EXPIRED: &str = "Nobody approved it in time, and nothing was sent. Ask again when a person is ready.";
const UNCOVERED: &str =
    "No rule or grant allows this any more, so it was not sent. Ask again, and a person will decide.";

#[derive(PartialEq, Eq, Hash)]
enum Resource<'a> {
    Console(&'a str),
    Relays(&'a str),
}

/// How a request ends, and what its agent is told.
type Ending = (Status, String);

fn stale() -> Ending {
    (Status::Stale, STALE.into())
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

    /// Keys answer what was showing. Once anything else has been typed, the same question may be another one.
    fn typed_over(&self) -> bool {
        let Some((step, console)) = self.request.steps.first().zip(self.consoles.first()) else {
            return false;
        };
        matches!(step.action, Action::Keys { .. })
            && self.request.by.is_agent()
            && console.inputs() != self.inputs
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
                Err((status, next)) => self.end(&id, status, &next),
            }
        }
        for id in self.ids(|live| live.phase == Phase::Pending && live.typed_over()) {
            self.end(&id, Status::Stale, STALE);
        }
        let due = [
            next_undo,
            self.lapse_terminals(now),
            self.queue.iter().filter(|live| live.phase == Phase::Pending).map(|live| live.expires).min(),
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
        let started = self.queue.iter().filter(|live| live.has_started());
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
    fn interrupted_by(&self, live: &Live) -> Option<String> {
        let (step, console) = live.request.steps.first().zip(live.consoles.first())?;
        if live.request.clearance != Some(Clearance::OwnCommand) || !step.action.interrupts() {
            return None;
        }
        self.sending_on(console)
            .filter(|other| other.request.by == live.request.by)
            .map(|other| other.request.id.clone())
    }

    /// Checks one step against how things stand now, and puts its clearance on disk.
    fn issue(&mut self, now: Instant, id: &str, index: usize) -> Result<Permit, Ending> {
        let live = self.get(id).ok_or_else(stale)?;
        let request = &live.request;
        let (step, console) =
            request.steps.get(index).zip(live.consoles.get(index).cloned()).ok_or_else(stale)?;
        let host =
            self.rack.host(&step.host).filter(|host| host.wiring() == step.wiring).ok_or_else(stale)?;
        let interrupted = self.interrupted_by(live);
        if let Some(why) = self.obstacle(request, &step.action, &host, &console) {
            return Err((Status::Blocked, why));
        }
        let left_by_own_step = self.last_steps.get(console.name()).filter(|last| last.request == id);
        let terms = Terms {
            request: id.into(),
            by: request.by.clone(),
            clearance: self.renew(now, live, &step.action, &host, &console)?,
            action: step.action.clone(),
            seen: left_by_own_step.map_or(&step.seen, |last| &last.left).clone(),
            risk: request.assessment.risk,
            policy: self.policy.clone(),
            issued: now,
            beside_own_exchange: interrupted.is_some(),
            ticket: live.ticket.clone(),
            halt: live.halt.subscribe(),
            host,
            console: console.clone(),
        };
        let (is_batch, shown) = (request.kind == Kind::Batch, self.masked(step).to_string());
        let entry = request.entry(SENDING, request.by.actor()).on(&step.host).with("command", &shown);
        let entry = entry.with("step", is_batch.then_some(index + 1)).with("cleared", &terms.clearance);
        self.collect_late_output(&console);
        let receipt = match terms.by {
            Requester::User { .. } | Requester::Box { .. } => self.store.witness(&entry),
            Requester::Agent { .. } => self
                .store
                .certify(&entry)
                .map_err(|refusal| (Status::Failed, format!("It was not sent. {refusal}")))?,
        };
        if terms.action.uses_console() {
            console.count_input();
        }
        if is_batch {
            terms.ticket.add_line(&format!("--- {}: {shown} ---", terms.host.config.name));
        }
        let offset = terms.ticket.output().text.len() + usize::from(is_batch);
        if let Some(live) = self.get_mut(id) {
            live.phase = Phase::Sending { step: index, found: console.look().0, offset, interrupted: false };
        }
        if let Some(Live { phase: Phase::Sending { interrupted, .. }, .. }) =
            interrupted.and_then(|id| self.get_mut(&id))
        {
            *interrupted = true;
        }
        Permit::new(terms, receipt).ok_or_else(stale)
    }

    /// The clearance that holds for a step now. A rule or grant may have gone since the request was cleared.
    pub(super) fn renew(
        &self,
        now: Instant,
        live: &Live,
        action: &Action,
        host: &Host,
        console: &Console,
    ) -> Result<Clearance, Ending> {
        let clearance = live.request.clearance.clone().ok_or_else(stale)?;
        let Some(agent_id) = live.request.by.agent_id() else { return Ok(clearance) };
        let agent = self.agents.by_id(agent_id).filter(|agent| agent.sees(&host.config)).ok_or_else(stale)?;
        self.admit(&agent).map_err(|refusal| (Status::Denied, refusal.to_string()))?;
        let (seen, platform) = console.look();
        let risk =
            if clearance == Clearance::OwnCommand { Risk::Low } else { action.assess(&seen, &platform).risk };
        let case =
            Case { agent_id, agent: agent.name(), host: &host.config, action, platform: &platform, risk };
        match self.policy.judge(now, &case) {
            Ruling::Deny(why) => Err((Status::Denied, why)),
            Ruling::Allow(renewed) if clearance.is_by_policy() => Ok(renewed),
            Ruling::Ask if clearance.is_by_policy() => Err((Status::Stale, UNCOVERED.into())),
            _ if live.typed_over() => Err(stale()),
            _ => Ok(clearance),
        }
    }

    /// Why an action cannot go to its console just now, where that is known without typing.
    pub(super) fn obstacle(
        &self,
        request: &Request,
        action: &Action,
        host: &Host,
        console: &Console,
    ) -> Option<String> {
        let name = &host.config.name;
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
        match console.look().0.state {
            State::Question => Some("The device is asking the question in `console.prompt`. Answer or decline it with send_keys first.".into()),
            State::Pager => Some("A pager is showing. Leave it with send_keys [\"q\"] first.".into()),
            _ => None,
        }
    }

    fn sending_on(&self, console: &Console) -> Option<&Live> {
        let sending = |live: &&Live| {
            matches!(live.phase, Phase::Sending { .. } | Phase::Working) && live.holds(console)
        };
        self.queue.iter().map(Box::as_ref).find(sending)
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
