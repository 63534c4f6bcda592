//! Devices' secrets, sealed under a key file so that a copy of the database alone reveals none.

use std::collections::BTreeMap;

use parking_lot::RwLock;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};

use super::Person;
use crate::config::HostConfig;
use crate::store::audit::Entry;
use crate::store::{Folder, Outlasts, Store};
use crate::text::{json, random, word};
use crate::{Code, Refusal, Result};

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum SecretKind {
    Password,
    Enable,
    /// An SSH private key.
    Key,
    /// What unlocks that key.
    Passphrase,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, schemars::JsonSchema)]
pub struct SecretName {
    pub host: String,
    pub kind: SecretKind,
    /// The device account. Empty for the host's own `user`.
    pub user: String,
}

pub(crate) struct Vault {
    folder: Folder,
    open: RwLock<Open>,
}

#[derive(Default)]
struct Open {
    values: BTreeMap<SecretName, String>,
    revision: u64,
}

impl Vault {
    /// A secret that cannot be unsealed is left where it is, under an alarm.
    pub fn load(store: &Store, folder: &Folder) -> Result<Self> {
        let key = read_key(folder).ok().flatten();
        let mut values = BTreeMap::new();
        let mut query = store.db().prepare("SELECT host, kind, user, sealed FROM secrets")?;
        for row in query.query_map([], |row| <(String, String, String, Vec<u8>)>::try_from(row))? {
            let (host, kind, user, sealed) = row?;
            let name = SecretName {
                host,
                kind: serde_json::from_value(kind.into()).map_err(Refusal::storage)?,
                user,
            };
            match key.as_ref().and_then(|key| unseal(key, &name, sealed)) {
                Some(value) => drop(values.insert(name, value)),
                None => folder.alarm(format!(
                    "Devices' secrets cannot be read with {}. Restore it, or remove it and set them again.",
                    folder.secrets_key().display()
                )),
            }
        }
        Ok(Self { folder: folder.clone(), open: RwLock::new(Open { values, revision: 0 }) })
    }

    /// The secret of account `user` on `host`. One stored under no account serves the host's own `user`.
    pub fn get(&self, host: &HostConfig, kind: SecretKind, user: Option<&str>) -> Option<String> {
        let open = self.open.read();
        let find =
            |user: &str| open.values.get(&SecretName { host: host.name.clone(), kind, user: user.into() });
        user.and_then(find).or_else(|| find("").filter(|_| user == host.user.as_deref())).cloned()
    }

    pub fn names(&self) -> Vec<SecretName> {
        self.open.read().values.keys().cloned().collect()
    }

    /// What could show up in a console's output. A private key is masked by its shape.
    pub fn typeable_values(&self) -> Vec<String> {
        let open = self.open.read();
        open.values
            .iter()
            .filter(|(name, _)| name.kind != SecretKind::Key)
            .map(|(_, value)| value.clone())
            .collect()
    }

    pub fn revision(&self) -> u64 {
        self.open.read().revision
    }

    /// Stores `value`, or with `None` removes the secret.
    pub fn set(&self, store: &mut Store, by: &Person, name: SecretName, value: Option<String>) -> Result<()> {
        if value.is_none() && !self.open.read().values.contains_key(&name) {
            return Code::NotFound.refuse("No such secret is stored.", "See `portcullis secret list`.");
        }
        let sealed = value.as_deref().map(|value| self.seal(&name, value)).transpose()?;
        let entry = Entry::new(if sealed.is_some() { "secret.set" } else { "secret.removed" }, by.actor());
        let entry = entry
            .on(&name.host)
            .with("kind", name.kind)
            .with("user", Some(&name.user).filter(|u| !u.is_empty()));
        let (host, kind, user) = (&name.host, word(&name.kind), &name.user);
        store.commit(Outlasts::PowerCut, Some(&entry), |db| match sealed {
            Some(sealed) => {
                db.execute("INSERT OR REPLACE INTO secrets VALUES (?, ?, ?, ?)", (host, kind, user, sealed))
            }
            None => {
                db.execute("DELETE FROM secrets WHERE host = ? AND kind = ? AND user = ?", (host, kind, user))
            }
        })?;
        let mut open = self.open.write();
        open.revision += 1;
        match value {
            Some(value) => open.values.insert(name, value),
            None => open.values.remove(&name),
        };
        Ok(())
    }

    /// Nonce, then ciphertext. The name is authenticated too, so a row cannot be moved to another host.
    fn seal(&self, name: &SecretName, value: &str) -> Result<Vec<u8>> {
        if read_key(&self.folder)?.is_none() {
            self.folder
                .write_key(&self.folder.secrets_key(), &random::<32>()?, 0o600)
                .map_err(Refusal::storage)?;
        }
        let key = read_key(&self.folder)?.ok_or_else(|| Refusal::storage("the secrets key has vanished"))?;
        let (nonce, mut bytes) = (random::<NONCE_LEN>()?, value.as_bytes().to_vec());
        key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(json(name)), &mut bytes)
            .map_err(Refusal::storage)?;
        Ok([nonce.as_slice(), &bytes].concat())
    }
}

fn read_key(folder: &Folder) -> Result<Option<LessSafeKey>> {
    let parse = |bytes: &[u8]| {
        UnboundKey::new(&CHACHA20_POLY1305, bytes).map(LessSafeKey::new).map_err(|_| "not a 32-byte key")
    };
    folder.read_key(&folder.secrets_key(), parse).map_err(Refusal::storage)
}

fn unseal(key: &LessSafeKey, name: &SecretName, mut sealed: Vec<u8>) -> Option<String> {
    let (nonce, bytes) = sealed.split_first_chunk_mut::<NONCE_LEN>()?;
    let plain = key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(json(name)), bytes).ok()?;
    String::from_utf8(plain.to_vec()).ok()
}
