//! Following output to its end, through pagers.

use std::time::Duration;

use super::session::{Session, Sink, Step};
use super::{End, Wire};
use crate::dialect::reader::{Sign, View};

/// A pager that comes back this often with nothing new is at its end.
const MOST_EMPTY_PAGES: u32 = 8;
const EXIT_STATUS_WAIT: Duration = Duration::from_secs(2);
/// Keys that start nothing are followed through this much silence, and for this long at most.
const KEYS_SILENCE: Duration = Duration::from_secs(2);
const KEYS_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Until {
    /// Something was started, and silence is not its end.
    Ended,
    /// Keys were pressed that may have started nothing. A pager is left to whoever pressed them.
    Quiet,
}

impl<W: Wire> Session<'_, W> {
    /// Waits until the device waits at anything but a pager, which is paged through.
    pub(super) async fn page_through(&mut self, silence: Duration, limit: Duration) -> Step<Option<View>> {
        let (mut lines, mut empty_pages) = (0, 0);
        loop {
            let view = self.settle(silence, limit).await?;
            let Some(pager) = view.as_ref().filter(|view| matches!(view.sign, Sign::Pager | Sign::LastPage))
            else {
                return Ok(view);
            };
            let before = std::mem::replace(&mut lines, self.reader().lines());
            empty_pages = if lines == before { empty_pages + 1 } else { 0 };
            if empty_pages > MOST_EMPTY_PAGES || self.expected.is_some() {
                return Ok(view);
            }
            self.reader().turn_page(pager);
            let quit = pager.sign == Sign::LastPage || empty_pages == MOST_EMPTY_PAGES;
            self.send(if quit { b"q" } else { b" " }).await?;
        }
    }

    pub(super) async fn follow(&mut self, until: Until) -> Step<End> {
        let view = match until {
            Until::Ended => self.page_through(self.errand.idle_timeout, Duration::MAX).await?,
            Until::Quiet => self.settle(KEYS_SILENCE, KEYS_LIMIT).await?,
        };
        let view = view.unwrap_or_default();
        let (logged_out, lost) = {
            let reader = self.reader();
            (reader.is_logged_out(), reader.memory.lost_output)
        };
        self.finish(&view);
        Ok(match view.sign {
            _ if lost => End::Unknown("Output came faster than it could be read, and part is missing here: read it with search_log.".into()),
            Sign::Prompt => End::Done,
            Sign::Login | Sign::Greeting if logged_out => End::Done,
            Sign::Nothing if until == Until::Quiet || self.expected.is_some() => End::Done,
            Sign::Nothing => End::Unknown(self.why_given_up()),
            _ => End::NeedsInput,
        })
    }

    fn why_given_up(&self) -> String {
        let (what, limit) = if tokio::time::Instant::now() >= self.give_up {
            ("had not returned to its prompt after", self.errand.max_time)
        } else {
            ("showed no prompt, and then printed nothing for", self.errand.idle_timeout)
        };
        format!(
            "The device {what} {} s, so the command may still be running: watch it with read_console, or stop it \
             with send_keys [\"Ctrl+C\"].",
            limit.as_secs_f32()
        )
    }

    /// Asks a shell how `command` ended. A device that does not say is not asked again.
    pub(super) async fn exit_status(&mut self, prompt: &View, command: &str) -> Step<Option<i32>> {
        let (probe, device) = {
            let reader = self.reader();
            let device = Some(reader.device_name());
            (reader.exit_status_command(command).filter(|_| reader.memory.no_exit_status != device), device)
        };
        let Some(probe) = probe else { return Ok(None) };
        self.sink = Sink::Keep(Vec::new());
        let lines = self.reader().lines();
        self.enter_own(prompt, &probe).await?;
        // The answer is one line, so the prompt after it needs no quiet to prove it.
        let prompt = prompt.text.as_str();
        let answered = self.wait_for(EXIT_STATUS_WAIT, |reader| {
            let view = reader.view();
            reader.lines() > lines && view.is_known_prompt() && view.text.len() >= prompt.len()
        });
        let view = if answered.await? {
            Some(self.reader().view())
        } else {
            self.settle(Duration::ZERO, EXIT_STATUS_WAIT).await?
        };
        let Some(view) = view else {
            let mut reader = self.reader();
            reader.memory.no_exit_status = device;
            reader.doubt_prompt();
            return Ok(None);
        };
        self.finish(&view);
        let status = match std::mem::replace(&mut self.sink, Sink::Discard) {
            Sink::Keep(lines) => lines.iter().filter_map(|line| line.trim().parse().ok()).next_back(),
            Sink::Discard | Sink::Output => None,
        };
        self.reader().memory.no_exit_status = device.filter(|_| status.is_none());
        Ok(status)
    }
}
