//! What a stored value says about itself.

use std::fmt;

use super::envelope;
use crate::error::{Error, ErrorKind, Result};
use crate::support::escape::quoted;

/// How every encrypted value starts.
pub(crate) const ENCRYPTED: &str = "k8s:enc:";

#[inline]
pub(crate) fn is_encrypted(stored: &[u8]) -> bool {
    stored.starts_with(ENCRYPTED.as_bytes())
}

/// No provider or version is longer, so no more than this of a damaged value is taken for one.
const MAX_WORD_LEN: usize = 64;

/// The provider, key name and KMS key ID of a stored value, read without any key.
///
/// Nothing here is authenticated. `Display` gives one escaped line.
///
/// ```
/// use k8s_enc::Header;
///
/// let header = Header::parse(b"k8s:enc:aesgcm:v1:key1:...")?;
/// assert_eq!((header.provider(), header.name()), ("aesgcm", Some("key1")));
/// assert_eq!(header.to_string(), r#"aesgcm v1 "key1""#);
/// assert!(!Header::parse(b"k8s\0...")?.is_encrypted());
/// # Ok::<(), k8s_enc::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Header<'a> {
    provider: &'a str,
    version: Option<&'a str>,
    name: Option<&'a str>,
    kms_key_id: Option<&'a str>,
}

impl<'a> Header<'a> {
    /// Reads the header of `stored`. A value that does not start `k8s:enc:` is `identity`.
    ///
    /// # Errors
    ///
    /// [`Undecryptable`](ErrorKind::Undecryptable) if `k8s:enc:` is not followed by
    /// `provider:version:`.
    pub fn parse(stored: &'a [u8]) -> Result<Self> {
        let Some(rest) = stored.strip_prefix(ENCRYPTED.as_bytes()) else {
            return Ok(Self { provider: "identity", version: None, name: None, kms_key_id: None });
        };
        let malformed = || {
            Error::new(ErrorKind::Undecryptable, "\"k8s:enc:\" is not followed by a provider and a version")
        };
        let (provider, rest) = word(rest).ok_or_else(malformed)?;
        let (version, rest) = word(rest).ok_or_else(malformed)?;
        let (name, body) = split_name(provider, version, rest).unzip();
        let kms_key_id = body
            .filter(|_| (provider, version) == ("kms", "v2"))
            .and_then(envelope::parse)
            .map(|(_, source)| source.key_id);
        Ok(Self { provider, version: Some(version), name, kms_key_id })
    }

    /// Whether the value starts `k8s:enc:`.
    pub fn is_encrypted(&self) -> bool {
        self.version.is_some()
    }

    /// `identity`, `aescbc`, `aesgcm`, `secretbox`, `kms`, or a custom provider's word.
    pub fn provider(&self) -> &'a str {
        self.provider
    }

    /// The format's version, such as `v1`. Identity has none.
    pub fn version(&self) -> Option<&'a str> {
        self.version
    }

    /// The name of the key, or of the KMS provider.
    ///
    /// This is a hint: a name may contain `:`, and then only the keys can tell where it ends. Names
    /// that end in an RFC 3339 time, as k3s writes them, are recognised. It is stored text, so
    /// escape it before you print it.
    pub fn name(&self) -> Option<&'a str> {
        self.name
    }

    /// The ID of the key that wraps a well-formed KMS v2 value. Escape it before you print it.
    pub fn kms_key_id(&self) -> Option<&'a str> {
        self.kms_key_id
    }
}

fn word(text: &[u8]) -> Option<(&str, &[u8])> {
    let end = text.iter().take(MAX_WORD_LEN).position(|&byte| byte == b':')?;
    let word = str::from_utf8(&text[..end]).ok()?;
    let is_word = !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_graphic());
    is_word.then_some((word, &text[end + 1..]))
}

/// Splits `NAME:BODY` at the likeliest colon.
fn split_name<'a>(provider: &str, version: &str, rest: &'a [u8]) -> Option<(&'a str, &'a [u8])> {
    let text = rest.utf8_chunks().next()?.valid();
    let mut colons = text.match_indices(':').map(|(at, _)| at);
    let first = colons.next()?;
    let likeliest = match (provider, version) {
        ("kms", "v2") => None,
        // An aescbc body is whole blocks, which rules most colons out.
        ("aescbc", _) => {
            [first].into_iter().chain(colons).find(|at| (rest.len() - at - 1).is_multiple_of(16))
        }
        _ => end_of_time(rest, first),
    };
    let end =
        likeliest.filter(|&end| end == first || !text[..end].contains(char::is_control)).unwrap_or(first);
    Some((&text[..end], &rest[end + 1..]))
}

/// The colon after an RFC 3339 time whose first colon is at `first`.
fn end_of_time(rest: &[u8], first: usize) -> Option<usize> {
    let start = first.checked_sub(3)?;
    let fits = |(want, &got): (u8, &u8)| if want == b'0' { got.is_ascii_digit() } else { want == got };
    ["T00:00:00Z:", "T00:00:00+00:00:", "T00:00:00-00:00:"].into_iter().find_map(|shape| {
        let time = rest.get(start..start + shape.len())?;
        shape.bytes().zip(time).all(fits).then_some(start + shape.len() - 1)
    })
}

impl fmt::Display for Header<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.provider)?;
        if let Some(version) = self.version {
            write!(f, " {version}")?;
        }
        if let Some(name) = self.name {
            write!(f, " {}", quoted(name))?;
        }
        if let Some(key_id) = self.kms_key_id {
            write!(f, ", key ID {}", quoted(key_id))?;
        }
        Ok(())
    }
}
