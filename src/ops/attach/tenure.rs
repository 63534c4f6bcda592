//! What the halves of an attachment share: its lease, its record, and its end.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

use super::{AttachOptions, Ending, Standing};
use crate::gate::{Action, Ask, Status, Ticket};
use crate::host::{Console, Host, Lease, not_held};
use crate::identity::{Person, Role};
use crate::store::audit::Entry;
use crate::{Code, Core, Result};

/// How long a person waits for the disk to take their audit entry, or for a halted agent to let go.
const PATIENCE: Duration = Duration::from_millis(500);
/// How long taking a console waits for its session, so that the first keys have somewhere to go.
const CONNECTING: Duration = Duration::from_secs(5);
const LONGEST_ECHO: Duration = Duration::from_secs(5);
/// Attachments of one person to one host that are written in full each minute.
const IN_FULL: u32 = 30;

pub(super) struct Tenure {
    pub core: Core,
    pub person: Person,
    pub console: Arc<Console>,
    pub state: watch::Sender<State>,
    pub size: Mutex<Option<(u16, u16)>>,
    pub host: String,
    wiring: String,
    protected: bool,
}

#[derive(Default)]
pub(super) struct State {
    lease: Option<Arc<Lease>>,
    /// The request that waits for the button.
    asked: Option<String>,
    pub ended: Option<Ending>,
}

impl State {
    pub fn lease(&self) -> Option<&Arc<Lease>> {
        self.lease.as_ref().filter(|lease| lease.stands())
    }

    pub fn standing(&self) -> Standing {
        match (self.lease(), &self.asked) {
            (Some(_), _) => Standing::Typing,
            (None, Some(_)) => Standing::AwaitingButton,
            (None, None) => Standing::Watching,
        }
    }
}

struct Seated<'a>(&'a Tenure, Arc<Lease>);

impl Drop for Seated<'_> {
    fn drop(&mut self) {
        let Self(tenure, lease) = self;
        tenure.state.send_modify(|state| state.lease = Some(lease.clone()));
        if tenure.state.borrow().ended.is_some() {
            tenure.release();
        }
    }
}

impl Tenure {
    pub fn begin(
        core: &Core,
        person: &Person,
        host: &Host,
        console: Arc<Console>,
        options: AttachOptions,
    ) -> Arc<Self> {
        let tenure = Arc::new(Self {
            core: core.clone(),
            person: person.clone(),
            console,
            state: watch::Sender::default(),
            size: Mutex::new(options.size),
            host: host.config.name.clone(),
            wiring: host.wiring(),
            protected: host.config.protected,
        });
        tenure.note(tenure.entry("console.attached").with("mode", options.mode));
        tokio::spawn(tenure.clone().oversee());
        tenure
    }

    /// Runs by itself, so that a viewer that has stopped reading still loses what it must.
    async fn oversee(self: Arc<Self>) {
        let (mut state, mut seat) = (self.state.subscribe(), self.console.seat());
        let mut removed = std::pin::pin!(self.person.ended());
        while state.borrow_and_update().ended.is_none() {
            if seat.borrow_and_update().closing {
                return self.end(Ending::Stopping);
            }
            if self.person.still_valid().is_err() {
                return self.end(Ending::Revoked);
            }
            if self.is_terminal() && seat.borrow().claims.agent.is_none() {
                return self.end(Ending::Closed);
            }
            if !self.host_stands() {
                return self.end(Ending::Reconfigured);
            }
            self.give_up(|lease| !lease.stands());
            tokio::select! {
                _ = state.changed() => {}
                _ = seat.changed() => {}
                () = &mut removed => {}
            }
        }
    }

    /// The console is an agent's terminal's, beside the host's own.
    fn is_terminal(&self) -> bool {
        self.console.name() != self.host
    }

    fn host_stands(&self) -> bool {
        self.core.rack().host(&self.host).is_some_and(|host| {
            (self.is_terminal() || Arc::ptr_eq(&host.console, &self.console))
                && self.person.sees(&host.config)
                && host.wiring() == self.wiring
                && (self.protected || !host.config.protected)
        })
    }

    pub fn lease(&self) -> Result<Arc<Lease>> {
        let lease = self.state.borrow().lease().cloned();
        lease.ok_or_else(|| not_held(&self.console))
    }

    pub async fn take(self: &Arc<Self>, force: bool) -> Result<()> {
        self.person.must_be(Role::Operator)?;
        if self.state.borrow().standing() != Standing::Watching {
            return Ok(());
        }
        if !self.protected {
            return self.sit(force, None).await;
        }
        if !force && self.console.seat().borrow().occupant().is_some() {
            return Err(not_held(&self.console));
        }
        let ticket =
            self.core.submit_as(&self.person, Ask::OnHost(self.host.clone(), Action::Attach)).await?;
        let request = ticket.request();
        if let Some(next) = &request.next {
            return Code::NeedsButton.refuse(format!("{} is protected.", self.host), next);
        }
        self.state.send_modify(|state| state.asked = Some(request.id.clone()));
        tokio::spawn(self.clone().await_button(ticket, force));
        Ok(())
    }

    async fn await_button(self: Arc<Self>, ticket: Arc<Ticket>, force: bool) {
        let (id, mut state) = (ticket.request().id.clone(), self.state.subscribe());
        let is_wanted = |state: &State| state.asked.as_ref() == Some(&id) && state.ended.is_none();
        let wanted = tokio::select! {
            () = ticket.ended() => true,
            _ = state.wait_for(|state| !is_wanted(state)) => false,
        };
        if !wanted {
            let (person, id) = (self.person.clone(), id.clone());
            self.core.0.keeper.post(move |gate, now| drop(gate.deny(now, &person, &id, Some("they left"))));
        } else if ticket.request().status == Status::Done {
            let _ = self.sit(force, Some(&id)).await;
        }
        self.state.send_if_modified(|state| state.asked.take_if(|asked| *asked == id).is_some());
    }

    async fn sit(&self, force: bool, request: Option<&str>) -> Result<()> {
        if let Some(ending) = self.state.borrow().ended {
            return Code::Conflict.refuse(format!("The attachment has ended: {ending}."), "Attach again.");
        }
        let (lease, from) = self.console.lease(&self.person, force).map_err(|_| not_held(&self.console))?;
        let lease = Arc::new(lease);
        self.give_up(|_| true);
        let entry = self.entry("console.taken").with("displaced", from);
        // However this call ends, the lease is then the attachment's to give up.
        let seated = Seated(self, lease.clone());
        self.tell_gate(Entry { request_id: request.map(Into::into), ..entry }).await;
        let _ = timeout(PATIENCE, lease.cleared()).await;
        drop(seated);
        let size = *self.size.lock();
        if let Some((columns, rows)) = size {
            lease.resize(columns, rows).await;
        }
        let _ = timeout(CONNECTING, lease.connect()).await;
        Ok(())
    }

    pub fn release(&self) {
        self.state.send_if_modified(|state| state.asked.take().is_some());
        self.give_up(|_| true);
    }

    fn give_up(&self, wanted: impl FnOnce(&Lease) -> bool) {
        let mut lease = None;
        self.state.send_if_modified(|state| {
            lease = state.lease.take_if(|lease| wanted(lease));
            lease.is_some()
        });
        if let Some(lease) = lease {
            let entry = self.entry("console.released").with("typed_bytes", lease.typed());
            lease.release();
            self.core.0.keeper.post(move |gate, _| drop(gate.store.witness(&entry)));
            if self.console.is_veiled() {
                self.hand_back();
            }
        }
    }

    /// The echo of the last keys may still be on its way, and must stay hidden too.
    fn hand_back(&self) {
        let (core, person, console) = (self.core.clone(), self.person.clone(), self.console.clone());
        let mut changes = console.changes();
        tokio::spawn(async move {
            let quiet = async { while let Ok(Ok(())) = timeout(PATIENCE, changes.changed()).await {} };
            let _ = timeout(LONGEST_ECHO, quiet).await;
            core.0.keeper.post(move |gate, _| gate.hand_back(&person, &console));
        });
    }

    pub fn end(&self, why: Ending) {
        if self.state.send_if_modified(|state| state.ended.is_none() && state.ended.replace(why).is_none()) {
            self.release();
            self.note(self.entry("console.detached").with("why", why));
        }
    }

    pub fn entry(&self, event: &str) -> Entry {
        Entry::new(event, self.person.actor())
            .on(&self.host)
            .with("via", self.person.via())
            .with("terminal", self.is_terminal().then(|| self.console.name()))
    }

    pub fn note(&self, entry: Entry) {
        self.core
            .0
            .keeper
            .post(move |gate, now| drop(gate.store.repeatable(now, IN_FULL, entry, |_| Ok(()))));
    }

    /// Waits for `entry` to be on disk, but not for a disk that has stalled: then the journal has it first.
    async fn tell_gate(&self, entry: Entry) {
        let (shown, (stored, is_stored)) = (entry.to_string(), tokio::sync::oneshot::channel());
        let (person, console) = (self.person.clone(), self.console.clone());
        self.core.0.keeper.post(move |gate, _| {
            gate.store.witness(&entry);
            gate.step_in(&person, &console);
            let _ = stored.send(());
        });
        if timeout(PATIENCE, is_stored).await.is_err() {
            tracing::error!(target: "audit", "not stored yet, as the disk is slow: {shown}");
        }
    }
}
