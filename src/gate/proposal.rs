//! A host that an agent asks for. It is only words until a person approves it.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::{Amendment, Clearance, Gate, Kind, Request, Status, Widening};
use crate::config::{Config, Edit, HostConfig, Verdict, selects};
use crate::identity::{Agent, Caller};
use crate::text::{glob, quoted, word};
use crate::{Code, Result};

/// A change to these types is a change to the stored format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    pub name: String,
    pub protocol: Protocol,
    pub address: String,
    pub user: Option<String>,
    /// What the approver should know. The agent is not told, as it may name hosts that are hidden from it.
    pub why: String,
    /// If there is any, it needs the button.
    pub widens: Vec<Widening>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    Ssh,
    Telnet,
}

impl Proposal {
    pub fn edit(&self) -> Edit {
        let keys = [(word(&self.protocol), Some(&self.address)), ("user".into(), self.user.as_ref())];
        let keys = keys.into_iter().filter_map(|(key, value)| Some((key, value?.as_str().into())));
        Edit::AddHost { name: self.name.clone(), keys: keys.collect() }
    }
}

impl Gate {
    /// Fills in what `proposal` would mean. `after` is the config with it.
    pub fn weigh(&self, now: Instant, agent: &Agent, proposal: Proposal, after: &Config) -> Result<Proposal> {
        let Some(host) = after.hosts.get(&proposal.name).filter(|host| agent.sees(host)) else {
            return Code::Forbidden.refuse(
                format!("You are limited to some hosts, and {} would not be one.", quoted(&proposal.name)),
                "Ask a person to add it.",
            );
        };
        let widens = self.widened_by(now, after, &self.agents.enrolled());
        Ok(Proposal { why: consequences(after, agent, host).join("; "), widens, ..proposal })
    }

    /// A secret is stored under a host's name, so a name with one must not be led to another address.
    pub(super) fn vacant(&self, by: &Caller, proposal: Proposal) -> Result<Proposal> {
        let is_taken = match self.proposal_of(&proposal.name) {
            Some((request, earlier)) => {
                let is_own = matches!(by, Caller::Agent(agent) if request.by.agent_id() == Some(agent.id()));
                !is_own || earlier.edit() != proposal.edit()
            }
            None => {
                self.rack.vault.names().iter().any(|secret| secret.host.eq_ignore_ascii_case(&proposal.name))
            }
        };
        if is_taken {
            return Code::Conflict.refuse(
                format!("{} is already proposed, or has a stored secret.", quoted(&proposal.name)),
                "Pick another name.",
            );
        }
        Ok(proposal)
    }

    pub fn proposal_of(&self, name: &str) -> Option<(&Request, &Proposal)> {
        self.queue.iter().find_map(|live| match &live.request.kind {
            Kind::Propose(proposal) if proposal.name.eq_ignore_ascii_case(name) => {
                Some((&live.request, proposal))
            }
            _ => None,
        })
    }

    pub(super) fn add_proposed(&mut self, now: Instant, id: &str, proposal: &Proposal, by: &Clearance) {
        let amendment = Amendment::Config { version: None, edits: vec![proposal.edit()] };
        match self.amend(now, by.actor(), amendment, |widening| proposal.widens.contains(widening)) {
            Ok(None) => self.end(id, Status::Done, ""),
            Ok(Some(_)) => {
                self.end(id, Status::Stale, "The rules changed after this was asked for. Ask again.")
            }
            Err(refusal) => self.end(id, Status::Failed, &format!("The host was not added. {refusal}")),
        }
    }
}

fn consequences(config: &Config, agent: &Agent, host: &HostConfig) -> Vec<String> {
    let (name, address) = (&host.name, host.endpoint.address());
    let mut all = vec![format!("adds a host; give it a secret with `portcullis secret set {name} password`")];
    if address.is_some_and(|address| address.is_loopback()) {
        all.push("its address is the box itself".into());
    }
    let machine = |host: &HostConfig| host.endpoint.address().map(|address| address.host.clone());
    let twins = config.hosts.values().filter(|other| other.name != *name && machine(other) == machine(host));
    all.extend(twins.map(|other| format!("{} has the same address", other.name)));
    for (rule, number) in config.rules.iter().zip(1..) {
        let is_for_agent = rule.agents.iter().any(|pattern| glob(pattern.trim(), agent.name()));
        if rule.then == Verdict::Allow && is_for_agent && selects(&rule.hosts, host) {
            all.push(format!("rule {number} would let the agent act on it without asking"));
        }
    }
    all
}
