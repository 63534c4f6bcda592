//! One JSON-RPC message out to the box, and whatever comes back written to standard output.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use futures_util::StreamExt;
use http_body_util::{BodyExt, Limited};
use hyper::Response;
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::{Value, json};
use sse_stream::SseStream;
use tokio::io::{AsyncWriteExt, Stdout};

use super::MAX_LINE;
use super::link::Link;

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
const INTERNAL_ERROR: i32 = -32603;

/// No call waits on the box for more than 50 s, and clients give up at 60.
const ANSWER_DEADLINE: Duration = Duration::from_secs(57);
const LOST: &str = "The connection to the box was lost before it answered, so the call may or may not have \
    been taken. Look in get_command_history before you repeat it, or repeat it with the same idempotency_key";

pub struct Relay {
    link: Link,
    /// The revision that `initialize` settled on. From 2026-07-28 each message names its own.
    negotiated: parking_lot::Mutex<Option<String>>,
    stdout: tokio::sync::Mutex<Stdout>,
}

impl Relay {
    pub fn new(link: Link) -> Self {
        Self { link, negotiated: None.into(), stdout: tokio::io::stdout().into() }
    }

    /// A request always gets exactly one response: the box's, or an error that says what to do.
    pub async fn forward(&self, message: Value) {
        let id = message.get("method").and(message.get("id"));
        let outcome = tokio::time::timeout(ANSWER_DEADLINE, self.exchange(&message, id)).await;
        match (outcome.unwrap_or_else(|_| Err(anyhow!(LOST))), id) {
            (Ok(Some(response)), _) => self.emit(&response).await,
            (Ok(None), _) => {}
            (Err(error), Some(id)) => self.refuse(id, INTERNAL_ERROR, &format!("{error:#}")).await,
            (Err(error), None) => eprintln!("portcullis bridge: {error:#}"),
        }
    }

    pub async fn refuse(&self, id: &Value, code: i32, why: &str) {
        // Some clients show a failed start only in their log of this stream.
        eprintln!("portcullis bridge: {why}");
        self.emit(&json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": why } })).await;
    }

    async fn exchange(&self, message: &Value, id: Option<&Value>) -> anyhow::Result<Option<Value>> {
        let headers = headers(message, self.negotiated.lock().as_deref());
        let mut connection = self.link.connect().await?;
        let response =
            connection.send_request(self.link.post(headers, message.to_string())).await.context(LOST)?;
        let answer = self.read(response).await?;
        self.link.keep(connection);
        let Some(id) = id else { return Ok(None) };
        let mut answer = answer.context(LOST)?;
        // An error found before the box parsed the message carries no id.
        answer["id"] = id.clone();
        if message["method"] == "initialize" {
            *self.negotiated.lock() = answer["result"]["protocolVersion"].as_str().map(str::to_owned);
        }
        Ok(Some(answer))
    }

    /// Passes notifications on as they come, and returns the response.
    async fn read(&self, response: Response<Incoming>) -> anyhow::Result<Option<Value>> {
        let (head, body) = response.into_parts();
        if head
            .headers
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
        {
            let (mut events, mut answer) = (SseStream::new(body), None);
            while let Some(Ok(event)) = events.next().await {
                match event.data.and_then(|data| serde_json::from_str::<Value>(&data).ok()) {
                    Some(message) if is_response(&message) => answer = Some(message),
                    Some(message) => self.emit(&message).await,
                    None => {}
                }
            }
            return Ok(answer);
        }
        let body =
            Limited::new(body, MAX_LINE).collect().await.map_err(|e| anyhow!(e)).context(LOST)?.to_bytes();
        match serde_json::from_slice(&body) {
            Ok(message) if is_response(&message) => Ok(Some(message)),
            _ if head.status == hyper::StatusCode::ACCEPTED => Ok(None),
            _ => bail!(
                "{} answered {}: {:.500}",
                self.link.url,
                head.status,
                String::from_utf8_lossy(&body).trim()
            ),
        }
    }

    /// A failed write means that the client has gone, which ends standard input too.
    async fn emit(&self, message: &Value) {
        let mut stdout = self.stdout.lock().await;
        if stdout.write_all(format!("{message}\n").as_bytes()).await.is_ok() {
            stdout.flush().await.ok();
        }
    }
}

fn is_response(message: &Value) -> bool {
    message["jsonrpc"] == "2.0" && (message.get("result").is_some() || message.get("error").is_some())
}

/// What HTTP repeats from the body. Revisions before 2026-07-28 ask only for the version.
fn headers(message: &Value, negotiated: Option<&str>) -> HeaderMap {
    let params = &message["params"];
    let stated = params["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str();
    let version = stated.or(negotiated).filter(|_| message["method"] != "initialize");
    let name = ["name", "uri", "taskId"].iter().find_map(|key| params[key].as_str());
    let method = message["method"].as_str();
    [("mcp-protocol-version", version), ("mcp-method", stated.and(method)), ("mcp-name", stated.and(name))]
        .into_iter()
        .filter_map(|(header, value)| Some((header.parse().ok()?, header_value(value?)?)))
        .collect()
}

/// Text that would not survive as a header goes in the protocol's Base64 wrapper.
fn header_value(text: &str) -> Option<HeaderValue> {
    if text.bytes().all(|byte| byte.is_ascii_graphic()) && !text.starts_with("=?base64?") {
        return text.parse().ok();
    }
    format!("=?base64?{}?=", data_encoding::BASE64.encode(text.as_bytes())).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_a_line_break_stays_one_header() {
        let meta = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28" });
        let call = json!({ "method": "tools/call", "params": { "name": "a\r\nb", "_meta": meta } });
        let headers = headers(&call, Some("2025-06-18"));
        assert_eq!(headers["mcp-name"], "=?base64?YQ0KYg==?=");
        assert_eq!(headers["mcp-protocol-version"], "2026-07-28");
    }

    #[test]
    fn a_second_initialize_does_not_carry_the_first_ones_revision() {
        assert!(headers(&json!({ "method": "initialize" }), Some("2025-06-18")).is_empty());
        assert_eq!(
            headers(&json!({ "method": "ping" }), Some("2025-06-18"))["mcp-protocol-version"],
            "2025-06-18"
        );
    }
}
