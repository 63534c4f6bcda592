//! Lines that need no rendering: printable ASCII, then any carriage returns and a line feed.
//!
//! Most of what devices print is such lines, so they are found and passed on many at a time.

/// Whole lines of a console's output.
#[derive(Clone, Copy)]
pub(crate) enum Run<'a> {
    /// One line, as a terminal shows it.
    Line(&'a str),
    /// Plain lines as they were printed, each with its trailing spaces and its ending.
    Plain(&'a str),
}

/// The plain lines that `bytes` start with.
pub(super) fn leading(bytes: &[u8]) -> &str {
    const STEP: usize = 32;
    let fits = |byte: u8, next: u8| {
        (b' '..=b'~').contains(&byte)
            | (byte == b'\n')
            | (byte == b'\r') & ((next == b'\n') | (next == b'\r'))
    };
    let steps =
        bytes.as_chunks::<STEP>().0.iter().zip(bytes.get(1..).unwrap_or_default().as_chunks::<STEP>().0);
    // A fold has no early exit, so it is vectorised.
    let whole = steps.take_while(|(own, next)| (0..STEP).fold(true, |all, n| all & fits(own[n], next[n])));
    let mut fit = STEP * whole.count();
    fit += bytes[fit..].windows(2).take_while(|pair| fits(pair[0], pair[1])).count();
    // The last byte is in no pair, and may be a line feed.
    let end = memchr::memrchr(b'\n', bytes.get(..=fit).unwrap_or_default()).map_or(0, |last| last + 1);
    str::from_utf8(&bytes[..end]).unwrap_or_default()
}

/// The first of some plain lines as a terminal shows it, and the rest of them.
pub(crate) fn split_first(lines: &str) -> (&str, &str) {
    let (first, rest) =
        lines.split_at(memchr::memchr(b'\n', lines.as_bytes()).map_or(lines.len(), |at| at + 1));
    (first.trim_ascii_end(), rest)
}

/// Where the line that holds byte `at` starts.
pub(crate) fn line_start(lines: &str, at: usize) -> usize {
    memchr::memrchr(b'\n', &lines.as_bytes()[..at]).map_or(0, |end| end + 1)
}
