//! Clearing the line, typing on it, and checking the echo.

use std::time::Duration;

use tokio::time::Instant;

use super::session::{Session, Step};
use super::{End, Wire};
use crate::dialect::Mode;
use crate::dialect::reader::{Echo, Sign, View};

pub(super) const CTRL_C: &[u8] = b"\x03";
pub(super) const CTRL_U: &[u8] = b"\x15";
/// Ctrl-U alone leaves what is right of the cursor, so Ctrl-E goes first.
pub(super) const CLEAR: &[u8] = b"\x05\x15";
pub(super) const BACKSPACE: u8 = 0x08;

/// How long a device that has echoed before may take to do so.
pub(super) const ECHO_WAIT: Duration = Duration::from_secs(5);
/// How long to listen for the first echo from a device, which may have none.
const FIRST_ECHO_WAIT: Duration = Duration::from_secs(1);
/// How long a key may take to show an effect.
pub(super) const REACTION: Duration = Duration::from_millis(400);
/// The quiet after which an echo that was redrawn, or a line that was cleared, is taken as it stands.
const REDRAW: Duration = Duration::from_millis(30);

/// `text` without the echoes of the box's own control keys.
pub(super) fn without_junk(text: &str) -> String {
    ["^E", "^U", "^C", "^H"]
        .iter()
        .fold(text.to_owned(), |text, junk| text.replace(junk, ""))
        .trim()
        .to_owned()
}

impl<W: Wire> Session<'_, W> {
    fn clearing_keys(&self) -> &'static [u8] {
        // Ctrl-E puts MicroPython into paste mode.
        if self.reader().mode() == Some(Mode::Other) { CTRL_U } else { CLEAR }
    }

    /// Leaves the line at `prompt` empty. The view that it gives may be of something else by then.
    pub(super) async fn clear_line(&mut self, prompt: View) -> Step<View> {
        let mut view = prompt;
        let mut junk_only = false;
        for step in 0..4 {
            let keys = match step {
                0 => self.clearing_keys().to_vec(),
                1 if junk_only => continue,
                1 => vec![BACKSPACE; view.typed.chars().count() + 1],
                2 => CTRL_C.to_vec(),
                // Enter can run nothing but the junk, unless it repeats a bootloader's last command.
                _ if junk_only && self.reader().mode() != Some(Mode::Bootloader) => b"\r".to_vec(),
                _ => break,
            };
            let (before, lines) = (view.typed.clone(), self.reader().lines());
            self.send(&keys).await?;
            if before.is_empty() {
                let gap = self.reader().gap();
                self.wait_for(REDRAW + gap, |_| false).await?;
            } else {
                let limit = if step == 3 { ECHO_WAIT } else { REACTION };
                self.wait_for(limit, |reader| reader.lines() > lines || reader.view().is_clean_prompt())
                    .await?;
            }
            view = self.settle(REACTION, ECHO_WAIT).await?.unwrap_or_default();
            if view.sign != Sign::Prompt || view.typed.is_empty() {
                self.reader().memory.line_is_empty = view.sign == Sign::Prompt;
                return Ok(view);
            }
            junk_only = without_junk(&view.typed).is_empty();
        }
        let why = "Text was left typed at the prompt and the device would not clear it: look with read_console, \
                   and remove it with send_keys.";
        Err(End::Blocked(why.into()))
    }

    /// Types `text` at `at` with no Enter, and says whether it was echoed. A wrong echo is taken back.
    pub(super) async fn type_text(&mut self, at: &View, text: &str) -> Step<bool> {
        let bytes = self.encode(text)?;
        self.answer_queries().await?;
        self.reader().begin_typing(at, text);
        let echo = async {
            self.send(&bytes).await?;
            self.await_echo(bytes.len()).await
        };
        let echo = echo.await;
        let expected = self.reader().memory.echoes == Some(true);
        let why = match echo {
            Ok(Echo::Exact | Echo::Redrawn) => {
                self.reader().memory.echoes = Some(true).filter(|_| !text.is_empty() || expected);
                return Ok(true);
            }
            Ok(Echo::Nothing) if !expected => {
                self.reader().memory.echoes = Some(false);
                return Ok(false);
            }
            Ok(Echo::Nothing) => {
                "The device did not echo the command, so it was not entered: it may be hung or \
                                  disconnected. Look with read_console, then try again."
            }
            Ok(Echo::Other) if !text.is_ascii() => {
                "The device's echo differed from the command, so it was taken back and not entered: \
                 write it in ASCII, or have a person set the host's `encoding`."
            }
            Ok(Echo::Other) => {
                "The device's echo differed from the command, so it was taken back and not entered: \
                                look with read_console, then try again."
            }
            Err(end) => {
                self.take_back().await;
                return Err(end);
            }
        };
        let moved_on = self.take_back().await;
        if echo == Ok(Echo::Nothing) {
            let mut reader = self.reader();
            reader.memory.echoes = None;
            reader.memory.unsent = text.chars().count();
            reader.doubt_prompt();
        }
        Err(if moved_on { End::Stale } else { End::Failed(why.into()) })
    }

    async fn await_echo(&mut self, length: usize) -> Step<Echo> {
        let started = Instant::now();
        let on_wire = self.reader().timing().character * u32::try_from(length).unwrap_or(u32::MAX);
        let limit = started + on_wire * 4 + ECHO_WAIT * 4;
        loop {
            let now = Instant::now();
            let (echo, gap, echoes) = {
                let reader = self.reader();
                (reader.echo(), reader.gap(), reader.memory.echoes)
            };
            let active = self.last_activity().unwrap_or(started);
            let deadline = match (echo, echoes) {
                (Echo::Exact, _) => return Ok(echo),
                (Echo::Redrawn, _) => active + gap + REDRAW,
                (Echo::Nothing, Some(false)) => started + gap,
                (Echo::Nothing, None) => started + FIRST_ECHO_WAIT,
                (Echo::Nothing, Some(true)) => started + ECHO_WAIT,
                (Echo::Other, _) => active + gap + ECHO_WAIT / 2,
            };
            if now >= deadline.min(limit) {
                return Ok(echo);
            }
            self.wait(deadline.min(limit)).await?;
        }
    }

    /// Clears what this exchange typed, and says whether the device had moved on from its prompt.
    pub(super) async fn take_back(&mut self) -> bool {
        let (view, typed_at) = {
            let mut reader = self.reader();
            let intact = matches!(reader.echo(), Echo::Exact | Echo::Redrawn);
            reader.stop_reading();
            (if intact { View::default() } else { reader.view() }, reader.prompt())
        };
        if !matches!(view.sign, Sign::Prompt | Sign::Nothing | Sign::Login) {
            // Any key could be taken for an answer.
            return true;
        }
        let keys = self.clearing_keys();
        self.reader().sent();
        self.wire.take_back(keys).await;
        self.mark_sent();
        let _ = self.wait_for(REACTION, |reader| reader.view().is_clean_prompt()).await;
        view.sign == Sign::Login || view.sign == Sign::Prompt && Some(view.text.trim()) != typed_at.as_deref()
    }

    /// Sends the key that enters the line. `command` is `None` for an answer.
    pub(super) async fn send_entered(&mut self, command: Option<&str>, echoed: bool, key: &[u8]) -> Step<()> {
        self.reader().enter(command, echoed);
        let sent = self.send(key).await;
        if sent.is_err() {
            let keys = self.clearing_keys();
            self.wire.take_back(keys).await;
            self.reader().doubt_prompt();
        }
        sent
    }

    /// Types and enters a line of the box's own.
    pub(super) async fn enter_own(&mut self, prompt: &View, command: &str) -> Step<()> {
        let echoed = self.type_text(prompt, command).await?;
        self.send_entered(Some(command), echoed, b"\r").await
    }
}
