//! Key rotation that looks at the stored bytes before it lets a key go.
//!
//! A [`Scan`] goes through a [`Store`] to take a [census](Scan::census), to
//! [rewrite](Scan::rewrite) stale values, or to [verify](Scan::verify) a config. Only a finished
//! verification yields a [`Proof`]. A [`Plan`] puts these in the safe order, and drops the old key
//! only for a proof. A [`FileOperator`] runs one on a cluster whose config is a file.
//!
//! ```
//! use k8s_enc::config::{Config, ProviderConfig, Registry, Rule};
//! use k8s_enc::rotation::{MemoryStore, Plan, RewriteOptions, Scan, Stage};
//! use k8s_enc::{Context, Key, Secret};
//!
//! # k8s_enc::Op::new(async {
//! let old = ProviderConfig::AesCbc(vec![Key::new("key1", Secret::generate()?)]);
//! let current = Config::new([Rule::new(["secrets"], [old])])?;
//! let (store, key) = (MemoryStore::new(), "/registry/secrets/default/db");
//! let chain = Registry::new(current.clone())?.chain("secrets");
//! store.put(key, chain.transform_to_storage(b"{\"kind\":\"Secret\"}", &Context::new(key)).await?);
//!
//! let mut plan = Plan::new_key(&current, "key2")?;
//! let (scan, target) = (Scan::new(&store), Registry::new(plan.target().clone())?);
//! assert!(scan.verify(&target).await?.proof().is_err());
//!
//! // Save the plan, roll `plan.config()` out, and pass the hash that each server reports. Twice.
//! plan.rolled_out([plan.config().hash().to_owned()])?;
//! plan.rolled_out([plan.config().hash().to_owned()])?;
//!
//! let registry = Registry::new(plan.config().clone())?;
//! plan.rewritten(&scan.rewrite(&registry, RewriteOptions::new()).await?)?;
//! plan.verified(&scan.verify(&target).await?.proof()?)?;
//! plan.snapshot_taken()?;
//! plan.retire(&scan.verify(&target).await?.proof()?)?;
//! assert_eq!((plan.stage(), plan.config().hash()), (Stage::Remove, target.config().hash()));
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
pub use self::plan::{
    Hazard, HazardKind, Operator, Plan, ServerState, Sighting, Stage, compare, hazards_to_json,
};
pub use self::report::{
    Cause, Census, CensusRow, Checkpoint, Problem, Proof, RewriteReport, Summary, VerifyReport, error_to_json,
};
pub use self::scan::{Cancel, Progress, RewriteOptions, Scan};
#[cfg(feature = "etcd-no-provider")]
pub(crate) use self::store::USUAL_CONCURRENCY;
pub use self::store::{MemoryStore, Page, Record, Scope, Store, StoreId, Swap};
