//! The HTTP listener that every web-facing way in shares.

mod body;
pub mod connections;
mod guard;
mod metrics;

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Router, middleware};
use futures_util::TryFutureExt;
use http_body_util::BodyExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use portcullis::{Core, limits};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::tls::Certificates;
pub use body::{Sender, read_body};
use connections::{Connections, Place};
use guard::Guard;
pub use guard::{bearer, refuse};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// For a request's head, counted from the end of the last response: so also the limit on idling.
const HEAD_DEADLINE: Duration = Duration::from_secs(30);
/// For a client that takes none of what waits for it, or has gone without a word.
const STALL_DEADLINE: Duration = Duration::from_secs(120);
const MAX_HEAD: usize = 64 << 10;
/// The first byte of every TLS handshake.
const TLS_HANDSHAKE_RECORD: u8 = 0x16;

/// The connection that a request came on. Every request carries one as an extension.
#[derive(Clone)]
pub struct Visitor {
    /// The address of the box that the client reached.
    local: IpAddr,
    pub peer: SocketAddr,
    pub secure: bool,
    place: Place,
}

impl Visitor {
    /// Call once a credential has been checked: strangers can then no longer crowd this connection out.
    pub fn known_as(&self, name: &str) {
        self.place.known_as(name);
    }
}

/// Serves until the future is dropped.
pub async fn serve(listener: TcpListener, tls: Option<Certificates>, core: Core) {
    let guard = middleware::from_fn_with_state(Guard { core: core.clone(), tls: tls.clone() }, guard::check);
    let site = Site {
        acceptor: tls.as_ref().map(Certificates::acceptor),
        routes: routes(core, tls).layer(DefaultBodyLimit::max(limits::HTTP_BODY)).layer(guard.clone()),
        wrong_scheme: Router::new().fallback(use_https).layer(guard),
    };
    let connections = Connections::default();
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                let (site, place) = (site.clone(), connections.admit(peer.ip()));
                tokio::spawn(async move {
                    if let Some(Err(error)) = place.hold(site.welcome(stream, place.clone())).await {
                        tracing::debug!(%peer, "connection ended: {error:#}");
                    }
                });
            }
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
            Err(error) => {
                // Out of descriptors or memory. The client is still queued, so trying again at once would spin.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

fn routes(core: Core, tls: Option<Certificates>) -> Router {
    let mut router = Router::new()
        .route("/healthz", get(health))
        .route("/metrics", get(metrics::scrape))
        .with_state(core.clone())
        .merge(crate::web::routes(core.clone(), tls.clone()))
        .merge(crate::mcp::routes(core));
    if let Some(tls) = tls {
        // A phone offers to install a certificate only if it comes as the second kind.
        for (path, kind) in [("/ca.pem", "application/x-pem-file"), ("/ca.crt", "application/x-x509-ca-cert")]
        {
            let tls = tls.clone();
            router = router.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], tls.ca_pem())));
        }
    }
    router.fallback((StatusCode::NOT_FOUND, "Nothing is here. Agents connect to /mcp.\n"))
}

async fn health(State(core): State<Core>) -> (StatusCode, &'static str) {
    if core.is_healthy().await {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "failing\n")
    }
}

/// A browser is sent on. A client with a token is not: it would work, and show the token every time.
async fn use_https(request: Request) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let url = format!("https://{host}{}", request.uri().path());
    if request.method().is_safe() && !request.headers().contains_key(header::AUTHORIZATION) {
        let advice = format!("This port speaks HTTPS. Use {url}\n");
        return (StatusCode::TEMPORARY_REDIRECT, [(header::LOCATION, url)], advice).into_response();
    }
    let advice =
        format!("This port speaks HTTPS. Use {url} and replace any token that was sent in the clear.\n");
    (StatusCode::BAD_REQUEST, advice).into_response()
}

#[derive(Clone)]
struct Site {
    acceptor: Option<TlsAcceptor>,
    routes: Router,
    wrong_scheme: Router,
}

impl Site {
    async fn welcome(self, stream: TcpStream, place: Place) -> anyhow::Result<()> {
        stream.set_nodelay(true)?;
        rustix::net::sockopt::set_tcp_user_timeout(&stream, STALL_DEADLINE.as_millis() as u32)?;
        let visitor =
            Visitor { local: stream.local_addr()?.ip(), peer: stream.peer_addr()?, secure: false, place };
        let Some(acceptor) = self.acceptor else { return converse(stream, self.routes, visitor).await };
        let mut first = [0];
        timeout(HANDSHAKE_DEADLINE, stream.peek(&mut first)).await??;
        if first != [TLS_HANDSHAKE_RECORD] {
            return converse(stream, self.wrong_scheme, visitor).await;
        }
        let stream = timeout(HANDSHAKE_DEADLINE, acceptor.accept(stream)).await??;
        converse(stream, self.routes, Visitor { secure: true, ..visitor }).await
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    routes: Router,
    visitor: Visitor,
) -> anyhow::Result<()> {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(visitor.clone());
        let place = visitor.place.clone();
        let count = move |frame: hyper::body::Frame<_>| frame.map_data(|bytes| place.until_sent(bytes));
        routes.call(request).map_ok(|response| response.map(|body| body.map_frame(count)))
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_DEADLINE).max_buf_size(MAX_HEAD);
    Ok(http.serve_connection(TokioIo::new(stream), service).with_upgrades().await?)
}
