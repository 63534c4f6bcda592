//! Runs a command in the daemon or, if none is running and the command allows it, right here.

use std::io::{Cursor, ErrorKind, IsTerminal, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use futures_util::{SinkExt, StreamExt};
use portcullis::Core;
use portcullis::config::Config;
use portcullis::limits::SECRET_BYTES;
use portcullis::store::{Folder, FolderLock};
use rustix::process::geteuid;
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};
use tokio::sync::mpsc;

use super::{FromClient, LOCK_RETRY, diskless_address, files, is_owner, messages, short_path};
use crate::cli::io::{Input, Io, Output};
use crate::cli::{self, Needs, Operation};
use crate::runtime::on_this_thread;
use crate::serve::Daemon;

/// How long to wait for a daemon that is starting or stopping, or for another command.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);

pub fn run(config: &Path, folder: &Folder, mut operation: Operation, json: bool) -> anyhow::Result<u8> {
    match operation {
        Operation::Backup(options) => return files::back_up(config, folder, options, json),
        Operation::Restore { file } => return files::restore(config, folder, &file, json),
        _ => {}
    }
    let mut arguments: Vec<_> =
        std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into()).collect();
    if let Operation::User { command } = &mut operation {
        command.read_key_files(&mut arguments)?;
    }
    if let Operation::Adapters { command: Some(command) } = &operation {
        command.ask(&mut arguments)?;
    }
    let upload = if let Operation::Job(job) = &operation { job.upload()? } else { None };
    let input = operation.secret_prompt().map(read_secret).transpose()?.or(upload).unwrap_or_default();
    let call = Call { arguments, input: Box::new(Cursor::new(input)), stdout: Box::new(std::io::stdout()) };
    call.run(config, folder, operation, json)
}

/// A command line, and the streams that it runs on.
pub(super) struct Call {
    pub arguments: Vec<String>,
    pub input: Box<dyn Read + Send>,
    pub stdout: Box<dyn Write + Send>,
}

impl Call {
    pub fn run(self, config: &Path, folder: &Folder, operation: Operation, json: bool) -> anyhow::Result<u8> {
        let deadline = Instant::now() + PATIENCE;
        let uid = geteuid().as_raw();
        let mut loaded = None;
        loop {
            if let Some(socket) = connect(folder)? {
                return match operation {
                    Operation::Console(_) => on_this_thread(super::terminal::attach(socket, self.arguments)),
                    _ => on_this_thread(remote(socket, self)),
                };
            }
            if operation.needs() == Needs::Daemon {
                if is_idle(folder) {
                    bail!(
                        "the daemon is not running on {}. Start it with `portcullis serve`.",
                        folder.path().display()
                    );
                }
            } else if let Operation::Audit { command } = operation {
                // Nothing is opened for writing, so that damage is reported as it stands.
                return on_this_thread(show(self, async |mut io| {
                    let done = cli::audit::run(folder.clone(), command, io.printer(json)).await;
                    io.finish(done, json).await;
                }));
            } else {
                // The config may be for root alone, so it is read before root is given up.
                let config = loaded.take().map_or_else(|| Config::load(config), Ok)?;
                let advice = || format!("{} cannot be used. Use sudo", folder.path().display());
                match folder.try_lock_as_owner().with_context(advice)? {
                    Some(lock) => return on_this_thread(here(lock, config, uid, operation, json, self)),
                    None => loaded = Some(config),
                }
            }
            if Instant::now() > deadline {
                bail!(
                    "{} is in use, and no daemon answers on it. See the daemon's log.",
                    folder.path().display()
                );
            }
            std::thread::sleep(LOCK_RETRY);
        }
    }
}

pub(super) fn connect(folder: &Folder) -> anyhow::Result<Option<UnixStream>> {
    match short_path(folder).and_then(|(_dir, path)| UnixStream::connect(path)) {
        Ok(socket) => Ok(Some(socket)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
            let socket = diskless_address(folder).and_then(|address| UnixStream::connect_addr(&address));
            Ok(socket.ok().filter(|socket| is_owner(folder, socket)))
        }
        Err(error) => Err(error).with_context(|| {
            format!("{} cannot be opened. Use sudo, or join the daemon's group", folder.socket().display())
        }),
    }
}

/// Whether no daemon is on its way up either.
fn is_idle(folder: &Folder) -> bool {
    !folder.path().exists() || !matches!(folder.try_lock(), Ok(None))
}

async fn remote(socket: UnixStream, Call { arguments, input, mut stdout }: Call) -> anyhow::Result<u8> {
    socket.set_nonblocking(true)?;
    let (mut sink, mut stream) = messages(tokio::net::UnixStream::from_std(socket)?);
    sink.send(FromClient::Run { arguments }).await?;
    let (to, mut read) = mpsc::channel(2);
    feed(input, to);
    let sending = async {
        while let Some(input) = read.recv().await
            && sink.send(FromClient::Input(input)).await.is_ok()
        {}
        std::future::pending().await
    };
    let printing = async {
        while let Some(output) = stream.next().await {
            if let Some(status) = print(output, &mut stdout)? {
                return Ok(status);
            }
        }
        bail!("the daemon stopped before it had answered. Check whether the command took effect.")
    };
    tokio::select! {
        status = printing => status,
        never = sending => never,
    }
}

async fn here(
    lock: FolderLock,
    config: Config,
    uid: u32,
    operation: Operation,
    json: bool,
    call: Call,
) -> anyhow::Result<u8> {
    let daemon = Daemon::stopped(Core::open(lock, config)?);
    daemon.core.mend().await;
    let person = daemon.core.local_person(uid);
    let _restart = daemon.restart.subscribe();
    let status = show(call, async |io| cli::run(&daemon, &person, operation, json, io).await).await;
    daemon.core.settle().await;
    daemon.core.take_up_restore()?;
    status
}

/// On a thread of its own, as reading blocks. A failed read looks like input that was cut short.
pub(super) fn feed(mut from: Box<dyn Read + Send>, to: mpsc::Sender<Input>) {
    std::thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(size @ 1..) = from.read(&mut buffer)
            && to.blocking_send(Input::Bytes(buffer.split_at(size).0.into())).is_ok()
        {}
        to.blocking_send(Input::End)
    });
}

async fn show(
    Call { input: from, mut stdout, .. }: Call,
    command: impl AsyncFnOnce(Io),
) -> anyhow::Result<u8> {
    let (io, input, mut output) = Io::new();
    feed(from, input);
    let printing = async move {
        while let Some(output) = output.recv().await {
            if let Some(status) = print(output, &mut stdout)? {
                return Ok(status);
            }
        }
        Ok(1)
    };
    tokio::join!(command(io), printing).1
}

/// Returns the exit status once there is one. A reader that has seen enough, such as `head`, is no failure.
pub(super) fn print(output: Output, stdout: &mut dyn Write) -> anyhow::Result<Option<u8>> {
    let written = match output {
        Output::Stdout(bytes) => stdout.write_all(&bytes).and_then(|()| stdout.flush()),
        Output::Stderr(bytes) => std::io::stderr().write_all(&bytes),
        Output::Exit(status) => return Ok(Some(status)),
    };
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Some(0)),
        written => written.map(|()| None).context("the output cannot be written"),
    }
}

/// From a terminal, one line with no echo. From anything else, all of it.
pub(super) fn read_secret(prompt: String) -> anyhow::Result<Vec<u8>> {
    let (stdin, mut secret) = (std::io::stdin(), Vec::new());
    if !stdin.is_terminal() {
        stdin.take(SECRET_BYTES as u64 * 2).read_to_end(&mut secret)?;
        return Ok(secret);
    }
    let usual = tcgetattr(&stdin)?;
    let mut silent = usual.clone();
    silent.local_modes = (silent.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
    tcsetattr(&stdin, OptionalActions::Now, &silent)?;
    eprint!("{prompt}: ");
    let mut line = String::new();
    let read = stdin.read_line(&mut line);
    // The rest of a pasted key must not be left for the shell to run and remember.
    tcsetattr(&stdin, OptionalActions::Flush, &usual)?;
    read?;
    Ok(line.into())
}
