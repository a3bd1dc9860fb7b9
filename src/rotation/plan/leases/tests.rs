use std::sync::Mutex;

use super::*;
use crate::config::{Config, ProviderConfig, Rule};
use crate::format::protobuf::{put_bytes, put_varint};
use crate::resource::KcpLayout;
use crate::rotation::plan::ServerState;
use crate::rotation::scan::Cancel;
use crate::rotation::store::MemoryStore;

const HOME: &str = "/registry/leases/kube-system";

/// A store, and a job that watches it in simulated time.
struct Watch {
    store: MemoryStore,
    leases: Mutex<Leases>,
    start: Instant,
    seconds: Mutex<u64>,
    /// The keys that are renewed every 10 s.
    renewed: Mutex<Vec<String>>,
    /// The servers' clocks agree with ours.
    tells_the_time: bool,
}

impl Time for Watch {
    fn now(&self) -> Instant {
        self.start + Duration::from_secs(*self.seconds.lock().unwrap())
    }

    async fn sleep(&self, duration: Duration, _: &Cancel) -> Result<()> {
        self.pass(duration.as_secs());
        Ok(())
    }
}

impl Watch {
    fn new(alive: &[&str], dead: &[&str]) -> Self {
        let key = |name: &&str| if name.starts_with('/') { (*name).into() } else { format!("{HOME}/{name}") };
        let renewed = Mutex::new(alive.iter().map(key).collect());
        let watch = Self {
            store: MemoryStore::new(),
            leases: Mutex::default(),
            start: Instant::now(),
            seconds: 0.into(),
            renewed,
            tells_the_time: false,
        };
        alive.iter().chain(dead).for_each(|name| watch.renew(&key(name)));
        watch
    }

    fn renew(&self, key: &str) {
        let within = |number, inner: &[u8]| {
            let mut outer = Vec::new();
            put_bytes(&mut outer, number, inner);
            outer
        };
        let (mut time, now) = (Vec::new(), SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs());
        put_varint(&mut time, 1, if self.tells_the_time { now } else { now - 3600 });
        put_varint(&mut time, 2, *self.seconds.lock().unwrap());
        let label = if key.contains("scheduler") { b"" } else { IDENTITY_LABEL };
        let start: &[u8] = if key.contains("sealed") { b"k8s:enc:aescbc:v1:theirs:" } else { b"k8s\0" };
        self.store.put(
            key.to_owned(),
            [start, &within(2, &[within(1, label), within(2, &within(4, &time))].concat())].concat(),
        );
    }

    fn pass(&self, seconds: u64) {
        for _ in 0..seconds {
            *self.seconds.lock().unwrap() += 1;
            if self.seconds.lock().unwrap().is_multiple_of(10) {
                self.renewed.lock().unwrap().iter().for_each(|key| self.renew(key));
            }
        }
    }

    /// What is refused, and after how many seconds.
    fn check(&self, servers: &[ServerState]) -> (Option<Risk>, u64) {
        self.check_with(&Scan::new(&self.store), servers)
    }

    fn check_with(&self, scan: &Scan<'_, MemoryStore>, servers: &[ServerState]) -> (Option<Risk>, u64) {
        let registry =
            Registry::new(Config::new([Rule::new(["secrets"], [ProviderConfig::Identity])]).unwrap())
                .unwrap();
        let (start, seen) = (self.now(), ClusterState::new(servers.into()));
        let ending =
            pollster::block_on(self.leases.lock().unwrap().check(scan, &registry, &seen, true, self));
        let says_why = |error: &crate::error::Error| {
            ["may be a copy", "are alive"].iter().any(|words| error.to_string().contains(words))
        };
        assert!(ending.as_ref().err().is_none_or(says_why));
        (ending.err().map(|error| error.risk().unwrap()), (self.now() - start).as_secs())
    }
}

fn shim() -> ServerState {
    ServerState::new(&"a".repeat(64)).unwrap()
}

fn server(lease: &str, revision: i64) -> ServerState {
    let mut server = shim();
    (server.signs.lease, server.signs.revision) = (Some(sha256(lease.as_bytes())), Some(revision));
    server
}

#[test]
fn a_server_is_alive_if_it_renews_its_lease_or_keeps_its_master_lease() {
    let (first, second, unnamed) =
        ("/registry/masterleases/10.0.0.1", "/registry/masterleases/10.0.0.2", Some(Risk::UnnamedServers));
    let others = [
        "kube-scheduler",
        "sealed-kubelet",
        "/registry/leases/kube-node-lease/a",
        "/registry/leases/nowhere",
    ];
    assert_eq!(Watch::new(&[&["a", first], &others[..]].concat(), &[]).check(&[shim()]), (None, 10));
    assert_eq!(Watch::new(&["a", "b"], &[]).check(&[shim()]), (unnamed, 10));
    assert_eq!(Watch::new(&["apiserver-sealed"], &[]).check(&[]), (unnamed, 10));
    assert_eq!(Watch::new(&[first], &[]).check(&[]), (unnamed, 10));
    assert_eq!(Watch::new(&[], &[first, second]).check(&[shim()]), (unnamed, 20));
    assert_eq!(Watch::new(&others, &[]).check(&[]), (None, 0));
    assert_eq!(Watch::new(&[], &["a"]).check(&[]), (None, 20));
}

#[test]
fn the_store_is_the_servers_only_if_they_renew_their_leases_in_it() {
    let (unconfirmed, silent) = (Some(Risk::UnconfirmedStore), ServerState::new("").unwrap());
    assert_eq!(Watch::new(&["a"], &[]).check(&[server("a", 2)]), (None, 10));
    assert_eq!(Watch::new(&["a"], &[]).check(&[server("a", 9)]), (unconfirmed, 20));
    assert_eq!(Watch::new(&["b"], &["a"]).check(&[server("a", 1)]), (unconfirmed, 20));
    assert_eq!(Watch::new(&["b"], &[]).check(&[server("a", 1)]), (unconfirmed, 20));
    assert_eq!(Watch::new(&[], &[]).check(&[server("a", 0)]), (unconfirmed, 0));
    assert_eq!(Watch::new(&[], &["a"]).check(&[shim()]), (unconfirmed, 20));
    assert_eq!(Watch::new(&[], &["a"]).check(&[silent]), (None, 0));
    assert_eq!(Watch::new(&[], &[]).check(&[shim()]), (None, 0));
}

#[test]
fn each_risk_is_allowed_by_itself() {
    use Risk::{UnconfirmedStore, UnnamedServers};

    let check = |allowed: &[Risk]| {
        let watch = Watch::new(&["b", "c"], &["a"]);
        watch.check_with(&Scan::new(&watch.store).allow(allowed.iter().copied()), &[server("a", 1)])
    };
    assert_eq!(check(&[UnnamedServers]), (Some(UnconfirmedStore), 20));
    assert_eq!(check(&[UnconfirmedStore]), (Some(UnnamedServers), 10));
    assert_eq!(check(&[UnconfirmedStore, UnnamedServers]), (None, 0));
}

#[test]
fn leases_are_looked_for_where_the_layout_has_them() {
    assert_eq!(
        Vec::from_iter(places(&Scan::new(&MemoryStore::new()))),
        ["/registry/leases/", "/registry/masterleases/"]
    );
    let watch = Watch::new(&["/registry/coordination.k8s.io/leases/system:admin/kube-system/a"], &[]);
    assert_eq!(
        watch.check_with(&Scan::new(&watch.store).layout(KcpLayout::new()), &[server("a", 1)]),
        (None, 10)
    );
}

#[test]
fn a_later_check_waits_only_for_what_it_does_not_know() {
    let named = [server("a", 1)];
    for (tells_the_time, wait) in [(true, 0), (false, 10)] {
        let watch = Watch { tells_the_time, ..Watch::new(&["a"], &["dead"]) };
        assert!(watch.leases.lock().unwrap().is_empty());
        assert_eq!([watch.check(&named), watch.check(&named)], [(None, 20), (None, 0)]);
        assert!(!watch.leases.lock().unwrap().is_empty());
        watch.pass(60);
        assert_eq!(watch.check(&named), (None, wait));
        watch.renewed.lock().unwrap().clear();
        watch.pass(21);
        assert_eq!(watch.check(&named), (Some(Risk::UnconfirmedStore), 20));
    }
}

#[test]
fn a_server_must_have_followed_the_store_up_to_the_renewal_before_the_last() {
    for (revision, risk) in [(0, Some(Risk::UnconfirmedStore)), (1, None), (2, None)] {
        let (watch, seen) = (Watch::new(&["a"], &[]), ClusterState::new(vec![server("a", revision)]));
        assert_eq!(watch.check(&seen.servers), (None, 10));
        let followed = watch.leases.lock().unwrap().check_followed(&Scan::new(&watch.store), &seen);
        assert_eq!(followed.err().and_then(|error| error.risk()), risk);
    }
}
