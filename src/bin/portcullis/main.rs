//! The ways into Portcullis. Each authenticates, translates, and calls the library's core.

mod bridge;
mod card;
mod cli;
mod control;
mod demo;
mod http;
mod in_place;
mod manuals;
mod mcp;
mod runtime;
mod serve;
mod setup;
mod snippets;
mod ssh;
mod tls;
mod watchdog;
mod web;

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use portcullis::config::Config;
use portcullis::store::Folder;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use cli::{Cli, Command, Local};

fn main() -> ExitCode {
    let cli = Cli::parse();
    let json = cli.json;
    match run(cli) {
        Ok(status) => status.into(),
        Err(error) => {
            eprint!("{}", cli::complaint(&error, json));
            ExitCode::FAILURE
        }
    }
}

fn run(Cli { config, json, command }: Cli) -> anyhow::Result<u8> {
    let local = match command {
        Command::Local(local) => local,
        Command::Operation(cli::Operation::Doctor) => {
            return cli::rack::doctor_here(&config, json).map(|()| 0);
        }
        Command::Operation(operation) => {
            let folder = Folder::new(Config::state_dir_of(&config)?);
            start_logging(Level::WARN);
            return control::run(&config, &folder, operation, json);
        }
    };
    match local {
        Local::Check => setup::check(&config, json),
        Local::Init(options) => setup::init(&config, options, json),
        Local::Card(options) => card::run(&config, options, json),
        Local::Completions { shell } => manuals::completions(shell),
        Local::Manuals { folder } => manuals::pages(&folder),
        Local::Serve => serve(&config),
        Local::Demo => {
            start_logging(Level::WARN);
            runtime::on_all_cores(demo::run(json))
        }
        Local::Bridge(options) => runtime::on_all_cores(bridge::run(options)),
    }?;
    Ok(0)
}

fn serve(config: &Path) -> anyhow::Result<()> {
    start_logging(Level::INFO);
    runtime::on_all_cores(serve::run(config))
}

/// To the journal under systemd, and to standard error elsewhere. Libraries log only their errors, as
/// their other levels can hold whole payloads.
fn start_logging(level: Level) {
    let level = std::env::var("PORTCULLIS_LOG").ok().and_then(|name| name.parse().ok()).unwrap_or(level);
    // To rmcp, an agent that hangs up before its answer is an error.
    let filter = Targets::new()
        .with_target("rmcp::service", LevelFilter::OFF)
        .with_targets([("portcullis", level), ("audit", level)])
        .with_default(Level::ERROR);
    let journal = stderr_is_the_journal().then(tracing_journald::layer).and_then(Result::ok);
    let plain = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let plain = journal.is_none().then(|| plain.with_ansi(std::io::stderr().is_terminal()));
    tracing_subscriber::registry().with(filter).with(journal).with(plain).init();
}

/// The variable alone does not tell: a shell started from a service inherits it.
fn stderr_is_the_journal() -> bool {
    let stderr = rustix::fs::fstat(std::io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    stderr.is_ok_and(|stderr| std::env::var("JOURNAL_STREAM") == Ok(stderr))
}
