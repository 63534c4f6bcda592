//! Standing policy, as the owner writes it.

use serde::{Deserialize, Serialize};

use super::HostConfig;
use crate::dialect::risk::Risk;
use crate::text::glob;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(default = "everything")]
    pub agents: Vec<String>,
    #[serde(default = "everything")]
    pub hosts: Vec<String>,
    pub min_risk: Option<Risk>,
    pub max_risk: Option<Risk>,
    pub commands: Option<Vec<String>>,
    pub then: Verdict,
}

/// In order of strength: the strongest among the rules that match decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    Ask,
    Deny,
}

pub(super) fn everything() -> Vec<String> {
    vec!["*".into()]
}

impl Rule {
    /// An allow rule reaches high risk only by saying so, or by spelling out each of its commands.
    pub fn risks(&self) -> std::ops::RangeInclusive<Risk> {
        let min = self.min_risk.unwrap_or(Risk::Low);
        let spelled_out =
            self.commands.as_ref().is_some_and(|all| all.iter().all(|c| !c.contains(['*', '?'])));
        let unsaid =
            if self.then == Verdict::Allow && !spelled_out { Risk::Medium.max(min) } else { Risk::High };
        min..=self.max_risk.unwrap_or(unsaid)
    }
}

/// Whether any of `selectors` (a glob on the name, or `tag:` and a glob) picks `host`.
pub fn selects(selectors: &[String], host: &HostConfig) -> bool {
    selectors.iter().any(|selector| match tag_of(selector) {
        Some(tag) => host.tags.iter().any(|own| glob(tag, own)),
        None => glob(selector, &host.name),
    })
}

pub(crate) fn tag_of(selector: &str) -> Option<&str> {
    selector.split_once(':').filter(|(kind, _)| kind.trim().eq_ignore_ascii_case("tag")).map(|(_, tag)| tag)
}
