//! Who is calling the API.

use std::ops::Deref;

use axum::http::header::{AUTHORIZATION, COOKIE, HOST, ORIGIN, UPGRADE};
use axum::http::request::Parts;
use portcullis::identity::{Origin, Person};
use portcullis::ops::SESSION_LIFETIME;
use portcullis::{Code, Core, Result};

use crate::http::{Visitor, bearer};
use crate::tls::Certificates;

/// A request from anyone.
pub struct Guest {
    pub core: Core,
    pub tls: Option<Certificates>,
    pub visitor: Visitor,
    pub parts: Parts,
    pub parameters: Vec<(String, String)>,
}

/// A request from a person who is signed in.
pub struct Call {
    pub guest: Guest,
    pub person: Person,
    pub pass_id: String,
}

/// A handler's first argument decides who may call it.
pub trait Caller: Sized + Send + 'static {
    const SIGNED_IN: bool;

    fn admit(guest: Guest) -> Result<Self>;
}

impl Caller for Guest {
    const SIGNED_IN: bool = false;

    fn admit(guest: Guest) -> Result<Self> {
        Ok(guest)
    }
}

impl Caller for Call {
    const SIGNED_IN: bool = true;

    fn admit(guest: Guest) -> Result<Self> {
        let (person, pass_id) = guest.pass()?;
        guest.visitor.known_as(&format!("user:{}", person.name()));
        Ok(Self { guest, person, pass_id })
    }
}

impl Deref for Call {
    type Target = Guest;

    fn deref(&self) -> &Guest {
        &self.guest
    }
}

impl Guest {
    /// A `{part}` of the route's path.
    pub fn part(&self, name: &str) -> &str {
        self.parameters.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub fn origin(&self) -> Origin {
        Origin::web(self.visitor.peer)
    }

    /// The scheme and authority by which the caller reached the box.
    pub fn site(&self) -> String {
        format!("{}://{}", if self.is_secure() { "https" } else { "http" }, self.header(HOST))
    }

    pub fn pass(&self) -> Result<(Person, String)> {
        let headers = &self.parts.headers;
        if headers.contains_key(AUTHORIZATION) {
            return self.core.pass_holder(bearer(headers).unwrap_or_default());
        }
        let prefix = format!("{}=", self.cookie_name());
        let secret = self.header(COOKIE).split(';').find_map(|cookie| cookie.trim().strip_prefix(&prefix));
        let pass = self.core.pass_holder(secret.unwrap_or_default())?;
        // The listener has checked any Origin that was sent. A browser sends one with all that acts.
        let acts = !self.parts.method.is_safe() || headers.contains_key(UPGRADE);
        if acts && !headers.contains_key(ORIGIN) {
            return Code::Forbidden
                .refuse("A cookie counts only with an Origin header.", "From a script, use a token.");
        }
        Ok(pass)
    }

    /// The value of `Set-Cookie` that starts a session, or with `None` ends it.
    pub fn cookie(&self, secret: Option<&str>) -> String {
        format!(
            "{}={}; Path=/; Max-Age={}; HttpOnly; SameSite=Strict{}",
            self.cookie_name(),
            secret.unwrap_or_default(),
            secret.map_or(0, |_| SESSION_LIFETIME.as_secs()),
            if self.is_secure() { "; Secure" } else { "" }
        )
    }

    /// Ports share cookies, so without the port in the name two tunnels to two boxes would share a session.
    fn cookie_name(&self) -> String {
        let port = self.header(HOST).rsplit(':').next().and_then(|port| port.parse::<u16>().ok());
        format!("{}portcullis-{}", if self.visitor.secure { "__Host-" } else { "" }, port.unwrap_or(0))
    }

    /// A proxy on the box may have ended TLS.
    fn is_secure(&self) -> bool {
        self.visitor.secure || self.header(ORIGIN).starts_with("https:")
    }

    fn header(&self, name: axum::http::HeaderName) -> &str {
        self.parts
            .headers
            .get(name)
            .and_then(|value| str::from_utf8(value.as_bytes()).ok())
            .unwrap_or_default()
    }
}
