//! `console`: a person's terminal on a host, or a program's pipes.
//!
//! Standard output carries only what the device printed. The box's own words go to standard error.

mod display;
mod menu;
mod picker;
mod typing;

use clap::Args;
use portcullis::ops::{AttachMode, AttachOptions, Attachment, StartAt};
use tokio::sync::watch;

pub use display::RESET;
use display::{Display, Notices};
use typing::Typist;

use super::Session;
use super::io::Io;

#[derive(Args)]
#[command(
    after_help = "At a terminal, Ctrl-] opens the menu, and Ctrl-] q leaves. With pipes there is no menu, \
                        and it ends once the input has been typed and answered."
)]
pub struct ConsoleOptions {
    /// Leave it out to pick from a list
    pub host: Option<String>,
    /// Only watch: nothing is sent, and nobody is kept from typing
    #[arg(long, conflicts_with = "take")]
    pub watch: bool,
    /// Take the console from whoever has it, and stop an agent's work on it
    #[arg(long)]
    pub take: bool,
    /// Start with what the device prints next
    #[arg(long)]
    pub no_history: bool,
}

impl Session<'_> {
    pub async fn console(&self, options: ConsoleOptions, io: &mut Io) -> anyhow::Result<()> {
        let host = match options.host {
            Some(host) => Some(host),
            None => self.pick_host(io).await?,
        };
        let Some(host) = host else { return Ok(()) };
        let mode = match (options.watch, options.take) {
            (true, _) => AttachMode::Watch,
            (_, true) => AttachMode::Take,
            _ => AttachMode::IfFree,
        };
        let start = if options.no_history { StartAt::Live } else { StartAt::Recent };
        let options =
            AttachOptions { mode, start, raw: !io.on_screen, size: io.terminal, ..Default::default() };
        let Attachment { host, viewer, keyboard } = self.core.attach(self.person, &host, options).await?;
        let at_terminal = io.terminal.is_some();
        let notices = Notices { out: self.out.clone(), at_terminal };
        let (shown, last_shown) = watch::channel(None);
        let display = Display { host: &host, notices: &notices, shown };
        let typist =
            Typist { session: self, host: &host, keyboard: &keyboard, notices: &notices, last_shown };
        let result = tokio::select! {
            biased;
            result = typist.run(io, mode == AttachMode::Watch) => result,
            result = display.run(viewer) => result,
        };
        drop(keyboard);
        if io.on_screen {
            self.out.bytes(format!("{RESET}\r\n").as_bytes()).await?;
        }
        result
    }
}
