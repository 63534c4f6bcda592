//! What an agent can ask for. A doc comment on an argument is what the model reads about it.

use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use crate::config::{AgentAccess, HostConfig};
use crate::dialect::risk::Risk;
use crate::gate::{Access, Action, Ask, Draft, PowerAction, Ticket};
use crate::identity::{Agent, Caller};
use crate::limits::{self, at_most};
use crate::ops::{ConsoleInfo, Core, History, RequestResult};
use crate::{Code, Result};

/// Calls that are making a large page. While all places are taken, a page has `MODEST_PAGE` bytes at most.
static LARGE_PAGES: Semaphore = Semaphore::const_new(8);
const MODEST_PAGE: usize = 32 << 10;

/// The arguments of every tool that makes a request.
#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct Asking {
    /// Why, in one sentence. The person who decides reads it.
    pub reason: String,
    /// How long to wait for the end, in milliseconds: 25000 by default, 50000 at most. 0 returns at once.
    pub wait_ms: Option<u64>,
    /// Any unique text. A call repeated with the same key returns the first request, and runs nothing again.
    pub idempotency_key: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ExecuteCommand {
    /// A name from list_hosts.
    pub host: String,
    /// One line, exactly as it is to be typed, with no line ending.
    pub command: String,
    #[serde(flatten)]
    pub asking: Asking,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct RequestCommandExecution {
    /// Run in order, up to the first that the device rejects.
    pub steps: Vec<BatchStep>,
    #[serde(flatten)]
    pub asking: Asking,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BatchStep {
    pub host: String,
    /// One line, with no line ending.
    pub command: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct SendCommand {
    /// From create_terminal.
    pub terminal_id: String,
    /// One line, exactly as it is to be typed, with no line ending.
    pub command: String,
    /// A regular expression. The command also counts as ended once its output matches.
    pub expect: Option<String>,
    #[serde(flatten)]
    pub asking: Asking,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct SendKeys {
    /// Give this or `terminal_id`.
    pub host: Option<String>,
    pub terminal_id: Option<String>,
    /// Names of keys, or text to type: ["y", "Enter"], ["Ctrl+C"], ["Space"], ["Break"].
    pub keys: Vec<String>,
    #[serde(flatten)]
    pub asking: Asking,
}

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

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Power {
    pub host: String,
    pub action: PowerAction,
    #[serde(flatten)]
    pub asking: Asking,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct RequestAccess {
    /// Names, globs, or "tag:NAME".
    pub hosts: Vec<String>,
    /// Ask for the least that will do: `low` is proven reads, `medium` is other commands, `high` is disruptive.
    pub max_risk: Risk,
    /// 1 to 1440.
    pub minutes: u32,
    #[serde(flatten)]
    pub asking: Asking,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct GetRequest {
    pub request_id: String,
    /// How long to wait for the end, in milliseconds: 25000 by default, 50000 at most. 0 returns at once.
    pub wait_ms: Option<u64>,
    /// Where to read on in the output: an earlier result's `next_offset`.
    pub offset: Option<usize>,
    /// The size of a page of output: 8192 by default, 1048576 at most.
    pub max_bytes: Option<usize>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct CancelRequest {
    pub request_id: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct GetCommandHistory {
    /// Only requests on this host.
    pub host: Option<String>,
    /// 20 by default, 200 at most.
    pub limit: Option<u32>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct CreateTerminal {
    pub host: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct CloseTerminal {
    pub terminal_id: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct TerminalInfo {
    pub terminal_id: String,
    pub host: String,
    pub console: ConsoleInfo,
    /// It closes by itself after this many seconds unused.
    pub idle_timeout_s: u32,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct TerminalClosed {
    pub terminal_id: String,
    pub closed: bool,
}

impl Core {
    pub async fn execute_command(&self, agent: &Agent, call: ExecuteCommand) -> Result<RequestResult> {
        self.ask(
            agent,
            call.asking,
            Action::command(call.command, None).map(|action| Ask::OnHost(call.host, action)),
        )
        .await
    }

    /// Returns at once unless `wait_ms` is given.
    pub async fn request_command_execution(
        &self,
        agent: &Agent,
        mut call: RequestCommandExecution,
    ) -> Result<RequestResult> {
        call.asking.wait_ms.get_or_insert(0);
        self.ask(agent, call.asking, batch(call.steps)).await
    }

    pub async fn send_command(&self, agent: &Agent, call: SendCommand) -> Result<RequestResult> {
        let ask = Action::command(call.command, call.expect)
            .map(|action| Ask::OnTerminal(call.terminal_id, action));
        self.ask(agent, call.asking, ask).await
    }

    pub async fn send_keys(&self, agent: &Agent, call: SendKeys) -> Result<RequestResult> {
        let ask = Action::keys(&call.keys).and_then(|action| on_console(call.host, call.terminal_id, action));
        self.ask(agent, call.asking, ask).await
    }

    pub async fn ask_human(&self, agent: &Agent, call: AskHuman) -> Result<RequestResult> {
        let AskHuman { host, terminal_id, message, wait_ms, idempotency_key } = call;
        at_most("`message`", message.len(), limits::REASON_BYTES, "bytes")?;
        if message.trim().is_empty() {
            return Code::BadArgument.refuse("`message` is empty.", "Say what the person should do.");
        }
        let asking = Asking { reason: message, wait_ms, idempotency_key };
        self.ask(agent, asking, on_console(host, terminal_id, Action::AskHuman)).await
    }

    pub async fn power(&self, agent: &Agent, call: Power) -> Result<RequestResult> {
        self.ask(agent, call.asking, Ok(Ask::OnHost(call.host, Action::Power { action: call.action }))).await
    }

    pub async fn request_access(&self, agent: &Agent, call: RequestAccess) -> Result<RequestResult> {
        let access = self.access(agent, |_| true, &call.hosts, call.max_risk, call.minutes);
        self.ask(agent, call.asking, access.map(Ask::Access)).await
    }

    pub async fn get_request(&self, agent: &Agent, call: GetRequest) -> Result<RequestResult> {
        let (offset, page) = (
            call.offset.unwrap_or(0),
            call.max_bytes.unwrap_or(limits::PAGE_BYTES).min(limits::MAX_PAGE_BYTES),
        );
        if offset == 0 {
            self.count_call(agent)?;
        } else if let Err(pause) = agent.spend_call(Instant::now()) {
            // Reading on through a long output is slowed to the allowed rate, and not refused.
            tokio::time::sleep(pause).await;
            self.count_call(agent)?;
        }
        let place = (page > MODEST_PAGE).then(|| LARGE_PAGES.try_acquire().ok()).flatten();
        let page = if place.is_some() { page } else { page.min(MODEST_PAGE) };
        let caller = Caller::from(agent);
        let window = offset..offset.saturating_add(page + 1);
        let ticket = self.call(move |gate, _| gate.find(&caller, &call.request_id, window)).await?;
        let page_is_ready = call.offset.is_some() && ticket.output().text.len() > offset.saturating_add(page);
        self.answer(agent, &ticket, if page_is_ready { Some(0) } else { call.wait_ms }, offset, page).await
    }

    /// A request that has ended is left as it is.
    pub async fn cancel_request(&self, agent: &Agent, call: CancelRequest) -> Result<RequestResult> {
        self.count_call(agent)?;
        let caller = Caller::from(agent);
        let ticket = self.call(move |gate, now| gate.cancel(now, &caller, &call.request_id));
        self.answer(agent, &*ticket.await?, None, 0, limits::PAGE_BYTES).await
    }

    pub async fn get_command_history(&self, agent: &Agent, call: GetCommandHistory) -> Result<History> {
        self.count_call(agent)?;
        self.history(agent.into(), call.host.as_deref(), call.limit.unwrap_or(20).min(200)).await
    }

    pub async fn create_terminal(&self, agent: &Agent, call: CreateTerminal) -> Result<TerminalInfo> {
        self.count_call(agent)?;
        let (owner, config) = (agent.clone(), self.rack().config_for(&agent.into(), &call.host)?);
        let (terminal_id, (host, console)) = self
            .call(move |gate, now| {
                let id = gate.create_terminal(now, &owner, &call.host)?;
                Ok((id.clone(), gate.use_terminal(now, &Caller::from(&owner), &id)?))
            })
            .await?;
        let console = ConsoleInfo::new(&console.look().0, Some(&self.rack().masker(&config)));
        Ok(TerminalInfo { terminal_id, host, console, idle_timeout_s: self.config().gate.terminal_idle_s })
    }

    pub async fn close_terminal(&self, agent: &Agent, call: CloseTerminal) -> Result<TerminalClosed> {
        self.count_call(agent)?;
        let (agent, id) = (agent.clone(), call.terminal_id.clone());
        self.call(move |gate, now| gate.close_terminal(now, &agent, &id)).await?;
        Ok(TerminalClosed { terminal_id: call.terminal_id, closed: true })
    }

    pub(in crate::ops) async fn history(
        &self,
        caller: Caller,
        host: Option<&str>,
        limit: u32,
    ) -> Result<History> {
        let host = host.map(|host| self.rack().config_for(&caller, host)).transpose()?;
        let core = self.clone();
        let requests = self.call(move |gate, _| {
            let host = host.as_ref().map(|host| host.name.as_str());
            gate.history(&caller, host, limit, |request| Some(core.past(request)))
        });
        Ok(History { requests: requests.await? })
    }

    /// The terms of a grant. Each selector must pick a host that `agent` may act on, and that is `allowed`.
    pub(in crate::ops) fn access(
        &self,
        agent: &Agent,
        allowed: impl Fn(&HostConfig) -> bool,
        selectors: &[String],
        max_risk: Risk,
        minutes: u32,
    ) -> Result<Access> {
        if !(1..=limits::GRANT_MINUTES).contains(&minutes) {
            let next = format!("Give 1 to {}.", limits::GRANT_MINUTES);
            return Code::BadArgument.refuse(format!("A grant cannot last {minutes} minutes."), next);
        }
        let open =
            |host: &HostConfig| host.agent_access == AgentAccess::Gated && agent.sees(host) && allowed(host);
        let hosts = self.pick(selectors, open)?.iter().map(|host| host.config.name.clone()).collect();
        Ok(Access { agent_id: agent.id(), agent: agent.name().into(), hosts, max_risk, minutes })
    }

    /// A call with bad arguments counts against the rate too.
    async fn ask(&self, agent: &Agent, asking: Asking, ask: Result<Ask>) -> Result<RequestResult> {
        self.count_call(agent)?;
        self.submit_for(agent, asking, ask?).await
    }

    /// Makes an agent's request, and waits for it. The call has been counted against the rate.
    pub(in crate::ops) async fn submit_for(
        &self,
        agent: &Agent,
        asking: Asking,
        ask: Ask,
    ) -> Result<RequestResult> {
        let Asking { reason, wait_ms, idempotency_key } = asking;
        if reason.trim().is_empty() {
            return Code::BadArgument.refuse("`reason` is empty.", "Say in one sentence why you need this.");
        }
        let draft = Draft { by: agent.into(), reason, idempotency_key, ask };
        let ticket = self.call(move |gate, now| gate.submit(now, draft)).await?;
        self.answer(agent, &ticket, wait_ms, 0, limits::PAGE_BYTES).await
    }

    async fn answer(
        &self,
        agent: &Agent,
        ticket: &Ticket,
        wait_ms: Option<u64>,
        offset: usize,
        page: usize,
    ) -> Result<RequestResult> {
        if wait_ms != Some(0) {
            let _ = tokio::time::timeout(patience(wait_ms), ticket.ended()).await;
        }
        agent.still_valid()?;
        let mut result = self.report(ticket, offset, page);
        result.notice =
            [result.notice, agent.take_notice()].into_iter().flatten().reduce(|a, b| format!("{a} {b}"));
        Ok(result)
    }
}

fn batch(steps: Vec<BatchStep>) -> Result<Ask> {
    at_most("The batch", steps.len(), limits::BATCH_STEPS, "steps")?;
    if steps.is_empty() {
        return Code::BadArgument.refuse("`steps` is empty.", "Give one or more of {host, command}.");
    }
    let step = |(step, number): (BatchStep, usize)| match Action::command(step.command, None) {
        Ok(action) => Ok((step.host, action)),
        Err(refusal) => refusal.code.refuse(format!("Step {number}: {}", refusal.problem), refusal.next),
    };
    steps.into_iter().zip(1..).map(step).collect::<Result<_>>().map(Ask::Batch)
}

fn on_console(host: Option<String>, terminal: Option<String>, action: Action) -> Result<Ask> {
    match (host, terminal) {
        (Some(host), None) => Ok(Ask::OnHost(host, action)),
        (None, Some(terminal)) => Ok(Ask::OnTerminal(terminal, action)),
        _ => host_or_terminal(),
    }
}

pub(in crate::ops) fn patience(wait_ms: Option<u64>) -> Duration {
    wait_ms.map_or(limits::DEFAULT_WAIT, Duration::from_millis).min(limits::MAX_WAIT)
}

pub(in crate::ops) fn host_or_terminal<T>() -> Result<T> {
    Code::BadArgument.refuse("This takes either `host` or `terminal_id`.", "Give exactly one of them.")
}
