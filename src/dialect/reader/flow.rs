//! Sorts completed lines into echo, output and log lines.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::lexicon::Lexicon;
use super::prompts::{Prompts, is_bare};
use super::task::Task;
use crate::terminal::Line;

/// The visible lines that are held back, since they may turn out to be a prompt or its header.
const HELD_LINES: usize = 3;
const MAX_HELD: usize = 256;
const MAX_VOTES: i8 = 4;
const MAX_OPEN: usize = 4096;
const MAX_ECHO: usize = 1 << 16;
const MAX_LATE: usize = 1 << 20;
/// Only so much of a line is searched for signatures, or kept as a question's context.
pub(super) const MAX_NOTED: usize = 512;

/// A line for the exchange to hand over.
pub(crate) enum Said {
    Output(String),
    Log(String),
}

/// The last visible line that was not a log line.
pub(super) struct Above {
    pub text: String,
    /// Log lines, and nothing else, have followed it.
    pub logged: bool,
    /// It was never ended: what is printed next carries it on.
    pub open: bool,
    /// It holds a pager's marker that has been answered.
    pub paged: bool,
}

/// What the next lines are taken to be.
#[derive(Default)]
pub(super) enum Phase {
    #[default]
    Watching,
    /// The echo of `text`, which is being typed.
    Typing {
        text: String,
        lines: Vec<String>,
    },
    /// The rest of the line that was entered. Where it was not `echoed`, output may start at once.
    Entered {
        echoed: bool,
    },
    Output,
}

/// Lines that followed a command's reported end, with nothing sent since.
pub(super) struct Afterword {
    pub ended: Instant,
    /// How long after the end the first of them came.
    pub pause: Option<Duration>,
    pub lines: Vec<String>,
    pub size: usize,
}

/// What the last completed line was.
#[derive(Default, PartialEq)]
enum Last {
    Blank,
    Text,
    #[default]
    Other,
}

#[derive(Default)]
pub(super) struct Flow {
    pub phase: Phase,
    pub task: Option<Task>,
    pub above: Option<Above>,
    /// The two visible lines before the cursor's, which tell one question from another like it.
    pub context: [String; 2],
    /// Counts visible lines other than log lines.
    pub lines: u64,
    pub held: VecDeque<String>,
    pub last_page: Vec<String>,
    /// `Some` while an exchange collects lines.
    pub said: Option<Vec<Said>>,
    pub afterword: Option<Afterword>,
    /// A prompt has been seen since the last login prompt, greeting or boot.
    pub in_session: bool,
    pub rebooting: bool,
    /// The name of the device from which a further session was opened, until its prompt is back. What
    /// asks for a password meanwhile may be another device.
    pub away_from: Option<String>,
    /// A person has typed since the box last entered a line.
    pub touched: bool,
    /// Votes on whether this device starts a log line with a line end, which leaves a blank line in output.
    spaced_logs: i8,
    /// A log line came straight after text. It is a vote if more output shows that the text was no prompt.
    tight_log: bool,
    last: Last,
}

impl Flow {
    pub fn with(said: Option<Vec<Said>>) -> Self {
        Self { said, ..Self::default() }
    }

    pub fn take(&mut self, line: Line, lexicon: &Lexicon, prompts: &mut Prompts) {
        let Some(start) = self.log_start(line.text, lexicon, prompts) else {
            return self.ordinary(line, false, lexicon, prompts);
        };
        let in_output = matches!(self.phase, Phase::Output) && !self.held.is_empty();

        let (head, log) = line.text.split_at(start);
        if !head.trim().is_empty() {
            self.ordinary(Line { text: head, ..line }, true, lexicon, prompts);
        } else if self.last == Last::Blank {
            if self.spaced_logs >= 0 && self.held.back().is_some_and(String::is_empty) {
                self.held.pop_back();
            }
            self.spaced_logs = (self.spaced_logs + i8::from(in_output)).min(MAX_VOTES);
        } else if self.last == Last::Text && in_output && !self.waits(lexicon, prompts) {
            self.tight_log = true;
        }
        self.last = Last::Other;
        if let Some(mut above) = self.above.take_if(|above| above.paged && !above.open) {
            // The log line cut in between a pager's answer and the erasing of its marker.
            self.held.pop_back();
            above.text.truncate(lexicon.pagers.bare.find(&above.text).map_or(usize::MAX, |at| at.start));
            self.reopen(above.text);
        }
        if let Some(above) = &mut self.above {
            above.logged = true;
        }
        if lexicon.boots.matches(log) {
            self.note_logout(true, prompts);
        }
        if let Some(said) = &mut self.said {
            said.push(Said::Log(log.trim().to_owned()));
        }
    }

    /// Where a log line starts in `text`.
    pub fn log_start(&self, text: &str, lexicon: &Lexicon, prompts: &Prompts) -> Option<usize> {
        let typed = match &self.phase {
            Phase::Typing { text, .. } => Some(text),
            _ => self.task.as_ref().map(|task| &task.command),
        };
        let in_output = matches!(self.phase, Phase::Output | Phase::Entered { echoed: false });
        let shows_logs = in_output && self.task.as_ref().is_some_and(|task| task.prints_logs);
        let prompt = prompts.current().map(|known| known.text.as_str()).filter(|prompt| !is_bare(prompt));
        let after_prompt = prompt.and_then(|prompt| text.strip_prefix(prompt));
        let start = if after_prompt
            .is_some_and(|rest| lexicon.logs.matches(rest) || lexicon.likely_logs.matches(rest))
        {
            prompt.map_or(0, str::len)
        } else if lexicon.logs.matches(text) {
            (!shows_logs || self.waits(lexicon, prompts)).then_some(0)?
        } else if lexicon.likely_logs.matches(text) {
            (!in_output || self.waits(lexicon, prompts)).then_some(0)?
        } else {
            let start = lexicon.inline_logs.find(text)?.start;
            let head = text.get(..start)?;
            let waiting = || prompts.find(lexicon, head).is_some() || lexicon.pagers.bare.matches(head);
            // After a colon it is quoted, as by `grep` or a log daemon.
            (!in_output || !shows_logs && !head.trim_end().ends_with(':') || waiting()).then_some(start)?
        };
        let log = text.get(start..)?.trim();
        typed.is_none_or(|typed| !typed.contains(log)).then_some(start)
    }

    /// Whether the last visible line is one at which the device waits.
    pub fn waits(&self, lexicon: &Lexicon, prompts: &Prompts) -> bool {
        self.above.as_ref().is_some_and(|above| {
            prompts.find(lexicon, &above.text).is_some()
                || !above.paged && lexicon.pagers.bare.matches(&above.text)
                || lexicon.questions.bare.matches(&above.text)
        })
    }

    /// Makes `text` the start of a line that the device will carry on.
    pub fn reopen(&mut self, text: String) {
        self.above = Some(Above { text, logged: false, open: true, paged: false });
        self.above.take_if(|above| above.text.trim().is_empty());
    }

    /// Takes the last visible line, and the blank ones after it, back from the output.
    pub fn unhold(&mut self) {
        if self.above.as_ref().is_some_and(|above| !above.open) {
            while self.held.pop_back().is_some_and(|line| line.is_empty()) {}
        }
    }

    fn ordinary(&mut self, line: Line, open: bool, lexicon: &Lexicon, prompts: &mut Prompts) {
        let mut text = line.text.to_owned();
        let mut paged = line.paged;
        self.last = Last::Other;
        if paged && let Some(marker) = lexicon.pagers.anywhere.find(&text).or(lexicon.last_pages.find(&text))
        {
            // Within a line, a marker that nothing erased was output after all, unless a log line follows.
            if open || text.get(..marker.start).is_some_and(|head| head.trim().is_empty()) {
                let after = text.split_off(marker.end);
                text.truncate(if open { marker.start } else { 0 });
                text.push_str(after.strip_prefix(' ').unwrap_or(&after));
                paged = false;
                if text.trim().is_empty() {
                    return;
                }
            }
        }
        if let Phase::Typing { lines, .. } = &mut self.phase
            && lines.iter().map(|line| line.len() + 1).sum::<usize>() < MAX_ECHO
        {
            lines.push(text.clone());
        }
        if let Some(start) = self.above.take_if(|above| above.open)
            && !text.starts_with(start.text.trim_end())
        {
            text.insert_str(0, &start.text);
        }
        if open && text.len() <= MAX_OPEN {
            return self.reopen(text);
        }
        let blank = text.trim().is_empty();
        self.lines += u64::from(!blank);
        if std::mem::take(&mut self.tight_log) && matches!(self.phase, Phase::Output) {
            // This is proof, whereas a blank line before a log line may be the output's own.
            self.spaced_logs = -MAX_VOTES;
        }
        if self.is_echo(&text, prompts) {
            return;
        }
        self.last = if blank {
            Last::Blank
        } else if paged {
            Last::Other
        } else {
            Last::Text
        };
        if matches!(self.phase, Phase::Output) {
            if self.above.as_ref().is_some_and(|above| above.logged && above.text.trim() == text.trim())
                && self.waits(lexicon, prompts)
            {
                // A prompt or marker, drawn again after a log line.
                self.unhold();
            }
            self.hold(text.trim_end_matches(' '), line.painted);
        }
        self.note_afterword(&text);
        if !blank {
            self.note(&text, lexicon, prompts);
            self.above = Some(Above { text, logged: false, open: false, paged });
        }
    }

    /// Whether a line is the end of the entered one, or a redrawing of it.
    fn is_echo(&mut self, text: &str, prompts: &Prompts) -> bool {
        let command = self.task.as_ref().map_or("", |task| &task.command);
        let before = text.trim_end().strip_suffix(command).map(str::trim).filter(|_| !command.is_empty());
        let redrawn = || prompts.current().is_some_and(|known| before == Some(known.text.trim()));
        match self.phase {
            Phase::Entered { echoed } => {
                self.phase = Phase::Output;
                echoed || text.trim().is_empty() || before == Some("") || redrawn()
            }
            Phase::Output => self.task.as_ref().is_some_and(|task| !task.printed) && redrawn(),
            Phase::Watching | Phase::Typing { .. } => false,
        }
    }

    /// Holds the unended line with which the output stops.
    pub fn hold_last(&mut self, line: Line, carries_on: bool, lexicon: &Lexicon) {
        let start =
            self.above.as_ref().filter(|above| above.open && carries_on).map_or("", |above| &above.text);
        let marker = lexicon.pagers.anywhere.find(line.text).filter(|_| line.paged);
        let text = format!("{start}{}", line.text.get(marker.map_or(0, |at| at.end)..).unwrap_or_default());
        self.hold(text.trim_end(), line.painted);
    }

    /// A `painted` screen is held whole, since it may repeat part of the one before.
    fn hold(&mut self, line: &str, painted: bool) {
        self.held.push_back(line.to_owned());
        // `less` fills the rest of a last page with tildes.
        let filler = |line: &String| line.is_empty() || line == "~";
        let mut visible = self.held.iter().filter(|line| !filler(line)).count();
        while visible > HELD_LINES && !(painted && line.len() <= MAX_NOTED) || self.held.len() > MAX_HELD {
            visible -= usize::from(self.held.front().is_some_and(|line| !filler(line)));
            self.release(1);
        }
    }

    /// A page has been drawn from the top. A `last` one is filled up with the end of the one before.
    pub fn end_painted_page(&mut self, last: bool) {
        let page: Vec<_> = self.held.iter().cloned().collect();
        let overlaps =
            |&count: &usize| page.get(..count).is_some_and(|start| self.last_page.ends_with(start));
        let repeated = (1..=page.len()).rev().filter(|_| last).find(overlaps);
        self.held.drain(..repeated.unwrap_or(0));
        self.last_page = page;
        if !last {
            self.release(usize::MAX);
        }
    }

    pub fn release(&mut self, count: usize) {
        let lines = self.held.drain(..count.min(self.held.len()));
        if let Some(said) = &mut self.said {
            said.extend(lines.map(Said::Output));
        }
    }

    fn note_afterword(&mut self, text: &str) {
        if let Some(afterword) = self.afterword.as_mut().filter(|afterword| afterword.size < MAX_LATE) {
            afterword.size += text.len() + 1;
            afterword.lines.push(text.trim_end().to_owned());
        }
    }
}
