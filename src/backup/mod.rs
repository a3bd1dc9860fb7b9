//! Backups, opened with no server: an etcd snapshot, a member's database, or kine's SQLite file.
//!
//! A [`Backup`] is a read-only [`Store`](crate::rotation::Store), so a
//! [`Scan`](crate::rotation::Scan) can take its census and verify it. A scan of a backup can also
//! [audit](crate::rotation::Scan::audit) what stays behind in the file,
//! [decrypt](crate::rotation::Scan::decrypt) one value, and
//! [re-encrypt](crate::rotation::Scan::reencrypt) everything into a new file. A scan of a live store can
//! [repair](crate::rotation::Scan::repair) it from a backup.
//!
//! ```no_run
//! use k8s_enc::backup::Backup;
//! use k8s_enc::config::Registry;
//! use k8s_enc::rotation::{RewriteOptions, Scan};
//!
//! # k8s_enc::Op::new(async {
//! let backup = Backup::open("snapshot.db")?;
//! let (scan, registry) = (Scan::new(&backup), Registry::load("enc.yaml")?);
//! for row in scan.audit().await?.history.rows {
//!     println!("{} earlier values of {:?} are under {:?}", row.values, row.resource, row.name);
//! }
//! scan.reencrypt(&registry, "clean.db", RewriteOptions::new()).await?;
//! # Ok(()) }).wait()?;
//! # Ok::<(), k8s_enc::Error>(())
//! ```
//!
//! Files are read and written on the calling thread, so in async code use a thread that may block.
//!
//! Opening etcd's file checks its hash, both meta pages, each page's layout, each branch against its children, the
//! free list, and that every revision since the last compaction is there. Opening kine's runs SQLite's
//! `integrity_check`, and checks the types in each row. What a running kine adds to its `-wal` later is not seen,
//! and fails a re-encryption. So does a table or a bucket that is not the store's own.
//!
//! A job holds up to about ten copies of the longest value. A re-encryption that is killed leaves a file whose name
//! starts with `.k8s-enc-draft-`.

// Each group imports only from the groups above it.

mod index;
mod input;

mod database;
mod sniff;
mod streams;

mod bundle;

mod archive;
mod bolt;

mod etcd;
#[cfg(feature = "backup-kine")]
mod kine;

mod open;

mod store;

mod carve;
mod copier;
mod scan;

mod audit;
mod reencrypt;
mod repair;

pub use self::audit::Audit;
pub use self::database::Format;
pub use self::repair::{Remedy, RepairOptions, RepairReport, Repaired, Tally, UnopenedKey};
pub use self::store::{Backup, KeyRevision};
