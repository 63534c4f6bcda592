//! The handles that consoles record through, and the thread that empties their buffers.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::block::Kind;
use super::buffer::{BATCH, Buffer};
use super::keeper::{Keeper, Report, Space};
use super::writer::{Writer, Written};
use super::{Body, Note, Start, read, segment};
use crate::clock;

/// How long frames gather before they are written, and so what a killed process loses.
const GATHER: Duration = Duration::from_millis(500);
/// A console with this many batches waiting is flooding, and is written without delay.
const FLOOD: usize = 32;
/// How long a passing fault, such as lost output, stays on show.
const INCIDENT_SHOWN: Duration = Duration::from_secs(600);
/// The longest text in a note, in bytes; the rest is cut off.
const MAX_NOTE: usize = 4096;

/// Records consoles under one folder. Dropping the last clone writes all that was handed over.
#[derive(Clone)]
pub struct Recorder(Arc<Owner>);

/// Records one console. It goes on working after its [`Recorder`] is dropped; the last track to go then
/// waits for the final write.
#[derive(Clone)]
pub struct Track {
    console: Arc<Console>,
    engine: Arc<Engine>,
}

struct Owner(Arc<Engine>);

struct Engine {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    dir: PathBuf,
    consoles: Mutex<HashMap<String, Arc<Console>>>,
    buffered: Arc<AtomicUsize>,
    state: Mutex<State>,
    work: Condvar,
    done: Condvar,
}

#[derive(Default)]
struct State {
    quota: u64,
    waiting: bool,
    urgent: bool,
    stopped: bool,
    passes_begun: u64,
    passes_done: u64,
    /// Why the last pass could not write.
    failure: Option<String>,
    incident: Option<(Instant, String)>,
}

struct Console {
    name: String,
    /// The console's offset when this run began.
    began: u64,
    buffer: Mutex<Buffer>,
    writer: Mutex<Writer>,
}

impl Recorder {
    /// Keeps at most about `quota` bytes under `dir`. Nothing is read or written here: a disk that cannot
    /// be used shows in [`Recorder::alarm`].
    pub fn open(dir: &Path, quota: u64) -> Recorder {
        let shared = Arc::new(Shared {
            dir: dir.into(),
            consoles: Mutex::default(),
            buffered: Arc::default(),
            state: Mutex::new(State { quota, ..State::default() }),
            work: Condvar::new(),
            done: Condvar::new(),
        });
        let threads = start(&shared, quota).unwrap_or_else(|error| {
            let mut state = shared.state.lock();
            state.stopped = true;
            state.failure = Some(format!("cannot start recording: {error}; free some memory and restart"));
            Vec::new()
        });
        Recorder(Arc::new(Owner(Arc::new(Engine { shared, threads }))))
    }

    fn shared(&self) -> &Shared {
        &self.0.0.shared
    }

    pub fn set_quota(&self, quota: u64) {
        self.shared().state.lock().quota = quota;
        self.shared().wake(true);
    }

    /// The first call for a name reads the end of its recording. Later calls give the same track.
    pub fn track(&self, name: &str) -> Track {
        let shared = self.shared();
        let mut damage = None;
        let console = Arc::clone(shared.consoles.lock().entry(name.into()).or_insert_with(|| {
            let writer;
            (writer, damage) = Writer::resume(segment::folder(&shared.dir, name));
            let buffer = Mutex::new(Buffer::new(writer.end(), shared.buffered.clone(), clock::synchronised));
            Arc::new(Console { name: name.into(), began: writer.end(), buffer, writer: Mutex::new(writer) })
        }));
        let track = Track { console, engine: self.0.0.clone() };
        if let Some(damage) = damage {
            tracing::warn!("recording of {name}: {damage}");
            track.push(Kind::Damaged(damage), &[]);
        }
        track
    }

    /// Blocks until all that was handed over can be read back, or the disk has refused it.
    pub fn flush(&self) {
        self.shared().flush();
    }

    /// What is wrong with recording now, or went wrong in the last ten minutes.
    pub fn alarm(&self) -> Option<String> {
        let state = self.shared().state.lock();
        let incident = state.incident.as_ref().filter(|(at, _)| at.elapsed() < INCIDENT_SHOWN);
        state.failure.as_ref().or(incident.map(|(_, text)| text)).cloned()
    }
}

impl Track {
    pub fn output(&self, bytes: &[u8]) {
        for part in bytes.chunks(BATCH) {
            self.push(Kind::Output(part.len() as u32), part);
        }
    }

    /// A [`Note::Gap`] moves [`Track::end`] on by its length.
    pub fn note(&self, mut note: Note) {
        if let Note::Offline(text) | Note::Mark(text) = &mut note {
            *text = text[..text.floor_char_boundary(MAX_NOTE)].into();
        }
        self.push(Kind::Note(note), &[]);
    }

    /// How many bytes the console has ever printed, gaps and evicted output included. After a crash it
    /// goes on from what had been stored.
    pub fn end(&self) -> u64 {
        self.console.buffer.lock().end()
    }

    /// Where [`Track::end`] stood when this run began.
    pub fn began(&self) -> u64 {
        self.console.began
    }

    /// Up to `max` bytes, with no gap in them, that end where this run began. Blocks on the disk.
    pub fn tail(&self, max: usize) -> Vec<u8> {
        let Console { name, began, .. } = &*self.console;
        let from = Start::Offset(began.saturating_sub(max as u64));
        let mut tail = Vec::new();
        for frame in read(&self.engine.shared.dir, name, from).take_while(|frame| frame.offset < *began) {
            match frame.body {
                Body::Output(mut bytes) => tail.append(&mut bytes),
                Body::Note(Note::Gap(_)) | Body::Damaged(_) => tail.clear(),
                Body::Note(_) => {}
            }
        }
        tail
    }

    fn push(&self, kind: Kind, output: &[u8]) {
        let shared = &self.engine.shared;
        let mut buffer = self.console.buffer.lock();
        let before = buffer.batches();
        let kept = buffer.push(clock::now_ms(), kind, output);
        let batches = buffer.batches();
        drop(buffer);
        if batches > before {
            shared.wake(batches >= FLOOD);
        }
        if !kept {
            let name = &self.console.name;
            shared.incident(format!("the disk did not keep up with {name}, whose recording has a gap"));
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.shared.flush();
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.shared.state.lock().stopped = true;
        self.shared.wake(true);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

fn start(shared: &Arc<Shared>, quota: u64) -> io::Result<Vec<JoinHandle<()>>> {
    let (reports, inbox) = mpsc::channel();
    let (keeping, writing) = (shared.clone(), shared.clone());
    let keep = move || Keeper::new(keeping.dir.clone(), quota).run(inbox, |text| keeping.incident(text));
    Ok(vec![
        thread::Builder::new().name("rec-keep".into()).spawn(keep)?,
        thread::Builder::new().name("rec-write".into()).spawn(move || writing.write(&reports))?,
    ])
}

impl Shared {
    fn wake(&self, urgent: bool) {
        let mut state = self.state.lock();
        if !state.waiting || urgent {
            state.waiting = true;
            state.urgent |= urgent;
            self.work.notify_one();
        }
    }

    fn flush(&self) {
        let pass = self.state.lock().passes_begun + 1;
        self.wake(true);
        self.done.wait_while(&mut self.state.lock(), |state| state.passes_done < pass && !state.stopped);
    }

    fn incident(&self, text: String) {
        let before = self.state.lock().incident.replace((Instant::now(), text.clone()));
        if before.is_none_or(|(at, _)| at.elapsed() >= INCIDENT_SHOWN) {
            tracing::error!("{text}");
        }
    }

    fn write(&self, keeper: &Sender<Report>) {
        let mut state = self.state.lock();
        loop {
            self.work.wait_while(&mut state, |state| !state.waiting);
            self.work.wait_while_for(&mut state, |state| !state.urgent, GATHER);
            (state.waiting, state.urgent) = (false, false);
            state.passes_begun += 1;
            let State { quota, stopped, passes_begun, .. } = *state;
            let was_failing = state.failure.is_some();
            let failure = MutexGuard::unlocked(&mut state, || {
                let mut written = Vec::new();
                let outcome = self.pass(quota, &mut written);
                // Without the keeper, recording itself still goes on.
                let _ = keeper.send(Report { quota, written });
                let (error, dir) = (outcome.err()?, self.dir.display());
                let failure = format!("cannot record consoles in {dir}: {error}; free or replace the disk");
                if !was_failing {
                    tracing::error!("{failure}");
                }
                Some(failure)
            });
            state.waiting |= failure.is_some();
            (state.failure, state.passes_done) = (failure, passes_begun);
            self.done.notify_all();
            if stopped {
                return;
            }
        }
    }

    /// Writes what every console has waiting. One console's failure does not stop the others.
    fn pass(&self, quota: u64, written: &mut Vec<Written>) -> io::Result<()> {
        // The keeper evicts to keep the whole reserve free; writing stops only if that was not enough.
        let Space { free, reserve } = Space::of(&self.dir);
        if free < reserve / 4 {
            return Err(io::Error::other("the disk is nearly full, and the rest is kept for the audit log"));
        }
        let consoles: Vec<_> = self.consoles.lock().values().cloned().collect();
        // Open segments cannot be evicted, so together they get a small part of the quota.
        let limit = (quota / 8 / consoles.len().max(1) as u64).clamp(2 * BATCH as u64, segment::MAX_LENGTH);
        let mut outcome = Ok(());
        for console in consoles {
            let left = console.write(limit, written).map(|()| console.buffer.lock().batches());
            match left {
                Ok(0) => {}
                Ok(batches) => self.wake(batches >= FLOOD),
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }
}

impl Console {
    fn write(&self, limit: u64, written: &mut Vec<Written>) -> io::Result<()> {
        let mut writer = self.writer.lock();
        writer.roll(limit, written)?;
        let waiting = self.buffer.lock().batches();
        for _ in 0..waiting {
            let Some(batch) = self.buffer.lock().take() else { break };
            writer.append(&batch, written).inspect_err(|_| self.buffer.lock().put_back(batch))?;
            writer.roll(limit, written)?;
        }
        Ok(())
    }
}
