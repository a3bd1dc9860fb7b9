//! A whole KMS v2 value, taken apart for tools and fuzzers.

use std::collections::BTreeMap;

use super::envelope::{self, DATA, SOURCE_TYPE, Source};
use super::protobuf;
use crate::error::{Error, ErrorKind, Result};
use crate::support::escape::quoted;

const PREFIX: &str = "k8s:enc:kms:v2:";

/// The fields of a stored KMS v2 value, which Go calls an `EncryptedObject`.
///
/// It needs no key, and nothing in it is authenticated. It can hold what no server would accept:
/// only [`validate`](Self::validate) applies the server's rules.
///
/// ```
/// use k8s_enc::kms::Envelope;
///
/// let mut envelope = Envelope::parse(b"k8s:enc:kms:v2:vault:\x0a\x01D\x12\x05kek-1\x1a\x01W\x28\x01")?;
/// assert_eq!((&*envelope.provider, &*envelope.key_id), ("vault", "kek-1"));
/// assert_eq!(envelope.source_type, Envelope::SEED);
/// envelope.validate()?;
///
/// envelope.annotations.insert("not a domain name".into(), b"x".into());
/// let stored = envelope.encode();
/// assert!(Envelope::parse(&stored)?.validate().is_err());
/// # Ok::<(), k8s_enc::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope {
    /// The KMS provider's name, from the value's prefix.
    pub provider: String,
    /// The encrypted object. It must not be empty.
    pub data: Vec<u8>,
    /// The ID of the key that wraps the source: 1 to 1,024 bytes. Escape it before you print it.
    pub key_id: String,
    /// The key or seed, as the KMS wrapped it: 1 to 1,024 bytes.
    pub wrapped_source: Vec<u8>,
    /// What the plugin added: at most 32 KiB, under fully qualified domain names.
    pub annotations: BTreeMap<String, Vec<u8>>,
    /// What the source is: [`KEY`](Self::KEY) or [`SEED`](Self::SEED).
    pub source_type: i32,
}

impl Envelope {
    /// The source is the AES key itself, as Kubernetes 1.25 to 1.28 wrote.
    pub const KEY: i32 = 0;
    /// The source is a seed, from which each value's key is derived.
    pub const SEED: i32 = 1;

    /// Takes a stored value apart, from `k8s:enc:kms:v2:` on. Unknown protobuf fields are dropped.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) if it is not a KMS v2 value, and
    /// [`Undecryptable`](ErrorKind::Undecryptable) if its message is not well-formed protobuf or has
    /// more than 32,768 annotations.
    pub fn parse(stored: &[u8]) -> Result<Self> {
        let (provider, message) = split(stored)
            .ok_or_else(|| Error::invalid_input(format_args!("the value does not start {PREFIX}NAME:")))?;
        let (data, source, source_type) = envelope::fields(message).ok_or_else(|| {
            Error::new(
                ErrorKind::Undecryptable,
                "the KMS v2 message is malformed, or has too many annotations",
            )
        })?;
        Ok(Self {
            provider: provider.into(),
            data: message[data].into(),
            key_id: source.key_id.into(),
            wrapped_source: source.wrapped.into(),
            annotations: source
                .annotations
                .into_iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            source_type,
        })
    }

    /// Applies the rules by which a server accepts a value before it asks the KMS.
    ///
    /// # Errors
    ///
    /// [`Undecryptable`](ErrorKind::Undecryptable), naming the first rule that is broken.
    pub fn validate(&self) -> Result<()> {
        let verdict = if self.provider.is_empty() || self.provider.contains(':') {
            Err(format!("the provider's name {} is empty or contains ':'", quoted(&self.provider)))
        } else if self.data.is_empty() {
            Err("the data is empty".into())
        } else if ![Self::KEY, Self::SEED].contains(&self.source_type) {
            Err(format!("the source type is {}, not 0 or 1", self.source_type))
        } else {
            self.source().validate()
        };
        verdict.map_err(|why| Error::new(ErrorKind::Undecryptable, why))
    }

    /// The bytes to store, with their prefix, whether or not they are valid.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = format!("{PREFIX}{}:", self.provider).into_bytes();
        if !self.data.is_empty() {
            protobuf::put_bytes(&mut out, DATA, &self.data);
        }
        out.extend(self.source().encode());
        if self.source_type != 0 {
            // Protobuf widens a negative number to 64 bits.
            protobuf::put_varint(&mut out, SOURCE_TYPE, i64::from(self.source_type) as u64);
        }
        out
    }

    /// Without the source type, which may be any number here.
    fn source(&self) -> Source<'_> {
        let annotations = self.annotations.iter().map(|(name, value)| (&name[..], &value[..])).collect();
        Source { key_id: &self.key_id, wrapped: &self.wrapped_source, annotations, ..Source::default() }
    }
}

/// The provider's name and the message of a KMS v2 value.
fn split(stored: &[u8]) -> Option<(&str, &[u8])> {
    let rest = stored.strip_prefix(PREFIX.as_bytes())?;
    let colon = rest.iter().position(|&byte| byte == b':')?;
    Some((str::from_utf8(&rest[..colon]).ok()?, &rest[colon + 1..]))
}
