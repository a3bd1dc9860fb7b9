//! TLS to etcd: whom to trust, and what to present.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::Error::InvalidMessage;
use tokio_rustls::rustls::client::ResolvesClientCert;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{ClientConfig, SignatureScheme};

use super::options::Options;
use super::trust::{self, Certificates, Trust};
use crate::error::{Error, Result};
use crate::net::transport::Stream;
use crate::support::text::decode_start;

#[derive(Clone, Debug)]
pub struct Tls {
    config: Arc<ClientConfig>,
    identity: Arc<Identity>,
    /// The name that servers' certificates must have, if not that of their host.
    server_name: Option<ServerName<'static>>,
}

impl Tls {
    /// `None` if `options` trust nobody, which turns TLS off.
    pub(super) fn new(options: &Options) -> Result<Option<Self>> {
        if options.ca.is_none() && !options.system_roots {
            return match (&options.identity, &options.server_name) {
                (Some(_), _) => Err(Error::invalid_input("a client certificate needs a CA certificate")),
                (_, Some(_)) => Err(Error::invalid_input("a TLS server name needs a CA certificate")),
                (None, None) => Ok(None),
            };
        }
        let (provider, trusted) = (provider()?, trusted(options)?);
        let key = options.identity.as_ref().map(|(certificate, key)| certified(certificate, key, &provider));
        let tls = Self::trusting(trusted, key.transpose()?, provider)?;
        let server_name = options.server_name.clone().map(ServerName::try_from).transpose();
        let server_name = server_name
            .map_err(|_| Error::invalid_input("the TLS server name is not a host name or an IP address"))?;
        Ok(Some(Self { server_name, ..tls }))
    }

    pub fn trusting(
        trusted: Certificates,
        key: Option<CertifiedKey>,
        provider: Arc<CryptoProvider>,
    ) -> Result<Self> {
        let trust = Arc::new(Trust::new(trusted, &provider));
        let identity = Arc::new(Identity { key: key.map(Arc::new), was_asked: false.into() });
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Error::invalid_input)?
            .dangerous()
            .with_custom_certificate_verifier(trust)
            .with_client_cert_resolver(identity.clone());
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self { config: Arc::new(config), identity, server_name: None })
    }

    /// The same, for a connection that does not ask for HTTP/2.
    pub(super) fn for_http_1(&self) -> Self {
        let mut config = ClientConfig::clone(&self.config);
        config.alpn_protocols.clear();
        Self { config: Arc::new(config), ..self.clone() }
    }

    pub(super) async fn connect(
        &self,
        host: &ServerName<'static>,
        stream: Box<dyn Stream>,
    ) -> io::Result<Box<dyn Stream>> {
        let name = self.server_name.as_ref().unwrap_or(host).clone();
        let stream = TlsConnector::from(Arc::clone(&self.config)).connect(name, stream).await;
        let stream = stream.map_err(|error| {
            let is_garbled =
                matches!(error.get_ref().and_then(|cause| cause.downcast_ref()), Some(InvalidMessage(_)));
            if is_garbled
                || matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset)
            {
                return io::Error::other(format!(
                    "{error}; the likely cause is that etcd has no TLS at this address"
                ));
            }
            error
        });
        Ok(Box::new(stream?))
    }

    /// Whether a server has asked for a certificate, and we had none. It then hangs up after the
    /// handshake, and its reason is often lost.
    pub(super) fn lacks_certificate(&self) -> bool {
        self.identity.key.is_none() && self.identity.was_asked.load(Relaxed)
    }
}

#[derive(Debug)]
struct Identity {
    key: Option<Arc<CertifiedKey>>,
    was_asked: AtomicBool,
}

impl ResolvesClientCert for Identity {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.was_asked.store(true, Relaxed);
        self.key.clone()
    }

    fn has_certs(&self) -> bool {
        self.key.is_some()
    }
}

#[cfg(feature = "etcd")]
fn provider() -> Result<Arc<CryptoProvider>> {
    Ok(Arc::new(tokio_rustls::rustls::crypto::aws_lc_rs::default_provider()))
}

#[cfg(not(feature = "etcd"))]
fn provider() -> Result<Arc<CryptoProvider>> {
    CryptoProvider::get_default().cloned().ok_or_else(|| {
        Error::invalid_input(
            "TLS needs the process's default rustls provider; call `CryptoProvider::install_default` first, \
             or turn on the feature `etcd`",
        )
    })
}

fn trusted(options: &Options) -> Result<Certificates> {
    let mut trusted = Vec::new();
    if options.system_roots {
        let found = rustls_native_certs::load_native_certs();
        if found.certs.is_empty() {
            let cause = found.errors.first().map(|error| format!(": {error}")).unwrap_or_default();
            return Err(Error::invalid_input(format_args!("the system has no CA certificates{cause}")));
        }
        trusted = found.certs;
    }
    if let Some(ca) = &options.ca {
        trusted.extend(trust::valid_certificates(&decode_start(ca).0).map_err(fault_of("CA certificate"))?);
    }
    Ok(trusted)
}

fn certified(certificate: &[u8], key: &[u8], provider: &CryptoProvider) -> Result<CertifiedKey> {
    let certificates =
        trust::certificates(&decode_start(certificate).0).map_err(fault_of("client certificate"))?;
    trust::certified(certificates, &decode_start(key).0, provider).map_err(fault_of("client key"))
}

fn fault_of(what: &str) -> impl Fn(&str) -> Error {
    move |fault| Error::invalid_input(format_args!("the {what} {fault}"))
}
