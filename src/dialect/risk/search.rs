//! What a filter's search text can learn about a secret.

use regex::{Regex, RegexBuilder};

use super::pattern::{Pattern, Words};
use super::pipeline::loose_words;

/// Stands for a secret in a line that is given to a `Sieve`.
pub const HOLE: &str = "\0";

/// A filter that keeps matching lines, to be applied again once their secrets are cut out.
///
/// It passes a line only if the device would have printed it whatever the secret was. So it knows only
/// the part of regular expressions that devices agree on, and nothing in it but `.*` matches a hole.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sieve {
    regex: String,
    any_case: bool,
}

impl Sieve {
    pub(super) fn new(text: &str, any_case: bool) -> Option<Self> {
        let translated: Option<Vec<String>> = alternatives(text).map(translate).collect();
        Some(Self { regex: translated?.join("|"), any_case })
    }

    pub fn compile(&self) -> Option<Regex> {
        RegexBuilder::new(&self.regex).case_insensitive(self.any_case).build().ok()
    }
}

/// Splits at `\|` or at `|`. Never at both, since no device takes both.
fn alternatives(text: &str) -> impl Iterator<Item = &str> {
    let grouped =
        text.strip_prefix('(').and_then(|text| text.strip_suffix(')')).filter(|text| !text.contains('\\'));
    grouped.unwrap_or(text).split(if text.contains("\\|") { "\\|" } else { "|" })
}

fn translate(alternative: &str) -> Option<String> {
    let mut regex = String::new();
    let mut chars = alternative.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '^' if regex.is_empty() => regex.push(c),
            '$' if chars.peek().is_none() => regex.push(c),
            '.' if chars.next_if_eq(&'*').is_some() => regex.push_str(".*"),
            '.' => regex.push_str(r"[^\x00]"),
            '\\' if chars.next_if_eq(&'.').is_some() => regex.push_str(r"\."),
            _ if c.is_ascii_alphanumeric() || " _-/:,@=#!%".contains(c) => regex.push(c),
            _ => return None,
        }
    }
    (!regex.is_empty()).then_some(regex)
}

/// Whether `text` only names parts of a configuration, and so cannot spell out a guess at a secret.
pub fn is_topic(text: &str, topics: &[Pattern]) -> bool {
    alternatives(text).all(|alternative| {
        let name = alternative.strip_prefix('^').unwrap_or(alternative);
        let name = name.strip_suffix('$').unwrap_or(name);
        let literal = name.chars().all(|c| c.is_ascii_alphanumeric() || " _-/:.!#%".contains(c));
        // A dot matches anything, so it may stand only inside a number.
        let dots_bound = name.split('.').skip(1).all(|after| after.starts_with(|c: char| c.is_ascii_digit()));
        let words = Words { words: &loose_words(name), any_case: true };
        alternative == "^$" || (literal && dots_bound && words.are(topics).is_some())
    })
}
