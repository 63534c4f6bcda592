//! One cleared action on one console, from waking it to the end of the output.

mod arrival;
mod baud;
mod contract;
mod entry;
mod follow;
mod keys;
mod login;
mod press;
mod session;
#[cfg(test)]
mod tests;
mod wake;

pub use arrival::{arrive, get_in};
pub use baud::detect_baud;
pub use contract::{Account, Accounts, End, Errand, Halt, Heard, Outcome, Stop, Wire};
pub use keys::Key;
use session::{Session, Sink, Step};

use crate::dialect::Mode;
use crate::dialect::reader::View;

/// Types `command`, and follows it to its end.
pub async fn command(wire: &mut impl Wire, errand: &Errand, command: &str) -> Outcome {
    let mut session = Session::new(wire, errand);
    session.command(command).await.unwrap_or_else(Outcome::from)
}

/// Presses `keys`, and follows what they cause until the console settles.
pub async fn keys(wire: &mut impl Wire, errand: &Errand, keys: &[Key]) -> Outcome {
    let mut session = Session::new(wire, errand);
    let end = session.press(keys).await.unwrap_or_else(|end| end);
    Outcome { end, exit_code: None, device_error: session.complaint(false) }
}

/// Wakes the console and logs in, for a person.
pub async fn log_in(wire: &mut impl Wire, errand: &Errand) -> Outcome {
    let mut session = Session::new(wire, errand);
    session.for_person = true;
    let end = session.ready().await.map_or_else(|end| end, |_| End::Done);
    // The session is the person's now, and no agent's.
    session.reader().touched();
    end.into()
}

impl<W: Wire> Session<'_, W> {
    async fn command(&mut self, command: &str) -> Step<Outcome> {
        if command.trim().is_empty() || command.contains(char::is_control) {
            let why = "A command is one line of printable text: use send_keys for Enter and control keys.";
            return Err(End::Failed(why.into()));
        }
        self.encode(command)?;
        let prompt = self.ready().await?;
        if self.enabled_by.as_deref().is_some_and(|enable| enable.eq_ignore_ascii_case(command.trim())) {
            return Ok(End::Done.into());
        }
        let (mode, device) = {
            let reader = self.reader();
            (reader.mode(), reader.device_name())
        };
        let takes_help_key = matches!(mode, Some(Mode::User | Mode::Privileged | Mode::Config));
        let end = match command.trim_end().strip_suffix('?').filter(|_| takes_help_key) {
            Some(start) => self.ask_for_help(&prompt, start).await?,
            None => {
                self.enter(&prompt, command, command, b"\r").await?;
                self.follow(follow::Until::Ended).await?
            }
        };
        let prints_only = self.reader().only_prints(command);
        let device_error = self.complaint(prints_only);
        let mut exit_code = None;
        if end == End::Done {
            // The command has run. What fails from here on does not change that.
            self.sink = Sink::Discard;
            let view = self.reader().view();
            if view.is_known_prompt() && self.still_in(mode, &device) {
                exit_code = self.exit_status(&view, command).await.unwrap_or(None);
            } else if !view.typed.is_empty() {
                let _ = self.clear_line(view).await;
            }
        }
        Ok(Outcome { end, exit_code, device_error: device_error.filter(|_| exit_code != Some(0)) })
    }

    /// Types the line if the clearance still holds once it has been echoed, and sends `key` to enter it.
    async fn enter(&mut self, prompt: &View, text: &str, command: &str, key: &[u8]) -> Step<()> {
        let echoed = self.type_text(prompt, text).await?;
        if !self.is_cleared() {
            self.take_back().await;
            return Err(End::Stale);
        }
        self.sink = Sink::Output;
        self.send_entered(Some(command), echoed, key).await?;
        self.entered = true;
        Ok(())
    }

    /// On network gear `?` acts at once and leaves the line typed, so that an Enter would run it.
    async fn ask_for_help(&mut self, prompt: &View, start: &str) -> Step<End> {
        let before = self.reader().lines();
        self.enter(prompt, start, &format!("{start}?"), b"?").await?;
        if self.wait_for(entry::ECHO_WAIT, |reader| reader.lines() > before).await? {
            return self.follow(follow::Until::Ended).await;
        }
        self.take_back().await;
        self.reader().doubt_prompt();
        Err(End::Failed("The device gave no help for `?`, and the line was not entered: try `help`.".into()))
    }

    /// Whether the shell that ran the command is the one that now prompts.
    fn still_in(&self, mode: Option<Mode>, device: &str) -> bool {
        let reader = self.reader();
        // A prompt with no host in it is named by its directory.
        let names_host = reader.view().text.contains('@');
        reader.mode() == mode && (!names_host || reader.device_name() == device)
    }
}
