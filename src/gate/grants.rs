//! Grants: rules with an end time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::policy::Grant;
use super::{Access, Clearance, Gate, Status};
use crate::Result;
use crate::clock::Deadline;
use crate::store::audit::Entry;
use crate::store::{self, Outlasts, Store};
use crate::text::word;

/// A grant outlasts a restart of the daemon, but not a reboot: the box cannot know how long it was down.
pub(super) fn load(now: Instant, store: &Store) -> Result<Vec<(Grant, Instant)>> {
    let stored: Vec<Grant> = store::setting(store.db(), "grants")?.unwrap_or_default();
    let with_end = |grant: Grant| {
        let ends = now + grant.ends.left().unwrap_or_default();
        (grant, ends)
    };
    Ok(stored.into_iter().map(with_end).collect())
}

impl Gate {
    pub fn grants(&self, now: Instant) -> impl Iterator<Item = (&Grant, Duration)> {
        self.policy
            .grants
            .iter()
            .filter(move |(_, ends)| now < *ends)
            .map(move |(grant, ends)| (grant, *ends - now))
    }

    /// Carries out a request for access. The grant takes its id from that request.
    pub(super) fn grant(&mut self, now: Instant, request: &str, access: Access, by: Clearance) {
        let (id, life) = (request.replacen('r', "g", 1), Duration::from_secs(u64::from(access.minutes) * 60));
        let Access { agent, hosts, max_risk, minutes, .. } = &access;
        let said = format!(
            "Grant {id}: {agent} may act on {} up to {} risk for {minutes} min.",
            hosts.join(", "),
            word(max_risk)
        );
        let entry = Entry::new("grant.added", by.actor()).with("grant", &id).with("access", &access);
        let mut grants = self.policy.grants.clone();
        grants.push((Grant { id, access, by, ends: Deadline::after(life) }, now + life));
        match self.save_grants(&Entry { request_id: Some(request.into()), ..entry }, &grants) {
            Ok(()) => {
                Arc::make_mut(&mut self.policy).grants = grants;
                if let Some(live) = self.get(request) {
                    live.ticket.add_line(&said);
                }
                self.end(request, Status::Done, "");
            }
            Err(refusal) => self.end(request, Status::Failed, &refusal.to_string()),
        }
    }

    /// Ends grants at once, whatever the disk says. Returns how many.
    pub fn drop_grants(&mut self, actor: String, unwanted: impl Fn(&Grant) -> bool) -> usize {
        let (dropped, kept): (Vec<_>, Vec<_>) =
            self.policy.grants.iter().cloned().partition(|(grant, _)| unwanted(grant));
        for (grant, _) in &dropped {
            let entry = Entry::new("grant.ended", &actor).with("grant", &grant.id);
            let _ = self.store.insist_on_setting("grants", entry, &stored(&kept));
        }
        Arc::make_mut(&mut self.policy).grants = kept;
        dropped.len()
    }

    /// Returns when the next one ends.
    pub(super) fn end_grants(&mut self, now: Instant) -> Option<Instant> {
        let over = self.policy.grants.iter().filter(|(_, ends)| *ends <= now);
        let over: Vec<_> = over.map(|(grant, _)| grant.id.clone()).collect();
        if !over.is_empty() {
            self.drop_grants("box".into(), |grant| over.contains(&grant.id));
        }
        self.policy.grants.iter().map(|(_, ends)| *ends).min()
    }

    fn save_grants(&mut self, entry: &Entry, grants: &[(Grant, Instant)]) -> Result<()> {
        self.store.commit(Outlasts::PowerCut, Some(entry), |db| store::set(db, "grants", &stored(grants)))
    }
}

fn stored(grants: &[(Grant, Instant)]) -> Vec<&Grant> {
    grants.iter().map(|(grant, _)| grant).collect()
}
