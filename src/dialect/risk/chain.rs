//! Finds every command that might be in a line: chained, quoted, or behind `do`, `sudo` or a path.

use super::facts::CommandFacts;
use super::pattern::Words;
use super::pipeline::loose_words;
use crate::dialect::{Candidate, Mode};

const MAX_WRAPPERS: usize = 8;

struct Command {
    words: Vec<String>,
    shell: bool,
}

impl Command {
    fn words(&self) -> Words<'_> {
        Words { words: &self.words, any_case: true }
    }
}

/// What disruption `line` may cause on this candidate.
pub fn harm<'a>(candidate: &'a Candidate, line: &str) -> Option<&'a str> {
    commands(candidate, line).find_map(|command| {
        let grammar = candidate.profile.commands.grammar(command.shell);
        grammar.high.about(command.words()).filter(|_| command.words().are(&grammar.not_high).is_none())
    })
}

pub fn spellings(candidate: &Candidate, line: &str) -> Vec<String> {
    let mut all = Vec::new();
    for command in commands(candidate, line) {
        let grammar = candidate.profile.commands.grammar(command.shell);
        let patterns = grammar.spellings.iter().chain(grammar.high.0.values().flatten());
        for found in patterns.filter_map(|pattern| command.words().start_with(pattern)) {
            let rest = command.words.iter().skip(found.words_taken()).cloned();
            all.push(found.spelled().chain(rest).collect::<Vec<_>>().join(" "));
        }
        all.push(command.words.join(" "));
    }
    all
}

fn commands(candidate: &Candidate, line: &str) -> impl Iterator<Item = Command> {
    let facts = &candidate.profile.commands;
    let shell = facts.is_shell(candidate.mode);
    let separates = |c: char| ";&|`(){}[]?".contains(c) || (c.is_control() && c != '\t');
    let mut piped = false;
    line.split_inclusive(separates).flat_map(move |piece| {
        let words = loose_words(piece.trim_end_matches(separates));
        let is_filter = std::mem::replace(&mut piped, piece.ends_with('|') && piece != "|");
        let mut found = Vec::new();
        if shell || (is_filter && facts.cli.filters.shell) || candidate.mode == Some(Mode::Other) {
            unwrap(facts, Command { words: words.clone(), shell: true }, &mut found);
        }
        if !shell && !is_filter {
            unwrap(facts, Command { words, shell }, &mut found);
        }
        found
    })
}

/// Adds `command` to `found`, and then whatever it runs in turn.
fn unwrap(facts: &CommandFacts, mut command: Command, found: &mut Vec<Command>) {
    for _ in 0..MAX_WRAPPERS {
        let grammar = facts.grammar(command.shell);
        grammar.open_menus(&mut command.words);
        let Some(program) = command.words.first_mut() else { return };
        if command.shell && !program.contains('=') {
            program.drain(..program.rfind('/').map_or(0, |slash| slash + 1));
        }
        let words = command.words();
        let escape = words.start(&grammar.shell_escapes);
        let shell = command.shell || escape.is_some();
        let wrapper = escape
            .or_else(|| words.start_with(&grammar.config_prefix))
            .or_else(|| words.start(&grammar.wrappers));
        let inner =
            wrapper.map(|wrapper| command.words.iter().skip(wrapper.words_taken()).cloned().collect());
        found.push(command);
        let Some(words) = inner else { return };
        command = Command { words, shell };
    }
}
