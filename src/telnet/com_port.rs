//! The messages of RFC 2217.

/// Added to a message's code when the server sends it.
pub(super) const FROM_SERVER: u8 = 100;

/// A request, or the answer that says what now holds. A setting of 0 asks what holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ComPort {
    /// Empty asks for the peer's.
    Signature(Vec<u8>),
    Baud(u32),
    DataBits(u8),
    /// 1 none, 2 odd, 3 even, 4 mark, 5 space.
    Parity(u8),
    /// 1 one, 2 two, 3 one and a half.
    StopBits(u8),
    /// One of [`control`].
    Control(u8),
    LineState(u8),
    ModemState(u8),
    Suspend,
    Resume,
    LineStateMask(u8),
    ModemStateMask(u8),
    Purge(u8),
}

/// The values of [`ComPort::Control`].
pub mod control {
    pub const ASK_FLOW: u8 = 0;
    pub const FLOW_NONE: u8 = 1;
    pub const FLOW_SOFTWARE: u8 = 2;
    pub const FLOW_HARDWARE: u8 = 3;
    pub const ASK_BREAK: u8 = 4;
    pub const BREAK_ON: u8 = 5;
    pub const BREAK_OFF: u8 = 6;
    pub const ASK_DTR: u8 = 7;
    pub const DTR_ON: u8 = 8;
    pub const DTR_OFF: u8 = 9;
    pub const ASK_RTS: u8 = 10;
    pub const RTS_ON: u8 = 11;
    pub const RTS_OFF: u8 = 12;
}

impl ComPort {
    pub(super) fn encode(&self, base: u8) -> Vec<u8> {
        let (code, value) = match *self {
            Self::Signature(ref text) => (0, text.clone()),
            Self::Baud(baud) => (1, baud.to_be_bytes().to_vec()),
            Self::DataBits(value) => (2, vec![value]),
            Self::Parity(value) => (3, vec![value]),
            Self::StopBits(value) => (4, vec![value]),
            Self::Control(value) => (5, vec![value]),
            Self::LineState(value) => (6, vec![value]),
            Self::ModemState(value) => (7, vec![value]),
            Self::Suspend => (8, Vec::new()),
            Self::Resume => (9, Vec::new()),
            Self::LineStateMask(value) => (10, vec![value]),
            Self::ModemStateMask(value) => (11, vec![value]),
            Self::Purge(value) => (12, vec![value]),
        };
        [vec![base + code], value].concat()
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let (&code, value) = bytes.split_first()?;
        Some(match (code.checked_sub(FROM_SERVER).unwrap_or(code), value) {
            (0, text) => Self::Signature(text.to_vec()),
            (1, baud) => Self::Baud(u32::from_be_bytes(baud.try_into().ok()?)),
            (2, &[value]) => Self::DataBits(value),
            (3, &[value]) => Self::Parity(value),
            (4, &[value]) => Self::StopBits(value),
            (5, &[value]) => Self::Control(value),
            (6, &[value]) => Self::LineState(value),
            (7, &[value]) => Self::ModemState(value),
            // pyserial polls the modem lines with no value.
            (7, []) => Self::ModemState(0),
            (8, _) => Self::Suspend,
            (9, _) => Self::Resume,
            (10, &[value]) => Self::LineStateMask(value),
            (11, &[value]) => Self::ModemStateMask(value),
            (12, &[value]) => Self::Purge(value),
            _ => return None,
        })
    }
}
