//! Writing a database that is as etcd would leave it after a compaction and a defragmentation.

use std::collections::BTreeMap;
use std::fs::File;

use super::schema::{
    COMPACTION_MARKS, KEY_BUCKET, META_BUCKET, OTHER_BUCKETS, replace_value, revision_bytes,
};
use super::{EtcdFile, parse};
use crate::backup::bolt::{Bucket, Reader, Writer};
use crate::backup::database::NewValues;
use crate::backup::input::{changed, damaged, write_failed};
use crate::error::{Error, Result};
use crate::support::escape::quoted;

pub(super) fn write(source: &EtcdFile, values: &mut NewValues, out: &File) -> Result<()> {
    let mut reader = Reader::new(&source.input, source.meta);
    let mut writer = Writer::new(out, source.meta.page_size).map_err(write_failed)?;
    for bucket in reader.buckets()? {
        match &bucket.name[..] {
            KEY_BUCKET => write_keys(source.revision, &mut reader, &bucket, values, &mut writer)?,
            META_BUCKET => write_meta(source.revision, &mut reader, &bucket, &mut writer)?,
            name if OTHER_BUCKETS.contains(&name) => {
                reader.for_each(&bucket, |item| writer.put(item.key, item.value).map_err(write_failed))?;
            }
            // It may hold values, so only an empty one is kept.
            name => reader.for_each(&bucket, |_| {
                Err(Error::invalid_input(format_args!(
                    "it holds the bucket {}, which is not etcd's and would be copied unread",
                    quoted(name)
                )))
            })?,
        }
        writer.end_bucket(&bucket).map_err(write_failed)?;
    }
    writer.finish().map_err(write_failed)
}

/// Keeps the live keys. Like etcd, it also keeps the deletions of the latest revision, because
/// `etcdutl` takes a snapshot's revision from the last item.
fn write_keys(
    latest: i64,
    reader: &mut Reader<'_>,
    bucket: &Bucket,
    values: &mut NewValues,
    writer: &mut Writer<'_>,
) -> Result<()> {
    let (mut next, mut message) = (values.next().transpose()?, Vec::new());
    reader.for_each(bucket, |item| {
        if let Some((_, value)) = next.take_if(|(entry, _)| entry.at == item.at) {
            replace_value(item.value, &value, &mut message)
                .ok_or_else(|| damaged("a record has two values"))?;
            next = values.next().transpose()?;
            return writer.put(item.key, &message).map_err(write_failed);
        }
        let (revision, parsed) = parse(item.key, item.value)?;
        if revision.main == latest
            && parsed.value.is_empty()
            && (revision.is_deletion || parsed.key.is_empty())
        {
            writer.put(item.key, item.value).map_err(write_failed)?;
        }
        Ok(())
    })?;
    if next.is_some() { Err(changed()) } else { Ok(()) }
}

/// Marks all history as compacted. etcd then refuses to serve it, and does not start at an earlier revision.
fn write_meta(latest: i64, reader: &mut Reader<'_>, bucket: &Bucket, writer: &mut Writer<'_>) -> Result<()> {
    let mut items = BTreeMap::new();
    reader.for_each(bucket, |item| {
        items.insert(item.key.to_vec(), item.value.to_vec());
        Ok(())
    })?;
    items.extend(COMPACTION_MARKS.map(|mark| (mark.to_vec(), revision_bytes(latest))));
    items.iter().try_for_each(|(key, value)| writer.put(key, value)).map_err(write_failed)
}
