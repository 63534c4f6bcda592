//! A noisy button, a slow display that may fail, and an agent that swaps requests, all at once.

use std::collections::HashMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::panel::button::{ButtonEvent, Debouncer, HOLD};

const IDS: [&str; 40] = {
    let (mut ids, mut index) = ([""; 40], 0);
    while index < ids.len() {
        ids[index] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMN".split_at(index + 1).0;
        index += 1;
    }
    ids
};

#[derive(Debug, Clone)]
enum Event {
    Wait(u64),
    /// The line goes down for so many milliseconds: a spike, a tap, a hold or a jam.
    Down(u64),
    /// It changes and stays, so that other events fall inside a press.
    Edge,
    Submit,
    Withdraw(usize),
    Arm(usize),
    Draw,
    Display(bool),
}

struct Rack {
    now: Instant,
    arming: Arming,
    button: Debouncer,
    down_since: Option<Instant>,
    pending: Vec<(&'static str, Instant)>,
    /// What the armed request is, and since when it has been that without a break.
    armed: Option<(Vec<String>, Instant)>,
    pages_drawn: HashMap<String, Vec<usize>>,
    named: Vec<String>,
    approvals: usize,
}

fn pages(id: &str) -> usize {
    1 + id.len() % 3 / 2
}

impl Rack {
    fn review(&mut self) -> Option<Instant> {
        let due = self.arming.review(self.now, &self.pending);
        let armed = self.arming.armed().map(|armed| armed.requests.clone());
        if armed.as_ref() != self.armed.as_ref().map(|(requests, _)| requests) {
            self.armed = armed.map(|requests| (requests, self.now));
        }
        due
    }

    fn edge(&mut self) {
        self.down_since = self.down_since.is_none().then_some(self.now);
        self.button.edge(self.down_since.is_some(), self.now);
    }

    fn wait(&mut self, ms: u64) {
        let end = self.now + Duration::from_millis(ms);
        while let Some(due) =
            [self.review(), self.button.deadline()].into_iter().flatten().min().filter(|due| *due <= end)
        {
            self.now = self.now.max(due);
            match self.button.tick(self.now) {
                Some(ButtonEvent::Held { began }) => self.press(began),
                Some(ButtonEvent::Tap) => self.arming.tap(self.now, &self.pending, false),
                _ => {}
            }
        }
        self.now = end;
    }

    fn press(&mut self, began: Instant) {
        self.review();
        let Some(approved) = self.arming.press(self.now, began) else { return };
        let down_since = self.down_since.unwrap();
        let (armed, since) = self.armed.take().unwrap();
        assert!(self.now >= down_since + HOLD && since < down_since && approved.requests == armed);
        let [id] = &armed[..] else { panic!() };
        if self.arming.has_display {
            assert_eq!(self.arming.showing().unwrap().requests, armed);
            assert!(
                self.named.contains(id) || (0..pages(id)).all(|page| self.pages_drawn[id].contains(&page))
            );
        } else {
            assert!(approved.by.is_some() || self.pending.len() == 1);
        }
        self.pending.retain(|(other, _)| other != id);
        self.approvals += 1;
    }
}

fn play(display: bool, stuck: bool, events: Vec<Event>) -> usize {
    let (now, mut ids) = (Instant::now(), IDS.into_iter());
    let mut rack = Rack {
        now,
        arming: Arming::new(false),
        button: Debouncer::start(stuck, now).0,
        down_since: stuck.then_some(now),
        pending: Vec::new(),
        armed: None,
        pages_drawn: HashMap::new(),
        named: Vec::new(),
        approvals: 0,
    };
    rack.arming.set_display(display);
    for event in events {
        match event {
            Event::Wait(ms) => rack.wait(ms),
            Event::Edge => rack.edge(),
            Event::Down(ms) => {
                rack.edge();
                rack.wait(ms);
                rack.edge();
            }
            Event::Submit => rack.pending.extend(ids.next().map(|id| (id, rack.now))),
            Event::Withdraw(index) if index < rack.pending.len() => drop(rack.pending.remove(index)),
            Event::Arm(index) if index < rack.pending.len() => {
                rack.named.push(rack.pending[index].0.into());
                rack.arming.arm(rack.now, vec![rack.pending[index].0.into()], "ops");
            }
            Event::Draw => {
                if let Some(Showing { turn, requests, page, .. }) = rack.arming.showing() {
                    rack.pages_drawn.entry(requests[0].clone()).or_default().push(*page);
                    rack.arming.drawn(rack.now, *turn, *page, pages(&requests[0]));
                }
            }
            Event::Display(works) => rack.arming.set_display(works && display),
            Event::Withdraw(_) | Event::Arm(_) => {}
        }
        rack.wait(1);
    }
    rack.approvals
}

#[test]
fn a_long_request_is_approved_only_after_its_last_page() {
    use Event::*;
    let second = [Submit, Withdraw(0), Submit, Draw, Wait(4000)];
    let approvals = |then: &[Event]| play(true, false, [&second, then, &[Wait(100), Down(600)]].concat());
    assert_eq!(approvals(&[]), 0);
    assert_eq!(approvals(&[Down(100), Wait(4000)]), 0);
    assert_eq!(approvals(&[Down(100), Wait(100), Draw]), 1);
    assert_eq!(approvals(&[Display(false)]), 1);
}

#[test]
fn after_a_swap_the_display_needs_a_tap() {
    use Event::*;
    let swap = [Submit, Submit, Submit, Withdraw(1), Draw, Wait(4000), Withdraw(0), Draw, Wait(60_000)];
    let approvals = |then: &[Event]| play(true, false, [&swap, then, &[Wait(100), Down(600)]].concat());
    assert_eq!([approvals(&[]), approvals(&[Down(100)])], [0, 1]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_press_approves_only_what_was_armed_and_shown_before_it_began(
        display: bool,
        stuck in prop::bool::weighted(0.1),
        events in prop::collection::vec(prop_oneof![
            6 => prop_oneof![0..50u64, 0..5000u64].prop_map(Event::Wait),
            6 => prop_oneof![0..30u64, 30..500u64, 450..900u64, 0..40_000u64].prop_map(Event::Down),
            1 => Just(Event::Edge),
            2 => Just(Event::Submit),
            2 => (0..2usize).prop_map(Event::Withdraw),
            1 => (0..2usize).prop_map(Event::Arm),
            6 => Just(Event::Draw),
            1 => prop::bool::weighted(0.7).prop_map(Event::Display),
        ], 0..120),
    ) {
        play(display, stuck, events);
    }
}
