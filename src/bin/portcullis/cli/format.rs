//! Text for people. Whatever came from a device, an agent or a user goes through `visible`.

use portcullis::ops::ConsoleInfo;
use portcullis::text::{visible, word};
use unicode_width::UnicodeWidthStr;

/// Columns lined up under `heads`, or `empty` if there are no rows.
pub fn table<const N: usize>(
    heads: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    empty: &str,
) -> String {
    let mut lines = vec![heads.map(str::to_owned)];
    lines.extend(rows.into_iter().map(|row| row.map(|cell| visible(&cell).into_owned())));
    if lines.len() == 1 {
        return empty.into();
    }
    let mut widths = [0; N];
    for line in &lines {
        widths.iter_mut().zip(line).for_each(|(width, cell)| *width = cell.width().max(*width));
    }
    let padded = |(cell, width): (&String, usize)| format!("{cell}{}", " ".repeat(width - cell.width() + 2));
    lines
        .iter()
        .map(|line| line.iter().zip(widths).map(padded).collect::<String>().trim_end().to_owned() + "\n")
        .collect()
}

/// Lines of console text. Only their line breaks and tabs act on the terminal.
pub fn lines(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(visible).collect::<Vec<_>>().join("\t") + "\n";
    text.lines().map(line).collect()
}

pub fn span(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds} s"),
        60..7200 => format!("{} min", seconds.div_ceil(60)),
        _ => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
    }
}

/// An RFC 3339 time in the box's own zone, to the second.
pub fn local_time(time: &str) -> String {
    time.parse().map_or_else(|_| time.into(), |time: jiff::Timestamp| local_time_ms(time.as_millisecond()))
}

pub fn local_time_ms(ms: i64) -> String {
    let local =
        jiff::Timestamp::from_millisecond(ms).map(|time| jiff::tz::TimeZone::system().to_datetime(time));
    local.map(|time| format!("{} {:.0}", time.date(), time.time())).unwrap_or_default()
}

pub fn state(console: &ConsoleInfo) -> String {
    match (console.rebooting, console.mode) {
        (Some(true), _) => "rebooting".into(),
        (_, Some(mode)) => format!("{} ({})", word(&console.state), word(&mode)),
        (_, None) => word(&console.state),
    }
}
