//! Splits a line into a command and its filters, and refuses whatever else a device might see in it.

use super::facts::Grammar;
use super::pattern::MAX_WORDS;

const MAX_LENGTH: usize = 400;

/// A command or one of its filters.
#[derive(Default)]
pub struct Stage<'a> {
    pub words: Vec<String>,
    /// As typed.
    pub text: &'a str,
}

/// Refuses what is never low, on any platform, quoted or not.
pub fn check_plain(line: &str) -> Result<(), String> {
    if line.len() > MAX_LENGTH || line.split([' ', '|']).nth(MAX_WORDS).is_some() {
        return Err("is too long to be proven read-only".into());
    }
    if line.trim_matches(' ').is_empty() {
        return Err("an empty line can accept a default or repeat the last command".into());
    }
    let refusal = line.chars().find_map(|c| match c {
        ';' | '&' => Some(format!("`{c}` can start another command")),
        '>' | '<' => Some(format!("`{c}` can write or open a file")),
        '`' => Some("back quotes can run another command".into()),
        '?' => Some("`?` acts at once and leaves the rest of the line to be run".into()),
        ' '..='~' => None,
        '\r' | '\n' => Some("a line break starts another command".into()),
        _ if c.is_control() => Some("a control character can edit the line or act at once".into()),
        _ => Some("a device may read a character outside ASCII as a control key".into()),
    });
    refusal.map_or(Ok(()), Err)
}

/// The stages of a line that `check_plain` has passed.
pub fn split<'a>(line: &'a str, grammar: &Grammar, shell: bool) -> Result<Vec<Stage<'a>>, String> {
    let mut stages = Vec::new();
    let (mut words, mut word, mut start) = (Vec::new(), None::<String>, 0);
    let (mut quote, mut previous) = (None, ' ');
    let mut chars = line.char_indices().peekable();
    while let Some((at, c)) = chars.next() {
        let next = chars.peek().map(|(_, next)| *next);
        let in_regex = grammar.filters.alternation && !stages.is_empty();
        let expands = match (c, quote) {
            (_, Some('\'')) if shell => false,
            ('$', _) => !matches!(next, None | Some(' ' | '|' | ')')) && next != quote,
            ('\\', None) => shell || next != Some('.'),
            ('\\', _) => !matches!(next, Some('.' | '|')),
            ('!', _) | ('*' | '[' | ']' | '{' | '}' | '(' | ')' | '#', None) => shell,
            _ => false,
        };
        if expands || grammar.forbidden.contains(c) {
            return Err(format!("`{c}` can change what the line runs"));
        }
        match (c, quote) {
            ('"' | '\'', None) if !in_regex => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            _ if quote == Some(c) => quote = None,
            (' ', None) => words.extend(word.take()),
            ('|', None) if !in_regex || previous == ' ' || next == Some(' ') => {
                words.extend(word.take());
                stages.push(Stage {
                    words: std::mem::take(&mut words),
                    text: line.get(start..at).unwrap_or_default(),
                });
                start = at + 1;
            }
            ('|', Some(_)) if !shell && stages.is_empty() => {
                return Err("a quoted `|` may still start a filter".into());
            }
            _ => word.get_or_insert_default().push(c),
        }
        previous = c;
    }
    words.extend(word);
    stages.push(Stage { words, text: line.get(start..).unwrap_or_default() });
    if quote.is_some() {
        return Err("an open quote takes the next line into this command".into());
    }
    if line.contains("||") || stages.iter().any(|stage| stage.words.is_empty()) {
        return Err("`||` or a stray `|` can start another command".into());
    }
    Ok(stages)
}

/// The words of `text` as loosely as any device may read them: quotes and escapes count for nothing.
pub fn loose_words(text: &str) -> Vec<String> {
    let words = text.split_whitespace().take(MAX_WORDS);
    let bare = |word: &str| word.chars().filter(|c| !"\"'\\".contains(*c)).take(MAX_LENGTH).collect();
    words.map(bare).filter(|word: &String| !word.is_empty()).collect()
}
