//! Feeds a paste to a device no faster than the device takes it.
//!
//! A console port seldom has flow control, and a device that is running one line is not reading the next.
//! So a few bytes go at a time, each lot once the last is echoed, and a new line waits for the prompt.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::{Console, Lease};
use crate::Result;
use crate::config::PastePace;
use crate::dialect::State;
use crate::dialect::reader::Timing;

/// Half of a 16550's receive FIFO.
const LOT: usize = 8;
/// The longest escape sequence that one key sends, or that a terminal answers a query with.
const LONGEST_KEY: usize = 32;
/// A key that follows a paste more closely than this is the paste's last piece.
const SAME_PASTE: Duration = Duration::from_millis(5);
/// How long a device that has been echoing may be silent before it is taken not to be busy.
const BUSY: Duration = Duration::from_secs(3);
/// How long a device that has yet to echo gets to do so.
const FIRST_ECHO: Duration = Duration::from_millis(500);
/// The silence that ends an answer which is not the one expected, such as stars for an echo.
const LULL: Duration = Duration::from_millis(50);
/// The silence that shows that text at the cursor is a prompt.
const LEAST_GAP: Duration = Duration::from_millis(5);
/// A device that never stops printing must not hold a paste up for ever.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const LOOK_BACK: usize = 512;

/// Lasts from one piece of a paste to the next.
#[derive(Default)]
pub(crate) struct Pacer {
    /// Whether the device echoes, once that is known.
    echoes: Option<bool>,
    /// The offset of the output when the last line was entered, until the device has dealt with that line.
    entered: Option<u64>,
    /// `None` between lines.
    line: Option<Line>,
    had_prompt: bool,
    last_sent: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Line {
    secret: bool,
}

impl Pacer {
    /// One key goes at once. Anything longer is a paste.
    pub async fn send(&mut self, lease: &Lease, pace: Option<PastePace>, bytes: &[u8]) -> Result<()> {
        let follows_paste = self.last_sent.is_some_and(|at| at.elapsed() < SAME_PASTE);
        if is_one_key(bytes) && !follows_paste {
            *self = Self::default();
            return lease.write(bytes).await;
        }
        let timing = lease.link()?.timing();
        match pace {
            Some(pace) => by_the_clock(lease, pace, timing, bytes).await?,
            None if timing.character.is_zero() => return lease.write(bytes).await,
            None => self.by_echo(lease, timing, bytes).await?,
        }
        self.last_sent = Some(Instant::now());
        Ok(())
    }

    async fn by_echo(&mut self, lease: &Lease, timing: Timing, mut rest: &[u8]) -> Result<()> {
        while !rest.is_empty() {
            // After a line, one byte goes alone: a device that is still busy has room for that.
            let most = if self.await_prompt(&lease.console, timing, rest).await { 1 } else { LOT };
            let lot;
            (lot, rest) = rest.split_at(lot_size(rest, most));
            self.send_lot(lease, timing, lot).await?;
        }
        Ok(())
    }

    /// Returns whether the device may still be at work on the last line.
    async fn await_prompt(&mut self, console: &Console, timing: Timing, next: &[u8]) -> bool {
        let Some(from) = self.entered.take() else { return false };
        let gap = LEAST_GAP.max(timing.character * 4 + timing.latency);
        let prompted = |output: &[u8]| output.contains(&b'\n') && ends_mid_line(output);
        let patience = match self.echoes {
            Some(false) => gap,
            _ if self.had_prompt && next != b"\n" => BUSY,
            _ => LULL.max(gap),
        };
        listen(console, from, |output| if prompted(output) { gap } else { patience }).await;
        self.echoes != Some(false)
    }

    async fn send_lot(&mut self, lease: &Lease, timing: Timing, lot: &[u8]) -> Result<()> {
        let console = &*lease.console;
        let from = console.end();
        let Line { secret } = *self.line.get_or_insert_with(|| {
            self.had_prompt = ends_mid_line(&console.recent(from.saturating_sub(1), 1).1);
            Line { secret: console.look().0.state == State::Secret }
        });
        lease.write(lot).await?;
        let on_the_wire = timing.character * lot.len() as u32;
        if lot.iter().all(is_line_end) {
            (self.entered, self.line) = (Some(from), None);
            return Ok(());
        }
        let mut shown = lot.iter().filter(|byte| byte.is_ascii_graphic() || **byte == b' ');
        let (count, last) = (shown.clone().count(), shown.next_back());
        let Some(last) = last.filter(|_| !secret) else {
            sleep(on_the_wire * 2).await;
            return Ok(());
        };
        let is_echo = |output: &[u8]| output.len() >= count && output.contains(last);
        let lull = LULL + on_the_wire + timing.latency;
        let patience = |output: &[u8]| match self.echoes {
            _ if is_echo(output) => Duration::ZERO,
            Some(false) => on_the_wire * 2,
            Some(true) if !ends_mid_line(output) => BUSY,
            None if output.is_empty() => FIRST_ECHO + lull,
            _ => lull,
        };
        self.echoes = Some(is_echo(&listen(console, from, patience).await));
        Ok(())
    }
}

async fn by_the_clock(lease: &Lease, pace: PastePace, timing: Timing, mut rest: &[u8]) -> Result<()> {
    if pace == PastePace::default() {
        return lease.write(rest).await;
    }
    while !rest.is_empty() {
        let lot;
        (lot, rest) = rest.split_at(lot_size(rest, if pace.char_ms == 0 { usize::MAX } else { 1 }));
        lease.write(lot).await?;
        // A write returns when the kernel has the bytes, and the pause must come after the wire has.
        let pause = pace.char_ms + if lot.iter().all(is_line_end) { pace.line_ms } else { 0 };
        sleep(timing.character * lot.len() as u32 + Duration::from_millis(pause.into())).await;
    }
    Ok(())
}

/// The latest output since `from`, once the line has been silent for as long as `patience` says of it.
async fn listen(console: &Console, from: u64, patience: impl Fn(&[u8]) -> Duration) -> Vec<u8> {
    let (mut changes, limit) = (console.changes(), Instant::now() + LONGEST_WAIT);
    let began = Instant::now();
    loop {
        let (_, output) = console.recent(from.max(console.end().saturating_sub(LOOK_BACK as u64)), LOOK_BACK);
        let silent_since = if output.is_empty() { began } else { console.last_output() };
        let deadline = limit.min(silent_since + patience(&output));
        if deadline <= Instant::now() || timeout_at(deadline, changes.changed()).await.is_err() {
            return output;
        }
    }
}

/// A line's ending goes by itself, after the text has been echoed. CR LF is one ending.
fn lot_size(bytes: &[u8], most: usize) -> usize {
    match bytes {
        [b'\r', b'\n', ..] => 2,
        _ => bytes.iter().take(most).take_while(|byte| !is_line_end(byte)).count().max(1),
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

fn ends_mid_line(output: &[u8]) -> bool {
    output.last().is_some_and(|byte| !is_line_end(byte))
}

fn is_one_key(bytes: &[u8]) -> bool {
    match bytes {
        [0x1b, rest @ ..] => bytes.len() <= LONGEST_KEY && !rest.iter().any(is_line_end),
        // Two quick keys often share a packet, and a character takes up to four bytes.
        _ => bytes.len() <= 4 && !bytes.iter().rev().skip(1).any(is_line_end),
    }
}
