//! An agent asks a person to step in.

use schemars::JsonSchema;
use serde::Deserialize;

use super::asking::host_or_terminal;
use super::{Asking, Core, RequestResult};
use crate::gate::{Action, Ask};
use crate::identity::Agent;
use crate::limits::{REASON_BYTES, at_most};
use crate::{Code, Result};

#[derive(Debug, Deserialize, JsonSchema)]
pub struct AskHuman {
    /// Give this or `terminal_id`.
    pub host: Option<String>,
    pub terminal_id: Option<String>,
    /// What the person should do at the console, in a sentence or two.
    pub message: String,
    /// How long to wait for the end, in milliseconds: 25000 by default, 50000 at most. 0 returns at once.
    pub wait_ms: Option<u64>,
    /// Any unique text. A call repeated with the same key returns the first request.
    pub idempotency_key: Option<String>,
}

impl Core {
    pub async fn ask_human(&self, agent: &Agent, call: AskHuman) -> Result<RequestResult> {
        let AskHuman { host, terminal_id, message, wait_ms, idempotency_key } = call;
        at_most("`message`", message.len(), REASON_BYTES, "bytes")?;
        if message.trim().is_empty() {
            return Code::BadArgument.refuse("`message` is empty.", "Say what the person should do.");
        }
        let asking = Asking { reason: message, wait_ms, idempotency_key };
        let ask = match (host, terminal_id) {
            (Some(host), None) => Ok(Ask::OnHost(host, Action::AskHuman)),
            (None, Some(terminal)) => Ok(Ask::OnTerminal(terminal, Action::AskHuman)),
            _ => host_or_terminal(),
        };
        self.ask(agent, asking, ask).await
    }
}
