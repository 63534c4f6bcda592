//! What one line of text may be waiting for.

use std::time::Duration;

use super::Reader;
use super::flow::Phase;
use super::prompts::{Known, MAX_PROMPT, is_bare, mode_on, prompt_end, related, stem};
use super::task::Task;
use super::view::{Place, Sign, View, ms};
use crate::dialect::Mode;

fn names_file(task: &Task, line: &str) -> bool {
    line.trim() == "standard input" || task.command.split_whitespace().skip(1).any(|word| word == line.trim())
}

impl Reader {
    /// Reads a line that has been ended, with nothing after it.
    pub(super) fn read_ended(&self, line: &str) -> View {
        let view = self.read(line, Place::Above);
        let asks = self.lexicon.questions.bare.matches(line);
        let prints_only = self.flow.task.as_ref().is_some_and(|task| task.prints_only);
        match view.sign {
            Sign::Greeting => view,
            Sign::Question if asks && !prints_only => view.at_least(ms(2000)),
            _ => View::default(),
        }
    }

    pub(super) fn read(&self, line: &str, place: Place) -> View {
        let view = self
            .read_known_prompt(line, place)
            .or_else(|| self.read_pager(line, place))
            .or_else(|| self.read_request(line))
            .or_else(|| self.read_prompt_after_output(line))
            .or_else(|| self.read_typed_at_known_prompt(line))
            .or_else(|| self.read_new_prompt(line))
            .or_else(|| self.read_doubtful(line))
            .unwrap_or_else(|| View::new(Sign::Nothing, line, Duration::ZERO));
        View { place, ..view }
    }

    fn is_noise(&self, line: &str) -> bool {
        line.contains('\u{fffd}') && self.is_noisy()
    }

    /// Picks a patience by what the running command is expected to do.
    fn patience(&self, idle: u64, usual: u64, prints_only: u64) -> Duration {
        ms(self.flow.task.as_ref().map_or(idle, |task| if task.prints_only { prints_only } else { usual }))
    }

    fn read_known_prompt(&self, line: &str, place: Place) -> Option<View> {
        let known = self.prompts.find(&self.lexicon, line)?;
        let is_current = self.prompts.current().is_some_and(|current| current.key == known.key);
        let imitated = self.flow.task.as_ref().is_some_and(|task| task.imitates_prompt);
        let unstyled = place == Place::Cursor && self.prompts.styled && !self.transcript.editor.styled;
        let patience = if !is_current {
            self.patience(0, 10, 3000)
        } else if unstyled && self.flow.task.as_ref().is_some_and(|task| task.printed)
            || known.text.ends_with(' ') != line.ends_with(' ')
        {
            self.patience(20, 1000, 1000)
        } else {
            ms(if imitated { 300 } else { 0 })
        };
        let gap = if self.flow.task.is_some() { self.pace.final_gap() } else { Duration::ZERO };
        Some(View { known: true, ..View::new(Sign::Prompt, line, patience.max(gap)) })
    }

    fn read_pager(&self, line: &str, place: Place) -> Option<View> {
        let editor = &self.transcript.editor;
        let at_cursor = place == Place::Cursor;
        if editor.holds_retired_marker()
            || !at_cursor && self.flow.above.as_ref().is_some_and(|above| above.paged)
        {
            return None;
        }
        let drawn = at_cursor && (editor.application_keys || editor.just_erased || editor.is_addressed());
        let (sign, start, patience) = if let Some(marker) = self.lexicon.last_pages.find(line) {
            (Sign::LastPage, marker.start, ms(if drawn || editor.highlighted { 0 } else { 500 }))
        } else if let Some(marker) = self.lexicon.pagers.bare.find(line) {
            (Sign::Pager, marker.start, Duration::ZERO)
        } else if at_cursor && line.trim_end() == ":" {
            (Sign::Pager, 0, ms(if drawn { 0 } else { 2000 }))
        } else if at_cursor
            && editor.highlighted
            && self.flow.task.as_ref().is_some_and(|task| names_file(task, line))
        {
            // On its first page `less` shows only the file's name.
            (Sign::Pager, 0, ms(20))
        } else if drawn
            && editor.highlighted
            && editor.just_erased
            && !self.lexicon.questions.bare.matches(line)
        {
            (Sign::Pager, 0, ms(200))
        } else {
            return None;
        };
        // Not every `less` says that it has reached the end: it shows filler, or the same screen again.
        let (held, last_page) = (&self.flow.held, &self.flow.last_page);
        let is_last = editor.paints > 0
            && (held.back().is_some_and(|line| line == "~") || !held.is_empty() && held == last_page);
        let sign = if is_last { Sign::LastPage } else { sign };
        let fills_line = line.get(..start).is_some_and(|head| head.trim().is_empty());
        let view = View::within(sign, line, if fills_line { 0 } else { start }, line.len(), patience);
        Some(view.at_least(if fills_line { Duration::ZERO } else { self.pace.gap() * 2 + ms(20) }))
    }

    /// A line that plainly asks for something.
    fn read_request(&self, line: &str) -> Option<View> {
        let lexicon = &self.lexicon;
        let task = self.flow.task.as_ref().filter(|task| !task.ends_session && self.flow.in_session);
        let in_shell = matches!(self.mode(), Some(Mode::Shell | Mode::Bootloader | Mode::Other));
        let sign = if lexicon.statements.matches(line) {
            return None;
        } else if lexicon.greetings.matches(line) {
            Sign::Greeting
        } else if lexicon.pauses.matches(line) {
            match task {
                Some(task) if task.prints_only => Sign::Pager,
                None if !self.flow.in_session || self.flow.task.is_some() => Sign::Greeting,
                _ => Sign::Question,
            }
        } else if lexicon.logins.bare.matches(line) {
            Sign::Login
        } else if lexicon.secrets.bare.matches(line) {
            Sign::Secret
        } else if lexicon.questions.bare.matches(line) || in_shell && lexicon.continuations.matches(line) {
            Sign::Question
        } else {
            return None;
        };
        let patience = if sign == Sign::Pager { ms(20) } else { self.patience(20, 50, 3000) };
        Some(View::new(sign, line, patience.max(self.pace.final_gap() * 2)))
    }

    /// Output that does not end its last line is followed at once by the prompt.
    fn read_prompt_after_output(&self, line: &str) -> Option<View> {
        let known = self.prompts.current()?;
        let head = line.strip_suffix(known.text.as_str())?;
        let in_shell = known.mode() == Mode::Shell;
        let retired = self.transcript.editor.holds_retired_marker() || head.trim() == known.text.trim();
        let may_be_new = !in_shell || self.flow.task.as_ref().is_none_or(|task| task.changes_prompt);
        if !retired && may_be_new && self.lexicon.claimed_prompts.matches(line.trim_end()) {
            return None;
        }
        let patience = match (retired, in_shell, is_bare(&known.text)) {
            (true, ..) | (_, true, false) => ms(25),
            (_, true, true) => ms(300),
            (_, false, false) => self.patience(100, 2000, 5000),
            (_, false, true) => return None,
        };
        let view = View::within(Sign::Prompt, line, head.len(), line.len(), patience);
        Some(View { known: true, ..view.at_least(self.pace.final_gap() * 2) })
    }

    fn read_typed_at_known_prompt(&self, line: &str) -> Option<View> {
        let starts = |known: &&Known| line.starts_with(known.text.as_str());
        let end = self.prompts.all().filter(starts).map(|known| known.text.len()).max()?;
        let view = View { known: true, ..View::within(Sign::Prompt, line, 0, end, Duration::ZERO) };
        let Some(task) = self.flow.task.as_ref().filter(|task| task.ours) else { return Some(view) };
        // After help or an error, a device may offer the command again for editing.
        let offered =
            task.command.starts_with(&view.typed) && !matches!(self.flow.phase, Phase::Entered { .. });
        let asked_for_help = task.command.ends_with('?');
        match (offered, &self.flow.phase) {
            (true, _) => Some(view.at_least(ms(if asked_for_help { 30 } else { 1000 }))),
            (_, Phase::Watching) if !is_bare(&view.text) => Some(view.at_least(ms(1000))),
            _ => None,
        }
    }

    fn read_new_prompt(&self, line: &str) -> Option<View> {
        let claimed = self.lexicon.claimed_prompts.matches(line.trim_end());
        let fits = |profile| mode_on(&self.lexicon, profile, line).is_some();
        let shaped =
            || fits(self.settings.profiles.generic()) || self.settings.profile.as_ref().is_some_and(fits);
        if line.len() > MAX_PROMPT || self.is_noise(line) || !(claimed || shaped()) {
            return None;
        }
        let current = self.prompts.current();
        let akin = current.is_some_and(|known| {
            let shell = |known: &Known| known.mode() == Mode::Shell && claimed && line.ends_with(' ');
            related(&known.key, line.trim()) || shell(known) && !is_bare(line)
        });
        let plain = claimed && !is_bare(line);
        // In milliseconds. The less reason there is to expect this prompt, the longer it must stand.
        let patience = match self.flow.task.as_ref().filter(|_| self.flow.in_session) {
            None if akin && !self.flow.rebooting => 30,
            None if plain => 150,
            None if self.flow.rebooting && !is_bare(line) => 5000,
            None => 600,
            Some(task) if task.prints_only && akin && !is_bare(line) => 3000,
            Some(task) if task.prints_only && plain => 20_000,
            Some(task) if task.prints_only => return None,
            Some(task) if akin && !task.printed => 15,
            Some(task) if plain && !task.printed && task.names(stem(line)) => 50,
            Some(task) if akin && plain || task.changes_prompt && (!task.printed || !is_bare(line)) => 400,
            Some(task) if !task.printed && plain && self.mode() != Some(Mode::Shell) => 1000,
            Some(task) if plain || akin && !is_bare(line) || task.changes_prompt || !task.printed => 3000,
            Some(_) => 20_000,
        };
        Some(View::new(Sign::Prompt, line, ms(patience).max(self.pace.final_gap() * 2)))
    }

    /// Lines that may be waiting for input, or may be output that has paused.
    fn read_doubtful(&self, line: &str) -> Option<View> {
        let lexicon = &self.lexicon;
        if lexicon.statements.matches(line)
            || self.transcript.editor.holds_retired_marker()
            || self.is_noise(line)
        {
            return None;
        }
        if lexicon.likely_questions.matches(line) {
            return Some(View::new(Sign::Question, line, self.patience(100, 1500, 20_000)));
        }
        if matches!(self.flow.phase, Phase::Output)
            || self.flow.task.as_ref().is_some_and(|task| task.prints_only)
        {
            return None;
        }
        // Someone has typed, and left.
        let begun = [
            (Sign::Login, &lexicon.logins),
            (Sign::Secret, &lexicon.secrets),
            (Sign::Question, &lexicon.questions),
        ];
        let answered =
            begun.into_iter().find_map(|(sign, asking)| Some((sign, asking.anywhere.find(line)?.end)));
        let unattended = self.flow.task.as_ref().is_none_or(|task| !task.ours);
        let typed_at = || Some((Sign::Prompt, prompt_end(lexicon, line)?)).filter(|_| unattended);
        let (sign, end) = answered.or_else(typed_at)?;
        Some(View::within(sign, line, 0, end, ms(500)))
    }
}
