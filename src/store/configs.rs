//! What jobs keep: configurations by version, the latest facts, and the undos that are owed.

use rusqlite::{Connection, OptionalExtension, Result, params};
use schemars::JsonSchema;
use serde::Serialize;

use super::from_json;
use super::rows::{CONFIGS, FACTS};
use crate::clock::now_ms;
use crate::gate::Guard;
use crate::jobs::Facts;
use crate::text::{json, timestamp};

/// Of each host.
pub(super) const KEPT_VERSIONS: u32 = 200;

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Version {
    pub version: u32,
    /// When it was first captured.
    pub time: String,
    /// When it was last found on the device.
    pub checked: String,
    pub profile: String,
    pub bytes: u32,
}

/// The number and digest of a host's latest configuration.
pub(crate) fn latest(db: &Connection, host: &str) -> Result<Option<(u32, String)>> {
    let sql = "SELECT version, digest FROM configs WHERE host = ? ORDER BY version DESC LIMIT 1";
    db.query_row(sql, [host], |row| row.try_into()).optional()
}

/// A version that is stored already is only marked as seen again.
pub(crate) fn save(
    db: &Connection,
    host: &str,
    version: u32,
    profile: &str,
    digest: &str,
    text: &str,
) -> Result<()> {
    db.execute(
        "INSERT INTO configs VALUES (?1, ?2, ?3, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE SET checked_ms = ?3",
        (host, version, now_ms(), profile, digest, text, CONFIGS.sum(params![host, version, profile, digest, text])?),
    )?;
    db.execute(
        "DELETE FROM configs WHERE host = ? AND version <= ?",
        (host, version.saturating_sub(KEPT_VERSIONS)),
    )?;
    Ok(())
}

/// Oldest first.
pub(crate) fn versions(db: &Connection, host: &str) -> Result<Vec<Version>> {
    db.prepare("SELECT version, taken_ms, checked_ms, profile, octet_length(text) FROM configs WHERE host = ? ORDER BY version")?
        .query_map([host], |row| {
            let (version, taken, checked, profile, bytes) = row.try_into()?;
            Ok(Version { version, time: timestamp(taken), checked: timestamp(checked), profile, bytes })
        })?
        .collect()
}

pub(crate) fn text(db: &Connection, host: &str, version: u32) -> Result<String> {
    db.query_row("SELECT * FROM configs WHERE host = ? AND version = ?", (host, version), |row| {
        CONFIGS.check(row)?.get(6)
    })
}

/// A visit that failed leaves what was known before, with the failure beside it.
pub(crate) fn save_facts(db: &Connection, new: &Facts) -> Result<()> {
    let old = new.error.as_ref().map(|_| facts(db, &new.host)).transpose()?.flatten();
    let failure = new.error.as_ref().map(|error| format!("At {}: {error}", new.time));
    let kept = old.map_or_else(|| new.clone(), |old| Facts { error: failure, ..old });
    let (host, record) = (&new.host, json(&kept));
    let row = (host, &record, FACTS.sum(params![host, record])?);
    db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", row).map(drop)
}

pub(crate) fn facts(db: &Connection, host: &str) -> Result<Option<Facts>> {
    db.query_row("SELECT * FROM facts WHERE host = ?", [host], |row| from_json(FACTS.check(row)?, 1))
        .optional()
}

pub(crate) fn guards(db: &Connection) -> Result<Vec<Guard>> {
    db.prepare("SELECT record FROM undos")?.query_map([], |row| from_json(row, 0))?.collect()
}

pub(crate) fn save_guard(db: &Connection, guard: &Guard) -> Result<()> {
    db.execute("INSERT OR REPLACE INTO undos VALUES (?, ?)", (&guard.host, json(guard))).map(drop)
}

pub(crate) fn drop_guard(db: &Connection, host: &str) -> Result<()> {
    db.execute("DELETE FROM undos WHERE host = ?", [host]).map(drop)
}
