//! Starts sessions on devices, one at a time for each host, without hammering one or locking an account.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::keys::Keys;
use super::transport::ssh::{Credentials, Greeted, HostKey, Password, private_key};
use super::transport::{self, Failure, Link, Phase, Size};
use crate::config::{Endpoint, HostConfig, Ssh};
use crate::dialect::reader::Refusals;
use crate::identity::{SecretKind, Vault};

/// The least time from a failure to the next try.
const PAUSE: Duration = Duration::from_secs(1);

/// Whom a session is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Party {
    Agent,
    Person,
}

#[derive(Clone, Copy)]
pub(crate) struct Wish {
    pub party: Party,
    /// A person asks for it now, so a password that was refused is tried again.
    pub insists: bool,
    pub size: Size,
}

pub(crate) struct Dialer {
    pub keys: Arc<Keys>,
    vault: Arc<Vault>,
    /// By host.
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Tries>>>>,
}

/// What all of a host's consoles have tried.
#[derive(Default)]
pub(super) struct Tries {
    pub refusals: Refusals,
    failed: Option<(Instant, Party, Failure)>,
}

impl Dialer {
    pub fn new(vault: Arc<Vault>, keys: Keys) -> Self {
        Self { keys: Arc::new(keys), vault, turns: Mutex::default() }
    }

    /// Held while logging in, so that ten terminals at once do not send a wrong password ten times.
    pub(super) async fn turn(&self, host: &HostConfig) -> tokio::sync::OwnedMutexGuard<Tries> {
        let turn = self.turns.lock().entry(host.name.clone()).or_default().clone();
        turn.lock_owned().await
    }

    /// Starts a session and ends it at once.
    pub async fn try_out(&self, host: &HostConfig, party: Party) -> Result<(), Failure> {
        self.dial(host, Wish { party, insists: true, size: Size::AGENTS }).await.map(drop)
    }

    /// The key that the device has. No credential is sent.
    pub async fn host_key(&self, ssh: &Ssh, expected: Option<&str>) -> Result<HostKey, Failure> {
        Ok(Greeted::new(ssh, expected).await?.0)
    }

    pub(super) async fn dial(&self, host: &HostConfig, wish: Wish) -> Result<Arc<dyn Link>, Failure> {
        let asked = Instant::now();
        let mut tries = self.turn(host).await;
        match &tries.failed {
            // It failed while this call waited for its turn.
            Some((at, party, failure)) if *at > asked && *party == wish.party => return Err(failure.clone()),
            Some((at, ..)) if !wish.insists => tokio::time::sleep_until(*at + PAUSE).await,
            _ => {}
        }
        let dialled = match &host.endpoint {
            Endpoint::Ssh(ssh) => self.ssh(host, ssh, wish, &mut tries.refusals).await,
            endpoint => transport::open(endpoint, wish.size).await,
        };
        tries.failed = dialled.as_ref().err().map(|failure| (Instant::now(), wish.party, failure.clone()));
        dialled
    }

    /// An agent bound to `agent_user` gets no other account, not even as a fallback.
    async fn ssh(
        &self,
        host: &HostConfig,
        ssh: &Ssh,
        wish: Wish,
        refusals: &mut Refusals,
    ) -> Result<Arc<dyn Link>, Failure> {
        let users = match (&host.agent_user, wish.party) {
            (Some(bound), Party::Agent) => [Some(bound), None],
            _ => [host.user.as_ref().or(host.agent_user.as_ref()), host.fallback_user.as_ref()],
        };
        let mut first = None;
        for user in users.into_iter().flatten() {
            let mut credentials = self.credentials(host, ssh, user).await?;
            let revision = self.vault.revision();
            let withheld = !wish.insists && !refusals.allow(user, revision);
            let withheld = credentials.password.take_if(|_| withheld).is_some();
            let mut greeted = self.greet(host, ssh).await?;
            let mut counted = false;
            let note = |password| match password {
                Password::Refused if std::mem::replace(&mut counted, true) => {}
                Password::Refused => refusals.count(user, revision),
                Password::Taken => refusals.forgive(user),
            };
            match greeted.log_in(&credentials, note).await {
                Ok(()) => return Ok(Arc::new(greeted.shell(wish.size).await?)),
                Err(failure) => first.get_or_insert(if withheld { held_back(host) } else { failure }),
            };
        }
        Err(first.unwrap_or_else(|| Phase::Login.failed("it has no `user`; add one to its config")))
    }

    async fn greet(&self, host: &HostConfig, ssh: &Ssh) -> Result<Greeted, Failure> {
        let trusted = self.keys.trusted(ssh);
        let (HostKey { fingerprint, .. }, greeted) = Greeted::new(ssh, trusted.as_deref()).await?;
        let confirm = format!("run `portcullis host-key {}` to check and confirm it", host.name);
        greeted.ok_or_else(|| {
            Phase::HostKey.failed(match trusted {
                None => format!(
                    "its host key {fingerprint} is not confirmed yet, so no credential was sent; a person must {confirm}"
                ),
                Some(trusted) => format!(
                    "its host key has changed from {trusted} to {fingerprint}, so no credential was sent; if the \
                     device was replaced, a person must {}",
                    if ssh.host_key.is_some() { "correct `host_key` in the config" } else { &confirm }
                ),
            })
        })
    }

    async fn credentials(&self, host: &HostConfig, ssh: &Ssh, user: &str) -> Result<Credentials, Failure> {
        let secret = |kind| self.vault.get(host, kind, Some(user));
        let (key, passphrase, keys) =
            (secret(SecretKind::Key), secret(SecretKind::Passphrase), self.keys.clone());
        // Unlocking a key is slow on purpose.
        let read = tokio::task::spawn_blocking(move || {
            let stored = key.map(|key| private_key(&key, passphrase.as_deref())).transpose()?;
            let own = keys.own().inspect_err(|refusal| tracing::error!("the box's key: {refusal}"));
            Ok::<_, String>((stored, own.ok().flatten()))
        });
        let read = read.await.unwrap_or_else(|error| Err(error.to_string()));
        let (stored, own) = read.map_err(|why| Phase::Login.failed(why))?;
        Ok(Credentials {
            user: user.into(),
            stored_key: stored.map(Arc::new),
            password: secret(SecretKind::Password),
            own_key: own.map(Arc::new),
            agent: ssh.agent.clone().or_else(|| std::env::var_os("SSH_AUTH_SOCK").map(PathBuf::from)),
        })
    }
}

fn held_back(host: &HostConfig) -> Failure {
    Phase::Login.failed(format!(
        "authentication failed: it refused the stored password before, and more tries could lock the account; a \
         person must store the right one with `portcullis secret set`, or run `portcullis test {}`",
        host.name
    ))
}
