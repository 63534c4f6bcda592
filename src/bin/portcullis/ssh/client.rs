//! What one client may ask for. russh refuses whatever has no method here: remote, socket, agent and X11
//! forwarding among them.

use std::collections::{HashMap, HashSet};

use portcullis::identity::{Origin, Person};
use portcullis::{Code, Result};
use russh::keys::Algorithm;
use russh::server::{Auth, ChannelOpenHandle, Handler, Msg, PublicKeyOffer, Session, VerifiedPublicKey};
use russh::{Channel, ChannelId, Error, MethodKind, MethodSet, Pty};
use tokio::sync::oneshot;
use tokio::task::{AbortHandle, JoinSet};

use super::{forward, session};
use crate::in_place::in_place;
use crate::serve::Daemon;

pub fn methods() -> MethodSet {
    [MethodKind::PublicKey, MethodKind::Password][..].into()
}

pub struct Client {
    daemon: Daemon,
    origin: Origin,
    /// Takes the person, or the reason to hang up. Once it is spent, nobody else can sign in.
    verdict: Option<oneshot::Sender<Result<Person>>>,
    /// Set only by a proved credential, together with the host from that same request's `USER:HOST`.
    signed_in: Option<(Person, Option<String>)>,
    /// The name under which keys were offered in vain.
    tried_keys_as: Option<String>,
    tasks: JoinSet<()>,
    channels: HashMap<ChannelId, AbortHandle>,
    /// Session channels that have yet to be given a command.
    unused: HashSet<ChannelId>,
}

/// `USER` or `USER:HOST`.
fn split(login: &str) -> (&str, Option<&str>) {
    login
        .split_once(':')
        .map_or((login, None), |(user, host)| (user, Some(host).filter(|host| !host.is_empty())))
}

fn try_again() -> Auth {
    Auth::Reject { proceed_with_methods: Some(methods()), partial_success: false }
}

impl Client {
    pub fn new(daemon: Daemon, origin: Origin, verdict: oneshot::Sender<Result<Person>>) -> Self {
        Self {
            daemon,
            origin,
            verdict: Some(verdict),
            signed_in: None,
            tried_keys_as: None,
            tasks: JoinSet::new(),
            channels: HashMap::new(),
            unused: HashSet::new(),
        }
    }

    fn judge(&mut self, outcome: Result<Person>, host: Option<&str>) -> Auth {
        let is_final = !outcome.as_ref().is_err_and(|refusal| refusal.code == Code::Unauthenticated);
        let Some(verdict) = self.verdict.take_if(|_| is_final) else { return try_again() };
        self.signed_in = outcome.clone().ok().map(|person| (person, host.map(Into::into)));
        let _ = verdict.send(outcome);
        if self.signed_in.is_some() { Auth::Accept } else { try_again() }
    }

    fn spawn(&mut self, channel: ChannelId, work: impl Future<Output = ()> + Send + 'static) {
        while self.tasks.try_join_next().is_some() {}
        self.channels.retain(|_, task| !task.is_finished());
        self.channels.insert(channel, self.tasks.spawn(in_place(work)));
    }

    /// Only answers. The channel's own task gets the request too, and acts on it.
    fn start(&mut self, channel: ChannelId, session: &mut Session) -> Result<(), Error> {
        if self.unused.remove(&channel) {
            session.channel_success(channel)
        } else {
            session.channel_failure(channel)
        }
    }
}

/// Offering keys that do not fit is how every client finds the one that does, so only giving up is a failure.
impl Drop for Client {
    fn drop(&mut self) {
        if let (None, Some(name)) = (&self.signed_in, &self.tried_keys_as) {
            self.daemon.core.sign_in_failed(name, "no key was accepted", self.origin);
        }
    }
}

impl Handler for Client {
    type Error = Error;

    async fn auth_password(&mut self, login: &str, password: &str) -> Result<Auth, Error> {
        let (name, host) = split(login);
        let outcome = self.daemon.core.sign_in(name, password, self.origin).await;
        Ok(self.judge(outcome, host))
    }

    async fn auth_publickey_offered(
        &mut self,
        login: &str,
        offer: PublicKeyOffer<'_>,
    ) -> Result<Auth, Error> {
        let (name, _) = split(login);
        self.tried_keys_as = Some(name.into());
        let signs_with_sha1 = *offer.algorithm == Algorithm::Rsa { hash: None };
        let worth_signing = !signs_with_sha1 && self.daemon.core.would_take_key(name, offer.public_key);
        Ok(if worth_signing { Auth::Accept } else { try_again() })
    }

    async fn auth_publickey(&mut self, login: &str, key: VerifiedPublicKey<'_>) -> Result<Auth, Error> {
        let (name, host) = split(login);
        let outcome = self.daemon.core.sign_in_with_key(name, key.public_key, self.origin);
        Ok(self.judge(outcome, host))
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Error> {
        if let Some((person, host)) = self.signed_in.clone() {
            reply.accept().await;
            self.unused.insert(channel.id());
            self.spawn(channel.id(), session::run(self.daemon.clone(), person, host, channel));
        }
        Ok(())
    }

    async fn channel_open_direct_tcpip(
        &mut self,
        channel: Channel<Msg>,
        host: &str,
        port: u32,
        _origin: &str,
        _origin_port: u32,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Error> {
        if let Some((person, _)) = self.signed_in.clone() {
            let core = self.daemon.core.clone();
            self.spawn(channel.id(), forward::run(core, person, (host.into(), port), channel, reply));
        }
        Ok(())
    }

    async fn channel_close(&mut self, channel: ChannelId, _: &mut Session) -> Result<(), Error> {
        self.unused.remove(&channel);
        self.channels.remove(&channel).inspect(AbortHandle::abort);
        Ok(())
    }

    async fn pty_request(
        &mut self,
        channel: ChannelId,
        _term: &str,
        _columns: u32,
        _rows: u32,
        _width: u32,
        _height: u32,
        _modes: &[(Pty, u32)],
        session: &mut Session,
    ) -> Result<(), Error> {
        session.channel_success(channel)
    }

    async fn shell_request(&mut self, channel: ChannelId, session: &mut Session) -> Result<(), Error> {
        self.start(channel, session)
    }

    async fn exec_request(
        &mut self,
        channel: ChannelId,
        _: &[u8],
        session: &mut Session,
    ) -> Result<(), Error> {
        self.start(channel, session)
    }

    // russh leaves these three unanswered, and a client that asked for an answer would wait for ever.

    async fn subsystem_request(
        &mut self,
        channel: ChannelId,
        _: &str,
        session: &mut Session,
    ) -> Result<(), Error> {
        session.channel_failure(channel)
    }

    async fn env_request(
        &mut self,
        channel: ChannelId,
        _: &str,
        _: &str,
        session: &mut Session,
    ) -> Result<(), Error> {
        session.channel_failure(channel)
    }

    async fn x11_request(
        &mut self,
        channel: ChannelId,
        _single: bool,
        _protocol: &str,
        _cookie: &str,
        _screen: u32,
        session: &mut Session,
    ) -> Result<(), Error> {
        session.channel_failure(channel)
    }
}
