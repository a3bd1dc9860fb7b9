//! What glibc's settings cost a long list.
//!
//! By default glibc gives a list's memory back to the kernel unless a block above it is still in use, and the next list
//! fetches it again page by page. Go keeps what it frees. Merely copying the values shows that cost with none of our work in it.

use std::env;
use std::process::Command;

use k8s_enc::bytes::Bytes;
use k8s_enc::config::Loader;
use k8s_enc::resource::KubernetesLayout;
use k8s_enc::{Context, Result};

use benches::sizes::secret_sizes;
use benches::turns::{cpu_time_once, fastest, has_flag, round};
use benches::{ETCD_KEY, chain, config, object, provider, registry, write};

/// A setting cannot be put back, so each turn is a process of its own, which gets one of these flags.
const SETTINGS: [&str; 3] = ["--memory-kept", "--memory-by-default", "--memory-given-back"];

pub(crate) fn compare() {
    let turn = |flag| -> [f64; 3] {
        serde_json::from_slice(&Command::new(env::current_exe().unwrap()).arg(flag).output().unwrap().stdout)
            .unwrap()
    };
    let times = fastest(10, || SETTINGS.map(turn).into());
    println!(
        "| 10,000 aesgcm Secrets | Memory kept, ms | By default, ms | Given back, ms |\n|---|--:|--:|--:|"
    );
    let jobs = ["Read from owned buffers", "Read from shared buffers", "Only copied and freed"];
    for (i, job) in jobs.into_iter().enumerate() {
        let [kept, by_default, given_back] = [0, 1, 2].map(|setting| times[setting][i] / 1e6);
        let cell = |time: f64| format!("{time:.1} ({:.2}×)", time / kept);
        println!("| {job} | {kept:.1} | {} | {} |", cell(by_default), cell(given_back));
    }
    println!();
}

/// Whether this process is one turn of [`compare`]. If so, it has printed its times.
pub(crate) fn take_turn() -> bool {
    let [is_kept, is_default, is_given_back] = SETTINGS.map(has_flag);
    if is_kept {
        keep_freed_memory();
    }
    let is_turn = is_kept || is_default || is_given_back;
    if is_turn {
        println!("{:?}", measure(if is_given_back { give_back_freed_memory } else { || () }));
    }
    is_turn
}

pub(crate) fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (setting, bytes) in [(libc::M_TRIM_THRESHOLD, i32::MAX), (libc::M_MMAP_THRESHOLD, 32 << 20)] {
        // SAFETY: no other thread has started.
        assert_eq!(unsafe { libc::mallopt(setting, bytes) }, 1);
    }
}

/// The worst that the default can do.
fn give_back_freed_memory() {
    // SAFETY: it touches only memory that is free.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// The mean of some turns counts, since one turn can leave its cost to the next.
fn measure(after_each: fn()) -> [f64; 3] {
    const TURNS: u32 = 5;

    let config = config(provider("aesgcm"));
    let (chain, by_key) =
        (chain(&config, Loader::new()), registry(&config, Loader::new()).by_key(KubernetesLayout::new()));
    let stored = Vec::from_iter(
        secret_sizes(10_000).into_iter().map(|size| Bytes::from(write(&chain, &object(size)))),
    );
    let copies = || Vec::from_iter(stored.iter().map(|value| value.to_vec()));
    let check = |results: Vec<Result<_>>| assert!(results.iter().all(Result::is_ok));
    let owned = || {
        let values = copies().into_iter().map(|value| (value, Context::new(ETCD_KEY)));
        cpu_time_once(|| check(by_key.transform_list_from_storage(values).wait()))
    };
    let shared = || {
        let values = stored.iter().map(|value| (value.clone(), Context::new(ETCD_KEY)));
        cpu_time_once(|| check(by_key.transform_list_from_storage(values).wait()))
    };
    let copied = || cpu_time_once(copies);
    let jobs: [&dyn Fn() -> f64; 3] = [&owned, &shared, &copied];
    let mean = |job: &dyn Fn() -> f64| {
        (0..TURNS).map(|_| job() + cpu_time_once(after_each)).sum::<f64>() / f64::from(TURNS)
    };
    jobs.map(|job| round(|| [mean(job)])[0])
}
