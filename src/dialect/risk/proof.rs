//! Proves a line harmless on one platform in one mode, or says why it cannot.

use super::facts::{CommandFacts, Filters, Grammar, Kind};
use super::pattern::{Match, Words};
use super::pipeline::{self, Stage};
use super::search::{Sieve, is_topic};
use crate::dialect::{Candidate, Mode};

/// Where a shell's own programs live. A program given by any other path could be anything.
const SYSTEM_FOLDERS: [&str; 4] = ["/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/"];

pub enum Proof {
    /// The line only reads.
    Reads(Reading),
    /// The platform has no such command or filter, and does nothing.
    Rejects,
}

#[derive(Default)]
pub struct Reading {
    /// The filters that must be applied again after masking.
    pub sieves: Vec<Sieve>,
    /// A filter may have removed the heading that marks a secret.
    pub filtered: bool,
    secret: bool,
}

/// What a filter does to the lines that it is given.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Whole,
    Keep { any_case: bool },
    Drop,
    Select,
    Reshape,
}

/// `line` has passed `check_plain`. An error is the sentence for the approver.
pub fn prove(candidate: &Candidate, line: &str) -> Result<Proof, String> {
    let facts = &candidate.profile.commands;
    match candidate.mode {
        Some(Mode::Bootloader) if facts.kind == Kind::Bootloader => {}
        Some(Mode::Other | Mode::Bootloader) => {
            return Err("no command is known to be a read at this prompt".into());
        }
        _ => {}
    }
    let shell = facts.is_shell(candidate.mode);
    let judge = Judge { facts, grammar: facts.grammar(shell), shell };
    let mut stages = pipeline::split(line, judge.grammar, shell)?;
    if !shell {
        judge.no_hidden_filter(line)?;
    }
    for program in stages.iter_mut().filter_map(|stage| stage.words.first_mut()).filter(|_| shell) {
        if let Some(name) = SYSTEM_FOLDERS.iter().find_map(|folder| program.strip_prefix(folder)) {
            *program = name.to_owned();
        }
    }
    let Some((command, filters)) = stages.split_first_mut() else { return Ok(Proof::Rejects) };
    judge.grammar.open_menus(&mut command.words);
    let mut reading = Reading::default();
    let mut reads = judge.command(command, candidate.mode, &mut reading)?;
    // A device refuses the whole line, but a shell still runs the rest of a pipeline.
    for stage in filters.iter().take(if reads || shell { filters.len() } else { 0 }) {
        reads &= judge.filter(stage, filters.len() > 1, &mut reading)?;
    }
    Ok(if reads { Proof::Reads(reading) } else { Proof::Rejects })
}

struct Judge<'a> {
    facts: &'a CommandFacts,
    grammar: &'a Grammar,
    shell: bool,
}

impl Judge<'_> {
    fn words<'w>(&self, words: &'w [String]) -> Words<'w> {
        Words { words, any_case: !self.shell }
    }

    /// Releases differ on whether a `|` in quotes or in a regular expression starts a filter.
    fn no_hidden_filter(&self, line: &str) -> Result<(), String> {
        for words in line.split('|').skip(1).map(pipeline::loose_words) {
            if let Some(why) = self.grammar.filters.medium.about(self.words(&words)) {
                return Err(format!("`| {}` {why}", name(&words)));
            }
        }
        Ok(())
    }

    /// Whether the command reads, rather than being rejected.
    fn command(&self, stage: &Stage, mode: Option<Mode>, reading: &mut Reading) -> Result<bool, String> {
        let grammar = self.grammar;
        let mut words = self.words(&stage.words);
        let mut config = mode == Some(Mode::Config);
        if let Some(prefix) = words.start_with(&grammar.config_prefix).filter(|_| config) {
            words.words = words.words.get(prefix.words_taken()..).unwrap_or_default();
            config = false;
        }
        if let Some(why) = grammar.medium.about(words) {
            return Err(why.into());
        }
        let (verb, reads) = if config {
            (&grammar.config_verb, &grammar.config_read)
        } else {
            (&grammar.verb, &grammar.read)
        };
        if words.start_with(verb).is_some() || words.are(reads).is_some() {
            reading.secret = words.start(&grammar.secret).is_some()
                || (config && words.start(&grammar.config_secret).is_some());
            return Ok(true);
        }
        if let Some((effect, found)) = effect_of(&grammar.filters, words).filter(|_| self.shell && !config) {
            let files = found.taken_by("FILE");
            if files.is_empty() {
                return Err(format!("`{}` names no file, and would wait for input", name(words.words)));
            }
            for file in files {
                reading.secret |= self.holds_secrets(file)?;
            }
            return self
                .apply(effect, &found.taken_by("TEXT").join(" "), stage, false, reading)
                .map(|()| true);
        }
        // A line for an unseen console is judged again at the real prompt, before it is typed.
        if grammar.dials_lone_word && mode.is_some() && !config && words.words.len() == 1 {
            return Err(format!(
                "`{}` is not a known read, and may be taken for a host to connect to",
                name(words.words)
            ));
        }
        match words.are(&grammar.rejects) {
            Some(_) => Ok(false),
            None if config => Err("may change the configuration".into()),
            None => Err(format!("`{}` is not on the list of reads", stage.text.trim())),
        }
    }

    fn holds_secrets(&self, file: &str) -> Result<bool, String> {
        let path = [file.to_owned()];
        let path = Words { words: &path, any_case: false };
        if file.split('/').any(|part| part == "..") || file.contains('|') {
            return Err("the path could lead to a device or a key".into());
        }
        match self.facts.files.medium.about(path) {
            Some(why) => Err(format!("`{file}` {why}")),
            None => Ok(path.are(&self.facts.files.plain).is_none()),
        }
    }

    /// Whether the platform has this filter, rather than rejecting it.
    fn filter(&self, stage: &Stage, chained: bool, reading: &mut Reading) -> Result<bool, String> {
        let (filters, words) = (&self.grammar.filters, self.words(&stage.words));
        let of_shell = || effect_of(&self.facts.shell.filters, Words { any_case: false, ..words });
        let known = effect_of(filters, words).or_else(|| filters.shell.then(of_shell).flatten());
        let Some((effect, found)) = known.filter(|(_, found)| found.taken_by("FILE").is_empty()) else {
            let why = filters.medium.about(words).unwrap_or("is not a filter known to be read-only");
            return words
                .are(&filters.rejects)
                .map(|_| false)
                .ok_or_else(|| format!("`| {}` {why}", name(&stage.words)));
        };
        let mut text = found.taken_by("TEXT").join(" ");
        if filters.alternation && !text.is_empty() {
            // Here the device takes the text as typed, spaces and all.
            let typed = stage.text.trim_start().split_once(' ').unwrap_or_default().1.trim_start();
            text = if chained { typed.trim_end() } else { typed }.to_owned();
        }
        // Such a chain is one regular expression on some releases and several filters on others.
        self.apply(effect, &text, stage, chained && filters.alternation, reading).map(|()| true)
    }

    /// Refuses a filter that could uncover a secret in what has been read so far.
    fn apply(
        &self,
        effect: Effect,
        text: &str,
        stage: &Stage,
        unclear: bool,
        reading: &mut Reading,
    ) -> Result<(), String> {
        if !reading.secret || effect == Effect::Whole {
            return Ok(());
        }
        reading.filtered = true;
        let blind = text.is_empty() || is_topic(text, &self.facts.topics);
        let safe = match effect {
            Effect::Reshape => {
                return Err(format!(
                    "`{}` could part a secret from the keyword that marks it",
                    name(&stage.words)
                ));
            }
            Effect::Keep { any_case } if !blind && !unclear => {
                Sieve::new(text, any_case).map(|sieve| reading.sieves.push(sieve)).is_some()
            }
            // Counts and positions would show whether an earlier filter had matched.
            Effect::Select => blind && reading.sieves.is_empty(),
            _ => blind,
        };
        if safe { Ok(()) } else { Err(format!("`{}` could test a secret piece by piece", stage.text.trim())) }
    }
}

fn effect_of<'a>(filters: &'a Filters, words: Words<'a>) -> Option<(Effect, Match<'a>)> {
    [
        (Effect::Whole, &filters.whole),
        (Effect::Keep { any_case: false }, &filters.keep),
        (Effect::Keep { any_case: true }, &filters.keep_any_case),
        (Effect::Drop, &filters.drop),
        (Effect::Select, &filters.select),
        (Effect::Reshape, &filters.reshape),
    ]
    .into_iter()
    .find_map(|(effect, patterns)| Some((effect, words.are(patterns)?)))
}

fn name(words: &[String]) -> &str {
    words.first().map_or("", String::as_str)
}
