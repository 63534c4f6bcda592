//! The certificate that the HTTPS listener shows: the owner's, or one from the box's own CA.

mod authority;
mod names;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use parking_lot::Mutex;
use portcullis::store::Folder;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use authority::{Authority, Clock, Leaf};
pub use names::{addresses, is_own_name};

/// The owner's certificate chain and its key, as PEM files.
pub type Own<'a> = Option<(&'a Path, &'a Path)>;

/// A handle on the certificate in use. Clones share it.
#[derive(Clone)]
pub struct Certificates {
    folder: Folder,
    source: Arc<Resolver>,
    acceptor: TlsAcceptor,
}

/// What a client needs in order to trust the box.
#[derive(Debug, Clone, serde::Serialize, schemars::JsonSchema)]
pub struct Trust {
    pub ca_file: PathBuf,
    pub pem: String,
    /// The SHA-256 fingerprint of `pem`, as `bridge --pin` takes it.
    pub pin: String,
}

struct Resolver(Mutex<Source>);

enum Source {
    Owner { key: Arc<CertifiedKey>, pem: String },
    Issued { authority: Box<Authority>, extra_names: Vec<String>, leaf: Leaf },
}

impl Certificates {
    /// Reads the owner's certificate, or else the box's CA, which is made if it is not there. If that fails, a
    /// certificate that browsers warn of still keeps the consoles within reach.
    pub fn open(folder: &Folder, own: Own, extra_names: &[String]) -> anyhow::Result<Self> {
        let source = Source::open(folder, own, extra_names).or_else(|error| {
            folder.alarm(format!(
                "HTTPS shows a certificate that no client trusts: {error:#}. Then restart the daemon."
            ));
            Source::issued(Authority::passing()?, extra_names)
        })?;
        let source = Arc::new(Resolver(Mutex::new(source)));
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(source.clone());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Self { folder: folder.clone(), source, acceptor: Arc::new(config).into() })
    }

    /// Reads everything again, for new connections. After an error the old certificate stays in use.
    pub fn reload(&self, own: Own, extra_names: &[String]) -> anyhow::Result<()> {
        let source = Source::open(&self.folder, own, extra_names)?;
        *self.source.0.lock() = source;
        Ok(())
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.acceptor.clone()
    }

    /// The top of the chain that clients are shown.
    pub fn ca_pem(&self) -> String {
        match &*self.source.0.lock() {
            Source::Owner { pem, .. } => pem.clone(),
            Source::Issued { authority, .. } => to_pem(&authority.certificate),
        }
    }

    /// Whether the owner's certificate is for `name`, which makes that a name of the box.
    pub fn owner_names(&self, name: &str) -> bool {
        let Source::Owner { key, .. } = &*self.source.0.lock() else { return false };
        let leaf = key.end_entity_cert().and_then(ParsedCertificate::try_from);
        let (Ok(leaf), Ok(name)) = (leaf, ServerName::try_from(name)) else { return false };
        rustls::client::verify_server_name(&leaf, &name).is_ok()
    }
}

pub fn check(own: Own) -> anyhow::Result<()> {
    own.map(Source::owner).transpose().map(drop)
}

/// What to hand to a client. Makes the CA if there is none yet.
pub fn trust(folder: &Folder, own: Own) -> anyhow::Result<Trust> {
    let ca_file = match own {
        Some((chain, _)) => chain.to_owned(),
        None => Authority::open(folder).map(|_| Authority::file(folder))?,
    };
    let top = read_certificates(&ca_file)?.pop().context("no certificate")?;
    Ok(Trust { ca_file, pem: to_pem(&top), pin: format!("sha256:{}", fingerprint(&top)) })
}

impl Source {
    fn open(folder: &Folder, own: Own, extra_names: &[String]) -> anyhow::Result<Self> {
        own.map_or_else(|| Self::issued(Authority::open(folder)?, extra_names), Self::owner)
    }

    fn issued(authority: Authority, extra_names: &[String]) -> anyhow::Result<Self> {
        let leaf = authority.issue(names::all(extra_names), Clock::read())?;
        Ok(Self::Issued { authority: Box::new(authority), extra_names: extra_names.to_vec(), leaf })
    }

    fn owner((chain_file, key_file): (&Path, &Path)) -> anyhow::Result<Self> {
        let chain = read_certificates(chain_file)?;
        let pem = chain.last().map(to_pem).unwrap_or_default();
        let key = PrivateKeyDer::from_pem_slice(&read_pem(key_file)?).with_context(|| {
            format!("{} holds no private key: it must be PEM, with no passphrase", key_file.display())
        })?;
        let key = CertifiedKey::from_der(chain, key, &provider()).with_context(|| {
            let (key, chain) = (key_file.display(), chain_file.display());
            format!("{key} is not the key of the first certificate in {chain}: put the box's own first")
        })?;
        Ok(Self::Owner { key: Arc::new(key), pem })
    }
}

impl ResolvesServerCert for Resolver {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        match &mut *self.0.lock() {
            Source::Owner { key, .. } => Some(key.clone()),
            Source::Issued { authority, extra_names, leaf } => {
                if let Err(error) = authority.renew(leaf, names::all(extra_names), Clock::read()) {
                    tracing::error!("cannot renew the HTTPS certificate: {error:#}");
                }
                Some(leaf.key.clone())
            }
        }
    }
}

impl std::fmt::Debug for Resolver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Resolver")
    }
}

#[allow(deprecated, reason = "ring, the one backend throughout, has no post-quantum key exchange")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The SHA-256 of a certificate in lower-case hex: what browsers and `openssl x509 -fingerprint` show.
pub fn fingerprint(certificate: &CertificateDer) -> String {
    portcullis::text::sha256(certificate)
}

/// The certificates in a PEM file: at least one.
pub fn read_certificates(file: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_slice_iter(&read_pem(file)?)
        .collect::<Result<Vec<_>, _>>()
        .with_context(|| format!("{} is damaged: copy it again", file.display()))?;
    if certificates.is_empty() {
        bail!("{} holds no certificate: it must be PEM, with a BEGIN CERTIFICATE line", file.display());
    }
    Ok(certificates)
}

fn read_pem(file: &Path) -> anyhow::Result<Vec<u8>> {
    let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.as_bytes().to_vec())
}

fn to_pem(certificate: &CertificateDer) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new("CERTIFICATE", certificate.to_vec()), config)
}
