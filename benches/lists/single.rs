//! One value at a time.

use std::hint::black_box;

use k8s_enc::config::{CompressionConfig, Config, Loader, ProviderConfig, Rule};
use k8s_enc::resource::{KcpLayout, KubernetesLayout};
use k8s_enc::{Context, Transformer};

use crate::{Target, row};
use benches::bare::Bare;
use benches::turns::{fastest, round, time};
use benches::{ETCD_KEY, PROVIDERS, SIZES, chain, config, object, provider, read, registry, write};

const ROUNDS: usize = 50;

/// Our read borrows its input, so it allocates, wipes and frees. The library is given the same work.
pub(crate) fn reads_against_libraries() {
    let cells: Vec<_> = PROVIDERS.into_iter().flat_map(|name| SIZES.map(|size| (name, size))).collect();
    let time_cell = |&(name, size)| {
        let (chain, plain) = (chain(&config(provider(name)), Loader::new()), object(size));
        let (stored, mut bare) = (write(&chain, &plain), Bare::new(name, &plain));
        round(|| [time(|| read(&chain, black_box(&stored))), time(|| bare.open_and_wipe())])
    };
    for (&(name, size), [ours, wiped]) in
        cells.iter().zip(fastest(ROUNDS, || cells.iter().map(time_cell).collect()))
    {
        let (result, target) = match (name, size) {
            ("aescbc" | "aesgcm", ..=1024) => ((ours - wiped, "ns more"), Target::AtMost(30.0)),
            (_, ..=1024) => ((ours - wiped, "ns more"), Target::None),
            _ => ((ours / wiped, "times as long"), Target::AtMost(1.1)),
        };
        row(
            &format!("One {name} read of {size} B"),
            ours,
            ("Its library, with a wiped buffer", wiped),
            result,
            target,
        );
    }
}

/// The read of a short value that is not encrypted, by key and from a chain in hand.
pub(crate) fn look_ups() {
    let rule = Rule::new(
        ["secrets", "deployments.apps", "*.cert-manager.io"],
        [provider("aesgcm"), ProviderConfig::Identity],
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, Config::new([rule]).unwrap().file()).unwrap();
    let reloader = Loader::new().watch(file.path()).unwrap();
    let (registry, chain) = (reloader.current(), reloader.current().chain("secrets"));
    let (fixed, live) = (registry.by_key(KubernetesLayout::new()), reloader.by_key(KubernetesLayout::new()));
    let kcp = registry.by_key(KcpLayout::new());
    let cases = [
        ("a Secret", &fixed, "/registry/secrets/default/db-password"),
        ("a Secret, through a reloader", &live, "/registry/secrets/default/db-password"),
        ("a Pod", &fixed, "/registry/pods/kube-system/coredns-5d78c9869d-x2x7k"),
        ("a custom resource", &fixed, "/registry/cert-manager.io/certificates/default/web"),
        (
            "a custom resource, through a reloader",
            &live,
            "/registry/cert-manager.io/certificates/default/web",
        ),
        ("a Secret in kcp", &kcp, "/registry/core/secrets/root/default/db-password"),
    ];
    let times = fastest(ROUNDS, || {
        let times = cases.iter().map(|(_, by_key, key)| {
            let cx = || Context::new(black_box(key));
            let ours = || by_key.transform_from_storage(black_box(&b"{}"[..]), &cx()).now().unwrap();
            let in_hand = || chain.transform_from_storage(black_box(&b"{}"[..]), &cx()).now().unwrap();
            round(|| [time(ours), time(in_hand)])
        });
        times.collect()
    });
    for ((what, ..), [ours, in_hand]) in cases.iter().zip(times) {
        let measure = format!("A short read by key, of {what}");
        row(&measure, ours, ("A chain in hand", in_hand), (ours - in_hand, "ns more"), Target::AtMost(60.0));
    }
}

/// A Secret that gets no frame, though it is long enough that its policy has to be looked up.
pub(crate) fn compression_by_key() {
    let file = "apiVersion: apiserver.config.k8s.io/v1alpha1\nkind: StorageCompressionConfiguration\n\
                compressionResources: [{resources: ['*.*'], algorithm: Deflate, minSize: 64}]";
    let (compression, config) = (CompressionConfig::parse(file).unwrap(), config(provider("aesgcm")));
    let by_key = |loader| registry(&config, loader).by_key(KubernetesLayout::new());
    let (bare, loaded) = (by_key(Loader::new()), by_key(Loader::new().compression(compression.clone())));
    let wrapped = compression.wrap_by_key(bare.clone(), KubernetesLayout::new());
    let (sides, cx, plain): ([&dyn Transformer; 3], _, _) =
        ([&bare, &loaded, &wrapped], Context::new(ETCD_KEY), object(256));
    let stored = bare.transform_to_storage(&plain, &cx).now().unwrap();
    let times = fastest(ROUNDS, || {
        vec![
            round(|| sides.map(|side| time(|| side.transform_from_storage(&stored, &cx).now().unwrap()))),
            round(|| sides.map(|side| time(|| side.transform_to_storage(&plain, &cx).now().unwrap()))),
        ]
    });
    for (call, [bare, loaded, wrapped]) in ["read", "write"].into_iter().zip(times) {
        for (how, ours, target) in
            [("Loader::compression", loaded, Target::AtMost(15.0)), ("wrap_by_key", wrapped, Target::None)]
        {
            let measure = format!("A short {call} by key with no frame, under {how}");
            row(&measure, ours, ("No compression", bare), (ours - bare, "ns more"), target);
        }
    }
}
