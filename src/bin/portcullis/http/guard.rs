//! Checks that every request passes, whatever its route, and the HTTP form of a refusal.

use axum::Extension;
use axum::body::HttpBody;
use axum::extract::{Request, State};
use axum::http::header::{
    AUTHORIZATION, HOST, ORIGIN, RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use portcullis::{Code, Core, Refusal, limits};

use super::Visitor;
use super::body::too_large;
use crate::tls::{self, Certificates};

#[derive(Clone)]
pub struct Guard {
    pub core: Core,
    pub tls: Option<Certificates>,
}

pub async fn check(
    State(guard): State<Guard>,
    Extension(visitor): Extension<Visitor>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match guard.addressed_to_us(request.headers(), &visitor) {
        Err(refusal) => refuse(&refusal),
        Ok(()) if request.body().size_hint().lower() > limits::HTTP_BODY as u64 => {
            too_large(request.into_body().into_data_stream(), limits::HTTP_BODY)
        }
        Ok(()) => next.run(request).await,
    };
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

impl Guard {
    /// Host stops a web page whose own name has been pointed at the box, and Origin every other page.
    /// The port in Host is not checked, because a tunnel or a port forward changes it.
    fn addressed_to_us(&self, headers: &HeaderMap, visitor: &Visitor) -> Result<(), Refusal> {
        let host = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let own = |name: &str| {
            tls::is_own_name(name, visitor.local, &self.core.config().listen.names)
                || self.tls.as_ref().is_some_and(|tls| tls.owner_names(name))
        };
        if host.contains('@') || !host.parse::<Authority>().is_ok_and(|authority| own(authority.host())) {
            return Code::Forbidden.refuse(
                format!("The Host {host:?} is not a name of this box."),
                "Use the box's address, or add the name to `names` under [listen] in its config.",
            );
        }
        if !headers.get_all(ORIGIN).iter().all(|origin| same_origin(origin, host, visitor.secure)) {
            return Code::Forbidden.refuse(
                "The Origin is not this box, and pages from elsewhere may not call it.",
                "Connect from the box's own page, or from a program that sends no Origin.",
            );
        }
        Ok(())
    }
}

/// On the plain listener an `https` origin passes too: a proxy on the box may have ended TLS.
fn same_origin(origin: &HeaderValue, host: &str, secure: bool) -> bool {
    match origin.to_str().ok().and_then(|origin| origin.split_once("://")) {
        Some(("https", authority)) => authority.eq_ignore_ascii_case(host),
        Some(("http", authority)) => !secure && authority.eq_ignore_ascii_case(host),
        _ => false,
    }
}

pub fn bearer(headers: &HeaderMap) -> Result<&str, Refusal> {
    match headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Code::Unauthenticated.refuse(
            "This needs a token.",
            "Send the header `Authorization: Bearer TOKEN`, with a token from `portcullis agent add`.",
        ),
    }
}

/// In plain text, which MCP clients show as it is.
pub fn refuse(refusal: &Refusal) -> Response {
    let text = format!("{refusal}\n");
    let status = match refusal.code {
        Code::Unauthenticated => {
            return (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], text).into_response();
        }
        Code::TooFast => return (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, "1")], text).into_response(),
        Code::BadArgument | Code::Limit => StatusCode::BAD_REQUEST,
        Code::Forbidden | Code::NeedsButton | Code::Frozen => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::Conflict => StatusCode::CONFLICT,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, text).into_response()
}
