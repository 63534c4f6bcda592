//! Carries out what a permit says, once.

use std::time::Duration;

use super::exchange::{self, Account, Accounts, End, Errand, Key, Outcome, Stop, Wire};
use super::relay::Circuit;
use super::transport::Control;
use super::wire::Held;
use super::{Host, Rack};
use crate::config::{Endpoint, HostConfig};
use crate::gate::{Action, Permit, PowerAction};
use crate::identity::SecretKind;
use crate::limits;

/// How long an interrupt waits to see the command end.
const INTERRUPT_WAIT: Duration = Duration::from_secs(5);

impl Rack {
    pub async fn perform(&self, mut permit: Permit) -> Outcome {
        let masker = self.masker(&permit.host().config);
        let done = match permit.action() {
            Action::Power { action } => switch(&permit, *action).await.map(Outcome::from),
            Action::Keys { keys } if permit.interrupts_own_exchange() => {
                interrupt(&permit, keys).await.map(Outcome::from)
            }
            Action::Attach => Ok(End::Done.into()),
            _ if permit.console().opens_on_demand() => self.exchange_in_session(&mut permit).await,
            _ => self.exchange(&permit).await,
        };
        let mut outcome = done.unwrap_or_else(|why| End::Stopped { why, entered: false }.into());
        outcome.device_error = outcome.device_error.map(|error| masker.text(&error));
        if let End::Blocked(why) | End::Failed(why) | End::Unknown(why) = &mut outcome.end {
            *why = masker.text(why);
        }
        outcome
    }

    pub(super) fn errand(&self, permit: &Permit) -> Errand {
        let config = &permit.host().config;
        Errand {
            accounts: self.accounts(config, permit.is_for_agent()),
            expect: None,
            idle_timeout: config.idle_timeout,
            max_time: config.max_time,
        }
    }

    pub(super) async fn exchange(&self, permit: &Permit) -> Result<Outcome, Stop> {
        let config = &permit.host().config;
        let wire = &mut Held::new(permit, self.masker(config))?;
        let mut errand = self.errand(permit);
        Ok(match permit.action() {
            Action::Command { line, expect } => {
                errand.expect = expect.as_deref().and_then(|expect| limits::pattern("expect", expect).ok());
                let outcome = exchange::command(wire, &errand, line).await;
                Outcome { exit_code: outcome.exit_code.map(|code| wire.masked_exit_code(code)), ..outcome }
            }
            Action::Keys { keys } => exchange::keys(wire, &errand, keys).await,
            Action::LogIn => exchange::log_in(wire, &errand).await,
            Action::Baud { rate: Some(rate) } => {
                wire.control(Control::Baud(*rate)).await.map(|()| End::Done)?.into()
            }
            Action::Baud { rate: None } => {
                match exchange::detect_baud(wire, permit.console().baud().unwrap_or_default()).await? {
                    Some(rate) => {
                        wire.output(&rate.to_string());
                        End::Done.into()
                    }
                    None => End::Failed("No rate gave readable text. Check the cable and the power.".into())
                        .into(),
                }
            }
            Action::Power { .. } | Action::Attach | Action::AskHuman | Action::Task(_) => End::Stale.into(),
        })
    }

    /// An agent bound to `agent_user` gets no other account, not even as a fallback.
    pub fn accounts(&self, host: &HostConfig, for_agent: bool) -> Accounts {
        let account = |user: Option<&String>| {
            let password = self.vault.get(host, SecretKind::Password, user.map(String::as_str));
            (user.is_some() || password.is_some()).then(|| Account { user: user.cloned(), password })
        };
        let bound = host.agent_user.as_ref().filter(|_| for_agent);
        let user = bound.or(host.user.as_ref());
        Accounts {
            main: account(user),
            fallback: host
                .fallback_user
                .as_ref()
                .filter(|_| bound.is_none())
                .and_then(|user| account(Some(user))),
            // Over SSH the account is settled when the session is opened.
            exclusive: bound.is_some() && !matches!(host.endpoint, Endpoint::Ssh(_)),
            enable: self.vault.get(host, SecretKind::Enable, user.map(String::as_str)),
            revision: self.vault.revision(),
        }
    }
}

/// Sends an interrupt beside the exchange that is running, which then sees its command end.
async fn interrupt(permit: &Permit, keys: &[Key]) -> Result<End, Stop> {
    let console = permit.console();
    let mut changes = console.changes();
    permit.standing().map_err(Stop::Halted)?;
    let bytes: Vec<u8> = keys.iter().filter_map(Key::bytes).flatten().collect();
    console.link().map_err(Stop::Offline)?.write(&bytes).await.map_err(Stop::Refused)?;
    let _ = tokio::time::timeout(INTERRUPT_WAIT, changes.wait_for(|()| !console.in_exchange())).await;
    Ok(End::Done)
}

async fn switch(permit: &Permit, action: PowerAction) -> Result<End, Stop> {
    let Host { config, console, power, reset } = &**permit.host();
    let [power_circuit, reset_circuit] = Circuit::of(config);
    let chosen = if action == PowerAction::Reset { (reset, reset_circuit) } else { (power, power_circuit) };
    let (Some(relay), Some((_, pause))) = chosen else { return Ok(End::Stale) };
    let on_cut = || {
        console.reader().reset();
        console.count_input();
    };
    console.mark(permit.action().to_string());
    relay.switch(action, pause, permit, on_cut).await
}
