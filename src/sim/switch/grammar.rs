//! Matching a typed line, abbreviations and all, against a mode's commands.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use super::data::{Action, Data};

#[derive(Debug, PartialEq)]
pub(super) enum Rejection {
    /// From this column of the line on.
    Invalid(usize),
    Ambiguous,
    Incomplete,
}

/// How far a line got: its words spelt out, and the commands that begin with them.
#[derive(Debug)]
pub(super) struct Walk<'a> {
    pub words: Vec<String>,
    /// Those of the words that are not keywords.
    pub arguments: Vec<String>,
    candidates: Vec<(Vec<&'a str>, &'a Action)>,
}

impl<'a> Walk<'a> {
    /// Matches `line`, from column `at` on, against the commands of all of `modes`.
    pub fn new(data: &'a Data, modes: &[&str], line: &str, mut at: usize) -> Result<Walk<'a>, Rejection> {
        let commands = modes.iter().filter_map(|mode| data.commands.get(*mode)).flatten();
        let candidates = commands.map(|(pattern, action)| (pattern.split(' ').collect(), action)).collect();
        let mut walk = Walk { words: Vec::new(), arguments: Vec::new(), candidates };
        loop {
            let rest = line[at..].trim_start();
            at = line.len() - rest.len();
            let Some(word) = rest.split_whitespace().next() else { return Ok(walk) };
            let (token, value, length) = match walk.keywords(word)[..] {
                [keyword] => (keyword, keyword.into(), word.len()),
                [_, ..] => return Err(Rejection::Ambiguous),
                [] => {
                    let read =
                        |token| argument(data, token, rest).map(|(value, length)| (token, value, length));
                    let found = walk.next().into_iter().find_map(read).ok_or(Rejection::Invalid(at))?;
                    walk.arguments.push(found.1.clone());
                    found
                }
            };
            walk.candidates.retain(|(pattern, _)| pattern.get(walk.words.len()) == Some(&token));
            walk.words.push(value);
            at += length;
        }
    }

    /// The keywords and kinds of argument that may come next.
    pub fn next(&self) -> BTreeSet<&'a str> {
        self.candidates.iter().filter_map(|(pattern, _)| pattern.get(self.words.len()).copied()).collect()
    }

    /// The next keywords that begin with `start`.
    pub fn completions(&self, start: &str) -> Vec<&'a str> {
        let start = start.to_ascii_lowercase();
        let fits =
            |token: &&str| token.starts_with(|c: char| c.is_ascii_lowercase()) && token.starts_with(&start);
        self.next().into_iter().filter(fits).collect()
    }

    fn keywords(&self, word: &str) -> Vec<&'a str> {
        let all = self.completions(word);
        all.iter()
            .find(|keyword| keyword.len() == word.len())
            .map_or_else(|| all.clone(), |exact| vec![*exact])
    }

    /// The command that the words make up. After `no`, a setting's value may be left out.
    pub fn action(&self, negated: bool) -> Result<&'a Action, Rejection> {
        let complete = |(pattern, action): &&(Vec<&str>, &Action)| match action {
            Action::Set(key) if negated => key.split(' ').count() <= self.words.len(),
            _ => pattern.len() == self.words.len(),
        };
        self.candidates.iter().find(complete).map(|(_, action)| *action).ok_or(Rejection::Incomplete)
    }
}

/// Reads an argument of this kind from the start of `rest`: its proper spelling, and its length there.
fn argument(data: &Data, kind: &str, rest: &str) -> Option<(String, usize)> {
    let word = rest.split(' ').next()?;
    let fits = match kind {
        "LINE" => return Some((rest.trim_end().into(), rest.len())),
        "INTERFACE" => return interface(data, rest),
        "WORD" => true,
        "A.B.C.D" => word.parse::<Ipv4Addr>().is_ok(),
        _ => {
            let (low, high) = kind.strip_prefix('<')?.strip_suffix('>')?.split_once('-')?;
            let number: u32 = word.parse().ok()?;
            let fits = (low.parse().ok()?..=high.parse().ok()?).contains(&number);
            return fits.then(|| (number.to_string(), word.len()));
        }
    };
    fits.then(|| (word.into(), word.len()))
}

/// `gi1/0/1` and `vlan 10` are both names of interfaces.
fn interface(data: &Data, rest: &str) -> Option<(String, usize)> {
    let digit = rest.find(|c: char| c.is_ascii_digit())?;
    let (typed, number) = (rest[..digit].trim_end(), rest[digit..].split(' ').next()?);
    let begins =
        |kind: &&String| kind.get(..typed.len()).is_some_and(|start| start.eq_ignore_ascii_case(typed));
    let (kind, numbers) = data.interfaces.iter().find(|(kind, _)| !typed.is_empty() && begins(kind))?;
    let (last, _) = argument(data, &numbers.range, number.strip_prefix(&numbers.slot)?)?;
    Some((format!("{kind}{}{last}", numbers.slot), digit + number.len()))
}
