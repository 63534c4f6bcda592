//! Commands for people. They run in the daemon, so one parser and one set of rights serve every way in.

mod adapters;
mod admin;
mod args;
pub mod audit;
pub mod backup;
pub mod console;
mod devices;
mod format;
mod hosts;
pub mod io;
mod jobs;
mod log;
pub mod rack;
pub mod requests;
mod users;

use clap::Parser;
use portcullis::config::Problem;
use portcullis::gate::Action;
use portcullis::identity::Person;
use portcullis::limits::LongRead;
use portcullis::ops::RequestResult;
use portcullis::text::{json, word};
use portcullis::{Code, Core, Refusal};

pub use args::{Cli, Command, Local, Needs, Operation};
use io::{Io, Printer};

use crate::serve::Daemon;

/// Who is running a command, and where its output goes.
pub struct Session<'a> {
    daemon: &'a Daemon,
    core: &'a Core,
    person: &'a Person,
    out: Printer,
}

/// Parses and runs a command line that came from afar.
pub async fn run_line(daemon: &Daemon, person: &Person, arguments: Vec<String>, mut io: Io) {
    match Cli::try_parse_from(std::iter::once("portcullis".to_owned()).chain(arguments)) {
        Ok(Cli { command: Command::Operation(operation), json, .. }) => {
            run(daemon, person, operation, json, io).await
        }
        Ok(Cli { json, .. }) => {
            let refusal = Code::Forbidden
                .because("That command runs only in a shell.", "Run it on the box, or on your own machine.");
            io.finish(Err(refusal.into()), json).await;
        }
        Err(usage) if usage.use_stderr() => {
            io.printer(false).tell(usage).await;
            io.exit(2).await;
        }
        Err(help) => {
            let printed = io.printer(false).bytes(help.to_string().as_bytes()).await;
            io.finish(printed, false).await;
        }
    }
}

pub async fn run(daemon: &Daemon, person: &Person, operation: Operation, json: bool, mut io: Io) {
    let session = Session { daemon, core: &daemon.core, person, out: io.printer(json) };
    if let Some(secret) = operation.secret_prompt().filter(|_| io.terminal.is_some()) {
        session.out.tell(format!("Type the {secret}, then Enter. It is not shown.")).await;
    }
    let result = session.dispatch(operation, &mut io).await;
    io.finish(result, json).await;
}

impl Session<'_> {
    async fn dispatch(&self, operation: Operation, io: &mut Io) -> anyhow::Result<()> {
        match operation {
            Operation::Status => self.status().await,
            Operation::Reload => self.reload().await,
            Operation::Console(options) => self.console(options, io).await,
            Operation::SetupLink => {
                let links = crate::web::setup_links(self.daemon, self.person)?;
                self.out.data(&links, |links| links.join("\n")).await
            }
            Operation::Hosts => self.hosts().await,
            Operation::Requests { id: Some(id), .. } => self.request(&id).await,
            Operation::Requests { all: true, .. } => self.past_requests().await,
            Operation::Requests { .. } => self.pending_requests().await,
            Operation::Approve { id, edit } => self.approve(&id, edit).await,
            Operation::Deny { id, why } => self.deny(&id, why).await,
            Operation::Arm { ids, edit } => self.arm(ids, edit).await,
            Operation::Adapters { command } => self.adapters(command).await,
            Operation::Doctor => self.doctor().await,
            Operation::Panel { command: rack::PanelCommand::Test } => self.test_panel().await,
            Operation::Press { deny, tap: true } => {
                self.core.tap_simulated(self.person, deny).await?;
                self.out.done("Tapped the simulated button.").await
            }
            Operation::Press { deny, .. } => {
                self.core.press_simulated(self.person, deny).await?;
                self.out.done("Held the simulated button.").await
            }
            Operation::Grant { agent, hosts, max_risk, minutes } => {
                self.grant(&agent, &hosts, max_risk, minutes).await
            }
            Operation::Grants { end } => self.grants(end).await,
            Operation::Freeze => {
                self.core.freeze(self.person).await?;
                self.out.done("All agents are frozen. `portcullis thaw` lets them work again.").await
            }
            Operation::Thaw => {
                self.core.thaw(self.person).await?;
                self.out.done("Agents may work again.").await
            }
            Operation::Power { host, action, cut } => self.power(&host, action, cut).await,
            Operation::Run { host, command } => self.run_command(&host, &command).await,
            Operation::Keys { host, keys } => self.act(&host, Action::keys(&keys)?).await,
            Operation::Test { host } => self.test_host(&host).await,
            Operation::HostKey { host, confirm } => self.host_key(&host, confirm).await,
            Operation::PublicKey => self.public_key().await,
            Operation::Login { host } => self.act(&host, Action::LogIn).await,
            Operation::Baud { host, rate } => self.baud(&host, rate).await,
            Operation::Job(command) => self.job(command, io).await,
            Operation::Backup(options) => self.backup(options, io).await,
            Operation::Restore { file } => self.restore(&file, io).await,
            Operation::MetricsToken { revoke } => self.metrics_token(revoke).await,
            Operation::Log(options) => self.log(options).await,
            Operation::Agent { command } => self.agent(command).await,
            Operation::User { command } => self.user(command, io).await,
            Operation::Secret { command } => self.secret(command, io).await,
            Operation::Audit { mut command } => {
                let mut about = None;
                if let args::AuditCommand::List { host: Some(host), .. } = &mut command {
                    // The log spells a name as the config does. It also has hosts that the config no longer has.
                    if let Ok(known) = self.core.host(self.person, host).await {
                        *host = known.name;
                    }
                    about = Some(host.clone());
                }
                let folder = self.core.audit_folder(self.person, about.as_deref())?;
                let _turn = match command {
                    args::AuditCommand::Export => Some(LongRead::begin(self.person.name()).await?),
                    _ => None,
                };
                audit::run(folder, command, self.out.clone()).await
            }
        }
    }
}

/// A request that is not done is the command's failure.
fn succeeded(result: &RequestResult) -> anyhow::Result<()> {
    result.next.as_ref().map_or(Ok(()), |next| anyhow::bail!("{}: {next}", word(&result.status)))
}

/// An error as it goes to standard error.
pub fn complaint(error: &anyhow::Error, as_json: bool) -> String {
    if !as_json {
        return format::lines(&format!("error: {error:#}"));
    }
    let details = match (error.downcast_ref::<Refusal>(), error.downcast_ref::<Problem>()) {
        (Some(refusal), _) => serde_json::json!(refusal),
        (_, Some(Problem { file, line, message })) => {
            serde_json::json!({ "code": "bad_config", "problem": message, "file": file, "line": line })
        }
        _ => serde_json::json!({ "code": "failed", "problem": format!("{error:#}") }),
    };
    json(&serde_json::json!({ "error": details })) + "\n"
}
