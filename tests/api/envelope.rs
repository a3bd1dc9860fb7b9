//! The KMS v2 envelope.

use insta::assert_snapshot;
use k8s_enc::kms::Envelope;
use k8s_enc::testing::{FakeKms, Seeded};
use k8s_enc::{Chain, ErrorKind, Header};

use crate::support::*;

fn kms_chain() -> Chain {
    chain([Seeded::new(1).kms_v2("vault", &FakeKms::new())])
}

#[test]
fn a_written_value_parses_and_encodes_to_the_same_bytes() {
    let stored = write(&kms_chain(), OBJECT);
    let envelope = Envelope::parse(&stored).unwrap();
    envelope.validate().unwrap();
    assert_eq!(
        (&*envelope.provider, &*envelope.key_id, envelope.source_type),
        ("vault", "kek-1", Envelope::SEED)
    );
    assert_eq!(envelope.data.len(), 32 + 12 + OBJECT.len() + 16);
    assert_eq!(envelope.encode(), stored);
}

#[test]
fn what_real_servers_wrote_is_valid_and_encodes_to_the_same_bytes() {
    use base64::prelude::{BASE64_STANDARD, Engine};

    let corpus = std::fs::read_to_string(path("tests/corpus/values.jsonl")).unwrap();
    let mut source_types = std::collections::BTreeSet::new();
    for line in corpus.lines() {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        let stored = BASE64_STANDARD.decode(case["stored"].as_str().unwrap()).unwrap();
        if stored.starts_with(b"k8s:enc:kms:v2:") && !line.contains("edited") {
            let envelope = Envelope::parse(&stored).unwrap();
            envelope.validate().unwrap();
            // Go writes a map's entries in any order.
            assert!(envelope.annotations.len() > 1 || envelope.encode() == stored, "{envelope:?}");
            source_types.insert(envelope.source_type);
        }
    }
    assert_eq!(Vec::from_iter(source_types), [Envelope::KEY, Envelope::SEED]);
}

#[test]
fn what_is_invalid_still_encodes_and_parses_and_a_chain_refuses_it() {
    let mut messages = Vec::new();
    let chain = kms_chain();
    let valid = Envelope::parse(&write(&chain, OBJECT)).unwrap();
    type Edit = fn(&mut Envelope);
    let edits: [Edit; 8] = [
        |envelope| envelope.data.clear(),
        |envelope| envelope.key_id.clear(),
        |envelope| envelope.key_id = "k".repeat(1025),
        |envelope| envelope.wrapped_source.clear(),
        |envelope| envelope.source_type = 2,
        |envelope| envelope.source_type = -1,
        |envelope| _ = envelope.annotations.insert("a\n".into(), vec![]),
        |envelope| _ = envelope.annotations.insert("a.b".into(), vec![0; 32766]),
    ];
    for edit in edits {
        let mut envelope = valid.clone();
        edit(&mut envelope);
        messages.push(wording(envelope.validate().unwrap_err()));
        let stored = envelope.encode();
        assert_eq!(Envelope::parse(&stored).unwrap(), envelope);
        assert_eq!(Header::parse(&stored).unwrap().kms_key_id(), None);
        assert_eq!(is_stale(&chain, &stored), Err(ErrorKind::Undecryptable));
    }
    assert_eq!(Envelope::default().encode(), b"k8s:enc:kms:v2::");
    messages.push(message_of(Envelope::default().validate().unwrap_err(), ErrorKind::Undecryptable));
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn another_format_or_a_malformed_message_is_refused() {
    for stored in [OBJECT, b"k8s:enc:kms:v1:k:", b"k8s:enc:kms:v2:k"] {
        assert_eq!(kind(Envelope::parse(stored)), ErrorKind::InvalidInput);
    }
    assert_eq!(kind(Envelope::parse(b"k8s:enc:kms:v2:k:\x0a\x05D")), ErrorKind::Undecryptable);
}
