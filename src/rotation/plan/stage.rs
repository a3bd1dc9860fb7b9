//! The steps of a rotation.

use std::fmt;

/// What a [`Plan`](super::Plan) is waiting for. The stages come in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// Every server must load a config that can read the new key.
    Add,
    /// Every server must load a config that writes with the new key.
    Promote,
    /// Every stale value must be rewritten.
    Rewrite,
    /// The target config must be shown to open every value.
    Verify,
    /// A backup must be taken that does not need the old key.
    Snapshot,
    /// The target config must be shown once more to open every value, since a snapshot takes time.
    Retire,
    /// Every server must load the target config.
    Remove,
    /// Nothing is left but to archive the old key, for older backups.
    Done,
}

impl Stage {
    /// Every stage, in order.
    pub const ALL: &[Self] = &[
        Self::Add,
        Self::Promote,
        Self::Rewrite,
        Self::Verify,
        Self::Snapshot,
        Self::Retire,
        Self::Remove,
        Self::Done,
    ];

    /// Whether this is one of the three stages that give the servers a config.
    pub fn rolls_out(self) -> bool {
        matches!(self, Self::Add | Self::Promote | Self::Remove)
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
}

/// Its name in lower case, as it is stored.
impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
