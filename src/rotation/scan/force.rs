//! Which values a forced rewrite has yet to write.

use super::checkpoint::Forced;
use super::open::is_encrypted;
use super::sample::digest;
use crate::rotation::store::Record;

const MAX_WITNESSES: usize = 8;

pub(super) struct Force {
    /// What this run has done, once it has read a page.
    own: Option<Forced>,
    /// What an earlier run did, until this store is shown to be the one that it did it to.
    earlier: Option<Forced>,
    /// The values with a later revision need no writing.
    done_after: i64,
}

impl Force {
    pub(super) fn new(earlier: Option<Forced>) -> Self {
        Self { own: None, earlier, done_after: i64::MAX }
    }

    /// Takes the earlier run up if the page holds a value that it wrote. The revisions of any other
    /// store would say nothing.
    pub(super) fn note_page(&mut self, records: &[Record], first_revision: i64) {
        let is_witnessed = |earlier: &mut Forced| {
            records.iter().any(|record| {
                is_encrypted(&record.value) && earlier.witnesses.contains(&digest(&record.value))
            })
        };
        if let Some(earlier) = self.earlier.take_if(is_witnessed) {
            self.done_after = earlier.began_at;
            self.own = Some(earlier);
        }
        self.own.get_or_insert(Forced { began_at: first_revision, witnesses: Vec::new() });
    }

    pub(super) fn note_written(&mut self, value: &[u8]) {
        if let Some(Forced { witnesses, .. }) = &mut self.own
            && witnesses.len() < MAX_WITNESSES
            && is_encrypted(value)
        {
            witnesses.push(digest(value));
        }
    }

    /// The latest revision that a value can have and still need writing.
    pub(super) fn up_to(&self) -> i64 {
        self.done_after
    }

    /// For a checkpoint. Until this run has a witness of its own, the earlier run's are worth more.
    pub(super) fn state(&self) -> Option<Forced> {
        self.own.as_ref().filter(|own| !own.witnesses.is_empty()).or(self.earlier.as_ref()).cloned()
    }
}
