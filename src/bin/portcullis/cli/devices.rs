//! Testing a host's connection, and the keys of SSH hosts.

use anyhow::bail;
use portcullis::ops::{HostKeyInfo, KeyStanding};
use portcullis::text::word;
use serde_json::json;

use super::Session;
use super::format::table;

impl Session<'_> {
    pub async fn test_host(&self, host: &str) -> anyhow::Result<()> {
        let test = self.core.test_host(self.person, host).await?;
        let rows =
            test.phases.iter().map(|step| [word(&step.phase), if step.ok { "ok" } else { "failed" }.into()]);
        self.out.data(&test, |_| table(["PHASE", "RESULT"], rows, "")).await?;
        match test.failed_phase.zip(test.problem) {
            Some((phase, problem)) => bail!("{} failed at {}: {problem}.", test.host, word(&phase)),
            None => Ok(()),
        }
    }

    pub async fn host_key(&self, host: &str, confirm: Option<String>) -> anyhow::Result<()> {
        let info = match confirm {
            Some(fingerprint) => self.core.confirm_host_key(self.person, host, &fingerprint).await?,
            None => self.core.host_key(self.person, host).await?,
        };
        self.out.data(&info, describe).await
    }

    pub async fn public_key(&self) -> anyhow::Result<()> {
        let key = self.core.public_key(self.person).await?;
        self.out.data(&json!({ "public_key": key }), |_| key.clone()).await
    }
}

fn describe(info: &HostKeyInfo) -> String {
    let HostKeyInfo { host, address, key, .. } = info;
    let next = match info.pinned {
        true => "correct `host_key` in the config.".into(),
        false => format!("run:\n  portcullis host-key {host} --confirm {}", key.fingerprint),
    };
    let standing = match info.standing {
        KeyStanding::Trusted => "It is trusted.".into(),
        KeyStanding::Unconfirmed => {
            format!("It is not confirmed. If the device's console shows the same, {next}")
        }
        KeyStanding::Changed => format!(
            "It has CHANGED from {}. Someone may be posing as the device.\nIf its own console shows the new one, {next}",
            info.trusted.as_deref().unwrap_or_default()
        ),
    };
    format!("{host} at {address} has the {} key {}\n{standing}", key.algorithm, key.fingerprint)
}
