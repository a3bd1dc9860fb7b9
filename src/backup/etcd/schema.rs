//! What etcd keeps in its buckets.

use crate::backup::index::Entry;
use crate::backup::input::{array, damaged};
use crate::error::Result;
use crate::format::protobuf::{Reader, Value, put_bytes};

/// Every write and deletion that has not been compacted, by revision.
pub(super) const KEY_BUCKET: &[u8] = b"key";
pub(super) const META_BUCKET: &[u8] = b"meta";

/// The buckets of etcd 3.4 to 3.7 that hold no values.
pub(super) const OTHER_BUCKETS: [&[u8]; 9] = [
    b"alarm",
    b"auth",
    b"authRoles",
    b"authUsers",
    b"cluster",
    b"lease",
    b"members",
    b"members_removed",
    META_BUCKET,
];

/// The keys in the meta bucket that say how far history has been dropped.
pub(super) const COMPACTION_MARKS: [&[u8]; 2] = [b"finishedCompactRev", b"scheduledCompactRev"];

const REVISION_LEN: usize = 17;

// The fields of `mvccpb.KeyValue`.
const KEY: u64 = 1;
const CREATE_REVISION: u64 = 2;
const MOD_REVISION: u64 = 3;
const VALUE: u64 = 5;
const LEASE: u64 = 6;

/// A key of the key bucket.
pub(super) struct Revision {
    pub(super) main: i64,
    pub(super) sub: u32,
    pub(super) is_deletion: bool,
}

impl Revision {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let main = i64::from_be_bytes(array(bytes, 0));
        let sub = u32::try_from(u64::from_be_bytes(array(bytes, 9)));
        match (bytes.get(8), bytes.get(REVISION_LEN..), sub) {
            (Some(b'_'), Some(mark @ ([] | [b't'])), Ok(sub)) if main >= 0 => {
                Ok(Self { main, sub, is_deletion: !mark.is_empty() })
            }
            _ => Err(damaged("a revision is malformed")),
        }
    }

    /// The write of this revision, whose `message` is at offset `at`.
    pub(super) fn entry(&self, at: u64, message: &[u8]) -> Entry {
        Entry { revision: self.main, sub_revision: self.sub, at, len: message.len() as u32 }
    }
}

pub(super) fn revision_bytes(main: i64) -> Vec<u8> {
    [&main.to_be_bytes()[..], b"_", &[0; 8]].concat()
}

/// A value of the key bucket.
#[derive(Default)]
pub(super) struct KeyValue<'a> {
    /// Empty in the mark that a restore with `--bump-revision` leaves.
    pub(super) key: &'a [u8],
    pub(super) value: &'a [u8],
    pub(super) create_revision: i64,
    pub(super) mod_revision: i64,
    pub(super) lease: i64,
}

impl<'a> KeyValue<'a> {
    #[inline]
    pub(super) fn parse(message: &'a [u8]) -> Option<Self> {
        let (mut reader, mut parsed) = (Reader(message), Self::default());
        while !reader.is_empty() {
            match reader.field()? {
                (KEY, Value::Bytes(key)) => parsed.key = key,
                (VALUE, Value::Bytes(value)) => parsed.value = value,
                (CREATE_REVISION, Value::Varint(revision)) => parsed.create_revision = revision as i64,
                (MOD_REVISION, Value::Varint(revision)) => parsed.mod_revision = revision as i64,
                (LEASE, Value::Varint(lease)) => parsed.lease = lease as i64,
                (KEY | VALUE | CREATE_REVISION | MOD_REVISION | LEASE, _) => return None,
                _ => {}
            }
        }
        Some(parsed)
    }
}

/// Makes `out` a copy of `message` that has `value`, and all else as it was.
pub(super) fn replace_value(message: &[u8], value: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (mut reader, mut value) = (Reader(message), Some(value));
    out.clear();
    while !reader.is_empty() {
        let from_field = reader.0;
        match reader.field()? {
            (VALUE, _) => put_bytes(out, VALUE, value.take()?),
            _ => out.extend_from_slice(&from_field[..from_field.len() - reader.0.len()]),
        }
    }
    // etcd leaves an empty value out.
    if let Some(value) = value.filter(|value| !value.is_empty()) {
        put_bytes(out, VALUE, value);
    }
    Some(())
}
