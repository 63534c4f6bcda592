//! `console` with no host: the hosts and their states, and a line to pick one on.

use portcullis::Code;
use portcullis::ops::HostInfo;
use portcullis::text::word;

use crate::cli::Session;
use crate::cli::format::{self, table};
use crate::cli::io::{Input, Io};

const QUESTION: &str = "Number or name (Enter refreshes, Ctrl-C leaves): ";

impl Session<'_> {
    /// `None` if the person leaves.
    pub(super) async fn pick_host(&self, io: &mut Io) -> anyhow::Result<Option<String>> {
        if io.terminal.is_none() {
            self.hosts().await?;
            return Ok(Code::BadArgument.refuse("No host was named.", "Run `portcullis console HOST`.")?);
        }
        loop {
            let hosts = self.core.hosts(self.person).await?;
            if hosts.is_empty() {
                return Ok(Code::NotFound
                    .refuse("There is no host for you to open.", "Ask an admin of this box.")?);
            }
            self.out.bytes(listing(&hosts).replace('\n', "\r\n").as_bytes()).await?;
            loop {
                let Some(answer) = self.ask(io).await? else { return Ok(None) };
                match matching(&hosts, &answer)[..] {
                    _ if answer.is_empty() => break,
                    [name] => return Ok(Some(name.into())),
                    [] => self.out.bytes(b"No host matches that.\r\n").await?,
                    ref names => {
                        self.out.bytes(format!("That matches {}.\r\n", names.join(", ")).as_bytes()).await?
                    }
                }
            }
        }
    }

    /// Reads a line from a terminal in raw mode. What is typed ahead of the pick is not for any device.
    async fn ask(&self, io: &mut Io) -> anyhow::Result<Option<String>> {
        self.out.bytes(QUESTION.as_bytes()).await?;
        let mut line = String::new();
        loop {
            let keys = match io.read().await {
                Input::Bytes(keys) => keys,
                Input::Resize { .. } => continue,
                Input::End => return Ok(None),
            };
            for key in keys.into_iter().take_while(|&key| key != 0x1b) {
                match key {
                    b'\r' | b'\n' | 0x03 | 0x04 => {
                        self.out.bytes(b"\r\n").await?;
                        return Ok(key.is_ascii_whitespace().then(|| line.to_lowercase()));
                    }
                    0x08 | 0x7f if line.pop().is_some() => self.out.bytes(b"\x08 \x08").await?,
                    b'!'..=b'~' if line.len() < portcullis::limits::NAME_BYTES => {
                        line.push(key.into());
                        self.out.bytes(&[key]).await?;
                    }
                    _ => {}
                }
            }
        }
    }
}

fn listing(hosts: &[HostInfo]) -> String {
    let rows = hosts.iter().zip(1..).map(|(host, number): (_, usize)| {
        let in_use = host.in_use_by.as_ref().map(|user| format!("in use by {user}"));
        [
            number.to_string(),
            host.name.clone(),
            format::state(&host.console),
            host.console.prompt.clone().unwrap_or_default(),
            host.power.as_ref().map_or("-".into(), word),
            in_use.or(host.hint.clone()).or(host.description.clone()).unwrap_or_default(),
        ]
    });
    table(["", "HOST", "STATE", "PROMPT", "POWER", "NOTE"], rows, "")
}

/// A whole name wins over a number, and a number over a part of a name.
fn matching<'a>(hosts: &'a [HostInfo], answer: &str) -> Vec<&'a str> {
    let names = || hosts.iter().map(|host| host.name.as_str());
    let numbered = || names().nth(answer.parse::<usize>().ok()?.checked_sub(1)?);
    match names().find(|name| name.eq_ignore_ascii_case(answer)).or_else(numbered) {
        Some(name) => vec![name],
        None => names().filter(|name| name.to_lowercase().contains(answer)).collect(),
    }
}
