//! A change with a safety net: making it, keeping it, and undoing it.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::configs::{self, capture, digest};
use super::lane::{Done, Lane};
use super::profile::found;
use super::{ChangeReport, ChangeState, ChangeTerms, Part, Report, Setback, Task, inventory, plan, reversal};
use crate::clock::Deadline;
use crate::dialect::{Mode, Profile, State};
use crate::gate::{Action, Guard, Status};
use crate::store::Outlasts;
use crate::text::clip;

/// The box's own undo comes at least this long before the device's.
const TIMER_MARGIN: Duration = Duration::from_secs(30);
/// A longer diff is read with get_config.
const DIFF_BYTES: usize = 6 << 10;

pub(super) async fn apply(lane: &Lane, terms: &ChangeTerms, report: &mut Report) -> Done {
    let profile = lane.profile(&terms.profile)?;
    match inventory::identify(lane).await {
        Ok((found, _)) if found.name != profile.name => {
            return Err(differs(&format!("The device is {}, and not {}", found.name, profile.name)));
        }
        Err(setback) if setback.status != Status::Failed || terms.method.is_some() => return Err(setback),
        _ => {}
    }
    let before = configuration(lane, &profile).await?;
    let request = lane.ticket.request();
    let guard = terms.method.as_ref().map(|_| Guard {
        change: lane.id.clone(),
        by: request.by.clone(),
        risk: request.assessment.risk,
        host: lane.name().into(),
        wiring: lane.host.wiring(),
        profile: profile.name.clone(),
        steps: lane
            .steps
            .iter()
            .map(|(_, part, action)| (*part, action.clone()))
            .filter(is_for_later)
            .collect(),
        before: before.clone(),
        after: None,
        // Should the box stop before the change is whole, it is undone at once.
        due: Deadline::after(Duration::ZERO),
        report: ChangeReport { state: ChangeState::UndoDue, ..ChangeReport::default() },
    });
    if let Some(guard) = guard.clone() {
        lane.at_gate(move |gate, now, _| Ok(gate.keep_guard(now, guard, "change.begun")?)).await?;
    }
    let armed = Instant::now();
    if let Err(setback) = enter(lane, &profile, terms).await {
        // With nothing changed there is nothing to undo, unless the device may be left configuring.
        if !matches!(lane.seen().mode, None | Some(Mode::Config)) && setback.status != Status::Unknown {
            let host = lane.name().to_owned();
            lane.at_gate(move |gate, _, _| Ok(gate.drop_guard(&host, "change.not_made", None)?)).await?;
        }
        return Err(setback);
    }
    let change = report.change.insert(guard.as_ref().map(|guard| guard.report.clone()).unwrap_or_default());
    let after = match make(lane, &profile, change).await {
        Ok(after) => after,
        Err(setback) => return Err(give_up(lane, guard, setback, report).await),
    };
    change.diff = shown_diff(lane, &profile, &before, &after);
    let Some(mut guard) = guard else { return Ok(()) };
    let on_device = terms.timer_s.map_or(Duration::MAX, |timer| {
        Duration::from_secs(timer.into()).saturating_sub(armed.elapsed() + TIMER_MARGIN)
    });
    guard.due = Deadline::after(Duration::from_secs(terms.confirm_within_s.into()).min(on_device));
    guard.after = Some(after);
    guard.report = ChangeReport { state: ChangeState::AwaitingConfirmation, ..change.clone() };
    let applied = guard.report.clone();
    lane.at_gate(move |gate, now, _| Ok(gate.keep_guard(now, guard, "change.applied")?)).await?;
    *change = applied;
    Ok(())
}

fn is_for_later((part, _): &(Part, Action)) -> bool {
    part.undoes() || matches!(part, Part::Read | Part::Keep)
}

fn differs(why: &str) -> Setback {
    let next = "so the steps or their undo would differ from what was shown. Nothing was changed. Ask again.";
    Setback::new(Status::Stale, format!("{why}, {next}"))
}

/// Enters configuration mode. A device that turns out to lack the undo is remembered for the next plan.
async fn enter(lane: &Lane, profile: &Profile, terms: &ChangeTerms) -> Done {
    let methods = &profile.jobs.change.undo;
    let method = methods.iter().find(|method| Some(&method.name) == terms.method.as_ref());
    let entered = lane.play(Part::Enter).await;
    let Some(method) = method.filter(|method| method.enter.is_some()) else { return entered.map(drop) };
    let lacks = entered.as_ref().map_or_else(
        |setback| setback.device_error.is_some(),
        |output| found(&method.lacking, output).is_some(),
    );
    if !lacks {
        return entered.map(drop);
    }
    if lane.seen().mode == Some(Mode::Config) {
        lane.play(Part::Abort).await?;
    }
    let (host, name) = (lane.name().to_owned(), method.name.clone());
    let note = move |db: &_| plan::note_lacking(db, &host, name);
    lane.at_gate(move |gate, _, _| Ok(gate.store.commit(Outlasts::Crash, None, note)?)).await?;
    Err(differs(&format!("The device cannot arm its {}", method.name)))
}

/// Sends the lines and the checks, and returns the configuration that they leave.
async fn make(lane: &Lane, profile: &Profile, change: &mut ChangeReport) -> Done<String> {
    let lines: Vec<_> = lane.steps_of(Part::Line).collect();
    for (done, (step, action)) in lines.iter().enumerate() {
        lane.progress(done, lines.len(), "lines", None);
        if let Err(setback) = lane.send(*step, None).await {
            change.failed_line = Some(done + 1);
            let (line, total) = (lane.rack.mask(&action.to_string()), lines.len());
            let place = format!("Stopped at line {} of {total}, `{}`", done + 1, clip(&line, 200));
            let next = format!("{place}; no later line was sent. {}", setback.next);
            return Err(Setback { next, ..setback });
        }
    }
    lane.play(Part::Commit).await?;
    if lane.seen().mode == Some(Mode::Config) {
        lane.play(Part::Leave).await?;
    }
    change.verified = true;
    for (step, _) in lane.steps_of(Part::Verify) {
        change.verified &= match lane.send(step, None).await {
            Ok(output) => found(&profile.jobs.change.failures, &output).is_none(),
            Err(Setback { device_error: Some(_), .. }) => false,
            Err(setback) => {
                change.verified = false;
                return Err(setback);
            }
        };
    }
    configuration(lane, profile).await
}

/// Empty on a platform whose configuration cannot be read, which then has no undo either.
async fn configuration(lane: &Lane, profile: &Profile) -> Done<String> {
    match profile.jobs.config {
        Some(_) => Ok(capture(lane, profile).await?.1),
        None => Ok(String::new()),
    }
}

/// Undoes a change that stopped part-way. If that cannot be done here, the gate starts it afresh.
async fn give_up(lane: &Lane, guard: Option<Guard>, setback: Setback, report: &mut Report) -> Setback {
    let outcome = match guard.zip(report.change.clone()) {
        Some((guard, change)) => match undo(lane, Guard { report: change, ..guard }, report).await {
            Ok(()) => "The change was undone, and the configuration matches the earlier capture.".into(),
            Err(setback) if report.change.as_ref().is_some_and(|it| it.state == ChangeState::Undone) => {
                setback.next
            }
            Err(_) => "The box undoes the change as soon as it can: `change.state` tells when it has.".into(),
        },
        None => {
            let _ = to_prompt(lane).await;
            "This platform has no undo, so what was sent stands.".into()
        }
    };
    Setback { status: setback.status.part_way(), next: format!("{} {outcome}", setback.next), ..setback }
}

fn shown_diff(lane: &Lane, profile: &Profile, old: &str, new: &str) -> String {
    let diff = configs::diff(profile, old, new, Some(&lane.rack.masker(&lane.host.config)));
    if diff.len() <= DIFF_BYTES {
        return diff;
    }
    format!("{}\n(cut here: the stored configurations have the rest)\n", clip(&diff, DIFF_BYTES))
}

pub(super) async fn confirm(lane: &Lane, mut guard: Guard, report: &mut Report) -> Done {
    let profile = lane.profile(&guard.profile)?;
    if lane.steps_of(Part::Keep).next().is_some() {
        lane.play(Part::Keep).await?;
        let now = digest(&profile, &capture(lane, &profile).await?.1);
        if now == digest(&profile, &guard.before) && !guard.report.diff.is_empty() {
            (guard.report.state, guard.report.config_matches) = (ChangeState::Undone, Some(true));
            conclude(lane, guard, "change.undone", report).await?;
            return Err(Setback::failed("The device had undone the change already. Apply it again."));
        }
    }
    guard.report.state = ChangeState::Confirmed;
    conclude(lane, guard, "change.confirmed", report).await
}

async fn conclude(lane: &Lane, guard: Guard, event: &'static str, report: &mut Report) -> Done {
    let outcome = guard.report.clone();
    lane.at_gate(move |gate, _, _| Ok(gate.drop_guard(&guard.host, event, Some(guard.report))?)).await?;
    report.change = Some(outcome);
    Ok(())
}

/// Declines what the console asks, and leaves configuration mode.
async fn to_prompt(lane: &Lane) -> Done {
    let key = match lane.seen().state {
        State::Question | State::Secret => Some("Ctrl+C"),
        State::Pager => Some("q"),
        _ => None,
    };
    if let Some(key) = key {
        lane.send(lane.step_of(Part::Decline)?.0, Some(Action::keys(&[key.into()])?)).await?;
    }
    if lane.seen().mode == Some(Mode::Config) {
        lane.play(Part::Abort).await?;
    }
    Ok(())
}

/// Safe to run again after a crash at any point: it starts from the configuration as it is.
pub(super) async fn undo(lane: &Lane, mut guard: Guard, report: &mut Report) -> Done {
    let profile = &*lane.profile(&guard.profile)?;
    let look = async || {
        to_prompt(lane).await?;
        Ok::<_, Setback>(capture(lane, profile).await?.1)
    };
    // After a restart, only the first try shows what mode the console is in.
    let mut now = match look().await {
        Err(setback) if setback.status == Status::Stale => look().await?,
        now => now?,
    };
    let matches = |text: &str| digest(profile, text) == digest(profile, &guard.before);
    if guard.after.is_none() {
        guard.report.diff = shown_diff(lane, profile, &guard.before, &now);
    }
    match lane.step_of(Part::Undo)? {
        _ if matches(&now) => bear(lane.play(Part::Disarm).await)?,
        (step, Action::Task(Task::Restore)) => now = put_back(lane, profile, step, &guard, now).await?,
        // It would take back someone else's work, and leave this change.
        _ if profile.jobs.change.undoes_last_commit
            && guard.after.as_ref().is_some_and(|after| digest(profile, after) != digest(profile, &now)) => {}
        _ => {
            bear(lane.play(Part::Undo).await)?;
            now = look().await?;
        }
    }
    let remaining = (!matches(&now)).then(|| shown_diff(lane, profile, &guard.before, &now));
    let whole = remaining.is_none();
    guard.report = ChangeReport {
        state: ChangeState::Undone,
        config_matches: Some(whole),
        remaining_diff: remaining,
        ..guard.report
    };
    conclude(lane, guard, if whole { "change.undone" } else { "change.undo_incomplete" }, report).await?;
    let differs = "The undo has ended, but the configuration differs from the earlier capture: see `change.remaining_diff`.";
    if whole { Ok(()) } else { Err(Setback::failed(differs)) }
}

/// A line of an undo that the device rejects does not stop it. The last capture says what came of it.
fn bear<T>(sent: Done<T>) -> Done {
    sent.map(drop).or_else(|setback| if setback.device_error.is_some() { Ok(()) } else { Err(setback) })
}

async fn put_back(lane: &Lane, profile: &Profile, step: usize, guard: &Guard, first: String) -> Done<String> {
    let send = async |line: &String| lane.send(step, Some(Action::command(line.clone(), None)?)).await;
    let wanted = reversal::paths(profile, &guard.before);
    // What someone else has changed since is theirs.
    let [applied, found] = [guard.after.as_ref().unwrap_or(&first), &first]
        .map(|text| reversal::paths(profile, text).into_iter().collect::<HashSet<_>>());
    let foreign = applied.symmetric_difference(&found).cloned().collect();
    let mut now = first.clone();
    // Removing one line can take others with it, which the second pass puts back.
    for _ in 0..2 {
        let visits = reversal::visits(profile, &reversal::paths(profile, &now), &wanted, &foreign);
        if visits.is_empty() {
            break;
        }
        for visit in visits {
            for line in &visit.lines {
                if lane.seen().mode != Some(Mode::Config) {
                    for line in profile.jobs.change.enter.iter().chain(&visit.heads) {
                        send(line).await?;
                    }
                }
                let section = lane.seen().identity;
                let sent = send(line).await;
                // A question is declined like any other, and must not keep the later lines from their turn.
                if !matches!(lane.seen().state, State::Question | State::Secret) {
                    bear(sent)?;
                }
                // A line that opened a section would take the next one into it.
                if lane.seen().identity != section {
                    to_prompt(lane).await?;
                }
            }
            to_prompt(lane).await?;
        }
        now = capture(lane, profile).await?.1;
    }
    Ok(now)
}
