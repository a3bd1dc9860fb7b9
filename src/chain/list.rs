//! Turning a list of values into the steps of a [`ListOp`].

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::format::header::Header;
use crate::format::{envelope, kms_v2};
use crate::op::{ListOp, Needs, Op, Step};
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
    ListOp::new(values.len(), move |wants_needs| {
        let (stored, cx) = values.next()?;
        let needs = if wants_needs { needs_of(&stored) } else { Needs::default() };
        let (stored_len, mut op) = (stored.len(), read(stored, &cx));
        // A compressed value costs what it inflates to.
        let len = op.success_mut().map_or(stored_len, |opened| stored_len.max(opened.data.len()));
        Some(Step { len, needs, op })
    })
}

/// `write` must append one step for each value that it is given.
pub(crate) fn write<'a, P: AsRef<[u8]> + ?Sized + 'a>(
    values: impl IntoIterator<Item = (&'a P, Context<'a>)>,
    write: impl Fn(&[Unsealed<'a>], &mut Vec<Step<Vec<u8>>>) + Send + 'a,
) -> ListOp<'a, Vec<u8>> {
    let values: Vec<_> = values.into_iter().map(|(plain, cx)| (plain.as_ref(), cx)).collect();
    // Where the next group starts, and the steps that are left of the current one, in reverse.
    let (mut next, mut steps) = (0, Vec::with_capacity(values.len().min(MAX_TOGETHER)));
    ListOp::new(values.len(), move |_| {
        if steps.is_empty() && next < values.len() {
            let group = first_group(&values[next..]);
            next += group.len();
            write(group, &mut steps);
            steps.reverse();
        }
        steps.pop()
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

fn needs_of(stored: &[u8]) -> Needs {
    let provider =
        Header::parse(stored).ok().map(|header| hash((header.provider(), header.version(), header.name())));
    Needs { provider, shared_call: seed_hash(stored) }
}

/// The same for KMS v2 values of one provider and one seed, which one Decrypt serves.
fn seed_hash(stored: &[u8]) -> Option<u64> {
    let (name, message) = kms_v2::split(stored)?;
    Some(hash((name, &message[envelope::leading_data(message)?.end..])))
}

pub(super) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
