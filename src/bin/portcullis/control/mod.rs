//! The control socket. It carries a command line to the daemon, and that command's input and output.

mod client;
mod files;
mod server;
mod terminal;

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::{Sink, SinkExt, Stream, StreamExt, future};
use portcullis::store::Folder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;
use tokio_util::codec::{Framed, LengthDelimitedCodec};

pub use client::run;
pub use server::{listen, serve};

use crate::cli::io::Input;

/// A lock on a folder cannot be waited for together with a socket that may appear.
pub const LOCK_RETRY: Duration = Duration::from_millis(20);

/// The client starts with `Run`. The daemon answers with `Output`s, the last of them `Exit`.
#[derive(Serialize, Deserialize)]
enum FromClient {
    Run {
        arguments: Vec<String>,
    },
    Input(Input),
    /// In place of `Run`, for a command that reads its input as it comes.
    Attach {
        arguments: Vec<String>,
        terminal: Option<(u16, u16)>,
        on_screen: bool,
    },
}

/// Length-prefixed postcard messages. The stream ends at the first that cannot be read.
fn messages<Out: Serialize, In: DeserializeOwned>(
    socket: UnixStream,
) -> (impl Sink<Out, Error = io::Error> + Unpin, impl Stream<Item = In> + Unpin) {
    let (sink, stream) = Framed::new(socket, LengthDelimitedCodec::new()).split::<bytes::Bytes>();
    let encode =
        |message: Out| future::ready(postcard::to_stdvec(&message).map(Into::into).map_err(io::Error::other));
    let decode = |(): &mut (), frame: io::Result<bytes::BytesMut>| {
        future::ready(frame.ok().and_then(|frame| postcard::from_bytes(&frame).ok()))
    };
    (sink.with(encode), stream.scan((), decode))
}

/// Where the daemon listens if its disk cannot hold the socket. Such an address has no permissions, so each end
/// must check the other with [`is_owner`].
fn diskless_address(folder: &Folder) -> io::Result<SocketAddr> {
    let folder = folder.path().metadata()?;
    SocketAddr::from_abstract_name(format!("portcullis-{}-{}", folder.dev(), folder.ino()))
}

/// Whether the other end of `socket` is root, or owns the folder.
fn is_owner(folder: &Folder, socket: impl std::os::fd::AsFd) -> bool {
    rustix::net::sockopt::socket_peercred(socket).is_ok_and(|peer| {
        peer.uid.is_root() || folder.path().metadata().is_ok_and(|folder| folder.uid() == peer.uid.as_raw())
    })
}

/// The socket's path must fit in 108 bytes, so it is reached through a descriptor of its folder, which must
/// be kept open meanwhile.
fn short_path(folder: &Folder) -> io::Result<(File, PathBuf)> {
    use rustix::fs::{Mode, OFlags};
    let dir = File::from(rustix::fs::open(folder.path(), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
    let path = Folder::new(format!("/proc/self/fd/{}", dir.as_raw_fd())).socket();
    Ok((dir, path))
}
