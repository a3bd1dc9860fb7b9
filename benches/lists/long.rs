//! Whole lists.

use std::hint::black_box;
use std::time::Duration;

use futures_util::FutureExt;
use k8s_enc::bytes::Bytes;
use k8s_enc::config::Loader;
use k8s_enc::kms::{Kms, Service, V1Service};
use k8s_enc::resource::KubernetesLayout;
use k8s_enc::{Chain, Context, Provider, Result, Secret, Transformer};
use serde_json::json;

use crate::{Target, row, shown};
use benches::bare::Bare;
use benches::sizes::secret_sizes;
use benches::turns::{cpu_time_once, fastest, has_flag, round, time, time_once};
use benches::{ETCD_KEY, PROVIDERS, chain, config, object, provider, registry, write};
use testkit::peer::Peer;

const KEY_PREFIX: &str = "/registry/secrets/default/secret-";
const KMS_DELAY: Duration = Duration::from_millis(5);

fn etcd_keys(count: usize) -> Vec<String> {
    (0..count).map(|i| format!("{KEY_PREFIX}{i:05}")).collect()
}

fn unwrapped<T>(results: Vec<Result<T>>) -> Vec<Result<T>> {
    assert!(results.iter().all(Result::is_ok));
    results
}

/// Both sides keep every result until the last is there.
pub(crate) fn writes() {
    let same = PROVIDERS.map(|name| (name, "1 KiB", vec![1024; 100]));
    let cases: Vec<_> = same.into_iter().chain([("aescbc", "200 B to 8 KiB", secret_sizes(100))]).collect();
    let time_case = |(name, _, sizes): &(&str, &str, Vec<usize>)| {
        let chain = chain(&config(provider(name)), Loader::new());
        let plain: Vec<_> = sizes.iter().map(|&size| object(size)).collect();
        let values = || plain.iter().map(|plain| (plain, Context::new(ETCD_KEY)));
        let list = || unwrapped(chain.transform_list_to_storage(values()).wait());
        round(|| [time(list), time(|| Vec::from_iter(plain.iter().map(|plain| write(&chain, plain))))])
    };
    for ((name, size, _), [list, singly]) in
        cases.iter().zip(fastest(40, || cases.iter().map(time_case).collect()))
    {
        let target = if (*name, *size) == ("aescbc", "1 KiB") { Target::AtLeast(3.0) } else { Target::None };
        let measure = format!("100 {name} writes of {size}, as a list");
        row(&measure, list, ("One by one", singly), (singly / list, "times as fast"), target);
    }
}

/// In CPU time. Ours and the bare library's include wiping and freeing the results, and Go's its garbage collection.
pub(crate) fn reads(go: &mut Peer) {
    let (keys, sizes) = (etcd_keys(10_000), secret_sizes(10_000));
    let plain: Vec<_> = sizes.iter().map(|&size| object(size)).collect();
    let contexts = || keys.iter().map(Context::new);
    let mut time_provider = |name| {
        let config = config(provider(name));
        let by_key = registry(&config, Loader::new()).by_key(KubernetesLayout::new());
        let sealed = by_key.transform_list_to_storage(plain.iter().zip(contexts())).wait();
        let stored: Vec<_> = sealed.into_iter().map(Result::unwrap).collect();
        let shared = Vec::from_iter(stored.iter().cloned().map(Bytes::from));
        let (bare, erased): (_, &dyn Transformer) = (Bare::new(name, &object(16)), black_box(&by_key));
        let bare_stored = bare.seal_list(&sizes, &keys);
        let bare_shared = Vec::from_iter(bare_stored.iter().cloned().map(Bytes::from));
        let [owned, through_dyn, bare_owned] = round(|| {
            let owned = || stored.clone().into_iter().zip(contexts());
            [
                time_on(owned(), |list| unwrapped(by_key.transform_list_from_storage(list).wait())),
                time_on(owned(), |list| unwrapped(erased.transform_list_from_storage(list).wait())),
                time_on(bare_stored.clone().into_iter(), |list| bare.open_list(list, &keys)),
            ]
        });
        let [shared, bare_shared] = round(|| {
            [
                time_on(shared.clone().into_iter().zip(contexts()), |list| {
                    unwrapped(by_key.transform_list_from_storage(list).wait())
                }),
                time_on(bare_shared.clone().into_iter().map(|value| value.to_vec()), |list| {
                    bare.open_list(list, &keys)
                }),
            ]
        });
        go.load(config.file(), true).unwrap();
        let request = json!({"op": "time-list", "resource": "secrets", "key": KEY_PREFIX, "sizes": sizes, "millis": 150});
        [
            owned,
            through_dyn,
            bare_owned,
            shared,
            bare_shared,
            go.ask(request, &[]).unwrap()["nanos"].as_f64().unwrap(),
        ]
    };
    for (name, times) in PROVIDERS.into_iter().zip(fastest(6, || PROVIDERS.map(&mut time_provider).into())) {
        let [owned, through_dyn, bare_owned, shared, bare_shared, theirs] = times;
        for (buffers, ours, bare) in [
            ("owned buffers", owned, bare_owned),
            ("owned buffers, through dyn", through_dyn, bare_owned),
            ("shared buffers", shared, bare_shared),
        ] {
            let measure = format!("10,000 {name} Secrets read by key, from {buffers}");
            let library =
                format!("Its library (Go takes {}, which is {:.1} times ours)", shown(theirs), theirs / ours);
            row(&measure, ours, (&library, bare), (ours / bare, "times as long"), Target::AtMost(1.15));
        }
    }
}

/// The CPU time of `read`, without that of making its list.
fn time_on<L, T>(list: L, read: impl FnOnce(L) -> T) -> f64 {
    cpu_time_once(|| read(list))
}

/// "Wraps" a key as itself, and takes [`KMS_DELAY`] to give it back.
struct SlowKms;

impl V1Service for SlowKms {
    async fn encrypt(&self, key: &Secret) -> Result<Vec<u8>> {
        Ok(key.expose().into())
    }

    async fn decrypt(&self, wrapped: &[u8]) -> Result<Secret> {
        tokio::time::sleep(KMS_DELAY).await;
        Ok(wrapped.into())
    }
}

pub(crate) fn cold_kms(go: &mut Peer) {
    let count = if has_flag("--quick") { 100 } else { 1000 };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let cold = || Chain::new([Provider::kms(Kms::new("kms", Service::v1(SlowKms)).unwrap())]).unwrap();
    let (sizes, writer) = (secret_sizes(count), cold());
    let stored: Vec<_> = sizes.iter().map(|&size| write(&writer, &object(size))).collect();
    let [ours, theirs] = fastest(3, || {
        let reader = cold();
        let list =
            reader.transform_list_from_storage(stored.iter().map(|stored| (stored, Context::new(ETCD_KEY))));
        let request =
            json!({"op": "time-cold", "key": KEY_PREFIX, "sizes": sizes, "millis": KMS_DELAY.as_millis()});
        vec![[
            time_once(|| unwrapped(runtime.block_on(list))),
            go.ask(request, &[]).unwrap()["nanos"].as_f64().unwrap(),
        ]]
    })[0];
    let measure = format!("{count} KMS v1 reads with an empty cache, at 5 ms a call");
    row(&measure, ours, ("Go", theirs), (theirs / ours, "times as fast"), Target::AtLeast(15.0));
}

/// How long other tasks wait while 200,000 values are read. Making the list counts as a turn.
pub(crate) fn turns() {
    let chain = chain(&config(provider("aesgcm")), Loader::new());
    let stored = write(&chain, &object(1024));
    let values = || std::iter::repeat_n((&stored, Context::new(ETCD_KEY)), 200_000);
    let [longest, whole] = fastest(5, || {
        let (mut list, mut results) = (None, None);
        let mut longest = cpu_time_once(|| list = Some(chain.transform_list_from_storage(values())));
        while results.is_none() {
            longest = longest.max(cpu_time_once(|| results = list.as_mut().unwrap().now_or_never()));
        }
        drop(results.map(unwrapped));
        let mut opened = Vec::new();
        let read = |(stored, cx)| chain.transform_from_storage(stored, &cx).now();
        vec![[longest, cpu_time_once(|| opened.extend(values().map(read)))]]
    })[0];
    let measure = "The longest turn in a list of 200,000 reads";
    row(measure, longest, ("A loop", whole), (whole / longest, "times as short"), Target::None);
}
