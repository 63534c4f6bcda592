//! What starting, reloading and stopping do to requests. Nothing is ever sent again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::sending::SENDING;
use super::setback::STALE;
use super::{Gate, Live, Phase, Status, Ticket};
use crate::Result;
use crate::config::Config;
use crate::host::exchange::Halt;
use crate::host::{Console, Host};
use crate::store::{Outlasts, audit, requests};

const JOB_CUT_SHORT: &str =
    "The box stopped during this job, and will not take it up again. A change that has an undo is undone.";
const UNRECORDED: &str = "The box's disk failed before this had ended, and it will not be sent now. Read the console to see whether it took effect.";

impl Gate {
    /// Takes up the requests that the last run left. An approval is never stored with its request, so
    /// one that was not acted on is simply pending again.
    pub fn restore(&mut self, now: Instant) -> Result<()> {
        let longest = Duration::from_secs(self.rack.config().gate.request_expiry_s.into());
        self.restore_guards(now)?;
        for mut request in requests::live(self.store.db())? {
            let sent = audit::count_for_request(self.store.db(), &request.id, SENDING)?;
            // A terminal's own session ended with the last run.
            let stands = |console: &Arc<Console>| request.terminal.is_none() || !console.opens_on_demand();
            let consoles = request.steps.iter().map(|step| self.rack.console(&step.host).filter(stands));
            let (status, next) = match consoles.collect() {
                _ if sent > 0 && request.job().is_some() => (Status::Unknown, JOB_CUT_SHORT.into()),
                _ if sent > 0 => (Status::Unknown, cut_short(sent, request.steps.len())),
                _ if request.status == Status::Running => {
                    (Status::Cancelled, "The box stopped before this was sent. Ask again.".into())
                }
                None => (Status::Stale, STALE.into()),
                Some(consoles) => {
                    let left = request.expires.left().unwrap_or_else(|| request.expires.left_by_wall_clock());
                    self.push(now, left.min(longest), request, consoles);
                    continue;
                }
            };
            (request.status, request.next) = (status, Some(next));
            let entry = self.conclude(&mut request, Some("box".into()), "");
            self.store.commit(Outlasts::Crash, Some(&entry), |db| requests::save(db, &request))?;
        }
        Ok(())
    }

    /// Returns when the store next has work to do. Once it is back from a fault, it may hold requests as live
    /// that have ended, or that have run though it does not say so.
    pub(super) fn tend_store(&mut self, now: Instant) -> Option<Instant> {
        let due = self.store.tend(now);
        if !self.store.has_recovered() {
            return due;
        }
        for mut request in requests::live(self.store.db()).unwrap_or_default() {
            if self.get(&request.id).is_none() {
                (request.status, request.next) = (Status::Unknown, Some(UNRECORDED.into()));
                let entry = self.conclude(&mut request, Some("box".into()), "");
                let _ =
                    self.store.commit(Outlasts::PowerCut, Some(&entry), |db| requests::save(db, &request));
            }
        }
        Some(now)
    }

    /// Brings the rack and the policy in line with `config`. Work on a host that has been rewired, removed
    /// or closed to agents ends, and so does a grant for it.
    pub fn reconfigure(&mut self, config: Arc<Config>) {
        let terms = |host: &Host| (host.wiring(), host.config.agent_access);
        let before: Vec<_> =
            self.rack.hosts().iter().map(|host| (host.config.name.clone(), terms(host))).collect();
        Arc::make_mut(&mut self.policy).rules.clone_from(&config.rules);
        let consoles: Vec<_> = self.rack.hosts().iter().map(|host| host.console.clone()).collect();
        self.rack.apply(config);
        let terminals = self.terminals.values().map(|terminal| &terminal.console);
        consoles.iter().chain(terminals).for_each(|console| console.unsettle(self.closing));
        self.rack.hosts().iter().for_each(|host| self.restore_veils(&host.console));
        let changed =
            before.iter().filter(|(name, old)| self.rack.host(name).is_none_or(|new| terms(&new) != *old));
        let changed: Vec<_> = changed.map(|(name, _)| name.as_str()).collect();
        self.stop(
            // A loosening is compared afresh when it is pressed.
            |live: &Live| {
                !matches!(live.request.kind, super::Kind::Loosen(_))
                    && live.request.hosts().iter().any(|host| changed.contains(host))
            },
            Halt::Reconfigured,
        );
        self.drop_grants("box".into(), |grant| {
            grant.access.hosts.iter().any(|host| changed.contains(&host.as_str()))
        });
    }

    /// Stops all work but what waits for a person, and returns the tickets of what has yet to wind down.
    pub fn close(&mut self) -> Vec<Arc<Ticket>> {
        self.closing = true;
        self.rack.hosts().iter().for_each(|host| host.console.unsettle(true));
        self.terminals.values().for_each(|terminal| terminal.console.unsettle(true));
        self.stop(|live| live.phase != Phase::Pending, Halt::Shutdown);
        self.queue.iter().filter(|live| live.has_started()).map(|live| live.ticket.clone()).collect()
    }
}

fn cut_short(step: usize, steps: usize) -> String {
    let what = if steps > 1 { format!("step {step} of {steps}") } else { "this".into() };
    format!(
        "The box stopped while it ran {what}, and will not send it again. Read the console to see whether it took effect."
    )
}
