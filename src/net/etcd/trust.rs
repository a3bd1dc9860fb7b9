//! Certificates and keys in PEM, and the check of a server's certificate.

use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{
    CertificateError, DigitallySignedStruct, Error, InconsistentKeys, RootCertStore, SignatureScheme,
};

use webpki::{EndEntityCert, KeyUsage};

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

/// Those that may sign others. As in Go, one must be marked as a CA, or be X.509 v1, which has no such mark.
pub fn authorities(certificates: &Certificates) -> RootCertStore {
    // The library shows the mark only by refusing it in a server's certificate, after it has checked the dates.
    let is_authority = |certificate: &&CertificateDer<'_>| {
        let verdict = EndEntityCert::try_from(*certificate).and_then(|parsed| {
            parsed
                .verify_for_usage(&[], &[], &[], UnixTime::now(), KeyUsage::server_auth(), None, None)
                .map(drop)
        });
        matches!(verdict, Err(webpki::Error::CaUsedAsEndEntity | webpki::Error::UnsupportedCertVersion))
    };
    roots(&certificates.iter().filter(is_authority).cloned().collect())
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

/// Accepts a certificate from a trusted CA, and like Go also one that is itself trusted, as a self-signed one is.
#[derive(Debug)]
pub(super) struct Trust {
    authorities: RootCertStore,
    trusted: Certificates,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    pub(super) fn new(trusted: Certificates, provider: &CryptoProvider) -> Self {
        Self {
            authorities: authorities(&trusted),
            trusted,
            algorithms: provider.signature_verification_algorithms,
        }
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (parsed, Self { authorities, trusted, algorithms }) =
            (ParsedCertificate::try_from(certificate)?, self);
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            authorities,
            intermediates,
            now,
            algorithms.all,
        ) {
            // rustls gets as far as the issuer, or as the mark of a CA, only if the dates are right.
            Err(Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::Other(_)))
                if trusted.contains(certificate) => {}
            verdict => verdict?,
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
