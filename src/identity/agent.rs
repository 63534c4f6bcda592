//! An agent that has shown its token.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::config::{AgentAccess, HostConfig, selects};
use crate::limits::CALLS_PER_SECOND;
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
    /// When the agent's calls so far would all have been made, at the allowed rate.
    paid_until: Mutex<Instant>,
    notices: Mutex<Vec<String>>,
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
            paid_until: Mutex::new(Instant::now()),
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
        let second = Duration::from_secs(1);
        let mut paid_until = self.0.paid_until.lock();
        let next = now.max(*paid_until) + second / CALLS_PER_SECOND;
        if next > now + second {
            return Err(next - (now + second));
        }
        *paid_until = next;
        Ok(())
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
}
