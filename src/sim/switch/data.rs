//! The switch's commands, text and cabling, as its data files give them.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::sim::text::Facts;

pub(super) const STARTUP_CONFIG: &str = include_str!("startup-config.txt");

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Data {
    /// By mode, then by pattern.
    pub commands: BTreeMap<String, BTreeMap<String, Action>>,
    pub help: Facts,
    pub interfaces: BTreeMap<String, Numbers>,
    /// The order of an interface's settings, by first word.
    pub order: Vec<String>,
    pub on_by_default: Vec<String>,
    pub text: Facts,
    pub tables: BTreeMap<String, Table>,
    /// What is plugged into each port.
    pub cables: BTreeMap<String, Facts>,
    pub chatter: Vec<String>,
    /// What was logged before the start, each with how many minutes before.
    pub history: Vec<(i64, String)>,
}

impl Data {
    pub fn load() -> Result<Data, toml::de::Error> {
        let mut table: toml::Table = include_str!("commands.toml").parse()?;
        table.extend(include_str!("text.toml").parse::<toml::Table>()?);
        table.try_into()
    }

    /// Whether an interface is a socket on the switch, rather than one made by configuring it.
    pub fn is_port(&self, name: &str) -> bool {
        self.interfaces.iter().any(|(kind, numbers)| !numbers.slot.is_empty() && name.starts_with(kind))
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct Numbers {
    pub slot: String,
    pub range: String,
}

#[derive(Debug, Deserialize)]
pub(super) struct Table {
    pub over: Rows,
    #[serde(default)]
    pub head: String,
    pub row: String,
    #[serde(default)]
    pub foot: String,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Rows {
    Interfaces,
    Ports,
    /// Ports with a live link.
    Links,
    /// Live links whose far end announces itself.
    Neighbors,
    Vlans,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Action {
    Text(String),
    Table(String),
    Running,
    Startup,
    Logging,
    History,
    Mode(String),
    Exit,
    End,
    Length,
    Ping,
    Save,
    Copy,
    Reload,
    CancelReload,
    RevertLater,
    RevertNow,
    Confirm,
    Nothing,
    /// A setting that replaces the one that begins with these words.
    Set(String),
    /// A setting that stands beside others like it.
    Add,
    /// A user, whose secret is stored hashed.
    User,
    /// Opens a section of the configuration, in this mode.
    Enter(String),
}
