//! Helpers that the test programs share.

#![allow(dead_code, reason = "each program and each set of features uses a part")]

mod wording;

use k8s_enc::{Chain, Context, ErrorKind, Key, Provider};

pub(crate) use self::wording::assert_wording;

pub(crate) const ETCD_KEY: &str = "/registry/secrets/default/db";
pub(crate) const OBJECT: &[u8] = b"k8s\0a plaintext that no error may show";

pub(crate) fn cx() -> Context<'static> {
    Context::new(ETCD_KEY)
}

pub(crate) fn key(name: &str, fill: u8) -> Key {
    Key::new(name, [fill; 32])
}

pub(crate) fn chain(providers: impl IntoIterator<Item = k8s_enc::Result<Provider>>) -> Chain {
    Chain::new(providers.into_iter().map(Result::unwrap)).unwrap()
}

pub(crate) fn write(chain: &Chain, plain: &[u8]) -> Vec<u8> {
    chain.transform_to_storage(plain, &cx()).wait().unwrap()
}

/// Whether `stored`, which must hold [`OBJECT`], is stale.
pub(crate) fn is_stale(chain: &Chain, stored: &[u8]) -> Result<bool, ErrorKind> {
    let opened = chain.transform_from_storage(stored, &cx()).wait().map_err(|error| error.kind())?;
    assert_eq!(*opened.data, *OBJECT);
    Ok(opened.stale)
}

pub(crate) fn try_write(chain: &Chain) -> Result<Vec<u8>, ErrorKind> {
    chain.transform_to_storage(OBJECT, &cx()).wait().map_err(|error| error.kind())
}

pub(crate) fn kind<T: std::fmt::Debug>(result: k8s_enc::Result<T>) -> ErrorKind {
    result.unwrap_err().kind()
}

/// For what a text must hold whatever its wording, such as a name. Wording belongs in [`assert_wording`].
#[track_caller]
pub(crate) fn assert_says(text: impl std::fmt::Display, words: &str) {
    assert!(text.to_string().contains(words), "{text}\ndoes not say\n{words}");
}

/// Asserts the kind of an error, and compares its message with its snapshot.
#[track_caller]
pub(crate) fn assert_error(error: impl std::borrow::Borrow<k8s_enc::Error>, kind: ErrorKind) {
    let error = error.borrow();
    assert_eq!(error.kind(), kind, "{error}");
    assert_wording(format_args!("{error:#}"));
}

pub(crate) fn path(relative: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

#[cfg(feature = "config")]
pub(crate) mod configs {
    use k8s_enc::config::{Config, KmsConfig, ProviderConfig, Registry, Rule};
    use k8s_enc::kms::Version;

    pub(crate) fn cbc(name: &str, fill: u8) -> ProviderConfig {
        ProviderConfig::AesCbc(vec![super::key(name, fill)])
    }

    pub(crate) fn gcm(name: &str, fill: u8) -> ProviderConfig {
        ProviderConfig::AesGcm(vec![super::key(name, fill)])
    }

    pub(crate) fn secretbox(name: &str, fill: u8) -> ProviderConfig {
        ProviderConfig::Secretbox(vec![super::key(name, fill)])
    }

    pub(crate) fn kms(version: Version, name: &str) -> ProviderConfig {
        ProviderConfig::Kms(KmsConfig::new(version, name, "unix:///unused"))
    }

    pub(crate) fn config(resource: &str, providers: impl IntoIterator<Item = ProviderConfig>) -> Config {
        Config::new([Rule::new([resource], providers)]).unwrap()
    }

    pub(crate) fn registry(resource: &str, providers: impl IntoIterator<Item = ProviderConfig>) -> Registry {
        Registry::new(config(resource, providers)).unwrap()
    }

    /// Before, during and after a rotation.
    pub(crate) fn old() -> Registry {
        registry("*.*", [cbc("old", 1)])
    }

    pub(crate) fn both() -> Registry {
        registry("*.*", [gcm("new", 2), cbc("old", 1)])
    }

    pub(crate) fn new() -> Registry {
        registry("*.*", [gcm("new", 2)])
    }

    /// Connects every KMS entry to `fake`.
    pub(crate) fn loader(fake: &k8s_enc::testing::FakeKms) -> k8s_enc::config::Loader {
        use k8s_enc::kms::Service;

        let fake = fake.clone();
        k8s_enc::config::Loader::new().connector(move |entry| {
            Ok(if entry.version == Version::V1 {
                Service::v1(fake.clone())
            } else {
                Service::v2(fake.clone())
            })
        })
    }
}

#[cfg(feature = "compression")]
pub(crate) mod frames {
    use k8s_enc::Chain;
    use k8s_enc::compression::{Compressed, Policy};

    pub(crate) const HEAD: &str =
        "apiVersion: apiserver.config.k8s.io/v1alpha1\nkind: StorageCompressionConfiguration\n";

    /// A compression config with these items.
    pub(crate) fn file(items: &str) -> String {
        format!("{HEAD}compressionResources: [{items}]\n")
    }

    /// What a server that compresses from 64 bytes on would encrypt.
    pub(crate) fn frame(plain: &[u8]) -> Vec<u8> {
        let layer = Compressed::new(Chain::identity(), "", Policy::deflate(64).unwrap());
        let frame = layer.transform_to_storage(plain, &super::cx()).now().unwrap();
        assert!(frame.starts_with(b"\0k8s"));
        frame
    }

    /// `frame` with another byte at `at`, and a right checksum.
    pub(crate) fn forged(mut frame: Vec<u8>, at: usize, byte: u8) -> Vec<u8> {
        frame[at] = byte;
        let checksum = crc32c::crc32c(&[&frame[..5], &frame[9..]].concat());
        frame[5..9].copy_from_slice(&checksum.to_le_bytes());
        frame
    }
}
