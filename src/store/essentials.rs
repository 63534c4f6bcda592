//! The part of the database that says who may do what: users, agents, secrets, settings and owed undos.
//!
//! SQLite has no checksums on its pages, and takes a damaged write-ahead log for one that ends early. So
//! this part is sealed with a digest, numbered, and copied to a spare after each change. The view and the
//! triggers for that are in `schema.sql`.

use std::io;

use rusqlite::{Connection, OptionalExtension, Result};
use serde::{Deserialize, Serialize};

use super::{Folder, VERSION, corrupt};
use crate::text::{json, sha256};

const FILL: [&str; 7] = [
    "INSERT INTO settings SELECT value ->> 0, value ->> 1 FROM json_each(?, '$.settings')",
    "INSERT INTO undos SELECT value ->> 0, value ->> 1 FROM json_each(?, '$.undos')",
    "INSERT INTO users SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5
     FROM json_each(?, '$.users')",
    "INSERT INTO secrets SELECT value ->> 0, value ->> 1, value ->> 2, unhex(value ->> 3)
     FROM json_each(?, '$.secrets')",
    "INSERT INTO agents SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4
     FROM json_each(?, '$.agents')",
    "DELETE FROM sqlite_sequence WHERE ? IS NOT NULL",
    "INSERT INTO sqlite_sequence SELECT value ->> 0, value ->> 1 FROM json_each(?, '$.sequences')",
];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Essentials {
    /// Of the schema.
    pub version: i64,
    /// Counts the changes.
    pub generation: i64,
    rows: String,
}

fn digest(generation: i64, rows: &str) -> String {
    sha256(format!("{generation}:{rows}").as_bytes())
}

fn rows(db: &Connection) -> Result<String> {
    db.prepare_cached("SELECT * FROM essentials")?.query_row([], |row| row.get(0))
}

impl Essentials {
    /// What `db` holds, if its seal is whole.
    pub fn of(db: &Connection) -> Result<Self> {
        let (generation, sealed, was): (i64, String, Option<String>) =
            db.query_row("SELECT generation, digest, was FROM seal", [], |row| row.try_into())?;
        let (rows, is_new) = (rows(db)?, generation == 0 && sealed.is_empty());
        if !is_new && digest(generation, was.as_ref().unwrap_or(&rows)) != sealed {
            return Err(corrupt("its users, agents, secrets or settings fail their checksum"));
        }
        Ok(Self { version: VERSION, generation, rows })
    }

    /// Seals them anew if they have changed. Damage from before the change is an error, and is not sealed in.
    pub fn reseal(db: &Connection) -> Result<Option<Self>> {
        let mut changed = db.prepare_cached("SELECT 1 FROM seal WHERE was IS NOT NULL")?;
        if changed.query_row([], |_| Ok(())).optional()?.is_none() {
            return Ok(None);
        }
        Self::seal(db, Self::of(db)?.generation + 1).map(Some)
    }

    pub fn seal(db: &Connection, generation: i64) -> Result<Self> {
        let rows = rows(db)?;
        let seal = (generation, digest(generation, &rows));
        db.execute("UPDATE seal SET generation = ?, digest = ?, was = NULL", seal)?;
        Ok(Self { version: VERSION, generation, rows })
    }

    /// Puts them into a new database.
    pub fn fill(&self, db: &Connection) -> Result<()> {
        FILL.into_iter().try_for_each(|sql| db.execute(sql, [&self.rows]).map(drop))
    }

    pub fn spare(folder: &Folder) -> Option<Self> {
        serde_json::from_slice(&folder.read_spare(&folder.database())?).ok()
    }

    /// They must be synced in the database first, or a power cut would look like damage.
    pub fn write_spare(&self, folder: &Folder) -> io::Result<()> {
        folder.write_spare(&folder.database(), json(self).as_bytes(), 0o600)
    }

    /// Of two alike in age, `b`.
    pub fn newer(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).max_by_key(|it| it.generation)
    }
}
