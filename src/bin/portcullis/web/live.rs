//! Pushes how the box stands, whenever that changes.

use std::collections::HashMap;
use std::time::Duration;

use portcullis::clock;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::call::Call;
use super::socket::{self, HEARTBEAT, Sender};
use super::table::{Api, Nothing};

/// The least time between two messages of a kind, so that a flood costs no more than a trickle.
const GATE_PACE: Duration = Duration::from_millis(50);
const HOSTS_PACE: Duration = Duration::from_millis(300);
/// A console counts as at its prompt only after a quiet spell, whose end nothing announces.
const SETTLING: Duration = Duration::from_secs(1);

pub fn routes(api: &mut Api) {
    api.add("GET /live", "Follow the hosts and the waiting requests", |c: Call, Nothing {}| {
        socket::upgrade(c, async |c, out, mut from_page| {
            tokio::select! {
                end = follow_gate(&c, &out) => end,
                end = follow_hosts(&c, &out) => end,
                Some(()) = follow_display(&c, &out) => None,
                () = async { while from_page.next().await.is_some() {} } => None,
            }
        })
    });
}

async fn follow_gate(c: &Call, out: &Sender) -> Option<()> {
    let (core, person, mut pulse) = (&c.core, &c.person, c.core.pulse());
    loop {
        pulse.mark_unchanged();
        let gate = json!({
            "health": core.health(person).await.ok()?,
            "requests": core.requests(person).await.ok()?,
            "grants": core.grants(person).await.ok()?,
            "has_button": core.config().panel.button.is_some(),
            "simulated_panel": super::requests::may_press(c).is_ok(),
            "clock_synchronised": clock::synchronised(),
        });
        out.json(&json!({ "type": "gate", "gate": gate, "now_ms": clock::now_ms() })).await?;
        sleep(GATE_PACE).await;
        // An alarm can come with no event at the gate.
        let _ = timeout(HEARTBEAT, pulse.changed()).await;
    }
}

/// Only the demo's: a real display is read at the rack.
async fn follow_display(c: &Call, out: &Sender) -> Option<()> {
    let mut frames = super::requests::may_press(c).and_then(|()| c.core.display(&c.person)).ok()?;
    loop {
        let frame = json!({ "type": "display", "frame": *frames.borrow_and_update() });
        out.json(&frame).await?;
        frames.changed().await.ok()?;
    }
}

async fn follow_hosts(c: &Call, out: &Sender) -> Option<()> {
    let (mut shown, mut stirred) = (None::<HashMap<String, Value>>, false);
    loop {
        let stir = c.core.next_stir();
        let hosts = c.core.glance(&c.person).await.ok()?;
        let now: HashMap<_, _> = hosts.iter().map(|host| (host.host.name.clone(), json!(host))).collect();
        if shown.as_ref() != Some(&now) {
            let is_new = |(name, host): &(&String, &Value)| {
                shown.as_ref().and_then(|old| old.get(*name)) != Some(host)
            };
            let changed: Vec<_> = now.iter().filter(is_new).map(|(_, host)| host).collect();
            let names: Vec<_> = now.keys().collect();
            out.json(&json!({ "type": "hosts", "names": names, "changed": changed })).await?;
            shown = Some(now);
        }
        sleep(HOSTS_PACE).await;
        stirred = timeout(if stirred { SETTLING } else { HEARTBEAT }, stir).await.is_ok();
    }
}
