//! What each character and control sequence does to the line.

use unicode_width::UnicodeWidthChar;
use vte::{Params, Perform};

use super::{Editor, MAX_LINE, MAX_PRINTED, Query, WIDE_TAIL};

impl Perform for Editor {
    fn print(&mut self, c: char) {
        let Some(width) = c.width() else { return };
        self.arrive();
        if self.column < self.cells.len() {
            self.drop_marker();
        }
        if self.column == 0 {
            self.highlighted = self.inverse;
        }
        if c != ' ' {
            self.queries.clear();
            if let Some(printed) = self.printed.as_mut().filter(|printed| printed.len() < MAX_PRINTED) {
                printed.push(c);
            }
        }
        (self.just_erased, self.ended_by_line_feed) = (false, false);
        self.put(c);
        if width == 2 {
            self.put(WIDE_TAIL);
        }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\n' => self.line_feed(),
            0x0b | 0x0c => self.leave_line(),
            b'\r' => self.column = 0,
            0x08 => self.move_left(1),
            b'\t' => self.column = ((self.column / 8 + 1) * 8).min(MAX_LINE),
            _ => {}
        }
        self.ended_by_line_feed = byte == b'\n';
        self.styled &= !matches!(byte, b'\r' | b'\n');
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _ignore: bool, action: char) {
        self.styled = true;
        let mut numbers = params.iter().filter_map(|param| param.first().copied());
        if intermediates == b"?" && matches!(action, 'h' | 'l') {
            return numbers.for_each(|mode| self.set_private_mode(mode, action == 'h'));
        }
        let first = numbers.next().unwrap_or(0);
        let count = first.max(1);
        match action {
            _ if !intermediates.is_empty() => {}
            'A' => self.drift -= i64::from(count),
            'B' => self.drift += i64::from(count),
            'C' => self.move_to(self.column + usize::from(count)),
            'D' => self.move_left(count.into()),
            'E' => (self.column, self.drift) = (0, self.drift + i64::from(count)),
            'F' => (self.column, self.drift) = (0, self.drift - i64::from(count)),
            'G' | '`' => self.move_to(usize::from(count) - 1),
            'H' | 'f' => {
                self.move_to_row(count.into());
                self.move_to(usize::from(numbers.next().unwrap_or(1).max(1)) - 1);
            }
            'd' => self.move_to_row(count.into()),
            'J' | 'K' | 'P' | 'X' | '@' => self.edit(action, first.into()),
            // Some switches scroll by deleting the top row and inserting one at the bottom.
            'L' | 'M' | 'S' => self.leave_line(),
            'm' => self.set_style(params),
            's' => self.saved = (self.column, self.drift),
            'u' => (self.column, self.drift) = self.saved,
            'n' if first == 6 => self.ask(Query::Position),
            'n' if first == 5 => self.ask(Query::Status),
            'c' if first == 0 => self.ask(Query::Identity),
            _ => {}
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _ignore: bool, byte: u8) {
        match byte {
            _ if !intermediates.is_empty() => {}
            b'E' | b'D' => self.line_feed(),
            b'M' => self.drift -= 1,
            b'7' => self.saved = (self.column, self.drift),
            b'8' => (self.column, self.drift) = self.saved,
            b'Z' => self.ask(Query::Identity),
            b'c' => {
                self.set_private_mode(1049, false);
                (self.application_keys, self.inverse) = (false, false);
            }
            _ => {}
        }
    }
}
