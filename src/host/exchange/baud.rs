//! Finding the rate at which a device talks.

use std::time::Duration;

use tokio::time::Instant;

use super::entry::{CLEAR, CTRL_C};
use super::{Heard, Stop, Wire};
use crate::dialect::reader::Sign;
use crate::host::transport::Control;

/// The commonest first.
const RATES: [u32; 11] =
    [9600, 115_200, 19_200, 38_400, 57_600, 4800, 2400, 1200, 230_400, 921_600, 1_500_000];
const ANSWER_WAIT: Duration = Duration::from_millis(400);
/// An answer is over after this much quiet: more than an adapter holds bytes back, at the slowest rate.
const ANSWER_GAP: Duration = Duration::from_millis(80);
const LONGEST_ANSWER: Duration = Duration::from_secs(1);
/// With no prompt among them, it takes this many characters to rule out chance.
const LEAST_TEXT: usize = 16;

/// Finds the rate at which the device talks and leaves the line at it, or at `current` if none fits.
pub async fn detect_baud(wire: &mut impl Wire, current: u32) -> Result<Option<u32>, Stop> {
    let waiting = !matches!(wire.reader().view().sign, Sign::Nothing | Sign::Prompt);
    if waiting && !wire.reader().looks_garbled() {
        // A question or a login that can be read is proof enough, and must get no keys.
        return Ok(Some(current));
    }
    let found = search(wire, current).await;
    if !matches!(found, Ok(Some(_))) {
        wire.control(Control::Baud(current)).await?;
    }
    found
}

async fn search(wire: &mut impl Wire, current: u32) -> Result<Option<u32>, Stop> {
    let decline = [CLEAR, CTRL_C].concat();
    // What was sent at other rates may have been read as text, so Enter too follows a clearing of the line.
    for keys in [&decline[..], &[&decline[..], b"\r"].concat()] {
        for rate in [current].into_iter().chain(RATES.into_iter().filter(|&rate| rate != current)) {
            match wire.control(Control::Baud(rate)).await {
                Err(Stop::Refused(_)) if rate != current => continue,
                other => other?,
            }
            wire.reader().forget_screen();
            wire.send(keys).await?;
            if answers_legibly(wire).await? {
                return Ok(Some(rate));
            }
        }
    }
    Ok(None)
}

async fn answers_legibly(wire: &mut impl Wire) -> Result<bool, Stop> {
    let started = Instant::now();
    let mut deadline = started + ANSWER_WAIT;
    while Instant::now() < deadline && wire.wait(deadline).await? == Heard::Output {
        let recognised = wire.reader().view().sign != Sign::Nothing;
        deadline = (Instant::now() + if recognised { ANSWER_GAP } else { ANSWER_WAIT })
            .min(started + LONGEST_ANSWER);
    }
    let reader = wire.reader();
    let (legible, noise) = reader.legibility();
    let recognised = reader.view().sign != Sign::Nothing && legible >= 3;
    Ok(noise * 8 <= legible && (recognised || legible >= LEAST_TEXT && reader.lines() > 0))
}
