//! Providers, and the entries that they give a chain.

use std::fmt;
use std::sync::Arc;

use crate::cipher::{self, Algorithm, Cipher};
use crate::error::{Error, Result};
use crate::format::header::ENCRYPTED;
use crate::kms::{Kms, Version};
use crate::op::{Needs, Op};
use crate::secret::Key;
use crate::support::escape::quoted;
use crate::support::random::Random;
use crate::transformer::Transformer;
use crate::value::{Context, Opened, Stored, Unsealed};

/// One way to store values, with its keys in order. A [`Chain`](crate::Chain) is a list of these.
#[derive(Clone, Debug)]
pub struct Provider {
    pub(crate) entries: Vec<Arc<Entry>>,
}

impl Provider {
    /// Whether `value` starts as those do that one of its keys has sealed.
    #[cfg(feature = "config")]
    pub(crate) fn has_prefix_of(&self, value: &[u8]) -> bool {
        self.entries
            .iter()
            .any(|entry| !entry.prefix.is_empty() && value.starts_with(entry.prefix.as_bytes()))
    }

    /// No encryption. It neither reads nor writes data that starts `k8s:enc:`.
    pub fn identity() -> Self {
        Self::single("", Backend::Identity)
    }

    /// AES-CBC. **It is not authenticated:** a changed value may open to changed data.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless there is a key, and each has a name
    /// and 16, 24 or 32 bytes.
    pub fn aescbc(keys: impl IntoIterator<Item = Key>) -> Result<Self> {
        Self::local(Algorithm::AesCbc, keys, &Random::System)
    }

    /// AES-GCM, which also authenticates the etcd key.
    ///
    /// Nonces are random, so rotate a key well before 2³² writes. Kubernetes advises 200,000.
    ///
    /// # Errors
    ///
    /// As for [`aescbc`](Self::aescbc).
    pub fn aesgcm(keys: impl IntoIterator<Item = Key>) -> Result<Self> {
        Self::local(Algorithm::AesGcm, keys, &Random::System)
    }

    /// XSalsa20 and Poly1305. It authenticates the data, but not the etcd key.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless there is a key, and each has a name
    /// and 32 bytes.
    pub fn secretbox(keys: impl IntoIterator<Item = Key>) -> Result<Self> {
        Self::local(Algorithm::Secretbox, keys, &Random::System)
    }

    /// Envelope encryption through a KMS.
    pub fn kms(kms: Kms) -> Self {
        Self::single(kms.clone().prefix(), Backend::Kms(kms))
    }

    /// Your own format. The chain adds and removes `prefix`, so `transformer` sees only the body.
    ///
    /// The prefix may be any. Identity in the same chain neither reads nor writes a value that has it. In another
    /// chain, identity takes such a value for plaintext unless it starts `k8s:enc:`, so prefer
    /// `k8s:enc:PROVIDER:VERSION:NAME:`, which [`Header`](crate::Header) can read too.
    ///
    /// A config file cannot name such a provider, so registries and rotation do not know it.
    pub fn custom(prefix: &str, transformer: impl Transformer + 'static) -> Self {
        Self::single(prefix, Backend::Custom(Box::new(transformer)))
    }

    pub(crate) fn local(
        algorithm: Algorithm,
        keys: impl IntoIterator<Item = Key>,
        random: &Random,
    ) -> Result<Self> {
        let provider = algorithm.name();
        let entry = |key: Key| {
            let name = key.name();
            if name.is_empty() {
                return Err(Error::invalid_input(format_args!("every {provider} key needs a name")));
            }
            let cipher = Cipher::new(algorithm, key.secret().expose())
                .map_err(|error| error.context(format_args!("key {}", quoted(name))))?;
            let backend = Backend::Local { algorithm, name: name.into(), cipher, random: random.clone() };
            Ok(Arc::new(Entry { prefix: format!("{ENCRYPTED}{provider}:v1:{name}:").into(), backend }))
        };
        let entries: Vec<_> = keys.into_iter().map(entry).collect::<Result<_>>()?;
        if entries.is_empty() {
            return Err(Error::invalid_input(format_args!("{provider} needs at least one key")));
        }
        Ok(Self { entries })
    }

    fn single(prefix: &str, backend: Backend) -> Self {
        Self { entries: vec![Arc::new(Entry { prefix: prefix.into(), backend })] }
    }
}

/// One prefix, and what reads and writes the values that have it.
pub(crate) struct Entry {
    pub(crate) prefix: Arc<str>,
    backend: Backend,
}

enum Backend {
    Identity,
    Local { algorithm: Algorithm, name: String, cipher: Cipher, random: Random },
    Kms(Kms),
    Custom(Box<dyn Transformer>),
}

impl Entry {
    /// Opens a value that has this entry's prefix.
    #[inline]
    pub(crate) fn open(&self, mut stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        stored.skip(self.prefix.len());
        match &self.backend {
            Backend::Identity => Op::ready(Ok(Opened::new(stored.into_unencrypted()))),
            Backend::Local { cipher, .. } => {
                let opened = |data| Opened::of(data, false, cipher.authenticates());
                Op::ready(cipher.open(0, stored, cx).map(opened).ok_or_else(Error::undecryptable))
            }
            Backend::Kms(kms) => kms.open(stored, cx),
            Backend::Custom(custom) => custom.open(stored, cx).needing(Needs::call_to(self)),
        }
    }

    /// Appends the prefix and the body.
    #[inline]
    pub(crate) fn seal(&self, plain: &[u8], cx: &Context<'_>, mut out: Vec<u8>) -> Op<Vec<u8>> {
        match &self.backend {
            Backend::Identity => {
                out.extend_from_slice(plain);
                Op::ready(Ok(out))
            }
            Backend::Local { cipher, random, .. } => {
                self.start(plain, &mut out);
                Op::ready(cipher.seal(plain, cx, random, &mut out).map(|()| out))
            }
            Backend::Kms(kms) => kms.seal(plain, cx, out),
            Backend::Custom(custom) => {
                let (start, prefix) = (out.len(), Arc::clone(&self.prefix));
                self.start(plain, &mut out);
                custom.seal(plain, cx, out).needing(Needs::call_to(self)).and_then(move |out| {
                    let has_prefix =
                        out.get(start..).is_some_and(|value| value.starts_with(prefix.as_bytes()));
                    has_prefix
                        .then_some(out)
                        .ok_or_else(|| Error::invalid_input("`seal` dropped what `out` held"))
                })
            }
        }
    }

    /// Seals `values` together. `None` if they have to be sealed one by one: for a KMS call each, or to tell which fails.
    pub(crate) fn seal_together(&self, values: &[Unsealed<'_>]) -> Option<Vec<Vec<u8>>> {
        match &self.backend {
            Backend::Local { cipher, random, .. } => cipher.seal_together(&self.prefix, values, random).ok(),
            Backend::Kms(kms) => kms.seal_together(values)?.ok(),
            Backend::Identity | Backend::Custom(_) => None,
        }
    }

    #[inline]
    fn start(&self, plain: &[u8], out: &mut Vec<u8>) {
        out.reserve(self.prefix.len() + plain.len() + cipher::MAX_OVERHEAD);
        out.extend_from_slice(self.prefix.as_bytes());
    }

    pub(crate) fn refresh(&self) -> Op<()> {
        match &self.backend {
            Backend::Identity | Backend::Local { .. } => Op::ready(Ok(())),
            Backend::Kms(kms) => kms.refresh(),
            Backend::Custom(custom) => custom.refresh(),
        }
    }

    pub(crate) fn check_health(&self) -> Op<()> {
        match &self.backend {
            Backend::Identity | Backend::Local { .. } => Op::ready(Ok(())),
            Backend::Kms(kms) => kms.check_health(),
            Backend::Custom(custom) => custom.check_health(),
        }
    }

    pub(super) fn is_identity(&self) -> bool {
        matches!(self.backend, Backend::Identity)
    }

    /// Whether it could seal several values at once.
    pub(super) fn may_seal_together(&self) -> bool {
        match &self.backend {
            Backend::Local { .. } => true,
            Backend::Kms(kms) => kms.version() == Version::V2,
            Backend::Identity | Backend::Custom(_) => false,
        }
    }

    /// Whether a value is known to open only under its own etcd key.
    pub(super) fn checks_etcd_key(&self) -> bool {
        matches!(self.backend, Backend::Local { algorithm: Algorithm::AesGcm, .. } | Backend::Kms(_))
    }

    /// The cipher of a local key.
    #[inline]
    pub(crate) fn cipher(&self) -> Option<&Cipher> {
        match &self.backend {
            Backend::Local { cipher, .. } => Some(cipher),
            _ => None,
        }
    }

    pub(crate) fn key_name(&self) -> Option<&str> {
        match &self.backend {
            Backend::Local { name, .. } => Some(name),
            _ => None,
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.backend {
            Backend::Identity => f.write_str("identity"),
            Backend::Local { algorithm, name, .. } => write!(f, "{} key {}", algorithm.name(), quoted(name)),
            Backend::Kms(kms) => write!(f, "kms {} provider {}", kms.version(), quoted(kms.name())),
            Backend::Custom(_) => write!(f, "provider {}", quoted(&*self.prefix)),
        }
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
