//! What a run makes sure of before each file that it rolls out, beside that the file opens the store.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::definition::Plan;
use super::time::Time;
use crate::config::Registry;
use crate::config::change::transition::changes_writer;
use crate::error::{Error, Result, Verdict};
use crate::format::protobuf::{Reader, Value};
use crate::rotation::report::resources::{LEASES, StoredResources};
use crate::rotation::scan::timeouts::{wait, wait_until_healthy};
use crate::rotation::scan::{Cancel, Scan};
use crate::rotation::store::{Record, Store};
use crate::support::escape::quoted;
use crate::value::Context;

const IDENTITY_LABEL: &[u8] = b"apiserver.kubernetes.io/identity";
/// A server renews its leases every 10 s, and its key under `masterleases` expires after 15.
const WATCH: Duration = Duration::from_secs(20);
const WATCH_INTERVAL: Duration = Duration::from_secs(2);

/// Fails unless the store would take the rewrite's writes.
pub(super) async fn check_writable(store: &impl Store, plan: &Plan, stored: &StoredResources) -> Result<()> {
    let files = &plan.files;
    for (resource, key) in &stored.first_keys {
        if stored.with_stale_values.contains(resource)
            || changes_writer(&files.added, &files.promoted, resource)
        {
            store.check_writable(key).await.map_err(|error| {
                error
                    .context(format_args!("the store would not take a write to {}", quoted(resource)))
                    .with_hint("a user who may only read can have the values rewritten through the API")
            })?;
        }
    }
    Ok(())
}

/// Fails unless each KMS that `writer` writes with can wrap a key, and unwrap it for `reader`, which has
/// the same config and no cache yet. A health check shows neither.
pub(super) async fn check_kms(writer: &Registry, reader: &Registry, cancel: &Cancel) -> Result<()> {
    const PROBE: &[u8] = b"{}";
    wait_until_healthy(writer.kms_providers(), cancel).await?;
    for resource in writer.config().rules().iter().filter_map(|rule| rule.resources.first()) {
        let cx = Context::new("a trial before a rotation");
        let stored = wait(writer.chain(resource).transform_to_storage(PROBE, &cx), cancel).await?;
        let opened = wait(reader.chain(resource).transform_from_storage(stored, &cx), cancel).await?;
        if *opened.data != *PROBE {
            return Err(Error::incomplete("the new write key does not open what it has sealed"));
        }
    }
    Ok(())
}

/// Counts the API servers that are alive, by their leases in the store.
///
/// A server has an identity Lease, which is named after its host and stays for an hour after it dies. Most
/// also have a key under `masterleases`, which is named after their address.
#[derive(Default)]
pub(super) struct LiveServers {
    /// The Leases that have been watched, and were not renewed.
    dead: BTreeSet<(Bytes, i64)>,
}

/// Where the leases are, and how to read them.
pub(super) struct Leases<'a, S> {
    pub(super) scan: &'a Scan<'a, S>,
    pub(super) registry: &'a Registry,
    pub(super) stored: &'a StoredResources,
}

struct Lease {
    id: (Bytes, i64),
    /// Whether it would be gone if its server were.
    expires: bool,
    is_fresh: bool,
}

impl LiveServers {
    /// Fails if more servers are alive than `named`. Otherwise says whether any server has a lease at all.
    pub(super) async fn check(
        &mut self,
        source: &Leases<'_, impl Store>,
        named: usize,
        time: &impl Time,
    ) -> Result<bool> {
        let mut has_seen_any = false;
        for directory in &source.stored.lease_directories {
            let (start, first) = (time.now(), read_leases(source, directory).await?);
            has_seen_any |= !first.is_empty();
            if first.iter().filter(|lease| !self.dead.contains(&lease.id)).count() <= named {
                continue;
            }
            // The servers' clocks may differ from ours, so a lease that looks old is watched for a while.
            loop {
                let is_over = time.now().saturating_duration_since(start) >= WATCH;
                let leases = read_leases(source, directory).await?;
                let is_renewed = |lease: &Lease| !first.iter().any(|earlier| earlier.id == lease.id);
                let (alive, dead): (Vec<_>, Vec<_>) = leases
                    .into_iter()
                    .partition(|lease| lease.is_fresh || is_renewed(lease) || lease.expires && is_over);
                if alive.len() > named {
                    let keys: Vec<_> = alive.iter().map(|lease| quoted(&lease.id.0).to_string()).collect();
                    return Err(Error::incomplete(format_args!(
                        "{} API servers are alive, by the leases {}, and the run was told of {named}; name each \
                         server, or allow unnamed ones if they do not read this config",
                        alive.len(),
                        keys.join(", ")
                    ))
                    .with_verdict(Verdict::Unsafe));
                }
                if is_over {
                    self.dead.extend(dead.into_iter().map(|lease| lease.id));
                    break;
                }
                time.sleep(WATCH_INTERVAL, &source.scan.cancel).await?;
            }
        }
        Ok(has_seen_any)
    }
}

async fn read_leases(source: &Leases<'_, impl Store>, directory: &str) -> Result<Vec<Lease>> {
    let Leases { scan, registry, .. } = source;
    let (mut leases, expires) = (Vec::new(), directory.ends_with("/masterleases/"));
    let (mut pager, mut records) = (scan.pager(vec![directory.into()]), Vec::new());
    while let Some(page) = pager.next_page().await? {
        records.extend(page);
    }
    for Record { key, value, mod_revision, .. } in records {
        let mut is_fresh = false;
        if !expires {
            let opening = registry.chain(LEASES).transform_from_storage(value, &Context::new(&key));
            let object = wait(opening, &scan.cancel).await?.data;
            if memchr::memmem::find(&object, IDENTITY_LABEL).is_none() {
                continue;
            }
            is_fresh = age(&object).is_some_and(|age| age < WATCH);
        }
        leases.push(Lease { id: (key, mod_revision), expires, is_fresh });
    }
    Ok(leases)
}

/// How long ago a Lease in protobuf says that it was renewed.
fn age(lease: &[u8]) -> Option<Duration> {
    // The envelope's object, its `spec`, its `renewTime`, and that time's seconds.
    let time = Reader(lease.strip_prefix(b"k8s\0")?).enter(2)?.enter(2)?.enter(4)?;
    let Value::Varint(seconds) = time.find(1)? else { return None };
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))?.elapsed().ok()
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;
    use std::time::Instant;

    use super::*;
    use crate::config::{Config, ProviderConfig, Rule};
    use crate::rotation::store::MemoryStore;

    /// Calls a function with the seconds that have passed, after each sleep.
    struct Ticks<F>(Instant, Mutex<Duration>, F);

    impl<F: Fn(u64) + Sync> Time for Ticks<F> {
        fn now(&self) -> Instant {
            self.0 + *self.1.lock().unwrap()
        }

        async fn sleep(&self, duration: Duration, _: &Cancel) -> Result<()> {
            *self.1.lock().unwrap() += duration;
            self.2(self.1.lock().unwrap().as_secs());
            Ok(())
        }
    }

    /// Whether one server is all, and how many seconds it takes to tell, twice.
    fn count(store: &MemoryStore, meanwhile: impl Fn(u64) + Sync) -> (bool, u64) {
        let config = Config::new([Rule::new(["secrets"], [ProviderConfig::Identity])]).unwrap();
        let (scan, registry) = (Scan::new(store), Registry::new(config).unwrap());
        let proof = pollster::block_on(scan.verify(&registry)).unwrap().proof().unwrap();
        let (time, mut servers) =
            (Ticks(Instant::now(), Mutex::default(), meanwhile), LiveServers::default());
        let leases = Leases { scan: &scan, registry: &registry, stored: &proof.resources };
        let is_all = (0..2).all(|_| pollster::block_on(servers.check(&leases, 1, &time)).is_ok());
        (is_all, time.1.into_inner().unwrap().as_secs())
    }

    #[test]
    fn a_server_is_alive_if_it_renews_its_lease_or_keeps_its_master_lease() {
        let store = MemoryStore::new();
        let renew = |name| {
            let lease = r#"{"metadata":{"labels":{"apiserver.kubernetes.io/identity":"kube-apiserver"}}}"#;
            store.put(format!("/registry/leases/kube-system/{name}"), lease);
        };
        let hold = |address| store.put(format!("/registry/masterleases/{address}"), "k8s\0");
        store.put("/registry/leases/kube-system/kube-scheduler", "{}");
        renew("apiserver-a");
        hold("10.0.0.1");
        assert_eq!(count(&store, |_| {}), (true, 0));

        renew("apiserver-b");
        assert_eq!(count(&store, |_| renew("apiserver-a")), (true, 20));
        assert_eq!(
            count(&store, |seconds| renew(if seconds < 10 { "apiserver-a" } else { "apiserver-b" })),
            (false, 10)
        );

        store.delete("/registry/leases/kube-system/apiserver-b");
        hold("10.0.0.2");
        assert_eq!(count(&store, |_| {}), (false, 20));
        assert_eq!(count(&store, |_| _ = store.delete("/registry/masterleases/10.0.0.2")), (true, 20));
    }
}
