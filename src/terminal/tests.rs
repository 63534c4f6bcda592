use encoding_rs::{EUC_JP, Encoding, SHIFT_JIS, UTF_8};

use super::{MAX_LINE, Screen, Transcript};

fn lines<'a>(encoding: &'static Encoding, pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
    let (mut transcript, mut lines) = (Transcript::new(encoding), Vec::new());
    pieces.into_iter().for_each(|piece| transcript.feed(piece, |line, _| lines.push(line.to_owned())));
    lines.push(transcript.unfinished());
    lines
}

#[test]
fn lines_are_what_a_terminal_shows() {
    for (bytes, shown) in [
        (&b"a  \r\r\nb\nc"[..], &["a", "b", "c"][..]),
        (b"10%\r100%\r\n", &["100%", ""]),
        (b"shw\x08 \x08ow\x07\0", &["show"]),
        (b"a\tb", &["a       b"]),
        (b"\x1b[1;31mred\x1b[m\x1b]0;title\x07", &["red"]),
        (b"abcdef\x1b[4D\x1b[2P\x1b[@X\x1b[C\x1b[K", &["abXe"]),
        (b"\x1b[1;1Htop\x1b[2;3Hnext", &["top", "  next"]),
        (b"a\xffb", &["a\u{fffd}b"]),
        (b"noise\x1b]never closed\r\nnext", &["noise", "next"]),
        ("日本\x08\x08語".as_bytes(), &["日語"]),
    ] {
        assert_eq!(lines(UTF_8, [bytes]), shown);
    }
}

#[test]
fn each_line_comes_with_the_offset_of_its_end() {
    let mut ends = Vec::new();
    Transcript::new(UTF_8).feed(b"a\r\n\x1b[mb\nc", |_, used| ends.push(used));
    assert_eq!(ends, [3, 8]);
}

#[test]
fn a_character_may_be_split_between_reads() {
    for encoding in [UTF_8, SHIFT_JIS, EUC_JP] {
        assert_eq!(lines(encoding, encoding.encode("表ポ寺\r\nA").0.chunks(1)), ["表ポ寺", "A"]);
    }
}

#[test]
fn every_split_of_any_stream_gives_the_same_lines() {
    let parts = [
        "text", " ", "\r\n", "\n", "\r", "\x08", "\t", "\x1b", "[", "3", ";", "H", "K", "D", "A", "]", "P",
        "é", "語", "\x1bE",
    ];
    for seed in 0..500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut bytes: Vec<u8> = (0..60).flat_map(|_| rng.choice(parts).unwrap().bytes()).collect();
        bytes.insert(rng.usize(..bytes.len()), rng.u8(..));
        let whole = lines(UTF_8, [&bytes[..]]);
        assert_eq!(lines(UTF_8, bytes.chunks(rng.usize(1..8))), whole, "seed {seed}");
        assert!(!whole.concat().contains(char::is_control));
    }
}

#[test]
fn a_line_that_never_ends_is_cut_and_nothing_is_lost() {
    let lengths: Vec<_> = lines(UTF_8, [&vec![b'x'; MAX_LINE + 5][..]]).iter().map(String::len).collect();
    assert_eq!(lengths, [MAX_LINE, 5]);
}

#[test]
fn the_screen_joins_wrapped_rows_and_keeps_only_the_last_ones() {
    let mut screen = Screen::new(UTF_8);
    (0..30_000).for_each(|n| screen.feed(format!("line {n}\r\n").as_bytes()));
    screen.feed(&[b'x'; 100]);
    let text = screen.text();
    assert!(
        text.starts_with("line 29978\n") && text.ends_with(&format!("line 29999\n{}", "x".repeat(100))),
        "{text}"
    );
}
