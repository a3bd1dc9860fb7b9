//! A plan as it is stored.
//!
//! A plan that the first release saved has no field `current_hash`. At the add stage it may be refused as outdated,
//! and `Plan::new(&live_config, plan.target())` then goes on with the same new key.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use super::binding::Binding;
use super::definition::Plan;
use super::files::Files;
use super::merge::guess_current;
use super::stage::Stage;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::rotation::report::checkpoint::{Checkpoint, Position};
use crate::rotation::report::codec::{self, FORMAT};
use crate::rotation::report::sample::Sample;
use crate::support::base64;
use crate::value::Plaintext;

/// The files are kept byte for byte, since servers report their hashes.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Json<'a> {
    format: u32,
    stage: &'a str,
    #[serde(borrow)]
    added: File<'a>,
    promoted: File<'a>,
    target: File<'a>,
    checkpoint: Option<Position>,
    rewritten_at: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    current_hash: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    store: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Sample::is_empty")]
    sample: Sample,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    current: Option<File<'a>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    servers: Option<NonZeroUsize>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File<'a> {
    hash: &'a str,
    /// Borrowed, and so not copied, unless another JSON writer has escaped its slashes.
    #[serde(borrow)]
    base64: Cow<'a, str>,
}

impl Plan {
    /// JSON with a format version, which every later release reads. **It holds the keys.**
    pub fn to_bytes(&self) -> Plaintext {
        let Files { current_file, added, promoted, target, .. } = &self.files;
        let configs = [current_file.as_ref().unwrap_or(added), added, promoted, target];
        let texts = configs.map(|config| base64::encode(config.file()));
        let [current, added, promoted, target] =
            [0, 1, 2, 3].map(|i| File { hash: configs[i].hash(), base64: texts[i].as_str().into() });
        codec::encode(&Json {
            format: FORMAT,
            stage: &self.stage.to_string(),
            added,
            promoted,
            target,
            checkpoint: self.checkpoint.clone().map(|checkpoint| checkpoint.0),
            rewritten_at: self.rewritten_at,
            current_hash: self.files.current.clone(),
            store: self.binding.names.clone(),
            sample: self.binding.sample.clone(),
            current: current_file.is_some().then_some(current),
            servers: NonZeroUsize::new(self.servers),
        })
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if it is damaged or from a newer release.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let text = codec::text(bytes, "rotation state")?;
        let json: Json<'_> = codec::decode(&text, "rotation state")?;
        let stage = *Stage::ALL
            .iter()
            .find(|stage| stage.to_string() == json.stage)
            .ok_or_else(|| damaged("stage"))?;
        let added = json.added.parse().ok_or_else(|| damaged("added"))?;
        let promoted = json.promoted.parse().ok_or_else(|| damaged("promoted"))?;
        let target = json.target.parse().ok_or_else(|| damaged("target"))?;
        if json.checkpoint.as_ref().is_some_and(|position| position.format != FORMAT) {
            return Err(damaged("checkpoint"));
        }
        let current = json.current_hash.or_else(|| Some(guess_current(&added, &target)?.hash().into()));
        let is_current = |file: &Config| Some(file.hash()) == current.as_deref();
        let current_file =
            json.current.map(|file| file.parse().filter(is_current).ok_or_else(|| damaged("current")));
        Ok(Self {
            stage,
            files: Files { current_file: current_file.transpose()?, current, added, promoted, target },
            binding: Binding { names: json.store, sample: json.sample },
            checkpoint: json.checkpoint.map(Checkpoint),
            rewritten_at: json.rewritten_at,
            servers: json.servers.map_or(0, NonZeroUsize::get),
        })
    }
}

impl File<'_> {
    fn parse(&self) -> Option<Config> {
        Config::parse(base64::decode(&self.base64)?).ok().filter(|config| config.hash() == self.hash)
    }
}

fn damaged(field: &str) -> Error {
    Error::invalid_input(format_args!("the rotation state is damaged in its field {field:?}"))
}
