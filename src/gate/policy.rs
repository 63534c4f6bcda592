//! Rules and grants, and what they say about one action. It does no I/O and reads no clock.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::{Access, Action, Clearance, Requester, Setback, Status};
use crate::clock::Deadline;
use crate::config::{AgentAccess, HostConfig, Rule, Verdict, selects};
use crate::dialect::Platform;
use crate::dialect::risk::Risk;
use crate::text::glob;

const UNCOVERED: &str =
    "No rule or grant allows this any more, so it was not sent. Ask again, and a person will decide.";
/// What makes one typed line into more than one command, on some platform.
const JOINERS: [char; 9] = [';', '|', '&', '>', '<', '$', '`', '[', '('];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub id: String,
    pub access: Access,
    pub by: Clearance,
    pub ends: Deadline,
}

#[derive(Clone, Default)]
pub(crate) struct Policy {
    pub rules: Vec<Rule>,
    /// Each with its end.
    pub grants: Vec<(Grant, Instant)>,
}

pub(super) struct Case<'a> {
    pub by: &'a Requester,
    pub host: &'a HostConfig,
    pub action: &'a Action,
    pub platform: &'a Platform,
    pub risk: Risk,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Ruling {
    Allow(Clearance),
    Ask,
    /// With what the agent is told.
    Deny(String),
}

impl Policy {
    /// Deny wins, then ask, then allow. With no match, ask.
    pub(super) fn judge(&self, now: Instant, case: &Case) -> Ruling {
        if case.host.agent_access != AgentAccess::Gated {
            return Ruling::Deny(format!(
                "Agents may only watch {}. Use read_console or search_log.",
                case.host.name
            ));
        }
        let matching = self.rules.iter().zip(1..).filter(|(rule, _)| matches(rule, case));
        let strongest = matching.min_by_key(|(rule, _)| std::cmp::Reverse(rule.then));
        let granted = |(grant, ends): &&(Grant, Instant)| {
            let Access { agent_id, hosts, max_risk, .. } = &grant.access;
            now < *ends
                && case.by.agent_id() == Some(*agent_id)
                && case.risk <= *max_risk
                && hosts.contains(&case.host.name)
        };
        match strongest.map(|(rule, number)| (rule.then, number)) {
            Some((Verdict::Deny, number)) => Ruling::Deny(format!(
                "Rule {number} of this box denies this. Do not try to get round it; tell the person you work for."
            )),
            Some((Verdict::Ask, _)) => Ruling::Ask,
            Some((Verdict::Allow, number)) => Ruling::Allow(Clearance::Rule { number }),
            None => match self.grants.iter().find(granted) {
                Some((grant, _)) => Ruling::Allow(Clearance::Grant { id: grant.id.clone() }),
                None => Ruling::Ask,
            },
        }
    }

    /// The clearance that stands now for a case that was `given` one earlier. A rule or grant may have gone since.
    pub(super) fn uphold(&self, now: Instant, case: &Case, given: &Clearance) -> Result<Clearance, Setback> {
        match self.judge(now, case) {
            Ruling::Deny(why) => Err(Setback::new(Status::Denied, why)),
            Ruling::Allow(renewed) if given.is_by_policy() => Ok(renewed),
            Ruling::Ask if given.is_by_policy() => Err(Setback::new(Status::Stale, UNCOVERED)),
            _ => Ok(given.clone()),
        }
    }
}

fn matches(rule: &Rule, case: &Case) -> bool {
    rule.agents.iter().any(|agent| glob(agent, case.by.name()))
        && selects(&rule.hosts, case.host)
        && rule.risks().contains(&case.risk)
        && rule.commands.as_ref().is_none_or(|patterns| {
            let mut patterns = patterns.iter().map(|pattern| single_spaced(pattern));
            if rule.then == Verdict::Allow {
                return patterns.any(|pattern| allows(&pattern, case));
            }
            let spellings = case.action.spellings(case.platform);
            patterns.any(|pattern| spellings.iter().any(|spelling| glob(&pattern, &single_spaced(spelling))))
        })
}

/// Unless the command is proven to be a read, letter case counts, and a `*` never stands for a second command.
fn allows(pattern: &str, case: &Case) -> bool {
    let text = single_spaced(&case.action.to_string());
    if case.risk == Risk::Low || pattern == "*" {
        return glob(pattern, &text);
    }
    let joiners = |text: &str| text.matches(JOINERS).count();
    WildMatch::new(pattern).matches(&text) && joiners(&text) == joiners(pattern)
}

fn single_spaced(text: &str) -> String {
    text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::config::Config;
    use crate::dialect::Candidate;

    const RULES: &str = r#"
        rules = [
            { agents = ["Coll*"], hosts = [" TAG:core "], max_risk = "low", then = "allow" },
            { commands = ["clear counters *"], then = "allow" },
            { commands = ["show tech*"], then = "ask" },
            { commands = ["*secret*"], then = "deny" },
        ]
        hosts.sw1 = { serial = "/dev/ttyS0", tags = ["core"] }
        hosts.sw2 = { serial = "/dev/ttyS1" }
        hosts.fw = { serial = "/dev/ttyS2", tags = ["core"], agent_access = "watch" }
    "#;

    #[test]
    fn deny_wins_then_ask_then_allow_and_a_grant_holds_until_it_ends() {
        let config = Config::parse("/nowhere/p.toml".as_ref(), RULES).unwrap();
        let profile = config.profiles.generic().clone();
        let platform = &Platform { candidates: vec![Candidate { profile, mode: None }], certain: true };
        let access = Access {
            agent_id: 2,
            agent: "fixer".into(),
            hosts: vec!["sw2".into()],
            max_risk: Risk::Medium,
            minutes: 1,
        };
        let grant = Grant {
            id: "g".into(),
            access,
            by: Clearance::OwnCommand,
            ends: Deadline::after(Duration::ZERO),
        };
        let start = Instant::now();
        let policy =
            Policy { rules: config.rules.clone(), grants: vec![(grant, start + Duration::from_secs(60))] };
        for (agent, host, line, risk, seconds, expected) in [
            ("collector", "sw1", "show clock", Risk::Low, 0, "rule 1"),
            ("collector", "sw1", "hostname x", Risk::Medium, 0, "ask"),
            ("collector", "sw2", "show clock", Risk::Low, 0, "ask"),
            ("collector", "fw", "show clock", Risk::Low, 0, "deny"),
            ("collector", "sw1", " SHOW  tech-support", Risk::Low, 0, "ask"),
            ("collector", "sw1", "show tech SECRET", Risk::Low, 0, "deny"),
            ("collector", "sw2", "clear counters gi1", Risk::Medium, 0, "rule 2"),
            ("collector", "sw2", "clear counters gi1 ; write", Risk::Medium, 0, "ask"),
            ("fixer", "sw2", "hostname x", Risk::Medium, 59, "grant g"),
            ("fixer", "sw2", "hostname x", Risk::Medium, 60, "ask"),
            ("fixer", "sw2", "reload", Risk::High, 0, "ask"),
            ("fixer", "sw1", "hostname x", Risk::Medium, 0, "ask"),
            ("fixer", "sw2", "enable secret x", Risk::Medium, 0, "deny"),
        ] {
            let action = &Action::command(line.into(), None).unwrap();
            let by = &Requester::Agent { id: if agent == "fixer" { 2 } else { 1 }, name: agent.into() };
            let case = Case { by, host: &config.hosts[host], action, platform, risk };
            let ruling = match policy.judge(start + Duration::from_secs(seconds), &case) {
                Ruling::Allow(clearance) => clearance.to_string(),
                Ruling::Ask => "ask".into(),
                Ruling::Deny(_) => "deny".into(),
            };
            assert_eq!(ruling, expected, "{agent} {host} {line}");
        }
    }
}
