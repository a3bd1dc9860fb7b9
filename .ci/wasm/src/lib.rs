//! Uses the library on wasm32-unknown-unknown, which has no clock, no threads and no random bytes of
//! its own. `host.mjs` runs it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use k8s_enc::kms::{Kms, Options, Service, Status, V1Service, V2Service, Wrapped};
use k8s_enc::{Chain, Context, Event, Key, Observer, Provider, Result, Secret, Transformer};

const OBJECT: &[u8] = br#"{"kind":"Secret"}"#;

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    fn fill_random(start: *mut u8, len: usize);
    fn print_error(start: *const u8, len: usize);
}

/// The function that getrandom calls when it is built with `--cfg getrandom_backend="custom"`.
#[unsafe(no_mangle)]
unsafe extern "Rust" fn __getrandom_v03_custom(start: *mut u8, len: usize) -> Result<(), getrandom::Error> {
    // SAFETY: getrandom passes `len` writable bytes, and the host writes all of them and no others.
    unsafe { fill_random(start, len) };
    Ok(())
}

/// Returns the number of providers that it used. Any failure is a panic, which traps.
#[unsafe(no_mangle)]
extern "C" fn run() -> usize {
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.to_string();
        // SAFETY: the host only reads these bytes, and only during the call.
        unsafe { print_error(message.as_ptr(), message.len()) };
    }));
    use_every_provider().unwrap()
}

fn use_every_provider() -> Result<usize> {
    let counter = Arc::new(EventCounter::default());
    let options = Options::new().observer(counter.clone());
    let service = LocalKms(Chain::new([Provider::aesgcm([new_key()?])?])?);
    let v1 = Kms::with_options("old", Service::v1(service.clone()), options.clone())?;
    let v2 = Kms::with_options("new", Service::v2(service), options)?;
    let providers = [
        Provider::identity(),
        Provider::aescbc([new_key()?])?,
        Provider::aesgcm([new_key()?])?,
        Provider::secretbox([new_key()?])?,
        Provider::kms(v1.clone()),
        Provider::kms(v2.clone()),
    ];

    let (cx, count) = (Context::new("/registry/secrets/default/db"), providers.len());
    for provider in providers {
        let chain = Chain::new([provider])?.observed("secrets", counter.clone());
        chain.refresh().wait()?;
        chain.check_health().wait()?;
        let stored = chain.transform_to_storage(OBJECT, &cx).wait()?;
        // The first read has to ask the KMS, and the second finds its key in the cache.
        v1.purge();
        v2.purge();
        for _ in 0..2 {
            assert_eq!(&*chain.transform_from_storage(&stored, &cx).wait()?.data, OBJECT);
        }
    }
    assert_eq!(counter.transforms.load(Ordering::Relaxed), 3 * count);
    assert_ne!(counter.kms_calls.load(Ordering::Relaxed), 0);
    Ok(count)
}

fn new_key() -> Result<Key> {
    Ok(Key::new("key1", Secret::generate()?))
}

#[derive(Default)]
struct EventCounter {
    transforms: AtomicUsize,
    kms_calls: AtomicUsize,
}

impl Observer for EventCounter {
    fn observe(&self, event: &Event<'_>) {
        match event {
            Event::Transformed { .. } => _ = self.transforms.fetch_add(1, Ordering::Relaxed),
            Event::KmsCalled { .. } => _ = self.kms_calls.fetch_add(1, Ordering::Relaxed),
            _ => {}
        }
    }
}

/// Wraps keys under a local one.
#[derive(Clone)]
struct LocalKms(Chain);

impl V1Service for LocalKms {
    async fn encrypt(&self, key: &Secret) -> Result<Vec<u8>> {
        self.0.transform_to_storage(key.expose(), &Context::new("kek-1")).await
    }

    async fn decrypt(&self, ciphertext: &[u8]) -> Result<Secret> {
        Ok(self.0.transform_from_storage(ciphertext, &Context::new("kek-1")).await?.data[..].into())
    }
}

impl V2Service for LocalKms {
    async fn status(&self) -> Result<Status> {
        Ok(Status::healthy("kek-1"))
    }

    async fn encrypt(&self, seed: &Secret, _uid: &str) -> Result<Wrapped> {
        Ok(Wrapped::new("kek-1", V1Service::encrypt(self, seed).await?))
    }

    async fn decrypt(&self, wrapped: &Wrapped, _uid: &str) -> Result<Secret> {
        V1Service::decrypt(self, &wrapped.ciphertext).await
    }
}
