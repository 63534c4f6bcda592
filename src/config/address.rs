//! The address of a device on the network.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use serde::{Deserialize, Serialize};

use crate::text::quoted;

/// A TCP address. One place has one spelling: lower case, with the shortest form of an IP address.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    pub const SSH_PORT: u16 = 22;
    pub const TELNET_PORT: u16 = 23;

    /// Reads `host`, `host:port`, an IPv6 address or `[address]:port`. An error is whole sentences.
    pub fn parse(text: &str, default_port: Option<u16>) -> Result<Self, String> {
        let wrong = |next| format!("{} is not an address. {next}", quoted(text));
        let lower = text.trim().to_ascii_lowercase();
        if lower.contains('@') {
            return Err(wrong("Give the account as `user`."));
        }
        let bare = lower.ends_with(']') || lower.parse::<Ipv6Addr>().is_ok();
        let (host, port) = match lower.rsplit_once(':').filter(|_| !bare) {
            Some((host, port)) => (host, port.parse().ok().filter(|port| *port != 0)),
            None => (lower.as_str(), default_port),
        };
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
        };
        // The resolver would read a name such as `0x7f.1` as an IP address, unlike the person who approves it.
        let is_number = |label: &str| label.starts_with("0x") || label.bytes().all(|b| b.is_ascii_digit());
        let name = host.strip_suffix('.').unwrap_or(host);
        let is_name = name.len() <= 253 && name.split('.').all(is_label) && !name.split('.').all(is_number);
        let unbracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let host = match unbracketed.parse::<IpAddr>() {
            Ok(ip) => ip.to_canonical().to_string(),
            Err(_) if is_name => name.to_owned(),
            Err(_) => {
                return Err(wrong("Write it like `192.0.2.1:22`, `[2001:db8::1]:22` or `sw1.example.net`."));
            }
        };
        Ok(Self {
            host,
            port: port.ok_or_else(|| wrong("End it with a port from 1 to 65535, like `:7001`."))?,
        })
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}
