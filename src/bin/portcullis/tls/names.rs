//! What the box is called. Names and addresses change while it runs, so nothing is cached.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use if_addrs::Interface;
use rustls::pki_types::DnsName;

/// The first label of the host name.
pub fn short() -> String {
    host_name().split('.').next().unwrap_or_default().to_owned()
}

fn host_name() -> String {
    let name = normal(&rustix::system::uname().nodename().to_string_lossy());
    if DnsName::try_from(name.as_str()).is_ok() { name } else { "localhost".to_owned() }
}

/// One spelling for each name or address.
fn normal(name: &str) -> String {
    let name = name.trim().trim_start_matches('[').trim_end_matches([']', '.']);
    name.parse::<IpAddr>().map_or_else(|_| name.to_ascii_lowercase(), |ip| ip.to_canonical().to_string())
}

fn fixed(extra: &[String]) -> impl Iterator<Item = String> {
    let loopback = ["localhost", "127.0.0.1", "::1"].map(String::from);
    [host_name(), short(), format!("{}.local", short())]
        .into_iter()
        .chain(loopback)
        .chain(extra.iter().map(|name| normal(name)))
}

fn interfaces() -> Vec<Interface> {
    if_addrs::get_if_addrs()
        .inspect_err(|error| tracing::warn!("cannot list the network interfaces: {error}"))
        .unwrap_or_default()
}

/// Every name and address that the box's certificate must cover.
pub fn all(extra: &[String]) -> BTreeSet<String> {
    fixed(extra).chain(interfaces().iter().map(|interface| interface.ip().to_string())).collect()
}

/// Whether `name`, the host part of a URL, means this box. `local` is the address that the client reached.
pub fn is_own_name(name: &str, local: IpAddr, extra: &[String]) -> bool {
    let name = normal(name);
    let address = name.parse::<IpAddr>().ok();
    address == Some(local.to_canonical())
        || fixed(extra).any(|own| own == name)
        || address.is_some_and(|address| interfaces().iter().any(|interface| interface.ip() == address))
}

/// The URL authorities at which a listener can be reached, best first; never empty.
/// Addresses come before names, because they still work when DNS is down.
pub fn addresses(listen: SocketAddr) -> Vec<String> {
    if !listen.ip().is_unspecified() {
        return vec![listen.to_string()];
    }
    let mut found = interfaces();
    // An IPv6 link-local address needs a zone, which URLs cannot carry.
    found.retain(|i| !i.is_loopback() && (i.ip().is_ipv4() || listen.is_ipv6() && !i.is_link_local()));
    found.sort_by_key(|i| (!i.is_oper_up(), i.is_link_local(), i.ip().is_ipv6(), i.index));
    let port = listen.port();
    let mut authorities: Vec<_> = found.iter().map(|i| SocketAddr::new(i.ip(), port).to_string()).collect();
    if !authorities.is_empty() {
        authorities.push(format!("{}.local:{port}", short()));
    }
    authorities.push(format!("localhost:{port}"));
    authorities
}
