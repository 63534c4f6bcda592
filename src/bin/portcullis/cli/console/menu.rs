//! Sorts a terminal's input into keys for the device and orders for the box. No I/O.

use portcullis::gate::PowerAction;

/// Ctrl-], as in telnet. `ssh` has `~`, Cisco has Ctrl-^, and screen and tmux have Ctrl-A and Ctrl-B.
const ESCAPE: u8 = 0x1d;
const MENU: &str = "q leave, t take, w watch, b BREAK, p power, s speed, l log in, ? help";
const POWER: &str = "power: c cycle, r reset, 1 on, 0 off; any other key cancels";
const SPEED: &str = "speed: type a baud rate, or nothing to detect it, and Enter; any other key cancels";
const LONGEST_RATE: usize = 8;

pub const HELP: &str = "\r
  Ctrl-] and then:\r
    q or .   leave; the device stays logged in\r
    t        take the console, and stop an agent's work on it\r
    w        only watch, and let others and agents have the console\r
    b        send a serial BREAK\r
    p        switch the power, or pulse the reset line\r
    s        set or detect the baud rate\r
    l        log in with the stored account\r
    Ctrl-]   send Ctrl-] itself\r
  Ctrl-C stops a paste.\r
";

#[derive(Debug, PartialEq, Eq)]
pub enum Order {
    Keys(Vec<u8>),
    Say(&'static str),
    Echo(&'static str),
    Digit(char),
    Leave,
    Take,
    Watch,
    Break,
    Power(PowerAction),
    /// `None` detects it.
    Baud(Option<u32>),
    LogIn,
}

#[derive(Default)]
pub enum Menu {
    #[default]
    Closed,
    Open,
    Power,
    Speed(String),
}

impl Menu {
    pub fn feed(&mut self, mut bytes: &[u8]) -> Vec<Order> {
        let mut orders = Vec::new();
        // A Ctrl-] that came along with what follows it is part of a paste, unless that is a menu key.
        let mut pasted = false;
        while let Some((&byte, rest)) = bytes.split_first() {
            if matches!(self, Self::Closed) && byte != ESCAPE {
                let keys;
                (keys, bytes) = bytes.split_at(memchr::memchr(ESCAPE, bytes).unwrap_or(bytes.len()));
                orders.push(Order::Keys(keys.into()));
                continue;
            }
            let was_closed = matches!(self, Self::Closed);
            let order;
            (*self, order) = std::mem::take(self).step(byte, pasted);
            orders.extend(order.filter(|_| !was_closed || rest.is_empty()));
            // An arrow key that cancels must not leave the rest of its sequence to be typed.
            bytes = if byte == 0x1b && !pasted { &[] } else { rest };
            pasted = was_closed;
        }
        orders
    }

    fn step(self, byte: u8, pasted: bool) -> (Self, Option<Order>) {
        let order = match (self, byte) {
            (Self::Closed, _) => return (Self::Open, Some(Order::Say(MENU))),
            (Self::Open, b'p') => return (Self::Power, Some(Order::Say(POWER))),
            (Self::Open, b's') => return (Self::Speed(String::new()), Some(Order::Say(SPEED))),
            (Self::Open, b'q' | b'.') => Order::Leave,
            (Self::Open, b't') => Order::Take,
            (Self::Open, b'w') => Order::Watch,
            (Self::Open, b'b') => Order::Break,
            (Self::Open, b'l') => Order::LogIn,
            (Self::Open, b'?' | b'h') => Order::Echo(HELP),
            (Self::Open, ESCAPE) => Order::Keys(vec![ESCAPE]),
            (Self::Open, _) if pasted => Order::Keys(vec![ESCAPE, byte]),
            (Self::Power, b'c') => Order::Power(PowerAction::Cycle),
            (Self::Power, b'r') => Order::Power(PowerAction::Reset),
            (Self::Power, b'1') => Order::Power(PowerAction::On),
            (Self::Power, b'0') => Order::Power(PowerAction::Off),
            (Self::Speed(mut rate), b'0'..=b'9') if rate.len() < LONGEST_RATE => {
                rate.push(byte.into());
                return (Self::Speed(rate), Some(Order::Digit(byte.into())));
            }
            (Self::Speed(mut rate), 0x08 | 0x7f) => {
                let erased = rate.pop().map(|_| Order::Echo("\x08 \x08"));
                return (Self::Speed(rate), erased);
            }
            (Self::Speed(rate), b'\r' | b'\n') => Order::Baud(rate.parse().ok()),
            _ => Order::Say("nothing was done"),
        };
        (Self::Closed, Some(order))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_paste_of_every_byte_value_is_all_keys() {
        let all: Vec<u8> = (0..=255).collect();
        let keys = |order| if let Order::Keys(keys) = order { keys } else { b"not keys".into() };
        assert_eq!(Menu::default().feed(&all).into_iter().flat_map(keys).collect::<Vec<_>>(), all);
    }

    #[test]
    fn an_order_is_the_same_typed_or_sent_whole() {
        for (input, order) in [
            (&b"\x1d."[..], Order::Leave),
            (b"\x1d\x1d", Order::Keys(vec![ESCAPE])),
            (b"\x1dp0", Order::Power(PowerAction::Off)),
            (b"\x1ds961\x7f00\r", Order::Baud(Some(9600))),
            (b"\x1ds\r", Order::Baud(None)),
        ] {
            let mut menu = Menu::default();
            assert_eq!(input.chunks(1).flat_map(|key| menu.feed(key)).last().as_ref(), Some(&order));
            assert_eq!(menu.feed(input).pop(), Some(order));
        }
    }

    #[test]
    fn a_key_that_cancels_sends_nothing() {
        let mut menu = Menu::default();
        menu.feed(b"\x1d");
        assert_eq!(menu.feed(b"\x1b[A"), [Order::Say("nothing was done")]);
    }
}
