//! Turning what a caller asks for into the steps that an approver is shown.

use std::sync::Arc;

use rusqlite::Connection;
use serde_json::{Value, json};

use super::profile::found;
use super::{ChangeTerms, Job, Part, Protocol, Report, Task, Work};
use crate::clock::now_ms;
use crate::config::{Endpoint, FlowControl};
use crate::dialect::risk::{self, Assessment, Risk};
use crate::dialect::{Profile, Profiles, State};
use crate::gate::{Action, Guard, PowerAction};
use crate::host::Host;
use crate::limits::{self, at_most};
use crate::store::files;
use crate::text::{quoted, word};
use crate::{Code, Result, store};

const DEFAULT_CONFIRM_S: u32 = 300;
const LONGEST_CONFIRM_S: u32 = 3600;
const LACK_REMEMBERED_MS: i64 = 7 * 86_400_000;

pub(crate) struct Plan {
    pub job: Job,
    pub steps: Vec<(String, Action)>,
    /// What the caller asked. A retry asks the same, though the box may have learned more by then.
    pub asked: Value,
}

impl Plan {
    fn new(work: Work, title: String, risk: Risk, why: impl Into<String>, asked: Value) -> Self {
        let caution = Assessment { risk, why: why.into() };
        Self {
            job: Job { work, parts: Vec::new(), title, caution, report: Report::default() },
            steps: Vec::new(),
            asked,
        }
    }

    fn add(&mut self, host: &str, part: Part, action: Action) {
        self.job.parts.push(part);
        self.steps.push((host.into(), action));
    }
}

fn likeliest(host: &Host, profiles: &Profiles) -> (Arc<Profile>, bool) {
    let (_, platform) = host.console.look();
    let profile = platform.candidates.first().map_or(profiles.generic(), |candidate| &candidate.profile);
    (profile.clone(), platform.certain)
}

fn reading(host: &Host, profiles: &Profiles, with_facts: bool) -> Action {
    let (profile, certain) = likeliest(host, profiles);
    let mut commands: Vec<_> = if certain {
        let reads = profile.jobs.reads.iter().filter(|_| with_facts).map(|read| &read.command);
        reads.chain(profile.jobs.config.iter().map(|config| &config.command)).cloned().collect()
    } else {
        profiles.all().filter_map(|profile| Some(profile.jobs.reads.first()?.command.clone())).collect()
    };
    if !certain {
        commands.sort();
        commands.dedup();
    }
    Action::Task(Task::Read { commands, probes: !certain })
}

pub(crate) fn survey(hosts: &[Arc<Host>], profiles: &Profiles, with_facts: bool) -> Plan {
    let names: Vec<_> = hosts.iter().map(|host| &host.config.name).collect();
    let (work, title) = match with_facts {
        true => (Work::Inventory, "collect facts and configuration"),
        false => (Work::Backup, "capture the configuration"),
    };
    let mut plan = Plan::new(work, title.into(), Risk::Low, "only reads", json!([title, names]));
    hosts
        .iter()
        .for_each(|host| plan.add(&host.config.name, Part::Read, reading(host, profiles, with_facts)));
    plan
}

/// The ways to undo that `host` has turned down lately, each with when. It may have been set up for one since.
pub(crate) fn lacking(db: &Connection, host: &str) -> rusqlite::Result<Vec<(String, i64)>> {
    let mut all: Vec<(String, i64)> =
        store::setting(db, &format!("undo_lacking:{host}"))?.unwrap_or_default();
    all.retain(|(_, at_ms)| (0..LACK_REMEMBERED_MS).contains(&(now_ms() - at_ms)));
    Ok(all)
}

pub(super) fn note_lacking(db: &Connection, host: &str, method: String) -> rusqlite::Result<()> {
    let all = [lacking(db, host)?, vec![(method, now_ms())]].concat();
    store::set(db, &format!("undo_lacking:{host}"), &all)
}

pub(crate) fn change(
    host: &Host,
    profiles: &Profiles,
    [lines, verify]: [&[String]; 2],
    within_s: Option<u32>,
    lacking: &[(String, i64)],
) -> Result<Plan> {
    let (name, (profile, _)) = (&host.config.name, likeliest(host, profiles));
    let (facts, asked) = (&profile.jobs.change, json!(["change", name, lines, verify, within_s]));
    let within_s = within_s.unwrap_or(DEFAULT_CONFIRM_S);
    if !(1..=LONGEST_CONFIRM_S).contains(&within_s) {
        let problem = format!("A change cannot wait {within_s} s to be confirmed.");
        return Code::BadArgument.refuse(problem, format!("Give 1 to {LONGEST_CONFIRM_S}."));
    }
    at_most("The change", lines.len() + verify.len(), limits::BATCH_STEPS, "lines")?;
    let mut lines: Vec<_> = lines.iter().map(|line| line.trim()).filter(|line| !line.is_empty()).collect();
    let is_framing = |line: &&str| found(&facts.framing, line).is_some();
    lines.pop_if(|line| is_framing(line));
    lines.drain(..usize::from(lines.first().is_some_and(is_framing)));
    if lines.is_empty() {
        return Code::BadArgument
            .refuse("The change has no lines.", "Give the configuration lines, one each.");
    }
    let (_, platform) = host.console.look();
    for line in lines.iter().copied().chain(verify.iter().map(String::as_str)) {
        if risk::spellings(&platform, line).iter().any(|spelling| found(&facts.saves, spelling).is_some()) {
            return Code::BadArgument.refuse(
                format!("{} would make the change last, which its undo could not take back.", quoted(line)),
                "Leave it out. Confirm the change, then save with a command of its own.",
            );
        }
    }
    let method = facts.undo.iter().find(|method| !lacking.iter().any(|(name, _)| *name == method.name));
    let method = method.filter(|_| profile.jobs.config.is_some());
    let arming = method.into_iter().flat_map(|method| method.enter.iter().chain(&method.commit).flatten());
    let has_timer = { arming }.any(|line| line.contains("{minutes}") || line.contains("{hh:mm:ss}"));
    // The device's timer starts first, and must outlast the typing, the checks and a slow capture.
    let minutes = within_s.div_ceil(60) + 3 + (lines.len() / 30 + verify.len() / 2) as u32;
    let (risk, why) = match method {
        None => (Risk::High, "NO UNDO is known for this device: what is sent stands".to_owned()),
        Some(method) => (
            if method.reboots { Risk::High } else { Risk::Medium },
            format!(
                "undone unless confirmed within {within_s} s, {}: {}",
                if method.reboots { "which REBOOTS the device" } else { "with no reboot" },
                method.says
            ),
        ),
    };
    let terms = ChangeTerms {
        profile: profile.name.clone(),
        method: method.map(|method| method.name.clone()),
        confirm_within_s: within_s,
        timer_s: has_timer.then_some(minutes * 60),
    };
    let title = format!("change {} line{}", lines.len(), if lines.len() == 1 { "" } else { "s" });
    let mut plan = Plan::new(Work::Change(terms), title, risk, why, asked);
    let (timer, label) = (format!("{:02}:{:02}:00", minutes / 60, minutes % 60), crate::text::new_id('c')?);
    let filled = |lines: &[String]| -> Vec<String> {
        let fill = |line: &String| {
            line.replace("{minutes}", &minutes.to_string())
                .replace("{hh:mm:ss}", &timer)
                .replace("{name}", &label)
        };
        lines.iter().map(fill).collect()
    };
    let or_usual = |own: Option<&Vec<String>>, usual| filled(own.unwrap_or(usual));
    plan.add(name, Part::Read, reading(host, profiles, false));
    for (part, lines) in [
        (Part::Enter, or_usual(method.and_then(|method| method.enter.as_ref()), &facts.enter)),
        (Part::Line, lines.into_iter().map(String::from).collect()),
        (Part::Commit, or_usual(method.and_then(|method| method.commit.as_ref()), &facts.commit)),
        (Part::Leave, filled(&facts.leave)),
        (Part::Verify, verify.to_vec()),
        (Part::Keep, method.map(|method| filled(&method.keep)).unwrap_or_default()),
        (Part::Abort, or_usual(method.and_then(|method| method.abort.as_ref()), &facts.leave)),
        (Part::Undo, method.map(|method| filled(&method.undo)).unwrap_or_default()),
        (Part::Disarm, method.map(|method| filled(&method.disarm)).unwrap_or_default()),
    ] {
        if part == Part::Abort {
            plan.add(name, Part::Decline, Action::Task(Task::Decline));
        }
        for line in lines {
            plan.add(name, part, Action::command(line, None)?);
        }
    }
    if method.is_some_and(|method| method.undo.is_empty()) {
        plan.add(name, Part::Undo, Action::Task(Task::Restore));
    }
    Ok(plan)
}

pub(crate) fn confirm(guard: &Guard) -> Plan {
    let (change, title) = (guard.change.clone(), format!("keep change {}", guard.change));
    let why =
        if guard.report.verified { "keeps a change" } else { "keeps a change whose checks did NOT all pass" };
    let mut plan = Plan::new(Work::Confirm { change }, title.clone(), guard.risk, why, title.into());
    if guard.steps.iter().any(|(part, _)| *part == Part::Keep) {
        let wanted = guard.steps.iter().filter(|(part, _)| !part.undoes());
        wanted.for_each(|(part, action)| plan.add(&guard.host, *part, action.clone()));
    }
    plan.add(&guard.host, Part::Main, Action::Task(Task::Keep));
    plan
}

pub(crate) fn undo(guard: &Guard) -> Plan {
    let (work, title) =
        (Work::Undo { change: guard.change.clone() }, format!("undo change {}", guard.change));
    let mut plan = Plan::new(work, title.clone(), guard.risk, "the change was not confirmed", title.into());
    let wanted = guard.steps.iter().filter(|(part, _)| *part != Part::Keep);
    wanted.for_each(|(part, action)| plan.add(&guard.host, *part, action.clone()));
    plan
}

/// A power cycle also starts a device that is off or hung, so it goes before the reset line.
pub(crate) fn catch_boot(host: &Host, profiles: &Profiles) -> Plan {
    let (name, config) = (&host.config.name, &host.config);
    let action = if config.power.is_none() && config.reset.is_some() {
        PowerAction::Reset
    } else {
        PowerAction::Cycle
    };
    let mut keys = Vec::new();
    for cue in profiles.all().flat_map(|profile| &profile.jobs.boot.cues) {
        keys.extend((!keys.contains(&cue.key)).then(|| cue.key.clone()));
    }
    let why = "restarts the device, and leaves it in its bootloader";
    let mut plan =
        Plan::new(Work::CatchBoot, "catch the bootloader".into(), Risk::High, why, json!(["boot", name]));
    plan.add(name, Part::Enter, Action::Power { action });
    plan.add(name, Part::Main, Action::Task(Task::StopBoot { keys }));
    plan
}

pub(crate) fn send_file(
    host: &Host,
    profiles: &Profiles,
    file: files::Opened,
    protocol: Protocol,
    command: Option<String>,
) -> Result<Plan> {
    let (name, files::Opened { name: file, bytes, sha256, .. }) = (&host.config.name, file);
    if matches!(&host.config.endpoint, Endpoint::Serial(line) if line.data_bits < 8 || line.flow_control == FlowControl::Software)
    {
        return Code::Conflict.refuse(
            format!("The line to {name} cannot carry every byte."),
            "A transfer needs 8 data bits and no software flow control.",
        );
    }
    let (asked, title) =
        (json!(["file", name, file, protocol, command]), format!("send {file} by {}", word(&protocol)));
    let at_prompt = host.console.look().0.state == State::Prompt;
    let usual = || likeliest(host, profiles).0.jobs.receive.get(&protocol).filter(|_| at_prompt).cloned();
    let task = Task::Transfer { file, bytes, sha256, protocol };
    let mut plan = Plan::new(Work::SendFile, title, Risk::High, task.assess().why, asked);
    if let Some(command) = command.or_else(usual) {
        // A receiver does not come back to a prompt, so its first output ends the command.
        plan.add(name, Part::Enter, Action::command(command, Some(".".into()))?);
    }
    plan.add(name, Part::Main, Action::Task(task));
    Ok(plan)
}
