//! What people decide about agents' requests.

use std::sync::Arc;
use std::time::Instant;

use schemars::JsonSchema;
use serde::Serialize;

use crate::dialect::risk::Risk;
use crate::gate::{Action, Ask, Draft, Gate, Kind, Status, Ticket, Waiting};
use crate::identity::{Caller, Person, Role};
use crate::limits::{MAX_PAGE_BYTES, PAGE_BYTES};
use crate::ops::{ConsoleInfo, Core, History, RequestResult};
use crate::text::{quoted, timestamp};
use crate::{Code, Result};

/// A request as its approver must see it: exact, unmasked and whole. Show its text through `text::visible`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct PendingRequest {
    pub request_id: String,
    /// The agent, or the person whose own action needs the button.
    pub agent: String,
    pub by_agent: bool,
    /// `command` (one, which can be edited), `steps`, `grant`, `host` (a proposed one) or `change`.
    pub kind: &'static str,
    pub host: String,
    pub command: String,
    pub steps: Vec<PendingStep>,
    pub risk: Risk,
    pub why: String,
    /// The agent's own claim.
    pub reason: String,
    pub edited_from: Option<String>,
    pub status: Status,
    pub time: String,
    pub expires_in_s: u64,
    pub needs_button: bool,
    /// It is answered by taking the console, and cannot be approved.
    pub needs_person: bool,
    /// What to attach to in order to see it: the host, or `HOST~N` for an agent's own terminal.
    pub console_name: Option<String>,
    /// The next press of the button approves it.
    pub armed: bool,
    /// The console that an approval is bound to.
    pub console: Option<ConsoleInfo>,
    pub console_now: Option<ConsoleInfo>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PendingStep {
    pub host: String,
    pub command: String,
    pub risk: Risk,
    pub why: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct GrantInfo {
    pub grant_id: String,
    pub agent: String,
    pub hosts: Vec<String>,
    pub max_risk: Risk,
    pub expires_in_s: u64,
    pub granted_by: String,
}

impl From<Waiting> for PendingRequest {
    fn from(Waiting { request, left, needs_button, armed, console_name, console }: Waiting) -> Self {
        let step = |(index, step): (usize, &crate::gate::Step)| PendingStep {
            host: step.host.clone(),
            command: request.step_text(index, step),
            risk: step.assessment.risk,
            why: step.assessment.why.clone(),
        };
        Self {
            agent: request.by.name().into(),
            by_agent: request.by.is_agent(),
            kind: match (&request.kind, request.steps.first().map(|step| &step.action)) {
                (Kind::Single, Some(Action::Command { .. })) => "command",
                (_, Some(_)) => "steps",
                (Kind::Access(_), _) => "grant",
                (Kind::Propose(_), _) => "host",
                _ => "change",
            },
            host: request.hosts().join(","),
            command: request.summary(),
            steps: request.steps.iter().enumerate().map(step).collect(),
            console: request.steps.first().map(|step| ConsoleInfo::new(&step.seen, None)),
            console_now: console.map(|seen| ConsoleInfo::new(&seen, None)),
            needs_person: request.is_plea(),
            request_id: request.id,
            risk: request.assessment.risk,
            why: request.assessment.why,
            reason: request.reason,
            edited_from: request.edited_from,
            status: request.status,
            time: timestamp(request.created_ms),
            expires_in_s: left.as_secs(),
            needs_button,
            console_name,
            armed,
        }
    }
}

impl Core {
    /// Oldest first.
    pub async fn requests(&self, person: &Person) -> Result<Vec<PendingRequest>> {
        self.call_as(person, Role::Viewer, |gate, now, person| {
            Ok(gate.waiting(now, person).into_iter().map(Into::into).collect())
        })
        .await
    }

    pub async fn past_requests(&self, person: &Person, host: Option<&str>, limit: u32) -> Result<History> {
        self.history(person.into(), host, limit).await
    }

    /// One request as it stands, whoever made it.
    pub async fn request(&self, person: &Person, id: &str, offset: usize) -> Result<RequestResult> {
        let (caller, id) = (Caller::from(person), id.to_owned());
        let ticket = self
            .call(move |gate, _| gate.find(&caller, &id, offset..offset.saturating_add(MAX_PAGE_BYTES + 1)))
            .await?;
        Ok(self.report(&ticket, offset, MAX_PAGE_BYTES))
    }

    /// With `edit`, approves that command in place of the one asked for.
    pub async fn approve(&self, person: &Person, id: &str, edit: Option<String>) -> Result<RequestResult> {
        self.decide(person, id, |gate, now, person, id| gate.approve(now, person, id, edit)).await
    }

    pub async fn deny(&self, person: &Person, id: &str, why: Option<String>) -> Result<RequestResult> {
        self.decide(person, id, move |gate, now, person, id| gate.deny(now, person, id, why.as_deref())).await
    }

    /// Picks what the next press of the button approves, and returns it.
    pub async fn arm(
        &self,
        person: &Person,
        ids: Vec<String>,
        edit: Option<String>,
    ) -> Result<Vec<PendingRequest>> {
        self.call_as(person, Role::Operator, move |gate, now, person| gate.arm(now, person, &ids, edit))
            .await?;
        Ok(self.requests(person).await?.into_iter().filter(|request| request.armed).collect())
    }

    /// On a host that needs the button, the grant is left pending and armed.
    pub async fn grant(
        &self,
        person: &Person,
        agent: &str,
        hosts: &[String],
        max_risk: Risk,
        minutes: u32,
    ) -> Result<RequestResult> {
        person.must_be(Role::Operator)?;
        let access =
            self.access(&self.0.agents.named(agent)?, |host| person.sees(host), hosts, max_risk, minutes)?;
        Ok(self.report(&*self.submit_as(person, Ask::Access(access)).await?, 0, PAGE_BYTES))
    }

    pub async fn grants(&self, person: &Person) -> Result<Vec<GrantInfo>> {
        let config = self.config();
        self.call_as(person, Role::Viewer, move |gate, now, person| {
            let seen = |name: &&String| config.hosts.get(*name).is_some_and(|host| person.sees(host));
            let grants = gate.grants(now).map(|(grant, left)| GrantInfo {
                grant_id: grant.id.clone(),
                agent: grant.access.agent.clone(),
                hosts: grant.access.hosts.iter().filter(seen).cloned().collect(),
                max_risk: grant.access.max_risk,
                expires_in_s: left.as_secs(),
                granted_by: grant.by.to_string(),
            });
            Ok(grants.filter(|grant| !grant.hosts.is_empty()).collect())
        })
        .await
    }

    pub async fn end_grant(&self, person: &Person, id: &str) -> Result<()> {
        let id = id.trim().to_owned();
        if !self.grants(person).await?.iter().any(|grant| grant.grant_id == id) {
            return Code::NotFound
                .refuse(format!("There is no grant {}.", quoted(&id)), "See `portcullis grants`.");
        }
        self.call_as(person, Role::Operator, move |gate, _, person| {
            gate.drop_grants(person.actor(), |grant| grant.id == id);
            Ok(())
        })
        .await
    }

    /// Stops every agent at once, and denies what they have waiting.
    pub async fn freeze(&self, person: &Person) -> Result<()> {
        self.call_as(person, Role::Operator, |gate, _, person| {
            gate.freeze(person.actor());
            Ok(())
        })
        .await
    }

    pub async fn thaw(&self, person: &Person) -> Result<()> {
        if !person.sees_everything() {
            return Code::Forbidden.refuse(
                "Thawing bears on every host, and you are limited to some.",
                "Ask an admin of this box.",
            );
        }
        self.call_as(person, Role::Operator, |gate, _, person| gate.thaw(person)).await
    }

    /// A person's own request. One that needs the button is armed for it, where there is one.
    pub(in crate::ops) async fn submit_as(&self, person: &Person, ask: Ask) -> Result<Arc<Ticket>> {
        self.call_as(person, Role::Operator, move |gate, now, person| {
            let ticket = gate.submit(
                now,
                Draft { by: person.into(), reason: String::new(), idempotency_key: None, ask },
            )?;
            let request = ticket.request();
            if request.status == Status::Pending
                && gate.arm(now, person, std::slice::from_ref(&request.id), None).is_err()
            {
                gate.deny(now, person, &request.id, Some("it needs the button, and this box has none"))?;
            }
            Ok(ticket)
        })
        .await
    }

    async fn decide(
        &self,
        person: &Person,
        id: &str,
        decision: impl FnOnce(&mut Gate, Instant, &Person, &str) -> Result<()> + Send + 'static,
    ) -> Result<RequestResult> {
        let id = id.to_owned();
        let ticket = self.call_as(person, Role::Operator, move |gate, now, person| {
            let ticket = gate.find(&person.into(), &id, 0..0)?;
            decision(gate, now, person, &id).map(|()| ticket)
        });
        Ok(self.report(&*ticket.await?, 0, PAGE_BYTES))
    }

    pub(in crate::ops) async fn call_as<T: Send + 'static>(
        &self,
        person: &Person,
        role: Role,
        job: impl FnOnce(&mut Gate, Instant, &Person) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        person.must_be(role)?;
        let person = person.clone();
        self.call(move |gate, now| person.still_valid().and_then(|()| job(gate, now, &person))).await
    }
}
