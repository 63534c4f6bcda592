//! What the box does by itself while it runs: watching consoles, telling webhooks, and scheduled captures.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::Core;
use crate::config::{Config, Schedule, selects};
use crate::host::Console;
use crate::jobs::watch::{self as watching, Patterns};
use crate::jobs::webhook::Outbox;
use crate::store::events::{self, Event};
use crate::store::{self, Outlasts};
use crate::text::{clip, word};
use crate::{Result, clock};

/// A host that was in use at its turn is tried again after this long.
const BUSY_RETRY: Duration = Duration::from_secs(60);
const EVENTS_AT_ONCE: u32 = 1000;
const LAST_CAPTURE: &str = "last_scheduled_capture_ms";

type Task = AbortOnDropHandle<()>;

impl Core {
    /// Keeps the chores in step with the config, for as long as the process runs. Webhooks hear of the
    /// events after audit entry `seq`.
    pub(super) fn start_chores(&self, seq: i64) {
        let (core, mut pulse) = (self.clone(), self.pulse());
        let mut told = Told { seq, pending: HashSet::new() };
        let mut config = self.config();
        let patterns = watch::Sender::new(Arc::new(Patterns::new(&config)));
        let mut watchers = HashMap::new();
        self.watch_consoles(&mut watchers, &patterns);
        tokio::spawn(async move {
            let (mut outboxes, mut schedule) = (Vec::<Outbox>::new(), None::<(Schedule, Task)>);
            loop {
                let old = std::mem::replace(&mut config, core.config());
                if !Arc::ptr_eq(&old, &config) {
                    if (&old.watch, &old.profiles) != (&config.watch, &config.profiles) {
                        patterns.send_replace(Arc::new(Patterns::new(&config)));
                    }
                    core.watch_consoles(&mut watchers, &patterns);
                }
                if !outboxes.iter().map(|outbox| &outbox.webhook).eq(&config.webhooks) {
                    outboxes = config.webhooks.iter().cloned().map(Outbox::open).collect();
                }
                if schedule.as_ref().map(|(old, _)| old) != config.schedule.as_ref() {
                    let start =
                        |it: Schedule| (it.clone(), Task::new(tokio::spawn(core.clone().keep_schedule(it))));
                    schedule = config.schedule.clone().map(start);
                }
                if outboxes.is_empty() {
                    told.seq = pulse.borrow().seq;
                } else if let Ok(notices) = core.notices(&config, &mut told).await {
                    notices.iter().for_each(|notice| outboxes.iter().for_each(|outbox| outbox.offer(notice)));
                }
                if pulse.changed().await.is_err() {
                    break;
                }
            }
        });
    }

    fn watch_consoles(
        &self,
        watchers: &mut HashMap<String, (Arc<Console>, Task)>,
        patterns: &watch::Sender<Arc<Patterns>>,
    ) {
        let mut old = std::mem::take(watchers);
        for console in self.rack().hosts().iter().map(|host| host.console.clone()) {
            let kept = old.remove(console.name()).filter(|(watched, _)| Arc::ptr_eq(watched, &console));
            let start = || {
                let task = watching::console(
                    self.0.rack.clone(),
                    console.clone(),
                    console.end(),
                    patterns.subscribe(),
                );
                (console.clone(), Task::new(tokio::spawn(task)))
            };
            watchers.insert(console.name().into(), kept.unwrap_or_else(start));
        }
    }

    /// The events and the waiting requests that are new.
    async fn notices(&self, config: &Config, told: &mut Told) -> Result<Vec<Event>> {
        let (hosts, after): (Vec<_>, _) = (config.hosts.keys().cloned().collect(), told.seq);
        let (mut notices, seq, waiting) = self
            .call(move |gate, _| {
                let events = events::list(gate.store.db(), &hosts, after, None, EVENTS_AT_ONCE)?;
                Ok((events, gate.store.head().seq, gate.pending_requests()))
            })
            .await?;
        for request in waiting.iter().filter(|request| !told.pending.contains(&request.id)) {
            let (id, by, risk) = (&request.id, request.by.name(), word(&request.assessment.risk));
            // Keys may be the answer to a password prompt.
            let has_keys =
                request.steps.iter().any(|step| matches!(step.action, crate::gate::Action::Keys { .. }));
            let what = if has_keys { "keys".into() } else { self.rack().mask(&request.summary()) };
            notices.push(Event {
                seq,
                time: crate::text::timestamp(request.created_ms),
                host: request.hosts().join(","),
                event: "request.pending".into(),
                text: format!("{id} by {by}, {risk} risk: {}", clip(&what, 300)),
            });
        }
        *told = Told { seq, pending: waiting.iter().map(|request| request.id.clone()).collect() };
        Ok(notices)
    }

    async fn keep_schedule(self, schedule: Schedule) {
        let period = Duration::from_secs(u64::from(schedule.capture_every_minutes) * 60);
        // Starting the box types on no line, so the first round is a period away, or a minute if it is overdue.
        let last: Option<i64> =
            self.call(|gate, _| Ok(store::setting(gate.store.db(), LAST_CAPTURE)?)).await.ok().flatten();
        let since = last.and_then(|last| u64::try_from(clock::now_ms() - last).ok()).unwrap_or(0);
        let mut round = Instant::now() + period.saturating_sub(Duration::from_millis(since)).max(BUSY_RETRY);
        let mut due = Vec::new();
        loop {
            sleep_until(if due.is_empty() { round } else { round.min(Instant::now() + BUSY_RETRY) }).await;
            let is_round = Instant::now() >= round;
            if is_round {
                let config = self.config();
                let hosts =
                    config.hosts.values().filter(|host| selects(&schedule.hosts, host) && !host.protected);
                (due, round) = (hosts.map(|host| host.name.clone()).collect(), Instant::now() + period);
            }
            let captured = self.call(move |gate, now| {
                if is_round {
                    gate.store
                        .commit(Outlasts::Crash, None, |db| store::set(db, LAST_CAPTURE, &clock::now_ms()))?;
                }
                gate.capture_idle(now, due)
            });
            due = captured.await.unwrap_or_default();
        }
    }
}

/// How far webhooks have been told.
struct Told {
    seq: i64,
    pending: HashSet<String>,
}
