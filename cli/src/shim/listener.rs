//! Where clients connect, and who may.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{self, Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use clap::Args;
use k8s_enc::grpc::SocketOptions;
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
    /// Where to serve, or unix://PATH for a socket that only this user can open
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
    /// The address that the member list gives to clients, if it is not the one in --listen
    #[arg(long, value_name = "URL")]
    advertise_client_url: Option<String>,
    /// Let whoever can connect read and change every value, with the shim's rights in etcd
    #[arg(long, conflicts_with = "trusted_ca_file")]
    allow_anonymous_clients: bool,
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

    /// Fails if a client with no certificate could come from another machine, or would get the shim's rights in etcd.
    pub(crate) fn check(&self, has_rights_of_its_own: bool) -> Result {
        if self.advertise_client_url.as_ref().is_some_and(|url| !url.contains("://") || url.contains('@')) {
            return Err(
                "--advertise-client-url takes a URL such as https://HOST:PORT, with no user or password"
                    .into(),
            );
        }
        if self.is_on_a_socket() || self.trusted_ca_file.is_some() || self.allow_anonymous_clients {
            return Ok(());
        }
        // What does not resolve cannot be listened on either, which is reported then.
        let mut addresses = self.listen.to_socket_addrs().into_iter().flatten();
        let risk = if addresses.any(|address| !address.ip().to_canonical().is_loopback()) {
            "whoever can reach that address could read and change every value"
        } else if has_rights_of_its_own {
            "every user of this machine would get the shim's rights in etcd"
        } else {
            return Ok(());
        };
        Err(format!(
            "--listen: {risk}; ask for client certificates with --trusted-ca-file, or listen on unix://PATH; if you know \
             better, add --allow-anonymous-clients"
        )
        .into())
    }

    pub(crate) fn is_on_a_socket(&self) -> bool {
        self.listen.starts_with("unix://")
    }

    /// Where clients reach `listener`. `None` if it listens on every address, and no flag says.
    pub(crate) fn url(&self, listener: &Listener) -> Option<String> {
        let secure = if self.cert_file.is_some() { "s" } else { "" };
        self.advertise_client_url.clone().or_else(|| match listener {
            Listener::Tcp(_, address) if address.ip().is_unspecified() => None,
            // The host stays as it was typed, since the certificate may have only that name.
            Listener::Tcp(_, address) => {
                Some(format!("http{secure}://{}:{}", self.listen.rsplit_once(':')?.0, address.port()))
            }
            Listener::Unix { path, .. } => {
                Some(format!("unix{secure}://{}", path::absolute(path).ok()?.display()))
            }
        })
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
                let (listener, _file) = listen(Path::new(path), SocketOptions::new()).await?;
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
