//! Turning what consoles print into events.
//!
//! Output is searched in batches and as raw bytes, by one expression for all patterns, so a port that
//! streams costs one scan and no rendering.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use regex::bytes::{Regex, RegexBuilder};

use crate::config::{Config, HostConfig, selects};
use crate::host::{Console, Rack};
use crate::store::audit::Entry;
use crate::terminal::Transcript;
use crate::text::clip;

const BATCH: Duration = Duration::from_millis(250);
/// All that a console keeps in memory.
const BATCH_BYTES: usize = 256 << 10;
const LINE_BYTES: usize = 1 << 10;
const EVENTS_PER_BATCH: usize = 16;
const REBOOT: &str = "reboot";
/// One boot shows several signs within this time.
const ONE_BOOT: Duration = Duration::from_secs(120);
/// This many boots that nobody asked for, each within `LOOP_GAP` of the last, are a loop.
const LOOP_BOOTS: u32 = 3;
const LOOP_GAP: Duration = Duration::from_secs(900);

pub(crate) struct Patterns {
    any: Option<Regex>,
    /// Each with its event's name and the hosts that it is for.
    each: Vec<(String, Regex, Vec<String>)>,
}

impl Patterns {
    pub fn new(config: &Config) -> Self {
        let mut sources = BTreeMap::new();
        for (name, patterns) in config.profiles.all().flat_map(|profile| &profile.jobs.events) {
            sources.extend(patterns.iter().map(|pattern| ((name, &pattern.text, vec!["*".into()]), ())));
        }
        sources.extend(
            config.watch.iter().map(|watch| ((&watch.name, &watch.pattern, watch.hosts.clone()), ())),
        );
        let compile = |text: &str| {
            RegexBuilder::new(text).multi_line(true).crlf(true).size_limit(256 << 20).build().ok()
        };
        // Two patterns may use one name for a group, which one expression cannot.
        let named = regex::Regex::new(r"\(\?P?<\w+>").ok();
        let unnamed = |text: &str| {
            format!("(?:{})", named.as_ref().map_or(text.into(), |named| named.replace_all(text, "(")))
        };
        let any = compile(&sources.keys().map(|(_, text, _)| unnamed(text)).collect::<Vec<_>>().join("|"));
        let each =
            sources.into_keys().filter_map(|(name, text, hosts)| Some((name.clone(), compile(text)?, hosts)));
        Self { any, each: each.collect() }
    }

    /// The lines of `bytes` that match, each with the pattern's place and its event's name.
    pub(super) fn find<'a>(&'a self, host: &HostConfig, bytes: &'a [u8]) -> Vec<(usize, &'a str, &'a [u8])> {
        if self.any.as_ref().is_some_and(|any| !any.is_match(bytes)) {
            return Vec::new();
        }
        let own: Vec<_> = self
            .each
            .iter()
            .enumerate()
            .filter(|(_, (_, regex, hosts))| selects(hosts, host) && regex.is_match(bytes))
            .collect();
        let mut found = Vec::new();
        for line in bytes.split(|byte| *byte == b'\n') {
            let hits = own.iter().filter(|(_, (_, regex, _))| regex.is_match(line));
            found.extend(hits.map(|(place, (name, ..))| (*place, name.as_str(), line)));
        }
        found
    }
}

/// Tells one boot from the next, and a loop from restarts that someone asked for.
#[derive(Default)]
pub(super) struct Boots {
    /// The signs of the latest boot.
    signs: Vec<usize>,
    /// When it began, and the console's count of inputs then.
    latest: Option<(Instant, u64)>,
    in_a_row: u32,
}

impl Boots {
    /// The events that a sign of booting makes.
    pub fn sign(&mut self, now: Instant, sign: usize, inputs: u64) -> &'static [&'static str] {
        let within = |span| self.latest.is_some_and(|(at, _)| now.duration_since(at) < span);
        if within(ONE_BOOT) && !self.signs.contains(&sign) {
            self.signs.push(sign);
            return &[];
        }
        let unasked = within(LOOP_GAP) && self.latest.is_some_and(|(_, before)| before == inputs);
        *self = Self {
            signs: vec![sign],
            latest: Some((now, inputs)),
            in_a_row: if unasked { self.in_a_row + 1 } else { 1 },
        };
        if self.in_a_row == LOOP_BOOTS { &[REBOOT, "boot_loop"] } else { &[REBOOT] }
    }
}

/// Watches one console from offset `cursor`, until it is dropped.
pub(crate) async fn console(
    rack: Arc<Rack>,
    console: Arc<Console>,
    mut cursor: u64,
    patterns: tokio::sync::watch::Receiver<Arc<Patterns>>,
) {
    let (mut changes, mut boots, mut seen) = (console.changes(), Boots::default(), cursor);
    while changes.wait_for(|()| console.end() > seen).await.is_ok() {
        tokio::time::sleep(BATCH).await;
        let Some(host) = rack.host(console.name()) else { continue };
        let (start, mut bytes) = console.recent(cursor, BATCH_BYTES);
        seen = start + bytes.len() as u64;
        console.cover(start, &mut bytes);
        // A line that has not ended is read again with the next batch.
        let whole = memchr::memrchr(b'\n', &bytes).map_or(0, |end| end + 1);
        bytes.truncate(if bytes.len() - whole > LINE_BYTES { bytes.len() } else { whole });
        cursor = start + bytes.len() as u64;
        let (patterns, mut counts) = (patterns.borrow().clone(), HashMap::new());
        for (sign, name, line) in patterns.find(&host.config, &bytes) {
            let names =
                if name == REBOOT { boots.sign(Instant::now(), sign, console.inputs()) } else { &[name][..] };
            let count = counts.entry(sign).or_insert(0);
            *count += 1;
            for name in names.iter().filter(|_| *count <= EVENTS_PER_BATCH) {
                let mut transcript = Transcript::new(console.encoding());
                transcript.feed(line, |_, _| {});
                let line = rack.mask(transcript.unfinished().trim());
                rack.raise(
                    Entry::by_box(&format!("console.{name}"))
                        .on(console.name())
                        .with("line", clip(&line, 300)),
                );
            }
        }
    }
}
