//! The library's operator, with the snapshots and the lists that the program adds to it.

use std::time::Duration;

use k8s_enc::config::Config;
use k8s_enc::rotation::{Cancel, ClusterState, FileOperator, Operator, Plan, Stage, Summary};
use k8s_enc::{Error, Result};

use super::snapshots::Snapshots;
use crate::cluster::Cluster;
use crate::cluster::api::ApiServer;

pub(super) struct Attended<'a> {
    pub(super) file: FileOperator,
    pub(super) snapshots: Option<Snapshots<'a>>,
    pub(super) cluster: &'a Cluster,
    /// Those whose lists are held against the store.
    pub(super) listing: &'a [ApiServer],
    /// As it was when the run began.
    pub(super) plan: Plan,
    /// Whether this rotation has been saved, by this run or an earlier one.
    pub(super) has_begun: bool,
}

impl Attended<'_> {
    /// After the rewrite this tells a second etcd that began as a copy of the first, too.
    pub(super) async fn check_lists(&self) -> Result<()> {
        let checked = self
            .cluster
            .check_lists(self.listing, |resource| self.plan.archive().has_key_for(resource))
            .await;
        checked.map_err(|error| {
            Error::new(error.kind(), format_args!("{error}; if you know better, add --allow-second-store"))
        })
    }

    /// A plan is first stored once the library's own checks have passed, and before anything is changed.
    async fn begin(&mut self, plan: &Plan) -> Result<()> {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.check_lists().await?;
            if let Some(snapshots) = self.snapshots.as_mut().filter(|_| plan.stage() != Stage::Done) {
                snapshots.take_before(plan).await?;
            }
        }
        Ok(())
    }
}

impl Operator for Attended<'_> {
    async fn archive(&mut self, plan: &Plan) -> Result<Option<String>> {
        self.begin(plan).await?;
        self.file.archive(plan).await
    }

    async fn save(&mut self, plan: &Plan) -> Result<()> {
        self.begin(plan).await?;
        self.file.save(plan).await
    }

    async fn snapshot(&mut self) -> Result<()> {
        self.check_lists().await?;
        match &mut self.snapshots {
            Some(snapshots) => snapshots.take_after(self.plan.target()).await,
            None => self.file.snapshot().await,
        }
    }

    async fn prepare(&mut self, plan: &Plan, cancel: &Cancel) -> Result<()> {
        self.file.prepare(plan, cancel).await
    }

    async fn roll_out(&mut self, config: &Config) -> Result<()> {
        self.file.roll_out(config).await
    }

    async fn look(&mut self) -> Result<ClusterState> {
        self.file.look().await
    }

    fn has_own_rewrite(&self) -> bool {
        self.file.has_own_rewrite()
    }

    async fn rewrite(&mut self) -> Result<()> {
        self.file.rewrite().await
    }

    fn note(&mut self, line: &str) {
        self.file.note(line);
    }

    fn waiting(&mut self, config: &Config, seen: &ClusterState, waited: Duration) -> Result<()> {
        self.file.waiting(config, seen, waited)
    }

    fn scanned(&mut self, summary: &Summary) {
        self.file.scanned(summary);
    }
}
