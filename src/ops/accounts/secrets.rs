//! The secrets with which the box logs in on devices.

use crate::host::transport::is_private_key;
use crate::identity::{Person, Role, SecretKind, SecretName};
use crate::limits::{SECRET_BYTES, at_most};
use crate::ops::Core;
use crate::{Code, Result};

impl Core {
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
