//! The config files of a plan, and what it means when a server reports one.

use super::stage::Stage;
use crate::config::Config;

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

impl Files {
    /// Which of the plan's files `hash` is.
    pub(super) fn name(&self, hash: &str) -> &'static str {
        let mut named = self.hashes().into_iter().zip(["first", "added", "promoted"]);
        named.find_map(|(own, name)| (own == Some(hash)).then_some(name)).unwrap_or("target")
    }

    pub(super) fn get(&self, hash: &str) -> Option<&Config> {
        self.current_file
            .iter()
            .chain([&self.added, &self.promoted, &self.target])
            .find(|file| file.hash() == hash)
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

    pub(super) fn hashes(&self) -> [Option<&str>; 4] {
        [
            self.current.as_deref(),
            Some(self.added.hash()),
            Some(self.promoted.hash()),
            Some(self.target.hash()),
        ]
    }
}
