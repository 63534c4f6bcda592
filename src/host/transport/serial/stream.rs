//! A tty's bytes. They are read at once while anyone waits on it, and in batches while it only streams.
//!
//! A USB adapter delivers a saturated line as some 200 packets a second. The runtime is woken for each for
//! as long as it watches the descriptor, so a streaming port is not watched: it is read on a beat that all
//! ports share, and one wake-up serves them all.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

/// Faster than the eye follows scrolling text.
const BEAT: Duration = Duration::from_millis(50);
/// A quarter of what the kernel holds for a tty. A line that brings more in a beat gets a shorter beat.
const BEAT_BYTES: u32 = 1024;
/// So many reads, each within a beat of the last, make a stream.
const STREAM: u32 = 8;
/// For this long after anything is sent, what comes back may be its answer.
const ANSWER: Duration = Duration::from_secs(1);
/// A shorter read has emptied the tty. Some kernels give no more than this at a time.
const ECHO_BYTES: usize = 64;

static FIRST_BEAT: LazyLock<Instant> = LazyLock::new(Instant::now);

pub(super) struct Stream {
    tty: OwnedFd,
    flow: tokio::sync::Mutex<Flow>,
    urgent: AtomicBool,
    last_sent: Mutex<Option<Instant>>,
    stirred: Notify,
}

struct Flow {
    /// `None` while the port streams. The runtime's pipe types watch any descriptor, with no `unsafe`.
    watched: Option<Receiver>,
    run: u32,
    last_read: Instant,
    /// The last read was so large that more may be waiting behind it.
    flooding: bool,
}

impl Stream {
    pub fn new(tty: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&tty, true)?;
        let flow = Flow { watched: None, run: 0, last_read: Instant::now(), flooding: false };
        let (urgent, last_sent, stirred) = Default::default();
        Ok(Self { tty, flow: flow.into(), urgent, last_sent, stirred })
    }

    pub fn set_urgent(&self, urgent: bool) {
        self.urgent.store(urgent, Ordering::Release);
        self.stirred.notify_waiters();
    }

    pub fn expect_answer(&self) {
        *self.last_sent.lock() = Some(Instant::now());
        self.stirred.notify_waiters();
    }

    pub fn has_unread(&self) -> bool {
        rustix::io::ioctl_fionread(&self.tty).is_ok_and(|count| count > 0)
    }

    /// Writes at least one byte.
    pub async fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.expect_answer();
        match rustix::io::write(&self.tty, bytes) {
            Err(Errno::AGAIN | Errno::INTR) => {
                Sender::from_owned_fd_unchecked(self.tty.try_clone()?)?.write(bytes).await
            }
            written => Ok(written?),
        }
    }

    /// Cancel-safe. `character` is one character's time on the wire.
    pub async fn read(&self, buffer: &mut [u8], character: Duration) -> io::Result<usize> {
        let (mut flow, beat) = (self.flow.lock().await, BEAT.min(character * BEAT_BYTES));
        let stirred = self.stirred.notified();
        if flow.run >= STREAM && !flow.flooding && !self.is_awaited() {
            flow.watched = None;
            tokio::select! {
                () = sleep_until(next_beat(beat)) => {}
                () = stirred => {}
            }
            match rustix::io::read(&self.tty, &mut *buffer) {
                Err(Errno::AGAIN | Errno::INTR) => flow.run = 0,
                read => return Ok(flow.took(read?, Duration::MAX)),
            }
        }
        let watched = match &flow.watched {
            Some(watched) => watched,
            None => flow.watched.insert(Receiver::from_owned_fd_unchecked(self.tty.try_clone()?)?),
        };
        let size = loop {
            watched.readable().await?;
            if let Some(read) = self.read_ready(watched, buffer) {
                break read?;
            }
        };
        Ok(flow.took(size, beat))
    }

    /// `None` if there was nothing after all. After an echo the runtime is told that the tty is empty, since
    /// a read to find that out would hold the echo up.
    fn read_ready(&self, watched: &Receiver, buffer: &mut [u8]) -> Option<io::Result<usize>> {
        let mut outcome = None;
        let _ = watched.try_io(|| {
            let read = rustix::io::read(&self.tty, &mut *buffer);
            let emptied = match read {
                Ok(size) => size < ECHO_BYTES.min(buffer.len()),
                Err(error) => error == Errno::AGAIN,
            };
            if !matches!(read, Err(Errno::AGAIN | Errno::INTR)) {
                outcome = Some(read.map_err(Into::into));
            }
            if emptied { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) }
        });
        outcome
    }

    fn is_awaited(&self) -> bool {
        self.urgent.load(Ordering::Acquire) || self.last_sent.lock().is_some_and(|at| at.elapsed() < ANSWER)
    }
}

impl Flow {
    fn took(&mut self, size: usize, longest_pause: Duration) -> usize {
        let now = Instant::now();
        let pause = now - std::mem::replace(&mut self.last_read, now);
        self.run = if pause <= longest_pause { self.run.saturating_add(1) } else { 0 };
        self.flooding = size >= 2 * BEAT_BYTES as usize;
        size
    }
}

fn next_beat(beat: Duration) -> Instant {
    let since = FIRST_BEAT.elapsed();
    let into_beat = since.as_nanos().checked_rem(beat.as_nanos()).unwrap_or_default();
    *FIRST_BEAT + since + beat - Duration::from_nanos(into_beat as u64)
}
