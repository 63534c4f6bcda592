//! The USB-serial ports that are plugged in. Facts come from sysfs, and names from the links that udev made.

mod watch;

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

pub(crate) use watch::{Watcher, until_present};

/// Drivers of cellular modems, which have ports but no console behind them.
const MODEMS: [&str; 3] = ["option", "qcserial", "sierra"];
const OWN_LINKS: &str = "dev/portcullis";

/// Where `/sys`, `/dev` and `/proc` are. `PORTCULLIS_SYSROOT` puts a made-up tree in their place.
#[derive(Debug, Clone)]
pub struct System(PathBuf);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Adapter {
    /// The steadiest name that it has: by socket, so that any adapter plugged in there takes its place.
    pub path: PathBuf,
    /// The name that follows it from socket to socket. Absent unless its serial number is its alone.
    pub path_by_serial: Option<PathBuf>,
    /// The kernel's name, which depends on the order of plugging in.
    pub device: PathBuf,
    /// The kernel's driver, such as `ftdi_sio`.
    pub chip: String,
    pub product: Option<String>,
    /// Vendor and product, as `0403:6001`.
    pub usb_id: String,
    /// The bus, then the socket in each hub on the way.
    pub socket: String,
    pub serial_number: Option<String>,
    /// The host that uses it.
    pub host: Option<String>,
    #[serde(skip)]
    port: (String, String),
}

impl Default for System {
    fn default() -> Self {
        Self(std::env::var_os("PORTCULLIS_SYSROOT").map_or("/".into(), PathBuf::from))
    }
}

impl System {
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.0.join(relative)
    }

    /// In the order of their sockets.
    pub fn adapters(&self) -> Vec<Adapter> {
        let ttys = entries(&self.path("sys/class/tty"));
        let mut all: Vec<_> = ttys.iter().filter_map(|tty| self.describe(tty)).collect();
        let twins: Vec<_> = all.iter().map(|one| all.iter().any(|other| one.shares_serial(other))).collect();
        for (adapter, _) in all.iter_mut().zip(twins).filter(|(_, has_twin)| *has_twin) {
            adapter.path_by_serial = None;
        }
        let numbers =
            |socket: &str| socket.split(['-', '.']).map(|n| n.parse().unwrap_or(0)).collect::<Vec<u32>>();
        all.sort_by_cached_key(|adapter| (numbers(&adapter.socket), adapter.port.clone()));
        all
    }

    /// Why `path` must not be opened, if it is a name by model or serial number that two adapters fit: udev
    /// gives such a name to whichever came last.
    pub fn ambiguity(&self, path: &Path) -> Option<String> {
        let by_serial = path.starts_with(self.path(OWN_LINKS)) && file_name(path).starts_with("serial-");
        if !by_serial && !path.starts_with(self.path("dev/serial/by-id")) {
            return None;
        }
        let all = self.adapters();
        let one = all.iter().find(|adapter| adapter.is_at(path))?;
        let twin = all.iter().find(|other| match by_serial {
            true => one.shares_serial(other),
            false => one.is_like(other) && one.usb_id == other.usb_id && one.product == other.product,
        })?;
        let [path, one, twin] = [path, &one.path, &twin.path].map(Path::display);
        Some(format!("{path} fits two adapters; name it by its socket, as {one} or {twin}"))
    }

    /// The folders in which adapters and their links come and go.
    pub(crate) fn folders(&self) -> [PathBuf; 3] {
        ["dev", OWN_LINKS, "dev/serial/by-path"].map(|folder| self.path(folder))
    }

    fn describe(&self, tty: &Path) -> Option<Adapter> {
        let port = tty.join("device").canonicalize().ok()?;
        let interface = port.ancestors().find(|folder| folder.join("bInterfaceNumber").exists())?;
        let usb = interface.parent()?;
        let chip = file_name(&interface.join("driver").read_link().ok()?);
        let device = self.path("dev").join(tty.file_name()?);
        let target = device.canonicalize().ok().filter(|_| !MODEMS.contains(&chip.as_str()))?;
        let link = |folder: &str, prefix: &str| {
            let fits = |link: &PathBuf| {
                file_name(link).starts_with(prefix) && link.canonicalize().is_ok_and(|end| end == target)
            };
            entries(&self.path(folder)).into_iter().find(fits)
        };
        let fact = |folder: &Path, name| read(&folder.join(name));
        Some(Adapter {
            path: link(OWN_LINKS, "usb-")
                .or_else(|| link("dev/serial/by-path", ""))
                .unwrap_or(device.clone()),
            path_by_serial: link(OWN_LINKS, "serial-"),
            device,
            chip,
            product: fact(usb, "product"),
            usb_id: format!("{}:{}", fact(usb, "idVendor")?, fact(usb, "idProduct")?),
            socket: file_name(usb),
            serial_number: fact(usb, "serial"),
            host: None,
            port: (fact(interface, "bInterfaceNumber")?, fact(&port, "port_number").unwrap_or("0".into())),
        })
    }
}

impl Adapter {
    /// Whether `path` leads to it now.
    pub fn is_at(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|end| self.device.canonicalize().is_ok_and(|own| own == end))
    }

    /// Whether a person could mean it by `name`: one of its paths, or the last part of one, or its socket or
    /// serial number.
    pub fn answers_to(&self, name: &str) -> bool {
        let paths = [&self.path, &self.device].into_iter().chain(&self.path_by_serial);
        let mut names =
            paths.map(|path| file_name(path)).chain([self.socket.clone()]).chain(self.serial_number.clone());
        names.any(|own| own.eq_ignore_ascii_case(name)) || name.starts_with('/') && self.is_at(name.as_ref())
    }

    fn is_like(&self, other: &Self) -> bool {
        self.socket != other.socket && self.port == other.port && self.serial_number == other.serial_number
    }

    fn shares_serial(&self, other: &Self) -> bool {
        self.serial_number.is_some() && self.is_like(other)
    }
}

/// Sorted. A folder that cannot be read is empty.
pub(crate) fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The text of a small file of the kernel's, unless there is none.
pub(crate) fn read(file: &Path) -> Option<String> {
    let text = String::from_utf8_lossy(&std::fs::read(file).ok()?).trim_matches(['\0', '\n', ' ']).to_owned();
    Some(text).filter(|text| !text.is_empty())
}

pub(crate) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}
