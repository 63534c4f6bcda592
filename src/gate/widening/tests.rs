use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::clock::Deadline;
use crate::config::Rule;
use crate::dialect::{Candidate, Platform};
use crate::gate::policy::{Case, Grant, Policy, Ruling};
use crate::gate::{Action, Clearance, Requester};

const SW1: &str = "hosts.sw1 = { serial = '/dev/null', tags = ['core'] }\n";
const READS: &str =
    "rules = [{ agents = ['coll*'], hosts = ['tag:core'], max_risk = 'low', then = 'allow' }]\n";

fn config(text: &str) -> Config {
    Config::parse("/nowhere/p.toml".as_ref(), &format!("panel.button = 17\n{text}")).unwrap()
}

fn agent(name: &str, hosts: &str) -> Enrolled {
    Enrolled { name: name.into(), hosts: vec![hosts.into()], token_sha256: name.into() }
}

fn standing<'a>(config: &'a Config, agents: &'a [Enrolled]) -> Standing<'a> {
    Standing { config, agents, grants: &[] }
}

#[test]
fn each_kind_of_loosening_is_named_and_the_rest_needs_no_press() {
    let with = |keys: &str| SW1.replace(" }", &format!(", {keys} }}"));
    let (reads, relay) =
        (format!("{SW1}{READS}"), "power = { gpio = 5, active = 'high', wiring = 'normally-closed' }");
    let on_zero = |keys: &str| format!("hosts.b = {{ serial = '/dev/zero', approval = 'any', {keys} }}\n");
    let low = "sw1: coll* acts at low risk without a press";
    for (before, after, expected) in [
        (SW1.to_owned(), reads.clone(), low),
        (reads.clone(), SW1.to_owned(), ""),
        (reads.replace("['core']", "[]"), reads.clone(), low),
        (READS.into(), reads.clone(), low),
        (reads.clone(), reads.replace("sw1", "renamed"), ""),
        (reads.clone(), with("baud = 300") + READS, ""),
        (reads.clone(), with("profile = 'linux'") + READS, low),
        (SW1.into(), with("profile = 'linux'"), ""),
        (reads.replace("}]", "}, { commands = ['show run*'], then = 'ask' }]"), reads.clone(), low),
        (
            SW1.into(),
            with("approval = 'button-for-changes'"),
            "sw1: any agent acts at low risk without a press",
        ),
        (with("agent_access = 'none'"), SW1.into(), "sw1: agents read its console"),
        (SW1.into(), with("mask_secrets = false"), "sw1: agents see its secrets"),
        (with("protected = true"), SW1.into(), "sw1: people type and switch power without a press"),
        (with("protected = true"), String::new(), "sw1: its port, address or relay loses its guard"),
        (SW1.into(), String::new(), ""),
        (String::new(), SW1.into(), ""),
        (on_zero("baud = 300"), on_zero("tags = ['core']") + READS, ""),
        (with(relay) + &on_zero("baud = 300"), on_zero(relay) + SW1, "b: it no longer needs the button"),
    ] {
        let found = widenings(standing(&config(&before), &[]), standing(&config(&after), &[]));
        assert_eq!(
            found.last().map(ToString::to_string).unwrap_or_default(),
            expected,
            "{before}->\n{after}"
        );
    }
}

#[test]
fn a_new_agent_needs_a_press_only_if_an_allow_rule_matches_it() {
    let config = config(&format!("{SW1}{READS}"));
    let found = |new| widenings(standing(&config, &[]), standing(&config, &[new])).len();
    assert_eq!(
        [agent("collector", "*"), agent("collector", "lab*"), agent("fixer", "*")].map(found),
        [1, 0, 0]
    );
}

static BASE: LazyLock<Config> = LazyLock::new(|| config(SW1));

fn list(choices: &'static [&'static str]) -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec(select(choices).prop_map(String::from), 1..3)
}

fn any_rule() -> impl Strategy<Value = Rule> {
    let risk = || prop::option::of(select(&RISKS[..]));
    let commands = prop::option::of(list(&["*", "show *", "show run", "reload"]));
    let then = select(&[Verdict::Allow, Verdict::Allow, Verdict::Ask, Verdict::Deny][..]);
    (list(&["*", "a*", "ann", "bob"]), list(&["*", "x", "y", "tag:t"]), risk(), risk(), commands, then)
        .prop_map(|(agents, hosts, min_risk, max_risk, commands, then)| Rule {
            agents,
            hosts,
            min_risk,
            max_risk,
            commands,
            then,
        })
}

/// One port, under some name and settings.
fn any_host() -> impl Strategy<Value = HostConfig> {
    let access = select(&[AgentAccess::Gated, AgentAccess::Gated, AgentAccess::Watch, AgentAccess::None][..]);
    let approval = select(&[Approval::Button, Approval::ButtonForChanges, Approval::Any][..]);
    (select(&["x", "y"][..]), list(&["t", "u"]), access, approval, prop::bool::weighted(0.2)).prop_map(
        |(name, tags, agent_access, approval, protected)| HostConfig {
            name: name.into(),
            tags,
            agent_access,
            approval,
            protected,
            ..(*BASE.hosts["sw1"]).clone()
        },
    )
}

fn config_of(host: Option<&HostConfig>, rules: &[Rule]) -> Config {
    let hosts = host.map(|host| (host.name.clone(), Arc::new(host.clone()))).into_iter().collect();
    Config { hosts, rules: rules.to_vec(), ..BASE.clone() }
}

/// Asks the gate's own policy what can run with nobody at the rack.
fn without_a_press(standing: Standing) -> BTreeSet<String> {
    let now = Instant::now();
    let grant = |access: &Access| {
        let (by, ends) = (Clearance::OwnCommand, Deadline::after(Duration::ZERO));
        (Grant { id: "g".into(), access: access.clone(), by, ends }, now + Duration::from_secs(1))
    };
    let policy =
        Policy { rules: standing.config.rules.clone(), grants: standing.grants.iter().map(grant).collect() };
    let profile = BASE.profiles.generic().clone();
    let platform = &Platform { candidates: vec![Candidate { profile, mode: None }], certain: true };
    let mut possible = BTreeSet::new();
    for host in standing.config.hosts.values() {
        for (agent, id) in standing.agents.iter().zip(1..).filter(|(agent, _)| sees(agent, host)) {
            let by = &Requester::Agent { id, name: agent.name.clone() };
            for (line, risk) in
                ["show run", "show ip", "reload"].into_iter().flat_map(|l| RISKS.map(|r| (l, r)))
            {
                let action = &Action::command(line.into(), None).unwrap();
                let free = match policy.judge(now, &Case { by, host, action, platform, risk }) {
                    Ruling::Allow(_) => true,
                    Ruling::Ask => !host.protected && !host.approval.needs_button(risk),
                    Ruling::Deny(_) => false,
                };
                possible.extend(free.then(|| format!("{} {line} {risk:?}", agent.name)));
            }
        }
    }
    possible
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_run_of_changes_that_need_no_press_lets_an_agent_do_more(
        first in any_host().prop_filter("guarded", is_guarded),
        mut rules in prop::collection::vec(any_rule(), 0..4),
        granted: bool,
        changes in prop::collection::vec((0..4, any_host(), any_rule()), 1..8),
    ) {
        let agents = &[agent("ann", "*"), agent("bob", "tag:t")];
        let grant = Access { agent_id: 1, agent: "ann".into(), hosts: vec![first.name.clone()], max_risk: Risk::Medium, minutes: 1 };
        let mut grants: Vec<_> = granted.then_some(grant).into_iter().collect();
        let mut current = config_of(Some(&first), &rules);
        let at_first = [&grants[..], &[]].map(|grants| without_a_press(Standing { config: &current, agents, grants }));
        for (kind, other_host, rule) in changes {
            let mut host = current.hosts.values().next().map(|host| &**host);
            rules.clone_from(&current.rules);
            match kind {
                0 => host = Some(&other_host),
                1 => host = None,
                2 => rules.push(rule),
                _ => drop(rules.pop()),
            }
            let next = config_of(host, &rules);
            let [before, after] = [&current, &next].map(|config| Standing { config, agents, grants: &grants });
            prop_assert_eq!(widenings(before, before), []);
            if widenings(before, after).is_empty() {
                prop_assert!(without_a_press(after).is_subset(&at_first[0]));
                let for_good = without_a_press(Standing { grants: &[], ..after });
                prop_assert!(for_good.is_subset(&at_first[1]));
                grants.retain(|_| next.hosts.contains_key(&first.name));
                current = next;
            }
        }
    }
}
