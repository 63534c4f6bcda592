//! The page's files, which `build.rs` has bundled and compressed.

use axum::Router;
use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use include_dir::{Dir, include_dir};

static FILES: Dir = include_dir!("$OUT_DIR/page");
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// xterm.js writes style elements of its own. A style can fetch nothing from elsewhere, and run nothing.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self'; \
    font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

pub fn routes() -> Router {
    Router::new()
        .route("/", get(async || file("index.html")))
        .route("/page/{name}", get(async |Path(name): Path<String>| file(&name)))
}

fn file(name: &str) -> Response {
    let Some(file) = FILES.get_file(name) else { return StatusCode::NOT_FOUND.into_response() };
    // Scripts, styles and fonts have a hash of their contents in their names.
    let (fresh, lasting) = ("no-cache", "max-age=31536000, immutable");
    let (kind, cache) = match name.rsplit('.').next() {
        Some("html") => ("text/html; charset=utf-8", fresh),
        Some("js") => ("text/javascript; charset=utf-8", lasting),
        Some("css") => ("text/css; charset=utf-8", lasting),
        Some("woff2") => ("font/woff2", lasting),
        Some("svg") => ("image/svg+xml", fresh),
        _ => ("text/plain; charset=utf-8", fresh),
    };
    // The page itself is small and left plain, so that any client can read it.
    let packed = file.contents().starts_with(&GZIP_MAGIC).then_some([(header::CONTENT_ENCODING, "gzip")]);
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CACHE_CONTROL, cache),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    (headers, packed, file.contents()).into_response()
}
