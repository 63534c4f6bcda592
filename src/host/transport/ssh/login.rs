//! Logging in. A password is sent at most once on a connection, since each wrong one counts towards a lockout.

use std::path::PathBuf;
use std::sync::Arc;

use russh::client::{AuthResult, KeyboardInteractiveAuthResponse as Round};
use russh::keys::agent::client::AgentClient;
use russh::keys::{self, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey};
use russh::{MethodKind, MethodSet};

use super::{Greeted, brief};
use crate::host::transport::{Failure, Phase};
use crate::text::quoted;

/// OpenSSH hangs up at the sixth failure.
const MOST_AGENT_KEYS: usize = 4;
/// Some gear sends rounds with no prompt before and after the one that asks.
const MOST_ROUNDS: usize = 8;

pub(crate) struct Credentials {
    pub user: String,
    pub stored_key: Option<Arc<PrivateKey>>,
    pub password: Option<String>,
    pub own_key: Option<Arc<PrivateKey>>,
    /// The socket of an ssh-agent.
    pub agent: Option<PathBuf>,
}

/// What became of the password. It is `Refused` from the moment it is sent until the device takes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Password {
    Refused,
    Taken,
}

enum Way<'a> {
    Key(&'a Arc<PrivateKey>, &'static str),
    Agent(&'a PathBuf),
    Interactive(&'a str),
    Password(&'a str),
}

impl Way<'_> {
    fn method(&self) -> MethodKind {
        match self {
            Self::Key(..) | Self::Agent(_) => MethodKind::PublicKey,
            Self::Interactive(_) => MethodKind::KeyboardInteractive,
            Self::Password(_) => MethodKind::Password,
        }
    }
}

/// Reads a private key as people paste it. An error is a clause.
pub(crate) fn private_key(text: &str, passphrase: Option<&str>) -> Result<PrivateKey, String> {
    let text = text.trim_start_matches('\u{feff}').lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let plain = keys::decode_secret_key(&text, None);
    match (plain, passphrase) {
        (Ok(key), _) => Ok(key),
        (Err(_), Some(_)) => keys::decode_secret_key(&text, passphrase)
            .map_err(|_| "the stored passphrase does not unlock the stored key; store both again".into()),
        (Err(error), None) if matches!(error, keys::Error::KeyIsEncrypted) || text.contains("ENCRYPTED") => {
            Err("the stored key is locked; store its `passphrase` too".into())
        }
        (Err(error), None) => Err(format!("the stored key is not a private key ({error}); store it again")),
    }
}

/// Whether `text` can be a key to log in with. A locked one shows no more than its frame.
pub(crate) fn is_private_key(text: &str) -> bool {
    let is_framed = text.matches("PRIVATE KEY-----").count() == 2 || text.contains("Private-MAC:");
    is_framed || private_key(text, None).is_ok()
}

impl Greeted {
    /// `note` hears what becomes of the password, even if this is cut short.
    pub async fn log_in(
        &mut self,
        credentials: &Credentials,
        mut note: impl FnMut(Password) + Send,
    ) -> Result<(), Failure> {
        Phase::Login.within(self.try_each_way(credentials, &mut note)).await
    }

    async fn try_each_way(
        &mut self,
        credentials: &Credentials,
        note: &mut (impl FnMut(Password) + Send),
    ) -> Result<(), Failure> {
        let Credentials { user, stored_key, password, own_key, agent } = credentials;
        let ways = [
            stored_key.as_ref().map(|key| Way::Key(key, "the stored key")),
            password.as_deref().map(Way::Interactive),
            password.as_deref().map(Way::Password),
            own_key.as_ref().map(|key| Way::Key(key, "the box's key")),
            agent.as_ref().map(Way::Agent),
        ];
        let mut ways: Vec<_> = ways.into_iter().flatten().collect();
        let (mut refused, mut result) =
            (Vec::new(), self.handle.authenticate_none(user).await.map_err(broke)?);
        while let AuthResult::Failure { remaining_methods: methods, .. } = &result {
            let Some(next) = ways.iter().position(|way| methods.contains(&way.method())) else {
                return Err(turned_away(user, &refused, methods));
            };
            let (way, methods, mut sent) = (ways.remove(next), methods.clone(), false);
            let mut sending = || {
                sent = true;
                note(Password::Refused);
            };
            let what;
            (what, result) = match way {
                Way::Key(key, what) => {
                    let key = PrivateKeyWithHashAlg::new(key.clone(), self.hash_for(key.public_key()).await);
                    (Some(what), self.handle.authenticate_publickey(user, key).await.map_err(broke)?)
                }
                Way::Agent(socket) => match self.ask_agent(user, socket).await {
                    Some(result) => (Some("the ssh-agent's keys"), result),
                    None => {
                        (None, AuthResult::Failure { remaining_methods: methods, partial_success: false })
                    }
                },
                Way::Interactive(password) => (None, self.converse(user, password, sending).await?),
                Way::Password(password) => {
                    sending();
                    (None, self.handle.authenticate_password(user, password).await.map_err(broke)?)
                }
            };
            let taken = !matches!(result, AuthResult::Failure { partial_success: false, .. });
            if sent {
                ways.retain(|way| way.method() == MethodKind::PublicKey);
                note(if taken { Password::Taken } else { Password::Refused });
            }
            refused.extend(what.or(sent.then_some("the stored password")).filter(|_| !taken));
        }
        Ok(())
    }

    /// A device that does not list its signatures is old, and only with `legacy_algorithms` gets SHA-1.
    async fn hash_for(&self, key: &PublicKey) -> Option<HashAlg> {
        if !key.algorithm().is_rsa() {
            return None;
        }
        let listed = self.handle.best_supported_rsa_hash().await.ok().flatten().flatten();
        listed.or((!self.legacy).then_some(HashAlg::Sha256))
    }

    /// `None` if the agent is not there, or has nothing to sign with.
    async fn ask_agent(&mut self, user: &str, socket: &PathBuf) -> Option<AuthResult> {
        let mut agent = AgentClient::connect_uds(socket).await.ok()?;
        let mut result = None;
        for identity in agent.request_identities().await.ok()?.into_iter().take(MOST_AGENT_KEYS) {
            let key = identity.public_key().into_owned();
            let hash = self.hash_for(&key).await;
            result = self.handle.authenticate_publickey_with(user, key, hash, &mut agent).await.ok();
            if !matches!(result, Some(AuthResult::Failure { partial_success: false, .. })) {
                break;
            }
        }
        result
    }

    /// Answers the first hidden prompt with the password. Any other question is not the box's to answer.
    async fn converse(
        &mut self,
        user: &str,
        password: &str,
        mut sending: impl FnMut() + Send,
    ) -> Result<AuthResult, Failure> {
        let mut round =
            self.handle.authenticate_keyboard_interactive_start(user, None).await.map_err(broke)?;
        let mut password = Some(password);
        for _ in 0..MOST_ROUNDS {
            let prompts = match round {
                Round::Success => return Ok(AuthResult::Success),
                Round::Failure { remaining_methods, partial_success } => {
                    return Ok(AuthResult::Failure { remaining_methods, partial_success });
                }
                Round::InfoRequest { prompts, .. } => prompts,
            };
            let mut answers = Vec::new();
            for asked in prompts {
                let Some(answer) = password.take_if(|_| !asked.echo) else {
                    return Err(Phase::Login.failed(format!(
                        "it asked {} at login, which the box cannot answer; check the stored password, or use a key",
                        quoted(&asked.prompt)
                    )));
                };
                sending();
                answers.push(answer.to_owned());
            }
            round = self.handle.authenticate_keyboard_interactive_respond(answers).await.map_err(broke)?;
        }
        Err(Phase::Login.failed("its login never ended; use a key"))
    }
}

fn broke(error: russh::Error) -> Failure {
    Phase::Login.failed(format!("it hung up during the login ({}); check the account there", brief(&error)))
}

fn turned_away(user: &str, refused: &[&str], methods: &MethodSet) -> Failure {
    let methods: Vec<&str> = methods.iter().map(Into::into).collect();
    let cause = match refused {
        [] => "the box has no credential that it takes".into(),
        refused => format!("it refused {}", refused.join(" and ")),
    };
    Phase::Login.failed(format!(
        "authentication as {} failed: {cause} (it takes: {}); store a password or key with `portcullis secret \
         set`, or give the device the key from `portcullis public-key`",
        quoted(user),
        methods.join(", ")
    ))
}
