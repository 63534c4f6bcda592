use std::collections::HashSet;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::reversal::{Visit, paths, visits};
use super::*;
use crate::config::{Config, WebhookFormat};
use crate::dialect::mask::Masker;
use crate::dialect::risk::{self, Risk};
use crate::dialect::{Candidate, Platform, Profiles};

#[test]
fn every_read_of_every_profile_is_proven_to_be_one() {
    let mut unproven = Vec::new();
    for profile in Profiles::load(None).unwrap().all() {
        let platform =
            Platform { candidates: vec![Candidate { profile: profile.clone(), mode: None }], certain: true };
        let (reads, config) = (profile.jobs.reads.iter(), profile.jobs.config.iter());
        for command in reads.map(|read| &read.command).chain(config.map(|config| &config.command)) {
            if risk::assess(&platform, command).risk != Risk::Low {
                unproven.push(format!("{}: {command}", profile.name));
            }
        }
    }
    assert_eq!(unproven, [""; 0]);
}

#[test]
fn a_diff_ignores_clocks_and_shows_that_a_secret_changed_but_not_to_what() {
    let profiles = Profiles::load(None).unwrap();
    let ios = profiles.get("cisco-ios").unwrap();
    let config = |size, secret| {
        format!("Current configuration : {size} bytes\nhostname a\nenable password {secret}\nend")
    };
    assert_eq!(configs::digest(ios, &config(1, "x")), configs::digest(ios, &config(2, "x")));
    let diff = configs::diff(ios, &config(1, "old-pw"), &config(2, "new-pw"), Some(&Masker::new(&profiles)));
    assert_eq!(
        diff,
        "@@ -2,3 +2,3 @@\n hostname a\n-enable password <masked>\n+enable password <masked>\n end\n"
    );
}

#[test]
fn a_reversal_removes_a_new_section_whole_and_leaves_what_others_changed() {
    let profiles = Profiles::load(None).unwrap();
    let frr = profiles.get("frr").unwrap();
    let wanted = paths(frr, "no ipv6 forwarding\n!\nvrf a\n vni 1\nexit-vrf\nend");
    let now = paths(frr, "log syslog\ninterface lo\n description x y\nexit\nrouter rip\n network lo\nend");
    let visit = |heads: &[&str], lines: &[&str]| {
        let [heads, lines] = [heads, lines].map(|words| words.iter().map(ToString::to_string).collect());
        Visit { heads, lines }
    };
    assert_eq!(
        visits(frr, &now, &wanted, &HashSet::from([vec!["log syslog"]])),
        [
            visit(&[], &["no router rip"]),
            visit(&["interface lo"], &["no description"]),
            visit(&[], &["no ipv6 forwarding"]),
            visit(&["vrf a"], &["vni 1"]),
        ]
    );
}

#[test]
fn a_cable_seen_from_both_ends_is_drawn_once_and_a_name_stays_text() {
    let host = |host: &str, interface: &str, name: &str, port: &str| Facts {
        host: host.into(),
        neighbors: vec![Neighbor { interface: interface.into(), name: name.into(), port: Some(port.into()) }],
        ..Facts::default()
    };
    let hosts = [
        host("a", "Gi0/1", "B.example.net", "GigabitEthernet0/2"),
        host("b", "Gi0/2", "a", "Gi0/1"),
        host("c", "e0", "x\"]<b>\n```", "1"),
    ];
    assert_eq!(links(&hosts).len(), 2);
    let text = markdown(&hosts);
    assert!(text.contains("n0 ---|\"Gi0/1 - GigabitEthernet0/2\"| n1"), "{text}");
    assert!(!text.contains("<b>") && text.matches("```").count() == 2, "{text}");
}

#[test]
fn three_boots_that_nobody_asked_for_are_a_loop() {
    let (now, mut boots) = (Instant::now(), watch::Boots::default());
    let mut sign =
        |seconds, sign, inputs| boots.sign(now + Duration::from_secs(seconds), sign, inputs).join(" ");
    let asked = [sign(0, 0, 1), sign(1, 1, 1), sign(9, 0, 2), sign(19, 0, 3)];
    assert_eq!(asked, ["reboot", "", "reboot", "reboot"]);
    assert_eq!([sign(29, 0, 3), sign(39, 0, 3), sign(49, 0, 3)], ["reboot", "reboot boot_loop", "reboot"]);
}

#[test]
fn a_users_pattern_applies_to_its_own_hosts() {
    let text = r#"
        watch = [{ name = "fan", pattern = 'FAN (?<n>\d) failed$', hosts = ["a"] }, { name = "x", pattern = '(?<n>xyz)' }]
        hosts = { a.serial = "/dev/ttyS0", b.serial = "/dev/ttyS1" }"#;
    let config = Config::parse("/nowhere/p.toml".as_ref(), text).unwrap();
    let patterns = watch::Patterns::new(&config);
    let output = b"ok\xff\r\nFAN 2 failed\r\n[ 1.0] Kernel panic - not syncing: x\r\n";
    let names = |host| patterns.find(&config.hosts[host], output).iter().map(|it| it.1).collect::<Vec<_>>();
    assert_eq!((names("a"), names("b")), (vec!["fan", "panic"], vec!["panic"]));
}

#[test]
fn a_device_cannot_call_a_slack_channel() {
    let (time, host, event, text) = (String::new(), "a".into(), "console.x".into(), "<!channel>".into());
    let (_, body) = webhook::body(
        WebhookFormat::Slack,
        &crate::store::events::Event { seq: 1, time, host, event, text },
        0,
    );
    assert!(body.contains("a: console.x &lt;!channel&gt;"), "{body}");
}

#[test]
fn the_crc_is_that_of_the_catalogue() {
    assert_eq!(modem::crc16(b"123456789"), 0x31c3);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn blocks_hold_the_file_in_order_and_check_out(content in prop::collection::vec(any::<u8>(), 1..4000), long: bool) {
        let protocol = if long { Protocol::Ymodem } else { Protocol::Xmodem };
        let mut received = Vec::new();
        for (piece, number) in modem::pieces(&content, protocol, true).zip(1..) {
            let block = modem::block(number, piece, true);
            prop_assert_eq!((block[1], block[2], modem::crc16(&block[3..])), (number as u8, !(number as u8), 0));
            received.extend(&block[3..block.len() - 2]);
        }
        prop_assert!(received.starts_with(&content) && received.len() - content.len() < 128);
    }
}
