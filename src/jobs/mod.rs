//! Whole jobs under one approval: inventory, guarded changes, catching a bootloader and sending a file.
//!
//! A job is a request whose steps list all that it may send, its undo included. Its script runs on the box
//! and picks among those steps, but gets a `Permit` from the gate for each, as a batch does.

mod boot;
mod change;
pub(crate) mod configs;
mod facts;
mod inventory;
mod lane;
pub(crate) mod modem;
pub(crate) mod plan;
mod profile;
mod report;
mod reversal;
#[cfg(test)]
mod tests;
mod transfer;
mod types;
pub(crate) mod watch;
pub(crate) mod webhook;

use std::sync::Arc;

pub use facts::{Facts, Interface, Neighbor};
use lane::Lane;
pub use profile::JobFacts;
pub use report::{Link, links, markdown};
pub use types::*;

use crate::gate::{Setback, Start, Status};
use crate::host::Rack;
use crate::ops::Keeper;

/// Runs a job that has been cleared and holds its hosts, and tells the gate how it ended.
pub(crate) async fn conduct(keeper: Keeper, rack: Arc<Rack>, start: Start) {
    let id = start.ticket.request().id.clone();
    let ended = tokio::spawn(run(keeper.clone(), rack, start)).await.unwrap_or_else(|_| {
        let next = "The box failed while it ran this. Read the console to see what happened.";
        (Report::default(), Err(Setback::new(Status::Unknown, next)))
    });
    keeper.post(move |gate, now| gate.job_ended(now, &id, ended.0, ended.1));
}

async fn run(keeper: Keeper, rack: Arc<Rack>, start: Start) -> (Report, Result<(), Setback>) {
    let Start { job, ticket, lanes, guard } = start;
    let open = |(host, halt)| Lane::new(&keeper, &rack, &ticket, &job, host, halt);
    let lanes: Vec<_> = lanes.into_iter().map(open).collect();
    let mut report = Report::default();
    let done = match (&job.work, &lanes[..], guard) {
        (Work::Inventory, lanes, _) => inventory::collect(lanes, true, &mut report).await,
        (Work::Backup, lanes, _) => inventory::collect(lanes, false, &mut report).await,
        (Work::Change(terms), [lane], None) => change::apply(lane, terms, &mut report).await,
        (Work::Confirm { change }, [lane], Some(guard)) if guard.change == *change => {
            change::confirm(lane, guard, &mut report).await
        }
        (Work::Undo { change }, [lane], Some(guard)) if guard.change == *change => {
            change::undo(lane, guard, &mut report).await
        }
        (Work::CatchBoot, [lane], _) => boot::catch(lane).await,
        (Work::SendFile, [lane], _) => transfer::send(lane).await,
        (Work::Change(_), _, Some(guard)) => Err(Setback::new(Status::Blocked, guard.in_the_way())),
        _ => Err(Setback::new(Status::Stale, "What this was for is over, and nothing was sent. Look again.")),
    };
    (report, done)
}
