//! A person who has shown who they are.

use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::User;
use crate::config::{HostConfig, selects};
use crate::store::audit::Entry;
use crate::text::word;
use crate::{Code, Result};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Watches consoles, and reads history.
    Viewer,
    /// Also types, switches power, and decides on agents' requests.
    Operator,
    /// Also manages agents, users, secrets and the config.
    Admin,
}

/// Where a sign-in comes from.
#[derive(Debug, Clone, Copy)]
pub struct Origin {
    via: &'static str,
    pub(crate) address: IpAddr,
}

impl Origin {
    pub fn ssh(peer: SocketAddr) -> Self {
        Self { via: "ssh", address: peer.ip().to_canonical() }
    }

    pub fn web(peer: SocketAddr) -> Self {
        Self { via: "web", ..Self::ssh(peer) }
    }

    pub(crate) fn added_to(self, entry: Entry) -> Entry {
        entry.with("via", self.via).with("from", self.address)
    }
}

/// It has no rights left once `ended` has resolved.
#[derive(Debug, Clone)]
pub struct Person {
    name: String,
    role: Role,
    hosts: Vec<String>,
    via: &'static str,
    ended: CancellationToken,
}

impl Person {
    /// Whoever can open the control socket or the state folder. The kernel has vouched for them.
    pub(crate) fn local(uid: u32) -> Self {
        let accounts = std::fs::read_to_string("/etc/passwd").unwrap_or_default();
        let number = uid.to_string();
        let account = accounts.lines().find(|line| line.split(':').nth(2) == Some(&number));
        let name = account.and_then(|line| line.split(':').next()).unwrap_or(&number);
        // No user of the box can have an `@` in their name, so neither can pass for the other.
        Self {
            name: format!("{name}@local"),
            role: Role::Admin,
            hosts: vec!["*".into()],
            via: "cli",
            ended: CancellationToken::new(),
        }
    }

    pub(crate) fn signed_in(user: &User, origin: Origin) -> Self {
        let User { name, role, hosts, ended, .. } = user.clone();
        Self { name, role, hosts, via: origin.via, ended }
    }

    /// Resolves when the user is removed, their rights change, or a credential of theirs is taken away.
    /// Whatever streams to this person must stop then.
    pub fn ended(&self) -> impl Future<Output = ()> + Send + use<> {
        self.ended.clone().cancelled_owned()
    }

    pub fn still_valid(&self) -> Result<()> {
        if !self.ended.is_cancelled() {
            return Ok(());
        }
        Code::Unauthenticated.refuse("Your account has been changed or removed.", "Sign in again.")
    }

    /// Names, globs or `tag:NAME`.
    pub fn hosts(&self) -> &[String] {
        &self.hosts
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn role(&self) -> Role {
        self.role
    }

    /// The way in, for the audit log.
    pub fn via(&self) -> &'static str {
        self.via
    }

    pub fn is_local(&self) -> bool {
        self.via == "cli"
    }

    pub(crate) fn actor(&self) -> String {
        format!("user:{}", self.name)
    }

    pub(crate) fn sees(&self, host: &HostConfig) -> bool {
        !self.ended.is_cancelled() && selects(&self.hosts, host)
    }

    pub fn sees_everything(&self) -> bool {
        !self.ended.is_cancelled() && self.hosts.iter().any(|selector| selector == "*")
    }

    /// For an act that bears on every host.
    pub fn must_be_everywhere(&self, role: Role) -> Result<()> {
        self.must_be(role)?;
        if self.sees_everything() {
            return Ok(());
        }
        Code::Forbidden.refuse(
            "This bears on every host, and you are limited to some.",
            "Ask an admin of the whole box.",
        )
    }

    pub fn must_be(&self, role: Role) -> Result<()> {
        self.still_valid()?;
        if self.role >= role {
            return Ok(());
        }
        Code::Forbidden.refuse(
            format!(
                "This needs the role {}, and {} has the role {}.",
                word(&role),
                self.name,
                word(&self.role)
            ),
            "Ask an admin of this box.",
        )
    }
}
