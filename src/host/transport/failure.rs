//! The phases of opening a line. Each has a deadline and its own errors.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Opening a serial port, or starting a program.
    Open,
    /// Looking up the host's name.
    Resolve,
    /// Making the TCP connection.
    Connect,
    /// Agreeing on SSH's algorithms, or on RFC 2217.
    Handshake,
    HostKey,
    Login,
    /// Getting a terminal and a shell.
    Shell,
}

#[derive(Debug, Clone)]
pub(crate) struct Failure {
    pub phase: Phase,
    /// A clause that can follow "it is offline:".
    pub why: String,
}

impl Phase {
    pub(super) fn deadline(self) -> Duration {
        Duration::from_secs(match self {
            Self::Resolve => 5,
            Self::Open | Self::Connect => 10,
            // An old router's processor takes seconds over a key exchange.
            Self::Handshake | Self::HostKey | Self::Shell => 20,
            // A device tries each of its login servers in turn.
            Self::Login => 60,
        })
    }

    pub(crate) fn failed(self, why: impl Into<String>) -> Failure {
        Failure { phase: self, why: why.into() }
    }

    pub(super) fn timed_out(self) -> Failure {
        let (what, next) = match self {
            Self::Resolve => ("looking up its name", "give its IP address, which needs no DNS"),
            Self::Open | Self::Connect => ("connecting", "check its address, its power and the network"),
            Self::Handshake | Self::HostKey => ("the handshake", "check that the port is for this protocol"),
            Self::Login => ("the login", "check the device's login server"),
            Self::Shell => ("opening a shell", "check that the device has a free terminal line"),
        };
        self.failed(format!("{what} timed out after {} s; {next}", self.deadline().as_secs()))
    }

    pub(super) async fn within<T>(
        self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::time::timeout(self.deadline(), work).await.unwrap_or_else(|_| Err(self.timed_out()))
    }
}
