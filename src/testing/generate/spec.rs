//! Providers from a small pool, so that their names repeat and overlap.

use super::choices::Choices;
use crate::chain::Provider;
use crate::cipher::Algorithm;
use crate::error::Result;
use crate::kms::Version;
use crate::secret::Key;
use crate::testing::kms::FakeKms;
use crate::testing::seeded::Seeded;

const NAMES: [&str; 6] = ["key1", "key2", "a", "a:", "a:b", "aescbckey-2022-08-08T16:08:16Z"];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Spec {
    Identity,
    Local(Algorithm, Key),
    Kms(Version, String),
}

/// Makes the providers of one chain or one config, in which no two KMS providers share a name.
pub(super) struct Specs<'a> {
    keys: &'a [Seeded; 2],
    kms_count: usize,
}

impl<'a> Specs<'a> {
    pub(super) fn new(keys: &'a [Seeded; 2]) -> Self {
        Self { keys, kms_count: 0 }
    }

    /// One to five.
    pub(super) fn several(&mut self, choices: &mut Choices<'_>) -> Vec<Spec> {
        (0..=choices.up_to(4)).map(|_| self.one(choices)).collect()
    }

    fn one(&mut self, choices: &mut Choices<'_>) -> Spec {
        match choices.up_to(5) {
            0 => Spec::Local(Algorithm::AesCbc, self.key(choices, &[32, 24, 16])),
            1 => Spec::Local(Algorithm::AesGcm, self.key(choices, &[32, 24, 16])),
            2 => Spec::Local(Algorithm::Secretbox, self.key(choices, &[32])),
            3 => self.kms(Version::V2, "-next"),
            4 => self.kms(Version::V1, ":next"),
            _ => Spec::Identity,
        }
    }

    fn key(&self, choices: &mut Choices<'_>, lens: &[usize]) -> Key {
        let name = choices.pick(&NAMES);
        let key = self.keys[usize::from(choices.flip())].key(name);
        Key::new(name, &key.secret().expose()[..choices.pick(lens)])
    }

    fn kms(&mut self, version: Version, suffix: &str) -> Spec {
        let name = format!("kms{}", suffix.repeat(self.kms_count));
        self.kms_count += 1;
        Spec::Kms(version, name)
    }
}

impl Spec {
    /// A new provider, whose cache is empty and whose nonces follow from `seeded`.
    pub(super) fn provider(&self, seeded: &Seeded) -> Result<Provider> {
        match self {
            Self::Identity => Ok(Provider::identity()),
            Self::Local(algorithm, key) => Provider::local(*algorithm, [key.clone()], &seeded.random()),
            Self::Kms(Version::V1, name) => seeded.kms_v1(name, &FakeKms::new()),
            Self::Kms(Version::V2, name) => seeded.kms_v2(name, &FakeKms::new()),
        }
    }
}
