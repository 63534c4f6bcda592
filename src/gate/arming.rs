//! Which requests a press of the button approves. It does no I/O and reads no clock.
//!
//! A press proves that someone is at the rack, not what they meant. So the panel holds requests that
//! cannot change under it, and once there is doubt it holds none until a person says which.
//! With a display, it holds the request on show, once the display has drawn every page of it.

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

/// How long a lone request waits before it arms itself, counted again from any press.
const SETTLE: Duration = Duration::from_secs(3);
/// How long the queue must have been empty for a locked panel to unlock.
const FORGET: Duration = Duration::from_secs(300);
/// A tap that ends this soon after a request came on show may have been meant for the one before.
const GLANCE: Duration = Duration::from_millis(600);
const BY_TAP: &str = "the panel";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Armed {
    pub requests: Vec<String>,
    pub since: Instant,
    /// `None` for a request that armed itself.
    pub by: Option<String>,
}

/// What is on the display.
pub(super) struct Showing {
    /// Differs from that of everything shown before.
    pub turn: u64,
    pub requests: Vec<String>,
    pub page: usize,
    /// When the display first drew it, and how many pages it came to.
    pub drawn: Option<(Instant, usize)>,
    pages_seen: usize,
    /// Someone at the rack has turned to it, which is as good as naming it.
    tapped: bool,
}

pub(super) struct Arming {
    has_display: bool,
    showing: Option<Showing>,
    turns: u64,
    armed: Option<Armed>,
    locked: bool,
    last_press: Option<Instant>,
    empty_since: Option<Instant>,
}

impl Arming {
    pub fn new(locked: bool) -> Self {
        Self {
            has_display: false,
            showing: None,
            turns: 0,
            armed: None,
            locked,
            last_press: None,
            empty_since: None,
        }
    }

    pub fn armed(&self) -> Option<&Armed> {
        self.armed.as_ref()
    }

    pub fn showing(&self) -> Option<&Showing> {
        self.showing.as_ref()
    }

    /// Whether nothing will arm until a person taps or names a request.
    pub fn needs_person(&self) -> bool {
        match &self.showing {
            Some(Showing { drawn: Some((_, pages)), pages_seen, .. }) if pages_seen < pages => true,
            showing => self.locked && !showing.as_ref().is_some_and(|showing| showing.tapped),
        }
    }

    #[cfg(test)]
    pub fn is_locked(&self) -> bool {
        self.locked
    }

    /// Whether the panel would have to start locked if the daemon stopped now.
    pub fn in_doubt(&self) -> bool {
        self.locked || self.armed.is_some()
    }

    /// Takes in the pending requests and when each arrived. Returns when to call again.
    pub fn review(&mut self, now: Instant, pending: &[(&str, Instant)]) -> Option<Instant> {
        let waits = |id: &String| pending.iter().any(|(pending, _)| pending == id);
        let chosen = self.armed.as_ref().is_some_and(|armed| armed.by.is_some());
        let lost_one = self.armed.as_ref().is_some_and(|armed| !armed.requests.iter().all(waits));
        // With two waiting, the agent could withdraw the one that a person has read, and leave the other.
        if lost_one || (pending.len() > 1 && !chosen && !self.has_display) {
            self.lock();
        }
        self.showing.take_if(|showing| !showing.requests.iter().all(waits));
        self.empty_since = pending.is_empty().then(|| self.empty_since.unwrap_or(now));
        if let Some(since) = self.empty_since.filter(|_| self.locked) {
            self.locked = now < since + FORGET;
            return self.locked.then_some(since + FORGET);
        }
        let (requests, due, by) =
            if self.has_display { self.shown_in_full(pending) } else { self.lone(pending) }
                .filter(|_| self.armed.is_none())?;
        if now < due {
            return Some(due);
        }
        (self.armed, self.locked) = (Some(Armed { requests, since: now, by }), false);
        None
    }

    /// What will be armed, when, and by whom.
    fn lone(&self, pending: &[(&str, Instant)]) -> Option<(Vec<String>, Instant, Option<String>)> {
        let ([(id, arrived)], false) = (pending, self.locked) else { return None };
        Some((vec![(*id).into()], self.settled(*arrived), None))
    }

    fn shown_in_full(
        &mut self,
        pending: &[(&str, Instant)],
    ) -> Option<(Vec<String>, Instant, Option<String>)> {
        if self.showing.is_none() {
            let oldest = vec![pending.first()?.0.into()];
            self.show(self.armed.as_ref().map_or(oldest, |armed| armed.requests.clone()));
        }
        let showing = self.showing.as_ref().filter(|_| !self.needs_person())?;
        let (since, _) = showing.drawn?;
        let (due, by) =
            if showing.tapped { (since + SETTLE, Some(BY_TAP.into())) } else { (self.settled(since), None) };
        Some((showing.requests.clone(), due, by))
    }

    fn settled(&self, since: Instant) -> Instant {
        self.last_press.map_or(since, |press| press.max(since)) + SETTLE
    }

    /// A person picks what the next press approves. They have read it where they picked it.
    pub fn arm(&mut self, now: Instant, requests: Vec<String>, by: &str) {
        self.showing.take_if(|showing| showing.requests != requests);
        (self.armed, self.locked) = (Some(Armed { requests, since: now, by: Some(by.into()) }), false);
    }

    /// The display has begun to work, or has failed.
    pub fn set_display(&mut self, works: bool) {
        if std::mem::replace(&mut self.has_display, works) != works {
            self.showing = None;
            self.armed.take_if(|armed| works && armed.by.is_none());
        }
    }

    /// The display has drawn a page of what was on show in that turn.
    pub fn drawn(&mut self, now: Instant, turn: u64, page: usize, pages: usize) {
        if let Some(showing) = self.showing.as_mut().filter(|showing| showing.turn == turn) {
            showing.drawn.get_or_insert((now, pages));
            showing.pages_seen = showing.pages_seen.max(page + 1);
        }
    }

    /// Turns the page, and after the last goes on to the next request. With `skip` it goes there at once.
    pub fn tap(&mut self, now: Instant, pending: &[(&str, Instant)], skip: bool) {
        self.touch(now);
        let Some(showing) = &mut self.showing else { return };
        let page_is_drawn =
            |(since, _): &(Instant, usize)| now >= *since + GLANCE && showing.page < showing.pages_seen;
        let Some((_, pages)) = showing.drawn.filter(page_is_drawn) else { return };
        let later = pending.iter().skip_while(|(id, _)| !showing.requests.iter().any(|shown| shown == id));
        let other = later.chain(pending).find(|(id, _)| !showing.requests.iter().any(|shown| shown == id));
        let may_move_on =
            self.armed.as_ref().is_some_and(|armed| armed.by.as_deref().is_none_or(|by| by == BY_TAP));
        match other.filter(|_| skip || may_move_on && showing.page + 1 == pages) {
            Some((id, _)) => {
                self.armed = None;
                self.show(vec![(*id).into()]);
            }
            None if skip => {}
            None if self.armed.is_none() && showing.page + 1 == pages => showing.tapped = true,
            None => (showing.page, showing.tapped) = ((showing.page + 1) % pages, true),
        }
    }

    fn show(&mut self, requests: Vec<String>) {
        self.turns += 1;
        self.showing =
            Some(Showing { turn: self.turns, requests, page: 0, drawn: None, pages_seen: 0, tapped: false });
    }

    /// A request is no longer what it was when it was armed.
    pub fn changed(&mut self, request: &str) {
        self.showing.take_if(|showing| showing.requests.iter().any(|id| id == request));
        if self.armed.as_ref().is_some_and(|armed| armed.requests.iter().any(|id| id == request)) {
            self.lock();
        }
    }

    /// A press too short or too long to decide anything.
    pub fn touch(&mut self, now: Instant) {
        self.last_press = Some(now);
    }

    /// Returns what a held press decides on: only what was armed before it began.
    pub fn press(&mut self, now: Instant, began: Instant) -> Option<Armed> {
        self.touch(now);
        let seen = !self.has_display || self.shown_before(began).is_some();
        self.armed.take_if(|armed| armed.since < began && seen)
    }

    /// What was on the display before `moment`, and still is. That is enough to deny it.
    pub fn shown_before(&self, moment: Instant) -> Option<&[String]> {
        let showing = self.showing.as_ref()?;
        showing.drawn.filter(|(since, _)| *since < moment).map(|_| &showing.requests[..])
    }

    fn lock(&mut self) {
        (self.armed, self.locked) = (None, true);
    }
}
