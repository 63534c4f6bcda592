//! How much harm a command can do.
//!
//! Low is proven from allow-lists by a strict reading of the line. High is searched for by a loose one.

mod chain;
mod facts;
mod pattern;
mod pipeline;
mod proof;
mod search;
#[cfg(test)]
pub(super) mod tests;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Platform;
pub use facts::CommandFacts;
use proof::Proof;
pub(super) use proof::Reading;
pub(super) use search::HOLE;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Risk {
    /// Proven read-only.
    Low,
    /// Not proven either way.
    Medium,
    /// Disruptive.
    High,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assessment {
    pub risk: Risk,
    /// For the approver, such as "restarts the device".
    pub why: String,
}

/// The risk of typing `command` on a console that is one of `platform`'s candidates.
///
/// It is low if some candidate proves it a read, and each of the others does too or certainly rejects it.
pub fn assess(platform: &Platform, command: &str) -> Assessment {
    let plain = pipeline::check_plain(command);
    let (mut read, mut doubt) = (false, None);
    for candidate in &platform.candidates {
        match plain.clone().and_then(|()| proof::prove(candidate, command)) {
            Ok(Proof::Reads(_)) => read = true,
            Ok(Proof::Rejects) => {}
            Err(why) => {
                if let Some(harm) = chain::harm(candidate, command) {
                    return Assessment { risk: Risk::High, why: harm.into() };
                }
                doubt.get_or_insert((why, &candidate.profile.name));
            }
        }
    }
    let (risk, why) = match doubt {
        None if read => (Risk::Low, "only reads".into()),
        None => (Risk::Medium, "is not a read that this platform is known to have".into()),
        Some((why, name)) if read => (Risk::Medium, format!("the device may be {name}, and there: {why}")),
        Some((why, _)) => (Risk::Medium, why),
    };
    Assessment { risk, why }
}

/// The commands that a device would see in `command`, for rules that deny or ask by glob: each part of a
/// chain, without `do` or `run`, in lower case, with single spaces and known abbreviations spelled out.
pub fn spellings(platform: &Platform, command: &str) -> Vec<String> {
    let mut all = vec![command.split_whitespace().collect::<Vec<_>>().join(" ")];
    all.extend(platform.candidates.iter().flat_map(|candidate| chain::spellings(candidate, command)));
    let mut seen = std::collections::HashSet::new();
    all.iter()
        .map(|spelling| spelling.to_lowercase())
        .filter(|spelling| seen.insert(spelling.clone()))
        .collect()
}

/// How each candidate that proves `command` a read filters its output.
pub(super) fn readings(platform: &Platform, command: &str) -> Vec<Reading> {
    let candidates = platform.candidates.iter().filter(|_| pipeline::check_plain(command).is_ok());
    let reading = |proof| if let Ok(Proof::Reads(reading)) = proof { Some(reading) } else { None };
    candidates.filter_map(|candidate| reading(proof::prove(candidate, command))).collect()
}
