//! Bytes to text, with no I/O.

mod editor;
pub(crate) mod plain;
mod screen;
mod sieve;
#[cfg(test)]
mod tests;

use encoding_rs::{Decoder, Encoding};

pub use editor::MAX_LINE;
pub(crate) use editor::{Editor, Query};
use plain::Run;
pub(crate) use screen::Screen;
pub(crate) use sieve::Sieve;

/// A completed line, with its trailing spaces.
#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    pub text: &'a str,
    /// It holds the marker of a pager that was answered and did not erase it.
    pub paged: bool,
    /// It is on a screen that was drawn from the top.
    pub painted: bool,
}

/// Renders a byte stream as the lines that a terminal would show, never wrapped.
///
/// Tabs become spaces and trailing spaces are left off. A line is cut at `MAX_LINE` columns.
pub struct Transcript {
    decoder: Decoder,
    decoded: String,
    parser: vte::Parser,
    pub(crate) editor: Editor,
    /// The last byte was a line feed, so no character or escape sequence is half read.
    at_line_start: bool,
}

impl Transcript {
    pub fn new(encoding: &'static Encoding) -> Self {
        Self {
            decoder: encoding.new_decoder_without_bom_handling(),
            decoded: String::new(),
            parser: vte::Parser::new(),
            editor: Editor::default(),
            at_line_start: true,
        }
    }

    /// Calls `line` for each line that these bytes complete, with the count of `bytes` used up to its end.
    pub fn feed(&mut self, bytes: &[u8], mut line: impl FnMut(&str, usize)) {
        self.feed_lines(bytes, |done, used| line(done.text.trim_end_matches(' '), used));
    }

    /// As `feed`, but plain lines that follow one another come together.
    pub(crate) fn feed_runs(&mut self, bytes: &[u8], mut take: impl FnMut(Run, usize)) {
        let mut used = 0;
        while let Some(rest @ [_, ..]) = bytes.get(used..) {
            if let Some(lines) = self.plain(rest.get(..MAX_LINE).unwrap_or(rest)) {
                used += lines.len();
                take(Run::Plain(lines), used);
            } else {
                let piece = &rest[..memchr::memchr(b'\n', rest).map_or(rest.len(), |at| at + 1)];
                self.feed(piece, |line, more| take(Run::Line(line), used + more));
                used += piece.len();
            }
        }
    }

    /// The line that the cursor is on.
    pub fn unfinished(&self) -> String {
        let mut text = self.editor.text();
        text.truncate(text.trim_end_matches(' ').len());
        text
    }

    pub(crate) fn encoding(&self) -> &'static Encoding {
        self.decoder.encoding()
    }

    pub(crate) fn set_encoding(&mut self, encoding: &'static Encoding) {
        self.decoder = encoding.new_decoder_without_bom_handling();
    }

    pub(crate) fn feed_lines(&mut self, bytes: &[u8], mut line: impl FnMut(Line, usize)) {
        let mut used = 0;
        let mut rest = bytes;
        while !rest.is_empty() {
            let most = rest.get(..MAX_LINE / 16).unwrap_or(rest);
            let (piece, after) = rest.split_at(memchr::memchr(b'\n', most).map_or(most.len(), |at| at + 1));
            rest = after;
            used += piece.len();
            if let Some(text) = self.plain(piece) {
                let text = text.trim_end_matches(['\r', '\n']);
                line(Line { text, paged: false, painted: self.editor.paints > 0 }, used);
                continue;
            }
            self.render(piece);
            let painted = self.editor.paints > 0;
            for (text, paged) in self.editor.completed.drain(..) {
                line(Line { text: &text, paged, painted }, used);
            }
        }
    }

    /// The whole lines at the start of `bytes` that need no rendering, if there are any.
    fn plain<'a>(&self, bytes: &'a [u8]) -> Option<&'a str> {
        let at_rest = self.at_line_start && self.editor.is_idle() && self.encoding().is_ascii_compatible();
        at_rest.then(|| plain::leading(bytes)).filter(|lines| !lines.is_empty())
    }

    fn render(&mut self, piece: &[u8]) {
        decode(&mut self.decoder, piece, &mut self.decoded);
        self.parser.advance(&mut self.editor, self.decoded.as_bytes());
        self.at_line_start = piece.ends_with(b"\n");
        if self.at_line_start {
            // Line noise can open a control string that nothing closes. It swallows one line at most.
            self.parser = vte::Parser::new();
            self.editor.end_control_string();
        }
    }
}

/// Replaces `text` with the next stretch of a stream.
pub(crate) fn decode(decoder: &mut Decoder, bytes: &[u8], text: &mut String) {
    text.clear();
    text.reserve(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
    let _ = decoder.decode_to_string(bytes, text, false);
}
