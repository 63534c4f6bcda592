//! Finds every cue in one pass, so that no regular expression sees an ordinary line.

use std::collections::BTreeMap;
use std::sync::Arc;

use aho_corasick::automaton::Automaton;
use aho_corasick::dfa::DFA;
use aho_corasick::{Anchored, Input};

use super::facts::Rule;
use super::lines::BLOCK_HEADING;
use super::refilter;

/// Each step of an automaton waits for the memory read of the one before, so several run side by side.
const LANES: usize = 4;

/// What a literal in a line calls for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cue {
    Rule(usize),
    Known(usize),
    /// The line may be the echo of a filtered command.
    Filter,
}

pub(super) struct Prefilter {
    /// `None` if there are too many literals to build it. Every cue then counts as found.
    automaton: Option<DFA>,
    cues: Vec<Vec<Cue>>,
}

impl Prefilter {
    pub fn new(rules: &[Arc<Rule>], known: &[String]) -> Self {
        let of_rules = rules
            .iter()
            .enumerate()
            .flat_map(|(n, rule)| rule.cues.iter().map(move |cue| (&**cue, Cue::Rule(n))));
        // The start of a long value is cue enough, and keeps the automaton small.
        let of_known =
            known.iter().enumerate().map(|(n, value)| (value.get(..12).unwrap_or(value), Cue::Known(n)));
        let mut literals = BTreeMap::from([(BLOCK_HEADING, Vec::new())]);
        for (literal, cue) in of_rules.chain(of_known).chain(refilter::CUES.map(|cue| (cue, Cue::Filter))) {
            literals.entry(literal).or_default().push(cue);
        }
        let automaton = DFA::builder().ascii_case_insensitive(true).prefilter(false).build(literals.keys());
        Self { automaton: automaton.ok(), cues: literals.into_values().collect() }
    }

    pub fn find(&self, line: &str, found: &mut Vec<Cue>) {
        found.clear();
        match self.automaton.as_ref().and_then(|it| it.try_find_overlapping_iter(Input::new(line)).ok()) {
            Some(hits) => {
                found.extend(hits.filter_map(|hit| self.cues.get(hit.pattern().as_usize())).flatten());
            }
            None => found.extend(self.cues.iter().flatten()),
        }
        found.sort_unstable();
        found.dedup();
    }

    /// The place of the last byte of each cue and block heading, in no order. `None` if it cannot tell.
    pub fn places(&self, text: &[u8]) -> Option<Vec<usize>> {
        let automaton = self.automaton.as_ref()?;
        // Lanes overlap by the longest literal, so each is whole in one of them.
        let step = text.len().saturating_sub(automaton.max_pattern_len()) / LANES;
        let length = text.len() - (LANES - 1) * step;
        let lanes: [_; LANES] = std::array::from_fn(|lane| &text[lane * step..][..length]);
        let (mut states, mut places) = ([automaton.start_state(Anchored::No).ok()?; LANES], Vec::new());
        let mut done = 0;
        while done < length {
            // With no call in this loop, the states stay in registers.
            while done < length {
                for lane in 0..LANES {
                    states[lane] = automaton.next_state(Anchored::No, states[lane], lanes[lane][done]);
                }
                done += 1;
                if states.iter().any(|state| automaton.is_special(*state)) {
                    break;
                }
            }
            let hits = (0..LANES).filter(|lane| automaton.is_match(states[*lane]));
            places.extend(hits.map(|lane| lane * step + done - 1));
        }
        Some(places)
    }
}
