//! The daemon's end of the control socket.

use std::fs::{self, DirBuilder, Permissions};
use std::net::Ipv4Addr;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};

use anyhow::Context;
use futures_util::{SinkExt, StreamExt};
use portcullis::store::Folder;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;

use super::{FromClient, LOCK_RETRY, diskless_address, is_owner, messages, short_path};
use crate::cli::{self, io::Io};
use crate::http::connections::{Connections, Place};
use crate::serve::Daemon;

/// Only root and the daemon's own user and group can connect. The caller holds the folder's lock.
pub fn listen(folder: &Folder) -> anyhow::Result<UnixListener> {
    let bind = || {
        // Made out of everyone's reach, so that it is never open under a lax umask.
        let hidden = Folder::new(folder.path().join(".control"));
        let _ = fs::remove_dir_all(hidden.path());
        DirBuilder::new().mode(0o700).create(hidden.path())?;
        let (_dir, path) = short_path(&hidden)?;
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(hidden.socket(), Permissions::from_mode(0o660))?;
        fs::rename(hidden.socket(), folder.socket())?;
        fs::remove_dir(hidden.path()).map(|()| listener)
    };
    let diskless = |error: std::io::Error| {
        tracing::warn!("{} cannot be made ({error}), so commands need sudo", folder.socket().display());
        let listener = std::os::unix::net::UnixListener::bind_addr(&diskless_address(folder)?)?;
        listener.set_nonblocking(true)?;
        UnixListener::from_std(listener)
    };
    bind()
        .or_else(diskless)
        .with_context(|| format!("{} cannot be made. Check the folder's owner", folder.socket().display()))
}

pub async fn serve(listener: UnixListener, daemon: Daemon) {
    let (connections, mut clients) = (Connections::default(), JoinSet::new());
    let has_permissions = listener.local_addr().is_ok_and(|address| address.as_pathname().is_some());
    loop {
        match listener.accept().await {
            Ok((socket, _)) if !has_permissions && !is_owner(daemon.core.folder(), &socket) => {}
            Ok((socket, _)) => {
                let (daemon, place) = (daemon.clone(), connections.admit(Ipv4Addr::LOCALHOST.into()));
                clients.spawn(async move { place.hold(session(socket, daemon, &place)).await });
            }
            // Out of descriptors, most likely.
            Err(_) => tokio::time::sleep(LOCK_RETRY).await,
        }
        while clients.try_join_next().is_some() {}
    }
}

/// The command is dropped when its client goes away.
async fn session(socket: UnixStream, daemon: Daemon, place: &Place) -> Option<()> {
    let person = daemon.core.local_person(socket.peer_cred().ok()?.uid());
    let (mut sink, mut stream) = messages(socket);
    let (mut io, input, mut output) = Io::new();
    let arguments = match stream.next().await? {
        FromClient::Run { arguments } => arguments,
        FromClient::Attach { arguments, terminal, on_screen } => {
            (io.terminal, io.on_screen) = (terminal, on_screen);
            arguments
        }
        FromClient::Input(_) => return None,
    };
    place.known_as(person.name());
    let forward_input = async {
        while let Some(FromClient::Input(message)) = stream.next().await {
            let _ = input.send(message).await;
        }
    };
    let forward_output = async {
        while let Some(message) = output.recv().await {
            if sink.send(message).await.is_err() {
                break;
            }
        }
    };
    tokio::select! {
        () = forward_input => {}
        _ = async { tokio::join!(cli::run_line(&daemon, &person, arguments, io), forward_output) } => {}
    }
    Some(())
}
