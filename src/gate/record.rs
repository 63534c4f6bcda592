//! What is kept of a request, in the audit log and in the store, with its secrets masked.

use serde_json::json;

use super::{Action, Gate, Kind, Request, Step};
use crate::dialect::State;
use crate::host::Console;
use crate::host::exchange::Key;
use crate::limits::OUTPUT_BYTES;
use crate::store::audit::Entry;
use crate::store::{Outlasts, requests};
use crate::text::{clip, sha256, word};

/// The audit log holds this much of the output, and the hash of all of it.
const AUDITED_OUTPUT_BYTES: usize = 2 << 10;

impl Gate {
    /// Adds what a request asks for to an audit entry.
    pub(super) fn describe(&self, request: &Request, entry: Entry) -> Entry {
        let mask = |text: &str| self.rack.mask(text);
        let entry = match &request.kind {
            Kind::Access(access) => entry.with("access", access),
            Kind::Propose(_) => entry.with("change", mask(&request.summary())),
            Kind::Loosen(loosening) => entry.with("change", mask(&loosening.amendment.to_string())),
            Kind::Single => {
                entry.with("command", request.steps.first().map(|step| self.masked(step).to_string()))
            }
            Kind::Batch | Kind::Job(_) => {
                let step =
                    |step: &Step| json!({ "host": step.host, "command": self.masked(step).to_string() });
                entry.with("steps", request.steps.iter().map(step).collect::<Vec<_>>())
            }
        };
        entry
            .with("reason", Some(mask(&request.reason)).filter(|reason| !reason.is_empty()))
            .with("risk", request.assessment.risk)
            .with("why", mask(&request.assessment.why))
            .with("prompt", request.steps.first().and_then(|step| step.seen.prompt.as_deref()).map(mask))
    }

    /// Masks a request that has ended, and returns its last audit entry.
    pub(super) fn conclude(&self, request: &mut Request, by: Option<String>, output: &str) -> Entry {
        let mask = |text: &str| self.rack.mask(text);
        for step in &mut request.steps {
            (step.action, step.assessment.why) = (self.masked(step), mask(&step.assessment.why));
        }
        (request.reason, request.assessment.why) = (mask(&request.reason), mask(&request.assessment.why));
        request.edited_from = request.edited_from.as_deref().map(mask);
        let result = request.steps.iter().rev().find_map(|step| step.result.as_ref());
        let output = (!output.is_empty()).then_some(output);
        // Masked again, as a host's `mask_secrets` does not bind the audit log. That is done before the final
        // cut, which could take a part off a known secret.
        let excerpt =
            |output| clip(&mask(clip(output, 2 * AUDITED_OUTPUT_BYTES)), AUDITED_OUTPUT_BYTES).to_owned();
        request
            .entry(&format!("request.{}", word(&request.status)), by.unwrap_or_else(|| request.by.actor()))
            .with("note", request.next.as_deref().map(mask))
            .with("exit_code", result.and_then(|result| result.exit_code))
            .with("device_error", result.and_then(|result| result.device_error.as_deref()).map(mask))
            .with("output", output.map(excerpt))
            .with("output_bytes", output.map(str::len))
            .with("output_sha256", output.map(|output| sha256(output.as_bytes())))
    }

    /// A step's action as it may be kept. Whatever is typed at a password prompt is a secret.
    pub(super) fn masked(&self, step: &Step) -> Action {
        let hidden = |key: &Key| match key {
            Key::Text(_) if step.seen.state == State::Secret => Key::Text("<masked>".into()),
            Key::Text(text) => Key::Text(self.rack.mask(text)),
            other => other.clone(),
        };
        match &step.action {
            Action::Command { line, expect } => {
                Action::Command { line: self.rack.mask(line), expect: expect.clone() }
            }
            Action::Keys { keys } => Action::Keys { keys: keys.iter().map(hidden).collect() },
            other => other.clone(),
        }
    }

    pub(super) fn collect_late_output_of(&mut self, id: &str) {
        let its_own = self.last_steps.iter().filter(|(_, last)| last.request == id);
        for console in its_own.filter_map(|(name, _)| self.console_named(name)).collect::<Vec<_>>() {
            self.collect_late_output(&console);
        }
    }

    /// If the last command on `console` went on printing after its `done`, amends it and tells its agent.
    pub(super) fn collect_late_output(&mut self, console: &Console) {
        let lines = console.take_late_output();
        let Some(last) = self.last_steps.get(console.name()).filter(|_| !lines.is_empty()) else { return };
        let (id, agent) = (last.request.clone(), last.agent.and_then(|id| self.agents.by_id(id)));
        if let Some(live) = self.get(&id) {
            return lines.iter().for_each(|line| live.ticket.add_line(line));
        }
        let Ok(Some(mut request)) = requests::find(self.store.db(), &id) else { return };
        let start = request.output_bytes;
        let late = format!("{}{}", if start > 0 { "\n" } else { "" }, lines.join("\n"));
        let kept = clip(&late, OUTPUT_BYTES.saturating_sub(start));
        request.output_bytes += kept.len();
        request.output_cut |= kept.len() < late.len();
        let entry = request.entry("request.amended", "box".into()).with("output_bytes", request.output_bytes);
        let _ = self.store.commit(Outlasts::Crash, Some(&entry), |db| {
            requests::save(db, &request)?;
            requests::append_output(db, &id, start, kept)
        });
        if let Some(agent) = agent {
            agent.notify(format!("The device printed more after request {id} seemed to end. Call get_request on it for the whole output."));
        }
    }
}
