//! The one way in which the core says no.

use serde::Serialize;

/// Why something was not done, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{problem} {next}")]
pub struct Refusal {
    pub code: Code,
    /// One sentence on the cause.
    pub problem: String,
    /// One sentence on what to do now.
    pub next: String,
}

/// The kind of a refusal. Scripts depend on these names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    BadArgument,
    /// The credential is missing, wrong or revoked.
    Unauthenticated,
    /// The caller may not do this.
    Forbidden,
    /// It does not exist, or the caller may not know that it does.
    NotFound,
    /// It does not fit how things stand now.
    Conflict,
    NeedsButton,
    Frozen,
    /// A limit on size or number was passed.
    Limit,
    /// The limit on calls a second was passed.
    TooFast,
    /// The box cannot do it: its disk, say, has failed.
    Unavailable,
}

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

impl Code {
    pub fn because(self, problem: impl Into<String>, next: impl Into<String>) -> Refusal {
        Refusal { code: self, problem: problem.into(), next: next.into() }
    }

    pub fn refuse<T>(self, problem: impl Into<String>, next: impl Into<String>) -> Result<T> {
        Err(self.because(problem, next))
    }
}

impl Refusal {
    pub(crate) fn storage(error: impl std::fmt::Display) -> Self {
        Code::Unavailable.because(
            format!("The box cannot use its stored state: {error}."),
            "Someone must check the state folder's disk, free space and permissions.",
        )
    }
}
