//! Backing the box up, and restoring it, while it runs.

use std::io::{Read, Write};

use serde::Serialize;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{AwaitsButton, Core, blocking};
use crate::backup::{self, Manifest, Staged};
use crate::config::{Config, HostConfig, check_port};
use crate::gate::{Amendment, Ask, Loosening, Status, Widening};
use crate::identity::{Person, Role};
use crate::store::audit::Entry;
use crate::text::{quoted, word};
use crate::{Code, Refusal, Result};

const LEAST_PASSPHRASE: usize = 8;

/// Deriving a key takes a quarter of a small Pi's memory.
static TURN: Semaphore = Semaphore::const_new(1);

#[derive(Debug, Serialize)]
pub struct Restored {
    pub backup: Manifest,
    pub hosts: usize,
    pub agents: usize,
    pub warnings: Vec<String>,
}

impl Core {
    /// The file holds every secret of the box, so it is for admins of all of it, and on record first.
    pub async fn backup(
        &self,
        person: &Person,
        passphrase: String,
        recordings: bool,
        file: impl Write + Send + 'static,
    ) -> Result<()> {
        let turn = self.turn_of(person)?;
        if passphrase.chars().count() < LEAST_PASSPHRASE {
            return Code::BadArgument.refuse(
                format!("A backup needs a passphrase of at least {LEAST_PASSPHRASE} characters."),
                "Give it as the first line of standard input.",
            );
        }
        let entry = Entry::new("backup.made", person.actor()).with("via", person.via());
        self.call_as(person, Role::Admin, move |gate, _, _| Ok(gate.store.witness(&entry))).await?;
        let config = self.config();
        blocking(move || {
            let _turn = turn;
            backup::write(&config, recordings, passphrase, file)
        })
        .await
    }

    /// Checks a backup, and leaves it for [`backup::take_up`], which needs the core to have stopped.
    /// `on_pending` is awaited first if it has to wait for the button.
    pub async fn restore<F: Future<Output = ()>>(
        &self,
        person: &Person,
        passphrase: String,
        file: impl Read + Send + 'static,
        on_pending: impl FnOnce(AwaitsButton) -> F,
    ) -> Result<Restored> {
        let (turn, running) = (self.turn_of(person)?, self.config());
        let (staged, _turn) =
            blocking(move || Ok((Staged::unpack(&running, passphrase, file)?, turn))).await?;
        if !person.is_local() {
            stays_off_the_box(&self.config(), &staged.config)?;
            let (config, agents) = (staged.config.clone(), staged.agents.clone());
            let widens = self.call(move |gate, now| Ok(gate.widened_by(now, &config, &agents))).await?;
            self.clear_restore(person, &staged.manifest, widens, on_pending).await?;
        }
        let restored = Restored {
            backup: staged.manifest.clone(),
            hosts: staged.config.hosts.len(),
            agents: staged.agents.len(),
            warnings: staged.warnings.clone(),
        };
        let entry = Entry::new("backup.restored", person.actor()).with("via", person.via());
        let (entry, folder) = (entry.with("backup", &staged.manifest), self.folder().clone());
        self.call_as(person, Role::Admin, move |gate, _, _| {
            if gate.store.db().prepare("SELECT 1 FROM undos")?.exists([])? {
                return Code::Conflict.refuse(
                    "A change to a device is not confirmed yet, and a restore would lose its undo.",
                    "Confirm it or let it undo itself, then restore again.",
                );
            }
            gate.store.witness(&entry);
            staged.commit(&folder, &entry.with("replaced_head", gate.store.head().to_string()))
        })
        .await?;
        Ok(restored)
    }

    /// For a core that was never started, and is not used again.
    pub fn take_up_restore(&self) -> Result<()> {
        match backup::is_waiting(self.folder()) {
            true => backup::take_up(&self.0.lock, &self.config().path).map_err(Refusal::storage),
            false => Ok(()),
        }
    }

    fn turn_of(&self, person: &Person) -> Result<SemaphorePermit<'static>> {
        person.must_be_everywhere(Role::Admin)?;
        TURN.try_acquire().ok().filter(|_| !backup::is_waiting(self.folder())).ok_or_else(|| {
            Code::Conflict.because("Another backup or restore is under way.", "Try again when it has ended.")
        })
    }

    /// A backup also brings profiles and a database, whose effect no comparison of policy can show. So on a
    /// box with a button it always takes a press.
    async fn clear_restore<F: Future<Output = ()>>(
        &self,
        person: &Person,
        backup: &Manifest,
        mut widens: Vec<Widening>,
        on_pending: impl FnOnce(AwaitsButton) -> F,
    ) -> Result<()> {
        let has_button = self.config().panel.button.is_some();
        if has_button && widens.is_empty() {
            widens.push(Widening { host: "*".into(), what: "the backup's agents and profiles apply".into() });
        }
        let amendment =
            Amendment::Restore(format!("{} made {}", quoted(&backup.box_name), quoted(&backup.made)));
        let loosening = Loosening { amendment, widens: widens.clone() };
        match (has_button, widens.is_empty()) {
            (_, true) => return Ok(()),
            (true, _) => {}
            (false, _) => {
                return Code::NeedsButton.refuse(
                    format!("This needs the button, and the box has none ({}).", loosening.why()),
                    "Restore it on the box itself.",
                );
            }
        }
        let ticket = self.submit_as(person, Ask::Loosen(loosening)).await?;
        on_pending(AwaitsButton { request_id: ticket.request().id.clone(), widens }).await;
        ticket.ended().await;
        match ticket.request().status {
            Status::Done => Ok(()),
            status => Code::NeedsButton
                .refuse(format!("The restore was not approved: {}.", word(&status)), "Nothing was changed."),
        }
    }
}

/// What only the config file on the box may set cannot come over the network in a backup either.
fn stays_off_the_box(running: &Config, restored: &Config) -> Result<()> {
    let is_new =
        |host: &&HostConfig| running.hosts.get(&host.name).is_none_or(|old| old.endpoint != host.endpoint);
    for host in restored.hosts.values().map(AsRef::as_ref) {
        let access = running.hosts.get(&host.name).map(|old| old.agent_access);
        if host.endpoint.kind() == "command" && (is_new(&host) || access != Some(host.agent_access)) {
            return Code::Forbidden.refuse(
                format!("The backup has the `command` host {}, which runs on the box itself.", host.name),
                "Restore it on the box.",
            );
        }
        Some(host).filter(is_new).map_or(Ok(()), check_port)?;
    }
    Ok(())
}
