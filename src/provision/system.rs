//! Settings in the forms that systemd, wpa_supplicant, sshd and the Pi's firmware read.

use std::num::NonZeroU32;

use data_encoding::HEXLOWER;
use ring::pbkdf2;

use super::file::{Link, Setup, Wifi};
use crate::Result;
use crate::config::Config;
use crate::host::resting_levels;

/// The Ethernet of the Pi 4, 3 B and 3 B+, and of QEMU.
const BUILT_IN: &str = "Driver=bcmgenet smsc95xx lan78xx virtio_net";
/// Each interface's file, what it matches, and the metric of its routes. The first file that matches wins.
const INTERFACES: [(&str, &str, u32); 3] = [
    ("network/10-ethernet.network", BUILT_IN, 100),
    ("network/20-usb-ethernet.network", "Type=ether\nKind=!*", 200),
    ("network/30-wifi.network", "Type=wlan", 300),
];

/// A file under the system folder, and its text. With `None` it is removed.
pub type Change = (&'static str, Option<String>);

/// What a box has until a set-up file says otherwise.
pub fn defaults() -> Result<Vec<Change>> {
    changes(&Setup {
        name: Some("portcullis".into()),
        ethernet: Some(Link::default()),
        usb_ethernet: Some(Link::default()),
        ..Setup::default()
    })
}

pub fn changes(setup: &Setup) -> Result<Vec<Change>> {
    let links = [setup.ethernet.clone(), setup.usb_ethernet.clone(), setup.wifi.as_ref().map(Wifi::link)];
    let mut changes: Vec<Change> = (INTERFACES.into_iter().zip(links))
        .filter_map(|((file, matches, metric), link)| Some((file, Some(network(matches, metric, &link?)))))
        .collect();
    changes.extend(setup.name.as_ref().map(|name| ("hostname", Some(format!("{name}\n")))));
    changes.extend(
        setup
            .ntp
            .as_ref()
            .map(|ntp| ("timesyncd/ntp.conf", Some(format!("[Time]\nNTP={}\n", ntp.join(" "))))),
    );
    changes.extend(setup.wifi.as_ref().map(|wifi| ("wpa_supplicant.conf", supplicant(wifi))));
    if let Some(admin) = &setup.admin {
        let keys: String =
            admin.keys()?.iter().filter_map(|key| Some(key.to_openssh().ok()? + "\n")).collect();
        changes.push(("authorized_keys", admin.shell.then_some(keys)));
    }
    Ok(changes)
}

fn network(matches: &str, metric: u32, link: &Link) -> String {
    let mut text = format!(
        "[Match]\n{matches}\n\n[Link]\nRequiredForOnline=no\n\n\
         [Network]\nLinkLocalAddressing=yes\nMulticastDNS=yes\nLLMNR=no\n"
    );
    text.extend(link.dns.iter().map(|server| format!("DNS={server}\n")));
    text += &match &link.address {
        Some(address) => format!("\n[Address]\nAddress={address}\nRouteMetric={metric}\n"),
        // The machine id is new at each boot, so a lease goes by the hardware address.
        None => {
            format!("DHCP=ipv4\n\n[DHCPv4]\nClientIdentifier=mac\nUseHostname=no\nRouteMetric={metric}\n")
        }
    };
    text.extend(
        link.gateway
            .iter()
            .map(|to| format!("\n[Route]\nGateway={to}\nGatewayOnLink=yes\nMetric={metric}\n")),
    );
    text
}

/// The name and the key are in hex, so no character in them needs escaping and the password is not kept.
fn supplicant(wifi: &Wifi) -> Option<String> {
    let (ssid, password) = (wifi.ssid.as_ref()?.as_bytes(), wifi.password.as_ref()?.as_bytes());
    let mut key = [0; 32];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA1, NonZeroU32::new(4096)?, ssid, password, &mut key);
    let access =
        if password.is_empty() { "key_mgmt=NONE".into() } else { format!("psk={}", HEXLOWER.encode(&key)) };
    let (country, ssid) = (wifi.country.as_ref()?, HEXLOWER.encode(ssid));
    Some(format!("country={country}\nnetwork={{\n\tssid={ssid}\n\tscan_ssid=1\n\t{access}\n}}\n"))
}

/// Has the firmware drive each relay's line to the level that powers its load, long before Linux runs.
pub fn relay_levels(config: &Config) -> String {
    let lines = config.hosts.values().flat_map(|host| resting_levels(host));
    let lines: String =
        lines.map(|(line, high)| format!("gpio={line}=op,{}\n", if high { "dh" } else { "dl" })).collect();
    format!("# Written by Portcullis from its config.\n{lines}")
}
