//! The demo's devices. They sit on real PTYs, so everything above them is what runs in a rack.

mod board;
mod editor;
mod switch;
#[cfg(test)]
mod tests;
mod text;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::termios::{self, OptionalActions};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::clock;
use crate::gpio::Bench;

/// A running device. It stops when dropped.
#[derive(Debug)]
pub struct Device {
    path: PathBuf,
    task: JoinHandle<()>,
}

impl Device {
    /// The device's serial port. It can be opened and closed any number of times.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// An IOS-like switch at its privileged prompt, whose uplink, GigabitEthernet1/0/24, is shut down.
/// Call it inside a tokio runtime.
pub fn switch(name: &str) -> io::Result<Device> {
    plug(switch::Switch::new(name, clock::now_ms()).map_err(io::Error::other)?, Vec::new())
}

/// A board with a U-Boot-like bootloader, already booted to its shell. It is dead while either line is
/// driven high, and boots when neither is. Call it inside a tokio runtime.
pub fn board(name: &str, bench: &Bench, power_line: u32, reset_line: u32) -> io::Result<Device> {
    let relays =
        [power_line, reset_line].map(|line| Relay { level: bench.level(line), rises: bench.rises(line) });
    plug(board::Board::new(name, clock::now_ms()).map_err(io::Error::other)?, relays.into())
}

/// A device's behaviour, with no I/O. `now` is in Unix milliseconds, and never goes back.
trait Machine: Send + 'static {
    fn key(&mut self, key: u8, now: i64);
    /// Takes a byte as it is, while a file is being received.
    fn takes_raw(&mut self, _byte: u8) -> bool {
        false
    }
    /// When there is next something to do unprompted.
    fn deadline(&self) -> Option<i64>;
    /// Does whatever is due.
    fn tick(&mut self, now: i64);
    fn screen(&mut self) -> &mut text::Screen;
    fn power(&mut self, _on: bool, _now: i64) {}
}

/// A line that stops a device while it is high.
struct Relay {
    level: watch::Receiver<Option<bool>>,
    rises: watch::Receiver<u64>,
}

fn plug(machine: impl Machine, relays: Vec<Relay>) -> io::Result<Device> {
    let (pty, port) = pty_process::open().map_err(io::Error::other)?;
    let mut settings = termios::tcgetattr(&port)?;
    settings.make_raw();
    termios::tcsetattr(&port, OptionalActions::Now, &settings)?;
    let path = rustix::pty::ptsname(&pty, Vec::new())?.into_string().map_err(io::Error::other)?.into();
    let task = tokio::spawn(async move {
        // With its port closed everywhere, a PTY reads as an error.
        let _port = port;
        if let Err(error) = run(machine, pty, relays).await {
            tracing::error!("a simulated device stopped: {error}");
        }
    });
    Ok(Device { path, task })
}

async fn run(mut machine: impl Machine, mut pty: pty_process::Pty, mut relays: Vec<Relay>) -> io::Result<()> {
    let (start, start_ms) = (Instant::now(), clock::now_ms());
    let mut keys = editor::Keys::default();
    let (mut typed, mut count) = ([0; 256], 0);
    loop {
        let now = start_ms + start.elapsed().as_millis() as i64;
        let mut powered = true;
        for relay in &mut relays {
            powered &= *relay.level.borrow_and_update() != Some(true);
            // A pulse may be over before this task runs.
            if relay.rises.borrow_and_update().has_changed() {
                machine.power(false, now);
            }
        }
        machine.power(powered, now);
        machine.tick(now);
        for byte in &typed[..count] {
            if !machine.takes_raw(*byte) {
                keys.decode(*byte).into_iter().for_each(|key| machine.key(key, now));
            }
        }
        pty.write_all(machine.screen().take().as_bytes()).await?;

        let due = machine.deadline().map(|ms| start + Duration::from_millis((ms - start_ms).max(0) as u64));
        let moves: Vec<_> = relays.iter_mut().map(|relay| Box::pin(relay.moved())).collect();
        count = tokio::select! {
            count = pty.read(&mut typed) => count?,
            () = tokio::time::sleep_until(due.unwrap_or(start)), if due.is_some() => 0,
            _ = async { futures_util::future::select_all(moves).await }, if !moves.is_empty() => 0,
        };
    }
}

impl Relay {
    async fn moved(&mut self) {
        if self.level.changed().await.is_err() {
            // The bench is gone, so the line will never move again.
            std::future::pending().await
        }
    }
}
