//! A terminal's WebSocket. Binary frames carry keys one way, and the other way an offset and output.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::Message;
use bytes::Bytes;
use portcullis::host::transport::Control;
use portcullis::ops::{AttachMode, AttachOptions, ConsoleEvent, Keyboard, StartAt, Viewer};
use portcullis::{Code, Refusal, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc, watch};

use super::call::Call;
use super::socket::{self, Receiver, Sender};
use super::table::Api;

/// Output that the page may have yet to draw. Past this nothing is sent, so nothing piles up in the browser.
const WINDOW: usize = 128 << 10;
/// A page that falls further behind gets a gap. It is six minutes of a full line at 115200 baud.
const MAX_LAG: u64 = 4 << 20;
/// Keys and orders that wait behind a paste.
const QUEUE: usize = 256;
const QUEUE_BYTES: usize = 2 << 20;
const BREAK: Duration = Duration::from_millis(500);

pub fn routes(api: &mut Api) {
    api.add("GET /hosts/{host}/console", "Watch a console, or type on it", |c: Call, opening: Opening| {
        socket::upgrade(c, |c, out, from_page| converse(c, opening, out, from_page))
    });
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Opening {
    #[serde(default)]
    mode: AttachMode,
    /// The offset in the last frame that was received, to go on from there.
    offset: Option<u64>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Order {
    #[serde(skip)]
    Keys(Bytes),
    Paste {
        text: String,
    },
    Resize {
        columns: u16,
        rows: u16,
    },
    Take,
    Release,
    Break,
    Baud {
        rate: u32,
    },
    /// Drops the paste under way, and all that waits behind it.
    Stop,
    /// So many more bytes of output have been drawn.
    Drawn {
        bytes: usize,
    },
}

/// An order, with its part of `QUEUE_BYTES`.
type Waiting = (Order, OwnedSemaphorePermit);

async fn converse(c: Call, opening: Opening, out: Arc<Sender>, from_page: Receiver) -> Option<()> {
    let start = opening.offset.map_or(StartAt::Recent, StartAt::Offset);
    let options = AttachOptions { mode: opening.mode, start, max_lag: MAX_LAG, ..AttachOptions::default() };
    let attachment = match c.core.attach(&c.person, c.part("host"), options).await {
        Ok(attachment) => attachment,
        Err(refusal) => return complain(&out, &refusal).await,
    };
    let (undrawn, stop, (orders, queue)) = (watch::Sender::new(0), Notify::new(), mpsc::channel(QUEUE));
    tokio::select! {
        end = show(attachment.viewer, &out, &undrawn) => end,
        end = listen(from_page, &out, &undrawn, orders, &stop) => end,
        end = obey(&attachment.keyboard, &out, queue, &stop) => end,
    }
}

async fn show(mut viewer: Viewer, out: &Sender, undrawn: &watch::Sender<usize>) -> Option<()> {
    let mut room = undrawn.subscribe();
    loop {
        room.wait_for(|&bytes| bytes < WINDOW).await.ok()?;
        let news = match viewer.next().await {
            ConsoleEvent::Output { bytes, next } => {
                undrawn.send_modify(|undrawn| *undrawn += bytes.len());
                out.send(Message::binary([&next.to_be_bytes(), &bytes[..]].concat())).await?;
                continue;
            }
            ConsoleEvent::Gap { lost } => json!({ "type": "gap", "lost": lost }),
            ConsoleEvent::Presence(presence) => json!({ "type": "presence", "presence": presence }),
            ConsoleEvent::Online => json!({ "type": "online" }),
            ConsoleEvent::Offline { why } => json!({ "type": "offline", "why": why }),
            ConsoleEvent::Ended(why) => return out.json(&json!({ "type": "ended", "why": why })).await,
        };
        out.json(&news).await?;
    }
}

/// Never waits for the device, so that a paste can be stopped and output goes on meanwhile.
async fn listen(
    mut from_page: Receiver,
    out: &Sender,
    undrawn: &watch::Sender<usize>,
    orders: mpsc::Sender<Waiting>,
    stop: &Notify,
) -> Option<()> {
    let room = Arc::new(Semaphore::new(QUEUE_BYTES));
    loop {
        let (size, order) = match from_page.next().await? {
            Message::Binary(keys) => (keys.len(), Ok(Order::Keys(keys))),
            Message::Text(text) => (text.len(), serde_json::from_str(&text)),
            _ => continue,
        };
        match order {
            Ok(Order::Drawn { bytes }) => {
                undrawn.send_modify(|undrawn| *undrawn = undrawn.saturating_sub(bytes))
            }
            Ok(Order::Stop) => stop.notify_one(),
            Ok(order) => {
                let room = room.clone().try_acquire_many_owned(size as u32);
                if !room.is_ok_and(|room| orders.try_send((order, room)).is_ok()) {
                    // With a key missing, the rest could spell something else.
                    stop.notify_one();
                    let problem =
                        "More was typed than the line can take, and what was waiting has been dropped.";
                    complain(out, &Code::Limit.because(problem, "Check the screen, and paste long text."))
                        .await?;
                }
            }
            Err(error) => {
                let refusal = Code::BadArgument
                    .because(format!("That is no order: {error}."), "Send keys as binary frames.");
                complain(out, &refusal).await?;
            }
        }
    }
}

async fn obey(
    keyboard: &Keyboard,
    out: &Sender,
    mut queue: mpsc::Receiver<Waiting>,
    stop: &Notify,
) -> Option<()> {
    loop {
        let next = async {
            let (order, _room) = queue.recv().await?;
            Some((matches!(order, Order::Paste { .. }), carry_out(keyboard, order).await))
        };
        let (ends_paste, result) = tokio::select! {
            biased;
            () = stop.notified() => {
                while queue.try_recv().is_ok() {}
                (true, Ok(()))
            }
            done = next => done?,
        };
        if let Err(refusal) = result {
            complain(out, &refusal).await?;
        }
        if ends_paste {
            out.json(&json!({ "type": "pasted" })).await?;
        }
    }
}

async fn carry_out(keyboard: &Keyboard, order: Order) -> Result<()> {
    match order {
        Order::Keys(keys) => keyboard.send(&keys).await?,
        Order::Paste { text } => keyboard.paste(&text).await?,
        Order::Resize { columns, rows } => keyboard.resize(columns, rows).await,
        Order::Take => keyboard.take().await?,
        Order::Release => keyboard.release(),
        Order::Break => keyboard.control(Control::Break(BREAK)).await?,
        Order::Baud { rate } => keyboard.control(Control::Baud(rate)).await?,
        Order::Stop | Order::Drawn { .. } => {}
    }
    Ok(())
}

async fn complain(out: &Sender, refusal: &Refusal) -> Option<()> {
    out.json(&json!({ "type": "refused", "error": refusal })).await
}
