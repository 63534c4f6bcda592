//! Asking for jobs, as an agent or as a person. A doc comment on an argument is what the model reads about it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::Result;
use crate::config::{AgentAccess, HostConfig};
use crate::gate::{Ask, Request, Status, Ticket};
use crate::identity::{Agent, Caller, Person, Role};
use crate::jobs::plan::{self, Plan};
use crate::jobs::{ChangeState, Protocol, Report, Work};
use crate::limits;
use crate::ops::{Asking, Core, RequestResult};
use crate::store::files;

/// Past this size, a result leaves the interfaces out of its inventory.
const INVENTORY_BYTES: usize = 16 << 10;

/// A job, whoever asks for it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "job", rename_all = "snake_case", deny_unknown_fields)]
pub enum JobOrder {
    Inventory { hosts: Vec<String> },
    Capture { hosts: Vec<String> },
    Change { host: String, lines: Vec<String>, verify: Vec<String>, confirm_within_s: Option<u32> },
    Confirm { request_id: String },
    CatchBoot { host: String },
    SendFile { host: String, file: String, protocol: Protocol, command: Option<String> },
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct CollectInventory {
    /// Names, globs, or "tag:NAME". ["*"] is every host.
    pub hosts: Vec<String>,
    #[serde(flatten)]
    pub asking: Asking,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ApplyChange {
    pub host: String,
    /// Configuration lines, one each. The box enters and leaves configuration mode, and commits.
    pub lines: Vec<String>,
    /// Commands to run afterwards. One fails if the device rejects it, or a ping gets no answer.
    pub verify: Option<Vec<String>>,
    /// Seconds until the change is undone, unless confirm_change comes: 300 by default, 3600 at most.
    pub confirm_within_s: Option<u32>,
    #[serde(flatten)]
    pub asking: Asking,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ConfirmChange {
    /// That of apply_change.
    pub request_id: String,
    /// Why it should be kept, if a `verify` failed. The person who decides reads it.
    pub reason: Option<String>,
    /// How long to wait for the end, in milliseconds: 25000 by default, 50000 at most.
    pub wait_ms: Option<u64>,
    /// Any unique text. A call repeated with the same key runs nothing again.
    pub idempotency_key: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct CatchBoot {
    pub host: String,
    #[serde(flatten)]
    pub asking: Asking,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct SendFile {
    pub host: String,
    /// The name under which a person uploaded it.
    pub file: String,
    pub protocol: Protocol,
    /// The command that starts the device's receiver. At a U-Boot prompt it is `loadx` or `loady` by default.
    pub command: Option<String>,
    #[serde(flatten)]
    pub asking: Asking,
}

impl Core {
    pub async fn collect_inventory(&self, agent: &Agent, call: CollectInventory) -> Result<RequestResult> {
        self.ask_for(agent, JobOrder::Inventory { hosts: call.hosts }, call.asking).await
    }

    pub async fn apply_change(&self, agent: &Agent, call: ApplyChange) -> Result<RequestResult> {
        let ApplyChange { host, lines, verify, confirm_within_s, asking } = call;
        self.ask_for(
            agent,
            JobOrder::Change { host, lines, verify: verify.unwrap_or_default(), confirm_within_s },
            asking,
        )
        .await
    }

    pub async fn confirm_change(&self, agent: &Agent, call: ConfirmChange) -> Result<RequestResult> {
        let ConfirmChange { request_id, reason, wait_ms, idempotency_key } = call;
        let reason = reason.unwrap_or_else(|| "Keep the change.".into());
        self.ask_for(agent, JobOrder::Confirm { request_id }, Asking { reason, wait_ms, idempotency_key })
            .await
    }

    pub async fn catch_boot(&self, agent: &Agent, call: CatchBoot) -> Result<RequestResult> {
        self.ask_for(agent, JobOrder::CatchBoot { host: call.host }, call.asking).await
    }

    pub async fn send_file(&self, agent: &Agent, call: SendFile) -> Result<RequestResult> {
        let SendFile { host, file, protocol, command, asking } = call;
        self.ask_for(agent, JobOrder::SendFile { host, file, protocol, command }, asking).await
    }

    async fn ask_for(&self, agent: &Agent, order: JobOrder, asking: Asking) -> Result<RequestResult> {
        // Planning may read a whole file, so it is within the rate too.
        self.count_call(agent)?;
        match self.plan_job(agent.into(), order).await? {
            Ok(plan) => self.submit_for(agent, asking, Ask::Job(Box::new(plan))).await,
            Err(settled) => Ok(self.report(&settled, 0, limits::PAGE_BYTES)),
        }
    }

    /// Starts a job on a person's own authority, and returns at once.
    pub async fn start_job(&self, person: &Person, order: JobOrder) -> Result<RequestResult> {
        person.must_be(Role::Operator)?;
        let ticket = match self.plan_job(person.into(), order).await? {
            Ok(plan) => self.submit_as(person, Ask::Job(Box::new(plan))).await?,
            Err(settled) => settled,
        };
        Ok(self.report(&ticket, 0, limits::PAGE_BYTES))
    }

    /// The steps that a job would take and its caution, as an approver would be shown them.
    pub async fn preview_job(&self, person: &Person, order: JobOrder) -> Result<(Vec<String>, String)> {
        person.must_be(Role::Operator)?;
        let Ok(Plan { job, steps, .. }) = self.plan_job(person.into(), order).await? else {
            return Ok(Default::default());
        };
        Ok((
            steps.iter().enumerate().map(|(index, (_, action))| job.step_text(index, action)).collect(),
            job.caution.why,
        ))
    }

    /// A request's result once it has ended, or its job has come further.
    pub async fn follow_job(&self, person: &Person, id: &str) -> Result<RequestResult> {
        let (caller, id) = (Caller::from(person), id.to_owned());
        let ticket = self.call(move |gate, _| gate.find(&caller, &id, 0..limits::MAX_PAGE_BYTES)).await?;
        let mut progress = ticket.progress.subscribe();
        tokio::select! {
            () = ticket.ended() => {}
            _ = progress.changed() => {}
        }
        Ok(self.report(&ticket, 0, limits::MAX_PAGE_BYTES))
    }

    /// The jobs among the latest requests, newest first.
    pub async fn recent_jobs(&self, person: &Person) -> Result<crate::ops::History> {
        let core = self.clone();
        let latest = self.call_as(person, Role::Viewer, move |gate, _, person| {
            gate.history(&person.into(), None, 200, |request| request.job().map(|_| core.past(request)))
        });
        Ok(crate::ops::History { requests: latest.await? })
    }

    /// Stops a request, whoever made it. A change that awaits confirmation is undone now.
    pub async fn cancel(&self, person: &Person, id: &str) -> Result<RequestResult> {
        let id = id.to_owned();
        let ticket = self
            .call_as(person, Role::Operator, move |gate, now, person| gate.cancel(now, &person.into(), &id))
            .await?;
        ticket.ended().await;
        Ok(self.report(&ticket, 0, 0))
    }

    /// The inner `Err` is the request that has settled the matter already.
    async fn plan_job(&self, caller: Caller, order: JobOrder) -> Result<Result<Plan, Arc<Ticket>>> {
        let profiles = &self.config().profiles.clone();
        let named = |host: &str| self.rack().host_for(&caller, host);
        let is_person = matches!(caller, Caller::Person(_));
        let open =
            |host: &HostConfig| caller.sees(host) && (is_person || host.agent_access == AgentAccess::Gated);
        Ok(Ok(match order {
            JobOrder::Inventory { hosts } => plan::survey(&self.pick(&hosts, open)?, profiles, true),
            JobOrder::Capture { hosts } => plan::survey(&self.pick(&hosts, open)?, profiles, false),
            JobOrder::Change { host, lines, verify, confirm_within_s } => {
                let host = named(&host)?;
                let name = host.config.name.clone();
                let lacking = self.call(move |gate, _| Ok(plan::lacking(gate.store.db(), &name)?)).await?;
                plan::change(&host, profiles, [&lines, &verify], confirm_within_s, &lacking)?
            }
            JobOrder::Confirm { request_id } => {
                return self
                    .call(move |gate, _| match gate.plan_confirmation(&caller, &request_id)? {
                        Some(plan) => Ok(Ok(plan)),
                        None => gate.find(&caller, &request_id, 0..limits::PAGE_BYTES).map(Err),
                    })
                    .await;
            }
            JobOrder::CatchBoot { host } => plan::catch_boot(&*named(&host)?, profiles),
            JobOrder::SendFile { host, file, protocol, command } => {
                let (host, file) = (named(&host)?, files::Opened::open(self.folder(), file.trim()).await?);
                plan::send_file(&host, profiles, file, protocol, command)?
            }
        }))
    }
}

/// What a job adds to a page of its result, and anything more to know.
pub(in crate::ops) fn report_of(
    request: &Request,
    ticket: &Ticket,
    offset: usize,
) -> (Report, Option<String>) {
    let Some(job) = request.job().filter(|_| offset == 0 || request.status.is_live()) else {
        return Default::default();
    };
    let progress = ticket.progress.borrow().clone().filter(|_| request.status == Status::Running);
    let mut report = Report { progress, ..job.report.clone() };
    let mut notice = None;
    if let Some(hosts) =
        report.inventory.as_mut().filter(|hosts| crate::text::json(hosts).len() > INVENTORY_BYTES)
    {
        hosts.iter_mut().for_each(|facts| facts.interfaces.clear());
        notice =
            Some("The interfaces are left out for size: get_config gives each host's in `facts`.".into());
    }
    if let (Work::Change(terms), Some(change)) = (&job.work, &report.change) {
        let checks =
            if change.verified { "" } else { " A `verify` failed, so keeping it needs a new approval." };
        notice = match change.state {
            ChangeState::AwaitingConfirmation => Some(format!(
                "This change is undone {} s after it ended, unless it is confirmed.{checks}",
                terms.confirm_within_s
            )),
            ChangeState::UndoDue => {
                Some("This change is undone as soon as the box can use the console.".into())
            }
            _ => None,
        };
    }
    (report, notice)
}
