//! The client's end of `console`: input as it comes, and a terminal in raw mode for as long as it runs.

use std::io::{IsTerminal, Write, stdin, stdout};
use std::os::unix::net::UnixStream;

use anyhow::bail;
use futures_util::{SinkExt, StreamExt};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use super::client::{feed, print};
use super::{FromClient, messages};
use crate::cli::console::RESET;
use crate::cli::io::{Input, Output};

/// Puts the terminal back when dropped.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> std::io::Result<Self> {
        let usual = tcgetattr(stdin())?;
        let mut raw = usual.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(usual))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = tcsetattr(stdin(), OptionalActions::Now, &self.0);
    }
}

/// Standard input and output block, so each has a thread, and a signal is heard whatever they do.
pub async fn attach(socket: UnixStream, arguments: Vec<String>) -> anyhow::Result<u8> {
    socket.set_nonblocking(true)?;
    let (mut sink, mut stream) = messages(tokio::net::UnixStream::from_std(socket)?);
    let on_screen = stdout().is_terminal();
    let at_terminal = on_screen && stdin().is_terminal();
    let (mut resized, stopped) = (signal(SignalKind::window_change())?, stop_signal()?);
    let _raw = at_terminal.then(RawMode::enter).transpose()?;
    let (to, mut keys) = mpsc::channel(4);
    feed(Box::new(stdin()), to);
    let send = async {
        sink.send(FromClient::Attach { arguments, terminal: at_terminal.then(size), on_screen }).await?;
        loop {
            let input = tokio::select! {
                Some(input) = keys.recv() => input,
                _ = resized.recv() => {
                    let (columns, rows) = size();
                    Input::Resize { columns, rows }
                }
            };
            sink.send(FromClient::Input(input)).await?;
        }
    };
    // Why the daemon has stopped listening is in what it said last.
    let send = async {
        let _: std::io::Result<()> = send.await;
        std::future::pending().await
    };
    let (outputs, mut to_print) = mpsc::channel(4);
    let printing = tokio::task::spawn_blocking(move || {
        while let Some(output) = to_print.blocking_recv() {
            if let Some(status) =
                print(if at_terminal { with_returns(output) } else { output }, &mut std::io::stdout())?
            {
                return Ok(status);
            }
        }
        if on_screen {
            let _ = write!(stdout(), "{RESET}\r\n");
        }
        bail!("the daemon has stopped. Attach again when it is back.")
    });
    let receive = async move {
        while let Some(output) = stream.next().await
            && outputs.send(output).await.is_ok()
        {}
        drop(outputs);
        std::future::pending().await
    };
    tokio::select! {
        status = printing => status?,
        number = stopped => Ok(128 + number),
        () = send => Ok(1),
        () = receive => Ok(1),
    }
}

/// Resolves to the number of a signal that would have ended the process with its terminal raw.
fn stop_signal() -> std::io::Result<impl Future<Output = u8>> {
    let kinds = [SignalKind::hangup(), SignalKind::interrupt(), SignalKind::quit(), SignalKind::terminate()];
    let listen = |kind: SignalKind| {
        let mut signal = signal(kind)?;
        Ok(Box::pin(async move {
            signal.recv().await;
            kind.as_raw_value() as u8
        }))
    };
    let signals = kinds.into_iter().map(listen).collect::<std::io::Result<Vec<_>>>()?;
    Ok(async { futures_util::future::select_all(signals).await.0 })
}

/// A terminal that does not know its size says zero.
fn size() -> (u16, u16) {
    let size = tcgetwinsize(stdout()).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0);
    size.map_or((80, 24), |size| (size.ws_col, size.ws_row))
}

fn with_returns(output: Output) -> Output {
    let Output::Stderr(text) = output else { return output };
    Output::Stderr(String::from_utf8_lossy(&text).replace("\r\n", "\n").replace('\n', "\r\n").into())
}
