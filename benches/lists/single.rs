//! One value at a time.

use std::hint::black_box;

use k8s_enc::Context;
use k8s_enc::config::{Config, Loader, ProviderConfig, Rule};
use k8s_enc::resource::{KcpLayout, KubernetesLayout};

use crate::{Target, row, shown};
use benches::bare::Bare;
use benches::turns::{fastest, round, time};
use benches::{PROVIDERS, SIZES, chain, config, object, provider, read, write};

const ROUNDS: usize = 50;

/// Our read borrows its input, so it also allocates, wipes and frees.
pub(crate) fn reads_against_libraries() {
    let cells: Vec<_> = PROVIDERS.into_iter().flat_map(|name| SIZES.map(|size| (name, size))).collect();
    let time_cell = |&(name, size)| {
        let (chain, plain) = (chain(&config(provider(name)), Loader::new()), object(size));
        let (stored, mut bare) = (write(&chain, &plain), Bare::new(name, &plain));
        round(|| {
            [time(|| read(&chain, black_box(&stored))), time(|| bare.open()), time(|| bare.open_and_wipe())]
        })
    };
    for (&(name, size), [ours, bare, wiped]) in
        cells.iter().zip(fastest(ROUNDS, || cells.iter().map(time_cell).collect()))
    {
        let most = match size {
            256 => 1.25,
            1024 => 1.15,
            _ => 1.1,
        };
        let measure = format!("One {name} read of {size} B");
        let library = format!("Its library ({} with a new, wiped buffer)", shown(wiped));
        row(&measure, ours, (&library, bare), (ours / bare, "times as long"), Target::AtMost(most));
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
