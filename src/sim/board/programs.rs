//! The commands of the board's bootloader and shell.

use std::collections::BTreeSet;

use super::{Board, Stage, shell};

/// A command's output, or its exit status and complaint.
type Outcome = Result<String, (u8, String)>;

/// The most scripts that one line may `run`, since a script can run itself.
const MAX_SCRIPTS: usize = 16;

impl Board {
    /// Runs the queued commands until they end or one takes the console.
    pub(super) fn resume(&mut self, stage: Stage) {
        self.stage = stage;
        let mut scripts = 0;
        while let Some(pipeline) = self.queued.pop_front() {
            if pipeline.after_success.is_some_and(|success| success != (self.status == 0)) {
                continue;
            }
            let mut output = String::new();
            for command in &pipeline.commands {
                let mut words: Vec<_> =
                    command.iter().map(|word| word.expand(|name| self.variable(name))).collect();
                let quiet = words.iter().any(|word| word == "2>/dev/null");
                words.retain(|word| !word.starts_with("2>"));
                let words: Vec<_> = words.iter().map(String::as_str).collect();
                let outcome = match stage {
                    Stage::Shell => self.linux(&words, &output),
                    _ => self.bootloader(&words, &mut scripts),
                };
                (self.status, output) =
                    outcome.map(|output| (0, output)).unwrap_or_else(|(status, complaint)| {
                        self.screen.print(if quiet { "" } else { &complaint });
                        (status, String::new())
                    });
            }
            self.screen.print(&output);
            if self.stage != stage {
                return;
            }
        }
        self.prompt(stage);
    }

    fn variable(&self, name: &str) -> String {
        let known = if self.stage == Stage::Shell { &self.variables } else { &self.environment };
        if name == "?" { self.status.to_string() } else { known.get(name).cloned().unwrap_or_default() }
    }

    fn fail(&self, status: u8, text: &str, subject: &str) -> Outcome {
        Err((status, self.text(text, subject)))
    }

    fn bootloader(&mut self, words: &[&str], scripts: &mut usize) -> Outcome {
        let listed = |(name, value): (&String, &String)| format!("{name}={value}\n");
        match words {
            [] => {}
            ["echo", words @ ..] => return Ok(words.join(" ") + "\n"),
            ["printenv" | "pri" | "print"] => return Ok(self.environment.iter().map(listed).collect()),
            ["printenv" | "pri" | "print", name, ..] => {
                let found = self.environment.get_key_value(*name);
                return found.map(listed).map_or_else(|| self.fail(1, "undefined", name), Ok);
            }
            ["setenv", name] => drop(self.environment.remove(*name)),
            ["setenv", name, value @ ..] => drop(self.environment.insert((*name).into(), value.join(" "))),
            ["saveenv"] => {
                self.saved = self.environment.clone();
                return Ok(self.text("saved", ""));
            }
            ["boot"] => return self.bootloader(&["run", "bootcmd"], scripts),
            ["run", _] if *scripts == MAX_SCRIPTS => return self.fail(1, "too-deep", ""),
            ["run", name] => {
                *scripts += 1;
                let Some(script) = self.environment.get(*name) else {
                    return self.fail(1, "undefined", name);
                };
                let script = shell::parse(script).unwrap_or_default();
                script.into_iter().rev().for_each(|pipeline| self.queued.push_front(pipeline));
            }
            [name @ ("loadx" | "loady"), ..] => return Ok(self.start_loading(*name == "loady")),
            ["load", ..] => return Ok(self.text("loaded", "")),
            ["booti", ..] => {
                self.abandon();
                self.booted = self.now;
                self.play(
                    Stage::Kernel,
                    &["starting", "kernel", "init"].map(|name| self.text(name, "")).concat(),
                );
            }
            ["reset"] => self.play(Stage::ShuttingDown, &self.text("resetting", "")),
            ["false"] => return Err((1, String::new())),
            [name, ..] => {
                let output = self.data.bootloader.get(&words.join(" "));
                return output.cloned().map_or_else(|| self.fail(1, "unknown", name), Ok);
            }
        }
        Ok(String::new())
    }

    fn linux(&mut self, words: &[&str], input: &str) -> Outcome {
        if let Some(output) = self.data.linux.get(&words.join(" ")) {
            return Ok(self.fill(output, ""));
        }
        match words {
            [] => {}
            [_, rest @ ..] if rest.iter().any(|word| word.starts_with('>')) => {
                return self.fail(1, "read-only", "");
            }
            ["echo", "-n", words @ ..] => return Ok(words.join(" ")),
            ["echo", words @ ..] => return Ok(words.join(" ") + "\n"),
            ["printf", format, values @ ..] => {
                let format = format.replace("%d", "%s").replace("\\n", "\n");
                let values = values.iter().copied().chain(std::iter::repeat(""));
                let filled: Vec<_> = format.split("%s").zip(values).flat_map(<[&str; 2]>::from).collect();
                return Ok(filled[..filled.len() - 1].concat());
            }
            ["false"] => return Err((1, String::new())),
            ["dmesg"] => {
                let script = self.text("kernel", "");
                return Ok(script
                    .lines()
                    .filter_map(|line| Some(format!("{}\n", &line[line.find('[')?..])))
                    .collect());
            }
            ["cat", paths @ ..] => return self.read("cat", paths, input),
            ["ls", rest @ ..] => {
                return self.list(rest.iter().find(|word| !word.starts_with('-')).unwrap_or(&"/root"));
            }
            ["grep", rest @ ..] => return self.grep(rest, input),
            [name @ ("head" | "tail"), rest @ ..] => {
                let (count, paths) = match rest {
                    ["-n", count, paths @ ..] => (*count, paths),
                    [count, paths @ ..] if count.starts_with('-') => {
                        (count.trim_start_matches(['-', 'n']), paths)
                    }
                    paths => ("10", paths),
                };
                let Ok(count) = count.parse() else { return self.fail(1, "usage", name) };
                let text = self.read(name, paths, input)?;
                let skipped = if *name == "tail" { text.lines().count().saturating_sub(count) } else { 0 };
                return Ok(text.split_inclusive('\n').skip(skipped).take(count).collect());
            }
            ["sleep", seconds] => {
                let Ok(seconds) = seconds.parse::<f32>() else { return self.fail(1, "usage", "sleep") };
                self.play(Stage::Sleeping, &format!("<{}>", (seconds * 1000.0) as u32));
            }
            ["exit" | "logout", ..] => {
                self.abandon();
                self.play(Stage::Kernel, &self.text("login", ""));
            }
            ["reboot", ..] => self.play(Stage::ShuttingDown, &self.text("rebooting", "")),
            [name, ..] => match name.split_once('=') {
                Some((name, value)) => drop(self.variables.insert(name.into(), value.into())),
                None if self.data.linux.keys().any(|line| line.split(' ').next() == Some(name)) => {
                    return self.fail(1, "usage", name);
                }
                None => return self.fail(127, "not-found", name),
            },
        }
        Ok(String::new())
    }

    /// These files one after another, or with none, the input.
    fn read(&self, program: &str, paths: &[&str], input: &str) -> Outcome {
        if paths.is_empty() {
            return Ok(input.into());
        }
        let read = |path: &&str| match self.data.files.get(&absolute(path)) {
            Some(content) => Ok(self.fill(content, "")),
            None => self.fail(1, "no-file", &format!("{program}: {path}")),
        };
        paths.iter().map(read).collect()
    }

    fn list(&self, path: &str) -> Outcome {
        let folder = absolute(path) + "/";
        let inside = self.data.files.keys().filter_map(|file| file.strip_prefix(&folder)?.split('/').next());
        let names: BTreeSet<_> = inside.collect();
        if names.is_empty() {
            return self.read("ls", &[path], "").map(|_| format!("{path}\n"));
        }
        Ok(names.into_iter().flat_map(|name| [name, "\n"]).collect())
    }

    fn grep(&self, words: &[&str], input: &str) -> Outcome {
        let (flags, rest) = words.split_at(words.iter().take_while(|word| word.starts_with('-')).count());
        let flag = |letter| flags.iter().any(|flags| flags.contains(letter));
        let compile = |pattern| regex::RegexBuilder::new(pattern).case_insensitive(flag('i')).build().ok();
        let Some((pattern, paths)) =
            rest.split_first().and_then(|(pattern, paths)| Some((compile(pattern)?, paths)))
        else {
            return self.fail(2, "usage", "grep");
        };
        let text = self.read("grep", paths, input)?;
        let found: String = text
            .lines()
            .filter(|line| pattern.is_match(line) != flag('v'))
            .flat_map(|line| [line, "\n"])
            .collect();
        if found.is_empty() { Err((1, found)) } else { Ok(found) }
    }
}

fn absolute(path: &str) -> String {
    let trimmed = path.trim_end_matches('/');
    if path.starts_with('/') { trimmed.into() } else { format!("/root/{trimmed}") }
}
