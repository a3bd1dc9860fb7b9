//! The flags that say how to reach etcd.

use std::env;
use std::path::PathBuf;

use clap::Args;
use clap::error::ErrorKind::MissingRequiredArgument;
use k8s_enc::etcd::{EtcdStore, Options};

use super::static_pod::StaticPod;
use crate::common::{Result, read_text};

#[derive(Args, Clone)]
pub(crate) struct Connection {
    /// The endpoints of one cluster, separated by commas. Without this or --manifest, the endpoints, the certificates
    /// and the user come from etcdctl's ETCDCTL_* variables
    #[arg(long, visible_alias = "etcd", value_name = "URL", value_delimiter = ',')]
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
    /// Send the password to another machine although there is no TLS
    #[arg(long)]
    allow_clear_password: bool,
    /// etcd's quota, such as 2GiB, if it does not tell that itself. Writes stop at nine tenths of
    /// it; 0 turns that off
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    quota: Option<u64>,
    /// From ETCDCTL_USER, which may be NAME:PASSWORD.
    #[arg(skip)]
    password: Option<String>,
}

impl Connection {
    /// With no endpoint flag, fills in what the flags leave out from etcdctl's variables. There is no default
    /// endpoint, so that no job runs on a store by accident.
    fn with_variables(mut self) -> Self {
        if !self.endpoints.is_empty() {
            return self;
        }
        let variable = |name: &str| env::var(format!("ETCDCTL_{name}")).ok().filter(|text| !text.is_empty());
        let Some(endpoints) = variable("ENDPOINTS") else {
            clap::Error::raw(
                MissingRequiredArgument,
                "give --endpoints or --manifest, or set ETCDCTL_ENDPOINTS\n",
            )
            .exit()
        };
        self.endpoints = endpoints.split(',').map(String::from).collect();
        for (path, name) in [(&mut self.cacert, "CACERT"), (&mut self.cert, "CERT"), (&mut self.key, "KEY")] {
            *path = path.take().or_else(|| variable(name).map(PathBuf::from));
        }
        if let Some(user) = variable("USER").filter(|_| self.user.is_none()) {
            let mut parts = user.splitn(2, ':').map(String::from);
            (self.user, self.password) = (parts.next(), parts.next());
        }
        self
    }

    /// Fills in what the flags leave out from the API server's own.
    fn with_flags_of(mut self, pod: &StaticPod) -> Result<Self> {
        if self.endpoints.is_empty() {
            self.endpoints =
                pod.flag("etcd-servers").unwrap_or_default().split(',').map(String::from).collect();
        }
        let files = [
            (&mut self.cacert, "etcd-cafile"),
            (&mut self.cert, "etcd-certfile"),
            (&mut self.key, "etcd-keyfile"),
        ];
        for (path, flag) in files.into_iter().filter(|(path, _)| path.is_none()) {
            *path = pod.file(flag)?;
        }
        self.system_roots |= self.cacert.is_none() && self.endpoints[0].starts_with("https://");
        Ok(self)
    }

    pub(crate) fn connect(&self, pod: Option<&StaticPod>) -> Result<EtcdStore> {
        match pod {
            Some(pod) => self.clone().with_flags_of(pod)?.store(),
            None => self.clone().with_variables().store(),
        }
    }

    fn store(&self) -> Result<EtcdStore> {
        let read = |path| read_text(path).map(String::into_bytes);
        let mut options = Options::new();
        if let Some(ca) = &self.cacert {
            options = options.ca_certificate(read(ca)?);
        }
        if self.system_roots {
            options = options.system_roots();
        }
        if let Some(name) = &self.tls_server_name {
            options = options.server_name(name);
        }
        match (&self.cert, &self.key) {
            (Some(certificate), Some(key)) => {
                options = options.client_certificate(read(certificate)?, read(key)?)
            }
            (None, None) => {}
            _ => return Err("give both etcd's client certificate and its key, or neither".into()),
        }
        if let Some(user) = &self.user {
            if user.contains(':') {
                return Err("--user takes only a name; set ETCDCTL_PASSWORD or give --password-file".into());
            }
            options = options.user(user, self.password()?);
        }
        if self.allow_clear_password {
            options = options.allow_clear_password();
        }
        if let Some(quota) = self.quota {
            options = options.quota(quota);
        }
        Ok(EtcdStore::new(&self.endpoints, &options)?)
    }

    fn password(&self) -> Result<Vec<u8>> {
        Ok(match (&self.password_file, &self.password, env::var_os("ETCDCTL_PASSWORD")) {
            (Some(path), ..) => read_text(path)?.trim_end_matches(['\r', '\n']).into(),
            (_, Some(password), _) => password.clone().into(),
            (.., Some(password)) => password.into_encoded_bytes(),
            _ => return Err("the user needs a password; set ETCDCTL_PASSWORD or give --password-file".into()),
        })
    }
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    let units = [("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30)];
    let with_unit = units.into_iter().find_map(|(name, unit)| Some((text.strip_suffix(name)?, unit)));
    let (number, unit) = with_unit.unwrap_or((text, 1));
    let size = number.parse::<u64>().ok().and_then(|number| number.checked_mul(unit));
    size.ok_or("expected a whole number of bytes, KiB, MiB or GiB, such as 2GiB")
}
