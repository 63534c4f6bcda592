//! A local program on a PTY.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::OnceLock;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use pty_process::Pty;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::process::Child;
use tokio::sync::{oneshot, watch};

use super::{Control, Failure, Link, Phase, Size, TERMINAL_TYPE, unless_stalled};
use crate::dialect::reader::Timing;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// How long a program has to end by itself once its terminal has closed.
const HANG_UP: Duration = Duration::from_secs(2);
/// How long a program's last output may take to pass through a PTY that its children hold open.
const LAST_WORDS: Duration = Duration::from_millis(50);

pub(super) struct Program {
    pty: Mutex<Pty>,
    /// Closes when the program ends, with its exit code if it had one.
    ended: watch::Receiver<Option<i32>>,
    exit_status: OnceLock<i32>,
    _hang_up: oneshot::Sender<()>,
}

impl Program {
    pub fn start(words: &[String], size: Size) -> Result<Self, Failure> {
        Self::spawn(words, size).map_err(|error| {
            Phase::Open.failed(format!("its program cannot be started ({error}); check `command`"))
        })
    }

    /// Nothing of the daemon's environment is passed on but its home.
    fn spawn(words: &[String], size: Size) -> io::Result<Self> {
        let (program, arguments) = words.split_first().ok_or(io::ErrorKind::NotFound)?;
        let (pty, pts) = pty_process::open().map_err(io::Error::other)?;
        set_size(&pty, size)?;
        let child = pty_process::Command::new(program)
            .args(arguments)
            .env_clear()
            .envs([("PATH", PATH), ("TERM", TERMINAL_TYPE), ("LANG", "C.UTF-8")])
            .envs(std::env::var_os("HOME").map(|home| ("HOME", home)))
            .current_dir("/")
            .kill_on_drop(true)
            .spawn(pts)
            .map_err(io::Error::other)?;
        let ((tell, ended), (hang_up, hung_up)) = (watch::channel(None), oneshot::channel());
        tokio::spawn(watch_over(child, tell, hung_up));
        Ok(Self { pty: pty.into(), ended, exit_status: OnceLock::new(), _hang_up: hang_up })
    }

    async fn end(&self) -> Option<i32> {
        let mut ended = self.ended.clone();
        let _ = ended.changed().await;
        *ended.borrow()
    }
}

async fn watch_over(mut child: Child, tell: watch::Sender<Option<i32>>, hung_up: oneshot::Receiver<()>) {
    let overstayed = async {
        let _ = hung_up.await;
        tokio::time::sleep(HANG_UP).await;
    };
    tokio::select! {
        status = child.wait() => drop(tell.send(status.ok().and_then(|status| status.code()))),
        () = overstayed => {
            // It has not been waited for, so its id is still its own.
            if let Some(group) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
                let _ = kill_process_group(group, Signal::KILL);
            }
            let _ = child.wait().await;
        }
    }
}

impl Link for Program {
    fn read<'a>(&'a self, buffer: &'a mut [u8]) -> BoxFuture<'a, Result<usize, String>> {
        Box::pin(async move {
            let mut buffer = ReadBuf::new(buffer);
            let read = poll_fn(|cx| Pin::new(&mut *self.pty.lock()).poll_read(cx, &mut buffer));
            let gone = async {
                self.end().await;
                tokio::time::sleep(LAST_WORDS).await;
            };
            tokio::select! {
                biased;
                _ = read => {}
                () = gone => {}
            }
            if !buffer.filled().is_empty() {
                return Ok(buffer.filled().len());
            }
            Err(match tokio::time::timeout(HANG_UP, self.end()).await {
                Ok(Some(code)) => {
                    format!("its program ended with status {}", self.exit_status.get_or_init(|| code))
                }
                _ => "its program ended".into(),
            })
        })
    }

    fn write<'a>(&'a self, mut bytes: &'a [u8]) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async move {
            while !bytes.is_empty() {
                let write = poll_fn(|cx| Pin::new(&mut *self.pty.lock()).poll_write(cx, bytes));
                let size = unless_stalled(write).await?.map_err(|_| "its program ended")?;
                bytes = bytes.split_at(size).1;
            }
            Ok(())
        })
    }

    fn control(&self, _: Control) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async { Err("a program has no serial line".into()) })
    }

    fn timing(&self) -> Timing {
        Timing::default()
    }

    fn has_unread(&self) -> bool {
        rustix::io::ioctl_fionread(&*self.pty.lock()).is_ok_and(|count| count > 0)
    }

    fn resize(&self, columns: u16, rows: u16) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async move {
            set_size(&self.pty.lock(), Size { columns, rows }).map_err(|error| error.to_string())
        })
    }

    fn exit_status(&self) -> Option<i32> {
        self.exit_status.get().copied()
    }
}

fn set_size(pty: &Pty, size: Size) -> io::Result<()> {
    pty.resize(pty_process::Size::new(size.rows, size.columns)).map_err(io::Error::other)
}
