//! Option negotiation that cannot loop: only a change is ever answered (RFC 1143).

use super::{DO, DONT, Event, IAC, WILL, WONT};

pub mod option {
    pub const BINARY: u8 = 0;
    pub const ECHO: u8 = 1;
    pub const SUPPRESS_GO_AHEAD: u8 = 3;
    pub const TERMINAL_TYPE: u8 = 24;
    pub const WINDOW_SIZE: u8 = 31;
    pub const COM_PORT: u8 = 44;
}

/// The end that does an option.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Local,
    Remote,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Off,
    Requested,
    On,
}

pub(super) struct Options {
    /// By side.
    allowed: [&'static [u8]; 2],
    states: [[State; 256]; 2],
}

impl Options {
    pub fn new(local: &'static [u8], remote: &'static [u8]) -> Self {
        Self { allowed: [local, remote], states: [[State::Off; 256]; 2] }
    }

    pub fn is_on(&self, side: Side, option: u8) -> bool {
        self.states[side as usize][usize::from(option)] == State::On
    }

    pub fn request(&mut self, side: Side, option: u8, output: &mut Vec<u8>) {
        let state = &mut self.states[side as usize][usize::from(option)];
        if *state == State::Off {
            *state = State::Requested;
            output.extend(say(side, option, true));
        }
    }

    pub fn hear(&mut self, verb: u8, option: u8, output: &mut Vec<u8>) -> Option<Event> {
        let side = if matches!(verb, DO | DONT) { Side::Local } else { Side::Remote };
        let on = matches!(verb, DO | WILL);
        let state = &mut self.states[side as usize][usize::from(option)];
        match (*state, on) {
            (State::On, true) | (State::Off, false) => return None,
            (State::Off, true) if !self.allowed[side as usize].contains(&option) => {
                output.extend(say(side, option, false));
                return None;
            }
            (State::Requested, _) => {}
            (State::Off | State::On, _) => output.extend(say(side, option, on)),
        }
        *state = if on { State::On } else { State::Off };
        Some(Event::Option { side, option, on })
    }
}

fn say(side: Side, option: u8, on: bool) -> [u8; 3] {
    let (yes, no) = if side == Side::Local { (WILL, WONT) } else { (DO, DONT) };
    [IAC, if on { yes } else { no }, option]
}
