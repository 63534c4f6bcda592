use encoding_rs::UTF_8;

use super::*;
use crate::dialect::Profiles;
use crate::dialect::mask::Masker;

/// Each line rendered, masked and matched by itself.
fn one_by_one(bytes: &[u8], mut masker: Option<LineMasker>, grep: Option<&Grep>) -> Vec<(String, u64)> {
    let (mut transcript, mut found) = (Transcript::new(UTF_8), Vec::new());
    for (at, byte) in (1..).zip(bytes) {
        transcript.feed(&[*byte], |line, _| {
            let line = masker.as_mut().map_or(Some(line.into()), |masker| masker.line(line));
            found.extend(line.filter(|line| is_match(grep, line)).map(|line| (line.into_owned(), at)));
        });
    }
    found
}

fn in_runs(bytes: &[u8], piece: usize, mut lines: Lines) -> Vec<(String, u64)> {
    let mut found = Vec::new();
    for piece in bytes.chunks(piece) {
        lines.feed(lines.at(), piece, |line, end| found.push((line.into(), end)));
    }
    found
}

fn any_of(rng: &mut fastrand::Rng, parts: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| *rng.choice(parts).unwrap()).collect()
}

#[test]
fn any_pattern_finds_in_runs_what_it_finds_line_by_line() {
    let printed =
        ["a", "b", "K", "ab", " ", " ", "-", "\r\n", "\r\n", "\n", "\r", "\t", "é", "\x08", "\x1b[m"];
    let asked = [
        "a",
        "b",
        "k",
        " ",
        ".",
        "^",
        "$",
        r"\A",
        r"\z",
        r"\b",
        r"\B",
        r"\<",
        r"\>",
        r"\s",
        r"\W",
        r"\n",
        r"\r",
        "é",
        "[^a]",
        "*",
        "+",
        "?",
        "{2}",
        "|",
        "(?i)",
        "(?s)",
        "(?R)",
        "(?-m)",
        "(?:a+)",
        "(b|)",
        "(?:ab|K-|b a)",
        "ab ",
        "[ab]{1,60}",
        "(?:.?[ab]){2}",
        r"(?-u:\w)",
    ];
    for seed in 0..1500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let kinds = rng.usize(10..=printed.len());
        let (text, pattern) = (any_of(&mut rng, &printed[..kinds], 200), any_of(&mut rng, &asked, 5));
        let Ok(grep) = Grep::new("", &pattern) else { continue };
        let wanted = one_by_one(text.as_bytes(), None, Some(&grep));
        let lines = Lines::new(UTF_8, None, 0).matching(Some(grep));
        assert_eq!(in_runs(text.as_bytes(), rng.usize(1..300), lines), wanted, "{pattern} in {text:?}");
    }
}

#[test]
fn runs_are_masked_exactly_as_their_lines_are() {
    let masker = Masker::new(&Profiles::load(None).unwrap()).knowing(&["Tr0ub4dor&3".into()]);
    let labelled = include_str!("../../../dialect/mask/labelled.txt").replace(['«', '»'], "");
    let (labelled, key): (Vec<_>, _) = (labelled.lines().collect(), "Ab1+".repeat(16));
    let others = [
        "sw1#sh run | i 7 08",
        "sw1#",
        " key 7 0822455D",
        "% Unknown: Tr0ub4dor&3",
        "-----BEGIN CERTIFICATE-----",
        &key,
        &key,
        "Ab1+",
        "",
        "Gi1/0/1 is up, line protocol is up",
        "     0 runts, 0 giants, 0 throttles",
    ];
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut lines: Vec<_> = labelled.iter().copied().skip(seed as usize).take(12).collect();
        for _ in 0..rng.usize(..60) {
            lines.insert(rng.usize(..=lines.len()), rng.choice(others).unwrap());
        }
        let text = lines.join(rng.choice(["\r\n", "\n", " \r\n"]).unwrap());
        let grep = rng.choice(["", "<masked>$", "0822|Ab1"]).map(|it| Grep::new("", it).unwrap());
        let wanted = one_by_one(text.as_bytes(), Some(masker.lines()), grep.as_ref());
        let lines = Lines::new(UTF_8, Some(masker.lines()), 0).matching(grep);
        assert_eq!(in_runs(text.as_bytes(), rng.usize(100..4000), lines), wanted, "seed {seed}");
    }
}
