//! The task that keeps one console open and reads it.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::dialer::Dialer;
use super::sessions::Attendant;
use super::transport::{self, Link, Size};
use super::{Console, Events};
use crate::adapters::{System, until_present};
use crate::config::{Endpoint, HostConfig};
use crate::store::audit::Entry;

const FIRST_RETRY: Duration = Duration::from_millis(20);
const LONGEST_RETRY: Duration = Duration::from_millis(500);
/// Another console server logs each try, so it gets fewer.
const LONGEST_REMOTE_RETRY: Duration = Duration::from_secs(5);
/// Yielding rouses another thread, which costs more than passing on a key's echo does.
const TURN_BYTES: usize = 256;

/// Stops when dropped.
pub(super) struct Pump {
    _stop: DropGuard,
    task: JoinHandle<()>,
}

pub(super) struct Duty {
    pub console: Arc<Console>,
    pub host: Arc<HostConfig>,
    pub dialer: Arc<Dialer>,
    /// The button is simulated, so a real device must not be opened.
    pub simulated_only: bool,
    pub events: Events,
}

impl Pump {
    /// Takes over from `previous`, once that has let go of the console.
    pub fn start(duty: Duty, previous: Option<Pump>) -> Self {
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let calls = duty.console.demand.set_up(duty.host.endpoint.has_sessions());
        if calls.is_some() && previous.is_none() {
            duty.console.rest();
        }
        let task = tokio::spawn(async move {
            if let Some(previous) = previous {
                previous.stop().await;
            }
            match calls {
                // Boxed, so that a serial port's task does not carry the room that logging in takes.
                Some(calls) => stopped.run_until_cancelled(Box::pin(Attendant::run(&duty, calls))).await,
                None => stopped.run_until_cancelled(duty.run()).await,
            };
            duty.console.set_line(Err("the box has closed it".into()));
        });
        Self { _stop: stop.drop_guard(), task }
    }

    pub async fn stop(self) {
        drop(self._stop);
        let _ = self.task.await;
    }
}

impl Duty {
    async fn run(&self) {
        let longest =
            if self.host.endpoint.address().is_some() { LONGEST_REMOTE_RETRY } else { LONGEST_RETRY };
        let mut retry = FIRST_RETRY;
        loop {
            let why = match self.open().await {
                Ok(link) => {
                    let opened = tokio::time::Instant::now();
                    self.announce(Ok(link.clone()));
                    let why = self.read(&*link).await;
                    if opened.elapsed() > longest {
                        retry = FIRST_RETRY;
                    }
                    why
                }
                Err(why) => why,
            };
            self.announce(Err(why));
            tokio::time::sleep(retry).await;
            retry = longest.min(retry * 2);
            if let Endpoint::Serial(serial) = &self.host.endpoint
                && until_present(&serial.path).await
            {
                retry = FIRST_RETRY;
            }
        }
    }

    async fn open(&self) -> Result<Arc<dyn Link>, String> {
        if self.simulated_only && self.host.endpoint.is_real() {
            return Err("it is a real device, and the button is simulated".into());
        }
        if let Endpoint::Serial(serial) = &self.host.endpoint {
            let path = serial.path.clone();
            if let Ok(Some(why)) =
                tokio::task::spawn_blocking(move || System::default().ambiguity(&path)).await
            {
                return Err(why);
            }
        }
        Box::pin(transport::open(&self.host.endpoint, Size::AGENTS)).await.map_err(|failure| failure.why)
    }

    /// Returns why the line ended. Cancel-safe.
    pub async fn read(&self, link: &dyn Link) -> String {
        let (mut buffer, mut in_turn) = (vec![0; 16 << 10], 0);
        loop {
            let size = match link.read(&mut buffer).await {
                Ok(size) => size,
                Err(why) => return why,
            };
            self.console.receive(buffer.split_at(size).0);
            in_turn += size.max(1);
            // A flood must leave room for the exchange that takes its lines.
            if in_turn >= TURN_BYTES {
                in_turn = 0;
                tokio::task::yield_now().await;
            }
        }
    }

    pub fn announce(&self, line: Result<Arc<dyn Link>, String>) {
        let on_demand = self.host.endpoint.has_sessions();
        let first_open = line.is_ok() && self.console.is_opening() && !on_demand;
        let why = line.as_ref().err().cloned();
        if self.console.set_line(line) && !first_open {
            let name = self.console.name();
            if let Some(why) = &why {
                tracing::warn!("{name} is offline: {why}");
            }
            let event = match (on_demand, &why) {
                (false, None) => "host.online",
                (false, Some(_)) => "host.offline",
                (true, None) => "host.connected",
                (true, Some(_)) => "host.disconnected",
            };
            let terminal = Some(name).filter(|name| *name != self.host.name);
            (self.events)(
                Entry::by_box(event).on(&self.host.name).with("console", terminal).with("why", why),
            );
        }
    }
}
