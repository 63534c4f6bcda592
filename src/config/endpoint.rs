//! Where a host's console is: the keys `serial`, `rfc2217`, `ssh`, `telnet` and `command`, and theirs.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Address;
use super::host::{HostCheck, HostConfig, HostTable};
use super::source::Problem;
use crate::text::quoted;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Endpoint {
    Serial(Serial),
    /// A serial port on another console server.
    Rfc2217(Serial<Address>),
    Ssh(Ssh),
    Telnet(Address),
    /// A program and its arguments.
    Command(Vec<String>),
}

impl Endpoint {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Serial(_) | Self::Rfc2217(_) => "serial",
            Self::Ssh(_) => "ssh",
            Self::Telnet(_) => "telnet",
            Self::Command(_) => "command",
        }
    }

    /// The port, address or program.
    pub fn place(&self) -> String {
        match self {
            Self::Serial(serial) => serial.path.display().to_string(),
            Self::Rfc2217(Serial { path: address, .. })
            | Self::Ssh(Ssh { address, .. })
            | Self::Telnet(address) => address.to_string(),
            Self::Command(words) => {
                shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" "))
            }
        }
    }

    pub fn address(&self) -> Option<&Address> {
        match self {
            Self::Rfc2217(Serial { path: address, .. })
            | Self::Ssh(Ssh { address, .. })
            | Self::Telnet(address) => Some(address),
            Self::Serial(_) | Self::Command(_) => None,
        }
    }

    /// The device that a serial console's path leads to now.
    pub fn port(&self) -> Option<PathBuf> {
        match self {
            Self::Serial(serial) => Some(serial.real_path()),
            _ => None,
        }
    }

    pub fn ssh(&self) -> Option<&Ssh> {
        if let Self::Ssh(ssh) = self { Some(ssh) } else { None }
    }

    /// Whether each opening starts a new session, so that it is opened only on demand and can be many times.
    pub fn has_sessions(&self) -> bool {
        !matches!(self, Self::Serial(_) | Self::Rfc2217(_))
    }

    /// Whether this is known to lead to something outside the box. A port that is missing may yet be a PTY.
    pub fn is_real(&self) -> bool {
        match self {
            Self::Serial(serial) => {
                let path = serial.real_path();
                path.starts_with("/dev") && !path.starts_with("/dev/pts") && !path.starts_with("/dev/shm")
            }
            _ => self.address().is_some_and(|address| !address.is_loopback()),
        }
    }
}

impl HostConfig {
    /// Whether a line that was opened under `other` is what this config would open.
    pub fn has_line_of(&self, other: &Self) -> bool {
        let accounts = |host: &Self| [host.user.clone(), host.agent_user.clone(), host.fallback_user.clone()];
        self.endpoint == other.endpoint
            && (!self.endpoint.has_sessions() || accounts(self) == accounts(other))
    }
}

/// To a serial driver, a rate of 0 means to hang up.
pub const BAUD_RATES: RangeInclusive<u32> = 50..=12_000_000;

/// A serial port at `path`, and how its characters are framed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Serial<Path = PathBuf> {
    pub path: Path,
    pub baud: u32,
    pub data_bits: u8,
    pub parity: Parity,
    pub stop_bits: u8,
    pub flow_control: FlowControl,
}

impl Serial {
    /// The device that the path leads to now.
    pub fn real_path(&self) -> PathBuf {
        self.path.canonicalize().unwrap_or_else(|_| self.path.clone())
    }

    pub fn is_pty(&self) -> bool {
        self.real_path().starts_with(Path::new("/dev/pts"))
    }
}

impl<Path> Serial<Path> {
    /// One character's time on the wire at `baud`, start and stop bits included.
    pub fn character_time(&self, baud: u32) -> Duration {
        let bits = 1 + self.data_bits + u8::from(self.parity != Parity::None) + self.stop_bits;
        Duration::from_secs(bits.into()) / baud.max(1)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Parity {
    #[default]
    None,
    Even,
    Odd,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FlowControl {
    #[default]
    None,
    /// XON and XOFF.
    Software,
    /// RTS and CTS.
    Hardware,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ssh {
    pub address: Address,
    /// `SHA256:` and unpadded Base64. Without it, a person confirms the key at first contact.
    pub host_key: Option<String>,
    pub legacy_algorithms: bool,
    /// The socket of an ssh-agent.
    pub agent: Option<PathBuf>,
}

/// Finds the fingerprint in `text`, which may be a whole line of `ssh-keygen -l`. An error is whole sentences.
pub fn fingerprint(text: &str) -> Result<String, String> {
    let digest = |word: &str| {
        let (_, digest) = word.split_once(':').filter(|(hash, _)| hash.eq_ignore_ascii_case("SHA256"))?;
        let digest = digest.trim_end_matches('=');
        let is_base64 = digest.bytes().all(|b| b.is_ascii_alphanumeric() || b"+/".contains(&b));
        (digest.len() == 43 && is_base64).then(|| format!("SHA256:{digest}"))
    };
    text.split_whitespace().find_map(digest).ok_or_else(|| {
        format!(
            "{} is not a key's fingerprint. Give `SHA256:` and 43 characters, as `ssh-keygen -l` prints them.",
            quoted(text)
        )
    })
}

impl HostCheck<'_> {
    pub(super) fn endpoint(&self, table: &HostTable) -> Result<Endpoint, Problem> {
        let kind = self.kind(table)?;
        let address = |text: &Option<String>, port| {
            Address::parse(text.as_deref().unwrap_or_default(), port).map_err(|why| self.at(kind, why))
        };
        Ok(match kind {
            "rfc2217" => Endpoint::Rfc2217(self.serial(table, address(&table.rfc2217, None)?)?),
            "telnet" => Endpoint::Telnet(address(&table.telnet, Some(Address::TELNET_PORT))?),
            "ssh" => Endpoint::Ssh(Ssh {
                address: address(&table.ssh, Some(Address::SSH_PORT))?,
                host_key: (table.host_key.as_deref().map(fingerprint).transpose())
                    .map_err(|why| self.at("host_key", why))?,
                legacy_algorithms: table.legacy_algorithms.unwrap_or_default(),
                agent: table.ssh_agent.as_deref().map(|path| self.source.resolve(path)),
            }),
            "command" => Endpoint::Command(self.program(table.command.clone().unwrap_or_default())?),
            _ => {
                let path = self.source.resolve(table.serial.as_deref().unwrap_or_default());
                Endpoint::Serial(self.serial(table, path)?)
            }
        })
    }

    /// The one key that says where the console is, once no key of another kind of host stands beside it.
    fn kind(&self, table: &HostTable) -> Result<&'static str, Problem> {
        let kinds = [
            ("serial", table.serial.as_deref().is_some_and(|path| !path.trim().is_empty())),
            ("rfc2217", table.rfc2217.is_some()),
            ("ssh", table.ssh.is_some()),
            ("telnet", table.telnet.is_some()),
            ("command", table.command.is_some()),
        ];
        let mut given = kinds.into_iter().filter_map(|(key, given)| given.then_some(key));
        let (name, Some(kind)) = (self.name, given.next()) else {
            let add = "Add `serial = \"/dev/...\"`, or `ssh`, `telnet`, `rfc2217` or `command`.";
            return Err(self.at("serial", format!("host `{}` has no console. {add}", self.name)));
        };
        if let Some(other) = given.next() {
            return Err(self.at(other, format!("host `{name}` has both `{kind}` and `{other}`. Keep one.")));
        }
        let (ports, ssh) = (&["serial", "rfc2217"][..], &["ssh"][..]);
        let keys = [
            ("baud", table.baud.is_some(), ports),
            ("data_bits", table.data_bits.is_some(), ports),
            ("parity", table.parity.is_some(), ports),
            ("stop_bits", table.stop_bits.is_some(), ports),
            ("flow_control", table.flow_control.is_some(), ports),
            ("host_key", table.host_key.is_some(), ssh),
            ("legacy_algorithms", table.legacy_algorithms.is_some(), ssh),
            ("ssh_agent", table.ssh_agent.is_some(), ssh),
        ];
        match keys.into_iter().find(|(_, given, fits)| *given && !fits.contains(&kind)) {
            Some((key, _, fits)) => {
                let fits = fits.join("` or `");
                Err(self
                    .at(key, format!("`{key}` goes with `{fits}`, and `{name}` has `{kind}`. Remove it.")))
            }
            None => Ok(kind),
        }
    }

    fn serial<Path>(&self, table: &HostTable, path: Path) -> Result<Serial<Path>, Problem> {
        Ok(Serial {
            path,
            baud: self.within("baud", table.baud.unwrap_or(9600), *BAUD_RATES.start(), *BAUD_RATES.end())?,
            data_bits: self.within("data_bits", table.data_bits.unwrap_or(8), 5, 8)?,
            parity: table.parity.unwrap_or_default(),
            stop_bits: self.within("stop_bits", table.stop_bits.unwrap_or(1), 1, 2)?,
            flow_control: table.flow_control.unwrap_or_default(),
        })
    }

    fn program(&self, mut words: Vec<String>) -> Result<Vec<String>, Problem> {
        match words.first_mut().filter(|program| !program.trim().is_empty()) {
            Some(path) if path.contains('/') => *path = self.source.resolve(path).display().to_string(),
            Some(_) => {}
            None => return Err(self.at("command", "`command` names no program. Write it like [\"vtysh\"].")),
        }
        Ok(words)
    }
}

#[cfg(test)]
mod tests;
