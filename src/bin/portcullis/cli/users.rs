//! `user`.

use std::io::Read;

use anyhow::Context;
use clap::{Args, Subcommand};
use portcullis::Code;
use portcullis::identity::{KEY_FILE_BYTES, Role, UserInfo, public_keys};
use portcullis::limits::SECRET_BYTES;
use portcullis::ops::UserChange;
use portcullis::text::{quoted, word};

use super::Session;
use super::args::named;
use super::format::table;
use super::io::Io;

const ROLES: [Role; 3] = [Role::Admin, Role::Operator, Role::Viewer];

#[derive(Subcommand)]
pub enum UserCommand {
    /// Let a person in, over SSH and on the web page
    Add {
        /// A viewer watches; an operator also types, switches power and approves; an admin also manages the box
        #[arg(long, value_parser = named(ROLES))]
        role: Role,
        #[command(flatten)]
        user: UserOptions,
    },
    /// List the users and their keys
    List,
    /// Change a user. Anything but adding a key or a first password ends their sessions
    #[command(alias = "change", alias = "edit")]
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true)
        .args(["role", "hosts", "ssh_key", "password_stdin", "remove_ssh_key", "remove_password"]))]
    Set {
        #[arg(long, value_parser = named(ROLES))]
        role: Option<Role>,
        #[command(flatten)]
        user: UserOptions,
        /// Take away the key with this fingerprint or comment
        #[arg(long, value_name = "KEY")]
        remove_ssh_key: Vec<String>,
        /// Leave only their keys
        #[arg(long, conflicts_with = "password_stdin")]
        remove_password: bool,
    },
    /// Remove a user, and end their sessions at once
    Remove { name: String },
}

#[derive(Args)]
pub struct UserOptions {
    name: String,
    /// Add the public keys in this file. Over SSH, give the key itself in quotes, or - for standard input
    #[arg(long, value_name = "FILE")]
    ssh_key: Vec<String>,
    /// Read a password from standard input
    #[arg(long)]
    password_stdin: bool,
    /// Limit them to these names, globs or tag:NAME, separated by commas. '*' is every host
    #[arg(long, alias = "host", value_delimiter = ',')]
    hosts: Vec<String>,
}

impl UserCommand {
    pub fn secret_prompt(&self) -> Option<String> {
        let (Self::Add { user, .. } | Self::Set { user, .. }) = self else { return None };
        user.password_stdin.then(|| format!("password for {}", user.name))
    }

    /// Puts each key file's text in place of its name, here and in the command line's `arguments`. This runs
    /// where the command was typed: the daemon opens no path that a caller names.
    pub fn read_key_files(&mut self, arguments: &mut [String]) -> anyhow::Result<()> {
        let (Self::Add { user, .. } | Self::Set { user, .. }) = self else { return Ok(()) };
        user.one_use_of_stdin()?;
        for source in user.ssh_key.iter_mut().filter(|source| public_keys(source).is_err()) {
            let text = read_key_file(source).with_context(|| format!("--ssh-key {}", quoted(source)))?;
            let mut after_option = false;
            for argument in arguments.iter_mut() {
                if after_option && argument == source {
                    argument.clone_from(&text);
                } else if argument.strip_prefix("--ssh-key=") == Some(source) {
                    *argument = format!("--ssh-key={text}");
                }
                after_option = argument == "--ssh-key";
            }
            *source = text;
        }
        Ok(())
    }
}

/// Checked here, so that a private key given by mistake goes no further.
fn read_key_file(path: &str) -> anyhow::Result<String> {
    let file: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    file.take(KEY_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    public_keys(&text)?;
    Ok(text.into())
}

/// `Io::secret` stops reading a little past its own limit, and a list that is cut short must not pass for whole.
async fn keys_from_stdin(io: &mut Io) -> anyhow::Result<String> {
    let text = io.secret().await?;
    if text.len() > SECRET_BYTES {
        let problem = format!("Standard input has more than {} KiB of keys.", SECRET_BYTES >> 10);
        Code::Limit.refuse(problem, "Add them a few at a time, with `user set`.")?;
    }
    Ok(text)
}

impl UserOptions {
    fn one_use_of_stdin(&self) -> portcullis::Result<()> {
        if !self.password_stdin || self.ssh_key.iter().all(|source| source != "-") {
            return Ok(());
        }
        Code::BadArgument.refuse(
            "Standard input cannot carry both a key and a password.",
            "Give one now, and the other with `portcullis user set`.",
        )
    }

    async fn change(self, role: Option<Role>, io: &mut Io) -> anyhow::Result<(String, UserChange)> {
        self.one_use_of_stdin()?;
        let mut change = UserChange { role, hosts: self.hosts, ..UserChange::default() };
        if self.password_stdin {
            change.password = Some(io.secret().await?);
        }
        for source in self.ssh_key {
            if source != "-" && !source.contains(char::is_whitespace) {
                Code::BadArgument.refuse(
                    format!(
                        "{} is not a key, and no file is read for a command that came over SSH.",
                        quoted(&source)
                    ),
                    "Use `--ssh-key - < FILE`.",
                )?;
            }
            change.ssh_keys.push(if source == "-" { keys_from_stdin(io).await? } else { source });
        }
        Ok((self.name, change))
    }
}

impl Session<'_> {
    pub async fn user(&self, command: UserCommand, io: &mut Io) -> anyhow::Result<()> {
        let (done, user) = match command {
            UserCommand::Add { role, user } => {
                self.person.must_be(Role::Admin)?;
                let (name, change) = user.change(Some(role), io).await?;
                ("Added", self.core.add_user(self.person, &name, change).await?)
            }
            UserCommand::Set { role, user, remove_ssh_key: remove_ssh_keys, remove_password } => {
                let (name, change) = user.change(role, io).await?;
                let change = UserChange { remove_ssh_keys, remove_password, ..change };
                ("Changed", self.core.change_user(self.person, &name, change).await?)
            }
            UserCommand::Remove { name } => {
                self.core.remove_user(self.person, &name).await?;
                return self.out.done(format!("Removed {}.", name.trim())).await;
            }
            UserCommand::List => {
                return self.out.data(&self.core.users(self.person)?, |users| list(users)).await;
            }
        };
        let mut text = format!("{done} {}.\n{}", user.name, list(std::slice::from_ref(&user)));
        if !user.has_password && user.ssh_keys.is_empty() {
            text += &format!(
                "They cannot sign in until `portcullis user set {}` gives a key or a password.",
                user.name
            );
        }
        self.out.data(&user, |_| text).await
    }
}

/// One row for each way that a user can sign in.
fn list(users: &[UserInfo]) -> String {
    let rows = users.iter().flat_map(|user| {
        let keys =
            user.ssh_keys.iter().map(|key| format!("{} {} {}", key.algorithm, key.fingerprint, key.comment));
        let mut ways = user.has_password.then(|| "password".to_owned()).into_iter().chain(keys);
        let first =
            [user.name.clone(), word(&user.role), user.hosts.join(","), ways.next().unwrap_or("-".into())];
        std::iter::once(first).chain(ways.map(|way| [String::new(), String::new(), String::new(), way]))
    });
    let empty = "There are no users. Add one with `portcullis user add NAME --role admin --ssh-key FILE`.";
    table(["USER", "ROLE", "HOSTS", "SIGNS IN WITH"], rows, empty)
}
