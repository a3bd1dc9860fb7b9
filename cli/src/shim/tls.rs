//! TLS on both sides, from the files that the flags name.

#[path = "../../../src/net/etcd/trust.rs"]
mod trust;

use std::path::Path;
use std::sync::Arc;

use tokio_rustls::rustls::client::verify_server_cert_signed_by_trust_anchor;
use tokio_rustls::rustls::crypto::{CryptoProvider, aws_lc_rs};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use tokio_rustls::rustls::sign::SingleCertAndKey;
use tokio_rustls::rustls::{self, CertificateError, ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use self::trust::{Certificates, Trust};
use super::stream::{Failure, Stream};
use crate::common::{Result, read_text};

/// A flag, and the file that it names.
type File<'a> = (&'static str, &'a Path);

pub(crate) struct Connector(TlsConnector);

impl Connector {
    /// `identity` is a certificate and its key.
    pub(crate) fn new(ca: File<'_>, identity: Option<[File<'_>; 2]>) -> Result<Self> {
        let trust = Trust::new(authorities(ca)?.0, provider()).ok_or("no certificate is trusted")?;
        let builder =
            ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let builder = builder.dangerous().with_custom_certificate_verifier(trust);
        let mut config = match identity {
            Some(files) => builder.with_client_cert_resolver(certified(files)?),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self(Arc::new(config).into()))
    }

    pub(crate) async fn connect(&self, host: &str, stream: Stream) -> Result<Stream, Failure> {
        Ok(Box::new(self.0.connect(ServerName::try_from(host.to_owned())?, stream).await?))
    }
}

pub(crate) struct Acceptor(TlsAcceptor);

impl Acceptor {
    /// With `client_ca`, each client needs a certificate from it.
    pub(crate) fn new(identity: [File<'_>; 2], client_ca: Option<File<'_>>) -> Result<Self> {
        let clients = match client_ca {
            Some(ca) => {
                WebPkiClientVerifier::builder_with_provider(authorities(ca)?.1.into(), provider()).build()?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_cert_resolver(certified(identity)?);
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self(Arc::new(config).into()))
    }

    pub(crate) async fn accept(&self, stream: Stream) -> Result<Stream, Failure> {
        Ok(Box::new(self.0.accept(stream).await?))
    }
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

fn authorities(file: File<'_>) -> Result<(Certificates, RootCertStore)> {
    read(file, |pem| {
        let mut certificates = trust::certificates(pem)?;
        // rustls would trust a CA whatever its dates are.
        let mut faults = Vec::new();
        certificates.retain(|certificate| check_dates(certificate).map_err(|f| faults.push(f)).is_ok());
        if certificates.is_empty() {
            return Err(faults[0]);
        }
        trust::roots(&certificates).map(|roots| (certificates, roots))
    })
}

fn certified([certificate, key]: [File<'_>; 2]) -> Result<Arc<SingleCertAndKey>> {
    let certificates = read(certificate, |pem| {
        let certificates = trust::certificates(pem)?;
        trust::roots(&certificates)?;
        check_dates(&certificates[0]).map(|()| certificates)
    })?;
    Ok(Arc::new(read(key, |pem| trust::certified(certificates, pem, &provider()))?.into()))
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
