//! What stands in for a user's password afterwards: a browser's session, or a script's token.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::clock::{self, Deadline};
use crate::identity::{Origin, Person, Role, User, Users};
use crate::limits::keeps_at_most;
use crate::ops::Core;
use crate::store::audit::Entry;
use crate::store::{self, Outlasts, Store};
use crate::text::{check_name, json, new_id, new_secret, quoted, sha256, timestamp};
use crate::{Code, Refusal, Result};

pub const SESSION_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
/// Of each kind, for each user. One more session ends the oldest.
const MOST: usize = 32;
/// A new format takes a new name.
const SETTING: &str = "passes_v1";

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PassInfo {
    pub pass_id: String,
    /// The name of a script's token. A browser's session has none.
    pub label: Option<String>,
    pub created: String,
    /// The address that it was issued to.
    pub from: IpAddr,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    info: PassInfo,
    user: String,
    /// Shows whether the user was changed or replaced while this was on disk.
    stamp: String,
    expires: Option<Deadline>,
}

struct Pass {
    stored: Stored,
    person: Person,
    ended: CancellationToken,
    /// When a session runs out. It tells their order, which the wall clock may not.
    ends: Option<Instant>,
}

/// By the hash of the secret. Held in memory, so that a person gets in without the disk.
#[derive(Default)]
pub(in crate::ops) struct Passes(RwLock<HashMap<String, Pass>>);

impl Passes {
    pub fn load(store: &Store, users: &Users) -> Self {
        let passes = Self::default();
        let stored: Option<HashMap<String, Stored>> = store::setting(store.db(), SETTING).unwrap_or_default();
        for (hash, stored) in stored.unwrap_or_default() {
            if let Some(user) = users.named(&stored.user).filter(|user| stamp(user) == stored.stamp) {
                passes.admit(hash, stored, &user);
            }
        }
        passes
    }

    /// Writes out those that still stand.
    pub fn save(&self, store: &mut Store, entry: Option<&Entry>) -> Result<()> {
        store.commit(Outlasts::PowerCut, entry, |db| store::set(db, SETTING, &self.standing()))
    }

    fn standing(&self) -> serde_json::Map<String, serde_json::Value> {
        self.0.write().retain(|_, pass| !pass.ended.is_cancelled());
        self.0.read().iter().map(|(hash, pass)| (hash.clone(), serde_json::json!(pass.stored))).collect()
    }

    fn admit(&self, hash: String, stored: Stored, user: &User) -> CancellationToken {
        let ended = user.ended.child_token();
        let left = stored.expires.as_ref().map(time_left);
        if let Some(left) = left {
            if left.is_zero() {
                ended.cancel();
            }
            let ended = ended.clone();
            tokio::spawn(async move {
                ended.run_until_cancelled(tokio::time::sleep(left)).await;
                ended.cancel();
            });
        }
        let origin = Origin::web(SocketAddr::new(stored.info.from, 0));
        let person = Person::signed_in(&User { ended: ended.clone(), ..user.clone() }, origin);
        self.0.write().insert(
            hash,
            Pass { stored, person, ended: ended.clone(), ends: left.map(|left| Instant::now() + left) },
        );
        ended
    }

    /// Oldest first, each with what ends it.
    fn of(&self, person: &Person) -> Vec<(PassInfo, CancellationToken)> {
        let all = self.0.read();
        let own = all.values().filter(|pass| pass.stored.user == person.name() && !pass.ended.is_cancelled());
        let mut own: Vec<_> = own.collect();
        own.sort_by_key(|&pass| (pass.ends, &pass.stored.info.created));
        own.into_iter().map(|pass| (pass.stored.info.clone(), pass.ended.clone())).collect()
    }
}

/// After a reboot only the wall clock can tell. If that is behind the session's start, its age is unknown, and
/// it ends: otherwise each reboot would renew it.
fn time_left(expires: &Deadline) -> Duration {
    let by_wall_clock = || Some(expires.left_by_wall_clock()).filter(|left| *left <= SESSION_LIFETIME);
    expires.left().or_else(by_wall_clock).unwrap_or_default()
}

fn stamp(user: &User) -> String {
    sha256(json(&(user.created_ms, user.role, &user.hosts, &user.password_hash)).as_bytes())
}

impl Core {
    /// The secret of a browser's session. On a failed disk it works until the daemon stops.
    pub fn open_session(&self, person: &Person, origin: Origin) -> Result<String> {
        let sessions = self.0.passes.of(person).into_iter().filter(|(info, _)| info.label.is_none());
        sessions.rev().skip(MOST - 1).for_each(|(_, ended)| ended.cancel());
        let (secret, _) = self.issue(person, None, origin)?;
        let core = self.clone();
        self.0.keeper.post(move |gate, _| drop(core.0.passes.save(&mut gate.store, None)));
        Ok(secret)
    }

    /// A token with the person's own rights, which is never shown again.
    pub async fn add_script_token(&self, person: &Person, label: &str, origin: Origin) -> Result<String> {
        let label = label.trim();
        check_name("a token", label)?;
        let tokens = self.passes(person).iter().filter(|info| info.label.is_some()).count();
        keeps_at_most("You", tokens + 1, MOST, "tokens")?;
        let (secret, ended) = self.issue(person, Some(label.into()), origin)?;
        let unless_saved = ended.drop_guard();
        self.save_passes(Entry::new("user.token_added", person.actor()).with("label", label)).await?;
        unless_saved.disarm();
        Ok(secret)
    }

    /// Whose pass `secret` is, and its id. No agent's token is one.
    pub fn pass_holder(&self, secret: &str) -> Result<(Person, String)> {
        let passes = self.0.passes.0.read();
        let pass = passes.get(&sha256(secret.trim().as_bytes())).filter(|pass| !pass.ended.is_cancelled());
        pass.map(|pass| (pass.person.clone(), pass.stored.info.pass_id.clone())).ok_or_else(not_signed_in)
    }

    pub fn passes(&self, person: &Person) -> Vec<PassInfo> {
        self.0.passes.of(person).into_iter().map(|(info, _)| info).collect()
    }

    /// Ends one of the person's own passes, and whatever was opened with it.
    pub async fn end_pass(&self, person: &Person, id: &str) -> Result<()> {
        person.must_be(Role::Viewer)?;
        let Some((info, ended)) = self.0.passes.of(person).into_iter().find(|(info, _)| info.pass_id == id)
        else {
            return Code::NotFound.refuse(
                format!("You have no session or token {}.", quoted(id)),
                "It may have ended already.",
            );
        };
        ended.cancel();
        let event = if info.label.is_some() { "user.token_revoked" } else { "user.signed_out" };
        let (core, entry) = (self.clone(), Entry::new(event, person.actor()).with("label", info.label));
        self.call(move |gate, _| gate.store.insist_on_setting(SETTING, entry, &core.0.passes.standing()))
            .await
    }

    fn issue(
        &self,
        person: &Person,
        label: Option<String>,
        origin: Origin,
    ) -> Result<(String, CancellationToken)> {
        // In this order, a change to the user in between shows as the person's end.
        let user = self.0.users.named(person.name()).ok_or_else(not_signed_in)?;
        person.still_valid()?;
        let secret = format!("pcu_{}", new_secret()?);
        let expires = label.is_none().then(|| Deadline::after(SESSION_LIFETIME));
        let info = PassInfo {
            pass_id: new_id('p')?,
            label,
            created: timestamp(clock::now_ms()),
            from: origin.address,
        };
        let stored = Stored { info, user: user.name.clone(), stamp: stamp(&user), expires };
        let ended = self.0.passes.admit(sha256(secret.as_bytes()), stored, &user);
        Ok((secret, ended))
    }

    async fn save_passes(&self, entry: Entry) -> Result<()> {
        let core = self.clone();
        self.call(move |gate, _| core.0.passes.save(&mut gate.store, Some(&entry))).await
    }
}

fn not_signed_in() -> Refusal {
    Code::Unauthenticated.because(
        "You are not signed in.",
        "Sign in, or send `Authorization: Bearer TOKEN` with a token from Settings, Account. An agent's token works only at /mcp.",
    )
}
