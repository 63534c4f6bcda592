//! Agents, secrets, and access to the audit log.

use super::Core;
use crate::config::selects;
use crate::host::transport::is_private_key;
use crate::identity::{AgentInfo, Person, Role, SecretKind, SecretName};
use crate::limits::{SECRET_BYTES, at_most};
use crate::store::Folder;

use crate::{Code, Result};

impl Core {
    /// As [`Core::enrol_agent`], which also tells whether the token has to wait for the button.
    pub async fn add_agent(&self, person: &Person, name: &str, hosts: Vec<String>) -> Result<String> {
        Ok(self.enrol_agent(person, name, hosts).await?.token)
    }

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

    /// Stores a device's secret, or with `None` removes it.
    pub async fn set_secret(
        &self,
        person: &Person,
        host: &str,
        kind: SecretKind,
        user: Option<&str>,
        value: Option<String>,
    ) -> Result<()> {
        person.must_be(Role::Admin)?;
        let (host, own_user) = match (self.rack().config_for(&person.into(), host), &value) {
            (Ok(host), _) => (host.name.clone(), host.user.clone()),
            // The secrets of a host that has left the config can still be removed.
            (Err(_), None) if person.sees_everything() => (host.to_owned(), None),
            (Err(refusal), _) => (self.proposed_host(person, host).await?.ok_or(refusal)?, None),
        };
        value.as_deref().map(|value| check_secret(kind, value)).transpose()?;
        let (rack, name) =
            (self.0.rack.clone(), SecretName { host, kind, user: user.unwrap_or_default().trim().into() });
        self.call_as(person, Role::Admin, move |gate, _, person| {
            let name = as_stored(name, own_user, &rack.vault.names());
            rack.vault.set(&mut gate.store, person, name, value)?;
            rack.secrets_changed();
            Ok(())
        })
        .await
    }

    /// Which secrets are stored. Nothing gives their values.
    pub fn secrets(&self, person: &Person) -> Result<Vec<SecretName>> {
        person.must_be(Role::Admin)?;
        let config = self.config();
        let seen = |name: &SecretName| {
            person.sees_everything() || config.hosts.get(&name.host).is_some_and(|host| person.sees(host))
        };
        Ok(self.rack().vault.names().into_iter().filter(seen).collect())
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

/// The host's own account has two spellings: its name, and none. This gives the one whose secret is in use,
/// so that a new secret replaces it under either.
fn as_stored(name: SecretName, own_user: Option<String>, stored: &[SecretName]) -> SecretName {
    let Some(own) = own_user.filter(|own| name.user.is_empty() || name.user == *own) else { return name };
    let spellings = [own, String::new()].map(|user| SecretName { user, ..name.clone() });
    spellings.into_iter().find(|spelling| stored.contains(spelling)).unwrap_or(name)
}

fn check_secret(kind: SecretKind, value: &str) -> Result<()> {
    at_most("The secret", value.len(), SECRET_BYTES, "bytes")?;
    match kind {
        SecretKind::Key if is_private_key(value) => Ok(()),
        SecretKind::Key => Code::BadArgument.refuse(
            "That is not a whole SSH private key.",
            "Give all of the file that has no .pub in its name, as in `secret set HOST key < FILE`.",
        ),
        _ if value.is_empty() || value.contains(char::is_control) => Code::BadArgument.refuse(
            "The secret is empty, or is more than one line of text.",
            "Give it on standard input, on one line.",
        ),
        _ => Ok(()),
    }
}
