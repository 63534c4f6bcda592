//! The gate: policy, the queue of requests and the panel's arming, which end in a [`Permit`].
//!
//! It is one value with one owner. Each call takes the time as an argument and changes the state;
//! `advance` then returns the permits that are due. It never waits for a device.

mod action;
mod amend;
mod arming;
mod decide;
mod finish;
mod grants;
mod guards;
mod handover;
mod intake;
mod jobs;
mod lifecycle;
mod panel;
mod permit;
mod policy;
mod proposal;
mod record;
mod request;
mod schedule;
mod seats;
mod sending;
mod setback;
mod terminals;
#[cfg(test)]
mod tests;
mod ticket;
mod widening;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;

pub use action::{Action, PowerAction};
pub use amend::{Amendment, Loosening};
use arming::Arming;
pub(crate) use decide::{Waiting, needs_button};
pub(crate) use guards::Guard;
pub(crate) use intake::{Ask, Draft};
pub(crate) use jobs::Start;
pub(crate) use panel::{Button, View};
pub use permit::Permit;
use policy::Policy;
pub use proposal::{Proposal, Protocol};
pub use request::{Access, Clearance, Kind, Request, Requester, Status, Step, StepResult};
pub(crate) use setback::Setback;
use terminals::Terminal;
pub(crate) use ticket::Ticket;
pub use widening::{Enrolled, Standing, Widening, widenings};

use crate::dialect::Sighting;
use crate::host::exchange::Halt;
use crate::host::{Console, Rack};
use crate::identity::{Agent, Agents, Caller};
use crate::store::{self, Store};
use crate::text::quoted;
use crate::{Code, Refusal, Result, limits};

pub(crate) struct Gate {
    pub store: Store,
    rack: Arc<Rack>,
    agents: Arc<Agents>,
    policy: Arc<Policy>,
    /// Unfinished requests. Cleared ones stand in the order of their clearance.
    queue: heapless::Vec<Box<Live>, { limits::LIVE }>,
    arming: Arming,
    view: watch::Sender<View>,
    /// What the disk says about `arming`.
    stored_doubt: bool,
    /// Who froze the agents.
    frozen: Option<String>,
    terminals: HashMap<String, Terminal>,
    /// By console.
    last_steps: HashMap<String, LastStep>,
    told: seats::Told,
    /// Jobs whose turn has come, until the keeper runs them.
    started_jobs: Vec<Start>,
    guards: guards::Guards,
    closing: bool,
}

struct Live {
    request: Request,
    /// The request's size as stored, when it arrived.
    bytes: usize,
    ticket: Arc<Ticket>,
    arrived: Instant,
    expires: Instant,
    phase: Phase,
    /// One for each step.
    consoles: Vec<Arc<Console>>,
    /// How much had been typed on the first step's console when the request arrived.
    inputs: u64,
    halt: watch::Sender<Option<Halt>>,
    lanes: jobs::Lanes,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Phase {
    Pending,
    /// The person whom it asked for has the console.
    WithPerson,
    /// Waits for its consoles and relays.
    Cleared,
    /// Holds them, and this step is next.
    Between {
        step: usize,
    },
    /// A job holds them, and asks for its permits.
    Working,
    /// A permit is out for this step, which found its console as `found`.
    Sending {
        step: usize,
        found: Sighting,
        offset: usize,
        interrupted: bool,
    },
}

/// The latest step on a console.
struct LastStep {
    request: String,
    agent: Option<i64>,
    /// The console's count of inputs at that step. While it is the same, nobody has typed since.
    inputs: u64,
    left: Sighting,
}

impl Live {
    fn has_started(&self) -> bool {
        matches!(self.phase, Phase::Between { .. } | Phase::Sending { .. } | Phase::Working)
    }

    /// A permit of its own may be out.
    fn is_sending(&self) -> bool {
        matches!(self.phase, Phase::Sending { .. } | Phase::Working)
    }

    fn is_by(&self, agent: &Agent) -> bool {
        self.request.by.agent_id() == Some(agent.id())
    }
}

impl Gate {
    pub fn new(now: Instant, store: Store, rack: Arc<Rack>, agents: Arc<Agents>) -> Result<Self> {
        rack.dialer.keys.load(&store)?;
        let stored_doubt = store::setting(store.db(), "panel_locked")?.unwrap_or_default();
        let policy = Policy { rules: rack.config().rules.clone(), grants: grants::load(now, &store)? };
        Ok(Self {
            frozen: store::setting(store.db(), "frozen")?.flatten(),
            store,
            rack,
            agents,
            policy: Arc::new(policy),
            queue: heapless::Vec::new(),
            arming: Arming::new(stored_doubt),
            view: watch::Sender::default(),
            stored_doubt,
            terminals: HashMap::new(),
            last_steps: HashMap::new(),
            told: HashMap::new(),
            started_jobs: Vec::new(),
            guards: guards::Guards::new(),
            closing: false,
        })
    }

    pub fn frozen_by(&self) -> Option<&str> {
        self.frozen.as_deref()
    }

    /// Refuses an agent that may do nothing at all just now.
    pub fn admit(&self, agent: &Agent) -> Result<()> {
        agent.still_valid()?;
        if self.frozen.is_some() {
            return Code::Frozen.refuse(
                "A person has frozen all agents on this box.",
                "Stop, and tell the person you work for.",
            );
        }
        Ok(())
    }

    /// A request, live or ended. An ended one comes with the part of its output that covers `window`.
    pub fn find(&mut self, caller: &Caller, id: &str, window: std::ops::Range<usize>) -> Result<Arc<Ticket>> {
        let id = &id.trim().to_lowercase();
        if let Some(live) = self.get(id) {
            return self
                .visible(caller, &live.request)
                .then(|| live.ticket.clone())
                .ok_or_else(|| no_request(id));
        }
        self.collect_late_output_of(id);
        let request =
            store::requests::find(self.store.db(), id)?.filter(|request| self.visible(caller, request));
        let mut request = request.ok_or_else(|| no_request(id))?;
        // How a change stands is written into its request only once it is settled.
        if let (Kind::Job(job), Some(guard)) = (&mut request.kind, self.guard_of(id)) {
            job.report.change.get_or_insert_default().state = guard.report.state;
        }
        let (start, text) = store::requests::output(self.store.db(), id, window)?;
        Ok(Ticket::stored(request, start, text))
    }

    pub fn pending_count(&self) -> usize {
        self.pending().count()
    }

    pub fn pending_requests(&self) -> Vec<Arc<Request>> {
        self.pending().map(|live| live.ticket.request()).collect()
    }

    /// What `brief` makes of each, newest first.
    pub fn history<T>(
        &self,
        caller: &Caller,
        host: Option<&str>,
        limit: u32,
        brief: impl Fn(&Request) -> Option<T>,
    ) -> Result<Vec<T>> {
        let agent = if let Caller::Agent(agent) = caller { Some(agent.id()) } else { None };
        let latest = |stored: Request| {
            let request = self.get(&stored.id).map_or(&stored, |live| &live.request);
            self.visible(caller, &stored).then(|| brief(request)).flatten()
        };
        Ok(store::requests::recent(self.store.db(), agent, host, limit, latest)?)
    }

    fn visible(&self, caller: &Caller, request: &Request) -> bool {
        match caller {
            Caller::Agent(agent) => request.by.agent_id() == Some(agent.id()),
            Caller::Person(person) => {
                let config = self.rack.config();
                let sees = |name: &&str| config.hosts.get(*name).is_some_and(|host| person.sees(host));
                person.sees_everything() || request.hosts().iter().all(sees)
            }
        }
    }

    fn pending(&self) -> impl Iterator<Item = &Live> {
        self.queue.iter().map(Box::as_ref).filter(|live| live.phase == Phase::Pending)
    }

    fn get(&self, id: &str) -> Option<&Live> {
        self.queue.iter().map(Box::as_ref).find(|live| live.request.id == id)
    }

    fn get_mut(&mut self, id: &str) -> Option<&mut Live> {
        self.queue.iter_mut().map(Box::as_mut).find(|live| live.request.id == id)
    }

    fn take(&mut self, id: &str) -> Option<Box<Live>> {
        let index = self.queue.iter().position(|live| live.request.id == id)?;
        Some(self.queue.remove(index))
    }

    fn ids(&self, wanted: impl Fn(&Live) -> bool) -> Vec<String> {
        self.queue.iter().filter(|live| wanted(live)).map(|live| live.request.id.clone()).collect()
    }
}

fn no_request(id: &str) -> Refusal {
    Code::NotFound
        .because(format!("There is no request {}.", quoted(id)), "Check its id: it looks like r-7k3m9q2x.")
}
