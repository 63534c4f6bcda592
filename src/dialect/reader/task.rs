//! What is running on a console, and whether its session is still open.

use super::flow::{Flow, MAX_NOTED, Phase};
use super::lexicon::Lexicon;
use super::prompts::{Prompts, is_bare, prompt_end, stem};
use crate::dialect::Mode;

/// A command that was entered and has not been seen to end.
#[derive(Default)]
pub(super) struct Task {
    pub command: String,
    /// The box entered it, rather than a person.
    pub ours: bool,
    pub prints_only: bool,
    pub prints_logs: bool,
    pub prints_version: bool,
    pub changes_prompt: bool,
    pub opens_session: bool,
    pub ends_session: bool,
    pub printed: bool,
    /// Its output has held a line that starts like the prompt.
    pub imitates_prompt: bool,
}

impl Task {
    pub fn new(lexicon: &Lexicon, command: &str, ours: bool) -> Self {
        let command = command.trim();
        let opens_session = lexicon.open_session.matches(command);
        Self {
            command: command.to_owned(),
            ours,
            prints_only: lexicon.print_only.matches(command),
            prints_logs: lexicon.print_logs.matches(command),
            prints_version: ours && lexicon.print_version.matches(command),
            changes_prompt: opens_session || lexicon.change_prompt.matches(command),
            opens_session,
            ends_session: lexicon.end_session.matches(command),
            ..Self::default()
        }
    }

    /// Whether the command may have given the device this name, or reached a device by it.
    pub fn names(&self, name: &str) -> bool {
        self.command.rsplit([' ', '=', '@']).next().is_some_and(|last| last.trim_matches('"') == name)
    }

    /// Whether a number that has changed in the prompt after it has done so by itself.
    pub fn leaves_numbers_alone(&self) -> bool {
        let names_one = self.command.contains(|c: char| c.is_ascii_digit());
        self.prints_only || self.ours && !self.changes_prompt && !self.ends_session && !names_one
    }
}

impl Flow {
    pub fn note_context(&mut self, text: &str) {
        self.context.swap(0, 1);
        text.get(..text.floor_char_boundary(MAX_NOTED))
            .unwrap_or_default()
            .trim()
            .clone_into(&mut self.context[1]);
    }

    /// Learns what a visible line tells about the device.
    pub fn note(&mut self, text: &str, lexicon: &Lexicon, prompts: &mut Prompts) {
        let text = text.get(..text.floor_char_boundary(MAX_NOTED)).unwrap_or_default();
        self.note_context(text);
        let after_prompt =
            prompts.all().find_map(|known| Some((known, text.strip_prefix(known.text.trim_end())?)));
        if let Some(task) = &mut self.task {
            task.printed = true;
            task.imitates_prompt |= after_prompt.is_some();
        }
        if matches!(self.phase, Phase::Watching) && self.said.is_none() && self.afterword.is_none() {
            let entered = after_prompt.filter(|(known, _)| !is_bare(&known.text) || self.task.is_none());
            self.note_entered(text, entered.map(|(_, command)| command), lexicon);
        }
        if !lexicon.landmarks.matches(text) {
            return;
        }
        let in_version_output = self.task.as_ref().is_some_and(|task| task.prints_version);
        for (profile, _) in lexicon.signatures.iter().filter(|(_, signature)| signature.matches(text)) {
            prompts.saw_signature(profile, in_version_output);
        }
        let booting = lexicon.boots.matches(text);
        if booting || lexicon.greetings.matches(text) {
            self.note_logout(booting, prompts);
        }
    }

    /// Follows what a person enters. `command` is what follows a known prompt in `line`.
    fn note_entered(&mut self, line: &str, command: Option<&str>, lexicon: &Lexicon) {
        let task = |command: &str| {
            let command = command.trim().trim_end_matches("^C");
            (!command.is_empty()).then(|| Task::new(lexicon, command, false))
        };
        if let Some(command) = command {
            // With nobody typing, text after the prompt is a message from the device.
            self.task = task(command).filter(|task| self.touched || task.opens_session);
            self.note_prompt(line.strip_suffix(command).unwrap_or(line));
        } else if self.task.as_ref().is_none_or(|task| !task.ours)
            && let Some(command) = prompt_end(lexicon, line).and_then(|end| line.get(end..))
        {
            // It may be output. But a session on another device must not be missed: its login is not ours.
            let hop = task(command).filter(|task| task.opens_session);
            self.in_session |= hop.is_some();
            self.task = hop.or(self.task.take().filter(|task| !task.opens_session));
            self.note_prompt(line.strip_suffix(command).unwrap_or(line));
        }
    }

    /// The console was at `prompt`, and `task` is what was entered there, if anything.
    pub fn note_prompt(&mut self, prompt: &str) {
        self.away_from.take_if(|home| home == stem(prompt));
        if self.task.as_ref().is_some_and(|task| task.opens_session) {
            self.away_from.get_or_insert_with(|| stem(prompt).to_owned());
        }
    }

    /// A boot or a greeting ends the session, unless it may be a command's output or another device's.
    pub fn note_logout(&mut self, booting: bool, prompts: &Prompts) {
        let in_shell = prompts.current().is_some_and(|known| known.mode() == Mode::Shell);
        let quoted = |task: &Task| {
            task.opens_session || task.prints_logs || task.ours && (task.prints_only || in_shell)
        };
        if self.task.as_ref().is_none_or(|task| task.ends_session || !quoted(task)) {
            (self.in_session, self.rebooting) = (false, booting);
            self.afterword = None;
        }
    }
}
