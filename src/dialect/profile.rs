//! Profiles: one folder of data files per platform, built in or beside the config.
//!
//! A file may start with `extends = "NAME"`. Its lists then go before that profile's lists, its tables
//! are merged, and its other values win. A folder named like a built-in profile extends that profile.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use include_dir::{Dir, include_dir};
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use super::reader::ConsoleFacts;
use super::risk::CommandFacts;
use crate::jobs::JobFacts;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/profiles");

const CONSOLE: &str = "console.toml";
const COMMANDS: &str = "commands.toml";
const JOBS: &str = "jobs.toml";
const MAX_EXTENDS: usize = 8;

/// What is known about one platform.
#[derive(Debug)]
pub struct Profile {
    pub name: String,
    pub console: ConsoleFacts,
    pub commands: CommandFacts,
    pub jobs: JobFacts,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", file.display())]
pub struct ProfileError {
    pub file: PathBuf,
    pub problem: String,
}

/// Every profile, by name. `generic` is always among them.
#[derive(Debug)]
pub struct Profiles {
    by_name: BTreeMap<String, Arc<Profile>>,
    generic: Arc<Profile>,
    /// The owner's files as read, to tell whether a reload changed them.
    own: Vec<String>,
}

impl PartialEq for Profiles {
    fn eq(&self, other: &Self) -> bool {
        self.own == other.own
    }
}

impl Profiles {
    /// The built-in profiles and those in `folder`, which need not exist.
    pub fn load(folder: Option<&Path>) -> Result<Self, ProfileError> {
        let mut sources = Sources::default();
        for dir in BUILT_IN.dirs() {
            for file in dir.files() {
                sources.add(file.path(), file.contents_utf8().unwrap_or_default())?;
            }
        }
        let mut own = Vec::new();
        for path in folder.map(own_files).transpose()?.unwrap_or_default() {
            let text = std::fs::read_to_string(&path).map_err(|e| problem(&path, e))?;
            sources.add(&path, &text)?;
            own.push(format!("{}\n{text}", path.display()));
        }
        let mut by_name = BTreeMap::new();
        for (name, _) in sources.files.keys() {
            if !by_name.contains_key(name) {
                let (console, commands) = (sources.facts(name, CONSOLE)?, sources.facts(name, COMMANDS)?);
                let jobs = sources.facts(name, JOBS)?;
                by_name
                    .insert(name.clone(), Arc::new(Profile { name: name.clone(), console, commands, jobs }));
            }
        }
        let generic =
            by_name.get("generic").cloned().ok_or_else(|| problem(Path::new("generic"), "missing"))?;
        Ok(Self { by_name, generic, own })
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Profile>> {
        self.by_name.get(name)
    }

    pub fn generic(&self) -> &Arc<Profile> {
        &self.generic
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Profile>> {
        self.by_name.values()
    }
}

fn problem(file: &Path, problem: impl ToString) -> ProfileError {
    ProfileError { file: file.to_owned(), problem: problem.to_string() }
}

/// The TOML files under `folder`. One in the wrong place is an error, lest it be silently ignored.
fn own_files(folder: &Path) -> Result<Vec<PathBuf>, ProfileError> {
    let list = |dir: &Path| -> Result<Vec<PathBuf>, ProfileError> {
        let entries = std::fs::read_dir(dir).map_err(|e| problem(dir, e))?;
        entries.map(|entry| entry.map(|entry| entry.path()).map_err(|e| problem(dir, e))).collect()
    };
    let is_toml = |path: &PathBuf| path.extension().is_some_and(|e| e.eq_ignore_ascii_case("toml"));
    let mut files = Vec::new();
    for entry in if folder.is_dir() { list(folder)? } else { Vec::new() } {
        let inside = entry.is_dir();
        for file in if inside { list(&entry)? } else { vec![entry] }.into_iter().filter(is_toml) {
            if !inside || ![CONSOLE, COMMANDS, JOBS].iter().any(|name| file.ends_with(name)) {
                return Err(problem(&file, format!("name it profiles/NAME/{CONSOLE}, {COMMANDS} or {JOBS}")));
            }
            files.push(file);
        }
    }
    files.sort();
    Ok(files)
}

/// Parsed files by profile and file name.
#[derive(Default)]
struct Sources {
    files: BTreeMap<(String, String), (PathBuf, Table)>,
}

impl Sources {
    fn add(&mut self, path: &Path, text: &str) -> Result<(), ProfileError> {
        let last = |p: &Path| p.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let key = (last(path.parent().unwrap_or(path)), last(path));
        let mut table: Table = text.parse().map_err(|e| problem(path, e))?;
        if let Some((_, built_in)) = self.files.remove(&key) {
            merge(&mut table, built_in);
        }
        self.files.insert(key, (path.to_owned(), table));
        Ok(())
    }

    /// One file of a profile with all that it extends. A file left out is that of `generic`.
    fn facts<T: DeserializeOwned>(&self, name: &str, file: &str) -> Result<T, ProfileError> {
        let find = |name: &str| self.files.get(&(name.to_owned(), file.to_owned()));
        let (path, table) =
            find(name).or_else(|| find("generic")).ok_or_else(|| problem(Path::new(file), "missing"))?;
        let mut table = table.clone();
        for _ in 0..=MAX_EXTENDS {
            let Some(parent) = table.remove("extends") else {
                return table.try_into().map_err(|e| problem(path, e));
            };
            let Some((_, parent)) = parent.as_str().and_then(find) else {
                return Err(problem(path, format!("`extends = {parent}` names no profile with a {file}")));
            };
            merge(&mut table, parent.clone());
        }
        Err(problem(path, format!("`extends` goes in a circle, or more than {MAX_EXTENDS} deep")))
    }
}

fn merge(child: &mut Table, parent: Table) {
    for (key, inherited) in parent {
        match (child.get_mut(&key), inherited) {
            (Some(Value::Array(own)), Value::Array(inherited)) => own.extend(inherited),
            (Some(Value::Table(own)), Value::Table(inherited)) => merge(own, inherited),
            (Some(_), _) => {}
            (None, inherited) => drop(child.insert(key, inherited)),
        }
    }
}
