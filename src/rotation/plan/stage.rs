//! The steps of a rotation.

use std::fmt;

/// What a [`Plan`](super::Plan) is waiting for. The stages come in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// Every server must load a config that can read the new key. Then call `rolled_out`.
    Add,
    /// Every server must load a config that writes with the new key. Then call `rolled_out`.
    Promote,
    /// Every stale value must be rewritten. Then call `rewritten`.
    Rewrite,
    /// The target config must be shown to open every value. Then call `verified`.
    Verify,
    /// A backup must be taken that does not need the old key. Then call `snapshot_taken`.
    Snapshot,
    /// The last chance to keep the old key. Call `retire` with a proof.
    Retire,
    /// Every server must load the target config. Then call `rolled_out`.
    Remove,
    /// Nothing is left but to archive the old key, for older backups.
    Done,
}

impl Stage {
    const ALL: [Self; 8] = [
        Self::Add,
        Self::Promote,
        Self::Rewrite,
        Self::Verify,
        Self::Snapshot,
        Self::Retire,
        Self::Remove,
        Self::Done,
    ];

    /// As it is stored.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Promote => "promote",
            Self::Rewrite => "rewrite",
            Self::Verify => "verify",
            Self::Snapshot => "snapshot",
            Self::Retire => "retire",
            Self::Remove => "remove",
            Self::Done => "done",
        }
    }

    /// What a run does at this stage, in words for the user.
    pub fn description(self) -> &'static str {
        match self {
            Self::Add => "giving the servers a config that can also read with the new key",
            Self::Promote => "giving the servers a config that writes with the new key",
            Self::Rewrite => "rewriting every stale value",
            Self::Verify => "checking that every value opens without the old keys",
            Self::Snapshot => "taking a snapshot",
            Self::Retire => "checking every value once more",
            Self::Remove => "giving the servers the config without the old keys",
            Self::Done => "nothing",
        }
    }

    pub(super) fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|stage| stage.name() == name)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
