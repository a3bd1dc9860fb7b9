//! Values under keys that the layout does not surely know, which are judged by what they say they are.

use k8s_enc::config::ByKey;
use k8s_enc::resource::KubernetesLayout;
use k8s_enc::{Context, ErrorKind};

use crate::support::configs::{gcm, registry};

/// An object in protobuf, JSON, YAML and CBOR.
fn encodings(api_version: &str, kind: &str) -> [Vec<u8>; 4] {
    let field = |tag: u8, bytes: &[u8]| [&[tag, bytes.len() as u8], bytes].concat();
    let type_meta = [field(0x0a, api_version.as_bytes()), field(0x12, kind.as_bytes())].concat();
    let object =
        serde_json::json!({"Spec": [1.5, -300, {"kind": "Pod"}], "apiVersion": api_version, "kind": kind});
    let mut cbor = vec![0xd9, 0xd9, 0xf7];
    ciborium::into_writer(&object, &mut cbor).unwrap();
    [
        [&b"k8s\0"[..], &field(0x0a, &type_meta), &field(0x12, b"")].concat(),
        object.to_string().into(),
        format!("apiVersion: {api_version}\ndata:\n  kind: Pod\nkind: {kind}\n").into(),
        cbor,
    ]
}

fn by_key(listed: &str) -> ByKey {
    registry(listed, [gcm("a", 1)]).by_key(KubernetesLayout::new())
}

/// Whether `plain` is stored as it is, by each of the three ways to write. If not, it is refused.
fn passes(by_key: &ByKey, key: &str, plain: &[u8]) -> bool {
    let cx = Context::new(key);
    let results = [
        by_key.transform_to_storage(plain, &cx).now(),
        by_key.transform_bytes_to_storage(plain.to_vec().into(), &cx).now().map(Vec::from),
        by_key.transform_list_to_storage([(plain, cx)]).wait().remove(0),
    ]
    .map(|result| result.map_err(|error| error.kind()));
    let passes = results[0].is_ok();
    let expected = if passes { Ok(plain.to_vec()) } else { Err(ErrorKind::InvalidInput) };
    assert!(results.iter().all(|result| *result == expected), "{key}: {results:?}");
    passes
}

#[test]
fn an_object_that_a_rule_may_cover_is_refused() {
    for (listed, key, api_version, kind) in [
        ("widgets.example.com", "/registry/example_com_widgets/default/w", "example.com/v1", "Widget"),
        ("*.example.com", "/registry/example_com_widgets/default/w", "example.com/v1", "Widget"),
        ("secrets", "/registry/example.com/secrets/default/db", "v1", "Secret"),
        ("*.", "/registry/example.com/secrets/default/db", "v1", "Secret"),
        ("ingresses.networking.k8s.io", "/my-app/1", "networking.k8s.io/v1", "Ingress"),
        ("gadgets.node.k8s.io", "/my-app/1", "node.k8s.io/v1", "Gadget"),
        ("*.*", "/lock", "v1", "Secret"),
    ] {
        for plain in encodings(api_version, kind) {
            assert!(!passes(&by_key(listed), key, &plain), "{listed}: {}", plain.escape_ascii());
        }
    }
}

#[test]
fn an_object_that_no_rule_covers_passes() {
    for (listed, key, api_version, kind) in [
        ("secrets", "/registry/example.com/secrets/default/db", "example.com/v1", "Secret"),
        ("secrets", "/registry/example.com/pods/default/web", "v1", "Pod"),
        ("secrets", "/my-app/1", "v1", "Gadget"),
        ("gizmos.example.com", "/registry/example.com/widgets/default/w", "example.com/v1", "Widget"),
        ("gizmos.example.org", "/registry/example_com_widgets/default/w", "example.com/v1", "Widget"),
        ("*.*", "/registry/masterleases/10.0.0.1", "v1", "Endpoints"),
    ] {
        for plain in encodings(api_version, kind) {
            assert!(passes(&by_key(listed), key, &plain), "{listed}: {}", plain.escape_ascii());
        }
    }
}

#[test]
fn no_cut_of_an_object_panics() {
    let by_key = by_key("pods");
    for plain in encodings("v1", "Secret") {
        assert!((0..plain.len()).all(|len| passes(&by_key, "/my-app/1", &plain[..len])));
    }
}

#[cfg(feature = "compression")]
#[test]
fn an_object_in_a_frame_is_judged_too() {
    let frame = |kind| crate::support::frames::frame(&[&encodings("v1", kind)[1][..], &[b' '; 200]].concat());
    let passes = |kind| passes(&by_key("secrets"), "/registry/example.com/a/default/b", &frame(kind));
    assert_eq!(["Secret", "Pod"].map(passes), [false, true]);
}
