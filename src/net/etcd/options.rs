//! How to connect to etcd.

use std::time::Duration;

use crate::value::Plaintext;

/// Certificates, a user, deadlines, retries and the quota for an [`EtcdStore`](super::EtcdStore).
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(super) ca: Option<Plaintext>,
    pub(super) system_roots: bool,
    pub(super) server_name: Option<String>,
    pub(super) identity: Option<(Plaintext, Plaintext)>,
    /// The name and the password. People put both in the name, so it is kept out of `Debug` too.
    pub(super) user: Option<(Plaintext, Plaintext)>,
    pub(super) allows_clear_password: bool,
    pub(super) quota: Option<u64>,
    pub(super) timeout: Duration,
    pub(super) retries: u32,
}

impl Options {
    /// No TLS, no user, a deadline of 10 s, and 5 retries.
    pub fn new() -> Self {
        Self {
            ca: None,
            system_roots: false,
            server_name: None,
            identity: None,
            user: None,
            allows_clear_password: false,
            quota: None,
            timeout: Duration::from_secs(10),
            retries: 5,
        }
    }

    /// Turns TLS on, trusting the certificates in `pem`: a CA's, or etcd's own, as when that is self-signed.
    pub fn ca_certificate(mut self, pem: impl Into<Plaintext>) -> Self {
        self.ca = Some(pem.into());
        self
    }

    /// Turns TLS on, trusting the system's CA certificates besides any that were given.
    ///
    /// The variables `SSL_CERT_FILE` and `SSL_CERT_DIR`, if set, say where those are.
    pub fn system_roots(mut self) -> Self {
        self.system_roots = true;
        self
    }

    /// The name that etcd's certificate must have, where that is not the host in the endpoint.
    pub fn server_name(mut self, name: impl Into<String>) -> Self {
        self.server_name = Some(name.into());
        self
    }

    /// Presents this certificate, for mutual TLS.
    pub fn client_certificate(
        mut self,
        certificate_pem: impl Into<Plaintext>,
        key_pem: impl Into<Plaintext>,
    ) -> Self {
        self.identity = Some((certificate_pem.into(), key_pem.into()));
        self
    }

    /// Signs in as this user of etcd, and again whenever etcd's token has expired.
    ///
    /// Without TLS, that is refused unless etcd is on this machine.
    pub fn user(mut self, name: impl Into<String>, password: impl Into<Plaintext>) -> Self {
        self.user = Some((name.into().into_bytes().into(), password.into()));
        self
    }

    /// Lets the password cross the network without TLS.
    pub fn allow_clear_password(mut self) -> Self {
        self.allows_clear_password = true;
        self
    }

    /// etcd's `--quota-backend-bytes`. An etcd that tells it neither in its status nor at `/metrics` takes no write without this.
    ///
    /// A write that could take the database past nine tenths of its quota fails as
    /// [`Incomplete`](crate::ErrorKind::Incomplete). If etcd tells a smaller quota, that one counts.
    /// 0 turns the check off.
    pub fn quota(mut self, bytes: u64) -> Self {
        self.quota = Some(bytes);
        self
    }

    /// The deadline of each attempt.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// How often a call is tried again once every endpoint has failed it.
    ///
    /// The pause before a retry doubles from 0.1 s to 2 s.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = retries;
        self
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}
