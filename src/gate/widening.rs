//! Whether a change lets more be done without a press of the button. It does no I/O but to follow links.
//!
//! The button guards ports, addresses and relays, not names. One that the config does not name counts as
//! a host with the default settings and no allow rule, so nothing is gained by removing a host and adding
//! it again, or by spelling its port another way. Command patterns are compared as written: the answer
//! may be "wider" for a change that is not, and never the reverse.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Access;
use crate::config::{AgentAccess, Approval, Config, HostConfig, Verdict, selects};
use crate::dialect::risk::Risk;
use crate::text::{glob, word};

const RISKS: [Risk; 3] = [Risk::Low, Risk::Medium, Risk::High];

/// All that decides what agents may do.
#[derive(Clone, Copy)]
pub struct Standing<'a> {
    pub config: &'a Config,
    pub agents: &'a [Enrolled],
    pub grants: &'a [Access],
}

/// An agent. The same name with another token is a new one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enrolled {
    pub name: String,
    pub hosts: Vec<String>,
    pub token_sha256: String,
}

/// One thing that would no longer need a press.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Widening {
    pub host: String,
    pub what: String,
}

impl std::fmt::Display for Widening {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}: {}", self.host, self.what)
    }
}

/// What `after` allows without a press that `before` did not. If there is anything, the change needs one.
pub fn widenings(before: Standing, after: Standing) -> Vec<Widening> {
    // A rule may be for an agent that is yet to be added, so each pattern stands in for one.
    let rules = before.config.rules.iter().chain(&after.config.rules);
    let patterns: BTreeSet<_> =
        rules.flat_map(|rule| &rule.agents).map(|name| name.trim()).chain(["*"]).collect();
    let stand_in =
        |name: &str| Enrolled { name: name.into(), hosts: vec!["*".into()], token_sha256: String::new() };
    let agents: Vec<_> = after.agents.iter().cloned().chain(patterns.into_iter().map(stand_in)).collect();
    let change = Comparison { before, after, agents };
    let (old, new) = (Layout::of(before.config), Layout::of(after.config));
    let mut found = BTreeSet::new();
    let mut note = |host: &HostConfig, all: Vec<String>| {
        found.extend(all.into_iter().map(|what| Widening { host: host.name.clone(), what }));
    };
    for (host, places) in &new.0 {
        for place in places {
            let mut owners = old.owners(place, Place::eq);
            if owners.is_empty() {
                if before.config.panel.button.is_some() {
                    note(host, change.on(None, host));
                }
                owners = old.owners(place, Place::may_turn_out_as);
            }
            for owner in owners.into_iter().filter(|owner| is_guarded(owner)) {
                note(host, change.on(Some(owner), host));
            }
        }
    }
    for (host, places) in old.0.iter().filter(|(host, _)| is_guarded(host)) {
        let above_default =
            host.protected || host.agent_access == AgentAccess::None || before.config.panel.button.is_none();
        if above_default && places.iter().any(|place| new.owners(place, Place::eq).is_empty()) {
            note(host, vec!["its port, address or relay loses its guard".into()]);
        }
        let button = |config: &Config| (config.panel.button, config.gpio.clone());
        if button(before.config) != button(after.config) {
            note(host, vec!["its button is replaced".into()]);
        }
    }
    found.into_iter().collect()
}

fn is_guarded(host: &HostConfig) -> bool {
    host.protected || host.approval != Approval::Any
}

#[derive(PartialEq, Eq)]
enum Place {
    Console(String),
    /// While a port is missing, nobody can tell which other names it has.
    MissingPort(String),
    Line(u32),
}

impl Place {
    fn may_turn_out_as(&self, other: &Self) -> bool {
        matches!((self, other), (Self::MissingPort(_), Self::MissingPort(_)))
    }
}

struct Layout<'a>(Vec<(&'a HostConfig, Vec<Place>)>);

impl<'a> Layout<'a> {
    fn of(config: &'a Config) -> Self {
        let places = |host: &HostConfig| {
            let console = match host.endpoint.port() {
                Some(port) if port.exists() => Place::Console(port.display().to_string()),
                Some(port) => Place::MissingPort(port.display().to_string()),
                None => Place::Console(host.endpoint.place().to_lowercase()),
            };
            host.lines().map(Place::Line).chain([console]).collect()
        };
        Self(config.hosts.values().map(|host| (&**host, places(host))).collect())
    }

    fn owners(&self, place: &Place, same: fn(&Place, &Place) -> bool) -> Vec<&'a HostConfig> {
        let owns = |places: &[Place]| places.iter().any(|own| same(own, place));
        self.0.iter().filter(|(_, places)| owns(places)).map(|(host, _)| *host).collect()
    }
}

struct Comparison<'a> {
    before: Standing<'a>,
    after: Standing<'a>,
    agents: Vec<Enrolled>,
}

impl Comparison<'_> {
    /// What is wider on a place that passes from the host `old`, or from none, to the host `new`.
    fn on(&self, old: Option<&HostConfig>, new: &HostConfig) -> Vec<String> {
        let open = new.agent_access != AgentAccess::None;
        let hidden_before = old.is_some_and(|old| old.agent_access == AgentAccess::None);
        let protected = old.filter(|old| old.protected);
        let host_wide = [
            (protected.is_some() && !new.protected, "people type and switch power without a press"),
            (
                protected.is_some_and(|old| (&old.power, old.reset) != (&new.power, new.reset)),
                "its relays change",
            ),
            (open && hidden_before, "agents read its console"),
            (open && !new.mask_secrets && old.is_none_or(|old| old.mask_secrets), "agents see its secrets"),
            (!is_guarded(new), "it no longer needs the button"),
        ];
        let mut all: Vec<_> =
            host_wide.iter().filter(|(is, _)| *is).map(|(_, what)| (*what).to_owned()).collect();
        let same_terms = old.is_some_and(|old| self.same_terms(old, new));
        for agent in &self.agents {
            let is_new = !agent.token_sha256.is_empty() && !self.before.agents.contains(agent);
            let who = if agent.name == "*" { "any agent" } else { &agent.name };
            // A grant ends, so it cannot excuse a rule that does not.
            let wider = |risk: &Risk| {
                [false, true].into_iter().any(|grants| {
                    let was = old.filter(|_| same_terms).map(|old| {
                        Reach::of(
                            self.before,
                            old,
                            agent,
                            *risk,
                            Given { rules: !is_new, grants: grants && !is_new },
                        )
                    });
                    !Reach::of(self.after, new, agent, *risk, Given { rules: true, grants }).within(was)
                })
            };
            let risks: Vec<_> = RISKS.into_iter().filter(wider).map(|risk| word(&risk)).collect();
            if !risks.is_empty() {
                all.push(format!("{who} acts at {} risk without a press", risks.join(", ")));
            } else if !hidden_before && sees(agent, new) && old.is_some_and(|old| !sees(agent, old)) {
                all.push(format!("{who} reads its console"));
            }
        }
        all
    }

    /// Whether a command is judged alike, and runs under the same account on the same device.
    fn same_terms(&self, old: &HostConfig, new: &HostConfig) -> bool {
        let terms = |host: &HostConfig| {
            let accounts = [&host.user, &host.agent_user, &host.fallback_user].map(Clone::clone);
            (
                host.profile.clone(),
                host.encoding,
                accounts,
                host.endpoint.port().is_none().then(|| host.endpoint.clone()),
            )
        };
        terms(old) == terms(new) && self.before.config.profiles == self.after.config.profiles
    }
}

fn sees(agent: &Enrolled, host: &HostConfig) -> bool {
    host.agent_access != AgentAccess::None && selects(&agent.hosts, host)
}

/// Which of an agent's ways past the button count.
#[derive(Clone, Copy)]
struct Given {
    rules: bool,
    grants: bool,
}

/// The commands of one risk that one agent can run on one host without a press: those that match a pattern
/// in `allowed` and none in `barred`.
#[derive(Default)]
struct Reach<'a> {
    allowed: BTreeSet<&'a str>,
    barred: BTreeSet<&'a str>,
}

impl<'a> Reach<'a> {
    fn of(standing: Standing<'a>, host: &HostConfig, agent: &Enrolled, risk: Risk, given: Given) -> Self {
        let mut reach = Self::default();
        if host.agent_access != AgentAccess::Gated || !sees(agent, host) {
            return reach;
        }
        let asking_is_pressing = host.protected || host.approval.needs_button(risk);
        let covers = |grant: &Access| {
            grant.agent == agent.name && risk <= grant.max_risk && grant.hosts.contains(&host.name)
        };
        if !asking_is_pressing || given.grants && standing.grants.iter().any(covers) {
            reach.allowed.insert("*");
        }
        for rule in &standing.config.rules {
            let named = rule.agents.iter().any(|pattern| glob(pattern, &agent.name));
            let patterns = match rule.then {
                _ if !(named && selects(&rule.hosts, host) && rule.risks().contains(&risk)) => continue,
                Verdict::Allow if given.rules => &mut reach.allowed,
                Verdict::Ask if asking_is_pressing => &mut reach.barred,
                Verdict::Deny => &mut reach.barred,
                Verdict::Allow | Verdict::Ask => continue,
            };
            match &rule.commands {
                Some(commands) => patterns.extend(commands.iter().map(String::as_str)),
                None => patterns.extend(["*"]),
            }
        }
        reach
    }

    fn within(&self, other: Option<Reach>) -> bool {
        let other = other.unwrap_or_default();
        let includes = |all: &BTreeSet<&str>, some: &BTreeSet<&str>| all.contains("*") || some.is_subset(all);
        self.allowed.is_empty()
            || self.barred.contains("*")
            || includes(&other.allowed, &self.allowed) && includes(&self.barred, &other.barred)
    }
}
