//! Room that all callers share. A part of it is given back by dropping it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use super::{ALL_OUTPUT_BYTES, OUTPUT_BYTES};
use crate::{Code, Result};

/// What one request may print whatever the others have.
const OWN_OUTPUT_BYTES: usize = 512 << 10;
const LONG_READS: usize = 12;
const LONG_READS_EACH: usize = 6;
const TURN_WAIT: Duration = Duration::from_secs(5);
/// Compiled, an expression takes more than this only if it has many classes of all Unicode, such as `\w`.
const SMALL_PATTERN: usize = 256 << 10;
const LARGE_PATTERNS: usize = 8;

/// What all `OutputRoom`s hold.
static OUTPUT_HELD: AtomicUsize = AtomicUsize::new(0);

/// One output's part of `ALL_OUTPUT_BYTES`, which is given back when this is dropped.
#[derive(Default)]
pub(crate) struct OutputRoom(usize);

impl OutputRoom {
    /// Whether there is room for `line` and its ending.
    pub fn take(&mut self, line: &str) -> bool {
        let (more, own) = (line.len() + 1, self.0 + line.len());
        let shared = || OUTPUT_HELD.load(Relaxed) + more <= ALL_OUTPUT_BYTES;
        let fits = own < OWN_OUTPUT_BYTES || own <= OUTPUT_BYTES && shared();
        if fits {
            self.0 += more;
            OUTPUT_HELD.fetch_add(more, Relaxed);
        }
        fits
    }
}

impl Drop for OutputRoom {
    fn drop(&mut self) {
        OUTPUT_HELD.fetch_sub(self.0, Relaxed);
    }
}

/// Leave to read a recording or the audit log at a client's pace, which holds threads and several MiB.
pub struct LongRead {
    _own: OwnedSemaphorePermit,
    _shared: SemaphorePermit<'static>,
}

impl LongRead {
    /// Waits a little for its turn.
    pub async fn begin(reader: &str) -> Result<Self> {
        static ALL: Semaphore = Semaphore::const_new(LONG_READS);
        static EACH: Mutex<BTreeMap<String, Arc<Semaphore>>> = Mutex::new(BTreeMap::new());
        let fresh = || Arc::new(Semaphore::new(LONG_READS_EACH));
        let own = EACH.lock().entry(reader.into()).or_insert_with(fresh).clone();
        let both = async {
            Some(Self { _own: own.acquire_owned().await.ok()?, _shared: ALL.acquire().await.ok()? })
        };
        tokio::time::timeout(TURN_WAIT, both).await.ok().flatten().ok_or_else(|| {
            Code::Limit.because(
                format!("The box sends {LONG_READS} logs at once, and {LONG_READS_EACH} to one person."),
                "Close a pager or a download that has one open, or try again later.",
            )
        })
    }
}

/// Leave to wait with this expression. A small one needs none.
pub(crate) fn room_for_pattern(text: &str) -> Result<Option<SemaphorePermit<'static>>> {
    static PLACES: Semaphore = Semaphore::const_new(LARGE_PATTERNS);
    if regex::RegexBuilder::new(text).size_limit(SMALL_PATTERN).build().is_ok() {
        return Ok(None);
    }
    PLACES.try_acquire().map(Some).map_err(|_| {
        Code::Limit.because(
            format!("The box waits for {LARGE_PATTERNS} expressions as large as this at once."),
            r"Write a smaller one, such as with [a-z0-9] in place of \w.",
        )
    })
}
