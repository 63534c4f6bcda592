//! What an exchange is given, and what it gives back.

use std::time::Duration;

use parking_lot::MutexGuard;
use regex::Regex;
use tokio::time::Instant;

use crate::dialect::reader::Reader;
use crate::dialect::{Platform, Sighting};
use crate::host::transport::Control;

/// A console, held for one exchange. Only a `Permit` or a person's lease yields a real one.
pub trait Wire: Send {
    /// The console's reader, fed with all that has arrived. Others read it too: never hold it across a wait.
    fn reader(&self) -> MutexGuard<'_, Reader>;

    /// Waits until the device has sent something since the last `wait`, or until `deadline`.
    fn wait(&mut self, deadline: Instant) -> impl Future<Output = Result<Heard, Stop>> + Send;

    /// Sends nothing once the clearance has been withdrawn.
    fn send(&mut self, bytes: &[u8]) -> impl Future<Output = Result<(), Stop>> + Send;

    /// Sends keys that take back what this exchange typed. It works after a `Stop::Halted` too.
    fn take_back(&mut self, bytes: &[u8]) -> impl Future<Output = ()> + Send;

    fn control(&mut self, control: Control) -> impl Future<Output = Result<(), Stop>> + Send;

    /// Whether the clearance covers the console as it is now.
    fn cleared_for(&self, sighting: &Sighting, platform: &Platform) -> bool;

    /// Hands over one line of the action's output. It cannot be taken back.
    fn output(&mut self, line: &str);

    /// What the caller would be shown of `lines`, were they the next output. Nothing is handed over.
    fn shown(&self, lines: impl IntoIterator<Item = String>) -> Vec<String>;

    /// Hands over one line that the device printed by itself.
    fn log_line(&mut self, line: &str);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Heard {
    Output,
    Silence,
}

/// Why a wire can no longer be used.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Stop {
    /// The line closed or failed, for this reason.
    Offline(String),
    /// The line is open but would not do this: flow control is stuck, or it has no such control.
    Refused(String),
    Halted(Halt),
}

/// Why a clearance was withdrawn.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Halt {
    Cancelled,
    Frozen,
    Revoked,
    TakenBy(String),
    Reconfigured,
    Shutdown,
}

/// How to go about an action.
#[derive(Clone)]
pub struct Errand {
    pub accounts: Accounts,
    /// Also end when output matches this, as the caller is shown it: a match on a secret would spell it out.
    pub expect: Option<Regex>,
    /// Give up after this much silence.
    pub idle_timeout: Duration,
    /// Give up after this long, however much is printed.
    pub max_time: Duration,
}

/// The device accounts that the box may use.
#[derive(Clone, Default)]
pub struct Accounts {
    pub main: Option<Account>,
    /// For when the device's login server is unreachable.
    pub fallback: Option<Account>,
    /// Work only in a session that the box itself opened as `main`.
    pub exclusive: bool,
    pub enable: Option<String>,
    /// Changes when a stored secret does, so that a login given up on may be tried again.
    pub revision: u64,
}

#[derive(Clone)]
pub struct Account {
    /// `None` for a console that asks for a password alone.
    pub user: Option<String>,
    pub password: Option<String>,
}

#[derive(Debug)]
pub struct Outcome {
    pub end: End,
    pub exit_code: Option<i32>,
    pub device_error: Option<String>,
}

impl Outcome {
    /// How the device turned the action down, if it did.
    pub fn complaint(&self) -> Option<String> {
        let exit = self.exit_code.filter(|&code| code != 0).map(|code| format!("exit code {code}"));
        self.device_error.clone().or(exit)
    }
}

impl From<End> for Outcome {
    fn from(end: End) -> Self {
        Self { end, exit_code: None, device_error: None }
    }
}

/// How an action ended. Each `String` is one sentence that tells an agent the cause and what to do now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum End {
    Done,
    /// It ran, and the device asks something.
    NeedsInput,
    /// The console was in no state to take it. It was not sent.
    Blocked(String),
    /// `Wire::cleared_for` said no. It was not sent.
    Stale,
    /// It could not be entered, as when its echo was wrong. It did not run.
    Failed(String),
    /// It was entered, and its end was not seen.
    Unknown(String),
    /// The wire stopped, before or after the action was entered.
    Stopped {
        why: Stop,
        entered: bool,
    },
}
