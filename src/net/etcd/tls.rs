//! TLS to etcd: whom to trust, and what to present.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::ResolvesClientCert;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{self, ClientConfig, InconsistentKeys, RootCertStore, SignatureScheme};

use super::options::Options;
use crate::error::{Error, Result};
use crate::net::transport::Stream;
use crate::support::text::decode_start;

#[derive(Clone)]
pub(super) struct Tls {
    connector: TlsConnector,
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
        let (provider, roots) = (Arc::new(default_provider()), roots(options)?);
        let key = options.identity.as_ref().map(|(certificate, key)| certified(certificate, key, &provider));
        let identity = Arc::new(Identity { key: key.transpose()?.map(Arc::new), was_asked: false.into() });
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Error::invalid_input)?
            .with_root_certificates(roots)
            .with_client_cert_resolver(identity.clone());
        config.alpn_protocols = vec![b"h2".to_vec()];
        let server_name = options.server_name.clone().map(ServerName::try_from).transpose();
        let server_name = server_name
            .map_err(|_| Error::invalid_input("the TLS server name is not a host name or an IP address"))?;
        Ok(Some(Self { connector: Arc::new(config).into(), identity, server_name }))
    }

    pub(super) async fn connect(
        &self,
        host: &ServerName<'static>,
        stream: Box<dyn Stream>,
    ) -> io::Result<Box<dyn Stream>> {
        let name = self.server_name.as_ref().unwrap_or(host).clone();
        Ok(Box::new(self.connector.connect(name, stream).await?))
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

fn roots(options: &Options) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    if options.system_roots {
        let found = rustls_native_certs::load_native_certs();
        roots.add_parsable_certificates(found.certs);
        if roots.is_empty() {
            let cause = found.errors.first().map(|error| format!(": {error}")).unwrap_or_default();
            return Err(Error::invalid_input(format_args!("the system has no CA certificates{cause}")));
        }
    }
    if let Some(ca) = &options.ca {
        for certificate in certificates(ca, "CA certificate")? {
            roots
                .add(certificate)
                .map_err(|error| Error::invalid_input(error).context("the CA certificate"))?;
        }
    }
    Ok(roots)
}

fn certified(certificate: &[u8], key: &[u8], provider: &CryptoProvider) -> Result<CertifiedKey> {
    // The PEM parser's own errors can quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(decode_start(key).0.as_bytes())
        .ok()
        .and_then(|key| provider.key_provider.load_private_key(key).ok());
    let key =
        key.ok_or_else(|| Error::invalid_input("the client key is not an RSA, ECDSA or Ed25519 key in PEM"))?;
    let identity = CertifiedKey::new(certificates(certificate, "client certificate")?, key);
    // Only a sure mismatch counts: rustls cannot parse the X.509 v1 certificates that etcd accepts.
    if identity.keys_match() == Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) {
        return Err(Error::invalid_input("the client key does not belong to the client certificate"));
    }
    Ok(identity)
}

fn certificates(pem: &[u8], what: &str) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Option<Vec<_>> =
        CertificateDer::pem_slice_iter(decode_start(pem).0.as_bytes()).map(Result::ok).collect();
    certificates
        .filter(|all| !all.is_empty())
        .ok_or_else(|| Error::invalid_input(format_args!("the {what} is not in PEM")))
}
