//! Visiting many hosts at once, to read their facts and configurations.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::lane::{Done, Lane};
use super::{Facts, Report, Setback, configs};
use crate::clock::now_ms;
use crate::dialect::{Mode, Profile};
use crate::gate::Status;
use crate::store::Outlasts;
use crate::store::configs as stored;
use crate::text::timestamp;

const MOST_PROBES: usize = 6;

/// Commands that have been run, each with its masked output.
pub(super) type Answers = Vec<(String, String)>;

pub(super) async fn collect(lanes: &[Lane], with_facts: bool, report: &mut Report) -> Done {
    let mut visits: FuturesUnordered<_> = lanes.iter().map(|lane| visit(lane, with_facts)).collect();
    let (mut all, mut setbacks) = (Vec::new(), Vec::new());
    lanes.iter().take(1).for_each(|lane| lane.progress(0, lanes.len(), "hosts", None));
    while let Some((lane, facts, setback)) = visits.next().await {
        lane.ticket.add_line(&summary(&facts));
        all.push(facts);
        setbacks.extend(setback);
        lane.progress(all.len(), lanes.len(), "hosts", None);
    }
    all.sort_by(|a, b| a.host.cmp(&b.host));
    report.inventory = Some(all);
    let withdrawn = |setback: &Setback| matches!(setback.status, Status::Cancelled | Status::Denied);
    match setbacks.iter().find(|setback| withdrawn(setback)) {
        Some(setback) => Err(setback.clone()),
        None if setbacks.len() < lanes.len() => Ok(()),
        None => Err(Setback::failed("No host could be read: see each one's `error`.")),
    }
}

fn summary(facts: &Facts) -> String {
    let config = facts.config_version.map(|version| format!("configuration {version}"));
    let known = [&facts.error, &facts.platform, &facts.model, &facts.version, &config];
    let parts: Vec<_> = known.into_iter().flatten().chain(&facts.problems).map(String::as_str).collect();
    format!("{}: {}", facts.host, parts.join(", "))
}

async fn visit(lane: &Lane, with_facts: bool) -> (&Lane, Facts, Option<Setback>) {
    let mut facts = Facts { host: lane.name().into(), time: timestamp(now_ms()), ..Facts::default() };
    let setback = survey(lane, with_facts, &mut facts).await.err();
    facts.error = setback.as_ref().map(|setback| setback.next.clone());
    let kept = facts.clone();
    let noted = lane.at_gate(move |gate, _, id| {
        gate.release_host(id, &kept.host);
        let note = |db: &_| if with_facts { stored::save_facts(db, &kept) } else { Ok(()) };
        Ok(gate.store.commit(Outlasts::Crash, None, note)?)
    });
    facts.problems.extend(noted.await.err().map(|setback| setback.next));
    (lane, facts, setback)
}

async fn survey(lane: &Lane, with_facts: bool, facts: &mut Facts) -> Done {
    let (profile, answers) = identify(lane).await?;
    facts.platform = Some(profile.name.clone());
    let mut read_any = false;
    for read in profile.jobs.reads.iter().filter(|_| with_facts) {
        let output = match answers.iter().find(|(command, _)| *command == read.command) {
            Some((_, output)) => Ok(output.clone()),
            None => lane.read(&read.command).await.map(|output| lane.rack.mask(&output)),
        };
        match output {
            Ok(output) => {
                facts.learn(read, &output);
                read_any = true;
            }
            Err(setback) => facts.problems.push(put_up_with(lane, &read.command, setback)?),
        }
    }
    if let Some(config) = &profile.jobs.config {
        match configs::capture(lane, &profile).await {
            Ok((version, _)) => facts.config_version = Some(version),
            Err(setback) if !read_any => return Err(setback),
            Err(setback) => facts.problems.push(put_up_with(lane, &config.command, setback)?),
        }
    } else if !read_any {
        let what = if with_facts { "facts" } else { "configuration" };
        return Err(Setback::failed(format!("The profile {} gave no {what} here.", profile.name)));
    }
    Ok(())
}

/// One read that the device or a rule turns down costs only its own facts.
fn put_up_with(lane: &Lane, command: &str, setback: Setback) -> Done<String> {
    if lane.seen().mode == Some(Mode::Config) {
        return Err(configuring());
    }
    match setback.status {
        _ if lane.is_halted() => Err(setback),
        Status::Stale => {
            Ok(format!("`{command}` was not sent: it is not cleared as a read on this console."))
        }
        Status::Failed | Status::Denied => Ok(format!("`{command}`: {}", setback.next)),
        _ => Err(setback),
    }
}

fn configuring() -> Setback {
    Setback::new(Status::Blocked, "The console is in configuration mode. Leave it, then ask again.")
}

/// Asks the device what it is, unless that is beyond doubt.
pub(super) async fn identify(lane: &Lane) -> Done<(Arc<Profile>, Answers)> {
    let (mut tried, mut answers) = (Vec::new(), Answers::new());
    loop {
        let (seen, platform) = lane.host.console.look();
        if seen.mode == Some(Mode::Config) {
            return Err(configuring());
        }
        let profiles = || platform.candidates.iter().map(|candidate| &candidate.profile);
        let answered = |profile: &&Arc<Profile>| {
            let mut facts = Facts::default();
            for read in profile.jobs.reads.iter().take(1) {
                let own = answers.iter().filter(|(command, _)| *command == read.command);
                own.for_each(|(_, output)| facts.learn(read, output));
            }
            facts.version.is_some()
        };
        if let Some(profile) =
            profiles().next().filter(|_| platform.certain).or_else(|| profiles().find(answered))
        {
            return Ok((profile.clone(), answers));
        }
        let mut probes = profiles().filter_map(|profile| Some(profile.jobs.reads.first()?.command.clone()));
        let Some(probe) = probes.find(|probe| !tried.contains(probe)).filter(|_| tried.len() < MOST_PROBES)
        else {
            return Err(Setback::failed("The platform could not be worked out. Set the host's `profile`."));
        };
        match lane.read(&probe).await {
            Ok(output) => answers.push((probe.clone(), lane.rack.mask(&output))),
            Err(setback) => drop(put_up_with(lane, &probe, setback)?),
        }
        tried.push(probe);
    }
}
