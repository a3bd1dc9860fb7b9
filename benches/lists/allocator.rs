//! What glibc's default settings cost a long list.
//!
//! By default glibc gives a list's memory back to the kernel, and the next list fetches it again page by page. Go
//! keeps what it frees. Merely copying the values shows that cost with none of our work in it.

use k8s_enc::bytes::Bytes;
use k8s_enc::config::Loader;
use k8s_enc::resource::KubernetesLayout;
use k8s_enc::{Context, Result};

use crate::common::sizes::secret_sizes;
use crate::common::turns::{cpu_time_once, fastest, round};
use crate::common::{ETCD_KEY, chain, config, object, provider, registry, write};

/// It must come first, since the settings cannot be put back.
pub(crate) fn compare_and_keep_freed_memory() {
    let by_default = measure();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (setting, bytes) in [(libc::M_TRIM_THRESHOLD, i32::MAX), (libc::M_MMAP_THRESHOLD, 32 << 20)] {
        // SAFETY: no other thread has started.
        assert_eq!(unsafe { libc::mallopt(setting, bytes) }, 1);
    }
    println!("| 10,000 aesgcm Secrets | By default, ms | Memory kept, ms | Ratio |\n|---|--:|--:|--:|");
    let jobs = ["Read from owned buffers", "Read from shared buffers", "Only copied and freed"];
    for ((job, by_default), kept) in jobs.into_iter().zip(by_default).zip(measure()) {
        println!("| {job} | {:.1} | {:.1} | {:.2} |", by_default / 1e6, kept / 1e6, by_default / kept);
    }
    println!();
}

/// The mean of some turns counts, since one turn can leave its cost to the next.
fn measure() -> [f64; 3] {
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
    jobs.map(|job| {
        fastest(3, || vec![round(|| [(0..TURNS).map(|_| job()).sum::<f64>() / f64::from(TURNS)])])[0][0]
    })
}
