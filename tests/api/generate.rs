//! What the generators promise.

use std::collections::BTreeSet;

use k8s_enc::testing::Generator;
use k8s_enc::{Chain, Context, Header, Opened, Result};

/// Some follow a seed alone, some bytes and then a seed, and some only bytes that are all the same.
fn each_generator(mut test: impl FnMut(Generator<'_>)) {
    for seed in 0..256 {
        let mut input = vec![0; seed as usize % 4 * 20];
        fastrand::Rng::with_seed(seed).fill(&mut input);
        test(Generator::new(&input, seed));
    }
    for byte in [0, 1, 2, 3, 4, 5, 255] {
        test(Generator::new(&[byte; 9999], 0));
    }
}

fn read(chain: &Chain, stored: &[u8], etcd_key: &str) -> Result<Opened> {
    chain.transform_from_storage(stored, &Context::new(etcd_key)).wait()
}

#[test]
fn a_cases_chain_opens_its_samples_and_every_provider_occurs() {
    let mut seen = BTreeSet::new();
    each_generator(|mut generator| {
        let case = generator.case().unwrap();
        for sample in &case.samples {
            let opened = read(&case.chain, &sample.stored, &sample.etcd_key).unwrap();
            assert_eq!((&*opened.data, opened.stale), (&sample.plain[..], sample.stale), "{:?}", case.chain);
            let header = Header::parse(&sample.stored).unwrap();
            seen.insert(format!("{} {:?} {}", header.provider(), header.version(), sample.stale));
        }
    });
    assert_eq!(seen.len(), 12, "{seen:?}");
}

#[test]
fn the_same_input_and_seed_give_the_same_bytes() {
    let run = |input: &[u8], seed| {
        let mut generator = Generator::new(input, seed);
        let samples: Vec<_> = (0..8).flat_map(|_| generator.case().unwrap().samples).collect();
        (generator.near_miss(&samples[0].stored), samples)
    };
    assert_eq!(run(b"input", 1), run(b"input", 1));
    assert_ne!(run(b"input", 1), run(b"input", 2));
    assert_ne!(run(b"input", 1), run(b"other", 1));
}

#[test]
fn a_near_miss_differs_and_reaches_each_outcome_but_a_forgery() {
    let mut seen = BTreeSet::new();
    each_generator(|mut generator| {
        for short in [&b""[..], b"x", b"k8s:enc:", b"k8s:enc:kms:v2:k:"] {
            assert_ne!(generator.near_miss(short), short);
        }
        let case = generator.case().unwrap();
        for sample in &case.samples {
            let missed = generator.near_miss(&sample.stored);
            assert_ne!(missed, sample.stored);
            let outcome = read(&case.chain, &missed, &sample.etcd_key).map(|opened| {
                assert!(!opened.authenticated || opened.data == sample.plain);
            });
            seen.insert(format!("{:?}", outcome.map_err(|error| error.kind())));
        }
    });
    assert_eq!(Vec::from_iter(seen), ["Err(Rejected)", "Err(Undecryptable)", "Err(UnknownKey)", "Ok(())"]);
}

#[cfg(feature = "config")]
mod configs {
    use k8s_enc::config::Config;
    use k8s_enc::resource::KubernetesLayout;
    use k8s_enc::testing::FakeKms;

    use super::*;
    use crate::support::configs::loader;

    #[test]
    fn a_cases_config_opens_its_samples_by_key() {
        each_generator(|mut generator| {
            let case = generator.case().unwrap();
            let by_key = loader(&FakeKms::new())
                .build(case.config().unwrap())
                .unwrap()
                .by_key(KubernetesLayout::new());
            for sample in &case.samples {
                let opened = by_key.transform_from_storage(&sample.stored, &Context::new(&sample.etcd_key));
                let opened = opened.wait().unwrap();
                assert_eq!((&*opened.data, opened.stale), (&sample.plain[..], sample.stale));
            }
        });
    }

    #[test]
    fn configs_are_valid_and_invalid_ones_are_refused_for_many_reasons() {
        let (mut resources, mut faults) = (BTreeSet::new(), BTreeSet::new());
        each_generator(|mut generator| {
            let config = generator.config().unwrap();
            resources.extend(config.rules().iter().flat_map(|rule| rule.resources.clone()));
            let file = generator.invalid_config().unwrap();
            let error = Config::parse(&file).unwrap_err();
            faults.insert(error.faults()[0].message().to_owned());
        });
        assert_eq!(resources.len(), 12);
        assert!(faults.len() >= 20, "{faults:#?}");
    }
}

#[test]
fn a_failing_case_shrinks() {
    use proptest::test_runner::{TestError, TestRunner};

    let has_no_stale_sample = |case: k8s_enc::testing::Case| {
        proptest::prop_assert!(case.samples.iter().all(|sample| !sample.stale));
        Ok(())
    };
    let result = TestRunner::deterministic()
        .run(&proptest::prelude::any::<k8s_enc::testing::Case>(), has_no_stale_sample);
    let Err(TestError::Fail(_, case)) = result else { panic!("{result:?}") };
    assert!(case.samples.len() <= 2 && case.samples.iter().all(|sample| sample.plain.len() < 8), "{case:?}");
}

#[cfg(feature = "arbitrary")]
#[test]
fn a_fuzzers_bytes_make_a_case_and_none_make_the_simplest() {
    use arbitrary::{Arbitrary, Unstructured};

    let samples =
        |bytes: &[u8]| k8s_enc::testing::Case::arbitrary_take_rest(Unstructured::new(bytes)).unwrap().samples;
    assert_eq!(Vec::from_iter(samples(b"").into_iter().map(|sample| sample.plain)), [b"k8s\0"]);
    assert_eq!(samples(&[7; 200]).len(), 8);
}
