//! Counting all that a file holds, live or not.

use std::fmt;

use super::carve;
use super::database::{Content, Place};
use super::store::{Backup, is_kines_own};
use crate::error::{Error, Result, Risk};
use crate::resource::layout::Location;
use crate::rotation::report::census::CensusCounter;
use crate::rotation::scan::coverage::is_under;
use crate::rotation::{Census, Scan};

/// How many values go by between two reports of progress.
const PROGRESS_STEP: u64 = 1000;

/// The result of [`Scan::audit`]: every value in a backup's file, by where it lies.
///
/// Whoever has the file, and the key that a row names, can read that row's values. An unencrypted Secret in
/// protobuf or JSON, compressed or not, is counted as `secrets` whatever its etcd key.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Audit {
    /// The values that a restored server would serve.
    pub live: Census,
    /// Values that were replaced or deleted, and that have not been compacted away.
    pub history: Census,
    /// kine's column `old_value`, in which each row keeps the value that it replaced.
    pub old_values: Census,
    /// Values whose starts were found in free space: free pages, gaps in SQLite's pages, outdated
    /// copies of pages in and under its log, and tables or buckets that are not the store's own.
    ///
    /// One value may be there several times. The resource is `(unmapped)` if no key is left beside the
    /// value, except for unencrypted Secrets and ConfigMaps. The scope does not narrow these rows, and
    /// their `bytes` are 0.
    pub free_space: Census,
    /// How many bytes of free space are not zero. Only if this is 0 is free space known to hold
    /// nothing, since the rest of a value whose start was overwritten cannot be recognised.
    pub unerased_bytes: u64,
    /// Values whose starts were found in the other files of a folder or an archive, such as etcd's write-ahead
    /// log. They are searched as free space is.
    pub other_files: Census,
    /// What was not looked at, each in words: values outside the scan's prefixes or scope, links, and archives
    /// within the archive. **The file is known to lack something only if this is empty.**
    pub unread: Vec<String>,
    /// Whether the layout knows the key of any live value.
    has_live_object: bool,
    /// Fails if something was not read, and that is not allowed.
    coverage: Result<()>,
}

impl Audit {
    /// Fails if the file has no live object in the scan's scope, as when that or the layout is wrong, or if
    /// something is [`unread`](Self::unread) and that is not [allowed](Risk::Unread).
    ///
    /// # Errors
    ///
    /// [`Incomplete`](crate::ErrorKind::Incomplete).
    pub fn check(&self) -> Result<()> {
        if !self.has_live_object {
            let why = "the backup has no live object where the audit looked; check the etcd prefix";
            return Err(Error::incomplete(why));
        }
        self.coverage.clone()
    }
}

/// The census of each place, and the number of bytes that are not erased.
impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Err(error) = self.check() {
            writeln!(f, "warning: {error}")?;
        }
        let Self { live, history, old_values, free_space, unerased_bytes, other_files, .. } = self;
        writeln!(f, "Live:\n{live}\nIn history:\n{history}\nIn old_value:\n{old_values}")?;
        writeln!(f, "In free space, of which {unerased_bytes} bytes are not erased:\n{free_space}")?;
        write!(f, "In other files:\n{other_files}")?;
        self.unread.iter().try_for_each(|part| write!(f, "\nnot read: {part}"))
    }
}

impl Scan<'_, Backup> {
    /// Counts what stays behind in the file, beside the live values. It needs no keys.
    ///
    /// # Errors
    ///
    /// If the file cannot be read or has changed, or [`Incomplete`](crate::ErrorKind::Incomplete) if
    /// cancelled.
    pub async fn audit(&self) -> Result<Audit> {
        let (database, prefixes) = (&self.store.database, self.prefixes()?);
        let [mut live, mut history, mut old_values, mut free_space, mut other_files] =
            <[CensusCounter; 5]>::default();
        let (is_whole, mut left_out) = (prefixes == ["/"], 0);
        let (total, mut live_keys, mut unerased_bytes) = (database.index().live().count() as u64, 0, 0);
        let mut has_live_object = false;
        let visited = database.contents(&mut |content| {
            match content {
                Content::Value { place, key, value } => {
                    let counter = match place {
                        Place::Live => &mut live,
                        Place::History => &mut history,
                        Place::OldValue => &mut old_values,
                    };
                    let location = self.layout.locate(key);
                    if is_kines_own(key) && carve::by_content(value).is_none() {
                        // It is no value.
                    } else if !((is_whole || is_under(&prefixes, key)) && self.scope.contains(&location)) {
                        left_out += 1;
                    } else {
                        has_live_object |= matches!((place, &location), (Place::Live, Location::Object(_)));
                        // A wrong layout must not hide a Secret that is in plaintext.
                        let location = carve::by_content(value)
                            .filter(|object| object.resource == "secrets")
                            .map_or(location, Location::Object);
                        counter.add(key, location, value, value.len() as u64);
                    }
                    if matches!(place, Place::Live) {
                        live_keys += 1;
                        if live_keys % PROGRESS_STEP == 0 || live_keys == total {
                            self.tell_progress(live_keys, total);
                        }
                    }
                }
                Content::FreeSpace(input, part) => {
                    unerased_bytes += carve::search(input, part, &*self.layout, |location, start| {
                        free_space.add(b"", location, start, 0);
                    })?;
                }
            }
            self.cancel.check()
        });
        database.check_unchanged()?;
        visited?;
        self.store.others.for_each(|input, part| {
            carve::search(input, part, &*self.layout, |location, start| {
                other_files.add(b"", location, start, 0)
            })?;
            self.cancel.check()
        })?;
        let [mut live, history, old_values, free_space, other_files] =
            [live, history, old_values, free_space, other_files].map(CensusCounter::finish);
        live.warnings.extend(self.store.caveat());
        let files = self.store.others.unread.iter();
        let mut unread =
            Vec::from_iter(files.map(|name| format!("{name}, which is packed, or is no regular file")));
        if left_out > 0 {
            unread.push(format!("values outside the prefixes or the scope that were given: {left_out}"));
        }
        Ok(Audit {
            coverage: self
                .refuse(Risk::Unread, unread.first().map(|part| format!("the audit did not read {part}"))),
            live,
            history,
            old_values,
            free_space,
            unerased_bytes,
            other_files,
            unread,
            has_live_object,
        })
    }
}
