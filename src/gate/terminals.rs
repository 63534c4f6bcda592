//! Consoles that agents hold, so that no other agent types between their commands.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Gate;
use crate::config::AgentAccess;
use crate::host::exchange::Halt;
use crate::host::{Console, Extra};
use crate::identity::{Agent, Caller};
use crate::limits::TERMINALS_PER_AGENT;
use crate::store::audit::Entry;
use crate::text::{new_id, quoted};
use crate::{Code, Result};

/// Openings and closings of one agent on one host that are written in full each minute.
const IN_FULL: u32 = 20;

pub(super) struct Terminal {
    pub agent: Agent,
    pub host: String,
    pub console: Arc<Console>,
    /// Keeps the console's session, where the terminal has one of its own.
    extra: Option<Extra>,
    /// `None` means just now.
    pub used: Option<Instant>,
}

impl Gate {
    /// Returns the terminal's id. A serial host has one console, so asking twice gives the same terminal.
    /// On any other, each terminal is one more console.
    pub fn create_terminal(&mut self, now: Instant, agent: &Agent, host: &str) -> Result<String> {
        self.admit(agent)?;
        let host = self.rack.host_for(&agent.into(), host)?;
        let name = host.config.name.clone();
        if host.config.agent_access != AgentAccess::Gated {
            return Code::Forbidden
                .refuse(format!("Agents may only watch {name}."), "Use read_console with `host`.");
        }
        match self.terminals.iter_mut().find(|(_, terminal)| Arc::ptr_eq(&terminal.console, &host.console)) {
            Some((id, terminal)) if terminal.agent.id() == agent.id() => {
                terminal.used = Some(now);
                return Ok(id.clone());
            }
            Some(_) => {
                return Code::Conflict
                    .refuse(format!("Another agent holds the console of {name}."), "Try again later.");
            }
            None => {}
        }
        if self.terminals.values().filter(|terminal| terminal.agent.id() == agent.id()).count()
            >= TERMINALS_PER_AGENT
        {
            return Code::Limit.refuse(
                format!("You hold {TERMINALS_PER_AGENT} terminals, which is the limit."),
                "Close one with close_terminal.",
            );
        }
        let id = new_id('t')?;
        let entry = Entry::new("terminal.opened", agent.actor()).on(&name).with("terminal", &id);
        self.store.repeatable(now, IN_FULL, entry, |_| Ok(()))?;
        let extra = host.console.opens_on_demand().then(|| self.rack.extra_console(&host, &agent.actor()));
        let console = extra.as_ref().map_or(&host.console, |extra| &extra.console).clone();
        if extra.is_some() {
            // That was on an earlier console of the same name.
            self.last_steps.remove(console.name());
            self.restore_veils(&console);
        }
        let terminal = Terminal { agent: agent.clone(), host: name, console, extra, used: Some(now) };
        self.terminals.insert(id.clone(), terminal);
        Ok(id)
    }

    pub fn close_terminal(&mut self, now: Instant, agent: &Agent, id: &str) -> Result<()> {
        self.use_terminal(now, &agent.into(), id)?;
        self.drop_terminal(now, id, agent.actor());
        Ok(())
    }

    /// The host and the console of one of the caller's terminals, which then counts as in use.
    pub fn use_terminal(&mut self, now: Instant, by: &Caller, id: &str) -> Result<(String, Arc<Console>)> {
        let is_own = |terminal: &&mut Terminal| matches!(by, Caller::Agent(agent) if agent.id() == terminal.agent.id());
        let Some(terminal) = self.terminals.get_mut(id).filter(is_own) else {
            return Code::NotFound.refuse(
                format!(
                    "You have no terminal {}: it was closed, it lapsed while idle, or the box restarted.",
                    quoted(id)
                ),
                "Call create_terminal again.",
            );
        };
        terminal.used = Some(now);
        Ok((terminal.host.clone(), terminal.console.clone()))
    }

    fn terminal_on(&self, console: &str) -> Option<&Terminal> {
        self.terminals.values().find(|terminal| terminal.console.name() == console)
    }

    pub(super) fn holder(&self, console: &Console) -> Option<&Agent> {
        self.terminal_on(console.name()).map(|terminal| &terminal.agent)
    }

    pub(super) fn console_named(&self, name: &str) -> Option<Arc<Console>> {
        let held = self.terminal_on(name).map(|terminal| terminal.console.clone());
        held.or_else(|| Some(self.rack.host(name)?.console.clone()))
    }

    /// Closes the terminals that are idle, or whose host is gone or changed. Returns when the next may lapse.
    pub(super) fn lapse_terminals(&mut self, now: Instant) -> Option<Instant> {
        let config = self.rack.config();
        let idle = Duration::from_secs(config.gate.terminal_idle_s.into());
        let (mut lapsed, mut due) = (Vec::new(), Vec::new());
        for (id, terminal) in &mut self.terminals {
            let ends = *terminal.used.get_or_insert(now) + idle;
            let in_use = self.queue.iter().any(|live| live.request.terminal.as_ref() == Some(id));
            let in_use = in_use || terminal.console.held_by().is_some();
            let allowed = config.hosts.get(&terminal.host).is_some_and(|host| {
                let fits = match &terminal.extra {
                    Some(extra) => extra.config.has_line_of(host) && host.agent_access == AgentAccess::Gated,
                    None => !host.endpoint.has_sessions(),
                };
                fits && terminal.agent.sees(host)
            });
            if !allowed || !in_use && ends <= now {
                lapsed.push(id.clone());
            } else if !in_use {
                due.push(ends);
            }
        }
        lapsed.iter().for_each(|id| self.drop_terminal(now, id, "box".into()));
        due.into_iter().min()
    }

    fn drop_terminal(&mut self, now: Instant, id: &str, actor: String) {
        let Some(terminal) = self.terminals.remove(id) else { return };
        self.stop(|live| live.request.terminal.as_deref() == Some(id), Halt::Cancelled);
        let entry = Entry::new("terminal.closed", actor).on(&terminal.host).with("terminal", id);
        let _ = self.store.repeatable(now, IN_FULL, entry, |_| Ok(()));
    }
}
