//! What can be done to a line other than sending bytes, and how RFC 2217 says it.

use std::time::Duration;

use crate::config::{BAUD_RATES, FlowControl, Parity, Serial};
use crate::telnet::{ComPort, control};
use crate::{Code, Result};

/// Longer than a character at any rate, and than the 250 ms that some devices ask for.
pub const BREAK: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Control {
    Break(Duration),
    Dtr(bool),
    Rts(bool),
    Baud(u32),
    DataBits(u8),
    Parity(Parity),
    StopBits(u8),
    Flow(FlowControl),
}

impl Control {
    pub(crate) fn check_baud(rate: u32) -> Result<u32> {
        if BAUD_RATES.contains(&rate) {
            return Ok(rate);
        }
        let next = format!("Use {} to {}.", BAUD_RATES.start(), BAUD_RATES.end());
        Code::BadArgument.refuse(format!("A line cannot run at {rate} baud."), next)
    }

    /// Those that set a line up as `serial` says.
    pub fn settings<Path>(serial: &Serial<Path>) -> [Self; 5] {
        [
            Self::Baud(serial.baud),
            Self::DataBits(serial.data_bits),
            Self::Parity(serial.parity),
            Self::StopBits(serial.stop_bits),
            Self::Flow(serial.flow_control),
        ]
    }

    /// The setting that `request` asks for, unless it only asks what holds, or no line here can have it.
    pub fn asked_by(request: &ComPort) -> Option<Self> {
        let parities = [Parity::None, Parity::Odd, Parity::Even].map(Self::Parity);
        let flows = [FlowControl::None, FlowControl::Software, FlowControl::Hardware].map(Self::Flow);
        let wires = [Self::Dtr(true), Self::Dtr(false), Self::Rts(true), Self::Rts(false)];
        match *request {
            ComPort::Baud(rate @ 1..) => Some(Self::Baud(rate)),
            ComPort::DataBits(bits @ 5..=8) => Some(Self::DataBits(bits)),
            ComPort::StopBits(bits @ 1..=2) => Some(Self::StopBits(bits)),
            _ => parities.into_iter().chain(flows).chain(wires).find(|it| ComPort::from(*it) == *request),
        }
    }

    /// Whether `request` sets what this sets, or asks about it.
    pub fn is_subject_of(self, request: &ComPort) -> bool {
        use control::*;
        matches!(
            (self, request),
            (Self::Baud(_), ComPort::Baud(_))
                | (Self::DataBits(_), ComPort::DataBits(_))
                | (Self::Parity(_), ComPort::Parity(_))
                | (Self::StopBits(_), ComPort::StopBits(_))
                | (Self::Flow(_), ComPort::Control(ASK_FLOW..=FLOW_HARDWARE))
                | (Self::Dtr(_), ComPort::Control(ASK_DTR..=DTR_OFF))
                | (Self::Rts(_), ComPort::Control(ASK_RTS..=RTS_OFF))
        )
    }
}

impl From<Control> for ComPort {
    /// A BREAK lasts until it is ended by a message of its own.
    fn from(wanted: Control) -> Self {
        match wanted {
            Control::Break(_) => Self::Control(control::BREAK_ON),
            Control::Dtr(high) => Self::Control(if high { control::DTR_ON } else { control::DTR_OFF }),
            Control::Rts(high) => Self::Control(if high { control::RTS_ON } else { control::RTS_OFF }),
            Control::Baud(rate) => Self::Baud(rate),
            Control::DataBits(bits) => Self::DataBits(bits),
            Control::Parity(Parity::None) => Self::Parity(1),
            Control::Parity(Parity::Odd) => Self::Parity(2),
            Control::Parity(Parity::Even) => Self::Parity(3),
            Control::StopBits(bits) => Self::StopBits(bits),
            Control::Flow(FlowControl::None) => Self::Control(control::FLOW_NONE),
            Control::Flow(FlowControl::Software) => Self::Control(control::FLOW_SOFTWARE),
            Control::Flow(FlowControl::Hardware) => Self::Control(control::FLOW_HARDWARE),
        }
    }
}
