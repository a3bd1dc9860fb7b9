//! Helpers that the test programs share.

mod wording;

use k8s_enc::{Chain, Context, ErrorKind, Key, Provider};

pub use self::wording::{message_of, wording};

pub const ETCD_KEY: &str = "/registry/secrets/default/db";
pub const OBJECT: &[u8] = b"k8s\0a plaintext that no error may show";

/// Protobuf that holds `text`, and parses to its end as a stored object does.
pub fn object(text: impl AsRef<[u8]>) -> Vec<u8> {
    let (text, len) = (text.as_ref(), text.as_ref().len());
    let varint = [len as u8 | 0x80, (len >> 7) as u8 | 0x80, (len >> 14) as u8 | 0x80, (len >> 21) as u8];
    [b"k8s\0\x1a", &varint[..], text].concat()
}

pub fn cx() -> Context<'static> {
    Context::new(ETCD_KEY)
}

pub fn key(name: &str, fill: u8) -> Key {
    Key::new(name, [fill; 32])
}

pub fn chain(providers: impl IntoIterator<Item = k8s_enc::Result<Provider>>) -> Chain {
    Chain::new(providers.into_iter().map(Result::unwrap)).unwrap()
}

pub fn write(chain: &Chain, plain: &[u8]) -> Vec<u8> {
    chain.transform_to_storage(plain, &cx()).wait().unwrap()
}

/// Whether `stored`, which must hold [`OBJECT`], is stale.
pub fn is_stale(chain: &Chain, stored: &[u8]) -> Result<bool, ErrorKind> {
    let opened = chain.transform_from_storage(stored, &cx()).wait().map_err(|error| error.kind())?;
    assert_eq!(*opened.data, *OBJECT);
    Ok(opened.stale)
}

pub fn try_write(chain: &Chain) -> Result<Vec<u8>, ErrorKind> {
    chain.transform_to_storage(OBJECT, &cx()).wait().map_err(|error| error.kind())
}

pub fn kind<T: std::fmt::Debug>(result: k8s_enc::Result<T>) -> ErrorKind {
    result.unwrap_err().kind()
}

/// For what a text must hold whatever its wording, such as a name. The [`wording`] belongs in a snapshot.
#[track_caller]
pub fn assert_says(text: impl std::fmt::Display, words: &str) {
    assert!(text.to_string().contains(words), "{text}\ndoes not say\n{words}");
}

/// A path from the root of the checkout.
pub fn path(relative: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(relative)
}

pub mod configs {
    use k8s_enc::config::{Config, KmsConfig, ProviderConfig, Registry, Rule};
    use k8s_enc::kms::Version;

    pub fn cbc(name: &str, fill: u8) -> ProviderConfig {
        ProviderConfig::AesCbc(vec![super::key(name, fill)])
    }

    pub fn gcm(name: &str, fill: u8) -> ProviderConfig {
        ProviderConfig::AesGcm(vec![super::key(name, fill)])
    }

    pub fn secretbox(name: &str, fill: u8) -> ProviderConfig {
        ProviderConfig::Secretbox(vec![super::key(name, fill)])
    }

    pub fn kms(version: Version, name: &str) -> ProviderConfig {
        ProviderConfig::Kms(KmsConfig::new(version, name, "unix:///unused"))
    }

    pub fn config(resource: &str, providers: impl IntoIterator<Item = ProviderConfig>) -> Config {
        Config::new([Rule::new([resource], providers)]).unwrap()
    }

    pub fn registry(resource: &str, providers: impl IntoIterator<Item = ProviderConfig>) -> Registry {
        Registry::new(config(resource, providers)).unwrap()
    }

    /// Before, during and after a rotation.
    pub fn old() -> Registry {
        registry("*.*", [cbc("old", 1)])
    }

    pub fn both() -> Registry {
        registry("*.*", [gcm("new", 2), cbc("old", 1)])
    }

    pub fn new() -> Registry {
        registry("*.*", [gcm("new", 2)])
    }

    /// Connects every KMS entry to `fake`.
    pub fn loader(fake: &k8s_enc::testing::FakeKms) -> k8s_enc::config::Loader {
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

pub mod frames {
    use k8s_enc::Chain;
    use k8s_enc::compression::{Compressed, Policy};

    pub const HEAD: &str =
        "apiVersion: apiserver.config.k8s.io/v1alpha1\nkind: StorageCompressionConfiguration\n";

    /// A compression config with these items.
    pub fn file(items: &str) -> String {
        format!("{HEAD}compressionResources: [{items}]\n")
    }

    /// What a server that compresses from 64 bytes on would encrypt.
    pub fn frame(plain: &[u8]) -> Vec<u8> {
        let layer = Compressed::new(Chain::identity(), "", Policy::deflate(64).unwrap());
        let frame = layer.transform_to_storage(plain, &super::cx()).now().unwrap();
        assert!(frame.starts_with(b"\0k8s"));
        frame
    }

    /// `frame` with another byte at `at`, and a right checksum.
    pub fn forged(mut frame: Vec<u8>, at: usize, byte: u8) -> Vec<u8> {
        frame[at] = byte;
        let checksum = crc32c::crc32c(&[&frame[..5], &frame[9..]].concat());
        frame[5..9].copy_from_slice(&checksum.to_le_bytes());
        frame
    }
}
