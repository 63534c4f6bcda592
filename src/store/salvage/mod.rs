//! Builds a new database from the essentials and from every sound row of a damaged one.
//!
//! It is built beside the old one, which is not touched, and a crash at any point costs only the work.

mod losses;
mod pages;

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, OptionalExtension, params_from_iter};

use super::audit::{self, Entry, Head, checkpoint};
use super::essentials::Essentials;
use super::rows::{REQUESTS, TABLES};
use super::spare::remove_if_there;
use super::{Folder, migrate, set};
use crate::text::{clip, visible};
use crate::{Code, Refusal, Result};
use pages::Pages;

/// Room for the new database's tables when the old one has lost them.
const SLACK: u64 = 1 << 20;

fn draft(folder: &Folder) -> PathBuf {
    folder.beside_database(".draft")
}

fn finished(folder: &Folder) -> PathBuf {
    folder.beside_database(".mended")
}

/// Leaves the new database for [`take_up`], and returns its essentials. `head` is the last entry that is
/// known to have been written.
pub(super) fn rebuild(
    folder: &Folder,
    why: &str,
    essentials: Option<&Essentials>,
    head: Head,
) -> Result<Essentials> {
    let (database, log, draft) = (folder.database(), folder.beside_database("-wal"), draft(folder));
    remove_if_there(&draft).map_err(Refusal::storage)?;
    let needed =
        SLACK + [&database, &log].iter().flat_map(|file| file.metadata()).map(|it| it.len()).sum::<u64>();
    let disk = rustix::fs::statvfs(folder.path()).map_err(Refusal::storage)?;
    if disk.f_bavail.saturating_mul(disk.f_frsize) < needed {
        return Code::Unavailable.refuse(
            format!("The database is damaged, and mending it takes {} MiB.", needed.div_ceil(1 << 20)),
            "Free that much on the state folder's disk, and it is mended by itself.",
        );
    }
    let work = || {
        folder.private_file(&draft).map_err(Refusal::storage)?;
        let mut db = Connection::open(&draft)?;
        migrate(&mut db)?;
        db.execute_batch("PRAGMA journal_mode = OFF; PRAGMA foreign_keys = OFF; BEGIN")?;
        essentials.map(|essentials| essentials.fill(&db)).transpose()?;
        let claimed = copy_rows(&Pages::open(&database, &log), &db)?;
        tidy(&db, folder, essentials.is_some())?;
        let head = true_head(&db, head, claimed)?;
        let lost = losses::list(&db, &head, essentials.is_some())?;
        let entry = Entry::by_box("store.mended").with("why", why).with("lost", &lost);
        audit::append(&db, &head, &entry)?;
        let sealed = Essentials::seal(&db, essentials.map_or(0, |old| old.generation) + 1)?;
        db.execute_batch("COMMIT")?;
        drop(db);
        let lost = match lost.is_empty() {
            true => "Nothing is known to be lost".into(),
            false => format!("Lost: {}", lost.join("; ")),
        };
        let what =
            format!("state.db was damaged ({}), and has been rebuilt. {lost}.", visible(clip(why, 200)));
        let publish = || {
            File::open(&draft)?.sync_all()?;
            folder.set_aside(&what, &[&database, &log])?;
            fs::rename(&draft, finished(folder))?;
            File::open(folder.path())?.sync_all()
        };
        publish().map(|()| sealed).map_err(Refusal::storage)
    };
    work().inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Puts a rebuilt database in the old one's place, if there is one. Nothing may be writing to either.
pub(super) fn take_up(folder: &Folder) -> io::Result<()> {
    if !finished(folder).exists() {
        return Ok(());
    }
    ["-wal", "-shm"].into_iter().try_for_each(|end| remove_if_there(&folder.beside_database(end)))?;
    File::open(folder.path())?.sync_all()?;
    fs::rename(finished(folder), folder.database())?;
    File::open(folder.path())?.sync_all()
}

/// Returns the head that the old database claims.
fn copy_rows(pages: &Pages, db: &Connection) -> rusqlite::Result<Option<Head>> {
    let mut claimed = None;
    for (rowid, record) in pages.records() {
        let Some(mut row) = pages::columns(&record) else { continue };
        match (rowid, &mut row[..]) {
            (Some(rowid), [first @ ValueRef::Null, ..]) => *first = ValueRef::Integer(rowid),
            (None, [ValueRef::Text(b"audit_head"), ValueRef::Text(head)]) => {
                claimed = claimed.or(serde_json::from_slice(head).ok());
            }
            (None, [ValueRef::Text(boot), ValueRef::Integer(began_ms)])
                if boot.len() == 12 && boot.iter().all(u8::is_ascii_hexdigit) && *began_ms > 1 << 40 =>
            {
                let boot = String::from_utf8_lossy(boot);
                db.execute("INSERT OR IGNORE INTO boots VALUES (?, ?)", (boot, *began_ms))?;
            }
            _ => {}
        }
        let Some(table) = TABLES.into_iter().find(|table| table.owns(&row)) else { continue };
        if table == REQUESTS && row[3] == ValueRef::Integer(0) {
            // A page that is no longer in use may have held it as it was before it ended.
            db.prepare_cached("DELETE FROM requests WHERE id = ? AND live")?
                .execute([ToSqlOutput::Borrowed(row[1])])?;
        }
        let places = vec!["?"; table.columns].join(",");
        db.prepare_cached(&format!("INSERT OR IGNORE INTO {} VALUES ({places})", table.name))?
            .execute(params_from_iter(row.into_iter().map(ToSqlOutput::Borrowed)))?;
    }
    Ok(claimed)
}

fn tidy(db: &Connection, folder: &Folder, has_essentials: bool) -> rusqlite::Result<()> {
    if !has_essentials {
        // A new agent must not inherit an old one's requests, nor a new archive take an old one's name.
        db.execute("INSERT INTO sqlite_sequence SELECT 'agents', coalesce(max(agent), 0) FROM requests", [])?;
        let before_first = "SELECT seq - 1, entry ->> 'prev' FROM audit ORDER BY seq LIMIT 1";
        if let Some(checkpoint) = head_from(db, before_first)?.filter(|_| folder.audit_archive().exists()) {
            set(db, "audit_checkpoint", &checkpoint)?;
        }
    }
    db.execute("DELETE FROM audit WHERE seq <= ?", [checkpoint(db)?.seq])?;
    db.execute_batch(
        "DELETE FROM outputs WHERE request NOT IN (SELECT id FROM requests);
         DELETE FROM idempotency WHERE request NOT IN (SELECT id FROM requests)",
    )
}

fn head_from(db: &Connection, sql: &str) -> rusqlite::Result<Option<Head>> {
    db.query_row(sql, [], |row| Ok(Head { seq: row.get(0)?, hash: row.get(1)? })).optional()
}

/// The chain goes on from its true end, so that entries lost from there show as missing. `claimed` has no
/// checksum, so it counts only if it differs from the others in both its halves.
fn true_head(db: &Connection, known: Head, claimed: Option<Head>) -> rusqlite::Result<Head> {
    let last = head_from(db, "SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1")?;
    let sure = [known, checkpoint(db)?, last.unwrap_or_default()];
    let claimed = claimed.filter(|it| sure.iter().all(|sure| sure.seq != it.seq && sure.hash != it.hash));
    Ok(sure.into_iter().chain(claimed).max_by_key(|head| head.seq).unwrap_or_default())
}
