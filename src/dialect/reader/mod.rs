//! Follows one console's output, and says what state it is in.
//!
//! `flow` sorts completed lines, `view` reads the line that the device waits at, and `prompts` keeps what
//! has been learned. An exchange tells the reader what it sends, through the methods in `steps`.

mod echo;
mod facts;
mod flow;
mod lexicon;
mod pace;
mod prompts;
mod refusals;
mod report;
mod signs;
mod steps;
mod task;
#[cfg(test)]
mod tests;
mod view;

use std::sync::Arc;
use std::time::Duration;

use encoding_rs::Encoding;
use tokio::time::Instant;

use super::{Profile, Profiles};
use crate::terminal::{Screen, Transcript};
pub(crate) use echo::Echo;
pub use facts::ConsoleFacts;
pub(crate) use flow::Said;
use flow::{Flow, Phase};
use lexicon::Lexicon;
use pace::Pace;
pub use pace::Timing;
use prompts::Prompts;
pub(crate) use refusals::Refusals;
pub(crate) use steps::Memory;
pub(crate) use view::{Sign, View};

/// Output this long after a command's end is not that command's.
const LATEST_OUTPUT: Duration = Duration::from_secs(30);
/// How many reads may wait for an exchange before they are rendered without it.
const MAX_BACKLOG: usize = 32;
/// How much recent output is judged for signs of a wrong baud rate.
const SAMPLE: usize = 256;

#[derive(Clone)]
pub struct Settings {
    pub profiles: Arc<Profiles>,
    /// `None` is `auto`.
    pub profile: Option<Arc<Profile>>,
    /// `None` leaves it to the profile.
    pub encoding: Option<&'static Encoding>,
}

/// Output that went on after its command was reported as ended.
#[derive(Debug, Default)]
pub struct LateOutput {
    pub lines: Vec<String>,
}

pub struct Reader {
    settings: Settings,
    lexicon: Arc<Lexicon>,
    transcript: Transcript,
    screen: Screen,
    flow: Flow,
    prompts: Prompts,
    pace: Pace,
    /// An exchange has accepted the view, and nothing has arrived since.
    settled: bool,
    backlog: Vec<(Vec<u8>, Instant)>,
    sample: Vec<u8>,
    late: Option<LateOutput>,
    pub(crate) memory: Memory,
}

impl Reader {
    pub fn new(settings: Settings) -> Self {
        let of_profile = settings.profile.as_ref().and_then(|profile| profile.console.encoding);
        let encoding = settings.encoding.or(of_profile.map(|label| label.0)).unwrap_or(encoding_rs::UTF_8);
        Self {
            lexicon: Lexicon::shared(&settings),
            settings,
            transcript: Transcript::new(encoding),
            screen: Screen::new(encoding),
            flow: Flow::default(),
            prompts: Prompts::default(),
            pace: Pace::default(),
            settled: false,
            backlog: Vec::new(),
            sample: Vec::new(),
            late: None,
            memory: Memory::default(),
        }
    }

    /// Takes in device output, the last of which arrived at `at`. Outside an exchange, output is fed only
    /// when someone asks, so one call may cover hours.
    pub fn feed(&mut self, bytes: &[u8], at: Instant) {
        if bytes.is_empty() {
            return;
        }
        if self.flow.said.is_none() {
            self.learn_standing(at);
            return self.render(bytes, at);
        }
        self.backlog.push((bytes.to_vec(), at));
        if self.backlog.len() >= MAX_BACKLOG {
            self.catch_up();
        }
    }

    /// Renders what has arrived during an exchange. It waits for this call, so that what the exchange has
    /// just seen still stands when it acts on it, though another task does the feeding.
    pub(crate) fn catch_up(&mut self) {
        for (bytes, at) in std::mem::take(&mut self.backlog) {
            self.render(&bytes, at);
        }
    }

    fn render(&mut self, bytes: &[u8], at: Instant) {
        self.flow.afterword.take_if(|afterword| at > afterword.ended + LATEST_OUTPUT);
        if let Some(afterword) = &mut self.flow.afterword {
            afterword.pause.get_or_insert(at.saturating_duration_since(afterword.ended));
        }
        self.settled = false;
        let live = !matches!(self.flow.phase, Phase::Watching);
        self.screen.feed(bytes);
        self.sample.extend_from_slice(bytes.get(bytes.len().saturating_sub(SAMPLE)..).unwrap_or(bytes));
        self.sample.drain(..self.sample.len().saturating_sub(SAMPLE));
        let Self { transcript, flow, lexicon, prompts, .. } = self;
        transcript.feed_lines(bytes, |line, _| flow.take(line, lexicon, prompts));
        self.pace.heard(at, live, self.transcript.editor.is_mid_line());
        self.collect_late_output();
    }

    /// Output was skipped: what is fed next does not follow on from what came before.
    pub fn skip(&mut self) {
        self.catch_up();
        self.transcript = Transcript::new(self.encoding());
        self.flow.above = None;
        self.flow.afterword = None;
        self.settled = false;
        self.memory.lost_output = true;
        self.memory.line_is_empty = false;
    }

    /// The line was closed and opened again, or the daemon has started and fed the recording's tail. The
    /// screen stands, questions and pagers included, but a prompt on it must be seen afresh before use.
    pub fn interrupted(&mut self) {
        self.catch_up();
        let view = self.view();
        if view.sign == Sign::Prompt {
            self.learn(&view.text);
            self.memory.unsent = view.typed.chars().count();
            self.transcript.editor.cut();
            self.flow.above = None;
        }
        if matches!(view.sign, Sign::Prompt | Sign::Nothing) {
            self.flow.task = None;
            self.pace.last_heard = None;
        }
        self.touched();
        self.flow.touched = false;
    }

    /// Another session has begun (a new SSH connection, a power cycle): nothing on the screen stands.
    pub fn reset(&mut self) {
        self.forget_screen();
        self.memory.just_started = true;
    }

    pub(crate) fn forget_screen(&mut self) {
        self.catch_up();
        self.transcript = Transcript::new(self.encoding());
        self.screen.clear();
        self.flow = Flow::with(self.flow.said.take());
        self.pace.last_heard = None;
        self.settled = false;
        self.sample.clear();
        self.memory = Memory { refusals: std::mem::take(&mut self.memory.refusals), ..Memory::default() };
    }

    /// A person has typed, or an exchange was cut short: the line may hold unsent text.
    pub fn touched(&mut self) {
        self.flow.touched = true;
        self.flow.afterword = None;
        self.memory.line_is_empty = false;
        self.memory.own_login = None;
        self.transcript.editor.queries.clear();
        let view = self.view();
        if view.sign == Sign::Prompt && (view.known || self.flow.task.is_none()) {
            self.learn(&view.text);
        }
    }

    pub fn set_timing(&mut self, timing: Timing) {
        self.pace.timing = timing;
    }

    pub fn resize(&mut self, columns: u16, rows: u16) {
        self.screen.resize(columns, rows);
    }

    pub fn encoding(&self) -> &'static Encoding {
        self.transcript.encoding()
    }

    /// The screen as plain text, with wrapped rows joined and trailing blank rows left off.
    pub fn screen(&self) -> String {
        self.screen.text()
    }

    /// Recent output looks like a line at the wrong baud rate.
    pub fn looks_garbled(&self) -> bool {
        self.is_noisy() && self.view().sign == Sign::Nothing
    }

    fn is_noisy(&self) -> bool {
        let (legible, noise) = self.legibility();
        noise >= 4 && noise * 2 >= legible
    }

    pub fn take_late_output(&mut self) -> Option<LateOutput> {
        self.late.take()
    }

    /// How many characters of the recent output are text, and how many are noise.
    pub(crate) fn legibility(&self) -> (usize, usize) {
        let (text, _) = self.encoding().decode_without_bom_handling(&self.sample);
        // Terminal padding is NUL, but so is all that a slower sender's bytes turn into.
        let padded = text.contains('\n');
        let counted = || text.chars().filter(|&c| c != '\0' || !padded);
        let is_noise = |&c: &char| c == '\u{fffd}' || c.is_control() && !"\r\n\t\x07\x08\x1b".contains(c);
        let noise = counted().filter(is_noise).count();
        (counted().count() - noise, noise)
    }

    /// Learns from what the device was left waiting at, before more output replaces it.
    fn learn_standing(&mut self, now: Instant) {
        let view = self.view();
        if self.quiet(now).is_none_or(|quiet| quiet >= view.patience) {
            self.note_view(&view);
        }
    }

    fn note_view(&mut self, view: &View) {
        match view.sign {
            Sign::Prompt => self.learn(&view.text),
            Sign::Login | Sign::Greeting if self.expects_login() => {
                (self.flow.in_session, self.flow.rebooting, self.flow.task) = (false, false, None);
                self.memory.own_login = None;
            }
            _ => {}
        }
    }

    fn learn(&mut self, prompt: &str) {
        let unprovoked = self.flow.task.take().is_some_and(|task| task.leaves_numbers_alone());
        self.flow.note_prompt(prompt);
        if !self.flow.in_session {
            self.memory.own_login = None;
        }
        (self.flow.in_session, self.flow.rebooting) = (true, false);
        self.transcript.editor.paints = 0;
        self.prompts.learn(&self.lexicon, &self.settings, prompt, unprovoked);
        self.prompts.styled = self.transcript.editor.styled;
        let of_profile = self.prompts.encoding();
        let encoding =
            self.settings.encoding.or(of_profile.map(|label| label.0)).unwrap_or(encoding_rs::UTF_8);
        if encoding != self.encoding() {
            self.transcript.set_encoding(encoding);
            self.screen.set_encoding(encoding);
        }
    }

    /// Lines after a command's end were its output if the device then waits again, unasked.
    fn collect_late_output(&mut self) {
        let visible = |line: &&String| {
            !line.is_empty() && self.prompts.find(&self.lexicon, line.trim_end_matches("^C")).is_none()
        };
        if !self
            .flow
            .afterword
            .as_ref()
            .is_some_and(|afterword| afterword.lines.iter().any(|line| visible(&line)))
        {
            return;
        }
        let view = self.view();
        let waits = view.known && view.typed.is_empty() || matches!(view.sign, Sign::Pager | Sign::Question);
        if let Some(mut afterword) = self.flow.afterword.take_if(|_| waits) {
            self.pace.widen(afterword.pause.unwrap_or_default());
            while afterword.lines.pop_if(|line| line.is_empty()).is_some() {}
            self.late = Some(LateOutput { lines: afterword.lines });
        }
    }
}
