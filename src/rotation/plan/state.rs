//! A plan as it is stored.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::machine::Plan;
use super::stage::Stage;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::rotation::scan::checkpoint::{self, Checkpoint, FORMAT, Position};
use crate::support::base64;
use crate::value::Plaintext;

/// The files are kept byte for byte, since servers report their hashes.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct State<'a> {
    format: u32,
    stage: &'a str,
    #[serde(borrow)]
    added: File<'a>,
    promoted: File<'a>,
    target: File<'a>,
    checkpoint: Option<Position>,
    rewritten_at: i64,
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
        let configs = [&self.added, &self.promoted, &self.target];
        let texts = configs.map(|config| base64::encode(config.file()));
        let [added, promoted, target] =
            [0, 1, 2].map(|i| File { hash: configs[i].hash(), base64: texts[i].as_str().into() });
        let checkpoint = self.checkpoint.clone().map(|checkpoint| checkpoint.0);
        let (stage, rewritten_at) = (self.stage.name(), self.rewritten_at);
        checkpoint::encode(&State {
            format: FORMAT,
            stage,
            added,
            promoted,
            target,
            checkpoint,
            rewritten_at,
        })
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if it is damaged or from a newer release.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let state: State<'_> = checkpoint::decode(bytes, "rotation state")?;
        Ok(Self {
            stage: Stage::from_name(state.stage).ok_or_else(|| damaged("stage"))?,
            added: state.added.parse().ok_or_else(|| damaged("added"))?,
            promoted: state.promoted.parse().ok_or_else(|| damaged("promoted"))?,
            target: state.target.parse().ok_or_else(|| damaged("target"))?,
            checkpoint: match state.checkpoint {
                Some(position) if position.format != FORMAT => return Err(damaged("checkpoint")),
                position => position.map(Checkpoint),
            },
            rewritten_at: state.rewritten_at,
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
