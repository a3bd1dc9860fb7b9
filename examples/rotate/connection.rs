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
    /// Trust the system's CA certificates
    #[arg(long)]
    system_roots: bool,
    /// The name in etcd's certificate, if it is not the endpoint's host
    #[arg(long, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// The client certificate
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// The client certificate's key
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// Sign in as this user of etcd, with the password in ETCDCTL_PASSWORD or --password-file
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// A file that holds the user's password
    #[arg(long, value_name = "FILE", requires = "user")]
    password_file: Option<PathBuf>,
    /// etcd's quota, such as 2GiB, which it does not tell before 3.6. Writes stop at nine tenths of
    /// it; 0 turns that off
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    quota: Option<u64>,
}

#[cfg(feature = "etcd")]
impl Connection {
    pub(crate) fn connect(&self) -> Result<k8s_enc::etcd::EtcdStore> {
        let mut options = k8s_enc::etcd::Options::new();
        if let Some(ca) = &self.cacert {
            options = options.ca_certificate(crate::read(ca)?);
        }
        if self.system_roots {
            options = options.system_roots();
        }
        if let Some(name) = &self.tls_server_name {
            options = options.server_name(name);
        }
        if let Some((certificate, key)) = self.cert.as_ref().zip(self.key.as_ref()) {
            options = options.client_certificate(crate::read(certificate)?, crate::read(key)?);
        }
        if let Some(user) = &self.user {
            if user.contains(':') {
                return Err("--user takes only a name; set ETCDCTL_PASSWORD or give --password-file".into());
            }
            options = options.user(user, self.password()?);
        }
        if let Some(quota) = self.quota {
            options = options.quota(quota);
        }
        Ok(k8s_enc::etcd::EtcdStore::new(&self.endpoints, &options)?)
    }

    fn password(&self) -> Result<Vec<u8>> {
        let Some(path) = &self.password_file else {
            let password = std::env::var_os("ETCDCTL_PASSWORD")
                .ok_or("--user needs a password; set ETCDCTL_PASSWORD or give --password-file")?;
            return Ok(password.into_encoded_bytes());
        };
        let mut password = crate::read(path)?;
        while password.ends_with(b"\n") || password.ends_with(b"\r") {
            password.pop();
        }
        Ok(password)
    }
}

#[cfg(not(feature = "etcd"))]
impl Connection {
    pub(crate) fn connect(&self) -> Result<k8s_enc::rotation::MemoryStore> {
        Err("this build has no etcd client; build it with --features etcd,grpc".into())
    }
}

fn parse_size(text: &str) -> std::result::Result<u64, &'static str> {
    let units = [("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30)];
    let with_unit = units.into_iter().find_map(|(name, unit)| Some((text.strip_suffix(name)?, unit)));
    let (number, unit) = with_unit.unwrap_or((text, 1));
    let size = number.parse::<u64>().ok().and_then(|number| number.checked_mul(unit));
    size.ok_or("expected a whole number of bytes, KiB, MiB or GiB, such as 2GiB")
}
