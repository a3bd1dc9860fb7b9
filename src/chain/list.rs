//! Turning a list of values into the steps of a [`ListOp`].

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::format::{envelope, kms_v2};
use crate::op::{ListOp, Op, Step};
use crate::value::{Context, Opened, Stored, Unsealed};

/// The most values that are sealed together. It fills the widest AES unit.
const MAX_TOGETHER: usize = 64;

/// No more values join a group that has this many bytes, so that a list of long values yields too.
const MAX_BYTES_TOGETHER: usize = 1 << 20;

pub(crate) fn read<'a>(
    values: impl IntoIterator<Item = (impl Into<Stored<'a>>, Context<'a>)>,
    read: impl Fn(Stored<'a>, &Context<'a>) -> Op<Opened> + Send + 'a,
) -> ListOp<'a, Opened> {
    let values: Vec<_> = values.into_iter().map(|(stored, cx)| (stored.into(), cx)).collect();
    let mut values = values.into_iter();
    ListOp::new(values.len(), move |is_any_waiting| {
        let (stored, cx) = values.next()?;
        let shared_call = if is_any_waiting { seed_hash(&stored) } else { None };
        Some(Step { len: stored.len(), shared_call, op: read(stored, &cx) })
    })
}

/// `write` must append one operation for each value that it is given.
pub(crate) fn write<'a, P: AsRef<[u8]> + ?Sized + 'a>(
    values: impl IntoIterator<Item = (&'a P, Context<'a>)>,
    write: impl Fn(&[Unsealed<'a>], &mut Vec<Op<Vec<u8>>>) + Send + 'a,
) -> ListOp<'a, Vec<u8>> {
    let values: Vec<_> = values.into_iter().map(|(plain, cx)| (plain.as_ref(), cx)).collect();
    // The operations of the current group, with the one for `values[next]` last.
    let (mut next, mut ops) = (0, Vec::with_capacity(values.len().min(MAX_TOGETHER)));
    ListOp::new(values.len(), move |_| {
        let (plain, _) = values.get(next)?;
        if ops.is_empty() {
            write(first_group(&values[next..]), &mut ops);
            ops.reverse();
        }
        next += 1;
        Some(Step { len: plain.len(), shared_call: None, op: ops.pop()? })
    })
}

fn first_group<'v, 'a>(values: &'v [Unsealed<'a>]) -> &'v [Unsealed<'a>] {
    let (mut count, mut bytes) = (0, 0);
    while count < values.len().min(MAX_TOGETHER) && bytes < MAX_BYTES_TOGETHER {
        bytes += values[count].0.len();
        count += 1;
    }
    &values[..count]
}

/// The same for KMS v2 values of one provider and one seed, which one Decrypt serves.
fn seed_hash(stored: &[u8]) -> Option<u64> {
    let (name, message) = kms_v2::split(stored)?;
    let source = &message[envelope::leading_data(message)?.end..];
    let mut hasher = DefaultHasher::new();
    (name, source).hash(&mut hasher);
    Some(hasher.finish())
}
