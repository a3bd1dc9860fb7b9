//! Key rotation that looks at the stored bytes before it lets a key go.
//!
//! A [`Scan`] goes through a [`Store`] to take a [census](Scan::census), to
//! [rewrite](Scan::rewrite) stale values, or to [verify](Scan::verify) a config. Only a finished
//! verification yields a [`Proof`]. A [`Plan`] puts these in the safe order, and drops the old key
//! only for a proof. A [`FileOperator`] runs one on a cluster whose config is a file.
//!
//! The example `rotation` does a whole one in memory. A verification says whether a key can go:
//!
//! ```
//! use k8s_enc::config::{Config, ProviderConfig, Registry, Rule};
//! use k8s_enc::rotation::{MemoryStore, Plan, Scan, Verdict};
//! use k8s_enc::{Context, Key, Secret};
//!
//! # k8s_enc::Op::new(async {
//! let old = ProviderConfig::AesCbc(vec![Key::new("key1", Secret::generate()?)]);
//! let current = Config::new([Rule::new(["secrets"], [old])])?;
//! let (store, key) = (MemoryStore::new(), "/registry/secrets/default/db");
//! let chain = Registry::new(current.clone())?.chain("secrets");
//! store.put(key, chain.transform_to_storage(b"{\"kind\":\"Secret\"}", &Context::new(key)).await?);
//!
//! // The old key cannot go yet.
//! let target = Registry::new(Plan::new_key(&current, "key2")?.target().clone())?;
//! assert_eq!(Verdict::of(&Scan::new(&store).verify(&target).await?.proof()), Verdict::Unreadable);
//! # Ok(()) }).wait()?;
//! # Ok::<(), k8s_enc::Error>(())
//! ```
//!
//! # A plan of your own
//!
//! A `Plan` makes the files between two configs, and enforces the order of the stages. It needs an `Operator`,
//! which saves the plan, rolls a file out, asks the servers for their hashes, and takes the snapshot.
//! `FileOperator` is the one that `rotate run` uses. Write your own if your config is not a file, as the example
//! `rotation` does.
//!
//! ```no_run
//! # #[cfg(all(feature = "etcd", feature = "grpc"))] mod example {
//! use k8s_enc::config::{Config, Loader};
//! use k8s_enc::etcd::EtcdStore;
//! use k8s_enc::rotation::{Operator, Plan, RewriteOptions, Scan};
//!
//! async fn rotate(store: &EtcdStore, saved: Option<&[u8]>, operator: &mut impl Operator) -> k8s_enc::Result<()> {
//!     let mut plan = match saved {
//!         Some(state) => Plan::from_bytes(state)?,
//!         None => Plan::new_key(&Config::load("current.yaml")?, "key-2")?,
//!     };
//!     let loader = Loader::new().connector(k8s_enc::grpc::connect);
//!     plan.run(&Scan::new(store), &loader, RewriteOptions::new().rate_limit(500), operator).await
//! }
//! # }
//! ```
//!
//! `Plan::run` does all that `rotate run` does, as far as the operator lets it. If the operator's `look` gives only
//! the servers' hashes, the run drains, recovers from a server that has gone back, gives up on a server after 10
//! minutes, and scans again at the end. Let `look` tell of the live file too, make each server's state with
//! `ServerState::from_metrics` so that the run can check the store against it, and implement `archive`.
//! `Error::risk` says which check has stopped a job, and `Scan::allow` lets it go on. Before a rewrite or a repair
//! outside a plan, call `Scan::check_servers`.
//!
//! The plan is saved before each stage takes effect, so it resumes after a crash at any point. It cannot see a
//! change that someone makes in the instant between a look and a roll-out, or a file that a server had only between
//! two restarts. So let only one operator work on a cluster at a time.
//!
//! A plan keeps to the store that it began on, and refuses a proof that was made on a copy. It knows the store by
//! its addresses and by a sample of the values that the rewrite wrote.
//!
//! # A store of your own
//!
//! A rewrite has to see the stored bytes, so it cannot go through your shim. `ByKey` refuses to encrypt the
//! rewritten values a second time. Instead, implement `rotation::Store` on the database itself, and give that to a
//! `Scan` or a `Plan`, with the same layout as your `ByKey`. This one is for sqlx 0.8, with the tables `kv (key
//! BLOB PRIMARY KEY, value, revision)` and `counter (revision)`. CI builds and runs it.
//!
//! ```rust,ignore
//! use k8s_enc::bytes::Bytes;
//! use k8s_enc::rotation::{Page, Record, Store, StoreId, Swap};
//! use k8s_enc::{Error, ErrorKind, Result};
//!
//! struct Table(sqlx::SqlitePool);
//!
//! impl Store for Table {
//!     async fn range(&self, prefix: &str, after: Option<&[u8]>, limit: usize) -> Result<Page> {
//!         // One transaction, so that the revision is that of the rows.
//!         let mut read = self.0.begin().await.map_err(failed)?;
//!         let revision = sqlx::query_scalar("SELECT revision FROM counter").fetch_one(&mut *read).await.map_err(failed)?;
//!         // A prefix ends in `/`, and the next byte is `0`. LIKE would take `_` for a wildcard.
//!         let end = format!("{}0", &prefix[..prefix.len() - 1]);
//!         let rows = sqlx::query_as("SELECT * FROM kv WHERE key >= ? AND key > ? AND key < ? ORDER BY key LIMIT ?");
//!         let rows = rows.bind(prefix.as_bytes()).bind(after.unwrap_or_default()).bind(end.as_bytes());
//!         let rows = rows.bind(limit as i64 + 1).fetch_all(&mut *read).await.map_err(failed)?;
//!         let more = rows.len() > limit;
//!         Ok(Page::new(rows.into_iter().take(limit).map(record).collect(), more, revision))
//!     }
//!
//!     async fn swap(&self, old: &Record, value: Bytes) -> Result<Swap> {
//!         let mut write = self.0.begin().await.map_err(failed)?;
//!         sqlx::query("UPDATE counter SET revision = revision + 1").execute(&mut *write).await.map_err(failed)?;
//!         let sql = "UPDATE kv SET value = ?, revision = (SELECT revision FROM counter) WHERE key = ? AND revision = ?";
//!         let update = sqlx::query(sql).bind(&value[..]).bind(&old.key[..]).bind(old.mod_revision);
//!         if update.execute(&mut *write).await.map_err(failed)?.rows_affected() == 1 {
//!             // Tell your watchers here, as after any write.
//!             return write.commit().await.map(|()| Swap::Done).map_err(failed);
//!         }
//!         let current = sqlx::query_as("SELECT * FROM kv WHERE key = ?").bind(&old.key[..]);
//!         let current = current.fetch_optional(&mut *write).await.map_err(failed)?;
//!         Ok(current.map_or(Swap::Deleted, |row| Swap::Conflict(record(row))))
//!     }
//!
//!     // A copy of the database must give another name.
//!     async fn identify(&self) -> Result<StoreId> {
//!         Ok(StoreId::new([self.0.connect_options().get_filename().display().to_string()]))
//!     }
//!
//!     async fn check_writable(&self, _: &[u8]) -> Result<()> {
//!         Ok(())
//!     }
//! }
//!
//! fn record((key, value, revision): (Vec<u8>, Vec<u8>, i64)) -> Record {
//!     Record::new(key, value, revision)
//! }
//!
//! fn failed(error: sqlx::Error) -> Error {
//!     Error::new(ErrorKind::Unavailable, error)
//! }
//! ```
//!
//! A `Plan` also reads the prefixes under which API servers keep their leases and k3s its data, so `range` has to
//! answer for an empty prefix too. It waits 45 s for late writes. If one of your writes can take longer, give it a
//! longer `RewriteOptions::drain`. Each report implements `Display`, for your log.

// Each group imports only from the groups above it.

mod store;

pub(crate) mod report;

pub(crate) mod scan;

mod plan;

mod operator;

pub use self::operator::{FileOperator, SavedRun, Servers};
pub use self::plan::{ClusterState, Operator, Plan, ServerState, Stage};
pub use self::report::{
    Cause, Census, CensusRow, Checkpoint, Problem, Proof, RewriteReport, Summary, VerifyReport,
};
pub use self::scan::{Cancel, Progress, RewriteOptions, Scan};
#[cfg(feature = "etcd-no-provider")]
pub(crate) use self::store::USUAL_CONCURRENCY;
pub use self::store::{MemoryStore, Page, Record, Scope, Store, StoreId, Swap};
pub use crate::error::{Risk, Verdict};
