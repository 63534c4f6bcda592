//! The SSH host keys that people have confirmed, and the box's own key for logging in to devices.

use std::collections::BTreeMap;
use std::path::PathBuf;

use parking_lot::Mutex;
use russh::keys::PrivateKey;
use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;

use crate::config::{Address, Ssh};
use crate::store::audit::Entry;
use crate::store::{self, Folder, Outlasts, Store};
use crate::text::random;
use crate::{Refusal, Result};

const SETTING: &str = "host_keys";

pub(crate) struct Keys {
    folder: Folder,
    /// Fingerprints by address, so that a host which is pointed elsewhere must be confirmed again.
    confirmed: Mutex<BTreeMap<String, String>>,
    making: Mutex<()>,
}

impl Keys {
    pub fn new(folder: &Folder) -> Self {
        Self { folder: folder.clone(), confirmed: Mutex::default(), making: Mutex::default() }
    }

    pub fn load(&self, store: &Store) -> Result<()> {
        *self.confirmed.lock() = store::setting(store.db(), SETTING)?.unwrap_or_default();
        if let Err(refusal) = self.own() {
            self.folder
                .alarm(format!("{} Restore that key, or remove it to make a new one.", refusal.problem));
        }
        Ok(())
    }

    /// The fingerprint that the device must have. The config's goes before a confirmed one.
    pub fn trusted(&self, ssh: &Ssh) -> Option<String> {
        ssh.host_key.clone().or_else(|| self.confirmed.lock().get(&ssh.address.to_string()).cloned())
    }

    /// On a failed disk it holds until the next start, so that a person can still get in.
    pub fn confirm(&self, store: &mut Store, entry: &Entry, address: &Address, fingerprint: String) {
        let all = {
            let mut confirmed = self.confirmed.lock();
            confirmed.insert(address.to_string(), fingerprint);
            confirmed.clone()
        };
        let _ = store.commit(Outlasts::PowerCut, Some(entry), |db| store::set(db, SETTING, &all));
    }

    /// `None` until someone has asked for its public half: no device can know it before. Blocks on the disk.
    pub fn own(&self) -> Result<Option<PrivateKey>> {
        self.folder
            .read_key(&self.own_path(), |text| PrivateKey::from_openssh(text))
            .map_err(Refusal::storage)
    }

    /// One line for `authorized_keys`. Blocks on the disk.
    pub fn own_public(&self) -> Result<String> {
        let _once = self.making.lock();
        let key = match self.own()? {
            Some(key) => key,
            None => {
                let pair = Ed25519Keypair::from_seed(&random()?);
                let key = PrivateKey::new(pair.into(), "portcullis").map_err(Refusal::storage)?;
                let text = key.to_openssh(LineEnding::LF).map_err(Refusal::storage)?;
                self.folder.write_key(&self.own_path(), text.as_bytes(), 0o600).map_err(Refusal::storage)?;
                key
            }
        };
        key.public_key().to_openssh().map_err(Refusal::storage)
    }

    fn own_path(&self) -> PathBuf {
        self.folder.path().join("device-login.key")
    }
}
