//! What an error says of the job that it has ended.

use std::fmt;
use std::sync::Arc;

use super::{Error, ErrorKind};

/// How a job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// The job is complete. If it opened the values, none is stale.
    Ok,
    /// Every value opens, and some still need an old key.
    Stale,
    /// Some value does not open under the config.
    Unreadable,
    /// The store or a KMS failed, which says nothing of the values.
    Unreachable,
    /// The servers have another config than the job was meant for.
    Outdated,
    /// Going on could lose values.
    Unsafe,
    /// The job was stopped, or has not shown what it needs to.
    Incomplete,
    /// An argument or a file is wrong.
    Invalid,
    /// Objects that the config seems meant to encrypt would stay in plaintext.
    Plaintext,
}

/// A finding for which a job stops, unless it is [allowed](crate::rotation::Scan::allow) to go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Risk {
    /// A server does not answer, or is not ready, before a rotation has begun.
    SilentServers,
    /// More API servers are alive than the job was told of, or were known when it began. The others could not read what it writes.
    UnnamedServers,
    /// The servers' Leases do not show that this is their store. It may be a copy, or another cluster's.
    UnconfirmedStore,
    /// A server keeps some resources in a second store, whose values would still need the old key.
    SecondStore,
    /// A server is known by the sum of a file, and nothing makes it load that file.
    FileSums,
    /// Nothing shows that a server reaches its own KMS plugin.
    UnconfirmedKms,
    /// k3s or RKE2 may manage the config, and would put its own back.
    ManagedConfig,
    /// A part of the store or of the backup that matters is not read.
    Unread,
    /// Objects would be left or written in plaintext.
    Plaintext,
    /// A name in the config or in the scope matches nothing, and is probably misspelt.
    UnmatchedNames,
    /// A value that has no authentication opens, and its protobuf or JSON does not parse.
    Malformed,
    /// A backup may be another cluster's, or its object is not an earlier state of the one in the store.
    UnrelatedBackup,
}

impl Error {
    /// What to [allow](crate::rotation::Scan::allow), if you know better than the job that stopped with this error.
    pub fn risk(&self) -> Option<Risk> {
        self.0.risk
    }

    pub(crate) fn with_risk(mut self, risk: Option<Risk>) -> Self {
        Arc::make_mut(&mut self.0).risk = risk;
        self
    }

    pub(crate) fn incomplete(why: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Incomplete, why)
    }

    /// Puts `cause` after the message.
    pub(crate) fn followed_by(mut self, cause: &str) -> Self {
        Arc::make_mut(&mut self.0).message.extend(["; ", cause]);
        self
    }

    pub(crate) fn with_verdict(mut self, verdict: Verdict) -> Self {
        Arc::make_mut(&mut self.0).verdict = Some(verdict);
        self
    }

    pub(crate) fn given_verdict(&self) -> Option<Verdict> {
        self.0.verdict
    }
}
