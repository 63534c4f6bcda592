//! The format of `console.toml`. `docs/consoles.md` describes each key.

use encoding_rs::Encoding;
use serde::Deserialize;

use crate::dialect::Mode;

/// The contents of a profile's `console.toml`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConsoleFacts {
    pub(super) encoding: Option<EncodingLabel>,
    pub(super) enable: Option<String>,
    pub(super) logout: Option<String>,
    pub(super) exit_status: Option<String>,
    pub(super) completes_words: bool,
    pub(super) common: bool,
    pub(super) prompts: Vec<PromptFact>,
    pub(super) signatures: Vec<Pattern>,
    pub(super) volatile: Vec<Pattern>,
    pub(super) prompt_headers: Vec<Pattern>,
    pub(super) continuations: Vec<Pattern>,
    pub(super) pagers: Vec<Pattern>,
    pub(super) last_pages: Vec<Pattern>,
    pub(super) questions: Vec<Pattern>,
    pub(super) likely_questions: Vec<Pattern>,
    pub(super) single_key_questions: Vec<Pattern>,
    pub(super) logins: Vec<Pattern>,
    pub(super) passwords: Vec<Pattern>,
    pub(super) secrets: Vec<Pattern>,
    pub(super) greetings: Vec<Pattern>,
    pub(super) pauses: Vec<Pattern>,
    pub(super) statements: Vec<Pattern>,
    pub(super) boots: Vec<Pattern>,
    pub(super) errors: Vec<Pattern>,
    pub(super) logs: Vec<Pattern>,
    pub(super) likely_logs: Vec<Pattern>,
    pub(super) inline_logs: Vec<Pattern>,
    pub(super) commands: CommandKinds,
}

/// Commands whose output must be read in a particular way. None of this bears on risk.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CommandKinds {
    pub print_only: Vec<Pattern>,
    pub print_logs: Vec<Pattern>,
    pub print_version: Vec<Pattern>,
    pub change_prompt: Vec<Pattern>,
    pub open_session: Vec<Pattern>,
    pub end_session: Vec<Pattern>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PromptFact {
    pub pattern: Pattern,
    pub mode: Mode,
    #[serde(default)]
    pub evidence: Evidence,
}

/// What a prompt says about the platform.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Evidence {
    /// It counts only once the profile has been named, or one of its signatures seen.
    None,
    #[default]
    Some,
    /// No other platform has such a prompt.
    Proof,
}

/// A regular expression over bytes, known to parse. It is compiled later, along with others of its kind.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Pattern(pub String);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut parser = regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build();
        let parsed = parser.parse(&text).map_err(|e| e.to_string())?;
        if parsed.properties().minimum_len() == Some(0) {
            return Err(format!("the pattern `{text}` needs no text to match: make it more exact"));
        }
        if text.contains("(?P<") || text.contains("(?<") {
            return Err(format!("the pattern `{text}` names a group: write `(...)` instead"));
        }
        Ok(Self(text))
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct EncodingLabel(pub &'static Encoding);

impl TryFrom<String> for EncodingLabel {
    type Error = String;

    fn try_from(label: String) -> Result<Self, String> {
        Encoding::for_label_no_replacement(label.as_bytes())
            .map(Self)
            .ok_or_else(|| format!("`{label}` is not an encoding: use a WHATWG label such as `shift_jis`"))
    }
}
