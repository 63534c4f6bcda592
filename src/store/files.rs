//! Files that people have uploaded, to be sent to devices. A name is never a path.
//!
//! None is ever held in memory whole.

use std::io::{self, Read, Seek};
use std::path::PathBuf;

use data_encoding::HEXLOWER;
use ring::digest::{Context, SHA256};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Folder;
use crate::text::{check_name, quoted};
use crate::{Code, Refusal, Result};

/// Over an hour and a half at 115200 baud.
pub const FILE_BYTES: usize = 64 << 20;
const ALL_BYTES: u64 = 1 << 30;
const MOST_FILES: usize = 256;
const MOST_UPLOADS: usize = 8;
/// A whole number of XMODEM's long blocks.
const CHUNK: usize = 64 << 10;

static UPLOADS: Semaphore = Semaphore::const_new(MOST_UPLOADS);
/// Hashing a file takes a core.
static HASHERS: Semaphore = Semaphore::const_new(2);

#[derive(Debug, Serialize, JsonSchema)]
pub struct FileInfo {
    pub name: String,
    pub bytes: u64,
}

fn dir(folder: &Folder) -> PathBuf {
    folder.path().join("files")
}

/// Holds the SHA-256 that a file had when it came. No file's own name starts with a dot.
fn sum_of(folder: &Folder, name: &str) -> PathBuf {
    dir(folder).join(format!(".{name}.sha256"))
}

pub(crate) fn remove(folder: &Folder, name: &str) -> Result<()> {
    std::fs::remove_file(find(folder, name)?).map_err(Refusal::storage)?;
    let _ = std::fs::remove_file(sum_of(folder, name));
    Ok(())
}

/// The path of a file that is there.
fn find(folder: &Folder, name: &str) -> Result<PathBuf> {
    let names: Vec<_> = list(folder).into_iter().map(|file| file.name).collect();
    if names.iter().any(|known| known == name) {
        return Ok(dir(folder).join(name));
    }
    let known =
        if names.is_empty() { String::new() } else { format!(" The files are {}.", names.join(", ")) };
    Code::NotFound.refuse(
        format!("No file {} has been uploaded.{known}", quoted(name)),
        "A person uploads one with `portcullis file add`.",
    )
}

pub(crate) fn list(folder: &Folder) -> Vec<FileInfo> {
    let info = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok().filter(|name| check_name("a file", name).is_ok())?;
        Some(FileInfo { name, bytes: entry.metadata().ok().filter(|it| it.is_file())?.len() })
    };
    let mut files: Vec<_> =
        std::fs::read_dir(dir(folder)).into_iter().flatten().flatten().filter_map(info).collect();
    files.sort_by(|a, b| a.name.cmp(&b.name));
    files
}

/// A stored file. It stays as it was hashed, even if its name is given to another meanwhile.
pub(crate) struct Opened {
    pub name: String,
    pub bytes: u64,
    pub sha256: String,
    content: tokio::fs::File,
}

impl Opened {
    pub async fn open(folder: &Folder, name: &str) -> Result<Self> {
        let (path, turn) = (find(folder, name)?, HASHERS.acquire().await);
        let open = move || {
            let (mut file, _turn) = (std::fs::File::open(path)?, turn);
            hash(&mut file).map(|hashed| (hashed, file))
        };
        let opened = tokio::task::spawn_blocking(open).await.map_err(Refusal::storage)?;
        let ((bytes, sha256), file) = opened.map_err(Refusal::storage)?;
        if tokio::fs::read(sum_of(folder, name)).await.is_ok_and(|sum| sum != sha256.as_bytes()) {
            return Code::Conflict.refuse(
                format!("The file {name} has been damaged since it was uploaded."),
                "A person must remove it, and upload it again.",
            );
        }
        Ok(Self { name: name.into(), bytes, sha256, content: file.into() })
    }

    /// Only the last is short.
    pub async fn next_chunk(&mut self) -> Result<Option<Vec<u8>>> {
        let mut chunk = Vec::with_capacity(CHUNK);
        (&mut self.content).take(CHUNK as u64).read_to_end(&mut chunk).await.map_err(Refusal::storage)?;
        Ok(Some(chunk).filter(|chunk| !chunk.is_empty()))
    }
}

/// The file's length and SHA-256. It is left at its start.
fn hash(file: &mut std::fs::File) -> io::Result<(u64, String)> {
    let (mut context, mut chunk, mut bytes) = (Context::new(&SHA256), vec![0; CHUNK], 0);
    file.rewind()?;
    while let size @ 1.. = file.read(&mut chunk)? {
        context.update(chunk.split_at(size).0);
        bytes += size as u64;
    }
    file.rewind()?;
    Ok((bytes, HEXLOWER.encode(context.finish().as_ref())))
}

/// A file on its way in. It has no name on the disk, so one that is abandoned leaves nothing.
pub struct Upload {
    pub(crate) name: String,
    bytes: usize,
    content: tokio::fs::File,
    _place: SemaphorePermit<'static>,
}

impl Upload {
    pub(crate) fn begin(folder: &Folder, name: &str) -> Result<Self> {
        check_name("a file", name)?;
        let place = UPLOADS.try_acquire().map_err(|_| {
            let problem = format!("The box takes {MOST_UPLOADS} uploads at once.");
            Code::Limit.because(problem, "Try again when one has ended.")
        })?;
        let content = tempfile::tempfile_in(folder.path()).map_err(Refusal::storage)?.into();
        Ok(Self { name: name.into(), bytes: 0, content, _place: place })
    }

    /// How much has come so far.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub async fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len();
        check_size(self.bytes)?;
        self.content.write_all(bytes).await.map_err(Refusal::storage)?;
        self.content.flush().await.map_err(Refusal::storage)
    }

    /// Returns its SHA-256. Refuses a name that is taken by other content, so that no upload loses another.
    pub(crate) async fn keep(self, folder: Folder) -> Result<String> {
        let Self { name, content, _place, .. } = self;
        let content = content.into_std().await;
        tokio::task::spawn_blocking(move || write(&folder, &name, content)).await.map_err(Refusal::storage)?
    }
}

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes <= FILE_BYTES {
        return Ok(());
    }
    let problem = format!("The file is over the limit of {} MiB.", FILE_BYTES >> 20);
    Code::Limit.refuse(problem, "Load it over the network.")
}

fn write(folder: &Folder, name: &str, mut content: std::fs::File) -> Result<String> {
    static ONE_AT_A_TIME: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let (bytes, sha256) = hash(&mut content).map_err(Refusal::storage)?;
    if bytes == 0 {
        return Code::BadArgument
            .refuse("The file is empty.", "Over SSH, give its content on standard input.");
    }
    if let Ok(path) = find(folder, name) {
        if std::fs::File::open(path).and_then(|mut old| hash(&mut old)).is_ok_and(|(_, old)| old == sha256) {
            return Ok(sha256);
        }
        return Code::Conflict
            .refuse(format!("Another file is called {name}."), "Remove that one, or give another name.");
    }
    let files = list(folder);
    if files.len() >= MOST_FILES || files.iter().map(|file| file.bytes).sum::<u64>() + bytes > ALL_BYTES {
        return Code::Limit.refuse(
            format!("The box keeps at most {MOST_FILES} files, of {} MiB in all.", ALL_BYTES >> 20),
            "Remove some with `portcullis file remove`.",
        );
    }
    folder.write_private(&sum_of(folder, name), sha256.as_bytes()).map_err(Refusal::storage)?;
    folder.copy_private(&dir(folder).join(name), content).map(|()| sha256).map_err(Refusal::storage)
}
