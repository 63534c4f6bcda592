//! The command line. Its doc comments are its `--help`.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use portcullis::config::DEFAULT_PATH;
use portcullis::dialect::risk::Risk;
use portcullis::identity::SecretKind;
use portcullis::store::audit::Head;
use portcullis::text::{moment, word};

/// An out-of-band console server. What an AI agent asks for runs only when a person or a rule allows it.
#[derive(Parser)]
#[command(name = "portcullis", version, max_term_width = 110)]
#[command(
    after_help = "Start with `portcullis demo`. Exit status: 0 done, 1 refused or failed, 2 bad usage."
)]
pub struct Cli {
    /// The config file
    #[arg(long, global = true, value_name = "FILE", env = "PORTCULLIS_CONFIG", default_value = DEFAULT_PATH)]
    pub config: PathBuf,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Local(Local),
    #[command(flatten)]
    Operation(Operation),
}

/// What runs in the process that it was typed to.
#[derive(Subcommand)]
pub enum Local {
    /// Try it out on a simulated rack: no hardware, no root, no config
    Demo,
    /// Write a commented config, with a host for each adapter that is plugged in
    Init(crate::setup::InitOptions),
    /// Check the config, without the daemon
    Check,
    /// Run the daemon. SIGHUP reloads the config
    Serve,
    /// Speak MCP on standard input and output, for clients that cannot use HTTPS with a private CA
    Bridge(crate::bridge::Options),
    /// Check or apply the set-up file of the SD card image
    Card(crate::card::Options),
    /// Print the script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages
    #[command(hide = true)]
    Manuals { folder: PathBuf },
}

/// What the core does for a person.
#[derive(Subcommand)]
pub enum Operation {
    /// Show how the box is: alarms, waiting requests, whether agents are frozen
    Status,
    /// Make the daemon read its config again. A config with a mistake changes nothing
    Reload,
    /// Print the one-time link that makes the first admin in a browser
    SetupLink,
    /// List the hosts, and what each console shows
    Hosts,
    /// List the USB-serial adapters that are plugged in, or make a host of one
    Adapters {
        #[command(subcommand)]
        command: Option<super::adapters::AdaptersCommand>,
    },
    /// Find what is wrong with this box, and say how to mend it. Works with the daemon stopped
    Doctor,
    /// Check the wiring of the front panel
    Panel {
        #[command(subcommand)]
        command: super::rack::PanelCommand,
    },
    /// Open a host's console, to type on it or to watch
    Console(super::console::ConsoleOptions),
    /// Show the requests that wait for a person
    Requests {
        /// Show this request's result, whether or not it has ended
        id: Option<String>,
        /// List the latest requests, ended ones too
        #[arg(long, conflicts_with = "id")]
        all: bool,
    },
    /// Let a request run, on a host that does not need the button
    Approve {
        id: String,
        /// Run this command in place of the one that was asked for
        #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
        edit: Option<String>,
    },
    /// Refuse a request
    Deny {
        id: String,
        /// What the agent is told
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        why: Option<String>,
    },
    /// Pick the requests that the next press of the button approves
    Arm {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
        /// Arm this command in place of the one that was asked for
        #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
        edit: Option<String>,
    },
    /// Hold the simulated button of the demo. A real one cannot be pressed from here
    Press {
        /// Hold the deny button
        #[arg(long)]
        deny: bool,
        /// Only tap it, which turns the display's page
        #[arg(long)]
        tap: bool,
    },
    /// Let an agent act without asking, for a while
    Grant {
        agent: String,
        /// Names, globs or tag:NAME, separated by commas
        #[arg(long, alias = "host", required = true, value_delimiter = ',')]
        hosts: Vec<String>,
        /// low is proven reads, medium is other commands, high is disruptive
        #[arg(long, default_value = "low", value_parser = named([Risk::Low, Risk::Medium, Risk::High]))]
        max_risk: Risk,
        /// At most 1440
        #[arg(long, default_value_t = 30)]
        minutes: u32,
    },
    /// List the grants that are in force
    Grants {
        /// End this grant now
        #[arg(long, value_name = "ID")]
        end: Option<String>,
    },
    /// Stop all agents at once, and deny what they have waiting
    Freeze,
    /// Let agents work again
    Thaw,
    /// Switch a host's power, or pulse its reset line
    Power {
        host: String,
        action: PowerCommand,
        /// With `test`: really cycle the power, and listen for the device to boot
        #[arg(long)]
        cut: bool,
    },
    /// Run one command on a host, and print its output with secrets masked
    Run {
        host: String,
        /// All that follows is typed on the device, so give --json and --config before the host
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<String>,
    },
    /// Press keys on a host: Enter, Ctrl+C, Break, or text
    Keys {
        host: String,
        #[arg(required = true, value_name = "KEY")]
        keys: Vec<String>,
    },
    /// Try to connect and log in to a host, and say which phase fails. Nothing is typed
    Test { host: String },
    /// Show the key that an SSH host has, and confirm it. No credential is sent
    HostKey {
        host: String,
        /// Trust the key with this fingerprint from now on, if the device has it
        #[arg(long, value_name = "SHA256:...")]
        confirm: Option<String>,
    },
    /// Print the box's public SSH key, for devices' authorized keys
    PublicKey,
    /// Log in on a host with its stored account
    Login { host: String },
    /// Find the baud rate that a host talks at, or set one, until its port is next opened
    Baud { host: String, rate: Option<u32> },
    #[command(flatten)]
    Job(super::jobs::JobCommand),
    /// Print what a host's console has printed
    Log(LogOptions),
    /// Add, list and revoke agents
    Agent {
        #[command(subcommand)]
        command: AgentCommand,
    },
    /// Add, list, change and remove the people who may sign in
    User {
        #[command(subcommand)]
        command: super::users::UserCommand,
    },
    /// Store the passwords with which the box logs in on devices. No agent ever sees them
    Secret {
        #[command(subcommand)]
        command: SecretCommand,
    },
    /// Write the whole box to one encrypted file. The passphrase is asked for, or read from standard input
    Backup(super::backup::BackupOptions),
    /// Replace the config, users, agents, keys and audit log with a backup's. The daemon restarts
    Restore {
        /// The backup, or - for standard input after the passphrase's line
        file: PathBuf,
    },
    /// Make the token with which Prometheus reads /metrics, in place of any earlier one
    MetricsToken {
        /// End the token, and make no other
        #[arg(long)]
        revoke: bool,
    },
    /// Read, check and export the audit log
    Audit {
        #[command(subcommand)]
        command: AuditCommand,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PowerCommand {
    On,
    Off,
    Cycle,
    Reset,
    Status,
    /// Walk through the relay's wiring
    Test,
}

#[derive(Args)]
pub struct LogOptions {
    pub host: String,
    /// The recorded bytes, exactly
    #[arg(long, conflicts_with = "grep")]
    pub raw: bool,
    /// A span back from now (15m, 2h, 3d), or a date and time
    #[arg(long, value_name = "T", value_parser = moment)]
    pub since: Option<i64>,
    /// Only the lines that match this regular expression
    #[arg(long, value_name = "RE", allow_hyphen_values = true)]
    pub grep: Option<String>,
    /// Go on printing new output
    #[arg(long, short)]
    pub follow: bool,
}

#[derive(Subcommand)]
pub enum AgentCommand {
    /// Make a token for an agent, and print the set-up for MCP clients
    Add {
        name: String,
        /// Limit it to these names, globs or tag:NAME, separated by commas
        #[arg(long, alias = "host", value_delimiter = ',')]
        hosts: Vec<String>,
    },
    /// List the agents
    List,
    /// End an agent's token, requests, terminals and grants at once
    Revoke { name: String },
}

#[derive(Subcommand)]
pub enum SecretCommand {
    /// Store a secret, read from standard input
    Set(SecretOptions),
    /// List which secrets are stored. Nothing shows their values
    List,
    /// Remove a secret
    Remove(SecretOptions),
}

#[derive(Args)]
pub struct SecretOptions {
    pub host: String,
    #[arg(value_parser = named([SecretKind::Password, SecretKind::Enable, SecretKind::Key, SecretKind::Passphrase]))]
    pub kind: SecretKind,
    /// The device account [default: the host's `user`]
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
}

#[derive(Subcommand)]
pub enum AuditCommand {
    /// Show the latest entries
    List {
        /// Only entries about this host
        #[arg(long)]
        host: Option<String>,
        /// Only what this agent or user did
        #[arg(long, alias = "agent", value_name = "NAME")]
        actor: Option<String>,
        /// Only entries about this request
        #[arg(long, value_name = "ID")]
        request: Option<String>,
        /// Only events whose name starts with this, such as `request` or `grant`
        #[arg(long)]
        event: Option<String>,
        /// A span back from now (15m, 2h, 3d), or a date and time
        #[arg(long, value_name = "T", value_parser = moment)]
        since: Option<i64>,
        /// How many; `export` gives all
        #[arg(long, short = 'n', default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=100_000))]
        limit: u32,
    },
    /// Check the hash chain, and exit with 1 on any damage. Works with the daemon stopped
    Verify {
        /// A head noted earlier, to show that nothing has been cut off since
        #[arg(long, value_name = "SEQ:HASH")]
        head: Option<Head>,
    },
    /// Print the whole chain as JSON Lines
    Export,
}

#[derive(PartialEq, Eq)]
pub enum Needs {
    Daemon,
    /// The state folder is enough.
    State,
}

impl Operation {
    pub fn needs(&self) -> Needs {
        match self {
            Self::Agent { .. }
            | Self::User { .. }
            | Self::Secret { .. }
            | Self::Audit { .. }
            | Self::Adapters { command: None }
            | Self::Freeze
            | Self::Thaw => Needs::State,
            Self::Backup(_) | Self::Restore { .. } | Self::MetricsToken { .. } => Needs::State,
            Self::Log(options) if !options.follow => Needs::State,
            _ => Needs::Daemon,
        }
    }

    /// What to ask for, if the command reads a secret from standard input.
    pub fn secret_prompt(&self) -> Option<String> {
        match self {
            Self::Secret { command: SecretCommand::Set(secret) } => {
                Some(format!("{} for {}", word(&secret.kind), secret.host))
            }
            Self::User { command } => command.secret_prompt(),
            _ => None,
        }
    }
}

/// Parses one of the core's own enums by the name that it has in JSON.
pub fn named<T, const N: usize>(values: [T; N]) -> impl clap::builder::TypedValueParser<Value = T>
where
    T: serde::Serialize + serde::de::DeserializeOwned + Clone + Send + Sync + 'static,
{
    use clap::builder::{PossibleValuesParser, TypedValueParser};
    PossibleValuesParser::new(values.iter().map(word)).try_map(|name| serde_json::from_value(name.into()))
}
