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
