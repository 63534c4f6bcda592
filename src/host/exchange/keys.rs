//! Keys by name.

use serde::{Deserialize, Serialize};

use crate::host::transport::{BREAK, Control};

/// One entry of `send_keys`. It is stored and shown by its name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Key {
    Text(String),
    Named(NamedKey),
    /// A control character, by the letter or sign that is pressed with Ctrl.
    Ctrl(char),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NamedKey {
    /// The first is the one that is shown.
    names: &'static [&'static str],
    effect: Effect,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Effect {
    Bytes(&'static [u8]),
    /// A cursor key, by the last byte of its sequence.
    Cursor(u8),
    Control(Control),
}

pub(super) enum Stroke<'a> {
    Text(&'a str),
    Bytes(Vec<u8>),
    Control(Control),
}

const fn key(names: &'static [&'static str], effect: Effect) -> NamedKey {
    NamedKey { names, effect }
}

static NAMED: [NamedKey; 33] = [
    key(&["Enter", "Return"], Effect::Bytes(b"\r")),
    key(&["Tab"], Effect::Bytes(b"\t")),
    key(&["Esc", "Escape"], Effect::Bytes(b"\x1b")),
    key(&["Space"], Effect::Bytes(b" ")),
    key(&["Backspace"], Effect::Bytes(b"\x7f")),
    key(&["Delete"], Effect::Bytes(b"\x1b[3~")),
    key(&["Insert"], Effect::Bytes(b"\x1b[2~")),
    key(&["PageUp"], Effect::Bytes(b"\x1b[5~")),
    key(&["PageDown"], Effect::Bytes(b"\x1b[6~")),
    key(&["Up", "ArrowUp"], Effect::Cursor(b'A')),
    key(&["Down", "ArrowDown"], Effect::Cursor(b'B')),
    key(&["Right", "ArrowRight"], Effect::Cursor(b'C')),
    key(&["Left", "ArrowLeft"], Effect::Cursor(b'D')),
    key(&["Home"], Effect::Cursor(b'H')),
    key(&["End"], Effect::Cursor(b'F')),
    key(&["F1"], Effect::Bytes(b"\x1bOP")),
    key(&["F2"], Effect::Bytes(b"\x1bOQ")),
    key(&["F3"], Effect::Bytes(b"\x1bOR")),
    key(&["F4"], Effect::Bytes(b"\x1bOS")),
    key(&["F5"], Effect::Bytes(b"\x1b[15~")),
    key(&["F6"], Effect::Bytes(b"\x1b[17~")),
    key(&["F7"], Effect::Bytes(b"\x1b[18~")),
    key(&["F8"], Effect::Bytes(b"\x1b[19~")),
    key(&["F9"], Effect::Bytes(b"\x1b[20~")),
    key(&["F10"], Effect::Bytes(b"\x1b[21~")),
    key(&["F11"], Effect::Bytes(b"\x1b[23~")),
    key(&["F12"], Effect::Bytes(b"\x1b[24~")),
    key(&["Shift+Tab"], Effect::Bytes(b"\x1b[Z")),
    key(&["Break"], Effect::Control(Control::Break(BREAK))),
    key(&["DTR+"], Effect::Control(Control::Dtr(true))),
    key(&["DTR-"], Effect::Control(Control::Dtr(false))),
    key(&["RTS+"], Effect::Control(Control::Rts(true))),
    key(&["RTS-"], Effect::Control(Control::Rts(false))),
];

/// Words that devices take as commands. In lower case they are text.
const ALSO_COMMANDS: [&str; 10] =
    ["return", "delete", "insert", "up", "down", "right", "left", "home", "end", "break"];

impl Key {
    /// Reads one entry. The error says what would be right.
    pub fn parse(name: &str) -> Result<Self, String> {
        let is_named = |key: &&NamedKey| key.names.iter().any(|known| known.eq_ignore_ascii_case(name));
        if let Some(key) = NAMED.iter().find(is_named).filter(|_| !ALSO_COMMANDS.contains(&name)) {
            return Ok(Self::Named(*key));
        }
        let lower = name.to_ascii_lowercase();
        let chord =
            ["ctrl+", "ctrl-", "control+", "control-"].iter().find_map(|ctrl| lower.strip_prefix(ctrl));
        let pressed = match chord.or(lower.strip_prefix('^')).map(str::as_bytes) {
            Some(b"shift+6" | b"shift-6") => Some('^'),
            Some(b"space") => Some('@'),
            Some(&[sign]) => {
                Some(char::from(sign.to_ascii_uppercase())).filter(|sign| ('@'..='_').contains(sign))
            }
            _ => None,
        };
        match pressed {
            Some('M') => Self::parse("Enter"),
            Some(sign) => Ok(Self::Ctrl(sign)),
            None if chord.is_some() || lower.starts_with("alt+") => {
                Err(format!("{name:?} is not a key: Ctrl goes with one letter, as in \"Ctrl+C\", and Alt+X is \"Esc\" then \"x\"."))
            }
            None if name.is_empty() || name.contains(char::is_control) => {
                Err("A key is printable text, or a name such as \"Enter\", \"Tab\", \"Esc\" or \"Ctrl+C\" in an entry of its own.".into())
            }
            None => Ok(Self::Text(name.into())),
        }
    }

    /// Ctrl+C, or another key that only stops a running command.
    pub fn interrupts(&self) -> bool {
        matches!(self, Self::Ctrl('C' | '^'))
    }

    /// Space or `q`: all that may be sent to a pager unasked.
    pub fn pages(&self) -> bool {
        matches!(self.bytes().as_deref(), Some(b" " | b"q"))
    }

    /// What the key sends, unless it is a line control. Text is given as UTF-8.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        match self.stroke(false) {
            Stroke::Text(text) => Some(text.into()),
            Stroke::Bytes(bytes) => Some(bytes),
            Stroke::Control(_) => None,
        }
    }

    pub(crate) fn control(&self) -> Option<Control> {
        if let Stroke::Control(control) = self.stroke(false) { Some(control) } else { None }
    }

    pub(super) fn is_enter(&self) -> bool {
        matches!(self.bytes().as_deref(), Some(b"\r" | b"\n"))
    }

    pub(super) fn stroke(&self, application_keys: bool) -> Stroke<'_> {
        match self {
            Self::Text(text) => Stroke::Text(text),
            Self::Ctrl(sign) => Stroke::Bytes(vec![*sign as u8 & 0x1f]),
            Self::Named(key) => match key.effect {
                Effect::Bytes(bytes) => Stroke::Bytes(bytes.into()),
                Effect::Cursor(last) => {
                    Stroke::Bytes(vec![0x1b, if application_keys { b'O' } else { b'[' }, last])
                }
                Effect::Control(control) => Stroke::Control(control),
            },
        }
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Named(key) => f.write_str(key.names.first().unwrap_or(&"")),
            Self::Ctrl('^') => f.write_str("Ctrl+Shift+6"),
            Self::Ctrl(sign) => write!(f, "Ctrl+{sign}"),
        }
    }
}

impl From<Key> for String {
    fn from(key: Key) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for Key {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::parse(&name)
    }
}
