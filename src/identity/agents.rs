//! Every agent, by the hash of its token. Held in memory, so that signing in never waits for the disk.

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use parking_lot::RwLock;
use serde::Serialize;

use super::agent::bad_token;
use super::{Agent, Person};
use crate::gate::Enrolled;
use crate::store::audit::Entry;
use crate::store::{Outlasts, Store, from_json};
use crate::text::{check_name, json, new_secret, quoted, sha256, timestamp};
use crate::{Code, Result, clock};

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct AgentInfo {
    pub name: String,
    pub hosts: Vec<String>,
    pub created: String,
    /// Since the daemon started.
    pub last_seen: Option<String>,
}

pub(crate) struct Agents(RwLock<HashMap<String, Agent>>);

impl Agents {
    pub fn load(store: &Store) -> Result<Self> {
        let mut query = store.db().prepare("SELECT token_sha256, id, name, hosts, created_ms FROM agents")?;
        let rows = query.query_map([], |row| {
            Ok((row.get(0)?, Agent::new(row.get(1)?, row.get(2)?, from_json(row, 3)?, row.get(4)?)))
        })?;
        Ok(Self(RwLock::new(rows.collect::<rusqlite::Result<_>>()?)))
    }

    pub fn authenticate(&self, token: &str) -> Result<Agent> {
        let agent = self.0.read().get(&sha256(token.trim().as_bytes())).cloned().ok_or_else(bad_token)?;
        agent.0.last_seen_ms.store(clock::now_ms(), Ordering::Relaxed);
        Ok(agent)
    }

    pub fn by_id(&self, id: i64) -> Option<Agent> {
        self.0.read().values().find(|agent| agent.id() == id).cloned()
    }

    pub fn named(&self, name: &str) -> Result<Agent> {
        let found =
            self.0.read().values().find(|agent| agent.name().eq_ignore_ascii_case(name.trim())).cloned();
        found.ok_or_else(|| {
            Code::NotFound
                .because(format!("There is no agent {}.", quoted(name)), "See `portcullis agent list`.")
        })
    }

    pub fn list(&self) -> Vec<AgentInfo> {
        let describe = |Agent(agent): &Agent| AgentInfo {
            name: agent.name.clone(),
            hosts: agent.hosts.clone(),
            created: timestamp(agent.created_ms),
            last_seen: Some(agent.last_seen_ms.load(Ordering::Relaxed)).filter(|&ms| ms != 0).map(timestamp),
        };
        let mut agents: Vec<_> = self.0.read().values().map(describe).collect();
        agents.sort_by(|a, b| a.name.cmp(&b.name));
        agents
    }

    pub fn enrolled(&self) -> Vec<Enrolled> {
        let describe = |(hash, Agent(agent)): (&String, &Agent)| Enrolled {
            name: agent.name.clone(),
            hosts: agent.hosts.clone(),
            token_sha256: hash.clone(),
        };
        self.0.read().iter().map(describe).collect()
    }

    /// A token and its hash. It has 256 random bits, so a plain hash of it is safe to store.
    pub fn new_token() -> Result<(String, String)> {
        let token = format!("pcl_{}", new_secret()?);
        let hash = sha256(token.as_bytes());
        Ok((token, hash))
    }

    pub fn check_free(&self, name: &str) -> Result<()> {
        check_name("an agent", name)?;
        if self.named(name).is_ok() {
            return Code::Conflict.refuse(
                format!("There is already an agent `{name}`."),
                format!("Pick another name, or run `portcullis agent revoke {name}` first."),
            );
        }
        Ok(())
    }

    pub fn add(&self, store: &mut Store, actor: String, agent: &Enrolled) -> Result<()> {
        let (Enrolled { name, hosts, token_sha256 }, now_ms) = (agent.clone(), clock::now_ms());
        let entry = Entry::new("agent.added", actor).with("agent", &name).with("hosts", &hosts);
        let id = store.commit(Outlasts::PowerCut, Some(&entry), |db| {
            let insert = "INSERT INTO agents VALUES (NULL, ?, ?, ?, ?) RETURNING id";
            db.query_row(insert, (&name, &token_sha256, json(&hosts), now_ms), |row| row.get(0))
        })?;
        self.0.write().insert(token_sha256, Agent::new(id, name, hosts, now_ms));
        Ok(())
    }

    /// The token stops working at once, even if the disk then fails.
    pub fn revoke(&self, store: &mut Store, by: &Person, agent: &Agent) -> Result<()> {
        agent.0.revoked.store(true, Ordering::Release);
        let entry = Entry::new("agent.revoked", by.actor()).with("agent", agent.name());
        let id = agent.id();
        self.0.write().retain(|_, other| other.id() != id);
        store.insist(format!("agent:{id}"), entry, move |db| {
            db.execute("DELETE FROM agents WHERE id = ?", [id]).map(drop)
        })
    }
}
