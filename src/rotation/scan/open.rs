//! Opening one value, and believing the result only if an API server could use it.

use super::cancel::Cancel;
use super::patience::wait;
use crate::chain::Chain;
use crate::error::{Error, ErrorKind, Result};
use crate::format::header::{ENCRYPTED, Header};
use crate::format::object::looks_like_object;
use crate::rotation::store::Record;
use crate::support::escape::quoted;
use crate::value::{Context, Opened};

pub(super) async fn open(chain: &Chain, record: &Record, cancel: &Cancel) -> Result<Opened> {
    let opened =
        wait(chain.transform_from_storage(&record.value, &Context::new(&record.key)), cancel).await?;
    if is_encrypted(&opened.data) {
        let why =
            "it is encrypted twice, as by a rewrite through an encrypting proxy, so no API server can use it";
        return Err(unreadable(record, ErrorKind::Undecryptable, why));
    }
    // A wrong aescbc key passes the padding check once in 256 values. Rewriting what it gives would
    // destroy the value.
    if opened.authenticated || looks_like_object(&opened.data) {
        return Ok(opened);
    }
    let header = Header::parse(&record.value)?;
    let why = format!(
        "what {header} gives is not a Kubernetes object, so the value is damaged or the key is wrong"
    );
    Err(unreadable(record, ErrorKind::Undecryptable, &why))
}

/// Fails for a value that opens here, and would not in kube-apiserver. A rewrite mends it.
pub(super) fn check_not_shadowed(record: &Record, opened: &Opened) -> Result<()> {
    if !opened.is_shadowed {
        return Ok(());
    }
    let why = "an API server would take the garbage that an earlier key of the same name gives; rewrite the \
               store under this config";
    Err(unreadable(record, ErrorKind::Undecryptable, why))
}

pub(super) fn is_encrypted(value: &[u8]) -> bool {
    value.starts_with(ENCRYPTED.as_bytes())
}

pub(super) fn unreadable(record: &Record, kind: ErrorKind, why: &str) -> Error {
    Error::new(kind, format_args!("cannot read {}: {why}", quoted(&record.key)))
}
