//! Under a generated config, a key that a layout knows gets its resource's chain or is refused, by the
//! short cut and without it. No key in a directory of Secrets is stored in plaintext if they are not. Any bytes can be
//! asked what object they are.

#![no_main]

use k8s_enc::config::{Config, Loader};
use k8s_enc::kms::{Service, Version};
use k8s_enc::resource::{KcpLayout, KubernetesLayout, Layout, Location};
use k8s_enc::testing::{FakeKms, Generator};
use k8s_enc::{Context, Header, Transformer};

libfuzzer_sys::fuzz_target!(|input: (&[u8], &[u8])| {
    let (choices, path) = input;
    let mut generator = Generator::new(choices, 0);
    let config = generator.config().unwrap();
    assert!(Config::parse(generator.invalid_config().unwrap()).is_err());
    check(&config, KubernetesLayout::new(), path);
    check(&config, KcpLayout::new(), path);
});

fn check(config: &Config, layout: impl Layout + Clone + 'static, path: &[u8]) {
    let loader = Loader::new().connector(|entry| {
        Ok(if entry.version == Version::V1 {
            Service::v1(FakeKms::new())
        } else {
            Service::v2(FakeKms::new())
        })
    });
    let registry = loader.build(config.clone()).unwrap();
    for encoding in [&b""[..], b"{", b"k8s\0", b"\xd9\xd9\xf7"] {
        let plain = [encoding, path].concat();
        let stored = registry.by_key(layout.clone()).transform_to_storage(&plain, &Context::new("/a")).wait();
        assert!(stored.iter().all(|stored| *stored == plain));
    }
    for start in ["", "/registry/", "/cache/", "/other/secrets/"] {
        let key = [start.as_bytes(), path].concat();
        let writer = |transformer: &dyn Transformer| {
            let stored = transformer.transform_to_storage(b"k8s\0", &Context::new(&key)).wait().ok()?;
            let header = Header::parse(&stored).unwrap();
            Some((header.provider().to_owned(), header.version().map(String::from)))
        };
        let by_key = writer(&registry.by_key(layout.clone()));
        assert_eq!(by_key, writer(&registry.by_key(Box::new(layout.clone()))));
        if let Location::Object(object) = layout.locate(&key) {
            assert!(by_key.is_none() || by_key == writer(&registry.chain(&object.resource)));
        }
        if start == "/other/secrets/" {
            assert!(by_key.is_none() || by_key == writer(&registry.chain("secrets")));
        }
    }
}
