//! Relay lines. Once claimed, one is never let go, because a mainline kernel stops driving a released line.
//!
//! A copy of each line's descriptor goes to systemd's file descriptor store, which hands it to the next run
//! of the daemon. So a line keeps its level through a stop, a crash and an upgrade.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use gpiocdev_uapi::v2::{LineValues, get_line_values, set_line_values};
use parking_lot::Mutex;
use sd_notify::NotifyState;

use super::chip::{self, failed};
use super::{Gpio, GpioError, Source, bench};

/// What the last run left with systemd, by name.
static INHERITED: LazyLock<Mutex<HashMap<String, OwnedFd>>> = LazyLock::new(|| {
    let named = |(name, fd): (Option<String>, sd_listen_fds::OwnedFd)| {
        let fd = fd.into_std();
        // No program that the daemon starts may get hold of a relay.
        rustix::io::fcntl_setfd(&fd, rustix::io::FdFlags::CLOEXEC).ok()?;
        Some((name?, fd))
    };
    Mutex::new(sd_listen_fds::get().unwrap_or_default().into_iter().filter_map(named).collect())
});

#[derive(Debug, Clone)]
pub(super) struct Kept(Arc<Mutex<HashMap<u32, Arc<RelayLine>>>>);

impl Kept {
    pub fn new() -> Self {
        LazyLock::force(&INHERITED);
        Self(Arc::default())
    }
}

#[derive(Debug)]
pub struct RelayLine {
    line: u32,
    handle: Handle,
}

#[derive(Debug)]
enum Handle {
    Chip(File),
    Bench(bench::Claim),
    /// A simulated line whose far end is another process, at the socket in `PORTCULLIS_BENCH`. As with the
    /// kernel, it is held while any copy of the descriptor is open. Each request is a line of text, answered
    /// with `0` or `1` for the level, or `z` if nothing was driving it.
    Socket(Mutex<UnixStream>),
}

impl Gpio {
    /// Claims a line without changing what it does: at the level that it is driven to, or else at `idle`.
    /// Also says whether it was being driven.
    pub fn relay(&self, line: u32, idle: bool) -> Result<(Arc<RelayLine>, bool), GpioError> {
        let name = self.store_name(line)?;
        let inherited = || {
            let handle = self.handle(INHERITED.lock().remove(&name)?);
            Some(Arc::new(RelayLine { line, handle }))
        };
        let earlier = self.kept.0.lock().get(&line).cloned().or_else(inherited);
        let (relay, was_driven) = match earlier {
            Some(relay) if relay.level().is_ok() => (relay, true),
            _ => {
                forget(&name);
                let (handle, was_driven) = self.claim_relay(line, idle, &name)?;
                (Arc::new(RelayLine { line, handle }), was_driven)
            }
        };
        self.kept.0.lock().insert(line, relay.clone());
        Ok((relay, was_driven))
    }

    /// Frees a line that was a relay's, for another use.
    pub(super) fn let_go(&self, line: u32) {
        let Ok(name) = self.store_name(line) else { return };
        if self.kept.0.lock().remove(&line).is_some() || INHERITED.lock().remove(&name).is_some() {
            forget(&name);
        }
    }

    fn claim_relay(&self, line: u32, idle: bool, name: &str) -> Result<(Handle, bool), GpioError> {
        let (fd, was_driven) = match (&self.source, std::env::var_os("PORTCULLIS_BENCH")) {
            (Source::Chip(chip), _) => chip::claim_as_found(chip.as_deref(), line, idle)?,
            (_, Some(socket)) => connect(socket.as_ref(), line, idle).map_err(|cause| failed(line, cause))?,
            (Source::Simulated(bench), None) => {
                return Ok((Handle::Bench(bench.claim_output(line, idle)?), false));
            }
        };
        if let Err(error) =
            sd_notify::notify_with_fds(&[NotifyState::FdStore, NotifyState::FdName(name)], &[fd.as_fd()])
        {
            tracing::warn!("GPIO line {line} will not be held while the daemon restarts: {error}");
        }
        Ok((self.handle(fd), was_driven))
    }

    fn handle(&self, fd: OwnedFd) -> Handle {
        if self.is_simulated() { Handle::Socket(Mutex::new(fd.into())) } else { Handle::Chip(fd.into()) }
    }

    fn store_name(&self, line: u32) -> Result<String, GpioError> {
        Ok(match &self.source {
            Source::Chip(chip) => {
                format!("{}-{line}", crate::adapters::file_name(&chip::locate(chip.as_deref(), line)?))
            }
            Source::Simulated(_) => format!("bench-{line}"),
        })
    }
}

impl RelayLine {
    pub fn level(&self) -> Result<bool, GpioError> {
        match &self.handle {
            Handle::Chip(file) => {
                let mut values = LineValues { bits: 0, mask: 1 };
                get_line_values(file, &mut values).map_err(|cause| failed(self.line, cause))?;
                Ok(values.bits & 1 == 1)
            }
            Handle::Bench(claim) => Ok(claim.level() == Some(true)),
            Handle::Socket(socket) => ask(&socket.lock(), "get")
                .map(|level| level == b'1')
                .map_err(|cause| failed(self.line, cause)),
        }
    }

    pub fn set(&self, high: bool) -> Result<(), GpioError> {
        match &self.handle {
            Handle::Chip(file) => set_line_values(file, &LineValues { bits: high.into(), mask: 1 })
                .map_err(|cause| failed(self.line, cause)),
            Handle::Bench(claim) => {
                claim.drive(Some(high));
                Ok(())
            }
            Handle::Socket(socket) => ask(&socket.lock(), &format!("set {}", u8::from(high)))
                .map(drop)
                .map_err(|cause| failed(self.line, cause)),
        }
    }
}

fn forget(name: &str) {
    let _ = sd_notify::notify(&[NotifyState::FdStoreRemove, NotifyState::FdName(name)]);
}

fn connect(socket: &Path, line: u32, idle: bool) -> io::Result<(OwnedFd, bool)> {
    let socket = UnixStream::connect(socket)?;
    let found = ask(&socket, &format!("claim {line} {}", u8::from(idle)))?;
    Ok((socket.into(), found != b'z'))
}

fn ask(mut socket: &UnixStream, request: &str) -> io::Result<u8> {
    let mut answer = [0];
    socket.write_all(format!("{request}\n").as_bytes())?;
    socket.read_exact(&mut answer).map(|()| answer[0])
}
