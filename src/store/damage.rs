//! Telling of damage: in the journal at once, in the audit log when it can be written, and by an alarm.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::Folder;
use crate::text::visible;

const REPORT: &str = "report.txt";

#[derive(Debug, Default)]
pub(super) struct Findings {
    /// Those that no report on disk stands for.
    standing: Vec<String>,
    unaudited: Vec<String>,
}

impl Folder {
    /// Holds a numbered folder for each finding, with the damaged files as they were.
    pub(crate) fn damaged(&self) -> PathBuf {
        self.path().join("damaged")
    }

    /// Raises an alarm for the rest of this run.
    pub fn alarm(&self, what: String) {
        let mut findings = self.findings.lock();
        if !findings.standing.contains(&what) {
            tracing::error!("{what}");
            findings.standing.push(what.clone());
            findings.unaudited.push(what);
        }
    }

    /// As [`Folder::set_aside`], with an entry in the audit log. If the disk refuses, it is only an alarm.
    pub(super) fn report(&self, what: String, files: &[&Path]) {
        match self.set_aside(&what, files) {
            Ok(()) => self.findings.lock().unaudited.push(what),
            Err(_) => self.alarm(what),
        }
    }

    /// Keeps `files` under second names, so that they can be replaced, and raises an alarm that stands until
    /// someone takes them away.
    pub(super) fn set_aside(&self, what: &str, files: &[&Path]) -> io::Result<()> {
        static ONE_AT_A_TIME: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        let mut numbered = (1..=u32::MAX).map(|number| self.damaged().join(number.to_string()));
        let place = numbered.find(|place| !place.join(REPORT).exists()).ok_or(ErrorKind::StorageFull)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&place)?;
        for file in files.iter().filter(|file| file.exists()) {
            match fs::hard_link(file, place.join(file.file_name().unwrap_or_default())) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        self.write_private(&place.join(REPORT), format!("{what}\n").as_bytes())?;
        tracing::error!("{what} See {}.", place.display());
        Ok(())
    }

    /// Blocks on the disk.
    pub(crate) fn alarms(&self) -> Vec<String> {
        let filed = fs::read_dir(self.damaged()).into_iter().flatten().flatten().filter_map(|entry| {
            let report = fs::read(entry.path().join(REPORT)).ok()?;
            Some(format!(
                "{} To end this alarm, move {} away.",
                visible(String::from_utf8_lossy(&report).trim()),
                entry.path().display()
            ))
        });
        let mut alarms: Vec<_> = filed.collect();
        alarms.extend_from_slice(&self.findings.lock().standing);
        alarms
    }

    pub(super) fn take_unaudited(&self) -> Vec<String> {
        std::mem::take(&mut self.findings.lock().unaudited)
    }

    /// A file's name within the folder, for messages.
    pub(super) fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(self.path()).unwrap_or(path).display().to_string()
    }
}
