//! What is kept on disk: state and the audit chain in SQLite, and console recordings beside it.

pub mod audit;
pub mod configs;
pub mod events;
pub mod files;
mod folder;
pub mod recording;
pub(crate) mod requests;

use std::time::{Duration, Instant};

use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior};
use rusqlite_migration::{M, Migrations};
use serde::Serialize;
use serde::de::DeserializeOwned;

use audit::{Entry, Head, Tally};
pub use folder::{Folder, FolderLock};

use crate::{Refusal, Result};

/// A released migration never changes: add another.
const MIGRATIONS: &[M] = &[M::up(include_str!("schema.sql"))];

/// The one writer of the database. Each change commits together with its audit entry.
pub(crate) struct Store {
    db: Connection,
    folder: Folder,
    head: Head,
    tally: Tally,
    /// The database could not be opened, and `db` is an empty stand-in.
    stand_in: bool,
    fault: Option<Refusal>,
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
    pub fn open(folder: &Folder) -> Result<Self> {
        folder.private_file(&folder.database()).map_err(Refusal::storage)?;
        Self::on(Connection::open(folder.database())?, folder)
    }

    /// A store that refuses every change with `fault`, so that people can still reach consoles.
    pub fn stand_in(folder: &Folder, fault: Refusal) -> Result<Self> {
        Ok(Self { stand_in: true, fault: Some(fault), ..Self::on(Connection::open_in_memory()?, folder)? })
    }

    fn on(mut db: Connection, folder: &Folder) -> Result<Self> {
        db.busy_timeout(Duration::from_secs(2))?;
        db.pragma_update(None, "journal_mode", "WAL")?;
        db.pragma_update(None, "foreign_keys", true)?;
        // A command with a password in it is masked once it has ended. Leave no earlier copy in the file.
        db.pragma_update(None, "secure_delete", "FAST")?;
        db.set_prepared_statement_cache_capacity(48);
        Migrations::from_slice(MIGRATIONS).to_latest(&mut db).map_err(Refusal::storage)?;
        let head = Head::stored(&db)?;
        Ok(Self { db, folder: folder.clone(), head, tally: Tally::default(), stand_in: false, fault: None })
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
        let result = match &self.fault {
            Some(fault) if self.stand_in => Err(fault.clone()),
            _ => self.transact(outlasts, entry, change).map_err(Refusal::from),
        };
        match (&result, entry) {
            (Ok(_), Some(entry)) => {
                tracing::info!(target: "audit", "{entry} head={}", self.head);
                audit::archive_if_due(&mut self.db, &self.folder, &self.head);
            }
            (Err(fault), Some(entry)) => {
                tracing::error!(target: "audit", "not stored: {entry} {}: {}", entry.details(), fault.problem);
            }
            (_, None) => {}
        }
        self.fault = result.as_ref().err().cloned();
        result
    }

    fn transact<T>(
        &mut self,
        outlasts: Outlasts,
        entry: Option<&Entry>,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        self.db.pragma_update(
            None,
            "synchronous",
            if outlasts == Outlasts::PowerCut { "FULL" } else { "NORMAL" },
        )?;
        let transaction = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let value = change(&transaction)?;
        let head = entry.map(|entry| audit::append(&transaction, &self.head, entry)).transpose()?;
        transaction.commit()?;
        if let Some(head) = head {
            self.head = head;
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
pub(crate) fn read_only(folder: &Folder) -> Result<Connection> {
    let db = Connection::open_with_flags(folder.database(), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    db.busy_timeout(Duration::from_secs(2))?;
    Ok(db)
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
