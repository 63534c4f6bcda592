//! Jobs, and what they have stored.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use clap::Subcommand;
use portcullis::Code;
use portcullis::gate::Status;
use portcullis::identity::Caller;
use portcullis::jobs::{ChangeState, Progress, Protocol, markdown};
use portcullis::ops::{GetConfig, GetEvents, JobOrder, RequestResult};
use portcullis::store::files::FILE_BYTES;
use portcullis::text::word;

use super::args::named;
use super::format::{self, local_time, span, table};
use super::io::{Input, Io};
use super::{Session, succeeded};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

#[derive(Subcommand)]
pub enum JobCommand {
    /// Visit hosts, and print a Markdown report of their facts and links
    Inventory {
        /// Names, globs or tag:NAME
        #[arg(default_value = "*")]
        hosts: Vec<String>,
        /// Report what was last collected, and send nothing
        #[arg(long)]
        stored: bool,
    },
    /// Capture, show and compare devices' configurations
    #[command(subcommand, name = "config")]
    Configs(ConfigCommand),
    /// Change a device's configuration, with an undo that runs unless you confirm
    #[command(subcommand)]
    Change(ChangeCommand),
    /// Restart a host, and stop it in its bootloader
    CatchBoot { host: String },
    /// Upload, list and remove the files that can be sent to devices
    #[command(subcommand)]
    File(FileCommand),
    /// Send an uploaded file to a host by XMODEM or YMODEM
    SendFile {
        host: String,
        file: String,
        #[arg(long, default_value = "ymodem", value_parser = named([Protocol::Xmodem, Protocol::Xmodem1k, Protocol::Ymodem]))]
        protocol: Protocol,
        /// What starts the device's receiver [default at a U-Boot prompt: loadx or loady]
        #[arg(long)]
        command: Option<String>,
    },
    /// Show what has happened to hosts: crashes, reboots, lost adapters, power and changes
    Events {
        host: Option<String>,
        /// A span back from now (15m, 2h, 3d), or a date and time
        #[arg(long, value_name = "T")]
        since: Option<String>,
    },
    /// Stop a request or a job, whoever made it
    Cancel { id: String },
}

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Read and store the configurations now
    Capture {
        #[arg(default_value = "*")]
        hosts: Vec<String>,
    },
    /// List a host's stored versions
    List { host: String },
    /// Print a stored configuration [default: the latest]
    Show { host: String, number: Option<u32> },
    /// Print what changed between two versions
    Diff {
        host: String,
        /// A version's number, a span back from now (2h, 3d), or a date and time
        #[arg(long, default_value = "previous")]
        since: String,
        /// A version's number [default: the latest]
        #[arg(long)]
        to: Option<u32>,
    },
}

#[derive(Subcommand)]
pub enum ChangeCommand {
    /// Send configuration lines
    Apply {
        host: String,
        #[arg(required = true, value_name = "LINE")]
        lines: Vec<String>,
        /// A command that must succeed afterwards
        #[arg(long, value_name = "COMMAND")]
        verify: Vec<String>,
        /// Undo it unless it is confirmed within this time [default: 300]
        #[arg(long, value_name = "SECONDS")]
        confirm_within: Option<u32>,
        /// Print the steps and the undo, and send nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// List the changes that await confirmation
    List,
    /// Keep a change
    Confirm { id: String },
    /// Undo a change now
    Undo { id: String },
}

#[derive(Subcommand)]
pub enum FileCommand {
    /// Upload a file. Over SSH, give its name here and its content on standard input
    Add { file: PathBuf },
    /// List the uploaded files
    List,
    /// Remove an uploaded file
    Remove { name: String },
}

impl JobCommand {
    /// The content of the file to upload. Only the caller's own process reads it: the daemon opens no path.
    pub fn upload(&self) -> anyhow::Result<Option<Vec<u8>>> {
        let Self::File(FileCommand::Add { file }) = self else { return Ok(None) };
        let mut content = Vec::new();
        std::fs::File::open(file)
            .and_then(|file| file.take(FILE_BYTES as u64 + 1).read_to_end(&mut content))
            .with_context(|| format!("{} cannot be read", file.display()))?;
        Ok(Some(content))
    }
}

impl Session<'_> {
    pub async fn job(&self, command: JobCommand, io: &mut Io) -> anyhow::Result<()> {
        let caller = &Caller::from(self.person);
        match command {
            JobCommand::Inventory { hosts, stored } => {
                let mut visit = None;
                if !stored {
                    visit = Some(self.follow(JobOrder::Inventory { hosts: hosts.clone() }).await?);
                }
                let inventory = self.core.inventory(caller, &hosts).await?;
                self.out.data(&inventory, |inventory| markdown(&inventory.hosts)).await?;
                visit.as_ref().map_or(Ok(()), succeeded)
            }
            JobCommand::Configs(command) => self.configs(caller, command).await,
            JobCommand::Change(command) => self.change(command).await,
            JobCommand::CatchBoot { host } => self.carry_out(JobOrder::CatchBoot { host }).await,
            JobCommand::SendFile { host, file, protocol, command } => {
                self.carry_out(JobOrder::SendFile { host, file, protocol, command }).await
            }
            JobCommand::File(FileCommand::Add { file }) => self.add_file(&file, io).await,
            JobCommand::File(FileCommand::List) => {
                let files = self.core.files(self.person)?;
                let rows = files.iter().map(|file| [file.name.clone(), file.bytes.to_string()]);
                self.out.data(&files, |_| table(["NAME", "BYTES"], rows, "No file has been uploaded.")).await
            }
            JobCommand::File(FileCommand::Remove { name }) => {
                self.core.remove_file(self.person, &name).await?;
                self.out.done(format!("Removed {name}.")).await
            }
            JobCommand::Events { host, since } => {
                let events = self.core.events(caller, GetEvents { host, since }).await?.events;
                let rows = events
                    .iter()
                    .map(|it| [local_time(&it.time), it.host.clone(), it.event.clone(), it.text.clone()]);
                self.out
                    .data(&events, |_| table(["TIME", "HOST", "EVENT", ""], rows, "Nothing has happened."))
                    .await
            }
            JobCommand::Cancel { id } => {
                let result = self.core.cancel(self.person, &id).await?;
                self.out.data(&result, |it| format!("{} is {}.", it.request_id, word(&it.status))).await
            }
        }
    }

    async fn configs(&self, caller: &Caller, command: ConfigCommand) -> anyhow::Result<()> {
        let call = match command {
            ConfigCommand::Capture { hosts } => return self.carry_out(JobOrder::Capture { hosts }).await,
            ConfigCommand::List { host } => {
                let versions = self.core.config_versions(caller, &host).await?;
                let rows = versions.iter().map(|it| {
                    [
                        it.version.to_string(),
                        local_time(&it.time),
                        local_time(&it.checked),
                        it.bytes.to_string(),
                    ]
                });
                let heads = ["VERSION", "CAPTURED", "LAST SEEN", "BYTES"];
                return self.out.data(&versions, |_| table(heads, rows, "No configuration is stored.")).await;
            }
            ConfigCommand::Show { host, number } => {
                GetConfig { host, version: number, ..GetConfig::default() }
            }
            ConfigCommand::Diff { host, since, to } => {
                GetConfig { host, diff_since: Some(since), version: to, offset: None }
            }
        };
        let stored = self.core.stored_config(caller, call).await?;
        let text = match (&stored.config, stored.diff.as_deref(), stored.diff_from) {
            (Some(config), ..) => config.clone(),
            (_, Some(diff), Some(from)) if !diff.is_empty() => {
                format!(
                    "--- {0} version {from}\n+++ {0} version {1}\n{diff}",
                    stored.host, stored.version.version
                )
            }
            _ => "Nothing differs.".into(),
        };
        self.out.data(&stored, |_| text).await
    }

    async fn change(&self, command: ChangeCommand) -> anyhow::Result<()> {
        match command {
            ChangeCommand::Apply { host, lines, verify, confirm_within, dry_run } => {
                let lines = lines
                    .iter()
                    .flat_map(|text| text.trim_start_matches('\u{feff}').lines())
                    .map(String::from)
                    .collect();
                let order = JobOrder::Change { host, lines, verify, confirm_within_s: confirm_within };
                if !dry_run {
                    return self.carry_out(order).await;
                }
                let (steps, undo) = self.core.preview_job(self.person, order).await?;
                let text = format!("{}\n\n{undo}", steps.join("\n"));
                self.out.data(&serde_json::json!({ "steps": steps, "undo": undo }), |_| text).await
            }
            ChangeCommand::List => {
                let open = self.core.open_changes(self.person).await?;
                let rows = open.iter().map(|it| {
                    [
                        it.request_id.clone(),
                        it.host.clone(),
                        it.by.clone(),
                        span(it.undo_in_s),
                        it.stalled.clone().unwrap_or_default(),
                    ]
                });
                let heads = ["ID", "HOST", "BY", "UNDONE IN", "NOTE"];
                self.out.data(&open, |_| table(heads, rows, "No change awaits confirmation.")).await
            }
            ChangeCommand::Confirm { id } => {
                let result = self.follow(JobOrder::Confirm { request_id: id.trim().to_lowercase() }).await?;
                succeeded(&result)?;
                self.out
                    .data(&result, |it| {
                        format!("The change on {} is kept. It is not saved to start-up.", it.host)
                    })
                    .await
            }
            ChangeCommand::Undo { id } => self.undo(id.trim().to_lowercase()).await,
        }
    }

    async fn undo(&self, id: String) -> anyhow::Result<()> {
        let mut pulse = self.core.pulse();
        let open = async || {
            anyhow::Ok(self.core.open_changes(self.person).await?.into_iter().find(|it| it.request_id == id))
        };
        if open().await?.is_none() {
            Code::NotFound.refuse("No such change awaits confirmation.", "See `portcullis change list`.")?;
        }
        self.core.cancel(self.person, &id).await?;
        while let Some(change) = open().await? {
            if let Some(why) = change.stalled {
                bail!("it is undone as soon as it can be. {why}");
            }
            pulse.changed().await?;
        }
        let result = self.core.request(self.person, &id, 0).await?;
        if let Some(left) = result.job.change.as_ref().and_then(|change| change.remaining_diff.as_ref()) {
            bail!("the undo ran, but this differs from the earlier capture:\n{left}");
        }
        self.out.data(&result, |_| "Undone. The configuration matches the earlier capture.".into()).await
    }

    async fn add_file(&self, path: &Path, io: &mut Io) -> anyhow::Result<()> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut upload = self.core.begin_upload(self.person, &name)?;
        if io.terminal.is_some() {
            bail!("a terminal would alter the file. Run `ssh BOX file add {name} < FILE`, without -t.");
        }
        loop {
            match io.read().await {
                Input::Bytes(more) => upload.append(&more).await?,
                Input::End => break,
                _ => {}
            }
        }
        let bytes = upload.bytes();
        let sha256 = self.core.add_file(self.person, upload).await?;
        let added = serde_json::json!({ "name": name, "bytes": bytes, "sha256": sha256 });
        self.out.data(&added, |_| format!("Uploaded {name}: {bytes} bytes, SHA-256 {sha256}")).await
    }

    async fn carry_out(&self, order: JobOrder) -> anyhow::Result<()> {
        let result = self.follow(order).await?;
        let text = |it: &RequestResult| {
            let change = it.job.change.as_ref();
            let diffs =
                change.into_iter().flat_map(|it| [Some(&it.diff), it.remaining_diff.as_ref()]).flatten();
            let awaits = change.filter(|it| it.state == ChangeState::AwaitingConfirmation);
            let keep = awaits.map(|_| format!("To keep it: portcullis change confirm {}", it.request_id));
            let parts = std::iter::once(&it.output).chain(diffs).chain(&it.notice).chain(&keep);
            parts.map(|part| format::lines(part)).collect()
        };
        self.out.data(&result, text).await?;
        succeeded(&result)
    }

    /// Starts a job and waits for its end. It goes on if the caller goes away.
    async fn follow(&self, order: JobOrder) -> anyhow::Result<RequestResult> {
        let mut result = self.core.start_job(self.person, order).await?;
        if result.status == Status::Pending {
            self.out.aside("A host is protected: hold the button on the box.\n").await;
        }
        let (id, mut told) = (result.request_id.clone(), Instant::now());
        loop {
            result = self.core.follow_job(self.person, &id).await?;
            match &result.job.progress {
                _ if !result.status.is_live() => return Ok(result),
                Some(Progress { done, total, unit, seconds_left }) if told.elapsed() >= PROGRESS_EVERY => {
                    let left = seconds_left.map(|left| format!(", {} left", span(left))).unwrap_or_default();
                    self.out
                        .aside(format!("{done} of {total} {unit}{left} (to stop: portcullis cancel {id})\n"))
                        .await;
                    told = Instant::now();
                }
                _ => {}
            }
        }
    }
}
