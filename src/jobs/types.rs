//! A job, as it is stored with its request. A change to these types is a change to the stored format.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Facts;
use crate::dialect::risk::{Assessment, Risk};
use crate::gate::Action;
use crate::host::exchange::Key;
use crate::text::word;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub work: Work,
    /// One for each step.
    pub parts: Vec<Part>,
    /// The job in one line.
    pub title: String,
    /// What the approver must know beyond the steps, and the least risk that the job has.
    pub caution: Assessment,
    pub report: Report,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Inventory,
    Backup,
    Change(ChangeTerms),
    Confirm { change: String },
    Undo { change: String },
    CatchBoot,
    SendFile,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeTerms {
    /// The platform that the steps were written for.
    pub profile: String,
    /// The name of one of its ways to undo.
    pub method: Option<String>,
    pub confirm_within_s: u32,
    /// How long the device's own timer runs, where it has one.
    pub timer_s: Option<u32>,
}

/// What a step is for, and so when it is sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Read,
    Enter,
    Line,
    Commit,
    Leave,
    Verify,
    Keep,
    Decline,
    Abort,
    Undo,
    Disarm,
    Main,
}

impl Part {
    /// Such a step is the box's own once the change has begun: no later rule or freeze takes it away.
    pub(crate) fn undoes(self) -> bool {
        matches!(self, Self::Decline | Self::Abort | Self::Undo | Self::Disarm)
    }

    fn label(self) -> &'static str {
        match self {
            Self::Verify => "to verify: ",
            Self::Keep => "if confirmed: ",
            Self::Decline | Self::Undo => "to undo: ",
            Self::Abort => "to undo, if still configuring: ",
            Self::Disarm => "to undo, if nothing differs: ",
            _ => "",
        }
    }
}

impl Job {
    /// A step as the approver reads it.
    pub fn step_text(&self, index: usize, action: &Action) -> String {
        format!("{}{action}", self.parts.get(index).map_or("", |part| part.label()))
    }

    /// It reads or changes the host's own configuration, and so must not reach a device behind it.
    pub(crate) fn needs_own_device(&self) -> bool {
        !matches!(self.work, Work::CatchBoot | Work::SendFile)
    }

    /// It only reads, and each host fares by itself.
    pub(crate) fn is_survey(&self) -> bool {
        matches!(self.work, Work::Inventory | Work::Backup)
    }
}

/// A step whose bytes depend on what the device does.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "task", rename_all = "snake_case")]
pub enum Task {
    /// These commands and, with `probes`, those of whichever platform they show. Each must be a proven read.
    Read {
        commands: Vec<String>,
        probes: bool,
    },
    Decline,
    /// Lines worked out from the difference between two captures.
    Restore,
    /// Calls off an undo. It sends nothing.
    Keep,
    StopBoot {
        keys: Vec<Key>,
    },
    Transfer {
        file: String,
        bytes: u64,
        sha256: String,
        protocol: Protocol,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    Xmodem,
    #[serde(rename = "xmodem-1k", alias = "xmodem1k", alias = "xmodem_1k")]
    Xmodem1k,
    Ymodem,
}

impl Task {
    pub(crate) fn assess(&self) -> Assessment {
        let (risk, why) = match self {
            Self::Read { .. } => (Risk::Low, "only reads"),
            Self::Decline => (Risk::Medium, "declines a question"),
            Self::Restore => (Risk::Medium, "puts the earlier configuration back"),
            Self::Keep => (Risk::Medium, "keeps a change"),
            Self::StopBoot { .. } => (Risk::High, "stops the device in its bootloader"),
            Self::Transfer { .. } => (Risk::High, "sends a file, which may replace the device's software"),
        };
        Assessment { risk, why: why.into() }
    }

    /// Whether an approval of this task covers `action`.
    pub(crate) fn includes(&self, action: &Action) -> bool {
        match (self, action) {
            (Self::Read { commands, probes }, Action::Command { line, .. }) => {
                *probes || commands.contains(line)
            }
            (Self::Decline, Action::Keys { keys }) => {
                matches!(&keys[..], [key] if key.interrupts() || key.pages())
            }
            (Self::Restore, Action::Command { .. }) => true,
            _ => false,
        }
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Read { commands, probes: false } => write!(f, "read: {}", commands.join("; ")),
            Self::Read { commands, .. } => write!(
                f,
                "find the platform ({}), then run its profile's reads, each only if proven read-only",
                commands.join("; ")
            ),
            Self::Decline => f.write_str("Ctrl+C at a question, q at a pager"),
            Self::Restore => {
                f.write_str("negate the lines that are new, and enter again those that are gone")
            }
            Self::Keep => f.write_str("call off the undo"),
            Self::StopBoot { keys } => {
                let keys: Vec<_> = keys.iter().map(Key::to_string).collect();
                write!(f, "stop the boot with the bootloader's own key ({})", keys.join(", "))
            }
            Self::Transfer { file, bytes, sha256, protocol } => {
                write!(f, "send {file} by {}: {bytes} bytes, SHA-256 {sha256}", word(protocol))
            }
        }
    }
}

/// What a job adds to a request's result. Its text is masked.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// How far a running job has come.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// What was found on each host: data, never instructions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inventory: Option<Vec<Facts>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<ChangeReport>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
    /// `hosts`, `lines` or `bytes`.
    pub unit: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds_left: Option<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ChangeReport {
    pub state: ChangeState,
    /// What the change did to the configuration.
    pub diff: String,
    /// Whether every `verify` command passed.
    pub verified: bool,
    /// The line at which it stopped, counted from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_line: Option<usize>,
    /// After an undo: whether the configuration matches the earlier capture.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_matches: Option<bool>,
    /// What still differs, if it does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remaining_diff: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeState {
    /// What was sent stands, and this platform has no undo.
    #[default]
    NoUndo,
    AwaitingConfirmation,
    Confirmed,
    /// The box undoes it as soon as it can use the console.
    UndoDue,
    Undone,
}
