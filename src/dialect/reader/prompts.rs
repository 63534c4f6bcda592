//! The prompts that a console has shown, and the platforms that they point to.

use std::sync::Arc;

use super::facts::{EncodingLabel, Evidence};
use super::lexicon::Lexicon;
use super::{Reader, Settings};
use crate::dialect::{Candidate, Mode, Platform, Profile};

const MAX_KNOWN: usize = 16;
pub(super) const MAX_PROMPT: usize = 200;

/// A prompt that the device has been seen to wait at.
#[derive(Clone)]
pub(super) struct Known {
    /// As drawn, with any trailing space.
    pub text: String,
    /// Without its clock, counter or unsaved flag.
    pub key: String,
    pub platform: Platform,
}

impl Known {
    pub fn mode(&self) -> Mode {
        self.platform.candidates.first().and_then(|likeliest| likeliest.mode).unwrap_or(Mode::Other)
    }
}

#[derive(Default)]
pub(super) struct Prompts {
    /// The latest last.
    known: Vec<Known>,
    /// The text on each side of a number that was seen to change by itself.
    counter: Option<(String, String)>,
    /// The profiles whose signatures were printed, the latest last.
    hinted: Vec<Arc<Profile>>,
    /// The profiles whose signatures the running version command has printed.
    claimed: Vec<Arc<Profile>>,
    proven: Option<Arc<Profile>>,
    /// The current prompt came with an escape sequence, which output that imitates it will lack.
    pub styled: bool,
}

/// A prompt such as `#`, which ordinary output is full of.
pub(super) fn is_bare(prompt: &str) -> bool {
    prompt.trim().len() <= 1
}

/// Where a prompt that some profile claims ends, in a line that starts with one.
pub(super) fn prompt_end(lexicon: &Lexicon, line: &str) -> Option<usize> {
    let mut ends = line.match_indices(['#', '>', '$']).map(|(at, _)| at + 1).take(4);
    let is_prompt = |text: &str| !is_bare(text) && lexicon.claimed_prompts.matches(text);
    let end = ends.find(|&end| line.get(..end).is_some_and(is_prompt))?;
    Some(end + usize::from(line.get(end..).is_some_and(|rest| rest.starts_with(' '))))
}

/// The device's name in a prompt.
pub(super) fn stem(prompt: &str) -> &str {
    let in_name = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
    let after_user = prompt.split_once('@').map_or(prompt, |(_, host)| host);
    after_user.split(|c| !in_name(c)).find(|word| !word.is_empty()).unwrap_or_default()
}

/// Whether two prompts can be one device's: a mode may extend its name, or cut it short.
pub(super) fn related(one: &str, other: &str) -> bool {
    let (a, b) = (stem(one), stem(other));
    let same_name = a == b || !a.is_empty() && !b.is_empty() && (a.starts_with(b) || b.starts_with(a));
    same_name || changed_number(one, other).is_some()
}

/// The text around the one number in which two prompts differ.
fn changed_number<'a>(old: &'a str, new: &str) -> Option<(&'a str, &'a str)> {
    let digit = |c: char| c.is_ascii_digit();
    let (differs, _) = old.char_indices().zip(new.chars()).find(|((_, a), b)| a != b)?.0;
    let before = old.get(..differs)?.trim_end_matches(digit);
    let after = old.strip_prefix(before)?.trim_start_matches(digit);
    is_numbered(new, before, after).then_some((before, after)).filter(|_| is_numbered(old, before, after))
}

fn is_numbered(text: &str, before: &str, after: &str) -> bool {
    let number = text.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
    number.is_some_and(|number| !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit()))
}

impl Prompts {
    pub fn current(&self) -> Option<&Known> {
        self.known.last()
    }

    pub fn all(&self) -> impl Iterator<Item = &Known> {
        self.known.iter().rev()
    }

    pub fn key(&self, lexicon: &Lexicon, text: &str) -> String {
        let key = lexicon.volatile.iter().fold(text.trim().to_owned(), |key, part| part.remove(&key));
        match &self.counter {
            Some((before, after)) if is_numbered(&key, before, after) => format!("{before}{after}"),
            _ => key,
        }
    }

    pub fn find(&self, lexicon: &Lexicon, text: &str) -> Option<&Known> {
        if let Some(same) = self.all().find(|known| known.text.trim_end() == text.trim_end()) {
            return Some(same);
        }
        let last =
            text.trim_end().chars().last().filter(|_| text.len() <= MAX_PROMPT && !text.starts_with("  "))?;
        let mut alike = self.all().filter(|known| known.text.trim_end().ends_with(last)).peekable();
        alike.peek()?;
        let key = self.key(lexicon, text);
        alike.find(|known| known.key == key && known.text.starts_with(' ') == text.starts_with(' '))
    }

    /// The encoding of the likeliest platform, if more than its prompt speaks for it.
    pub fn encoding(&self) -> Option<EncodingLabel> {
        let platform = &self.current()?.platform;
        let likeliest = &platform.candidates.first()?.profile;
        let hinted = self.hinted.iter().any(|hinted| Arc::ptr_eq(hinted, likeliest));
        likeliest.console.encoding.filter(|_| platform.certain || hinted)
    }

    pub fn saw_signature(&mut self, profile: &Arc<Profile>, in_version_output: bool) {
        for list in
            [Some(&mut self.hinted), in_version_output.then_some(&mut self.claimed)].into_iter().flatten()
        {
            list.retain(|other| !Arc::ptr_eq(other, profile));
            list.push(profile.clone());
        }
    }

    /// Takes `text` as the device's prompt. `unprovoked` says that the last command cannot have changed it.
    pub fn learn(&mut self, lexicon: &Lexicon, settings: &Settings, text: &str, unprovoked: bool) {
        let mut key = self.key(lexicon, text);
        let last = self.known.last();
        let counted = last.filter(|_| unprovoked).and_then(|last| changed_number(&last.key, &key));
        if let Some((before, after)) = counted {
            self.counter = Some((before.to_owned(), after.to_owned()));
            key = format!("{before}{after}");
        } else if last.is_some_and(|last| last.key == key)
            && self.claimed.is_empty()
            && self.hinted.is_empty()
        {
            self.known.last_mut().into_iter().for_each(|last| text.clone_into(&mut last.text));
            return;
        } else if !self.same_device(&key) {
            self.proven = None;
        }
        let claimed = std::mem::take(&mut self.claimed);
        if let [only] =
            &claimed.iter().filter(|p| mode_on(lexicon, p, text).is_some()).collect::<Vec<_>>()[..]
        {
            self.proven = Some(Arc::clone(only));
        }
        let platform = self.platform_at(lexicon, settings, text);
        self.known.retain(|known| known.key != key);
        self.known.drain(..self.known.len().saturating_sub(MAX_KNOWN - 1));
        self.known.push(Known { text: text.to_owned(), key, platform });
    }

    fn same_device(&self, key: &str) -> bool {
        // In a view, VRP and Comware write `[name-view]`.
        let in_view = |view: &str, name: &str| view.starts_with('[') && stem(view).starts_with(stem(name));
        self.current().is_some_and(|last| {
            stem(&last.key) == stem(key) || in_view(key, &last.key) || in_view(&last.key, key)
        })
    }

    /// What a console at this prompt may be.
    pub fn platform_at(&self, lexicon: &Lexicon, settings: &Settings, text: &str) -> Platform {
        let only = |profile: &Arc<Profile>, mode, certain| Platform {
            candidates: vec![Candidate { profile: profile.clone(), mode: Some(mode) }],
            certain,
        };
        if let Some(named) = &settings.profile {
            return only(named, mode_on(lexicon, named, text).unwrap_or(Mode::Other), true);
        }
        let proven = self.proven.as_ref().filter(|_| self.same_device(&self.key(lexicon, text)));
        if let Some((profile, mode)) = proven.and_then(|p| Some((p, mode_on(lexicon, p, text)?))) {
            return only(profile, mode, true);
        }
        let hint =
            |profile: &Arc<Profile>| self.hinted.iter().position(|hinted| Arc::ptr_eq(hinted, profile));
        let mut candidates: Vec<Candidate> = Vec::new();
        let mut vouched = false;
        for shape in &lexicon.prompts {
            let counts = shape.evidence != Evidence::None || hint(&shape.profile).is_some();
            let listed = candidates.iter().any(|candidate| Arc::ptr_eq(&candidate.profile, &shape.profile));
            if counts && !listed && shape.pattern.matches(text.trim_end()) {
                if shape.evidence == Evidence::Proof {
                    return only(&shape.profile, shape.mode, true);
                }
                vouched |= shape.evidence != Evidence::None;
                candidates.push(Candidate { profile: shape.profile.clone(), mode: Some(shape.mode) });
            }
        }
        // Any output can imitate a signature, so one adds a candidate and never takes one away.
        if !vouched {
            let generic = settings.profiles.generic();
            let mode = mode_on(lexicon, generic, text).unwrap_or(Mode::Other);
            candidates.push(Candidate { profile: generic.clone(), mode: Some(mode) });
        }
        candidates.sort_by_key(|c| std::cmp::Reverse((hint(&c.profile), c.profile.console.common)));
        Platform { candidates, certain: false }
    }
}

pub(super) fn mode_on(lexicon: &Lexicon, profile: &Arc<Profile>, text: &str) -> Option<Mode> {
    let mut shapes = lexicon.prompts.iter().filter(|shape| Arc::ptr_eq(&shape.profile, profile));
    shapes.find(|shape| shape.pattern.matches(text.trim_end())).map(|shape| shape.mode)
}

/// What the platform's own commands are, at the current prompt.
impl Reader {
    fn candidates(&self) -> impl Iterator<Item = &Candidate> {
        self.prompts.current().into_iter().flat_map(|known| &known.platform.candidates)
    }

    pub(crate) fn mode(&self) -> Option<Mode> {
        self.prompts.current().map(Known::mode)
    }

    pub(crate) fn prompt(&self) -> Option<String> {
        self.prompts.current().map(|known| known.text.trim().to_owned())
    }

    /// The device's name, as the current prompt gives it.
    pub(crate) fn device_name(&self) -> String {
        self.prompts.current().map(|known| stem(&known.key).to_owned()).unwrap_or_default()
    }

    pub(crate) fn enable_command(&self) -> Option<String> {
        let mut unprivileged = self.candidates().filter(|candidate| candidate.mode == Some(Mode::User));
        unprivileged
            .find_map(|candidate| candidate.profile.console.enable.clone())
            .filter(|_| !self.is_away())
    }

    pub(crate) fn logout_command(&self) -> Option<String> {
        let profiles = self.candidates().take(1).map(|candidate| &candidate.profile);
        profiles.chain([self.settings.profiles.generic()]).find_map(|profile| profile.console.logout.clone())
    }

    /// The command that prints the exit status of `command`.
    pub(crate) fn exit_status_command(&self, command: &str) -> Option<String> {
        let has_status =
            |candidate: &&Candidate| matches!(candidate.mode, Some(Mode::Shell | Mode::Bootloader));
        let likeliest = self.candidates().next().filter(has_status)?;
        // A bare `#` may be a router's, and `show` is no shell's word.
        let doubtful =
            !self.candidates().all(|c| has_status(&c)) && command.trim_start().starts_with("show ");
        likeliest.profile.console.exit_status.clone().filter(|_| !doubtful)
    }

    pub(super) fn completes_words(&self) -> bool {
        self.candidates().any(|candidate| candidate.profile.console.completes_words)
    }
}
