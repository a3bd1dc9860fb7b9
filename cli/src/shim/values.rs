//! Sealing the values of a request, and opening those of a reply.

use k8s_enc::config::ByKey;
use k8s_enc::{Context, Error, ErrorKind};
use tonic::{Code, Status};

use super::protobuf::Message;
use super::schema::{self, KEY, KEY_VALUE_VALUE, Kind, PUT_IGNORE_VALUE, PUT_VALUE};
use crate::common::output::log;

/// Seals every value that `request` would store. If one cannot be sealed, the whole request fails.
pub(crate) async fn seal(by_key: &ByKey, kind: Kind, mut request: Message) -> Result<Message, Status> {
    let (mut puts, mut plain) = (Vec::new(), Vec::new());
    for put in schema::puts(kind, &mut request)? {
        let value = put.bytes(PUT_VALUE)?;
        if value.is_empty() && put.number(PUT_IGNORE_VALUE)? != 0 {
            // etcd keeps the stored value, and refuses a request that brings another.
            put.set_bytes(PUT_VALUE, value);
        } else {
            plain.push((put.bytes(KEY)?, value));
            puts.push(put);
        }
    }

    let list = by_key.transform_list_to_storage(plain.iter().map(|(key, value)| (value, Context::new(key))));
    for (put, sealed) in puts.into_iter().zip(list.await) {
        let sealed =
            sealed.map_err(|error| Status::new(code(&error), format!("nothing was written: {error}")))?;
        put.set_bytes(PUT_VALUE, sealed.into());
    }
    Ok(request)
}

/// Opens every value in `part`, which has fields of a `kind` of message within a reply. One that cannot be opened is
/// never passed on.
pub(crate) async fn open(
    by_key: &ByKey,
    reply_kind: Kind,
    kind: Kind,
    mut part: Message,
) -> Result<Message, Status> {
    let (mut fields, mut keys, mut stored) = (Vec::new(), Vec::new(), Vec::new());
    for (kind, field) in schema::key_values(kind, &mut part)? {
        let key_value = field.message()?;
        let value = key_value.take_bytes(KEY_VALUE_VALUE)?;
        // A DELETE event and a `keys_only` range have keys without values.
        if !value.is_empty() {
            keys.push(key_value.bytes(KEY)?);
            stored.push(value);
            fields.push((kind, field));
        }
    }

    // Each value is decrypted where it lies in the reply.
    let list = by_key.transform_list_from_storage(stored.into_iter().zip(keys.iter().map(Context::new)));
    for ((kind, field), opened) in fields.into_iter().zip(list.await) {
        match opened {
            Ok(opened) => field.message()?.set_bytes(KEY_VALUE_VALUE, opened.data.into_bytes()),
            // Deleting or replacing a bad value is the cure, so its event has to get through. Clients
            // allow for a missing `prev_kv`, since etcd leaves out one that it has compacted.
            Err(error) if kind == Kind::EventPrevKv => {
                log(format_args!("left the previous value out of a watch event: {error}"));
                field.remove();
            }
            Err(error) => return Err(unreadable(reply_kind, &error)),
        }
    }
    Ok(part)
}

fn unreadable(reply_kind: Kind, error: &Error) -> Status {
    match reply_kind {
        // The request may have written, so this must not be a code that invites another try.
        Kind::PutResponse | Kind::DeleteRangeResponse | Kind::TxnResponse => Status::unknown(format!(
            "etcd carried out the request, but a value in its reply cannot be read: {error}"
        )),
        _ => Status::new(code(error), error.to_string()),
    }
}

/// etcd's clients try again on `Unavailable`, which suits a KMS that is down. They give up on the others.
fn code(error: &Error) -> Code {
    match error.kind() {
        ErrorKind::Unavailable => Code::Unavailable,
        ErrorKind::InvalidInput => Code::InvalidArgument,
        ErrorKind::Undecryptable => Code::DataLoss,
        _ => Code::FailedPrecondition,
    }
}
