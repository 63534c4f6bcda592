//! Consoles on which each opening is a new session: SSH, telnet and local programs.
//!
//! Such a console opens for a cleared request or for a person who holds it, and for nothing else. It is then
//! kept. One that drops opens again for the next request, or by itself while a person holds it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::Console;
use super::dialer::{Party, Wish};
use super::pump::Duty;
use super::transport::{Link, Phase, Size};
use crate::dialect::{Mode, Sighting, State};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// Calls come from one request or one holder at a time.
const CALLS: usize = 8;
const CLOSED: &str = "the box has closed it";
const IN_USE: &str = "its session was last a person's, and ending it now could lose their work; use \
                      create_terminal for one of your own";

/// A console's side of opening on demand.
#[derive(Default)]
pub(super) struct Demand(Mutex<Standing>);

#[derive(Default)]
struct Standing {
    /// `None` for a console that is held open.
    calls: Option<mpsc::Sender<Call>>,
    size: Option<Size>,
    /// The latest try to open it failed.
    failed: bool,
    had_session: bool,
    farewell: Option<Farewell>,
    /// The prompt at which agents' session was lost, until one of them has been told.
    lost_at: Option<String>,
}

/// A session ended because its shell did, and not because the line failed.
#[derive(Clone, Copy)]
pub(super) struct Farewell {
    pub exit_status: Option<i32>,
}

pub(super) struct Call {
    party: Party,
    /// It only answers what is on show.
    answers: bool,
    reply: oneshot::Sender<Result<Opening, String>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Opening {
    Kept,
    New,
    /// It took the place of a session under another account.
    Replacing,
}

struct Session {
    link: Arc<dyn Link>,
    opened_for: Party,
    /// A person has had it, and may have changed its account.
    handled: bool,
}

impl Demand {
    /// Gives the calls of a console that opens on demand.
    pub fn set_up(&self, on_demand: bool) -> Option<mpsc::Receiver<Call>> {
        let (calls, inbox) = on_demand.then(|| mpsc::channel(CALLS)).unzip();
        let mut standing = self.0.lock();
        *standing = Standing { calls, size: standing.size, ..Standing::default() };
        inbox
    }

    /// Returns whether the size is new.
    pub fn set_size(&self, size: Size) -> bool {
        self.0.lock().size.replace(size) != Some(size)
    }

    pub fn size(&self) -> Option<Size> {
        self.0.lock().size
    }

    pub fn has_had_session(&self) -> bool {
        self.0.lock().had_session
    }

    pub fn farewell(&self) -> Option<Farewell> {
        self.0.lock().farewell
    }

    pub fn take_lost_place(&self) -> Option<String> {
        self.0.lock().lost_at.take()
    }

    /// How a console with no line looks. Nothing that an ended session showed says where the next will be.
    pub fn closed(&self, last: Sighting) -> Sighting {
        let standing = self.0.lock();
        match standing.calls {
            None => Sighting { state: State::Offline, prompt: None, ..last },
            Some(_) if standing.failed => Sighting { state: State::Offline, ..Sighting::default() },
            Some(_) => Sighting::default(),
        }
    }
}

impl Console {
    pub(crate) fn opens_on_demand(&self) -> bool {
        self.demand.0.lock().calls.is_some()
    }

    /// Whether what is typed would go on to a further device. A session that has ended leads nowhere.
    pub(crate) fn leads_elsewhere(&self) -> bool {
        self.link().is_ok() && self.reader().shows_another_device()
    }

    /// Makes sure of a session that `party` may use. Dropping an agent's call stops its opening.
    pub(super) async fn connect(&self, party: Party, answers: bool) -> Result<Opening, String> {
        let Some(calls) = self.demand.0.lock().calls.clone() else { return Ok(Opening::Kept) };
        let (reply, replied) = oneshot::channel();
        calls.send(Call { party, answers, reply }).await.map_err(|_| CLOSED)?;
        replied.await.map_err(|_| CLOSED)?
    }
}

/// Keeps one console's session.
pub(super) struct Attendant<'a> {
    duty: &'a Duty,
    session: Option<Session>,
    /// When to open it again for its holder.
    retry: Option<Instant>,
    pause: Duration,
}

impl<'a> Attendant<'a> {
    pub async fn run(duty: &'a Duty, mut calls: mpsc::Receiver<Call>) {
        let mut attendant = Self { duty, session: None, retry: None, pause: FIRST_RETRY };
        duty.console.rest();
        loop {
            let link = attendant.session.as_ref().map(|session| session.link.clone());
            let retry = attendant.retry;
            tokio::select! {
                biased;
                call = calls.recv() => {
                    drop(link);
                    let Some(call) = call else { return };
                    attendant.answer(call).await;
                }
                Some(why) = async { Some(duty.read(link.as_deref()?).await) } => attendant.ended(why),
                Some(()) = async { sleep_until(retry?).await; Some(()) } => attendant.try_again().await,
            }
        }
    }

    async fn answer(&mut self, Call { party, answers, mut reply }: Call) {
        let opening = self.opening_for(party, answers);
        let opened = async {
            if opening? != Opening::Kept {
                self.close("its session gave way to another account's".into());
                self.pause = FIRST_RETRY;
                self.open(party, party == Party::Person).await?;
            }
            Ok(opening?)
        };
        let opened = tokio::select! {
            opened = opened => opened,
            () = reply.closed(), if party == Party::Agent => return self.abandon(),
        };
        if let Some(session) = &mut self.session {
            session.handled |= party == Party::Person;
        }
        let _ = reply.send(opened);
    }

    fn abandon(&self) {
        if self.session.is_none() {
            self.duty.console.rest();
        }
    }

    /// With `agent_user`, agents and people each get their own account, but no work is cut short for it.
    fn opening_for(&self, party: Party, answers: bool) -> Result<Opening, &'static str> {
        let Duty { console, host, .. } = self.duty;
        let Some(session) = &self.session else { return Ok(Opening::New) };
        if host.agent_user.is_none() {
            return Ok(Opening::Kept);
        }
        let (seen, _) = console.look();
        let is_idle = matches!(seen.state, State::Prompt | State::Login) && seen.mode != Some(Mode::Config);
        let is_agents = session.opened_for == Party::Agent;
        match party {
            Party::Person if is_agents && is_idle && host.user.is_some() => Ok(Opening::Replacing),
            Party::Person => Ok(Opening::Kept),
            Party::Agent if !session.handled => Ok(Opening::Kept),
            Party::Agent if is_idle => Ok(Opening::Replacing),
            Party::Agent if is_agents && answers => Ok(Opening::Kept),
            Party::Agent => Err(IN_USE),
        }
    }

    async fn open(&mut self, party: Party, insists: bool) -> Result<(), String> {
        let Duty { console, host, dialer, .. } = self.duty;
        let size = || console.demand.size().unwrap_or(Size::AGENTS);
        if insists {
            console.begin_opening();
        }
        let dialled = dialer.dial(host, Wish { party, insists, size: size() }).await;
        {
            let mut standing = console.demand.0.lock();
            (standing.failed, standing.farewell) = (dialled.is_err(), None);
            standing.had_session |= dialled.is_ok();
        }
        match dialled {
            Ok(link) => {
                console.reader().reset();
                self.duty.announce(Ok(link.clone()));
                // The holder's window may have changed meanwhile.
                let Size { columns, rows } = size();
                let session = Session { link, opened_for: party, handled: party == Party::Person };
                self.retry = None;
                let _ = self.session.insert(session).link.resize(columns, rows).await;
                Ok(())
            }
            Err(failure) => {
                // Trying again mends nothing that the device has said no to.
                self.retry = (failure.phase <= Phase::Handshake).then(|| self.later());
                self.duty.announce(Err(failure.why.clone()));
                Err(failure.why)
            }
        }
    }

    async fn try_again(&mut self) {
        self.retry = None;
        if self.duty.console.held_by().is_some() {
            let _ = self.open(Party::Person, false).await;
        }
    }

    fn ended(&mut self, why: String) {
        let console = &self.duty.console;
        let exit_status = self.session.as_ref().and_then(|session| session.link.exit_status());
        if exit_status.is_some() || console.reader().is_logged_out() {
            console.demand.0.lock().farewell = Some(Farewell { exit_status });
        }
        let is_agents = self.session.as_ref().is_some_and(|session| !session.handled);
        let place = console.reader().prompt().filter(|_| is_agents);
        console.demand.0.lock().lost_at = place;
        self.close(why);
        self.retry = Some(self.later());
    }

    fn close(&mut self, why: String) {
        if self.session.take().is_some() {
            // Keys that wait for approval were meant for what that session showed.
            self.duty.console.count_input();
            self.duty.announce(Err(why));
        }
    }

    fn later(&mut self) -> Instant {
        let pause = self.pause;
        self.pause = LONGEST_RETRY.min(pause * 2);
        Instant::now() + pause
    }
}
