//! A caller's regular expression, made quick to try on many lines at once.

use regex::Regex;
use regex_syntax::hir::literal::Extractor;
use regex_syntax::hir::{Capture, Class, ClassBytes, ClassBytesRange, ClassUnicode, ClassUnicodeRange};
use regex_syntax::hir::{Hir, HirKind, Look};

use super::window::Window;
use crate::terminal::plain;
use crate::{Result, limits};

/// A shorter word is in too many lines to be worth looking for.
const LEAST_WORD: usize = 3;
/// Only so many parts of a pattern are tried as the start of a word.
const MOST_PARTS: usize = 16;

#[derive(Clone)]
pub(crate) struct Grep {
    pub exact: Regex,
    sign: Option<Sign>,
}

/// What is found within each plain line that the pattern matches, and perhaps within others.
#[derive(Clone)]
enum Sign {
    /// It starts with one of a few words, which the regex crate finds with vector instructions.
    Words(Regex),
    Window(Window),
}

impl Grep {
    /// `argument` names the pattern in a refusal.
    pub fn new(argument: &str, pattern: &str) -> Result<Self> {
        let exact = limits::pattern(argument, pattern)?;
        let parsed = regex_syntax::ParserBuilder::new().multi_line(true).build().parse(pattern).ok();
        Ok(Self { exact, sign: parsed.and_then(|parsed| Sign::of(&loosen(&parsed))) })
    }

    /// Plain lines, less those at their start that cannot match.
    pub fn skip<'a>(&self, lines: &'a str) -> &'a str {
        let place = match &self.sign {
            None => Some(0),
            Some(Sign::Words(words)) => words.shortest_match(lines),
            Some(Sign::Window(window)) => window.find(lines.as_bytes()),
        };
        place.map_or("", |place| &lines[plain::line_start(lines, place)..])
    }
}

impl Sign {
    fn of(loose: &Hir) -> Option<Self> {
        let parts = match loose.kind() {
            HirKind::Concat(parts) => parts,
            _ => std::slice::from_ref(loose),
        };
        let worded = (0..parts.len().min(MOST_PARTS)).rev().filter_map(|first| {
            let rest = Hir::concat(parts[first..].to_vec());
            // Letters in either case are two words each, but a class of digits makes too many.
            let words = Extractor::new().limit_class(4).extract(&rest);
            Some((words.min_literal_len().filter(|shortest| *shortest >= LEAST_WORD)?, rest))
        });
        let best = worded.max_by_key(|(shortest, _)| *shortest);
        let words = best.and_then(|(_, rest)| Regex::new(&rest.to_string()).ok());
        words.map(Self::Words).or_else(|| Window::within(parts).map(Self::Window))
    }
}

/// Keeps to printable ASCII, so that no match spans lines, and drops what trailing spaces would upset.
fn loosen(pattern: &Hir) -> Hir {
    match pattern.kind() {
        HirKind::Look(Look::Start | Look::StartLF | Look::StartCRLF) => Hir::look(Look::StartLF),
        HirKind::Look(Look::WordAscii | Look::WordUnicode) => Hir::look(Look::WordAscii),
        HirKind::Look(_) | HirKind::Empty => Hir::empty(),
        HirKind::Literal(literal) if literal.0.contains(&b'\n') => Hir::fail(),
        HirKind::Literal(_) => pattern.clone(),
        HirKind::Class(class) => {
            let mut class = class.clone();
            match &mut class {
                Class::Unicode(class) => {
                    class.intersect(&ClassUnicode::new([ClassUnicodeRange::new(' ', '~')]))
                }
                Class::Bytes(class) => class.intersect(&ClassBytes::new([ClassBytesRange::new(b' ', b'~')])),
            }
            Hir::class(class)
        }
        HirKind::Repetition(repetition) => {
            let sub = loosen(&repetition.sub);
            // Without a group, `(?:a+)?` is printed as `a+?`.
            Hir::repetition(repetition.with(match sub.kind() {
                HirKind::Repetition(_) => Hir::capture(Capture { index: 1, name: None, sub: sub.into() }),
                _ => sub,
            }))
        }
        HirKind::Capture(capture) => loosen(&capture.sub),
        HirKind::Concat(parts) => Hir::concat(parts.iter().map(loosen).collect()),
        HirKind::Alternation(parts) => Hir::alternation(parts.iter().map(loosen).collect()),
    }
}
