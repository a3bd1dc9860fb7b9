//! Reaching one etcd endpoint: TCP or a unix socket, with or without TLS.

use std::io;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{self, ClientConfig, InconsistentKeys, RootCertStore};
use tonic::transport::Uri;

use crate::error::{Error, Result};
use crate::net::transport::{self, Connection, Dial, Stream};

const DEFAULT_PORT: u16 = 2379;

pub(super) struct Dialer {
    address: Address,
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

enum Address {
    Tcp(String, u16),
    Unix(String),
}

pub(super) fn connection(endpoint: &str, tls: Option<&TlsConnector>) -> Result<Connection<Dialer>> {
    let (scheme, rest) =
        endpoint.split_once("://").unwrap_or((if tls.is_some() { "https" } else { "http" }, endpoint));
    let (is_unix, tls) = match (scheme, tls) {
        ("http", None) | ("https", Some(_)) => (false, tls),
        ("unix", None) | ("unixs", Some(_)) => (true, tls),
        ("https" | "unixs", None) => return Err(Error::invalid_input("TLS needs a CA certificate")),
        ("http" | "unix", Some(_)) => {
            return Err(Error::invalid_input("certificates were given, so use https or unixs"));
        }
        _ => return Err(Error::invalid_input("the scheme must be http, https, unix or unixs")),
    };
    // The scheme in requests stays `http`: the dialer does the TLS, unseen by the gRPC library.
    let origin = format!("http://{}", if is_unix { "localhost" } else { rest.trim_end_matches('/') });
    let not_an_address = || Error::invalid_input("expected a host and a port");
    let origin = origin.parse::<Uri>().ok().filter(|uri| uri.path() == "/").ok_or_else(not_an_address)?;
    let (host, authority) = origin.host().zip(origin.authority()).ok_or_else(not_an_address)?;
    let port = match authority.as_str().strip_prefix(host) {
        Some("") => DEFAULT_PORT,
        Some(_) => origin.port_u16().ok_or_else(not_an_address)?,
        None => return Err(not_an_address()),
    };
    let host = host.trim_matches(['[', ']']).to_owned();
    let name = ServerName::try_from(host.clone()).map_err(|_| not_an_address())?;
    let address = if is_unix { Address::Unix(rest.into()) } else { Address::Tcp(host, port) };
    Ok(Connection::new(origin, Dialer { address, tls: tls.map(|tls| (tls.clone(), name)) }))
}

impl Dial for Dialer {
    async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        let stream: Box<dyn Stream> = match &self.address {
            Address::Unix(path) => transport::dial_unix(path.as_bytes()).await?,
            Address::Tcp(host, port) => {
                let stream = TcpStream::connect((&host[..], *port)).await?;
                stream.set_nodelay(true)?;
                Box::new(stream)
            }
        };
        Ok(match &self.tls {
            Some((tls, name)) => Box::new(tls.connect(name.clone(), stream).await?),
            None => stream,
        })
    }
}

/// Trusts `ca`, and presents `identity`'s certificate and key. All are PEM.
pub(super) fn tls(ca: &[u8], identity: Option<(&[u8], &[u8])>) -> Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(ca, "CA certificate")? {
        roots.add(certificate).map_err(|error| Error::invalid_input(error).context("the CA certificate"))?;
    }
    let provider = Arc::new(default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let builder = builder.map_err(Error::invalid_input)?.with_root_certificates(roots);
    let mut config = match identity {
        None => builder.with_no_client_auth(),
        Some((certificate, key)) => {
            // The PEM parser's own errors can quote a line of the key.
            let key = PrivateKeyDer::from_pem_slice(key)
                .ok()
                .and_then(|key| provider.key_provider.load_private_key(key).ok());
            let key = key.ok_or_else(|| {
                Error::invalid_input("the client key is not an RSA, ECDSA or Ed25519 key in PEM")
            })?;
            let identity = CertifiedKey::new(certificates(certificate, "client certificate")?, key);
            // Only a sure mismatch counts: rustls cannot parse the X.509 v1 certificates that etcd accepts.
            if identity.keys_match() == Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) {
                return Err(Error::invalid_input("the client key does not belong to the client certificate"));
            }
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
        }
    };
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(config).into())
}

fn certificates(pem: &[u8], what: &str) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Option<Vec<_>> = CertificateDer::pem_slice_iter(pem).map(Result::ok).collect();
    certificates
        .filter(|all| !all.is_empty())
        .ok_or_else(|| Error::invalid_input(format_args!("the {what} is not in PEM")))
}
