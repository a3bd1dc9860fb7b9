//! Sealing plaintexts under the write key. A new value is given out only once it has opened to the same bytes.

use bytes::Bytes;

use super::finding::{OpenedObject, unreadable};
use super::pace::Cancel;
use super::retry::{KmsSign, Retries};
use super::timeouts::wait;
use super::walk::Walk;
use crate::chain::Chain;
use crate::config::Registry;
use crate::error::{ErrorKind, Result};
use crate::rotation::store::{Record, Store};
use crate::value::Context;

pub(crate) struct Resealer<'s> {
    writer: Registry,
    /// The same config with caches of its own. Opening a new value with the seed that just sealed it
    /// would not show that the KMS can unwrap that seed.
    reader: Registry,
    retries: Retries<'s>,
    cancel: &'s Cancel,
}

impl<'s> Resealer<'s> {
    pub(crate) fn new(walk: &Walk<'s, impl Store>) -> Result<Self> {
        let writer = walk.registry().clone();
        let reader =
            Registry::build(&writer.settings().clone().unobserved_reader(), None, writer.config().clone())?;
        Ok(Self {
            writer,
            reader,
            retries: Retries::new(walk.scan, walk.providers.clone()),
            cancel: &walk.scan.cancel,
        })
    }

    /// A new value for each object, to be stored at the key of the record beside it. The outer error is a KMS that stays
    /// down, or a cancellation.
    pub(crate) async fn reseal(&mut self, objects: &[(&Record, OpenedObject)]) -> Result<Vec<Result<Bytes>>> {
        let (writer, reader, cancel) = (&self.writer, &self.reader, self.cancel);
        if writer.kms_providers().is_empty() {
            // As lists, which draw their nonces at once.
            let mut values = Vec::with_capacity(objects.len());
            for run in objects.chunk_by(|(_, a), (_, b)| a.resource == b.resource) {
                let [writer, reader] = [writer, reader].map(|registry| registry.chain(&run[0].1.resource));
                let list = Vec::from_iter(
                    run.iter().map(|(record, object)| (&object.opened.data[..], Context::new(&record.key))),
                );
                for ((record, object), sealed) in run.iter().zip(writer.transform_list_to_storage(list).await)
                {
                    values.push(reopen(&reader, &record.key, &object.opened.data, sealed, cancel).await);
                }
            }
            return Ok(values);
        }
        // One by one, as the KMS can take them.
        let attempt = |index: usize| async move {
            let (Record { key, .. }, OpenedObject { resource, opened }) = &objects[index];
            let sealed =
                wait(writer.chain(resource).transform_to_storage(&opened.data, &Context::new(key)), cancel)
                    .await;
            let value = reopen(&reader.chain(resource), key, &opened.data, sealed, cancel).await;
            let sign = match &value {
                Ok(_) => KmsSign::Served,
                Err(error) if error.is_retryable() => KmsSign::Failed(error.clone()),
                Err(_) => KmsSign::None,
            };
            (value, sign)
        };
        self.retries.run(objects.len(), attempt, |_, _| {}).await
    }
}

async fn reopen(
    reader: &Chain,
    key: &[u8],
    plain: &[u8],
    sealed: Result<Vec<u8>>,
    cancel: &Cancel,
) -> Result<Bytes> {
    let value = sealed?;
    let error = match wait(reader.transform_from_storage(&value, &Context::new(key)), cancel).await {
        Ok(reopened) if *reopened.data == *plain => return Ok(value.into()),
        Ok(_) => unreadable(key, ErrorKind::Undecryptable, "it would open to other data"),
        Err(error) => error,
    };
    Err(error.context("the new value was not written"))
}
