//! Checks the chain from its first entry to its head.

use std::thread;

use serde::{Deserialize, Serialize};

use super::Head;
use super::read::walk;
use crate::store::{Folder, read_only};
use crate::text::sha256;
use crate::{Code, Result};

/// How many findings are spelled out.
const NAMED: usize = 10;

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Verified {
    pub ok: bool,
    /// How many entries are sound.
    pub entries: i64,
    /// The last sound entry. Keep it elsewhere, and a later check can show that nothing was cut off.
    pub head: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
}

/// `known` is a head noted earlier, which the chain must pass through.
pub fn verify(folder: &Folder, known: Option<&Head>) -> Verified {
    let mut chain = Chain { known, ..Chain::default() };
    thread::scope(|scope| {
        let beside = thread::Builder::new().spawn_scoped(scope, || check_database(folder));
        let followed = chain.follow(folder);
        let checked =
            beside.ok().and_then(|beside| beside.join().ok()).unwrap_or_else(|| check_database(folder));
        if let Err(refusal) = followed.and(checked) {
            chain.find(refusal.problem);
        }
    });
    let Chain { last, sound, mut findings, unnamed, .. } = chain;
    findings.extend((unnamed > 0).then(|| format!("There are {unnamed} more flaws.")));
    let damage = (!findings.is_empty()).then(|| findings.join(" "));
    Verified { ok: damage.is_none(), entries: sound, head: last.to_string(), damage }
}

/// It goes on past a flaw, so that an old loss cannot hide a later change.
#[derive(Default)]
struct Chain<'a> {
    known: Option<&'a Head>,
    /// The last sound entry.
    last: Head,
    /// The last entry, sound or not.
    reached: i64,
    sound: i64,
    findings: Vec<String>,
    unnamed: usize,
}

impl Chain<'_> {
    fn follow(&mut self, folder: &Folder) -> Result<()> {
        let noted = Head::noted(folder).unwrap_or_default();
        let mut db = read_only(folder)?;
        let db = db.transaction()?;
        walk(&db, folder, &mut |text, hash| {
            self.link(text, hash);
            Ok(())
        })?;
        let stored = Head::stored(&db)?;
        let expected = stored.seq.max(noted.seq).max(self.known.map_or(0, |known| known.seq));
        if self.reached < expected || self.last.seq == self.reached && self.last != stored {
            self.find(format!(
                "The chain ends at entry {}, and its head was entry {expected}.",
                self.reached
            ));
        }
        Ok(())
    }

    fn link(&mut self, text: &str, hash: &str) {
        #[derive(Deserialize)]
        struct Link<'a> {
            seq: i64,
            prev: &'a str,
        }
        let next = self.reached.saturating_add(1);
        let link = serde_json::from_str::<Link>(text).ok().filter(|_| sha256(text.as_bytes()) == hash);
        let Some(Link { seq, prev }) = link else {
            self.reached = next;
            return self.find(format!("Entry {next} has been changed."));
        };
        match seq.saturating_sub(next) {
            ..0 => return self.find(format!("Entry {seq} is out of place.")),
            0 if self.last.seq == self.reached && prev != self.last.hash => {
                self.find(format!("Entry {seq} does not follow the one before."));
            }
            0 => {}
            1 => self.find(format!("Entry {next} is missing.")),
            _ => self.find(format!("Entries {next} to {} are missing.", seq - 1)),
        }
        if self.known.is_some_and(|known| known.seq == seq && known.hash != hash) {
            self.find(format!("Entry {seq} is not the one that was noted: the chain has been rewritten."));
        }
        (self.last, self.reached, self.sound) = (Head { seq, hash: hash.into() }, seq, self.sound + 1);
    }

    fn find(&mut self, finding: String) {
        if self.findings.len() < NAMED { self.findings.push(finding) } else { self.unnamed += 1 }
    }
}

/// The chain can be whole while an index hides entries from a search.
fn check_database(folder: &Folder) -> Result<()> {
    match read_only(folder)?.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0))? {
        report if report == "ok" => Ok(()),
        report => {
            Code::Conflict.refuse(format!("The database is damaged: {}.", report.replace('\n', " ")), "")
        }
    }
}
