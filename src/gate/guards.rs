//! Undos that a person has approved, and that the box owes until their change is confirmed.
//!
//! One is on disk before its change sends a byte. It outlasts a restart, a freeze and a revocation, and
//! waits only for a person who holds the console, under an alarm.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::jobs::AWAY;
use super::{Action, Clearance, Gate, Kind, Live, Phase, Request, Requester};
use crate::clock::Deadline;
use crate::dialect::risk::Risk;
use crate::host::Host;
use crate::host::exchange::Halt;
use crate::identity::Caller;
use crate::jobs::plan::{self, Plan};
use crate::jobs::{ChangeReport, ChangeState, Part, Work};
use crate::store::audit::Entry;
use crate::store::{Outlasts, configs, requests};
use crate::{Code, Result};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

/// Stored: a change to it is a change to the stored format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Guard {
    /// The request that made the change.
    pub change: String,
    pub by: Requester,
    pub risk: Risk,
    pub host: String,
    pub wiring: String,
    pub profile: String,
    /// The approved steps that keep or undo it.
    pub steps: Vec<(Part, Action)>,
    pub before: String,
    pub after: Option<String>,
    pub due: Deadline,
    pub report: ChangeReport,
}

/// By host: a host has one unconfirmed change at most.
pub(super) type Guards = BTreeMap<String, Owed>;

pub(super) struct Owed {
    guard: Guard,
    /// When to undo, or to try again.
    at: Instant,
    pause: Duration,
    /// Why the undo has not happened, though it is due.
    stalled: Option<String>,
}

impl Guard {
    pub fn in_the_way(&self) -> String {
        format!("Change {} on {} is not yet confirmed or undone. Settle it first.", self.change, self.host)
    }

    fn entry(&self, event: &str) -> Entry {
        Entry { request_id: Some(self.change.clone()), ..Entry::by_box(event).on(&self.host) }
    }
}

/// Why an undo cannot start on `host`, which is `None` if it is no longer the one that was changed.
fn hindrance(host: Option<&Host>) -> Option<String> {
    let Some(Host { console, .. }) = host else {
        return Some("The host has been removed or rewired.".into());
    };
    if let Some(person) = console.held_by() {
        return Some(format!("{person} holds the console."));
    }
    let offline = console.offline().filter(|_| !console.opens_on_demand());
    offline
        .map(|why| format!("The host is offline: {why}."))
        .or(console.leads_elsewhere().then(|| AWAY.into()))
}

impl Live {
    /// A person's confirmation that has to type waits until the console is free. Were it refused, an undo
    /// that is due would run the moment that they left.
    pub(super) fn awaits_seat(&self) -> bool {
        let confirms = self.request.job().is_some_and(|job| matches!(job.work, Work::Confirm { .. }));
        confirms
            && self.phase == Phase::Cleared
            && !self.request.by.is_agent()
            && self.request.steps.iter().any(|step| step.action.uses_console())
            && self.consoles.first().is_some_and(|console| console.held_by().is_some())
    }

    fn settles(&self, id: &str) -> bool {
        let work = self.request.job().map(|job| &job.work);
        let is_about = matches!(work, Some(Work::Confirm { change } | Work::Undo { change }) if change == id);
        self.phase != Phase::Pending && (is_about || self.request.id == id)
    }
}

impl Gate {
    /// After a reboot of the box there is no telling how long it was down, so all is due.
    pub(super) fn restore_guards(&mut self, now: Instant) -> Result<()> {
        for guard in configs::guards(self.store.db())? {
            self.owe(now, guard);
        }
        Ok(())
    }

    fn owe(&mut self, now: Instant, guard: Guard) {
        let at = now + guard.due.left().unwrap_or_default();
        self.guards.insert(guard.host.clone(), Owed { guard, at, pause: FIRST_RETRY, stalled: None });
    }

    pub(super) fn guard_of(&self, change: &str) -> Option<&Guard> {
        self.guards.values().map(|owed| &owed.guard).find(|guard| guard.change == change)
    }

    pub(super) fn guard_on(&self, host: &str) -> Option<&Guard> {
        self.guards.get(host).map(|owed| &owed.guard)
    }

    pub fn guards(&self) -> impl Iterator<Item = (&Guard, Option<&str>)> {
        self.guards.values().map(|owed| (&owed.guard, owed.stalled.as_deref()))
    }

    pub fn keep_guard(&mut self, now: Instant, guard: Guard, event: &str) -> Result<()> {
        let entry = guard.entry(event).with("verified", guard.after.as_ref().map(|_| guard.report.verified));
        self.store.commit(Outlasts::PowerCut, Some(&entry), |db| configs::save_guard(db, &guard))?;
        self.owe(now, guard);
        Ok(())
    }

    /// Ends what is owed on `host`, and writes `outcome` into the result of the change.
    pub fn drop_guard(&mut self, host: &str, event: &str, outcome: Option<ChangeReport>) -> Result<()> {
        let Some(Owed { guard, .. }) = self.guards.get(host) else { return Ok(()) };
        let matches = outcome.as_ref().and_then(|outcome| outcome.config_matches);
        let (id, entry) = (guard.change.clone(), guard.entry(event).with("config_matches", matches));
        let (name, change) = (host.to_owned(), id.clone());
        let settle = move |db: &rusqlite::Connection| {
            configs::drop_guard(db, &name)?;
            let Some(mut request) = requests::find(db, &change)? else { return Ok(()) };
            if let Kind::Job(job) = &mut request.kind {
                job.report.change.clone_from(&outcome);
            }
            requests::save(db, &request)
        };
        // A confirmation that is not on disk does not count. An undo that has run is not run again.
        let stored = match matches {
            Some(_) => self.store.insist(format!("undo:{host}"), entry, settle),
            None => self.store.commit(Outlasts::PowerCut, Some(&entry), settle),
        };
        if stored.is_ok() || matches.is_some() {
            let agent =
                self.guards.remove(host).and_then(|owed| self.agents.by_id(owed.guard.by.agent_id()?));
            if let Some(agent) = agent.filter(|_| matches.is_some() && self.get(&id).is_none()) {
                agent.notify(format!(
                    "Change {id} on {host} was undone. get_request on it says how that went."
                ));
            }
            return Ok(());
        }
        stored
    }

    pub(super) fn hasten_undo(&mut self, now: Instant, id: &str) {
        for owed in self.guards.values_mut().filter(|owed| owed.guard.change == id) {
            (owed.at, owed.guard.due) = (now, Deadline::after(Duration::ZERO));
            owed.guard.report.state = ChangeState::UndoDue;
            let _ = self.store.commit(Outlasts::PowerCut, None, |db| configs::save_guard(db, &owed.guard));
        }
    }

    /// Starts the undos that are due, and returns when the next one is.
    pub(super) fn start_undos(&mut self, now: Instant) -> Option<Instant> {
        let is_free = |gate: &Self, owed: &Owed| {
            !gate.closing && !gate.queue.iter().any(|live| live.settles(&owed.guard.change))
        };
        let due = self.guards.values().filter(|owed| owed.at <= now && is_free(self, owed));
        for name in due.map(|owed| owed.guard.host.clone()).collect::<Vec<_>>() {
            let Some(Owed { guard, .. }) = self.guards.get_mut(&name) else { continue };
            guard.report.state = ChangeState::UndoDue;
            let (id, plan) = (guard.change.clone(), plan::undo(guard));
            let host = self.rack.host(&name).filter(|host| host.wiring() == guard.wiring);
            if let Some(why) = hindrance(host.as_deref()) {
                let opening = host.is_some_and(|host| host.console.is_opening());
                self.guards.entry(name).and_modify(|owed| owed.pause = FIRST_RETRY);
                self.undo_stalled(now, &id, if opening { "" } else { &why });
                continue;
            }
            let in_the_way = |live: &Live| {
                live.request.by.is_agent()
                    && live.has_started()
                    && live.request.hosts().contains(&name.as_str())
            };
            self.stop(in_the_way, Halt::TakenBy(format!("The undo of {id}")));
            if let Err(refusal) = self.submit_own(now, "undo", plan, Clearance::Change { id: id.clone() }) {
                self.undo_stalled(now, &id, &refusal.problem);
            }
        }
        let seat_check = self.queue.iter().any(|live| live.awaits_seat()).then_some(now + FIRST_RETRY);
        self.guards.values().filter(|owed| is_free(self, owed)).map(|owed| owed.at).chain(seat_check).min()
    }

    /// Puts off an undo that is still owed. Each new reason raises the alarm again.
    pub(super) fn undo_stalled(&mut self, now: Instant, id: &str, why: &str) {
        let Some(owed) = self.guards.values_mut().find(|owed| owed.guard.change == id) else { return };
        (owed.at, owed.pause) = (now + owed.pause, LONGEST_RETRY.min(owed.pause * 2));
        if !why.is_empty() && owed.stalled.replace(why.into()).as_deref() != Some(why) {
            self.store.witness(&owed.guard.entry("change.undo_stalled").with("why", why));
        }
    }

    /// The job that keeps change `id`, or `None` if it has been kept already. A person may keep one late.
    pub fn plan_confirmation(&mut self, caller: &Caller, id: &str) -> Result<Option<Plan>> {
        let request = self.find(caller, id, 0..0)?.request();
        let is_late = |guard: &Guard| {
            guard.report.state == ChangeState::UndoDue || guard.due.left().is_none_or(|left| left.is_zero())
        };
        let guard = self.guard_of(&request.id);
        let problem =
            match (guard, request.job().and_then(|job| job.report.change.as_ref()).map(|it| it.state)) {
                _ if request.status.is_live() => "has not ended yet",
                (Some(guard), _) if !is_late(guard) || matches!(caller, Caller::Person(_)) => {
                    return Ok(Some(plan::confirm(guard)));
                }
                (Some(_), _) => "was not confirmed in time, and is being undone",
                (None, Some(ChangeState::Confirmed | ChangeState::NoUndo)) if request.next.is_none() => {
                    return Ok(None);
                }
                (None, Some(ChangeState::Undone)) => "has been undone",
                (None, _) => "is not a change that awaits confirmation",
            };
        Code::Conflict.refuse(
            format!("Request {} {problem}.", request.id),
            "Look at its result, and apply the change again if need be.",
        )
    }

    /// The approval of a change covers its confirmation by whoever made it, if every check passed.
    pub(super) fn covering(&self, request: &Request) -> Option<Clearance> {
        let Work::Confirm { change } = &request.job()?.work else { return None };
        let covers = |guard: &&Guard| guard.by == request.by && guard.report.verified;
        self.guard_of(change).filter(covers).map(|_| Clearance::Change { id: change.clone() })
    }
}
