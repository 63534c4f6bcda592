//! Getting a device on the network ready for use: confirming its key, and testing it.

use std::sync::Arc;
use std::time::Instant;

use schemars::JsonSchema;
use serde::Serialize;

use crate::config::{Endpoint, HostConfig, Ssh, fingerprint};
use crate::host::Party;
use crate::host::transport::{Failure, HostKey, Phase};
use crate::identity::{Person, Role};
use crate::ops::{Core, blocking};
use crate::store::audit::Entry;
use crate::{Code, Result};

#[derive(Debug, Serialize, JsonSchema)]
pub struct HostTest {
    pub host: String,
    pub ok: bool,
    pub failed_phase: Option<Phase>,
    /// The cause and what to do, as a clause.
    pub problem: Option<String>,
    /// In order, up to the one that failed.
    pub phases: Vec<PhaseResult>,
    pub took_ms: u64,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PhaseResult {
    pub phase: Phase,
    pub ok: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct HostKeyInfo {
    pub host: String,
    pub address: String,
    /// The key that the device has now.
    #[serde(flatten)]
    pub key: HostKey,
    pub standing: KeyStanding,
    /// The fingerprint that the box expects.
    pub trusted: Option<String>,
    /// That is `host_key` in the config, and only an edit there changes it.
    pub pinned: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeyStanding {
    Trusted,
    Unconfirmed,
    Changed,
}

impl Core {
    /// Opens a session of its own for each account, and types nothing. A port is held open, so for one
    /// this tells how it stands.
    pub async fn test_host(&self, person: &Person, name: &str) -> Result<HostTest> {
        person.must_be(Role::Operator)?;
        let (host, began) = (self.rack().host_for(&person.into(), name)?, Instant::now());
        let entry = Entry::new("host.tested", person.actor()).on(&host.config.name);
        self.call_as(person, Role::Operator, move |gate, _, _| Ok(gate.store.witness(&entry))).await?;
        let (config, dialer) = (&host.config, &self.rack().dialer);
        let tried = async {
            if !config.endpoint.has_sessions() {
                return host.console.offline().map_or(Ok(()), |why| Err(Phase::Open.failed(why)));
            }
            dialer.try_out(config, Party::Person).await?;
            if config.agent_user.is_some() && config.user.is_some() && ssh_of(config).is_ok() {
                dialer.try_out(config, Party::Agent).await?;
            }
            Ok(())
        };
        let (failed_phase, problem) = tried.await.err().map(|Failure { phase, why }| (phase, why)).unzip();
        let all: &[Phase] = match config.endpoint {
            Endpoint::Ssh(_) => &[
                Phase::Resolve,
                Phase::Connect,
                Phase::Handshake,
                Phase::HostKey,
                Phase::Login,
                Phase::Shell,
            ],
            Endpoint::Telnet(_) => &[Phase::Resolve, Phase::Connect],
            _ => &[Phase::Open],
        };
        let reached = all.iter().filter(|&&phase| failed_phase.is_none_or(|failed| phase <= failed));
        Ok(HostTest {
            host: config.name.clone(),
            ok: failed_phase.is_none(),
            phases: reached.map(|&phase| PhaseResult { phase, ok: failed_phase != Some(phase) }).collect(),
            failed_phase,
            problem,
            took_ms: began.elapsed().as_millis() as u64,
        })
    }

    /// Asks the device for its key. No credential is sent.
    pub async fn host_key(&self, person: &Person, name: &str) -> Result<HostKeyInfo> {
        person.must_be(Role::Operator)?;
        self.key_of(&self.rack().config_for(&person.into(), name)?, None).await
    }

    /// Trusts the key with this fingerprint at the host's address, if the device has it. Only an admin
    /// replaces one.
    pub async fn confirm_host_key(&self, person: &Person, name: &str, given: &str) -> Result<HostKeyInfo> {
        person.must_be(Role::Operator)?;
        let host = self.rack().config_for(&person.into(), name)?;
        let given =
            fingerprint(given).map_err(|why| Code::BadArgument.because(why, "Nothing was confirmed."))?;
        let info = self.key_of(&host, Some(&given)).await?;
        if info.key.fingerprint != given {
            return Code::Conflict.refuse(
                format!(
                    "The device at {} has the key {}, and not that one.",
                    info.address, info.key.fingerprint
                ),
                "Check the address, and read the fingerprint again on the device's own console.",
            );
        }
        match info.standing {
            KeyStanding::Trusted => return Ok(info),
            KeyStanding::Changed if info.pinned => {
                let problem = format!("The config pins another key for {}.", host.name);
                return Code::Conflict.refuse(problem, "Correct `host_key` there.");
            }
            KeyStanding::Changed => person.must_be(Role::Admin)?,
            KeyStanding::Unconfirmed => {}
        }
        let entry =
            Entry::new("host_key.confirmed", person.actor()).on(&host.name).with("address", &info.address);
        let entry = entry.with("fingerprint", &given).with("replaces", &info.trusted);
        let (keys, address) = (self.rack().dialer.keys.clone(), ssh_of(&host)?.address.clone());
        let trusted = Some(given.clone());
        self.call_as(person, Role::Operator, move |gate, _, _| {
            keys.confirm(&mut gate.store, &entry, &address, given);
            Ok(())
        })
        .await?;
        Ok(HostKeyInfo { standing: KeyStanding::Trusted, trusted, ..info })
    }

    /// The box's own key, as a line for `authorized_keys`. It is made when it is first asked for.
    pub async fn public_key(&self, person: &Person) -> Result<String> {
        person.must_be(Role::Operator)?;
        let keys = self.rack().dialer.keys.clone();
        blocking(move || keys.own_public()).await
    }

    async fn key_of(&self, host: &Arc<HostConfig>, wanted: Option<&str>) -> Result<HostKeyInfo> {
        let (ssh, dialer) = (ssh_of(host)?, &self.rack().dialer);
        let trusted = dialer.keys.trusted(ssh);
        let key = dialer.host_key(ssh, wanted.or(trusted.as_deref())).await.map_err(|failure| {
            Code::Unavailable
                .because(format!("{} is offline: {}.", host.name, failure.why), "Then try again.")
        })?;
        let standing = match &trusted {
            None => KeyStanding::Unconfirmed,
            Some(trusted) if *trusted == key.fingerprint => KeyStanding::Trusted,
            Some(_) => KeyStanding::Changed,
        };
        let (address, pinned) = (ssh.address.to_string(), ssh.host_key.is_some());
        Ok(HostKeyInfo { host: host.name.clone(), address, key, standing, trusted, pinned })
    }
}

fn ssh_of(host: &HostConfig) -> Result<&Ssh> {
    host.endpoint.ssh().ok_or_else(|| {
        Code::BadArgument.because(format!("{} has no host key.", host.name), "Name an SSH host.")
    })
}
