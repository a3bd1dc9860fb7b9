//! A generated chain opens its samples. A list of them and their near misses gives what single reads
//! do, and no near miss passes for authentic with other data.

#![no_main]

use k8s_enc::Context;
use k8s_enc::testing::Generator;
use k8s_enc_fuzz::{assert_printable, outcome};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut generator = Generator::new(input, 0);
    let case = generator.case().unwrap();
    let (chain, samples) = (&case.chain, &case.samples);
    let contexts = || samples.iter().map(|sample| Context::new(&sample.etcd_key));
    let read_list =
        |stored: Vec<Vec<u8>>| chain.transform_list_from_storage(stored.into_iter().zip(contexts())).wait();

    let missed: Vec<_> = samples.iter().map(|sample| generator.near_miss(&sample.stored)).collect();
    for ((listed, stored), sample) in read_list(missed.clone()).iter().zip(&missed).zip(samples) {
        let single = chain.transform_from_storage(stored, &Context::new(&sample.etcd_key)).wait();
        assert_eq!(outcome(listed), outcome(&single));
        match single {
            Ok(opened) => assert!(!opened.authenticated || opened.data == sample.plain, "a forgery"),
            Err(error) => assert_printable(&error.to_string()),
        }
    }

    let as_stored = read_list(samples.iter().map(|sample| sample.stored.clone()).collect());
    let sealed =
        chain.transform_list_to_storage(samples.iter().map(|sample| &sample.plain).zip(contexts())).wait();
    let rewritten = read_list(sealed.into_iter().map(Result::unwrap).collect());
    for ((sample, as_stored), rewritten) in samples.iter().zip(&as_stored).zip(&rewritten) {
        assert_eq!(outcome(as_stored), Ok((&sample.plain[..], sample.stale)));
        assert_eq!(outcome(rewritten), Ok((&sample.plain[..], false)));
    }
});
