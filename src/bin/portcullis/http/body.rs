//! Reading a request's body, within limits on its size, its time, and the memory that all bodies take.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::StreamExt;
use portcullis::limits::{HTTP_BODY, JSON_VALUES, SMALL_BODY};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

const BODY_DEADLINE: Duration = Duration::from_secs(30);
const DISCARD_DEADLINE: Duration = Duration::from_secs(5);
/// More values than this make a body large, however short it is.
const FEW_VALUES: usize = 512;

/// Large bodies that are being read or acted on. Agents have their own, so they cannot hold people up.
static AGENTS_TURNS: Semaphore = Semaphore::const_new(8);
static PEOPLES_TURNS: Semaphore = Semaphore::const_new(8);

#[derive(Clone, Copy, PartialEq)]
pub enum Sender {
    Stranger,
    Agent,
    Person,
}

/// A large body's place among those in memory. Keep it for as long as anything made from the body.
#[derive(Clone, Default)]
pub struct Turn(Option<Arc<SemaphorePermit<'static>>>);

impl Turn {
    async fn take(&mut self, sender: Sender) {
        if self.0.is_none() {
            let turns = if sender == Sender::Agent { &AGENTS_TURNS } else { &PEOPLES_TURNS };
            self.0 = turns.acquire().await.ok().map(Arc::new);
        }
    }
}

/// The whole of a JSON body. A large one waits for its turn, and a stranger's is refused.
pub async fn read_body(body: Body, sender: Sender) -> Result<(Bytes, Turn), Box<Response>> {
    let is_stranger = sender == Sender::Stranger;
    let (most_bytes, most_values) =
        if is_stranger { (SMALL_BODY, FEW_VALUES) } else { (HTTP_BODY, JSON_VALUES) };
    let read = async {
        let (mut chunks, mut whole, mut turn) = (body.into_data_stream(), Vec::new(), Turn::default());
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| {
                (StatusCode::BAD_REQUEST, "The body was cut off. Send it again.\n").into_response()
            })?;
            if whole.len() + chunk.len() > most_bytes {
                return Err(too_large(chunks, most_bytes).into());
            }
            if whole.len() + chunk.len() > SMALL_BODY {
                turn.take(sender).await;
            }
            whole.extend_from_slice(&chunk);
        }
        let values = values_in(&whole);
        if values > most_values {
            return Err(over_the_limit(&format!("{most_values} JSON values")).into());
        }
        if values > FEW_VALUES {
            turn.take(sender).await;
        }
        Ok((whole.into(), turn))
    };
    timeout(BODY_DEADLINE, read).await.unwrap_or_else(|_| {
        let seconds = BODY_DEADLINE.as_secs();
        let advice = format!("The body took over {seconds} s to arrive and get its turn. Send it again.\n");
        Err((StatusCode::REQUEST_TIMEOUT, advice).into_response().into())
    })
}

/// At least as many as parsing it would make, less one.
fn values_in(json: &[u8]) -> usize {
    let (mut values, mut in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => _ = bytes.next(),
            b',' | b'[' | b'{' if !in_string => values += 1,
            _ => {}
        }
    }
    values
}

pub fn too_large(rest: BodyDataStream, limit: usize) -> Response {
    // Most clients read only once they have sent everything, and closing on them would lose the answer.
    tokio::spawn(timeout(DISCARD_DEADLINE, rest.all(|chunk| std::future::ready(chunk.is_ok()))));
    let (count, unit) = if limit < 1 << 20 { (limit >> 10, "KiB") } else { (limit >> 20, "MiB") };
    over_the_limit(&format!("{count} {unit}"))
}

fn over_the_limit(limit: &str) -> Response {
    let advice = format!("The body is over the limit of {limit}. Split the work into smaller calls.\n");
    (StatusCode::PAYLOAD_TOO_LARGE, advice).into_response()
}

#[cfg(test)]
mod tests {
    use super::values_in;

    #[test]
    fn punctuation_inside_a_string_is_no_value() {
        assert_eq!(values_in(br#"{"a,\"[": "\\", "b": [1, 2]}"#), 4);
    }
}
