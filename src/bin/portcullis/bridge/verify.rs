//! Checks the box's certificate against a pin or a file. There is no way to skip the check.

use std::str::FromStr;
use std::sync::Arc;

use anyhow::anyhow;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::tls::{fingerprint, provider};

/// A certificate's SHA-256 fingerprint, in lower-case hex.
#[derive(Debug, Clone, PartialEq)]
pub struct Pin(String);

impl FromStr for Pin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let hex = text.trim().to_ascii_lowercase().trim_start_matches("sha256:").replace([':', ' '], "");
        if hex.len() != 64 || !hex.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err("a pin is sha256: and 64 hex digits, as `portcullis agent add` prints it");
        }
        Ok(Self(hex))
    }
}

#[derive(Debug)]
pub enum Verifier {
    /// The one trusted certificate is among those that the box sends.
    Pin(Pin),
    Roots(Vec<CertificateDer<'static>>),
}

impl Verifier {
    pub fn into_config(self) -> Result<ClientConfig, Error> {
        Ok(ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self))
            .with_no_client_auth())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let trusted: Vec<_> = match self {
            Self::Pin(Pin(pin)) => chain.iter().chain([leaf]).filter(|it| fingerprint(it) == *pin).collect(),
            Self::Roots(roots) => roots.iter().collect(),
        };
        // The handshake proves that the peer holds the leaf's key. A CA's certificate is public, so
        // sending it proves nothing: it must have signed the leaf.
        if !trusted.contains(&leaf) {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(trusted.into_iter().cloned());
            let leaf = ParsedCertificate::try_from(leaf)?;
            let algorithms = provider().signature_verification_algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&leaf, &roots, chain, now, algorithms)?;
            verify_server_name(&leaf, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, leaf, signature, &provider().signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, leaf, signature, &provider().signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}

/// A failed handshake, with what to do about it.
pub fn explain(error: std::io::Error) -> anyhow::Error {
    use CertificateError::{ExpiredContext, NotValidForNameContext, NotValidYetContext};
    let next = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(Error::InvalidCertificate(NotValidForNameContext { .. })) => {
            "Use one of those names, or add this one to `names` under [listen] on the box"
        }
        Some(Error::InvalidCertificate(ExpiredContext { .. } | NotValidYetContext { .. })) => {
            "Check the clocks of this machine and the box"
        }
        Some(Error::InvalidCertificate(_)) => {
            "The certificate does not match the pin or CA file, so this may not be the box. If the box has a new \
             certificate, a person must get its pin from `portcullis agent add`"
        }
        _ => "Check that this is the box's HTTPS port",
    };
    anyhow!("{error}. {next}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pin_may_be_spelt_as_openssl_prints_it() {
        assert_eq!(["AB"; 32].join(":").parse(), format!(" sha256:{}\n", "ab".repeat(32)).parse::<Pin>());
        assert!("sha256:abcd".parse::<Pin>().is_err());
    }

    #[test]
    fn sending_the_pinned_ca_beside_a_leaf_that_it_did_not_sign_is_refused() {
        let trust =
            crate::tls::trust(&portcullis::store::Folder::new(tempfile::tempdir().unwrap().path()), None)
                .unwrap();
        let ca = CertificateDer::from(pem::parse(&trust.pem).unwrap().into_contents());
        let impostor = rcgen::generate_simple_self_signed(["box".to_owned()]).unwrap().cert;
        let check = |pin: &str| {
            let (chain, name) = ([ca.clone()], "box".try_into().unwrap());
            Verifier::Pin(pin.parse().unwrap()).verify_server_cert(
                impostor.der(),
                &chain,
                &name,
                &[],
                UnixTime::now(),
            )
        };
        assert!(check(&trust.pin).is_err());
        assert!(check(&fingerprint(impostor.der())).is_ok());
    }
}
