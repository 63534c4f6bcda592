//! Names, identifiers, and untrusted text made fit to show.

use std::borrow::Cow;
use std::fmt::Write;

use ring::rand::{SecureRandom, SystemRandom};
use serde::Serialize;
use wildmatch::WildMatch;

use crate::limits::NAME_BYTES;
use crate::{Code, Result};

/// Whether a reader could miss `c`, or a terminal act on it.
pub fn is_invisible(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_control();
    }
    // Unicode counts these fillers as letters and symbols, but they are drawn as nothing.
    let blank = matches!(c, '\u{115f}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{ffa0}' | '\u{fffc}');
    blank || c.escape_debug().len() > 1
}

fn has_invisible(text: &str) -> bool {
    // A fold has no early exit, so it is vectorised.
    let printable = text.bytes().fold(true, |all, byte| all & (b' '..=b'~').contains(&byte));
    !printable && text.chars().any(is_invisible)
}

/// `text` on one line, with each control, invisible or direction-changing character written as `<U+202E>`.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !has_invisible(text) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_invisible(c) {
            let _ = write!(shown, "<U+{:04X}>", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown.into()
}

/// `value` as one line of JSON that is safe to print: invisible characters are `\u` escapes.
pub fn json(value: &impl Serialize) -> String {
    let plain = serde_json::to_string(value).unwrap_or_default();
    if !has_invisible(&plain) {
        return plain;
    }
    let mut safe = String::with_capacity(plain.len() + 8);
    for c in plain.chars() {
        if is_invisible(c) {
            for unit in c.encode_utf16(&mut [0; 2]) {
                let _ = write!(safe, "\\u{unit:04x}");
            }
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Milliseconds since 1970 as RFC 3339, in UTC.
pub fn timestamp(ms: i64) -> String {
    jiff::Timestamp::from_millisecond(ms).map(|time| format!("{time:.3}")).unwrap_or_default()
}

/// A moment as people give it: a span back from now (`15m`, `2h`, `3d`), a date, or a date and time.
pub fn moment(text: &str) -> Result<i64> {
    let (text, now) = (text.trim(), jiff::ZonedDateTime::now());
    let ago = || now.checked_sub(text.parse::<jiff::Span>().ok()?.abs()).ok();
    let local =
        || text.parse::<jiff::civil::DateTime>().ok()?.to_zoned_datetime(now.time_zone().clone()).ok();
    if let Some(then) = ago() {
        return Ok(crate::clock::earliest_label_since(then.timestamp().as_millisecond()));
    }
    let moment = text.parse::<jiff::Timestamp>().ok().or_else(|| Some(local()?.timestamp()));
    moment.map(|moment| moment.as_millisecond()).ok_or_else(|| {
        Code::BadArgument.because(
            format!("{} is not a time.", quoted(text)),
            "Give a span such as 15m, 2h or 3d, or a moment such as 2027-01-31T03:00:00Z.",
        )
    })
}

/// The start of `text`: at most `bytes` of it, and whole characters.
pub fn clip(text: &str, bytes: usize) -> &str {
    text.get(..text.floor_char_boundary(bytes)).unwrap_or_default()
}

/// A caller's word, fit to repeat in a message.
pub fn quoted(text: &str) -> String {
    let clipped = clip(text, 80);
    format!("`{}{}`", visible(clipped), if clipped.len() < text.len() { "..." } else { "" })
}

/// `1 host`, `2 hosts`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The name that an enum's plain variant has in JSON and TOML.
pub fn word(value: &impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|v| v.as_str().map(str::to_owned)).unwrap_or_default()
}

/// The choice that `wrong` is most likely a slip for.
pub fn nearest<'a>(wrong: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = clip(wrong.trim(), 80).to_lowercase();
    let likeness = |choice: &str| {
        let choice = choice.to_lowercase();
        strsim::jaro_winkler(&wrong, &choice).max(strsim::normalized_damerau_levenshtein(&wrong, &choice))
    };
    let scored = choices.into_iter().map(|choice| (likeness(choice), choice));
    scored.filter(|(score, _)| *score >= 0.7).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, choice)| choice)
}

/// Matches `*` and `?`, ignoring letter case and spaces around the pattern.
pub fn glob(pattern: &str, text: &str) -> bool {
    WildMatch::new_case_insensitive(pattern.trim()).matches(text)
}

/// Checks the name of a host, agent or user. Such names become file names and parts of SSH user names.
pub fn check_name(kind: &str, name: &str) -> Result<()> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if plain && name.len() <= NAME_BYTES && name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Ok(());
    }
    Code::BadArgument.refuse(
        format!("{} cannot be the name of {kind}.", quoted(name)),
        format!("Use up to {NAME_BYTES} letters, digits, dots, dashes and underscores, starting with a letter or digit."),
    )
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| {
        Code::Unavailable
            .because("The kernel gave no random numbers.", "Check that `getrandom` is not blocked.")
    })?;
    Ok(bytes)
}

/// 256 random bits, as text that fits in a URL or a header.
pub fn new_secret() -> Result<String> {
    Ok(data_encoding::BASE64URL_NOPAD.encode(&random::<32>()?))
}

/// An identifier such as `r-7k3m9q2x`: short enough to type, and without letters that look like digits.
pub(crate) fn new_id(kind: char) -> Result<String> {
    const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let digits: String = random::<8>()?.iter().map(|b| char::from(DIGITS[usize::from(b % 32)])).collect();
    Ok(format!("{kind}-{digits}"))
}

/// In lower-case hex.
pub fn sha256(bytes: &[u8]) -> String {
    data_encoding::HEXLOWER.encode(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_spelled_out_and_the_rest_is_untouched() {
        assert_eq!(visible("show \u{202e}daoler\u{200b}\u{3164}"), "show <U+202E>daoler<U+200B><U+3164>");
        assert_eq!(visible("a\x1b[2J\r\n\u{9b}\u{a0}"), "a<U+001B>[2J<U+000D><U+000A><U+009B><U+00A0>");
        assert_eq!(visible(r#"description "東京 café" \ 'x'"#), r#"description "東京 café" \ 'x'"#);
    }

    #[test]
    fn json_is_safe_to_print_and_reads_back_exactly() {
        let text = "a\u{202e}\u{9b}\x7f\u{e0041}\n東";
        assert_eq!(json(&text), r#""a\u202e\u009b\u007f\udb40\udc41\n東""#);
        assert_eq!(serde_json::from_str::<String>(&json(&text)).unwrap(), text);
    }

    #[test]
    fn a_slip_finds_its_word_and_nonsense_finds_none() {
        let keys = ["serial", "baud", "parity", "profile"];
        assert_eq!(nearest("buad", keys), Some("baud"));
        assert_eq!(nearest("BaudRate", keys), Some("baud"));
        assert_eq!(nearest("colour", keys), None);
    }
}
