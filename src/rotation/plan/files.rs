//! The config files of a plan, and what it means when a server reports one.

use super::stage::Stage;
use crate::config::Config;
use crate::error::{Error, Result, Verdict};

#[derive(Clone, Debug)]
pub(super) struct Files {
    /// The hash of the file that the servers had before. A state of the first release lacks it.
    pub(super) current: Option<String>,
    /// That file, to put back if a server refuses the next. A state from before version 0.2 lacks it.
    pub(super) current_file: Option<Config>,
    /// Reads with the keys of both, and writes as before.
    pub(super) added: Config,
    /// Reads with the keys of both, and writes as the target does.
    pub(super) promoted: Config,
    pub(super) target: Config,
}

/// The hashes that the servers report, as `sha256:` and lower-case hex. `None` is a server that does
/// not answer.
pub(super) struct Hashes(Vec<Option<String>>);

impl Hashes {
    pub(super) fn parse(hashes: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        hashes.into_iter().map(|hash| parse_hash(hash.as_ref())).collect::<Result<_>>().map(Self)
    }

    /// Fails unless every server has `config`.
    pub(super) fn check_all_have(&self, config: &Config) -> Result<()> {
        let (wanted, servers) = (config.hash(), self.0.len());
        match self.0.iter().filter(|hash| hash.as_deref() != Some(wanted)).count() {
            _ if servers == 0 => Err(Error::incomplete("no server has reported a config")),
            0 => Ok(()),
            behind => {
                Err(Error::incomplete(format_args!("{behind} of {servers} servers have not loaded {wanted}")))
            }
        }
    }
}

/// As `sha256:` and lower-case hex, or `None` if it is empty.
pub(in crate::rotation) fn parse_hash(hash: &str) -> Result<Option<String>> {
    match hash.strip_prefix("sha256:").unwrap_or(hash) {
        "" => Ok(None),
        hex if hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            Ok(Some(format!("sha256:{}", hex.to_ascii_lowercase())))
        }
        _ => Err(Error::invalid_input("a server's config hash is neither 64 hex digits nor empty")),
    }
}

impl Files {
    pub(super) fn is_own(&self, hash: &str) -> bool {
        self.hashes().contains(&Some(hash))
    }

    /// Which of the plan's files `hash` is.
    pub(super) fn name(&self, hash: &str) -> &'static str {
        let mut named = self.hashes().into_iter().zip(["first", "added", "promoted"]);
        named.find_map(|(own, name)| (own == Some(hash)).then_some(name)).unwrap_or("target")
    }

    pub(super) fn reads_new_key(&self, hash: &str) -> bool {
        self.hashes()[1..].contains(&Some(hash))
    }

    pub(super) fn writes_new_key(&self, hash: &str) -> bool {
        self.hashes()[2..].contains(&Some(hash))
    }

    /// The file that the servers had before that of `stage`, if it is known.
    pub(super) fn before(&self, stage: Stage) -> Option<&Config> {
        match stage {
            Stage::Add => self.current_file.as_ref(),
            Stage::Promote => Some(&self.added),
            _ => Some(&self.promoted),
        }
    }

    /// The file that every server should have at `stage`.
    pub(super) fn at(&self, stage: Stage) -> &Config {
        match stage {
            Stage::Add => &self.added,
            Stage::Remove | Stage::Done => &self.target,
            _ => &self.promoted,
        }
    }

    /// Fails if a server has a file that it could not have while this plan is at `stage`. One that is
    /// only behind can be waited for.
    pub(super) fn check_not_outdated(&self, stage: Stage, hashes: &Hashes) -> Result<()> {
        let [current, added, promoted, target] = self.hashes();
        match stage {
            Stage::Add => expect(hashes, &[current, added]),
            // A plan that was sent back from its last stage finds the target on some servers.
            Stage::Promote | Stage::Remove | Stage::Done => {
                expect(hashes, &[current, added, promoted, target])
            }
            _ => expect(hashes, &[current, added, promoted]),
        }
    }

    /// Fails unless each server can run beside one that has the file of `stage`: each must read what
    /// the other writes.
    pub(super) fn check_safe_to_replace(&self, stage: Stage, hashes: &Hashes) -> Result<()> {
        let [current, added, promoted, target] = self.hashes();
        match stage {
            Stage::Add => expect(hashes, &[current, added]),
            Stage::Promote => expect(hashes, &[added, promoted, target]),
            _ => expect(hashes, &[promoted, target]),
        }
    }

    fn hashes(&self) -> [Option<&str>; 4] {
        [
            self.current.as_deref(),
            Some(self.added.hash()),
            Some(self.promoted.hash()),
            Some(self.target.hash()),
        ]
    }
}

fn expect(hashes: &Hashes, expected: &[Option<&str>]) -> Result<()> {
    match hashes.0.iter().flatten().find(|hash| !expected.contains(&Some(hash))) {
        None => Ok(()),
        Some(hash) => Err(Error::incomplete(format_args!(
            "the plan is outdated: a server has loaded {hash}, which this stage does not expect; make a new \
             plan from the file that the servers have"
        ))
        .with_verdict(Verdict::Outdated)),
    }
}
