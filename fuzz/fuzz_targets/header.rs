//! A header is made of the value's own first bytes, and prints on one line.

#![no_main]

use k8s_enc::Header;
use k8s_enc_fuzz::assert_printable;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for start in ["", "k8s:enc:", "k8s:enc:aescbc:v1:", "k8s:enc:aesgcm:v1:", "k8s:enc:kms:v2:"] {
        let stored = [start.as_bytes(), data].concat();
        let Ok(header) = Header::parse(&stored) else {
            assert!(start.len() <= "k8s:enc:".len() && stored.starts_with(b"k8s:enc:"));
            continue;
        };
        assert_printable(&format!("{header} {header:?}"));
        assert_eq!(header.is_encrypted(), stored.starts_with(b"k8s:enc:"));
        if let Some(version) = header.version() {
            let name = header.name().map(|name| format!("{name}:")).unwrap_or_default();
            assert!(stored.starts_with(format!("k8s:enc:{}:{version}:{name}", header.provider()).as_bytes()));
        }
        assert!(header.kms_key_id().is_none_or(|id| (1..=1024).contains(&id.len())));
    }
});
