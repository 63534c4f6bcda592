//! What people decide: approving, denying, arming, freezing and revoking.

use std::time::{Duration, Instant};

use super::policy::{Case, Ruling};
use super::{Action, Clearance, Gate, Kind, Live, Phase, Request, Status, no_request};
use crate::config::Config;
use crate::dialect::Sighting;
use crate::host::exchange::Halt;
use crate::identity::{Agent, Caller, Person, Role};
use crate::limits::{self, at_most};
use crate::store::audit::Entry;
use crate::store::{self, Outlasts, requests};
use crate::text::word;
use crate::{Code, Result};

pub(super) const DENIED: &str =
    "A person denied this, and gave no reason. Do not repeat it; ask them what they want.";

/// A request that waits for a person.
pub(crate) struct Waiting {
    pub request: Request,
    pub left: Duration,
    pub needs_button: bool,
    pub armed: bool,
    pub console_name: Option<String>,
    /// Its first console, as it is now.
    pub console: Option<Sighting>,
}

impl Gate {
    pub fn waiting(&self, now: Instant, person: &Person) -> Vec<Waiting> {
        let waiting =
            self.pending().filter(|live| self.visible(&person.into(), &live.request)).map(|live| Waiting {
                left: live.expires.saturating_duration_since(now),
                needs_button: needs_button(&self.rack.config(), &live.request),
                armed: self.arming.armed().is_some_and(|armed| armed.requests.contains(&live.request.id)),
                console_name: live.consoles.first().map(|console| console.name().into()),
                console: live.consoles.first().map(|console| console.look().0),
                request: live.request.clone(),
            });
        waiting.collect()
    }

    pub fn approve(&mut self, now: Instant, person: &Person, id: &str, edit: Option<String>) -> Result<()> {
        let request = self.undecided(now, person, id)?;
        request.must_take_approval()?;
        if matches!(request.kind, Kind::Propose(_)) {
            person.must_be(Role::Admin)?;
        }
        let edited = edit.map(|line| self.edited(now, request, line)).transpose()?;
        let id = request.id.clone();
        if needs_button(&self.rack.config(), edited.as_ref().unwrap_or(request)) {
            let edit = if edited.is_some() { " --edit COMMAND" } else { "" };
            return Code::NeedsButton.refuse(
                format!("Request {id} can be approved only with the button on the box."),
                format!("Run `portcullis arm {id}{edit}`, then hold the button."),
            );
        }
        if let Some(edited) = edited {
            self.replace(person, edited)?;
        }
        self.pass(now, &id, person.into())
    }

    pub fn deny(&mut self, now: Instant, person: &Person, id: &str, why: Option<&str>) -> Result<()> {
        at_most("The reason", why.map_or(0, str::len), limits::REASON_BYTES, "bytes")?;
        let id = self.undecided(now, person, id)?.id.clone();
        let next = match why.map(str::trim).filter(|why| !why.is_empty()) {
            Some(why) => format!("A person denied this: {why}"),
            None => DENIED.into(),
        };
        self.end_by(&id, Status::Denied, &next, Some(person.actor()));
        Ok(())
    }

    /// Picks the requests that the next press approves. An `edit` goes with exactly one.
    pub fn arm(&mut self, now: Instant, person: &Person, ids: &[String], edit: Option<String>) -> Result<()> {
        if self.rack.config().panel.button.is_none() {
            return Code::Conflict.refuse(
                "This box has no button.",
                "Use `portcullis approve`, or add `button` to [panel] in the config.",
            );
        }
        let requests = ids.iter().map(|id| self.undecided(now, person, id)).collect::<Result<Vec<_>>>()?;
        requests.iter().try_for_each(|request| request.must_take_approval())?;
        let edited = match (&requests[..], edit) {
            ([request], Some(line)) => Some(self.edited(now, request, line)?),
            ([_, ..], None) => None,
            _ => {
                return Code::BadArgument
                    .refuse("Arming takes one or more requests, and an edit exactly one.", "Give the ids.");
            }
        };
        let entries: Vec<_> =
            requests.iter().map(|request| request.entry("request.armed", person.actor())).collect();
        if let Some(edited) = edited {
            self.replace(person, edited)?;
        }
        for entry in &entries {
            self.store.witness(entry);
        }
        self.arming.arm(
            now,
            entries.into_iter().filter_map(|entry| entry.request_id).collect(),
            person.name(),
        );
        Ok(())
    }

    /// Works on a failed disk too.
    pub fn freeze(&mut self, actor: String) {
        self.frozen = Some(actor.clone());
        // What is on the wire stops before the disk is waited for.
        self.stop(|live| live.request.by.is_agent() && live.has_started(), Halt::Frozen);
        let entry = Entry::new("agents.frozen", &actor);
        let _ = self.store.insist_on_setting("frozen", entry, &actor);
        self.stop(|live| live.request.by.is_agent(), Halt::Frozen);
        self.terminals.clear();
    }

    pub fn thaw(&mut self, person: &Person) -> Result<()> {
        let entry = Entry::new("agents.thawed", person.actor());
        self.store.commit(Outlasts::PowerCut, Some(&entry), |db| store::set(db, "frozen", &()))?;
        self.frozen = None;
        Ok(())
    }

    /// Ends all that an agent has going.
    pub fn revoke(&mut self, person: &Person, agent: &Agent) -> Result<()> {
        let is_for_it =
            |live: &Live| matches!(&live.request.kind, Kind::Access(access) if access.agent_id == agent.id());
        self.stop(|live| live.is_by(agent) || is_for_it(live), Halt::Revoked);
        self.terminals.retain(|_, terminal| terminal.agent.id() != agent.id());
        self.drop_grants(person.actor(), |grant| grant.access.agent_id == agent.id());
        self.agents.revoke(&mut self.store, person, agent)
    }

    fn undecided(&self, now: Instant, person: &Person, id: &str) -> Result<&Request> {
        let (id, caller) = (id.trim().to_lowercase(), Caller::from(person));
        let status = match self.get(&id).filter(|live| self.visible(&caller, &live.request)) {
            Some(live) if live.phase != Phase::Pending => Status::Running,
            Some(live) if now >= live.expires => Status::Expired,
            Some(live) => return Ok(&live.request),
            None => {
                let ended =
                    requests::find(self.store.db(), &id)?.filter(|request| self.visible(&caller, request));
                ended.ok_or_else(|| no_request(&id))?.status
            }
        };
        Code::Conflict.refuse(
            format!("Request {id} is no longer pending: it is {}.", word(&status)),
            "See `portcullis requests`.",
        )
    }

    pub(super) fn pass(&mut self, now: Instant, id: &str, clearance: Clearance) -> Result<()> {
        let request = &self.get(id).ok_or_else(|| no_request(id))?.request;
        let entry = request.entry("request.approved", clearance.actor()).with("cleared", &clearance);
        let is_agents = request.by.is_agent();
        // An approval is not meant to outlast a restart. The entry before each step is the one that is synced.
        let stored = self.store.commit(Outlasts::Crash, Some(&entry), |_| Ok(()));
        if is_agents {
            stored?;
        }
        self.clear(now, id, clearance);
        Ok(())
    }

    /// `request` with another command. What a rule denies, an edit cannot bring in.
    fn edited(&self, now: Instant, request: &Request, line: String) -> Result<Request> {
        let mut request = request.clone();
        let console = self.get(&request.id).and_then(|live| live.consoles.first());
        let (true, Some(console), [step]) = (request.by.is_agent(), console, &mut request.steps[..]) else {
            return not_editable();
        };
        let (Action::Command { line: old, expect }, Some(host)) = (&step.action, self.rack.host(&step.host))
        else {
            return not_editable();
        };
        request.edited_from.get_or_insert(old.clone());
        step.action = Action::command(line, expect.clone())?;
        let (_, platform) = console.look();
        step.assessment = step.action.assess(&step.seen, &platform);
        let (action, risk) = (&step.action, step.assessment.risk);
        let case = Case { by: &request.by, host: &host.config, action, platform: &platform, risk };
        if let Ruling::Deny(_) = self.policy.judge(now, &case) {
            return Code::Forbidden.refuse(
                "A rule denies the edited command to this agent.",
                "Type it yourself, or change the rule.",
            );
        }
        request.assessment = step.assessment.clone();
        Ok(request)
    }

    fn replace(&mut self, person: &Person, edited: Request) -> Result<()> {
        let entry = self.describe(&edited, edited.entry("request.edited", person.actor()));
        self.store.commit(Outlasts::PowerCut, Some(&entry), |db| requests::save(db, &edited))?;
        self.arming.changed(&edited.id);
        if let Some(live) = self.get_mut(&edited.id) {
            live.ticket.publish(&edited);
            live.request = edited;
        }
        Ok(())
    }
}

/// A person's own action needs the button only on a protected host. A grant is an agent's action.
pub(crate) fn needs_button(config: &Config, request: &Request) -> bool {
    if matches!(request.kind, Kind::Loosen(_)) {
        return true;
    }
    if let Kind::Propose(proposal) = &request.kind {
        return !proposal.widens.is_empty();
    }
    if request.is_plea() {
        return false;
    }
    let for_agent = request.by.is_agent() || matches!(request.kind, Kind::Access(_));
    let mut hosts = request.hosts().into_iter().filter_map(|name| config.hosts.get(name));
    hosts.any(|host| host.protected || for_agent && host.approval.needs_button(request.assessment.risk))
}

fn not_editable<T>() -> Result<T> {
    Code::BadArgument
        .refuse("Only a request for one command can be edited.", "Deny it, and say what you would approve.")
}
