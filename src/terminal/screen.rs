//! A terminal's screen, drawn only when someone looks at it.

use std::cell::RefCell;

use encoding_rs::{Decoder, Encoding};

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
        terminal.feed(text.replace('\n', "\x18\r\n").as_str());
        read(terminal)
    }
}
