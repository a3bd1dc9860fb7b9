//! The address of one member of etcd.

use std::fmt;

use hyper::Uri;
use tokio::net::{TcpStream, UnixStream};

use super::stream::{Failure, Stream};
use super::tls::Connector;

pub(crate) enum Address {
    Tcp(String, u16),
    Unix(String),
}

impl Address {
    pub(crate) fn parse(url: &str, has_tls: bool) -> Result<Self, &'static str> {
        const EXPECTED: &str = "expected http://HOST:PORT, https://HOST:PORT or unix://PATH";
        match (url.split_once("://").ok_or(EXPECTED)?, has_tls) {
            (("unix", path), false) if !path.is_empty() => return Ok(Self::Unix(path.into())),
            (("https", _), false) => return Err("https needs --cacert"),
            (("http" | "unix", _), true) => return Err("--cacert was given, so use https"),
            _ => {}
        }
        let url: Uri = url.parse().map_err(|_| EXPECTED)?;
        match (url.scheme_str(), url.host(), url.port_u16(), url.path(), has_tls) {
            (Some("http"), Some(host), Some(port), "/", false)
            | (Some("https"), Some(host), Some(port), "/", true) => Ok(Self::Tcp(host.into(), port)),
            _ => Err(EXPECTED),
        }
    }

    pub(crate) async fn dial(&self, tls: Option<&Connector>) -> Result<Stream, Failure> {
        let (host, port) = match self {
            Self::Unix(path) => return Ok(Box::new(UnixStream::connect(path).await?)),
            Self::Tcp(host, port) => (host.trim_matches(['[', ']']), *port),
        };
        let stream = TcpStream::connect((host, port)).await?;
        stream.set_nodelay(true)?;
        match tls {
            Some(tls) => tls.connect(host, Box::new(stream)).await,
            None => Ok(Box::new(stream)),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => write!(f, "{path:?}"),
        }
    }
}
