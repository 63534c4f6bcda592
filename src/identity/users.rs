//! Every user. Held in memory, so that signing in needs no disk.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use russh::keys::PublicKey;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::{KeyInfo, Role};
use crate::Result;
use crate::store::audit::Entry;
use crate::store::{Outlasts, Store, from_json};
use crate::text::{json, timestamp};

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct UserInfo {
    pub name: String,
    pub role: Role,
    pub hosts: Vec<String>,
    pub has_password: bool,
    pub ssh_keys: Vec<KeyInfo>,
    pub created: String,
}

#[derive(Clone)]
pub(crate) struct User {
    pub name: String,
    pub role: Role,
    pub hosts: Vec<String>,
    pub password_hash: Option<String>,
    pub keys: Vec<PublicKey>,
    pub created_ms: i64,
    /// Ends every `Person` who signed in as this user.
    pub ended: CancellationToken,
}

impl User {
    pub fn info(&self) -> UserInfo {
        UserInfo {
            name: self.name.clone(),
            role: self.role,
            hosts: self.hosts.clone(),
            has_password: self.password_hash.is_some(),
            ssh_keys: self.keys.iter().map(Into::into).collect(),
            created: timestamp(self.created_ms),
        }
    }

    pub fn has_key(&self, key: &PublicKey) -> bool {
        self.keys.iter().any(|own| own.key_data() == key.key_data())
    }

    /// Whether this user could sign in and mend any other.
    pub fn runs_the_box(&self) -> bool {
        self.role == Role::Admin
            && self.hosts.iter().any(|selector| selector == "*")
            && (self.password_hash.is_some() || !self.keys.is_empty())
    }
}

/// By name in lower case. Changed only on the gate's thread.
pub(crate) struct Users(RwLock<BTreeMap<String, Arc<User>>>);

impl Users {
    pub fn load(store: &Store) -> Result<Self> {
        let mut query =
            store.db().prepare("SELECT name, role, hosts, password_hash, ssh_keys, created_ms FROM users")?;
        let rows = query.query_map([], |row| {
            let keys: Vec<String> = from_json(row, 4)?;
            let user = User {
                name: row.get(0)?,
                role: from_json(row, 1)?,
                hosts: from_json(row, 2)?,
                password_hash: row.get(3)?,
                keys: keys.iter().filter_map(|key| PublicKey::from_openssh(key).ok()).collect(),
                created_ms: row.get(5)?,
                ended: CancellationToken::new(),
            };
            Ok((user.name.to_ascii_lowercase(), Arc::new(user)))
        })?;
        Ok(Self(RwLock::new(rows.collect::<rusqlite::Result<_>>()?)))
    }

    pub fn named(&self, name: &str) -> Option<Arc<User>> {
        self.0.read().get(&name.trim().to_ascii_lowercase()).cloned()
    }

    pub fn all(&self) -> Vec<Arc<User>> {
        self.0.read().values().cloned().collect()
    }

    /// Adds `user`, or replaces the one of that name.
    pub fn save(&self, store: &mut Store, entry: Entry, user: User) -> Result<UserInfo> {
        let info = user.info();
        let fingerprints: Vec<_> = info.ssh_keys.iter().map(|key| &key.fingerprint).collect();
        let entry = entry.with("user", &user.name).with("role", user.role).with("hosts", &user.hosts);
        let entry = entry.with("has_password", info.has_password).with("ssh_keys", fingerprints);
        let keys: Vec<_> = user.keys.iter().filter_map(|key| key.to_openssh().ok()).collect();
        store.commit(Outlasts::PowerCut, Some(&entry), |db| {
            let User { name, role, hosts, password_hash, created_ms, .. } = &user;
            let row = (name, json(role), json(hosts), password_hash, json(&keys), created_ms);
            db.execute("INSERT OR REPLACE INTO users VALUES (?, ?, ?, ?, ?, ?)", row)
        })?;
        self.0.write().insert(user.name.to_ascii_lowercase(), Arc::new(user));
        Ok(info)
    }

    /// The user is shut out at once, even if the disk then fails.
    pub fn remove(&self, store: &mut Store, entry: Entry, user: &User) -> Result<()> {
        user.ended.cancel();
        self.0.write().remove(&user.name.to_ascii_lowercase());
        let name = user.name.clone();
        store.insist(format!("user:{name}"), entry.with("user", &name), move |db| {
            db.execute("DELETE FROM users WHERE name = ?", [&name]).map(drop)
        })
    }
}
