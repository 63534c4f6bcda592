//! `portcullis bridge`: MCP on standard input and output, carried to a box over Streamable HTTP.
//!
//! Messages pass through unchanged, so the bridge need not be upgraded with the box.

mod link;
mod relay;
mod verify;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use futures_util::StreamExt;
use serde_json::Value;
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};

use link::Link;
use relay::Relay;
use verify::{Pin, Verifier};

/// Far above the box's own limit, so that an oversized call is normally refused there, under its id.
const MAX_LINE: usize = 16 << 20;
const MAX_CALLS: usize = 64;

#[derive(clap::Args)]
pub struct Options {
    /// The box's MCP address, such as https://192.0.2.5:8443/mcp
    url: String,
    /// The SHA-256 fingerprint of the box's CA, as `agent add` prints it
    #[arg(long, env = "PORTCULLIS_PIN", value_name = "sha256:HEX")]
    pin: Option<Pin>,
    /// Trust the certificates in this PEM file instead of a pin
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// The agent's token. Other users can see a command line, so prefer the variable or a file
    #[arg(long, env = "PORTCULLIS_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Read the agent's token from this file
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl Options {
    fn token(&self) -> anyhow::Result<String> {
        let token = match &self.token_file {
            Some(file) => {
                let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
                encoding_rs::UTF_8.decode(&bytes).0.into_owned()
            }
            None => self.token.clone().unwrap_or_default(),
        };
        if token.trim().is_empty() {
            bail!("no token: set PORTCULLIS_TOKEN to the one that `portcullis agent add` printed");
        }
        Ok(token.trim().to_owned())
    }

    fn verifier(&self) -> anyhow::Result<Option<Verifier>> {
        Ok(match (&self.pin, &self.ca) {
            (Some(_), Some(_)) => bail!("give either a pin (--pin, PORTCULLIS_PIN) or --ca, not both"),
            (Some(pin), None) => Some(Verifier::Pin(pin.clone())),
            (None, Some(file)) => Some(Verifier::Roots(crate::tls::read_certificates(file)?)),
            (None, None) => None,
        })
    }
}

/// Runs until standard input ends and every call has been answered.
pub async fn run(options: Options) -> anyhow::Result<()> {
    let relay = Arc::new(Relay::new(Link::new(&options.url, &options.token()?, options.verifier()?)?));
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".to_vec(), Vec::new(), MAX_LINE);
    let mut lines = FramedRead::new(tokio::io::stdin(), codec);
    let mut calls = JoinSet::new();
    let mut by_id: HashMap<Value, AbortHandle> = HashMap::new();
    while let Some(line) = lines.next().await {
        let line = match line {
            Ok(line) => line,
            Err(AnyDelimiterCodecError::Io(error)) => {
                return Err(error).context("cannot read standard input");
            }
            Err(AnyDelimiterCodecError::MaxChunkLengthExceeded) => {
                relay.refuse(&Value::Null, relay::INVALID_REQUEST, "A message may be at most 1 MiB.").await;
                // The stream reports one false end after an error, then skips the rest of the line.
                lines.next().await;
                continue;
            }
        };
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if line.is_empty() {
            continue;
        }
        let message = match serde_json::from_slice::<Value>(line) {
            Ok(message) if message.is_object() => message,
            Ok(_) => {
                relay.refuse(&Value::Null, relay::INVALID_REQUEST, "Send one JSON-RPC object a line.").await;
                continue;
            }
            Err(error) => {
                relay
                    .refuse(&Value::Null, relay::PARSE_ERROR, &format!("That line is not JSON: {error}."))
                    .await;
                continue;
            }
        };
        if message["method"] == "notifications/cancelled" {
            // Over stateless HTTP, a call is cancelled by closing its connection.
            by_id.remove(&message["params"]["requestId"]).inspect(|call| call.abort());
            continue;
        }
        while calls.try_join_next().is_some() {}
        if calls.len() >= MAX_CALLS {
            calls.join_next().await;
        }
        by_id.retain(|_, call| !call.is_finished());
        let (id, relay) = (message.get("id").cloned(), relay.clone());
        let call = calls.spawn(async move { relay.forward(message).await });
        by_id.extend(id.map(|id| (id, call)));
    }
    while calls.join_next().await.is_some() {}
    Ok(())
}
