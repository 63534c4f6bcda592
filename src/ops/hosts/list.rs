//! Listing hosts, and what people do to them directly.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use crate::config::{AgentAccess, Approval, HostConfig, selects};
use crate::gate::{Action, Ask, Status};
use crate::host::{Host, PowerState};
use crate::identity::{Agent, Caller, Person};
use crate::limits::{COMMAND_BYTES, OUTPUT_BYTES, at_most};
use crate::ops::{ConsoleInfo, Core, RequestResult};
use crate::text::quoted;
use crate::{Code, Result};

#[derive(Debug, Serialize, JsonSchema)]
pub struct HostList {
    pub hosts: Vec<HostInfo>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct HostInfo {
    pub name: String,
    /// `serial`, `ssh`, `telnet` or `command`.
    #[serde(rename = "type")]
    pub kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub console: ConsoleInfo,
    /// The platform, or `auto` while it is not certain.
    pub profile: String,
    /// The likeliest platform, while it is not certain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile_guess: Option<String>,
    pub tags: Vec<String>,
    pub agent_access: AgentAccess,
    pub approval: Approval,
    /// Present if the host has a power relay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub power: Option<PowerState>,
    pub has_reset: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baud: Option<u32>,
    /// Its port or address. Agents are not told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// Who is working on its console.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_use_by: Option<String>,
    /// What seems to be wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Core {
    pub async fn list_hosts(&self, agent: &Agent) -> Result<HostList> {
        self.count_call(agent)?;
        Ok(HostList { hosts: self.hosts_for(agent.into()).await? })
    }

    pub async fn hosts(&self, person: &Person) -> Result<Vec<HostInfo>> {
        self.hosts_for(person.into()).await
    }

    pub async fn host(&self, person: &Person, name: &str) -> Result<HostInfo> {
        let (caller, host) = (person.into(), self.rack().host_for(&person.into(), name)?);
        self.let_gate_catch_up().await;
        Ok(self.describe(&caller, &host))
    }

    /// Does one thing to a host on a person's own authority, and waits for its end. `on_pending` is awaited
    /// first if it has to wait for the button.
    pub async fn act(
        &self,
        person: &Person,
        host: &str,
        action: Action,
        on_pending: impl Future<Output = ()>,
    ) -> Result<RequestResult> {
        let ticket = self.submit_as(person, Ask::OnHost(host.into(), action)).await?;
        if ticket.request().status == Status::Pending {
            on_pending.await;
        }
        ticket.ended().await;
        Ok(for_person(self.report(&ticket, 0, OUTPUT_BYTES)))
    }

    /// As `act`, but one that has to wait for the button is returned at once, as pending.
    pub async fn act_or_arm(&self, person: &Person, host: &str, action: Action) -> Result<RequestResult> {
        let ticket = self.submit_as(person, Ask::OnHost(host.into(), action)).await?;
        if ticket.request().status != Status::Pending {
            ticket.ended().await;
        }
        Ok(for_person(self.report(&ticket, 0, OUTPUT_BYTES)))
    }

    /// The hosts that `selectors` pick, of those that are `open` to a caller. Each selector must pick one.
    pub(in crate::ops) fn pick(
        &self,
        selectors: &[String],
        open: impl Fn(&HostConfig) -> bool,
    ) -> Result<Vec<Arc<Host>>> {
        at_most("`hosts`", selectors.iter().map(|it| it.len() + 1).sum(), COMMAND_BYTES, "bytes")?;
        let mut hosts = self.rack().hosts();
        hosts.retain(|host| open(&host.config) && selects(selectors, &host.config));
        let picks = |selector: &String| {
            hosts.iter().any(|host| selects(std::slice::from_ref(selector), &host.config))
        };
        match selectors.iter().find(|selector| !picks(selector)) {
            None if !hosts.is_empty() => Ok(hosts),
            idle => Code::NotFound.refuse(
                format!("{} picks no host that can be acted on.", quoted(idle.map_or("[]", |it| it))),
                "Give names from the list of hosts, or \"*\" for all. An agent acts only where `agent_access` is \"gated\".",
            ),
        }
    }

    async fn hosts_for(&self, caller: Caller) -> Result<Vec<HostInfo>> {
        self.let_gate_catch_up().await;
        let hosts = self.rack().hosts().into_iter().filter(|host| caller.sees(&host.config));
        Ok(hosts.map(|host| self.describe(&caller, &host)).collect())
    }

    /// So that work which has just ended no longer shows. A stalled disk must not keep the list from a person.
    async fn let_gate_catch_up(&self) {
        let _ = tokio::time::timeout(std::time::Duration::from_secs(1), self.call(|_, _| Ok(()))).await;
    }

    fn describe(&self, caller: &Caller, host: &Host) -> HostInfo {
        let (config, console) = (&host.config, &host.console);
        let for_agent = matches!(caller, Caller::Agent(_));
        let (seen, platform) = console.look();
        let likeliest = platform.candidates.first().map(|candidate| candidate.profile.name.clone());
        let garbled = || {
            let hint = format!(
                "its output looks like the wrong baud rate; a person can run `portcullis baud {}`",
                config.name
            );
            console.reader().looks_garbled().then_some(hint)
        };
        HostInfo {
            name: config.name.clone(),
            kind: config.endpoint.kind(),
            description: config.description.clone(),
            console: ConsoleInfo::new(&seen, for_agent.then(|| self.rack().masker(config)).as_ref()),
            profile: likeliest.clone().filter(|_| platform.certain).unwrap_or_else(|| "auto".into()),
            profile_guess: likeliest.filter(|_| !platform.certain && seen.identity.is_some()),
            tags: config.tags.clone(),
            agent_access: config.agent_access,
            approval: config.approval,
            power: host.power_state(),
            has_reset: config.reset.is_some(),
            baud: console.baud(),
            place: (!for_agent).then(|| config.endpoint.place()),
            in_use_by: console.used_by(),
            hint: console.offline().or_else(garbled).or_else(|| host.relay_fault()),
        }
    }
}

/// What to do next is worded for agents, in terms of their tools.
fn for_person(result: RequestResult) -> RequestResult {
    let phrases = [
        ("with send_keys [\"q\"]", "with q at its console"),
        ("with send_keys [\"Ctrl+C\"]", "with Ctrl+C at its console"),
        ("with send_keys", "at its console"),
        ("use send_keys", "type there"),
        ("with read_console", "at its console"),
        ("with search_log", "in its recording"),
        ("the question in `console.prompt`", "a question"),
    ];
    let reword = |next| phrases.iter().fold(next, |next: String, (tool, plain)| next.replace(tool, plain));
    RequestResult { next: result.next.map(reword), ..result }
}
