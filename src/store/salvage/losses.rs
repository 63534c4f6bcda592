//! What a rebuilt database lacks, as far as its audit log and its numbering can tell.

use rusqlite::{Connection, Result};

use crate::store::audit::{Head, checkpoint};
use crate::store::configs::KEPT_VERSIONS;
use crate::store::requests::{KEPT_OUTPUT_BYTES, KEPT_REQUESTS};

/// Of each kind of loss.
const NAMED: usize = 8;

pub(super) fn list(db: &Connection, head: &Head, has_essentials: bool) -> Result<Vec<String>> {
    let mut lost = Vec::new();
    if !has_essentials {
        lost.push("all users, agents, secrets, settings and undos, as no spare copy was sound".into());
    }
    let mut name = |kind: &str, sql: &str, values: &[i64]| -> Result<()> {
        let mut query = db.prepare(sql)?;
        let names = query.query_map(rusqlite::params_from_iter(values), |row| row.get(0))?;
        let mut names: Vec<String> = names.collect::<Result<_>>()?;
        let more = names.split_off(NAMED.min(names.len())).len();
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        lost.extend((!names.is_empty()).then(|| format!("{kind} {}{more}", names.join(", "))));
        Ok(())
    };
    name(
        "audit entries",
        "SELECT iif(seq = earlier + 2, format('%d', seq - 1), format('%d to %d', earlier + 1, seq - 1))
         FROM (SELECT seq, lag(seq, 1, ?1) OVER (ORDER BY seq) AS earlier
               FROM (SELECT seq FROM audit UNION ALL SELECT ?2 + 1))
         WHERE seq > earlier + 1",
        &[checkpoint(db)?.seq, head.seq],
    )?;
    name(
        "requests",
        "SELECT id FROM (SELECT entry ->> 'request_id' AS id FROM audit
                         WHERE entry ->> 'event' = 'request.submitted' ORDER BY seq DESC LIMIT ?)
         WHERE id NOT IN (SELECT id FROM requests)",
        &[KEPT_REQUESTS],
    )?;
    // Once output is pruned, only requests after the oldest that has any can be told to have lost it.
    name(
        "the output of",
        "SELECT id FROM requests
         WHERE record ->> 'output_bytes' > (SELECT total(octet_length(text)) FROM outputs WHERE request = id)
           AND seq > iif((SELECT max(total) FROM outputs) > ?,
                 (SELECT seq FROM requests WHERE id = (SELECT request FROM outputs ORDER BY total LIMIT 1)), 0)",
        &[KEPT_OUTPUT_BYTES],
    )?;
    name(
        "configurations",
        "SELECT format('%s version %d', host, version)
         FROM (SELECT *, max(version) OVER (PARTITION BY host) AS latest
               FROM (SELECT entry ->> 'host' AS host, entry ->> '$.detail.version' AS version FROM audit
                     WHERE entry ->> 'event' IN ('capture.first', 'capture.changed')))
         WHERE version > latest - ? AND (host, version) NOT IN (SELECT host, version FROM configs)",
        &[KEPT_VERSIONS.into()],
    )?;
    Ok(lost)
}
