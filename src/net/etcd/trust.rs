//! Certificates and keys in PEM, and the check of a server's certificate.

use std::sync::Arc;

use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{WebPkiServerVerifier, verify_server_name};
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{
    CertificateError, DigitallySignedStruct, Error, InconsistentKeys, RootCertStore, SignatureScheme,
};

pub type Certificates = Vec<CertificateDer<'static>>;

/// The error here and below is the rest of a sentence whose subject is the file.
pub(super) fn certificates(pem: &str) -> Result<Certificates, &'static str> {
    let certificates: Option<Vec<_>> =
        CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::ok).collect();
    certificates.filter(|all| !all.is_empty()).ok_or("is not in PEM")
}

pub fn valid_certificates(pem: &str) -> Result<Certificates, &'static str> {
    let all = certificates(pem)?;
    if roots(&all).len() == all.len() { Ok(all) } else { Err("is not a valid X.509 certificate") }
}

/// Leaves out what is not a valid certificate.
pub fn roots(certificates: &Certificates) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.iter().cloned());
    roots
}

/// The error speaks of the key.
pub fn certified(
    certificates: Certificates,
    key_pem: &str,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, &'static str> {
    // The PEM parser's own errors can quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(key_pem.as_bytes()).ok();
    let key = key.and_then(|key| provider.key_provider.load_private_key(key).ok());
    let identity = CertifiedKey::new(certificates, key.ok_or("is not an RSA, ECDSA or Ed25519 key in PEM")?);
    // Only a sure mismatch counts: rustls cannot parse the X.509 v1 certificates that etcd accepts.
    if identity.keys_match() == Err(Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) {
        return Err("does not belong to its certificate");
    }
    Ok(identity)
}

/// Accepts what rustls does, and like Go also a certificate that is itself trusted, as a self-signed one is.
#[derive(Debug)]
pub(super) struct Trust {
    by_issuer: Arc<WebPkiServerVerifier>,
    trusted: Certificates,
}

impl Trust {
    /// `None` if nothing in `trusted` is a certificate.
    pub(super) fn new(trusted: Certificates, provider: Arc<CryptoProvider>) -> Option<Arc<Self>> {
        let by_issuer =
            WebPkiServerVerifier::builder_with_provider(roots(&trusted).into(), provider).build().ok()?;
        Some(Arc::new(Self { by_issuer, trusted }))
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.by_issuer.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // rustls gets as far as the issuer, or as the mark of a CA, only if the dates are right.
            Err(Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::Other(_)))
                if self.trusted.contains(certificate) =>
            {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.by_issuer.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.by_issuer.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.by_issuer.supported_verify_schemes()
    }
}
