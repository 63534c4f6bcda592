//! Console state, command risk and masking.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::time::Instant;

use super::Input;
use super::streams::CONTROLS;
use crate::dialect::mask::Masker;
use crate::dialect::reader::{Reader, Said, Settings};
use crate::dialect::risk::{Risk, assess, spellings};
use crate::dialect::{Candidate, Mode, Platform, Profile, Profiles, State};

#[allow(clippy::expect_used)]
static PROFILES: LazyLock<Arc<Profiles>> =
    LazyLock::new(|| Arc::new(Profiles::load(None).expect("the built-in profiles load")));

const SIGHTS: &str = "sw1#¦sw1>¦sw1(config)#¦ops@mx> ¦root@h:~# ¦=> ¦<hw>¦[ops@mt] > ¦\r\nsw1#¦show x¦\
    ssh 192.0.2.1¦exit¦ --More-- ¦(END)¦Sure? [y/n]¦[confirm]¦login: ¦Username: ¦Password: ¦\
    Press RETURN to get started¦U-Boot 2024.01¦[   12.345678] eth0: up¦\
    *Mar  1 00:01:02.003: %LINK-3-UPDOWN: Interface Gi0/1, changed state to up¦% Invalid input¦^C";
const COMMANDS: &str = "show ¦sh ¦display ¦get ¦version¦running-config¦ip route¦interfaces¦ | ¦include ¦grep ¦\
    match ¦tee ¦save ¦cat ¦ls ¦/etc/hosts¦-l ¦ping ¦do ¦run ¦sudo ¦reload¦write erase¦/system ¦print¦\"¦'¦\\¦$(¦;¦ ";
const SECRETS: &str = "password ¦secret 5 ¦snmp-server community ¦key 7 ¦username ops ¦$1$abcd$efghijklmnop¦\
    -----BEGIN PRIVATE KEY-----¦-----END PRIVATE KEY-----¦sw1#show run | include ¦sw1#¦\n¦\r\n¦\"¦=¦ ¦語¦Zq7-¦Zq7-known";
const KNOWN: &str = "Zq7-known";

fn profile(input: &mut Input) -> Arc<Profile> {
    let all: Vec<&Arc<Profile>> = PROFILES.all().collect();
    input.pick(&all).clone()
}

fn platform(input: &mut Input) -> Platform {
    use Mode::{Bootloader, Config, Other, Privileged, Shell, User};
    let modes =
        [None, Some(User), Some(Privileged), Some(Config), Some(Shell), Some(Bootloader), Some(Other)];
    let mode = input.pick(&modes);
    let candidates = [profile(input), profile(input)].map(|profile| Candidate { profile, mode });
    Platform { candidates: candidates.into(), certain: false }
}

fn text(input: Input, words: &str) -> String {
    String::from_utf8_lossy(&input.stream(&Vec::from_iter(words.split('¦')))).into()
}

/// The state, and a command's output, do not depend on the split. A console that waits says at what.
pub fn console(bytes: &[u8]) {
    // The expressions are compiled again once no reader has them.
    static KEPT: parking_lot::Mutex<Vec<Reader>> = parking_lot::Mutex::new(Vec::new());
    let mut input = Input(bytes);
    let name = input.pick(&["auto", "cisco-ios", "junos", "linux"]);
    let profile = PROFILES.get(name).cloned();
    let (in_exchange, size) = (input.byte() > 127, input.read_size());
    let stream = input.stream(&Vec::from_iter(SIGHTS.split('¦').chain(CONTROLS.split('¦'))));
    let (settings, now) = (Settings { profiles: PROFILES.clone(), profile, encoding: None }, Instant::now());
    let [whole, split] = [usize::MAX, size].map(|size| {
        let mut reader = Reader::new(settings.clone());
        if in_exchange {
            reader.feed(b"sw1#", now);
            reader.attend(now);
            let prompt = reader.view();
            reader.accept(&prompt);
            reader.begin_typing(&prompt, "show x");
            reader.feed(b"show x", now);
            reader.catch_up();
            reader.enter(Some("show x"), true);
        }
        stream.chunks(size).for_each(|piece| reader.feed(piece, now));
        reader.catch_up();
        let seen = reader.sighting(now + Duration::from_secs(600));
        assert!(!reader.platform().candidates.is_empty());
        if in_exchange {
            reader.finish(&reader.view(), now);
        }
        let said = reader.take_said().into_iter().map(|said| match said {
            Said::Output(line) => (true, line),
            Said::Log(line) => (false, line),
        });
        let mut kept = KEPT.lock();
        if kept.len() < 256 {
            kept.push(reader);
        }
        (seen, Vec::from_iter(said))
    });
    assert_eq!(whole, split);
    let (seen, said) = whole;
    assert!(!matches!(seen.state, State::Prompt | State::Question) || seen.identity.is_some());
    assert!(
        said.iter().map(|(_, line)| line).chain(&seen.prompt).all(|text| !text.contains(char::is_control))
    );
}

/// Nothing that could edit the line or start another command is low, and nothing put before hides what is high.
pub fn risk(bytes: &[u8]) {
    let mut input = Input(bytes);
    let (platform, command) = (platform(&mut input), text(input, COMMANDS));
    let verdict = assess(&platform, &command);
    assert!(!verdict.why.is_empty() && !spellings(&platform, &command).is_empty());
    match verdict.risk {
        Risk::Low => {
            assert!(command.bytes().all(|byte| matches!(byte, b' '..=b'~') && !b";&<>`?".contains(&byte)));
            for candidate in &platform.candidates {
                let alone = Platform { candidates: vec![candidate.clone()], certain: true };
                assert_ne!(assess(&alone, &command).risk, Risk::High, "{command:?}");
            }
        }
        Risk::Medium => {}
        Risk::High => {
            assert_eq!(assess(&platform, &format!("show version;{command}")).risk, Risk::High, "{command:?}")
        }
    }
}

/// A value that the box knows to be secret never comes through, in history or in a command's output.
pub fn mask(bytes: &[u8]) {
    static MASKER: LazyLock<Masker> = LazyLock::new(|| Masker::new(&PROFILES).knowing(&[KNOWN.into()]));
    let mut input = Input(bytes);
    let (platform, text) = (platform(&mut input), text(input, SECRETS));
    assert!(!MASKER.text(&text).contains(KNOWN), "{text:?}");
    let mut lines = text.lines();
    let mut output = MASKER.output_of(&platform, lines.next().unwrap_or_default());
    assert!(lines.all(|line| output.line(line).is_none_or(|line| !line.contains(KNOWN))), "{text:?}");
}
