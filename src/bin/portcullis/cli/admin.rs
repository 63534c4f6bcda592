//! The box itself, its agents and its secrets.

use portcullis::ops::NewAgent;
use portcullis::text::{counted, word};
use serde_json::json;

use super::Session;
use super::args::{AgentCommand, SecretCommand, SecretOptions};
use super::format::{local_time, table};
use super::io::Io;
use crate::{snippets, tls};

impl Session<'_> {
    pub async fn status(&self) -> anyhow::Result<()> {
        let health = self.core.health(self.person).await?;
        let agents = health.frozen_by.as_ref().map_or("may work".into(), |by| format!("frozen by {by}"));
        let mut text = format!(
            "version     {}\nagents      {agents}\nwaiting     {}\npanel       {}\naudit head  {}\n",
            health.version,
            counted(health.pending, "request"),
            word(&health.light),
            health.audit_head
        );
        text.extend(health.alarms.iter().map(|alarm| format!("ALARM       {alarm}\n")));
        self.out.data(&health, |_| text).await
    }

    pub async fn reload(&self) -> anyhow::Result<()> {
        for warning in self.daemon.reload(Some(self.person)).await? {
            self.out.tell(format!("warning: {warning}")).await;
        }
        self.out.done("The daemon has taken up the config.").await
    }

    pub async fn metrics_token(&self, revoke: bool) -> anyhow::Result<()> {
        let Some(token) = self.core.replace_metrics_token(self.person, !revoke).await? else {
            return self.out.done("There is no metrics token now.").await;
        };
        let text = format!("This reads /metrics and nothing else. Any earlier one has ended.\n\n{token}");
        self.out.data(&json!({ "token": token }), |_| text).await
    }

    pub async fn agent(&self, command: AgentCommand) -> anyhow::Result<()> {
        match command {
            AgentCommand::Add { name, hosts } => self.add_agent(name.trim(), hosts).await,
            AgentCommand::Revoke { name } => {
                self.core.revoke_agent(self.person, &name).await?;
                self.out.done(format!("Revoked {}.", name.trim())).await
            }
            AgentCommand::List => {
                let agents = self.core.agents(self.person)?;
                let rows = agents.iter().map(|agent| {
                    let seen = agent.last_seen.as_deref().map_or("-".into(), local_time);
                    [agent.name.clone(), local_time(&agent.created), seen, agent.hosts.join(",")]
                });
                let empty = "There are no agents. Add one with `portcullis agent add NAME`.";
                self.out.data(&agents, |_| table(["AGENT", "ADDED", "LAST SEEN", "HOSTS"], rows, empty)).await
            }
        }
    }

    async fn add_agent(&self, name: &str, hosts: Vec<String>) -> anyhow::Result<()> {
        // Whatever can fail comes first: a token that was made but never shown would be lost.
        let (listen, config) = (&self.daemon.listen, self.core.config());
        let trust = listen
            .https
            .map(|_| tls::trust(self.core.folder(), config.listen.own_certificate()))
            .transpose()?;
        let url = match (listen.https, listen.http) {
            (Some(https), _) => tls::addresses(https).first().map(|address| format!("https://{address}/mcp")),
            (None, http) => http.map(|address| format!("http://{address}/mcp")),
        };
        let NewAgent { token, pending } = self.core.add_agent(self.person, name, hosts).await?;
        let setup = url.as_ref().map(|url| snippets::setup(url, &token, trust.as_ref())).unwrap_or_default();
        let mut text = format!("Added {name}. Its token is shown only this once:\n\n{token}\n");
        text.extend(pending.iter().map(|pending| format!("\n{pending}\n")));
        text.extend(setup.iter().map(|snippet| format!("\n== {snippet}")));
        if url.is_none() {
            text.push_str("\nNo agent can connect until [listen] has `https` or `http`.");
        }
        let (ca_file, pin) = trust.map(|trust| (trust.ca_file, trust.pin)).unzip();
        let data = json!({ "name": name, "token": token, "url": url, "ca_file": ca_file, "pin": pin, "setup": setup, "pending": pending });
        self.out.data(&data, |_| text).await
    }

    pub async fn secret(&self, command: SecretCommand, io: &mut Io) -> anyhow::Result<()> {
        let (SecretOptions { host, kind, user }, value) = match command {
            SecretCommand::Set(options) => (options, Some(io.secret().await?)),
            SecretCommand::Remove(options) => (options, None),
            SecretCommand::List => {
                let secrets = self.core.secrets(self.person)?;
                let rows =
                    secrets.iter().map(|name| [name.host.clone(), word(&name.kind), name.user.clone()]);
                return self
                    .out
                    .data(&secrets, |_| table(["HOST", "SECRET", "ACCOUNT"], rows, "No secret is stored."))
                    .await;
            }
        };
        let done = if value.is_some() { "Stored" } else { "Removed" };
        self.core.set_secret(self.person, &host, kind, user.as_deref(), value).await?;
        self.out.done(format!("{done} the {} secret of {}.", word(&kind), host.trim())).await
    }
}
