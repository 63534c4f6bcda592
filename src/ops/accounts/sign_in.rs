//! The one way in for people on the network.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use russh::keys::PublicKey;
use tokio::sync::Semaphore;

use crate::identity::{KeyInfo, Origin, Person, Throttle, Turn, User, password};
use crate::limits::NAME_BYTES;
use crate::ops::{Core, blocking};
use crate::store::audit::Entry;
use crate::text::clip;
use crate::{Code, Refusal, Result};

/// Passwords hashed at once. A Pi's other cores stay free for consoles.
const HASHERS: usize = 2;
/// The time between tries at names that are being guessed at.
const SLOW_PACE: Duration = Duration::from_secs(1);
/// Entries written in full each minute, for each user and for all failures together. The rest are counted.
const SIGN_INS_IN_FULL: u32 = 30;
const FAILURES_IN_FULL: u32 = 10;
/// Entries that may wait for the disk. Any more go only to the journal.
const UNWRITTEN: usize = 1024;
const UNWRITTEN_FAILURES: usize = 32;

pub(in crate::ops) struct Door {
    throttle: Mutex<Throttle>,
    hashers: Arc<Semaphore>,
    /// When the next slowed try may start. Its waiters are served in order.
    slow_lane: tokio::sync::Mutex<tokio::time::Instant>,
    /// Apart, so that strangers cannot crowd out the entries of those who have signed in.
    unwritten: Arc<Semaphore>,
    unwritten_failures: Arc<Semaphore>,
}

impl Door {
    pub fn new() -> Self {
        Self {
            throttle: Mutex::default(),
            hashers: Arc::new(Semaphore::new(HASHERS)),
            slow_lane: tokio::time::Instant::now().into(),
            unwritten: Arc::new(Semaphore::new(UNWRITTEN)),
            unwritten_failures: Arc::new(Semaphore::new(UNWRITTEN_FAILURES)),
        }
    }

    pub async fn hash(&self, password: String) -> Result<String> {
        self.with_hasher(move || password::hash(&password)).await
    }

    /// The work keeps its place even if the caller hangs up.
    async fn with_hasher<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let place = self.hashers.clone().acquire_owned().await;
        blocking(move || (work(), place).0).await
    }

    fn turn(&self, name: &str, origin: Origin) -> Turn {
        self.throttle.lock().turn(Instant::now(), name, origin.address)
    }

    async fn await_turn(&self, name: &str, origin: Origin) -> Result<()> {
        let turn = self.turn(name, origin);
        if turn != Turn::Slowly {
            return not_refused(turn);
        }
        let mut next = self.slow_lane.lock().await;
        tokio::time::sleep_until(*next).await;
        // A try that is refused by now uses no turn, or one address could fill the lane for minutes.
        not_refused(self.turn(name, origin))?;
        *next = tokio::time::Instant::now() + SLOW_PACE;
        Ok(())
    }
}

impl Core {
    /// An unknown name and a wrong password get the same answer after the same work.
    pub async fn sign_in(&self, name: &str, password: &str, origin: Origin) -> Result<Person> {
        let (door, counted) = (&self.0.door, counted_as(name));
        door.await_turn(&counted, origin)
            .await
            .inspect_err(|_| self.sign_in_failed(name, "throttled", origin))?;
        let (core, name, password) = (self.clone(), name.to_owned(), password.to_owned());
        door.with_hasher(move || {
            let door = &core.0.door;
            // Asked again, since guesses sent side by side have all passed the first look.
            not_refused(door.turn(&counted, origin))
                .inspect_err(|_| core.sign_in_failed(&name, "throttled", origin))?;
            let user = core.0.users.named(&name);
            let right =
                password::matches(&password, user.as_ref().and_then(|user| user.password_hash.as_deref()));
            match user.filter(|user| right && !user.ended.is_cancelled()) {
                Some(user) => Ok(core.let_in(&user, None, origin)),
                None => {
                    door.throttle.lock().failed(Instant::now(), &counted, origin.address);
                    core.sign_in_failed(&name, "wrong password", origin);
                    Err(not_accepted())
                }
            }
        })
        .await
    }

    /// Whether a signature with `key` would sign in as `name`. It proves nothing about who asks.
    pub fn would_take_key(&self, name: &str, key: &PublicKey) -> bool {
        self.user_with_key(name, key).is_some()
    }

    /// For a peer whose signature with `key` the caller has verified. Keys cannot be guessed, so they are
    /// never throttled.
    pub fn sign_in_with_key(&self, name: &str, key: &PublicKey, origin: Origin) -> Result<Person> {
        self.user_with_key(name, key)
            .map(|user| self.let_in(&user, Some(key), origin))
            .ok_or_else(not_accepted)
    }

    /// Audits a failure. A name that is no user's is left out: it may be a password in the wrong field.
    pub fn sign_in_failed(&self, name: &str, why: &str, origin: Origin) {
        let user = self.0.users.named(name).map(|user| user.name.clone());
        let entry = Entry::new("user.sign_in_failed", "anonymous").with("user", user).with("why", why);
        self.post_entry(&self.0.door.unwritten_failures, FAILURES_IN_FULL, origin.added_to(entry));
    }

    /// Audits without waiting for the disk.
    pub(in crate::ops) fn note(&self, in_full: u32, entry: Entry) {
        self.post_entry(&self.0.door.unwritten, in_full, entry);
    }

    fn post_entry(&self, places: &Arc<Semaphore>, in_full: u32, entry: Entry) {
        let Ok(place) = places.clone().try_acquire_owned() else {
            return tracing::warn!(target: "audit", "not stored, as too many wait: {entry} {}", entry.details());
        };
        self.0
            .keeper
            .post(move |gate, now| drop((gate.store.repeatable(now, in_full, entry, |_| Ok(())), place)));
    }

    fn user_with_key(&self, name: &str, key: &PublicKey) -> Option<Arc<User>> {
        self.0.users.named(name).filter(|user| user.has_key(key) && !user.ended.is_cancelled())
    }

    fn let_in(&self, user: &User, key: Option<&PublicKey>, origin: Origin) -> Person {
        let counted = counted_as(&user.name);
        self.0.door.throttle.lock().succeeded(Instant::now(), &counted, origin.address, key.is_none());
        let person = Person::signed_in(user, origin);
        let with = key.map_or("password".into(), |key| KeyInfo::from(key).fingerprint);
        self.note(
            SIGN_INS_IN_FULL,
            origin.added_to(Entry::new("user.signed_in", person.actor()).with("with", with)),
        );
        person
    }
}

fn counted_as(name: &str) -> String {
    clip(name.trim(), NAME_BYTES + 1).to_ascii_lowercase()
}

fn not_refused(turn: Turn) -> Result<()> {
    let Turn::NotFor(wait) = turn else { return Ok(()) };
    Code::TooFast.refuse(
        "Too many wrong passwords have come from your address.",
        format!("Try again in {} s, or sign in with an SSH key.", wait.as_secs() + 1),
    )
}

fn not_accepted() -> Refusal {
    Code::Unauthenticated
        .because("The name or the password is wrong.", "Try again, or ask an admin of this box.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn one_address_cannot_fill_the_slow_lane_against_the_owner() {
        let from = |last: u8| Origin::ssh(([192, 0, 2, last], 1).into());
        let door = Door::new();
        let fail = |origin: Origin| door.throttle.lock().failed(Instant::now(), "ann", origin.address);
        (10..40).map(from).for_each(fail);
        let guess = || async { door.await_turn("ann", from(1)).await.map(|()| fail(from(1))) };
        let began = tokio::time::Instant::now();
        let guesses = futures_util::future::join_all((0..25).map(|_| guess()));
        let (guesses, owner) = tokio::join!(biased; guesses, door.await_turn("ann", from(2)));
        assert_eq!((guesses.iter().flatten().count(), owner), (5, Ok(())));
        assert!(began.elapsed() < SLOW_PACE * 7);
    }
}
