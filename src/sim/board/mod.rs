//! A small Linux board with a U-Boot-like bootloader: its console, from power-on to its shell.

mod loader;
mod programs;
mod shell;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use serde::Deserialize;

use super::Machine;
use super::editor::{CTRL_C, Editor};
use super::text::{self, DAY_MS, Facts, Screen, facts};

const CTRL_D: u8 = 0x04;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Data {
    /// The bootloader's commands that an empty line runs again.
    repeatable: Vec<String>,
    text: Facts,
    environment: Facts,
    /// The output of commands that always print the same, by command line.
    bootloader: Facts,
    linux: Facts,
    files: Facts,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Off,
    /// The bootloader's banner, before it listens.
    Starting,
    Countdown,
    Bootloader,
    /// In `loadx` or `loady`.
    Loading,
    Kernel,
    Shell,
    /// In `sleep`, with the rest of the line waiting.
    Sleeping,
    ShuttingDown,
}

#[derive(Debug)]
pub(super) struct Board {
    data: Data,
    name: String,
    screen: Screen,
    editor: Editor,
    stage: Stage,
    now: i64,
    booted: i64,
    /// The bootloader's environment, as in use and as saved.
    environment: Facts,
    saved: Facts,
    variables: Facts,
    status: u8,
    /// Lines so far of a command with an open quote.
    unfinished: String,
    queued: VecDeque<shell::Pipeline>,
    repeat: String,
    /// A key waits in the UART, where the countdown will find it.
    key_waiting: bool,
    loader: Option<loader::Loader>,
}

impl Board {
    pub fn new(name: &str, now: i64) -> Result<Board, toml::de::Error> {
        let data: Data = toml::from_str(include_str!("board.toml"))?;
        let mut board = Board {
            name: name.into(),
            screen: Screen::default(),
            editor: Editor::default(),
            stage: Stage::Shell,
            now,
            booted: now - 3 * DAY_MS - 15_000_000,
            environment: data.environment.clone(),
            saved: data.environment.clone(),
            variables: Facts::new(),
            status: 0,
            unfinished: String::new(),
            queued: VecDeque::new(),
            repeat: String::new(),
            key_waiting: false,
            loader: None,
            data,
        };
        board.screen.print("\n");
        board.log_in();
        Ok(board)
    }

    fn fill(&self, template: &str, subject: &str) -> String {
        let mut known = text::uptime(self.now - self.booted);
        known.append(&mut facts([
            ("host", &self.name),
            ("subject", &subject),
            ("time", &text::date("%H:%M:%S", self.now)),
            ("date", &text::date("%a %b %e %H:%M:%S UTC %Y", self.now)),
            ("seconds", &((self.now - self.booted) / 1000)),
            ("bootargs", &self.environment.get("bootargs").map_or("", String::as_str)),
        ]));
        text::fill(template, &known)
    }

    fn text(&self, name: &str, subject: &str) -> String {
        self.fill(self.data.text.get(name).map_or("", String::as_str), subject)
    }

    /// Moves to a stage that prints a script and takes no commands.
    fn play(&mut self, stage: Stage, script: &str) {
        self.screen.play(script, self.now);
        self.stage = stage;
    }

    fn abandon(&mut self) {
        self.screen.stop();
        self.editor.clear();
        self.unfinished.clear();
        self.queued.clear();
        self.loader = None;
    }

    fn reset(&mut self) {
        self.abandon();
        (self.environment, self.editor) = (self.saved.clone(), Editor::default());
        (self.status, self.key_waiting, self.repeat) = (0, false, String::new());
        self.play(Stage::Starting, &self.text("banner", ""));
    }

    fn count_down(&mut self) {
        let delay: i8 = self.environment.get("bootdelay").and_then(|text| text.parse().ok()).unwrap_or(2);
        if delay < 0 {
            return self.prompt(Stage::Bootloader);
        }
        self.screen.print(&self.text("autoboot", &delay.to_string()));
        let steps: String = (0..delay).rev().map(|left| self.text("second", &left.to_string())).collect();
        self.play(Stage::Countdown, &(steps + "\n"));
        if self.key_waiting {
            self.key(b' ', self.now);
        }
    }

    fn log_in(&mut self) {
        self.variables = facts([("HOME", &"/root"), ("USER", &"root"), ("HOSTNAME", &self.name)]);
        self.status = 0;
        self.prompt(Stage::Shell);
    }

    fn prompt(&mut self, stage: Stage) {
        self.stage = stage;
        let name = if stage == Stage::Shell { "shell-prompt" } else { "bootloader-prompt" };
        self.screen.print(&self.text(if self.unfinished.is_empty() { name } else { "continuation" }, ""));
    }

    fn enter(&mut self, line: String) {
        let mut source = std::mem::take(&mut self.unfinished) + &line;
        if self.stage == Stage::Bootloader {
            if source.is_empty() {
                source = self.repeat.clone();
            }
            let repeats = self.data.repeatable.iter().any(|name| source.split(' ').next() == Some(name));
            self.repeat = if repeats { source.clone() } else { String::new() };
        }
        match shell::parse(&source) {
            Some(pipelines) => self.queued = pipelines,
            None => self.unfinished = source + "\n",
        }
        self.resume(self.stage);
    }
}

impl Machine for Board {
    fn key(&mut self, key: u8, now: i64) {
        self.now = now;
        match (self.stage, key) {
            (Stage::Starting, _) => self.key_waiting = true,
            (Stage::Countdown, _) => {
                self.screen.stop();
                self.screen.print(&self.text("stopped", ""));
                self.prompt(Stage::Bootloader);
            }
            (Stage::Bootloader, CTRL_C) => {
                self.abandon();
                self.repeat.clear();
                self.screen.print(&self.text("interrupt", ""));
                self.prompt(Stage::Bootloader);
            }
            (Stage::Shell | Stage::Sleeping, CTRL_C) => {
                self.abandon();
                self.status = 130;
                self.screen.print("^C\n");
                self.prompt(Stage::Shell);
            }
            (Stage::Shell, CTRL_D) if self.editor.line().is_empty() => {
                self.screen.print("\n");
                self.enter("exit".into());
            }
            (Stage::Bootloader | Stage::Shell, _) => {
                if let Some(line) = self.editor.key(key, &mut self.screen) {
                    self.enter(line);
                }
            }
            _ => {}
        }
    }

    fn takes_raw(&mut self, byte: u8) -> bool {
        let loading = self.stage == Stage::Loading;
        self.load(byte);
        loading
    }

    fn deadline(&self) -> Option<i64> {
        self.screen.deadline().or(self.loader.as_ref().map(|loader| loader.ask_at))
    }

    fn tick(&mut self, now: i64) {
        self.now = now;
        self.ask_for_block();
        if !self.screen.tick(now) {
            return;
        }
        match self.stage {
            Stage::Starting => self.count_down(),
            Stage::Countdown => {
                self.stage = Stage::Bootloader;
                self.enter("boot".into());
            }
            Stage::Kernel => self.log_in(),
            Stage::Sleeping => self.resume(Stage::Shell),
            Stage::ShuttingDown => self.reset(),
            Stage::Off | Stage::Bootloader | Stage::Loading | Stage::Shell => {}
        }
    }

    fn screen(&mut self) -> &mut Screen {
        &mut self.screen
    }

    fn power(&mut self, on: bool, now: i64) {
        self.now = now;
        if !on {
            self.abandon();
            (self.stage, self.screen) = (Stage::Off, Screen::default());
        } else if self.stage == Stage::Off {
            self.reset();
        }
    }
}
