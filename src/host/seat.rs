//! Who is at a console, and the lease under which a person types.
//!
//! A lease is kept here and not at the gate, whose thread waits for the disk: taking a console, and each
//! key, must work while the disk does not.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::watch;

use super::Console;
use super::exchange::Halt;
use super::transport::{Control, Link};
use crate::identity::Person;
use crate::{Code, Refusal, Result};

#[derive(Default)]
pub(crate) struct Seat {
    /// Counts the leases given, so that a stale one cannot type over or evict its successor.
    generation: u64,
    /// The name of the person who has the latest lease, until they let go.
    pub holder: Option<String>,
    pub claims: Claims,
    /// The box is stopping.
    pub closing: bool,
}

/// What the gate has going on a console.
#[derive(Clone, Default)]
pub(crate) struct Claims {
    pub running: Vec<Work>,
    /// The agent that has a terminal on it.
    pub agent: Option<String>,
    /// On a host's own console, the names of those that agents' terminals have beside it.
    pub terminals: Vec<String>,
    /// The agent that waits for a person to step in, and what it says.
    pub plea: Option<(String, String)>,
}

#[derive(Clone)]
pub(crate) struct Work {
    pub actor: String,
    pub halt: watch::Sender<Option<Halt>>,
}

impl PartialEq for Claims {
    fn eq(&self, other: &Self) -> bool {
        let same = |(a, b): (&Work, &Work)| a.halt.same_channel(&b.halt);
        (&self.agent, &self.plea, self.running.len()) == (&other.agent, &other.plea, other.running.len())
            && self.terminals == other.terminals
            && self.running.iter().zip(&other.running).all(same)
    }
}

impl Seat {
    /// Who a person would have to displace, as an actor.
    pub fn occupant(&self) -> Option<String> {
        let holder = self.holder.as_ref().map(|name| format!("user:{name}"));
        holder.or_else(|| Some(self.claims.running.first()?.actor.clone()))
    }

    fn halt_agents(&self) {
        let Some(holder) = &self.holder else { return };
        for work in self.claims.running.iter().filter(|work| work.actor.starts_with("agent:")) {
            work.halt.send_modify(|halt| _ = halt.get_or_insert(Halt::TakenBy(holder.clone())));
        }
    }
}

impl Console {
    pub(crate) fn seat(&self) -> watch::Receiver<Seat> {
        self.seat.subscribe()
    }

    /// The person who holds the console.
    pub(crate) fn held_by(&self) -> Option<String> {
        self.seat.borrow().holder.clone()
    }

    /// Who is using the console, as an actor.
    pub(crate) fn used_by(&self) -> Option<String> {
        let seat = self.seat.borrow();
        seat.occupant().or_else(|| Some(format!("agent:{}", seat.claims.agent.as_ref()?)))
    }

    /// The gate calls this before it hands out a permit, so work that a person has just forestalled is
    /// halted before it starts.
    pub(crate) fn set_claims(&self, claims: Claims) {
        self.seat.send_modify(|seat| {
            seat.claims = claims;
            seat.halt_agents();
        });
    }

    /// Makes those attached check that they may still be.
    pub(crate) fn unsettle(&self, closing: bool) {
        self.seat.send_modify(|seat| seat.closing = closing);
    }

    /// Gives the lease and whom it displaced, or without `force` who is in the way.
    pub(crate) fn lease(
        self: &Arc<Self>,
        person: &Person,
        force: bool,
    ) -> Result<(Lease, Option<String>), String> {
        let mut given = Err(String::new());
        self.seat.send_if_modified(|seat| {
            given = match seat.occupant() {
                Some(occupant) if !force => Err(occupant),
                displaced => {
                    seat.generation += 1;
                    seat.holder = Some(person.name().into());
                    seat.halt_agents();
                    if seat.claims.plea.is_some() {
                        self.draw_veil();
                    }
                    Ok((seat.generation, displaced))
                }
            };
            given.is_ok()
        });
        let (generation, displaced) = given?;
        self.mark(format!("{} has the console", person.name()));
        let (inputs, typed) = Default::default();
        Ok((Lease { console: self.clone(), generation, since: self.end(), inputs, typed }, displaced))
    }
}

/// One person's leave to type on one console. It ends when dropped, or when another is given.
pub(crate) struct Lease {
    pub(super) console: Arc<Console>,
    generation: u64,
    /// The offset of the output when it was given.
    pub since: u64,
    /// The console's count of inputs at the last key.
    inputs: AtomicU64,
    typed: AtomicU64,
}

impl Lease {
    fn is_in(&self, seat: &Seat) -> bool {
        seat.generation == self.generation && seat.holder.is_some()
    }

    pub fn stands(&self) -> bool {
        self.is_in(&self.console.seat.borrow())
    }

    /// How many bytes have been typed. Nothing else is kept of them.
    pub fn typed(&self) -> u64 {
        self.typed.load(Ordering::Relaxed)
    }

    pub fn release(&self) {
        if self.stands() && self.typed() > 0 {
            self.console.reader().touched();
        }
        self.console.seat.send_if_modified(|seat| self.is_in(seat) && seat.holder.take().is_some());
    }

    /// Waits for an exchange that this lease halted to take back what it had half typed.
    pub async fn cleared(&self) {
        let _ = self.console.changes().wait_for(|()| !self.console.in_exchange()).await;
    }

    pub(super) fn link(&self) -> Result<Arc<dyn Link>> {
        if !self.stands() {
            return Err(not_held(&self.console));
        }
        self.console.link().map_err(|why| {
            Code::Unavailable.because(
                format!("{} is offline: {why}.", self.console.name()),
                "Nothing is kept to be sent later.",
            )
        })
    }

    pub async fn write(&self, bytes: &[u8]) -> Result<()> {
        let link = self.link()?;
        self.note_input(bytes);
        let mut seat = self.console.seat();
        tokio::select! {
            biased;
            written = link.write(bytes) => written.map_err(refused),
            _ = seat.wait_for(|seat| !self.is_in(seat)) => Err(not_held(&self.console)),
        }
    }

    pub async fn control(&self, control: Control) -> Result<()> {
        let link = self.link()?;
        self.note_input(&[]);
        link.control(control).await.map_err(refused)?;
        self.console.reader().set_timing(link.timing());
        Ok(())
    }

    /// Undoes a control that was made under this lease. It is done even if the lease has ended, as whoever
    /// has the console now must not find the line as a serial tool left it.
    pub async fn put_back(&self, control: Control) {
        if let Ok(link) = self.console.link()
            && link.control(control).await.is_ok()
        {
            self.console.reader().set_timing(link.timing());
        }
    }

    /// Opens a console that opens on demand. It goes on if this is dropped, and viewers hear how it ends.
    pub async fn connect(&self) {
        // A person who steps in for an agent must be in the agent's session, and leave it to the agent.
        let steps_in = self.console.is_veiled() && self.console.link().is_ok();
        if self.stands() && !steps_in {
            let _ = self.console.connect(super::Party::Person, false).await;
        }
    }

    pub async fn resize(&self, columns: u16, rows: u16) {
        if self.stands() {
            self.console.resize(columns, rows).await;
        }
    }

    /// The reader is told once a line, since telling it renders all that it has not seen.
    fn note_input(&self, bytes: &[u8]) {
        let count = self.console.count_input();
        let follows_on = self.inputs.swap(count, Ordering::Relaxed) + 1 == count;
        let mid_line = bytes.last().is_some_and(|last| self.console.note_last_key(*last));
        if !(mid_line && follows_on) {
            self.console.reader().touched();
        }
        self.typed.fetch_add(bytes.len() as u64, Ordering::Relaxed);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.release();
    }
}

pub(crate) fn not_held(console: &Console) -> Refusal {
    let name = console.name();
    let problem = match console.seat.borrow().occupant() {
        Some(occupant) => format!("The console of {name} is in use by {occupant}."),
        None => format!("You are only watching {name}."),
    };
    Code::Conflict.because(problem, "Take the console to type on it.")
}

fn refused(why: String) -> Refusal {
    Code::Unavailable.because(format!("It was not sent: {why}."), "Check the line, and try again.")
}
