//! A chain, and values that it opens.

use super::choices::Choices;
use super::spec::{Spec, Specs};
use crate::chain::Chain;
use crate::error::Result;
use crate::testing::seeded::Seeded;
use crate::value::Context;

/// A chain and some values that it opens, from [`Generator::case`](super::Generator::case).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Case {
    /// Its KMS providers have a [`FakeKms`](crate::testing::FakeKms) each, and have not called it yet.
    pub chain: Chain,
    /// Each was written by one of the chain's providers, under an etcd key of its own.
    pub samples: Vec<Sample>,
    #[cfg(feature = "config")]
    specs: Vec<Spec>,
}

/// One stored value of a [`Case`], and what reading it gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// A Secret's key under `/registry`.
    pub etcd_key: String,
    /// It starts as a protobuf object does, and goes on with any bytes.
    pub plain: Vec<u8>,
    /// The value as it is stored.
    pub stored: Vec<u8>,
    /// Whether the chain calls it stale.
    pub stale: bool,
}

impl Case {
    /// A config that gives `secrets` this chain, for code that loads a file. Any
    /// [`FakeKms`](crate::testing::FakeKms) can serve its KMS providers.
    ///
    /// # Errors
    ///
    /// None is expected: an error is a fault in this crate.
    #[cfg(feature = "config")]
    pub fn config(&self) -> Result<crate::config::Config> {
        let rule = crate::config::Rule::new(["secrets"], super::config::providers(&self.specs));
        Ok(crate::config::Config::new([rule])?)
    }
}

pub(super) fn generate(choices: &mut Choices<'_>, keys: &[Seeded; 2]) -> Result<Case> {
    let specs = Specs::new(keys).several(choices);
    let chain = |specs: &[Spec]| {
        Chain::new(specs.iter().map(|spec| spec.provider(&keys[0])).collect::<Result<Vec<_>>>()?)
    };
    let mut samples = Vec::new();
    for number in 0..=choices.up_to(7) {
        let writer = [choices.pick(&specs)];
        let etcd_key = format!("/registry/secrets/default/secret-{number}");
        let longest = choices.pick(&[40, 40, 40, 600]);
        let plain = [b"k8s\0", &choices.bytes(longest)[..]].concat();
        let stored = chain(&writer)?.transform_to_storage(&plain, &Context::new(&etcd_key)).wait()?;
        samples.push(Sample { etcd_key, plain, stored, stale: writer[0] != specs[0] });
    }
    Ok(Case {
        chain: chain(&specs)?,
        samples,
        #[cfg(feature = "config")]
        specs,
    })
}
