//! What a rewrite and a verification give, and the proof.

use super::checkpoint::Checkpoint;
use super::resources::StoredResources;
use super::sample::Sample;
use super::summary::Summary;
use crate::error::{Error, Result, Verdict};
use crate::rotation::store::{Scope, StoreId};

/// The result of [`Scan::rewrite`](crate::rotation::Scan::rewrite). It is no proof: only a fresh [`Scan::verify`](crate::rotation::Scan::verify) gives one.
#[derive(Clone, Debug)]
#[must_use = "a rewrite may have left values behind; call `check`"]
pub struct RewriteReport {
    pub(in crate::rotation) summary: Summary,
    pub(in crate::rotation) checkpoint: Option<Checkpoint>,
    pub(in crate::rotation) ending: Result<()>,
    /// Of the last page.
    pub(in crate::rotation) revision: i64,
    pub(in crate::rotation) store: StoreId,
    pub(in crate::rotation) sample: Sample,
}

impl RewriteReport {
    /// What this run did. Of the values before its checkpoint, a resumed run counts only those that
    /// [still needed writing](Summary::caught_up) or that failed.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Where to resume, if the run got anywhere.
    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        self.checkpoint.as_ref()
    }

    /// Whether the job is complete.
    ///
    /// # Errors
    ///
    /// [`Incomplete`](crate::ErrorKind::Incomplete) if it was cancelled, a value failed, no object was
    /// seen, a KMS key ID changed, the store is nearly full, a slip in a name or in the layout leaves objects in plaintext,
    /// or a dry run found work to do.
    pub fn check(&self) -> Result<()> {
        self.ending.clone()
    }
}

/// The result of [`Scan::verify`](crate::rotation::Scan::verify): a scan that ran to its end.
#[derive(Clone, Debug)]
#[must_use = "a finished scan may still have found unreadable values; ask for its `proof`"]
pub struct VerifyReport {
    pub(in crate::rotation) summary: Summary,
    pub(in crate::rotation) proof: Result<Proof>,
    /// Fails if plaintext is left that does not count as stale.
    pub(in crate::rotation) leftovers: Result<()>,
}

impl VerifyReport {
    /// What the scan found.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Whether every value in scope opens. Unlike a proof, it says nothing of what is stale, so a
    /// decrypt-only KMS is enough for it. Use it to test a backup, and never to retire a key.
    ///
    /// # Errors
    ///
    /// [`Incomplete`](crate::ErrorKind::Incomplete) if a value does not open, or if no object was seen.
    pub fn check_opens(&self) -> Result<()> {
        self.summary.check()
    }

    /// The proof that every value in scope opens.
    ///
    /// # Errors
    ///
    /// [`Incomplete`](crate::ErrorKind::Incomplete) if a value does not, if no object was seen, or
    /// if a KMS v2 provider is decrypt-only, so that its key ID is not known.
    pub fn proof(&self) -> Result<Proof> {
        self.proof.clone()
    }

    /// The proof, but only if no value is stale either. Ask for this one before a key goes, since a
    /// KMS opens a stale value with a key that the config does not show.
    ///
    /// # Errors
    ///
    /// As for [`proof`](Self::proof), or [`Incomplete`](crate::ErrorKind::Incomplete) if a value is stale, or if a slip in a name
    /// or in the layout leaves objects in plaintext.
    pub fn proof_with_nothing_stale(&self) -> Result<Proof> {
        let proof = self.proof()?;
        proof.check_nothing_stale().and(self.leftovers.clone()).map(|()| proof)
    }
}

/// Evidence that every value in a scope opened under one config. Only [`Scan::verify`](crate::rotation::Scan::verify) makes it.
///
/// It cannot be stored, because it ages. It speaks of the store that was scanned, and of each value
/// that has not changed since [`revision`](Self::revision). It does not cover backups, etcd's history,
/// or what a server writes later, which may be while the scan is still running. Nor does it cover the
/// unencrypted values among the [`unmapped`](Summary::unmapped) ones.
#[derive(Clone, Debug)]
pub struct Proof {
    pub(in crate::rotation) config_hash: String,
    pub(in crate::rotation) scope: Scope,
    pub(in crate::rotation) prefixes: Vec<String>,
    pub(in crate::rotation) revision: i64,
    pub(in crate::rotation) stale: u64,
    pub(in crate::rotation) store: StoreId,
    pub(in crate::rotation) sample: Sample,
    pub(in crate::rotation) resources: StoredResources,
}

impl Proof {
    /// The [hash](crate::config::Config::hash) of the config.
    pub fn config_hash(&self) -> &str {
        &self.config_hash
    }

    /// What was covered. A narrowed proof says nothing about the rest of the store.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The key prefixes that were read.
    pub fn prefixes(&self) -> &[String] {
        &self.prefixes
    }

    /// The store's revision when the scan began. Every value that has not changed since was opened.
    pub fn revision(&self) -> i64 {
        self.revision
    }

    /// How many values opened but were stale. **Retire a KMS's own old key only if this is 0.**
    pub fn stale(&self) -> u64 {
        self.stale
    }

    pub(in crate::rotation) fn check_nothing_stale(&self) -> Result<()> {
        let why = match self.stale {
            0 => return Ok(()),
            1 => "1 value is still stale, so it needs an old key or is not encrypted yet".into(),
            stale => {
                format!("{stale} values are still stale, so they need an old key or are not encrypted yet")
            }
        };
        Err(Error::incomplete(why).with_verdict(Verdict::Stale))
    }
}
