//! A configuration: top-level lines, each with the indented lines under it.

use std::fmt::{self, Display};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Section {
    pub head: String,
    pub lines: Vec<String>,
}

impl Section {
    /// What follows `key` on the line that begins with it.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.lines.iter().find_map(|line| after(line, key))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Config(Vec<Section>);

impl Config {
    pub fn parse(text: &str) -> Config {
        let mut sections: Vec<Section> = Vec::new();
        for line in text.lines().filter(|line| *line != "!") {
            match (line.strip_prefix(' '), sections.last_mut()) {
                (Some(line), Some(section)) => section.lines.push(line.into()),
                _ => sections.push(Section { head: line.into(), lines: Vec::new() }),
            }
        }
        Config(sections)
    }

    /// The sections that begin with `key`, each with the rest of its head.
    pub fn all(&self, key: &str) -> impl Iterator<Item = (&str, &Section)> {
        self.0.iter().filter_map(move |section| Some((after(&section.head, key)?, section)))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.all(key).next().map(|(rest, _)| rest)
    }

    /// Replaces the top-level line that begins with `key`, or puts `line` among its like. `None` removes it.
    pub fn set(&mut self, key: &str, line: Option<String>) {
        let old = self.0.iter().position(|section| after(&section.head, key).is_some());
        match (old, line) {
            (Some(index), Some(line)) => self.0[index].head = line,
            (Some(index), None) => drop(self.0.remove(index)),
            (None, Some(head)) => {
                let like =
                    |words| self.0.iter().rposition(|other| start(&other.head, words) == start(&head, words));
                let terminal_lines = self.0.iter().position(|other| start(&other.head, 1) == ["line"]);
                let index = like(2).or(like(1)).map(|index| index + 1).or(terminal_lines).unwrap_or(0);
                self.0.insert(index, Section { head, lines: Vec::new() });
            }
            (None, None) => {}
        }
    }

    /// As [`Config::set`], under the line `head`, keeping to an order of first words.
    pub fn set_in(&mut self, head: &str, key: &str, line: Option<String>, order: &[String]) {
        let Some(Section { lines, .. }) = self.0.iter_mut().find(|section| section.head == head) else {
            return;
        };
        let old = lines.iter().position(|line| after(line, key).is_some());
        lines.splice(old.map_or(lines.len()..lines.len(), |index| index..index + 1), line);
        lines.sort_by_key(|line| {
            order.iter().position(|word| after(line, word).is_some()).unwrap_or(order.len())
        });
    }
}

impl Display for Section {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}", self.head)?;
        self.lines.iter().try_for_each(|line| writeln!(out, " {line}"))
    }
}

impl Display for Config {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let together = |one: &Section, next: &Section| {
            one.lines.is_empty()
                && start(&one.head, 1) == start(&next.head, 1)
                && start(&one.head, 1) != ["interface"]
        };
        self.0.chunk_by(together).try_for_each(|group| {
            group.iter().try_for_each(|section| section.fmt(out))?;
            writeln!(out, "!")
        })
    }
}

fn after<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.strip_prefix(key).and_then(|rest| if rest.is_empty() { Some(rest) } else { rest.strip_prefix(' ') })
}

/// A line's first words, not counting `no`.
fn start(line: &str, words: usize) -> Vec<&str> {
    after(line, "no").unwrap_or(line).split(' ').take(words).collect()
}
