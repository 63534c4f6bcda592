//! Deciding on agents' requests.

use portcullis::dialect::risk::Risk;
use portcullis::identity::Role;
use portcullis::{Code, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::Call;
use super::table::{Api, Nothing};

pub fn routes(api: &mut Api) {
    api.add("GET /requests", "The requests that wait for a person", |c: Call, Nothing {}| async move {
        c.core.requests(&c.person).await
    });
    api.add("GET /requests/{id}", "A request's result", |c: Call, Reading { offset }| async move {
        c.core.request(&c.person, c.part("id"), offset).await
    });
    api.add("POST /requests/{id}/approve", "Let it run", |c: Call, Approval { edit }| async move {
        c.core.approve(&c.person, c.part("id"), edit).await
    });
    api.add("POST /requests/{id}/deny", "Refuse it", |c: Call, Denial { why }| async move {
        c.core.deny(&c.person, c.part("id"), why).await
    });
    api.add(
        "POST /panel/arm",
        "Pick what the next press approves",
        |c: Call, Arming { ids, edit }| async move { c.core.arm(&c.person, ids, edit).await },
    );
    api.add("POST /panel/press", "Press the demo's simulated button", press);
    api.add("GET /grants", "The grants in force", |c: Call, Nothing {}| async move {
        c.core.grants(&c.person).await
    });
    api.add(
        "POST /grants",
        "Let an agent act without asking, for a while",
        |c: Call, grant: Grant| async move {
            c.core.grant(&c.person, &grant.agent, &grant.hosts, grant.max_risk, grant.minutes).await
        },
    );
    api.add("DELETE /grants/{id}", "End a grant", |c: Call, Nothing {}| async move {
        c.core.end_grant(&c.person, c.part("id")).await
    });
    api.add("POST /freeze", "Stop every agent", |c: Call, Nothing {}| async move {
        c.core.freeze(&c.person).await
    });
    api.add("POST /thaw", "Let agents work again", |c: Call, Nothing {}| async move {
        c.core.thaw(&c.person).await
    });
}

async fn press(c: Call, Press { deny, tap }: Press) -> Result<()> {
    may_press(&c)?;
    let finger = c.core.local_person(rustix::process::geteuid().as_raw());
    if tap { c.core.tap_simulated(&finger, deny).await } else { c.core.press_simulated(&finger, deny).await }
}

/// Simulated GPIO is refused beside real devices, so such a press can reach none.
pub fn may_press(c: &Call) -> Result<()> {
    c.person.must_be(Role::Operator)?;
    let on_loopback = c.visitor.peer.ip().to_canonical().is_loopback();
    if on_loopback && c.core.bench().is_some() && c.core.config().panel.button.is_some() {
        return Ok(());
    }
    Code::Forbidden.refuse(
        "Only a simulated button can be pressed from a page, and only on loopback.",
        "Go to the rack.",
    )
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reading {
    /// The `next_offset` of an earlier answer.
    #[serde(default)]
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Approval {
    /// Runs in place of the command that was asked for.
    edit: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Denial {
    /// What the agent is told.
    why: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arming {
    ids: Vec<String>,
    /// With one request: the command to arm in its place.
    edit: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Press {
    #[serde(default)]
    deny: bool,
    /// A tap turns the display's page, and decides nothing.
    #[serde(default)]
    tap: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Grant {
    agent: String,
    /// Names, globs or `tag:NAME`.
    hosts: Vec<String>,
    max_risk: Risk,
    minutes: u32,
}
