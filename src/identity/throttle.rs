//! Slows the guessing of passwords, without giving a stranger a way to lock a user out.
//!
//! Only an address's own failures can make the box refuse it. Failures against a name, from anywhere, only
//! slow the addresses that have never signed in under that name. Names count whether or not they exist.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

const FREE_FOR_NAME_AT_ADDRESS: u32 = 5;
const FREE_FOR_ADDRESS: u32 = 20;
const FREE_FOR_NAME: u32 = 20;
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(15 * 60);
/// Past this many, the oldest half is forgotten.
const RECORDS: usize = 8192;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    Now,
    /// The name is being guessed at, so this try queues with the guesses.
    Slowly,
    NotFor(Duration),
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Source {
    Name(String),
    Address(IpAddr),
    Both(String, IpAddr),
}

#[derive(Default)]
pub(crate) struct Throttle {
    /// The latest, and how many.
    failures: HashMap<Source, (Instant, u32)>,
    /// Where each name has signed in from, and when.
    familiar: HashMap<Source, (Instant, u32)>,
}

impl Throttle {
    pub fn turn(&self, now: Instant, name: &str, address: IpAddr) -> Turn {
        let both = Source::Both(name.into(), address);
        let mut wait = self.wait(now, &both, FREE_FOR_NAME_AT_ADDRESS);
        let familiar = self.familiar.contains_key(&both);
        if !familiar {
            wait = wait.max(self.wait(now, &Source::Address(address), FREE_FOR_ADDRESS));
        }
        match self.recent(now, &Source::Name(name.into())) {
            _ if !wait.is_zero() => Turn::NotFor(wait),
            Some((_, count)) if count >= FREE_FOR_NAME && !familiar => Turn::Slowly,
            _ => Turn::Now,
        }
    }

    pub fn failed(&mut self, now: Instant, name: &str, address: IpAddr) {
        for source in
            [Source::Name(name.into()), Source::Address(address), Source::Both(name.into(), address)]
        {
            let count = self.recent(now, &source).map_or(0, |(_, count)| count);
            remember(&mut self.failures, source, (now, count.saturating_add(1)));
        }
    }

    /// A sign-in by key leaves the count of wrong passwords, which may be another person's, as it is.
    pub fn succeeded(&mut self, now: Instant, name: &str, address: IpAddr, by_password: bool) {
        let both = Source::Both(name.into(), address);
        if by_password {
            self.failures.remove(&both);
        }
        remember(&mut self.familiar, both, (now, 0));
    }

    fn recent(&self, now: Instant, source: &Source) -> Option<(Instant, u32)> {
        self.failures.get(source).copied().filter(|(latest, _)| now < *latest + FORGOTTEN_AFTER)
    }

    /// Two seconds after the last free failure, and twice as long after each further one.
    fn wait(&self, now: Instant, source: &Source, free: u32) -> Duration {
        let until = self.recent(now, source).and_then(|(latest, count)| {
            Some(latest + Duration::from_secs(2 << count.checked_sub(free)?.min(8)).min(LONGEST_WAIT))
        });
        until.map_or(Duration::ZERO, |until| until.saturating_duration_since(now))
    }
}

fn remember(records: &mut HashMap<Source, (Instant, u32)>, source: Source, record: (Instant, u32)) {
    if records.len() >= RECORDS {
        let mut all: Vec<_> = records.drain().collect();
        all.sort_unstable_by_key(|(_, (time, _))| *time);
        records.extend(all.into_iter().skip(RECORDS / 2));
    }
    records.insert(source, record);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(number: u32) -> IpAddr {
        IpAddr::from(number.to_be_bytes())
    }

    #[test]
    fn one_address_gets_about_a_guess_a_minute() {
        let (mut throttle, start, mut guesses) = (Throttle::default(), Instant::now(), 0);
        for now in (0..3600).map(|second| start + Duration::from_secs(second)) {
            while !matches!(throttle.turn(now, "ann", at(1)), Turn::NotFor(_)) {
                throttle.failed(now, "ann", at(1));
                guesses += 1;
            }
        }
        assert_eq!(guesses, 68);
    }

    #[test]
    fn guesses_from_elsewhere_never_refuse_the_owner_and_memory_stays_bounded() {
        let (mut throttle, start) = (Throttle::default(), Instant::now());
        throttle.succeeded(start, "ann", at(1), true);
        let time = |step: u32| start + Duration::from_millis(step.into());
        (10..20_000).for_each(|stranger| throttle.failed(time(stranger), "ann", at(stranger)));
        assert_eq!(throttle.turn(time(20_000), "ann", at(1)), Turn::Now);
        assert_eq!(throttle.turn(time(20_000), "ann", at(2)), Turn::Slowly);
        assert!(throttle.failures.len() <= RECORDS);
    }

    #[test]
    fn an_address_that_tries_many_names_waits_except_for_those_who_work_there() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        throttle.succeeded(now, "ann", at(1), true);
        (0..20).for_each(|name| throttle.failed(now, &name.to_string(), at(1)));
        assert_eq!(throttle.turn(now, "bob", at(1)), Turn::NotFor(Duration::from_secs(2)));
        assert_eq!(throttle.turn(now, "ann", at(1)), Turn::Now);
    }
}
