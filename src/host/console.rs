//! One byte stream: its history, its recording, and what its screen shows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use tokio::time::Instant;

use super::Cursor;
use super::Seat;
use super::activity::Activity;
use super::history::History;
use super::sessions::Demand;
use super::transport::{Link, Size};
use super::veil::Veils;
use crate::dialect::mask::LineMasker;
use crate::dialect::reader::{Reader, Settings};
use crate::dialect::{Platform, Sighting};
use crate::store::recording::{Note, Track};

/// The most that is rendered to learn what a console that nobody watched is showing.
const CATCH_UP: usize = 64 << 10;
/// How long output is still rendered as it arrives after an exchange, in case the command had not ended.
const AFTERMATH: Duration = Duration::from_secs(2);

pub struct Console {
    name: String,
    track: Track,
    feed: Mutex<Feed>,
    /// Locked before `feed`, where both are held.
    reader: Mutex<Reader>,
    /// The offset up to which `reader` has been fed.
    rendered: AtomicU64,
    line: Mutex<Result<Arc<dyn Link>, String>>,
    /// Fires on new output, and when the line or the exchange on it comes or goes.
    changed: watch::Sender<()>,
    in_exchange: AtomicBool,
    inputs: AtomicU64,
    /// Masks whatever more the last command prints.
    last_masker: Mutex<Option<LineMasker>>,
    pub(super) seat: watch::Sender<Seat>,
    pub(super) veils: Mutex<Veils>,
    pub(super) demand: Demand,
}

struct Feed {
    history: History,
    activity: Activity,
    last_output: Instant,
    render_until: Instant,
}

impl Console {
    /// A console whose screen is what the recording left it as. It is offline until a pump runs it.
    pub(super) fn new(name: &str, track: Track, settings: Settings) -> Self {
        let tail = track.tail(CATCH_UP);
        Self::showing(name, track, settings, &tail)
    }

    /// A console whose latest output is `tail`.
    pub(super) fn showing(name: &str, track: Track, settings: Settings, tail: &[u8]) -> Self {
        let now = Instant::now();
        let history = History::new(tail, track.end());
        let (end, mut reader) = (history.end(), Reader::new(settings));
        reader.feed(&history.read(0, CATCH_UP).1, now);
        reader.interrupted();
        Self {
            name: name.into(),
            track,
            feed: Mutex::new(Feed {
                history,
                activity: Activity::new(now),
                last_output: now,
                render_until: now,
            }),
            reader: Mutex::new(reader),
            rendered: AtomicU64::new(end),
            line: Mutex::new(Err(OPENING.into())),
            changed: watch::Sender::new(()),
            in_exchange: AtomicBool::new(false),
            inputs: AtomicU64::new(0),
            last_masker: Mutex::new(None),
            seat: watch::Sender::default(),
            veils: Mutex::default(),
            demand: Demand::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The count of bytes that the device has ever sent.
    pub(crate) fn end(&self) -> u64 {
        self.feed.lock().history.end()
    }

    /// The offset that a client's cursor stands for. An earlier run may have shown output that it never stored,
    /// and this run has given those offsets to other output.
    pub(crate) fn offset_of(&self, cursor: Cursor) -> u64 {
        if cursor.is_from_earlier_run() { cursor.offset().min(self.track.began()) } else { cursor.offset() }
    }

    /// Up to `max` recent bytes from offset `from`, and where they start.
    pub(crate) fn recent(&self, from: u64, max: usize) -> (u64, Vec<u8>) {
        self.feed.lock().history.read(from, max)
    }

    /// Bytes of output in each of the last minutes, oldest first.
    pub(crate) fn activity(&self) -> Vec<u64> {
        self.feed.lock().activity.counts(Instant::now())
    }

    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Why the console is offline, if it is. One that waits for its first demand is not.
    pub(crate) fn offline(&self) -> Option<String> {
        self.link().err().filter(|why| why != RESTING)
    }

    pub(crate) fn is_opening(&self) -> bool {
        self.offline().is_some_and(|why| why == OPENING)
    }

    pub(crate) fn baud(&self) -> Option<u32> {
        self.link().ok()?.baud()
    }

    /// What the console shows now, and what kind of device it may be.
    pub(crate) fn look(&self) -> (Sighting, Platform) {
        let offline = self.link().is_err();
        let reader = self.reader();
        let mut seen = reader.sighting(Instant::now());
        seen.prompt.take_if(|_| self.line_is_private());
        (if offline { self.demand.closed(seen) } else { seen }, reader.platform())
    }

    /// The reader, brought up to date. Rendering waits until someone asks, so an unwatched port is cheap.
    pub(crate) fn reader(&self) -> MutexGuard<'_, Reader> {
        let mut reader = self.reader.lock();
        let rendered = self.rendered.load(Ordering::Relaxed);
        let feed = self.feed.lock();
        let (end, at) = (feed.history.end(), feed.last_output);
        let (start, bytes) = feed.history.read(rendered.max(end.saturating_sub(CATCH_UP as u64)), CATCH_UP);
        drop(feed);
        if start > rendered {
            reader.skip();
        }
        if !bytes.is_empty() {
            reader.feed(&bytes, at);
        }
        self.rendered.store(end, Ordering::Relaxed);
        reader
    }

    /// As far as the reader has learned it. This renders nothing.
    pub(crate) fn encoding(&self) -> &'static encoding_rs::Encoding {
        self.reader.lock().encoding()
    }

    pub(super) fn last_output(&self) -> Instant {
        self.feed.lock().last_output
    }

    /// Gives the screen, the recording and the device the size of the holder's window.
    pub(super) async fn resize(&self, columns: u16, rows: u16) {
        if columns == 0 || rows == 0 || !self.demand.set_size(Size { columns, rows }) {
            return;
        }
        self.reader().resize(columns, rows);
        self.track.note(Note::Resize { columns, rows });
        if let Ok(link) = self.link() {
            let _ = link.resize(columns, rows).await;
        }
    }

    /// Changes whenever anyone is about to type.
    pub(crate) fn inputs(&self) -> u64 {
        self.inputs.load(Ordering::Acquire)
    }

    pub(crate) fn count_input(&self) -> u64 {
        self.inputs.fetch_add(1, Ordering::AcqRel) + 1
    }

    /// Masked lines that the last command printed after it was taken to have ended.
    pub(crate) fn take_late_output(&self) -> Vec<String> {
        let late = self.reader().take_late_output().unwrap_or_default();
        let mut masker = self.last_masker.lock();
        late.lines.iter().filter_map(|line| Some(masker.as_mut()?.line(line)?.into_owned())).collect()
    }

    pub(super) fn link(&self) -> Result<Arc<dyn Link>, String> {
        self.line.lock().clone()
    }

    pub(super) fn receive(&self, bytes: &[u8]) {
        let now = Instant::now();
        self.track.output(bytes);
        let mut feed = self.feed.lock();
        feed.history.append(bytes);
        feed.activity.add(now, bytes.len());
        feed.last_output = now;
        let watched = now < feed.render_until || self.in_exchange();
        drop(feed);
        if watched {
            drop(self.reader());
        }
        self.changed.send_replace(());
    }

    /// Returns whether this is news.
    pub(super) fn set_line(&self, line: Result<Arc<dyn Link>, String>) -> bool {
        if line.as_ref().is_err_and(|why| self.offline().as_ref() == Some(why)) {
            return false;
        }
        match &line {
            Ok(link) => {
                self.reader().set_timing(link.timing());
                self.track.note(Note::Online);
            }
            Err(why) => {
                self.reader().interrupted();
                self.track.note(Note::Offline(why.clone()));
            }
        }
        *self.line.lock() = line;
        self.changed.send_replace(());
        true
    }

    /// It has no session, and nobody has asked for one.
    pub(super) fn rest(&self) {
        *self.line.lock() = Err(RESTING.into());
        self.changed.send_replace(());
    }

    pub(super) fn begin_opening(&self) {
        *self.line.lock() = Err(OPENING.into());
    }

    /// Reads the latest output afresh, under another profile or encoding.
    pub(super) fn reread(&self, settings: Settings) {
        let link = self.link();
        let mut reader = self.reader.lock();
        *reader = Reader::new(settings);
        self.rendered.store(0, Ordering::Relaxed);
        if let Ok(link) = link {
            reader.set_timing(link.timing());
        }
        if let Some(Size { columns, rows }) = self.demand.size() {
            reader.resize(columns, rows);
        }
        reader.touched();
    }

    pub(super) fn mark(&self, what: String) {
        self.track.note(Note::Mark(what));
    }

    pub(super) fn in_exchange(&self) -> bool {
        self.in_exchange.load(Ordering::Acquire)
    }

    pub(super) fn begin_exchange(&self) {
        self.in_exchange.store(true, Ordering::Release);
        self.link().iter().for_each(|link| link.set_urgent(true));
    }

    pub(super) fn end_exchange(&self, masker: Option<LineMasker>) {
        *self.last_masker.lock() = masker;
        self.feed.lock().render_until = Instant::now() + AFTERMATH;
        self.link().iter().for_each(|link| link.set_urgent(false));
        self.in_exchange.store(false, Ordering::Release);
        self.changed.send_replace(());
    }
}

const RESTING: &str = "it has no session yet";
const OPENING: &str = "it is being opened";
