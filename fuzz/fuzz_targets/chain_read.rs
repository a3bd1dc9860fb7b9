//! A chain opens a value exactly when one of its entries does, and gives one of their results.

#![no_main]

use k8s_enc_fuzz::{Edit, Spec, chain, edited, read, write};

libfuzzer_sys::fuzz_target!(|input: (Spec, [Spec; 4], &[u8], Vec<Edit<'_>>)| {
    let (writer, readers, plain, edits) = input;
    let stored = edited(&write(&chain(&[writer]), plain).unwrap_or_else(|| plain.to_vec()), &edits);
    let alone = readers.map(|spec| read(&chain(&[spec]), &stored).ok());
    match read(&chain(&readers), &stored) {
        Err(_) => assert!(alone.iter().all(Option::is_none)),
        Ok(opened) => {
            let served =
                alone.iter().position(|one| one.as_ref().is_some_and(|one| *one.data == *opened.data));
            let served = served.expect("no entry gives this data");
            assert_eq!(opened.stale, served > 0 || alone[0].as_ref().unwrap().stale);
            assert!(!opened.authenticated || *opened.data == *plain, "a forgery was authenticated");
        }
    }
});
