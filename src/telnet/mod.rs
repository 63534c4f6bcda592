//! Telnet (RFC 854) with serial port control (RFC 2217), for either end of a connection. No I/O.
//!
//! Give what arrives to [`Telnet::receive`] and what is to go to [`Telnet::send`]. After any call, write
//! [`Telnet::take_output`] to the peer: it holds the answers to the peer's negotiation too.

mod com_port;
mod options;
#[cfg(test)]
mod tests;

pub use com_port::{ComPort, control};
use options::Options;
pub use options::{Side, option};

const IAC: u8 = 255;
const SB: u8 = 250;
const SE: u8 = 240;
const WILL: u8 = 251;
const WONT: u8 = 252;
const DO: u8 = 253;
const DONT: u8 = 254;
pub const NOP: u8 = 241;
pub const BREAK: u8 = 243;
/// A longer subnegotiation is dropped.
const SUBNEGOTIATION_BYTES: usize = 512;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    Data(Vec<u8>),
    /// A command of two bytes, such as [`BREAK`].
    Command(u8),
    /// An option went on or off, or was refused.
    Option {
        side: Side,
        option: u8,
        on: bool,
    },
    /// A client's request or a server's answer.
    ComPort(ComPort),
    Subnegotiation {
        option: u8,
        data: Vec<u8>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Reading {
    Data,
    Command,
    Option { verb: u8 },
    Subnegotiation,
    SubnegotiationCommand,
}

pub struct Telnet {
    options: Options,
    reading: Reading,
    after_cr: bool,
    subnegotiation: Vec<u8>,
    output: Vec<u8>,
    /// A serial port's bytes are not text, even when the peer never agrees to binary mode, as pyserial's does not.
    is_port: bool,
}

impl Telnet {
    /// An end that agrees to do the options in `local`, and to let the peer do those in `remote`.
    pub fn new(local: &'static [u8], remote: &'static [u8]) -> Self {
        Self {
            options: Options::new(local, remote),
            reading: Reading::Data,
            after_cr: false,
            subnegotiation: Vec::new(),
            output: Vec::new(),
            is_port: local.contains(&option::COM_PORT),
        }
    }

    /// The end that uses a remote serial port, with its opening requests made.
    pub fn port_client() -> Self {
        use option::{BINARY, COM_PORT, ECHO, SUPPRESS_GO_AHEAD};
        Self::new(&[BINARY, SUPPRESS_GO_AHEAD, COM_PORT], &[BINARY, SUPPRESS_GO_AHEAD, COM_PORT, ECHO])
            .requesting(&[BINARY, SUPPRESS_GO_AHEAD, COM_PORT], &[BINARY, SUPPRESS_GO_AHEAD])
    }

    /// The end that has the serial port, with its opening requests made.
    pub fn port_server() -> Self {
        use option::{BINARY, COM_PORT, ECHO, SUPPRESS_GO_AHEAD};
        Self::new(&[BINARY, SUPPRESS_GO_AHEAD, COM_PORT, ECHO], &[BINARY, SUPPRESS_GO_AHEAD, COM_PORT])
            .requesting(&[BINARY, SUPPRESS_GO_AHEAD, ECHO], &[BINARY, COM_PORT])
    }

    /// Offers to do the options in `local`, and asks the peer to do those in `remote`.
    pub fn requesting(mut self, local: &[u8], remote: &[u8]) -> Self {
        for (side, options) in [(Side::Local, local), (Side::Remote, remote)] {
            for &option in options {
                self.options.request(side, option, &mut self.output);
            }
        }
        self
    }

    pub fn is_on(&self, side: Side, option: u8) -> bool {
        self.options.is_on(side, option)
    }

    /// What the peer's `bytes` say, in order. They may be split anywhere.
    pub fn receive(&mut self, mut bytes: &[u8]) -> Vec<Event> {
        let mut events = Vec::new();
        while let Some((&byte, rest)) = bytes.split_first() {
            if self.reading == Reading::Data && byte != IAC {
                let (data, rest) = bytes.split_at(memchr::memchr(IAC, bytes).unwrap_or(bytes.len()));
                self.data(data, &mut events);
                bytes = rest;
            } else {
                self.reading = self.step(byte, &mut events);
                bytes = rest;
            }
        }
        events
    }

    pub fn send(&mut self, data: &[u8]) {
        let is_text = self.is_text(Side::Local);
        for &byte in data {
            self.output.push(byte);
            match byte {
                IAC => self.output.push(IAC),
                // Servers read CR LF as one Enter, so only CR NUL keeps an LF that follows.
                b'\r' if is_text => self.output.push(0),
                _ => {}
            }
        }
    }

    pub fn command(&mut self, command: u8) {
        self.output.extend([IAC, command]);
    }

    pub fn subnegotiate(&mut self, option: u8, data: &[u8]) {
        self.output.extend([IAC, SB, option]);
        for &byte in data {
            self.output.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == IAC)));
        }
        self.output.extend([IAC, SE]);
    }

    /// A client's word to the server.
    pub fn ask(&mut self, request: &ComPort) {
        self.subnegotiate(option::COM_PORT, &request.encode(0));
    }

    /// A server's word to the client.
    pub fn answer(&mut self, answer: &ComPort) {
        self.subnegotiate(option::COM_PORT, &answer.encode(com_port::FROM_SERVER));
    }

    /// What must now be written to the peer.
    pub fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.output)
    }

    fn is_text(&self, sender: Side) -> bool {
        !self.is_port && !self.is_on(sender, option::BINARY)
    }

    fn data(&mut self, bytes: &[u8], events: &mut Vec<Event>) {
        let mut data = bytes.to_vec();
        if self.is_text(Side::Remote) {
            data.retain(|&byte| !(std::mem::replace(&mut self.after_cr, byte == b'\r') && byte == 0));
        }
        match events.last_mut() {
            Some(Event::Data(before)) => before.extend(data),
            _ if data.is_empty() => {}
            _ => events.push(Event::Data(data)),
        }
    }

    fn step(&mut self, byte: u8, events: &mut Vec<Event>) -> Reading {
        match (self.reading, byte) {
            (Reading::Data, _) => return Reading::Command,
            (Reading::Command, IAC) => self.data(&[IAC], events),
            (Reading::Command, WILL..=DONT) => return Reading::Option { verb: byte },
            (Reading::Command, SB) => {
                self.subnegotiation.clear();
                return Reading::Subnegotiation;
            }
            (Reading::Command, _) => events.push(Event::Command(byte)),
            (Reading::Option { verb }, _) => events.extend(self.options.hear(verb, byte, &mut self.output)),
            (Reading::Subnegotiation, IAC) => return Reading::SubnegotiationCommand,
            (Reading::Subnegotiation, _) | (Reading::SubnegotiationCommand, IAC) => {
                // Past the limit its end is taken to be lost, or it would swallow the rest of the session.
                if self.subnegotiation.len() < SUBNEGOTIATION_BYTES {
                    self.subnegotiation.push(byte);
                    return Reading::Subnegotiation;
                }
            }
            (Reading::SubnegotiationCommand, SE) => {
                events.extend(match self.subnegotiation.split_first() {
                    Some((&option::COM_PORT, data)) => ComPort::decode(data).map(Event::ComPort),
                    Some((&option, data)) => Some(Event::Subnegotiation { option, data: data.to_vec() }),
                    None => None,
                });
            }
            (Reading::SubnegotiationCommand, _) => {
                self.reading = Reading::Command;
                return self.step(byte, events);
            }
        }
        Reading::Data
    }
}
