//! What a chain writes, a fresh copy of it reads; and not under another etcd key, where that counts.

#![no_main]

use k8s_enc::{Context, Transformer};
use k8s_enc_fuzz::{Kind, Spec, chain};

libfuzzer_sys::fuzz_target!(|input: (Spec, &[u8], &[u8], &[u8])| {
    let (spec, key, head, plain) = input;
    let Ok(out) = chain(&[spec]).seal(plain, &Context::new(key), head.to_vec()).wait() else {
        return assert!(spec.kind == Kind::Identity && plain.starts_with(b"k8s:enc:"));
    };
    let (reader, stored) = (chain(&[spec]), out.strip_prefix(head).unwrap());
    let opened = reader.transform_from_storage(stored, &Context::new(key)).wait().unwrap();
    assert_eq!((&*opened.data, opened.stale), (plain, false));

    let moved = reader.transform_from_storage(stored, &Context::new(&[key, b"x"].concat())).wait();
    let is_bound = matches!(spec.kind, Kind::AesGcm | Kind::KmsV1 | Kind::KmsV2);
    assert_eq!(moved.is_ok_and(|opened| *opened.data == *plain), !is_bound);
});
