//! Changes to the box itself. One that widens what may be done without a press waits for one.

use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::widening::{Enrolled, Standing, Widening, widenings};
use super::{Access, Gate, Status};
use crate::config::{Config, Edit, Revision};
use crate::store::audit::Entry;
use crate::{Code, Result};

/// A change that waits for the button. A change to these types is a change to the stored format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loosening {
    pub amendment: Amendment,
    /// What the approver is shown. The change is made only if it widens no more than this.
    pub widens: Vec<Widening>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Amendment {
    /// `version` is that of the file which the edits were meant for.
    Config {
        version: Option<String>,
        edits: Vec<Edit>,
    },
    Agent(Enrolled),
    /// Names a backup. The caller who holds it goes on once the request is done.
    Restore(String),
}

impl Loosening {
    pub fn hosts(&self) -> Vec<&str> {
        let mut hosts: Vec<_> = self.widens.iter().map(|widening| widening.host.as_str()).collect();
        hosts.dedup();
        hosts
    }

    pub fn why(&self) -> String {
        joined(&self.widens)
    }
}

impl std::fmt::Display for Amendment {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Config { edits, .. } => f.write_str(&joined(edits)),
            Self::Restore(backup) => write!(f, "allow a restore of {backup}"),
            Self::Agent(agent) => write!(f, "add agent {} for {}", agent.name, agent.hosts.join(",")),
        }
    }
}

fn joined(parts: &[impl ToString]) -> String {
    parts.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}

impl Gate {
    /// Makes a change, unless it widens something that `cleared` does not cover: then nothing is changed,
    /// and the change is returned as what to ask for.
    pub fn amend(
        &mut self,
        now: Instant,
        actor: String,
        mut amendment: Amendment,
        cleared: impl Fn(&Widening) -> bool,
    ) -> Result<Option<Loosening>> {
        let (config, mut agents) = (self.rack.config(), self.agents.enrolled());
        let mut revision = None;
        match &mut amendment {
            Amendment::Restore(_) => return Ok(None),
            Amendment::Config { version, edits } => {
                let revision = revision.insert(revise(&config, version.as_deref(), edits)?);
                *version = Some(revision.base.clone());
            }
            Amendment::Agent(agent) => {
                self.agents.check_free(&agent.name)?;
                agents.push(agent.clone());
            }
        }
        let after = revision.as_ref().map_or(&*config, |revision| &revision.config);
        let widens = self.widened_by(now, after, &agents);
        if !widens.iter().all(cleared) {
            return Ok(Some(Loosening { amendment, widens }));
        }
        if let Amendment::Agent(agent) = &amendment {
            self.agents.add(&mut self.store, actor, agent)?;
        } else if let Some(revision) = revision {
            let entry =
                Entry::new("config.edited", actor).with("change", self.rack.mask(&amendment.to_string()));
            let entry = entry.with("from", &revision.base).with("to", revision.version());
            revision.save(|| drop(self.store.witness(&entry)))?;
            self.reconfigure(Arc::new(revision.config));
        }
        Ok(None)
    }

    /// What would no longer need a press if the box had this config and these agents.
    pub fn widened_by(&self, now: Instant, config: &Config, agents: &[Enrolled]) -> Vec<Widening> {
        let grants: Vec<Access> = self.grants(now).map(|(grant, _)| grant.access.clone()).collect();
        let before =
            Standing { config: &self.rack.config(), agents: &self.agents.enrolled(), grants: &grants };
        widenings(before, Standing { config, agents, grants: &grants })
    }

    /// Carries out a request that the button has cleared.
    pub(super) fn loosen(&mut self, now: Instant, id: &str, Loosening { amendment, widens }: Loosening) {
        let Some(actor) = self.get(id).map(|live| live.request.by.actor()) else { return };
        match self.amend(now, actor, amendment, |widening| widens.contains(widening)) {
            Ok(None) => self.end(id, Status::Done, ""),
            Ok(Some(_)) => self.end(id, Status::Stale, "It would now widen more than was shown. Ask again."),
            Err(refusal) => {
                let status = if refusal.code == Code::Conflict { Status::Stale } else { Status::Failed };
                self.end(id, status, &refusal.to_string());
            }
        }
    }
}

fn revise(running: &Config, version: Option<&str>, edits: &[Edit]) -> Result<Revision> {
    let revision = Revision::new(&running.path, version, edits)?;
    let new = &revision.config;
    if (&new.state_dir, &new.gpio, &new.panel) != (&running.state_dir, &running.gpio, &running.panel) {
        return Code::Conflict.refuse(
            "The config file has changes that the daemon has not taken up.",
            "Run `portcullis reload` on the box first.",
        );
    }
    Ok(revision)
}
