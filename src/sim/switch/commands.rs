//! What commands and answers do. Each gives its output, or `None` if the prompt is not to come back yet.

use super::config::Config;
use super::data::Action;
use super::grammar::{Rejection, Walk};
use super::{Question, State, Switch, show};
use crate::sim::editor::{CTRL_C, ENTER};
use crate::sim::text::facts;

impl Switch {
    /// The modes whose commands a line may use, the column where the command begins, and whether it is negated.
    pub(super) fn scope(&self, line: &str) -> (Vec<&str>, usize, bool) {
        let rest = line.trim_start();
        let after = |word: &str| line.len() - rest.len() + word.len();
        match self.mode.as_str() {
            "user" => (vec!["user"], 0, false),
            "privileged" => (vec!["privileged", "user"], 0, false),
            _ if rest.starts_with("do ") => (vec!["privileged", "user"], after("do "), false),
            mode if rest.starts_with("no ") => (vec![mode], after("no "), true),
            mode => (vec![mode, "any-config"], 0, false),
        }
    }

    pub(super) fn execute(&mut self, line: &str) -> Option<String> {
        if line.trim().is_empty() || line.trim_start().starts_with('!') {
            return Some(String::new());
        }
        self.try_execute(line).unwrap_or_else(|rejection| {
            Some(match rejection {
                Rejection::Invalid(at) => " ".repeat(self.prompt().len() + at) + &self.plain("invalid"),
                Rejection::Ambiguous => self.text("ambiguous", facts([("line", &line.trim())])),
                Rejection::Incomplete => self.plain("incomplete"),
            })
        })
    }

    fn try_execute(&mut self, line: &str) -> Result<Option<String>, Rejection> {
        let data = self.data.clone();
        let (modes, at, negated) = self.scope(line);
        let is_exec = modes.contains(&"user");
        let bar = line.find('|').filter(|_| is_exec).unwrap_or(line.len());
        let walk = match Walk::new(&data, &modes, &line[..bar], at) {
            // A global command typed in a section leaves the section.
            Err(rejection) if self.section.is_some() && !is_exec => {
                let walk = Walk::new(&data, &["config"], line, at).map_err(|_| rejection)?;
                walk.action(negated)?;
                (self.mode, self.section) = ("config".into(), None);
                walk
            }
            walk => walk?,
        };
        let action = walk.action(negated)?;
        if bar == line.len() {
            return Ok(self.act(action, &walk, negated));
        }
        if walk.words.first().is_none_or(|word| word != "show") {
            return Err(Rejection::Invalid(bar));
        }
        let filter = Walk::new(&data, &["filter"], line, bar + 1)?;
        filter.action(false)?;
        let output = self.act(action, &walk, false).unwrap_or_default();
        Ok(Some(show::filter(&output, &filter.words).unwrap_or_else(|| self.plain("bad-pattern"))))
    }

    fn act(&mut self, action: &Action, walk: &Walk, negated: bool) -> Option<String> {
        let argument = walk.arguments.first().map(String::as_str);
        let number: i64 = argument.and_then(|text| text.parse().ok()).unwrap_or(0);
        let line = walk.words.join(" ");
        let was_configuring = self.configuring();
        match action {
            Action::Text(name) => return Some(self.plain(name)),
            Action::Table(name) => return Some(self.table(name, argument)),
            Action::Running => return Some(self.running_config(argument)),
            Action::Startup => return Some(self.listing("startup", &self.startup)),
            Action::Logging => {
                let lines: String = self.log.iter().map(|line| format!("{line}\n")).collect();
                return Some(self.text("logging", facts([("count", &self.log.len()), ("lines", &lines)])));
            }
            Action::History => {
                return Some(self.editor.history().map(|line| format!("  {line}\n")).collect());
            }
            Action::Mode(_) | Action::RevertLater if was_configuring => {}
            Action::Mode(mode) => self.mode = mode.clone(),
            Action::RevertLater => {
                self.revert = Some((self.now + number * 60_000, self.running.clone()));
                self.screen.print(&self.text("revert-armed", facts([("count", &number)])));
                self.mode = "config".into();
            }
            Action::RevertNow | Action::Confirm if self.revert.is_none() => {
                return Some(self.plain("no-revert"));
            }
            Action::RevertNow => self.roll_back(),
            Action::Confirm => self.revert = None,
            Action::Exit if self.section.is_some() => (self.mode, self.section) = ("config".into(), None),
            Action::Exit if !was_configuring => {
                self.screen.print(&self.plain("logged-out"));
                self.state = State::LoggedOut;
                return None;
            }
            Action::Exit | Action::End => self.leave_configuration(),
            Action::Length => self.page_lines = number as usize,
            Action::Ping => {
                let outcome = if self.reaches(argument?) { "ping-answered" } else { "ping-unanswered" };
                let script = self.text("ping", facts([("address", &argument?)])) + &self.plain(outcome);
                self.screen.play(&script, self.now);
                self.state = State::Busy;
                return None;
            }
            Action::Save => return Some(self.save()),
            Action::Copy => return self.ask(Question::Filename),
            Action::Reload if self.running != self.startup => {
                return self.ask(Question::SaveBeforeReload(number));
            }
            Action::Reload => return self.ask(Question::Reload(number)),
            Action::CancelReload => {
                let outcome = if self.reload_at.take().is_some() { "reload-cancelled" } else { "no-reload" };
                return Some(self.plain(outcome));
            }
            Action::Nothing => {}
            Action::Set(key) => self.configure(key, line, negated),
            Action::Add => self.configure(&line.clone(), line, negated),
            Action::User => {
                let (start, secret) = line.split_once(" secret ").unwrap_or((&line, ""));
                let digest = ring::digest::digest(&ring::digest::SHA256, secret.as_bytes());
                let hash = data_encoding::BASE64_NOPAD.encode(digest.as_ref());
                let stored = format!("{start} secret 9 $9$Zk3rTq8uVw1xYb${hash}");
                self.configure(&format!("username {}", argument?), stored, negated);
            }
            Action::Enter(_) if negated && self.data.is_port(argument?) => {
                return Some(self.plain("physical"));
            }
            Action::Enter(mode) => {
                self.configure(&line, line.clone(), negated);
                if !negated {
                    (self.mode, self.section) = (mode.clone(), Some(line));
                }
            }
        }
        Some(if self.configuring() && !was_configuring { self.plain("configure") } else { String::new() })
    }

    fn configure(&mut self, key: &str, line: String, negated: bool) {
        let mut config = self.running.clone();
        let opposite = format!("no {key}");
        // What is on by default shows in the configuration only when it is off.
        let (key, line) = match self.data.on_by_default.contains(&line) {
            true => (opposite.as_str(), negated.then(|| opposite.clone())),
            false => (key, (!negated).then_some(line)),
        };
        match &self.section {
            Some(head) => config.set_in(head, key, line, &self.data.order),
            None => config.set(key, line),
        }
        self.apply(config);
    }

    /// Makes a configuration the running one, and logs the links that come and go with it.
    fn apply(&mut self, config: Config) {
        let before = self.interfaces();
        self.running = config;
        for interface in self.interfaces() {
            let old = before.iter().find(|old| old.get("name") == interface.get("name"));
            if old.is_some_and(|old| old.get("status") != interface.get("status")) {
                let shut = interface.get("link").is_some_and(|link| link == "disabled");
                self.log_in(
                    1000,
                    self.text(if shut { "link-shut" } else { "link-changed" }, interface.clone()),
                );
            }
            if old.is_some_and(|old| old.get("protocol") != interface.get("protocol")) {
                self.log_in(2000, self.text("protocol-changed", interface));
            }
        }
    }

    pub(super) fn roll_back(&mut self) {
        if let Some((_, config)) = self.revert.take() {
            self.log_in(0, self.plain("reverted"));
            self.apply(config);
        }
    }

    pub(super) fn leave_configuration(&mut self) {
        if self.configuring() {
            (self.mode, self.section) = ("privileged".into(), None);
            self.log_in(300, self.plain("configured"));
        }
    }

    fn save(&mut self) -> String {
        self.startup = self.running.clone();
        self.plain("saved")
    }

    fn ask(&mut self, question: Question) -> Option<String> {
        self.screen.print(&match question {
            Question::SaveBeforeReload(_) => self.plain("ask-save"),
            Question::Reload(0) => self.plain("ask-reload"),
            Question::Reload(count) => {
                self.text("reload-in", facts([("count", &count)])) + &self.plain("ask-reload")
            }
            Question::Filename => self.plain("ask-filename"),
        });
        self.state = State::Asking(question);
        None
    }

    pub(super) fn answer(&mut self, question: Question, key: u8) -> Option<String> {
        match question {
            Question::Reload(minutes) if matches!(key, ENTER | b'y' | b'Y') => {
                self.reload_at = Some(self.now + minutes * 60_000);
                if minutes == 0 {
                    self.reboot();
                    return None;
                }
            }
            Question::Reload(_) => {}
            _ if key == CTRL_C => drop(self.editor.clear()),
            Question::Filename => {
                let name = self.editor.key(key, &mut self.screen)?;
                let usual = matches!(name.trim(), "" | "startup-config");
                return Some(if usual {
                    self.save()
                } else {
                    self.text("bad-filename", facts([("line", &name)]))
                });
            }
            Question::SaveBeforeReload(minutes) => {
                let reply = self.editor.key(key, &mut self.screen)?.trim().to_ascii_lowercase();
                let (output, next) = match reply.as_str() {
                    "y" | "ye" | "yes" => (self.save(), Question::Reload(minutes)),
                    "n" | "no" => (String::new(), Question::Reload(minutes)),
                    _ => (self.plain("yes-or-no"), question),
                };
                self.screen.print(&output);
                return self.ask(next);
            }
        }
        Some("\n".into())
    }
}
