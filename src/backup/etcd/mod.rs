//! etcd's file: a snapshot, or a member's database.

mod ahead;
mod copy;
mod hash;
mod schema;

use std::fs::File;
use std::sync::Mutex;
use std::{panic, thread};

use bytes::Bytes;

use self::ahead::ReadAhead;
use self::schema::{COMPACTION_MARKS, KEY_BUCKET, KeyValue, META_BUCKET, OTHER_BUCKETS, Revision};
use super::bolt::{Meta, Reader};
use super::database::{Change, Content, Database, Format, LiveWrites, NewValues};
use super::index::{Entry, Index, IndexBuilder, Slot};
use super::input::{Input, changed, damaged, read_failed, with_advice};
use crate::error::{Error, Result};
use crate::rotation::Record;
use crate::support::draft::Draft;
use crate::support::sync::locked;

/// The memory for reading ahead. It grows with the keys, so that a scan makes a few passes over a file of any size.
const AHEAD_PER_KEY: usize = 48;
const MAX_AHEAD: usize = 1 << 30;

const SALVAGE: &str =
    "`bbolt surgery` may salvage a part of a copy; restore that with `etcdutl`, and compact it";

pub(super) struct EtcdFile {
    input: Input,
    meta: Meta,
    index: Index,
    revision: i64,
    compacted: i64,
    ahead: Mutex<ReadAhead>,
}

impl EtcdFile {
    pub(super) fn open(input: Input) -> Result<Self> {
        hash::check_len(&input)?;
        let meta =
            Meta::read(&input, hash::database_len(&input)).map_err(|error| with_advice(error, SALVAGE))?;
        let read = thread::scope(|scope| {
            let hashing = thread::Builder::new().spawn_scoped(scope, || hash::check(&input));
            let read = read_index(&input, meta);
            // A wrong hash explains whatever else is wrong.
            hashing.map_err(read_failed)?.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?;
            read
        });
        input.check_unchanged()?;
        let (index, revision, compacted) = read.map_err(|error| with_advice(error, SALVAGE))?;
        Ok(Self { input, meta, index, revision, compacted, ahead: Mutex::default() })
    }
}

/// Walks every bucket. Gives the index, the revision at which etcd would start, and the one that it has compacted.
fn read_index(input: &Input, meta: Meta) -> Result<(Index, i64, i64)> {
    let (mut reader, mut index) = (Reader::new(input, meta), IndexBuilder::default());
    // The first write has revision 2.
    let (mut latest, mut last_incomplete, mut compacted) = ((1, 0), 0, 0);
    let buckets = reader.buckets()?;
    if ![KEY_BUCKET, META_BUCKET].iter().all(|name| buckets.iter().any(|bucket| bucket.name == *name)) {
        return Err(Error::invalid_input("it is a bbolt database without etcd's buckets"));
    }
    for bucket in &buckets {
        reader.for_each(bucket, |item| {
            if bucket.name == KEY_BUCKET {
                let (revision, KeyValue { key, .. }) = parse(item.key, item.value)?;
                match (revision.main - latest.0, revision.sub) {
                    (1, 0) => {}
                    (0, sub) if sub.checked_sub(1) == Some(latest.1) => {}
                    (_, 0) => last_incomplete = revision.main - 1,
                    _ => last_incomplete = revision.main,
                }
                latest = (revision.main, revision.sub);
                if revision.is_deletion {
                    index.delete(key);
                } else if !key.is_empty() {
                    index.put(key, revision.entry(item.at, item.value));
                }
            } else if bucket.name == META_BUCKET && COMPACTION_MARKS.contains(&item.key) {
                compacted = compacted.max(Revision::parse(item.value)?.main);
            }
            Ok(())
        })?;
    }
    reader.check_free_list()?;
    if last_incomplete > compacted {
        return Err(damaged(format_args!(
            "writes of revision {last_incomplete} are missing, and were not compacted"
        )));
    }
    Ok((index.finish(), latest.0.max(compacted).max(1), compacted))
}

/// Reads an item of the key bucket.
fn parse<'a>(key: &[u8], message: &'a [u8]) -> Result<(Revision, KeyValue<'a>)> {
    let revision = Revision::parse(key)?;
    let agrees = |parsed: &KeyValue<'_>| {
        message.is_empty()
            || (!parsed.key.is_empty() && (revision.is_deletion || parsed.mod_revision == revision.main))
    };
    match KeyValue::parse(message).filter(agrees) {
        Some(parsed) => Ok((revision, parsed)),
        None => Err(damaged(format_args!("the record of revision {} is malformed", revision.main))),
    }
}

impl Database for EtcdFile {
    fn format(&self) -> Format {
        let has_hash = hash::database_len(&self.input) < self.input.len;
        if has_hash { Format::EtcdSnapshot } else { Format::EtcdDatabase }
    }

    fn revision(&self) -> i64 {
        self.revision
    }

    fn compacted_revision(&self) -> Result<i64> {
        Ok(self.compacted)
    }

    fn changes(&self, wanted: &[u8]) -> Result<Vec<Change>> {
        let (mut reader, mut changes) = (Reader::new(&self.input, self.meta), Vec::new());
        for bucket in reader.buckets()?.iter().filter(|bucket| bucket.name == KEY_BUCKET) {
            reader.for_each(bucket, |item| {
                let (revision, KeyValue { key, .. }) = parse(item.key, item.value)?;
                if key == wanted && !key.is_empty() {
                    changes.push(Change {
                        entry: revision.entry(item.at, item.value),
                        is_deletion: revision.is_deletion,
                    });
                }
                Ok(())
            })?;
        }
        Ok(changes)
    }

    fn index(&self) -> &Index {
        &self.index
    }

    fn read_ahead(&self, upcoming: &mut dyn Iterator<Item = &Slot>) -> Result<()> {
        let budget = self.index.len().saturating_mul(AHEAD_PER_KEY).min(MAX_AHEAD);
        locked(self.ahead.lock()).fill(&self.input, upcoming.map(|slot| &slot.entry), budget as u32)
    }

    fn stop_reading_ahead(&self) {
        *locked(self.ahead.lock()) = ReadAhead::default();
    }

    fn read(&self, key: Bytes, entry: &Entry) -> Result<Record> {
        let fetched = locked(self.ahead.lock()).take(entry);
        let message =
            fetched.map_or_else(|| self.input.read(entry.at, entry.len as usize).map(Bytes::from), Ok)?;
        let is_same = |parsed: &KeyValue<'_>| (parsed.key, parsed.mod_revision) == (&key[..], entry.revision);
        let KeyValue { value, create_revision, lease, .. } =
            KeyValue::parse(&message).filter(is_same).ok_or_else(changed)?;
        // The key is not the message's, so that a report that lists it does not keep the value in memory.
        let record = Record::new(key, message.slice_ref(value), entry.revision);
        Ok(Record { create_revision, lease, ..record })
    }

    fn check_unchanged(&self) -> Result<()> {
        self.input.check_unchanged()
    }

    fn contents(&self, visit: &mut dyn FnMut(Content<'_>) -> Result<()>) -> Result<()> {
        let (mut reader, live) =
            (Reader::new(&self.input, self.meta).noting_unused(), LiveWrites::new(&self.index));
        for bucket in reader.buckets()? {
            reader.for_each(&bucket, |item| {
                if OTHER_BUCKETS.contains(&&bucket.name[..]) {
                    return Ok(());
                }
                if bucket.name != KEY_BUCKET {
                    let part = item.at - item.key.len() as u64..item.at + item.value.len() as u64;
                    return visit(Content::FreeSpace(&self.input, part));
                }
                let (revision, KeyValue { key, value, .. }) = parse(item.key, item.value)?;
                if revision.is_deletion || key.is_empty() {
                    return Ok(());
                }
                let place = live.place_of(&revision.entry(item.at, item.value));
                visit(Content::Value { place, key, value })
            })?;
        }
        for part in reader.unreached(hash::database_len(&self.input)) {
            visit(Content::FreeSpace(&self.input, part))?;
        }
        Ok(())
    }

    fn write_copy(&self, values: &mut NewValues, out: &Draft) -> Result<()> {
        copy::write(self, values, out.file())
    }

    fn ending(&self, copy: &File, len: u64) -> Result<Vec<u8>> {
        hash::of(copy, len).map(Vec::from)
    }
}
