//! The `[mask]` table of a profile's `commands.toml`. `docs/risk.md` describes each key.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

/// Rules that have been checked, so that one which twenty profiles inherit is parsed and compiled once.
static CHECKED: Mutex<BTreeMap<(Terms, Written), Arc<Rule>>> = Mutex::new(BTreeMap::new());

type Terms = Arc<BTreeMap<String, String>>;

#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "Table")]
pub struct MaskFacts {
    pub(super) rules: Vec<Arc<Rule>>,
    pub(super) ordinary_words: BTreeSet<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    terms: Terms,
    rules: Vec<Written>,
    ordinary_words: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    cues: String,
    hide: String,
    unless: Option<String>,
    after: Option<String>,
    until: Option<String>,
    #[serde(default)]
    when_filtered: bool,
}

/// One way in which a secret appears.
#[derive(Debug)]
pub struct Rule {
    /// The rule is tried only on lines that hold one of these, in any letter case.
    pub cues: Vec<String>,
    /// Each group that matches is a secret.
    pub hide: Lazy,
    pub unless: Option<Lazy>,
    /// The heading of the only block in which the rule applies. The cues are then the heading's.
    pub after: Option<Lazy>,
    /// The line that ends the block. Without it the block is one line long.
    pub until: Option<Lazy>,
    /// The block counts as open throughout filtered output, which may have lost its first line.
    pub when_filtered: bool,
}

impl TryFrom<Table> for MaskFacts {
    type Error = String;

    fn try_from(table: Table) -> Result<Self, String> {
        let mut checked = CHECKED.lock();
        let mut rules = Vec::new();
        for written in table.rules {
            rules.push(match checked.entry((table.terms.clone(), written)) {
                std::collections::btree_map::Entry::Occupied(known) => known.get().clone(),
                std::collections::btree_map::Entry::Vacant(new) => {
                    let rule = Arc::new(Rule::new(&new.key().1, &table.terms)?);
                    new.insert(rule).clone()
                }
            });
        }
        Ok(Self {
            rules,
            ordinary_words: table.ordinary_words.split_whitespace().map(str::to_lowercase).collect(),
        })
    }
}

impl Rule {
    fn new(written: &Written, terms: &Terms) -> Result<Self, String> {
        let lazy = |text: &String| Lazy::new(text, terms);
        let problem = |what: &str| Err(format!("the mask rule `{}` {what}", written.hide));
        if written.after.is_none() && (written.until.is_some() || written.when_filtered) {
            return problem("needs `after` to say where its block starts");
        }
        let (hide, cues) =
            (lazy(&written.hide)?, written.cues.split('|').map(str::to_lowercase).collect::<Vec<_>>());
        if hide.groups == 0 {
            return problem("hides nothing: put VALUE or a (group) where the secret is");
        }
        if cues.iter().any(String::is_empty) {
            return problem("has an empty cue: name a word that every such line holds");
        }
        let optional = |text: &Option<String>| text.as_ref().map(lazy).transpose();
        let (unless, after, until) =
            (optional(&written.unless)?, optional(&written.after)?, optional(&written.until)?);
        Ok(Self { cues, hide, unless, after, until, when_filtered: written.when_filtered })
    }
}

/// A regular expression whose syntax has been checked, compiled at its first use.
#[derive(Debug)]
pub struct Lazy {
    text: String,
    groups: usize,
    compiled: OnceLock<Option<Regex>>,
}

impl Lazy {
    fn new(written: &str, terms: &Terms) -> Result<Self, String> {
        let text = terms
            .iter()
            .fold(written.to_owned(), |text, (name, term)| text.replace(name, &format!("(?-x:{term})")));
        let parsed = regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build().parse(&text);
        let parsed = parsed.map_err(|e| format!("the mask pattern `{written}` is not valid: {e}"))?;
        Ok(Self { groups: parsed.properties().explicit_captures_len(), text, compiled: OnceLock::new() })
    }

    /// `None` if the expression is too large to compile.
    pub fn regex(&self) -> Option<&Regex> {
        self.compiled.get_or_init(|| RegexBuilder::new(&self.text).unicode(false).build().ok()).as_ref()
    }

    pub fn is_match(&self, line: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(line.as_bytes()))
    }
}
