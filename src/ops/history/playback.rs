//! A recording with its timing: in stretches for a player, or whole as an asciicast.

use encoding_rs::Encoding;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use tokio::sync::mpsc;

use crate::Result;
use crate::identity::Person;
use crate::limits::LongRead;
use crate::ops::{Core, blocking};
use crate::store::recording::{self, Body, Frame, Note, Start};
use crate::terminal::{Sieve, decode};

/// What is played before the moment asked for, so that its screen is not blank.
const LEAD_IN: u64 = 16 << 10;
/// What is played when no moment is asked for.
const LATEST: u64 = 128 << 10;
/// A stretch ends once its events weigh this much.
const STRETCH: usize = 2 << 20;
/// What an event weighs beside its text, in JSON.
const EVENT_WEIGHT: usize = 50;
const CAST_BATCH: usize = 64 << 10;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Stretch {
    pub events: Vec<Played>,
    /// Where the next stretch starts, if there is more.
    pub next_offset: Option<u64>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Played {
    pub at_ms: i64,
    pub kind: PlayedKind,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PlayedKind {
    /// For a terminal. Nothing in it makes one answer.
    Output,
    /// In the box's words.
    Note,
    /// Such as `80x24`.
    Resize,
}

impl Core {
    /// The hosts that have a recording. For someone who sees every host, that takes in removed ones.
    pub fn recorded_hosts(&self, person: &Person) -> Vec<String> {
        let folders = std::fs::read_dir(self.folder().recordings()).into_iter().flatten().flatten();
        let kept = folders.filter_map(|folder| folder.file_name().into_string().ok());
        let names: std::collections::BTreeSet<_> = self.config().hosts.keys().cloned().chain(kept).collect();
        names.into_iter().filter(|name| self.recorded(person, name).is_ok()).collect()
    }

    /// From `offset`; else from a little before `since_ms`; else the latest output.
    pub async fn playback(
        &self,
        person: &Person,
        host: &str,
        since_ms: Option<i64>,
        offset: Option<u64>,
    ) -> Result<Stretch> {
        let ((name, encoding, console), core) = (self.recorded(person, host)?, self.clone());
        blocking(move || {
            core.rack().recorder.flush();
            let read = |start| recording::read(&core.folder().recordings(), &name, start);
            let moment = || Some(read(Start::Time(since_ms?)).next()?.offset.saturating_sub(LEAD_IN));
            let latest = || Some(console?.end().saturating_sub(LATEST));
            let start = offset.or_else(moment).or_else(latest).map_or(Start::Beginning, Start::Offset);
            let (mut events, mut weight, mut play) = (Vec::new(), 0, player(encoding));
            let mut whole_line = false;
            for frame in read(start) {
                // A cut after a whole line splits no character.
                if weight >= if whole_line { STRETCH } else { 2 * STRETCH } {
                    return Ok(Stretch { events, next_offset: Some(frame.offset) });
                }
                let event = play(frame);
                weight += EVENT_WEIGHT + event.text.len();
                whole_line = event.text.ends_with('\n');
                events.push(event);
            }
            Ok(Stretch { events, next_offset: None })
        })
        .await
    }

    /// The lines of an asciicast of version 2, up to now.
    pub async fn asciicast(
        &self,
        person: &Person,
        host: &str,
        since_ms: Option<i64>,
    ) -> Result<mpsc::Receiver<String>> {
        let ((name, encoding, console), core) = (self.recorded(person, host)?, self.clone());
        let ((out, lines), turn) = (mpsc::channel(2), LongRead::begin(person.name()).await?);
        tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let end = console.map_or(u64::MAX, |console| console.end());
            core.rack().recorder.flush();
            let frames = recording::read(
                &core.folder().recordings(),
                &name,
                since_ms.map_or(Start::Beginning, Start::Time),
            );
            let mut events = frames.take_while(|frame| frame.offset <= end).map(player(encoding)).peekable();
            let (mut last_ms, mut elapsed_ms) = (events.peek().map_or(0, |event| event.at_ms), 0);
            let header = json!({
                "version": 2, "width": 80, "height": 24, "timestamp": last_ms / 1000, "idle_time_limit": 2, "title": name,
            });
            let mut batch = format!("{header}\n");
            for Played { at_ms, kind, text } in events {
                // The box's clock can go back, and an asciicast's cannot.
                elapsed_ms += (at_ms - std::mem::replace(&mut last_ms, at_ms)).max(0);
                let code = match kind {
                    PlayedKind::Output => "o",
                    PlayedKind::Note => "m",
                    PlayedKind::Resize => "r",
                };
                batch += &serde_json::to_string(&(elapsed_ms as f64 / 1000.0, code, text)).ok()?;
                batch.push('\n');
                if batch.len() >= CAST_BATCH {
                    out.blocking_send(std::mem::take(&mut batch)).ok()?;
                }
            }
            out.blocking_send(batch).ok()
        });
        Ok(lines)
    }
}

/// Turns frames into events. It must be given them in order.
fn player(encoding: &'static Encoding) -> impl FnMut(Frame) -> Played {
    let (mut decoder, mut sieve) = (encoding.new_decoder_without_bom_handling(), Sieve::default());
    move |Frame { at_ms, body, .. }| {
        let (kind, text) = match body {
            Body::Output(bytes) => {
                let mut text = String::new();
                decode(&mut decoder, &bytes, &mut text);
                let passed = String::from_utf8(sieve.pass(text.as_bytes(), false));
                (
                    PlayedKind::Output,
                    passed.unwrap_or_else(|cut| String::from_utf8_lossy(cut.as_bytes()).into()),
                )
            }
            Body::Note(Note::Resize { columns, rows }) => (PlayedKind::Resize, format!("{columns}x{rows}")),
            Body::Note(Note::Online) => (PlayedKind::Note, "online".into()),
            Body::Note(Note::Offline(why)) => (PlayedKind::Note, format!("offline: {why}")),
            Body::Note(Note::Gap(count)) => (PlayedKind::Note, format!("{count} bytes are missing here")),
            Body::Note(Note::Mark(text)) | Body::Damaged(text) => (PlayedKind::Note, text),
        };
        Played { at_ms, kind, text }
    }
}
