//! What the reader tells others about the console's state.

use std::time::Duration;

use tokio::time::Instant;

use super::{Echo, Reader, Sign, View};
use crate::dialect::{Candidate, Platform, Sighting, State};

/// A console that has printed within this time, and shows nothing that waits, is busy.
const STILL_PRINTING: Duration = Duration::from_secs(1);
/// A boot, or a command that a person left running, is no longer assumed after this much silence.
const PRESUMED_OVER: Duration = Duration::from_secs(120);

impl Reader {
    pub fn sighting(&self, now: Instant) -> Sighting {
        let view = self.believed(now);
        let last_prompt = self.prompts.current().map(|known| known.key.clone());
        let shown = Some(view.text.trim().to_owned()).filter(|text| !text.is_empty());
        let waiting = |state, identity| Sighting {
            state,
            prompt: shown.clone(),
            identity,
            mode: None,
            rebooting: false,
        };
        let asking = || {
            // A question that a log line has followed is itself the last line of its context.
            let [earlier, last] = &self.flow.context;
            let before = if last.starts_with(view.text.trim()) { earlier } else { last };
            Some(format!("{before}\n{}", view.text.trim()))
        };
        match view.sign {
            Sign::Prompt => {
                let mode = self.platform_at(&view).candidates.first().and_then(|likeliest| likeliest.mode);
                Sighting { mode, ..waiting(State::Prompt, Some(self.prompts.key(&self.lexicon, &view.text))) }
            }
            Sign::Question => waiting(State::Question, asking()),
            Sign::Program => {
                waiting(State::Question, Some(format!("{}\n(full screen)", last_prompt.unwrap_or_default())))
            }
            Sign::Secret if self.is_logged_out() && self.is_password_prompt(&view) => {
                waiting(State::Secret, last_prompt)
            }
            Sign::Secret => waiting(State::Secret, asking()),
            Sign::Login | Sign::Greeting => waiting(State::Login, last_prompt),
            Sign::Pager | Sign::LastPage => waiting(State::Pager, last_prompt),
            Sign::Nothing => {
                let busy = self.is_busy(now);
                let state = if busy { State::Busy } else { State::Unknown };
                Sighting {
                    state,
                    identity: last_prompt,
                    rebooting: busy && self.flow.rebooting,
                    ..Sighting::default()
                }
            }
        }
    }

    pub fn platform(&self) -> Platform {
        let view = self.view();
        // A new prompt counts at once unless a command is running, whose output may only look like one.
        if view.sign == Sign::Prompt && (view.known || self.flow.task.as_ref().is_none_or(|task| !task.ours))
        {
            return self.platform_at(&view);
        }
        self.prompts.current().map(|known| known.platform.clone()).unwrap_or_else(|| {
            let profile = self.settings.profile.as_ref().unwrap_or(self.settings.profiles.generic()).clone();
            Platform {
                candidates: vec![Candidate { profile, mode: None }],
                certain: self.settings.profile.is_some(),
            }
        })
    }

    pub(crate) fn is_busy(&self, now: Instant) -> bool {
        let Some(quiet) = self.quiet(now) else { return self.flow.task.is_some() };
        let awaited = self.flow.task.as_ref().filter(|task| !task.ends_session);
        let presumed = self.flow.rebooting || awaited.is_some();
        let ours = awaited.is_some_and(|task| task.ours) && self.flow.in_session;
        ours || quiet < if presumed { PRESUMED_OVER } else { STILL_PRINTING }
    }

    pub(super) fn quiet(&self, now: Instant) -> Option<Duration> {
        self.pace.last_heard.map(|last| now.saturating_duration_since(last))
    }

    /// The view, unless it may yet turn out to be a command's output.
    fn believed(&self, now: Instant) -> View {
        let typing = self.flow.in_session && matches!(self.echo(), Echo::Exact | Echo::Redrawn);
        if let Some(known) = self.prompts.current().filter(|_| typing) {
            return View { sign: Sign::Prompt, text: known.text.clone(), known: true, ..View::default() };
        }
        let view = self.view();
        let running = self.flow.task.as_ref().is_some_and(|task| task.ours);
        if running && self.quiet(now).is_some_and(|quiet| quiet < view.patience) {
            View::default()
        } else {
            view
        }
    }

    fn platform_at(&self, prompt: &View) -> Platform {
        match self.prompts.current().filter(|known| known.text == prompt.text) {
            Some(known) => known.platform.clone(),
            None => self.prompts.platform_at(&self.lexicon, &self.settings, &prompt.text),
        }
    }
}
