//! A request arrives: it is classified, judged, put on record and queued.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::sync::watch;

use super::policy::{Case, Ruling};
use super::{
    Access, Action, Clearance, Gate, Kind, Live, Phase, PowerAction, Request, Requester, Status, Step, Ticket,
};
use crate::clock::{self, Deadline};
use crate::config::HostConfig;
use crate::dialect::risk::{Assessment, Risk};
use crate::dialect::{Mode, Platform, Sighting};
use crate::host::{Console, Host};
use crate::identity::Caller;
use crate::limits::{self, at_most};
use crate::store::{Outlasts, requests};
use crate::text::{json, new_id, sha256, word};
use crate::{Code, Result};

pub(crate) struct Draft {
    pub by: Caller,
    pub reason: String,
    pub idempotency_key: Option<String>,
    pub ask: Ask,
}

pub(crate) enum Ask {
    OnHost(String, Action),
    OnTerminal(String, Action),
    Batch(Vec<(String, Action)>),
    Job(Box<crate::jobs::plan::Plan>),
    Access(Access),
    Propose(super::Proposal),
    Loosen(super::Loosening),
}

/// One step, with what it was judged on.
struct Planned {
    step: Step,
    host: Arc<Host>,
    console: Arc<Console>,
    platform: Platform,
    /// It pages or interrupts the agent's own command.
    own: bool,
}

impl Gate {
    /// Returns the new request, or the earlier one that this repeats.
    pub fn submit(&mut self, now: Instant, draft: Draft) -> Result<Arc<Ticket>> {
        let Draft { by, reason, idempotency_key, ask } = draft;
        let key = idempotency_key.as_deref().filter(|key| !key.is_empty());
        at_most("`reason`", reason.len(), limits::REASON_BYTES, "bytes")?;
        at_most("`idempotency_key`", key.map_or(0, str::len), limits::IDEMPOTENCY_KEY_BYTES, "bytes")?;
        let fingerprint = ask.fingerprint();
        if let Some(earlier) = self.keyed(&by, key, &fingerprint)? {
            return Ok(earlier);
        }
        let (kind, terminal, plan) = self.plan(now, &by, ask)?;
        let life = Duration::from_secs(self.rack.config().gate.request_expiry_s.into());
        let requester = match &by {
            Caller::Agent(agent) => Requester::Agent { id: agent.id(), name: agent.name().into() },
            Caller::Person(person) => Requester::User { name: person.name().into() },
        };
        let steps = plan.iter().map(|planned| planned.step.clone()).collect();
        let mut request =
            Request { reason, fingerprint, terminal, ..Request::new(requester, kind, steps, life)? };
        if let Some(twin) = self.twin(&request) {
            self.store.commit(Outlasts::PowerCut, None, |db| requests::add_key(db, &twin.request(), key))?;
            return Ok(twin);
        }
        let spend_disk = |request: &Request| match &by {
            Caller::Agent(agent) if request.clearance.is_none() => agent.spend_disk(now, json(request).len()),
            _ => Ok(()),
        };
        match self.first_ruling(now, &by, &request, &plan) {
            Ok(clearance) => request.clearance = self.covering(&request).or(clearance),
            Err((status, next)) => {
                spend_disk(&request)?;
                return self.turn_away(now, request, status, next);
            }
        }
        self.check_room(&request)?;
        spend_disk(&request)?;
        self.put_on_record(&mut request, key)?;
        let (id, clearance) = (request.id.clone(), request.clearance.clone());
        let ticket = self.push(now, life, request, plan.into_iter().map(|planned| planned.console).collect());
        if let Some(clearance) = clearance {
            self.clear(now, &id, clearance);
        }
        Ok(ticket)
    }

    fn keyed(&mut self, by: &Caller, key: Option<&str>, fingerprint: &str) -> Result<Option<Arc<Ticket>>> {
        let Caller::Agent(agent) = by else { return Ok(None) };
        agent.still_valid()?;
        match key.map(|key| requests::keyed(self.store.db(), agent.id(), key)).transpose()?.flatten() {
            Some((first, id)) if first == fingerprint => self.find(by, &id, 0..limits::PAGE_BYTES).map(Some),
            Some((_, id)) => Code::Conflict.refuse(
                format!("That idempotency_key belongs to request {id}, which asked for something else."),
                "Use a new key for each new request.",
            ),
            None => Ok(None),
        }
    }

    /// A retry of a request that waits for a person, or that one has just approved, is that request.
    fn twin(&self, new: &Request) -> Option<Arc<Ticket>> {
        let repeats = |old: &Request| match old.clearance {
            Some(Clearance::Person { .. } | Clearance::Button { .. }) => old.by.is_agent(),
            Some(_) => false,
            None => old.steps.iter().zip(&new.steps).all(|(a, b)| a.seen.identity == b.seen.identity),
        };
        let same = |old: &Request| old.by == new.by && old.fingerprint == new.fingerprint;
        self.queue
            .iter()
            .find(|live| same(&live.request) && repeats(&live.request))
            .map(|live| live.ticket.clone())
    }

    fn plan(&mut self, now: Instant, by: &Caller, ask: Ask) -> Result<(Kind, Option<String>, Vec<Planned>)> {
        let (kind, terminal, steps) = match ask {
            Ask::OnHost(host, action) => (Kind::Single, None, vec![(host, action)]),
            Ask::OnTerminal(id, action) => {
                let (host, console) = self.use_terminal(now, by, &id)?;
                (Kind::Single, Some((id, console)), vec![(host, action)])
            }
            Ask::Batch(steps) => (Kind::Batch, None, steps),
            Ask::Job(plan) => (Kind::Job(Box::new(plan.job)), None, plan.steps),
            Ask::Propose(proposal) => (Kind::Propose(self.vacant(by, proposal)?), None, Vec::new()),
            Ask::Loosen(loosening) => (Kind::Loosen(loosening), None, Vec::new()),
            Ask::Access(access) => (Kind::Access(access), None, Vec::new()),
        };
        // By host: what its console shows, and whether an earlier step may have changed its mode.
        let mut views = HashMap::new();
        let mut plan = Vec::new();
        for (host, action) in steps {
            let host = self.rack.host_for(by, &host)?;
            check_equipped(&host.config, &action)?;
            let console = terminal.as_ref().map_or(&host.console, |(_, console)| console).clone();
            let (seen, platform, moved) = views.entry(host.config.name.clone()).or_insert_with(|| {
                self.collect_late_output(&console);
                let (seen, platform) = console.look();
                (self.settled(&console).unwrap_or(seen), platform, false)
            });
            let own = self.is_own(by, &console, &action);
            let assessment = if own {
                Assessment { risk: Risk::Low, why: "pages or interrupts the agent's own command".into() }
            } else {
                assess(&action, seen, platform, *moved)
            };
            *moved |= assessment.risk > Risk::Low;
            let (name, wiring) = (host.config.name.clone(), host.wiring());
            let step = Step { host: name, action, assessment, seen: seen.clone(), wiring, result: None };
            plan.push(Planned { step, host, console, platform: platform.clone(), own });
        }
        Ok((kind, terminal.map(|(id, _)| id), plan))
    }

    /// The clearance that a new request has already, or why it ends here.
    fn first_ruling(
        &self,
        now: Instant,
        by: &Caller,
        request: &Request,
        plan: &[Planned],
    ) -> Result<Option<Clearance>, (Status, String)> {
        let agent = match by {
            Caller::Agent(agent) => agent,
            Caller::Person(person) => {
                return Ok((!super::needs_button(&self.rack.config(), request)).then(|| person.into()));
            }
        };
        self.admit(agent).map_err(|refusal| (Status::Denied, refusal.to_string()))?;
        let mut clearances = Vec::new();
        for (index, Planned { step, host, platform, own, .. }) in plan.iter().enumerate() {
            let risk = step.assessment.risk.max(request.job().map_or(Risk::Low, |job| job.least_risk(index)));
            let case = Case { by: &request.by, host: &host.config, action: &step.action, platform, risk };
            clearances.push(match self.policy.judge(now, &case) {
                Ruling::Deny(why) => return Err((Status::Denied, why)),
                _ if request.is_plea() => None,
                _ if *own => Some(Clearance::OwnCommand),
                Ruling::Allow(clearance) => Some(clearance),
                Ruling::Ask => None,
            });
        }
        // In a survey, a host that cannot be reached fails by itself.
        let is_survey = request.job().is_some_and(|job| job.is_survey());
        for Planned { step, console, .. } in plan.iter().filter(|_| !is_survey) {
            if let Some(why) = self.obstacle(request, &step.action, console, &step.seen) {
                return Err((Status::Blocked, why));
            }
        }
        Ok(clearances.into_iter().collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().next()))
    }

    fn check_room(&self, new: &Request) -> Result<()> {
        let own = || self.queue.iter().filter(|live| live.request.by == new.by);
        let pending = own().filter(|live| live.phase == Phase::Pending).count();
        let places = limits::LIVE - if new.by.is_agent() { limits::LIVE_KEPT_FOR_PEOPLE } else { 0 };
        let problem = if new.clearance.is_none() && pending >= limits::PENDING_PER_AGENT {
            format!("You have {pending} pending requests, which is the limit for one agent.")
        } else if own().count() >= limits::LIVE_PER_AGENT {
            format!(
                "You have {} unfinished requests, which is the limit for one agent.",
                limits::LIVE_PER_AGENT
            )
        } else if self.queue.len() >= places {
            format!("The box has {places} unfinished requests, which is its limit.")
        } else {
            return self.check_memory(new);
        };
        Code::Limit.refuse(
            problem,
            "Wait for some or cancel some, and put many commands in one request_command_execution.",
        )
    }

    fn check_memory(&self, new: &Request) -> Result<()> {
        let bytes = json(new).len();
        let own = self.queue.iter().filter(|live| live.request.by == new.by).map(|live| live.bytes);
        let all = self.queue.iter().map(|live| live.bytes);
        let (whose, limit) = if bytes <= limits::SMALL_REQUEST {
            return Ok(());
        } else if own.sum::<usize>() + bytes > limits::LIVE_BYTES_PER_AGENT {
            ("Your", limits::LIVE_BYTES_PER_AGENT)
        } else if new.by.is_agent() && all.sum::<usize>() + bytes > limits::LIVE_BYTES {
            ("The box's", limits::LIVE_BYTES)
        } else {
            return Ok(());
        };
        Code::Limit.refuse(
            format!("{whose} unfinished requests would pass the limit of {} MiB in all.", limit >> 20),
            "Wait for some or cancel some, or ask for fewer steps at a time.",
        )
    }

    /// A failed disk refuses an agent, and not a person.
    fn put_on_record(&mut self, request: &mut Request, key: Option<&str>) -> Result<()> {
        let cleared = request.clearance.is_some();
        request.status = if cleared { Status::Running } else { Status::Pending };
        let entry = self.describe(request, request.entry("request.submitted", request.by.actor()));
        // The entry that lets a cleared request be sent is synced, and takes this one to the disk with it.
        let stored = self.store.commit(
            if cleared { Outlasts::Crash } else { Outlasts::PowerCut },
            Some(&entry),
            |db| {
                requests::save(db, request)?;
                requests::add_key(db, request, key)
            },
        );
        if request.by.is_agent() { stored } else { Ok(()) }
    }

    pub(super) fn push(
        &mut self,
        now: Instant,
        life: Duration,
        request: Request,
        consoles: Vec<Arc<Console>>,
    ) -> Arc<Ticket> {
        let ticket = Ticket::new(request.clone());
        // `check_room` has made sure of a place.
        let _ = self.queue.push(Box::new(Live {
            bytes: json(&request).len(),
            request,
            ticket: ticket.clone(),
            arrived: now,
            expires: now + life,
            phase: Phase::Pending,
            inputs: consoles.first().map_or(0, |console| console.inputs()),
            consoles,
            halt: watch::Sender::new(None),
            lanes: Default::default(),
        }));
        ticket
    }
}

impl Request {
    /// A pending request that expires after `life`.
    pub(super) fn new(by: Requester, kind: Kind, steps: Vec<Step>, life: Duration) -> Result<Self> {
        Ok(Self {
            id: new_id('r')?,
            by,
            reason: String::new(),
            created_ms: clock::now_ms(),
            expires: Deadline::after(life),
            fingerprint: String::new(),
            assessment: overall(&kind, &steps),
            kind,
            steps,
            terminal: None,
            status: Status::Pending,
            next: None,
            clearance: None,
            edited_from: None,
            output_bytes: 0,
            output_cut: false,
            log_lines: Vec::new(),
            console: None,
        })
    }
}

impl Ask {
    fn fingerprint(&self) -> String {
        let asked = match self {
            Self::OnHost(host, action) => json!(["host", host, action]),
            Self::OnTerminal(terminal, action) => json!(["terminal", terminal, action]),
            Self::Batch(steps) => json!(["batch", steps]),
            Self::Job(plan) => json!(["job", plan.asked]),
            Self::Propose(proposal) => json!(["propose", proposal.edit()]),
            Self::Loosen(loosening) => json!(["loosen", loosening]),
            Self::Access(access) => json!(["access", access]),
        };
        sha256(asked.to_string().as_bytes())
    }
}

/// After a step that is not a read, the mode is anyone's guess, so the worst of the likely ones counts.
fn assess(action: &Action, seen: &Sighting, platform: &Platform, moved: bool) -> Assessment {
    let mut worst = action.assess(seen, platform);
    for mode in [None, Some(Mode::Config)].into_iter().filter(|_| moved) {
        let mut platform = platform.clone();
        platform.candidates.iter_mut().for_each(|candidate| candidate.mode = mode);
        worst = std::cmp::max_by_key(action.assess(seen, &platform), worst, |assessment| assessment.risk);
    }
    worst
}

fn overall(kind: &Kind, steps: &[Step]) -> Assessment {
    let riskiest =
        steps.iter().rev().map(|step| &step.assessment).max_by_key(|assessment| assessment.risk).cloned();
    let high = |why| Assessment { risk: Risk::High, why };
    match kind {
        Kind::Single | Kind::Batch => riskiest.unwrap_or_else(|| high(String::new())),
        Kind::Job(job) => job.assessment(riskiest),
        Kind::Access(Access { max_risk, .. }) => Assessment {
            risk: *max_risk,
            why: format!("lets the agent act up to {} risk without asking again", word(max_risk)),
        },
        Kind::Propose(proposal) => high(proposal.why.clone()),
        Kind::Loosen(loosening) => high(loosening.why()),
    }
}

fn check_equipped(host: &HostConfig, action: &Action) -> Result<()> {
    let missing = match action {
        Action::Power { action: PowerAction::Reset } => host.reset.is_none().then_some("reset"),
        Action::Power { .. } => host.power.is_none().then_some("power"),
        _ => None,
    };
    missing.map_or(Ok(()), |relay| {
        Code::BadArgument.refuse(
            format!("{} has no {relay} relay.", host.name),
            format!("Someone must wire one, and add `{relay}` to the host's config."),
        )
    })
}
