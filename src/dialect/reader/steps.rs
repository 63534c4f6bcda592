//! How an exchange tells the reader what it is doing, and what it asks in return.

use std::time::Duration;

use tokio::time::Instant;

use super::flow::{Afterword, Phase, Said};
use super::prompts::stem;
use super::task::Task;
use super::view::Place;
use super::{Reader, Refusals, Sign, Timing, View};
use crate::terminal::Line;

/// What exchanges have found out about a console, for later ones.
#[derive(Default)]
pub(crate) struct Memory {
    /// The prompt ended one of the box's own commands, and nobody has typed since.
    pub line_is_empty: bool,
    /// The length of text that was left typed at a prompt that is no longer on show.
    pub unsent: usize,
    /// Whether typing is echoed before Enter.
    pub echoes: Option<bool>,
    /// The name of a device that did not give its exit status when asked.
    pub no_exit_status: Option<String>,
    /// The user that the box itself logged in as, if nobody else has had the console since.
    pub own_login: Option<Option<String>>,
    pub refusals: Refusals,
    pub lost_output: bool,
    /// The session is new, so the device will speak first.
    pub just_started: bool,
}

impl Reader {
    /// An exchange begins.
    pub(crate) fn attend(&mut self, now: Instant) {
        self.learn_standing(now);
        self.flow.said = Some(Vec::new());
    }

    /// The exchange is over, however it ended.
    pub(crate) fn leave(&mut self) {
        self.stop_reading();
        self.flow.said = None;
        self.catch_up();
    }

    pub(crate) fn take_said(&mut self) -> Vec<Said> {
        self.flow.said.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub(crate) fn sent(&mut self) {
        self.pace.sent();
        self.flow.afterword = None;
        self.settled = false;
    }

    pub(crate) fn last_heard(&self) -> Option<Instant> {
        self.pace.last_heard
    }

    pub(crate) fn gap(&self) -> Duration {
        self.pace.gap()
    }

    pub(crate) fn timing(&self) -> Timing {
        self.pace.timing
    }

    /// How many visible lines have been completed, log lines aside.
    pub(crate) fn lines(&self) -> u64 {
        self.flow.lines
    }

    pub(crate) fn application_keys(&self) -> bool {
        self.transcript.editor.application_keys
    }

    /// A command, a person's or the box's, has not been seen to end.
    pub(crate) fn is_running(&self) -> bool {
        self.flow.task.is_some() || self.flow.rebooting
    }

    /// Whether the session is known to be over.
    pub(crate) fn is_logged_out(&self) -> bool {
        !self.is_away()
            && (!self.flow.in_session || self.flow.task.as_ref().is_some_and(|task| task.ends_session))
    }

    /// Whether a login prompt would be the device's own, as after an idle logout.
    pub(crate) fn expects_login(&self) -> bool {
        let unprovoked = self.flow.task.as_ref().is_none_or(|task| !task.ours && !task.opens_session);
        self.is_logged_out() || unprovoked && !self.is_away()
    }

    /// Whether the console may be talking to a further device, which must get none of this one's secrets.
    pub(super) fn is_away(&self) -> bool {
        self.flow.away_from.is_some()
    }

    /// Whether a session on a further device was opened here, and this one's prompt has not come back.
    pub(crate) fn shows_another_device(&self) -> bool {
        self.flow.away_from.as_ref().is_some_and(|home| {
            let view = self.view();
            view.sign != Sign::Prompt || stem(&view.text) != home
        })
    }

    /// Whether it asks for an existing password, and not for a new one or another secret.
    pub(crate) fn is_password_prompt(&self, view: &View) -> bool {
        self.lexicon.passwords.matches(&view.text)
    }

    pub(crate) fn takes_single_key(&self, view: &View) -> bool {
        self.lexicon.single_key_questions.matches(&view.text)
    }

    pub(crate) fn is_error(&self, line: &str) -> bool {
        self.lexicon.errors.matches(line)
    }

    pub(crate) fn only_prints(&self, command: &str) -> bool {
        self.lexicon.print_only.matches(command.trim())
    }

    pub(crate) fn has_queries(&self) -> bool {
        !self.transcript.editor.queries.is_empty()
    }

    /// The replies to the terminal queries that the device may be waiting on.
    pub(crate) fn take_answers(&mut self) -> String {
        let queries = std::mem::take(&mut self.transcript.editor.queries);
        queries.into_iter().map(|query| self.screen.answer(query)).collect()
    }

    /// Takes a view as true.
    pub(crate) fn accept(&mut self, view: &View) {
        self.note_view(view);
        self.settled = true;
    }

    /// Takes a line of no known shape as the prompt.
    pub(crate) fn adopt(&mut self, prompt: &str) {
        self.learn(prompt);
    }

    /// Nothing is known to be running, and the prompt must be seen afresh before it is used.
    pub(crate) fn doubt_prompt(&mut self) {
        self.stop_reading();
        self.flow.task = None;
        self.detach_line();
        self.flow.above = None;
    }

    /// Takes the cursor's line away, so that what the device prints next stands alone.
    fn detach_line(&mut self) -> String {
        let mut text = self.transcript.editor.cut();
        if let Some(start) = self.flow.log_start(&text, &self.lexicon, &self.prompts) {
            let log = text.split_off(start);
            self.flow.said.iter_mut().for_each(|said| said.push(Said::Log(log.trim().to_owned())));
        }
        text
    }

    /// `text` is about to be typed at `view`.
    pub(crate) fn begin_typing(&mut self, view: &View, text: &str) {
        self.detach_line();
        self.flow.reopen(view.text.clone());
        self.flow.phase = Phase::Typing { text: text.to_owned(), lines: Vec::new() };
        self.transcript.editor.printed = Some(String::new());
        self.transcript.editor.queries.clear();
        self.memory.line_is_empty = false;
    }

    /// What follows is no command's echo or output.
    pub(crate) fn stop_reading(&mut self) {
        self.flow.phase = Phase::Watching;
        self.flow.held.clear();
        self.flow.last_page.clear();
        self.transcript.editor.reinstate_marker();
        self.transcript.editor.printed = None;
    }

    /// The line is about to be entered. `command` is `None` for an answer, which starts nothing new.
    pub(crate) fn enter(&mut self, command: Option<&str>, echoed: bool) {
        self.detach_line();
        self.flow.above = None;
        self.transcript.editor.printed = None;
        self.flow.phase = Phase::Entered { echoed };
        self.flow.touched = false;
        self.memory.lost_output = false;
        if let Some(command) = command {
            let prompt = self.prompts.current().map_or("", |known| &known.text);
            self.flow.note_context(&format!("{prompt}{command}"));
            self.flow.task = Some(Task::new(&self.lexicon, command, true));
            self.flow.note_prompt(prompt);
            self.pace.next_command();
        }
    }

    /// Keys are about to be pressed at `view`, and what they cause is wanted as output.
    pub(crate) fn begin_keys(&mut self, view: &View) {
        self.memory.lost_output = false;
        self.memory.line_is_empty = false;
        self.flow.phase = match view.sign {
            Sign::Prompt | Sign::Question | Sign::Secret | Sign::Login => {
                self.detach_line();
                self.flow.reopen(format!("{}{}", view.text, view.typed));
                Phase::Entered { echoed: true }
            }
            _ => Phase::Output,
        };
        if matches!(view.sign, Sign::Pager | Sign::LastPage) {
            self.turn_page(view);
        }
    }

    /// The pager in `view` is about to be answered.
    pub(crate) fn turn_page(&mut self, view: &View) {
        if view.sign == Sign::LastPage {
            while self.flow.held.pop_back_if(|line| line == "~").is_some() {}
        }
        let cursor = self.transcript.editor.text();
        if view.place == Place::Cursor && self.flow.log_start(&cursor, &self.lexicon, &self.prompts).is_none()
        {
            self.drop_redrawn(view);
            if self.transcript.editor.paints > 0 {
                self.flow.end_painted_page(view.sign == Sign::LastPage);
            }
            return self.transcript.editor.retire(&view.text);
        }
        self.withdraw(view);
        self.detach_line();
        self.flow.reopen(view.head.clone());
    }

    /// Takes what `view` stands on out of the output.
    fn withdraw(&mut self, view: &View) {
        match view.place {
            Place::Above => self.flow.unhold(),
            Place::Cursor => self.drop_redrawn(view),
        }
    }

    /// A device may draw its prompt or marker again after a log line. The first is not output.
    fn drop_redrawn(&mut self, view: &View) {
        let Some(above) = self.flow.above.as_ref().filter(|above| above.logged || above.open) else { return };
        let first = above.text.trim();
        let redrawn = view.text.trim().starts_with(first) && (first.len() > 1 || first == view.text.trim())
            || view.sign == Sign::Prompt && self.prompts.find(&self.lexicon, first).is_some();
        if redrawn {
            self.flow.unhold();
            self.flow.above = None;
        }
    }

    /// Whether lines are held back that `release_held` would hand over.
    pub(crate) fn holds_output(&self) -> bool {
        let above = self.flow.above.as_ref().map_or("", |above| above.text.trim_end());
        let begins_prompt =
            self.prompts.all().any(|known| !above.is_empty() && known.text.starts_with(above));
        self.flow.held.iter().any(|line| !line.is_empty())
            && !(begins_prompt
                || self.lexicon.prompt_headers.matches(above)
                || self.flow.waits(&self.lexicon, &self.prompts))
    }

    pub(crate) fn release_held(&mut self) {
        let blanks = self.flow.held.iter().rev().take_while(|line| line.is_empty()).count();
        self.flow.release(self.flow.held.len() - blanks);
    }

    /// The command's output ends at `view`.
    pub(crate) fn finish(&mut self, view: &View, now: Instant) {
        let mut line = self.transcript.editor.text();
        let log = self.flow.log_start(&line, &self.lexicon, &self.prompts);
        line.truncate(log.unwrap_or(usize::MAX));
        let last = match view.sign {
            Sign::Nothing | Sign::Program => line,
            // The view holds only the end of a long line.
            Sign::Prompt if view.place == Place::Cursor && !view.head.is_empty() => {
                line.truncate(line.rfind(view.text.trim_end()).unwrap_or(0));
                line
            }
            Sign::Prompt | Sign::Pager | Sign::LastPage => view.head.clone(),
            Sign::Question | Sign::Secret | Sign::Login | Sign::Greeting => view.text.clone(),
        };
        if !matches!(view.sign, Sign::Nothing | Sign::Program) {
            self.withdraw(view);
        }
        let is_output = matches!(self.flow.phase, Phase::Output | Phase::Entered { echoed: false });
        if is_output && !last.trim().is_empty() && self.prompts.find(&self.lexicon, &last).is_none() {
            let paged = self.transcript.editor.holds_retired_marker();
            self.flow.hold_last(
                Line { text: &last, paged, painted: false },
                view.place == Place::Cursor,
                &self.lexicon,
            );
        }
        if view.sign == Sign::Prompt {
            while self.flow.held.pop_back_if(|line| self.lexicon.prompt_headers.matches(line)).is_some() {}
            self.flow.afterword = Some(Afterword { ended: now, pause: None, lines: Vec::new(), size: 0 });
            self.memory.line_is_empty = view.typed.is_empty();
        }
        self.release_held();
        if log.is_some() || view.sign == Sign::Prompt && !view.head.is_empty() {
            self.detach_line();
            self.flow.reopen(format!("{}{}", view.text, view.typed));
        }
        self.stop_reading();
        if view.sign != Sign::Nothing {
            self.accept(view);
        }
    }

    /// The visible lines that are still held back, and the cursor's line.
    pub(crate) fn unreleased(&self) -> impl Iterator<Item = String> {
        let cursor =
            matches!(self.flow.phase, Phase::Output).then(|| self.transcript.editor.cursor_line(4096).text);
        self.flow.held.iter().cloned().chain(cursor).filter(|line| !line.trim().is_empty())
    }
}
