//! Checks the chain from its first entry to its head.

use std::thread;

use serde::{Deserialize, Serialize};

use super::Head;
use super::read::walk;
use crate::store::{Folder, read_only};
use crate::text::sha256;
use crate::{Code, Result};

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Verified {
    pub ok: bool,
    /// How many entries are sound, counted from the first.
    pub entries: i64,
    /// The last sound entry. Keep it elsewhere, and a later check can show that nothing was cut off.
    pub head: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
}

/// `known` is a head noted earlier, which the chain must pass through.
pub fn verify(folder: &Folder, known: Option<&Head>) -> Verified {
    let mut last = Head::default();
    let checked = thread::scope(|scope| {
        let beside = thread::Builder::new().spawn_scoped(scope, || check_database(folder));
        check_chain(folder, known, &mut last)?;
        beside.ok().and_then(|beside| beside.join().ok()).unwrap_or_else(|| check_database(folder))
    });
    let damage = checked.err().map(|refusal| refusal.problem);
    Verified { ok: damage.is_none(), entries: last.seq, head: last.to_string(), damage }
}

fn damage(problem: String) -> Result<()> {
    Code::Conflict.refuse(problem, "")
}

fn check_chain(folder: &Folder, known: Option<&Head>, last: &mut Head) -> Result<()> {
    #[derive(Deserialize)]
    struct Link<'a> {
        seq: i64,
        prev: &'a str,
    }
    let mut db = read_only(folder)?;
    let db = db.transaction()?;
    walk(&db, folder, &mut |text, hash| {
        let seq = last.seq + 1;
        match serde_json::from_str::<Link>(text) {
            Ok(link) if link.seq != seq => return damage(format!("Entry {seq} is missing.")),
            Ok(link) if link.prev != last.hash => {
                return damage(format!("Entry {seq} does not follow the one before."));
            }
            Ok(_) if sha256(text.as_bytes()) == hash => {}
            _ => return damage(format!("Entry {seq} has been changed.")),
        }
        if known.is_some_and(|known| known.seq == seq && known.hash != hash) {
            return damage(format!(
                "Entry {seq} is not the one that was noted: the chain has been rewritten."
            ));
        }
        *last = Head { seq, hash: hash.into() };
        Ok(())
    })?;
    let stored = Head::stored(&db)?;
    let expected = stored.seq.max(known.map_or(0, |known| known.seq));
    if *last != stored || last.seq < expected {
        return damage(format!("The chain ends at entry {}, and its head was entry {expected}.", last.seq));
    }
    Ok(())
}

/// The chain can be whole while an index hides entries from a search.
fn check_database(folder: &Folder) -> Result<()> {
    match read_only(folder)?.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0))? {
        report if report == "ok" => Ok(()),
        report => damage(format!("The database is damaged: {}.", report.replace('\n', " "))),
    }
}
