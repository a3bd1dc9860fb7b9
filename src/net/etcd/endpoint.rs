//! The address of one member: TCP or a unix socket, with or without TLS.
//!
//! A password can stand anywhere in a mistyped endpoint, so no error quotes one, and a good one is
//! shown only by its scheme, host and port.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fmt, io};

use tokio::net::TcpStream;
use tokio_rustls::rustls::pki_types::ServerName;
use tonic::transport::Uri;

use super::tls::Tls;
use crate::error::{Error, Result};
use crate::net::transport::{self, Connection, Dial, Stream};
use crate::support::escape::quoted;

const DEFAULT_PORT: u16 = 2379;

#[derive(Clone)]
#[allow(missing_debug_implementations, reason = "a mistyped path may hold a password")]
pub struct Endpoint {
    /// The scheme in requests stays `http`: the dialer does the TLS, unseen by the gRPC library.
    pub(super) origin: Uri,
    pub(super) tls: Option<Tls>,
    host: ServerName<'static>,
    address: Address,
    /// Whether something has taken a connection there.
    was_reached: Arc<AtomicBool>,
}

#[derive(Clone)]
enum Address {
    Tcp(u16),
    Unix(String),
}

impl Endpoint {
    pub fn parse(text: &str, tls: Option<&Tls>) -> Result<Self> {
        let default_scheme = if tls.is_some() { "https" } else { "http" };
        let (scheme, rest) = text.split_once("://").unwrap_or((default_scheme, text));
        let is_unix = match (scheme, tls) {
            ("http", None) | ("https", Some(_)) => false,
            ("unix", None) | ("unixs", Some(_)) => true,
            ("https" | "unixs", None) => {
                return Err(Error::invalid_input("TLS needs a CA certificate, or the system's"));
            }
            ("http" | "unix", Some(_)) => {
                return Err(Error::invalid_input(
                    "certificates were given, so use https or unixs, or leave them out if etcd has no TLS",
                ));
            }
            _ => return Err(Error::invalid_input("the scheme must be http, https, unix or unixs")),
        };
        if is_unix && rest.is_empty() {
            return Err(Error::invalid_input("expected the path of a socket"));
        }
        if !is_unix && rest.contains('@') {
            return Err(Error::invalid_input("it must not hold a user or a password"));
        }
        let (origin, host, port) = parse_host(if is_unix { "localhost" } else { rest })
            .ok_or_else(|| Error::invalid_input("expected a host and a port"))?;
        let address = if is_unix { Address::Unix(rest.into()) } else { Address::Tcp(port) };
        Ok(Self { origin, tls: tls.cloned(), host, address, was_reached: Arc::default() })
    }

    pub(super) fn connection(&self) -> Connection<Self> {
        Connection::new(self.origin.clone(), self.clone())
    }

    /// Why a server that has never answered may have hung up. The handshake names any other fault of TLS itself.
    pub fn likely_cause(&self) -> Option<&'static str> {
        match &self.tls {
            Some(tls) => {
                tls.lacks_certificate().then_some("the likely cause is that etcd wants a client certificate")
            }
            None => self.was_reached.load(Relaxed).then_some(
                "the likely cause is that etcd wants TLS, so use https and give its CA certificate",
            ),
        }
    }

    /// Whether others on the network could read what is sent to it.
    pub(super) fn is_in_the_clear(&self) -> bool {
        let host = self.plain_host();
        let is_local = host
            .parse::<IpAddr>()
            .map_or(host == "localhost", |ip| ip.to_canonical().is_loopback() || ip.is_unspecified());
        self.tls.is_none() && !is_local
    }

    fn plain_host(&self) -> String {
        self.host.to_str().trim_end_matches('.').to_ascii_lowercase()
    }

    /// The same text for every spelling of one address.
    pub(super) fn normalized(&self) -> String {
        match &self.address {
            Address::Unix(path) => match std::fs::canonicalize(path) {
                Ok(real) => format!("unix://{}", real.display()),
                Err(_) => format!("unix://{}", without_password(path)),
            },
            Address::Tcp(port) => {
                let host = self.plain_host();
                let host = host.parse::<IpAddr>().map_or(host, |ip| ip.to_canonical().to_string());
                let is_local = ["127.0.0.1", "::1", "0.0.0.0", "::"].contains(&host.as_str());
                format!("{}:{port}", if is_local { "localhost" } else { &host })
            }
        }
    }
}

impl Dial for Endpoint {
    async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        let stream: Box<dyn Stream> = match &self.address {
            Address::Unix(path) => transport::dial_unix(path.as_bytes()).await?,
            Address::Tcp(port) => {
                let stream = TcpStream::connect((&*self.host.to_str(), *port)).await?;
                stream.set_nodelay(true)?;
                Box::new(stream)
            }
        };
        self.was_reached.store(true, Relaxed);
        match &self.tls {
            Some(tls) => tls.connect(&self.host, stream).await,
            None => Ok(stream),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let secure = if self.tls.is_some() { "s" } else { "" };
        let url = match &self.address {
            Address::Unix(path) => format!("unix{secure}://{}", without_password(path)),
            Address::Tcp(port) => format!("http{secure}://{}:{port}", self.origin.host().unwrap_or_default()),
        };
        write!(f, "etcd {}", quoted(&url))
    }
}

fn parse_host(text: &str) -> Option<(Uri, ServerName<'static>, u16)> {
    let uri: Uri = format!("http://{}", text.trim_end_matches('/')).parse().ok()?;
    let (host, authority) = uri.host().zip(uri.authority()).filter(|_| uri.path() == "/")?;
    let port = match authority.as_str().strip_prefix(host)? {
        "" => DEFAULT_PORT,
        _ => uri.port_u16()?,
    };
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).ok()?;
    Some((format!("http://{authority}").parse().ok()?, name, port))
}

/// A socket's path, less what could be a URL's user or query. A leading `@` marks an abstract name.
fn without_password(path: &str) -> String {
    match (path.rfind('@').filter(|&at| at > 0), path.find(['?', '#'])) {
        (None, None) => path.into(),
        (Some(at), None) => format!("…{}", &path[at..]),
        (None, Some(query)) => format!("{}…", &path[..query]),
        (Some(_), Some(_)) => "…".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normalized(text: &str) -> String {
        Endpoint::parse(text, None).unwrap().normalized()
    }

    #[test]
    fn each_spelling_of_an_address_is_one_name() {
        for text in ["localhost", "LOCALHOST.:2379", "http://127.0.0.1:2379/", "[::1]", "[::ffff:7f00:1]"] {
            assert_eq!(normalized(text), "localhost:2379", "{text}");
        }
        assert_eq!(normalized("127.0.0.2:1"), "127.0.0.2:1");
        assert_eq!(normalized("http://Etcd.DB"), "etcd.db:2379");
    }

    #[test]
    fn a_password_is_never_shown() {
        let places = [
            "u:PW@h",
            "u:PW",
            "u:PW/x@h",
            "u:1#PW@h",
            "u:1?PW@h",
            "u:a@PW@h",
            "h/PW",
            "h:1?password=PW",
            "h:1#PW",
            "PW@h",
        ];
        let sockets = ["u:PW@/s", "/s?password=PW", "u:a?PW@/s", "/s?p=a@PW"];
        let schemes = ["", "http://", "https://", "mysql://", "PW://"];
        let urls = schemes.iter().flat_map(|scheme| places.map(|place| format!("{scheme}{place}")));
        for text in urls.chain(sockets.map(|socket| format!("unix://{socket}"))) {
            let shown = match Endpoint::parse(&text, None) {
                Ok(endpoint) => format!("{endpoint} {} {}", endpoint.normalized(), endpoint.origin),
                Err(error) => format!("{error:?}"),
            };
            assert!(!shown.to_uppercase().contains("PW"), "{text}: {shown}");
        }
    }
}
