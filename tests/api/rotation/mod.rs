//! Test names give the upstream report that each stands for, where there is one.

mod binding;
#[cfg(unix)]
mod claims;
#[cfg(unix)]
mod commands;
mod frames;
mod hosts;
mod layout;
mod model;
#[cfg(unix)]
mod operator;
mod outdated;
mod ownership;
mod plan;
mod pressure;
#[cfg(unix)]
mod recovery;
mod reports;
mod rewrite;
#[cfg(unix)]
mod rig;
mod verify;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use k8s_enc::config::{Config, Loader, Registry};
use k8s_enc::rotation::{
    ClusterState, MemoryStore, Operator, Page, Plan, Record, RewriteOptions, RewriteReport, Scan, Stage,
    Store, StoreId, Swap, Verdict,
};
use k8s_enc::{Context, Error, ErrorKind, Result};
use pollster::block_on;

use crate::support::configs::{both, cbc, gcm, new, old, registry};

fn etcd_key(i: usize) -> String {
    format!("/registry/secrets/ns{}/s{i:05}", i % 2)
}

fn object(key: &str) -> Vec<u8> {
    crate::support::object(key)
}

fn seal(registry: &Registry, key: &str, plain: &[u8]) -> Vec<u8> {
    registry.chain("secrets").transform_to_storage(plain, &Context::new(key)).wait().unwrap()
}

fn put(store: &MemoryStore, registry: &Registry, key: &str) {
    store.put(key.to_owned(), seal(registry, key, &object(key)));
}

fn filled(registry: &Registry, count: usize) -> MemoryStore {
    let store = MemoryStore::new();
    (0..count).for_each(|i| put(&store, registry, &etcd_key(i)));
    store
}

/// How many values still hold their own object under `registry`.
fn intact(store: &MemoryStore, registry: &Registry) -> usize {
    let is_intact = |record: &&Record| {
        let opened = registry
            .chain("secrets")
            .transform_from_storage(&record.value, &Context::new(&record.key))
            .wait();
        opened.is_ok_and(|opened| *opened.data == object(str::from_utf8(&record.key).unwrap()))
    };
    store.records().iter().filter(is_intact).count()
}

fn rewrite(scan: &Scan<'_, impl Store>, registry: &Registry) -> Result<RewriteReport> {
    block_on(scan.rewrite(registry, RewriteOptions::new()))
}

fn no_drain() -> RewriteOptions {
    RewriteOptions::new().drain(std::time::Duration::ZERO)
}

fn prove(scan: &Scan<'_, impl Store>, registry: &Registry) -> Result<k8s_enc::rotation::Proof> {
    block_on(scan.verify(registry))?.proof()
}

enum Call<'a> {
    /// A page that is about to be returned.
    Range(&'a mut Page),
    BeforeSwap(&'a Record),
    AfterSwap,
}

/// A store with a hook on each call, which may fail it or meddle.
struct Hooked<'a, F>(&'a MemoryStore, F);

fn hooked<F: Fn(Call<'_>) -> Result<()> + Send + Sync>(store: &MemoryStore, hook: F) -> Hooked<'_, F> {
    Hooked(store, hook)
}

impl<F: Fn(Call<'_>) -> Result<()> + Send + Sync> Store for Hooked<'_, F> {
    async fn range(&self, prefix: &str, after: Option<&[u8]>, limit: usize) -> Result<Page> {
        let mut page = self.0.range(prefix, after, limit).await?;
        self.1(Call::Range(&mut page)).map(|()| page)
    }

    async fn swap(&self, old: &Record, value: Bytes) -> Result<Swap> {
        self.1(Call::BeforeSwap(old))?;
        let swap = self.0.swap(old, value).await?;
        self.1(Call::AfterSwap).map(|()| swap)
    }

    async fn identify(&self) -> Result<StoreId> {
        Ok(StoreId::default())
    }

    async fn check_writable(&self, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

/// Fails the call with this number, counted from 0, and no other.
struct Fuse(usize, AtomicUsize);

impl Fuse {
    fn new(at: usize) -> Self {
        Self(at, AtomicUsize::new(0))
    }

    fn call(&self) -> Result<()> {
        if self.1.fetch_add(1, Relaxed) == self.0 {
            Err(Error::new(ErrorKind::Unavailable, "injected"))
        } else {
            Ok(())
        }
    }

    fn has_blown(&self) -> bool {
        self.1.load(Relaxed) > self.0
    }
}

/// The state that a plan saves, as JSON.
fn state_of(plan: &Plan) -> serde_json::Value {
    serde_json::from_slice(&plan.to_bytes()).unwrap()
}

/// Another store with the same keys, values and order of writes.
fn copy_of(store: &MemoryStore) -> MemoryStore {
    let (copy, mut records) = (MemoryStore::new(), store.records());
    records.sort_by_key(|record| record.mod_revision);
    records.into_iter().for_each(|record| copy.put(record.key, record.value));
    copy
}

/// One API server that loads a file the moment it is given it.
struct Server {
    loaded: Config,
    /// What it reports in place of its file's hash.
    reports: Option<String>,
    rolled_out: usize,
    /// The first state that was saved at each stage.
    saved: HashMap<Stage, Vec<u8>>,
}

impl Server {
    fn new(config: &Config) -> Self {
        Self { loaded: config.clone(), reports: None, rolled_out: 0, saved: HashMap::new() }
    }

    fn run(&mut self, plan: &mut Plan, store: &impl Store) -> Result<()> {
        block_on(plan.run(&Scan::new(store), &Loader::new(), no_drain(), self))
    }

    fn registry(&self) -> Registry {
        Registry::new(self.loaded.clone()).unwrap()
    }
}

impl Operator for Server {
    async fn save(&mut self, plan: &Plan) -> Result<()> {
        self.saved.entry(plan.stage()).or_insert_with(|| plan.to_bytes().into_vec());
        Ok(())
    }

    async fn roll_out(&mut self, config: &Config) -> Result<()> {
        (self.loaded, self.reports) = (config.clone(), None);
        self.rolled_out += 1;
        Ok(())
    }

    async fn look(&mut self) -> Result<ClusterState> {
        ClusterState::of_hashes([self.reports.clone().unwrap_or_else(|| self.loaded.hash().into())])
    }

    async fn snapshot(&mut self) -> Result<()> {
        Ok(())
    }
}
