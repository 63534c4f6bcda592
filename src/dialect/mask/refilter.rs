//! Applies a command's filter again, so that whether a line appears says nothing about the secret in it.

use std::sync::LazyLock;

use regex::Regex;

use crate::dialect::{Platform, risk};

/// A command that filters its output holds one of these.
pub const CUES: [&str; 3] = ["|", "grep ", "tail "];

/// A prompt and the command typed at it.
static ECHO: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^((?:[^ |]+ ){0,3}?[^ |]*?[#>$%\]]) *([A-Za-z/].*)").ok());

#[derive(Clone, Default)]
pub struct Refilter {
    sieves: Vec<Option<Regex>>,
    pub filtered: bool,
}

impl Refilter {
    pub fn new(platform: &Platform, command: &str) -> Self {
        let readings = risk::readings(platform, command);
        let mut sieves = Vec::new();
        for sieve in readings.iter().flat_map(|reading| &reading.sieves) {
            if !sieves.contains(&sieve) {
                sieves.push(sieve);
            }
        }
        let filtered = readings.iter().any(|reading| reading.filtered);
        Self { sieves: sieves.iter().map(|sieve| sieve.compile()).collect(), filtered }
    }

    /// Whether the filter could have matched a secret.
    pub fn probes(&self) -> bool {
        !self.sieves.is_empty()
    }

    /// `holed` has `risk::HOLE` in place of each secret.
    pub fn passes(&self, holed: &str) -> bool {
        self.sieves.iter().all(|sieve| sieve.as_ref().is_some_and(|sieve| sieve.is_match(holed)))
    }
}

/// The prompt and the command, if `line` looks like an echo.
pub fn echo(line: &str) -> Option<(&str, &str)> {
    let (_, [prompt, command]) = ECHO.as_ref()?.captures(line)?.extract();
    Some((prompt, command))
}
