//! The state folder: where each thing lives in it, and who may use it.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Gid, Uid, geteuid};

use super::damage::Findings;

#[derive(Debug, Clone)]
pub struct Folder {
    path: PathBuf,
    /// Shared by clones.
    pub(super) findings: Arc<Mutex<Findings>>,
}

/// Proof that this process alone may change the folder.
pub struct FolderLock {
    folder: Folder,
    _file: File,
}

impl FolderLock {
    pub fn folder(&self) -> &Folder {
        &self.folder
    }
}

impl Folder {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), findings: Arc::default() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn socket(&self) -> PathBuf {
        self.path.join("control.sock")
    }

    pub fn tls(&self) -> PathBuf {
        self.path.join("tls")
    }

    pub fn database(&self) -> PathBuf {
        self.path.join("state.db")
    }

    /// A file whose name is the database's and then `end`.
    pub(super) fn beside_database(&self, end: &str) -> PathBuf {
        self.path.join(format!("state.db{end}"))
    }

    /// Whether the database's file may be written, as far as permissions and the mount go.
    pub(super) fn is_writable(&self) -> bool {
        rustix::fs::access(self.database(), rustix::fs::Access::WRITE_OK).is_ok()
    }

    pub(crate) fn recordings(&self) -> PathBuf {
        self.path.join("recordings")
    }

    pub(crate) fn audit_archive(&self) -> PathBuf {
        self.path.join("audit-archive")
    }

    pub(crate) fn secrets_key(&self) -> PathBuf {
        self.path.join("secrets.key")
    }

    /// Exists while the load on a GPIO line is meant to stay off.
    pub(crate) fn switched_off(&self, line: u32) -> PathBuf {
        self.path.join("switched-off").join(line.to_string())
    }

    /// Makes the folder if need be, and locks it. `None` means that another process holds it.
    pub fn try_lock(&self) -> io::Result<Option<FolderLock>> {
        // Others may pass through to the CA's certificate, which MCP clients on the box need. Every other
        // file has a mode of its own.
        DirBuilder::new().recursive(true).mode(0o751).create(&self.path)?;
        let file = File::open(&self.path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(FolderLock { folder: self.clone(), _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Root works as the folder's owner, so that the daemon can use whatever is made. That holds for this
    /// thread from now on, and for those that it starts.
    pub fn try_lock_as_owner(&self) -> io::Result<Option<FolderLock>> {
        if let Ok(owner) = self.path.metadata()
            && geteuid().is_root()
        {
            rustix::thread::set_thread_gid(Gid::from_raw(owner.gid()))?;
            rustix::thread::set_thread_uid(Uid::from_raw(owner.uid()))?;
        }
        self.try_lock()
    }

    /// Makes sure that a file exists, and that only its owner can read a new one. One that exists is not
    /// opened: closing it would drop the locks that SQLite holds on it.
    pub(crate) fn private_file(&self, path: &Path) -> io::Result<()> {
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
            Err(error) if !path.exists() => Err(error),
            _ => Ok(()),
        }
    }

    /// Writes a file that only its owner can read. After a power cut it is whole or absent.
    pub(crate) fn write_private(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.copy_private(path, bytes)
    }

    /// As `write_private`, for content that need not fit in memory.
    pub(crate) fn copy_private(&self, path: &Path, content: impl Read) -> io::Result<()> {
        self.write_whole(path, content, 0o600)
    }

    pub(super) fn write_whole(&self, path: &Path, mut content: impl Read, mode: u32) -> io::Result<()> {
        let parent = path.parent().unwrap_or(&self.path);
        DirBuilder::new().recursive(true).mode(0o700).create(parent)?;
        let mut file = tempfile::NamedTempFile::new_in(parent)?;
        io::copy(&mut content, &mut file)?;
        file.as_file().set_permissions(PermissionsExt::from_mode(mode))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(parent)?.sync_all()
    }
}
