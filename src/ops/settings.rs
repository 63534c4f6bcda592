//! An admin's changes to hosts, rules and agents.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Core, blocking};
use crate::config::{Edit, Written};
use crate::gate::{Amendment, Ask, Enrolled, Widening};
use crate::identity::{Agents, Person, Role};
use crate::limits::at_most;
use crate::{Code, Result};

const EDITS: usize = 256;

/// A change that is not made until the button is held.
#[derive(Debug, Serialize, JsonSchema)]
pub struct AwaitsButton {
    /// It is armed already.
    pub request_id: String,
    pub widens: Vec<Widening>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Edited {
    /// That of the file as it is now.
    pub version: String,
    pub warnings: Vec<String>,
    /// If present, nothing has changed yet.
    pub pending: Option<AwaitsButton>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct NewAgent {
    /// It is never shown again.
    pub token: String,
    /// If present, the token does not work yet.
    pub pending: Option<AwaitsButton>,
}

impl std::fmt::Display for AwaitsButton {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "It takes effect when the button on the box is held (request {}), as then:",
            self.request_id
        )?;
        self.widens.iter().try_for_each(|widening| write!(f, "\n  {widening}"))
    }
}

impl Core {
    pub async fn written_config(&self, person: &Person) -> Result<Written> {
        person.must_be_everywhere(Role::Admin)?;
        let config = self.config();
        blocking(move || Written::read(&config.path)).await
    }

    /// Makes all of `edits` or none, in the file and in the running daemon. With a `version` from
    /// [`Core::written_config`], a file that has changed since is refused.
    pub async fn edit_config(
        &self,
        person: &Person,
        version: Option<String>,
        edits: Vec<Edit>,
    ) -> Result<Edited> {
        person.must_be_everywhere(Role::Admin)?;
        at_most("The change", edits.len(), EDITS, "edits")?;
        let pending = self.amend(person, Amendment::Config { version, edits }).await?;
        Ok(Edited {
            version: self.written_config(person).await?.version,
            warnings: self.config().warnings.iter().map(|warning| warning.message.clone()).collect(),
            pending,
        })
    }

    /// Adds an agent. With no `hosts`, it may see them all.
    pub async fn add_agent(&self, person: &Person, name: &str, hosts: Vec<String>) -> Result<NewAgent> {
        person.must_be(Role::Admin)?;
        let (token, token_sha256) = Agents::new_token()?;
        let agent =
            Enrolled { name: name.trim().into(), hosts: self.hosts_to_give(person, hosts)?, token_sha256 };
        Ok(NewAgent { token, pending: self.amend(person, Amendment::Agent(agent)).await? })
    }

    /// Someone on the box itself could edit its files, so they need no button.
    async fn amend(&self, person: &Person, amendment: Amendment) -> Result<Option<AwaitsButton>> {
        let held = self.call_as(person, Role::Admin, |gate, now, person| {
            gate.amend(now, person.actor(), amendment, |_| person.is_local())
        });
        let Some(loosening) = held.await? else { return Ok(None) };
        if self.config().panel.button.is_none() || !person.sees_everything() {
            return Code::NeedsButton.refuse(
                format!("This needs the button, and you cannot ask for it here ({}).", loosening.why()),
                "Make the change on the box itself.",
            );
        }
        let widens = loosening.widens.clone();
        let ticket = self.submit_as(person, Ask::Loosen(loosening)).await?;
        Ok(Some(AwaitsButton { request_id: ticket.request().id.clone(), widens }))
    }
}
