//! Hides secrets in console text.

mod facts;
mod lines;
mod prefilter;
mod refilter;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use super::{Candidate, Mode, Platform, Profiles};
pub(super) use facts::MaskFacts;
use facts::Rule;
pub use lines::LineMasker;
pub(crate) use lines::Suspects;
use prefilter::Prefilter;

/// What stands in a secret's place, whatever its length.
pub const MASK: &str = "<masked>";

/// A known value shorter than this is too likely to occur by chance.
const MIN_KNOWN: usize = 4;
/// The same, for a value of letters alone or digits alone.
const MIN_KNOWN_PLAIN: usize = 6;

/// Masks by every profile's patterns, by shape, and by known value. Cheap to clone.
#[derive(Clone)]
pub struct Masker {
    rules: Arc<Rules>,
    known: Arc<Vec<String>>,
    prefilter: Arc<OnceLock<Prefilter>>,
}

struct Rules {
    all: Vec<Arc<Rule>>,
    /// For a command echoed in history, which may have been typed on any platform.
    anything: Platform,
}

impl Masker {
    pub fn new(profiles: &Profiles) -> Self {
        let mut seen = HashSet::new();
        let all = profiles.all().flat_map(|profile| &profile.commands.mask.rules);
        let all = all.filter(|rule| seen.insert(Arc::as_ptr(rule))).cloned().collect();
        let in_mode = |mode| profiles.all().map(move |profile| Candidate { profile: profile.clone(), mode });
        let candidates = in_mode(None).chain(in_mode(Some(Mode::Config))).collect();
        let rules = Arc::new(Rules { all, anything: Platform { candidates, certain: false } });
        Self { rules, known: Arc::default(), prefilter: Arc::default() }
    }

    /// A masker that also hides these values.
    ///
    /// One as common as `admin` is hidden only where a pattern finds it. To blank it everywhere would spoil
    /// ordinary output, and the gaps would spell it out.
    pub fn knowing(&self, secrets: &[String]) -> Self {
        let lines = secrets.iter().flat_map(|secret| secret.lines()).map(str::trim);
        let known =
            self.known.iter().cloned().chain(lines.filter(|line| self.is_rare(line)).map(String::from));
        Self { rules: self.rules.clone(), known: Arc::new(known.collect()), prefilter: Arc::default() }
    }

    /// A masker that hides the known values and nothing else.
    pub fn known_only(&self) -> Self {
        let rules = Arc::new(Rules { all: Vec::new(), anything: self.rules.anything.clone() });
        Self { rules, known: self.known.clone(), prefilter: Arc::default() }
    }

    fn is_rare(&self, value: &str) -> bool {
        let plain =
            value.bytes().all(|b| b.is_ascii_alphabetic()) || value.bytes().all(|b| b.is_ascii_digit());
        let word = value.to_lowercase();
        let mut profiles = self.rules.anything.candidates.iter().map(|candidate| &candidate.profile);
        value.len() >= if plain { MIN_KNOWN_PLAIN } else { MIN_KNOWN }
            && !value.starts_with("-----")
            && !profiles.any(|profile| profile.commands.mask.ordinary_words.contains(&word))
    }

    /// Masks rendered text of any number of lines, commands included.
    pub fn text(&self, text: &str) -> String {
        let mut lines = self.lines();
        let mut masked = String::with_capacity(text.len());
        for whole in text.split_inclusive('\n') {
            let (line, end) = whole.split_at(whole.trim_end_matches(['\r', '\n']).len());
            if let Some(line) = lines.line(line) {
                masked.extend([&*line, end]);
            }
        }
        masked
    }

    /// Masks a console's history line by line, from the top. The filter of each echoed command is applied again.
    pub fn lines(&self) -> LineMasker {
        LineMasker::of_history(self.clone())
    }

    /// Masks the output of `command` line by line, applying its filter again to the masked lines.
    pub fn output_of(&self, platform: &Platform, command: &str) -> LineMasker {
        LineMasker::of_command(self.clone(), platform, command)
    }

    fn prefilter(&self) -> &Prefilter {
        self.prefilter.get_or_init(|| Prefilter::new(&self.rules.all, &self.known))
    }
}
