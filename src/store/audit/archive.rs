//! Moves old entries into compressed files, behind a checkpoint.

use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;

use rusqlite::Connection;

use super::{Head, line, split_line};
use crate::store::{Folder, set, setting};
use crate::text::sha256;
use crate::{Refusal, Result};

const KEPT: i64 = 1_000_000;
/// Small enough that the gate is held up for only a moment.
const BATCH: i64 = 5_000;

/// The last entry that has left the database.
pub(crate) fn checkpoint(db: &Connection) -> rusqlite::Result<Head> {
    Ok(setting(db, "audit_checkpoint")?.unwrap_or_default())
}

pub(crate) fn archive_if_due(db: &mut Connection, folder: &Folder, head: &Head) {
    if head.seq > KEPT
        && head.seq % BATCH == 0
        && let Err(refusal) = archive(db, folder, head.seq - KEPT)
    {
        tracing::warn!("old audit entries stay in the database for now: {refusal}");
    }
}

/// The file is on disk before the entries leave the database. If they never do, it is written again.
pub(super) fn archive(db: &mut Connection, folder: &Folder, through: i64) -> Result<()> {
    let transaction = db.transaction()?;
    let mut last = checkpoint(&transaction)?;
    let path = folder.audit_archive().join(format!("{:012}.jsonl.zst", last.seq + 1));
    let mut lines = String::new();
    let mut query =
        transaction.prepare("SELECT seq, entry, hash FROM audit WHERE seq <= ? ORDER BY seq LIMIT ?")?;
    for row in query.query_map([through, 2 * BATCH], |row| <(i64, String, String)>::try_from(row))? {
        let (seq, text, hash) = row?;
        lines.push_str(&line(&text, &hash));
        last = Head { seq, hash };
    }
    drop(query);
    let packed = zstd::encode_all(lines.as_bytes(), 3);
    packed.and_then(|packed| folder.write_private(&path, &packed)).map_err(Refusal::storage)?;
    transaction.execute("DELETE FROM audit WHERE seq <= ?", [last.seq])?;
    set(&transaction, "audit_checkpoint", &last)?;
    Ok(transaction.commit()?)
}

/// The archive's files up to `checkpoint`, oldest first.
pub(super) fn files(folder: &Folder, checkpoint: &Head) -> Vec<PathBuf> {
    let first_seq =
        |path: &PathBuf| path.file_name()?.to_str()?.strip_suffix(".jsonl.zst")?.parse::<i64>().ok();
    let listed =
        std::fs::read_dir(folder.audit_archive()).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        listed.filter(|path| first_seq(path).is_some_and(|seq| seq <= checkpoint.seq)).collect();
    files.sort();
    files
}

/// The names of the files that cannot be read whole, or hold an entry that fails its hash.
pub(crate) fn damaged_archives(folder: &Folder) -> Vec<String> {
    let is_sound = |line: io::Result<String>| {
        line.is_ok_and(|line| split_line(&line).is_some_and(|(text, hash)| sha256(text.as_bytes()) == hash))
    };
    let mut files = files(folder, &Head { seq: i64::MAX, ..Head::default() });
    files.retain(|path| {
        !lines(path).is_ok_and(|mut lines| lines.next().is_some_and(is_sound) && lines.all(is_sound))
    });
    files.iter().map(|path| folder.name_of(path)).collect()
}

pub(super) fn lines(path: &PathBuf) -> io::Result<impl Iterator<Item = io::Result<String>> + use<>> {
    Ok(BufReader::new(zstd::Decoder::new(std::fs::File::open(path)?)?).lines())
}
