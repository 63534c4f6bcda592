//! Finding damage in the database, without changing it: quickly before it is used, and thoroughly later.

use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, MAIN_DB, OptionalExtension, ffi};

use super::audit::Head;
use super::essentials::Essentials;
use super::rows::TABLES;
use super::{Folder, VERSION, blank, migrate, requests};
use crate::{Code, Refusal};

/// Why the database cannot be used.
pub(super) enum Trouble {
    Damaged(String),
    /// A later release has written it.
    Later,
    /// It may well be sound, but the disk, a lock or a permission is in the way.
    Blocked(Refusal),
}

impl From<rusqlite::Error> for Trouble {
    fn from(error: rusqlite::Error) -> Self {
        if is_blocked(&error) { Self::Blocked(error.into()) } else { Self::Damaged(error.to_string()) }
    }
}

fn is_blocked(error: &rusqlite::Error) -> bool {
    use ErrorCode::*;
    match error.sqlite_error_code() {
        // A sector that cannot be read is damage, and so is a file that ends too soon.
        Some(SystemIoFailure) => !matches!(
            error.sqlite_extended_error_code(),
            Some(ffi::SQLITE_IOERR_READ | ffi::SQLITE_IOERR_SHORT_READ | ffi::SQLITE_IOERR_CORRUPTFS)
        ),
        Some(DiskFull | ReadOnly | CannotOpen | PermissionDenied | OutOfMemory) => true,
        code => matches!(code, Some(DatabaseBusy | DatabaseLocked | FileLockingProtocolFailed)),
    }
}

/// Whether the error of an ordinary query is a reason to look for damage.
pub(super) fn may_be_damage(error: &rusqlite::Error) -> bool {
    !is_blocked(error) && !matches!(error, rusqlite::Error::QueryReturnedNoRows)
}

impl Trouble {
    pub fn refusal(&self) -> Refusal {
        match self {
            Self::Damaged(why) => Code::Unavailable.because(
                format!("The database is damaged: {why}."),
                "The running daemon mends it by itself, which can take some minutes.",
            ),
            Self::Later => Code::Unavailable.because(
                "The database was written by a later release.",
                "Upgrade, or restore a backup from this release.",
            ),
            Self::Blocked(refusal) => refusal.clone(),
        }
    }
}

fn damaged<T>(why: impl Into<String>) -> Result<T, Trouble> {
    Err(Trouble::Damaged(why.into()))
}

/// Opens the database after checks whose time does not grow with its history. `known` is the newest sound
/// copy of the essentials, before and after, whether or not the rest can be used.
pub(super) fn open(folder: &Folder, known: &mut Option<Essentials>) -> Result<Connection, Trouble> {
    let (path, noted, expected) = (folder.database(), Head::noted(folder), known.clone());
    if expected.as_ref().is_some_and(|expected| expected.version > VERSION) {
        return Err(Trouble::Later);
    }
    let is_new = expected.is_none() && noted.is_none();
    // SQLite would take this for a new database, and delete its log.
    if !is_new && (path.try_exists().is_ok_and(|is| !is) || path.metadata().is_ok_and(|it| it.len() == 0)) {
        return damaged("it is missing or empty");
    }
    folder.private_file(&path).map_err(|error| Trouble::Blocked(Refusal::storage(error)))?;
    let mut db = Connection::open(&path)?;
    db.busy_timeout(Duration::from_secs(2))?;
    // This leaves a damaged file untouched. And without its log, none can be read on a read-only disk.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let version: i64 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version == 0 && is_new {
        migrate(&mut db)?;
    }
    let own = Essentials::of(&db)?;
    let is_behind = expected.as_ref().is_some_and(|expected| expected.generation > own.generation);
    *known = Essentials::newer(known.take(), Some(own));
    match version {
        _ if is_behind => return damaged("its latest changes are missing"),
        VERSION => {}
        _ if version > VERSION && expected.is_none() => return Err(Trouble::Later),
        _ if version > VERSION || version <= 0 && !is_new => return damaged("its version is wrong"),
        _ => migrate(&mut db)?,
    }
    if db.is_readonly(MAIN_DB)? && folder.is_writable() {
        return damaged("its header forbids writing");
    }
    check_schema(&db)?;
    check_head(&db, noted)?;
    requests::live(&db)?;
    Ok(db)
}

/// Reads all of the database. Blocks for as long as that takes.
pub(super) fn thoroughly(mut db: Connection) -> Result<(), Trouble> {
    let db = db.transaction()?;
    check_schema(&db)?;
    check_head(&db, None)?;
    Essentials::of(&db)?;
    for table in TABLES {
        db.prepare(&format!("SELECT * FROM {}", table.name))?
            .query_map([], |row| table.check(row).map(drop))?
            .collect::<rusqlite::Result<()>>()?;
    }
    match db.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0))? {
        report if report == "ok" => Ok(()),
        report => damaged(report.lines().last().unwrap_or_default()),
    }
}

fn check_schema(db: &Connection) -> Result<(), Trouble> {
    let parts = |db: &Connection| -> rusqlite::Result<Vec<(String, Option<String>)>> {
        db.prepare("SELECT name, sql FROM sqlite_schema")?.query_map([], |row| row.try_into())?.collect()
    };
    let (found, wanted) = (parts(db)?, parts(&blank()?)?);
    match wanted.iter().find(|part| !found.contains(part)) {
        Some((name, _)) => damaged(format!("the definition of `{name}` has changed")),
        None => Ok(()),
    }
}

fn check_head(db: &Connection, noted: Option<Head>) -> Result<(), Trouble> {
    let last = db.query_row("SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1", [], |row| {
        Ok(Head { seq: row.get(0)?, hash: row.get(1)? })
    });
    let stored = Head::stored(db)?;
    if last.optional()?.is_some_and(|last| last != stored) || noted.is_some_and(|it| it.seq > stored.seq) {
        return damaged("the audit log does not end where it did");
    }
    Ok(())
}
