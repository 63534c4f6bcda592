//! One `[hosts.NAME]` table.

use std::time::Duration;

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::endpoint::{Endpoint, FlowControl, Parity};
use super::source::{Problem, Source, unknown};
use crate::dialect::Profiles;
use crate::dialect::risk::Risk;
use crate::text::{check_name, quoted};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HostConfig {
    pub name: String,
    pub description: Option<String>,
    pub endpoint: Endpoint,
    /// `None` is `auto`.
    pub profile: Option<String>,
    /// `None` leaves it to the profile.
    pub encoding: Option<&'static Encoding>,
    pub user: Option<String>,
    pub agent_user: Option<String>,
    pub fallback_user: Option<String>,
    pub tags: Vec<String>,
    pub agent_access: AgentAccess,
    pub approval: Approval,
    pub protected: bool,
    pub mask_secrets: bool,
    /// `None` paces a paste by the device's echo.
    pub paste: Option<PastePace>,
    pub idle_timeout: Duration,
    pub max_time: Duration,
    pub power: Option<PowerRelay>,
    pub reset: Option<ResetRelay>,
}

impl HostConfig {
    /// The GPIO lines of its relays.
    pub fn lines(&self) -> impl Iterator<Item = u32> {
        self.power.iter().flat_map(|relay| relay.gpio.iter()).chain(self.reset.map(|relay| relay.gpio))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AgentAccess {
    /// Agents may read, and may ask to act.
    Gated,
    /// Agents may only read.
    Watch,
    /// Agents cannot tell that the host exists.
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Approval {
    Button,
    Any,
    ButtonForChanges,
}

impl Approval {
    pub fn needs_button(self, risk: Risk) -> bool {
        self == Self::Button || (self == Self::ButtonForChanges && risk > Risk::Low)
    }
}

/// The level that energises a relay's coil.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Active {
    High,
    Low,
}

/// The contact that carries the load.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wiring {
    NormallyClosed,
    NormallyOpen,
}

/// `active` and `wiring` have no default: a wrong guess at either would cut the power at start-up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PowerRelay {
    pub gpio: super::Lines,
    pub active: Active,
    pub wiring: Wiring,
    /// Long enough for a power supply's capacitors to drain.
    #[serde(default = "number::<5000>")]
    pub min_off_ms: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResetRelay {
    pub gpio: u32,
    pub active: Active,
    #[serde(default = "number::<200>")]
    pub pulse_ms: u32,
}

/// Fixed pauses in a paste, after each byte and each line.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PastePace {
    pub char_ms: u32,
    pub line_ms: u32,
}

fn number<const N: u32>() -> u32 {
    N
}

/// The table as written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct HostTable {
    pub serial: Option<String>,
    pub rfc2217: Option<String>,
    pub ssh: Option<String>,
    pub telnet: Option<String>,
    pub command: Option<Vec<String>>,
    pub host_key: Option<String>,
    pub legacy_algorithms: Option<bool>,
    pub ssh_agent: Option<String>,
    pub baud: Option<u32>,
    pub data_bits: Option<u8>,
    pub parity: Option<Parity>,
    pub stop_bits: Option<u8>,
    pub flow_control: Option<FlowControl>,
    description: Option<String>,
    profile: Option<String>,
    encoding: Option<String>,
    user: Option<String>,
    agent_user: Option<String>,
    fallback_user: Option<String>,
    #[serde(default)]
    tags: Vec<String>,
    agent_access: Option<AgentAccess>,
    approval: Option<Approval>,
    #[serde(default)]
    protected: bool,
    mask_secrets: Option<bool>,
    paste: Option<PastePace>,
    idle_timeout_s: Option<u32>,
    max_time_s: Option<u32>,
    power: Option<PowerRelay>,
    reset: Option<ResetRelay>,
}

/// Checks the keys of one host.
pub(super) struct HostCheck<'a> {
    pub source: &'a Source,
    pub name: &'a str,
    pub profiles: &'a Profiles,
    pub usual_approval: Approval,
}

impl HostCheck<'_> {
    pub fn run(&self, table: HostTable) -> Result<HostConfig, Problem> {
        check_name("a host", self.name).map_err(|refusal| self.at("", refusal.to_string()))?;
        let seconds = |key, value: Option<u32>, default| {
            self.within(key, value.unwrap_or(default), 1, 86_400).map(|s| Duration::from_secs(s.into()))
        };
        if let Some(paste) = table.paste {
            self.within("paste.char_ms", paste.char_ms, 0, 1000)?;
            self.within("paste.line_ms", paste.line_ms, 0, 60_000)?;
        }
        if let Some(power) = table.power {
            self.within("power.min_off_ms", power.min_off_ms, 10, 60_000)?;
        }
        if let Some(reset) = table.reset {
            self.within("reset.pulse_ms", reset.pulse_ms, 1, 60_000)?;
        }
        Ok(HostConfig {
            name: self.name.to_owned(),
            endpoint: self.endpoint(&table)?,
            profile: self.profile(table.profile)?,
            encoding: table.encoding.map(|label| self.encoding(&label)).transpose()?,
            user: self.account("user", table.user)?,
            agent_user: self.account("agent_user", table.agent_user)?,
            fallback_user: self.account("fallback_user", table.fallback_user)?,
            description: table.description,
            tags: table.tags.iter().map(|tag| tag.trim().to_owned()).collect(),
            agent_access: table.agent_access.unwrap_or(match table.command {
                // A program runs on the box itself, inside the gate.
                Some(_) => AgentAccess::None,
                None => AgentAccess::Gated,
            }),
            approval: table.approval.unwrap_or(self.usual_approval),
            protected: table.protected,
            paste: table.paste,
            mask_secrets: table.mask_secrets.unwrap_or(true),
            idle_timeout: seconds("idle_timeout_s", table.idle_timeout_s, 120)?,
            max_time: seconds("max_time_s", table.max_time_s, 3600)?,
            power: table.power,
            reset: table.reset,
        })
    }

    fn profile(&self, name: Option<String>) -> Result<Option<String>, Problem> {
        match name.map(|name| name.trim().to_lowercase()).filter(|name| name != "auto") {
            Some(name) if self.profiles.get(&name).is_none() => {
                let names = self.profiles.all().map(|profile| profile.name.as_str());
                Err(self.at("profile", unknown("profile", &name, names.chain(["auto"]).collect())))
            }
            name => Ok(name),
        }
    }

    fn encoding(&self, label: &str) -> Result<&'static Encoding, Problem> {
        match Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(encoding) if encoding.output_encoding() == encoding => Ok(encoding),
            Some(_) => Err(self.at("encoding", "a console cannot use UTF-16. Try \"utf-8\".")),
            None => {
                let usual = vec!["utf-8", "shift_jis", "euc-jp", "gbk", "big5", "euc-kr", "windows-1252"];
                Err(self.at("encoding", unknown("encoding", label, usual)))
            }
        }
    }

    /// An account's name is typed on the device, so it must be one line.
    fn account(&self, key: &str, name: Option<String>) -> Result<Option<String>, Problem> {
        match name.as_deref().map(str::trim) {
            Some(name) if name.is_empty() || name.contains(char::is_control) => {
                Err(self
                    .at(key, format!("{} is not an account name. Correct or remove `{key}`.", quoted(name))))
            }
            name => Ok(name.map(str::to_owned)),
        }
    }

    pub fn within<T: PartialOrd + std::fmt::Display>(
        &self,
        key: &str,
        value: T,
        min: T,
        max: T,
    ) -> Result<T, Problem> {
        if value < min || value > max {
            return Err(self.at(key, format!("`{key}` cannot be {value}. Use {min} to {max}.")));
        }
        Ok(value)
    }

    pub fn at(&self, key: &str, message: impl Into<String>) -> Problem {
        self.source.at(&["hosts", self.name].into_iter().chain(key.split('.')).collect::<Vec<_>>(), message)
    }
}
