//! Jobs at the gate. One holds each of its hosts until it lets go, and asks for a permit step by step.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::{
    Action, Clearance, Gate, Guard, Kind, LastStep, Live, Permit, Phase, Request, Requester, Setback, Status,
    Step, StepResult, Ticket,
};
use crate::dialect::risk::{Assessment, Risk};
use crate::dialect::{Mode, Sighting, State};
use crate::host::exchange::{End, Halt, Stop};
use crate::host::{Console, Host};
use crate::jobs::plan::{self, Plan};
use crate::jobs::{Job, Part, Report, Work};
use crate::store::{Outlasts, requests};
use crate::{Result, limits};

pub(super) const AWAY: &str = "The console is in a session on another device.";

/// The hosts that a job still holds, by name. Each can be halted by itself.
pub(super) type Lanes = BTreeMap<String, watch::Sender<Option<Halt>>>;

/// A job whose turn has come.
pub(crate) struct Start {
    pub job: Job,
    pub ticket: Arc<Ticket>,
    pub lanes: Vec<(Arc<Host>, watch::Sender<Option<Halt>>)>,
    /// The unconfirmed change on its first host.
    pub guard: Option<Guard>,
}

impl Request {
    pub fn job(&self) -> Option<&Job> {
        if let Kind::Job(job) = &self.kind { Some(job) } else { None }
    }

    /// A step as the approver reads it.
    pub fn step_text(&self, index: usize, step: &Step) -> String {
        self.job().map_or_else(|| step.action.to_string(), |job| job.step_text(index, &step.action))
    }
}

impl Job {
    /// The job's own caution, and beside it the step that is riskier, if one is.
    pub(super) fn assessment(&self, riskiest: Option<Assessment>) -> Assessment {
        match riskiest.filter(|step| step.risk > self.caution.risk) {
            Some(Assessment { risk, why }) => {
                Assessment { risk, why: format!("{why}; {}", self.caution.why) }
            }
            None => self.caution.clone(),
        }
    }

    /// The steps that do a job's work carry its caution, so that a change with no undo is high risk to a rule too.
    pub(super) fn least_risk(&self, step: usize) -> Risk {
        if matches!(self.parts.get(step), Some(Part::Line | Part::Main)) {
            self.caution.risk
        } else {
            Risk::Low
        }
    }
}

impl Live {
    pub(super) fn has_let_go_of(&self, host: &str) -> bool {
        self.phase == Phase::Working && !self.lanes.contains_key(host)
    }

    /// What stops this request's work on `console`. A scheduled capture makes no claim: it just gives way.
    pub(super) fn halt_on(&self, console: &Console) -> Option<&watch::Sender<Option<Halt>>> {
        match self.phase {
            _ if self.request.clearance == Some(Clearance::Schedule) => None,
            Phase::Working => self.lanes.get(console.name()),
            _ => Some(&self.halt),
        }
    }

    /// Whether a person's `request` stops this one, where it would otherwise wait behind it.
    pub(super) fn yields_to(&self, request: &Request) -> bool {
        let switches = request.steps.iter().any(|step| matches!(step.action, Action::Power { .. }));
        self.request.by.is_agent()
            || self.request.clearance == Some(Clearance::Schedule)
            || self.phase == Phase::Working && switches
    }
}

impl Gate {
    /// Starts request `id` if it is a job, and says whether it is.
    pub(super) fn start_job(&mut self, id: &str) -> bool {
        let Some((job, hosts)) =
            self.get(id).and_then(|live| Some((live.request.job()?.clone(), live.request.hosts())))
        else {
            return false;
        };
        let guard = hosts.first().and_then(|host| self.guard_on(host)).cloned();
        let hosts = hosts.into_iter().filter_map(|name| self.rack.host(name));
        let lanes: Vec<_> = hosts.map(|host| (host, watch::Sender::new(None))).collect();
        let Some(live) = self.get_mut(id) else { return false };
        live.phase = Phase::Working;
        live.lanes = lanes.iter().map(|(host, halt)| (host.config.name.clone(), halt.clone())).collect();
        let ticket = live.ticket.clone();
        self.started_jobs.push(Start { job, ticket, lanes, guard });
        true
    }

    pub fn take_started_jobs(&mut self) -> Vec<Start> {
        std::mem::take(&mut self.started_jobs)
    }

    /// The permit for one step of a running job.
    /// `derived` is an action that the step's task includes, and `left` the console as the job last left it.
    pub fn job_permit(
        &mut self,
        now: Instant,
        id: &str,
        index: usize,
        derived: Option<Action>,
        left: Option<Sighting>,
    ) -> Result<Permit, Setback> {
        let live = self.get(id).ok_or_else(Setback::stale)?;
        let request = &live.request;
        let (listed, part) = request
            .steps
            .get(index)
            .zip(request.job().and_then(|job| job.parts.get(index)))
            .ok_or_else(Setback::stale)?;
        let halt = live.lanes.get(&listed.host).ok_or_else(Setback::stale)?.subscribe();
        if let Some(why) = halt.borrow().clone() {
            return Err(End::Stopped { why: Stop::Halted(why), entered: false }.into());
        }
        let action = match (derived, &listed.action) {
            (None, action) => action.clone(),
            (Some(action), Action::Task(task)) if task.includes(&action) => action,
            _ => return Err(Setback::stale()),
        };
        let step = Step { action, seen: left.unwrap_or_else(|| listed.seen.clone()), ..listed.clone() };
        let console = live.consoles.get(index).cloned().ok_or_else(Setback::stale)?;
        if let Some(person) = console.held_by() {
            let next =
                format!("{person} holds the console of {}. Ask again when they have left it.", step.host);
            return Err(Setback::new(Status::Blocked, next));
        }
        let needs_own_device = request.job().is_some_and(Job::needs_own_device) && *part != Part::Decline;
        if needs_own_device && console.leads_elsewhere() {
            return Err(Setback::new(Status::Blocked, format!("{AWAY} Leave that, then ask again.")));
        }
        let (permit, left) = self.permit(now, id, index, step, halt)?;
        let last = LastStep { request: id.into(), agent: None, inputs: console.inputs(), left };
        self.last_steps.insert(console.name().into(), last);
        Ok(permit)
    }

    /// Frees a host that a job is done with, so that a slow one holds up no other.
    pub fn release_host(&mut self, id: &str, host: &str) {
        self.get_mut(id).and_then(|live| live.lanes.remove(host));
    }

    pub fn job_ended(&mut self, now: Instant, id: &str, report: Report, done: Result<(), Setback>) {
        let Setback { status, next, device_error } = done.err().unwrap_or(Setback::new(Status::Done, ""));
        let Some(Live { request, .. }) = self.get_mut(id) else { return };
        let Kind::Job(job) = &mut request.kind else { return };
        job.report = report;
        let undoing = if let Work::Undo { change } = &job.work { Some(change.clone()) } else { None };
        if let Some(first) = request.steps.first_mut() {
            first.result = Some(StepResult { status, exit_code: None, device_error, offset: 0 });
        }
        self.end(id, status, &next);
        if let Some(change) = undoing {
            self.undo_stalled(now, &change, &next);
        }
    }

    /// Captures the configuration of those of `hosts` that nobody is using, and returns the others.
    pub fn capture_idle(&mut self, now: Instant, hosts: Vec<String>) -> Result<Vec<String>> {
        let is_idle = |host: &Arc<Host>| {
            let seen = host.console.look().0;
            let at_rest = matches!(seen.state, State::Prompt | State::Login | State::Unknown);
            let wanted =
                self.queue.iter().any(|live| live.request.hosts().contains(&host.config.name.as_str()));
            at_rest
                && !matches!(seen.mode, Some(Mode::Config | Mode::Bootloader | Mode::Other))
                && !wanted
                && host.console.held_by().is_none()
                && self.holder(&host.console).is_none()
                && self.guard_on(&host.config.name).is_none()
        };
        let (idle, busy): (Vec<_>, Vec<_>) =
            hosts.iter().filter_map(|name| self.rack.host(name)).partition(is_idle);
        if !idle.is_empty() {
            let plan = plan::survey(&idle, &self.rack.config().profiles, false);
            self.submit_own(now, "schedule", plan, Clearance::Schedule)?;
        }
        Ok(busy.iter().map(|host| host.config.name.clone()).collect())
    }

    /// Queues a job that the box does by itself, on a clearance that it has already.
    pub(super) fn submit_own(
        &mut self,
        now: Instant,
        name: &str,
        plan: Plan,
        clearance: Clearance,
    ) -> Result<()> {
        limits::at_most("The queue", self.queue.len() + 1, limits::LIVE, "requests")?;
        let (mut steps, mut consoles) = (Vec::new(), Vec::new());
        for (host, action) in
            plan.steps.into_iter().filter_map(|(name, action)| Some((self.rack.host(&name)?, action)))
        {
            let (seen, platform) = host.console.look();
            let (name, assessment) = (host.config.name.clone(), action.assess(&seen, &platform));
            steps.push(Step { host: name, action, assessment, seen, wiring: host.wiring(), result: None });
            consoles.push(host.console.clone());
        }
        let request =
            Request::new(Requester::by_box(name), Kind::Job(Box::new(plan.job)), steps, Duration::ZERO)?;
        let request = Request { status: Status::Running, clearance: Some(clearance.clone()), ..request };
        let (id, entry) =
            (request.id.clone(), self.describe(&request, request.entry("request.submitted", "box".into())));
        let _ = self.store.commit(Outlasts::Crash, Some(&entry), |db| requests::save(db, &request));
        self.push(now, Duration::ZERO, request, consoles);
        self.clear(now, &id, clearance);
        Ok(())
    }
}
