//! A `Wire` to a device in memory, over a line whose timing the test chooses.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep, sleep_until};

use crate::dialect::reader::{Reader, Settings, Timing};
use crate::dialect::{Platform, Profiles, Sighting};
use crate::host::exchange::{self, Accounts, End, Errand, Heard, Key, Outcome, Stop, Wire};
use crate::host::transport::Control;

static PROFILES: LazyLock<Arc<Profiles>> = LazyLock::new(|| {
    let profiles = Arc::new(Profiles::load(None).unwrap());
    // Compiled patterns last as long as some reader does.
    std::mem::forget(Reader::new(Settings { profiles: profiles.clone(), profile: None, encoding: None }));
    profiles
});

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// What a device prints, with the pause before each part.
#[derive(Default)]
pub struct Print(pub Vec<(Duration, Vec<u8>)>);

impl Print {
    pub fn now(&mut self, text: impl AsRef<[u8]>) {
        self.after(0, text);
    }

    pub fn after(&mut self, millis: u64, text: impl AsRef<[u8]>) {
        match self.0.last_mut() {
            Some((_, last)) if millis == 0 => last.extend(text.as_ref()),
            _ => self.0.push((ms(millis), text.as_ref().to_vec())),
        }
    }
}

pub trait Device: Send {
    fn key(&mut self, byte: u8, print: &mut Print);

    fn control(&mut self, _control: Control, _print: &mut Print) {}
}

/// How output is cut up and delayed.
pub enum Delivery {
    AtOnce,
    /// Pieces of up to this many bytes, each up to this many microseconds after the last.
    Split(fastrand::Rng, usize, u64),
    /// So many bytes at a time, at this many baud.
    Paced(usize, u32),
}

type Clearance = Box<dyn Fn(&Sighting) -> bool + Send>;

pub struct Bench<D> {
    pub device: D,
    pub delivery: Delivery,
    pub errand: Errand,
    pub cleared: Clearance,
    pub sent: Vec<u8>,
    pub halt_at: Option<Instant>,
    reader: Mutex<Reader>,
    coming: VecDeque<(Instant, Vec<u8>)>,
    output: Vec<String>,
    logs: Vec<String>,
}

#[derive(Debug)]
pub struct Ran {
    pub end: End,
    pub output: String,
    pub logs: Vec<String>,
    pub exit_code: Option<i32>,
    pub device_error: Option<String>,
    /// What this exchange sent.
    pub sent: String,
    pub took: Duration,
}

impl Ran {
    #[track_caller]
    pub fn done(self) -> String {
        assert_eq!(self.end, End::Done, "{self:?}");
        self.output
    }

    #[track_caller]
    pub fn blocked(self) -> String {
        assert!(matches!(self.end, End::Blocked(_)), "{self:?}");
        self.sent
    }
}

impl<D: Device> Bench<D> {
    pub fn new(device: D) -> Self {
        Self::with_profile(device, "auto")
    }

    pub fn with_profile(device: D, profile: &str) -> Self {
        let profile = PROFILES.get(profile).cloned();
        let mut reader = Reader::new(Settings { profiles: PROFILES.clone(), profile, encoding: None });
        reader.set_timing(Timing { character: Duration::from_secs(10) / 9600, latency: Duration::ZERO });
        let errand = Errand {
            accounts: Accounts::default(),
            expect: None,
            idle_timeout: ms(30_000),
            max_time: ms(3_600_000),
        };
        Self {
            device,
            delivery: Delivery::AtOnce,
            errand,
            cleared: Box::new(|_| true),
            sent: Vec::new(),
            halt_at: None,
            reader: Mutex::new(reader),
            coming: VecDeque::new(),
            output: Vec::new(),
            logs: Vec::new(),
        }
    }

    /// The device prints by itself, and a few seconds pass.
    pub async fn shows(&mut self, text: impl AsRef<[u8]>) {
        let mut print = Print::default();
        print.now(text);
        self.queue(print);
        self.idle(ms(3000)).await;
    }

    pub async fn person_types(&mut self, keys: &str) {
        self.reader().touched();
        self.deliver(keys.as_bytes());
        self.idle(ms(3000)).await;
    }

    pub async fn idle(&mut self, time: Duration) {
        sleep(time).await;
        self.feed();
    }

    pub fn sighting(&self) -> Sighting {
        self.reader().sighting(Instant::now())
    }

    pub async fn run(&mut self, command: &str) -> Ran {
        let (errand, start) = (self.errand.clone(), (Instant::now(), self.sent.len()));
        let outcome = exchange::command(self, &errand, command).await;
        self.ran(outcome, start)
    }

    pub async fn press(&mut self, names: &[&str]) -> Ran {
        let keys: Vec<_> = names.iter().map(|name| Key::parse(name).unwrap()).collect();
        let (errand, start) = (self.errand.clone(), (Instant::now(), self.sent.len()));
        let outcome = exchange::keys(self, &errand, &keys).await;
        self.ran(outcome, start)
    }

    fn ran(&mut self, outcome: Outcome, (started, sent): (Instant, usize)) -> Ran {
        Ran {
            end: outcome.end,
            output: std::mem::take(&mut self.output).join("\n"),
            logs: std::mem::take(&mut self.logs),
            exit_code: outcome.exit_code,
            device_error: outcome.device_error,
            sent: String::from_utf8_lossy(&self.sent[sent..]).into_owned(),
            took: started.elapsed(),
        }
    }

    fn deliver(&mut self, bytes: &[u8]) {
        let mut print = Print::default();
        bytes.iter().for_each(|&byte| self.device.key(byte, &mut print));
        self.queue(print);
    }

    pub fn queue(&mut self, print: Print) {
        let mut at = self.coming.back().map_or(Instant::now(), |(last, _)| Instant::now().max(*last));
        for (pause, bytes) in print.0 {
            at += pause;
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                let (size, delay) = match &mut self.delivery {
                    Delivery::AtOnce => (4096, Duration::ZERO),
                    Delivery::Split(rng, most, delay) => {
                        (rng.usize(1..=*most), Duration::from_micros(rng.u64(0..=*delay)))
                    }
                    Delivery::Paced(size, baud) => {
                        (*size, Duration::from_secs(10) * rest.len().min(*size) as u32 / *baud)
                    }
                };
                let (piece, after) = rest.split_at(size.min(rest.len()));
                at += delay;
                self.coming.push_back((at, piece.to_vec()));
                rest = after;
            }
        }
    }

    fn feed(&mut self) {
        while let Some((at, bytes)) = self.coming.pop_front_if(|(at, _)| *at <= Instant::now()) {
            self.reader.lock().feed(&bytes, at);
        }
    }

    fn check_halt(&self) -> Result<(), Stop> {
        let halted = self.halt_at.is_some_and(|at| Instant::now() >= at);
        if halted { Err(Stop::Halted(exchange::Halt::Cancelled)) } else { Ok(()) }
    }
}

impl<D: Device> Wire for Bench<D> {
    fn reader(&self) -> MutexGuard<'_, Reader> {
        self.reader.try_lock().expect("the reader is already held")
    }

    async fn wait(&mut self, deadline: Instant) -> Result<Heard, Stop> {
        let deadline = self.halt_at.map_or(deadline, |halt| halt.min(deadline));
        let next = self.coming.front().map(|(at, _)| *at).filter(|at| *at <= deadline);
        if next.is_none_or(|at| at > Instant::now()) {
            sleep_until(next.unwrap_or(deadline)).await;
        }
        self.check_halt()?;
        // The timer rounds up, and a real wire gives what has arrived by the time that it wakes.
        let Some((_, bytes)) = self.coming.pop_front_if(|(at, _)| *at <= Instant::now()) else {
            return Ok(Heard::Silence);
        };
        self.reader.lock().feed(&bytes, Instant::now());
        Ok(Heard::Output)
    }

    async fn send(&mut self, bytes: &[u8]) -> Result<(), Stop> {
        self.check_halt()?;
        self.take_back(bytes).await;
        Ok(())
    }

    async fn take_back(&mut self, bytes: &[u8]) {
        self.sent.extend(bytes);
        self.deliver(bytes);
    }

    async fn control(&mut self, control: Control) -> Result<(), Stop> {
        let mut print = Print::default();
        self.device.control(control, &mut print);
        self.queue(print);
        Ok(())
    }

    fn cleared_for(&self, sighting: &Sighting, _: &Platform) -> bool {
        (self.cleared)(sighting)
    }

    fn output(&mut self, line: &str) {
        self.output.push(line.into());
    }

    fn shown(&self, lines: impl IntoIterator<Item = String>) -> Vec<String> {
        lines.into_iter().collect()
    }

    fn log_line(&mut self, line: &str) {
        self.logs.push(line.into());
    }
}
