//! A console's output as lines, from any point in it.

mod grep;
#[cfg(test)]
mod tests;
mod window;

use std::path::Path;

use encoding_rs::Encoding;

pub(in crate::ops) use grep::Grep;

use crate::dialect::mask::{LineMasker, Suspects};
use crate::store::recording::{self, Body, Passage, Start};
use crate::terminal::Transcript;
use crate::terminal::plain::{self, Run};

/// How far before a point reading starts. A line cut in two would lose the keyword that marks its secret,
/// and masking also needs the command that the output came from.
pub(in crate::ops) const CONTEXT: u64 = 64 << 10;

pub(in crate::ops) struct Lines {
    encoding: &'static Encoding,
    transcript: Transcript,
    masker: Option<LineMasker>,
    grep: Option<Grep>,
    /// Lines that end at or before this offset are only context.
    after: u64,
    /// The offset of the next byte.
    at: u64,
    /// The start of the current line was not seen.
    torn: bool,
}

impl Lines {
    pub fn new(encoding: &'static Encoding, masker: Option<LineMasker>, after: u64) -> Self {
        Self {
            encoding,
            transcript: Transcript::new(encoding),
            masker,
            grep: None,
            after,
            at: 0,
            torn: false,
        }
    }

    /// Gives only the lines that match, once they are masked.
    pub fn matching(self, grep: Option<Grep>) -> Self {
        Self { grep, ..self }
    }

    pub fn at(&self) -> u64 {
        self.at
    }

    /// Takes the bytes at offset `start`, and gives each line that they complete with the offset of its end.
    pub fn feed(&mut self, start: u64, bytes: &[u8], take: impl FnMut(&str, u64)) {
        let suspects = self.masker.as_ref().map(|masker| masker.suspects(bytes)).unwrap_or_default();
        self.feed_scouted(start, bytes, &suspects, take);
    }

    /// As `feed`, with the masker's suspects among the bytes already found.
    pub fn feed_scouted(
        &mut self,
        start: u64,
        bytes: &[u8],
        suspects: &Suspects,
        mut take: impl FnMut(&str, u64),
    ) {
        if start != self.at {
            (self.transcript, self.torn) = (Transcript::new(self.encoding), self.masker.is_some());
        }
        self.at = start + bytes.len() as u64;
        self.transcript.feed_runs(bytes, |run, used| {
            let run = match (run, std::mem::take(&mut self.torn)) {
                (_, false) => run,
                (Run::Line(_), true) => return,
                (Run::Plain(lines), true) => Run::Plain(plain::split_first(lines).1),
            };
            let mut give = |run: Run, unused: usize| {
                matches(run, self.grep.as_ref(), |line, more| {
                    let end = start + (used - unused - more) as u64;
                    if end > self.after {
                        take(line, end);
                    }
                });
            };
            match &mut self.masker {
                Some(masker) => masker.run(run, used, suspects, give),
                None => give(run, 0),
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
        let is_new = self.at > self.after && !self.torn && !line.is_empty();
        (is_new && is_match(self.grep.as_ref(), &line)).then_some(line)
    }
}

fn is_match(grep: Option<&Grep>, line: &str) -> bool {
    grep.is_none_or(|grep| grep.exact.is_match(line))
}

/// Gives each line that matches, with the count of the run's bytes that follow it.
fn matches(run: Run, grep: Option<&Grep>, mut take: impl FnMut(&str, usize)) {
    let mut consider = |line: &str, unused| {
        if is_match(grep, line) {
            take(line, unused);
        }
    };
    let mut rest = match run {
        Run::Line(line) => return consider(line, 0),
        Run::Plain(lines) => lines,
    };
    while let Some(lines) = Some(grep.map_or(rest, |grep| grep.skip(rest))).filter(|it| !it.is_empty()) {
        let line;
        (line, rest) = plain::split_first(lines);
        consider(line, rest.len());
    }
}

/// The offset of the first output recorded at or after `since_ms`, and the passages from some way before it.
pub(in crate::ops) fn recorded_since(
    dir: &Path,
    console: &str,
    since_ms: Option<i64>,
) -> (u64, impl Iterator<Item = Passage> + Send + use<>) {
    let first = since_ms.map(|since| {
        recording::passages(dir, console, Start::Time(since))
            .map(|passage| passage.frame)
            .find(|frame| !matches!(frame.body, Body::Damaged(_)))
    });
    let (after, start) = match first {
        None => (0, Some(Start::Beginning)),
        Some(Some(frame)) => (frame.offset, Some(Start::Offset(frame.offset.saturating_sub(CONTEXT)))),
        Some(None) => (u64::MAX, None),
    };
    (after, start.map(|start| recording::passages(dir, console, start)).into_iter().flatten())
}
