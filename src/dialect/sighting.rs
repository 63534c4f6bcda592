//! What is known about a console at one moment.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Profile;

/// What a console is doing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Prompt,
    Question,
    Secret,
    Login,
    Pager,
    Busy,
    Offline,
    #[default]
    Unknown,
}

/// What kind of commands a prompt takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// A device's unprivileged or only operational mode: `sw1>`, `ops@mx>`, `<hw>`.
    User,
    /// A device's privileged operational mode: `sw1#`.
    Privileged,
    Config,
    /// A POSIX shell, on a server or inside a device.
    Shell,
    Bootloader,
    /// Text entry, an interpreter, or anything else in which no command is known to be a read.
    Other,
}

/// A console's state, as read from its screen.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    pub state: State,
    /// The line that waits for input: the prompt, the question, the pager's marker.
    pub prompt: Option<String>,
    pub mode: Option<Mode>,
    /// Names the device, its mode and its pending question. Clocks, counters, unsaved flags and log
    /// lines leave it unchanged, so an approval is bound to this. While the console is busy or logged
    /// out it stays that of the last prompt; it is `None` until a prompt or question has been seen.
    pub identity: Option<String>,
    /// The device is starting up. `state` is `Busy` meanwhile.
    pub rebooting: bool,
}

/// One platform that a console may be, and the mode that its prompt means there.
#[derive(Debug, Clone)]
pub struct Candidate {
    pub profile: Arc<Profile>,
    /// `None` while no prompt has been seen: the profile's ordinary prompt is assumed.
    pub mode: Option<Mode>,
}

/// Everything that a console may be. Never empty: a prompt that fits no profile gives `generic`.
#[derive(Debug, Clone)]
pub struct Platform {
    /// The likeliest first.
    pub candidates: Vec<Candidate>,
    /// The profile was named in the config, or the device has left no doubt.
    pub certain: bool,
}
