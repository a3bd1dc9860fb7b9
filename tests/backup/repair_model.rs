//! Repairs under wrong configs, with wrong backups, failing plugins and other writers. Each write is judged as it lands.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use k8s_enc::backup::{Backup, RepairOptions};
use k8s_enc::bytes::Bytes;
use k8s_enc::config::{Config, Loader, ProviderConfig};
use k8s_enc::kms::{Service, Status, V2Service, Version, Wrapped};
use k8s_enc::rotation::{MemoryStore, Page, Record, Risk, Scan, Store, StoreId, Swap};
use k8s_enc::testing::FakeKms;
use k8s_enc::{Context, Error, ErrorKind, Header, Result, Secret};
use serde_json::{Value, json};

use crate::files::Folder;
use crate::kine::Kine;
use crate::support::configs::{cbc, config, gcm, kms, loader, secretbox};

const NAMES: [&str; 7] = ["a", "b", "c", "cloud", "kek-1", "kek-2", "unused"];

/// With `is_wrong`, the local keys have other secrets under the same names.
fn provider(number: usize, is_wrong: bool) -> ProviderConfig {
    let secret = number as u8 + 10 * u8::from(is_wrong);
    [gcm("a", secret), cbc("b", secret), secretbox("c", secret), kms(Version::V2, "cloud")][number].clone()
}

fn some_config(random: &mut Rng) -> Config {
    let mut numbers = [0, 1, 2, 3];
    random.shuffle(&mut numbers);
    config(
        "secrets",
        numbers[..random.usize(1..=4)].iter().map(|&number| provider(number, random.u8(..6) == 0)),
    )
}

fn some_key(random: &mut Rng) -> String {
    format!("/registry/secrets/default/{}", random.u8(..10))
}

/// What is left when every layer that one of `configs` opens has been taken off, if that is an object.
fn open(configs: &[Config], key: &[u8], value: &[u8]) -> Option<Value> {
    configs.iter().find_map(|config| {
        let chain = loader(&FakeKms::new()).build(config.clone()).unwrap().chain("secrets");
        let plain = chain.transform_from_storage(value, &Context::new(key)).wait().ok()?.data;
        serde_json::from_slice(&plain).ok().or_else(|| open(configs, key, &plain))
    })
}

/// A cluster whose servers write with any key.
struct Cluster {
    store: MemoryStore,
    random: Mutex<Rng>,
    /// By the revision at which an object was created.
    uids: Mutex<BTreeMap<i64, String>>,
}

impl Cluster {
    fn new(seed: u64) -> Self {
        Self { store: MemoryStore::new(), random: Rng::with_seed(seed).into(), uids: Mutex::default() }
    }

    fn act(&self) {
        let random = &mut *self.random.lock().unwrap();
        let key = some_key(random);
        if random.u8(..8) == 0 {
            return drop(self.store.delete(&key));
        }
        self.store.put(key.clone(), "");
        let created = self.store.get(&key).unwrap().create_revision;
        let uid = self.uids.lock().unwrap().entry(created).or_insert(random.u64(..).to_string()).clone();
        let mut value = json!({"metadata": {"uid": uid}, "text": random.u64(..)}).to_string().into_bytes();
        for _ in 0..if random.u8(..10) == 0 { 2 } else { 1 } {
            let fake = FakeKms::new();
            fake.set_key_id(NAMES[random.usize(4..6)]);
            let writer =
                loader(&fake).build(config("secrets", [provider(random.usize(..4), false)])).unwrap();
            value = writer.chain("secrets").transform_to_storage(&value, &Context::new(&key)).wait().unwrap();
        }
        if random.u8(..8) == 0 {
            value.pop();
        }
        self.store.put(key, value);
    }

    fn back_up(&self) -> Backup {
        let kine = Kine::new();
        for Record { key, value, mod_revision, create_revision, .. } in self.store.records() {
            let row = (mod_revision, str::from_utf8(&key).unwrap(), create_revision, &value[..]);
            kine.connection.execute("INSERT INTO kine VALUES (?, ?, 0, 0, ?, 0, 0, ?, NULL)", row).unwrap();
        }
        Backup::open(kine.checkpointed()).unwrap()
    }
}

/// It refuses to unwrap some of the time, and once gives a wrong seed.
struct Failing {
    calls: Arc<Mutex<(u32, Rng)>>,
    refuses_in_100: u8,
    garbles_at: u32,
}

impl V2Service for Failing {
    async fn status(&self) -> Result<Status> {
        FakeKms::new().status().await
    }

    async fn encrypt(&self, seed: &Secret, uid: &str) -> Result<Wrapped> {
        V2Service::encrypt(&FakeKms::new(), seed, uid).await
    }

    async fn decrypt(&self, wrapped: &Wrapped, uid: &str) -> Result<Secret> {
        let (call, draw) = {
            let (count, random) = &mut *self.calls.lock().unwrap();
            *count += 1;
            (*count, random.u8(..100))
        };
        if draw < self.refuses_in_100 {
            return Err(Error::new(ErrorKind::Rejected, "InvalidArgument"));
        }
        if call == self.garbles_at {
            Secret::generate()
        } else {
            V2Service::decrypt(&FakeKms::new(), wrapped, uid).await
        }
    }
}

/// The cluster's store, which notes each change that a repair makes. The servers act between the calls.
struct Watched<'a>(&'a Cluster, Mutex<Vec<(Record, Option<Bytes>)>>);

impl Watched<'_> {
    async fn change(
        &self,
        old: &Record,
        new: Option<Bytes>,
        write: impl Future<Output = Result<Swap>>,
    ) -> Result<Swap> {
        self.let_others_write();
        let answer = write.await?;
        self.1.lock().unwrap().extend(matches!(answer, Swap::Done).then(|| (old.clone(), new)));
        Ok(answer)
    }

    fn let_others_write(&self) {
        if self.0.random.lock().unwrap().u8(..5) == 0 {
            self.0.act();
        }
    }
}

impl Store for Watched<'_> {
    async fn range(&self, prefix: &str, after: Option<&[u8]>, limit: usize) -> Result<Page> {
        self.let_others_write();
        self.0.store.range(prefix, after, limit).await
    }

    async fn swap(&self, old: &Record, value: Bytes) -> Result<Swap> {
        self.change(old, Some(value.clone()), self.0.store.swap(old, value)).await
    }

    async fn create_if_absent(&self, key: &[u8], value: Bytes) -> Result<Swap> {
        let absent = Record::new(Bytes::copy_from_slice(key), "", 0);
        self.change(&absent, Some(value.clone()), self.0.store.create_if_absent(key, value)).await
    }

    async fn delete_if_unchanged(&self, old: &Record) -> Result<Swap> {
        self.change(old, None, self.0.store.delete_if_unchanged(old)).await
    }

    async fn identify(&self) -> Result<StoreId> {
        Ok(StoreId::default())
    }

    async fn check_writable(&self, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

/// The names of the keys of each layer of a value.
fn key_names(key: &[u8], value: &[u8]) -> Vec<String> {
    let Ok(header) = Header::parse(value) else { return Vec::new() };
    let all = loader(&FakeKms::new()).build(config("secrets", (0..4).map(|number| provider(number, false))));
    let inner = all.unwrap().chain("secrets").transform_from_storage(value, &Context::new(key)).wait();
    let names = [header.name(), header.kms_key_id()].into_iter().flatten().map(String::from);
    names.chain(inner.map_or(Vec::new(), |inner| key_names(key, &inner.data))).collect()
}

#[test]
fn no_sound_value_changes_and_nothing_is_deleted_that_was_not_named() {
    let mut seen = BTreeMap::<&str, u32>::new();
    for seed in 0..400 {
        let (mut random, [cluster, other]) =
            (Rng::with_seed(seed), [1, 2].map(|i| Cluster::new(3 * seed + i)));
        [&cluster, &other].repeat(15).into_iter().for_each(Cluster::act);
        let is_foreign = random.u8(..4) == 0;
        let backup = if is_foreign { other.back_up() } else { cluster.back_up() };
        (0..random.u8(..10)).for_each(|_| cluster.act());

        let configs = [some_config(&mut random), some_config(&mut random)];
        let (refuses_in_100, garbles_at) = ([0, 0, 30, 90][random.usize(..4)], random.u32(..30));
        let calls = Arc::new(Mutex::new((0, random.fork())));
        let failing = Loader::new().connector(move |_| {
            Ok(Service::v2(Failing { calls: calls.clone(), refuses_in_100, garbles_at }))
        });
        let [now, then] = configs.clone().map(|config| failing.build(config).unwrap());
        let lost = Vec::from_iter(NAMES.into_iter().filter(|_| random.u8(..3) == 0));
        let (damaged, may_delete, allows_unrelated) =
            (some_key(&mut random), random.bool(), random.u8(..6) == 0);
        let folder = Folder::new();
        let options = RepairOptions::with_quarantine(folder.path("q")).backup(&backup, &then);
        let options = options.delete(may_delete).delete_damaged(&damaged).trust_config(random.bool());
        let options = lost.iter().copied().fold(options.missing("/registry/"), RepairOptions::lost_key);
        let watched = Watched(&cluster, Mutex::default());
        let scan = Scan::new(&watched).page_size(4).allow(allows_unrelated.then_some(Risk::UnrelatedBackup));
        _ = pollster::block_on(scan.repair(&now, options));

        let uids = cluster.uids.lock().unwrap().clone();
        for (Record { key, value, create_revision, .. }, new) in watched.1.lock().unwrap().iter() {
            let names = key_names(key, value);
            let is_key_named = lost.iter().any(|name| names.iter().any(|own| own == name));
            let new = new.as_ref().map(|new| open(&configs[..1], key, new).expect("the servers can read it"));
            // An operator who names what a plugin refuses has the last word.
            let is_given_up =
                (is_key_named || *key == damaged) && refuses_in_100 > 0 && names.contains(&"cloud".into());
            let uid = new.as_ref().map(|new| new["metadata"]["uid"].as_str().unwrap());
            let (what, is_right) = match (open(&configs, key, value), &new) {
                (Some(sound), _) if new.as_ref() == Some(&sound) || !is_given_up => {
                    ("sealed again", new == Some(sound))
                }
                (_, None) => ("deleted", *key == damaged || is_key_named && may_delete),
                _ if value.is_empty() => ("created", allows_unrelated || !is_foreign),
                _ => ("replaced", allows_unrelated || uid == uids.get(create_revision).map(String::as_str)),
            };
            assert!(is_right, "seed {seed}: {key:?} under {names:?} was wrongly {what}");
            *seen.entry(what).or_default() += 1;
        }
    }
    assert!(seen.len() == 4 && seen.values().all(|&count| count >= 20), "{seen:?}");
}
