//! What is plugged in, and making a host of it.

use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::adapters::{Adapter, System, Watcher};
use crate::config::{AgentAccess, Config, Edit, Keys};
use crate::gate::{Action, Status};
use crate::identity::{Person, Role};
use crate::ops::keeper::Keeper;
use crate::ops::{AwaitsButton, Core, blocking};
use crate::store::audit::Entry;
use crate::text::quoted;
use crate::{Code, Result};

const USUAL_BAUD: u32 = 9600;
const OPENING_WAIT: Duration = Duration::from_secs(5);
/// Enough for a full hub each minute. A loose plug makes more, and those are only counted.
const EVENTS_IN_FULL: u32 = 64;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Adoption {
    /// Its path, socket or serial number. With none, the only adapter that no host uses.
    pub adapter: Option<String>,
    pub name: String,
    /// With none, the rate is found by sending keys that clear the line.
    pub baud: Option<u32>,
    /// There is no default: the person must be asked.
    pub agent_access: AgentAccess,
    /// Names the adapter by serial number, and not by socket.
    #[serde(default)]
    pub by_serial: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Adopted {
    pub host: String,
    pub path: String,
    pub baud: u32,
    /// Why the rate is only the usual one, if it was to be found.
    pub baud_not_found: Option<String>,
    /// If present, the host is not there yet.
    pub pending: Option<AwaitsButton>,
}

impl Core {
    /// Plugging and unplugging are audited, so [`Core::pulse`] tells when to ask again.
    pub async fn adapters(&self, person: &Person) -> Result<Vec<Adapter>> {
        person.must_be(Role::Viewer)?;
        let config = self.config();
        let seen = |adapter: &Adapter| {
            let host = adapter.host.as_ref().and_then(|name| config.hosts.get(name));
            person.sees_everything() || host.is_some_and(|host| person.sees(host))
        };
        let mut all = blocking(|| Ok(System::default().adapters())).await?;
        all.iter_mut().for_each(|adapter| adapter.host = host_on(&config, adapter));
        Ok(all.into_iter().filter(seen).collect())
    }

    pub async fn adopt(&self, person: &Person, adoption: Adoption) -> Result<Adopted> {
        person.must_be_everywhere(Role::Admin)?;
        let Adoption { adapter, name, baud, agent_access, by_serial } = adoption;
        let adapter = pick(self.adapters(person).await?, adapter.as_deref().map(str::trim))?;
        let path = if by_serial { adapter.path_by_serial } else { Some(adapter.path) }.ok_or_else(|| {
            Code::Conflict.because("That adapter has no serial number of its own.", "Name it by its socket.")
        })?;
        let (host, path, rate) =
            (name.trim().to_owned(), path.display().to_string(), baud.unwrap_or(USUAL_BAUD));
        let keys = [("serial", json!(path)), ("baud", json!(rate)), ("agent_access", json!(agent_access))];
        let keys = Keys::from_iter(keys.map(|(key, value)| (key.to_owned(), value)));
        let added = self.edit_config(person, None, vec![Edit::AddHost { name: host.clone(), keys }]).await?;
        let mut adopted = Adopted { host, path, baud: rate, baud_not_found: None, pending: added.pending };
        self.opened(&adopted.host).await;
        if baud.is_none() {
            match self.keep_detected_baud(person, &adopted.host).await {
                Ok(found) => adopted.baud = found,
                Err(_) if adopted.pending.is_some() => {
                    adopted.baud_not_found = Some("The host is not there yet.".into())
                }
                Err(refusal) => adopted.baud_not_found = Some(refusal.problem),
            }
        }
        Ok(adopted)
    }

    async fn keep_detected_baud(&self, person: &Person, host: &str) -> Result<u32> {
        let result = self.act(person, host, Action::Baud { rate: None }, async {}).await?;
        let found = self.host(person, host).await?.baud.filter(|_| result.status == Status::Done);
        let found = found.ok_or_else(|| Code::Conflict.because(result.next.unwrap_or_default(), ""))?;
        let keys = Keys::from_iter([("baud".to_owned(), json!(found))]);
        self.edit_config(person, None, vec![Edit::ChangeHost { name: host.into(), keys }]).await?;
        Ok(found)
    }

    async fn opened(&self, name: &str) {
        let Some(host) = self.rack().host(name) else { return };
        let mut changes = host.console.changes();
        let _ = tokio::time::timeout(OPENING_WAIT, changes.wait_for(|()| !host.console.is_opening())).await;
    }

    pub(in crate::ops) fn follow_adapters(&self) {
        let keeper = self.0.keeper.clone();
        tokio::spawn(async move {
            if let Err(error) = follow(keeper).await {
                tracing::warn!("adapters that are plugged in will not be announced: {error}");
            }
        });
    }
}

async fn follow(keeper: Keeper) -> std::io::Result<()> {
    let (system, watcher) = (System::default(), Watcher::new()?);
    let (mut changed, mut known) = (watcher.subscribe(), None::<Vec<Adapter>>);
    loop {
        system.folders().iter().try_for_each(|folder| watcher.add(folder))?;
        let system = system.clone();
        let now = tokio::task::spawn_blocking(move || system.adapters()).await?;
        let before = known.as_ref().unwrap_or(&now);
        let among = |all: &[Adapter], one: &Adapter| all.iter().any(|other| other.device == one.device);
        let gone = before.iter().filter(|old| !among(&now, old)).map(|old| ("adapter.unplugged", old));
        // udev's links follow the device by a moment.
        let came = now.iter().filter(|new| !before.contains(new));
        let came =
            came.map(|new| (if among(before, new) { "adapter.named" } else { "adapter.plugged" }, new));
        for (event, adapter) in gone.chain(came) {
            let entry = Entry::by_box(event).with("path", &adapter.path).with("socket", &adapter.socket);
            let entry = entry.with("serial_number", &adapter.serial_number);
            keeper.post(move |gate, now: Instant| {
                drop(gate.store.repeatable(now, EVENTS_IN_FULL, entry, |_| Ok(())))
            });
        }
        known = Some(now);
        changed.changed().await.map_err(std::io::Error::other)?;
    }
}

fn host_on(config: &Config, adapter: &Adapter) -> Option<String> {
    let mut hosts = config.hosts.values();
    hosts
        .find(|host| host.endpoint.port().is_some_and(|port| adapter.is_at(&port)))
        .map(|host| host.name.clone())
}

fn pick(mut adapters: Vec<Adapter>, name: Option<&str>) -> Result<Adapter> {
    adapters.retain(|adapter| name.map_or(adapter.host.is_none(), |name| adapter.answers_to(name)));
    match (&adapters[..], name) {
        ([Adapter { host: Some(host), .. }], _) => Code::Conflict
            .refuse(format!("That adapter belongs to {host}."), "Pick another, or remove that host."),
        ([one], _) => Ok(one.clone()),
        ([], Some(name)) => Code::NotFound
            .refuse(format!("There is no adapter {}.", quoted(name)), "See `portcullis adapters`."),
        ([], None) => {
            Code::NotFound.refuse("No adapter is free.", "Plug one in, and see `portcullis adapters`.")
        }
        (several, _) => {
            let paths: Vec<_> = several.iter().map(|adapter| adapter.path.display().to_string()).collect();
            Code::Conflict.refuse(
                format!("{} adapters fit.", several.len()),
                format!("Name one of: {}.", paths.join(", ")),
            )
        }
    }
}
