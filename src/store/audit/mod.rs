//! The audit log: a chain of JSON entries, each holding the SHA-256 of the one before.

mod archive;
mod note;
mod read;
mod tally;
#[cfg(test)]
mod tests;
mod verify;

use std::fmt;
use std::str::FromStr;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(super) use archive::{archive_if_due, checkpoint, damaged_archives};
pub(crate) use read::count_for_request;
pub use read::{Filter, export, list};
pub(super) use tally::Tally;
pub use verify::{Verified, verify};

use crate::clock;
use crate::text::{json, sha256, timestamp, visible};

/// Something that happened. Text in it must already be masked.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Entry {
    pub event: String,
    /// `agent:NAME`, `user:NAME`, `button`, or `box` for what the box did by itself.
    pub actor: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    pub detail: Map<String, Value>,
}

impl Entry {
    pub(crate) fn new(event: &str, actor: impl Into<String>) -> Self {
        Self { event: event.into(), actor: actor.into(), host: None, request_id: None, detail: Map::new() }
    }

    pub(crate) fn by_box(event: &str) -> Self {
        Self::new(event, "box")
    }

    pub(crate) fn on(self, host: &str) -> Self {
        Self { host: Some(host.into()), ..self }
    }

    /// Adds a detail, unless it is `None`.
    pub(crate) fn with(mut self, key: &str, value: impl Serialize) -> Self {
        if let Some(value) = serde_json::to_value(value).ok().filter(|value| !value.is_null()) {
            self.detail.insert(key.into(), value);
        }
        self
    }

    /// The details on one line, safe to print.
    pub fn details(&self) -> String {
        self.detail
            .iter()
            .map(|(key, value)| format!("{}={}", visible(key), json(value)))
            .collect::<Vec<_>>()
            .join(" ")
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.event, visible(&self.actor))?;
        [&self.host, &self.request_id]
            .into_iter()
            .flatten()
            .try_for_each(|part| write!(f, " {}", visible(part)))
    }
}

/// An entry with its place in the chain and in time.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Record {
    pub seq: i64,
    pub time: String,
    /// Whether the wall clock could be trusted. `boot` and `uptime_ms` always can.
    pub time_synced: bool,
    pub boot: String,
    pub uptime_ms: i64,
    #[serde(flatten)]
    pub entry: Entry,
    pub prev: String,
}

/// The last link of a chain, written `SEQ:HASH`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub seq: i64,
    pub hash: String,
}

impl Head {
    /// Kept apart from the entries, so that losing the last of them shows, even after more are added.
    pub(super) fn stored(db: &Connection) -> rusqlite::Result<Self> {
        Ok(super::setting(db, "audit_head")?.unwrap_or_default())
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.seq, self.hash)
    }
}

impl FromStr for Head {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.trim().split_once(':').and_then(|(seq, hash)| Some((seq.parse().ok()?, hash)));
        match parsed {
            Some((seq, hash)) if seq > 0 && hash.len() == 64 => Ok(Self { seq, hash: hash.to_lowercase() }),
            _ => Err("a head is SEQ:HASH, as `audit verify` and the journal print it"),
        }
    }
}

pub(super) fn append(db: &Connection, head: &Head, entry: &Entry) -> rusqlite::Result<Head> {
    let (now_ms, uptime_ms) = (clock::now_ms(), clock::uptime_ms());
    let record = Record {
        seq: head.seq + 1,
        time: timestamp(now_ms),
        time_synced: clock::synchronised(),
        boot: clock::boot_id().into(),
        uptime_ms,
        entry: entry.clone(),
        prev: head.hash.clone(),
    };
    let text = json(&record);
    let head = Head { seq: record.seq, hash: sha256(text.as_bytes()) };
    db.prepare_cached("INSERT INTO audit VALUES (?, ?, ?)")?.execute((head.seq, &text, &head.hash))?;
    super::set(db, "audit_head", &head)?;
    if record.time_synced {
        db.prepare_cached("INSERT OR IGNORE INTO boots VALUES (?, ?)")?
            .execute((&record.boot, now_ms - uptime_ms))?;
    }
    Ok(head)
}

/// An entry as exported and archived: the hashed JSON, with its hash added as the last member.
fn line(text: &str, hash: &str) -> String {
    format!("{},\"hash\":\"{hash}\"}}\n", text.strip_suffix('}').unwrap_or(text))
}

/// The hashed JSON and the hash of a `line`.
fn split_line(line: &str) -> Option<(String, &str)> {
    let (text, hash) = line.strip_suffix("\"}")?.rsplit_once(",\"hash\":\"")?;
    Some((format!("{text}}}"), hash))
}
