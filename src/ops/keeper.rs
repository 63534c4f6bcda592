//! The thread that owns the gate. It waits for the disk, so that no console or connection has to.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Instant;

use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot, watch};

use crate::gate::{Gate, Permit};
use crate::host::Rack;
use crate::host::exchange::End;
use crate::panel::led::Light;
use crate::{Code, Result};

/// Callers beyond this many wait for a place. The box's own jobs are bounded by the requests and hosts it has.
const CALLERS: usize = 256;

/// Returns what to do once the gate has acted on the job.
type Job = Box<dyn FnOnce(&mut Gate, Instant) -> Reply + Send>;
type Reply = Option<Box<dyn FnOnce() + Send>>;

#[derive(Clone)]
pub(crate) struct Keeper {
    jobs: mpsc::Sender<Job>,
    places: Arc<Semaphore>,
    pulse: watch::Sender<Pulse>,
}

pub(crate) struct Inbox(mpsc::Receiver<Job>);

/// Changes whenever anything has happened at the gate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pulse {
    /// The latest entry of the audit log.
    pub seq: i64,
    pub light: Light,
}

impl Keeper {
    pub fn new() -> (Self, Inbox) {
        let (jobs, inbox) = mpsc::channel();
        let pulse = watch::Sender::new(Pulse { seq: 0, light: Light::Idle });
        (Self { jobs, places: Arc::new(Semaphore::new(CALLERS)), pulse }, Inbox(inbox))
    }

    pub fn start(&self, inbox: Inbox, gate: Gate, rack: Arc<Rack>) -> std::io::Result<()> {
        let (keeper, runtime) = (self.clone(), Handle::current());
        let thread = std::thread::Builder::new().name("gate".into()).spawn(move || {
            let _runtime = runtime.enter();
            let run = std::panic::AssertUnwindSafe(|| keeper.run(&inbox, gate, &rack));
            // Without its gate the daemon is no use. Ending it lets systemd start another.
            if std::panic::catch_unwind(run).is_err() {
                std::process::exit(70);
            }
        });
        thread.map(drop)
    }

    fn run(&self, Inbox(inbox): &Inbox, mut gate: Gate, rack: &Arc<Rack>) {
        let mut due = None;
        loop {
            let job = match due {
                Some(due) => inbox.recv_timeout(Instant::saturating_duration_since(&due, Instant::now())),
                None => inbox.recv().map_err(RecvTimeoutError::from),
            };
            let reply = job.ok().and_then(|job| job(&mut gate, Instant::now()));
            let permits;
            (permits, due) = gate.advance(Instant::now());
            for permit in permits {
                tokio::spawn(self.clone().carry_out(rack.clone(), permit));
            }
            for start in gate.take_started_jobs() {
                tokio::spawn(crate::jobs::conduct(self.clone(), rack.clone(), start));
            }
            let pulse = Pulse { seq: gate.store.head().seq, light: gate.light() };
            self.pulse.send_if_modified(|old| std::mem::replace(old, pulse) != pulse);
            if let Some(reply) = reply {
                reply();
            }
        }
    }

    async fn carry_out(self, rack: Arc<Rack>, permit: Permit) {
        let request = permit.request().to_owned();
        let outcome = tokio::spawn(async move { rack.perform(permit).await }).await.unwrap_or_else(|_| {
            End::Unknown("The box failed while it ran this. Read the console to see what happened.".into())
                .into()
        });
        self.post(move |gate, _| gate.step_ended(&request, outcome));
    }

    /// Runs `job` on the gate. Once it is queued it runs, even if the caller goes away.
    pub async fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Gate, Instant) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let place = self.places.clone().acquire_owned().await;
        let (answer, answered) = oneshot::channel();
        let _ = self.jobs.send(Box::new(move |gate, now| {
            let result = job(gate, now);
            Some(Box::new(move || drop((answer.send(result), place))))
        }));
        answered.await.unwrap_or_else(|_| {
            Code::Unavailable.refuse("The box is stopping.", "Try again when it is back.")
        })
    }

    pub fn post(&self, job: impl FnOnce(&mut Gate, Instant) + Send + 'static) {
        let _ = self.jobs.send(Box::new(move |gate, now| {
            job(gate, now);
            None
        }));
    }

    pub fn pulse(&self) -> watch::Receiver<Pulse> {
        self.pulse.subscribe()
    }
}
