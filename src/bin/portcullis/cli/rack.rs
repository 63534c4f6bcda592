//! Help at the rack: `doctor`, `panel test` and `power HOST test`.

use std::path::Path;

use clap::Subcommand;
use portcullis::doctor::{self, Finding, Verdict};
use portcullis::text::{json, word};

use super::Session;
use super::format::lines;

#[derive(Subcommand)]
pub enum PanelCommand {
    /// Walk through the buttons, the LED and the display
    Test,
}

impl Session<'_> {
    pub async fn test_panel(&self) -> anyhow::Result<()> {
        self.core.test_panel(self.person, |step| self.say(step)).await?;
        self.out.done("The test is over, and the box found no fault.").await
    }

    pub async fn test_power(&self, host: &str, cut: bool) -> anyhow::Result<()> {
        self.core.test_power(self.person, host, cut, |step| self.say(step)).await?;
        self.out.data(&serde_json::json!({ "ok": true }), |_| String::new()).await
    }

    pub async fn doctor(&self) -> anyhow::Result<()> {
        let findings = self.core.doctor(self.person).await?;
        self.out.data(&findings, |findings| report(findings)).await?;
        verdict(&findings)
    }

    async fn say(&self, step: String) {
        match self.out.json {
            true => self.out.tell(step).await,
            false => drop(self.out.bytes(lines(&step).as_bytes()).await),
        }
    }
}

/// In the caller's own process: the daemon may be what is broken, and only root sees who holds a port.
pub fn doctor_here(config: &Path, as_json: bool) -> anyhow::Result<()> {
    let findings = doctor::examine(config);
    print!("{}", if as_json { json(&findings) + "\n" } else { report(&findings) });
    verdict(&findings)
}

fn report(findings: &[Finding]) -> String {
    let entry = |Finding { check, verdict, found, mend }: &Finding| {
        let mend = mend.as_ref().map(|mend| format!("\n{:21}{mend}", "")).unwrap_or_default();
        lines(&format!("{:9}{check:12}{found}{mend}", word(verdict)))
    };
    findings.iter().map(entry).collect()
}

fn verdict(findings: &[Finding]) -> anyhow::Result<()> {
    let faults = findings.iter().filter(|finding| finding.verdict == Verdict::Fault).count();
    anyhow::ensure!(faults == 0, "{faults} of the checks found a fault.");
    Ok(())
}
