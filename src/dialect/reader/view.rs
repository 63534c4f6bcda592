//! What the device is waiting at, and how long it must stay quiet for that to be believed.

use std::time::Duration;

use super::Reader;
use super::prompts::is_bare;

/// Only the end of a longer line is looked at.
const MAX_LOOKED_AT: usize = 1024;

pub(super) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Sign {
    #[default]
    Nothing,
    Prompt,
    Question,
    Secret,
    Login,
    /// "Press RETURN to get started".
    Greeting,
    Pager,
    /// A pager with nothing more to show, which must be quit.
    LastPage,
    /// A full-screen program.
    Program,
}

/// Where the text of a view stands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Place {
    #[default]
    Cursor,
    /// It starts on the last visible line, before any log lines.
    Above,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct View {
    pub sign: Sign,
    /// Output that precedes `text` on its line.
    pub head: String,
    /// The prompt, question or marker. With no sign, the cursor's line.
    pub text: String,
    /// What follows `text`.
    pub typed: String,
    /// The quiet after which this is believed.
    pub patience: Duration,
    /// The prompt is one that has been learned.
    pub(super) known: bool,
    pub(super) place: Place,
    pub(super) behind_logs: bool,
}

impl View {
    pub(super) fn new(sign: Sign, text: &str, patience: Duration) -> Self {
        Self { sign, text: text.to_owned(), patience, ..Self::default() }
    }

    /// A view of the part `start..end` of a line.
    pub(super) fn within(sign: Sign, line: &str, start: usize, end: usize, patience: Duration) -> Self {
        let part = |from, to| line.get(from..to).unwrap_or_default();
        let (head, typed) = (part(0, start).to_owned(), part(end, line.len()).trim().to_owned());
        Self { head, typed, ..Self::new(sign, part(start, end), patience) }
    }

    pub(super) fn at_least(mut self, patience: Duration) -> Self {
        self.patience = self.patience.max(patience);
        self
    }

    /// It is followed by whole log lines, and by nothing else.
    pub fn is_behind_logs(&self) -> bool {
        self.behind_logs
    }

    pub fn is_known_prompt(&self) -> bool {
        self.known && self.typed.is_empty()
    }

    pub fn is_clean_prompt(&self) -> bool {
        self.sign == Sign::Prompt && self.typed.is_empty()
    }
}

impl Reader {
    pub(crate) fn view(&self) -> View {
        let mut view = self.look();
        if self.settled {
            view.patience = Duration::ZERO;
        }
        view
    }

    fn look(&self) -> View {
        let editor = &self.transcript.editor;
        let mut cursor = editor.cursor_line(MAX_LOOKED_AT);
        let mut least = self.pace.gap();
        let log = self.flow.log_start(&cursor.text, &self.lexicon, &self.prompts);
        if let Some(start) = log {
            // The log line may be complete though it has no line end, or it may have more to come.
            cursor.text.truncate(start);
            least = least * 4 + ms(100);
        } else if !cursor.at_end && self.flow.task.is_some() {
            least = least.max(ms(1000));
        }
        let above = self.flow.above.as_ref().filter(|above| above.text.len() <= MAX_LOOKED_AT * 8);
        let interrupted = above.filter(|above| above.open || above.logged || log.is_some());
        let mut view = if cursor.text.trim().is_empty() {
            let ended = above.filter(|_| interrupted.is_none()).map(|above| self.read_ended(&above.text));
            let view = interrupted.map(|above| self.read(&above.text, Place::Above)).or(ended);
            view.filter(|view| view.sign != Sign::Nothing).unwrap_or_default()
        } else {
            let alone = self.read(&cursor.text, Place::Cursor);
            let joined = interrupted
                .filter(|above| !alone.known && !cursor.text.starts_with(above.text.trim_end()))
                .map(|above| {
                    (above.open, self.read(&format!("{}{}", above.text, cursor.text), Place::Above))
                });
            match joined {
                Some((true, joined)) => joined,
                Some((_, joined)) if joined.known && joined.typed.is_empty() && joined.head.is_empty() => {
                    joined
                }
                Some((_, joined))
                    if alone.sign == Sign::Nothing && (joined.known || joined.sign != Sign::Prompt) =>
                {
                    if joined.sign == Sign::Nothing {
                        alone
                    } else {
                        joined
                    }
                }
                _ if !cursor.whole && alone.sign == Sign::Prompt && alone.head.is_empty() => View::default(),
                _ => alone,
            }
        };
        view.behind_logs = log.is_none() && cursor.text.is_empty() && above.is_some_and(|above| above.logged);
        let claimed = || !is_bare(&view.text) && self.lexicon.claimed_prompts.matches(view.text.trim_end());
        let unsure = view.sign == Sign::Nothing || view.sign == Sign::Prompt && !view.known && !claimed();
        let repaints = editor.paints > 1 && self.flow.task.as_ref().is_some_and(|task| task.ours);
        let full_screen =
            editor.paints > 0 && (editor.alternate_screen || editor.application_keys) || repaints;
        if unsure && full_screen && !self.flow.rebooting && !editor.holds_retired_marker() {
            view = View::new(Sign::Program, &cursor.text, ms(500));
        }
        view.at_least(least)
    }
}
