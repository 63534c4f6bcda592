//! A command line whose replies and quirks a test scripts.

use std::collections::VecDeque;

use super::bench::{Bench, Device, Print};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Controls {
    #[default]
    Obeyed,
    Ignored,
    /// Taken as text, and echoed as `^C`.
    Junk,
}

/// What the device is doing, which a reply may change.
#[derive(Default)]
pub struct Line {
    /// Printed after each reply. A reply that sets a question here is given its answer next.
    pub prompt: String,
    pub silent: bool,
    /// The next key is an answer, with no Enter.
    pub single_key: bool,
    /// Each space prints the next of these, and the prompt follows the last.
    pub pages: VecDeque<Vec<u8>>,
    /// No prompt comes until Ctrl-C.
    pub hung: bool,
}

type Reply = Box<dyn FnMut(&mut Line, &str, &mut Print) + Send>;

pub struct Cli {
    pub line: Line,
    pub controls: Controls,
    pub typed: String,
    /// Every line that was entered.
    pub entered: Vec<String>,
    /// Gives the echo of the last key of what is typed.
    pub echo: Box<dyn FnMut(&str) -> String + Send>,
    reply: Reply,
}

impl Cli {
    pub fn new(prompt: &str, reply: impl FnMut(&mut Line, &str, &mut Print) + Send + 'static) -> Self {
        Self {
            line: Line { prompt: prompt.into(), ..Line::default() },
            controls: Controls::default(),
            typed: String::new(),
            entered: Vec::new(),
            echo: Box::new(|typed| typed.chars().last().into_iter().collect()),
            reply: Box::new(reply),
        }
    }

    /// Prints the same in reply to every command.
    pub fn printing(prompt: &str, parts: &[(u64, &str)]) -> Self {
        let parts: Vec<_> = parts.iter().map(|(pause, text)| (*pause, text.to_string())).collect();
        Self::new(prompt, move |_, command, print| {
            parts.iter().filter(|_| !command.is_empty()).for_each(|(pause, text)| print.after(*pause, text));
        })
    }

    /// On a bench that has seen its prompt.
    pub async fn at_prompt(self) -> Bench<Self> {
        let prompt = format!("\r\n{}", self.line.prompt);
        let mut bench = Bench::new(self);
        bench.shows(prompt).await;
        bench
    }

    fn enter(&mut self, print: &mut Print) {
        let command = std::mem::take(&mut self.typed);
        print.now("\r\n");
        self.line.single_key = false;
        (self.reply)(&mut self.line, &command, print);
        self.entered.push(command);
        self.prompt(print);
    }

    fn prompt(&self, print: &mut Print) {
        if self.line.pages.is_empty() && !self.line.hung {
            print.now(&self.line.prompt);
        }
    }

    fn edit(&mut self, byte: u8, print: &mut Print) {
        match (self.controls, byte) {
            (Controls::Junk, 3 | 5 | 0x15) => {
                self.typed.push(byte.into());
                print.now([b'^', byte + b'@']);
            }
            (Controls::Obeyed, 3) => {
                (self.typed, self.line.hung) = (String::new(), false);
                print.now(format!("^C\r\n{}", self.line.prompt));
            }
            (Controls::Obeyed, 0x15) => print.now("\x08 \x08".repeat(std::mem::take(&mut self.typed).len())),
            (Controls::Obeyed | Controls::Ignored, 8) if self.typed.pop().is_some() => print.now("\x08 \x08"),
            _ => {}
        }
    }
}

impl Device for Cli {
    fn key(&mut self, byte: u8, print: &mut Print) {
        if let Some(page) = self.line.pages.pop_front() {
            assert!(b" q".contains(&byte), "{byte:#x} was typed into a pager");
            print.now(page);
            return self.prompt(print);
        }
        if byte < b' ' && (byte != b'\r' || self.line.hung) {
            return self.edit(byte, print);
        }
        if byte != b'\r' {
            self.typed.push(byte.into());
            if !self.line.silent {
                print.now(if byte.is_ascii() { (self.echo)(&self.typed).into_bytes() } else { vec![byte] });
            }
        }
        if byte == b'\r' || self.line.single_key {
            self.enter(print);
        }
    }
}
