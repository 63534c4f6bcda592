//! Reads the audit log on a connection of its own, so that the gate never waits for it.

use std::io::Write;

use regex::bytes::{Regex, RegexBuilder};
use rusqlite::Connection;

use super::{Record, archive, line, split_line};
use crate::store::{Folder, from_json, read_only};
use crate::text::{json, timestamp};
use crate::{Code, Refusal, Result, limits};

/// Once a list holds this much, the steps of further long batches are left out of it.
const IN_FULL: usize = 4 << 20;
const LONG_ENTRY: usize = 8 << 10;
const LIST_BYTES: usize = 16 << 20;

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
    const TRUE_MS: &str =
        "(SELECT began_ms FROM boots WHERE boot = iif(entry ->> 'time_synced', NULL, entry ->> 'boot'))
        + (entry ->> 'uptime_ms')";
    let Filter { host, actor, request_id, event, text, since_ms, before_seq, limit } = filter;
    let (db, text) = (read_only(folder)?, text.as_deref().map(as_stored).transpose()?);
    let source = match (request_id, host, actor, event, since_ms) {
        (Some(_), ..) => "INDEXED BY audit_by_request WHERE entry ->> 'request_id' = ?3 AND",
        (None, None, None, None, None) => "WHERE",
        _ => "INDEXED BY audit_in_brief WHERE",
    };
    let mut query = db.prepare(&format!(
        "SELECT entry, seq FROM audit {source} seq < ?7
           AND (?1 IS NULL OR entry ->> 'host' = ?1)
           AND (?2 IS NULL OR entry ->> 'actor' = ?2 OR entry ->> 'actor' = 'agent:' || ?2
                OR entry ->> 'actor' = 'user:' || ?2)
           AND (?4 IS NULL OR instr(entry ->> 'event', ?4) = 1
                OR instr(entry, '\"relay\":true') AND ?4 IN ('power', 'power.'))
           AND (?5 IS NULL OR coalesce({TRUE_MS} >= ?5, entry ->> 'time' >= ?6))
         ORDER BY seq DESC"
    ))?;
    let mut true_time = db.prepare(&format!("SELECT {TRUE_MS} FROM audit WHERE seq = ?"))?;
    let before_seq = before_seq.unwrap_or(i64::MAX);
    let mut rows =
        query.query((host, actor, request_id, event, since_ms, since_ms.map(timestamp), before_seq))?;
    let (mut records, mut bytes) = (Vec::new(), 0);
    while records.len() < *limit as usize
        && let Some(row) = rows.next()?
    {
        let stored = row.get_ref(0)?.as_bytes().map_err(rusqlite::Error::from)?;
        if text.as_ref().is_none_or(|text| text.is_match(stored)) {
            let mut record: Record = from_json(row, 0)?;
            let is_long = bytes > IN_FULL && stored.len() > LONG_ENTRY;
            bytes += if is_long && leave_steps_out(&mut record) { json(&record).len() } else { stored.len() };
            if bytes > LIST_BYTES {
                return Code::Limit.refuse(
                    format!("Those entries pass the limit of {} MiB for one list.", LIST_BYTES >> 20),
                    "Ask for fewer, or use `portcullis audit export`.",
                );
            }
            records.push(match true_time.query_row([row.get::<_, i64>(1)?], |row| row.get(0))? {
                Some(true_ms) => Record { time: timestamp(true_ms), ..record },
                None => record,
            });
        }
    }
    records.reverse();
    Ok(records)
}

/// Returns whether it had any.
fn leave_steps_out(record: &mut Record) -> bool {
    let detail = &mut record.entry.detail;
    let had_steps = detail.remove("steps").is_some();
    if had_steps {
        detail.insert("left_out".into(), "the steps: list this request by itself".into());
    }
    had_steps
}

/// Finds `text` as JSON spells it, in any case of ASCII letters.
fn as_stored(text: &str) -> Result<Regex> {
    limits::at_most("`text`", text.len(), limits::COMMAND_BYTES, "bytes")?;
    let quoted = json(&text);
    let bytes = quoted.bytes().take(quoted.len() - 1).skip(1);
    let pattern: String = bytes.map(|byte| format!(r"\x{byte:02x}")).collect();
    RegexBuilder::new(&pattern).unicode(false).case_insensitive(true).build().map_err(Refusal::storage)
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

/// Visits each entry's hashed JSON and its hash, oldest first. A damaged archive is an error only once all the
/// rest has been visited.
pub(super) fn walk(
    db: &Connection,
    folder: &Folder,
    visit: &mut dyn FnMut(&str, &str) -> Result<()>,
) -> Result<()> {
    let mut outcome = Ok(());
    for path in archive::files(folder, &archive::checkpoint(db)?) {
        let mut damaged = || {
            let problem = format!("{} is damaged.", folder.name_of(&path));
            outcome = Code::Conflict.refuse(problem, "`portcullis audit verify` names the lost entries.");
        };
        let Ok(lines) = archive::lines(&path).map_err(|_| damaged()) else { continue };
        for line in lines {
            let Ok(line) = line.map_err(|_| damaged()) else { break };
            match split_line(&line) {
                Some((text, hash)) => visit(&text, hash)?,
                None => damaged(),
            }
        }
    }
    let mut query = db.prepare("SELECT entry, hash FROM audit ORDER BY seq")?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let column = |n: usize| row.get_ref(n).and_then(|value| Ok(value.as_str()?));
        visit(column(0)?, column(1)?)?;
    }
    outcome
}

pub(crate) fn count_for_request(db: &Connection, request: &str, event: &str) -> rusqlite::Result<usize> {
    db.prepare_cached(
        "SELECT count(*) FROM audit WHERE entry ->> 'request_id' = ? AND entry ->> 'event' = ?",
    )?
    .query_row([request, event], |row| Ok(row.get::<_, u32>(0)? as usize))
}
