//! A plan: its files, its stage, and what counts as evidence for it.

use super::binding::Binding;
use super::files::Files;
use super::merge::{Writer, merge};
use super::stage::Stage;
use crate::config::change::succession::check_nothing_left_out;
use crate::config::{Config, HazardKind, KmsConfig, ProviderConfig, Rule, compare};
use crate::error::{Error, ErrorKind, Result};
use crate::rotation::report::sample::Sample;
use crate::rotation::report::{Checkpoint, Proof};
use crate::secret::{Key, Secret};
use crate::support::escape::quoted;

/// A rotation from one config to another, as [stages](Stage) that cannot be skipped.
///
/// [`run`](Self::run) drives it, and has its operator save it before each stage takes effect. A plan keeps to the
/// first store that it meets, and refuses evidence from any other.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(super) stage: Stage,
    pub(super) files: Files,
    pub(super) binding: Binding,
    /// Where the rewrite can resume.
    pub(super) checkpoint: Option<Checkpoint>,
    /// The store's revision late in the rewrite. A proof from before that is too old.
    pub(super) rewritten_at: i64,
    /// How many servers its last run knew of. It is 0 before any, and in a state of an earlier release.
    pub(super) servers: usize,
}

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
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if `target` puts a new secret, endpoint or KMS version
    /// under an old name or has no rule for a resource that is encrypted now, and [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if no valid file
    /// can hold the providers of both. A file may name a KMS v2 provider only once, so going from a local key on `secrets` to
    /// a KMS on `*.*` takes two plans: first widen the resources, then change the provider.
    pub fn new(current: &Config, target: &Config) -> Result<Self> {
        let is_ambiguous = |kind| matches!(kind, HazardKind::ReplacedSecret | HazardKind::MovedKms);
        if let Some(hazard) = compare(current, target)?.into_iter().find(|hazard| is_ambiguous(hazard.kind()))
        {
            return Err(Error::invalid_input(format_args!("{hazard}; give it a new name")));
        }
        let has_other_api = |new: &&KmsConfig| {
            kms_entries(current).any(|old| old.name == new.name && old.version != new.version)
        };
        if let Some(KmsConfig { name, version, .. }) = kms_entries(target).find(has_other_api) {
            let name = quoted(name);
            return Err(Error::invalid_input(format_args!(
                "the KMS provider {name} moves to {version}, and no file can hold both under one name; give it a new name"
            )));
        }
        check_nothing_left_out(current, target).map_err(|error| error.with_kind(ErrorKind::InvalidInput))?;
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
        Ok(Self {
            stage: Stage::Add,
            files,
            binding: Binding::default(),
            checkpoint: None,
            rewritten_at: 0,
            servers: 0,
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
            return Err(Error::invalid_input(
                "no rule writes with aescbc, aesgcm or secretbox, so there is no key to replace; give a target config instead",
            ));
        }
        Self::new(current, &Config::new(rules)?)
    }

    /// What the plan is waiting for.
    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// The config that every server should have at this stage. Roll out its [`file`](Config::file).
    pub fn config(&self) -> &Config {
        self.files.at(self.stage())
    }

    /// The hash of the config that the plan began from, unless it was saved by a release that did not keep that.
    pub fn current_hash(&self) -> Option<&str> {
        self.files.current.as_deref()
    }

    /// The first config to roll out, which also reads with the new keys.
    pub fn added(&self) -> &Config {
        &self.files.added
    }

    /// The last config to roll out.
    pub fn target(&self) -> &Config {
        &self.files.target
    }

    /// The second config to roll out. It reads with the old keys and the new, and so opens the store at every stage. Keep
    /// it on disk from before the first roll-out, and afterwards with the backups that need the old keys.
    pub fn archive(&self) -> &Config {
        &self.files.promoted
    }

    /// What the rewrite has shown no longer counts.
    pub(super) fn go_back(&mut self, stage: Stage) {
        self.stage = stage;
        self.checkpoint = None;
        self.binding.sample = Sample::default();
    }

    /// Lets the plan go on with a store that it has not met, as when etcd has moved to other addresses.
    /// **That store must be the one that the servers use.** What was shown of the old one no longer
    /// counts, so the plan goes back to its rewrite.
    pub fn forget_store(&mut self) {
        match self.stage {
            Stage::Add | Stage::Promote | Stage::Done => {}
            // The servers get the old keys again first.
            Stage::Remove => self.go_back(Stage::Promote),
            _ => self.go_back(Stage::Rewrite),
        }
        self.binding = Binding::default();
    }

    /// Whether no run has got past its checks on this store.
    pub(super) fn is_new(&self) -> bool {
        self.stage == Stage::Add && self.binding.names.is_empty()
    }

    /// False for a plan from a file to itself, which rolls nothing out.
    pub fn changes_the_file(&self) -> bool {
        let Files { current, added, target, .. } = &self.files;
        current.as_deref() != Some(target.hash()) || added.hash() != target.hash()
    }

    pub(in crate::rotation) fn has_file(&self, hash: &str) -> bool {
        self.files.hashes().contains(&Some(hash))
    }

    /// Whether the plan is still at its first stage, and `live` is the file that it began from.
    pub(in crate::rotation) fn has_not_changed(&self, live: &Config) -> bool {
        self.stage() == Stage::Add && self.files.current.as_deref() == Some(live.hash())
    }

    /// The first release did not save the file that a plan began from. `live` is that file if it gives the same plan.
    pub(in crate::rotation) fn knowing(&self, live: &Config) -> Self {
        let may_be_first =
            self.stage == Stage::Add && self.files.current_file.is_none() && !self.has_file(live.hash());
        let is_same = |plan: &Self| may_be_first && plan.added().hash() == self.added().hash();
        Self::new(live, self.target()).ok().filter(is_same).unwrap_or_else(|| self.clone())
    }

    /// Fails unless `proof` shows that nothing in the plan's store needs an old key.
    pub(super) fn check_final_proof(&mut self, proof: &Proof, is_same_handle: bool) -> Result<()> {
        if proof.revision() < self.rewritten_at {
            return Err(Error::incomplete("the proof is older than the rewrite"));
        }
        self.check_proof(proof, self.target(), is_same_handle)?;
        proof.check_nothing_stale().map_err(|error| error.context("something writes with an old key"))?;
        self.binding.adopt(&proof.store);
        Ok(())
    }

    /// Fails unless `proof` shows that `config` opens all of the plan's store.
    pub(super) fn check_proof(&self, proof: &Proof, config: &Config, is_same_handle: bool) -> Result<()> {
        if proof.config_hash() != config.hash() {
            return Err(Error::incomplete(format_args!(
                "the proof is for another config than {}",
                config.hash()
            )));
        }
        self.binding.check("proof", &proof.store)?;
        self.binding.check_values(&proof.store, &proof.sample, is_same_handle)
    }
}

fn kms_entries(config: &Config) -> impl Iterator<Item = &KmsConfig> {
    let providers = config.rules().iter().flat_map(|rule| &rule.providers);
    providers.filter_map(|provider| if let ProviderConfig::Kms(kms) = provider { Some(kms) } else { None })
}
