//! An edited KMS v2 value opens to the same data or not at all, whether or not its seed is cached.

#![no_main]

use k8s_enc::testing::{FakeKms, Seeded};
use k8s_enc::{Chain, ErrorKind, Header};
use k8s_enc_fuzz::{Edit, edited, read, write};

libfuzzer_sys::fuzz_target!(|input: (&[u8], Vec<Edit<'_>>)| {
    let (plain, edits) = input;
    let chain = |seed| Chain::new([Seeded::new(seed).kms_v2("k", &FakeKms::new()).unwrap()]).unwrap();
    let writer = chain(0);
    let whole = write(&writer, plain).unwrap();
    let stored = edited(&whole, &edits);
    match (read(&writer, &stored), read(&chain(1), &stored)) {
        (Ok(warm), Ok(cold)) => {
            assert_eq!((&*warm.data, &*cold.data, warm.stale, cold.stale), (plain, plain, false, false));
            assert_eq!(Header::parse(&stored).unwrap().kms_key_id(), Some("kek-1"));
        }
        (Err(warm), Err(cold)) => assert!(warm == cold && warm != ErrorKind::Unavailable && stored != whole),
        differing => panic!("the cache changed the result: {differing:?}"),
    }
});
