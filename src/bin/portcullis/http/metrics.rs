//! `/metrics`, for Prometheus.

use axum::Extension;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use portcullis::Core;

use super::{Visitor, bearer, refuse};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn scrape(
    State(core): State<Core>,
    Extension(visitor): Extension<Visitor>,
    headers: HeaderMap,
) -> Response {
    match async { core.metrics(bearer(&headers)?).await }.await {
        Ok(text) => {
            visitor.known_as("/metrics");
            ([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response()
        }
        Err(refusal) => refuse(&refusal),
    }
}
