//! Posting notices to a webhook. Each has a task and a short queue of its own, so a dead one delays nothing.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HOST};
use hyper::{Request, Uri};
use hyper_util::rt::TokioIo;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::config::{Webhook, WebhookFormat};
use crate::store::events::Event;
use crate::text::{glob, visible};

const SYSTEM_ROOTS: &str = "/etc/ssl/certs/ca-certificates.crt";
/// A notice that finds the queue full is dropped, and the next one that is sent says how many were.
const QUEUE: usize = 32;
const BURST: u32 = 10;
const PACE: Duration = Duration::from_secs(6);
const DEADLINE: Duration = Duration::from_secs(10);

type Failure = Box<dyn Error + Send + Sync>;

pub(crate) struct Outbox {
    pub webhook: Webhook,
    queue: mpsc::Sender<Event>,
    dropped: Arc<AtomicU32>,
    _task: AbortOnDropHandle<()>,
}

impl Outbox {
    pub fn open(webhook: Webhook) -> Self {
        let ((queue, notices), dropped) = (mpsc::channel(QUEUE), Arc::<AtomicU32>::default());
        let task = tokio::spawn(deliver(webhook.clone(), notices, dropped.clone()));
        Self { webhook, queue, dropped, _task: AbortOnDropHandle::new(task) }
    }

    pub fn offer(&self, event: &Event) {
        if self.webhook.events.iter().any(|wanted| glob(wanted, &event.event))
            && self.queue.try_send(event.clone()).is_err()
        {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }
}

async fn deliver(webhook: Webhook, mut notices: mpsc::Receiver<Event>, dropped: Arc<AtomicU32>) {
    let mut paid_until = Instant::now();
    while let Some(event) = notices.recv().await {
        paid_until = paid_until.max(Instant::now()) + PACE;
        sleep_until(paid_until.checked_sub(PACE * BURST).unwrap_or_else(Instant::now)).await;
        let missed = dropped.swap(0, Ordering::Relaxed);
        let posted = timeout(DEADLINE, post(&webhook, body(webhook.format, &event, missed))).await;
        if let Err(error) = posted.unwrap_or_else(|late| Err(late.into())) {
            dropped.fetch_add(missed + 1, Ordering::Relaxed);
            // The rest of the address is often a secret.
            let url = webhook.url.trim().parse::<Uri>().unwrap_or_default();
            tracing::warn!("the webhook at {} took no notice: {error}", url.host().unwrap_or_default());
        }
    }
}

/// A media type and a body.
pub(super) fn body(format: WebhookFormat, event: &Event, missed: u32) -> (&'static str, String) {
    let mut text = visible(&format!("{}: {} {}", event.host, event.event, event.text)).trim_end().to_owned();
    if missed > 0 {
        text += &format!(" ({missed} earlier notices were not delivered)");
    }
    match format {
        WebhookFormat::Json => {
            let mut notice = json!(event);
            notice.as_object_mut().map(|notice| notice.insert("missed".into(), missed.into()));
            ("application/json", notice.to_string())
        }
        WebhookFormat::Slack => {
            let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            ("application/json", json!({ "text": text, "mrkdwn": false, "unfurl_links": false }).to_string())
        }
        WebhookFormat::Ntfy => ("text/plain; charset=utf-8", text),
    }
}

#[expect(deprecated, reason = "`ring` is the one backend throughout")]
async fn post(webhook: &Webhook, (kind, body): (&str, String)) -> Result<(), Failure> {
    let url: Uri = webhook.url.trim().parse()?;
    let authority = url.authority().ok_or("it has no host")?;
    let (host, secure) = (authority.host().trim_matches(['[', ']']), url.scheme_str() == Some("https"));
    let request = Request::post(url.path_and_query().map_or("/", |path| path.as_str()))
        .header(HOST, authority.as_str())
        .header(CONTENT_TYPE, kind)
        .body(Full::from(body))?;
    let port = authority.port_u16().unwrap_or(if secure { 443 } else { 80 });
    let socket = tokio::net::TcpStream::connect((host, port)).await?;
    if !secure {
        return exchange(socket, request).await;
    }
    let pem = tokio::fs::read(webhook.ca.as_deref().unwrap_or(SYSTEM_ROOTS.as_ref())).await?;
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&pem).flatten());
    let tls = rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connector = tokio_rustls::TlsConnector::from(Arc::new(tls));
    exchange(connector.connect(host.to_owned().try_into()?, socket).await?, request).await
}

async fn exchange(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Full<Bytes>>,
) -> Result<(), Failure> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let status = sender.send_request(request).await?.status();
    if status.is_success() { Ok(()) } else { Err(format!("it answered {status}").into()) }
}
