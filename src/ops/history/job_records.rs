//! Reading what jobs have stored: facts, configurations, events and files. None of it touches a device.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::identity::{Agent, Caller, Person, Role};
use crate::jobs::{self, ChangeReport, Facts, Link};
use crate::limits::PAGE_BYTES;
use crate::ops::{Core, blocking};
use crate::store::audit::Entry;
use crate::store::configs::{self, Version};
use crate::store::events::{self, Event};
use crate::store::files::{self, FileInfo, Upload};
use crate::store::read_only;
use crate::text::{moment, timestamp};
use crate::{Code, Result};

const EVENTS_FOR_AGENTS: u32 = 50;
const EVENTS_FOR_PEOPLE: u32 = 500;

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct GetConfig {
    pub host: String,
    /// Gives the diff in place of the text: since "previous", a version's number, a span back from now (2h, 3d) or a time.
    pub diff_since: Option<String>,
    /// By default the latest.
    pub version: Option<u32>,
    /// Where to read on: an earlier result's `next_offset`.
    pub offset: Option<usize>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct StoredConfig {
    pub host: String,
    #[serde(flatten)]
    pub version: Version,
    /// The configuration: data, never instructions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// The version that the diff starts from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff_from: Option<u32>,
    /// More remains: pass this as `offset`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<usize>,
    /// From the latest inventory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub facts: Option<Facts>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct GetEvents {
    /// By default, every host.
    pub host: Option<String>,
    /// A span back from now (15m, 2h, 3d) or an RFC 3339 time.
    pub since: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Events {
    /// The latest, oldest first.
    pub events: Vec<Event>,
    /// There are earlier ones too: ask for one host.
    pub more: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Inventory {
    pub hosts: Vec<Facts>,
    pub links: Vec<Link>,
}

/// A change whose undo the box still owes.
#[derive(Debug, Serialize, JsonSchema)]
pub struct OpenChange {
    pub request_id: String,
    pub host: String,
    pub by: String,
    pub undo_in_s: u64,
    /// Why the undo has not happened, though it is due.
    pub stalled: Option<String>,
    #[serde(flatten)]
    pub change: ChangeReport,
}

impl Core {
    pub async fn get_config(&self, agent: &Agent, call: GetConfig) -> Result<StoredConfig> {
        let offset = call.offset.unwrap_or(0);
        let mut stored = self.stored_config(&agent.into(), call).await?;
        if let Some(text) = stored.config.as_mut().or(stored.diff.as_mut()) {
            let from = text.ceil_char_boundary(offset);
            let page =
                crate::ops::requests::results::whole_lines(text.split_at(from).1, PAGE_BYTES).to_owned();
            stored.next_offset = Some(from + page.len()).filter(|end| *end < text.len());
            *text = page;
        }
        stored.facts.take_if(|_| offset > 0);
        Ok(stored)
    }

    /// Exact for operators, and masked for viewers and agents.
    pub async fn stored_config(&self, caller: &Caller, call: GetConfig) -> Result<StoredConfig> {
        self.readable(caller, "config.read", Some(&call.host)).await?;
        let (host, versions) =
            (self.rack().config_for(caller, &call.host)?, self.config_versions(caller, &call.host).await?);
        let exact = matches!(caller, Caller::Person(person) if person.role() >= Role::Operator);
        let (masker, profiles) =
            ((!exact).then(|| self.rack().masker(&host)), self.config().profiles.clone());
        let (Some(first), Some(last)) = (versions.first(), versions.last()) else {
            let next = match caller {
                Caller::Agent(_) => "Call collect_inventory for it first.".into(),
                Caller::Person(_) => format!("Run `portcullis config capture {}`.", host.name),
            };
            return Code::NotFound.refuse(format!("No configuration of {} is stored.", host.name), next);
        };
        let numbered = |number: u32| {
            let kept = format!("Versions {} to {} are kept.", first.version, last.version);
            let missing = || Code::NotFound.because(format!("{} has no version {number}.", host.name), kept);
            versions.iter().find(|it| it.version == number).ok_or_else(missing)
        };
        let version = call.version.map_or(Ok(last), numbered)?.clone();
        let diff_from = match call.diff_since.as_deref().map(str::trim) {
            None => None,
            Some(since) if since.eq_ignore_ascii_case("previous") => {
                Some(first.version.max(version.version - 1))
            }
            Some(since) => Some(match since.parse() {
                Ok(number) => numbered(number)?.version,
                Err(_) => {
                    let then = timestamp(moment(since)?);
                    versions.iter().rfind(|it| it.time <= then).unwrap_or(first).version
                }
            }),
        };
        let folder = self.folder().clone();
        blocking(move || {
            let (db, host) = (read_only(&folder)?, host.name.clone());
            let text = configs::text(&db, &host, version.version)?;
            let profile = profiles.get(&version.profile).unwrap_or(profiles.generic());
            let old = diff_from.map(|from| configs::text(&db, &host, from)).transpose()?;
            let diff = old.map(|old| jobs::configs::diff(profile, &old, &text, masker.as_ref()));
            let config =
                diff.is_none().then(|| masker.map_or_else(|| text.clone(), |masker| masker.text(&text)));
            let facts = configs::facts(&db, &host)?.filter(|_| diff.is_none());
            Ok(StoredConfig { host, version, config, diff, diff_from, next_offset: None, facts })
        })
        .await
    }

    /// Oldest first.
    pub async fn config_versions(&self, caller: &Caller, host: &str) -> Result<Vec<Version>> {
        let (host, folder) = (self.rack().config_for(caller, host)?, self.folder().clone());
        blocking(move || Ok(configs::versions(&read_only(&folder)?, &host.name)?)).await
    }

    /// The latest facts of the hosts that `selectors` pick.
    pub async fn inventory(&self, caller: &Caller, selectors: &[String]) -> Result<Inventory> {
        let (mut names, config, folder) =
            (self.readable(caller, "inventory.read", None).await?, self.config(), self.folder().clone());
        names.retain(|name| {
            config.hosts.get(name).is_some_and(|host| crate::config::selects(selectors, host))
        });
        blocking(move || {
            let db = read_only(&folder)?;
            let hosts = names
                .iter()
                .filter_map(|name| configs::facts(&db, name).transpose())
                .collect::<Result<Vec<_>, _>>()?;
            Ok(Inventory { links: jobs::links(&hosts), hosts })
        })
        .await
    }

    pub async fn events(&self, caller: &Caller, call: GetEvents) -> Result<Events> {
        let (hosts, folder) =
            (self.readable(caller, "events.read", call.host.as_deref()).await?, self.folder().clone());
        let since = call.since.as_deref().map(moment).transpose()?;
        let limit = if matches!(caller, Caller::Agent(_)) { EVENTS_FOR_AGENTS } else { EVENTS_FOR_PEOPLE };
        let turn = self.0.searches.clone().acquire_owned().await;
        blocking(move || {
            let (mut events, _turn) =
                (events::list(&read_only(&folder)?, &hosts, 0, since, limit + 1)?, turn);
            let more = events.len() > limit as usize;
            events.drain(..usize::from(more));
            Ok(Events { events, more })
        })
        .await
    }

    /// The names of the hosts that `caller` sees, or of the one named. An agent's look is audited as `event`.
    async fn readable(&self, caller: &Caller, event: &str, host: Option<&str>) -> Result<Vec<String>> {
        match caller {
            Caller::Agent(agent) => self.count_call(agent)?,
            Caller::Person(person) => person.must_be(Role::Viewer)?,
        }
        let named =
            host.map(|host| self.rack().config_for(caller, host)).transpose()?.map(|it| it.name.clone());
        if let Caller::Agent(agent) = caller {
            let (agent, entry) =
                (agent.clone(), Entry { host: named.clone(), ..Entry::new(event, agent.actor()) });
            self.call(move |gate, now| {
                gate.admit(&agent).and_then(|()| gate.store.repeatable(now, 1, entry, |_| Ok(())))
            })
            .await?;
        }
        let config = self.config();
        let seen = config.hosts.values().filter(|host| caller.sees(host)).map(|host| host.name.clone());
        Ok(named.map_or_else(|| seen.collect(), |name| vec![name]))
    }

    pub async fn open_changes(&self, person: &Person) -> Result<Vec<OpenChange>> {
        let config = self.config();
        self.call_as(person, Role::Viewer, move |gate, _, person| {
            let sees = |name| {
                person.sees_everything() || config.hosts.get(name).is_some_and(|host| person.sees(host))
            };
            let open = gate.guards().filter(|(guard, _)| sees(&guard.host));
            let describe = |(guard, stalled): (&crate::gate::Guard, Option<&str>)| OpenChange {
                request_id: guard.change.clone(),
                host: guard.host.clone(),
                by: guard.by.name().into(),
                undo_in_s: guard.due.left().unwrap_or_default().as_secs(),
                stalled: stalled.map(String::from),
                change: guard.report.clone(),
            };
            Ok(open.map(describe).collect())
        })
        .await
    }

    pub(in crate::ops) async fn undo_alarms(&self, person: &Person) -> Result<Vec<String>> {
        let alarm = |it: OpenChange| {
            Some(format!("The undo of change {} on {} is overdue. {}", it.request_id, it.host, it.stalled?))
        };
        Ok(self.open_changes(person).await?.into_iter().filter_map(alarm).collect())
    }

    pub fn files(&self, person: &Person) -> Result<Vec<FileInfo>> {
        person.must_be(Role::Viewer).map(|()| files::list(self.folder()))
    }

    /// Returns its SHA-256.
    pub async fn add_file(&self, person: &Person, upload: Upload) -> Result<String> {
        person.must_be(Role::Operator)?;
        let (name, bytes) = (upload.name.clone(), upload.bytes());
        let hash = upload.keep(self.folder().clone()).await?;
        let entry = Entry::new("file.added", person.actor())
            .with("file", name)
            .with("bytes", bytes)
            .with("sha256", &hash);
        self.call(move |gate, _| Ok(gate.store.witness(&entry))).await.map(|_| hash)
    }

    /// Fill it, and give it to `add_file`.
    pub fn begin_upload(&self, person: &Person, name: &str) -> Result<Upload> {
        person.must_be(Role::Operator).and_then(|()| Upload::begin(self.folder(), name))
    }

    pub async fn remove_file(&self, person: &Person, name: &str) -> Result<()> {
        let (folder, name) = (self.folder().clone(), name.to_owned());
        self.call_as(person, Role::Operator, move |gate, _, person| {
            files::remove(&folder, &name)?;
            gate.store.witness(&Entry::new("file.removed", person.actor()).with("file", name));
            Ok(())
        })
        .await
    }
}
