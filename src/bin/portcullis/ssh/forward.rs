//! `ssh -J` and `ssh -L`: to a configured SSH host, or to a console as a serial port. Nowhere else.

use portcullis::identity::Person;
use portcullis::{Code, Core, Refusal};
use russh::server::{ChannelOpenHandle, Msg};
use russh::{Channel, ChannelOpenFailure};

use super::port::Port;

const RFC_2217: u32 = 2217;

pub async fn run(
    core: Core,
    person: Person,
    target: (String, u32),
    channel: Channel<Msg>,
    reply: ChannelOpenHandle,
) {
    let (host, port) = target;
    if port == RFC_2217 {
        match Port::open(&core, &person, &host).await {
            Ok(port) => {
                reply.accept().await;
                // It outlives this task, to send the client's last bytes and put the line back as it was.
                tokio::spawn(port.serve(channel.into_stream()));
            }
            Err(refusal) => refuse(reply, &refusal).await,
        }
    } else {
        match core.jump(&person, &host, port).await {
            Ok(jump) => {
                reply.accept().await;
                jump.carry(channel.into_stream()).await;
            }
            Err(refusal) => refuse(reply, &refusal).await,
        }
    }
}

/// OpenSSH prints the reason.
async fn refuse(reply: ChannelOpenHandle, refusal: &Refusal) {
    let kind = match refusal.code {
        Code::Unavailable => ChannelOpenFailure::ConnectFailed,
        _ => ChannelOpenFailure::AdministrativelyProhibited,
    };
    reply.reject(ChannelOpenFailure::Other { code: kind.code(), reason: refusal.to_string() }).await;
}
