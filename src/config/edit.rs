//! Edits to the hosts and rules of a config's text. Whatever is not edited stays as it was written.

#[cfg(test)]
mod tests;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml_edit::visit_mut::{VisitMut, visit_table_mut};
use toml_edit::{ArrayOfTables, DocumentMut, InlineTable, Item, Table, TableLike, Value};

use super::Approval;
use crate::text::{quoted, word};
use crate::{Code, Refusal, Result};

/// The keys of a host or a rule, named as in the file.
pub type Keys = serde_json::Map<String, serde_json::Value>;

/// One edit. In a change, a key that is left out stays as it is, and one that is `null` is removed.
/// Rules are counted from 1, as they stand after the edits before this one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "edit", rename_all = "snake_case", deny_unknown_fields)]
pub enum Edit {
    AddHost {
        name: String,
        keys: Keys,
    },
    ChangeHost {
        name: String,
        keys: Keys,
    },
    RemoveHost {
        name: String,
    },
    AddRule {
        keys: Keys,
    },
    ChangeRule {
        number: usize,
        keys: Keys,
    },
    RemoveRule {
        number: usize,
    },
    /// For every host that names none, now and later.
    SetApproval {
        approval: Approval,
    },
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (what, keys) = match self {
            Self::AddHost { name, keys } => (format!("add host {name}"), keys),
            Self::ChangeHost { name, keys } => (format!("change host {name}"), keys),
            Self::RemoveHost { name } => return write!(f, "remove host {name}"),
            Self::AddRule { keys } => ("add rule".into(), keys),
            Self::ChangeRule { number, keys } => (format!("change rule {number}"), keys),
            Self::SetApproval { approval } => {
                return write!(f, "set the usual approval to {}", word(approval));
            }
            Self::RemoveRule { number } => return write!(f, "remove rule {number}"),
        };
        let keys: Vec<_> = keys.iter().map(|(key, value)| format!("{key}={value}")).collect();
        write!(f, "{what}: {}", keys.join(" "))
    }
}

/// `text` after `edits`. The result has yet to be checked as a config.
pub(super) fn apply(text: &str, edits: &[Edit]) -> Result<String> {
    let mut document: DocumentMut = text.parse().map_err(|_| not_editable())?;
    for edit in edits {
        match edit {
            Edit::AddHost { name, keys } => add_host(&mut document, name.trim(), keys)?,
            Edit::ChangeHost { name, keys } => {
                let host =
                    document.get_mut("hosts").and_then(|hosts| hosts.as_table_like_mut()?.get_mut(name));
                set(host.and_then(Item::as_table_like_mut).ok_or_else(|| no_host(name))?, keys)?;
            }
            Edit::RemoveHost { name } => {
                let host =
                    document.get_mut("hosts").and_then(|hosts| hosts.as_table_like_mut()?.remove(name));
                if let Item::Table(host) = host.ok_or_else(|| no_host(name))? {
                    keep_comments_above(&host, &mut document);
                }
            }
            Edit::AddRule { keys } => match document.entry("rules").or_insert(ArrayOfTables::new().into()) {
                Item::ArrayOfTables(rules) => rules.push(filled(Table::new(), keys)?),
                rules => {
                    rules.as_array_mut().ok_or_else(not_editable)?.push(filled(InlineTable::new(), keys)?)
                }
            },
            Edit::ChangeRule { number, keys } => {
                let index = rule_index(&document, *number)?;
                let rule = document.get_mut("rules").and_then(|rules| rules.get_mut(index));
                set(rule.and_then(Item::as_table_like_mut).ok_or_else(not_editable)?, keys)?;
            }
            Edit::SetApproval { approval } => {
                let gate = document.entry("gate").or_insert(Table::new().into()).as_table_like_mut();
                set(
                    gate.ok_or_else(not_editable)?,
                    &Keys::from_iter([("approval".into(), word(approval).into())]),
                )?;
            }
            Edit::RemoveRule { number } => {
                let index = rule_index(&document, *number)?;
                match document.get_mut("rules") {
                    Some(Item::ArrayOfTables(rules)) => {
                        let rule = rules.remove(index);
                        keep_comments_above(&rule, &mut document);
                    }
                    rules => drop(rules.and_then(Item::as_array_mut).map(|rules| rules.remove(index))),
                }
            }
        }
    }
    Ok(document.to_string())
}

fn add_host(document: &mut DocumentMut, name: &str, keys: &Keys) -> Result<()> {
    let mut headless = Table::new();
    headless.set_implicit(true);
    let hosts = document.entry("hosts").or_insert(headless.into());
    let host = match hosts.is_table() {
        true => filled(Table::new(), keys)?.into(),
        false => filled(InlineTable::new(), keys)?.into(),
    };
    match hosts.as_table_like_mut().ok_or_else(not_editable)?.insert(name, host) {
        Some(_) => Code::Conflict.refuse(
            format!("There is already a host {}.", quoted(name)),
            "Pick another name, or change that one.",
        ),
        None => Ok(()),
    }
}

fn filled<T: TableLike>(mut table: T, keys: &Keys) -> Result<T> {
    set(&mut table, keys).map(|()| table)
}

fn set(table: &mut dyn TableLike, keys: &Keys) -> Result<()> {
    for (key, wanted) in keys {
        if wanted.is_null() {
            table.remove(key);
            continue;
        }
        let bad = || {
            Code::BadArgument.because(
                format!("The value of {} cannot be written in TOML.", quoted(key)),
                "Leave out any `null` inside it.",
            )
        };
        let wanted = toml::Value::try_from(wanted).map_err(|_| bad())?;
        let mut value: Value = wanted.to_string().parse().map_err(|_| bad())?;
        match table.get_mut(key) {
            Some(Item::Value(old)) => {
                *value.decor_mut() = old.decor().clone();
                if old.clone().decorated("", "").to_string().parse().ok() != Some(wanted) {
                    *old = value;
                }
            }
            _ => drop(table.insert(key, value.into())),
        }
    }
    Ok(())
}

fn rule_index(document: &DocumentMut, number: usize) -> Result<usize> {
    let exists = |index: &usize| document.get("rules").and_then(|rules| rules.get(*index)).is_some();
    number.checked_sub(1).filter(exists).ok_or_else(|| {
        Code::NotFound.because(format!("There is no rule {number}."), "Rules are counted from 1.")
    })
}

/// A comment that touches a table's header goes with the table. One set off by a blank line is about more
/// than that table, and stays.
fn keep_comments_above(removed: &Table, document: &mut DocumentMut) {
    let Some((kept, _)) = prefix(removed).rsplit_once("\n\n").filter(|(kept, _)| kept.contains('#')) else {
        return;
    };
    let joined = |below: &str| format!("{kept}\n\n{}", below.trim_start_matches('\n'));
    let mut next = None;
    each_header(document, |table| {
        if table.position() > removed.position() && next.is_none_or(|next| table.position() < Some(next)) {
            next = table.position();
        }
    });
    if next.is_none() {
        return document.set_trailing(joined(document.trailing().as_str().unwrap_or_default()));
    }
    each_header(document, |table| {
        if table.position() == next {
            let prefix = joined(prefix(table));
            table.decor_mut().set_prefix(prefix);
        }
    });
}

fn prefix(table: &Table) -> &str {
    table.decor().prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default()
}

fn each_header(document: &mut DocumentMut, visit: impl FnMut(&mut Table)) {
    struct Headers<F>(F);
    impl<F: FnMut(&mut Table)> VisitMut for Headers<F> {
        fn visit_table_mut(&mut self, table: &mut Table) {
            if !table.is_implicit() {
                self.0(table);
            }
            visit_table_mut(self, table);
        }
    }
    Headers(visit).visit_document_mut(document);
}

fn no_host(name: &str) -> Refusal {
    Code::NotFound.because(format!("There is no host {}.", quoted(name)), "See `portcullis hosts`.")
}

fn not_editable() -> Refusal {
    Code::Conflict.because("The config file has a mistake in it.", "Run `portcullis check` on the box.")
}
