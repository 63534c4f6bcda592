//! A user for the demo, and the files with which OpenSSH signs in as them unasked.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use portcullis::identity::{Person, Role, new_private_key};
use portcullis::ops::UserChange;

use russh::keys::ssh_key::LineEnding;

use crate::serve::Daemon;

/// Returns an ssh_config in which the demo is `box`, so that the person's own known hosts stay untouched.
pub async fn add_guest(daemon: &Daemon, by: &Person, dir: &Path) -> anyhow::Result<PathBuf> {
    let key = new_private_key()?;
    let ssh_keys = vec![key.public_key().to_openssh()?];
    daemon
        .core
        .add_user(by, "guest", UserChange { role: Some(Role::Operator), ssh_keys, ..UserChange::default() })
        .await?;
    let write = |name: &str, text: &str| {
        let path = dir.join(name);
        let mut file = std::fs::File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        file.write_all(text.as_bytes()).map(|()| path)
    };
    let key = write("guest_key", &key.to_openssh(LineEnding::LF)?)?;
    let known =
        write("known_hosts", &format!("box {}\n", daemon.core.ssh_host_key()?.public_key().to_openssh()?))?;
    let port = daemon.listen.ssh.context("the demo has no SSH listener")?.port();
    let settings = format!(
        "Host box\nHostName 127.0.0.1\nPort {port}\nHostKeyAlias box\nIdentitiesOnly yes\n\
         IdentityFile \"{}\"\nUserKnownHostsFile \"{}\"\n",
        key.display(),
        known.display()
    );
    Ok(write("ssh_config", &settings)?)
}
