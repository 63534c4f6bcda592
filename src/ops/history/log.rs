//! A console's recording, for people: unmasked, as text or as the bytes themselves.

use std::sync::Arc;

use encoding_rs::Encoding;
use tokio::sync::mpsc;

use super::lines::{Grep, Lines, recorded_since};
use crate::host::{Console, split_console_name};
use crate::identity::Person;
use crate::limits::LongRead;
use crate::ops::Core;
use crate::store::recording::{self, Body, Frame, Joints, Note, Passage};
use crate::text::check_name;
use crate::{Code, Result, clock};

const BATCH_BYTES: usize = 64 << 10;

#[derive(Debug, Default)]
pub struct LogQuery {
    pub since_ms: Option<i64>,
    pub raw: bool,
    /// Only the lines that match.
    pub grep: Option<String>,
    /// Go on with new output, until the receiver is dropped.
    pub follow: bool,
}

#[derive(Debug)]
pub enum LogItem {
    Bytes(Vec<u8>),
    Line {
        at_ms: i64,
        text: String,
    },
    /// Something that happened to the console, in the box's words.
    Note {
        at_ms: i64,
        text: String,
    },
    /// Output that is missing here, and why.
    Loss {
        at_ms: i64,
        text: String,
    },
}

impl Core {
    /// A console that `person` may read: its name as recorded, its encoding, and itself if it is open.
    pub(in crate::ops) fn recorded(
        &self,
        person: &Person,
        host: &str,
    ) -> Result<(String, &'static Encoding, Option<Arc<Console>>)> {
        let dir = self.folder().recordings();
        let (host, terminal) = split_console_name(host);
        let (name, encoding) = match self.rack().config_for(&person.into(), host) {
            Ok(config) => (format!("{}{terminal}", config.name), config.encoding),
            Err(_)
                if person.sees_everything()
                    && check_name("", host).is_ok()
                    && recording::exists(&dir, host) =>
            {
                (format!("{host}{terminal}"), None)
            }
            Err(refusal) => return Err(refusal),
        };
        let console = self.rack().console(&name);
        let encoding = console
            .as_ref()
            .map(|console| console.reader().encoding())
            .or(encoding)
            .unwrap_or(encoding_rs::UTF_8);
        Ok((name, encoding, console))
    }

    /// A host that has left the config still has its recording. A terminal's own is `HOST~N`.
    pub async fn log(
        &self,
        person: &Person,
        host: &str,
        query: LogQuery,
    ) -> Result<mpsc::Receiver<Vec<LogItem>>> {
        let dir = self.folder().recordings();
        let (name, encoding, console) = self.recorded(person, host)?;
        if query.follow && console.is_none() {
            return Code::Conflict.refuse(
                format!("{name} is not open, so there is nothing to follow."),
                "Start the daemon, or leave out --follow.",
            );
        }
        let grep = query.grep.as_deref().map(|grep| Grep::new("--grep", grep)).transpose()?;
        let (out, items) = mpsc::channel(4);
        let (core, turn) = (self.clone(), LongRead::begin(person.name()).await?);
        tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let end = console.as_ref().map(|console| console.end());
            core.rack().recorder.flush();
            let (after, passages) = recorded_since(&dir, &name, query.since_ms);
            let after = after.min(end.unwrap_or(u64::MAX));
            let notes = !query.raw && grep.is_none();
            let lines = Lines::new(encoding, None, after).matching(grep);
            let mut printer = Printer {
                out,
                batch: Vec::new(),
                size: 0,
                lines,
                raw: query.raw,
                notes,
                after,
                at: after,
                at_ms: 0,
            };
            // A device that never stops printing must not keep this from ending.
            let passages = passages.take_while(|passage| end.is_none_or(|end| passage.frame.offset <= end));
            recording::read_ahead(passages, |passage| printer.take(passage))?;
            match console.filter(|_| query.follow) {
                Some(console) => {
                    tokio::spawn(printer.follow(console));
                    Some(())
                }
                None => printer.finish(),
            }
        });
        Ok(items)
    }
}

/// Each method returns `None` once nobody is listening.
struct Printer {
    out: mpsc::Sender<Vec<LogItem>>,
    batch: Vec<LogItem>,
    size: usize,
    lines: Lines,
    raw: bool,
    notes: bool,
    after: u64,
    /// The offset of the next byte to print.
    at: u64,
    at_ms: i64,
}

impl Printer {
    fn take(&mut self, Passage { frame, joints }: Passage) -> Option<()> {
        let Frame { at_ms, offset, body, .. } = frame;
        match body {
            Body::Output(bytes) => self.output(at_ms, &joints, offset, &bytes)?,
            _ if offset < self.after => {}
            Body::Damaged(text) => self.batch.push(LogItem::Loss { at_ms, text }),
            Body::Note(Note::Gap(count)) => self.lost(at_ms, count),
            Body::Note(_) if !self.notes => {}
            Body::Note(Note::Online) => self.batch.push(LogItem::Note { at_ms, text: "online".into() }),
            Body::Note(Note::Offline(why)) => {
                self.batch.push(LogItem::Note { at_ms, text: format!("offline: {why}") })
            }
            Body::Note(Note::Mark(text)) => self.batch.push(LogItem::Note { at_ms, text }),
            Body::Note(Note::Resize { .. }) => {}
        }
        Some(())
    }

    fn output(&mut self, at_ms: i64, joints: &Joints, offset: u64, bytes: &[u8]) -> Option<()> {
        for (piece, offset) in bytes.chunks(BATCH_BYTES).zip((offset..).step_by(BATCH_BYTES)) {
            self.add(at_ms, joints, offset, piece);
            if self.size >= BATCH_BYTES {
                self.send()?;
            }
        }
        Some(())
    }

    fn add(&mut self, at_ms: i64, joints: &Joints, offset: u64, piece: &[u8]) {
        let time = |end| joints.time_before(end).unwrap_or(at_ms);
        if self.raw {
            let printed = (self.at.max(self.after).saturating_sub(offset) as usize).min(piece.len());
            self.batch.push(LogItem::Bytes(piece[printed..].into()));
        } else {
            self.lines.feed(offset, piece, |line, end| {
                self.batch.push(LogItem::Line { at_ms: time(end), text: line.into() });
            });
        }
        self.size += piece.len();
        self.at = offset + piece.len() as u64;
        self.at_ms = time(self.at);
    }

    fn lost(&mut self, at_ms: i64, count: u64) {
        self.batch.push(LogItem::Loss { at_ms, text: format!("{count} bytes are missing here") });
    }

    fn finish(mut self) -> Option<()> {
        self.batch.extend(self.lines.unfinished().map(|text| LogItem::Line { at_ms: self.at_ms, text }));
        self.send()
    }

    /// It may last for days, so it holds no thread.
    async fn follow(mut self, console: Arc<Console>) -> Option<()> {
        let mut changes = console.changes();
        loop {
            if !self.batch.is_empty() {
                self.size = 0;
                self.out.send(std::mem::take(&mut self.batch)).await.ok()?;
            }
            tokio::select! {
                biased;
                () = self.out.closed() => return None,
                more = changes.wait_for(|()| console.end() > self.at) => drop(more.ok()?),
            }
            let (start, bytes) = console.recent(self.at, BATCH_BYTES);
            if start > self.at {
                self.lost(clock::now_ms(), start - self.at);
            }
            self.add(clock::now_ms(), &Joints::default(), start, &bytes);
            tokio::task::yield_now().await;
        }
    }

    fn send(&mut self) -> Option<()> {
        self.size = 0;
        if self.batch.is_empty() {
            return (!self.out.is_closed()).then_some(());
        }
        self.out.blocking_send(std::mem::take(&mut self.batch)).ok()
    }
}
