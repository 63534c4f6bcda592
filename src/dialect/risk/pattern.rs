//! The patterns of `commands.toml`, matched word by word straight from their text. `docs/risk.md` has the syntax.

use std::net::IpAddr;

use serde::Deserialize;

/// Only this many words of a command are matched.
pub const MAX_WORDS: usize = 120;
const MAX_PARTS: usize = 16;
/// The largest count that `FEW` stands for.
const FEW: u32 = 20;

#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    text: String,
    /// A bit for each letter that can start the first word, or `None` if that is not known. Most patterns
    /// are ruled out by it.
    initials: Option<u32>,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let sound = |part: &str| {
            let mut open = None;
            let mut bytes = repeated(part).unwrap_or(part).bytes().peekable();
            while let Some(byte) = bytes.next() {
                match (byte, open) {
                    (b'[', None) => open = Some(b']'),
                    (b'<', None) => open = Some(b'>'),
                    (b']', Some(b']')) if matches!(bytes.peek(), None | Some(b'|')) => open = None,
                    (b'>', Some(b'>')) => open = None,
                    (b'[' | b']' | b'<' | b'>' | b'{' | b'}', _) | (b'|', Some(_)) => return false,
                    _ => {}
                }
            }
            open.is_none()
        };
        if text.split_ascii_whitespace().nth(MAX_PARTS).is_some() {
            return Err(format!("the pattern `{text}` has more than {MAX_PARTS} words"));
        }
        match text.split_ascii_whitespace().find(|part| !sound(part)) {
            Some(part) => Err(format!(
                "cannot read `{part}` in the pattern `{text}`: write brackets as in `sh[ow]`, `-<abc>` or `{{a|b}}`"
            )),
            None => Ok(Self { initials: initials(&text), text }),
        }
    }
}

/// A choice that starts with a small letter is no class, and takes only words that start with that letter.
fn initials(pattern: &str) -> Option<u32> {
    let mut choices = pattern.split_ascii_whitespace().next()?.split('|');
    choices.try_fold(0, |all, choice| Some(all | letter_bit(choice.bytes().next()?)?))
}

fn letter_bit(byte: u8) -> Option<u32> {
    byte.is_ascii_lowercase().then(|| 1 << (byte - b'a'))
}

/// The words that a pattern took, each with the alternative that took it.
pub struct Match<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Match<'a> {
    pub fn words_taken(&self) -> usize {
        self.0.len()
    }

    /// The words taken by a class, such as `FILE`.
    pub fn taken_by(&self, class: &str) -> Vec<&'a str> {
        self.0.iter().filter(|(choice, _)| *choice == class).map(|(_, word)| *word).collect()
    }

    /// The words, with abbreviations spelled out.
    pub fn spelled(&self) -> impl Iterator<Item = String> {
        let spell = |choice: &str| choice.replace(['[', ']'], "");
        self.0
            .iter()
            .map(move |(choice, word)| if choice.ends_with(']') { spell(choice) } else { (*word).into() })
    }
}

/// A command's words, ready to be matched.
#[derive(Clone, Copy)]
pub struct Words<'a> {
    pub words: &'a [String],
    pub any_case: bool,
}

impl<'a> Words<'a> {
    /// The first of `patterns` that takes every word.
    pub fn are(self, patterns: &'a [Pattern]) -> Option<Match<'a>> {
        patterns.iter().find_map(|pattern| self.search(pattern, true))
    }

    /// The first of `patterns` that takes the leading words.
    pub fn start(self, patterns: &'a [Pattern]) -> Option<Match<'a>> {
        patterns.iter().find_map(|pattern| self.start_with(pattern))
    }

    pub fn start_with(self, pattern: &'a Pattern) -> Option<Match<'a>> {
        self.search(pattern, false)
    }

    fn search(self, pattern: &'a Pattern, whole: bool) -> Option<Match<'a>> {
        if let Some(initials) = pattern.initials {
            let initial = letter_bit(self.words.first()?.bytes().next()?.to_ascii_lowercase())?;
            if initials & initial == 0 {
                return None;
            }
        }
        let mut search = Search { input: self, whole, taken: Vec::new(), tried: [0; MAX_PARTS + 1] };
        (search.from(&pattern.text, 0) && !search.taken.is_empty()).then_some(Match(search.taken))
    }
}

struct Search<'a> {
    input: Words<'a>,
    whole: bool,
    taken: Vec<(&'a str, &'a str)>,
    /// By part, a bit for each word: no pair is tried twice, which bounds the backtracking.
    tried: [u128; MAX_PARTS + 1],
}

impl<'a> Search<'a> {
    fn from(&mut self, pattern: &'a str, depth: usize) -> bool {
        let at = self.taken.len();
        match self.tried.get_mut(depth) {
            Some(tried) if at <= MAX_WORDS && *tried & (1 << at) == 0 => *tried |= 1 << at,
            _ => return false,
        }
        let pattern = pattern.trim_ascii_start();
        if pattern.is_empty() {
            return !self.whole || at == self.input.words.len();
        }
        let (part, rest) = pattern.split_once(|c: char| c.is_ascii_whitespace()).unwrap_or((pattern, ""));
        let many = if part == "..." { Some(part) } else { repeated(part) };
        for choice in many.unwrap_or(part).split('|') {
            if self.take(choice)
                && if many.is_some() { self.from(pattern, depth) } else { self.from(rest, depth + 1) }
            {
                return true;
            }
            self.taken.truncate(at);
        }
        many.is_some() && self.from(rest, depth + 1)
    }

    fn take(&mut self, choice: &'a str) -> bool {
        let Words { words, any_case } = self.input;
        let Some(word) = words.get(self.taken.len()) else { return false };
        let Some((option, class)) = choice.starts_with('-').then(|| choice.split_once('~')).flatten() else {
            let fits = fits(choice, word, any_case);
            self.taken.extend(fits.then_some((choice, word.as_str())));
            return fits;
        };
        let Some(joined) = word.strip_prefix(option) else { return false };
        let value = if joined.is_empty() {
            self.taken.push((option, word));
            words.get(self.taken.len()).map(String::as_str)
        } else if option.starts_with("--") {
            joined.strip_prefix('=')
        } else {
            Some(joined)
        };
        let value = value.filter(|value| fits(class, value, any_case));
        self.taken.extend(value.map(|value| (class, value)));
        value.is_some()
    }
}

fn repeated(part: &str) -> Option<&str> {
    part.strip_prefix('{')?.strip_suffix('}')
}

fn fits(choice: &str, word: &str, any_case: bool) -> bool {
    match choice {
        "..." => true,
        "WORD" | "TEXT" | "FILE" => !word.starts_with('-'),
        "NUM" => !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit()),
        "FEW" => word.parse().is_ok_and(|count: u32| (1..=FEW).contains(&count)),
        "ADDR" => word.parse::<IpAddr>().is_ok(),
        _ => glob(choice.as_bytes(), word.as_bytes(), any_case),
    }
}

fn glob(pattern: &[u8], word: &[u8], any_case: bool) -> bool {
    let same = |a: &u8, b: &u8| a == b || (any_case && a.eq_ignore_ascii_case(b));
    let after = |least: usize, fits: &dyn Fn(&u8) -> bool, rest: &[u8]| {
        let most = word.iter().take_while(|byte| fits(byte)).count();
        (least..=most).any(|n| word.get(n..).is_some_and(|word| glob(rest, word, any_case)))
    };
    match (pattern, word) {
        ([], _) => word.is_empty(),
        ([b'[', rest @ .., b']'], _) => {
            word.len() <= rest.len() && word.iter().zip(rest).all(|(a, b)| same(a, b))
        }
        ([b'*', rest @ ..], _) => after(0, &|byte| *byte != b'|', rest),
        ([b'<', rest @ ..], _) => {
            let mut halves = rest.splitn(2, |byte| *byte == b'>');
            let (set, rest) = (halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
            after(1, &|byte| in_set(set, *byte), rest)
        }
        ([a, pattern @ ..], [b, word @ ..]) => same(a, b) && glob(pattern, word, any_case),
        _ => false,
    }
}

fn in_set(set: &[u8], byte: u8) -> bool {
    match set {
        [] => false,
        [low, b'-', high, rest @ ..] => (*low..=*high).contains(&byte) || in_set(rest, byte),
        [one, rest @ ..] => *one == byte || in_set(rest, byte),
    }
}
