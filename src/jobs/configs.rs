//! Capturing a configuration, and comparing two.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use super::Setback;
use super::lane::{Done, Lane};
use super::profile::found;
use crate::dialect::Profile;
use crate::dialect::mask::Masker;
use crate::store::Outlasts;
use crate::store::audit::Entry;
use crate::store::configs as stored;
use crate::text::sha256;

const CONTEXT_LINES: usize = 3;
/// After this long a diff is still right, but may not be the shortest.
const DIFF_TIME: Duration = Duration::from_secs(1);

/// Reads the configuration, and stores it if it is whole and differs from the last. Gives its version too.
pub(super) async fn capture(lane: &Lane, profile: &Profile) -> Done<(u32, String)> {
    let unknown = || Setback::failed(format!("The profile {} cannot read a configuration.", profile.name));
    let facts = profile.jobs.config.as_ref().ok_or_else(unknown)?;
    let text = lane.read(&facts.command).await?;
    if facts.complete.find(&text).is_none() {
        return Err(Setback::failed("The configuration came incomplete, and was not stored."));
    }
    let (host, name, kept) = (lane.name().to_owned(), profile.name.clone(), text.clone());
    let digest = digest(profile, &text);
    let version = lane.at_gate(move |gate, _, id| {
        let latest = stored::latest(gate.store.db(), &host).map_err(crate::Refusal::from)?;
        let same = latest.as_ref().is_some_and(|(_, old)| *old == digest);
        let version = latest.map_or(0, |(version, _)| version) + u32::from(!same);
        let event = if version == 1 { "capture.first" } else { "capture.changed" };
        let entry =
            Entry { request_id: Some(id.into()), ..Entry::by_box(event).on(&host) }.with("version", version);
        let save = |db: &_| stored::save(db, &host, version, &name, &digest, &kept);
        gate.store.commit(Outlasts::Crash, (!same).then_some(&entry), save)?;
        Ok(version)
    });
    Ok((version.await?, text))
}

/// The lines that count, each with its place.
pub(super) fn settled<'a>(profile: &Profile, text: &'a str) -> Vec<(usize, &'a str)> {
    let volatile = profile.jobs.config.as_ref().map_or(&[][..], |config| &config.volatile);
    text.lines().enumerate().filter(|(_, line)| !line.is_empty() && found(volatile, line).is_none()).collect()
}

/// The same for two captures that differ only in clocks and counters.
pub(super) fn digest(profile: &Profile, text: &str) -> String {
    let lines: String = settled(profile, text).into_iter().flat_map(|(_, line)| [line, "\n"]).collect();
    sha256(lines.as_bytes())
}

/// A unified diff without clocks and counters. Lines are compared exactly and masked afterwards, each in
/// its own context, so a changed secret shows as a change.
pub(crate) fn diff(profile: &Profile, old: &str, new: &str, masker: Option<&Masker>) -> String {
    let shown = |text: &str| -> Vec<Option<String>> {
        let mut masker = masker.map(Masker::lines);
        let mask = |line| {
            masker.as_mut().map_or(Some(String::from(line)), |masker| masker.line(line).map(Into::into))
        };
        text.lines().map(mask).collect()
    };
    let sides = [old, new].map(|text| (settled(profile, text), shown(text)));
    let [a, b] = sides.each_ref().map(|(lines, _)| lines.iter().map(|(_, line)| *line).collect::<Vec<_>>());
    let changes =
        similar::capture_diff_slices_deadline(Algorithm::Patience, &a, &b, Some(Instant::now() + DIFF_TIME));
    let ([old, new], mut text) = (&sides, String::new());
    for hunk in similar::group_diff_ops(changes, CONTEXT_LINES) {
        let (mut body, mut counts) = (String::new(), [0, 0]);
        for (tag, from, to) in hunk.iter().map(|change| change.as_tag_tuple()) {
            counts = [counts[0] + from.len(), counts[1] + to.len()];
            let parts = if tag == DiffTag::Equal {
                [(' ', old, from), (' ', new, 0..0)]
            } else {
                [('-', old, from), ('+', new, to)]
            };
            for (sign, (lines, shown), range) in parts {
                let lines = lines.get(range).unwrap_or_default().iter();
                body.extend(
                    lines.filter_map(|(place, _)| Some(format!("{sign}{}\n", shown.get(*place)?.as_ref()?))),
                );
            }
        }
        let Some((_, from, to)) = hunk.first().map(|change| change.as_tag_tuple()) else { continue };
        let [from, to] =
            [old.0.get(from.start), new.0.get(to.start)].map(|line| line.map_or(0, |(place, _)| place + 1));
        text += &format!("@@ -{from},{} +{to},{} @@\n{body}", counts[0], counts[1]);
    }
    text
}
