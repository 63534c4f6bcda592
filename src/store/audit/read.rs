//! Reads the audit log on a connection of its own, so that the gate never waits for it.

use std::io::Write;

use rusqlite::Connection;

use super::{Record, archive, line, split_line};
use crate::store::{Folder, from_json, read_only};
use crate::text::{json, timestamp};
use crate::{Code, Refusal, Result};

#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub host: Option<String>,
    /// `agent:NAME`, `user:NAME`, or the name alone.
    pub actor: Option<String>,
    pub request_id: Option<String>,
    /// An event's name, or the start of it. `power` also picks the requests to switch it.
    pub event: Option<String>,
    /// Text anywhere in the entry, in any case of ASCII letters.
    pub text: Option<String>,
    pub since_ms: Option<i64>,
    /// Only entries before this one, to read on from an earlier answer.
    pub before_seq: Option<i64>,
    pub limit: u32,
}

/// The newest entries that match, oldest first. A time from before the clock was synchronised is shown
/// corrected, once that is possible.
pub fn list(folder: &Folder, filter: &Filter) -> Result<Vec<Record>> {
    let db = read_only(folder)?;
    let request = if filter.request_id.is_some() { "entry ->> 'request_id' = ?3" } else { "?3 IS NULL" };
    let mut query = db.prepare(&format!(
        "SELECT entry, iif(entry ->> 'time_synced', NULL,
                  (SELECT began_ms FROM boots WHERE boot = entry ->> 'boot') + (entry ->> 'uptime_ms')) AS true_ms
         FROM audit
         WHERE (?1 IS NULL OR instr(entry, ?1) AND entry ->> 'host' = ?1)
           AND (?2 IS NULL OR instr(entry, ?2) AND entry ->> 'actor' IN (?2, 'agent:' || ?2, 'user:' || ?2))
           AND {request}
           AND (?4 IS NULL OR instr(entry, ?4) AND instr(entry ->> 'event', ?4) = 1
                OR ?4 IN ('power', 'power.') AND instr(entry, '\"command\":\"power '))
           AND (?9 IS NULL OR instr(lower(entry), ?9))
           AND (?5 IS NULL OR coalesce(true_ms >= ?5, entry ->> 'time' >= ?6))
           AND seq < ?7
         ORDER BY seq DESC LIMIT ?8"
    ))?;
    let Filter { host, actor, request_id, event, text, since_ms, before_seq, limit } = filter;
    // As JSON spells it, without the quotes around it.
    let text =
        text.as_ref().map(json).and_then(|text| Some(text.get(1..text.len() - 1)?.to_ascii_lowercase()));
    let arguments = (
        host,
        actor,
        request_id,
        event,
        since_ms,
        since_ms.map(timestamp),
        before_seq.unwrap_or(i64::MAX),
        limit,
        text,
    );
    let rows = query.query_map(arguments, |row| {
        let record: Record = from_json(row, 0)?;
        Ok(match row.get(1)? {
            Some(true_ms) => Record { time: timestamp(true_ms), ..record },
            None => record,
        })
    })?;
    let mut records = rows.collect::<rusqlite::Result<Vec<_>>>()?;
    records.reverse();
    Ok(records)
}

/// Writes the whole chain as JSON Lines, archives included, exactly as stored. The last line is its head.
pub fn export(folder: &Folder, out: &mut dyn Write) -> Result<()> {
    let mut db = read_only(folder)?;
    walk(&*db.transaction()?, folder, &mut |text, hash| {
        let written = out.write_all(line(text, hash).as_bytes());
        written.map_err(|e| {
            Code::Unavailable.because(format!("The export was cut short: {e}."), "Run it again.")
        })
    })
}

/// Visits each entry's hashed JSON and its hash, oldest first.
pub(super) fn walk(
    db: &Connection,
    folder: &Folder,
    visit: &mut dyn FnMut(&str, &str) -> Result<()>,
) -> Result<()> {
    for path in archive::files(folder, &archive::checkpoint(db)?) {
        let damaged =
            |error: &dyn std::fmt::Display| Refusal::storage(format!("{}: {error}", path.display()));
        for line in archive::lines(&path).map_err(|e| damaged(&e))? {
            let line = line.map_err(|e| damaged(&e))?;
            let (text, hash) = split_line(&line).ok_or_else(|| damaged(&"a line has no hash"))?;
            visit(&text, hash)?;
        }
    }
    let mut query = db.prepare("SELECT entry, hash FROM audit ORDER BY seq")?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let (text, hash) = <(String, String)>::try_from(row)?;
        visit(&text, &hash)?;
    }
    Ok(())
}

pub(crate) fn count_for_request(db: &Connection, request: &str, event: &str) -> rusqlite::Result<usize> {
    db.prepare_cached(
        "SELECT count(*) FROM audit WHERE entry ->> 'request_id' = ? AND entry ->> 'event' = ?",
    )?
    .query_row([request, event], |row| Ok(row.get::<_, u32>(0)? as usize))
}
