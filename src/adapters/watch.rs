//! Waiting for device files to come and go, at no cost while nothing happens.

use std::io;
use std::path::Path;
use std::sync::{Arc, Weak};

use futures_util::StreamExt;
use inotify::{Inotify, WatchMask, Watches};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

/// As many as the kernel follows.
const LINKS: usize = 40;

/// Tells that something has changed in one of its folders, and not what.
pub(crate) struct Watcher {
    watches: Watches,
    changed: watch::Receiver<()>,
    _stop: DropGuard,
}

impl Watcher {
    pub fn new() -> io::Result<Self> {
        let mut events = Inotify::init()?.into_event_stream([0; 4096])?;
        let (watches, stop, (sender, changed)) =
            (events.watches(), CancellationToken::new(), watch::channel(()));
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            while let Some(Ok(_)) = events.next().await {
                sender.send_replace(());
            }
        }));
        Ok(Self { watches, changed, _stop: stop.drop_guard() })
    }

    /// Subscribe first, then add folders, then look: that way no change is missed.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        let mut changed = self.changed.clone();
        changed.mark_unchanged();
        changed
    }

    /// Watches `folder` or, while it does not exist, the nearest one above it. udev removes an empty folder.
    pub fn add(&self, folder: &Path) -> io::Result<()> {
        let mask = WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE | WatchMask::MOVE_SELF;
        let missing: Vec<_> = folder.ancestors().take_while(|above| !above.is_dir()).collect();
        let nearest = folder.ancestors().nth(missing.len()).unwrap_or(folder);
        match self.watches.clone().add(nearest, mask) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !nearest.is_dir() => self.add(folder),
            Ok(_) if missing.last().is_some_and(|below| below.is_dir()) => self.add(folder),
            added => added.map(drop),
        }
    }

    /// A user gets only 128 inotify instances, so all missing ports share one.
    fn shared() -> io::Result<Arc<Self>> {
        static SHARED: Mutex<Weak<Watcher>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock();
        let watcher = shared.upgrade().map_or_else(|| Self::new().map(Arc::new), Ok)?;
        *shared = Arc::downgrade(&watcher);
        Ok(watcher)
    }
}

/// Waits while `path` leads nowhere, and says whether it did. If the kernel will not watch, it returns at once.
pub(crate) async fn until_present(path: &Path) -> bool {
    let wait = async {
        let watcher = Watcher::shared().ok()?;
        let mut changed = watcher.subscribe();
        loop {
            let hop = |link: &std::path::PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
            for link in std::iter::successors(Some(path.to_owned()), hop).take(LINKS) {
                watcher.add(link.parent()?).ok()?;
            }
            if !is_missing(path) {
                return Some(());
            }
            changed.changed().await.ok()?;
        }
    };
    is_missing(path) && wait.await.is_some()
}

fn is_missing(path: &Path) -> bool {
    matches!(path.try_exists(), Ok(false))
}
