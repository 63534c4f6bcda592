//! An agent that has shown its token.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::config::{AgentAccess, HostConfig, selects};
use crate::limits::{CALLS_PER_SECOND, UNCLEARED_BYTES_PER_DAY};
use crate::{Code, Refusal, Result};

const MAX_NOTICES: usize = 8;

#[derive(Debug, Clone)]
pub struct Agent(pub(super) Arc<Record>);

#[derive(Debug)]
pub(super) struct Record {
    /// Never used twice, so a new agent with an old name inherits nothing.
    pub id: i64,
    pub name: String,
    pub hosts: Vec<String>,
    pub created_ms: i64,
    pub last_seen_ms: AtomicI64,
    pub revoked: AtomicBool,
    calls: Allowance,
    uncleared_bytes: Allowance,
    notices: Mutex<Vec<String>>,
}

/// So much in each period, all of which may be spent at once.
#[derive(Debug)]
struct Allowance {
    each: Duration,
    period: Duration,
    /// When all that has been spent would have been, at the allowed rate.
    paid_until: Mutex<Instant>,
}

impl Allowance {
    fn new(amount: u32, period: Duration) -> Self {
        Self { each: period / amount, period, paid_until: Mutex::new(Instant::now()) }
    }

    /// An error says how long it is until that much may be spent.
    fn spend(&self, now: Instant, amount: u32) -> Result<(), Duration> {
        let mut paid_until = self.paid_until.lock();
        let next = now.max(*paid_until) + self.each * amount;
        if next > now + self.period {
            return Err(next - (now + self.period));
        }
        *paid_until = next;
        Ok(())
    }
}

impl Agent {
    pub(super) fn new(id: i64, name: String, hosts: Vec<String>, created_ms: i64) -> Self {
        Self(Arc::new(Record {
            id,
            name,
            hosts,
            created_ms,
            last_seen_ms: AtomicI64::new(0),
            revoked: AtomicBool::new(false),
            calls: Allowance::new(CALLS_PER_SECOND, Duration::from_secs(1)),
            uncleared_bytes: Allowance::new(UNCLEARED_BYTES_PER_DAY, Duration::from_hours(24)),
            notices: Mutex::default(),
        }))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn hosts(&self) -> &[String] {
        &self.0.hosts
    }

    pub(crate) fn id(&self) -> i64 {
        self.0.id
    }

    pub(crate) fn actor(&self) -> String {
        format!("agent:{}", self.0.name)
    }

    pub(crate) fn sees(&self, host: &HostConfig) -> bool {
        host.agent_access != AgentAccess::None && selects(&self.0.hosts, host)
    }

    /// A call may outlive its token, so this is asked again before anything is done or shown.
    pub(crate) fn still_valid(&self) -> Result<()> {
        if self.0.revoked.load(Ordering::Acquire) { Err(bad_token()) } else { Ok(()) }
    }

    /// Counts one call, or says how long it is until one is allowed. A second's worth may come at once.
    pub(crate) fn spend_call(&self, now: Instant) -> Result<(), Duration> {
        self.0.calls.spend(now, 1)
    }

    /// Counts a request that is about to be stored though nobody has cleared it.
    pub(crate) fn spend_disk(&self, now: Instant, bytes: usize) -> Result<()> {
        self.0.uncleared_bytes.spend(now, bytes.try_into().unwrap_or(u32::MAX)).map_err(|wait| {
            Code::Limit.because(
                format!(
                    "Your requests that no rule allows would pass the limit of {} MiB a day.",
                    UNCLEARED_BYTES_PER_DAY >> 20
                ),
                format!("Ask for less, or try again in {} s.", wait.as_secs() + 1),
            )
        })
    }

    /// Leaves word for the agent's next result. Past a few, the oldest is dropped.
    pub(crate) fn notify(&self, notice: String) {
        let mut notices = self.0.notices.lock();
        notices.retain(|old| *old != notice);
        if notices.len() == MAX_NOTICES {
            notices.remove(0);
        }
        notices.push(notice);
    }

    pub(crate) fn take_notice(&self) -> Option<String> {
        Some(std::mem::take(&mut *self.0.notices.lock()).join(" ")).filter(|notice| !notice.is_empty())
    }
}

pub(super) fn bad_token() -> Refusal {
    Code::Unauthenticated.because(
        "The token is missing, wrong or revoked.",
        "Send `Authorization: Bearer TOKEN`, with a token from `portcullis agent add`.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seconds_worth_of_calls_may_come_at_once_and_then_the_rate_holds() {
        let agent = Agent::new(1, "a".into(), Vec::new(), 0);
        let now = Instant::now();
        let allowed = |at| (0..1000).filter(|_| agent.spend_call(at).is_ok()).count();
        assert_eq!(allowed(now), 200);
        assert_eq!(allowed(now + Duration::from_millis(100)), 20);
        assert_eq!(allowed(now + Duration::from_secs(3600)), 200);
    }

    #[test]
    fn what_nobody_has_cleared_takes_a_bounded_part_of_the_disk() {
        let agent = Agent::new(1, "a".into(), Vec::new(), 0);
        let now = Instant::now();
        let mebibytes = |at| (0..1000).filter(|_| agent.spend_disk(at, 1 << 20).is_ok()).count();
        assert_eq!((mebibytes(now), mebibytes(now + Duration::from_hours(6))), (32, 8));
    }
}
