//! What `console` shows: the device's output, and a line for each thing that happens around it.

use portcullis::ops::{ConsoleEvent, Presence, Standing, Viewer};
use portcullis::text::visible;
use tokio::sync::watch;

use crate::cli::io::Printer;

/// Undoes the modes that a device may have left a terminal in, and leaves its text and cursor alone:
/// margins, the alternate screen, colours, the character set, cursor and key modes, and reports.
pub const RESET: &str = "\x1b7\x1b[r\x1b8\x1b[?1049l\x1b[0m\x1b(B\x0f\x1b[4l\x1b[?7;25h\x1b>\
                         \x1b[?1;5;1000;1002;1003;1004;1006;2004l";

pub struct Notices {
    pub out: Printer,
    pub at_terminal: bool,
}

impl Notices {
    /// One line, which does not end like a prompt.
    pub async fn say(&self, text: impl AsRef<str>) {
        let text = visible(text.as_ref());
        let line = if self.at_terminal { format!("\r\n[{text}]\r\n") } else { format!("[{text}]\n") };
        self.out.aside(line).await;
    }
}

pub struct Display<'a> {
    pub host: &'a str,
    pub notices: &'a Notices,
    /// The last byte shown, or `None` while some are on their way.
    pub shown: watch::Sender<Option<u8>>,
}

impl Display<'_> {
    /// Ends only with an error.
    pub async fn run(self, mut viewer: Viewer) -> anyhow::Result<()> {
        let Self { host, notices, .. } = self;
        let mut known = None;
        self.shown.send_replace(Some(b' '));
        loop {
            match viewer.next().await {
                ConsoleEvent::Output { bytes, .. } => {
                    self.shown.send_replace(None);
                    notices.out.bytes(&bytes).await?;
                    self.shown.send_replace(bytes.last().copied());
                }
                ConsoleEvent::Gap { lost } => {
                    if notices.at_terminal {
                        notices.out.bytes(RESET.as_bytes()).await?;
                    }
                    notices.say(format!("{lost} bytes were skipped here; see `portcullis log {host}`")).await;
                }
                ConsoleEvent::Presence(now) => {
                    for line in self.news(known.as_ref(), &now) {
                        notices.say(format!("{host}: {line}")).await;
                    }
                    known = Some(now);
                }
                ConsoleEvent::Online => notices.say(format!("{host} is back")).await,
                ConsoleEvent::Offline { why } => {
                    notices.say(format!("{host} is offline: {why}. Waiting for it")).await;
                }
                ConsoleEvent::Ended(why) => return Err(why.into()),
            }
        }
    }

    fn news(&self, before: Option<&Presence>, now: &Presence) -> Vec<String> {
        let hint = |text: &str| if self.notices.at_terminal { format!(". {text}") } else { String::new() };
        let same_seat = before.is_some_and(|before| (before.you, &before.holder) == (now.you, &now.holder));
        let was_typing = before.is_some_and(|before| before.you == Standing::Typing);
        let new_agent = now.agent.is_some() && before.is_none_or(|before| before.agent != now.agent);
        let seat = match (now.you, &now.holder, &now.agent) {
            (Standing::Watching, None, Some(agent)) if new_agent || !same_seat => {
                Some(format!("you are watching agent {agent} work{}", hint("Ctrl-] t takes over")))
            }
            _ if same_seat => None,
            (Standing::Typing, ..) => Some(format!("you have the console{}", hint("Ctrl-] opens the menu"))),
            (Standing::AwaitingButton, ..) => {
                Some("it is protected: hold the button on the box to type".into())
            }
            (_, Some(holder), _) if was_typing => {
                Some(format!("{holder} has taken the console{}", hint("Ctrl-] t takes it back")))
            }
            (_, Some(holder), _) => {
                Some(format!("you are watching, and {holder} has the console{}", hint("Ctrl-] t takes it")))
            }
            _ => Some(format!("you are watching{}", hint("Ctrl-] t takes the console, Ctrl-] q leaves"))),
        };
        let plea = now.plea.as_ref().filter(|_| before.is_none_or(|before| before.plea != now.plea));
        let plea = plea.map(|plea| {
            let hint = hint("It sees none of this. Ctrl-] q or Ctrl-] w hands the console back");
            format!("agent {} asks for a person, and says \"{}\"{hint}", plea.agent, plea.message)
        });
        let is_new = |name: &&String| before.is_none_or(|before| !before.terminals.contains(name));
        let terminals = now.terminals.iter().filter(is_new).map(|name| {
            format!("an agent has a session of its own here; see it with `portcullis console {name} --watch`")
        });
        seat.into_iter().chain(plea).chain(terminals).collect()
    }
}
