//! Facts about a device, and finding them in its output.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::profile::Read;
use crate::text::clip;

const VALUE_BYTES: usize = 200;
const MOST_ROWS: usize = 4096;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    pub host: String,
    pub time: String,
    /// Why nothing could be collected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub platform: Option<String>,
    /// What the device calls itself.
    pub hostname: Option<String>,
    pub model: Option<String>,
    pub serial: Option<String>,
    pub version: Option<String>,
    pub uptime: Option<String>,
    pub interfaces: Vec<Interface>,
    pub neighbors: Vec<Neighbor>,
    /// The number of the stored configuration.
    pub config_version: Option<u32>,
    /// Reads that did not succeed.
    pub problems: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Interface {
    pub name: String,
    pub status: Option<String>,
    pub addresses: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Neighbor {
    /// On this device.
    pub interface: String,
    pub name: String,
    /// On the neighbour.
    pub port: Option<String>,
}

impl Facts {
    /// A match with the groups `interface` and `peer` is a neighbour, one with `interface` alone is an
    /// interface, and other groups are named for their fact. The first value found stands.
    pub(super) fn learn(&mut self, read: &Read, output: &str) {
        let patterns = read.finds.iter().filter_map(|pattern| pattern.regex());
        for groups in patterns.flat_map(|regex| regex.captures_iter(output).take(MOST_ROWS)) {
            let whole = |name| groups.name(name).map(|group| group.as_str().trim());
            let get = |name| {
                whole(name).filter(|text| !text.is_empty()).map(|text| clip(text, VALUE_BYTES).to_owned())
            };
            let Self { hostname, model, serial, version, uptime, .. } = self;
            for (name, fact) in ["hostname", "model", "serial", "version", "uptime"]
                .into_iter()
                .zip([hostname, model, serial, version, uptime])
            {
                *fact = fact.take().or_else(|| get(name));
            }
            match (get("interface"), get("peer")) {
                (Some(interface), Some(name)) => {
                    let known = |old: &Neighbor| {
                        same_port(&old.interface, &interface) && same_device(&old.name, &name)
                    };
                    if !self.neighbors.iter().any(known) {
                        self.neighbors.push(Neighbor { interface, name, port: get("port") });
                    }
                }
                (Some(name), None) if !self.interfaces.iter().any(|old| old.name == name) => {
                    let addresses = addresses(whole("addresses").unwrap_or_default());
                    self.interfaces.push(Interface { name, status: get("status"), addresses });
                }
                _ => {}
            }
        }
    }
}

/// The addresses in `text`, each with its prefix length if it has one. A broadcast address is not one.
fn addresses(text: &str) -> Vec<String> {
    let words = || text.split_whitespace();
    let is_address = |word: &str| word.split('/').next().is_some_and(|ip| ip.parse::<IpAddr>().is_ok());
    let pairs = std::iter::once("").chain(words()).zip(words());
    pairs.filter(|(before, word)| *before != "brd" && is_address(word)).map(|(_, word)| word.into()).collect()
}

/// `Gi1/0/1` is `GigabitEthernet1/0/1`.
pub(super) fn same_port(a: &str, b: &str) -> bool {
    let split = |port: &str| {
        let (kind, number) = port.split_at(port.find(|c: char| c.is_ascii_digit()).unwrap_or(port.len()));
        (kind.trim().to_lowercase(), number.to_owned())
    };
    let (a, b) = (split(a), split(b));
    a.1 == b.1 && (a.0.starts_with(&b.0) || b.0.starts_with(&a.0))
}

/// `sw1` is `SW1.example.net`.
pub(super) fn same_device(a: &str, b: &str) -> bool {
    let (a, b) = (a.to_lowercase() + ".", b.to_lowercase() + ".");
    a.starts_with(&b) || b.starts_with(&a)
}
