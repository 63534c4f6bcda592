//! Keeps from a person's terminal what a device must not do to it. All else passes unchanged.
//!
//! Control strings (clipboard, titles, downloads, key bindings), window operations and printing never pass.
//! What makes a terminal answer passes only while that answer is wanted.

const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;
const ENQ: u8 = 0x05;
const CAN: u8 = 0x18;
const SUB: u8 = 0x1a;
/// The first byte of the C1 controls in UTF-8, which terminals take as escape sequences.
const C1_LEAD: u8 = 0xc2;
const LONGEST_SEQUENCE: usize = 128;
/// Private modes that change only how things are drawn, or what the arrow keys and a paste send.
const QUIET_MODES: [&str; 11] = ["1", "5", "6", "7", "12", "25", "47", "1047", "1048", "1049", "2004"];

#[derive(Default)]
pub(crate) struct Sieve {
    /// A sequence whose end has yet to come.
    held: Vec<u8>,
    in_string: bool,
}

#[derive(PartialEq)]
enum Verdict {
    Unfinished,
    Draws,
    /// It may make the terminal send something.
    Asks,
    OpensString,
    Harms,
}

impl Sieve {
    /// How many of the last bytes have yet to be judged.
    pub fn held(&self) -> usize {
        self.held.len()
    }

    pub fn pass(&mut self, mut bytes: &[u8], may_ask: bool) -> Vec<u8> {
        let mut passed = Vec::with_capacity(bytes.len());
        loop {
            if self.held.is_empty() && !self.in_string {
                let plain;
                (plain, bytes) =
                    bytes.split_at(memchr::memchr3(ESC, ENQ, C1_LEAD, bytes).unwrap_or(bytes.len()));
                passed.extend_from_slice(plain);
            }
            let Some((&byte, rest)) = bytes.split_first() else { return passed };
            self.take(byte, may_ask, &mut passed);
            bytes = rest;
        }
    }

    fn take(&mut self, byte: u8, may_ask: bool, passed: &mut Vec<u8>) {
        if self.held == [C1_LEAD] {
            self.held.clear();
            match byte {
                0x80..=0x9f => return,
                // These may be dropped, which would join the lead to whatever follows them.
                ESC | ENQ | C1_LEAD => {}
                _ => passed.push(C1_LEAD),
            }
        }
        match byte {
            ESC => (self.held, self.in_string) = (vec![ESC], false),
            // Line noise can open a string that nothing closes. It swallows one line at most.
            b'\n' if self.in_string => {
                self.in_string = false;
                passed.extend(b"\r\n");
            }
            _ if self.in_string => self.in_string = !matches!(byte, BEL | CAN | SUB),
            ENQ if !may_ask => {}
            C1_LEAD => self.held = vec![byte],
            CAN | SUB | 0x80.. => {
                self.held.clear();
                passed.push(byte);
            }
            _ if self.held.is_empty() => passed.push(byte),
            _ => {
                self.held.push(byte);
                match judge(&self.held) {
                    Verdict::Unfinished if self.held.len() < LONGEST_SEQUENCE => return,
                    Verdict::Draws => passed.append(&mut self.held),
                    Verdict::Asks if may_ask => passed.append(&mut self.held),
                    verdict => self.in_string = verdict == Verdict::OpensString,
                }
                self.held.clear();
            }
        }
    }
}

fn judge(sequence: &[u8]) -> Verdict {
    if sequence.last().is_none_or(|last| !(b'0'..=b'~').contains(last)) {
        return Verdict::Unfinished;
    }
    // A terminal acts on a control inside a sequence, and then goes on with the sequence.
    let text: String =
        sequence.iter().filter(|byte| !byte.is_ascii_control()).map(|&b| char::from(b)).collect();
    let Some(body) = text.strip_prefix('[') else {
        return match text.as_str() {
            "]" | "P" | "X" | "^" | "_" | "k" => Verdict::OpensString,
            "\\" => Verdict::Harms,
            "Z" => Verdict::Asks,
            _ => Verdict::Draws,
        };
    };
    let Some((parameters, last)) = body.split_at_checked(body.len().saturating_sub(1)) else {
        return Verdict::Harms;
    };
    if last < "@" {
        return Verdict::Unfinished;
    }
    let marks: String = parameters.chars().filter(|c| !matches!(c, '0'..=';')).collect();
    let quiet_modes =
        || parameters.trim_start_matches('?').split(';').all(|mode| QUIET_MODES.contains(&mode));
    match (marks.as_str(), last) {
        (_, "t" | "i" | "y") => Verdict::Harms,
        ("", _) if "@ABCDEFGHIJKLMPSTXZ`abdefghlmrsu".contains(last) => Verdict::Draws,
        ("?", "J" | "K" | "l") | (" ", "q") | ("!", "p") => Verdict::Draws,
        ("?", "h") if quiet_modes() => Verdict::Draws,
        _ => Verdict::Asks,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn sift(text: &str, may_ask: bool) -> String {
        String::from_utf8_lossy(&Sieve::default().pass(text.as_bytes(), may_ask)).into()
    }

    #[test]
    fn drawing_and_every_byte_value_pass() {
        let drawing = "\x1b[1;31m赤°\x1b[0m\x1b[2J\x1b[?25l\x1b[?1049h\x1b(0q\x1b7\x1b[38:5:1m\r\n";
        assert_eq!(sift(drawing, false), drawing);
        let all: Vec<u8> = (0..=255).collect();
        assert_eq!(Sieve::default().pass(&all, true), all);
    }

    #[test]
    fn a_query_passes_only_while_its_answer_is_wanted() {
        for query in
            ["\x1b[6n", "\x1b[c", "\x1b[>0c", "\x1bZ", "\x05", "\x1b[?1004h", "\x1b[?1$p", "\x1b[\x006n"]
        {
            assert_eq!((sift(query, true).as_str(), sift(query, false).as_str()), (query, ""));
        }
    }

    #[test]
    fn what_could_harm_never_passes() {
        for harm in
            ["\x1b]52;c;eA==\x07", "\x1b\0]0;title\x1b\\", "\x1bP$qm\x1b\\", "\x1b[21t", "\x1b[5i", "\u{9d}"]
        {
            assert_eq!(sift(&format!("a{harm}b"), true), "ab");
        }
        assert_eq!(sift("\x1b]noise\r\nnext", true), "\r\nnext");
    }

    #[derive(Default)]
    struct Terminal {
        provoked: bool,
    }

    impl vte::Perform for Terminal {
        fn execute(&mut self, byte: u8) {
            self.provoked |= byte == ENQ;
        }

        fn osc_dispatch(&mut self, _: &[&[u8]], _: bool) {
            self.provoked = true;
        }

        fn hook(&mut self, _: &vte::Params, _: &[u8], _: bool, _: char) {
            self.provoked = true;
        }

        fn csi_dispatch(&mut self, _: &vte::Params, _: &[u8], _: bool, action: char) {
            self.provoked |= "nct".contains(action);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_stream_provokes_a_terminal_however_it_is_split(
            bytes in prop::collection::vec(prop::sample::select(&b"\x1b\x1b\x1b[[]P6;?nctm (\\\0\x05\x07\x18\n\x7f\xc2\x9b\x9d"[..]), 0..24),
            cut in 0..24_usize,
        ) {
            let (mut sieve, (front, back)) = (Sieve::default(), bytes.split_at(cut.min(bytes.len())));
            let passed = [sieve.pass(front, false), sieve.pass(back, false)].concat();
            prop_assert_eq!(&passed, &Sieve::default().pass(&bytes, false));
            let mut terminal = Terminal::default();
            vte::Parser::new().advance(&mut terminal, &passed);
            prop_assert!(!terminal.provoked && !passed.windows(2).any(|pair| matches!(pair, [C1_LEAD, 0x80..=0x9f])));
        }
    }
}
