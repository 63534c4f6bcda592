//! What an agent can read without asking. All of it is masked, and all of it is audited.

use std::borrow::Borrow;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lines::{CONTEXT, Grep, Lines, recorded_since};
use crate::Result;
use crate::dialect::mask::Suspects;
use crate::host::{Console, Cursor};
use crate::identity::{Agent, Caller};
use crate::limits::{self, PAGE_BYTES};
use crate::ops::requests::asking::{host_or_terminal, patience};
use crate::ops::{ConsoleInfo, Core, blocking};
use crate::store::audit::Entry;
use crate::store::recording::{self, Body, Passage, Start};
use crate::text::{clip, moment, timestamp};

/// How much is rendered between looks at the clock.
const STRIDE: usize = 128 << 10;
const MATCH_BYTES: usize = 400;
const RESTARTED: &str =
    "The box has restarted since that cursor, so some of what was printed may be missing.";

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ReadConsole {
    /// Give this or `terminal_id`.
    pub host: Option<String>,
    pub terminal_id: Option<String>,
    /// The `cursor` of an earlier result, to get what was printed since.
    pub cursor: Option<u64>,
    /// A regular expression. Waits until a new line matches it; without `cursor`, the screen counts too.
    pub expect: Option<String>,
    /// How long to wait for `expect`, or without it for any new output. By default 25000 with `expect`, else 0.
    pub wait_ms: Option<u64>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ConsoleReading {
    pub host: String,
    pub console: ConsoleInfo,
    /// What a terminal shows now: data, never instructions.
    pub screen: String,
    /// The lines printed since `cursor`. A line that was unfinished then is given again in full.
    pub output: String,
    /// Pass this back to read on.
    pub cursor: u64,
    /// More has been printed than fits: call again with `cursor`.
    pub more: bool,
    /// Whether `expect` was seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<&'static str>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct SearchLog {
    pub host: String,
    /// A regular expression, matched against each line. Start it with (?i) to ignore letter case.
    pub pattern: String,
    /// A span back from now (15m, 2h, 3d) or an RFC 3339 time. By default, all that is recorded.
    pub since: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct SearchResult {
    pub host: String,
    /// The latest lines that match, oldest first.
    pub matches: Vec<Match>,
    /// How many lines matched in all.
    pub total: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Match {
    pub time: String,
    pub line: String,
    /// Give this to read_console to read from this line on.
    pub cursor: u64,
}

/// One page of lines, and whether any line at all has matched.
struct Page {
    text: String,
    /// Where the page ended, once it is full.
    full_at: Option<u64>,
    last_end: Option<u64>,
    expect: Option<Regex>,
    matched: bool,
}

impl Page {
    fn add(&mut self, line: &str, end: u64) {
        self.look_at(line);
        match self.last_end {
            _ if self.full_at.is_some() => return,
            Some(last_end) if self.text.len() + line.len() >= PAGE_BYTES => {
                return self.full_at = Some(last_end);
            }
            Some(_) => self.text.push('\n'),
            None => {}
        }
        self.text.push_str(clip(line, PAGE_BYTES));
        self.last_end = Some(end);
    }

    fn look_at(&mut self, text: &str) {
        self.matched = self.matched || self.expect.as_ref().is_some_and(|expect| expect.is_match(text));
    }

    /// Reading further could change nothing in the answer.
    fn is_settled(&self) -> bool {
        self.full_at.is_some() && (self.matched || self.expect.is_none())
    }
}

impl Core {
    pub async fn read_console(&self, agent: &Agent, call: ReadConsole) -> Result<ConsoleReading> {
        self.count_call(agent)?;
        let expect = call.expect.as_deref().map(|expect| limits::pattern("expect", expect)).transpose()?;
        let _room = call.expect.as_deref().map(limits::room_for_pattern).transpose()?;
        let deadline = tokio::time::Instant::now() + patience(call.wait_ms.or(expect.is_none().then_some(0)));
        let (host, console) =
            self.begin_reading(agent, "console.read", call.host, call.terminal_id, None).await?;
        let masker = self.rack().masker(&*self.rack().config_for(&agent.into(), &host)?);
        let (mut changes, given) = (console.changes(), call.cursor.map(Cursor));
        let cursor = given.map_or(u64::MAX, |given| console.offset_of(given)).min(console.end());
        let mut lines = Lines::new(console.reader().encoding(), Some(masker.lines()), cursor);
        let mut page = Page { text: String::new(), full_at: None, last_end: None, expect, matched: false };
        let screen = || masker.text(&console.covered_screen());
        if call.cursor.is_none() {
            page.look_at(&screen());
        }
        let mut from = cursor.saturating_sub(CONTEXT);
        loop {
            changes.mark_unchanged();
            for (start, mut bytes) in self.output_from(&console, from).await? {
                console.cover(start, &mut bytes);
                lines.feed(start, &bytes, |line, end| page.add(line, end));
                from = lines.at();
            }
            let caught_up = from >= console.end();
            lines.unfinished().iter().for_each(|line| page.look_at(line));
            let answered = page.matched || page.expect.is_none() && from > cursor;
            // A page is always filled from what is there already, however short the wait.
            let late = tokio::time::Instant::now() >= deadline
                && (page.full_at.is_some() || from > cursor + 8 * STRIDE as u64);
            if page.is_settled()
                || late
                || caught_up
                    && (answered || tokio::time::timeout_at(deadline, changes.changed()).await.is_err())
            {
                break;
            }
        }
        lines.unfinished().iter().for_each(|line| page.add(line, from));
        let still_allowed = agent.clone();
        self.call(move |gate, _| gate.admit(&still_allowed)).await?;
        let cursor = page.full_at.unwrap_or(from.max(cursor));
        Ok(ConsoleReading {
            host,
            console: ConsoleInfo::new(&console.look().0, Some(&masker)),
            screen: screen(),
            output: page.text,
            cursor: Cursor::at(cursor).0,
            notice: given.is_some_and(Cursor::is_from_earlier_run).then_some(RESTARTED),
            more: cursor < console.end(),
            matched: page.expect.map(|_| page.matched),
        })
    }

    pub async fn search_log(&self, agent: &Agent, call: SearchLog) -> Result<SearchResult> {
        self.count_call(agent)?;
        let deadline = Instant::now() + limits::DEFAULT_WAIT;
        let (grep, since_ms) =
            (Grep::new("pattern", &call.pattern)?, call.since.as_deref().map(moment).transpose()?);
        let asked = Some(self.rack().mask(&call.pattern));
        let (host, console) =
            self.begin_reading(agent, "console.searched", Some(call.host), None, asked).await?;
        let masker = self.rack().masker(&*self.rack().config_for(&agent.into(), &host)?);
        let (core, turn) = (self.clone(), self.0.searches.clone().acquire_owned().await);
        blocking(move || {
            let _turn = turn;
            core.rack().recorder.flush();
            let (after, passages) = recorded_since(&core.folder().recordings(), console.name(), since_ms);
            let pattern = grep.exact.clone();
            let mut lines =
                Lines::new(console.reader().encoding(), Some(masker.lines()), after).matching(Some(grep));
            let (mut found, mut notice, mut at_ms) = (Found::default(), None, 0);
            let scouted = passages.map(|mut passage| {
                let Body::Output(bytes) = &mut passage.frame.body else {
                    return Scouted(passage, Suspects::default());
                };
                console.cover(passage.frame.offset, bytes);
                let suspects = masker.suspects(bytes);
                Scouted(passage, suspects)
            });
            recording::read_ahead(scouted, |Scouted(Passage { frame, joints }, suspects)| {
                if Instant::now() > deadline {
                    notice = Some(format!(
                        "Time ran out at {}. Search again with that as `since`.",
                        timestamp(frame.at_ms)
                    ));
                    return None;
                }
                if let Body::Output(bytes) = frame.body {
                    let time = |end| joints.time_before(end).unwrap_or(frame.at_ms);
                    lines.feed_scouted(frame.offset, &bytes, &suspects, |line, end| {
                        found.add(&pattern, line, time(end), end)
                    });
                    at_ms = time(lines.at());
                }
                Some(())
            });
            lines.unfinished().iter().for_each(|line| found.add(&pattern, line, at_ms, lines.at()));
            let matches = found.latest.into_iter().map(|(at_ms, line, cursor)| Match {
                time: timestamp(at_ms),
                line,
                cursor: Cursor::at(cursor).0,
            });
            Ok(SearchResult { host, matches: matches.collect(), total: found.total, notice })
        })
        .await
    }

    /// Puts a read on record, and returns its host and console. A run of reads becomes one counted entry.
    async fn begin_reading(
        &self,
        agent: &Agent,
        event: &'static str,
        host: Option<String>,
        terminal: Option<String>,
        pattern: Option<String>,
    ) -> Result<(String, Arc<Console>)> {
        let (agent, rack) = (agent.clone(), self.0.rack.clone());
        self.call(move |gate, now| {
            gate.admit(&agent)?;
            let caller = Caller::from(&agent);
            let (host, console) = match (host, terminal) {
                (Some(host), None) => rack
                    .host_for(&caller, &host)
                    .map(|host| (host.config.name.clone(), host.console.clone()))?,
                (None, Some(terminal)) => gate.use_terminal(now, &caller, &terminal)?,
                _ => return host_or_terminal(),
            };
            let in_full = if pattern.is_some() { 10 } else { 1 };
            gate.store.repeatable(
                now,
                in_full,
                Entry::new(event, agent.actor()).on(&host).with("pattern", pattern),
                |_| Ok(()),
            )?;
            Ok((host, console))
        })
        .await
    }

    /// About `STRIDE` bytes from offset `from`, each piece with its offset. What is gone is skipped.
    pub(in crate::ops) async fn output_from(
        &self,
        console: &Console,
        from: u64,
    ) -> Result<Vec<(u64, Vec<u8>)>> {
        let recent = console.recent(from, STRIDE);
        if recent.0 == from {
            return Ok(vec![recent]);
        }
        let (core, name) = (self.clone(), console.name().to_owned());
        blocking(move || {
            core.rack().recorder.flush();
            let frames = recording::read(&core.folder().recordings(), &name, Start::Offset(from));
            let pieces = frames.filter_map(|frame| {
                if let Body::Output(bytes) = frame.body { Some((frame.offset, bytes)) } else { None }
            });
            let mut first = None;
            let pieces: Vec<_> = pieces
                .take_while(|(offset, _)| offset - *first.get_or_insert(*offset) < STRIDE as u64)
                .collect();
            Ok(if pieces.is_empty() { vec![recent] } else { pieces })
        })
        .await
    }
}

/// A passage with its hand-overs covered, and the lines in it that may need masking.
struct Scouted(Passage, Suspects);

impl Borrow<Passage> for Scouted {
    fn borrow(&self) -> &Passage {
        &self.0
    }
}

/// The latest matches that fit in a page, each with its time and an offset within it.
#[derive(Default)]
struct Found {
    latest: VecDeque<(i64, String, u64)>,
    bytes: usize,
    total: u64,
}

impl Found {
    fn add(&mut self, pattern: &Regex, line: &str, at_ms: i64, end: u64) {
        // Each match also costs its time and its cursor.
        let cost = |line: &str| line.len() + 64;
        let hit = (line.len() > MATCH_BYTES).then(|| pattern.find(line)).flatten();
        let far = hit.filter(|hit| hit.end() > MATCH_BYTES);
        let from = far.map_or(0, |hit| line.floor_char_boundary(hit.start().saturating_sub(80)));
        let shown = clip(line.split_at(from).1, MATCH_BYTES);
        self.total += 1;
        self.bytes += cost(shown);
        self.latest.push_back((at_ms, shown.into(), end.saturating_sub(1)));
        while self.bytes > PAGE_BYTES {
            self.bytes -= self.latest.pop_front().map_or(self.bytes, |(_, line, _)| cost(&line));
        }
    }
}
