//! The config file: the one source of hosts and rules.

mod address;
mod edit;
mod endpoint;
mod file;
mod host;
mod jobs;
mod lines;
mod rule;
mod source;
mod template;
#[cfg(test)]
mod tests;
mod written;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

pub use address::Address;
pub use edit::{Edit, Keys};
pub use endpoint::{BAUD_RATES, Endpoint, FlowControl, Parity, Serial, Ssh, fingerprint};
pub use host::{Active, AgentAccess, Approval, HostConfig, PastePace, PowerRelay, ResetRelay, Wiring};
pub use jobs::{Schedule, Watch, Webhook, WebhookFormat};
pub use lines::Lines;
pub(crate) use rule::tag_of;
pub use rule::{Rule, Verdict, selects};
pub use source::Problem;
pub(crate) use source::Source;
pub use template::template;
pub use written::Written;
pub(crate) use written::{Revision, check_port};

use crate::dialect::Profiles;
use crate::text::counted;

pub const DEFAULT_PATH: &str = "/etc/portcullis/portcullis.toml";
pub const DEFAULT_STATE_DIR: &str = "/var/lib/portcullis";

/// A config that has passed every check.
#[derive(Debug, Clone)]
pub struct Config {
    pub path: PathBuf,
    pub state_dir: PathBuf,
    pub listen: Listen,
    pub panel: Panel,
    pub gpio: GpioConfig,
    pub gate: GateConfig,
    pub recordings: Recordings,
    pub hosts: BTreeMap<String, Arc<HostConfig>>,
    pub rules: Vec<Rule>,
    pub schedule: Option<Schedule>,
    pub watch: Vec<Watch>,
    pub webhooks: Vec<Webhook>,
    pub profiles: Arc<Profiles>,
    /// Things that are allowed but probably not meant.
    pub warnings: Vec<Problem>,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, Problem> {
        file::parse(&Source::read(path)?)
    }

    /// Checks `text` as if it were the file at `path`.
    pub fn parse(path: &Path, text: &str) -> Result<Self, Problem> {
        file::parse(&Source::new(path, text))
    }

    /// `2 hosts, 1 rule`.
    pub fn summary(&self) -> String {
        format!("{}, {}", counted(self.hosts.len(), "host"), counted(self.rules.len(), "rule"))
    }

    /// The state folder alone. It is found in a file with mistakes too, so that the daemon can still be
    /// reached after a bad reload.
    pub fn state_dir_of(path: &Path) -> Result<PathBuf, Problem> {
        let source = Source::read(path)?;
        match source.top_level_string("state_dir") {
            Some(dir) => Ok(source.resolve(&dir)),
            None => file::parse(&source).map(|config| config.state_dir),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listen {
    pub https: Option<SocketAddr>,
    pub http: Option<SocketAddr>,
    pub ssh: Option<SocketAddr>,
    /// More names or addresses by which clients reach the box.
    #[serde(default)]
    pub names: Vec<String>,
    /// The owner's certificate chain and key, in place of those that the box makes.
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl Listen {
    pub fn own_certificate(&self) -> Option<(&Path, &Path)> {
        self.certificate.as_deref().zip(self.key.as_deref())
    }
}

impl Default for Listen {
    fn default() -> Self {
        Self {
            https: Some(([0, 0, 0, 0], 8443).into()),
            http: Some(([127, 0, 0, 1], 8787).into()),
            ssh: Some(([0, 0, 0, 0], 2222).into()),
            names: Vec::new(),
            certificate: None,
            key: None,
        }
    }
}

/// GPIO line numbers of the front panel.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Panel {
    pub button: Option<u32>,
    pub deny_button: Option<u32>,
    pub led: Option<u32>,
    pub display: Option<Display>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Display {
    Ssd1306,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct GpioConfig {
    /// A path, name or label. By default the chip of the Pi's header.
    pub chip: Option<String>,
    /// Lines that exist only in the daemon, for the demo and for tests.
    pub simulated: bool,
    /// The least time between any two supplies being switched on. By default 500.
    pub stagger_ms: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct GateConfig {
    pub request_expiry_s: u32,
    pub terminal_idle_s: u32,
    /// For hosts that name none.
    pub approval: Option<Approval>,
}

impl Default for GateConfig {
    fn default() -> Self {
        Self { request_expiry_s: 600, terminal_idle_s: 600, approval: None }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Recordings {
    pub quota_mib: u32,
}

impl Recordings {
    pub fn quota_bytes(&self) -> u64 {
        u64::from(self.quota_mib) << 20
    }
}

impl Default for Recordings {
    fn default() -> Self {
        Self { quota_mib: 4096 }
    }
}
