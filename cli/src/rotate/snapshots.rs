//! The two snapshots of a rotation, where the program takes them itself.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use k8s_enc::backup::{Backup, Format};
use k8s_enc::config::Config;
use k8s_enc::rotation::{Plan, Risk, Scan};
use k8s_enc::{Error, ErrorKind, Result};
use serde::Serialize;

use crate::cluster::Cluster;
use crate::common::output::{note, warn};
use crate::common::{loader, timestamp};

const KINE: &str = "back its database up yourself with --snapshot-cmd, such as 'sqlite3 state.db \".backup snapshot.db\"', or \
                    give --no-snapshot and do so before and after the run";

/// In the name of a snapshot that should be deleted, where an operator and a later run see it.
const PLAINTEXT: &str = "-before-PLAINTEXT-";

pub(super) struct Snapshots<'a> {
    cluster: &'a Cluster,
    folder: &'a Path,
    allowed: &'a [Risk],
    /// This run's, after any in plaintext that an earlier run has left.
    pub(super) taken: Vec<Snapshot>,
}

#[derive(Serialize)]
pub(super) struct Snapshot {
    path: String,
    /// Whether it is from before the rewrite.
    has_old_values: bool,
    /// Whether some of its live values are in plaintext, and the rotation encrypts them.
    has_plaintext: bool,
}

/// Before the rewrite, or after it.
#[derive(PartialEq)]
enum Moment {
    Before,
    After,
}

impl<'a> Snapshots<'a> {
    /// Fails now if the store could not be cleared later.
    pub(super) async fn new(cluster: &'a Cluster, folder: &'a Path, allowed: &'a [Risk]) -> Result<Self> {
        cluster.store.check_members().await.map_err(|error| match error.kind() {
            ErrorKind::InvalidInput => Error::new(error.kind(), format_args!("{error}; {KINE}")),
            _ => error,
        })?;
        let files = folder.read_dir().into_iter().flatten().flatten();
        let earlier = files.filter(|file| file.file_name().to_string_lossy().contains(PLAINTEXT));
        let taken = earlier.map(|file| Snapshot {
            path: file.path().display().to_string(),
            has_old_values: true,
            has_plaintext: true,
        });
        Ok(Self { cluster, folder, allowed, taken: taken.collect() })
    }

    pub(super) async fn take_before(&mut self, plan: &Plan) -> Result<()> {
        self.take(Moment::Before, plan.archive(), plan.target()).await
    }

    pub(super) async fn take_after(&mut self, target: &Config) -> Result<()> {
        note("compacting etcd, and defragmenting each member in turn");
        for name in self.cluster.store.clear_old_values().await? {
            warn(format_args!(
                "etcd does not defragment the learner {name:?}, whose file keeps the old values; promote it and run `etcdctl defrag`"
            ));
        }
        self.take(Moment::After, target, target).await
    }

    /// The file gets its name only once `config` has opened every value in it.
    async fn take(&mut self, moment: Moment, config: &Config, target: &Config) -> Result<()> {
        let failed = |error| {
            Error::new(
                ErrorKind::Incomplete,
                format_args!("cannot save a snapshot in {:?}: {error}", self.folder),
            )
        };
        DirBuilder::new().recursive(true).mode(0o700).create(self.folder).map_err(failed)?;
        let draft =
            tempfile::Builder::new().prefix(".k8s-enc-draft-").tempfile_in(self.folder).map_err(failed)?;
        let draft = self.cluster.store.save_snapshot(draft).await?;
        draft.as_file().sync_all().map_err(failed)?;

        let backup = Backup::open(draft.path())?;
        if backup.format() != Format::EtcdSnapshot {
            return Err(Error::new(ErrorKind::Incomplete, "etcd's snapshot ends before its hash"));
        }
        let scan = Scan::new(&backup).layout(self.cluster.layout.clone()).allow(self.allowed.to_vec());
        let (report, has_old_values) =
            (scan.verify(&loader().build(config.clone())?).await?, moment == Moment::Before);
        if has_old_values { report.check_opens() } else { report.proof_with_nothing_stale().map(drop) }?;
        let mut rows = scan.census().await?.rows.into_iter().filter(|row| !row.resource.starts_with('('));
        let has_plaintext =
            rows.any(|row| row.provider == "identity" && target.writes_encrypted(&row.resource));

        let kind = match (has_old_values, has_plaintext) {
            (true, true) => PLAINTEXT,
            (true, false) => "-before-",
            (false, _) => "-after-",
        };
        let path = self.folder.join(format!("{}{kind}revision-{}.db", timestamp(), backup.revision()));
        draft.persist_noclobber(&path).map_err(|refused| failed(refused.error))?;
        File::open(self.folder).and_then(|folder| folder.sync_all()).map_err(failed)?;
        self.taken.push(Snapshot { path: path.display().to_string(), has_old_values, has_plaintext });
        Ok(())
    }
}

impl Snapshot {
    pub(super) fn describe(&self) -> String {
        let holds = match (self.has_old_values, self.has_plaintext) {
            (true, true) => "holds the old values IN PLAINTEXT, so delete it once you no longer need it",
            (true, false) => "holds the old values, which the old keys open",
            (false, _) => "needs no old key, and has no history",
        };
        format!("The snapshot {:?} {holds}.", self.path)
    }
}
