//! How to connect to etcd.

use std::time::Duration;

use crate::value::Plaintext;

/// Certificates, deadlines and retries for an [`EtcdStore`](super::EtcdStore).
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(super) ca: Option<Plaintext>,
    pub(super) identity: Option<(Plaintext, Plaintext)>,
    pub(super) timeout: Duration,
    pub(super) retries: u32,
}

impl Options {
    /// No TLS, a deadline of 10 s, and 5 retries.
    pub fn new() -> Self {
        Self { ca: None, identity: None, timeout: Duration::from_secs(10), retries: 5 }
    }

    /// Turns TLS on, trusting only the certificates in `pem`.
    pub fn ca_certificate(mut self, pem: impl Into<Plaintext>) -> Self {
        self.ca = Some(pem.into());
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
