//! The patterns of every profile that a console may follow, compiled once and shared between hosts.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use regex::bytes::{Regex, RegexBuilder};

use super::Settings;
use super::facts::{ConsoleFacts, Evidence, Pattern};
use crate::dialect::{Mode, Profile};

/// Any of several patterns, compiled on first use.
pub(super) struct AnyOf {
    source: String,
    compiled: OnceLock<Option<Regex>>,
}

impl AnyOf {
    fn new<'a>(patterns: impl IntoIterator<Item = &'a Pattern>, before: &str, after: &str) -> Self {
        let each: Vec<_> = patterns.into_iter().map(|pattern| format!("(?:{})", pattern.0)).collect();
        let source =
            if each.is_empty() { String::new() } else { format!("{before}(?:{}){after}", each.join("|")) };
        Self { source, compiled: OnceLock::new() }
    }

    fn regex(&self) -> Option<&Regex> {
        let compile = || {
            let built = RegexBuilder::new(&self.source).unicode(false).build();
            built.inspect_err(|error| tracing::error!(%error, "a profile's patterns cannot be used")).ok()
        };
        self.compiled.get_or_init(|| (!self.source.is_empty()).then(compile).flatten()).as_ref()
    }

    pub fn matches(&self, text: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text.as_bytes()))
    }

    /// The first match, which `text` can be sliced by.
    pub fn find(&self, text: &str) -> Option<Range<usize>> {
        let found = self.regex()?.find(text.as_bytes())?.range();
        text.get(found.clone()).map(|_| found)
    }

    pub fn remove(&self, text: &str) -> String {
        let bytes = text.as_bytes();
        let left =
            self.regex().map_or(Cow::Borrowed(bytes), |regex| regex.replace_all(bytes, &b"${1}${2}"[..]));
        String::from_utf8_lossy(&left).into_owned()
    }
}

/// A line that asks for input, with nothing typed after it or with something.
pub(super) struct Asking {
    pub bare: AnyOf,
    pub anywhere: AnyOf,
}

pub(super) struct PromptShape {
    pub profile: Arc<Profile>,
    pub pattern: AnyOf,
    pub mode: Mode,
    pub evidence: Evidence,
}

pub(super) struct Lexicon {
    /// Keeps the profiles, whose address names this lexicon, alive.
    settings: Settings,
    pub prompts: Vec<PromptShape>,
    /// Prompts that some profile claims.
    pub claimed_prompts: AnyOf,
    pub signatures: Vec<(Arc<Profile>, AnyOf)>,
    /// Any signature, boot line or greeting: one search rules out all three for most lines.
    pub landmarks: AnyOf,
    pub volatile: Vec<AnyOf>,
    pub prompt_headers: AnyOf,
    pub continuations: AnyOf,
    pub pagers: Asking,
    pub last_pages: AnyOf,
    pub questions: Asking,
    pub likely_questions: AnyOf,
    pub single_key_questions: AnyOf,
    pub logins: Asking,
    pub passwords: AnyOf,
    pub secrets: Asking,
    pub greetings: AnyOf,
    pub pauses: AnyOf,
    pub statements: AnyOf,
    pub boots: AnyOf,
    pub errors: AnyOf,
    pub logs: AnyOf,
    pub likely_logs: AnyOf,
    pub inline_logs: AnyOf,
    pub print_only: AnyOf,
    pub print_logs: AnyOf,
    pub print_version: AnyOf,
    pub change_prompt: AnyOf,
    pub open_session: AnyOf,
    pub end_session: AnyOf,
}

type List = fn(&ConsoleFacts) -> &Vec<Pattern>;

impl Lexicon {
    pub fn shared(settings: &Settings) -> Arc<Self> {
        static IN_USE: Mutex<Vec<Weak<Lexicon>>> = Mutex::new(Vec::new());
        let key = |of: &Settings| (Arc::as_ptr(&of.profiles), of.profile.as_ref().map(Arc::as_ptr));
        let mut in_use = IN_USE.lock();
        in_use.retain(|lexicon| lexicon.strong_count() > 0);
        let same =
            in_use.iter().filter_map(Weak::upgrade).find(|known| key(&known.settings) == key(settings));
        same.unwrap_or_else(|| {
            let lexicon = Arc::new(Self::new(settings));
            in_use.push(Arc::downgrade(&lexicon));
            lexicon
        })
    }

    fn new(settings: &Settings) -> Self {
        let generic = settings.profiles.generic();
        let others = || settings.profiles.all().filter(|profile| !Arc::ptr_eq(profile, generic));
        let followed: Vec<_> = match &settings.profile {
            Some(named) if !Arc::ptr_eq(named, generic) => vec![named, generic],
            _ => others().chain([generic]).collect(),
        };
        let all = |list: List| followed.iter().flat_map(move |profile| list(&profile.console));
        let any = |list: List| AnyOf::new(all(list), "", "");
        let ending = |list: List| AnyOf::new(all(list), "", " *$");
        let starting = |list: List| AnyOf::new(all(list), "^", "");
        let asking = |list: List| Asking { bare: ending(list), anywhere: any(list) };
        // A device may drop to its bootloader or shell, so every profile's prompts are known to each.
        let prompts =
            || others().chain([generic]).flat_map(|p| p.console.prompts.iter().map(move |f| (p, f)));
        let claimed = prompts().filter(|(_, fact)| fact.evidence != Evidence::None);
        let landmarks = all(|f| &f.signatures).chain(all(|f| &f.boots)).chain(all(|f| &f.greetings));
        Self {
            settings: settings.clone(),
            prompts: prompts()
                .map(|(profile, fact)| PromptShape {
                    profile: profile.clone(),
                    pattern: AnyOf::new([&fact.pattern], "^", "$"),
                    mode: fact.mode,
                    evidence: fact.evidence,
                })
                .collect(),
            claimed_prompts: AnyOf::new(claimed.map(|(_, fact)| &fact.pattern), "^", "$"),
            signatures: followed
                .iter()
                .map(|&p| (p.clone(), AnyOf::new(&p.console.signatures, "", "")))
                .collect(),
            landmarks: AnyOf::new(landmarks, "", ""),
            volatile: all(|f| &f.volatile).map(|pattern| AnyOf::new([pattern], "", "")).collect(),
            prompt_headers: AnyOf::new(all(|f| &f.prompt_headers), "^", " *$"),
            continuations: AnyOf::new(all(|f| &f.continuations), "^", "$"),
            pagers: asking(|f| &f.pagers),
            last_pages: ending(|f| &f.last_pages),
            questions: asking(|f| &f.questions),
            likely_questions: ending(|f| &f.likely_questions),
            single_key_questions: ending(|f| &f.single_key_questions),
            logins: asking(|f| &f.logins),
            passwords: ending(|f| &f.passwords),
            secrets: asking(|f| &f.secrets),
            greetings: any(|f| &f.greetings),
            pauses: ending(|f| &f.pauses),
            statements: any(|f| &f.statements),
            boots: any(|f| &f.boots),
            errors: any(|f| &f.errors),
            logs: starting(|f| &f.logs),
            likely_logs: starting(|f| &f.likely_logs),
            inline_logs: any(|f| &f.inline_logs),
            print_only: any(|f| &f.commands.print_only),
            print_logs: any(|f| &f.commands.print_logs),
            print_version: any(|f| &f.commands.print_version),
            change_prompt: any(|f| &f.commands.change_prompt),
            open_session: any(|f| &f.commands.open_session),
            end_session: any(|f| &f.commands.end_session),
        }
    }
}
