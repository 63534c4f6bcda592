//! The box's own CA, and the certificates that it issues to the listener.
//!
//! A Pi has no clock at boot, so nothing stored depends on the time: the CA is valid from 1970 to
//! 2199, and the listener's certificate lives in memory only.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use portcullis::store::Folder;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, date_time_ymd,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use time::{Duration, OffsetDateTime};

use super::{names, provider};

const CERTIFICATE_FILE: &str = "ca.pem";
const KEY_FILE: &str = "ca.key";

/// Room for a client whose own clock is behind.
const BACKDATE: Duration = Duration::days(30);
/// With `BACKDATE`, under the 825 days that Apple's systems accept.
const LIFETIME: Duration = Duration::days(790);
const RENEW_AFTER: Duration = Duration::days(365);

pub struct Authority {
    pub certificate: CertificateDer<'static>,
    issuer: Issuer<'static, KeyPair>,
}

pub struct Leaf {
    pub key: Arc<CertifiedKey>,
    names: BTreeSet<String>,
    issued: Clock,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Clock {
    Synchronised(OffsetDateTime),
    /// It may be years off in either direction.
    Unknown,
}

impl Clock {
    pub fn read() -> Self {
        let now = OffsetDateTime::now_utc();
        if portcullis::clock::synchronised() && (2026..2190).contains(&now.year()) {
            Self::Synchronised(now)
        } else {
            Self::Unknown
        }
    }

    /// Apple's limit covers only certificates that start after June 2019, so it spares the long one.
    fn validity(self) -> (OffsetDateTime, OffsetDateTime) {
        match self {
            Self::Synchronised(now) => (now - BACKDATE, now + LIFETIME),
            Self::Unknown => (OffsetDateTime::UNIX_EPOCH, date_time_ymd(2199, 12, 31)),
        }
    }
}

impl Authority {
    pub fn file(folder: &Folder) -> PathBuf {
        folder.tls().join(CERTIFICATE_FILE)
    }

    /// Makes the CA unless it exists. The certificate is written last, so a CA exists exactly when that does.
    pub fn open(folder: &Folder) -> anyhow::Result<Self> {
        let (dir, file) = (folder.tls(), Self::file(folder));
        let open = || {
            fs::create_dir_all(&dir)?;
            // The daemon and `agent add` may both get here first.
            let lock = File::open(&dir)?;
            lock.lock()?;
            let Some(certificate) = folder.read_key(&file, CertificateDer::from_pem_slice)? else {
                let (certificate, key) = generate()?;
                folder.write_key(&dir.join(KEY_FILE), key.serialize_pem().as_bytes(), 0o600)?;
                folder.write_key(&file, certificate.pem().as_bytes(), 0o644)?;
                return Self::of(certificate.into(), key);
            };
            let parse = |text: &[u8]| KeyPair::from_pem(&String::from_utf8_lossy(text));
            Self::of(certificate, folder.read_key(&dir.join(KEY_FILE), parse)?.context("its key is missing")?)
        };
        open().with_context(|| {
            format!(
                "cannot use or make the CA in {}. Check the disk; or restore that folder, or remove it to make \
                 a new CA, which every client must then be told to trust",
                dir.display()
            )
        })
    }

    /// One that is stored nowhere.
    pub fn passing() -> anyhow::Result<Self> {
        generate().and_then(|(certificate, key)| Self::of(certificate.into(), key))
    }

    fn of(certificate: CertificateDer<'static>, key: KeyPair) -> anyhow::Result<Self> {
        let private = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        CertifiedKey::from_der(vec![certificate.clone()], private, &provider())?;
        Ok(Self { issuer: Issuer::from_ca_cert_der(&certificate, key)?, certificate })
    }

    pub fn issue(&self, names: BTreeSet<String>, clock: Clock) -> anyhow::Result<Leaf> {
        let mut params = CertificateParams::new(Vec::from_iter(names.iter().cloned()))
            .context("a name under [listen] is not a host name or an address")?;
        params.distinguished_name.push(DnType::CommonName, "Portcullis");
        (params.not_before, params.not_after) = clock.validity();
        // Strict verifiers want both key identifiers, and rcgen writes the subject's only with this.
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let chain = vec![params.signed_by(&key, &self.issuer)?.into(), self.certificate.clone()];
        let private = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        Ok(Leaf { key: Arc::new(CertifiedKey::from_der(chain, private, &provider())?), names, issued: clock })
    }

    /// Replaces `leaf` if it no longer suits the names or the clock.
    pub fn renew(&self, leaf: &mut Leaf, names: BTreeSet<String>, clock: Clock) -> anyhow::Result<()> {
        let timely = match (leaf.issued, clock) {
            (Clock::Synchronised(then), Clock::Synchronised(now)) => {
                (then - Duration::DAY..then + RENEW_AFTER).contains(&now)
            }
            (then, now) => then == now,
        };
        if !timely || leaf.names != names {
            *leaf = self.issue(names, clock)?;
        }
        Ok(())
    }
}

fn generate() -> anyhow::Result<(rcgen::Certificate, KeyPair)> {
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
    let mut params = CertificateParams::default();
    // Trust stores look a CA up by name, and two boxes may share a host name.
    let id: String = params.key_identifier(&key).iter().take(4).map(|byte| format!("{byte:02x}")).collect();
    params.distinguished_name.push(DnType::CommonName, format!("Portcullis CA {:.40} {id}", names::short()));
    (params.not_before, params.not_after) = Clock::Unknown.validity();
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok((params.self_signed(&key)?, key))
}
