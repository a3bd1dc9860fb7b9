//! The flags that say how to reach etcd.

use std::path::PathBuf;

use clap::Args;

use crate::Result;

#[derive(Args)]
pub(crate) struct Connection {
    /// The endpoints of one cluster, separated by commas
    #[arg(long = "etcd", value_name = "URL", required = true, value_delimiter = ',')]
    endpoints: Vec<String>,
    /// The CA that signed etcd's certificate
    #[arg(long, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// The client certificate
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// The client certificate's key
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
}

impl Connection {
    #[cfg(feature = "etcd")]
    pub(crate) fn connect(&self) -> Result<k8s_enc::etcd::EtcdStore> {
        let mut options = k8s_enc::etcd::Options::new();
        if let Some(ca) = &self.cacert {
            options = options.ca_certificate(crate::read(ca)?);
        }
        if let Some((certificate, key)) = self.cert.as_ref().zip(self.key.as_ref()) {
            options = options.client_certificate(crate::read(certificate)?, crate::read(key)?);
        }
        Ok(k8s_enc::etcd::EtcdStore::new(&self.endpoints, &options)?)
    }

    #[cfg(not(feature = "etcd"))]
    pub(crate) fn connect(&self) -> Result<k8s_enc::rotation::MemoryStore> {
        Err("this build has no etcd client; build it with --features etcd,grpc".into())
    }
}
