//! The key by which people's SSH clients know the box.

use std::io::ErrorKind;

use russh::keys::PrivateKey;
use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;

use super::Core;
use crate::Result;
use crate::text::random;

impl Core {
    /// Made at first use. If the disk fails, a key for this run alone keeps the consoles within reach, and a
    /// file that cannot be read is left for its owner to look at.
    pub fn ssh_host_key(&self) -> Result<PrivateKey> {
        let path = self.folder().path().join("ssh_host_ed25519_key");
        let fresh = PrivateKey::from(Ed25519Keypair::from_seed(&random()?));
        let stored = match std::fs::read(&path) {
            Ok(text) => PrivateKey::from_openssh(text).map_err(std::io::Error::other).map(Some),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let text = fresh.to_openssh(LineEnding::LF).map_err(std::io::Error::other);
                text.and_then(|text| self.folder().write_private(&path, text.as_bytes())).map(|()| None)
            }
            Err(error) => Err(error),
        };
        let warn = |error: &_| {
            tracing::error!(
                "{} cannot be used, so SSH has a new host key until it is mended: {error}",
                path.display()
            );
        };
        Ok(stored.inspect_err(warn).ok().flatten().unwrap_or(fresh))
    }
}
