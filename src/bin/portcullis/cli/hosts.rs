//! Hosts, and what a person does to one.

use anyhow::bail;
use portcullis::Code;
use portcullis::gate::{Action, PowerAction, Status};
use portcullis::ops::RequestResult;
use portcullis::text::{quoted, word};
use serde_json::json;

use super::args::PowerCommand;
use super::format::{self, table};
use super::{Session, succeeded};

impl Session<'_> {
    pub async fn hosts(&self) -> anyhow::Result<()> {
        let hosts = self.core.hosts(self.person).await?;
        let rows = hosts.iter().map(|host| {
            let note = host.hint.clone().or(host.in_use_by.as_ref().map(|user| format!("in use by {user}")));
            [
                host.name.clone(),
                host.baud.map_or(host.kind.into(), |baud| format!("{} {baud}", host.kind)),
                host.profile_guess.as_ref().map_or(host.profile.clone(), |guess| format!("{guess}?")),
                format::state(&host.console),
                host.console.prompt.clone().unwrap_or_default(),
                host.power.as_ref().map_or("-".into(), word),
                word(&host.agent_access),
                note.unwrap_or_default(),
            ]
        });
        let heads = ["HOST", "TYPE", "PROFILE", "STATE", "PROMPT", "POWER", "AGENTS", "NOTE"];
        self.out
            .data(&hosts, |_| {
                table(heads, rows, "There are no hosts. Add one to the config, then run `portcullis reload`.")
            })
            .await
    }

    pub async fn power(&self, host: &str, command: PowerCommand, cut: bool) -> anyhow::Result<()> {
        if cut && !matches!(command, PowerCommand::Test) {
            Code::BadArgument.refuse("--cut goes only with `test`.", "Leave it out.")?;
        }
        let action = match command {
            PowerCommand::On => PowerAction::On,
            PowerCommand::Off => PowerAction::Off,
            PowerCommand::Cycle => PowerAction::Cycle,
            PowerCommand::Reset => PowerAction::Reset,
            PowerCommand::Test => return self.test_power(host, cut).await,
            PowerCommand::Status => return self.power_status(host).await,
        };
        let result = self.perform(host, Action::Power { action }).await?;
        self.out.data(&result, |result| format!("{}: power {} is done.", result.host, word(&action))).await
    }

    async fn power_status(&self, host: &str) -> anyhow::Result<()> {
        let host = self.core.host(self.person, host).await?;
        let no_relay = || {
            Code::BadArgument
                .because(format!("{} has no power relay.", host.name), "Add `power` to its config.")
        };
        let power = word(&host.power.ok_or_else(no_relay)?);
        self.out.data(&json!({ "host": host.name, "power": power }), |_| power.clone()).await
    }

    pub async fn baud(&self, host: &str, rate: Option<u32>) -> anyhow::Result<()> {
        self.perform(host, Action::baud(rate)?).await?;
        let host = self.core.host(self.person, host).await?;
        let baud = host.baud.unwrap_or_default();
        let text =
            format!("{} is at {baud} baud. To keep that, set `baud = {baud}` in its config.", host.name);
        self.out.data(&json!({ "host": host.name, "baud": baud }), |_| text).await
    }

    /// After the host, every word is the device's. So one of the box's own options there could be meant for either.
    pub async fn run_command(&self, host: &str, words: &[String]) -> anyhow::Result<()> {
        let is_own = |word: &&String| matches!(word.split('=').next(), Some("--json" | "--config"));
        if let Some(option) = words.iter().find(is_own) {
            Code::BadArgument.refuse(
                format!(
                    "Nothing was sent, as {} could be meant for the box or for the device.",
                    quoted(option)
                ),
                "For the box, put it before the host. For the device, quote the whole command.",
            )?;
        }
        self.act(host, Action::command(words.join(" "), None)?).await
    }

    /// Prints the output, and fails if the device rejected the action or it did not end.
    pub async fn act(&self, host: &str, action: Action) -> anyhow::Result<()> {
        let result = self.request_own(host, action).await?;
        self.out.data(&result, |result| result.output.clone()).await?;
        match (&result.device_error, result.exit_code) {
            _ if result.status == Status::NeedsInput => {
                let question = result.console.and_then(|console| console.prompt).unwrap_or_default();
                bail!("the device asks {question:?}. Answer with `portcullis keys {} KEY...`.", result.host)
            }
            (Some(error), _) => bail!("the device rejected it: {error}"),
            (_, Some(code)) if code != 0 => bail!("it ended with exit code {code}"),
            _ => succeeded(&result),
        }
    }

    async fn perform(&self, host: &str, action: Action) -> anyhow::Result<RequestResult> {
        let result = self.request_own(host, action).await?;
        succeeded(&result).map(|()| result)
    }

    async fn request_own(&self, host: &str, action: Action) -> portcullis::Result<RequestResult> {
        let on_pending = self.out.tell("This host is protected: hold the button on the box.");
        self.core.act(self.person, host, action, on_pending).await
    }
}
