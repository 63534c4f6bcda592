//! Telnet, the terminal, and XMODEM.

use encoding_rs::{EUC_JP, SHIFT_JIS, UTF_8, WINDOWS_1252};

use super::Input;
use crate::jobs::Protocol;
use crate::jobs::modem::{self, ACK, Answer, CAN, LONG, SHORT, SOH, STX};
use crate::telnet::{Event, Telnet};
use crate::terminal::{Screen, Sieve, Transcript};

pub(super) const CONTROLS: &str = "\r\n¦\r¦\n¦\x08¦\t¦\x1b¦\x1b[¦\x1b[K¦\x1b[2J¦\x1b[H¦\x1b[24;1H¦\x1b[3D¦\x1b[7m¦\
    \x1b[m¦\x1b[6n¦\x1b[?1049h¦\x1b[?1049l¦\x1b[4@¦\x1b[2P¦\x1b]0;¦\x1bP¦\x1b\\¦\x07¦\x1b7¦\x1b8¦\x1b[2;9r¦\
    \x1b[9b¦65535¦;¦語¦\u{301}¦\u{9b}¦ ¦text";

/// A stream says the same however it is split, is never answered at greater length, and what is sent arrives.
pub fn telnet(bytes: &[u8]) {
    let mut input = Input(bytes);
    let ends: [fn() -> Telnet; 3] = [Telnet::port_client, Telnet::port_server, || Telnet::new(&[0], &[0, 1])];
    let (end, size) = (input.pick(&ends), input.read_size());
    let words: [&[u8]; 9] = [
        b"\xff",
        b"\xff\xfa\x2c",
        b"\xff\xf0",
        b"\xff\xfb",
        b"\xff\xfc",
        b"\xff\xfd",
        b"\xff\xfe",
        b"\r",
        b"\0",
    ];
    let stream = input.stream(&words);
    let (mut whole, mut split) = (end(), end());
    assert_eq!(whole.receive(&stream), split.receive_in_pieces(&stream, size));
    let answers = whole.take_output();
    assert_eq!(answers, split.take_output());
    assert!(answers.len() <= end().take_output().len() + stream.len());

    let (mut sender, mut receiver) = (end(), end());
    assert!(sender.settle_with(&mut receiver), "they negotiate for ever");
    stream.chunks(size).for_each(|piece| sender.send(piece));
    let sent = Vec::from_iter((!stream.is_empty()).then_some(Event::Data(stream)));
    assert_eq!(receiver.receive_in_pieces(&sender.take_output(), size), sent);
}

impl Telnet {
    /// Data that was split is joined again.
    pub(crate) fn receive_in_pieces(&mut self, bytes: &[u8], size: usize) -> Vec<Event> {
        let mut events = Vec::new();
        for event in bytes.chunks(size).flat_map(|piece| self.receive(piece)) {
            match (events.last_mut(), event) {
                (Some(Event::Data(before)), Event::Data(more)) => before.extend(more),
                (_, event) => events.push(event),
            }
        }
        events
    }

    /// Whether the two ends fall silent.
    pub(crate) fn settle_with(&mut self, other: &mut Self) -> bool {
        (0..4).any(|_| {
            let (ours, theirs) = (self.take_output(), other.take_output());
            other.receive(&ours);
            self.receive(&theirs);
            ours.is_empty() && theirs.is_empty()
        })
    }
}

/// Lines, screens and what reaches a person's terminal do not depend on the split, and hold nothing that acts.
pub fn terminal(bytes: &[u8]) {
    let mut input = Input(bytes);
    let (encoding, size) = (input.pick(&[UTF_8, SHIFT_JIS, EUC_JP, WINDOWS_1252]), input.read_size());
    let (columns, rows) = (input.byte().into(), (input.byte() % 32).into());
    let stream = input.stream(&Vec::from_iter(CONTROLS.split('¦')));
    let [whole, split] = [usize::MAX, size].map(|size| {
        let (mut transcript, mut screen) = (Transcript::new(encoding), Screen::new(encoding));
        let (mut sieve, mut lines, mut passed) = (Sieve::default(), Vec::new(), Vec::new());
        for piece in stream.chunks(size) {
            transcript.feed(piece, |line, _| lines.push(line.to_owned()));
            screen.feed(piece);
            passed.extend(sieve.pass(piece, false));
        }
        let before = screen.text();
        screen.resize(columns, rows);
        lines.push(transcript.unfinished());
        lines.extend(before.lines().chain(screen.text().lines()).map(String::from));
        (lines, passed)
    });
    assert_eq!(whole, split);
    let (lines, passed) = whole;
    assert!(!lines.concat().contains(char::is_control), "{lines:?}");
    let acts =
        |pair: &[u8]| matches!(pair, [0x1b, b']' | b'P' | b'_' | b'^' | b'X' | b'Z'] | [0xc2, 0x80..=0x9f]);
    assert!(!passed.windows(2).any(acts) && !passed.contains(&0x05), "{}", passed.escape_ascii());
}

/// The blocks hold the file and check out, and a device's text is never taken for a receiver's yes.
pub fn xmodem(bytes: &[u8]) {
    let mut input = Input(bytes);
    let protocol = input.pick(&[Protocol::Xmodem, Protocol::Xmodem1k, Protocol::Ymodem]);
    let (crc, first) = (input.byte() > 127, usize::from(input.byte()) + 1);
    let content = input.stream(&[&[b'x'; 500][..], &[ACK], &[CAN], b"C", b"\x15", b"\x1a", b"CRC"]);
    let mut received = Vec::<u8>::new();
    for (piece, number) in modem::pieces(&content, protocol, crc).zip(first..) {
        let block = modem::block(number, piece, crc);
        let may_be_long = crc && protocol != Protocol::Xmodem;
        assert!(block[0] == SOH || block[0] == STX && may_be_long);
        assert_eq!((usize::from(block[1]), block[1] ^ block[2]), (number % 256, 0xff));
        let (data, check) = block[3..].split_at(if block[0] == STX { LONG } else { SHORT });
        match crc {
            // A CRC that is sent after its data leaves no remainder.
            true => assert_eq!((check.len(), modem::crc16(&block[3..])), (2, 0)),
            false => assert_eq!(check, [data.iter().map(|byte| u32::from(*byte)).sum::<u32>() as u8]),
        }
        received.extend(data);
    }
    let (file, padding) = received.split_at(content.len());
    assert!(file == content && padding.len() < SHORT && padding.iter().all(|byte| *byte == 0x1a));

    match modem::answer(&content) {
        Some(Answer::Taken { at }) => assert_eq!(content[at], ACK),
        Some(Answer::Cancelled) => assert!(content.contains(&CAN)),
        Some(Answer::Asks(request)) => assert!(content.ends_with(&[request]) && !content.ends_with(b"CRC")),
        None => assert!(!content.contains(&ACK)),
    }
}
