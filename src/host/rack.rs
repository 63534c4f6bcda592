//! Every host, kept in step with the config.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use super::dialer::Dialer;
use super::extra::Extras;
use super::keys::Keys;
use super::pump::{Duty, Pump};
use super::relay::{Board, Circuit, Relay};
use super::{Console, Host};
use crate::config::{Config, HostConfig};
use crate::dialect::mask::Masker;
use crate::dialect::reader::Settings;
use crate::gpio::Gpio;
use crate::identity::{Caller, Vault};
use crate::store::Folder;
use crate::store::audit::Entry;
use crate::store::recording::Recorder;
use crate::text::{nearest, quoted};
use crate::{Code, Result};

/// Takes what happens to hosts by itself to the audit log. It never blocks.
pub(crate) type Events = Arc<dyn Fn(Entry) + Send + Sync>;

pub(crate) struct Rack {
    pub vault: Arc<Vault>,
    pub dialer: Arc<Dialer>,
    pub(super) extras: Mutex<Extras>,
    pub recorder: Recorder,
    pub gpio: Gpio,
    board: Board,
    events: Events,
    config: RwLock<Arc<Config>>,
    hosts: RwLock<BTreeMap<String, Arc<Host>>>,
    maskers: RwLock<Maskers>,
    running: Mutex<Running>,
}

struct Maskers {
    everything: Masker,
    stored_secrets: Masker,
}

#[derive(Default)]
struct Running {
    pumps: HashMap<String, Pump>,
    relays: HashMap<Circuit, Arc<Relay>>,
}

impl Rack {
    /// A rack with nothing opened or claimed yet.
    pub fn new(config: Arc<Config>, folder: &Folder, vault: Vault, gpio: Gpio, events: Events) -> Self {
        let vault = Arc::new(vault);
        Self {
            dialer: Arc::new(Dialer::new(vault.clone(), Keys::new(folder))),
            extras: Mutex::default(),
            maskers: RwLock::new(Maskers::new(&config, &vault)),
            recorder: Recorder::open(&folder.recordings(), config.recordings.quota_bytes()),
            vault,
            board: Board {
                gpio: gpio.clone(),
                folder: folder.clone(),
                stagger: std::time::Duration::from_millis(config.gpio.stagger_ms.unwrap_or(500).into()),
                last_start: Arc::default(),
            },
            gpio,
            events,
            config: RwLock::new(config),
            hosts: RwLock::default(),
            running: Mutex::default(),
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.read().clone()
    }

    pub fn folder(&self) -> &Folder {
        &self.board.folder
    }

    pub fn raise(&self, event: Entry) {
        (self.events)(event);
    }

    pub fn hosts(&self) -> Vec<Arc<Host>> {
        self.hosts.read().values().cloned().collect()
    }

    pub fn host(&self, name: &str) -> Option<Arc<Host>> {
        self.hosts.read().get(name).cloned()
    }

    /// The config of the host that a caller names. One that the caller may not see does not exist.
    pub fn config_for(&self, caller: &Caller, name: &str) -> Result<Arc<HostConfig>> {
        let config = self.config();
        let seen = || config.hosts.values().filter(|host| caller.sees(host));
        if let Some(host) = seen().find(|host| host.name.eq_ignore_ascii_case(name.trim())) {
            return Ok(host.clone());
        }
        let next = match (nearest(name, seen().map(|host| host.name.as_str())), caller) {
            (Some(near), _) => format!("Did you mean `{near}`?"),
            (None, Caller::Agent(_)) => "Call list_hosts for the names.".into(),
            (None, Caller::Person(_)) => "See `portcullis hosts`.".into(),
        };
        Code::NotFound.refuse(format!("There is no host {}.", quoted(name)), next)
    }

    pub fn host_for(&self, caller: &Caller, name: &str) -> Result<Arc<Host>> {
        self.host(&self.config_for(caller, name)?.name)
            .ok_or_else(|| Code::Unavailable.because("That host is not open yet.", "Try again in a moment."))
    }

    /// For what agents read from `host`. The box's own secrets are hidden whatever its config says.
    pub fn masker(&self, host: &HostConfig) -> Masker {
        let maskers = self.maskers.read();
        if host.mask_secrets { maskers.everything.clone() } else { maskers.stored_secrets.clone() }
    }

    /// For the audit log and for stored requests.
    pub fn mask(&self, text: &str) -> String {
        self.maskers.read().everything.text(text)
    }

    pub fn secrets_changed(&self) {
        *self.maskers.write() = Maskers::new(&self.config(), &self.vault);
    }

    /// Opens, keeps and closes consoles and relays to match `config`. What has not changed is not touched.
    pub fn apply(&self, config: Arc<Config>) {
        let mut running = self.running.lock();
        let old_config = std::mem::replace(&mut *self.config.write(), config.clone());
        self.secrets_changed();
        self.recorder.set_quota(config.recordings.quota_bytes());
        let reread_all = old_config.profiles != config.profiles;
        let mut old_pumps = std::mem::take(&mut running.pumps);
        let mut consoles = Vec::new();
        for (name, host) in &config.hosts {
            let before = self.host(name);
            let console = match &before {
                Some(before) => before.console.clone(),
                None => {
                    Arc::new(Console::new(name, self.recorder.track(name), reader_settings(&config, host)))
                }
            };
            let before = before.as_ref().map(|before| &before.config);
            if before.is_some_and(|b| reread_all || b.profile != host.profile || b.encoding != host.encoding)
            {
                console.reread(reader_settings(&config, host));
            }
            let pump = match old_pumps.remove(name) {
                Some(pump) if before.is_some_and(|before| before.has_line_of(host)) => pump,
                previous => Pump::start(self.duty(&console, host), previous),
            };
            running.pumps.insert(name.clone(), pump);
            consoles.push((host.clone(), console));
        }
        let mut hosts = self.hosts.write();
        hosts.clear();
        let wanted: Vec<_> = config.hosts.values().flat_map(|host| Circuit::of(host)).flatten().collect();
        running.relays.retain(|circuit, _| wanted.iter().any(|(wanted, _)| wanted == circuit));
        for (config, console) in consoles {
            let [power, reset] = Circuit::of(&config).map(|circuit| {
                let (circuit, pause) = circuit?;
                let claim = || Relay::claim(circuit, pause, &self.board, &config.name, &self.events);
                Some(running.relays.entry(circuit).or_insert_with(claim).clone())
            });
            hosts.insert(config.name.clone(), Arc::new(Host { config, console, power, reset }));
        }
    }

    pub(super) fn duty(&self, console: &Arc<Console>, host: &Arc<HostConfig>) -> Duty {
        Duty {
            console: console.clone(),
            host: host.clone(),
            dialer: self.dialer.clone(),
            simulated_only: self.gpio.is_simulated(),
            events: self.events.clone(),
        }
    }

    /// Closes every console, and lets every relay finish switching on.
    pub async fn close(&self) {
        let running = std::mem::take(&mut *self.running.lock());
        futures_util::future::join_all(running.pumps.into_values().map(Pump::stop)).await;
        futures_util::future::join_all(running.relays.values().map(|relay| relay.at_rest())).await;
        self.hosts.write().clear();
    }
}

impl Maskers {
    fn new(config: &Config, vault: &Vault) -> Self {
        let everything = Masker::new(&config.profiles).knowing(&vault.typeable_values());
        Self { stored_secrets: everything.known_only(), everything }
    }
}

pub(super) fn reader_settings(config: &Config, host: &HostConfig) -> Settings {
    let profile = host.profile.as_ref().and_then(|name| config.profiles.get(name)).cloned();
    Settings { profiles: config.profiles.clone(), profile, encoding: host.encoding }
}
