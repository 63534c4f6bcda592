//! The config, secrets, agents, users, and the box itself.

use portcullis::config::{Approval, Edit, Written};
use portcullis::identity::SecretKind;
use portcullis::ops::{Adoption, NewAgent, UserChange};
use portcullis::{Code, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::Call;
use super::table::{Api, Nothing};
use crate::snippets::{self, Snippet};
use crate::tls::{self, Trust};

pub fn routes(api: &mut Api) {
    api.add("GET /config", "Hosts and rules as the file has them", |c: Call, Nothing {}| async move {
        let profiles = c.core.config().profiles.all().map(|profile| profile.name.clone()).collect();
        Ok(Settings {
            written: c.core.written_config(&c.person).await?,
            profiles,
            approval: c.core.config().gate.approval,
        })
    });
    api.add("PATCH /config", "Edit hosts and rules: all, or none", |c: Call, Edits { version, edits }| async move {
        c.core.edit_config(&c.person, version, edits).await
    });

    api.add("GET /adapters", "The adapters that are plugged in", |c: Call, Nothing {}| async move {
        c.core.adapters(&c.person).await
    });
    api.add("POST /adapters/adopt", "Make a host of one", |c: Call, adoption: Adoption| async move {
        c.core.adopt(&c.person, adoption).await
    });

    api.add("GET /secrets", "Which secrets are stored", |c: Call, Nothing {}| async move {
        c.core.secrets(&c.person)
    });
    api.add("PUT /secrets/{host}", "Store a secret, or remove it", |c: Call, secret: Secret| async move {
        c.core.set_secret(&c.person, c.part("host"), secret.kind, secret.user.as_deref(), secret.value).await
    });

    api.add("GET /agents", "The agents", |c: Call, Nothing {}| async move { c.core.agents(&c.person) });
    api.add("POST /agents/{name}", "Add an agent", add_agent);
    api.add("DELETE /agents/{name}", "Revoke an agent", |c: Call, Nothing {}| async move {
        c.core.revoke_agent(&c.person, c.part("name")).await
    });

    api.add("GET /users", "The users", |c: Call, Nothing {}| async move { c.core.users(&c.person) });
    api.add("POST /users/{name}", "Add a user", |c: Call, user: UserChange| async move {
        c.core.add_user(&c.person, c.part("name"), user).await
    });
    api.add("PATCH /users/{name}", "Change a user", |c: Call, change: UserChange| async move {
        c.core.change_user(&c.person, c.part("name"), change).await
    });
    api.add("DELETE /users/{name}", "Remove a user", |c: Call, Nothing {}| async move {
        c.core.remove_user(&c.person, c.part("name")).await
    });

    api.add(
        "GET /trust",
        "The certificate to trust, over HTTPS",
        |c: Call, Nothing {}| async move { trust(&c) },
    );
    api.add("PUT /clock", "Set a clock that the network has not", |c: Call, Time { now_ms }| async move {
        c.core.set_clock(&c.person, now_ms).await
    });
}

#[derive(Serialize, JsonSchema)]
struct Settings {
    #[serde(flatten)]
    written: Written,
    profiles: Vec<String>,
    /// `approval` in `[gate]`.
    approval: Option<Approval>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Edits {
    /// From `GET /config`. With it, a file that has changed since is refused.
    version: Option<String>,
    edits: Vec<Edit>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Secret {
    kind: SecretKind,
    /// The device account, if not the host's own `user`.
    user: Option<String>,
    /// `null` removes the secret. It cannot be left out.
    #[serde(deserialize_with = "Option::deserialize")]
    value: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reach {
    /// Names, globs or `tag:NAME`. With none, it gets your own.
    #[serde(default)]
    hosts: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Enrolment {
    #[serde(flatten)]
    agent: NewAgent,
    setup: Vec<Snippet>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Time {
    /// Since 1970.
    now_ms: i64,
}

fn trust(c: &Call) -> Result<Option<Trust>> {
    let read = |_| tls::trust(c.core.folder(), c.core.config().listen.own_certificate());
    c.tls.as_ref().map(read).transpose().map_err(|error| {
        Code::Unavailable.because(format!("The certificate cannot be read: {error:#}."), "Check its file.")
    })
}

async fn add_agent(c: Call, Reach { hosts }: Reach) -> Result<Enrolment> {
    // Whatever can fail comes first: a token that was made but never shown would be lost.
    let trust = trust(&c)?;
    let agent = c.core.add_agent(&c.person, c.part("name"), hosts).await?;
    Ok(Enrolment {
        setup: snippets::setup(&format!("{}/mcp", c.site()), &agent.token, trust.as_ref()),
        agent,
    })
}
