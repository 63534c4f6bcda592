//! The box's own CA, and the certificates that it issues to the listener.
//!
//! A Pi has no clock at boot, so nothing stored depends on the time: the CA is valid from 1970 to
//! 2199, and the listener's certificate lives in memory only.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, date_time_ymd,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use time::{Duration, OffsetDateTime};

use super::{names, provider, read_certificates};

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
    /// Makes the CA unless it exists, and returns the path of its certificate.
    pub fn ensure(dir: &Path) -> anyhow::Result<PathBuf> {
        let file = dir.join(CERTIFICATE_FILE);
        if !file.exists() {
            create(dir).with_context(|| format!("cannot make the box's CA in {}", dir.display()))?;
        }
        Ok(file)
    }

    pub fn open(dir: &Path) -> anyhow::Result<Self> {
        let file = Self::ensure(dir)?;
        let read = || {
            let certificate = read_certificates(&file)?.swap_remove(0);
            let key = KeyPair::from_pem(&fs::read_to_string(dir.join(KEY_FILE))?)?;
            let private = PrivateKeyDer::Pkcs8(key.serialize_der().into());
            CertifiedKey::from_der(vec![certificate.clone()], private, &provider())?;
            anyhow::Ok(Self { issuer: Issuer::from_ca_cert_der(&certificate, key)?, certificate })
        };
        read().with_context(|| {
            format!(
                "cannot use {CERTIFICATE_FILE} and {KEY_FILE} in {}: restore both, or remove both to make a \
                 new CA, which every client must then be told to trust",
                dir.display()
            )
        })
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

/// The certificate is written last, so a CA exists exactly when that file does.
fn create(dir: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(dir)?;
    // The daemon and `agent add` may both get here first.
    let lock = File::open(dir)?;
    lock.lock()?;
    if dir.join(CERTIFICATE_FILE).exists() {
        return Ok(());
    }
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
    let mut params = CertificateParams::default();
    // Trust stores look a CA up by name, and two boxes may share a host name.
    let id: String = params.key_identifier(&key).iter().take(4).map(|byte| format!("{byte:02x}")).collect();
    params.distinguished_name.push(DnType::CommonName, format!("Portcullis CA {:.40} {id}", names::short()));
    (params.not_before, params.not_after) = Clock::Unknown.validity();
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    write(dir, KEY_FILE, &key.serialize_pem(), 0o600)?;
    write(dir, CERTIFICATE_FILE, &params.self_signed(&key)?.pem(), 0o644)
}

fn write(dir: &Path, name: &str, text: &str, mode: u32) -> anyhow::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    file.as_file().sync_all()?;
    file.persist(dir.join(name))?;
    Ok(File::open(dir)?.sync_all()?)
}
