//! The config file as it is on disk, and its replacement by an edited one.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::edit::{self, Edit, Keys};
use super::source::{Problem, Source};
use super::{Config, Endpoint, HostConfig};
use crate::limits::{CONFIG_BYTES, at_most};
use crate::text::{clip, quoted, sha256};
use crate::{Code, Refusal, Result};

const BOM: &str = "\u{feff}";
/// What an edit may name as a port. Merely opening some other device, such as a watchdog, acts on the box.
const PORTS: [&str; 8] = [
    "/dev/portcullis/",
    "/dev/serial",
    "/dev/pts/",
    "/dev/ttyUSB",
    "/dev/ttyACM",
    "/dev/ttyAMA",
    "/dev/ttyS",
    "/dev/ttyXRUSB",
];

/// Hosts and rules as the file has them, with no defaults filled in.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Written {
    /// Changes with any change to the file.
    pub version: String,
    /// By name, the keys of each.
    pub hosts: Keys,
    pub rules: Vec<Keys>,
}

impl Written {
    pub fn read(path: &Path) -> Result<Self> {
        let source = Source::read(path).map_err(broken)?;
        Ok(Self { version: version(source.text()), ..source.deserialize().map_err(broken)? })
    }
}

/// An edited config that has passed every check, and is not on disk yet.
pub(crate) struct Revision {
    pub config: Config,
    /// The version of the file that it was made from.
    pub base: String,
    text: String,
}

impl Revision {
    /// With a `base`, the file must still be at that version.
    pub fn new(path: &Path, base: Option<&str>, edits: &[Edit]) -> Result<Self> {
        let source = Source::read(path).map_err(broken)?;
        let (old, found) = (source.text(), version(source.text()));
        if base.is_some_and(|base| base != found) {
            return Err(changed_meanwhile());
        }
        let before = Config::parse(path, old).map_err(broken)?;
        refuse_ways_in(&before, edits)?;
        let mut text = edit::apply(&old.replace("\r\n", "\n"), edits)?;
        if text.trim().is_empty() {
            // An empty file is taken for a damaged one.
            text = "[hosts]\n".into();
        }
        if old.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r')) {
            text = text.replace('\n', "\r\n");
        }
        at_most("The config", text.len() + BOM.len(), CONFIG_BYTES, "bytes")?;
        let config = Config::parse(path, &text)
            .map_err(|problem| Code::BadArgument.because(problem.message, "Nothing was changed."))?;
        let is_new = |host: &&HostConfig| {
            before.hosts.get(&host.name).is_none_or(|old| old.endpoint.place() != host.endpoint.place())
        };
        config.hosts.values().map(AsRef::as_ref).filter(is_new).try_for_each(check_port)?;
        Ok(Self { config, base: found, text })
    }

    pub fn version(&self) -> String {
        version(&self.text)
    }

    /// Replaces the file in one step. `on_ready` is called once nothing but that step is left to fail.
    pub fn save(&self, on_ready: impl FnOnce()) -> Result<()> {
        let unwritable = |error: io::Error| {
            Code::Unavailable.because(
                format!("{} cannot be written: {error}.", self.config.path.display()),
                "Let the daemon's user write to it and its folder, or edit it on the box.",
            )
        };
        let (path, new) = self.write_beside().map_err(unwritable)?;
        on_ready();
        // An editor takes no lock, so the last look comes as late as it can.
        if version(Source::read(&path).map_err(broken)?.text()) != self.base {
            return Err(changed_meanwhile());
        }
        new.persist(&path).map_err(|error| unwritable(error.error))?;
        let _ = path.parent().map(|folder| File::open(folder)?.sync_all());
        Ok(())
    }

    fn write_beside(&self) -> io::Result<(PathBuf, tempfile::NamedTempFile)> {
        let path = self.config.path.canonicalize()?;
        let (old, had_bom) = (path.metadata()?, std::fs::read(&path)?.starts_with(BOM.as_bytes()));
        let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        new.write_all([if had_bom { BOM } else { "" }, &self.text].concat().as_bytes())?;
        // Only root can give a file away, but anyone can keep a group that they are in.
        let _ =
            fchown(&new, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(&new, None, Some(old.gid())));
        new.as_file().set_permissions(old.permissions())?;
        new.as_file().sync_all()?;
        Ok((path, new))
    }
}

/// A `command` host is a shell on the box, and each of its keys bears on who gets that shell. An ssh-agent
/// is a socket on the box, whose keys may open the box itself.
fn refuse_ways_in(before: &Config, edits: &[Edit]) -> Result<()> {
    for edit in edits {
        let (Edit::AddHost { name, keys } | Edit::ChangeHost { name, keys }) = edit else { continue };
        let sets = |key: &str| keys.get(key).is_some_and(|value| !value.is_null());
        let what = match before.hosts.get(name).map(|host| &host.endpoint) {
            Some(Endpoint::Command(_)) => "A `command` host",
            Some(Endpoint::Ssh(ssh)) if ssh.agent.is_some() => "A host with `ssh_agent`",
            _ if sets("command") => "A `command` host",
            _ if sets("ssh_agent") => "A host with `ssh_agent`",
            _ => continue,
        };
        return Code::Forbidden.refuse(
            format!("{what} reaches into the box itself, so only the config file can set it."),
            "Edit the file on the box, then run `portcullis reload`.",
        );
    }
    Ok(())
}

pub(crate) fn check_port(host: &HostConfig) -> Result<()> {
    let Some(path) = host.endpoint.port() else { return Ok(()) };
    let climbs = path.components().any(|part| part == std::path::Component::ParentDir);
    if !climbs && !path.ends_with("ptmx") && PORTS.iter().any(|port| path.to_string_lossy().starts_with(port))
    {
        return Ok(());
    }
    Code::Forbidden.refuse(
        format!("{} is not a serial port.", quoted(&host.endpoint.place())),
        "Pick one from `portcullis adapters`, or set it in the config file on the box.",
    )
}

fn version(text: &str) -> String {
    clip(&sha256(text.as_bytes()), 16).into()
}

fn broken(problem: Problem) -> Refusal {
    Code::Conflict.because(problem.to_string(), "Mend the file on the box first.")
}

fn changed_meanwhile() -> Refusal {
    Code::Conflict.because(
        "The config has changed since it was read, so nothing was written.",
        "Read it again, and repeat the edit.",
    )
}
