//! The config's text, and errors that point into it.

use std::fmt;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use crate::limits::CONFIG_BYTES;
use crate::text::{check_name, nearest, quoted, visible};

/// A mistake in a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub file: PathBuf,
    pub line: Option<usize>,
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file.display(), self.message),
            None => write!(f, "{}: {}", self.file.display(), self.message),
        }
    }
}

impl std::error::Error for Problem {}

pub(crate) struct Source {
    pub path: PathBuf,
    text: String,
}

impl Source {
    pub fn new(path: &Path, text: &str) -> Self {
        Self { path: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()), text: text.to_owned() }
    }

    pub fn read(path: &Path) -> Result<Self, Problem> {
        let if_missing = "Run `portcullis init`, or name a file with --config.";
        Self::read_advising(path, if_missing, "Restore it, or remove it and run `portcullis init`.")
    }

    /// For a file other than the config, which needs other advice.
    pub fn read_advising(path: &Path, if_missing: &str, if_empty: &str) -> Result<Self, Problem> {
        let problem = |message| Problem { file: path.to_owned(), line: None, message };
        let mut bytes = Vec::new();
        let read =
            std::fs::File::open(path).and_then(|f| f.take(CONFIG_BYTES as u64 + 1).read_to_end(&mut bytes));
        match read {
            Ok(size) if size <= CONFIG_BYTES => {}
            Ok(_) => {
                return Err(problem("the file is over the limit of 1 MiB. Is it the right file?".into()));
            }
            Err(e) if e.kind() == ErrorKind::NotFound => {
                return Err(problem(format!("no such file. {if_missing}")));
            }
            Err(e) => {
                return Err(problem(format!("cannot be read: {e}. Check its owner and mode, or use sudo.")));
            }
        }
        // Follows a byte order mark, so a file that Notepad saved as "Unicode" reads the same.
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if text.trim().is_empty() {
            // As a failed copy leaves it. Taken at its word, a reload would close every console.
            return Err(problem(format!("the file is empty. {if_empty}")));
        }
        let source = Self::new(path, &text);
        if malformed {
            let message = "this line is not UTF-8. Save the file as UTF-8.";
            return Err(source.at_byte(text.find(char::REPLACEMENT_CHARACTER), message.into()));
        }
        Ok(source)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// A path in the file is relative to the file's folder.
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.path.parent().unwrap_or(&self.path).join(path.trim())
    }

    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        toml::from_str(&self.text).map_err(|error| {
            let start = error.span().map(|span| span.start);
            let line = start.and_then(|at| self.text.lines().nth(self.line_of(at) - 1)).unwrap_or_default();
            let cause = ["u8", "u32"].iter().fold(visible(error.message()).into_owned(), |cause, number| {
                cause.replace(
                    &format!("expected {number}"),
                    "expected a whole number in range, with no quotes",
                )
            });
            let message = unquoted_dots(line)
                .or_else(|| suggest(error.message()))
                .unwrap_or_else(|| format!("{cause}. Correct {}.", quoted(line.trim())));
            self.at_byte(start, message)
        })
    }

    pub fn top_level_string(&self, key: &str) -> Option<String> {
        let (table, _) = DeTable::parse_recoverable(&self.text);
        table.get_ref().get(key)?.get_ref().as_str().map(str::to_owned)
    }

    /// A problem at the key with this path, or at the nearest table above it. An index counts as a key.
    pub fn at(&self, keys: &[&str], message: impl Into<String>) -> Problem {
        let root = DeValue::Table(DeTable::parse_recoverable(&self.text).0.into_inner());
        let (mut value, mut start) = (&root, None);
        for key in keys {
            let Some(next) = value.get(*key).or_else(|| value.get(key.parse::<usize>().ok()?)) else { break };
            (value, start) = (next.get_ref(), Some(next.span().start));
        }
        self.at_byte(start, message.into())
    }

    fn at_byte(&self, at: Option<usize>, message: String) -> Problem {
        Problem { file: self.path.clone(), line: at.map(|at| self.line_of(at)), message }
    }

    fn line_of(&self, at: usize) -> usize {
        1 + self.text.bytes().take(at).filter(|&b| b == b'\n').count()
    }
}

/// TOML reads `[hosts.sw1.example.net]` as tables within `sw1`.
fn unquoted_dots(line: &str) -> Option<String> {
    let (name, _) = line.trim().strip_prefix("[hosts.")?.split_once(']')?;
    let (_, inner) = name.split_once('.').filter(|_| check_name("a host", name).is_ok())?;
    let is_table =
        ["power", "reset", "paste"].iter().any(|table| strsim::damerau_levenshtein(inner, table) <= 1);
    (!is_table).then(|| format!("a name with dots needs quotes. Write [hosts.\"{name}\"]."))
}

/// Rewrites serde's "unknown field `x`, expected one of `a`, `b`".
fn suggest(message: &str) -> Option<String> {
    let field = message.strip_prefix("unknown field `").map(|rest| ("key", rest));
    let (kind, rest) = field.or_else(|| Some(("value", message.strip_prefix("unknown variant `")?)))?;
    let (wrong, expected) = rest.rsplit_once("`, expected ")?;
    Some(unknown(kind, wrong, expected.split('`').skip(1).step_by(2).collect()))
}

pub(super) fn unknown(kind: &str, wrong: &str, choices: Vec<&str>) -> String {
    match nearest(wrong, choices.iter().copied()) {
        Some(right) => format!("unknown {kind} {}. Did you mean `{right}`?", quoted(wrong)),
        None => format!("unknown {kind} {}. Use one of: {}.", quoted(wrong), choices.join(", ")),
    }
}
