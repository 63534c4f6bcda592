//! The gate's side of the front panel: what a press decides, and what the LED and the display show.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;

use super::decide::DENIED;
use super::{Clearance, Gate, Live, Phase, Request, Status};
use crate::panel::button::ButtonEvent;
use crate::panel::led::Light;
use crate::store::{self, Outlasts};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Button {
    Approve,
    Deny,
}

/// What the gate wants on the display.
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
    pub fn button(&mut self, now: Instant, button: Button, event: ButtonEvent) {
        // The armed request may have ended in this very instant.
        self.review_panel(now);
        match (button, event) {
            (Button::Deny, ButtonEvent::LongHold) => self.freeze("button".into()),
            (_, ButtonEvent::Held { began }) => {
                let armed = self.arming.press(now, began).map(|armed| (armed.requests, armed.by));
                let shown = self.arming.shown_before(began).filter(|_| button == Button::Deny);
                let Some((requests, armed_by)) = armed.or(shown.map(|shown| (shown.to_vec(), None))) else {
                    return;
                };
                let clearance = Clearance::Button { armed_by, simulated: self.rack.gpio.is_simulated() };
                for id in requests {
                    if button == Button::Deny {
                        self.end_by(&id, Status::Denied, DENIED, Some(clearance.actor()));
                    } else if let Err(refusal) = self.pass(now, &id, clearance.clone()) {
                        self.end(&id, Status::Failed, &format!("Nothing was sent. {refusal}"));
                    }
                }
            }
            (_, ButtonEvent::Tap) => {
                self.arming.tap(now, &for_panel(&self.queue, now), button == Button::Deny)
            }
            _ => self.arming.touch(now),
        }
    }

    /// Returns when the panel next changes by itself.
    pub(super) fn review_panel(&mut self, now: Instant) -> Option<Instant> {
        let due = self
            .rack
            .config()
            .panel
            .button
            .and_then(|_| self.arming.review(now, &for_panel(&self.queue, now)));
        self.publish_view();
        let doubt = self.arming.in_doubt();
        let note = |db: &_| store::set(db, "panel_locked", &doubt);
        if doubt != self.stored_doubt && self.store.commit(Outlasts::PowerCut, None, note).is_ok() {
            self.stored_doubt = doubt;
        }
        due
    }

    pub fn light(&self) -> Light {
        let waiting = self.pending().next().is_some();
        match () {
            () if self.arming.armed().is_some() => Light::Armed,
            () if self.store.fault().is_some() => Light::Fault,
            () if self.frozen.is_some() => Light::Frozen,
            () if waiting && self.arming.needs_person() => Light::NeedsArming,
            () => Light::Idle,
        }
    }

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

    fn publish_view(&self) {
        let showing = self.arming.showing();
        let requests = showing.iter().flat_map(|showing| &showing.requests);
        let view = View {
            turn: showing.map_or(0, |showing| showing.turn),
            requests: requests.filter_map(|id| Some(self.get(id)?.ticket.request())).collect(),
            page: showing.map_or(0, |showing| showing.page),
            undrawn: showing.is_some_and(|showing| showing.drawn.is_none()),
            armed: self.arming.armed().is_some(),
            needs_person: self.arming.needs_person(),
            waiting: self.pending_count(),
            frozen: self.frozen.is_some(),
        };
        let gist = |view: &View| {
            (view.turn, view.page, view.undrawn, view.armed, view.needs_person, view.waiting, view.frozen)
        };
        self.view.send_if_modified(|old| gist(&view) != gist(&std::mem::replace(old, view)));
    }
}

/// What a press could decide, and when each arrived.
fn for_panel(queue: &[Box<Live>], now: Instant) -> Vec<(&str, Instant)> {
    let pending = queue
        .iter()
        .filter(|live| live.phase == Phase::Pending && now < live.expires && !live.request.is_plea());
    pending.map(|live| (live.request.id.as_str(), live.arrived)).collect()
}
