//! A caller's regular expression, made quick to try on many lines at once.

use regex::Regex;
use regex_syntax::hir::{Capture, Class, ClassBytes, ClassBytesRange, ClassUnicode, ClassUnicodeRange};
use regex_syntax::hir::{Hir, HirKind, Look};

use crate::terminal::plain;
use crate::{Result, limits};

#[derive(Clone)]
pub(crate) struct Grep {
    pub exact: Regex,
    /// Matches within each plain line that `exact` matches, and perhaps within others.
    loose: Option<Regex>,
}

impl Grep {
    /// `argument` names the pattern in a refusal.
    pub fn new(argument: &str, pattern: &str) -> Result<Self> {
        let exact = limits::pattern(argument, pattern)?;
        let parsed = regex_syntax::ParserBuilder::new().multi_line(true).build().parse(pattern).ok();
        let loose = parsed.and_then(|parsed| Regex::new(&loosen(&parsed).to_string()).ok());
        Ok(Self { exact, loose })
    }

    /// Plain lines, less those at their start that cannot match.
    pub fn skip<'a>(&self, lines: &'a str) -> &'a str {
        let Some(loose) = &self.loose else { return lines };
        loose.shortest_match(lines).map_or("", |end| &lines[plain::line_start(lines, end)..])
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
