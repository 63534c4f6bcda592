//! Agents, secrets, and access to the audit log.

use super::Core;
use crate::config::selects;
use crate::identity::{AgentInfo, Person, Role, SecretKind, SecretName};
use crate::limits::{SECRET_BYTES, at_most};
use crate::store::Folder;
use crate::text::quoted;
use crate::{Code, Result};

impl Core {
    /// As [`Core::enrol_agent`], which also tells whether the token has to wait for the button.
    pub async fn add_agent(&self, person: &Person, name: &str, hosts: Vec<String>) -> Result<String> {
        Ok(self.enrol_agent(person, name, hosts).await?.token)
    }

    pub fn agents(&self, person: &Person) -> Result<Vec<AgentInfo>> {
        person.must_be(Role::Operator)?;
        Ok(self.0.agents.list())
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
        let host = match (self.rack().config_for(&person.into(), host), &value) {
            (Ok(host), _) => host.name.clone(),
            // The secrets of a host that has left the config can still be removed.
            (Err(_), None) if person.sees_everything() => host.to_owned(),
            (Err(refusal), _) => self.proposed_host(person, host).await?.ok_or(refusal)?,
        };
        if let Some(value) = &value {
            at_most("The secret", value.len(), SECRET_BYTES, "bytes")?;
            if value.is_empty() || kind != SecretKind::Key && value.contains(char::is_control) {
                return Code::BadArgument.refuse(
                    "The secret is empty, or is more than one line of text.",
                    "Give it on standard input, on one line.",
                );
            }
        }
        let (rack, name) =
            (self.0.rack.clone(), SecretName { host, kind, user: user.unwrap_or_default().trim().into() });
        self.call_as(person, Role::Admin, move |gate, _, person| {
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

    /// Checks a limit to hosts. A plain name that matches nothing is a slip; a glob or tag may be for later.
    pub(super) fn selectors(&self, selectors: Vec<String>) -> Result<Vec<String>> {
        let config = self.config();
        let is_slip = |selector: &&String| {
            !selector.contains(['*', '?', ':'])
                && !config.hosts.values().any(|host| selects(std::slice::from_ref(selector), host))
        };
        match selectors.iter().find(is_slip) {
            Some(slip) => Code::NotFound.refuse(
                format!("There is no host {}.", quoted(slip)),
                "Give names from the config, globs, or tag:NAME.",
            ),
            None if selectors.is_empty() => Ok(vec!["*".into()]),
            None => Ok(selectors),
        }
    }
}
