//! A folder with a live config, and a copy of it in place of an API server.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use k8s_enc::rotation::{FileOperator, Servers};

use super::*;

pub(super) struct Rig {
    dir: tempfile::TempDir,
    pub(super) store: MemoryStore,
}

impl Rig {
    pub(super) fn new() -> Self {
        let rig = Self { dir: tempfile::tempdir().unwrap(), store: filled(&old(), 5) };
        for name in ["live", "loaded"] {
            fs::write(rig.path(name), old().config().file()).unwrap();
        }
        rig
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(super) fn command(&self, command: &str) -> String {
        format!("cd '{}' && {command}", self.dir.path().display())
    }

    /// Its server never reloads.
    pub(super) fn stuck_operator(&self, snapshot: &str) -> Result<FileOperator> {
        let servers = Servers::new([self.command("sha256sum loaded")])?;
        let operator =
            FileOperator::new(self.path("live"), self.path("state"), servers, self.command(snapshot))?;
        Ok(operator.timeout(Duration::ZERO))
    }

    /// A command that another test is starting holds every open file for a moment, our last lock too.
    pub(super) fn patiently(new: impl Fn() -> Result<FileOperator>) -> FileOperator {
        (0..1000)
            .find_map(|_| new().inspect_err(|_| std::thread::sleep(Duration::from_millis(5))).ok())
            .unwrap()
    }

    pub(super) fn operator(&self, snapshot: &str) -> FileOperator {
        let operator = Self::patiently(|| self.stuck_operator(snapshot));
        operator.roll_out_command(self.command("cp live loaded")).timeout(Duration::from_secs(60))
    }

    pub(super) fn run(&self, plan: &mut Plan, operator: &mut FileOperator) -> Result<()> {
        block_on(plan.run(&Scan::new(&self.store), &Loader::new(), RewriteOptions::new(), operator))
    }

    pub(super) fn intact_under(&self, path: &Path) -> usize {
        intact(&self.store, &Registry::load(path).unwrap())
    }

    /// Begins the rotation to `key2`, or goes on with it.
    pub(super) fn rotate(&self, mut operator: FileOperator) -> Result<()> {
        self.run(&mut operator.plan_new_key("key2")?, &mut operator)
    }

    pub(super) fn saved(&self) -> Plan {
        Plan::from_bytes(&fs::read(self.path("state")).unwrap()).unwrap()
    }

    pub(super) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(super) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    #[track_caller]
    pub(super) fn assert_done(&self) {
        let plan = self.saved();
        assert_eq!((plan.stage(), self.intact_under(&self.path("loaded"))), (Stage::Done, 5));
        assert!(self.read("live") == plan.target().file() && self.read("loaded") == plan.target().file());
    }
}
