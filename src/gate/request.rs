//! A request, as it is stored. A change to these types is a change to the stored format.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Action;
use crate::clock::Deadline;
use crate::dialect::Sighting;
use crate::dialect::risk::{Assessment, Risk};
use crate::identity::Person;
use crate::store::audit::Entry;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    pub id: String,
    pub by: Requester,
    pub reason: String,
    pub created_ms: i64,
    pub expires: Deadline,
    /// The same for two requests that ask the same thing.
    pub fingerprint: String,
    pub kind: Kind,
    pub steps: Vec<Step>,
    pub terminal: Option<String>,
    /// That of the riskiest step.
    pub assessment: Assessment,
    pub status: Status,
    /// For any status but `Done`, what to do now.
    pub next: Option<String>,
    pub clearance: Option<Clearance>,
    /// What the agent asked for, if a person changed it.
    pub edited_from: Option<String>,
    pub output_bytes: usize,
    /// The output passed its limit, and the rest is only in the recording.
    pub output_cut: bool,
    pub log_lines: Vec<String>,
    /// The last step's console, when the request ended.
    pub console: Option<Sighting>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// One step. If the device rejects it, that is a result and not a failure.
    Single,
    /// Steps in order, up to the first that does not succeed.
    Batch,
    /// All the steps that a job may send. Its script picks among them.
    Job(Box<crate::jobs::Job>),
    /// No steps: approval makes a grant.
    Access(Access),
    /// No steps: approval adds a host.
    Propose(super::Proposal),
    /// No steps: a press changes the config, or adds an agent.
    Loosen(super::Loosening),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub agent_id: i64,
    pub agent: String,
    /// Names, never globs, so that a host added later is not covered.
    pub hosts: Vec<String>,
    pub max_risk: Risk,
    pub minutes: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Requester {
    Agent {
        id: i64,
        name: String,
    },
    User {
        name: String,
    },
    /// The box itself: its schedule, or an undo that it owes.
    Box {
        name: String,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    pub host: String,
    pub action: Action,
    pub assessment: Assessment,
    /// The console as the approver is shown it.
    pub seen: Sighting,
    pub wiring: String,
    pub result: Option<StepResult>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StepResult {
    pub status: Status,
    pub exit_code: Option<i32>,
    pub device_error: Option<String>,
    /// Where the step's output starts in the request's.
    pub offset: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Pending,
    Running,
    Done,
    NeedsInput,
    Blocked,
    Stale,
    Denied,
    Expired,
    Cancelled,
    Failed,
    Unknown,
}

/// Who or what let a request run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "how", rename_all = "snake_case")]
pub enum Clearance {
    Person {
        name: String,
        via: String,
    },
    Button {
        armed_by: Option<String>,
        simulated: bool,
    },
    /// Counted from 1, in the config's order.
    Rule {
        number: usize,
    },
    Grant {
        id: String,
    },
    /// Paging or interrupting the agent's own command.
    OwnCommand,
    /// The approval of this change, which covers its undo and its confirmation.
    Change {
        id: String,
    },
    /// The config's schedule of captures.
    Schedule,
}

impl Status {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }

    /// For a batch or job whose earlier steps have run: `blocked` and `stale` promise that nothing was sent.
    pub(crate) fn part_way(self) -> Self {
        if matches!(self, Self::Blocked | Self::Stale) { Self::Failed } else { self }
    }
}

impl Requester {
    pub(super) fn by_box(name: &str) -> Self {
        Self::Box { name: format!("{name}@box") }
    }

    pub fn agent_id(&self) -> Option<i64> {
        match self {
            Self::Agent { id, .. } => Some(*id),
            Self::User { .. } | Self::Box { .. } => None,
        }
    }

    pub fn is_agent(&self) -> bool {
        self.agent_id().is_some()
    }

    pub fn name(&self) -> &str {
        let (Self::Agent { name, .. } | Self::User { name } | Self::Box { name }) = self;
        name
    }

    pub fn actor(&self) -> String {
        if matches!(self, Self::Box { .. }) {
            return "box".into();
        }
        format!("{}:{}", if self.is_agent() { "agent" } else { "user" }, self.name())
    }
}

impl From<&Person> for Clearance {
    fn from(person: &Person) -> Self {
        Self::Person { name: person.name().into(), via: person.via().into() }
    }
}

impl Clearance {
    pub fn actor(&self) -> String {
        match self {
            Self::Person { name, .. } => format!("user:{name}"),
            Self::Button { .. } => "button".into(),
            Self::Rule { .. }
            | Self::Grant { .. }
            | Self::OwnCommand
            | Self::Change { .. }
            | Self::Schedule => "box".into(),
        }
    }

    /// Such a clearance holds only while the policy that gave it does.
    pub fn is_by_policy(&self) -> bool {
        matches!(self, Self::Rule { .. } | Self::Grant { .. })
    }
}

impl std::fmt::Display for Clearance {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Person { name, via } => write!(f, "{name} ({via})"),
            Self::Button { simulated, .. } => {
                write!(f, "the {}button", if *simulated { "simulated " } else { "" })
            }
            Self::Rule { number } => write!(f, "rule {number}"),
            Self::Grant { id } => write!(f, "grant {id}"),
            Self::Change { id } => write!(f, "the approval of {id}"),
            Self::Schedule => f.write_str("the schedule"),
            Self::OwnCommand => f.write_str("the agent's own command"),
        }
    }
}

impl Request {
    /// Each host that the request bears on, once, in order.
    pub fn hosts(&self) -> Vec<&str> {
        self.each_host().collect()
    }

    /// Lazy, as a job on a whole rack has thousands of steps.
    fn each_host(&self) -> impl Iterator<Item = &str> {
        let without_steps = match &self.kind {
            Kind::Access(access) => access.hosts.iter().map(String::as_str).collect(),
            Kind::Propose(proposal) => vec![proposal.name.as_str()],
            Kind::Loosen(loosening) => loosening.hosts(),
            Kind::Single | Kind::Batch | Kind::Job(_) => Vec::new(),
        };
        let mut seen = std::collections::HashSet::new();
        let of_steps =
            self.steps.iter().map(|step| step.host.as_str()).filter(move |host| seen.insert(*host));
        without_steps.into_iter().chain(of_steps)
    }

    /// What is asked for, in one line. A batch is only counted.
    pub fn summary(&self) -> String {
        match (&self.kind, &self.steps[..]) {
            (Kind::Access(Access { agent, max_risk, minutes, .. }), _) => {
                format!("access for {agent} up to {} risk, for {minutes} min", crate::text::word(max_risk))
            }
            (Kind::Propose(proposal), _) => proposal.edit().to_string(),
            (Kind::Loosen(loosening), _) => loosening.amendment.to_string(),
            (Kind::Job(job), _) => job.title.clone(),
            (_, [step]) => step.action.to_string(),
            (_, steps) => format!("{} commands", steps.len()),
        }
    }

    pub(super) fn entry(&self, event: &str, actor: String) -> Entry {
        let mut hosts = self.each_host();
        let host = hosts.next().filter(|_| hosts.next().is_none()).map(String::from);
        Entry { host, request_id: Some(self.id.clone()), ..Entry::new(event, actor) }
    }
}
