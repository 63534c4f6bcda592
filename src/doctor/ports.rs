//! Serial ports, and the programs that take them.

use std::path::{Path, PathBuf};

use super::{Account, Exam};
use crate::adapters::{entries, file_name, read};
use crate::config::{Config, Endpoint};

struct Process {
    pid: String,
    name: String,
    /// Empty where the caller may not look.
    files: Vec<PathBuf>,
}

impl Exam {
    pub(super) fn ports(&mut self, config: &Config, account: &Account) {
        let processes = self.processes();
        for host in config.hosts.values() {
            if let Endpoint::Serial(serial) = &host.endpoint {
                self.port(&host.name, &serial.path, account, &processes);
            }
        }
        for adapter in self.system.adapters() {
            if !file_name(&adapter.path).starts_with("usb-") {
                let found = format!("{} has no name under /dev/portcullis", adapter.device.display());
                self.warn(
                    "adapters",
                    found,
                    "Install udev/99-portcullis.rules, and run `sudo udevadm trigger`.",
                );
            }
        }
        if processes.iter().any(|process| process.name == "brltty") {
            let found = "brltty is running, and takes CH340, CP210x and FTDI adapters for braille displays";
            self.warn("adapters", found, "Unless someone uses one here, run `sudo apt remove brltty`.");
        }
    }

    fn port(&mut self, host: &str, path: &Path, account: &Account, processes: &[Process]) {
        let place = format!("{host} on {}", path.display());
        let Ok(device) = path.canonicalize() else {
            return self.fault(
                "port",
                format!("{place}: it is not there"),
                "Plug its adapter in, and see `portcullis adapters`.",
            );
        };
        let (tty, before) = (file_name(&device), self.findings.len());
        if let Some(why) = self.system.ambiguity(path) {
            self.fault("port", format!("{host}: {why}"), "Edit `serial` in the config.");
        }
        if let Some(mend) = account.barred_from(&device) {
            self.fault("port", format!("{place}: {} may not open it", account.name), mend);
        }
        if read(&self.system.path("sys/class/tty/console/active"))
            .is_some_and(|all| all.split(' ').any(|one| one == tty))
        {
            let mend = "Remove its `console=` from cmdline.txt, and reboot.";
            self.fault("port", format!("{place}: the kernel prints on it, which types on the device"), mend);
        }
        // The program behind a PTY holds it open as a matter of course.
        let is_rival = |process: &&Process| process.name != "portcullis" && !device.starts_with("/dev/pts");
        for Process { pid, name, .. } in
            processes.iter().filter(is_rival).filter(|process| process.files.contains(&device))
        {
            let mend = match name.as_str() {
                "agetty" | "getty" | "login" => {
                    format!("Run `sudo systemctl mask --now serial-getty@{tty}`.")
                }
                "ModemManager" => "Install udev/99-portcullis.rules, and plug the adapter in again.".into(),
                _ => "Stop that program.".into(),
            };
            self.fault("port", format!("{place}: {name} (process {pid}) holds it"), mend);
        }
        if tty.starts_with("ttyUSB") && file_name(path) == tty {
            self.warn(
                "port",
                format!("{place}: that name depends on the order of plugging in"),
                "Use its name from `portcullis adapters`.",
            );
        }
        if self.findings.len() == before {
            let blind = if rustix::process::geteuid().is_root() {
                ""
            } else {
                " (only root sees whether another program holds it)"
            };
            self.ok("port", place + blind);
        }
    }

    fn processes(&self) -> Vec<Process> {
        let describe = |folder: PathBuf| {
            let pid = Some(file_name(&folder)).filter(|pid| pid.parse::<u32>().is_ok())?;
            let files = entries(&folder.join("fd")).iter().filter_map(|fd| fd.read_link().ok()).collect();
            Some(Process { pid, name: read(&folder.join("comm"))?, files })
        };
        entries(&self.system.path("proc")).into_iter().filter_map(describe).collect()
    }
}
