//! A person at a console: any number may watch, and one at a time may type.

mod keyboard;
mod tenure;
#[cfg(test)]
mod tests;
mod viewer;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use keyboard::Keyboard;
use tenure::Tenure;
pub use viewer::Viewer;

use super::Core;
use crate::host::{Console, split_console_name};
use crate::identity::{Person, Role};
use crate::{Code, Result};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AttachMode {
    Watch,
    /// Type, unless someone holds the console, a request is running on it, or the role may only watch.
    #[default]
    IfFree,
    /// Type, and stop whoever is in the way.
    Take,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum StartAt {
    /// The last few screens.
    #[default]
    Recent,
    Live,
    /// The `next` of the last output that was shown. Offsets outlast the daemon.
    Offset(u64),
}

#[derive(Debug, Clone, Copy)]
pub struct AttachOptions {
    pub mode: AttachMode,
    pub start: StartAt,
    /// For programs: live output is the device's own bytes, and input is not converted. Otherwise both are
    /// UTF-8, and output is made safe for a terminal.
    pub raw: bool,
    /// Columns and rows, which the console takes on whenever this attachment holds it.
    pub size: Option<(u16, u16)>,
    /// A viewer that falls more bytes behind than this gets a gap.
    pub max_lag: u64,
}

impl Default for AttachOptions {
    fn default() -> Self {
        Self { mode: AttachMode::IfFree, start: StartAt::Recent, raw: false, size: None, max_lag: 32 << 20 }
    }
}

/// The halves can go to separate tasks. Dropping either ends the attachment.
pub struct Attachment {
    /// The console's name, with the host as the config spells it.
    pub host: String,
    pub viewer: Viewer,
    pub keyboard: Keyboard,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ConsoleEvent {
    /// `next` is the cursor to start at in order to go on from here. It is not a count of `bytes`.
    Output {
        bytes: Vec<u8>,
        next: u64,
    },
    /// Output was skipped. What follows is a fresh screen: reset the terminal's modes and start a new line.
    Gap {
        lost: u64,
    },
    /// Comes first, and again whenever any of it changes.
    Presence(Presence),
    /// Comes only after `Offline`.
    Online,
    Offline {
        why: String,
    },
    /// Comes last.
    Ended(Ending),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Presence {
    pub you: Standing,
    /// The person who holds the console.
    pub holder: Option<String>,
    /// The agent that is running something on it, or has a terminal on it.
    pub agent: Option<String>,
    /// The consoles that agents' terminals have beside this one. Each can be attached to by its name.
    pub terminals: Vec<String>,
    /// An agent waits for a person to step in.
    pub plea: Option<Plea>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Plea {
    pub agent: String,
    /// The agent's own words.
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Watching,
    /// The host is protected, and the button is armed to give this attachment the console.
    AwaitingButton,
    Typing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    #[error("you have left the console")]
    Left,
    #[error("your access to this box has ended")]
    Revoked,
    #[error("the host was removed, rewired or protected; attach again")]
    Reconfigured,
    #[error("the agent has closed this terminal")]
    Closed,
    #[error("the box is stopping; attach again when it is back")]
    Stopping,
}

impl Core {
    /// `host` may also be `HOST~N`, the console of an agent's terminal.
    ///
    /// Returns without waiting for the button of a protected host: see [`Keyboard::settled`].
    pub async fn attach(&self, person: &Person, host: &str, options: AttachOptions) -> Result<Attachment> {
        if options.mode == AttachMode::Take {
            person.must_be(Role::Operator)?;
        }
        let (host, terminal) = split_console_name(host);
        let host = self.rack().host_for(&person.into(), host)?;
        let name = format!("{}{terminal}", host.config.name);
        let is_open =
            |console: &Arc<Console>| terminal.is_empty() || console.seat().borrow().claims.agent.is_some();
        let console = self.rack().console(&name).filter(is_open).ok_or_else(|| {
            Code::NotFound.because(
                format!("No agent has the terminal {name} now."),
                format!("`portcullis log {name}` shows what it printed."),
            )
        })?;
        let tenure = Tenure::begin(self, person, &host, console, options);
        let attachment = Attachment {
            host: name,
            viewer: Viewer::new(Arc::clone(&tenure), options),
            keyboard: Keyboard::new(Arc::clone(&tenure), options.raw),
        };
        drop(host);
        match options.mode {
            AttachMode::Take => tenure.take(true).await?,
            AttachMode::IfFree => drop(tenure.take(false).await),
            AttachMode::Watch => {}
        }
        Ok(attachment)
    }
}
