//! An IOS-like access switch: what its console does with each key, and what it does by itself.

mod commands;
mod config;
mod data;
mod grammar;
mod help;
mod show;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;

use config::Config;
use data::Data;

use super::Machine;
use super::editor::{CTRL_C, CTRL_Z, ENTER, Editor};
use super::text::{self, DAY_MS, Facts, Screen, facts};

/// Ctrl-Shift-6, which aborts a running command.
const ESCAPE: u8 = 0x1e;
const CHATTER_MS: i64 = 90_000;
const LOG_LINES: usize = 100;
const PAGE_LINES: usize = 24;

#[derive(Debug)]
enum State {
    Prompt,
    Pager(VecDeque<String>),
    Asking(Question),
    /// A slow command is printing.
    Busy,
    Booting,
    LoggedOut,
}

#[derive(Clone, Copy, Debug)]
enum Question {
    /// Each with the minutes until the reload.
    SaveBeforeReload(i64),
    Reload(i64),
    Filename,
}

#[derive(Debug)]
pub(super) struct Switch {
    data: Arc<Data>,
    screen: Screen,
    editor: Editor,
    state: State,
    /// A key of `commands.toml`, and for the configuration modes the word in the prompt.
    mode: String,
    /// The head of the section being configured.
    section: Option<String>,
    page_lines: usize,
    running: Config,
    startup: Config,
    now: i64,
    booted: i64,
    log: VecDeque<String>,
    /// Messages still to be logged, in order of time.
    coming: VecDeque<(i64, String)>,
    chatter_at: i64,
    reload_at: Option<i64>,
    revert: Option<(i64, Config)>,
}

impl Switch {
    pub fn new(name: &str, now: i64) -> Result<Switch, toml::de::Error> {
        let data = Arc::new(Data::load()?);
        let startup = Config::parse(&text::fill(data::STARTUP_CONFIG, &facts([("host", &name)])));
        let mut switch = Switch {
            log: data
                .history
                .iter()
                .map(|(minutes, message)| stamp(now - minutes * 60_013, message))
                .collect(),
            data,
            screen: Screen::default(),
            editor: Editor::default(),
            state: State::Prompt,
            mode: "privileged".into(),
            section: None,
            page_lines: PAGE_LINES,
            running: startup.clone(),
            startup,
            now,
            booted: now - 41 * DAY_MS - 12_345_678,
            coming: VecDeque::new(),
            chatter_at: now + CHATTER_MS,
            reload_at: None,
            revert: None,
        };
        switch.screen.print("\n");
        switch.show_prompt();
        Ok(switch)
    }

    fn host(&self) -> &str {
        self.running.get("hostname").unwrap_or("Switch")
    }

    fn configuring(&self) -> bool {
        self.mode.starts_with("config")
    }

    fn prompt(&self) -> String {
        match self.mode.as_str() {
            "user" => format!("{}>", self.host()),
            "privileged" => format!("{}#", self.host()),
            mode => format!("{:.20}({mode})#", self.host()),
        }
    }

    fn show_prompt(&mut self) {
        self.state = State::Prompt;
        self.screen.print(&self.prompt());
        self.editor.redraw(&mut self.screen);
    }

    /// A text from the data files, with these facts and those about the switch filled in.
    fn text(&self, name: &str, mut extra: Facts) -> String {
        extra.append(&mut text::uptime(self.now - self.booted));
        let clock = text::date("%H:%M:%S%.3f UTC %a %b %-d %Y", self.now);
        extra.append(&mut facts([("host", &self.host()), ("clock", &clock)]));
        text::fill(self.data.text.get(name).map_or("", String::as_str), &extra)
    }

    fn plain(&self, name: &str) -> String {
        self.text(name, Facts::new())
    }

    /// Prints a command's output a page at a time, and then the prompt.
    fn page(&mut self, output: &str) {
        self.advance(output.lines().map(String::from).collect(), self.page_lines.saturating_sub(1).max(1));
    }

    fn advance(&mut self, mut lines: VecDeque<String>, count: usize) {
        let count = if self.page_lines == 0 { lines.len() } else { count.min(lines.len()) };
        lines.drain(..count).for_each(|line| self.screen.print(&(line + "\n")));
        if lines.is_empty() {
            return self.show_prompt();
        }
        self.screen.print(&self.plain("more"));
        self.state = State::Pager(lines);
    }

    fn log_in(&mut self, ms: i64, message: String) {
        let at = self.now + ms;
        self.coming.insert(self.coming.partition_point(|(due, _)| *due <= at), (at, message));
    }

    fn write_log(&mut self) {
        let mut lines = String::new();
        while let Some((at, message)) = self.coming.pop_front_if(|(due, _)| *due <= self.now) {
            lines += &(stamp(at, &message) + "\n");
            self.log.push_back(stamp(at, &message));
        }
        self.log.drain(..self.log.len().saturating_sub(LOG_LINES));
        if lines.is_empty() || self.running.get("no logging console").is_some() {
            return;
        }
        self.screen.print(&format!("\n{lines}"));
        let redraws = self.running.all("line con").any(|(_, line)| line.get("logging synchronous").is_some());
        if redraws && matches!(self.state, State::Prompt) {
            self.show_prompt();
        }
    }

    /// Log lines wait while a pager, a question or a slow command has the console.
    fn can_log(&self) -> bool {
        matches!(self.state, State::Prompt | State::LoggedOut)
    }

    fn reboot(&mut self) {
        let farewell = stamp(self.now, &self.plain("reloading"));
        self.screen.play(&format!("\n{farewell}\n{}", self.plain("boot")), self.now);
        (self.state, self.running, self.booted) = (State::Booting, self.startup.clone(), self.now);
        (self.reload_at, self.revert, self.editor) = (None, None, Editor::default());
        self.log.clear();
        self.coming.clear();
    }

    fn edit(&mut self, key: u8) {
        match key {
            b'?' => self.help(),
            b'\t' => self.complete(),
            CTRL_C | CTRL_Z => {
                let line = self.editor.clear();
                self.screen.print(if key == CTRL_Z { "^Z\n" } else { "\n" });
                if self.configuring() {
                    // Ctrl-Z runs the line on its way out; Ctrl-C drops it.
                    if key == CTRL_Z
                        && let Some(output) = self.execute(&line)
                    {
                        self.screen.print(&output);
                    }
                    self.leave_configuration();
                }
                if matches!(self.state, State::Prompt) {
                    self.show_prompt();
                }
            }
            _ => {
                if let Some(output) =
                    self.editor.key(key, &mut self.screen).and_then(|line| self.execute(&line))
                {
                    self.page(&output);
                }
            }
        }
    }
}

impl Machine for Switch {
    fn key(&mut self, key: u8, now: i64) {
        self.now = now;
        match &mut self.state {
            State::Prompt => self.edit(key),
            State::Pager(lines) => {
                let lines = std::mem::take(lines);
                self.screen.print(&self.plain("erase"));
                match key {
                    b' ' => self.advance(lines, self.page_lines.saturating_sub(1).max(1)),
                    ENTER => self.advance(lines, 1),
                    _ => self.page("\n"),
                }
            }
            &mut State::Asking(question) => {
                if let Some(output) = self.answer(question, key) {
                    self.page(&output);
                }
            }
            State::Busy if key == ESCAPE => {
                self.screen.stop();
                self.page("\n");
            }
            State::LoggedOut if key == ENTER => {
                (self.mode, self.section, self.page_lines) = ("user".into(), None, PAGE_LINES);
                self.page("\n");
            }
            State::Busy | State::Booting | State::LoggedOut => {}
        }
    }

    fn deadline(&self) -> Option<i64> {
        let log = self.coming.front().map_or(self.chatter_at, |(due, _)| self.chatter_at.min(*due));
        let revert = self.revert.as_ref().map(|(at, _)| *at);
        [self.screen.deadline(), self.reload_at, revert, self.can_log().then_some(log)]
            .into_iter()
            .flatten()
            .min()
    }

    fn tick(&mut self, now: i64) {
        self.now = now;
        if self.reload_at.is_some_and(|at| at <= now) {
            self.reboot();
        }
        if self.revert.as_ref().is_some_and(|(at, _)| *at <= now) {
            self.roll_back();
        }
        match (self.screen.tick(now), &self.state) {
            (true, State::Booting) => {
                self.state = State::LoggedOut;
                self.log_in(0, self.plain("restarted"));
            }
            (true, _) => self.show_prompt(),
            (false, _) => {}
        }
        if !self.can_log() {
            return;
        }
        if self.chatter_at <= now {
            let turn = (now - self.booted) / CHATTER_MS;
            self.log_in(0, self.data.chatter.iter().cycle().nth(turn as usize).cloned().unwrap_or_default());
            self.chatter_at = now + CHATTER_MS;
        }
        self.write_log();
    }

    fn screen(&mut self) -> &mut Screen {
        &mut self.screen
    }
}

fn stamp(at: i64, message: &str) -> String {
    format!("*{}: {message}", text::date("%b %e %H:%M:%S%.3f", at))
}
