//! The table of routes. One entry both serves a route and describes it.
//!
//! A handler takes its caller and one input: the query of a GET or DELETE, or else the JSON body.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Query, RawPathParams, Request};
use axum::http::{HeaderValue, Method, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, any, get, on};
use axum::{Extension, Json, Router};
use futures_util::future::BoxFuture;
use portcullis::{Code, Core, Refusal, Result};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::call::{Caller, Guest};
use super::openapi::{Answer, Description};
use crate::http::{Sender, Visitor, read_body, refuse};
use crate::tls::Certificates;

/// The input of a route that takes none.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

pub trait Input: DeserializeOwned + JsonSchema + Send + 'static {}
impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for T {}

pub trait Output: Send + 'static {
    fn describe(description: &mut Description) -> Answer;
    fn respond(self) -> Response;
}

impl<T: Serialize + JsonSchema + Send + 'static> Output for T {
    fn describe(description: &mut Description) -> Answer {
        Answer::Json(description.output::<T>())
    }

    fn respond(self) -> Response {
        Json(self).into_response()
    }
}

/// A file that is sent as it is read.
pub struct Download(pub Body);

impl Output for Download {
    fn describe(_: &mut Description) -> Answer {
        Answer::Text
    }

    fn respond(self) -> Response {
        let headers = [
            (header::CONTENT_TYPE, "text/plain; charset=utf-8"),
            (header::CONTENT_DISPOSITION, "attachment"),
        ];
        (headers, self.0).into_response()
    }
}

type Handler = Arc<dyn Fn(Guest, Body) -> BoxFuture<'static, Response> + Send + Sync>;

pub struct Api {
    core: Core,
    tls: Option<Certificates>,
    router: Router,
    description: Description,
}

impl Api {
    pub fn new(core: Core, tls: Option<Certificates>) -> Self {
        Self { core, tls, router: Router::new(), description: Description::new() }
    }

    /// `route` is a method and a path below `/api`, such as `GET /hosts/{host}`.
    pub fn add<C: Caller, I: Input, O: Output, F: Future<Output = Result<O>> + Send + 'static>(
        &mut self,
        route: &'static str,
        summary: &'static str,
        handler: fn(C, I) -> F,
    ) {
        let (method, path) = route.split_once(' ').unwrap_or_default();
        let method = Method::from_bytes(method.as_bytes()).unwrap_or_default();
        let in_query = matches!(method, Method::GET | Method::DELETE);
        let answer = O::describe(&mut self.description);
        self.description.add::<I>(&method, path, summary, C::SIGNED_IN, in_query, answer);
        let serve = move |guest: Guest, body| -> BoxFuture<'static, Response> {
            Box::pin(async move {
                let uri = guest.parts.uri.clone();
                let caller = match C::admit(guest) {
                    Ok(caller) => caller,
                    Err(refusal) => return refused(&refusal),
                };
                let sender = if C::SIGNED_IN { Sender::Person } else { Sender::Stranger };
                let (body, _turn) = match read_body(body, sender).await {
                    Ok(read) => read,
                    Err(response) => return *response,
                };
                let input = if in_query { from_query(&uri) } else { from_body(&body) };
                let output = async { handler(caller, input?).await };
                output.await.map_or_else(|refusal| refused(&refusal), O::respond)
            })
        };
        self.mount(method, path, Arc::new(serve));
    }

    fn mount(&mut self, method: Method, path: &str, handler: Handler) {
        let (core, tls) = (self.core.clone(), self.tls.clone());
        let serve =
            async move |Extension(visitor): Extension<Visitor>, named: RawPathParams, request: Request| {
                let parameters = named.iter().map(|(key, value)| (key.into(), value.into())).collect();
                let (parts, body) = request.into_parts();
                let mut response = handler(Guest { core, tls, visitor, parts, parameters }, body).await;
                response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
                response
            };
        let method = MethodFilter::try_from(method).unwrap_or(MethodFilter::GET);
        self.router = std::mem::take(&mut self.router).route(&format!("/api{path}"), on(method, serve));
    }

    pub fn into_router(self) -> Router {
        let document = bytes::Bytes::from(self.description.finish().to_string());
        let unknown = Code::NotFound.because("The API has no such route.", "See /api/openapi.json.");
        self.router
            .route("/api/openapi.json", get(([(header::CONTENT_TYPE, "application/json")], document)))
            .route("/api/{*unknown}", any(async move || refused(&unknown)))
    }
}

fn from_query<I: Input>(uri: &Uri) -> Result<I> {
    Query::try_from_uri(uri).map(|Query(input)| input).map_err(|error| bad_input(&error.body_text()))
}

fn from_body<I: Input>(body: &[u8]) -> Result<I> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii();
    let body: serde_json::Value = serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
        .map_err(|error| bad_input(&error))?;
    serde_path_to_error::deserialize(body).map_err(|error| bad_input(&error))
}

fn bad_input(error: &dyn std::fmt::Display) -> Refusal {
    let error = error.to_string();
    Code::BadArgument.because(
        format!("The input is not right: {}.", portcullis::text::clip(&error, 400)),
        "See /api/openapi.json.",
    )
}

fn refused(refusal: &Refusal) -> Response {
    let (mut plain, _) = refuse(refusal).into_parts();
    plain.headers.remove(header::CONTENT_TYPE);
    (plain.status, plain.headers, Json(serde_json::json!({ "error": refusal }))).into_response()
}
