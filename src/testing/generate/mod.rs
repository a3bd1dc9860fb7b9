//! Inputs for fuzzers and property tests.

mod case;
mod choices;
#[cfg(feature = "config")]
mod config;
#[cfg(feature = "compression")]
mod frame;
mod near_miss;
#[cfg(any(feature = "arbitrary", feature = "proptest"))]
mod shrinking;
mod spec;

pub use self::case::{Case, Sample};
use self::choices::Choices;
#[cfg(feature = "proptest")]
pub use self::shrinking::strategy;
use super::seeded::Seeded;
use crate::error::Result;

/// Turns a fuzzer's bytes into chains with their stored values, configs, and near misses of both.
///
/// Each choice takes a byte or two from `input`, so that a small change to the input makes a small
/// change to the result. When the input runs out, choices follow from `seed`, as every key and nonce
/// does. So a fuzzer passes its bytes and a fixed seed, and a plain loop no bytes and many seeds. The features
/// `arbitrary` and `proptest` give inputs that shrink.
///
/// The same calls on the same input and seed give the same bytes on every machine. Another release of
/// this crate may give others.
///
/// ```
/// use k8s_enc::Context;
/// use k8s_enc::testing::Generator;
///
/// let mut generator = Generator::new(b"bytes from the fuzzer", 0);
/// let case = generator.case()?;
/// for sample in &case.samples {
///     let read = |stored: &[u8]| case.chain.transform_from_storage(stored, &Context::new(&sample.etcd_key)).wait();
///     assert_eq!(read(&sample.stored)?.data, sample.plain);
///     if let Ok(opened) = read(&generator.near_miss(&sample.stored)) {
///         assert!(!opened.authenticated || opened.data == sample.plain);
///     }
/// }
/// # Ok::<(), k8s_enc::Error>(())
/// ```
#[derive(Debug)]
pub struct Generator<'a> {
    choices: Choices<'a>,
    /// Two sources of keys, so that one name can have two secrets.
    keys: [Seeded; 2],
}

impl<'a> Generator<'a> {
    /// A generator that follows `input`, and then `seed`.
    pub fn new(input: &'a [u8], seed: u64) -> Self {
        Self { choices: Choices::new(input, Some(seed)), keys: [Seeded::new(seed), Seeded::new(!seed)] }
    }

    /// A chain of one to five providers of any kind, and one to eight values that they have written.
    ///
    /// Key names repeat, contain `:` and start with each other, as real ones can.
    ///
    /// # Errors
    ///
    /// Only if a cipher's library cannot set a key up, as when memory runs out.
    pub fn case(&mut self) -> Result<Case> {
        case::generate(&mut self.choices, &self.keys)
    }

    /// `stored` with one slip in it, so never `stored` itself: a flipped bit, a cut, a lost block,
    /// another prefix, a wrong length, or a KMS v2 field that is missing or at its limit.
    ///
    /// Most near misses do not open. Some do: aescbc and identity authenticate nothing, and KMS v2 does
    /// not authenticate its annotations.
    pub fn near_miss(&mut self, stored: &[u8]) -> Vec<u8> {
        near_miss::generate(&mut self.choices, stored)
    }

    /// A plaintext of up to some kilobytes, and a compression frame that holds it, deflated or as it is.
    #[cfg(feature = "compression")]
    pub fn frame(&mut self) -> (Vec<u8>, Vec<u8>) {
        frame::valid(&mut self.choices)
    }

    /// `frame` with one slip in it, so never `frame` itself: a flipped bit, a cut, bytes after its end, another
    /// algorithm, or a length that is wrong or at its limit.
    ///
    /// Most get a right checksum again, so that they reach the later checks. Some of those still open.
    #[cfg(feature = "compression")]
    pub fn frame_near_miss(&mut self, frame: &[u8]) -> Vec<u8> {
        frame::near_miss(&mut self.choices, frame)
    }

    /// A config that kube-apiserver would accept, with one to four rules, wildcards, and every kind of
    /// provider. Its [`file`](crate::config::Config::file) is YAML or JSON.
    ///
    /// # Errors
    ///
    /// None is expected: an error is a fault in this crate.
    #[cfg(feature = "config")]
    pub fn config(&mut self) -> Result<crate::config::Config> {
        config::valid(&mut self.choices, &self.keys)
    }

    /// A config file with one slip in it, for which kube-apiserver would refuse it.
    ///
    /// # Errors
    ///
    /// As for [`config`](Self::config).
    #[cfg(feature = "config")]
    pub fn invalid_config(&mut self) -> Result<Vec<u8>> {
        config::invalid(&mut self.choices, &self.keys)
    }
}
