//! The cursor's line on a terminal of unlimited width.
//!
//! A line is complete once the cursor has left it, whether by a line feed or by drawing on another row.

mod controls;

use unicode_width::UnicodeWidthChar;
use vte::Params;

/// The columns after which a line is cut.
pub const MAX_LINE: usize = 1 << 20;
/// How far a cursor move may go past the text, so that a few bytes cannot make a huge line.
const MAX_MOVE: usize = 512;
const MAX_QUERIES: usize = 8;
const MAX_PRINTED: usize = 1 << 16;
/// Fills the second column of a wide character.
const WIDE_TAIL: char = '\0';

/// Something that a device asked its terminal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Query {
    Position,
    Status,
    Identity,
}

/// The end of the cursor's line.
pub(crate) struct CursorLine {
    /// Up to the cursor or the last visible character, whichever is further right.
    pub text: String,
    /// Nothing was left off the front.
    pub whole: bool,
    /// No text lies under or right of the cursor.
    pub at_end: bool,
}

#[derive(Default)]
pub(crate) struct Editor {
    cells: Vec<char>,
    column: usize,
    /// Rows between this line and the cursor.
    drift: i64,
    /// This line's row on the screen, once a cursor move has named it.
    row: Option<i64>,
    saved: (usize, i64),
    /// Where the marker of an answered pager starts.
    marker: Option<usize>,
    inverse: bool,
    ended_by_line_feed: bool,
    /// Lines not yet collected, and whether each still holds a pager's marker.
    pub(super) completed: Vec<(String, bool)>,
    /// The line starts in reverse video.
    pub highlighted: bool,
    /// The last thing done was to erase to the end of the line.
    pub just_erased: bool,
    /// An escape sequence has come since the last carriage return or line feed.
    pub styled: bool,
    pub alternate_screen: bool,
    /// How often text was drawn from the top row, as a full-screen program does.
    pub paints: u32,
    /// Cursor keys are in application mode, as full-screen programs and `less` set them.
    pub application_keys: bool,
    /// Queries with no text after them: the device may be waiting for the answers.
    pub queries: Vec<Query>,
    /// While set, collects every visible character in the order of printing.
    pub printed: Option<String>,
}

impl Editor {
    pub(super) fn is_idle(&self) -> bool {
        self.cells.is_empty()
            && self.column == 0
            && self.printed.is_none()
            && self.marker.is_none()
            && self.drift == 0
            && self.row.is_none()
            && self.queries.is_empty()
            && !self.styled
    }

    pub fn is_mid_line(&self) -> bool {
        self.column > 0
    }

    /// The line was reached by naming its row.
    pub fn is_addressed(&self) -> bool {
        self.row.is_some()
    }

    pub fn text(&self) -> String {
        visible(&self.cells)
    }

    pub fn cursor_line(&self, most: usize) -> CursorLine {
        let inked = self.cells.iter().rposition(|&cell| cell != ' ').map_or(0, |last| last + 1);
        let end = inked.max(self.column.min(self.cells.len()));
        let start = end.saturating_sub(most);
        let text = visible(self.cells.get(start..end).unwrap_or_default());
        CursorLine { text, whole: start == 0, at_end: self.column >= inked }
    }

    /// Takes the line's text away, so that what is printed next stands alone.
    pub fn cut(&mut self) -> String {
        let text = self.cursor_line(MAX_LINE).text;
        self.clear();
        self.column = 0;
        text
    }

    /// Says that the line ends in `marker`, whose pager has been answered. It goes as soon as the device
    /// draws over any of it: not every pager erases all that it wrote.
    pub fn retire(&mut self, marker: &str) {
        let width: usize = marker.trim_end().chars().map(|c| c.width().unwrap_or(0).max(1)).sum();
        let inked = self.cells.iter().rposition(|&cell| cell != ' ').map_or(0, |last| last + 1);
        self.marker = Some(inked.saturating_sub(width));
    }

    /// The pager ignored its answer, if its marker is still there.
    pub fn reinstate_marker(&mut self) {
        self.marker = None;
    }

    pub fn holds_retired_marker(&self) -> bool {
        self.marker.is_some()
    }

    /// Ends the line if its line feed was swallowed.
    pub(super) fn end_control_string(&mut self) {
        if !std::mem::take(&mut self.ended_by_line_feed) {
            self.line_feed();
        }
    }

    fn clear(&mut self) {
        self.cells.clear();
        self.cells.shrink_to(MAX_MOVE);
        self.marker = None;
        self.highlighted = false;
    }

    fn complete(&mut self) {
        self.completed.push((self.text(), self.marker.is_some()));
        self.clear();
    }

    fn line_feed(&mut self) {
        self.complete();
        (self.column, self.drift, self.row) = (0, 0, None);
        self.queries.clear();
    }

    fn leave_line(&mut self) {
        self.drop_marker();
        if self.cells.iter().any(|&cell| cell != ' ') {
            self.complete();
        }
        self.clear();
    }

    /// Makes the cursor's row the current line, before drawing on it.
    fn arrive(&mut self) {
        if self.drift != 0 {
            self.leave_line();
            self.row = self.row.map(|row| row + self.drift);
            self.paints = self.paints.saturating_add(u32::from(self.row == Some(1)));
            self.drift = 0;
        }
    }

    fn drop_marker(&mut self) {
        if let Some(start) = self.marker.take() {
            self.cells.truncate(start);
            self.highlighted = false;
        }
    }

    fn put(&mut self, cell: char) {
        if self.column >= MAX_LINE {
            self.line_feed();
        }
        match self.cells.get_mut(self.column) {
            Some(old) => *old = cell,
            None => {
                self.cells.resize(self.column, ' ');
                self.cells.push(cell);
            }
        }
        self.column += 1;
    }

    fn move_to(&mut self, column: usize) {
        self.column = column.min(self.cells.len().max(MAX_MOVE));
    }

    fn move_left(&mut self, by: usize) {
        self.drop_marker();
        self.column = self.column.saturating_sub(by);
    }

    fn move_to_row(&mut self, row: i64) {
        // Consoles draw on the bottom row, whose number is unknown until they name it.
        let own = *self.row.get_or_insert(if row == 1 { 0 } else { row });
        self.drift = row - own;
    }

    fn blank(&mut self, from: usize, count: usize) {
        self.cells.iter_mut().skip(from).take(count).for_each(|cell| *cell = ' ');
    }

    fn edit(&mut self, action: char, mode: usize) {
        self.arrive();
        self.drop_marker();
        let (at, count) = (self.column.min(self.cells.len()), mode.clamp(1, MAX_MOVE));
        // Shifting costs as much as the text to the right, which no line editor makes this long.
        let shifts = self.cells.len() - at <= 16 * MAX_MOVE && self.cells.len() < MAX_LINE;
        match (action, mode) {
            ('K' | 'J', 0) => self.cells.truncate(at),
            ('K' | 'J', 1) if at < self.cells.len() && at <= 16 * MAX_MOVE => self.blank(0, at + 1),
            ('K', _) | ('J', 1) => self.clear(),
            ('J', _) => self.leave_line(),
            ('X', _) => self.blank(at, count),
            ('P', _) if shifts => drop(self.cells.drain(at..self.cells.len().min(at + count))),
            ('@', _) if shifts => drop(self.cells.splice(at..at, std::iter::repeat_n(' ', count))),
            _ => {}
        }
        self.just_erased = action == 'K';
    }

    fn ask(&mut self, query: Query) {
        if self.queries.len() < MAX_QUERIES {
            self.queries.push(query);
        }
    }

    fn set_private_mode(&mut self, mode: u16, on: bool) {
        match mode {
            1 => self.application_keys = on,
            47 | 1047 | 1049 => {
                self.leave_line();
                (self.alternate_screen, self.column, self.paints) = (on, 0, 0);
            }
            _ => {}
        }
    }

    fn set_style(&mut self, params: &Params) {
        for style in params.iter().filter_map(<[u16]>::first) {
            match style {
                7 => self.inverse = true,
                0 | 27 => self.inverse = false,
                // What follows is a colour's number.
                38 | 48 => break,
                _ => {}
            }
        }
    }
}

fn visible(cells: &[char]) -> String {
    cells.iter().filter(|&&cell| cell != WIDE_TAIL).collect()
}
