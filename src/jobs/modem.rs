//! The blocks and answers of XMODEM and YMODEM, as Chuck Forsberg's protocol reference gives them.

use super::Protocol;

pub(crate) const EOT: u8 = 0x04;
pub(crate) const ACK: u8 = 0x06;
pub(crate) const NAK: u8 = 0x15;
pub(crate) const CAN: u8 = 0x18;
/// A receiver's request for blocks with a CRC. NAK asks for the older checksum.
pub(crate) const WANTS_CRC: u8 = b'C';
pub(crate) const SOH: u8 = 0x01;
pub(crate) const STX: u8 = 0x02;
const SUB: u8 = 0x1a;
pub(crate) const SHORT: usize = 128;
pub(crate) const LONG: usize = 1024;

pub(crate) fn crc16(bytes: &[u8]) -> u16 {
    let shift = |crc: u16, _| (crc << 1) ^ if crc & 0x8000 == 0 { 0 } else { 0x1021 };
    bytes.iter().fold(0, |crc, byte| (0..8).fold(crc ^ (u16::from(*byte) << 8), shift))
}

/// Long blocks only where they are full, so that padding stays under 128 bytes.
pub(crate) fn pieces(content: &[u8], protocol: Protocol, crc: bool) -> impl Iterator<Item = &[u8]> {
    let long = if crc && protocol != Protocol::Xmodem { content.len() / LONG * LONG } else { 0 };
    let (long, short) = content.split_at(long);
    long.chunks(LONG).chain(short.chunks(SHORT))
}

/// Block numbers wrap round at 256.
pub(crate) fn block(number: usize, piece: &[u8], crc: bool) -> Vec<u8> {
    let (start, size) = if piece.len() > SHORT { (STX, LONG) } else { (SOH, SHORT) };
    let mut data = piece.to_vec();
    data.resize(size, if number == 0 { 0 } else { SUB });
    let sum = [data.iter().fold(0, |sum: u8, byte| sum.wrapping_add(*byte))];
    let check = if crc { &crc16(&data).to_be_bytes()[..] } else { &sum };
    [&[start, number as u8, !(number as u8)], &data[..], check].concat()
}

/// What a receiver has said.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Answer {
    /// The ACK is at this place.
    Taken {
        at: usize,
    },
    Cancelled,
    /// NAK or `WANTS_CRC`. It counts only if silence follows.
    Asks(u8),
}

/// Reads what has come since the last answer, which may be mixed with the device's own text.
pub(crate) fn answer(heard: &[u8]) -> Option<Answer> {
    if let Some(at) = heard.iter().position(|byte| *byte == ACK) {
        return Some(Answer::Taken { at });
    }
    match *heard {
        _ if heard.windows(2).any(|pair| pair == [CAN, CAN]) => Some(Answer::Cancelled),
        [.., before, WANTS_CRC] if before != WANTS_CRC && before.is_ascii_alphanumeric() => None,
        [.., request @ (NAK | WANTS_CRC)] => Some(Answer::Asks(request)),
        _ => None,
    }
}
