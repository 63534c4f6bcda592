//! `adapters` and `adapters adopt`.

use std::io::IsTerminal;

use clap::{Args, Subcommand};
use portcullis::Code;
use portcullis::config::AgentAccess;
use portcullis::ops::{Adopted, Adoption};

use super::Session;
use super::args::named;
use super::format::table;

const AGENTS_QUESTION: &str = "May AI agents use this console? \
    `gated`: they can read it and ask to act; `watch`: they can only read it; `none`: it is hidden from them.";
const BAUD_QUESTION: &str = "At what baud rate does the device talk? \
    Give a number, or `detect` to try each rate with keys that clear the line.";

#[derive(Subcommand)]
pub enum AdaptersCommand {
    /// Make a host of an adapter, in the config and in the running daemon
    Adopt(AdoptOptions),
}

#[derive(Args)]
pub struct AdoptOptions {
    /// The new host's name
    name: String,
    /// Its path, socket or serial number [default: the only one that no host uses]
    #[arg(long)]
    adapter: Option<String>,
    /// What AI agents may do: ask to act (gated), only read (watch), or nothing (none)
    #[arg(long, value_parser = named([AgentAccess::Gated, AgentAccess::Watch, AgentAccess::None]))]
    agents: Option<AgentAccess>,
    /// A rate, or `detect` [default: 9600]
    #[arg(long, value_name = "RATE")]
    baud: Option<String>,
    /// Follow this adapter from socket to socket, by its serial number
    #[arg(long)]
    by_serial: bool,
}

impl AdaptersCommand {
    /// On a terminal, asks for what the command line left open.
    pub fn ask(&self, arguments: &mut Vec<String>) -> std::io::Result<()> {
        let Self::Adopt(options) = self;
        let open = [
            ("baud", BAUD_QUESTION, "9600", options.baud.is_none()),
            ("agents", AGENTS_QUESTION, "none", options.agents.is_none()),
        ];
        for (flag, question, usual, _) in
            open.into_iter().filter(|open| open.3 && std::io::stdin().is_terminal())
        {
            eprint!("{question} [{usual}] ");
            let answer =
                std::io::stdin().lines().next().ok_or(std::io::ErrorKind::UnexpectedEof)??.to_lowercase();
            arguments.push(format!("--{flag}={}", answer.split_whitespace().next().unwrap_or(usual)));
        }
        Ok(())
    }
}

impl Session<'_> {
    pub async fn adapters(&self, command: Option<AdaptersCommand>) -> anyhow::Result<()> {
        if let Some(AdaptersCommand::Adopt(options)) = command {
            return self.adopt(options).await;
        }
        let adapters = self.core.adapters(self.person).await?;
        let rows = adapters.iter().map(|adapter| {
            let known = |fact: &Option<String>| fact.clone().unwrap_or("-".into());
            let (path, chip, socket) =
                (adapter.path.display().to_string(), adapter.chip.clone(), adapter.socket.clone());
            [path, chip, socket, known(&adapter.serial_number), known(&adapter.host), known(&adapter.product)]
        });
        let heads = ["ADAPTER", "CHIP", "SOCKET", "SERIAL", "HOST", "PRODUCT"];
        let mut text = table(heads, rows, "No USB-serial adapter is plugged in.");
        if adapters.iter().any(|adapter| adapter.host.is_none()) {
            text.push_str("\nTo make a host of one: portcullis adapters adopt NAME --adapter ADAPTER");
        }
        self.out.data(&adapters, |_| text).await
    }

    async fn adopt(
        &self,
        AdoptOptions { name, adapter, agents, baud, by_serial }: AdoptOptions,
    ) -> anyhow::Result<()> {
        let agent_access =
            agents.ok_or_else(|| Code::BadArgument.because(AGENTS_QUESTION, "Answer with --agents."))?;
        let baud = match baud.as_deref().unwrap_or("9600") {
            "detect" => None,
            rate => Some(
                rate.parse().map_err(|_| Code::BadArgument.because(BAUD_QUESTION, "Answer with --baud."))?,
            ),
        };
        let adopted =
            self.core.adopt(self.person, Adoption { adapter, name, baud, agent_access, by_serial }).await?;
        let text =
            |Adopted { host, path, baud, baud_not_found, pending }: &Adopted| {
                let mut text = format!("{host} is on {path} at {baud} baud.");
                text.extend(pending.iter().map(|pending| format!("\n{pending}")));
                text.extend(baud_not_found.iter().map(|why| {
                    format!("\nIts rate was not found. {why} Try `portcullis baud {host}` later.")
                }));
                text
            };
        self.out.data(&adopted, text).await
    }
}
