//! Bringing a console to an empty prompt, without answering anything on the way.

use std::time::Duration;

use tokio::time::Instant;

use super::entry::{BACKSPACE, CLEAR, CTRL_C, without_junk};
use super::session::{Session, Step};
use super::{End, Wire};
use crate::dialect::Mode;
use crate::dialect::reader::{Sign, View};

/// More steps than any device takes to go from silence through a change of account to its prompt.
const MOST_STEPS: usize = 16;
const SILENCE: Duration = Duration::from_secs(1);
/// How long a busy console is given to finish, and a new session to say something.
const BUSY_WAIT: Duration = Duration::from_secs(3);
const MOST_BUSY_WAITS: usize = 5;
/// Clearing an empty line prints nothing on most devices, so it is hardly waited for.
const CLEAR_WAIT: Duration = Duration::from_millis(100);
const ENTER_WAIT: Duration = Duration::from_secs(3);
/// Some consoles print a banner, and then take their time over the login prompt.
pub(super) const GREETING_WAIT: Duration = Duration::from_secs(20);

pub(super) fn blocked<T>(why: &str) -> Step<T> {
    Err(End::Blocked(why.into()))
}

/// Why nothing can be typed at `view`.
pub(super) fn in_the_way<T>(view: &View) -> Step<T> {
    blocked(match view.sign {
        Sign::Question | Sign::Greeting => {
            "The device is asking a question: answer it or decline it with send_keys, then try again."
        }
        Sign::Secret => {
            "The device is asking for a secret: cancel with send_keys [\"Ctrl+C\"], or ask a person to enter it."
        }
        Sign::Login => {
            "A command left a login prompt showing, which gets no stored secret: cancel with send_keys [\"Ctrl+C\"], or ask a person."
        }
        Sign::Pager | Sign::LastPage => {
            "A pager is showing: leave it with send_keys [\"q\"], then try again."
        }
        Sign::Program => {
            "A full-screen program is running: look with read_console, and leave it with send_keys."
        }
        Sign::Nothing | Sign::Prompt => {
            "The console shows no prompt: look with read_console, and use send_keys if it waits for a key."
        }
    })
}

impl<W: Wire> Session<'_, W> {
    /// Gives the empty prompt, logged in as the errand asks, once the clearance is known to cover it.
    pub(super) async fn ready(&mut self) -> Step<View> {
        let view = self.first_look().await?;
        let can_begin = matches!(view.sign, Sign::Prompt | Sign::Login | Sign::Greeting)
            || self.is_own_login(&view, false);
        if can_begin && !self.is_cleared() {
            return Err(End::Stale);
        }
        self.ready_from(view).await
    }

    pub(super) async fn ready_from(&mut self, mut view: View) -> Step<View> {
        let (mut greeted, mut woken, mut logouts) = (false, false, 0);
        for _ in 0..MOST_STEPS {
            let (own_login, is_empty) =
                (self.is_own_login(&view, greeted), self.reader().memory.line_is_empty);
            self.reader().accept(&view);
            view = match view.sign {
                Sign::Nothing if !woken => {
                    woken = true;
                    self.wake().await?
                }
                Sign::Greeting if own_login => {
                    greeted = true;
                    self.pass_greeting().await?
                }
                Sign::Login | Sign::Secret if own_login => self.log_in(view).await?,
                Sign::Prompt if !is_empty || !view.typed.is_empty() => self.clear_line(view).await?,
                Sign::Prompt if self.must_change_account() => {
                    logouts += 1;
                    self.log_out(&view, logouts, greeted).await?
                }
                Sign::Prompt => match self.enable(&view).await? {
                    Some(view) => view,
                    None if self.is_cleared() => return Ok(view),
                    None => return Err(End::Stale),
                },
                _ => return in_the_way(&view),
            };
        }
        blocked("The console kept changing and never stayed at a prompt: look with read_console.")
    }

    /// What the console waits at, or nothing if it is idle and shows nothing known.
    pub(super) async fn first_look(&mut self) -> Step<View> {
        let speaks_first = {
            let mut reader = self.reader();
            let is_new =
                std::mem::take(&mut reader.memory.just_started) || reader.timing().character.is_zero();
            is_new && reader.last_heard().is_none()
        };
        if speaks_first {
            self.wait_for(BUSY_WAIT, |reader| reader.last_heard().is_some()).await?;
        }
        for _ in 0..MOST_BUSY_WAITS {
            let (lines, running) = {
                let reader = self.reader();
                (reader.lines(), reader.is_running() && reader.is_busy(Instant::now()))
            };
            if let Some(view) = self.settle(if running { BUSY_WAIT } else { SILENCE }, BUSY_WAIT).await? {
                return Ok(view);
            }
            let reader = self.reader();
            let sighting = reader.sighting(Instant::now());
            if sighting.rebooting {
                return blocked(
                    "The device is starting up: wait for its prompt with read_console, then try again.",
                );
            }
            if running {
                break;
            }
            if reader.lines() == lines || !reader.is_busy(Instant::now()) {
                return Ok(View::default());
            }
        }
        blocked(
            "The console is busy with an earlier command: wait for its prompt with read_console, or stop it with send_keys [\"Ctrl+C\"].",
        )
    }

    /// Tries keys that decline and clear, and Enter only if those bring nothing.
    async fn wake(&mut self) -> Step<View> {
        let unsent = std::mem::take(&mut self.reader().memory.unsent);
        let mut shown = Vec::new();
        for (keys, silence) in
            [([CLEAR, &vec![BACKSPACE; unsent]].concat(), CLEAR_WAIT), (CTRL_C.to_vec(), SILENCE)]
        {
            if let Some(view) = self.knock(&keys, silence, &mut shown).await? {
                return Ok(view);
            }
        }
        // Automatic speed sensing takes two.
        for _ in 0..2 {
            let (line, mode, garbled) = {
                let reader = self.reader();
                (without_junk(&reader.view().text), reader.mode(), reader.looks_garbled())
            };
            let may_ask = line.ends_with(['?', ':', ']', ')']) || line.contains(['#', '>', '$']);
            if garbled {
                break;
            }
            // At a bootloader, an empty line repeats the last command.
            let key = if may_ask || mode == Some(Mode::Bootloader) { CTRL_C } else { b"\r" };
            if let Some(view) = self.knock(key, ENTER_WAIT, &mut shown).await? {
                return Ok(view);
            }
        }
        let (garbled, silent) = {
            let reader = self.reader();
            (reader.looks_garbled(), reader.last_heard().is_none())
        };
        match (garbled, silent) {
            (true, _) => blocked(
                "The console prints only noise, as a line does at the wrong speed: detect the baud rate, or have a person set `baud`.",
            ),
            (_, true) => blocked(
                "The console does not answer: have a person check the cable, the device's power and the baud rate.",
            ),
            _ => in_the_way(&View::default()),
        }
    }

    /// Sends `keys`, and gives what they bring. `shown` holds the lines that earlier keys brought.
    async fn knock(&mut self, keys: &[u8], silence: Duration, shown: &mut Vec<String>) -> Step<Option<View>> {
        let lines = self.reader().lines();
        self.send(keys).await?;
        if let Some(view) = self.settle(silence, GREETING_WAIT.min(silence * 5)).await? {
            let mut reader = self.reader();
            reader.memory.line_is_empty = view.is_clean_prompt() && reader.memory.echoes != Some(false);
            return Ok(Some(view));
        }
        let mut reader = self.reader();
        let line = reader.view().text;
        if reader.lines() == lines || without_junk(&line).is_empty() {
            return Ok(None);
        }
        // A line that comes back each time is the device's prompt, whatever it looks like.
        if shown.contains(&line) && !line.trim_end().ends_with(['?', ':']) && !reader.looks_garbled() {
            reader.adopt(&line);
            reader.memory.line_is_empty = true;
            return Ok(Some(reader.view()));
        }
        shown.push(line);
        Ok(None)
    }

    pub(super) async fn pass_greeting(&mut self) -> Step<View> {
        for silence in [ENTER_WAIT, GREETING_WAIT] {
            self.send_entered(None, false, b"\r").await?;
            if let Some(view) = self.page_through(silence, GREETING_WAIT * 3).await? {
                self.finish(&view);
                return Ok(view);
            }
            // Another Enter would be typed ahead of a login prompt that is on its way.
            if !self.reader().view().text.is_empty() || self.reader().unreleased().next().is_some() {
                break;
            }
        }
        let view = self.page_through(GREETING_WAIT, GREETING_WAIT).await?.unwrap_or_default();
        self.finish(&view);
        Ok(view)
    }
}
