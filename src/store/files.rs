//! Files that people have uploaded, to be sent to devices. A name is never a path.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use super::Folder;
use crate::limits::at_most;
use crate::text::{check_name, quoted};
use crate::{Code, Refusal, Result};

/// Over an hour and a half at 115200 baud.
pub const FILE_BYTES: usize = 64 << 20;
const ALL_BYTES: usize = 1 << 30;
const MOST_FILES: usize = 256;

#[derive(Debug, Serialize, JsonSchema)]
pub struct FileInfo {
    pub name: String,
    pub bytes: u64,
}

fn dir(folder: &Folder) -> PathBuf {
    folder.path().join("files")
}

/// The path of a file that is there.
pub(crate) fn find(folder: &Folder, name: &str) -> Result<PathBuf> {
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

pub(crate) async fn read(folder: &Folder, name: &str) -> Result<Vec<u8>> {
    tokio::fs::read(find(folder, name)?).await.map_err(Refusal::storage)
}

/// Refuses `content` for a name that is taken by other content, so that no upload loses another.
pub(crate) fn write(folder: &Folder, name: &str, content: &[u8]) -> Result<()> {
    check_name("a file", name)?;
    at_most("The file", content.len(), FILE_BYTES, "bytes")?;
    if content.is_empty() {
        return Code::BadArgument
            .refuse("The file is empty.", "Over SSH, give its content on standard input.");
    }
    if let Ok(path) = find(folder, name) {
        if std::fs::read(path).is_ok_and(|old| old == content) {
            return Ok(());
        }
        return Code::Conflict
            .refuse(format!("Another file is called {name}."), "Remove that one, or give another name.");
    }
    let files = list(folder);
    if files.len() >= MOST_FILES
        || files.iter().map(|file| file.bytes as usize).sum::<usize>() + content.len() > ALL_BYTES
    {
        return Code::Limit.refuse(
            format!("The box keeps at most {MOST_FILES} files, of {} MiB in all.", ALL_BYTES >> 20),
            "Remove some with `portcullis file remove`.",
        );
    }
    folder.write_private(&dir(folder).join(name), content).map_err(Refusal::storage)
}
