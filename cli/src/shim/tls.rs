//! TLS on both sides, from the files that the flags name.

use std::path::Path;
use std::sync::Arc;

use k8s_enc::internal::{Certificates, Tls, authorities, certified, roots, valid_certificates};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::client::danger::HandshakeSignatureValid;
use tokio_rustls::rustls::client::verify_server_cert_signed_by_trust_anchor;
use tokio_rustls::rustls::crypto::{CryptoProvider, aws_lc_rs};
use tokio_rustls::rustls::pki_types::{CertificateDer, UnixTime};
use tokio_rustls::rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use tokio_rustls::rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{
    self, CertificateError, DigitallySignedStruct, DistinguishedName, RootCertStore, ServerConfig,
    SignatureScheme,
};

use crate::common::{Result, read_text};

/// A flag, and the file that it names.
type File<'a> = (&'static str, &'a Path);

/// `identity` is a certificate and its key.
pub(crate) fn towards_etcd(ca: File<'_>, identity: Option<[File<'_>; 2]>) -> Result<Tls> {
    Ok(Tls::trusting(trusted(ca)?, identity.map(key).transpose()?, provider())?)
}

/// With `client_ca`, each client needs a certificate from it.
pub(crate) fn towards_clients(identity: [File<'_>; 2], client_ca: Option<File<'_>>) -> Result<TlsAcceptor> {
    let clients: Arc<dyn ClientCertVerifier> = match client_ca.map(trusted).transpose()? {
        Some(trusted) => Arc::new(Clients::new(trusted)?),
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(key(identity)?)));
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(config).into())
}

/// rustls would let any trusted certificate sign others. Here one that is no CA vouches only for itself, as in etcd.
#[derive(Debug)]
struct Clients {
    trusted: Certificates,
    by_any: Arc<dyn ClientCertVerifier>,
    by_authorities: Option<Arc<dyn ClientCertVerifier>>,
}

impl Clients {
    fn new(trusted: Certificates) -> Result<Self> {
        let verifier = |roots: RootCertStore| {
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build()
        };
        Ok(Self {
            by_any: verifier(roots(&trusted))?,
            by_authorities: verifier(authorities(&trusted)).ok(),
            trusted,
        })
    }
}

impl ClientCertVerifier for Clients {
    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        if !self.trusted.contains(certificate) {
            let verifier = self.by_authorities.as_ref().ok_or(CertificateError::UnknownIssuer)?;
            return verifier.verify_client_cert(certificate, intermediates, now);
        }
        match self.by_any.verify_client_cert(certificate, intermediates, now) {
            // rustls looks for the issuer only if the dates and the purpose are right.
            Err(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
                Ok(ClientCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.by_any.root_hint_subjects()
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.by_any.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.by_any.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.by_any.supported_verify_schemes()
    }
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

/// Only those that are valid now, since rustls would trust a CA whatever its dates are.
fn trusted(file: File<'_>) -> Result<Certificates> {
    read(file, |pem| {
        let mut certificates = valid_certificates(pem)?;
        let first = check_dates(&certificates[0]);
        certificates.retain(|certificate| check_dates(certificate).is_ok());
        match first {
            Err(fault) if certificates.is_empty() => Err(fault),
            _ => Ok(certificates),
        }
    })
}

fn key([certificate, key]: [File<'_>; 2]) -> Result<CertifiedKey> {
    let certificates = read(certificate, |pem| {
        let certificates = valid_certificates(pem)?;
        check_dates(&certificates[0]).map(|()| certificates)
    })?;
    read(key, |pem| certified(certificates, pem, &provider()))
}

/// rustls looks at the dates before it looks for an issuer. It cannot parse X.509 v1, which is left to the peer.
fn check_dates(certificate: &CertificateDer<'_>) -> Result<(), &'static str> {
    let verdict = ParsedCertificate::try_from(certificate).and_then(|parsed| {
        verify_server_cert_signed_by_trust_anchor(&parsed, &RootCertStore::empty(), &[], UnixTime::now(), &[])
    });
    match verdict {
        Err(rustls::Error::InvalidCertificate(CertificateError::ExpiredContext { .. })) => Err("has expired"),
        Err(rustls::Error::InvalidCertificate(CertificateError::NotValidYetContext { .. })) => {
            Err("is not valid yet")
        }
        _ => Ok(()),
    }
}

fn read<T>((flag, path): File<'_>, parse: impl FnOnce(&str) -> Result<T, &'static str>) -> Result<T> {
    let text = read_text(path).map_err(|error| format!("{flag}: {error}"))?;
    Ok(parse(&text).map_err(|fault| format!("{flag}: {path:?} {fault}"))?)
}
