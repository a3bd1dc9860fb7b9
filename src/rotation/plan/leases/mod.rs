//! Which API servers live on a store, by their leases in it.
//!
//! A server has an identity Lease, which is named after its host and stays for an hour after it dies. Most also have a key
//! under `masterleases`, which is named after their address. A copy of the store has them too, and nothing renews them there.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;

use super::cluster::ClusterState;
use super::time::Time;
use crate::config::Registry;
use crate::error::{Result, Risk};
use crate::format::content::Content;
use crate::format::protobuf::{Reader, Value};
use crate::resource::layout::Location;
use crate::rotation::report::sample::digest;
use crate::rotation::scan::Scan;
use crate::rotation::scan::timeouts::wait;
use crate::rotation::store::{Record, Store};
use crate::support::escape::quoted;
use crate::support::hash::sha256;
use crate::value::Context;

const LEASES: &str = "leases.coordination.k8s.io";
const IDENTITY_LABEL: &[u8] = b"apiserver.kubernetes.io/identity";
/// A server renews its leases every 10 s, and its key under `masterleases` expires after 15.
const WATCH: Duration = Duration::from_secs(20);
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// What a job has seen of the leases.
#[derive(Default)]
pub(in crate::rotation) struct Leases {
    known: BTreeMap<Bytes, Lease>,
    /// The store's, when they were last read.
    revision: i64,
    /// By the hash of a Lease's name, a revision that its server must have passed at the next look.
    floors: BTreeMap<String, i64>,
}

struct Lease {
    /// Whether it would be gone if its server were.
    expires: bool,
    /// A digest that a rewrite leaves as it is.
    content: String,
    /// The revision at which the content was first read, and the same for the content before it.
    revisions: [i64; 2],
    read_at: Instant,
    unchanged_since: Instant,
    /// It is known to have been renewed at this time, or later.
    renewed_at: Option<Instant>,
}

impl Lease {
    fn is_renewed(&self) -> bool {
        self.renewed_at.is_some_and(|at| self.read_at.saturating_duration_since(at) < WATCH)
    }

    fn is_dead(&self) -> bool {
        !self.expires && self.read_at.saturating_duration_since(self.unchanged_since) >= WATCH
    }
}

impl Leases {
    /// Fails if more servers are alive than were `seen`, or, if the store `must_be_theirs`, unless they renew their Leases in it.
    /// The servers' clocks may differ from ours, so it watches for up to 20 s.
    pub(in crate::rotation) async fn check(
        &mut self,
        scan: &Scan<'_, impl Store>,
        registry: &Registry,
        seen: &ClusterState,
        must_be_theirs: bool,
        time: &impl Time,
    ) -> Result<()> {
        let (must_count, must_be_theirs) =
            (!scan.allows(Risk::UnnamedServers), must_be_theirs && !scan.allows(Risk::UnconfirmedStore));
        if !must_count && !must_be_theirs {
            return Ok(());
        }
        let (start, mut prefixes) = (time.now(), places(scan));
        loop {
            self.read(scan, registry, &prefixes, time).await?;
            let is_over = time.now().saturating_duration_since(start) >= WATCH;
            let unnamed = |is_alive: &dyn Fn(&Lease) -> bool| {
                self.find_unnamed(seen.servers.len(), is_alive).filter(|_| must_count)
            };
            scan.refuse(
                Risk::UnnamedServers,
                unnamed(&|lease| lease.is_renewed() || lease.expires && is_over),
            )?;
            let may_have_unnamed = unnamed(&|lease| !lease.is_dead()).is_some();
            let doubt = self.find_doubt(seen).filter(|_| must_be_theirs);
            if is_over || self.known.is_empty() || !may_have_unnamed && doubt.is_none() {
                let floor = |(key, lease): (&Bytes, &Lease)| (name_hash(key), lease.revisions[1]);
                self.floors = self.known.iter().filter(|_| must_be_theirs).map(floor).collect();
                return scan.refuse(Risk::UnconfirmedStore, doubt.map(not_theirs));
            }
            prefixes = self.known.keys().map(directory).collect();
            time.sleep(WATCH_INTERVAL, &scan.cancel).await?;
        }
    }

    /// Call it with the first look after a check. Two clusters have Leases of one name if their hosts have one name, but
    /// a server's cache follows the revisions of its own store only.
    pub(in crate::rotation) fn check_followed(
        &mut self,
        scan: &Scan<'_, impl Store>,
        seen: &ClusterState,
    ) -> Result<()> {
        let floors = std::mem::take(&mut self.floors);
        let lags = |lease: &String, revision| floors.get(lease).is_some_and(|&floor| revision < floor);
        let laggard = seen.find(|signs| {
            signs.lease.as_ref().zip(signs.revision).is_some_and(|(lease, revision)| lags(lease, revision))
        });
        let fact = laggard.map(|number| {
            not_theirs(format!(
                "server {number} has not seen the revision at which its Lease was renewed here"
            ))
        });
        scan.refuse(Risk::UnconfirmedStore, fact)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    fn find_unnamed(&self, named: usize, is_alive: &dyn Fn(&Lease) -> bool) -> Option<String> {
        let alive =
            Vec::from_iter(self.known.iter().filter(|(_, lease)| is_alive(lease)).map(|(key, _)| key));
        let keys = alive.chunk_by(|a, b| directory(a) == directory(b)).find(|keys| keys.len() > named)?;
        let list = Vec::from_iter(keys.iter().map(|key| quoted(key).to_string())).join(", ");
        Some(format!(
            "more API servers are alive than the {named} that the job was told of, by the leases {list}; name each \
             server, so that it can be asked for its config"
        ))
    }

    /// Why the store is not yet known to be that of the servers.
    fn find_doubt(&self, seen: &ClusterState) -> Option<String> {
        let identities = || self.known.iter().filter(|(_, lease)| !lease.expires);
        for (number, server) in (1..).zip(&seen.servers) {
            let Some(hash) = &server.signs.lease else { continue };
            let Some((key, lease)) = identities().find(|(key, _)| name_hash(key) == *hash) else {
                return Some(format!("it has no Lease of server {number}"));
            };
            if !lease.is_renewed() {
                return Some(format!("server {number} does not renew its Lease {} here", quoted(key)));
            }
            if server.signs.revision > Some(self.revision) {
                return Some(format!("server {number} has seen a later revision than it has"));
            }
        }
        // A shim has no Lease, but the API server in front of it has.
        let is_abandoned = seen.servers.iter().any(|server| server.hash.is_some())
            && !identities().any(|(_, lease)| lease.is_renewed());
        identities()
            .next()
            .filter(|_| is_abandoned)
            .map(|(key, _)| format!("no API server renews its Lease here, such as {}", quoted(key)))
    }

    async fn read(
        &mut self,
        scan: &Scan<'_, impl Store>,
        registry: &Registry,
        prefixes: &BTreeSet<String>,
        time: &impl Time,
    ) -> Result<()> {
        let is_lease = |Record { key, .. }: &Record| match scan.layout.locate(key) {
            Location::Object(object) => object.resource == LEASES && object.namespace == Some("kube-system"),
            Location::Internal => is_master_lease(key),
            Location::Unmapped => false,
        };
        let mut earlier = std::mem::take(&mut self.known);
        for prefix in prefixes {
            let read_at = time.now();
            let (records, revision) = scan.read_all(prefix, is_lease).await?;
            self.revision = self.revision.max(revision);
            for record in records {
                let Some((content, is_fresh)) = open(scan, registry, &record).await else { continue };
                let Record { key, mod_revision, .. } = record;
                let (expires, revisions) = (is_master_lease(&key), [mod_revision; 2]);
                let new = Lease {
                    expires,
                    content,
                    revisions,
                    read_at,
                    unchanged_since: read_at,
                    renewed_at: None,
                };
                let lease = match earlier.remove(&key) {
                    None => new,
                    Some(old) if old.content == new.content => Lease { read_at, ..old },
                    Some(old) => Lease {
                        revisions: [mod_revision, old.revisions[0]],
                        renewed_at: Some(if is_fresh { read_at } else { old.read_at }),
                        ..new
                    },
                };
                self.known.insert(key, lease);
            }
        }
        Ok(())
    }
}

/// The prefixes under which leases may be, whether or not the scan covers them.
fn places(scan: &Scan<'_, impl Store>) -> BTreeSet<String> {
    let Some(home) = scan.layout.home_of(LEASES) else { return scan.layout.prefixes().into_iter().collect() };
    let masters = home.strip_suffix("leases/").map(|root| format!("{root}masterleases/"));
    masters.into_iter().chain([home]).collect()
}

/// The digest of a server's lease, and whether it says that it has just been renewed. `None` for any other Lease.
async fn open(
    scan: &Scan<'_, impl Store>,
    registry: &Registry,
    Record { key, value, .. }: &Record,
) -> Option<(String, bool)> {
    if is_master_lease(key) {
        return Some((digest(value), false));
    }
    let opened = wait(registry.chain(LEASES).transform_from_storage(value, &Context::new(key)), &scan.cancel)
        .await
        .ok();
    let has = |bytes, part| memchr::memmem::find(bytes, part).is_some();
    match opened.as_ref().and_then(|opened| Content::of(&opened.data).ok()) {
        Some(lease) if has(lease.bytes(), IDENTITY_LABEL) => {
            Some((digest(lease.bytes()), age(lease.bytes()).is_some_and(|age| age < WATCH)))
        }
        Some(_) => None,
        // A server that writes with a key that we lack is alive all the same.
        None => has(key, b"apiserver-").then(|| (digest(value), false)),
    }
}

/// How long ago a Lease in protobuf says that it was renewed.
fn age(lease: &[u8]) -> Option<Duration> {
    // The envelope's object, its `spec`, its `renewTime`, and that time's seconds.
    let time = Reader(lease.strip_prefix(b"k8s\0")?).enter(2)?.enter(2)?.enter(4)?;
    let Value::Varint(seconds) = time.find(1)? else { return None };
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))?.elapsed().ok()
}

fn not_theirs(why: String) -> String {
    format!("this store may be a copy, or another cluster's: {why}")
}

fn is_master_lease(key: &Bytes) -> bool {
    directory(key).ends_with("/masterleases/")
}

fn directory(key: &Bytes) -> String {
    let key = String::from_utf8_lossy(key);
    key[..key.rfind('/').map_or(0, |slash| slash + 1)].into()
}

/// As a server's metrics have it.
fn name_hash(key: &[u8]) -> String {
    sha256(key.rsplit(|&byte| byte == b'/').next().unwrap_or_default())
}
