//! The SSH server. It offers the command line, consoles, and two kinds of forwarding. It has no shell.

mod client;
pub mod demo;
mod forward;
mod port;
mod session;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use portcullis::identity::Origin;
use russh::keys::{HashAlg, PrivateKey};
use russh::server::{Config, start_stream};
use russh::{Disconnect, SshId};
use tokio::io::BufReader;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::http::connections::{Connections, Place};
use crate::serve::Daemon;
use client::Client;

/// Long enough to check a fingerprint, find a security key and type a password.
const SIGN_IN_DEADLINE: Duration = Duration::from_secs(120);
/// A program sends its version at once, so this needs to cover only the network.
const GREETING_DEADLINE: Duration = Duration::from_secs(15);
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const MISSED_KEEP_ALIVES: usize = 3;
/// For a peer that takes no bytes at all. An answer to a keep-alive counts as activity.
const STALL_DEADLINE: Duration = Duration::from_secs(120);
/// For a last message to reach a client that is being sent away.
const PARTING: Duration = Duration::from_secs(1);
/// Holds the packet of a key. Longer reads pass the buffer by.
const KEYS_BYTES: usize = 512;

pub async fn serve(listener: TcpListener, host_key: PrivateKey, daemon: Daemon) {
    let fingerprint = host_key.fingerprint(HashAlg::Sha256);
    daemon
        .listen
        .ssh
        .inspect(|address| tracing::info!("serving ssh://{address} with the host key {fingerprint}"));
    let (config, connections, mut clients) =
        (Arc::new(config(host_key)), Connections::default(), JoinSet::new());
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                let (config, daemon, place) = (config.clone(), daemon.clone(), connections.admit(peer.ip()));
                // Boxed, as each future that it is handed to would keep room for a copy of it.
                clients.spawn(async move {
                    place.hold(Box::pin(converse(stream, peer, config, daemon, &place))).await
                });
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_secs(1)).await;
            }
        }
        while clients.try_join_next().is_some() {}
    }
}

fn config(host_key: PrivateKey) -> Config {
    let mut config = Config::default();
    config.server_id = SshId::Standard("SSH-2.0-Portcullis".into());
    config.keys = vec![host_key];
    config.methods = client::methods();
    // The core paces passwords. A pause here would only be paid for each key that an ssh-agent offers.
    config.auth_rejection_time = Duration::ZERO;
    config.max_auth_attempts = 32;
    config.max_channels = 32;
    // The most that one channel's unread input can hold.
    config.window_size = 1 << 20;
    config.keepalive_interval = Some(KEEP_ALIVE);
    config.keepalive_max = MISSED_KEEP_ALIVES;
    config.inactivity_timeout = Some(STALL_DEADLINE);
    config
}

/// One connection. When this returns or is dropped, so are the socket and every channel's task.
async fn converse(
    stream: TcpStream,
    peer: SocketAddr,
    config: Arc<Config>,
    daemon: Daemon,
    place: &Place,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    // russh reads a packet's length, then the rest, and then once more to find that no other follows.
    let stream = BufReader::with_capacity(KEYS_BYTES, stream);
    let (began, (verdict, signed_in)) = (Instant::now(), oneshot::channel());
    let client = Client::new(daemon, Origin::ssh(peer), verdict);
    let (handle, session) =
        timeout_at(began + GREETING_DEADLINE, start_stream(config, stream, client)).await??;
    let oversee = async {
        let why = match timeout_at(began + SIGN_IN_DEADLINE, signed_in).await {
            Ok(Ok(Ok(person))) => {
                place.known_as(person.name());
                person.ended().await;
                // Its channels have stopped already, and are saying why.
                sleep(PARTING).await;
                person.still_valid().err().map(|refusal| refusal.to_string()).unwrap_or_default()
            }
            Ok(Ok(Err(refusal))) => refusal.to_string(),
            _ => "Signing in took too long.".into(),
        };
        let _ = timeout(PARTING, handle.disconnect(Disconnect::ByApplication, why, String::new())).await;
        sleep(PARTING).await;
    };
    tokio::select! {
        biased;
        ended = session => Ok(ended?),
        () = oversee => Ok(()),
    }
}
