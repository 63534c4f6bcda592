use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::dialect::{Candidate, Mode, ProfileError, Profiles};

pub static PROFILES: LazyLock<Profiles> = LazyLock::new(|| Profiles::load(None).unwrap());

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() }
}

/// Profile names, or `*`, and then a mode, or `unseen`.
pub fn platform(heading: &str) -> Platform {
    platform_among(&PROFILES, heading)
}

fn platform_among(profiles: &Profiles, heading: &str) -> Platform {
    let (names, mode) = heading.rsplit_once(' ').unwrap();
    let mode: Option<Mode> = (mode != "unseen").then(|| serde_json::from_value(mode.into()).unwrap());
    let named = names.split(' ').filter(|name| *name != "*").map(|name| profiles.get(name).unwrap());
    let all = profiles.all().filter(|_| names == "*");
    let candidates: Vec<_> =
        named.chain(all).map(|profile| Candidate { profile: profile.clone(), mode }).collect();
    Platform { certain: candidates.len() == 1, candidates }
}

/// The built-in profiles with one file of the owner's.
pub fn with_own(name: &str, text: &str) -> Result<Profiles, ProfileError> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join(name)).unwrap();
    std::fs::write(folder.path().join(name).join("commands.toml"), text).unwrap();
    Profiles::load(Some(folder.path()))
}

/// Turns each `\xHH` into its character.
pub fn unescape(text: &str) -> String {
    let mut parts = text.split("\\x");
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |done, part| {
        format!("{done}{}{}", u8::from_str_radix(&part[..2], 16).unwrap() as char, &part[2..])
    })
}

fn labelled() -> Vec<(&'static str, Risk, String)> {
    let (mut heading, mut rows) = ("", Vec::new());
    for line in include_str!("labelled.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        match line.strip_prefix('[') {
            Some(rest) => heading = rest.trim_end_matches(']'),
            None => rows.push((
                heading,
                serde_json::from_value(line[..7].trim().into()).unwrap(),
                unescape(&line[7..]),
            )),
        }
    }
    rows
}

fn rows_of(risk: Risk) -> Vec<(&'static str, Risk, String)> {
    labelled().into_iter().filter(|row| row.1 == risk).collect()
}

#[test]
fn every_labelled_command_gets_its_risk() {
    let rows = labelled();
    assert!(rows.len() >= 300);
    let wrong = rows.iter().filter_map(|(heading, risk, command)| {
        let got = assess(&platform(heading), command);
        (got.risk != *risk).then(|| format!("[{heading}] {command:?} should be {risk:?}: {got:?}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn the_approver_is_told_why() {
    for (heading, command, why) in [
        ("cisco-ios config", "do rel", "restarts the device"),
        ("cisco-ios privileged", "show run | redirect flash:x", "`| redirect` can write a file"),
        ("linux shell", "sudo shutdown -r now", "restarts the device"),
        ("linux shell", "shutdown -h now", "shuts the device down"),
        (
            "cisco-ios linux unseen",
            "sh run",
            "the device may be linux, and there: runs a script or another shell",
        ),
    ] {
        assert_eq!(assess(&platform(heading), command).why, why);
    }
}

#[test]
fn spellings_show_each_command_of_a_line_in_full() {
    for (heading, command, spelling) in [
        ("cisco-ios config", "DO  Wr   Er", "write erase"),
        ("cisco-ios privileged", "conf t", "configure terminal"),
        ("cisco-ios privileged", "sh run | i x", "show running-config"),
        ("cisco-nxos privileged", "show clock ; rel in 5", "reload in 5"),
        ("junos config", "run req sys reb", "request system reboot"),
        ("linux shell", "id && sudo /bin/rm 'x'", "rm x"),
    ] {
        let all = spellings(&platform(heading), command);
        assert!(all.iter().any(|one| one == spelling), "{command}: {all:?}");
    }
}

#[test]
fn an_owner_can_add_reads_and_disruptive_commands() {
    let text =
        "[cli]\nread = ['verify /md5 WORD']\n[cli.high]\n'stops the phones' = ['no tele[phony-service]']";
    let profiles = with_own("cisco-ios", text).unwrap();
    let risk = |command| assess(&platform_among(&profiles, "cisco-ios privileged"), command).risk;
    assert_eq!(["verify /md5 flash:a", "no tele", "sh ver"].map(risk), [Risk::Low, Risk::High, Risk::Low]);
}

#[test]
fn a_mistake_in_an_owners_file_is_named_at_load() {
    for (text, named) in [
        ("[cli]\nraed = []", "raed"),
        ("[cli]\nread = ['sh[ow x']", "sh[ow"),
        ("[cli]\nread = ['ls {-a -l}']", "{-a"),
        ("[[mask.rules]]\ncues = 'pin'\nhide = 'pin (x'", "pin (x"),
        ("[[mask.rules]]\ncues = 'pin'\nhide = 'pin x'", "hides nothing"),
    ] {
        let error = with_own("mine", text).unwrap_err().to_string();
        assert!(error.contains(named) && error.contains("commands.toml"), "{error}");
    }
}

#[test]
fn padding_does_not_hide_a_disruptive_command() {
    let command = format!("echo {}; reboot", "a ".repeat(20_000));
    assert_eq!(assess(&platform("linux shell"), &command).risk, Risk::High);
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn nothing_with_a_separator_redirect_or_control_byte_is_low(
        (heading, _, mut command) in select(rows_of(Risk::Low)),
        at: prop::sample::Index,
        inserted in r"( ?(;|&|&&|\|\||>|>>|<|`|\?) ?|[\x00-\x1f\x7f-\xff])[a-z]{0,3}",
    ) {
        command.insert_str(at.index(command.len() + 1), &inserted);
        prop_assert_ne!(assess(&platform(heading), &command).risk, Risk::Low);
    }

    #[test]
    fn a_pipe_into_a_writer_is_never_low(
        (heading, _, command) in select(rows_of(Risk::Low)),
        pipe in r" ?\| ?(tee|redirect|append|save|vsh|sh) flash:x",
    ) {
        prop_assert_ne!(assess(&platform(heading), &(command + &pipe)).risk, Risk::Low);
    }

    #[test]
    fn a_disruptive_command_stays_high_in_a_chain(
        (heading, _, command) in select(rows_of(Risk::High)),
        before in r"[a-z ]{0,9}(;|&&|\n|\r) ?",
    ) {
        prop_assert_eq!(assess(&platform(heading), &(before + &command)).risk, Risk::High);
    }
}
