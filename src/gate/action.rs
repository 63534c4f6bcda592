//! The things that can be done to a host.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::dialect::risk::{self, Assessment, Risk};
use crate::dialect::{Platform, Sighting, State};
use crate::host::exchange::Key;
use crate::host::transport::Control;
use crate::jobs::Task;
use crate::limits::{self, at_most};
use crate::text::{visible, word};
use crate::{Code, Result};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Action {
    Command {
        line: String,
        expect: Option<String>,
    },
    Keys {
        keys: Vec<Key>,
    },
    Power {
        action: PowerAction,
    },
    LogIn,
    /// Sets the line's rate until it is next opened. `None` finds the rate.
    Baud {
        rate: Option<u32>,
    },
    /// A person's leave to type on a protected host. It sends nothing.
    Attach,
    /// Asks a person to take the console for a while. It sends nothing.
    AskHuman,
    /// A step of a job, which carries it out.
    Task(Task),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PowerAction {
    On,
    Off,
    Cycle,
    Reset,
}

impl Action {
    pub fn command(line: String, expect: Option<String>) -> Result<Self> {
        at_most("The command", line.len(), limits::COMMAND_BYTES, "bytes")?;
        if let Some(c) = line.chars().find(|&c| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}')) {
            return Code::BadArgument.refuse(
                format!("The command holds the control character {}.", visible(&c.to_string())),
                "Give one line with no line ending. Use send_keys for special keys, and request_command_execution for several lines.",
            );
        }
        if line.trim().is_empty() {
            return Code::BadArgument
                .refuse("The command is empty.", "To press Enter, use send_keys with [\"Enter\"].");
        }
        expect.as_deref().map(|expect| limits::pattern("expect", expect)).transpose()?;
        Ok(Self::Command { line, expect })
    }

    /// With no `rate`, it is detected.
    pub fn baud(rate: Option<u32>) -> Result<Self> {
        Ok(Self::Baud { rate: rate.map(Control::check_baud).transpose()? })
    }

    pub fn keys(names: &[String]) -> Result<Self> {
        at_most("`keys`", names.len(), limits::KEYS, "entries")?;
        at_most("`keys`", names.iter().map(String::len).sum(), limits::COMMAND_BYTES, "bytes")?;
        if names.is_empty() {
            return Code::BadArgument
                .refuse("`keys` is empty.", "Give keys such as [\"y\", \"Enter\"] or [\"Ctrl+C\"].");
        }
        let parse = |name: &String| {
            Key::parse(name).map_err(|why| Code::BadArgument.because(why, "Nothing was sent."))
        };
        Ok(Self::Keys { keys: names.iter().map(parse).collect::<Result<_>>()? })
    }

    pub(crate) fn uses_console(&self) -> bool {
        !matches!(self, Self::Power { .. } | Self::Attach | Self::AskHuman | Self::Task(Task::Keep))
    }

    pub(crate) fn interrupts(&self) -> bool {
        matches!(self, Self::Keys { keys } if keys.iter().all(Key::interrupts))
    }

    /// One key at a time: a second might land on whatever follows the pager.
    pub(crate) fn pages(&self, sighting: &Sighting) -> bool {
        let Self::Keys { keys } = self else { return false };
        sighting.state == State::Pager && matches!(&keys[..], [key] if key.pages())
    }

    pub(crate) fn assess(&self, sighting: &Sighting, platform: &Platform) -> Assessment {
        let (risk, why) = match self {
            Self::Command { line, .. } => return risk::assess(platform, line),
            Self::Keys { .. } if self.pages(sighting) => (Risk::Low, "only moves or leaves the pager"),
            Self::Keys { .. } if sighting.state == State::Question => {
                (Risk::High, "answers the device's question")
            }
            Self::Keys { .. } => (Risk::High, "raw keys can do anything that the console allows"),
            Self::Power { action: PowerAction::On } => (Risk::High, "switches the device on"),
            Self::Power { action: PowerAction::Off } => {
                (Risk::High, "cuts the device's power, and leaves it off")
            }
            Self::Power { action: PowerAction::Cycle } => {
                (Risk::High, "cuts the device's power, then restores it")
            }
            Self::Power { action: PowerAction::Reset } => (Risk::High, "resets the device"),
            Self::Attach => (Risk::High, "lets a person type anything on the console"),
            Self::AskHuman => (Risk::Low, "sends nothing, and waits for a person to take the console"),
            Self::Task(task) => return task.assess(),
            Self::LogIn => (Risk::Medium, "logs in with the stored account"),
            Self::Baud { .. } => {
                (Risk::High, "changes the line's speed, which the device may see as noise or a BREAK")
            }
        };
        Assessment { risk, why: why.into() }
    }

    /// Every way of writing this that a rule which denies or asks should catch.
    pub(crate) fn spellings(&self, platform: &Platform) -> Vec<String> {
        let typed = match self {
            Self::Command { line, .. } => line.clone(),
            Self::Keys { keys } => {
                String::from_utf8_lossy(&keys.iter().filter_map(Key::bytes).flatten().collect::<Vec<_>>())
                    .into()
            }
            _ => String::new(),
        };
        let lines = typed.split(['\r', '\n']).filter(|line| !line.is_empty());
        lines.flat_map(|line| risk::spellings(platform, line)).chain([self.to_string()]).collect()
    }
}

/// A command as it is typed. Any other action in words.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Command { line, .. } => f.write_str(line),
            Self::Keys { keys } => {
                write!(f, "keys {}", serde_json::Value::from_iter(keys.iter().map(Key::to_string)))
            }
            Self::Power { action } => write!(f, "power {}", word(action)),
            Self::Attach => f.write_str("take the console"),
            Self::AskHuman => f.write_str("ask a person to step in"),
            Self::Task(task) => task.fmt(f),
            Self::LogIn => f.write_str("log in"),
            Self::Baud { rate: Some(rate) } => write!(f, "baud {rate}"),
            Self::Baud { rate: None } => f.write_str("baud detect"),
        }
    }
}
