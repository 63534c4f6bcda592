//! Listing and revoking agents, and access to the audit log.

use crate::config::selects;
use crate::ops::Core;

use crate::identity::{AgentInfo, Person, Role};

use crate::store::Folder;

use crate::{Code, Result};

impl Core {
    /// Of an agent that reaches beyond `person`'s hosts, only the hosts that they share are told.
    pub fn agents(&self, person: &Person) -> Result<Vec<AgentInfo>> {
        person.must_be(Role::Operator)?;
        let (config, mut agents) = (self.config(), self.0.agents.list());
        for agent in agents.iter_mut().filter(|agent| self.covers(person, &agent.hosts).is_err()) {
            let shared =
                config.hosts.values().filter(|host| person.sees(host) && selects(&agent.hosts, host));
            agent.hosts = shared.map(|host| host.name.clone()).collect();
        }
        agents.retain(|agent| !agent.hosts.is_empty());
        Ok(agents)
    }

    pub async fn revoke_agent(&self, person: &Person, name: &str) -> Result<()> {
        let (core, name) = (self.clone(), name.to_owned());
        self.call_as(person, Role::Admin, move |gate, _, person| {
            let agent = core.0.agents.named(&name)?;
            core.covers(person, agent.hosts())?;
            gate.revoke(person, &agent)
        })
        .await
    }

    /// The folder to give to `store::audit`, if `person` may read the entries of `host`, or with `None` all.
    pub fn audit_folder(&self, person: &Person, host: Option<&str>) -> Result<Folder> {
        match host {
            _ if person.sees_everything() => {}
            Some(host) => drop(self.rack().config_for(&person.into(), host)?),
            None => {
                return Code::Forbidden.refuse(
                    "The audit log covers hosts that you may not see.",
                    "Use `audit list --host NAME`.",
                );
            }
        }
        Ok(self.folder().clone())
    }
}
