//! Signing in and out, the first admin, and tokens for scripts.

use axum::Json;
use axum::http::header::SET_COOKIE;
use axum::response::{IntoResponse, Response};
use portcullis::Result;
use portcullis::identity::{Person, Role};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::{Call, Guest};
use super::openapi::{Answer, Description};
use super::table::{Api, Nothing, Output};

pub fn routes(api: &mut Api) {
    api.add("GET /session", "Who is signed in, if anyone", |guest: Guest, Nothing {}| async move {
        Ok(Session::of(&guest, guest.pass().ok()))
    });
    api.add("POST /session", "Sign a browser in", sign_in);
    api.add("DELETE /session", "Sign out", |c: Call, Nothing {}| async move {
        c.core.end_pass(&c.person, &c.pass_id).await?;
        Ok(WithCookie(c.cookie(None), Session::of(&c, None)))
    });
    api.add("POST /setup", "Make the first admin, and sign in", |guest: Guest, setup: Setup| async move {
        let Setup { token, name, password } = setup;
        guest.core.set_up(&token, &name, password.clone()).await?;
        sign_in(guest, Credentials { name, password }).await
    });
    api.add("GET /passes", "Your own sessions and tokens", |c: Call, Nothing {}| async move {
        Ok(c.core.passes(&c.person))
    });
    api.add("POST /passes", "Make a token for a script", |c: Call, NewToken { label }| async move {
        Ok(Token { token: c.core.add_script_token(&c.person, &label, c.origin()).await? })
    });
    api.add("DELETE /passes/{id}", "End a session or a token", |c: Call, Nothing {}| async move {
        c.core.end_pass(&c.person, c.part("id")).await
    });
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Credentials {
    name: String,
    password: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Setup {
    /// The last part of the set-up link.
    token: String,
    name: String,
    password: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewToken {
    label: String,
}

#[derive(Serialize, JsonSchema)]
struct Token {
    /// It is never shown again.
    token: String,
}

#[derive(Serialize, JsonSchema)]
struct Session {
    user: Option<SignedIn>,
    /// The box has no admin yet.
    needs_setup: bool,
}

#[derive(Serialize, JsonSchema)]
struct SignedIn {
    name: String,
    role: Role,
    sees_everything: bool,
    pass_id: String,
}

impl Session {
    fn of(guest: &Guest, pass: Option<(Person, String)>) -> Self {
        let user = pass.map(|(person, pass_id)| SignedIn {
            name: person.name().into(),
            role: person.role(),
            sees_everything: person.sees_everything(),
            pass_id,
        });
        Self { user, needs_setup: !guest.core.has_admin() }
    }
}

struct WithCookie(String, Session);

impl Output for WithCookie {
    fn describe(description: &mut Description) -> Answer {
        Session::describe(description)
    }

    fn respond(self) -> Response {
        ([(SET_COOKIE, self.0)], Json(self.1)).into_response()
    }
}

async fn sign_in(guest: Guest, Credentials { name, password }: Credentials) -> Result<WithCookie> {
    let person = guest.core.sign_in(&name, &password, guest.origin()).await?;
    let secret = guest.core.open_session(&person, guest.origin())?;
    let session = Session::of(&guest, Some(guest.core.pass_holder(&secret)?));
    Ok(WithCookie(guest.cookie(Some(&secret)), session))
}
