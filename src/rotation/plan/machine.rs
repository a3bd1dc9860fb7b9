//! The order of a rotation, enforced.

use super::compare::{HazardKind, compare};
use super::merge::{Writer, merge};
use super::stage::Stage;
use crate::config::{Config, ProviderConfig, Rule};
use crate::error::{Error, Result};
use crate::rotation::scan::checkpoint::Checkpoint;
use crate::rotation::scan::rewrite::RewriteReport;
use crate::rotation::scan::summary::incomplete;
use crate::rotation::scan::verify::Proof;
use crate::secret::{Key, Secret};

/// A rotation from one config to another, as [stages](Stage) that cannot be skipped.
///
/// [`run`](Self::run) drives it. To drive it yourself, do what the stage asks and call the method
/// that it names. **Store [`to_bytes`](Self::to_bytes) after each change and before you act on it**,
/// the first time too: until then the new key exists only in this process.
///
/// Each method that moves the plan on changes nothing if it fails. It fails with
/// [`InvalidInput`](crate::ErrorKind::InvalidInput) at the wrong stage, and with
/// [`Incomplete`](crate::ErrorKind::Incomplete) if the evidence is not enough.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(super) stage: Stage,
    pub(super) added: Config,
    pub(super) promoted: Config,
    pub(super) target: Config,
    pub(super) checkpoint: Option<Checkpoint>,
    /// The store's revision late in the rewrite. A proof from before that is too old.
    pub(super) rewritten_at: i64,
}

#[allow(clippy::missing_errors_doc)]
impl Plan {
    /// A plan to go from `current` to `target`: a new key, a new provider, or encryption on or off.
    ///
    /// `current` must be what the servers have: a key that it lacks is dropped at the first stage.
    /// [`run`](Self::run) verifies that stage's config before it rolls it out, and so should you.
    /// For servers that have no file yet, `current` is any config with only identity.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if `target` puts a new secret or endpoint
    /// under an old name, and [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if no valid file
    /// can hold the providers of both.
    pub fn new(current: &Config, target: &Config) -> Result<Self> {
        let is_ambiguous = |kind| matches!(kind, HazardKind::ReplacedSecret | HazardKind::MovedKms);
        if let Some(hazard) = compare(current, target)?.into_iter().find(|hazard| is_ambiguous(hazard.kind()))
        {
            return Err(Error::invalid_input(format_args!("{hazard}; give it a new name")));
        }
        Ok(Self {
            stage: Stage::Add,
            added: merge(current, target, Writer::Current)?,
            promoted: merge(current, target, Writer::Target)?,
            target: target.clone(),
            checkpoint: None,
            rewritten_at: 0,
        })
    }

    /// A plan in which each rule that writes with a local key gets a fresh one called `name`, for the
    /// same cipher, and loses all its other local keys. Its identity and KMS providers stay.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if there is no such rule or `name` is in use.
    pub fn new_key(current: &Config, name: &str) -> Result<Self> {
        let mut rules = current.rules().to_vec();
        for Rule { providers, .. } in &mut rules {
            if let Some((algorithm, _)) = providers.first().and_then(ProviderConfig::local) {
                providers.retain(|provider| provider.local().is_none());
                providers.insert(
                    0,
                    ProviderConfig::with_keys(algorithm, vec![Key::new(name, Secret::generate()?)]),
                );
            }
        }
        if rules == current.rules() {
            return Err(Error::invalid_input("no rule writes with aescbc, aesgcm or secretbox"));
        }
        Self::new(current, &Config::new(rules)?)
    }

    /// What the plan is waiting for.
    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// The config that every server should have at this stage. Roll out its [`file`](Config::file).
    pub fn config(&self) -> &Config {
        match self.stage {
            Stage::Add => &self.added,
            Stage::Remove | Stage::Done => &self.target,
            _ => &self.promoted,
        }
    }

    /// The config to verify. Do not roll it out before [`config`](Self::config) gives it.
    pub fn target(&self) -> &Config {
        &self.target
    }

    /// The last config that reads with the old keys. Archive it with the backups that need them.
    pub fn archive(&self) -> &Config {
        &self.promoted
    }

    /// Where the rewrite can resume.
    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        self.checkpoint.as_ref()
    }

    /// Keeps a rewrite's progress in the plan's state.
    pub fn set_checkpoint(&mut self, checkpoint: Checkpoint) -> Result<()> {
        self.expect(&[Stage::Rewrite])?;
        self.expect_config("checkpoint", &checkpoint.0.job.config_hash, &self.promoted)?;
        self.checkpoint = Some(checkpoint);
        Ok(())
    }

    /// Moves on if every server has [`config`](Self::config). Pass one hash for **each** server.
    ///
    /// A hash is 64 hex digits, with or without `sha256:`, or empty for a server that does not answer.
    pub fn rolled_out(&mut self, hashes: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        self.expect(&[Stage::Add, Stage::Promote, Stage::Remove])?;
        self.check_hashes(hashes)?;
        self.stage = match self.stage {
            Stage::Add => Stage::Promote,
            Stage::Promote => Stage::Rewrite,
            _ => Stage::Done,
        };
        Ok(())
    }

    /// Moves on after a complete rewrite of the whole store under [`config`](Self::config).
    pub fn rewritten(&mut self, report: &RewriteReport) -> Result<()> {
        self.expect(&[Stage::Rewrite])?;
        report.check()?;
        self.expect_config("rewrite", &report.config_hash, &self.promoted)?;
        if !report.is_whole {
            return Err(incomplete("the rewrite did not cover the whole store"));
        }
        (self.stage, self.checkpoint, self.rewritten_at) = (Stage::Verify, None, report.revision);
        Ok(())
    }

    /// Moves on with a proof for exactly [`target`](Self::target): of the whole store, made after
    /// the rewrite, and with nothing stale.
    pub fn verified(&mut self, proof: &Proof) -> Result<()> {
        self.advance_with(proof, Stage::Verify, Stage::Snapshot)
    }

    /// Moves on once a backup has been taken.
    pub fn snapshot_taken(&mut self) -> Result<()> {
        self.expect(&[Stage::Snapshot])?;
        self.stage = Stage::Retire;
        Ok(())
    }

    /// Lets the old keys go, given a proof as for [`verified`](Self::verified).
    ///
    /// Make a new one, as [`run`](Self::run) does: a snapshot takes time, and a proof ages.
    pub fn retire(&mut self, proof: &Proof) -> Result<()> {
        self.advance_with(proof, Stage::Retire, Stage::Remove)
    }

    /// Goes back to rewrite from the first key, as after a failed verification.
    ///
    /// From [`Remove`](Stage::Remove) it goes back to [`Promote`](Stage::Promote), so that the servers
    /// get the old keys again first.
    pub fn rewind(&mut self) -> Result<()> {
        self.expect(&[Stage::Rewrite, Stage::Verify, Stage::Snapshot, Stage::Retire, Stage::Remove])?;
        self.stage = if self.stage == Stage::Remove { Stage::Promote } else { Stage::Rewrite };
        self.checkpoint = None;
        Ok(())
    }

    pub(super) fn check_hashes(&self, hashes: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let wanted = self.config().hash();
        let agrees = |hash: &str| match hash.strip_prefix("sha256:").unwrap_or(hash) {
            "" => Ok(false),
            hex if hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                Ok(wanted.ends_with(&hex.to_ascii_lowercase()))
            }
            _ => Err(Error::invalid_input("a server's config hash is neither 64 hex digits nor empty")),
        };
        let agree: Vec<bool> = hashes.into_iter().map(|hash| agrees(hash.as_ref())).collect::<Result<_>>()?;
        match agree.iter().filter(|&&agrees| !agrees).count() {
            _ if agree.is_empty() => Err(incomplete("no server has reported a config")),
            0 => Ok(()),
            behind => {
                Err(incomplete(format_args!("{behind} of {} servers have not loaded {wanted}", agree.len())))
            }
        }
    }

    fn advance_with(&mut self, proof: &Proof, from: Stage, to: Stage) -> Result<()> {
        self.expect(&[from])?;
        self.expect_config("proof", proof.config_hash(), &self.target)?;
        if !proof.scope().is_whole() {
            Err(incomplete("the proof does not cover the whole store"))
        } else if proof.revision() < self.rewritten_at {
            Err(incomplete("the proof is older than the rewrite"))
        } else if proof.stale() > 0 {
            Err(incomplete(format_args!(
                "{} values are still stale, so something writes with an old key",
                proof.stale()
            )))
        } else {
            self.stage = to;
            Ok(())
        }
    }

    fn expect(&self, stages: &[Stage]) -> Result<()> {
        if stages.contains(&self.stage) {
            return Ok(());
        }
        Err(Error::invalid_input(format_args!(
            "that step is out of order: the plan is at the {} stage",
            self.stage
        )))
    }

    fn expect_config(&self, what: &str, hash: &str, config: &Config) -> Result<()> {
        if hash == config.hash() {
            return Ok(());
        }
        Err(incomplete(format_args!(
            "the {what} is for another config than the {} stage needs, {}",
            self.stage,
            config.hash()
        )))
    }
}
