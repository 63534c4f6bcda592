//! The box in numbers, for Prometheus. Nothing that a device printed is among them.

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use tokio::runtime::Handle;

use super::Core;

use crate::host::PowerState;
use crate::identity::{Agents, Caller, Person, Role};
use crate::store::audit::Entry;
use crate::store::{self, Outlasts};
use crate::text::{sha256, word};
use crate::{Refusal, Result, clock};

const TOKEN_SETTING: &str = "metrics_token_sha256";

type ByLabels<M> = Family<Vec<(&'static str, String)>, M>;

impl Core {
    /// Ends the token that reads only metrics, and with `renew` returns the next, which is never shown again.
    pub async fn replace_metrics_token(&self, person: &Person, renew: bool) -> Result<Option<String>> {
        person.must_be_everywhere(Role::Admin)?;
        let (token, hash) = renew.then(Agents::new_token).transpose()?.unzip();
        let entry =
            Entry::new(if renew { "metrics.token_made" } else { "metrics.token_revoked" }, person.actor());
        self.call_as(person, Role::Admin, move |gate, _, _| {
            gate.store.commit(Outlasts::PowerCut, Some(&entry), |db| store::set(db, TOKEN_SETTING, &hash))
        })
        .await?;
        Ok(token)
    }

    /// In the OpenMetrics text format. The metrics token gets every host, and an agent's token its own.
    pub async fn metrics(&self, token: &str) -> Result<String> {
        let agent = self.authenticate(token);
        let (hash, known) = (sha256(token.trim().as_bytes()), agent.is_ok());
        let (stored, pending, frozen, failing, entries) = self
            .call(move |gate, _| {
                let stored =
                    if known { None } else { store::setting(gate.store.db(), TOKEN_SETTING)?.flatten() };
                let (frozen, failing) = (gate.frozen_by().is_some(), gate.store.fault().is_some());
                Ok((stored, gate.pending_count(), frozen, failing, gate.store.head().seq))
            })
            .await?;
        let agent = if stored == Some(hash) { None } else { Some(agent?) };
        agent.as_ref().map(|agent| self.count_call(agent)).transpose()?;

        let mut registry = Registry::with_prefix("portcullis");
        registry.register(
            "build",
            "The running version",
            Info::new([("version", env!("CARGO_PKG_VERSION"))]),
        );
        registry.register(
            "audit_entries",
            "Entries in the audit log",
            ConstCounter::new(entries.unsigned_abs()),
        );
        let free = rustix::fs::statvfs(self.folder().path()).map_or(0, |disk| disk.f_bavail * disk.f_frsize);
        for (name, help, value) in [
            ("requests_pending", "Requests that wait for a person", pending as u64),
            ("frozen", "1 while agents are frozen", frozen.into()),
            (
                "audit_failing",
                "1 while the audit log cannot be written, and agents are refused",
                failing.into(),
            ),
            (
                "recording_failing",
                "1 while consoles are not recorded",
                self.rack().recorder.alarm().is_some().into(),
            ),
            (
                "panel_faults",
                "Buttons, LEDs and displays that cannot be used",
                self.panel_faults().len() as u64,
            ),
            ("clock_synchronised", "1 once the clock is set from the network", clock::synchronised().into()),
            ("disk_free_bytes", "Room left for the state folder", free),
            ("tasks", "The daemon's live tasks", Handle::current().metrics().num_alive_tasks() as u64),
        ] {
            registry.register(name, help, ConstGauge::new(i64::try_from(value).unwrap_or(i64::MAX)));
        }
        self.host_metrics(agent.as_ref().map(Caller::from), &mut registry);
        let mut text = String::new();
        encode(&mut text, &registry).map_err(Refusal::storage)?;
        Ok(text)
    }

    fn host_metrics(&self, caller: Option<Caller>, registry: &mut Registry) {
        let mut gauges = |name, help| {
            let family = ByLabels::<Gauge>::default();
            registry.register(name, help, family.clone());
            family
        };
        let online = gauges("console_online", "1 while the console's port or connection is open");
        let state = gauges("console_state", "1 for what the console shows");
        let power = gauges("power_on", "1 while the host's relay powers it");
        let fault = gauges("relay_failing", "1 while a relay of the host cannot be used");
        let printed = ByLabels::<Counter>::default();
        registry.register("console_output_bytes", "What the device has printed", printed.clone());
        for host in self.rack().hosts() {
            if caller.as_ref().is_some_and(|caller| !caller.sees(&host.config)) {
                continue;
            }
            let (console, mut labels) = (&host.console, vec![("host", host.config.name.clone())]);
            online.get_or_create(&labels).set(console.offline().is_none().into());
            printed.get_or_create(&labels).inc_by(console.end());
            if let Some(known) = host.power_state().filter(|state| *state != PowerState::Unknown) {
                power.get_or_create(&labels).set((known == PowerState::On).into());
            }
            if host.config.power.is_some() || host.config.reset.is_some() {
                fault.get_or_create(&labels).set(host.relay_fault().is_some().into());
            }
            labels.push(("state", word(&console.look().0.state)));
            state.get_or_create(&labels).set(1);
        }
    }
}
