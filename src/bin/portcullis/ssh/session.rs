//! A session channel: one command line, joined to the client's streams.

use portcullis::identity::Person;
use russh::server::Msg;
use russh::{Channel, ChannelMsg, ChannelReadHalf, ChannelWriteHalf};
use tokio::sync::mpsc;

use crate::cli;
use crate::cli::io::{Input, Io, Output};
use crate::serve::Daemon;

const STDERR: u32 = 1;

pub async fn run(daemon: Daemon, person: Person, host: Option<String>, channel: Channel<Msg>) {
    let (mut reader, writer) = channel.split();
    let mut terminal = None;
    let line = loop {
        match reader.wait().await {
            Some(
                ChannelMsg::RequestPty { col_width, row_height, .. }
                | ChannelMsg::WindowChange { col_width, row_height, .. },
            ) => terminal = Some(size(col_width, row_height)),
            Some(ChannelMsg::RequestShell { .. }) => break String::new(),
            Some(ChannelMsg::Exec { command, .. }) => break String::from_utf8_lossy(&command).into(),
            Some(_) => {}
            None => return,
        }
    };
    let client = Screen { writer, is_terminal: terminal.is_some() };
    let Some(arguments) = arguments(host, line.trim()) else {
        return client.end("error: A quote in that command is not closed.\n", 2).await;
    };
    let (io, input, output) = Io::new();
    let io = match terminal {
        Some((columns, rows)) => io.with_terminal(columns, rows),
        None => io,
    };
    let command = arguments.iter().find(|word| !word.starts_with('-')).cloned().unwrap_or_default();
    let is_console = command == "console";
    let cooked = terminal.is_some() && !is_console;
    let work =
        async { tokio::join!(cli::run_line(&daemon, &person, arguments, io), client.show(output, cooked)).1 };
    let (complaint, status) = tokio::select! {
        biased;
        // Someone who changes their own account is still told that it worked.
        () = person.ended(), if command != "user" => {
            (person.still_valid().err().map(|refusal| format!("\nerror: {refusal}\n")).unwrap_or_default(), 1)
        }
        () = listen(reader, input, cooked) => (String::new(), 130),
        status = work => (String::new(), status),
    };
    client.end(&complaint, status).await;
}

/// After `USER:HOST`, options are those of `console`, and anything else is a command for the device.
fn arguments(host: Option<String>, line: &str) -> Option<Vec<String>> {
    let mut words = match host {
        Some(host) if line.is_empty() || line.starts_with('-') => vec!["console".into(), host],
        Some(host) => return Some(vec!["run".into(), "--".into(), host, line.into()]),
        None if line.is_empty() => vec!["console".into()],
        None => Vec::new(),
    };
    words.extend(shlex::split(line.strip_prefix("portcullis ").unwrap_or(line))?);
    Some(words)
}

/// A client with no real terminal asks for one of no size.
fn size(columns: u32, rows: u32) -> (u16, u16) {
    let or = |count: u32, usual| u16::try_from(count).ok().filter(|count| *count > 0).unwrap_or(usual);
    (or(columns, 80), or(rows, 24))
}

/// Returns only for an interrupt. If `cooked`, this stands in for the terminal driver that the client
/// expects: input is one line, not echoed, and Ctrl-C interrupts.
async fn listen(mut reader: ChannelReadHalf, input: mpsc::Sender<Input>, cooked: bool) {
    let mut line = Vec::new();
    while let Some(message) = reader.wait().await {
        let message = match message {
            ChannelMsg::Data { data } if cooked => {
                for &key in &data[..] {
                    match key {
                        0x03 => return,
                        b'\r' | b'\n' | 0x04 => {
                            let _ = input.try_send(Input::Bytes(std::mem::take(&mut line)));
                            let _ = input.try_send(Input::End);
                        }
                        0x08 | 0x7f => while line.pop().is_some_and(|byte| byte & 0xc0 == 0x80) {},
                        _ if line.len() <= portcullis::limits::SECRET_BYTES => line.push(key),
                        _ => {}
                    }
                }
                continue;
            }
            ChannelMsg::Data { data } => Input::Bytes(data.into()),
            ChannelMsg::WindowChange { col_width, row_height, .. } if !cooked => {
                let (columns, rows) = size(col_width, row_height);
                Input::Resize { columns, rows }
            }
            ChannelMsg::Eof => Input::End,
            _ => continue,
        };
        let _ = input.send(message).await;
    }
    std::future::pending().await
}

struct Screen {
    writer: ChannelWriteHalf<Msg>,
    is_terminal: bool,
}

impl Screen {
    /// Returns the exit status. It waits for the client's window, which slows only this command.
    async fn show(&self, mut output: mpsc::Receiver<Output>, cooked: bool) -> u8 {
        loop {
            let sent = match output.recv().await {
                Some(Output::Stdout(bytes)) => {
                    self.writer.data_bytes(if cooked { with_returns(&bytes) } else { bytes }).await
                }
                Some(Output::Stderr(bytes)) => self.complain(bytes).await,
                Some(Output::Exit(status)) => return status,
                None => return 1,
            };
            if sent.is_err() {
                return 1;
            }
        }
    }

    /// A terminal has one stream.
    async fn complain(&self, bytes: Vec<u8>) -> Result<(), russh::Error> {
        match self.is_terminal {
            true => self.writer.data_bytes(with_returns(&bytes)).await,
            false => self.writer.extended_data_bytes(STDERR, bytes).await,
        }
    }

    async fn end(&self, complaint: &str, status: u8) {
        let _ = self.complain(complaint.into()).await;
        let _ = self.writer.exit_status(status.into()).await;
        let _ = self.writer.eof().await;
        let _ = self.writer.close().await;
    }
}

fn with_returns(bytes: &[u8]) -> Vec<u8> {
    let mut shown = Vec::with_capacity(bytes.len());
    for &byte in bytes {
        if byte == b'\n' && shown.last() != Some(&b'\r') {
            shown.push(b'\r');
        }
        shown.push(byte);
    }
    shown
}
