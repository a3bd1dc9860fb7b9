//! Where clients connect, and who may.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use clap::Args;
use k8s_enc::internal::{SocketFile, listen};
use tokio::net::{TcpListener, UnixListener};
use tokio_rustls::TlsAcceptor;

use super::stream::Stream;
use super::tls;
use crate::common::Result;
use crate::common::output::log;

/// They have the names and the meanings of etcd's.
#[derive(Args)]
pub(crate) struct ClientFlags {
    /// Where to serve, or unix://PATH for a socket that only this user can open. Whoever may connect reads every
    /// value in plaintext
    #[arg(long, value_name = "HOST:PORT", value_parser = not_abstract)]
    pub(crate) listen: String,
    /// Serve TLS with this certificate
    #[arg(long, value_name = "FILE", requires = "key_file")]
    cert_file: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,
    /// Serve only clients that have a certificate from this CA
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    trusted_ca_file: Option<PathBuf>,
    /// Refuse to start without --trusted-ca-file
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(requires_if("true", "trusted_ca_file"))]
    client_cert_auth: Option<bool>,
}

fn not_abstract(address: &str) -> Result<String, &'static str> {
    if address.starts_with("unix://@") {
        Err("anyone can open an abstract socket")
    } else {
        Ok(address.into())
    }
}

impl ClientFlags {
    pub(crate) fn acceptor(&self) -> Result<Option<TlsAcceptor>> {
        let Some((certificate, key)) = self.cert_file.as_deref().zip(self.key_file.as_deref()) else {
            return Ok(None);
        };
        let client_ca = self.trusted_ca_file.as_deref().map(|path| ("--trusted-ca-file", path));
        tls::towards_clients([("--cert-file", certificate), ("--key-file", key)], client_ca).map(Some)
    }

    pub(crate) fn warn_if_exposed(&self, listener: &Listener) {
        if let Listener::Tcp(_, address) = listener
            && !address.ip().to_canonical().is_loopback()
            && self.trusted_ca_file.is_none()
        {
            log(format_args!(
                "warning: {address} is not a loopback address, and without --trusted-ca-file whoever can reach it \
                 can read and change every value"
            ));
        }
    }
}

pub(crate) enum Listener {
    Tcp(TcpListener, SocketAddr),
    Unix { listener: UnixListener, path: PathBuf, _file: Option<SocketFile> },
}

impl Listener {
    pub(crate) async fn bind(flag: &str, address: &str) -> Result<Self> {
        let bound = async {
            if let Some(path) = address.strip_prefix("unix://") {
                let (listener, _file) = listen(Path::new(path)).await?;
                return Ok(Self::Unix { listener, path: path.into(), _file });
            }
            let listener = TcpListener::bind(address).await?;
            listener.local_addr().map(|address| Self::Tcp(listener, address))
        };
        Ok(bound.await.map_err(|error| format!("{flag}: cannot listen on {address:?}: {error}"))?)
    }

    pub(crate) async fn accept(&self) -> Stream {
        loop {
            match self.try_accept().await {
                Ok(client) => return client,
                Err(error) => log(format_args!("cannot accept a connection: {error}")),
            }
            // The usual cause is a lack of file descriptors, which passes as clients leave.
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn try_accept(&self) -> io::Result<Stream> {
        match self {
            Self::Tcp(listener, _) => {
                let (client, _) = listener.accept().await?;
                // This fails only if the client has left already.
                _ = client.set_nodelay(true);
                Ok(Box::new(client))
            }
            Self::Unix { listener, .. } => Ok(Box::new(listener.accept().await?.0)),
        }
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(_, address) => address.fmt(f),
            Self::Unix { path, .. } => write!(f, "the socket {path:?}"),
        }
    }
}
