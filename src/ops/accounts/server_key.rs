//! The key by which people's SSH clients know the box.

use russh::keys::PrivateKey;
use russh::keys::ssh_key::LineEnding;

use crate::Result;
use crate::identity::new_private_key;
use crate::ops::Core;

impl Core {
    /// Made at first use. If the disk fails, a key for this run alone keeps the consoles within reach, and a
    /// file that cannot be read is left for its owner to look at.
    pub fn ssh_host_key(&self) -> Result<PrivateKey> {
        let path = self.folder().path().join("ssh_host_ed25519_key");
        let fresh = new_private_key()?;
        let keep = || {
            let text = fresh.to_openssh(LineEnding::LF).map_err(std::io::Error::other)?;
            self.folder().write_key(&path, text.as_bytes(), 0o600).map(|()| None)
        };
        let stored = self.folder().read_key(&path, |text| PrivateKey::from_openssh(text));
        let stored = stored.and_then(|key| if key.is_some() { Ok(key) } else { keep() }).inspect_err(|error| {
            self.folder().alarm(format!(
                "SSH has a new host key for this run, as {} cannot be used ({error}). Mend or remove it, and restart.",
                path.display()
            ));
        });
        Ok(stored.ok().flatten().unwrap_or(fresh))
    }
}
