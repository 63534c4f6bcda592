//! What the display says, as text and then as pixels. It does no I/O.

#[cfg(test)]
mod tests;

use embedded_graphics::mono_font::MonoTextStyle;
use embedded_graphics::mono_font::ascii::FONT_6X9;
use embedded_graphics::pixelcolor::BinaryColor;
use embedded_graphics::prelude::{DrawTarget, Drawable, Point, Size};
use embedded_graphics::primitives::Rectangle;
use embedded_graphics::text::{Baseline, Text};

use super::Frame;

const COLUMNS: usize = 21;
/// Between the title and the foot.
const ROWS: usize = 5;
const ROW_HEIGHT: u32 = 9;

type Line = heapless::String<COLUMNS>;

/// Paragraphs, broken into lines and pages with nothing left out.
#[derive(Debug, Default)]
pub struct Pages(Vec<Line>);

impl Pages {
    pub fn new(paragraphs: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(paragraphs.into_iter().flat_map(|paragraph| wrap(&drawable(paragraph.as_ref()))).collect())
    }

    pub fn count(&self) -> usize {
        self.0.len().div_ceil(ROWS).max(1)
    }

    fn lines(&self, page: usize) -> &[Line] {
        self.0.chunks(ROWS).nth(page).unwrap_or_default()
    }
}

pub struct Screen<'a> {
    pub title: &'a str,
    pub pages: &'a Pages,
    pub page: usize,
    /// What the button does now.
    pub foot: &'a str,
    /// Lights the foot up as a bar, which means that a press approves.
    pub armed: bool,
}

impl Screen<'_> {
    /// `drift` counts up over time, and moves the picture about by a pixel or two against burn-in.
    pub fn render(&self, drift: u32) -> Frame {
        let mut frame = Frame::DARK;
        let count = self.pages.count();
        let place = if count > 1 { format!(" {}/{count}", self.page + 1) } else { String::new() };
        let room = COLUMNS.saturating_sub(place.len());
        let title = format!("{:room$.room$}{place}", drawable(self.title));
        let mut draw = |row: usize, text: &str, as_bar: bool| {
            let top = row as i32 * ROW_HEIGHT as i32 + i32::from(row > 0);
            let bar = Rectangle::new(Point::new(0, top), Size::new(Frame::WIDTH, ROW_HEIGHT));
            let Ok(()) = frame.fill_solid(&bar, as_bar.into());
            let style = MonoTextStyle::new(&FONT_6X9, BinaryColor::from(!as_bar));
            let Ok(_) = Text::with_baseline(text, Point::new((drift % 3) as i32, top), style, Baseline::Top)
                .draw(&mut frame);
        };
        draw(0, &title, true);
        self.pages.lines(self.page).iter().zip(1..).for_each(|(line, row)| draw(row, line, false));
        draw(ROWS + 1, &format!("{:>COLUMNS$}", self.foot), self.armed);
        // No text can draw this rule, so the foot is never mistaken for part of a command.
        let rule = Rectangle::new(
            Point::new(0, (ROWS as i32 + 1) * ROW_HEIGHT as i32 + 1),
            Size::new(Frame::WIDTH, 1),
        );
        let Ok(()) = frame.fill_solid(&rule, BinaryColor::from(!self.foot.is_empty()));
        frame
    }
}

/// The font has only ASCII. Any other character is spelled out, so that no two commands look alike.
fn drawable(text: &str) -> String {
    let spelled =
        |c: char| if matches!(c, ' '..='~') { c.to_string() } else { format!("<U+{:04X}>", u32::from(c)) };
    text.chars().map(spelled).collect()
}

/// Breaks after a space where it can. So a line that ends short ends in a space, and a full one does not.
fn wrap(mut ascii: &str) -> Vec<Line> {
    let mut lines = Vec::new();
    while !ascii.is_empty() {
        let full = ascii.get(..COLUMNS).filter(|_| ascii.len() > COLUMNS);
        let length = full
            .map_or(ascii.len(), |full| full.rfind(' ').filter(|at| *at > 2).map_or(COLUMNS, |at| at + 1));
        let (line, rest) = ascii.split_at(length);
        lines.extend(Line::try_from(line));
        ascii = rest;
    }
    lines
}
