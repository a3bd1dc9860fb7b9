//! A KMS v2 envelope survives being encoded, and is valid exactly when a reader takes it.

#![no_main]

use k8s_enc::Header;
use k8s_enc::kms::Envelope;
use k8s_enc_fuzz::assert_printable;

libfuzzer_sys::fuzz_target!(|message: &[u8]| {
    let stored = [b"k8s:enc:kms:v2:k:", message].concat();
    let key_id = Header::parse(&stored).unwrap().kms_key_id();
    let Ok(envelope) = Envelope::parse(&stored) else {
        return assert_eq!(key_id, None);
    };
    assert_eq!(key_id, envelope.validate().is_ok().then_some(&*envelope.key_id));
    assert_eq!(Envelope::parse(&envelope.encode()).unwrap(), envelope);
    assert_printable(&format!("{envelope:?} {:?}", envelope.validate()));
});
