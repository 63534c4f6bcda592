//! An SSH connection with one shell on a PTY. Much network gear takes no second channel, no command of its
//! own and no environment, so none is ever asked for.

mod algorithms;
mod login;

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use russh::client::{self, Handle, Msg};
use russh::keys::{Algorithm, HashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{ChannelMsg, ChannelReadHalf, ChannelWriteHalf};
use schemars::JsonSchema;
use serde::Serialize;

use super::socket::Socket;
use super::{Control, Failure, Link, Phase, Size, TERMINAL_TYPE, unless_stalled};
use crate::config::Ssh;
use crate::dialect::reader::Timing;
use crate::text::{clip, visible};
pub(crate) use login::{Credentials, Password, is_private_key, private_key};

const CLOSED: &str = "the device closed the connection";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct HostKey {
    /// Such as `ssh-ed25519`.
    pub algorithm: String,
    pub fingerprint: String,
}

/// Lets any key finish the key exchange, which proves that the device holds it. [`Greeted::new`] judges it.
struct Witness(Arc<OnceLock<PublicKey>>);

impl client::Handler for Witness {
    type Error = russh::Error;

    async fn check_server_key(&mut self, key: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        Ok(self.0.set(key.public_key()).is_ok())
    }
}

/// A connection to a device that has proved the expected key. Nothing else can be logged in to.
pub(crate) struct Greeted {
    socket: Socket,
    handle: Handle<Witness>,
    legacy: bool,
}

impl Greeted {
    /// Gives the key that the device has, and a connection only if that is the `trusted` one. A device has
    /// keys of several types, so each is asked for before it is taken to have changed.
    pub async fn new(ssh: &Ssh, trusted: Option<&str>) -> Result<(HostKey, Option<Self>), Failure> {
        let (mut passed_over, mut first) = (Vec::new(), None);
        loop {
            let (greeted, key) = match Self::handshake(ssh, &passed_over).await {
                Ok(shaken) => shaken,
                Err(failure) => return first.map(|key| (key, None)).ok_or(failure),
            };
            let fingerprint = key.fingerprint(HashAlg::Sha256).to_string();
            let shown = HostKey { algorithm: key.algorithm().to_string(), fingerprint };
            if trusted == Some(&shown.fingerprint) {
                return Ok((shown, Some(greeted)));
            }
            let first = first.get_or_insert(shown);
            if trusted.is_none() || passed_over.contains(&key.algorithm()) {
                return Ok((first.clone(), None));
            }
            passed_over.push(key.algorithm());
        }
    }

    async fn handshake(ssh: &Ssh, passed_over: &[Algorithm]) -> Result<(Self, PublicKey), Failure> {
        let (socket, stream) = Socket::connect(&ssh.address).await?;
        let (config, key) = (algorithms::config(ssh.legacy_algorithms, passed_over), Arc::default());
        let shake = client::connect_stream(Arc::new(config), stream, Witness(Arc::clone(&key)));
        let explain = |error| match error {
            russh::Error::NoCommonAlgo { kind, theirs, .. } => algorithms::mismatch(&kind, &theirs),
            error => format!(
                "the SSH handshake failed ({}); check that the port is SSH's, and that the box may connect",
                brief(&error)
            ),
        };
        let shake = async { shake.await.map_err(|error| Phase::Handshake.failed(explain(error))) };
        let handle = Phase::Handshake.within(shake).await?;
        let key = key.get().cloned().ok_or_else(|| Phase::HostKey.failed("it showed no host key"))?;
        Ok((Self { socket, handle, legacy: ssh.legacy_algorithms }, key))
    }

    pub async fn shell(self, size: Size) -> Result<Shell, Failure> {
        let failed = |error| Phase::Shell.failed(format!("it gave no session ({})", brief(&error)));
        let Size { columns, rows } = size;
        let open = async {
            let (mut half, writer) = self.handle.channel_open_session().await.map_err(failed)?.split();
            let mut unread = Vec::new();
            let pty = writer.request_pty(true, TERMINAL_TYPE, columns.into(), rows.into(), 0, 0, &[]);
            pty.await.map_err(failed)?;
            granted(&mut half, &mut unread, "a terminal").await?;
            writer.request_shell(true).await.map_err(failed)?;
            granted(&mut half, &mut unread, "a shell").await?;
            Ok((Reading { half, unread: unread.into() }, writer))
        };
        let (reading, writer) = Phase::Shell.within(open).await?;
        let (size, exit_status) = (Mutex::new(size), OnceLock::new());
        Ok(Shell { connection: self, reading: reading.into(), writer, size, exit_status })
    }
}

/// Waits for the answer to a request. Some gear prints first, and that is the answer.
async fn granted(half: &mut ChannelReadHalf, unread: &mut Vec<u8>, what: &str) -> Result<(), Failure> {
    loop {
        match half.wait().await {
            Some(ChannelMsg::Success) => return Ok(()),
            Some(ChannelMsg::Data { data } | ChannelMsg::ExtendedData { data, .. }) => {
                unread.extend_from_slice(&data);
                return Ok(());
            }
            Some(ChannelMsg::Failure | ChannelMsg::Close) | None => {
                return Err(Phase::Shell.failed(format!("it refused {what}; allow the account one")));
            }
            Some(_) => {}
        }
    }
}

/// An error may quote the device.
fn brief(error: &impl std::fmt::Display) -> String {
    visible(clip(&error.to_string(), 200)).into_owned()
}

pub(crate) struct Shell {
    connection: Greeted,
    reading: tokio::sync::Mutex<Reading>,
    writer: ChannelWriteHalf<Msg>,
    size: Mutex<Size>,
    exit_status: OnceLock<i32>,
}

struct Reading {
    half: ChannelReadHalf,
    unread: Bytes,
}

impl Link for Shell {
    fn read<'a>(&'a self, buffer: &'a mut [u8]) -> BoxFuture<'a, Result<usize, String>> {
        Box::pin(async move {
            let Reading { half, unread } = &mut *self.reading.lock().await;
            while unread.is_empty() {
                match half.wait().await {
                    Some(ChannelMsg::Data { data } | ChannelMsg::ExtendedData { data, .. }) => *unread = data,
                    Some(ChannelMsg::ExitStatus { exit_status }) => {
                        let _ = self.exit_status.set(exit_status.cast_signed());
                    }
                    Some(ChannelMsg::Close) | None => {
                        let ended = |status| format!("its session ended with status {status}");
                        return Err(self.exit_status().map_or(CLOSED.into(), ended));
                    }
                    Some(_) => {}
                }
            }
            self.connection.socket.acknowledge();
            Ok(super::hand_over(unread, buffer))
        })
    }

    fn write<'a>(&'a self, bytes: &'a [u8]) -> BoxFuture<'a, Result<(), String>> {
        let write = self.writer.data_bytes(Bytes::copy_from_slice(bytes));
        Box::pin(async { unless_stalled(write).await?.map_err(|_| CLOSED.into()) })
    }

    fn control(&self, _: Control) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async { Err("the box cannot send BREAK or line controls over SSH".into()) })
    }

    fn timing(&self) -> Timing {
        self.connection.socket.timing()
    }

    fn has_unread(&self) -> bool {
        self.connection.socket.has_unread()
    }

    fn resize(&self, columns: u16, rows: u16) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async move {
            let size = Size { columns, rows };
            if std::mem::replace(&mut *self.size.lock(), size) == size {
                return Ok(());
            }
            let change = self.writer.window_change(columns.into(), rows.into(), 0, 0);
            unless_stalled(change).await?.map_err(|_| CLOSED.into())
        })
    }

    fn exit_status(&self) -> Option<i32> {
        self.exit_status.get().copied()
    }
}
