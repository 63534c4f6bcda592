//! What the store does by itself: coming back after a fault, and looking for damage.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rusqlite::{Connection, MAIN_DB};
use serde::Serialize;

use super::audit::{self, Entry, Head};
use super::essentials::Essentials;
use super::examine::{self, Trouble};
use super::{Outlasts, Store, blank, read_only, salvage, set, setting};
use crate::{Code, Refusal, Result};

const RETRY: Duration = Duration::from_secs(3);
/// How often work on another thread is looked in on.
const POLL: Duration = Duration::from_millis(100);
const CHECK_EVERY: Duration = Duration::from_secs(7 * 24 * 3600);
/// The least time between checks that errors ask for.
const CHECK_PAUSE: Duration = Duration::from_secs(10);
const DAMAGED_ARCHIVES: &str = "damaged_archives";

/// Some query, on whichever connection, has met damage.
pub(super) static SUSPECT: AtomicBool = AtomicBool::new(false);

type Change = Box<dyn Fn(&Connection) -> rusqlite::Result<()> + Send>;

#[derive(Default)]
pub(super) struct Upkeep {
    /// Why the connection is to a stand-in in memory, which holds only the essentials.
    trouble: Option<Trouble>,
    /// Changes that are in force but not yet stored, by what they are about.
    owed: BTreeMap<String, (Entry, Change)>,
    /// How many entries only the journal has.
    pub unstored: u64,
    recovered: bool,
    retry_at: Option<Instant>,
    check_at: Option<Instant>,
    checked: Option<Instant>,
    work: Option<JoinHandle<Done>>,
}

enum Done {
    /// With the names of the damaged archives.
    Checked(Result<(), Trouble>, Vec<String>),
    Rebuilt(Result<Essentials>),
}

impl Store {
    /// For a change that narrows what someone may do, and is in force already. If the disk refuses it, it is
    /// stored before anything else once the disk is back. A later one `about` the same thing replaces it.
    pub fn insist(
        &mut self,
        about: String,
        entry: Entry,
        change: impl Fn(&Connection) -> rusqlite::Result<()> + Send + 'static,
    ) -> Result<()> {
        let stored = self.commit(Outlasts::PowerCut, Some(&entry), &change);
        stored.map_err(|fault| {
            self.upkeep.owed.insert(about, (entry.with("stored_late", true), Box::new(change)));
            let next = "The change is in force, and is stored when the disk is back. A restart before then undoes it.";
            Refusal { next: next.into(), ..fault }
        })
    }

    pub fn insist_on_setting(
        &mut self,
        name: &'static str,
        entry: Entry,
        value: &impl Serialize,
    ) -> Result<()> {
        let value = serde_json::json!(value);
        self.insist(name.into(), entry, move |db| set(db, name, &value))
    }

    /// Looks through all that is stored, on a thread of its own: once soon, and then weekly. A large database
    /// first waits a second for each MiB, to leave the card to whoever has just started the box.
    pub fn start_checks(&mut self, now: Instant) {
        let size = self.folder.database().metadata().map_or(0, |file| file.len());
        self.upkeep.check_at = Some(now + Duration::from_secs(size >> 20));
    }

    /// Whether it has come back from a fault since this was last asked.
    pub fn has_recovered(&mut self) -> bool {
        std::mem::take(&mut self.upkeep.recovered)
    }

    /// Does what is due, and says when to call again.
    pub fn tend(&mut self, now: Instant) -> Option<Instant> {
        if self.upkeep.work.as_ref().is_some_and(JoinHandle::is_finished) {
            self.finish_work();
        }
        if self.fault.is_none() {
            self.upkeep.retry_at = None;
            for what in self.folder.take_unaudited() {
                self.witness(&Entry::by_box("store.damaged").with("what", what));
            }
        } else if self.upkeep.retry_at.is_none_or(|at| at <= now) {
            self.retry();
            self.upkeep.retry_at = Some(Instant::now() + RETRY);
        }
        let Upkeep { trouble, work, check_at, checked, .. } = &mut self.upkeep;
        if SUSPECT.swap(false, Relaxed) {
            *check_at = check_at.map(|_| checked.map_or(now, |at| at + CHECK_PAUSE));
        }
        if trouble.is_none() && work.is_none() && check_at.is_some_and(|at| at <= now) {
            (*checked, *check_at) = (Some(now), Some(now + CHECK_EVERY));
            self.check();
        }
        let Upkeep { trouble, work, check_at, retry_at, .. } = &self.upkeep;
        let retry = self.fault.as_ref().map(|_| retry_at.unwrap_or(now));
        let next = if work.is_some() { Some(now + POLL) } else { check_at.filter(|_| trouble.is_none()) };
        retry.into_iter().chain(next).min()
    }

    /// Waits for the database to be rebuilt, if it has to be.
    pub fn mend_now(&mut self) {
        if matches!(self.upkeep.trouble, Some(Trouble::Damaged(_))) {
            self.retry();
            self.finish_work();
        }
    }

    /// Refuses every change from now on, while the essentials can still be read.
    pub(super) fn stand_in(&mut self, trouble: Trouble) -> Result<()> {
        let db = blank()?;
        if let Some(Err(error)) = self.essentials.as_ref().map(|essentials| essentials.fill(&db)) {
            tracing::error!("not all users and settings could be read: {error}");
        }
        if matches!(trouble, Trouble::Later) {
            db.execute_batch("DELETE FROM agents; DELETE FROM settings; DELETE FROM undos")?;
        }
        self.db = db;
        self.fail(trouble.refusal());
        self.upkeep.trouble = Some(trouble);
        Ok(())
    }

    pub(super) fn fail(&mut self, fault: Refusal) {
        if self.fault.as_ref() != Some(&fault) {
            tracing::error!("agents are refused for now: {fault}");
        }
        self.fault = Some(fault);
    }

    /// Ends a fault, if the disk takes what is owed.
    pub(super) fn recover(&mut self) -> Result<()> {
        let Some(fault) = self.fault.clone() else { return Ok(()) };
        if self.upkeep.trouble.is_some() {
            return Err(fault);
        }
        while let Some((about, (entry, change))) = self.upkeep.owed.pop_first() {
            if let Err(error) = self.transact(Outlasts::PowerCut, Some(&entry), &change) {
                self.upkeep.owed.insert(about, (entry, change));
                return Err(error.into());
            }
        }
        let entry = Entry::by_box("store.recovered").with("from", fault.problem);
        let entry = entry.with("entries_only_in_journal", self.upkeep.unstored);
        self.transact(Outlasts::PowerCut, Some(&entry), |_| Ok(()))?;
        (self.fault, self.upkeep.unstored, self.upkeep.recovered) = (None, 0, true);
        Ok(())
    }

    fn retry(&mut self) {
        let is_read_only = self.db.is_readonly(MAIN_DB).unwrap_or(false);
        match &self.upkeep.trouble {
            Some(Trouble::Later) => {}
            Some(Trouble::Damaged(why)) if self.upkeep.work.is_none() => {
                let (folder, why, essentials) = (self.folder.clone(), why.clone(), self.essentials.clone());
                let head = self.head.clone();
                self.spawn(move || Done::Rebuilt(salvage::rebuild(&folder, &why, essentials.as_ref(), head)));
            }
            Some(Trouble::Damaged(_)) => {}
            Some(Trouble::Blocked(_)) => self.reopen(),
            None if is_read_only && self.folder.is_writable() => self.reopen(),
            None => drop(self.recover()),
        }
    }

    fn reopen(&mut self) {
        let mut attempt = || {
            // Connections in one process share a log's index, even one that was opened read-only.
            self.db = blank()?;
            let mut known = self.essentials.clone();
            let opened = Self::connect(&self.folder, &mut known);
            let generation = |it: &Option<Essentials>| it.as_ref().map_or(0, |it| it.generation);
            if generation(&known) > generation(&self.essentials) {
                return Err(Trouble::Blocked(Code::Unavailable.because(
                    "The database can be read again, and has users or settings that could not be read before.",
                    "Restart the daemon.",
                )));
            }
            let db = opened?;
            (self.head, self.db, self.upkeep.trouble) = (Head::stored(&db)?, db, None);
            Ok(())
        };
        let _ = match attempt() {
            Ok(()) => self.recover().map_err(|fault| self.fail(fault)),
            Err(trouble) => self.stand_in(trouble).map_err(|fault| self.fail(fault)),
        };
    }

    fn check(&mut self) {
        let folder = self.folder.clone();
        self.spawn(move || {
            let database = read_only(&folder).map_err(Trouble::from).and_then(examine::thoroughly);
            Done::Checked(database, audit::damaged_archives(&folder))
        });
    }

    fn spawn(&mut self, work: impl FnOnce() -> Done + Send + 'static) {
        self.upkeep.work = std::thread::Builder::new().name("store-upkeep".into()).spawn(work).ok();
    }

    fn finish_work(&mut self) {
        match self.upkeep.work.take().and_then(|work| work.join().ok()) {
            Some(Done::Checked(database, archives)) => {
                self.report_archives(&archives);
                if let (Err(trouble @ Trouble::Damaged(_)), None) = (database, &self.upkeep.trouble) {
                    let _ = self.stand_in(trouble);
                    self.upkeep.retry_at = None;
                }
                tracing::info!("looked through the stored state for damage");
            }
            Some(Done::Rebuilt(Ok(essentials))) => {
                (self.essentials, self.spare_is_due) = (Some(essentials), true);
                self.reopen();
            }
            Some(Done::Rebuilt(Err(fault))) => self.fail(fault),
            None => {}
        }
    }

    /// Nothing can mend an archive, so each is told of once.
    fn report_archives(&mut self, damaged: &[String]) {
        let told: Vec<String> = setting(&self.db, DAMAGED_ARCHIVES).ok().flatten().unwrap_or_default();
        for name in damaged.iter().filter(|name| !told.contains(name)) {
            self.folder
                .report(format!("{name} is damaged. `portcullis audit verify` names the lost entries."), &[]);
        }
        if told != damaged {
            let _ = self.commit(Outlasts::PowerCut, None, |db| set(db, DAMAGED_ARCHIVES, &damaged));
        }
    }
}
