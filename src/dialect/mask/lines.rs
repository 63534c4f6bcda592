//! Masks a stream of lines, keeping what is needed from one line to the next.

use std::borrow::Cow;
use std::ops::Range;

use super::facts::Rule;
use super::prefilter::Cue;
use super::refilter::{self, Refilter};
use super::{MASK, Masker};
use crate::dialect::Platform;
use crate::dialect::risk::HOLE;
use crate::terminal::plain::{self, Run};

/// The widths at which PEM and OpenSSH wrap a key.
const KEY_WIDTHS: [usize; 2] = [64, 70];
/// In the first line of a key or a certificate.
pub(super) const BLOCK_HEADING: &str = "BEGIN ";

#[derive(Clone)]
pub struct LineMasker {
    masker: Masker,
    cues: Vec<Cue>,
    /// The rules whose block is open.
    open: Vec<usize>,
    source: Source,
    /// The lines are those of a certificate or a public key.
    public_block: bool,
    /// The line before was a full line of a key that has lost its heading.
    stray_key: bool,
    shown: bool,
}

#[derive(Clone)]
enum Source {
    Command(Refilter),
    /// Holds the echo of a filtered command until its prompt comes back.
    History(Option<Echo>),
}

#[derive(Clone)]
struct Echo {
    prompt: String,
    command: String,
    /// Worked out only once the output shows a secret.
    refilter: Option<Refilter>,
}

/// In order, a place in each line of some output that may hold a cue, a block's heading or a full line of a key.
#[derive(Default)]
pub(crate) struct Suspects(Vec<usize>);

impl Masker {
    /// It depends on no earlier line, so another thread can find them ahead.
    pub(crate) fn suspects(&self, output: &[u8]) -> Suspects {
        // Wherever a line of a key starts, it fills one of these pieces.
        const PIECE: usize = KEY_WIDTHS[0] / 2;
        let every_line = || memchr::memchr_iter(b'\n', output).collect();
        let mut places = self.prefilter().places(output).unwrap_or_else(every_line);
        for (n, piece) in output.as_chunks::<PIECE>().0.iter().enumerate() {
            if !piece.iter().fold(false, |any, byte| any | (*byte == b' ')) && piece.iter().all(is_base64) {
                places.push(n * PIECE);
            }
        }
        places.sort_unstable();
        Suspects(places)
    }
}

impl LineMasker {
    pub(crate) fn suspects(&self, output: &[u8]) -> Suspects {
        self.masker.suspects(output)
    }

    pub(super) fn of_history(masker: Masker) -> Self {
        let source = Source::History(None);
        Self {
            masker,
            cues: Vec::new(),
            open: Vec::new(),
            source,
            public_block: false,
            stray_key: false,
            shown: false,
        }
    }

    pub(super) fn of_command(masker: Masker, platform: &Platform, command: &str) -> Self {
        let mut lines = Self::of_history(masker);
        // A command can name the block that it prints, just as its echo would.
        lines.line(command);
        Self { source: Source::Command(Refilter::new(platform, command)), shown: false, ..lines }
    }

    /// The line as an agent may see it, or `None` if it is to be left out.
    pub fn line<'a>(&mut self, line: &'a str) -> Option<Cow<'a, str>> {
        self.masker.prefilter().find(line, &mut self.cues);
        let is_echo = self.follow_echo(line);
        let secrets = self.secrets(line);
        if secrets.is_empty() {
            self.shown |= !line.is_empty();
            return Some(line.into());
        }
        let refilter = self.source.refilter(&self.masker).filter(|_| !is_echo);
        if refilter.is_some_and(|refilter| !refilter.passes(&replace(line, &secrets, HOLE))) {
            return None;
        }
        self.shown = true;
        Some(replace(line, &secrets, MASK).into())
    }

    /// As `line` for each line of `run`, but plain lines that hide nothing stay together. With each piece,
    /// `take` gets the count of the run's bytes that follow it.
    ///
    /// `suspects` are those of the bytes that the run came from, and `end` is where it ended in them.
    pub(crate) fn run(
        &mut self,
        run: Run,
        end: usize,
        suspects: &Suspects,
        mut take: impl FnMut(Run, usize),
    ) {
        let mut rest = match run {
            Run::Line(line) => return self.line(line).iter().for_each(|line| take(Run::Line(line), 0)),
            Run::Plain(text) => text,
        };
        while !rest.is_empty() {
            let start = end - rest.len();
            let next = suspects.0.get(suspects.0.partition_point(|at| *at < start)).filter(|at| **at < end);
            let clear = next.map_or(rest.len(), |at| plain::line_start(rest, at - start));
            let piece;
            match self.unconcerned(&rest[..clear]) {
                0 => {
                    (piece, rest) = plain::split_first(rest);
                    self.line(piece).iter().for_each(|line| take(Run::Line(line), rest.len()));
                }
                length => {
                    (piece, rest) = rest.split_at(length);
                    take(Run::Plain(piece), rest.len());
                }
            }
        }
    }

    /// Of lines with no suspect in them, the length of the first ones, on which no earlier line bears.
    fn unconcerned(&self, lines: &str) -> usize {
        match &self.source {
            _ if !self.open.is_empty() || self.public_block || self.stray_key => 0,
            Source::Command(_) => 0,
            Source::History(None) => lines.len(),
            Source::History(Some(echo)) => memchr::memmem::find(lines.as_bytes(), echo.prompt.as_bytes())
                .map_or(lines.len(), |at| plain::line_start(lines, at)),
        }
    }

    /// The exit code as an agent may see it, once every line has been given to `line`.
    ///
    /// `grep` reports whether it matched, so its success becomes failure if all its lines were left out.
    pub fn exit_code(&self, code: i32) -> i32 {
        let probed = matches!(&self.source, Source::Command(refilter) if refilter.probes());
        if code == 0 && probed && !self.shown { 1 } else { code }
    }

    fn follow_echo(&mut self, line: &str) -> bool {
        let Source::History(echo) = &mut self.source else { return false };
        echo.take_if(|echo| line.starts_with(&echo.prompt));
        let found = self.cues.contains(&Cue::Filter).then(|| refilter::echo(line)).flatten();
        let Some((prompt, command)) = found else { return false };
        *echo = Some(Echo { prompt: prompt.into(), command: command.into(), refilter: None });
        true
    }

    /// Where the secrets of `line` are, in order of their start.
    fn secrets(&mut self, line: &str) -> Vec<Range<usize>> {
        let mut found = Vec::from_iter(self.stray_key(line).filter(|_| !self.masker.rules.all.is_empty()));
        let rules = &self.masker.rules.all;
        let blocks = std::mem::take(&mut self.open);
        for cue in &self.cues {
            match *cue {
                Cue::Known(n) => {
                    let hits =
                        self.masker.known.get(n).into_iter().flat_map(|value| line.match_indices(value));
                    found.extend(hits.map(|(at, value)| at..at + value.len()));
                }
                Cue::Rule(n) => match rules.get(n).map(|rule| (rule, &rule.after)) {
                    Some((rule, None)) => apply(rule, line, &mut found),
                    Some((_, Some(after))) if after.is_match(line) => self.open.push(n),
                    Some((rule, _))
                        if rule.when_filtered
                            && rule.hide.is_match(line)
                            && self
                                .source
                                .refilter(&self.masker)
                                .is_some_and(|refilter| refilter.filtered) =>
                    {
                        apply(rule, line, &mut found)
                    }
                    _ => {}
                },
                Cue::Filter => {}
            }
        }
        for (n, rule) in blocks.into_iter().filter_map(|n| Some((n, rules.get(n)?))) {
            match &rule.until {
                Some(until) if self.open.contains(&n) || until.is_match(line) => continue,
                Some(_) => self.open.push(n),
                None => {}
            }
            apply(rule, line, &mut found);
        }
        found.sort_unstable_by_key(|span| span.start);
        found
    }

    /// A line of a private key whose heading was filtered out or has scrolled away.
    fn stray_key(&mut self, line: &str) -> Option<Range<usize>> {
        let line = line.trim_ascii_end();
        let follows = std::mem::take(&mut self.stray_key);
        let (label, body) = line.split_at(line.len() - line.bytes().rev().take_while(is_base64).count());
        // `grep` may put a file name or a line number first.
        if body.is_empty() || !(label.ends_with([':', '-']) || label.trim_ascii().is_empty()) {
            self.public_block =
                line.ends_with("-----") && line.contains(BLOCK_HEADING) && !line.contains("PRIVATE");
            return None;
        }
        let full = KEY_WIDTHS.contains(&body.len());
        let has = |class: fn(&u8) -> bool| body.as_bytes().iter().any(class);
        let is_key = (full || (follows && body.len().is_multiple_of(4)))
            && !self.public_block
            && has(u8::is_ascii_uppercase)
            && has(u8::is_ascii_lowercase);
        self.stray_key = is_key && full;
        is_key.then_some(label.len()..line.len())
    }
}

impl Source {
    fn refilter(&mut self, masker: &Masker) -> Option<&Refilter> {
        match self {
            Self::Command(refilter) => Some(refilter),
            Self::History(echo) => {
                let Echo { command, refilter, .. } = echo.as_mut()?;
                Some(refilter.get_or_insert_with(|| Refilter::new(&masker.rules.anything, command)))
            }
        }
    }
}

fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(byte)
}

fn apply(rule: &Rule, line: &str, found: &mut Vec<Range<usize>>) {
    let Some(hide) = rule.hide.regex() else { return found.push(0..line.len()) };
    if !hide.is_match(line.as_bytes()) || rule.unless.as_ref().is_some_and(|unless| unless.is_match(line)) {
        return;
    }
    for groups in hide.captures_iter(line.as_bytes()) {
        found.extend(groups.iter().skip(1).flatten().filter_map(|group| value(line, group.range())));
    }
}

/// The secret in `span`, without its quotes or a closing `;`. `None` if the device has hidden it already.
fn value(line: &str, span: Range<usize>) -> Option<Range<usize>> {
    let start = line.floor_char_boundary(span.start);
    let text = line.get(start..line.ceil_char_boundary(span.end))?;
    let text = text.strip_suffix(';').unwrap_or(text);
    let unquoted = ['"', '\''].iter().find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote));
    let (start, text) = unquoted.map_or((start, text), |inner| (start + 1, inner));
    (!text.bytes().all(|byte| byte == b'*') && text != MASK).then_some(start..start + text.len())
}

/// Spans that overlap or touch become one.
fn replace(line: &str, secrets: &[Range<usize>], with: &str) -> String {
    let (mut masked, mut done) = (String::with_capacity(line.len()), None);
    for span in secrets {
        if done.is_none_or(|done| span.start > done) {
            masked.extend([line.get(done.unwrap_or(0)..span.start).unwrap_or_default(), with]);
        }
        done = done.max(Some(span.end));
    }
    masked + line.get(done.unwrap_or(0)..).unwrap_or_default()
}
