//! The one thing that makes a host act.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;

use super::policy::{Case, Policy};
use super::{Action, Clearance, Requester, Ticket};
use crate::dialect::risk::Risk;
use crate::dialect::{Platform, Sighting, State};
use crate::host::exchange::Halt;
use crate::host::{Console, Host};
use crate::limits::OutputRoom;
use crate::store::Receipt;

/// Leave to do one action on one host, once, on a console in a given state.
///
/// Only the gate makes one, from a clearance and the receipt for its audit entry. A front end can name
/// the type and nothing more:
///
/// ```
/// fn pass_on(permit: portcullis::gate::Permit) -> portcullis::gate::Permit {
///     permit
/// }
/// ```
/// ```compile_fail,E0451
/// fn forge() -> portcullis::gate::Permit {
///     portcullis::gate::Permit { terms: todo!() }
/// }
/// ```
/// ```compile_fail,E0624
/// let _ = portcullis::gate::Permit::new;
/// ```
/// ```compile_fail,E0599
/// fn twice(permit: portcullis::gate::Permit) -> [portcullis::gate::Permit; 2] {
///     [permit.clone(), permit]
/// }
/// ```
pub struct Permit {
    terms: Terms,
    /// Its console's session was opened for it.
    opened_session: bool,
    kept: Option<Kept>,
}

/// The exact output of a read. It is `None` once it has passed the limit on output.
type Kept = Arc<parking_lot::Mutex<Option<(String, OutputRoom)>>>;

pub(super) struct Terms {
    pub request: String,
    pub by: Requester,
    pub clearance: Clearance,
    pub host: Arc<Host>,
    pub console: Arc<Console>,
    pub action: Action,
    /// The console as the approver saw it, or as the step before left it.
    pub seen: Sighting,
    /// The risk that the approver was shown.
    pub risk: Risk,
    pub policy: Arc<Policy>,
    pub issued: Instant,
    /// It interrupts the agent's own command, whose exchange still has the console.
    pub beside_own_exchange: bool,
    pub ticket: Arc<Ticket>,
    pub halt: watch::Receiver<Option<Halt>>,
}

impl Permit {
    pub(super) fn new(terms: Terms, receipt: Receipt) -> Option<Self> {
        receipt.is_for(&terms.request).then_some(Self { terms, opened_session: false, kept: None })
    }

    /// Narrows it to a proven read, whose output is kept unmasked and apart from the request's.
    pub(crate) fn for_reading(self) -> (Self, Kept) {
        let kept = Kept::new(Some(Default::default()).into());
        (Self { kept: Some(kept.clone()), ..self }, kept)
    }

    /// Takes a line of output, if it is for reading.
    pub(crate) fn keeps(&self, line: &str) -> bool {
        let Some(mut kept) = self.kept.as_ref().map(|kept| kept.lock()) else { return false };
        kept.take_if(|(_, room)| !room.take(line));
        kept.iter_mut().for_each(|(text, _)| text.extend([line, "\n"]));
        true
    }

    pub(crate) fn request(&self) -> &str {
        &self.terms.request
    }

    pub(crate) fn host(&self) -> &Arc<Host> {
        &self.terms.host
    }

    pub(crate) fn console(&self) -> &Arc<Console> {
        &self.terms.console
    }

    pub(crate) fn action(&self) -> &Action {
        &self.terms.action
    }

    pub(crate) fn ticket(&self) -> &Ticket {
        &self.terms.ticket
    }

    pub(crate) fn is_for_agent(&self) -> bool {
        self.terms.by.is_agent()
    }

    pub(crate) fn interrupts_own_exchange(&self) -> bool {
        self.terms.beside_own_exchange
    }

    /// Paging and interrupting need no approval, so they are no ground for opening a session.
    pub(crate) fn may_connect(&self) -> bool {
        self.terms.clearance != Clearance::OwnCommand
    }

    /// A prompt names the account, so one seen under another account says nothing of the new session's.
    pub(crate) fn has_opened_session(&mut self, other_account: bool) {
        self.opened_session = true;
        self.terms.seen.identity.take_if(|_| other_account);
    }

    /// Asked before every write.
    pub(crate) fn standing(&self) -> Result<(), Halt> {
        self.terms.halt.borrow().clone().map_or(Ok(()), Err)
    }

    pub(crate) async fn withdrawn(&self) -> Halt {
        let mut halt = self.terms.halt.clone();
        halt.wait_for(Option::is_some).await.ok().and_then(|halt| halt.clone()).unwrap_or(Halt::Shutdown)
    }

    /// Whether the clearance covers the console as it is now.
    pub(crate) fn covers(&self, now: &Sighting, platform: &Platform) -> bool {
        let Terms { by, clearance, action, seen, .. } = &self.terms;
        if self.kept.is_some() && action.assess(now, platform).risk > Risk::Low {
            return false;
        }
        if !by.is_agent() {
            return true;
        }
        if *clearance == Clearance::OwnCommand {
            return action.interrupts() && !now.rebooting || action.pages(now);
        }
        let risk = action.assess(now, platform).risk;
        let case = Case { by, host: &self.terms.host.config, action, platform, risk };
        let same_place = seen.identity.is_none() || seen.identity == now.identity;
        let cleared = self.terms.policy.uphold(self.terms.issued, &case, clearance).is_ok()
            && (clearance.is_by_policy() || same_place && risk <= self.terms.risk);
        // Keys mean nothing apart from what they answer, so a rule does not free them from it.
        let waits_for = |state| if state == State::Busy { State::Unknown } else { state };
        let first_prompt = self.opened_session
            && matches!(seen.state, State::Unknown | State::Offline)
            && now.state == State::Prompt;
        let same_wait = same_place && (first_prompt || waits_for(seen.state) == waits_for(now.state));
        cleared && (same_wait || !matches!(action, Action::Keys { .. }))
    }
}
