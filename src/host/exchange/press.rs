//! Pressing keys, one answer at a time.

use std::time::Duration;

use super::entry::REACTION;
use super::follow::Until;
use super::keys::Stroke;
use super::session::{Session, Sink, Step};
use super::wake::blocked;
use super::{End, Key, Wire};
use crate::dialect::reader::{Sign, View};

/// How long a question that is known to act on one key is given to do so.
const SINGLE_KEY_WAIT: Duration = Duration::from_secs(3);

impl<W: Wire> Session<'_, W> {
    pub(super) async fn press(&mut self, keys: &[Key]) -> Step<End> {
        for key in keys {
            if let Key::Text(text) = key {
                self.encode(text)?;
            }
        }
        if !self.is_cleared() {
            return Err(End::Stale);
        }
        let at_pager = matches!(self.reader().view().sign, Sign::Pager | Sign::LastPage);
        let backs_out = matches!(keys, [key] if key.interrupts() || at_pager && key.pages());
        // The box cannot change account first, as it does for a command: keys are meant for what is on show.
        if self.must_change_account() && !backs_out {
            return blocked(
                "Agents work only under their own account here, and the console is not logged in to it: run a command, which logs in, or back out with [\"Ctrl+C\"].",
            );
        }
        self.sink = Sink::Output;
        let mut end = End::Done;
        // Nothing is typed ahead: each line waits for the device to be done with the one before.
        for line in keys.split_inclusive(Key::is_enter) {
            if matches!(end, End::Unknown(_)) {
                return Ok(End::Unknown("The device showed no prompt after some of the keys, so the rest were not sent: look with read_console.".into()));
            }
            end = self.press_line(line).await?;
        }
        self.reader().memory.line_is_empty = false;
        Ok(end)
    }

    /// Presses keys of which only the last may be Enter.
    async fn press_line(&mut self, keys: &[Key]) -> Step<End> {
        let view = self.reader().view();
        let (lines, heard) = {
            let mut reader = self.reader();
            reader.begin_keys(&view);
            (reader.lines(), reader.last_heard())
        };
        let at_line =
            matches!(view.sign, Sign::Prompt | Sign::Question | Sign::Secret | Sign::Login | Sign::Greeting);
        let mut typed = view.typed.clone();
        for (index, key) in keys.iter().enumerate() {
            match key {
                _ if key.is_enter() && at_line => {
                    let command = Some(typed.as_str()).filter(|_| view.sign == Sign::Prompt);
                    let echoed = self.reader().memory.echoes != Some(false);
                    self.reader().enter(command, echoed);
                    self.strike(key).await?;
                    return self.follow(Until::Ended).await;
                }
                Key::Text(text) if index == 0 && view.sign == Sign::Question && view.typed.is_empty() => {
                    if self.answer(&view, text).await? {
                        // What is left of the answer would go to whatever the device asks next.
                        return self.follow(Until::Ended).await;
                    }
                }
                _ => self.strike(key).await?,
            }
            if let Key::Text(text) = key {
                typed.push_str(text);
            }
        }
        let asked = at_line && view.sign != Sign::Prompt;
        self.wait_for(
            REACTION,
            |reader| if asked { reader.lines() > lines } else { reader.last_heard() > heard },
        )
        .await?;
        if asked && self.reader().lines() == lines {
            self.reader().accept(&view);
            return Ok(End::NeedsInput);
        }
        self.follow(if view.sign == Sign::Question { Until::Ended } else { Until::Quiet }).await
    }

    /// Types the answer to a question, and says whether the device acted on its first character.
    async fn answer(&mut self, question: &View, text: &str) -> Step<bool> {
        let (single_key, lines) = {
            let reader = self.reader();
            (reader.takes_single_key(question), reader.lines())
        };
        let (first, rest) = text.split_at(text.ceil_char_boundary(1));
        self.strike(&Key::Text(first.into())).await?;
        let gap = self.reader().gap();
        let wait = match (single_key, first) {
            (true, _) => SINGLE_KEY_WAIT,
            (_, "y" | "Y" | "n" | "N") => SINGLE_KEY_WAIT / 2,
            _ => REACTION + gap,
        };
        let shown = format!("{}{first}", question.text);
        let acted = self.wait_for(wait, |reader| {
            let view = reader.view();
            let line = format!("{}{}", view.text, view.typed);
            let unchanged = [&question.text, &shown].iter().any(|text| {
                text.split_whitespace().flat_map(str::chars).eq(line.split_whitespace().flat_map(str::chars))
            });
            reader.lines() > lines || view.sign != Sign::Nothing && !unchanged
        });
        if acted.await? {
            return Ok(true);
        }
        if !rest.is_empty() {
            self.strike(&Key::Text(rest.into())).await?;
        }
        Ok(false)
    }

    async fn strike(&mut self, key: &Key) -> Step<()> {
        let application_keys = self.reader().application_keys();
        match key.stroke(application_keys) {
            Stroke::Text(text) => self.send(&self.encode(text)?).await?,
            Stroke::Bytes(bytes) => self.send(&bytes).await?,
            Stroke::Control(control) => {
                self.reader().sent();
                self.wire.control(control).await.map_err(|why| self.stopped(why))?;
                self.mark_sent();
            }
        }
        self.entered = true;
        Ok(())
    }
}
