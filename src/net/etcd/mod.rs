//! A [`Store`](crate::rotation::Store) on etcd's v3 API, for etcd 3.4 to 3.7 and for kine.
//!
//! It reads with plain ranges, and writes with a transaction that compares one revision. A scan's cost
//! to the store grows in step with the number of keys, and writes stop short of etcd's quota. Like the
//! KMS client, it works under any executor.
//!
//! ```no_run
//! use k8s_enc::etcd::{EtcdStore, Options};
//! use k8s_enc::rotation::Scan;
//! use std::fs::read;
//!
//! # async fn census() -> Result<(), Box<dyn std::error::Error>> {
//! let options = Options::new().ca_certificate(read("ca.crt")?).client_certificate(read("a.crt")?, read("a.key")?);
//! let store = EtcdStore::new(["https://127.0.0.1:2379"], &options)?;
//! let census = Scan::new(&store).census().await?;
//! # Ok(()) }
//! ```
//!
//! A plan or a checkpoint belongs to the store on which it began. `EtcdStore` names a store by its cluster ID
//! together with each endpoint's address, and two stores are the same if they share a name. `localhost:2379` and
//! `http://127.0.0.1:2379/` are one address. Host names are not resolved, so keep at least one endpoint the same
//! throughout a rotation.
//!
//! A rewrite keeps up to 1,000 writes under way on etcd, which commits them together, and 64 on kine or if the
//! config has a KMS.

mod call;
mod cluster;
#[doc(hidden)]
pub(crate) mod endpoint;
mod maintenance;
mod member;
mod messages;
mod metrics;
mod options;
mod paging;
mod quota;
mod refusal;
mod store;
#[doc(hidden)]
pub(crate) mod tls;
#[doc(hidden)]
pub(crate) mod trust;

pub use self::options::Options;
pub use self::store::EtcdStore;
