//! What is kept on disk: state and the audit chain in SQLite, and console recordings beside it.

pub mod audit;
pub mod configs;
mod damage;
mod essentials;
pub mod events;
mod examine;
pub mod files;
mod folder;
pub mod recording;
pub(crate) mod requests;
mod rows;
mod salvage;
mod spare;
#[cfg(test)]
mod tests;
mod upkeep;

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior, ffi};
use rusqlite_migration::{M, Migrations};
use serde::Serialize;
use serde::de::DeserializeOwned;

use audit::{Entry, Head, Tally};
use essentials::Essentials;
use examine::Trouble;
pub use folder::{Folder, FolderLock};
use upkeep::Upkeep;

use crate::{Refusal, Result};

/// A released migration never changes: add another. One that changes the view `essentials` must first put
/// that in `seal.was`, as the triggers do, and `Essentials::fill` must still take the older form.
const MIGRATIONS: &[M] = &[M::up(include_str!("schema.sql"))];
const VERSION: i64 = MIGRATIONS.len() as i64;
/// The size of the database's pages, which salvage must know without its header.
const PAGE: usize = 4096;

/// The one writer of the database. Each change commits together with its audit entry.
pub(crate) struct Store {
    db: Connection,
    folder: Folder,
    head: Head,
    /// As they were last committed. `None` if no sound copy could be read.
    essentials: Option<Essentials>,
    spare_is_due: bool,
    tally: Tally,
    fault: Option<Refusal>,
    upkeep: Upkeep,
}

/// What a commit outlasts. Either way it outlasts a crash of the daemon.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outlasts {
    PowerCut,
    Crash,
}

/// Proof that an audit entry is on disk, or, for a person's own action on a failed disk, in the journal.
pub(crate) struct Receipt {
    request: Option<String>,
}

impl Receipt {
    pub fn is_for(&self, request: &str) -> bool {
        self.request.as_deref() == Some(request)
    }
}

impl Store {
    /// Refuses a database that cannot be used as it is.
    pub fn open(folder: &Folder) -> Result<Self> {
        let store = Self::open_anyway(folder)?;
        store.fault.clone().map_or(Ok(store), Err)
    }

    /// Whatever is wrong with the disk or the database, the essentials can be read from this, so that people
    /// reach consoles. Changes are refused until [`Store::tend`] has put it right.
    pub fn open_anyway(folder: &Folder) -> Result<Self> {
        let spare = Essentials::spare(folder);
        let mut essentials = spare.clone();
        let opened = Self::connect(folder, &mut essentials).and_then(|db| Ok((Head::stored(&db)?, db)));
        let ((head, db), trouble) = match opened {
            Ok(opened) => (opened, None),
            Err(trouble) => {
                ((Head::noted(folder).unwrap_or_default(), Connection::open_in_memory()?), Some(trouble))
            }
        };
        let (folder, spare_is_due, (tally, upkeep)) =
            (folder.clone(), spare != essentials, Default::default());
        let mut store = Self { db, folder, head, essentials, spare_is_due, tally, fault: None, upkeep };
        trouble.map(|trouble| store.stand_in(trouble)).transpose()?;
        Ok(store)
    }

    fn connect(folder: &Folder, known: &mut Option<Essentials>) -> Result<Connection, Trouble> {
        salvage::take_up(folder).map_err(|error| Trouble::Blocked(Refusal::storage(error)))?;
        let db = examine::open(folder, known)?;
        db.pragma_update(None, "journal_mode", "WAL")?;
        db.pragma_update(None, "foreign_keys", true)?;
        // A command with a password in it is masked once it has ended. Leave no earlier copy in the file.
        db.pragma_update(None, "secure_delete", "FAST")?;
        db.set_prepared_statement_cache_capacity(48);
        Ok(db)
    }

    /// For reads. A write goes through `commit`.
    pub fn db(&self) -> &Connection {
        &self.db
    }

    pub fn head(&self) -> &Head {
        &self.head
    }

    /// Why the last commit failed, if it did.
    pub fn fault(&self) -> Option<&Refusal> {
        self.fault.as_ref()
    }

    /// Makes `change` and appends `entry`, both or neither. An entry that fails goes to the journal.
    pub fn commit<T>(
        &mut self,
        outlasts: Outlasts,
        entry: Option<&Entry>,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let result = self.recover().and_then(|()| Ok(self.transact(outlasts, entry, change)?));
        match (&result, entry) {
            (Ok(_), Some(_)) => {
                let changes = self.db.total_changes();
                audit::archive_if_due(&mut self.db, &self.folder, &self.head);
                if self.db.total_changes() != changes {
                    // The archive's checkpoint is among the essentials.
                    let _ = self.transact(Outlasts::PowerCut, None, |_| Ok(()));
                }
            }
            (Ok(_), None) => {}
            (Err(fault), _) => {
                self.fail(fault.clone());
                if let Some(entry) = entry {
                    self.upkeep.unstored += 1;
                    tracing::error!(target: "audit", "not stored: {entry} {}: {}", entry.details(), fault.problem);
                }
            }
        }
        result
    }

    fn transact<T>(
        &mut self,
        outlasts: Outlasts,
        entry: Option<&Entry>,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        let syncs = outlasts == Outlasts::PowerCut;
        self.db.pragma_update(None, "synchronous", if syncs { "FULL" } else { "NORMAL" })?;
        let transaction = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let value = change(&transaction)?;
        let head = entry.map(|entry| audit::append(&transaction, &self.head, entry)).transpose()?;
        let resealed = Essentials::reseal(&transaction)?;
        transaction.commit()?;
        // A transaction that writes nothing syncs nothing.
        let synced = syncs && (head.is_some() || resealed.is_some());
        if let Some((entry, head)) = entry.zip(head) {
            tracing::info!(target: "audit", "{entry} head={head}");
            self.head = head;
        }
        if resealed.is_some() {
            (self.essentials, self.spare_is_due) = (resealed, true);
        }
        if synced {
            self.head.note(&self.folder);
            if let Some(essentials) = self.essentials.as_ref().filter(|_| self.spare_is_due) {
                self.spare_is_due = essentials.write_spare(&self.folder).is_err();
            }
        }
        Ok(value)
    }

    /// Appends `entry` so that it outlasts a power cut.
    pub fn certify(&mut self, entry: &Entry) -> Result<Receipt> {
        self.commit(Outlasts::PowerCut, Some(entry), |_| Ok(()))?;
        Ok(Receipt { request: entry.request_id.clone() })
    }

    /// As `certify`, for what a person does: a failed disk does not stop them.
    pub fn witness(&mut self, entry: &Entry) -> Receipt {
        self.certify(entry).unwrap_or_else(|_| Receipt { request: entry.request_id.clone() })
    }

    /// Appends an entry that a caller could repeat without end. Past `allowance` like it in a minute, the
    /// rest are only counted.
    pub fn repeatable(
        &mut self,
        now: Instant,
        allowance: u32,
        entry: Entry,
        change: impl FnOnce(&Connection) -> rusqlite::Result<()>,
    ) -> Result<()> {
        let written = self.fault.is_some() || self.tally.admit(now, allowance, &entry);
        self.commit(Outlasts::Crash, written.then_some(&entry), change)
    }

    /// Writes the counts whose minute is over, or all of them, and says when the next one is due.
    pub fn write_counts(&mut self, now: Instant, all: bool) -> Option<Instant> {
        for entry in self.tally.take_due(now, all) {
            let _ = self.commit(Outlasts::Crash, Some(&entry), |_| Ok(()));
        }
        self.tally.next_due()
    }
}

/// A connection that cannot write, for long reads beside the daemon or without it.
pub(crate) fn read_only(folder: &Folder) -> rusqlite::Result<Connection> {
    let db = Connection::open_with_flags(folder.database(), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    db.busy_timeout(Duration::from_secs(2))?;
    Ok(db)
}

fn migrate(db: &mut Connection) -> rusqlite::Result<()> {
    db.pragma_update(None, "page_size", PAGE as i64)?;
    Migrations::from_slice(MIGRATIONS).to_latest(db).map_err(|error| match error {
        rusqlite_migration::Error::RusqliteError { err, .. } => err,
        other => corrupt(&other.to_string()),
    })
}

/// A new database in memory.
fn blank() -> rusqlite::Result<Connection> {
    let mut db = Connection::open_in_memory()?;
    migrate(&mut db).map(|()| db)
}

fn corrupt(why: &str) -> rusqlite::Error {
    rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CORRUPT), Some(why.into()))
}

impl From<rusqlite::Error> for Refusal {
    fn from(error: rusqlite::Error) -> Self {
        if examine::may_be_damage(&error) {
            upkeep::SUSPECT.store(true, Relaxed);
        }
        Self::storage(error)
    }
}

pub(crate) fn setting<T: DeserializeOwned>(db: &Connection, name: &str) -> rusqlite::Result<Option<T>> {
    db.prepare_cached("SELECT value FROM settings WHERE name = ?")?
        .query_row([name], |row| from_json(row, 0))
        .optional()
}

pub(crate) fn set(db: &Connection, name: &str, value: &impl Serialize) -> rusqlite::Result<()> {
    db.prepare_cached("INSERT OR REPLACE INTO settings VALUES (?, ?)")?
        .execute((name, crate::text::json(value)))?;
    Ok(())
}

pub(crate) fn from_json<T: DeserializeOwned>(row: &rusqlite::Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?)
        .map_err(|e| rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, e.into()))
}
