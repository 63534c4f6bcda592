use std::path::{Path, PathBuf};

use proptest::prelude::*;
use regex::Regex;

use super::*;
use crate::dialect::risk::tests::{PROFILES, platform, seeded, unescape, with_own};
use crate::dialect::risk::{Risk, assess};

fn masker() -> Masker {
    Masker::new(&PROFILES)
}

fn output(heading: &str, command: &str, lines: &[&str]) -> Vec<String> {
    let mut masker = masker().output_of(&platform(heading), command);
    lines.iter().filter_map(|line| masker.line(line)).map(String::from).collect()
}

#[test]
fn every_built_in_pattern_compiles() {
    for rule in &masker().rules.all {
        for lazy in [&rule.unless, &rule.after, &rule.until].into_iter().flatten().chain([&rule.hide]) {
            assert!(lazy.regex().is_some(), "{lazy:?}");
        }
    }
}

#[test]
fn labelled_secrets_are_hidden_and_nothing_else_changes() {
    let (masker, secret) = (masker(), Regex::new("«.*?»").unwrap());
    let mut wrong = String::new();
    for console in include_str!("labelled.txt").split("\n\n").skip(1) {
        let (masked, wanted) =
            (masker.text(&console.replace(['«', '»'], "")), secret.replace_all(console, MASK));
        assert_eq!(masked.lines().count(), wanted.lines().count());
        for (got, wanted) in masked.lines().zip(wanted.lines()).filter(|(got, wanted)| got != wanted) {
            wrong += &format!("   got {got}\nwanted {wanted}\n");
        }
        assert_eq!(masker.text(&masked), masked, "masking twice changes nothing");
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn known_values_are_hidden_anywhere_unless_they_are_common_words() {
    let masker = masker().knowing(&["Tr0ub4dor&3", "cisco", "Juniper", "ab", ""].map(String::from));
    assert_eq!(masker.text("% Unknown: xTr0ub4dor&3y\r\n"), "% Unknown: x<masked>y\r\n");
    assert_eq!(masker.text("cisco WS-C2960, Juniper, lab"), "cisco WS-C2960, Juniper, lab");
    assert_eq!(masker.text("Password: cisco"), "Password: <masked>");
    assert_eq!(masker.known_only().text("password a Tr0ub4dor&3"), "password a <masked>");
}

#[test]
fn a_filter_keeps_a_secret_line_only_for_what_is_visible_in_it() {
    let line = "username ops secret 7 0822455D";
    for (filter, kept) in [
        ("username", true),
        ("ntp|secret 7", true),
        ("^user.*7 .*$", true),
        ("secret 7 08", false),
        ("secret 7 .", false),
        ("SECRET|7 08", false),
        ("masked|7 08", false),
    ] {
        let shown =
            output("cisco-ios privileged", &format!("show run | include {filter}"), &[line, "% Error"]);
        assert_eq!(shown, ["username ops secret 7 <masked>", "% Error"][usize::from(!kept)..], "{filter}");
    }
}

#[test]
fn history_applies_the_filter_of_an_echoed_command_until_the_next_prompt() {
    let history = "sw1#sh run | i 7 08\n key 7 0822455D\nsw1#sh run\n key 7 0822455D\nsw1#";
    assert_eq!(masker().text(history), "sw1#sh run | i 7 08\nsw1#sh run\n key 7 <masked>\nsw1#");
    let history = "sw1(config)#do sh run | i 7 08\n key 7 0822455D\n";
    assert_eq!(masker().text(history), "sw1(config)#do sh run | i 7 08\n");
    let history = "[ops@h ~]$ grep Hun /etc/frr/frr.conf\n password Hunter\n[ops@h ~]$ ";
    assert_eq!(masker().text(history), "[ops@h ~]$ grep Hun /etc/frr/frr.conf\n[ops@h ~]$ ");
}

#[test]
fn the_exit_code_of_grep_follows_the_lines_that_are_shown() {
    for (word, code) in [("Hun", 1), ("passw", 0)] {
        let mut lines =
            masker().output_of(&platform("linux shell"), &format!("grep {word} /etc/frr/frr.conf"));
        lines.line(" password Hunter");
        assert_eq!(lines.exit_code(0), code);
    }
}

#[test]
fn a_secret_stays_hidden_when_a_filter_or_the_command_takes_its_heading() {
    assert_eq!(
        output("fortios privileged", "show | grep name", &["set name \"c0mm\""]),
        ["set name \"<masked>\""]
    );
    for command in ["show configuration snmp", "show configuration | match community"] {
        assert_eq!(output("junos user", command, &["community c0mm;"]), ["community <masked>;"]);
    }
}

#[test]
fn an_owners_rule_masks_on_every_console() {
    let profiles =
        with_own("door", "extends = 'generic'\n[[mask.rules]]\ncues = 'pin'\nhide = 'door pin VALUE'");
    assert_eq!(Masker::new(&profiles.unwrap()).text("door pin 1234 front"), "door pin <masked> front");
}

#[test]
fn recordings_lose_their_secrets_and_nothing_else() {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/recordings");
    let folder = std::env::var_os("PORTCULLIS_RECORDINGS").map_or_else(beside, PathBuf::from);
    let Ok(files) = std::fs::read_dir(&folder) else {
        return println!("skipped: no recordings in {}", folder.display());
    };
    // A second opinion on which lines hold a secret, fitted to these recordings alone.
    let holds_secret = Regex::new(concat!(
        r"secret \d |ciphertext | ENC |server-key |shared_key [^\s]|-password [^\s]|password[= ][$\w]\S*( pbkdf2| use-|$)",
        r"|^\s*(passwd|key) (7 )?\w{8}| key 7 |password 7 |snmp-server community |community=|name=community|auth md5 ",
        r"|snmp-server host .*version (1|v?2c) |://\w+:\w+@|SECRET-DATA|PRIVATEKEYX|^\s*AAAAA\w+X$|^\s*X{22}==$",
    ))
    .unwrap();
    let (masker, mut hidden, mut wrong) = (masker(), 0, String::new());
    for file in
        files.map(|file| file.unwrap().path()).filter(|file| file.extension().is_some_and(|e| e == "yaml"))
    {
        let text = std::fs::read_to_string(file)
            .unwrap()
            .replace("\\r", "")
            .replace("\\\"", "\"")
            .replace("\\\\", "\\");
        let mut lines = masker.lines();
        // A pager's marker cuts lines apart, which rendering would have mended.
        for line in text.lines().filter(|line| !line.contains("--More--") && !line.contains("\\b")) {
            let line = unescape(line.trim_start());
            let masked = lines.line(&line).unwrap();
            hidden += usize::from(masked != line);
            if (masked != line) != holds_secret.is_match(line.trim_end()) {
                wrong += &format!("{line}\n{masked}\n\n");
            }
        }
    }
    assert!(wrong.is_empty() && hidden > 100, "{hidden} lines masked\n{wrong}");
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_low_filter_shows_the_same_whatever_the_secret_is(
        secrets in ["[AB]{4}", "[AB]{4}"],
        filter in r"((key 7 |7 )?([AB.]|\.\*){1,4}\$?|key|KEY|<)(\|(key|KEY|k.*A|7 [AB]))?",
    ) {
        let command = format!("show running-config | include {filter}");
        if assess(&platform("cisco-ios privileged"), &command).risk == Risk::Low {
            let device = Regex::new(&filter).unwrap();
            let [first, second] = secrets.map(|secret| {
                let line = format!(" key 7 {secret}");
                output("cisco-ios privileged", &command, &Vec::from_iter(device.is_match(&line).then_some(&*line)))
            });
            prop_assert_eq!(first, second);
        }
    }

    #[test]
    fn a_known_value_never_survives(secret in "[A-Z][0-9][!-~é]{4,20}", before in r"\PC{0,20}", after in r"\PC{0,20}") {
        let masked = masker().knowing(std::slice::from_ref(&secret)).text(&format!("{before}{secret}{after}"));
        prop_assert!(!masked.contains(&secret) && masked.contains(MASK));
    }
}
