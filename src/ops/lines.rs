//! A console's output as lines, from any point in it.

use std::path::Path;

use encoding_rs::Encoding;

use crate::dialect::mask::LineMasker;
use crate::store::recording::{self, Body, Frame, Start};
use crate::terminal::Transcript;

/// How far before a point reading starts. A line cut in two would lose the keyword that marks its secret,
/// and masking also needs the command that the output came from.
pub(super) const CONTEXT: u64 = 64 << 10;

pub(super) struct Lines {
    encoding: &'static Encoding,
    transcript: Transcript,
    masker: Option<LineMasker>,
    /// Lines that end at or before this offset are only context.
    after: u64,
    /// The offset of the next byte.
    at: u64,
    /// The start of the current line was not seen.
    torn: bool,
}

impl Lines {
    pub fn new(encoding: &'static Encoding, masker: Option<LineMasker>, after: u64) -> Self {
        Self { encoding, transcript: Transcript::new(encoding), masker, after, at: 0, torn: false }
    }

    pub fn at(&self) -> u64 {
        self.at
    }

    /// Takes the bytes at offset `start`, and gives each line that they complete with the offset of its end.
    pub fn feed(&mut self, start: u64, bytes: &[u8], mut take: impl FnMut(&str, u64)) {
        if start != self.at {
            (self.transcript, self.torn) = (Transcript::new(self.encoding), self.masker.is_some());
        }
        self.at = start + bytes.len() as u64;
        self.transcript.feed(bytes, |line, used| {
            let end = start + used as u64;
            if std::mem::take(&mut self.torn) {
                return;
            }
            let line = match &mut self.masker {
                Some(masker) => masker.line(line),
                None => Some(line.into()),
            };
            if let Some(line) = line.filter(|_| end > self.after) {
                take(&line, end);
            }
        });
    }

    /// The line that the cursor is on, if some of it is new.
    pub fn unfinished(&self) -> Option<String> {
        let line = self.transcript.unfinished();
        let line = match &self.masker {
            Some(masker) => masker.clone().line(&line)?.into_owned(),
            None => line,
        };
        (self.at > self.after && !self.torn && !line.is_empty()).then_some(line)
    }
}

/// The offset of the first output recorded at or after `since_ms`, and the frames from some way before it.
pub(super) fn recorded_since(
    dir: &Path,
    console: &str,
    since_ms: Option<i64>,
) -> (u64, impl Iterator<Item = Frame> + use<>) {
    let first = since_ms.map(|since| {
        recording::read(dir, console, Start::Time(since))
            .find(|frame| !matches!(frame.body, Body::Damaged(_)))
    });
    let (after, start) = match first {
        None => (0, Some(Start::Beginning)),
        Some(Some(frame)) => (frame.offset, Some(Start::Offset(frame.offset.saturating_sub(CONTEXT)))),
        Some(None) => (u64::MAX, None),
    };
    (after, start.map(|start| recording::read(dir, console, start)).into_iter().flatten())
}
