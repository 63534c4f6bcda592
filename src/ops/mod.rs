//! Every operation, written once. The CLI and MCP only authenticate, translate and call these.

mod accounts;
mod attach;
mod backup;
mod chores;
mod history;
mod hosts;
mod keeper;
mod metrics;
mod panel;
mod requests;
mod settings;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::watch;

use accounts::passes::Passes;
pub use accounts::passes::{PassInfo, SESSION_LIFETIME};
use accounts::sign_in::Door;
pub use accounts::users::UserChange;
pub use attach::*;
pub use backup::Restored;
pub use history::agent_reads::*;
pub use history::job_records::*;
pub use history::log::{LogItem, LogQuery};
pub use history::playback::{Played, PlayedKind, Stretch};
pub use hosts::adapters::{Adopted, Adoption};
pub use hosts::checks::{HostKeyInfo, HostTest, KeyStanding, PhaseResult};
pub use hosts::jump::Jump;
pub use hosts::list::{HostInfo, HostList};
pub use hosts::overview::Glance;
pub use hosts::proposing::ProposeHost;
pub(crate) use keeper::Keeper;
pub use keeper::Pulse;
use panel::controls::FrontPanel;
pub use requests::asking::*;
pub use requests::deciding::{GrantInfo, PendingRequest, PendingStep};
pub use requests::jobs::*;
pub use requests::results::{ConsoleInfo, History, PastRequest, RequestResult, StepReport};
pub use settings::{AwaitsButton, Edited, NewAgent};

use crate::config::Config;
use crate::gate::Gate;
use crate::gpio::{Bench, Gpio};
use crate::host::Rack;
use crate::identity::{Agent, Agents, Person, Role, Users, Vault};
use crate::limits::CALLS_PER_SECOND;
use crate::panel::led::Light;
use crate::store::audit::Entry;
use crate::store::{Folder, FolderLock, Outlasts, Store};
use crate::{Code, Refusal, Result};

/// How long start-up waits for ports to open, so that the first caller does not find them offline.
const OPENING_GRACE: Duration = Duration::from_millis(250);
/// Events of one kind on one host that are written in full each minute.
const EVENTS_IN_FULL: u32 = 10;

/// The running core. Clones share it.
#[derive(Clone)]
pub struct Core(Arc<Inner>);

struct Inner {
    lock: FolderLock,
    keeper: Keeper,
    rack: Arc<Rack>,
    agents: Arc<Agents>,
    users: Users,
    door: Door,
    passes: Passes,
    setup_token: Mutex<Option<String>>,
    bench: Option<Bench>,
    panel: FrontPanel,
    /// Searches of recordings take a core each.
    searches: Arc<tokio::sync::Semaphore>,
}

/// How the box is, for people.
#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Health {
    pub version: &'static str,
    pub frozen_by: Option<String>,
    pub pending: usize,
    #[schemars(with = "String")]
    pub light: Light,
    pub audit_head: String,
    pub alarms: Vec<String>,
}

impl Core {
    /// Opens the stored state. No console or GPIO line is touched until `start`.
    pub fn open(lock: FolderLock, config: Config) -> Result<Self> {
        let folder = lock.folder();
        let (keeper, inbox) = Keeper::new();
        let (gpio, bench) = match config.gpio.simulated.then(Gpio::simulated) {
            Some((gpio, bench)) => (gpio, Some(bench)),
            None => (Gpio::chip(config.gpio.chip.as_deref()), None),
        };
        let store = Store::open_anyway(folder)?;
        let (agents, vault) = (Agents::load(&store)?, Vault::load(&store, folder)?);
        let (users, door) = (Users::load(&store)?, Door::new());
        let passes = Passes::load(&store, &users);
        let poster = keeper.clone();
        let events = Arc::new(move |entry| {
            poster.post(move |gate, now| drop(gate.store.repeatable(now, EVENTS_IN_FULL, entry, |_| Ok(()))));
        });
        let (rack, agents) =
            (Arc::new(Rack::new(Arc::new(config), folder, vault, gpio, events)), Arc::new(agents));
        let gate = Gate::new(Instant::now(), store, rack.clone(), agents.clone())?;
        keeper.start(inbox, gate, rack.clone()).map_err(Refusal::storage)?;
        let searches = Arc::new(tokio::sync::Semaphore::new(2));
        Ok(Self(Arc::new(Inner {
            lock,
            keeper,
            rack,
            agents,
            users,
            door,
            passes,
            setup_token: Mutex::default(),
            bench,
            panel: FrontPanel::default(),
            searches,
        })))
    }

    /// Opens the consoles, claims the GPIO lines, and takes up the requests that the last run left.
    pub async fn start(&self) -> Result<()> {
        let config = self.config();
        let started = self
            .call(move |gate, now| {
                let entry = Entry::by_box("box.started").with("version", env!("CARGO_PKG_VERSION"));
                let entry = entry.with("simulated_gpio", config.gpio.simulated.then_some(true));
                let _ = gate.store.commit(Outlasts::PowerCut, Some(&entry), |_| Ok(()));
                gate.store.start_checks(now);
                gate.reconfigure(config);
                gate.restore(now).unwrap_or_else(|refusal| {
                    tracing::error!("earlier requests were not taken up: {refusal}")
                });
                Ok(gate.store.head().seq)
            })
            .await?;
        self.set_up_panel().await;
        self.follow_adapters();
        self.start_chores(started);
        let opened = self.rack().hosts().into_iter().map(|host| async move {
            let _ = host.console.changes().wait_for(|()| !host.console.is_opening()).await;
        });
        let _ = tokio::time::timeout(OPENING_GRACE, futures_util::future::join_all(opened)).await;
        Ok(())
    }

    /// Waits until no console is offline.
    pub async fn consoles_online(&self) {
        for host in self.rack().hosts() {
            let _ = host.console.changes().wait_for(|()| host.console.offline().is_none()).await;
        }
    }

    /// Takes up `config`, or on an error keeps the old one whole. `by` is `None` for a signal.
    pub async fn reload(&self, by: Option<&Person>, config: Config) -> Result<()> {
        by.map(|person| person.must_be(Role::Admin)).transpose()?;
        let old = self.config();
        if (&old.state_dir, &old.gpio) != (&config.state_dir, &config.gpio) {
            return Code::Conflict
                .refuse("`state_dir` and [gpio] cannot change while the daemon runs.", "Restart it.");
        }
        let entry = Entry::new("config.reloaded", by.map_or("box".into(), Person::actor));
        let entry = entry.with("hosts", config.hosts.keys().collect::<Vec<_>>()).with("rules", &config.rules);
        self.call(move |gate, _| {
            gate.store.witness(&entry);
            gate.reconfigure(Arc::new(config));
            Ok(())
        })
        .await?;
        self.set_up_panel().await;
        Ok(())
    }

    /// Stops agents' work, lets a power cycle finish, and puts all that is recorded on disk.
    pub async fn stop(&self) {
        for ticket in self.call(|gate, _| Ok(gate.close())).await.unwrap_or_default() {
            ticket.ended().await;
        }
        self.close_panel().await;
        self.rack().close().await;
        let rack = self.0.rack.clone();
        let _ = self
            .call(move |gate, now| {
                rack.recorder.flush();
                gate.store.write_counts(now, true);
                gate.store.certify(&Entry::by_box("box.stopped")).map(drop)
            })
            .await;
    }

    /// Waits for a damaged database to be rebuilt. The daemon does not wait, and does that beside its work.
    pub async fn mend(&self) {
        let _ = self
            .call(|gate, _| {
                gate.store.mend_now();
                Ok(())
            })
            .await;
    }

    /// Moves all that is committed into the database's own file, before the process ends.
    pub async fn settle(&self) {
        let _ =
            self.call(|gate, _| Ok(gate.store.db().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)).await;
    }

    pub fn config(&self) -> Arc<Config> {
        self.rack().config()
    }

    pub fn folder(&self) -> &Folder {
        self.0.lock.folder()
    }

    pub fn authenticate(&self, token: &str) -> Result<Agent> {
        self.0.agents.authenticate(token)
    }

    /// The person behind a user id that the kernel has vouched for, at the control socket or the state folder.
    pub fn local_person(&self, uid: u32) -> Person {
        Person::local(uid)
    }

    pub fn pulse(&self) -> watch::Receiver<Pulse> {
        self.0.keeper.pulse()
    }

    /// Whether the gate answers, and can store what it decides. It tells nothing more.
    pub async fn is_healthy(&self) -> bool {
        self.call(|gate, _| Ok(gate.store.fault().is_none())).await.unwrap_or(false)
    }

    pub async fn health(&self, person: &Person) -> Result<Health> {
        let hosts = self.rack().hosts().into_iter().filter(|host| person.sees(&host.config));
        let relays = hosts.filter_map(|host| {
            Some(format!("A relay of {} cannot be used: {}", host.config.name, host.relay_fault()?))
        });
        let mut alarms: Vec<_> =
            relays.chain(self.rack().recorder.alarm()).chain(self.panel_faults()).collect();
        alarms.extend(self.undo_alarms(person).await?);
        let (person, folder) = (person.clone(), self.folder().clone());
        self.call(move |gate, now| {
            alarms.extend(folder.alarms());
            alarms.extend(gate.store.fault().map(|fault| format!("Agents are refused. {fault}")));
            Ok(Health {
                version: env!("CARGO_PKG_VERSION"),
                frozen_by: gate.frozen_by().map(str::to_owned),
                pending: gate.waiting(now, &person).len(),
                light: gate.light(),
                audit_head: gate.store.head().to_string(),
                alarms,
            })
        })
        .await
    }

    fn rack(&self) -> &Rack {
        &self.0.rack
    }

    async fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Gate, Instant) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.keeper.call(job).await
    }

    /// Counts one of an agent's calls against its rate.
    fn count_call(&self, agent: &Agent) -> Result<()> {
        agent.still_valid()?;
        agent.spend_call(Instant::now()).map_err(|_| {
            Code::TooFast.because(
                format!("You have passed the rate limit of {CALLS_PER_SECOND} calls a second."),
                "Slow down, and use `wait_ms` in place of polling.",
            )
        })
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Refusal::storage)?
}
