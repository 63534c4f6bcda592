//! The gate's first promise, on a real store, a real PTY and simulated relays.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Read, Write};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};

use super::*;
use crate::config::Config;
use crate::gpio::{Bench, Gpio};
use crate::identity::{Person, Vault};
use crate::panel::button::ButtonEvent;
use crate::store::Folder;
use crate::store::audit::{self, Entry, Filter};

const RELAY: u32 = 23;

#[derive(Debug, Clone, Copy)]
enum Event {
    SubmitCommand,
    SubmitCycle,
    Cancel(usize),
    Approve(usize),
    ApproveEdited(usize),
    Arm(usize),
    ArmEdited(usize),
    PressBegins,
    PressHeld,
    Seconds(u64),
    /// The permits that are out get carried out.
    Run,
    /// The same, but the daemon dies before it hears how they ended.
    RunAndCrash,
    Crash,
}

fn event() -> impl Strategy<Value = Event> {
    let index = || 0..3usize;
    prop_oneof![
        5 => Just(Event::SubmitCommand),
        2 => Just(Event::SubmitCycle),
        2 => index().prop_map(Event::Cancel),
        2 => index().prop_map(Event::Approve),
        1 => index().prop_map(Event::ApproveEdited),
        3 => index().prop_map(Event::Arm),
        1 => index().prop_map(Event::ArmEdited),
        5 => Just(Event::PressBegins),
        5 => Just(Event::PressHeld),
        3 => prop_oneof![4 => Just(4), 1 => Just(301), 1 => Just(601)].prop_map(Event::Seconds),
        4 => Just(Event::Run),
        1 => Just(Event::RunAndCrash),
        1 => Just(Event::Crash),
    ]
}

/// The commands whose clearance is stored and whose request is still open, as another process would read them.
fn cleared_on_disk(folder: &Folder) -> Vec<String> {
    let entries: Vec<Entry> = audit::list(folder, &Filter { limit: 10_000, ..Filter::default() })
        .unwrap()
        .into_iter()
        .map(|r| r.entry)
        .collect();
    let is_cleared = |(index, entry): &(usize, &Entry)| {
        let same = |other: &&Entry| other.request_id == entry.request_id;
        entry.event == "request.sending"
            && entries[..*index].iter().rfind(same).is_some_and(|before| before.event == "request.approved")
            && !entries[index + 1..].iter().any(|other| same(&other))
    };
    entries
        .iter()
        .enumerate()
        .filter(is_cleared)
        .map(|(_, entry)| entry.detail["command"].as_str().unwrap().into())
        .collect()
}

#[derive(Default)]
struct FarEnd {
    ran: Vec<String>,
    uncleared: Vec<String>,
}

/// A command line that looks at the audit log before it takes in any byte. A NUL is the test's own mark.
fn device(mut master: File, folder: &Folder, seen: &Mutex<FarEnd>, caught_up: &Sender<()>) {
    let (mut buffer, mut line) = ([0; 256], String::new());
    while let Ok(size @ 1..) = master.read(&mut buffer) {
        let (cleared, mut answer) = (cleared_on_disk(folder), String::new());
        for c in buffer[..size].iter().map(|&byte| char::from(byte)) {
            if c == '\0' {
                caught_up.send(()).unwrap();
                continue;
            }
            if !c.is_control() {
                line.push(c);
                answer.push(c);
            }
            let fits =
                |command: &String| if c == '\r' { *command == line } else { command.starts_with(&line) };
            if !cleared.iter().any(fits) {
                seen.lock().uncleared.push(format!("{c:?} after {line:?}, with {cleared:?} cleared"));
            }
            if c == '\r' {
                seen.lock().ran.push(line.clone());
            }
            if matches!(c, '\r' | '\x03' | '\x15') {
                line.clear();
                answer.push_str("\r\nsw1#");
            }
        }
        master.write_all(answer.as_bytes()).unwrap();
    }
}

struct World {
    folder: Folder,
    config: Arc<Config>,
    gpio: Gpio,
    bench: Bench,
    /// The box's end of the line, and word from the device that it has read all that was sent.
    line: (File, Receiver<()>),
    gate: Gate,
    person: Person,
    now: Instant,
    permits: Vec<Permit>,
    /// When the button went down, and what a person would have read on the panel just before.
    finger: Option<(Instant, Vec<(String, String)>)>,
    /// Requests and their commands that a person has approved since the last start, and that have not run.
    approved: HashSet<(String, String)>,
    counter: usize,
    cuts: usize,
    actions: usize,
}

async fn boot(now: Instant, folder: &Folder, config: &Arc<Config>, gpio: &Gpio) -> Gate {
    let store = Store::open(folder).unwrap();
    let (agents, vault) = (Agents::load(&store).unwrap(), Vault::load(&store, folder).unwrap());
    let rack = Arc::new(Rack::new(config.clone(), folder, vault, gpio.clone(), Arc::new(drop)));
    let mut gate = Gate::new(now, store, rack.clone(), Arc::new(agents)).unwrap();
    gate.reconfigure(config.clone());
    gate.restore(now).unwrap();
    let console = rack.host("sw1").unwrap().console.clone();
    console.changes().wait_for(|()| console.offline().is_none()).await.unwrap();
    gate
}

impl World {
    fn shown(&self, armed_only: bool) -> Vec<(String, String)> {
        let waiting = self.gate.waiting(self.now, &self.person).into_iter();
        waiting
            .filter(|w| w.armed || !armed_only)
            .map(|w| (w.request.id.clone(), w.request.summary()))
            .collect()
    }

    fn fresh_command(&mut self) -> String {
        self.counter += 1;
        format!("set thing {}x", self.counter)
    }

    fn submit(&mut self, action: Action) {
        let by = Caller::Agent(self.gate.agents.named("a").unwrap());
        let draft = Draft {
            by,
            reason: "test".into(),
            idempotency_key: None,
            ask: Ask::OnHost("sw1".into(), action),
        };
        self.gate.submit(self.now, draft).unwrap();
    }

    fn take(&mut self, event: Event) {
        self.now += Duration::from_millis(100);
        let (now, person, pending) = (self.now, self.person.clone(), self.shown(false));
        let pick = |index: usize| pending.get(index % pending.len().max(1)).cloned();
        let edit =
            matches!(event, Event::ApproveEdited(_) | Event::ArmEdited(_)).then(|| self.fresh_command());
        match event {
            Event::SubmitCommand => {
                let command = Action::command(self.fresh_command(), None).unwrap();
                self.submit(command);
            }
            Event::SubmitCycle => self.submit(Action::Power { action: PowerAction::Cycle }),
            Event::Cancel(index) => {
                let live = self.gate.ids(|_| true);
                if let Some(id) = live.get(index % live.len().max(1)) {
                    let agent = Caller::from(&self.gate.agents.named("a").unwrap());
                    self.gate.cancel(self.now, &agent, id).unwrap();
                    self.approved.retain(|(approved, _)| approved != id);
                }
            }
            Event::Approve(index) | Event::ApproveEdited(index) => {
                if let Some((id, command)) = pick(index)
                    && self.gate.approve(now, &person, &id, edit.clone()).is_ok()
                {
                    self.approved.insert((id, edit.unwrap_or(command)));
                }
            }
            Event::Arm(index) | Event::ArmEdited(index) => {
                let _ = self.gate.arm(now, &person, &Vec::from_iter(pick(index).map(|(id, _)| id)), edit);
            }
            Event::PressBegins => self.finger = Some((now, self.shown(true))),
            Event::PressHeld => {
                if let Some((began, read)) = self.finger.take() {
                    self.approved.extend(read.into_iter().filter(|request| pending.contains(request)));
                    self.gate.button(now, Button::Approve, ButtonEvent::Held { began });
                }
            }
            Event::Seconds(seconds) => self.now += Duration::from_secs(seconds),
            Event::Run | Event::RunAndCrash | Event::Crash => {}
        }
        self.permits.extend(self.gate.advance(self.now).0);
    }

    async fn run(&mut self, far_end: &Mutex<FarEnd>, heard: bool) {
        for permit in std::mem::take(&mut self.permits) {
            let (id, on_disk) = (permit.request().to_owned(), cleared_on_disk(&self.folder));
            let outcome = self.gate.rack.perform(permit).await;
            self.line.0.write_all(b"\0").unwrap();
            self.line.1.recv().unwrap();
            let cuts = self.cuts_seen() - self.cuts;
            self.cuts += cuts;
            let ran = std::mem::take(&mut far_end.lock().ran);
            for done in ran.into_iter().chain(std::iter::repeat_n("power cycle".to_owned(), cuts)) {
                assert!(on_disk.contains(&done), "{done} was not cleared on disk first");
                assert!(
                    self.approved.remove(&(id.clone(), done.clone())),
                    "{done} was not approved, or ran twice"
                );
                self.actions += 1;
            }
            if heard {
                self.gate.step_ended(&id, outcome);
            }
        }
    }

    async fn crash(&mut self) {
        (self.permits, self.finger) = (Vec::new(), None);
        self.approved.clear();
        self.gate.rack.close().await;
        self.gate.rack.recorder.flush();
        self.gate = boot(self.now, &self.folder, &self.config, &self.gpio).await;
    }

    fn cuts_seen(&self) -> usize {
        self.bench.edges(RELAY).into_iter().filter(|&high| high).count()
    }
}

/// Returns how many commands ran, and how often the power was cut.
async fn play(events: Vec<Event>) -> (usize, usize) {
    let dir = tempfile::tempdir().unwrap();
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    unlockpt(&master).unwrap();
    let tty = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
    let held_open =
        rustix::fs::open(&tty, rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY, 0.into()).unwrap();
    let text = format!(
        "panel.button = 17\n[hosts.sw1]\nserial = {tty:?}\nbaud = 115200\nprofile = 'generic'\napproval = 'any'\n\
         power = {{ gpio = {RELAY}, active = 'high', wiring = 'normally-closed', min_off_ms = 10 }}"
    );
    let config = Arc::new(Config::parse(&dir.path().join("p.toml"), &text).unwrap());
    let (folder, (gpio, bench), now, person) =
        (Folder::new(dir.path()), Gpio::simulated(), Instant::now(), Person::local(0));
    let mut gate = boot(now, &folder, &config, &gpio).await;
    let agent = widening::Enrolled { name: "a".into(), hosts: vec!["*".into()], token_sha256: String::new() };
    gate.agents.add(&mut gate.store, person.actor(), &agent).unwrap();
    let far_end = Arc::new(Mutex::new(FarEnd::default()));
    let (caught_up, marks) = channel();
    let listener = std::thread::spawn({
        let (folder, far_end) = (folder.clone(), far_end.clone());
        move || device(master.into(), &folder, &far_end, &caught_up)
    });
    let (permits, approved) = (Vec::new(), HashSet::new());
    let mut world = World {
        folder,
        config,
        gpio,
        bench,
        line: (held_open.into(), marks),
        gate,
        person,
        now,
        permits,
        finger: None,
        approved,
        counter: 0,
        cuts: 0,
        actions: 0,
    };
    for event in events.into_iter().chain([Event::Run; 2]) {
        if matches!(event, Event::Run | Event::RunAndCrash) {
            world.run(&far_end, matches!(event, Event::Run)).await;
        }
        if matches!(event, Event::RunAndCrash | Event::Crash) {
            world.crash().await;
        }
        world.take(event);
        assert_eq!(world.cuts_seen(), world.cuts, "the relay moved with no permit");
    }
    world.gate.rack.close().await;
    assert!(audit::verify(&world.folder, None).ok);
    let reached = (world.actions - world.cuts, world.cuts);
    drop(world);
    listener.join().unwrap();
    let far_end = far_end.lock();
    assert_eq!((&far_end.ran, &far_end.uncleared), (&Vec::new(), &Vec::new()));
    reached
}

#[test]
fn every_byte_and_relay_edge_has_an_earlier_stored_clearance_for_exactly_that() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let config = ProptestConfig {
        cases: 24,
        max_shrink_iters: 64,
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(2),
        ..ProptestConfig::default()
    };
    let reached = Mutex::new(Vec::new());
    proptest!(config, |(events in prop::collection::vec(event(), 20..60))| {
        let counts = runtime.block_on(play(events));
        reached.lock().push(counts);
    });
    let (commands, cuts): (Vec<_>, Vec<_>) = reached.into_inner().into_iter().unzip();
    assert!(
        commands.iter().sum::<usize>() >= 10 && cuts.iter().sum::<usize>() >= 3,
        "the runs reached too little"
    );
}
