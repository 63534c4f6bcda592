//! What every WebSocket shares: its limits, its heartbeat, and its end when the person's access ends.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::Response;
use bytes::Bytes;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use portcullis::{Code, Result, limits};
use serde::Serialize;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::call::Call;
use super::openapi::{Answer, Description};
use super::table::Output;
use crate::in_place::in_place;

pub const HEARTBEAT: Duration = Duration::from_secs(20);
/// A browser answers each ping, even from a hidden tab. One that has not for this long is gone.
const SILENCE: Duration = Duration::from_secs(50);
const SOCKETS_PER_USER: usize = 128;

/// An upgraded socket has left the listener's count of connections, so it is counted here.
static PLACES: LazyLock<Mutex<HashMap<String, Arc<Semaphore>>>> = LazyLock::new(Mutex::default);

pub struct Upgraded(Response);

impl Output for Upgraded {
    fn describe(_: &mut Description) -> Answer {
        Answer::WebSocket
    }

    fn respond(self) -> Response {
        self.0
    }
}

/// Each method of the two halves returns `None` once the other side has gone.
pub struct Sender(tokio::sync::Mutex<SplitSink<WebSocket, Message>>);
pub struct Receiver(SplitStream<WebSocket>);

pub async fn upgrade<F: Future<Output = Option<()>> + Send + 'static>(
    mut call: Call,
    converse: impl FnOnce(Call, Arc<Sender>, Receiver) -> F + Send + 'static,
) -> Result<Upgraded> {
    let upgrade =
        WebSocketUpgrade::from_request_parts(&mut call.guest.parts, &()).await.map_err(|error| {
            Code::BadArgument
                .because(format!("{}.", error.body_text()), "Connect to this route as a WebSocket.")
        })?;
    let fresh = || Arc::new(Semaphore::new(SOCKETS_PER_USER));
    let places = PLACES.lock().entry(call.person.name().into()).or_insert_with(fresh).clone();
    let place = places.try_acquire_owned().map_err(|_| {
        Code::Limit
            .because(format!("You have {SOCKETS_PER_USER} WebSockets open."), "Close some terminals or tabs.")
    })?;
    let upgrade = upgrade
        .max_message_size(limits::HTTP_BODY)
        .max_frame_size(limits::HTTP_BODY)
        .read_buffer_size(4 << 10);
    Ok(Upgraded(upgrade.on_upgrade(move |socket| {
        in_place(async move {
            let (_place, ended, (sink, stream)) = (place, call.person.ended(), socket.split());
            let sender = Arc::new(Sender(sink.into()));
            tokio::select! {
                biased;
                () = ended => {}
                _ = sender.beat() => {}
                _ = converse(call, sender.clone(), Receiver(stream)) => {}
            }
        })
    })))
}

impl Sender {
    pub async fn json(&self, message: &impl Serialize) -> Option<()> {
        self.send(Message::text(serde_json::to_string(message).ok()?)).await
    }

    pub async fn send(&self, message: Message) -> Option<()> {
        self.0.lock().await.send(message).await.ok()
    }

    /// A page cannot see pings, so it gets a message too.
    async fn beat(&self) -> Option<()> {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            self.send(Message::Ping(Bytes::new())).await?;
            self.send(Message::text(r#"{"type":"beat"}"#)).await?;
        }
    }
}

impl Receiver {
    pub async fn next(&mut self) -> Option<Message> {
        timeout(SILENCE, self.0.next()).await.ok()??.ok()
    }
}
