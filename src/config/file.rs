//! The whole file, and the checks that span its tables.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Deserialize;

use super::host::{HostCheck, HostTable};
use super::source::{Problem, Source};
use super::{
    Address, Approval, Config, DEFAULT_STATE_DIR, Endpoint, GateConfig, GpioConfig, Listen, Panel,
    Recordings, Rule, Wiring, selects,
};
use crate::dialect::Profiles;
use crate::text::quoted;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct File {
    state_dir: Option<String>,
    listen: Listen,
    panel: Panel,
    gpio: GpioConfig,
    gate: GateConfig,
    recordings: Recordings,
    hosts: BTreeMap<String, HostTable>,
    rules: Vec<Rule>,
    schedule: Option<super::Schedule>,
    watch: Vec<super::Watch>,
    webhooks: Vec<super::Webhook>,
}

pub(super) fn parse(source: &Source) -> Result<Config, Problem> {
    let mut file: File = source.deserialize()?;
    let profiles = Profiles::load(Some(&source.resolve("profiles"))).map_err(|error| Problem {
        file: error.file,
        line: None,
        message: error.problem,
    })?;
    let usual_approval = file.gate.approval.unwrap_or(if file.panel.button.is_some() {
        Approval::Button
    } else {
        Approval::Any
    });
    let mut hosts = BTreeMap::new();
    for (name, table) in file.hosts {
        let check = HostCheck { source, name: &name, profiles: &profiles, usual_approval };
        let host = Arc::new(check.run(table)?);
        hosts.insert(name, host);
    }
    let cas = file.webhooks.iter_mut().map(|webhook| &mut webhook.ca);
    for path in [&mut file.listen.certificate, &mut file.listen.key].into_iter().chain(cas).flatten() {
        *path = source.resolve(&path.to_string_lossy());
    }
    let mut config = Config {
        path: source.path.clone(),
        state_dir: source.resolve(file.state_dir.as_deref().unwrap_or(DEFAULT_STATE_DIR)),
        listen: file.listen,
        panel: file.panel,
        gpio: file.gpio,
        gate: file.gate,
        recordings: file.recordings,
        hosts,
        rules: file.rules,
        schedule: file.schedule,
        watch: file.watch,
        webhooks: file.webhooks,
        profiles: Arc::new(profiles),
        warnings: Vec::new(),
    };
    for check in [super::jobs::check, listeners, numbers, consoles, lines, rules] {
        check(&config, source)?;
    }
    config.warnings = warnings(&config, source);
    Ok(config)
}

fn listeners(config: &Config, source: &Source) -> Result<(), Problem> {
    let listen = &config.listen;
    if listen.http.is_some_and(|address| !address.ip().is_loopback()) {
        let message = "`http` has no TLS, so it takes only a loopback address such as 127.0.0.1. Use `https` for the LAN.";
        return Err(source.at(&["listen", "http"], message));
    }
    let is_bare =
        |name: &&String| Address::parse(name, None).is_err() && Address::parse(name, Some(1)).is_ok();
    if let Some(name) = listen.names.iter().find(|name| !is_bare(name)) {
        let message = format!(
            "{} is not a name or an address. Write it like `oob1.example.net`, with no scheme or port.",
            quoted(name)
        );
        return Err(source.at(&["listen", "names"], message));
    }
    if listen.certificate.is_some() != listen.key.is_some() {
        return Err(source.at(&["listen"], "`certificate` and `key` go together. Give both, or neither."));
    }
    Ok(())
}

fn numbers(config: &Config, source: &Source) -> Result<(), Problem> {
    let numbers = [
        ("gate", "request_expiry_s", config.gate.request_expiry_s),
        ("gate", "terminal_idle_s", config.gate.terminal_idle_s),
        ("recordings", "quota_mib", config.recordings.quota_mib),
    ];
    match numbers.into_iter().find(|(_, _, value)| *value == 0) {
        Some((table, key, _)) => {
            Err(source.at(&[table, key], format!("`{key}` cannot be 0. Use 1 or more.")))
        }
        None => Ok(()),
    }
}

/// One port under two names would be under two policies.
fn consoles(config: &Config, source: &Source) -> Result<(), Problem> {
    let (mut names, mut ports) = (HashMap::new(), HashMap::new());
    for (name, host) in &config.hosts {
        if let Some(other) = names.insert(name.to_lowercase(), name) {
            let message = format!("hosts `{other}` and `{name}` differ only in letter case. Rename one.");
            return Err(source.at(&["hosts", name], message));
        }
        let port = match &host.endpoint {
            Endpoint::Serial(serial) => Some(serial.real_path().display().to_string()),
            Endpoint::Rfc2217(_) => Some(host.endpoint.place()),
            _ => None,
        };
        if let Some(other) = port.and_then(|port| ports.insert(port, name)) {
            let message = format!("hosts `{other}` and `{name}` use the same port. Give each its own.");
            return Err(source.at(&["hosts", name, "serial"], message));
        }
        if config.gpio.simulated && host.endpoint.is_real() {
            let message = format!(
                "a simulated button cannot guard the real device `{name}`. Remove `simulated`, or that host."
            );
            return Err(source.at(&["gpio", "simulated"], message));
        }
    }
    Ok(())
}

fn lines(config: &Config, source: &Source) -> Result<(), Problem> {
    let panel = &config.panel;
    let mut uses = vec![
        (vec!["panel", "button"], panel.button),
        (vec!["panel", "deny_button"], panel.deny_button),
        (vec!["panel", "led"], panel.led),
    ];
    for (name, host) in &config.hosts {
        let power = host.power.iter().flat_map(|relay| relay.gpio.iter());
        uses.extend(power.map(|line| (vec!["hosts", name, "power"], Some(line))));
        uses.push((vec!["hosts", name, "reset"], host.reset.map(|relay| relay.gpio)));
    }
    if panel.display.is_some() {
        uses.splice(..0, [2, 3].map(|i2c_line| (vec!["panel", "display"], Some(i2c_line))));
    }
    let mut taken = HashMap::new();
    for (keys, line) in uses {
        let Some(line) = line else { continue };
        if let Some(other) = taken.insert(line, keys.join(".")) {
            return Err(
                source.at(&keys, format!("GPIO line {line} is already used by `{other}`. Pick another."))
            );
        }
    }
    Ok(())
}

/// A rule that can never match is a mistake, and a dangerous one if it was meant to deny.
fn rules(config: &Config, source: &Source) -> Result<(), Problem> {
    for (index, rule) in config.rules.iter().enumerate() {
        let at = |key, message: String| Err(source.at(&["rules", &index.to_string(), key], message));
        if rule.risks().is_empty() {
            return at(
                "min_risk",
                "`min_risk` is above `max_risk`, so this rule matches nothing. Correct one.".into(),
            );
        }
        let lists = [
            ("agents", Some(&rule.agents)),
            ("hosts", Some(&rule.hosts)),
            ("commands", rule.commands.as_ref()),
        ];
        if let Some((key, _)) = lists.into_iter().find(|(_, list)| list.is_some_and(Vec::is_empty)) {
            return at(key, format!("`{key}` is empty, so this rule matches nothing. Use [\"*\"] for all."));
        }
    }
    Ok(())
}

fn warnings(config: &Config, source: &Source) -> Vec<Problem> {
    let mut warnings = Vec::new();
    for (name, host) in config.hosts.iter().filter(|_| config.panel.button.is_none()) {
        if host.approval != Approval::Any || host.protected {
            let message = format!("`{name}` needs the button, and [panel] names none. Nobody can press it.");
            warnings.push(source.at(&["hosts", name], message));
        }
    }
    for (name, host) in &config.hosts {
        if matches!(host.endpoint, Endpoint::Ssh(_)) && host.user.is_none() && host.agent_user.is_none() {
            let message = format!("`{name}` has no `user`, so the box cannot log in to it. Add one.");
            warnings.push(source.at(&["hosts", name], message));
        }
        if host.power.is_some_and(|relay| relay.wiring == Wiring::NormallyOpen) {
            let message = format!(
                "`{name}` loses power whenever the box restarts. Move its load to the normally closed contact."
            );
            warnings.push(source.at(&["hosts", name, "power"], message));
        }
    }
    let rules = config.rules.iter().enumerate().map(|(index, rule)| (format!("rules.{index}"), &rule.hosts));
    let watches =
        config.watch.iter().enumerate().map(|(index, watch)| (format!("watch.{index}"), &watch.hosts));
    let schedule = config.schedule.iter().map(|schedule| ("schedule".to_owned(), &schedule.hosts));
    for (table, selectors) in rules.chain(watches).chain(schedule) {
        for selector in selectors.iter().filter(|selector| *selector != "*") {
            if !config.hosts.values().any(|host| selects(std::slice::from_ref(selector), host)) {
                let keys: Vec<_> = table.split('.').chain(["hosts"]).collect();
                warnings
                    .push(source.at(&keys, format!("{} matches no host. Is it misspelt?", quoted(selector))));
            }
        }
    }
    warnings
}
