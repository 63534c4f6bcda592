//! A console as one exchange sees it: usable for as long as its permit stands and its line stays open.

mod alarm;

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::MutexGuard;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::Console;
use super::exchange::{Heard, Stop, Wire};
use super::transport::{Control, Link};
use crate::dialect::mask::{LineMasker, Masker};
use crate::dialect::reader::Reader;
use crate::dialect::{Platform, Sighting};
use crate::gate::{Action, Permit};

/// How long a silence is doubted while bytes wait in the kernel, and how long taking back may take.
const GRACE: Duration = Duration::from_millis(250);

pub(super) struct Held<'a> {
    permit: &'a Permit,
    console: &'a Console,
    /// Weak, so that a line that has ended closes at once.
    link: Weak<dyn Link>,
    changes: watch::Receiver<()>,
    heard: u64,
    /// Whether there can be anything to take back.
    has_sent: bool,
    masker: Masker,
    /// Made at the first line of output, when most is known about the platform.
    output_masker: Option<LineMasker>,
    showed_log_line: bool,
    platform: parking_lot::Mutex<Platform>,
}

impl<'a> Held<'a> {
    pub fn new(permit: &'a Permit, masker: Masker) -> Result<Self, Stop> {
        let console = &**permit.console();
        let link = Arc::downgrade(&console.link().map_err(Stop::Offline)?);
        let platform = console.reader().platform().into();
        console.begin_exchange();
        let (changes, heard) = (console.changes(), console.end());
        Ok(Self {
            permit,
            console,
            link,
            changes,
            heard,
            has_sent: false,
            masker,
            output_masker: None,
            showed_log_line: false,
            platform,
        })
    }

    /// The line that the exchange began on. A line opened since may lead to another session.
    fn link(&self) -> Result<Arc<dyn Link>, Stop> {
        let link = self.console.link().map_err(Stop::Offline)?;
        if !Weak::ptr_eq(&self.link, &Arc::downgrade(&link)) {
            return Err(Stop::Offline("it closed and was opened again".into()));
        }
        Ok(link)
    }

    fn cleared_link(&self) -> Result<Arc<dyn Link>, Stop> {
        self.permit.standing().map_err(Stop::Halted)?;
        self.link()
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let masker = self.output_masker.take().unwrap_or_else(|| self.new_output_masker());
        self.console.end_exchange(Some(masker));
    }
}

impl Held<'_> {
    /// A filter's exit code must not tell what its masked output does not.
    pub fn masked_exit_code(&self, code: i32) -> i32 {
        if self.showed_log_line { code } else { self.masker_as_it_stands().exit_code(code) }
    }

    fn masker_as_it_stands(&self) -> LineMasker {
        self.output_masker.clone().unwrap_or_else(|| self.new_output_masker())
    }

    fn new_output_masker(&self) -> LineMasker {
        match self.permit.action() {
            Action::Command { line, .. } => self.masker.output_of(&self.platform.lock(), line),
            _ => self.masker.lines(),
        }
    }
}

impl Wire for Held<'_> {
    fn reader(&self) -> MutexGuard<'_, Reader> {
        self.console.reader()
    }

    async fn wait(&mut self, mut deadline: Instant) -> Result<Heard, Stop> {
        let mut doubted = false;
        loop {
            self.changes.mark_unchanged();
            self.permit.standing().map_err(Stop::Halted)?;
            let end = self.console.end();
            if std::mem::replace(&mut self.heard, end) != end {
                return Ok(Heard::Output);
            }
            let link = self.link()?;
            if Instant::now() >= deadline {
                // On a loaded box the timer can fire before the pump has had its turn.
                if doubted || !(link.has_unread() || self.console.end() != end) {
                    return Ok(Heard::Silence);
                }
                (doubted, deadline) = (true, Instant::now() + GRACE);
            }
            drop(link);
            tokio::select! {
                _ = self.changes.changed() => {}
                _ = self.permit.withdrawn() => {}
                () = alarm::at(deadline) => {}
            }
        }
    }

    async fn send(&mut self, bytes: &[u8]) -> Result<(), Stop> {
        let link = self.cleared_link()?;
        self.has_sent = true;
        tokio::select! {
            biased;
            written = link.write(bytes) => written.map_err(Stop::Refused),
            why = self.permit.withdrawn() => Err(Stop::Halted(why)),
        }
    }

    async fn take_back(&mut self, bytes: &[u8]) {
        if let (true, Ok(link)) = (self.has_sent, self.link()) {
            let _ = timeout(GRACE, link.write(bytes)).await;
        }
    }

    async fn control(&mut self, control: Control) -> Result<(), Stop> {
        let link = self.cleared_link()?;
        link.control(control).await.map_err(Stop::Refused)?;
        self.console.reader().set_timing(link.timing());
        Ok(())
    }

    fn cleared_for(&self, sighting: &Sighting, platform: &Platform) -> bool {
        self.platform.lock().clone_from(platform);
        self.permit.covers(sighting, platform)
    }

    fn output(&mut self, line: &str) {
        if self.permit.keeps(line) {
            return;
        }
        let mut masker = self.output_masker.take().unwrap_or_else(|| self.new_output_masker());
        if let Some(line) = masker.line(line) {
            self.permit.ticket().add_line(&line);
        }
        self.output_masker = Some(masker);
    }

    fn shown(&self, lines: impl IntoIterator<Item = String>) -> Vec<String> {
        let mut masker = self.masker_as_it_stands();
        lines.into_iter().filter_map(|line| Some(masker.line(&line)?.into_owned())).collect()
    }

    /// It may be output that only has the form of a log line, so the command's filter is applied to it too.
    fn log_line(&mut self, line: &str) {
        if let Some(line) = self.masker_as_it_stands().line(line) {
            self.permit.ticket().add_log_line(&line);
            self.showed_log_line = true;
        }
    }
}
