//! Recordings of real devices from the Oxidized project, replayed as a serial line.

use std::collections::VecDeque;
use std::path::PathBuf;

use regex::bytes::{Captures, Regex};
use yaml_rust2::{Yaml, YamlLoader};

use super::bench::{Bench, Delivery, Device, Print};
use crate::host::exchange::End;

const LOGS: [&str; 4] = [
    "*Mar  1 00:04:53.009: %LINK-3-UPDOWN: Interface GigabitEthernet0/1, changed state to down",
    "000041: Jan  2 03:04:05 UTC: %SYS-5-CONFIG_I: Configured from console by ops on vty0",
    "[  812.345678] usb 1-1: new high-speed USB device number 4 using ehci",
    "Jan  2 03:04:05 edge mgd[4211]: UI_COMMIT: User 'ops' requested 'commit'",
];

/// A command, and what was printed for it and for each space, without the echo.
#[derive(Clone)]
struct Take {
    command: String,
    pages: Vec<Vec<u8>>,
}

struct Recording {
    name: String,
    banner: Vec<u8>,
    echoes: bool,
    takes: Vec<Take>,
}

fn unescape(value: &Yaml) -> Vec<u8> {
    let escape = Regex::new(r#"\\(x[0-9a-fA-F]{2}|[rntbae"\\])"#).unwrap();
    let text = escape.replace_all(value.as_str().unwrap_or_default().as_bytes(), |found: &Captures| {
        match &found[1] {
            [b'x', hex @ ..] => [u8::from_str_radix(str::from_utf8(hex).unwrap(), 16).unwrap()],
            named => {
                [b"\r\n\t\x08\x07\x1b\"\\"[b"rntbae\"\\".iter().position(|&name| name == named[0]).unwrap()]]
            }
        }
    });
    Regex::new("\r?\n").unwrap().replace_all(&text, &b"\r\n"[..]).into_owned()
}

fn load(path: &PathBuf) -> Recording {
    let name = path.file_name().unwrap().to_string_lossy().into_owned();
    let yaml = &YamlLoader::load_from_str(&std::fs::read_to_string(path).unwrap()).unwrap()[0];
    let maps = yaml["commands"].as_vec().cloned().unwrap_or(vec![yaml["commands"].clone()]);
    // Taken over exec channels, these hold no prompt and no echo.
    let supplied = [("junos", "\r\nops@srx300> "), ("routeros", "\r\n[ops@L009] > ")];
    let prompt = supplied.iter().find(|(model, _)| name.starts_with(model)).map_or("", |(_, prompt)| prompt);
    let mut takes: Vec<Take> = Vec::new();
    for (key, value) in maps.iter().flat_map(|map| map.as_hash().unwrap()) {
        let (key, value) = (key.as_str().unwrap(), [unescape(value), prompt.into()].concat());
        let first_line = value.iter().position(|&byte| byte == b'\n').unwrap_or(0);
        match takes.last_mut() {
            Some(last) if key == " " => last.pages.push(value),
            _ => {
                let echoed = prompt.is_empty() && value.starts_with(&key.as_bytes()[..key.len().min(3)]);
                let page = if echoed {
                    value[first_line - 1.min(first_line)..].to_vec()
                } else {
                    [b"\r\n", &value[..]].concat()
                };
                takes.push(Take { command: key.trim_end().into(), pages: vec![page] });
            }
        }
    }
    let leaves =
        |take: &Take| ["exit", "quit", "logout"].contains(&take.command.as_str()) || take.command == "\x15";
    takes.retain(|take| !leaves(take));
    Recording {
        banner: [unescape(&yaml["init_prompt"]), prompt.into()].concat(),
        echoes: prompt.is_empty(),
        name,
        takes,
    }
}

fn recordings() -> Vec<Recording> {
    let beside = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../shared/recordings");
    let folder = std::env::var_os("PORTCULLIS_RECORDINGS").map_or_else(beside, PathBuf::from);
    let Ok(files) = std::fs::read_dir(&folder) else {
        eprintln!("skipped: no recordings in {}", folder.display());
        return Vec::new();
    };
    let mut paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "yaml"));
    paths.sort();
    paths.iter().map(load).collect()
}

/// What a very wide terminal shows for a take, above its last line. `avt` shares no code with the reader's lines.
fn expected(take: &Take) -> String {
    let own_log = Regex::new(r"\r\n\d{4}/\d\d/\d\d [^\r]*\r\n?").unwrap();
    let pages: Vec<_> =
        take.pages.iter().map(|page| own_log.replace_all(page, &b""[..]).into_owned()).collect();
    let mut terminal = avt::Terminal::with_scrollback(400, 2, None).unwrap();
    terminal.feed(&*String::from_utf8_lossy(&pages.concat()));
    let mut lines = terminal.screen().text();
    lines.pop();
    lines.join("\n").trim_matches('\n').to_owned()
}

struct Replay {
    echoes: bool,
    typed: Vec<u8>,
    prompt: Vec<u8>,
    next: Option<Take>,
    pages: VecDeque<Vec<u8>>,
    noise: Option<fastrand::Rng>,
    logged: Vec<String>,
}

impl Replay {
    /// Prints a log line, one time in `odds`.
    fn maybe_log(&mut self, odds: u32, print: &mut Print) {
        if let Some(rng) = self.noise.as_mut().filter(|_| odds > 0)
            && rng.u32(0..odds) == 0
        {
            let log = rng.choice(LOGS).unwrap();
            print.now(format!("\r\n{log}\r\n"));
            self.logged.push(log.into());
        }
    }

    fn next_page(&mut self, print: &mut Print) {
        let page = self.pages.pop_front().unwrap();
        for line in page.split_inclusive(|&byte| byte == b'\n') {
            print.now(line);
            let ends_in_log = line.starts_with(b"2026/") || line.ends_with(b"\0\r\n");
            self.maybe_log(
                if ends_in_log {
                    0
                } else if line.ends_with(b"\n") {
                    20
                } else {
                    3
                },
                print,
            );
            self.prompt = line.to_vec();
        }
    }
}

impl Device for Replay {
    fn key(&mut self, byte: u8, print: &mut Print) {
        match byte {
            _ if !self.pages.is_empty() => {
                assert_eq!(byte, b' ', "typed into a pager");
                self.next_page(print);
            }
            b'\r' => {
                let typed = String::from_utf8(std::mem::take(&mut self.typed)).unwrap();
                match self.next.take_if(|take| take.command == typed) {
                    Some(take) => self.pages = take.pages.into(),
                    None if typed.is_empty() || typed == "echo $?" => {
                        return print.now([b"\r\n", &self.prompt[..]].concat());
                    }
                    None => panic!("{typed:?} was entered"),
                }
                self.next_page(print);
            }
            0x15 | 8 if self.prompt.ends_with(b"\x07") => {
                self.prompt = b"> ".into();
                print.now("\r\x1b[K> ");
            }
            ..b' ' => {}
            _ => {
                self.typed.push(byte);
                if self.echoes && !self.prompt.ends_with(b": ") {
                    print.now([byte]);
                    self.maybe_log(30, print);
                }
            }
        }
    }
}

async fn replay_all(seed: u64, delivery: impl Fn() -> Delivery, logs: bool, largest: usize) {
    for recording in recordings() {
        let prompt = recording.banner.rsplit(|&byte| byte == b'\n').next().unwrap().to_vec();
        let noise = logs.then(|| fastrand::Rng::with_seed(seed));
        let (typed, pages, logged) = Default::default();
        let mut bench =
            Bench::new(Replay { echoes: recording.echoes, typed, prompt, next: None, pages, noise, logged });
        if seed.is_multiple_of(2) {
            bench.shows(&recording.banner).await;
        }
        bench.delivery = delivery();
        let mut asked = false;
        for take in recording.takes.iter().filter(|take| take.pages.concat().len() <= largest) {
            let place = format!("{} {:?}, seed {seed}", recording.name, take.command);
            bench.device.next = Some(take.clone());
            let ran = match (asked, take.command.as_str()) {
                (true, "") => bench.press(&["Enter"]).await,
                (true, secret) => bench.press(&[secret, "Enter"]).await,
                (false, command) => bench.run(command).await,
            };
            asked = take.pages[0].ends_with(b": ");
            assert_eq!(ran.end, if asked { End::NeedsInput } else { End::Done }, "{place}: {ran:?}");
            let wanted = expected(take);
            let differs =
                ran.output.lines().zip(wanted.lines()).enumerate().find(|(_, (got, wanted))| got != wanted);
            assert!(
                asked || ran.output == wanted,
                "{place}: {differs:?}\n{}",
                &ran.output[ran.output.len().saturating_sub(300)..]
            );
            let injected: Vec<_> =
                ran.logs.iter().filter(|log| LOGS.contains(&log.as_str())).cloned().collect();
            assert_eq!(injected, std::mem::take(&mut bench.device.logged), "{place}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn every_recorded_command_comes_back_exact() {
    for seed in 0..2 {
        replay_all(seed, || Delivery::AtOnce, false, usize::MAX).await;
    }
}

#[tokio::test(start_paused = true)]
async fn recordings_are_exact_under_random_splits_and_log_lines() {
    let seeds = std::env::var("PORTCULLIS_SEEDS").map_or(3, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let (most, largest) = [(200, usize::MAX), (12, 20_000), (64, 20_000)][seed as usize % 3];
        replay_all(seed, || Delivery::Split(fastrand::Rng::with_seed(seed), most, 3000), true, largest).await;
    }
}

#[tokio::test(start_paused = true)]
async fn recordings_are_exact_at_9600_baud() {
    replay_all(0, || Delivery::Paced(1, 9600), true, 2500).await;
    replay_all(1, || Delivery::Paced(16, 9600), true, 20_000).await;
}
