//! Sending and waiting, which every step of an exchange is made of.

use std::time::Duration;

use parking_lot::MutexGuard;
use tokio::time::Instant;

use super::{End, Errand, Stop, Wire};
use crate::dialect::reader::{Reader, Said, Sign, View};

/// A step goes on, or ends the exchange.
pub(super) type Step<T> = Result<T, End>;

/// Lines held back as a possible prompt are handed over after this much quiet.
const HOLD: Duration = Duration::from_millis(200);
/// A timer that fires later than this was held up by load, and not by its own coarseness.
const OVERSLEPT: Duration = Duration::from_millis(3);
/// Log lines that never pause delay the end by no more than this.
const LOG_STORM: Duration = Duration::from_millis(500);
/// A complaint is short, and after a command that only prints it comes first.
const LONGEST_COMPLAINT: usize = 40;
const LATEST_COMPLAINT: usize = 4;
const MAX_KEPT: usize = 16;

/// Where output goes.
pub(super) enum Sink {
    /// It belongs to a step of the box's own.
    Discard,
    Keep(Vec<String>),
    Output,
}

pub(super) struct Session<'a, W: Wire> {
    pub wire: &'a mut W,
    pub errand: &'a Errand,
    pub sink: Sink,
    pub entered: bool,
    pub for_person: bool,
    /// The command with which the box raised its privilege in this exchange.
    pub enabled_by: Option<String>,
    /// Prompts that the box has left by its own change of account. A clearance for one holds after it.
    pub left: Vec<String>,
    pub give_up: Instant,
    /// Output has matched `Errand::expect`, and is followed only until then.
    pub expected: Option<Instant>,
    last_sent: Option<Instant>,
    visible_lines: usize,
    /// The first line that reads as a complaint, and how many came before it.
    error: Option<(usize, String)>,
}

/// `duration` after `start`, however large a limit was configured.
pub(super) fn after(start: Instant, duration: Duration) -> Instant {
    start + duration.min(Duration::from_secs(365 * 86_400))
}

impl<'a, W: Wire> Session<'a, W> {
    pub fn new(wire: &'a mut W, errand: &'a Errand) -> Self {
        let now = Instant::now();
        wire.reader().attend(now);
        Self {
            wire,
            errand,
            sink: Sink::Discard,
            entered: false,
            for_person: false,
            enabled_by: None,
            left: Vec::new(),
            give_up: after(now, errand.max_time),
            expected: None,
            last_sent: None,
            visible_lines: 0,
            error: None,
        }
    }

    pub fn reader(&self) -> MutexGuard<'_, Reader> {
        self.wire.reader()
    }

    pub fn is_cleared(&self) -> bool {
        let (mut sighting, platform) = {
            let reader = self.reader();
            (reader.sighting(Instant::now()), reader.platform())
        };
        let at_prompt = sighting.state == crate::dialect::State::Prompt;
        self.wire.cleared_for(&sighting, &platform)
            || at_prompt
                && self.left.iter().any(|identity| {
                    sighting.identity = Some(identity.clone());
                    self.wire.cleared_for(&sighting, &platform)
                })
    }

    pub fn encode(&self, text: &str) -> Step<Vec<u8>> {
        let encoding = self.reader().encoding();
        let (bytes, used, unmappable) = encoding.encode(text);
        // Some characters are encoded as others: Shift_JIS sends a backslash for a yen sign.
        if unmappable || used.decode_without_bom_handling(&bytes).0 != text {
            return Err(End::Failed(format!(
                "The text has a character that this console's encoding, {}, cannot express, so it was not sent: \
                 leave the character out, or set `encoding` for the host.",
                encoding.name()
            )));
        }
        Ok(bytes.into_owned())
    }

    pub fn stopped(&mut self, why: Stop) -> End {
        if self.entered {
            self.finish(&View::default());
        }
        End::Stopped { why, entered: self.entered }
    }

    pub async fn send(&mut self, bytes: &[u8]) -> Step<()> {
        self.reader().sent();
        let sent = self.wire.send(bytes).await;
        self.mark_sent();
        sent.map_err(|why| self.stopped(why))
    }

    pub fn mark_sent(&mut self) {
        self.last_sent = Some(Instant::now());
    }

    /// When a byte last went either way.
    pub fn last_activity(&self) -> Option<Instant> {
        self.reader().last_heard().max(self.last_sent)
    }

    pub async fn wait(&mut self, deadline: Instant) -> Step<()> {
        let heard = self.wire.wait(deadline).await;
        self.reader().catch_up();
        self.hand_over();
        heard.map(drop).map_err(|why| self.stopped(why))
    }

    /// Waits for at most `limit`, and says whether `happened` came true.
    pub async fn wait_for(
        &mut self,
        limit: Duration,
        happened: impl Fn(&Reader) -> bool + Send,
    ) -> Step<bool> {
        let deadline = after(Instant::now(), limit);
        loop {
            let over = Instant::now() >= deadline;
            if happened(&self.reader()) {
                return Ok(true);
            }
            if over {
                return Ok(false);
            }
            self.wait(deadline).await?;
        }
    }

    /// Waits until the device waits at something. Gives `None` after `silence`, or after `limit` in all.
    pub async fn settle(&mut self, silence: Duration, limit: Duration) -> Step<Option<View>> {
        let limit = after(Instant::now(), limit).min(self.give_up);
        let mut standing: Option<(u64, String, Instant)> = None;
        let (mut watched, mut rechecked) = (false, false);
        loop {
            // The time is taken first, so that a verdict never rests on a look from before it.
            let now = Instant::now();
            let (view, active, gap, lines, asks, holds) = {
                let mut reader = self.reader();
                reader.catch_up();
                let active = reader.last_heard().max(self.last_sent);
                (
                    reader.view(),
                    active,
                    reader.gap(),
                    reader.lines(),
                    reader.has_queries(),
                    reader.holds_output(),
                )
            };
            let quiet_for = |duration| active.map_or(now, |active| after(active, duration));
            self.hand_over();
            self.watch_for_expected(now, &view, gap);
            let mut deadline = quiet_for(silence).min(limit).min(self.expected.unwrap_or(limit));
            if view.sign != Sign::Nothing {
                standing.take_if(|(count, text, _)| *count != lines || *text != view.text);
                let since = standing.get_or_insert_with(|| (lines, view.text.clone(), now)).2;
                let stormed = view.is_behind_logs() && now >= since + view.patience + LOG_STORM;
                if watched && !rechecked && now > quiet_for(view.patience) + OVERSLEPT {
                    // This process was held up, so the quiet may be its own: bytes could be waiting unread.
                    rechecked = true;
                    self.wait(now + gap).await?;
                    continue;
                }
                if now >= quiet_for(view.patience) || stormed {
                    return Ok(Some(view));
                }
                // A short limit on silence does not cut short the proof of something that is on show.
                let proof = quiet_for(view.patience);
                let worth_waiting = view.patience <= Duration::from_secs(3);
                deadline = if worth_waiting {
                    proof.min(limit).min(self.expected.unwrap_or(limit))
                } else {
                    deadline.min(proof)
                };
            }
            if asks && matches!(view.sign, Sign::Nothing | Sign::Program) {
                if now >= quiet_for(gap) {
                    self.answer_queries().await?;
                    continue;
                }
                deadline = quiet_for(gap).min(limit);
            }
            if now >= deadline {
                return Ok(None);
            }
            if holds && view.sign == Sign::Nothing {
                if now >= quiet_for(HOLD) {
                    self.reader().release_held();
                    self.hand_over();
                } else {
                    deadline = deadline.min(quiet_for(HOLD));
                }
            }
            (watched, rechecked) = (true, false);
            self.wait(deadline).await?;
        }
    }

    pub async fn answer_queries(&mut self) -> Step<()> {
        let answers = self.reader().take_answers();
        if answers.is_empty() { Ok(()) } else { self.send(answers.as_bytes()).await }
    }

    fn watch_for_expected(&mut self, now: Instant, view: &View, gap: Duration) {
        if matches!(self.sink, Sink::Output)
            && self.meets_expectation(|| self.reader().unreleased().collect())
        {
            self.expected = Some(now + gap * 2 + view.patience.min(HOLD));
        }
    }

    /// Whether the next `lines` of output are the first to match `Errand::expect`.
    fn meets_expectation(&self, lines: impl FnOnce() -> Vec<String>) -> bool {
        let expect = self.errand.expect.as_ref().filter(|_| self.expected.is_none());
        expect.is_some_and(|expect| self.wire.shown(lines()).iter().any(|line| expect.is_match(line)))
    }

    /// The output ends at `view`.
    pub fn finish(&mut self, view: &View) {
        self.reader().finish(view, Instant::now());
        self.hand_over();
    }

    fn hand_over(&mut self) {
        let said = self.reader().take_said();
        for said in said {
            match (said, &mut self.sink) {
                (Said::Log(line), _) => self.wire.log_line(&line),
                (Said::Output(line), Sink::Output) => self.output(&line),
                (Said::Output(line), Sink::Keep(kept)) if kept.len() < MAX_KEPT && !line.is_empty() => {
                    kept.push(line)
                }
                (Said::Output(_), _) => {}
            }
        }
    }

    fn output(&mut self, line: &str) {
        if line.is_empty() && self.visible_lines == 0 {
            return;
        }
        if self.error.is_none() && self.visible_lines < LONGEST_COMPLAINT && self.reader().is_error(line) {
            self.error =
                self.wire.shown([line.into()]).pop().map(|line| (self.visible_lines, line.trim().into()));
        }
        if self.meets_expectation(|| vec![line.into()]) {
            let gap = self.reader().gap();
            self.expected = Some(Instant::now() + gap * 2);
        }
        self.visible_lines += usize::from(!line.is_empty());
        self.wire.output(line);
    }

    /// The line with which the device turned the command down.
    pub fn complaint(&mut self, prints_only: bool) -> Option<String> {
        let (position, line) = self.error.take()?;
        let (latest, longest) = if prints_only {
            (LATEST_COMPLAINT, 2 * LATEST_COMPLAINT)
        } else {
            (LONGEST_COMPLAINT, LONGEST_COMPLAINT)
        };
        (position < latest && self.visible_lines <= longest).then_some(line)
    }
}

impl<W: Wire> Drop for Session<'_, W> {
    fn drop(&mut self) {
        self.hand_over();
        self.reader().leave();
    }
}
