//! What a profile's `jobs.toml` says.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};
use serde::Deserialize;

use super::Protocol;
use crate::host::exchange::Key;

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct JobFacts {
    /// The first makes the device name its platform.
    pub(super) reads: Vec<Read>,
    pub(super) config: Option<ConfigFacts>,
    pub(super) change: ChangeFacts,
    pub(super) boot: BootFacts,
    /// The command that starts the device's receiver.
    pub(super) receive: BTreeMap<Protocol, String>,
    /// Patterns by the kind of event. Those of every profile apply to every console.
    pub(super) events: BTreeMap<String, Vec<Pattern>>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Read {
    pub command: String,
    /// The names of their groups say what they find: see `Facts::learn`.
    pub finds: Vec<Pattern>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ConfigFacts {
    pub command: String,
    /// A whole configuration matches this.
    pub complete: Pattern,
    /// Lines that change by themselves.
    #[serde(default)]
    pub volatile: Vec<Pattern>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct ChangeFacts {
    pub enter: Vec<String>,
    pub commit: Vec<String>,
    pub leave: Vec<String>,
    /// Lines that a caller may have put around a change, and that the job sends by itself.
    pub framing: Vec<Pattern>,
    pub saves: Vec<Pattern>,
    /// Output with which a `verify` command has failed, though the device took it.
    pub failures: Vec<Pattern>,
    /// The best first.
    pub undo: Vec<Method>,
    /// The undo takes back the latest commit, whoever made it.
    pub undoes_last_commit: bool,
    pub restore: RestoreFacts,
}

/// One way to undo. In its lines `{minutes}` and `{hh:mm:ss}` are the device's timer, and `{name}` is new
/// for each change.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Method {
    pub name: String,
    pub says: String,
    pub reboots: bool,
    /// Each of these three stands in for that of `[change]`.
    pub enter: Option<Vec<String>>,
    pub commit: Option<Vec<String>>,
    pub abort: Option<Vec<String>>,
    /// Output of `enter` which means that this device lacks the method.
    pub lacking: Vec<Pattern>,
    pub keep: Vec<String>,
    /// With none, the box works the lines out.
    pub undo: Vec<String>,
    pub disarm: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct RestoreFacts {
    pub negation: String,
    /// Lines of a configuration that set nothing.
    pub filler: Vec<Pattern>,
    /// Sections that cannot be removed, but only emptied.
    pub permanent: Vec<Pattern>,
    /// Settings that are negated without their value. The match is what is kept.
    pub bare: Vec<Pattern>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct BootFacts {
    pub cues: Vec<Cue>,
    pub prompts: Vec<Pattern>,
    /// Warnings that stopping the boot erases the configuration.
    pub dangers: Vec<Pattern>,
    /// The window has passed.
    pub missed: Vec<Pattern>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Cue {
    pub pattern: Pattern,
    pub key: Key,
    /// Leaves time for a warning that may follow the cue.
    #[serde(default)]
    pub after_ms: u64,
    pub every_ms: Option<u64>,
}

/// Checked when it is read, and compiled when it is first used. `^` and `$` match at each line.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Pattern {
    pub text: String,
    compiled: OnceLock<Option<Regex>>,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        regex_syntax::parse(&text).map_err(|error| error.to_string())?;
        Ok(Self { text, compiled: OnceLock::new() })
    }
}

impl Pattern {
    pub fn regex(&self) -> Option<&Regex> {
        self.compiled.get_or_init(|| RegexBuilder::new(&self.text).multi_line(true).build().ok()).as_ref()
    }

    pub fn find<'a>(&self, text: &'a str) -> Option<&'a str> {
        Some(self.regex()?.find(text)?.as_str())
    }
}

/// What the first of `patterns` that matches finds in `text`.
pub(super) fn found<'a>(patterns: &[Pattern], text: &'a str) -> Option<&'a str> {
    patterns.iter().find_map(|pattern| pattern.find(text))
}
