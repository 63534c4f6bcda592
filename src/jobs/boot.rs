//! Restarting a device, and stopping it in its bootloader.

use std::task::Poll;
use std::time::Duration;

use tokio::time::Instant;

use super::lane::{Done, Lane};
use super::profile::{BootFacts, Cue, found};
use super::{Part, Setback, Task};
use crate::gate::Action;
use crate::text::quoted;

const LONGEST_BOOT: Duration = Duration::from_secs(300);
const LONGEST_SILENCE: Duration = Duration::from_secs(90);
/// A prompt counts once the line has been quiet for this long, so that the last key has had its effect.
const QUIET: Duration = Duration::from_millis(150);

pub(super) async fn catch(lane: &Lane) -> Done {
    let (step, Action::Task(Task::StopBoot { keys })) = lane.step_of(Part::Main)? else { return Ok(()) };
    let config = lane.rack.config();
    let facts: Vec<&BootFacts> = config.profiles.all().map(|profile| &profile.jobs.boot).collect();
    let mut waiting: Vec<&Cue> =
        facts.iter().flat_map(|it| &it.cues).filter(|cue| keys.contains(&cue.key)).collect();
    // Neither the disk nor the compiling of a pattern may eat into the window.
    for it in &facts {
        let patterns = it.prompts.iter().chain(&it.dangers).chain(&it.missed);
        patterns.chain(it.cues.iter().map(|cue| &cue.pattern)).for_each(|pattern| _ = pattern.regex());
    }
    let permit = lane.permit(step, None).await?;
    let from = restart(lane).await?;
    let started = Instant::now();
    let mut line = lane.rack.raw_line(&permit, from, started + LONGEST_SILENCE).await?;
    let (mut due, mut heard, mut current) = (Vec::<(Instant, &Cue)>::new(), started, String::new());
    let mut sent_any = false;
    loop {
        let at_prompt = facts.iter().any(|it| found(&it.prompts, current.trim()).is_some());
        let end = (heard + if at_prompt { QUIET } else { LONGEST_SILENCE }).min(started + LONGEST_BOOT);
        let next_key = due.iter().map(|(at, _)| *at).min().filter(|_| !at_prompt);
        let bytes = line.read(next_key.map_or(end, |at| at.min(end))).await?;
        let now = Instant::now();
        if !bytes.is_empty() {
            heard = now;
        } else if at_prompt {
            return Ok(());
        }
        let mut lines = line.show(&bytes);
        current = line.unfinished();
        lines.push(current.clone());
        let text = lines.join("\n");
        if let Some(warning) = facts.iter().find_map(|it| found(&it.dangers, &text)) {
            return Err(Setback::failed(format!(
                "The device warns {}: stopping its boot would erase its configuration, so nothing more was sent. A person must decide.",
                quoted(warning)
            )));
        }
        if now >= end && bytes.is_empty()
            || now >= started + LONGEST_BOOT
            || facts.iter().any(|it| found(&it.missed, &text).is_some())
        {
            return Err(Setback::failed(match (heard > started, sent_any) {
                (false, _) => {
                    "The device printed nothing after it was restarted. Check the relay, the cable and the baud rate."
                }
                (_, false) => {
                    "The boot showed no bootloader that a profile knows, and no key was sent. Add its cue to a profile's jobs.toml."
                }
                (_, true) => {
                    "The stop key was sent, but no bootloader's prompt came. Read the output: the bootloader may be locked."
                }
            }));
        }
        let cued = waiting.extract_if(.., |cue| cue.pattern.find(&text).is_some());
        due.extend(cued.map(|cue| (now + Duration::from_millis(cue.after_ms), cue)));
        if facts.iter().any(|it| found(&it.prompts, current.trim()).is_some()) {
            continue;
        }
        for (_, cue) in due.extract_if(.., |(at, _)| *at <= now).collect::<Vec<_>>() {
            line.press(&cue.key).await?;
            sent_any = true;
            due.extend(cue.every_ms.map(|ms| (Instant::now() + Duration::from_millis(ms), cue)));
        }
    }
}

/// Moves the relay, and returns the offset of the first byte after the cut.
async fn restart(lane: &Lane) -> Done<u64> {
    let permit = lane.permit(lane.step_of(Part::Enter)?.0, None).await?;
    let console = &lane.host.console;
    let (inputs, before, mut at_cut) = (console.inputs(), console.end(), None);
    let mut switching = std::pin::pin!(lane.perform(permit));
    // The relay counts an input as it cuts, and then waits out its time off.
    std::future::poll_fn(|context| {
        let poll: Poll<Done> = switching.as_mut().poll(context);
        if poll.is_pending() && console.inputs() != inputs {
            at_cut.get_or_insert(console.end());
        }
        poll
    })
    .await?;
    Ok(at_cut.unwrap_or(before))
}
