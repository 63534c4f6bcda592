//! The stored secrets that a device has turned down, so that the box does not lock an account.

use std::time::Duration;

use tokio::time::Instant;

/// Devices lock an account from the third failure.
const MOST: u32 = 2;
const RETRY_AFTER: Duration = Duration::from_secs(600);

/// A `revision` is that of the stored secrets: storing one gives every account a fresh start.
#[derive(Clone, Default)]
pub(crate) struct Refusals(Vec<Refused>);

#[derive(Clone)]
struct Refused {
    account: String,
    revision: u64,
    times: u32,
    last: Instant,
}

impl Refusals {
    /// Whether the secret of `account` may be sent without a person asking for it.
    pub fn allow(&self, account: &str, revision: u64) -> bool {
        let refused = self.0.iter().find(|it| it.account == account && it.revision == revision);
        refused.is_none_or(|it| it.times < MOST && it.last.elapsed() >= RETRY_AFTER)
    }

    pub fn count(&mut self, account: &str, revision: u64) {
        self.0.retain(|it| it.revision == revision);
        let before = self.0.extract_if(.., |it| it.account == account).last();
        let times = 1 + before.map_or(0, |it| it.times);
        self.0.push(Refused { account: account.to_owned(), revision, times, last: Instant::now() });
    }

    pub fn forgive(&mut self, account: &str) {
        self.0.retain(|it| it.account != account);
    }
}
