//! An action on a console that opens on demand: getting a session for it, and reading how that session ends.

use super::exchange::{self, End, Outcome, Stop};
use super::sessions::Opening;
use super::transport::Size;
use super::wire::Held;
use super::{Party, Rack};
use crate::dialect::State;
use crate::dialect::risk::Risk;
use crate::gate::{Action, Permit};
use crate::text::quoted;

const NEW_SESSION: &str = "(portcullis) The last session had ended, so this is a new one.";

impl Rack {
    pub(super) async fn exchange_in_session(&self, permit: &mut Permit) -> Result<Outcome, Stop> {
        if !permit.may_connect() {
            return self.exchange(permit).await;
        }
        let mut opening = connect(permit).await?;
        let mut done = self.visit(permit, opening).await;
        // A connection can be dead some time before anything shows it.
        let is_lost = |end: &End| matches!(end, End::Stopped { why: Stop::Offline(_), entered: false });
        if opening == Opening::Kept && matches!(permit.action(), Action::Command { .. }) && is_lost(&done.end)
        {
            opening = connect(permit).await?;
            done = self.visit(permit, opening).await;
        }
        if let End::Stopped { why: Stop::Offline(_), entered: true } = done.end
            && let Some(farewell) = permit.console().demand.farewell()
        {
            (done.end, done.exit_code) = (End::Done, farewell.exit_status);
            permit.console().demand.take_lost_place();
        }
        Ok(done)
    }

    async fn visit(&self, permit: &Permit, opening: Opening) -> Outcome {
        let stopped = |why| End::Stopped { why, entered: false };
        let wants_login = matches!(permit.console().look().0.state, State::Login | State::Secret);
        let must_arrive = match permit.action() {
            Action::LogIn => false,
            Action::Keys { .. } => opening != Opening::Kept,
            _ => opening != Opening::Kept || wants_login,
        };
        let visit = async {
            if must_arrive {
                let wire = &mut Held::new(permit, self.masker(&permit.host().config)).map_err(stopped)?;
                self.arrive(permit, wire).await?;
            }
            check_place(permit)?;
            self.exchange(permit).await.map_err(stopped)
        };
        visit.await.unwrap_or_else(Outcome::from)
    }

    /// All of a host's consoles share one count of refused secrets, so they log in one at a time.
    async fn arrive(&self, permit: &Permit, wire: &mut Held<'_>) -> Result<(), End> {
        let errand = self.errand(permit);
        if !exchange::arrive(wire, &errand).await? {
            return Ok(());
        }
        let mut tries = tokio::select! {
            tries = self.dialer.turn(&permit.host().config) => tries,
            halt = permit.withdrawn() => return Err(End::Stopped { why: Stop::Halted(halt), entered: false }),
        };
        permit.console().reader().memory.refusals.clone_from(&tries.refusals);
        let done = exchange::get_in(wire, &errand).await;
        tries.refusals.clone_from(&permit.console().reader().memory.refusals);
        done
    }
}

/// A change that was meant for the directory or mode of a lost session must not run wherever the new one starts.
fn check_place(permit: &Permit) -> Result<(), End> {
    let console = permit.console();
    let Some(lost) = permit.is_for_agent().then(|| console.demand.take_lost_place()).flatten() else {
        return Ok(());
    };
    let (seen, platform) = console.look();
    // Clocks and counters differ anyway.
    let plain = |prompt: &str| prompt.replace(|c: char| c.is_ascii_digit(), "");
    match &seen.prompt {
        Some(now)
            if plain(now) != plain(&lost) && permit.action().assess(&seen, &platform).risk > Risk::Low =>
        {
            Err(End::Blocked(format!(
                "The session at {} had ended, and the new one is at {}, so this was not sent. Go back there, or ask again.",
                quoted(&lost),
                quoted(now)
            )))
        }
        _ => Ok(()),
    }
}

async fn connect(permit: &mut Permit) -> Result<Opening, Stop> {
    let console = permit.console().clone();
    let party = if permit.is_for_agent() { Party::Agent } else { Party::Person };
    let had_session = console.demand.has_had_session();
    permit.standing().map_err(Stop::Halted)?;
    if party == Party::Agent {
        console.resize(Size::AGENTS.columns, Size::AGENTS.rows).await;
    }
    let opening = tokio::select! {
        opening = console.connect(party, matches!(permit.action(), Action::Keys { .. })) => opening,
        halt = permit.withdrawn() => return Err(Stop::Halted(halt)),
    };
    let opening = opening.map_err(Stop::Offline)?;
    if opening != Opening::Kept {
        permit.has_opened_session(opening == Opening::Replacing);
        if had_session {
            permit.ticket().add_log_line(NEW_SESSION);
        }
    }
    Ok(opening)
}
