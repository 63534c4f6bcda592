//! Line editing with Emacs keys, as IOS, U-Boot and BusyBox all have it.

use std::collections::VecDeque;

use super::text::Screen;

pub(super) const ENTER: u8 = b'\r';
pub(super) const CTRL_C: u8 = 0x03;
pub(super) const CTRL_Z: u8 = 0x1a;
/// Keys past this many on one line ring the bell.
const MAX_LINE: usize = 4096;
const HISTORY: usize = 20;

/// Makes one key of each way to send Enter, and control keys of the arrows.
#[derive(Debug, Default)]
pub(super) struct Keys {
    after_return: bool,
    in_escape: bool,
}

impl Keys {
    pub fn decode(&mut self, byte: u8) -> Option<u8> {
        let after_return = std::mem::replace(&mut self.after_return, byte == b'\r');
        let in_escape = std::mem::replace(&mut self.in_escape, byte == 0x1b);
        match byte {
            0 | 0x1b => None,
            b'\n' => (!after_return).then_some(ENTER),
            b'[' | b'O' | b'0'..=b'?' if in_escape => {
                self.in_escape = true;
                None
            }
            b' '.. if in_escape => {
                let control = b"ABCDHF".iter().position(|last| *last == byte)?;
                Some(b"PNFBAE"[control] & 0x1f)
            }
            _ => Some(byte),
        }
    }
}

/// The line being typed. It holds only printable ASCII.
#[derive(Debug, Default)]
pub(super) struct Editor {
    line: String,
    cursor: usize,
    history: VecDeque<String>,
    /// How many lines back in the history the line came from.
    recalled: usize,
}

impl Editor {
    pub fn line(&self) -> &str {
        &self.line
    }

    pub fn history(&self) -> impl Iterator<Item = &String> {
        self.history.iter().rev()
    }

    /// Applies and echoes a key. Enter gives the line.
    pub fn key(&mut self, key: u8, screen: &mut Screen) -> Option<String> {
        let (cursor, end) = (self.cursor, self.line.len());
        let left = cursor.saturating_sub(1);
        match (key, key ^ 0x40) {
            (ENTER, _) => {
                screen.print("\n");
                let line = self.clear();
                if !line.trim().is_empty() {
                    self.history.push_front(line.clone());
                    self.history.truncate(HISTORY);
                }
                return Some(line);
            }
            (b' '..=b'~', _) if end == MAX_LINE => screen.print("\x07"),
            (b' '..=b'~', _) => self.splice(cursor, cursor, &char::from(key).to_string(), screen),
            (_, b'H' | b'?') => self.splice(left, cursor, "", screen),
            (_, b'D') => self.splice(cursor, end.min(cursor + 1), "", screen),
            (_, b'U' | b'X') => self.splice(0, cursor, "", screen),
            (_, b'K') => self.splice(cursor, end, "", screen),
            (_, b'W') => {
                let word = self.line[..cursor].trim_end().rfind(' ').map_or(0, |space| space + 1);
                self.splice(word, cursor, "", screen);
            }
            (_, b'A') => self.go(0, screen),
            (_, b'E') => self.go(end, screen),
            (_, b'B') => self.go(left, screen),
            (_, b'F') => self.go(end.min(cursor + 1), screen),
            (_, b'P') => self.recall(self.history.len().min(self.recalled + 1), screen),
            (_, b'N') => self.recall(self.recalled.saturating_sub(1), screen),
            _ => {}
        }
        None
    }

    /// Gives up the line without echoing anything.
    pub fn clear(&mut self) -> String {
        (self.cursor, self.recalled) = (0, 0);
        std::mem::take(&mut self.line)
    }

    /// Prints the line again, after a fresh prompt.
    pub fn redraw(&self, screen: &mut Screen) {
        screen.print(&self.line);
        screen.print(&"\x08".repeat(self.line.len() - self.cursor));
    }

    fn recall(&mut self, back: usize, screen: &mut Screen) {
        self.recalled = back;
        let line = back.checked_sub(1).and_then(|index| self.history.get(index)).cloned().unwrap_or_default();
        self.splice(0, self.line.len(), &line, screen);
    }

    fn go(&mut self, to: usize, screen: &mut Screen) {
        match self.line.get(self.cursor..to) {
            Some(passed) => screen.print(passed),
            None => screen.print(&"\x08".repeat(self.cursor - to)),
        }
        self.cursor = to;
    }

    fn splice(&mut self, from: usize, to: usize, text: &str, screen: &mut Screen) {
        self.go(from, screen);
        self.line.replace_range(from..to, text);
        self.cursor = from + text.len();
        let blanks = (to - from).saturating_sub(text.len());
        screen.print(&self.line[from..]);
        screen.print(&" ".repeat(blanks));
        screen.print(&"\x08".repeat(self.line.len() - self.cursor + blanks));
    }
}
