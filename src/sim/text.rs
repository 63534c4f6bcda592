//! Turning a device's text into what it prints.

use std::collections::{BTreeMap, VecDeque};

/// What a device has printed, and what it is about to.
#[derive(Debug, Default)]
pub(super) struct Screen {
    printed: String,
    queued: VecDeque<(i64, String)>,
}

impl Screen {
    pub fn print(&mut self, text: &str) {
        self.printed.push_str(&text.replace('\n', "\r\n"));
    }

    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.printed)
    }

    /// Prints text over time, in place of whatever was playing: `<300>` is a pause of 300 ms.
    pub fn play(&mut self, script: &str, mut now: i64) {
        self.queued.clear();
        let mut parts = script.split('<');
        self.queued.push_back((now, parts.next().unwrap_or_default().into()));
        for part in parts {
            let pause = part.split_once('>').and_then(|(ms, text)| Some((ms.parse::<u32>().ok()?, text)));
            now += pause.map_or(0, |(ms, _)| i64::from(ms));
            self.queued.push_back((now, pause.map_or_else(|| format!("<{part}"), |(_, text)| text.into())));
        }
    }

    pub fn stop(&mut self) {
        self.queued.clear();
    }

    pub fn deadline(&self) -> Option<i64> {
        self.queued.front().map(|(due, _)| *due)
    }

    /// Prints what is due, and says whether that ended the script.
    pub fn tick(&mut self, now: i64) -> bool {
        let playing = !self.queued.is_empty();
        while let Some((_, text)) = self.queued.pop_front_if(|(due, _)| *due <= now) {
            self.print(&text);
        }
        playing && self.queued.is_empty()
    }
}

/// Values for a template, by name.
pub(super) type Facts = BTreeMap<String, String>;

pub(super) fn facts<const N: usize>(pairs: [(&str, &dyn ToString); N]) -> Facts {
    pairs.into_iter().map(|(name, value)| (name.into(), value.to_string())).collect()
}

/// Replaces each `{name}` with its fact, `{name:9}` with that cut or padded to nine columns, and `{name:>9}`
/// with it right-aligned. A fact that is missing is empty.
pub(super) fn fill(template: &str, facts: &Facts) -> String {
    let mut parts = template.split('{');
    let mut text = String::from(parts.next().unwrap_or_default());
    for part in parts {
        let (field, rest) = part.split_once('}').unwrap_or(("", part));
        let (name, width) = field.split_once(':').unwrap_or((field, ""));
        let value = facts.get(name).map_or("", String::as_str);
        text += &match width.trim_start_matches('>').parse::<usize>() {
            Ok(columns) if width.starts_with('>') => format!("{value:>columns$}{rest}"),
            Ok(columns) => format!("{value:columns$.columns$}{rest}"),
            Err(_) => format!("{value}{rest}"),
        };
    }
    text
}

/// A time in UTC, in `strftime` notation.
pub(super) fn date(format: &str, ms: i64) -> String {
    jiff::Timestamp::from_millisecond(ms).unwrap_or_default().strftime(format).to_string()
}

/// Whole days, hours and minutes in so many milliseconds.
pub(super) fn uptime(ms: i64) -> Facts {
    let minutes = ms / 60_000;
    facts([("days", &(minutes / 1440)), ("hours", &(minutes / 60 % 24)), ("minutes", &(minutes % 60))])
}

pub(super) const DAY_MS: i64 = 86_400_000;
