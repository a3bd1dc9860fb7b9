//! Generators for proptest and for fuzzers that take `Arbitrary`. A shorter or smaller input gives a simpler result.

use super::choices::Choices;
use super::{Case, Generator};

impl<'a> Generator<'a> {
    /// Makes the simplest choice once `input` has run out.
    fn shrinking(input: &'a [u8]) -> Self {
        Self { choices: Choices::new(input, None), ..Self::new(input, 0) }
    }
}

/// A proptest strategy for whatever `generate` makes. A failing value shrinks to fewer providers, samples and bytes.
///
/// `any::<Case>()` and `any::<Config>()` are made with it.
///
/// ```
/// use k8s_enc::testing::strategy;
///
/// let damaged_values = strategy(|generator| {
///     let case = generator.case()?;
///     Ok(generator.near_miss(&case.samples[0].stored))
/// });
/// ```
#[cfg(feature = "proptest")]
pub fn strategy<T: std::fmt::Debug>(
    generate: impl Fn(&mut Generator<'_>) -> crate::error::Result<T>,
) -> impl proptest::strategy::Strategy<Value = T> {
    use proptest::prelude::{Strategy, any};

    const MAX_INPUT_LEN: usize = 512;

    let input = proptest::collection::vec(any::<u8>(), 0..MAX_INPUT_LEN);
    input.prop_filter_map("the generator failed", move |input| {
        generate(&mut Generator::shrinking(&input)).ok()
    })
}

/// Takes its choices from a run of the fuzzer's bytes, or from all that are left if it comes last.
#[cfg(feature = "arbitrary")]
impl<'a> arbitrary::Arbitrary<'a> for Generator<'a> {
    fn arbitrary(input: &mut arbitrary::Unstructured<'a>) -> arbitrary::Result<Self> {
        input.arbitrary().map(Self::shrinking)
    }

    fn arbitrary_take_rest(input: arbitrary::Unstructured<'a>) -> arbitrary::Result<Self> {
        Ok(Self::shrinking(input.take_rest()))
    }
}

macro_rules! arbitrary {
    ($type:ty, $method:ident) => {
        #[cfg(feature = "proptest")]
        impl proptest::arbitrary::Arbitrary for $type {
            type Parameters = ();
            type Strategy = proptest::strategy::BoxedStrategy<Self>;

            fn arbitrary_with((): ()) -> Self::Strategy {
                proptest::strategy::Strategy::boxed(strategy(|generator| generator.$method()))
            }
        }

        #[cfg(feature = "arbitrary")]
        impl<'a> arbitrary::Arbitrary<'a> for $type {
            fn arbitrary(input: &mut arbitrary::Unstructured<'a>) -> arbitrary::Result<Self> {
                input.arbitrary::<Generator<'_>>()?.$method().map_err(|_| arbitrary::Error::IncorrectFormat)
            }

            fn arbitrary_take_rest(input: arbitrary::Unstructured<'a>) -> arbitrary::Result<Self> {
                Generator::shrinking(input.take_rest())
                    .$method()
                    .map_err(|_| arbitrary::Error::IncorrectFormat)
            }
        }
    };
}

arbitrary!(Case, case);
#[cfg(feature = "config")]
arbitrary!(crate::config::Config, config);
