//! Whether what came back is what was typed.

use super::Reader;
use super::flow::Phase;

/// Prompt and command together may reach the margin of a narrow terminal from this length.
const MAY_WRAP: usize = 60;
/// How much of a command that scrolls sideways must be on show.
const LEAST_WINDOW: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Echo {
    Nothing,
    Exact,
    /// It is right if no more follows: the device has wrapped, scrolled, completed or starred it.
    Redrawn,
    Other,
}

fn squeezed(text: &str) -> String {
    text.chars().filter(|c| !c.is_whitespace()).collect()
}

fn is_subsequence(part: &str, whole: &str) -> bool {
    let mut whole = whole.chars();
    part.chars().all(|wanted| whole.any(|c| c == wanted))
}

/// The line has scrolled, and shows the command's end behind a mark.
fn is_window(shown: &str, typed: &str) -> bool {
    let window = ["$", "<", "..."].iter().find_map(|mark| shown.strip_prefix(mark)).map(str::trim_start);
    window.is_some_and(|window| window.len() >= LEAST_WINDOW && typed.ends_with(window))
}

fn is_completed(shown: &str, typed: &str) -> bool {
    let (shown, typed): (Vec<_>, Vec<_>) =
        (shown.split_whitespace().collect(), typed.split_whitespace().collect());
    shown.len() == typed.len()
        && shown.last() == typed.last()
        && shown.iter().zip(&typed).all(|(s, t)| s.starts_with(t))
}

/// The device has hidden whole words, as some do with passwords.
fn is_starred(shown: &str, typed: &str) -> bool {
    let same = |(shown, typed): (&str, &str)| shown == typed || shown.bytes().all(|byte| byte == b'*');
    shown.len() == typed.len() && !shown.starts_with('*') && shown.split(' ').zip(typed.split(' ')).all(same)
}

impl Reader {
    pub(crate) fn echo(&self) -> Echo {
        let Phase::Typing { text, lines } = &self.flow.phase else { return Echo::Nothing };
        let editor = &self.transcript.editor;
        let mut cursor = editor.text();
        let log = self.flow.log_start(&cursor, &self.lexicon, &self.prompts);
        cursor.truncate(log.unwrap_or(usize::MAX));
        let all = lines.concat() + &cursor;
        let typed = text.trim();
        let prompt = self.prompts.current().map_or("", |known| known.text.trim());
        if all.trim().is_empty() || all.trim() == prompt {
            return if typed.is_empty() { Echo::Exact } else { Echo::Nothing };
        }
        let is_current = |text: &str| {
            let found = self.prompts.find(&self.lexicon, text).zip(self.prompts.current());
            found.is_some_and(|(found, current)| found.key == current.key)
        };
        // The device may have drawn its prompt again, and what had been typed.
        let starts_line = |before: &str| {
            let mut starts = lines.iter().scan(0, |at, line| Some(std::mem::replace(at, *at + line.len())));
            let redrawn_at = |at: usize| before.get(at..).is_some_and(is_current);
            before.trim().is_empty() || redrawn_at(all.len() - cursor.len()) || starts.any(redrawn_at)
        };
        // After a line end, the device may have moved on to something else.
        let open =
            !cursor.trim().is_empty() || log.is_some() || self.flow.above.as_ref().is_some_and(|a| a.logged);
        if all.trim_end().strip_suffix(typed).is_some_and(starts_line) {
            return if open && log.is_none() { Echo::Exact } else { Echo::Redrawn };
        }
        let shown = if cursor.trim().is_empty() { all.trim() } else { cursor.trim() };
        let shown = shown.strip_prefix(prompt).unwrap_or(shown).trim_start();
        let wrapped = || {
            let (printed, typed) = (editor.printed.as_deref().unwrap_or_default(), squeezed(typed));
            let last = shown.chars().last() == typed.chars().last()
                || printed.chars().last() == typed.chars().last();
            last && is_subsequence(&typed, printed) && printed.chars().next() == typed.chars().next()
        };
        let long = prompt.len() + typed.len() >= MAY_WRAP;
        // A message of no known form may have cut in, if the echo then carried on.
        let resumed = || {
            !cursor.trim().is_empty()
                && lines.first().is_some_and(|start| format!("{start}{cursor}").trim() == typed)
        };
        let redrawn = long && wrapped()
            || resumed()
            || is_window(shown, typed)
            || is_starred(shown, typed)
            || self.completes_words() && is_completed(shown, typed);
        if redrawn { Echo::Redrawn } else { Echo::Other }
    }
}
