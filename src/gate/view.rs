//! What the gate wants on the display, and what it hears back.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;

use super::{Gate, Phase, Request};

#[derive(Clone, Default)]
pub(crate) struct View {
    /// While this stays the same, so do the requests.
    pub turn: u64,
    pub requests: Vec<Arc<Request>>,
    pub page: usize,
    /// The display has yet to draw these requests, so a press would not count.
    pub undrawn: bool,
    pub armed: bool,
    pub needs_person: bool,
    pub waiting: usize,
    pub frozen: bool,
}

impl Gate {
    pub fn views(&self) -> watch::Receiver<View> {
        self.view.subscribe()
    }

    /// Until it works, the panel follows the rules for a box without one.
    pub fn display_works(&mut self, works: bool) {
        self.arming.set_display(works);
    }

    pub fn display_drew(&mut self, now: Instant, view: &View, pages: usize) {
        self.arming.drawn(now, view.turn, view.page, pages);
    }

    pub(super) fn publish_view(&self) {
        let showing = self.arming.showing();
        let requests = showing.iter().flat_map(|showing| &showing.requests);
        let view = View {
            turn: showing.map_or(0, |showing| showing.turn),
            requests: requests.filter_map(|id| Some(self.get(id)?.ticket.request())).collect(),
            page: showing.map_or(0, |showing| showing.page),
            undrawn: showing.is_some_and(|showing| showing.drawn.is_none()),
            armed: self.arming.armed().is_some(),
            needs_person: self.arming.needs_person(),
            waiting: self.queue.iter().filter(|live| live.phase == Phase::Pending).count(),
            frozen: self.frozen.is_some(),
        };
        let gist = |view: &View| {
            (view.turn, view.page, view.undrawn, view.armed, view.needs_person, view.waiting, view.frozen)
        };
        self.view.send_if_modified(|old| gist(&view) != gist(&std::mem::replace(old, view)));
    }
}
