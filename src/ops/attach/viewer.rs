//! The half of an attachment that reads. It pulls by offset, so one that is not read costs nothing.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use encoding_rs::{Decoder, UTF_8};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use super::tenure::State;
use super::{AttachOptions, ConsoleEvent, Ending, Plea, Presence, StartAt, Tenure};
use crate::Result;
use crate::host::{Cursor, Seat};
use crate::terminal::{Sieve, decode};

/// The most output in one event.
const BATCH: usize = 64 << 10;
/// What is shown on attaching, and after a gap.
const RECENT: u64 = 16 << 10;
/// How long the recording may take to give what memory no longer holds.
const DISK_PATIENCE: Duration = Duration::from_secs(5);

type Pieces = Vec<(u64, Vec<u8>)>;

pub struct Viewer {
    tenure: Arc<Tenure>,
    options: AttachOptions,
    changes: watch::Receiver<()>,
    seat: watch::Receiver<Seat>,
    state: watch::Receiver<State>,
    cursor: u64,
    /// Output before this offset is a replay.
    live_from: u64,
    /// Read from the recording, and not yet given out.
    fetched: VecDeque<(u64, Vec<u8>)>,
    /// A read of the recording, and when to give up on it.
    fetch: Option<(JoinHandle<Result<Pieces>>, Instant)>,
    sieve: Sieve,
    decoder: Decoder,
    presence: Option<Presence>,
    offline: Option<String>,
}

impl Viewer {
    pub(super) fn new(tenure: Arc<Tenure>, options: AttachOptions) -> Self {
        let console = &tenure.console;
        let decoder = console.reader().encoding().new_decoder_without_bom_handling();
        let mut viewer = Self {
            changes: console.changes(),
            seat: console.seat(),
            state: tenure.state.subscribe(),
            cursor: 0,
            live_from: console.end(),
            tenure,
            options,
            fetched: VecDeque::new(),
            fetch: None,
            sieve: Sieve::default(),
            decoder,
            presence: None,
            offline: None,
        };
        viewer.cursor = match options.start {
            StartAt::Recent => viewer.recent_start(),
            StartAt::Live => viewer.live_from,
            StartAt::Offset(cursor) => viewer.tenure.console.offset_of(Cursor(cursor)),
        };
        viewer
    }

    /// Cancel-safe. After `Ended` it gives that again.
    pub async fn next(&mut self) -> ConsoleEvent {
        loop {
            tokio::task::consume_budget().await;
            self.changes.mark_unchanged();
            if let Some(event) = self.news() {
                return event;
            }
            if self.cursor != self.tenure.console.end() {
                match self.output().await {
                    Some(event) => return event,
                    None => continue,
                }
            }
            if let Some(event) = self.line_news() {
                return event;
            }
            tokio::select! {
                _ = self.changes.changed() => {}
                _ = self.seat.changed() => self.seat.mark_changed(),
                _ = self.state.changed() => self.state.mark_changed(),
            }
        }
    }

    fn news(&mut self) -> Option<ConsoleEvent> {
        let changed = self.state.has_changed().unwrap_or(true) || self.seat.has_changed().unwrap_or(true);
        let state = self.state.borrow_and_update();
        if let Some(ending) = state.ended {
            return Some(ConsoleEvent::Ended(ending));
        }
        if !changed && self.presence.is_some() {
            return None;
        }
        // A change of the seat from here on is seen at the next call.
        self.seat.mark_unchanged();
        let you = state.standing();
        drop(state);
        let Seat { holder, claims, .. } = &*self.seat.borrow();
        let working = claims.running.iter().find_map(|work| work.actor.strip_prefix("agent:"));
        let presence = Presence {
            you,
            holder: holder.clone(),
            agent: working.map(Into::into).or_else(|| claims.agent.clone()),
            terminals: claims.terminals.clone(),
            plea: claims.plea.clone().map(|(agent, message)| Plea { agent, message }),
        };
        (self.presence.replace(presence.clone()).as_ref() != Some(&presence))
            .then_some(ConsoleEvent::Presence(presence))
    }

    fn line_news(&mut self) -> Option<ConsoleEvent> {
        let console = &self.tenure.console;
        let offline = console.offline();
        if offline == self.offline || console.is_opening() {
            return None;
        }
        self.offline.clone_from(&offline);
        Some(offline.map_or(ConsoleEvent::Online, |why| ConsoleEvent::Offline { why }))
    }

    /// `None` if there is nothing to show of the next piece.
    async fn output(&mut self) -> Option<ConsoleEvent> {
        let lag = self.tenure.console.end().checked_sub(self.cursor);
        let piece = match lag {
            Some(lag) if lag <= self.options.max_lag.max(2 * RECENT) => self.piece().await,
            _ => None,
        };
        let Some(mut bytes) = piece else { return Some(self.skip()) };
        // The terminal answers only what the device asked while this attachment held the console.
        let asks_from = self.state.borrow().lease().map(|lease| lease.since.max(self.live_from));
        let borders = [Some(self.live_from), asks_from].into_iter().flatten();
        let border = borders.filter(|&at| at > self.cursor && at - self.cursor < bytes.len() as u64).min();
        if let Some(border) = border {
            self.fetched.push_front((border, bytes.split_off((border - self.cursor) as usize)));
        }
        let from = self.cursor;
        self.cursor += bytes.len() as u64;
        if self.options.raw && from >= self.live_from {
            return Some(ConsoleEvent::Output { bytes, next: Cursor::at(self.cursor).0 });
        }
        if !self.options.raw {
            bytes = self.decoded(bytes);
        }
        let bytes = self.sieve.pass(&bytes, asks_from.is_some_and(|at| from >= at));
        let Cursor(next) = Cursor::at(self.cursor.saturating_sub(self.sieve.held() as u64));
        (!bytes.is_empty()).then_some(ConsoleEvent::Output { bytes, next })
    }

    /// The bytes at the cursor, from memory or else from the recording. `None` if they are gone.
    async fn piece(&mut self) -> Option<Vec<u8>> {
        if self.fetched.is_empty() {
            let (start, bytes) = self.tenure.console.recent(self.cursor, BATCH);
            if start == self.cursor {
                return Some(bytes);
            }
            let (tenure, from) = (self.tenure.clone(), self.cursor);
            let read = async move { tenure.core.output_from(&tenure.console, from).await };
            let (fetch, deadline) =
                self.fetch.get_or_insert_with(|| (tokio::spawn(read), Instant::now() + DISK_PATIENCE));
            // A read that hangs is kept, so that a stalled disk is waited for once and ties up one thread.
            let late = Instant::now() >= *deadline && !fetch.is_finished();
            let pieces = timeout_at(*deadline, fetch).await.ok().filter(|_| !late)?;
            self.fetch = None;
            self.fetched = pieces.ok()?.ok()?.into();
        }
        self.fetched.pop_front().filter(|(start, _)| *start == self.cursor).map(|(_, bytes)| bytes)
    }

    fn skip(&mut self) -> ConsoleEvent {
        let start = self.recent_start();
        let lost = start.saturating_sub(self.cursor);
        (self.cursor, self.live_from, self.sieve) = (start, self.tenure.console.end(), Sieve::default());
        self.fetched.clear();
        ConsoleEvent::Gap { lost }
    }

    /// The start of a line, so that no character or escape sequence is cut in two.
    fn recent_start(&self) -> u64 {
        let console = &self.tenure.console;
        let (start, bytes) = console.recent(console.end().saturating_sub(RECENT), RECENT as usize);
        let torn = memchr::memchr(b'\n', &bytes).filter(|_| start > 0).map_or(0, |at| at + 1);
        start + torn as u64
    }

    fn decoded(&mut self, bytes: Vec<u8>) -> Vec<u8> {
        // The encoding follows the profile, which may be learned at any time.
        let encoding = self.tenure.console.encoding();
        if encoding == UTF_8 {
            return bytes;
        }
        if encoding != self.decoder.encoding() {
            self.decoder = encoding.new_decoder_without_bom_handling();
        }
        let mut text = String::new();
        decode(&mut self.decoder, &bytes, &mut text);
        text.into()
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        self.tenure.end(Ending::Left);
    }
}
