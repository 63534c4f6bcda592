//! A terminal's screen, drawn only when someone looks at it.

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::LazyLock;

use encoding_rs::{Decoder, Encoding};
use regex::{Captures, Regex};

use super::{Query, decode};

/// Undrawn output is trimmed to this: several times what the largest screen shows.
const BACKLOG: usize = 64 * 1024;
const MAX_SIDE: u16 = 1000;

pub(crate) struct Screen {
    inner: RefCell<Inner>,
}

struct Inner {
    size: (usize, usize),
    terminal: Option<avt::Terminal>,
    decoder: Decoder,
    undrawn: Vec<u8>,
}

impl Screen {
    pub fn new(encoding: &'static Encoding) -> Self {
        let decoder = encoding.new_decoder_without_bom_handling();
        Self { inner: RefCell::new(Inner { size: (80, 24), terminal: None, decoder, undrawn: Vec::new() }) }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        let undrawn = &mut self.inner.get_mut().undrawn;
        undrawn.extend_from_slice(bytes.get(bytes.len().saturating_sub(2 * BACKLOG)..).unwrap_or(bytes));
        if undrawn.len() >= 2 * BACKLOG {
            undrawn.drain(..undrawn.len() - BACKLOG);
        }
    }

    pub fn clear(&mut self) {
        let inner = self.inner.get_mut();
        inner.terminal = None;
        inner.undrawn.clear();
    }

    pub fn set_encoding(&mut self, encoding: &'static Encoding) {
        self.inner.get_mut().decoder = encoding.new_decoder_without_bom_handling();
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        let side = |length: u16| usize::from(length.clamp(2, MAX_SIDE));
        let inner = self.inner.get_mut();
        inner.size = (side(columns), side(rows));
        if let Some(terminal) = &mut inner.terminal {
            terminal.resize(inner.size.0, inner.size.1);
        }
    }

    /// Wrapped rows are joined, and trailing blank rows left off.
    pub fn text(&self) -> String {
        self.drawn(|terminal| terminal.screen().text().join("\n").trim_end().to_owned())
    }

    /// What a VT102 would reply.
    pub fn answer(&self, query: Query) -> String {
        match query {
            Query::Status => "\x1b[0n".into(),
            Query::Identity => "\x1b[?6c".into(),
            Query::Position => self.drawn(|terminal| {
                let at = terminal.cursor_position();
                format!("\x1b[{};{}R", at.row + 1, terminal.size().0.min(at.col + 1))
            }),
        }
    }

    fn drawn(&self, read: impl FnOnce(&avt::Terminal) -> String) -> String {
        let Inner { size, terminal, decoder, undrawn } = &mut *self.inner.borrow_mut();
        if terminal.is_none() {
            *terminal = avt::Terminal::new(size.0, size.1).ok();
        }
        let Some(terminal) = terminal else { return String::new() };
        let mut text = String::new();
        decode(decoder, &std::mem::take(undrawn), &mut text);
        // As in a transcript, a bare line feed starts a line, and closes a control string left open.
        let text = text.replace('\n', "\x18\r\n");
        terminal.feed(&*with_short_repeats(&text, size.0));
        read(terminal)
    }
}

/// Cuts each REP to a row, which is all that a program uses it for. Otherwise eight bytes draw 65,535 cells,
/// and a screen's backlog of them takes a minute.
fn with_short_repeats(text: &str, columns: usize) -> Cow<'_, str> {
    // These controls do not end a sequence that they are in.
    const IDLE: &str = r"\x00-\x17\x19\x1c-\x1f\x7f";
    static REPEATS: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(&format!(r"(?:\x1b[{IDLE}]*\[|\u009b)([0-9{IDLE}]*)[0-9;:{IDLE}]*b")).ok()
    });
    let shorten = |found: &Captures| {
        let digits = found[1].chars().filter_map(|c| c.to_digit(10));
        let count = digits.fold(0, |count: usize, digit| columns.min(count * 10 + digit as usize));
        format!("\x1b[{count}b")
    };
    REPEATS.as_ref().map_or(text.into(), |repeats| repeats.replace_all(text, shorten))
}

#[cfg(test)]
mod tests {
    use super::Screen;

    #[test]
    fn a_character_is_repeated_for_a_row_at_most() {
        for (bytes, count) in [("x\x1b[3b", 4), ("x\x1b[65535b", 81), ("x\u{9b}0999\x079;1b", 81)] {
            let mut screen = Screen::new(encoding_rs::UTF_8);
            screen.feed(bytes.as_bytes());
            assert_eq!(screen.text(), "x".repeat(count));
        }
    }
}
