//! The contents of a profile's `commands.toml`. `docs/risk.md` describes each key.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::pattern::{Pattern, Words};
use crate::dialect::Mode;
use crate::dialect::mask::MaskFacts;

/// What a platform's commands do, and where its output holds secrets.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CommandFacts {
    pub(super) kind: Kind,
    pub(super) cli: Grammar,
    pub(super) shell: Grammar,
    pub(super) topics: Vec<Pattern>,
    pub(super) files: Files,
    pub(in crate::dialect) mask: MaskFacts,
}

/// What the platform's ordinary prompt is.
#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Cli,
    Shell,
    Bootloader,
}

impl CommandFacts {
    /// Whether a POSIX shell reads what is typed in this mode.
    pub(super) fn is_shell(&self, mode: Option<Mode>) -> bool {
        self.kind == Kind::Shell || mode == Some(Mode::Shell)
    }

    pub(super) fn grammar(&self, shell: bool) -> &Grammar {
        if shell { &self.shell } else { &self.cli }
    }
}

/// One command language: a device's own, or a POSIX shell's.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grammar {
    pub verb: Pattern,
    pub config_verb: Pattern,
    pub config_prefix: Pattern,
    pub read: Vec<Pattern>,
    pub config_read: Vec<Pattern>,
    pub secret: Vec<Pattern>,
    pub config_secret: Vec<Pattern>,
    pub rejects: Vec<Pattern>,
    pub menus: bool,
    pub dials_lone_word: bool,
    pub forbidden: String,
    pub medium: Reasons,
    pub high: Reasons,
    pub not_high: Vec<Pattern>,
    pub wrappers: Vec<Pattern>,
    pub shell_escapes: Vec<Pattern>,
    pub spellings: Vec<Pattern>,
    pub filters: Filters,
}

impl Grammar {
    /// Where commands live in menus, `/ip/route/print` is `ip route print`.
    pub fn open_menus(&self, words: &mut Vec<String>) {
        if let Some(path) = words.first().filter(|_| self.menus).cloned() {
            words.splice(..1, path.split('/').filter(|menu| !menu.is_empty()).map(String::from));
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filters {
    pub alternation: bool,
    pub shell: bool,
    pub whole: Vec<Pattern>,
    pub keep: Vec<Pattern>,
    pub keep_any_case: Vec<Pattern>,
    pub drop: Vec<Pattern>,
    pub select: Vec<Pattern>,
    pub reshape: Vec<Pattern>,
    pub rejects: Vec<Pattern>,
    pub medium: Reasons,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Files {
    pub plain: Vec<Pattern>,
    pub medium: Reasons,
}

/// Patterns for the start of a command, by the words that tell an approver what it does.
#[derive(Debug, Default, Deserialize)]
pub struct Reasons(pub BTreeMap<String, Vec<Pattern>>);

impl Reasons {
    /// The reason whose pattern takes the most words.
    pub fn about(&self, words: Words) -> Option<&str> {
        let found =
            self.0.iter().filter_map(|(why, patterns)| Some((words.start(patterns)?.words_taken(), why)));
        found.max().map(|(_, why)| why.as_str())
    }
}
