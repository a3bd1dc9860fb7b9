//! The transformer.

use std::fs;

use insta::assert_snapshot;
use k8s_enc::compression::{Compressed, Content, Encoding, MAX_INFLATED_LEN, Policy};
use k8s_enc::config::{CompressionConfig, Loader};
use k8s_enc::kms::Version;
use k8s_enc::resource::KubernetesLayout;
use k8s_enc::testing::{FakeKms, Generator};
use k8s_enc::{Chain, Context, ErrorKind, Transformer};

use crate::support::configs::*;
use crate::support::frames::*;
use crate::support::*;

fn from_1_kib<T: Transformer>(inner: T) -> Compressed<T> {
    Compressed::new(inner, "pods", Policy::deflate(1024).unwrap())
}

#[test]
fn a_write_frames_what_the_rule_selects_and_what_looks_like_a_frame() {
    let mut rng = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = (0..2000).map(|_| rng.u8(1..)).collect();
    let (stored, deflated) = (Some(0), Some(1));
    for (plain, algorithm_if_on, algorithm_if_off) in [
        (vec![], None, None),
        (vec![b'a'; 1023], None, None),
        (vec![b'a'; 1024], deflated, None),
        (vec![b'a'; MAX_INFLATED_LEN], deflated, None),
        (vec![b'a'; MAX_INFLATED_LEN + 1], None, None),
        (noise, stored, None),
        (vec![0], stored, stored),
        (vec![0; MAX_INFLATED_LEN + 1], stored, stored),
    ] {
        let [on, off] =
            [from_1_kib(Chain::identity()), Compressed::new(Chain::identity(), "pods", Policy::NONE)];
        for (writer, other, algorithm) in [(&on, &off, algorithm_if_on), (&off, &on, algorithm_if_off)] {
            let value = writer.transform_to_storage(&plain, &cx()).now().unwrap();
            assert_eq!((value != plain).then(|| value[4]), algorithm, "{} bytes", plain.len());
            let [same, other] =
                [writer, other].map(|layer| layer.transform_from_storage(&value, &cx()).now().unwrap());
            assert!(same.data == plain && other.data == plain);
            assert_eq!((same.stale, other.stale), (false, algorithm_if_on != algorithm_if_off));
        }
    }
}

#[test]
fn an_old_key_still_makes_a_value_stale_and_the_output_is_appended() {
    let plain = OBJECT.repeat(100);
    let stored = from_1_kib(old().chain("pods")).seal(&plain, &cx(), b"kept".into()).now().unwrap();
    let opened = from_1_kib(both().chain("pods")).transform_from_storage(&stored[4..], &cx()).now().unwrap();
    assert!(stored.starts_with(b"kept") && opened.stale && !opened.authenticated && opened.data == plain);
}

#[test]
fn each_failure_of_a_frame_has_its_kind_and_says_no_more() {
    let mut messages = Vec::new();
    let (good, layer) = (frame(&OBJECT.repeat(100)), from_1_kib(Chain::identity()));
    let error = |frame: &[u8]| layer.transform_from_storage(frame, &cx()).now().unwrap_err();
    messages.push(message_of(error(&good[..good.len() - 1]), ErrorKind::DamagedFrame));
    messages.push(message_of(error(&forged(good.clone(), 4, 7)), ErrorKind::UnknownCompression));
    let malformed =
        [(1, b'K'), (9, good[9] ^ 1), (11, 0xff)].map(|(at, byte)| error(&forged(good.clone(), at, byte)));
    assert!(malformed.iter().all(|other| format!("{other:?}") == format!("{:?}", malformed[0])));
    messages.push(message_of(&malformed[0], ErrorKind::MalformedFrame));
    // A stream that failed leaves nothing behind for the next.
    assert_eq!(layer.transform_from_storage(&good, &cx()).now().unwrap().data, OBJECT.repeat(100));
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_list_waits_for_a_kms_and_inflates_no_more_than_its_limit() {
    let mut messages = Vec::new();
    let (fake, config) = (FakeKms::new(), config("pods", [kms(Version::V1, "kms")]));
    let layer = || from_1_kib(loader(&fake).build(config.clone()).unwrap().chain("pods"));
    let (long, writer) = (vec![b'a'; 1_400_000], layer());
    let plain = [&long[..], &long, &long, &long[..2000], OBJECT];
    let sealed = writer.transform_list_to_storage(plain.map(|plain| (plain, cx()))).wait();
    let stored = Vec::from_iter(sealed.into_iter().map(Result::unwrap));
    assert!(stored.concat().len() < 50_000);

    // The first reader has to ask the KMS, and the second has the keys.
    for reader in [layer(), writer].map(|layer| layer.list_limit(3_000_000)) {
        let opened = reader.transform_list_from_storage(stored.iter().map(|stored| (stored, cx()))).wait();
        let refused = Vec::from_iter(opened.iter().filter_map(|result| result.as_ref().err()));
        assert_eq!(refused.len(), 1);
        messages.push(message_of(refused[0], ErrorKind::InvalidInput));
        assert!(
            opened.iter().zip(plain).all(|(result, plain)| result.iter().all(|opened| opened.data == plain))
        );
    }
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn by_key_each_resource_has_its_rule_and_a_reload_is_followed() {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("config");
    fs::write(&path, config("pods", [cbc("old", 1)]).file()).unwrap();
    let reloader = Loader::new().watch(&path).unwrap();
    let rules = CompressionConfig::parse(file("{resources: ['*.*'], algorithm: Deflate}")).unwrap();
    let layer = rules.wrap_by_key(reloader.by_key(KubernetesLayout::new()), KubernetesLayout::new());

    let plain = OBJECT.repeat(100);
    let write = |key| layer.transform_to_storage(&plain, &Context::new(key)).now().unwrap();
    assert!(write("/registry/example.com/widgets/default/w").starts_with(b"\0k8s\x01"));
    for key in ["/registry/secrets/default/db", "/registry/masterleases/10.0.0.1", "/my-app/settings"] {
        assert_eq!(write(key), plain, "{key}");
    }
    let foreign = Context::new("/my-app/settings");
    assert_eq!(layer.transform_to_storage(b"\0\x01", &foreign).now().unwrap(), b"\0\x01");
    assert_eq!(layer.transform_from_storage(b"\0\x01", &foreign).now().unwrap().data, b"\0\x01");

    let (key, pods) = ("/registry/pods/default/web", rules.wrap(reloader.chain("pods"), "pods"));
    let stored = write(key);
    assert!(stored.starts_with(b"k8s:enc:aescbc:") && stored.len() < 200);
    for is_reloaded in [false, true] {
        for reader in [&layer as &dyn Transformer, &pods] {
            let opened = reader.transform_from_storage(&stored, &Context::new(key)).now().unwrap();
            assert_eq!((opened.data == plain, opened.stale), (true, is_reloaded));
        }
        fs::write(&path, config("pods", [gcm("new", 2), cbc("old", 1)]).file()).unwrap();
        reloader.reload().wait().unwrap();
    }
}

#[test]
fn a_root_that_is_too_short_does_not_let_a_wildcard_select_secrets() {
    let rules = CompressionConfig::parse(file("{resources: ['*.*'], algorithm: Deflate}")).unwrap();
    let (layer, plain) =
        (rules.wrap_by_key(Chain::identity(), KubernetesLayout::new().root("/")), OBJECT.repeat(100));
    let cx = Context::new("/kubernetes.io/secrets/default/db");
    assert_eq!(layer.transform_to_storage(&plain, &cx).now().unwrap(), plain);
}

#[test]
fn content_tells_each_encoding_in_a_frame_or_not() {
    let padding = "x".repeat(100);
    for (plain, encoding) in [
        (OBJECT.repeat(3), Some(Encoding::Protobuf)),
        (format!(r#"{{"a":"{padding}"}}"#).into(), Some(Encoding::Json)),
        ([b"\xd9\xd9\xf7", padding.as_bytes()].concat(), Some(Encoding::Cbor)),
        (format!("apiVersion: v1\ndata: {padding}\nkind: Secret\n").into(), Some(Encoding::Yaml)),
        (format!("\0{padding}").into(), None),
    ] {
        for (bytes, is_framed) in [(&plain, false), (&frame(&plain), true)] {
            let content = Content::of(bytes).unwrap();
            assert_eq!(
                (content.bytes(), content.encoding(), content.is_framed()),
                (&plain[..], encoding, is_framed)
            );
            assert!(format!("{content:?}").len() < 70);
        }
    }
}

#[test]
fn generated_frames_open_and_their_near_misses_reach_every_check() {
    let (layer, mut kinds) = (from_1_kib(Chain::identity()), std::collections::HashSet::new());
    for seed in 0..500 {
        let mut generator = Generator::new(&[], seed);
        let (plain, frame) = generator.frame();
        assert_eq!(layer.transform_from_storage(&frame, &cx()).now().unwrap().data, plain);
        let missed = generator.frame_near_miss(&frame);
        assert_ne!(missed, frame);
        kinds.extend(layer.transform_from_storage(missed, &cx()).now().err().map(|error| error.kind()));
    }
    assert_eq!(
        kinds,
        [ErrorKind::DamagedFrame, ErrorKind::MalformedFrame, ErrorKind::UnknownCompression].into()
    );
}

#[test]
fn a_sealed_value_is_not_framed_and_sealed_again() {
    let policies = CompressionConfig::parse(file("{resources: [secrets], algorithm: Deflate}")).unwrap();
    let (registry, layout) = (registry("secrets", [gcm("a", 1)]), KubernetesLayout::new);
    let sealed = write(&registry.chain("secrets"), &OBJECT.repeat(100));
    let by_key = registry.by_key(layout());
    for layer in [policies.wrap_by_key(by_key.clone(), layout()), policies.wrap(by_key, "secrets")] {
        assert_eq!(kind(layer.transform_to_storage(&sealed, &cx()).now()), ErrorKind::InvalidInput);
        layer.transform_to_storage(&OBJECT.repeat(100), &cx()).now().unwrap();
    }
}

#[test]
fn one_layer_around_another_writes_nothing() {
    let twice = from_1_kib(Box::new(from_1_kib(Chain::identity())) as Box<dyn Transformer>);
    for plain in [OBJECT.to_vec(), OBJECT.repeat(100)] {
        assert_eq!(kind(twice.transform_to_storage(&plain, &cx()).now()), ErrorKind::InvalidInput);
    }
}

#[test]
fn a_kms_that_is_down_fails_only_its_own_writes() {
    use k8s_enc::config::{Config, Rule};
    use k8s_enc::kms::Service;

    let down = FakeKms::new();
    down.set_fault(Some(k8s_enc::testing::Fault::Down));
    let service = move |name: &str| Service::v1(if name == "pods" { down.clone() } else { FakeKms::new() });
    let config = Config::new(["pods", "secrets"].map(|name| Rule::new([name], [kms(Version::V1, name)])));
    let registry = Loader::new().connector(move |entry| Ok(service(&entry.name))).build(config.unwrap());
    let layer = from_1_kib(registry.unwrap().by_key(KubernetesLayout::new()));
    let keys = [["/registry/pods/a/b"; 100], [ETCD_KEY; 100]].concat();
    let sealed =
        layer.transform_list_to_storage(keys.into_iter().map(|key| (OBJECT, Context::new(key)))).wait();
    assert_eq!(Vec::from_iter(sealed.iter().map(Result::is_ok)), [[false; 100], [true; 100]].concat());
}

fn compressing() -> Loader {
    Loader::new()
        .compression(CompressionConfig::parse(file("{resources: ['*.*'], algorithm: Deflate}")).unwrap())
}

#[test]
fn a_loaders_chains_read_and_write_frames() {
    let (config, plain, cx) =
        (config("pods", [gcm("a", 1)]), OBJECT.repeat(100), Context::new("/registry/pods/a/b"));
    let (registry, reloader) =
        (compressing().build(config.clone()).unwrap(), compressing().reloadable(config.clone()).unwrap());
    let bare = Loader::new().build(config).unwrap().chain("pods");
    let unframed = bare.transform_to_storage(&plain, &cx).now().unwrap();
    let transformers: [&dyn Transformer; 3] =
        [&registry.chain("pods"), &reloader.chain("pods"), &reloader.by_key(KubernetesLayout::new())];
    for transformer in transformers {
        let mut stored =
            transformer.transform_list_to_storage([OBJECT, &plain].map(|plain| (plain, cx))).wait();
        stored.push(transformer.transform_to_storage(&plain, &cx).now());
        stored.push(transformer.transform_bytes_to_storage(plain.clone().into(), &cx).now().map(Vec::from));
        let stored = Vec::from_iter(stored.into_iter().map(Result::unwrap).chain([unframed.clone()]));
        let opened = transformer.transform_list_from_storage(stored.iter().map(|stored| (stored, cx))).wait();
        let found = stored.iter().zip(opened).map(|(stored, opened)| {
            let (data, stale) = opened.unwrap().into_parts();
            (bare.transform_from_storage(stored, &cx).now().unwrap().data[0] == 0, data == plain, stale)
        });
        let framed = (true, true, false);
        assert_eq!(
            Vec::from_iter(found),
            [(false, false, false), framed, framed, framed, (false, true, true)]
        );
    }
}

#[test]
fn a_loader_compresses_what_no_rule_encrypts_but_not_secrets() {
    let (registry, plain) = (compressing().build(config("pods", [gcm("a", 1)])).unwrap(), OBJECT.repeat(100));
    assert!(
        write(&registry.chain("configmaps"), &plain).starts_with(b"\0k8s")
            && !registry.chain("configmaps").is_identity()
    );
    assert_eq!(write(&registry.chain("secrets"), &plain), plain);
}

#[test]
fn a_loaders_chain_cannot_be_wrapped_again() {
    let twice = from_1_kib(compressing().build(config("pods", [gcm("a", 1)])).unwrap().chain("pods"));
    assert_eq!(kind(twice.transform_to_storage(OBJECT, &cx()).now()), ErrorKind::InvalidInput);
    assert_eq!(
        kind(twice.transform_list_to_storage([(OBJECT, cx())]).wait().remove(0)),
        ErrorKind::InvalidInput
    );
}
