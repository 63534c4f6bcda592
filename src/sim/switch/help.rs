//! `?` and Tab, which act at once and leave the line typed.

use super::Switch;
use super::grammar::{Rejection, Walk};

impl Switch {
    /// Matches all but the word being typed, and returns that too.
    fn so_far(&self) -> Result<(Walk<'_>, &str), Rejection> {
        let line = self.editor.line();
        let (before, word) = line.split_at(line.rfind(' ').map_or(0, |space| space + 1));
        let (modes, at, _) = self.scope(before);
        Ok((Walk::new(&self.data, &modes, before, at)?, word))
    }

    pub(super) fn help(&mut self) {
        let describe = |token: &str| {
            format!("  {token:<19} {}", self.data.help.get(token).map_or("", String::as_str))
                .trim_end()
                .to_owned()
        };
        let help = match self.so_far() {
            Ok((walk, "")) => {
                let ends = walk.action(false).is_ok().then_some("<cr>");
                walk.next().into_iter().chain(ends).map(|token| describe(token) + "\n").collect::<String>()
                    + "\n"
            }
            Ok((walk, word)) => match walk.completions(word).join("  ") {
                none if none.is_empty() => self.plain("unrecognized"),
                words => words + "\n\n",
            },
            Err(_) => self.plain("unrecognized"),
        };
        self.screen.print("?\n");
        self.page(&help);
    }

    pub(super) fn complete(&mut self) {
        let rest = self.so_far().ok().and_then(|(walk, word)| match walk.completions(word)[..] {
            [only] if !word.is_empty() => Some(format!("{} ", &only[word.len()..])),
            _ => None,
        });
        self.page("\n");
        for key in rest.unwrap_or_default().bytes() {
            self.editor.key(key, &mut self.screen);
        }
    }
}
