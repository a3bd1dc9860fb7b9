//! Allocations, wiping and forks, seen through an allocator of our own.
//!
//! It sees Rust's heap only: not the stack, and not what aws-lc allocates in C.

#[cfg(feature = "compression")]
mod compression;
mod lists;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};

use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use k8s_enc::kms::{Kms, Options, Service, Status, V1Service, V2Service, Wrapped};
use k8s_enc::testing::{FakeKms, Fault};
use k8s_enc::{Chain, Key, Provider, Result, Secret, Stored};
use testkit::support::{self, *};

const KEY: &[u8; 32] = b"a key that must not outlive use!";
const KEY_IN_BASE64: &str = "YSBrZXkgdGhhdCBtdXN0IG5vdCBvdXRsaXZlIHVzZSE=";

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    /// While this is `Some`, it counts freed blocks that still hold a secret.
    static LEAKS: Cell<Option<usize>> = const { Cell::new(None) };
    /// The starts of the random keys that a KMS has been given, newest first. It must not allocate.
    /// Their bits are inverted, so that the watcher leaves no copy of its own on the stack.
    static RANDOM_KEYS: RefCell<[Option<[u8; 12]>; 8]> = const { RefCell::new([None; 8]) };
}

struct Watcher;

// SAFETY: every call goes on to the system's allocator. Growing a block is a new one and a free.
unsafe impl GlobalAlloc for Watcher {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // Zeroed, so that a block does not inherit what an unwatched one left.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if let Some(leaks) = LEAKS.get() {
            let bytes = unsafe { std::slice::from_raw_parts(block, layout.size()) };
            let secrets = [&KEY[..12], &KEY_IN_BASE64.as_bytes()[..12], &OBJECT[20..32]];
            let random = RANDOM_KEYS.with_borrow(|keys| *keys);
            let is_secret = |window: &[u8]| {
                secrets.contains(&window)
                    || random.iter().flatten().any(|key| key.iter().zip(window).all(|(a, b)| !a == *b))
            };
            LEAKS.set(Some(leaks + usize::from(bytes.windows(12).any(is_secret))));
        }
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static WATCHER: Watcher = Watcher;

fn allocations<T>(work: impl FnOnce() -> T) -> usize {
    let before = ALLOCATIONS.get();
    drop(work());
    ALLOCATIONS.get() - before
}

fn leaks<T>(work: impl FnOnce() -> T) -> usize {
    LEAKS.set(Some(0));
    drop(std::hint::black_box(on_a_clean_stack(work)));
    LEAKS.take().unwrap()
}

/// A cipher's leftovers on the stack are not wiped, and the unused room in a later call's future can carry them to the heap.
#[inline(never)]
fn on_a_clean_stack<T>(work: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn clean() {
        std::hint::black_box(&mut [0_u8; 1 << 18]);
    }
    clean();
    work()
}

fn watch_for(key: &[u8]) {
    RANDOM_KEYS.with_borrow_mut(|keys| {
        keys.rotate_right(1);
        keys[0] = (key.len() >= 12).then(|| std::array::from_fn(|i| !key[i]));
    });
}

/// A KMS that shows the watcher each data key and seed that it is asked to wrap.
struct Telltale(FakeKms);

impl V1Service for Telltale {
    async fn encrypt(&self, key: &Secret) -> Result<Vec<u8>> {
        watch_for(key.expose());
        V1Service::encrypt(&self.0, key).await
    }

    async fn decrypt(&self, ciphertext: &[u8]) -> Result<Secret> {
        V1Service::decrypt(&self.0, ciphertext).await
    }
}

impl V2Service for Telltale {
    async fn status(&self) -> Result<Status> {
        self.0.status().await
    }

    async fn encrypt(&self, seed: &Secret, uid: &str) -> Result<Wrapped> {
        watch_for(seed.expose());
        V2Service::encrypt(&self.0, seed, uid).await
    }

    async fn decrypt(&self, wrapped: &Wrapped, uid: &str) -> Result<Secret> {
        V2Service::decrypt(&self.0, wrapped, uid).await
    }
}

/// Each has other keys behind its first, as a real chain has.
fn chains() -> Vec<Chain> {
    let keys = || vec![Key::new("key1", *KEY), key("key2", 2)];
    let providers = [
        Provider::aescbc(keys()),
        Provider::aesgcm(keys()),
        Provider::secretbox(keys()),
        Kms::new("k", Service::v2(FakeKms::new())).map(Provider::kms),
    ];
    providers.into_iter().map(|provider| chain([provider, Ok(Provider::identity())])).collect()
}

#[test]
fn an_owned_read_allocates_nothing_and_a_borrowed_read_or_a_write_once() {
    for chain in chains().into_iter().chain([Chain::identity()]) {
        for plain in [OBJECT.to_vec(), OBJECT.repeat(1000)] {
            let stored = write(&chain, &plain);
            let read =
                |input: Stored| allocations(|| chain.transform_from_storage(input, &cx()).now().unwrap());
            let owned = [
                stored.clone().into(),
                BytesMut::from(&stored[..]).into(),
                Bytes::copy_from_slice(&stored).into(),
            ];
            assert_eq!(owned.map(read), [0; 3], "{chain:?}");
            assert_eq!(read((&stored).into()), 1, "{chain:?}");
            assert_eq!(
                allocations(|| chain.transform_to_storage(&plain, &cx()).now().unwrap()),
                1,
                "{chain:?}"
            );
        }
    }
}

#[test]
fn the_watcher_sees_a_leak() {
    assert_eq!(
        [leaks(|| KEY.to_vec()), leaks(|| KEY_IN_BASE64.to_owned()), leaks(|| OBJECT.to_vec())],
        [1; 3]
    );
    let random = Secret::generate().unwrap();
    watch_for(random.expose());
    assert_eq!(leaks(|| random.expose().to_vec()), 1);
}

#[test]
fn keys_and_plaintext_are_wiped_after_success_and_failure() {
    let work = || {
        for chain in chains() {
            let stored = write(&chain, OBJECT);
            let open = |stored: Stored| chain.transform_from_storage(stored, &cx()).wait();
            open((&stored).into()).unwrap().clone().data.into_bytes();
            open(stored.clone().into()).unwrap();
            open(BytesMut::from(&stored[..]).into()).unwrap();
            for at in 1..stored.len() {
                let mut damaged = stored.clone();
                damaged[at] ^= 0x55;
                _ = open(damaged.into());
            }
        }
    };
    assert_eq!(leaks(work), 0);
}

#[test]
fn short_keys_are_wiped_too_whatever_room_their_cipher_has_to_spare() {
    for len in [16, 24] {
        let keys = || [key("long", 1), Key::new("a", &KEY[..len]), Key::new("b", &KEY[..len])];
        assert_eq!(leaks(|| (Provider::aescbc(keys()).unwrap(), Provider::aesgcm(keys()).unwrap())), 0);
    }
}

#[test]
fn kms_data_keys_and_seeds_are_wiped_however_they_end() {
    for service in [Service::v1 as fn(Telltale) -> Service, Service::v2] {
        let fake = FakeKms::new();
        let kms =
            || Kms::with_options("k", service(Telltale(fake.clone())), Options::new().cache_size(1)).unwrap();
        let cold = || chain([Ok(Provider::kms(kms()))]);
        let mut stored = Vec::new();
        for _ in 0..2 {
            assert_eq!(leaks(|| stored.push(write(&cold(), OBJECT))), 0, "a write");
        }
        assert_eq!(leaks(|| is_stale(&cold(), &stored[0]).unwrap()), 0, "a cold read");

        let evicted_then_purged = || {
            let kms = kms();
            let chain = chain([Ok(Provider::kms(kms.clone()))]);
            assert!(stored.iter().all(|stored| on_a_clean_stack(|| is_stale(&chain, stored)) == Ok(false)));
            kms.purge();
        };
        assert_eq!(leaks(evicted_then_purged), 0, "an eviction and a purge");

        fake.set_fault(Some(Fault::Hang));
        let abandoned = || cold().transform_to_storage(OBJECT, &cx()).now_or_never();
        assert_eq!(leaks(abandoned), 0, "an abandoned write");
    }
}

#[test]
fn plaintext_that_waits_for_a_kms_is_wiped() {
    let (seeded, fake) = (k8s_enc::testing::Seeded::new(1), FakeKms::new());
    for provider in [seeded.kms_v1("k", &fake), seeded.kms_v2("k", &fake)] {
        let chain = chain([provider]);
        assert_eq!(leaks(|| (chain.transform_to_storage(OBJECT, &cx()), write(&chain, OBJECT))), 0);
    }
}

#[cfg(feature = "config")]
#[test]
fn a_config_leaves_no_key_behind() {
    use k8s_enc::config::{Config, ProviderConfig, Registry};

    let config = configs::config("secrets", [ProviderConfig::AesCbc(vec![Key::new("a", *KEY); 9])]);
    let yaml = String::from_utf8(config.file().into()).unwrap();
    let quoted =
        |quote: &str| yaml.replace(KEY_IN_BASE64, &format!("{quote}{KEY_IN_BASE64}{quote}")).into_bytes();
    let utf16 = format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    for text in [
        quoted(""),
        quoted("'"),
        quoted("\""),
        yaml.replace('\n', "\r\n").into(),
        utf16,
        config.to_json().into_vec(),
    ] {
        std::fs::write(&file, text).unwrap();
        assert_eq!(
            leaks(|| Registry::load(&file)
                .map(|loaded| (loaded.chain("secrets"), loaded.config().to_json()))
                .unwrap()),
            0
        );
    }
    let refused = yaml.replace("name: a", "name: 1");
    assert_eq!(leaks(|| Config::parse(&refused).unwrap_err()), 0);
    #[cfg(feature = "rotation")]
    {
        use k8s_enc::rotation::Plan;
        assert_eq!(leaks(|| Plan::from_bytes(&Plan::new_key(&config, "b").unwrap().to_bytes()).unwrap()), 0);
    }
}

#[cfg(unix)]
#[test]
fn nonces_do_not_repeat_after_a_fork() {
    use std::io::{Read, Write};

    for chain in chains() {
        // The generator is warm, so the child inherits whatever state it has.
        write(&chain, OBJECT);
        let (mut reader, mut writer) = std::io::pipe().unwrap();
        // SAFETY: the child takes no lock but the allocator's, and leaves without unwinding.
        let child = unsafe { libc::fork() };
        let stored = write(&chain, OBJECT);
        if child == 0 {
            unsafe { libc::_exit(writer.write_all(&stored).is_err().into()) }
        }
        drop(writer);
        let mut childs = Vec::new();
        reader.read_to_end(&mut childs).unwrap();
        assert_eq!(unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) }, child);
        assert_eq!(is_stale(&chain, &childs), Ok(false));
        assert_ne!(childs, stored);
    }
}
