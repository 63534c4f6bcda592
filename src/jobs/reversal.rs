//! The lines that turn one indented configuration back into another, on a device with no rollback.

use std::collections::HashSet;

use super::configs::settled;
use super::profile::found;
use crate::dialect::Profile;

/// A line, after the heads of the sections that it stands in.
pub(super) type Path<'a> = Vec<&'a str>;

/// Lines to enter in the section that `heads` lead to.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Visit {
    pub heads: Vec<String>,
    pub lines: Vec<String>,
}

pub(super) fn paths<'a>(profile: &Profile, text: &'a str) -> Vec<Path<'a>> {
    let mut open: Vec<(usize, &str)> = Vec::new();
    let lines = settled(profile, text).into_iter().map(|(_, line)| line);
    let settings = lines.filter(|line| found(&profile.jobs.change.restore.filler, line).is_none());
    let path = |line: &'a str| {
        let indent = line.len() - line.trim_start().len();
        open.retain(|(above, _)| *above < indent);
        open.push((indent, line.trim()));
        open.iter().map(|(_, line)| *line).collect()
    };
    settings.map(path).collect()
}

/// The visits that make `now` into `wanted`, leaving alone the lines in `foreign`.
pub(super) fn visits(
    profile: &Profile,
    now: &[Path],
    wanted: &[Path],
    foreign: &HashSet<Path>,
) -> Vec<Visit> {
    let facts = &profile.jobs.change.restore;
    let [has, wants] = [now, wanted].map(|paths| paths.iter().map(Vec::as_slice).collect::<HashSet<_>>());
    let goes = |path: &[&str]| {
        let permanent = matches!(path, [head] if found(&facts.permanent, head).is_some());
        !wants.contains(path) && !foreign.contains(path) && !permanent
    };
    let mut visits: Vec<Visit> = Vec::new();
    let mut add = |heads: &[&str], line: String| match visits.last_mut() {
        Some(last) if last.heads == heads => last.lines.push(line),
        _ => visits.push(Visit { heads: heads.iter().map(ToString::to_string).collect(), lines: vec![line] }),
    };
    // Backwards, as a later line may depend on an earlier one.
    for (line, heads) in now.iter().rev().filter(|path| goes(path)).filter_map(|path| path.split_last()) {
        if !(1..=heads.len()).any(|depth| goes(heads.split_at(depth).0)) {
            let negated = || format!("{}{}", facts.negation, found(&facts.bare, line).unwrap_or(line));
            add(heads, line.strip_prefix(&facts.negation).map_or_else(negated, String::from));
        }
    }
    let is_head: HashSet<_> = wanted.iter().filter_map(|path| Some(path.split_last()?.1)).collect();
    for path in wanted.iter().filter(|path| !has.contains(&path[..]) && !foreign.contains(*path)) {
        // A head is entered on the way to its lines.
        if let Some((line, heads)) = path.split_last().filter(|_| !is_head.contains(&path[..])) {
            add(heads, line.to_string());
        }
    }
    visits
}
