//! An edited KMS v1 value never passes for authentic, and damage is never taken for an outage.

#![no_main]

use k8s_enc::testing::{FakeKms, Seeded};
use k8s_enc::{Chain, ErrorKind};
use k8s_enc_fuzz::{Edit, edited, read, write};

libfuzzer_sys::fuzz_target!(|input: (&[u8], Vec<Edit<'_>>)| {
    let (plain, edits) = input;
    let chain = || Chain::new([Seeded::new(0).kms_v1("k", &FakeKms::new()).unwrap()]).unwrap();
    let whole = write(&chain(), plain).unwrap();
    let stored = edited(&whole, &edits);
    match read(&chain(), &stored) {
        Ok(opened) if opened.authenticated => {
            assert_eq!((stored, &*opened.data, opened.stale), (whole, plain, false))
        }
        Ok(by_cbc) => assert!(by_cbc.stale && stored != whole),
        Err(kind) => assert!(stored != whole && kind != ErrorKind::Unavailable),
    }
});
