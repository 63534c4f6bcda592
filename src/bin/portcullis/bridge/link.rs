//! Connections to the box: verified, kept open between calls, and made again after a restart.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, HeaderMap, HeaderValue};
use hyper::{Method, Request, Uri};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::verify::{self, Verifier};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// How long a closed port is taken for a daemon that is restarting.
const RESTART_GRACE: Duration = Duration::from_secs(3);
/// Under the box's own idle limit, so that a call is never written to a connection as the box closes it.
const MAX_IDLE: Duration = Duration::from_secs(20);

pub type Connection = SendRequest<Full<Bytes>>;

pub struct Link {
    pub url: Uri,
    host: String,
    port: u16,
    path: Uri,
    headers: HeaderMap,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    idle: Mutex<Vec<(Instant, Connection)>>,
}

impl Link {
    pub fn new(url: &str, token: &str, verifier: Option<Verifier>) -> anyhow::Result<Self> {
        let malformed = || anyhow!("{url:?} is not an address like https://192.0.2.5:8443/mcp");
        let url: Uri = url.trim().parse().map_err(|_| malformed())?;
        let authority = url.authority().filter(|it| !it.as_str().contains('@')).ok_or_else(malformed)?;
        let host = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        let loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
        let (tls, default_port) = match (url.scheme_str(), verifier) {
            (Some("https"), Some(verifier)) => {
                (Some((TlsConnector::from(Arc::new(verifier.into_config()?)), host.clone().try_into()?)), 443)
            }
            (Some("https"), None) => {
                bail!(
                    "the box's certificate cannot be checked: give the --pin that `agent add` printed, or --ca FILE"
                )
            }
            (Some("http"), _) if loopback => (None, 80),
            (Some("http"), _) => {
                bail!("plain HTTP would show the token to the network: use the box's https:// address")
            }
            _ => return Err(malformed()),
        };
        let mut bearer = HeaderValue::try_from(format!("Bearer {token}"))
            .context("the token holds a line break or a control character: copy it again")?;
        bearer.set_sensitive(true);
        Ok(Self {
            host,
            port: authority.port_u16().unwrap_or(default_port),
            path: if url.path() == "/" { "/mcp" } else { url.path() }.parse()?,
            headers: HeaderMap::from_iter([
                (HOST, authority.as_str().parse()?),
                (AUTHORIZATION, bearer),
                (ACCEPT, HeaderValue::from_static("application/json, text/event-stream")),
                (CONTENT_TYPE, HeaderValue::from_static("application/json")),
            ]),
            tls,
            idle: Mutex::default(),
            url,
        })
    }

    pub fn post(&self, mut headers: HeaderMap, body: String) -> Request<Full<Bytes>> {
        headers.extend(self.headers.clone());
        let mut request = Request::new(Full::from(body));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.path.clone();
        *request.headers_mut() = headers;
        request
    }

    /// Takes back a connection whose response has been read to its end.
    pub fn keep(&self, connection: Connection) {
        self.idle.lock().push((Instant::now(), connection));
    }

    pub async fn connect(&self) -> anyhow::Result<Connection> {
        while let Some(mut connection) = self.take_idle() {
            if connection.ready().await.is_ok() {
                return Ok(connection);
            }
        }
        let opened = tokio::time::timeout(CONNECT_DEADLINE, self.open()).await;
        let opened = opened.unwrap_or_else(|_| Err(unreachable_box(ErrorKind::TimedOut.into())));
        opened.with_context(|| format!("Nothing was sent to {}", self.url))
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut idle = self.idle.lock();
        idle.retain(|(since, _)| since.elapsed() < MAX_IDLE);
        idle.pop().map(|(_, connection)| connection)
    }

    async fn open(&self) -> anyhow::Result<Connection> {
        let started = Instant::now();
        let stream = loop {
            match TcpStream::connect((self.host.as_str(), self.port)).await {
                Err(error)
                    if error.kind() == ErrorKind::ConnectionRefused && started.elapsed() < RESTART_GRACE =>
                {
                    tokio::time::sleep(started.elapsed() / 2 + Duration::from_millis(20)).await;
                }
                other => break other.map_err(unreachable_box)?,
            }
        };
        stream.set_nodelay(true)?;
        match &self.tls {
            Some((tls, name)) => {
                speak_http(tls.connect(name.clone(), stream).await.map_err(verify::explain)?).await
            }
            None => speak_http(stream).await,
        }
    }
}

fn unreachable_box(error: std::io::Error) -> anyhow::Error {
    anyhow!("{error}. Check the address, and that the box is up and Portcullis is running, then call again")
}

async fn speak_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> anyhow::Result<Connection> {
    let (connection, driver) = handshake(TokioIo::new(stream)).await?;
    tokio::spawn(driver);
    Ok(connection)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_never_travels_unprotected() {
        let refusal = |url| Link::new(url, "t0ken", None).err().map(|error| error.to_string());
        for url in ["http://192.0.2.5/mcp", "http://localhost.example.com/mcp"] {
            assert!(refusal(url).unwrap().contains("plain HTTP"), "{url}");
        }
        for url in ["http://localhost@example.com/", "box:8443", "ftp://localhost/"] {
            assert!(refusal(url).unwrap().contains("is not an address"), "{url}");
        }
        assert!(refusal("https://localhost/mcp").unwrap().contains("--pin"));
        assert_eq!(refusal("http://[::1]:8787"), None);
    }
}
