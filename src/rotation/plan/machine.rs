//! The order of a rotation, enforced.

use serde_json::{Value, json};

use super::binding::Binding;
use super::compare::{HazardKind, compare};
use super::files::{Files, Hashes};
use super::merge::{Writer, merge};
use super::stage::Stage;
use super::state::State;
use crate::config::{Config, ProviderConfig, Rule};
use crate::error::{Error, Result};
use crate::rotation::report::verdict::with_verdict;
use crate::rotation::report::{Checkpoint, Proof, RewriteReport};
use crate::rotation::store::StoreId;
use crate::secret::{Key, Secret};
use crate::value::Plaintext;

const ROLL_OUTS: [Stage; 3] = [Stage::Add, Stage::Promote, Stage::Remove];

/// A rotation from one config to another, as [stages](Stage) that cannot be skipped.
///
/// [`run`](Self::run) drives it. To drive it yourself, do what the stage asks and call the method
/// that it names. **Store [`to_bytes`](Self::to_bytes) after each change and before you act on it**,
/// the first time too: until then the new key exists only in this process. Before you roll a file
/// out, ask [`check_roll_out`](Self::check_roll_out): a saved plan may be older than the cluster.
///
/// A plan keeps to the first store that it meets, and refuses evidence from any other.
///
/// Each method that moves the plan on changes nothing if it fails. It fails with
/// [`InvalidInput`](crate::ErrorKind::InvalidInput) at the wrong stage, and with
/// [`Incomplete`](crate::ErrorKind::Incomplete) if the evidence is not enough.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(super) state: State,
}

#[allow(clippy::missing_errors_doc)]
impl Plan {
    /// A plan to go from `current` to `target`: a new key, a new provider, or encryption on or off.
    ///
    /// `current` must be the file that the servers have, byte for byte, since the plan knows it by its
    /// hash. For servers that have no file yet, `current` is any config with only identity.
    ///
    /// A plan from a file to itself rolls nothing out. It only rewrites what is stale, as after a new key
    /// inside a KMS, and if nothing is, it does nothing.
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
        let (added, promoted) = if current.hash() == target.hash() {
            (target.clone(), target.clone())
        } else {
            (merge(current, target, Writer::Current)?, merge(current, target, Writer::Target)?)
        };
        let files = Files {
            current: Some(current.hash().into()),
            current_file: Some(current.clone()),
            added,
            promoted,
            target: target.clone(),
        };
        let binding = Binding::default();
        Ok(Self { state: State { stage: Stage::Add, files, binding, checkpoint: None, rewritten_at: 0 } })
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
            return Err(Error::invalid_input(
                "no rule writes with aescbc, aesgcm or secretbox, so there is no key to replace; give a target config instead",
            ));
        }
        Self::new(current, &Config::new(rules)?)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if it is damaged or from a newer release.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        State::decode(bytes).map(|state| Self { state })
    }

    /// JSON with a format version, which every later release reads. **It holds the keys.**
    pub fn to_bytes(&self) -> Plaintext {
        self.state.encode()
    }

    /// The stage and the hashes of the plan's files, with a [verdict](crate::rotation::error_to_json) of `ok`.
    /// It holds no key, and cannot be read back.
    pub fn to_json(&self) -> String {
        with_verdict(self.json_fields(), &Ok(()))
    }

    pub(in crate::rotation) fn json_fields(&self) -> Value {
        let Files { current, added, promoted, target, .. } = &self.state.files;
        let hashes = json!({"current": current, "added": added.hash(), "promoted": promoted.hash(), "target": target.hash()});
        json!({"stage": self.stage().name(), "hashes": hashes})
    }

    /// What the plan is waiting for.
    pub fn stage(&self) -> Stage {
        self.state.stage
    }

    /// The config that every server should have at this stage. Roll out its [`file`](Config::file).
    pub fn config(&self) -> &Config {
        self.state.files.at(self.stage())
    }

    /// The config to verify. Do not roll it out before [`config`](Self::config) gives it.
    pub fn target(&self) -> &Config {
        &self.state.files.target
    }

    /// The config that reads with the old keys and the new, and so opens the store at every stage. Keep
    /// it on disk from before the first roll-out, and afterwards with the backups that need the old keys.
    pub fn archive(&self) -> &Config {
        &self.state.files.promoted
    }

    /// Where the rewrite can resume.
    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        self.state.checkpoint.as_ref()
    }

    /// Keeps a rewrite's progress in the plan's state.
    pub fn set_checkpoint(&mut self, checkpoint: Checkpoint) -> Result<()> {
        self.expect(&[Stage::Rewrite])?;
        self.expect_config("checkpoint", &checkpoint.0.job.config_hash, self.config())?;
        let store = StoreId::new(&checkpoint.0.store);
        self.state.binding.check("checkpoint", &store)?;
        self.state.binding.adopt(&store);
        self.state.checkpoint = Some(checkpoint);
        Ok(())
    }

    /// Whether [`config`](Self::config) may be rolled out now. Pass a proof that you have just made
    /// for it, and then the hashes of the servers as for [`rolled_out`](Self::rolled_out).
    ///
    /// If a server has a file that this stage does not expect, the plan is outdated: someone has
    /// changed the config since it was saved. Make a new plan from the file that the servers have.
    pub fn check_roll_out(
        &self,
        proof: &Proof,
        hashes: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<()> {
        self.expect(&ROLL_OUTS)?;
        self.state.files.check_safe_to_replace(self.stage(), &Hashes::parse(hashes)?)?;
        self.check_proof(proof, self.config(), false)
    }

    /// Moves on if every server has [`config`](Self::config). Pass one hash for **each** server.
    ///
    /// A hash is 64 hex digits, with or without `sha256:`, or empty for a server that does not answer.
    pub fn rolled_out(&mut self, hashes: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        self.expect(&ROLL_OUTS)?;
        let hashes = Hashes::parse(hashes)?;
        self.state.files.check_not_outdated(self.stage(), &hashes)?;
        hashes.check_all_have(self.config())?;
        self.state.stage = match self.stage() {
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
        self.expect_config("rewrite", &report.config_hash, self.config())?;
        if !report.is_whole {
            return Err(Error::incomplete("the rewrite did not cover the whole store"));
        }
        let state = &mut self.state;
        state.binding.check("rewrite", &report.store)?;
        state.binding.adopt(&report.store);
        state.binding.sample = report.sample.clone();
        (state.stage, state.checkpoint, state.rewritten_at) = (Stage::Verify, None, report.revision);
        Ok(())
    }

    /// Moves on with a proof for exactly [`target`](Self::target): of the whole store that was
    /// rewritten, made after the rewrite, and with nothing stale.
    pub fn verified(&mut self, proof: &Proof) -> Result<()> {
        self.expect(&[Stage::Verify])?;
        self.check_final_proof(proof, false)?;
        self.state.stage = Stage::Snapshot;
        Ok(())
    }

    /// Moves on once a backup has been taken.
    pub fn snapshot_taken(&mut self) -> Result<()> {
        self.expect(&[Stage::Snapshot])?;
        self.state.stage = Stage::Retire;
        Ok(())
    }

    /// Lets the old keys go, given a proof as for [`verified`](Self::verified).
    ///
    /// Make a new one, as [`run`](Self::run) does: a snapshot takes time, and a proof ages.
    pub fn retire(&mut self, proof: &Proof) -> Result<()> {
        self.expect(&[Stage::Retire])?;
        self.check_final_proof(proof, false)?;
        self.state.stage = Stage::Remove;
        Ok(())
    }

    /// Goes back to rewrite from the first key, as after a failed verification.
    ///
    /// From [`Remove`](Stage::Remove) it goes back to [`Promote`](Stage::Promote), so that the servers
    /// get the old keys again first.
    pub fn rewind(&mut self) -> Result<()> {
        self.expect(&[Stage::Rewrite, Stage::Verify, Stage::Snapshot, Stage::Retire, Stage::Remove])?;
        self.go_back(if self.stage() == Stage::Remove { Stage::Promote } else { Stage::Rewrite });
        Ok(())
    }

    /// What the rewrite has shown no longer counts.
    pub(super) fn go_back(&mut self, stage: Stage) {
        self.state.stage = stage;
        (self.state.checkpoint, self.state.binding.sample) = Default::default();
    }

    /// Lets the plan go on with a store that it has not met, as when etcd has moved to other addresses.
    /// **That store must be the one that the servers use.** What was shown of the old one no longer
    /// counts, so the plan [rewinds](Self::rewind) if it has begun to rewrite.
    pub fn forget_store(&mut self) {
        // At the other stages there is nothing to undo.
        _ = self.rewind();
        self.state.binding = Binding::default();
    }

    /// A plan from `config` to itself, with nothing left to do.
    pub(in crate::rotation) fn finished(config: &Config) -> Result<Self> {
        let mut plan = Self::new(config, config)?;
        plan.state.stage = Stage::Done;
        Ok(plan)
    }

    pub(in crate::rotation) fn changes_the_file(&self) -> bool {
        let Files { current, added, target, .. } = &self.state.files;
        current.as_deref() != Some(target.hash()) || added.hash() != target.hash()
    }

    pub(in crate::rotation) fn has_file(&self, hash: &str) -> bool {
        self.state.files.is_own(hash)
    }

    /// Whether the plan is still at its first stage, and `live` is the file that it began from.
    pub(in crate::rotation) fn has_not_changed(&self, live: &Config) -> bool {
        self.stage() == Stage::Add && self.state.files.current.as_deref() == Some(live.hash())
    }

    /// Fails unless `proof` shows that nothing in the plan's store needs an old key.
    pub(super) fn check_final_proof(&mut self, proof: &Proof, is_same_handle: bool) -> Result<()> {
        if proof.revision() < self.state.rewritten_at {
            return Err(Error::incomplete("the proof is older than the rewrite"));
        }
        self.check_proof(proof, self.target(), is_same_handle)?;
        proof.check_nothing_stale().map_err(|error| error.context("something writes with an old key"))?;
        self.state.binding.adopt(&proof.store);
        Ok(())
    }

    /// Fails unless `proof` shows that `config` opens all of the plan's store.
    pub(super) fn check_proof(&self, proof: &Proof, config: &Config, is_same_handle: bool) -> Result<()> {
        self.expect_config("proof", proof.config_hash(), config)?;
        if !proof.scope().is_whole() {
            return Err(Error::incomplete("the proof does not cover the whole store"));
        }
        self.state.binding.check("proof", &proof.store)?;
        self.state.binding.check_values(&proof.store, &proof.sample, is_same_handle)
    }

    fn expect(&self, stages: &[Stage]) -> Result<()> {
        let stage = self.stage();
        if stages.contains(&stage) {
            return Ok(());
        }
        Err(Error::invalid_input(format_args!("that step is out of order: the plan is at the {stage} stage")))
    }

    fn expect_config(&self, what: &str, hash: &str, config: &Config) -> Result<()> {
        let (stage, wanted) = (self.stage(), config.hash());
        if hash == wanted {
            return Ok(());
        }
        Err(Error::incomplete(format_args!(
            "the {what} is for another config than the {stage} stage needs, {wanted}"
        )))
    }
}
