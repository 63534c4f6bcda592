//! Requests, their output and their idempotency keys.

use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use super::from_json;
use super::rows::{KEYS, OUTPUTS, REQUESTS};
use crate::gate::Request;
use crate::text::{clip, json};

/// The newest requests and the newest output are kept. The audit log and the recordings go further back.
pub(super) const KEPT_REQUESTS: i64 = 100_000;
pub(super) const KEPT_OUTPUT_BYTES: i64 = 256 << 20;
const PIECE_BYTES: usize = 32 << 10;

pub fn save(db: &Connection, request: &Request) -> Result<()> {
    let stepped = if request.steps.is_empty() { Vec::new() } else { request.hosts() };
    let hosts = format!(" {} ", stepped.join(" "));
    let (id, agent, live, record) =
        (&request.id, request.by.agent_id(), request.status.is_live(), json(request));
    let crc = REQUESTS.sum(params![id, agent, live, record])?;
    let seq: i64 = db
        .prepare_cached(
            "INSERT INTO requests (id, agent, live, record, hosts, crc) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT (id) DO UPDATE SET live = ?3, record = ?4, crc = ?6 RETURNING seq",
        )?
        .query_row((id, agent, live, record, hosts, crc), |row| row.get(0))?;
    if seq % 256 == 0 {
        db.execute("DELETE FROM requests WHERE seq <= ? AND NOT live", [seq - KEPT_REQUESTS])?;
    }
    Ok(())
}

fn read(row: &Row) -> Result<Request> {
    from_json(REQUESTS.check(row)?, 5)
}

pub fn find(db: &Connection, id: &str) -> Result<Option<Request>> {
    db.prepare_cached("SELECT * FROM requests WHERE id = ?")?.query_row([id], read).optional()
}

/// Those that had not ended when the daemon last stopped.
pub fn live(db: &Connection) -> Result<Vec<Request>> {
    db.prepare("SELECT * FROM requests INDEXED BY live_requests WHERE live ORDER BY seq")?
        .query_map([], read)?
        .collect()
}

/// Newest first. With `agent`, only that agent's. With `host`, only those with a step on it.
///
/// A request can be large, so each is given to `brief` before the next is read.
pub fn recent<T>(
    db: &Connection,
    agent: Option<i64>,
    host: Option<&str>,
    limit: u32,
    brief: impl Fn(Request) -> Option<T>,
) -> Result<Vec<T>> {
    db.prepare_cached(
        "SELECT * FROM requests INDEXED BY requests_in_brief
         WHERE (?1 IS NULL OR agent = ?1) AND (?2 IS NULL OR instr(hosts, ' ' || ?2 || ' '))
         ORDER BY seq DESC LIMIT ?3",
    )?
    .query_map((agent, host, limit), |row| read(row).map(&brief))?
    .filter_map(Result::transpose)
    .collect()
}

pub fn append_output(db: &Connection, id: &str, mut start: usize, mut text: &str) -> Result<()> {
    let mut total: i64 =
        db.prepare_cached("SELECT coalesce(max(total), 0) FROM outputs")?.query_row([], |r| r.get(0))?;
    while !text.is_empty() {
        let (piece, rest) = text.split_at(clip(text, PIECE_BYTES).len());
        total += piece.len() as i64;
        db.prepare_cached("INSERT INTO outputs VALUES (?, ?, ?, ?, ?)")?.execute((
            total,
            id,
            start as i64,
            piece,
            OUTPUTS.sum(params![total, id, start as i64, piece])?,
        ))?;
        (start, text) = (start + piece.len(), rest);
    }
    db.prepare_cached("DELETE FROM outputs WHERE total < ?")?.execute([total - KEPT_OUTPUT_BYTES])?;
    Ok(())
}

/// Stored output that covers `range`, and the offset at which it starts.
pub fn output(db: &Connection, id: &str, range: std::ops::Range<usize>) -> Result<(usize, String)> {
    let mut query = db.prepare_cached(
        "SELECT * FROM outputs WHERE request = ? AND start > ? AND start <= ? ORDER BY start",
    )?;
    let bound = |offset: usize| i64::try_from(offset).unwrap_or(i64::MAX);
    let mut rows = query.query((id, bound(range.start) - PIECE_BYTES as i64, bound(range.end)))?;
    let (mut first, mut text) = (None, String::new());
    while let Some(row) = rows.next()? {
        let start = OUTPUTS.check(row)?.get::<_, u32>(2)? as usize;
        // What follows a piece that was lost to damage must not be joined to what came before.
        if start != *first.get_or_insert(start) + text.len() {
            break;
        }
        text.push_str(row.get_ref(3)?.as_str()?);
    }
    Ok((first.unwrap_or(range.start), text))
}

/// The fingerprint and the request that an agent first used `key` for.
pub fn keyed(db: &Connection, agent: i64, key: &str) -> Result<Option<(String, String)>> {
    db.prepare_cached("SELECT * FROM idempotency WHERE agent = ? AND key = ?")?
        .query_row((agent, key), |row| Ok((KEYS.check(row)?.get(2)?, row.get(3)?)))
        .optional()
}

pub fn add_key(db: &Connection, request: &Request, key: Option<&str>) -> Result<()> {
    if let Some((agent, key)) = request.by.agent_id().zip(key) {
        db.prepare_cached("INSERT INTO idempotency VALUES (?, ?, ?, ?, ?)")?.execute((
            agent,
            key,
            &request.fingerprint,
            &request.id,
            KEYS.sum(params![agent, key, request.fingerprint, request.id])?,
        ))?;
    }
    Ok(())
}
