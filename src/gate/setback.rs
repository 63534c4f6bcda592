//! What a caller is told about a step or a job that did not succeed.

use super::Status;
use crate::Refusal;
use crate::host::exchange::{End, Halt, Stop};

pub(super) const STALE: &str = "The console or its config changed after this was asked for, so it was not sent. Read the console, then ask again.";

#[derive(Debug, Clone)]
pub(crate) struct Setback {
    pub status: Status,
    /// What to do now.
    pub next: String,
    pub device_error: Option<String>,
}

impl Setback {
    pub fn new(status: Status, next: impl Into<String>) -> Self {
        Self { status, next: next.into(), device_error: None }
    }

    pub fn failed(next: impl Into<String>) -> Self {
        Self::new(Status::Failed, next)
    }

    pub fn stale() -> Self {
        Self::new(Status::Stale, STALE)
    }
}

impl From<Refusal> for Setback {
    fn from(refusal: Refusal) -> Self {
        Self::failed(refusal.to_string())
    }
}

impl From<End> for Setback {
    fn from(end: End) -> Self {
        let (status, next) = status_of(end);
        Self::new(status, next)
    }
}

impl From<Stop> for Setback {
    fn from(why: Stop) -> Self {
        End::Stopped { why, entered: true }.into()
    }
}

pub(super) fn status_of(end: End) -> (Status, String) {
    match end {
        End::Done => (Status::Done, String::new()),
        End::NeedsInput => {
            let next = "The device asks what `console.prompt` shows. Answer with send_keys, or decline with [\"Ctrl+C\"].";
            (Status::NeedsInput, next.into())
        }
        End::Blocked(why) => (Status::Blocked, why),
        End::Stale => (Status::Stale, STALE.into()),
        End::Failed(why) => (Status::Failed, why),
        End::Unknown(why) => (Status::Unknown, why),
        End::Stopped { why: Stop::Halted(halt), entered } => halted(&halt, entered),
        End::Stopped { why: Stop::Offline(why) | Stop::Refused(why), entered: true } => (
            Status::Unknown,
            format!(
                "It was sent, and then the line failed: {why}. Check whether it took effect before you repeat it."
            ),
        ),
        End::Stopped { why: Stop::Offline(why), entered: false } => {
            (Status::Blocked, format!("It did not run, as the host is offline: {why}."))
        }
        End::Stopped { why: Stop::Refused(why), entered: false } => {
            (Status::Failed, format!("It was not done: {why}."))
        }
    }
}

pub(super) fn halted(halt: &Halt, entered: bool) -> (Status, String) {
    let (status, cause) = match halt {
        Halt::Cancelled => (Status::Cancelled, "It was cancelled.".to_owned()),
        Halt::Frozen => {
            (Status::Denied, "A person has frozen all agents. Stop, and tell the person you work for.".into())
        }
        Halt::Revoked => (Status::Denied, "The agent's token was revoked.".into()),
        Halt::TakenBy(name) => {
            (Status::Blocked, format!("{name} has taken the console. Wait until they have finished."))
        }
        Halt::Reconfigured => (Status::Stale, "The host's config changed. Ask again.".into()),
        Halt::Shutdown => (Status::Cancelled, "The box stopped. Ask again when it is back.".into()),
    };
    if !entered {
        return (status, format!("{cause} It did not run."));
    }
    let status = if *halt == Halt::Cancelled { status } else { Status::Unknown };
    (status, format!("{cause} It had been sent, and may still be running on the device."))
}
