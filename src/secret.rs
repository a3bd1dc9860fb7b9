//! Key bytes.

use std::fmt;

use subtle::ConstantTimeEq;
use zeroize::{Zeroize, Zeroizing};

use crate::error::Result;
use crate::support::random::Random;

/// Key bytes: wiped on drop, hidden from `Debug`, and compared in constant time.
#[derive(Clone)]
pub struct Secret(Zeroizing<Vec<u8>>);

impl Secret {
    /// 32 bytes from the operating system, a length that every provider accepts.
    ///
    /// # Errors
    ///
    /// [`Unavailable`](crate::ErrorKind::Unavailable) if the system has no random bytes to give.
    pub fn generate() -> Result<Self> {
        Self::generate_from(&Random::System)
    }

    pub(crate) fn generate_from(random: &Random) -> Result<Self> {
        let mut secret = Self::from(vec![0; 32]);
        random.fill(&mut secret.0)?;
        Ok(secret)
    }

    /// The bytes. Copies that you make of them are not wiped.
    pub fn expose(&self) -> &[u8] {
        &self.0
    }
}

impl From<Vec<u8>> for Secret {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl From<&[u8]> for Secret {
    fn from(bytes: &[u8]) -> Self {
        Self::from(bytes.to_vec())
    }
}

impl<const N: usize> From<[u8; N]> for Secret {
    fn from(mut bytes: [u8; N]) -> Self {
        let secret = Self::from(bytes.to_vec());
        bytes.as_mut_slice().zeroize();
        secret
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

impl Eq for Secret {}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secret({} bytes)", self.0.len())
    }
}

/// A secret, and the name that values written with it carry in their prefix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    name: String,
    secret: Secret,
}

impl Key {
    /// Names a secret. Its length is checked by the provider or config that it goes into.
    pub fn new(name: impl Into<String>, secret: impl Into<Secret>) -> Self {
        Self { name: name.into(), secret: secret.into() }
    }

    /// The key's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The key's bytes.
    pub fn secret(&self) -> &Secret {
        &self.secret
    }
}
