//! How a console's bytes reach the box.

mod command;
mod control;
mod failure;
mod serial;
mod socket;
pub(super) mod ssh;
mod telnet;

use std::sync::Arc;
use std::time::Duration;

use bytes::Buf;
use futures_util::future::BoxFuture;

use crate::config::Endpoint;
use crate::dialect::reader::Timing;
pub use control::{BREAK, Control};
pub(crate) use failure::Failure;
pub use failure::Phase;
pub use ssh::HostKey;
pub(crate) use ssh::is_private_key;

/// What a device is told that it talks to.
const TERMINAL_TYPE: &str = "xterm";
/// How long a session may take no bytes.
const STALL: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Size {
    pub columns: u16,
    pub rows: u16,
}

impl Size {
    /// Wide enough that programs do not cut their tables short.
    pub const AGENTS: Self = Self { columns: 160, rows: 48 };
}

/// An open line. Reading never waits for writing. It closes when dropped, without blocking.
///
/// An error is a clause that can follow "it is offline:" or "it was not sent:".
pub(super) trait Link: Send + Sync {
    /// Reads at least one byte. An error means that the line has ended. Cancel-safe.
    fn read<'a>(&'a self, buffer: &'a mut [u8]) -> BoxFuture<'a, Result<usize, String>>;

    fn write<'a>(&'a self, bytes: &'a [u8]) -> BoxFuture<'a, Result<(), String>>;

    fn control(&self, control: Control) -> BoxFuture<'_, Result<(), String>>;

    fn timing(&self) -> Timing;

    /// Bytes have reached the box that `read` has yet to return, so a silence is not what it seems.
    fn has_unread(&self) -> bool;

    fn baud(&self) -> Option<u32> {
        None
    }

    /// While this is set, output is read as it comes. Otherwise a streaming line may be read in batches.
    fn set_urgent(&self, _urgent: bool) {}

    /// Tells the device the size of its terminal. A serial line has no way to.
    fn resize(&self, _columns: u16, _rows: u16) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async { Ok(()) })
    }

    /// How the session's shell ended, once `read` has failed, if the other end said.
    fn exit_status(&self) -> Option<i32> {
        None
    }
}

/// Opens any line that takes no credential to open. SSH goes through the dialer.
pub(super) async fn open(endpoint: &Endpoint, size: Size) -> Result<Arc<dyn Link>, Failure> {
    Ok(match endpoint {
        Endpoint::Serial(serial) => {
            Arc::new(serial::Port::open(serial.clone()).await.map_err(|why| Phase::Open.failed(why))?)
        }
        Endpoint::Rfc2217(port) => Arc::new(telnet::Connection::port(port).await?),
        Endpoint::Telnet(address) => Arc::new(telnet::Connection::session(address, size).await?),
        Endpoint::Command(words) => Arc::new(command::Program::start(words, size)?),
        Endpoint::Ssh(_) => return Err(Phase::Login.failed("it needs a login")),
    })
}

async fn unless_stalled<T>(write: impl Future<Output = T>) -> Result<T, String> {
    tokio::time::timeout(STALL, write).await.map_err(|_| "the other end takes no bytes".into())
}

/// Moves as much of `unread` as fits into `buffer`.
fn hand_over(unread: &mut impl Buf, buffer: &mut [u8]) -> usize {
    let size = unread.remaining().min(buffer.len());
    unread.copy_to_slice(buffer.split_at_mut(size).0);
    size
}
