//! Hosts, and what a person does to one without a terminal.

use portcullis::Result;
use portcullis::gate::{Action, PowerAction};
use portcullis::ops::RequestResult;
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::Call;
use super::table::{Api, Nothing};

pub fn routes(api: &mut Api) {
    api.add(
        "GET /health",
        "How the box is",
        |c: Call, Nothing {}| async move { c.core.health(&c.person).await },
    );
    api.add("GET /hosts", "Each host, with its last lines", |c: Call, Nothing {}| async move {
        c.core.glance(&c.person).await
    });
    api.add("POST /hosts/{host}/power", "Switch its power, or reset it", |c: Call, Power { action }| {
        act(c, Action::Power { action })
    });
    api.add("POST /hosts/{host}/run", "Run one command", |c: Call, Run { command }| async move {
        act(c, Action::command(command, None)?).await
    });
    api.add("POST /hosts/{host}/login", "Log in with the stored account", |c: Call, Nothing {}| {
        act(c, Action::LogIn)
    });
    api.add(
        "POST /hosts/{host}/baud",
        "Set the baud rate, or find it",
        |c: Call, Baud { rate }| async move { act(c, Action::baud(rate)?).await },
    );
    api.add(
        "POST /hosts/{host}/test",
        "Try to reach it, and type nothing",
        |c: Call, Nothing {}| async move { c.core.test_host(&c.person, c.part("host")).await },
    );
    api.add("GET /hosts/{host}/key", "Ask an SSH host for its key", |c: Call, Nothing {}| async move {
        c.core.host_key(&c.person, c.part("host")).await
    });
    api.add("PUT /hosts/{host}/key", "Trust that key", |c: Call, Key { fingerprint }| async move {
        c.core.confirm_host_key(&c.person, c.part("host"), &fingerprint).await
    });
    api.add("GET /public-key", "The box's own SSH key", |c: Call, Nothing {}| async move {
        c.core.public_key(&c.person).await
    });
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Power {
    action: PowerAction,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Run {
    command: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Baud {
    /// Left out, the box looks for it.
    rate: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Key {
    fingerprint: String,
}

async fn act(c: Call, action: Action) -> Result<RequestResult> {
    c.core.act_or_arm(&c.person, c.part("host"), action).await
}
