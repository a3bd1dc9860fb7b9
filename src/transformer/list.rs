//! Turning a list of values into a [`ListOp`].

use crate::op::{ListOp, Op};
use crate::value::{Allowance, Caller, Context, Opened, Stored, Unsealed};

/// The most values that are sealed together. It fills the widest AES unit.
const MAX_TOGETHER: usize = 64;

/// No more values join a group that has this many bytes, so that a list of long values yields too.
const MAX_BYTES_TOGETHER: usize = 1 << 20;

/// The frames among `values` may inflate to `limit` bytes together.
#[inline]
pub(crate) fn read<'a>(
    values: Vec<(Stored<'a>, Context<'a>)>,
    limit: usize,
    mut read: impl FnMut(Stored<'a>, &Context<'_>) -> Op<Opened> + Send + 'a,
) -> ListOp<'a, Opened> {
    let (mut values, allowance) = (values.into_iter(), Allowance::new(limit));
    ListOp::new(values.len(), move || {
        let (stored, cx) = values.next()?;
        let (stored_len, mut op) = (stored.len(), read(stored, &cx.called_by(Caller::List(&allowance))));
        // A compressed value costs what it inflates to.
        let len = op.success_mut().map_or(stored_len, |opened| stored_len.max(opened.data.len()));
        Some((op, len))
    })
}

/// `together` seals a first part of the values that it is given, if it can. Each other value goes to `alone`.
pub(crate) fn write<'a>(
    values: Vec<Unsealed<'a>>,
    together: impl Fn(&[Unsealed<'a>]) -> Vec<Op<Vec<u8>>> + Send + 'a,
    alone: impl Fn(&[u8], &Context<'_>) -> Op<Vec<u8>> + Send + 'a,
) -> ListOp<'a, Vec<u8>> {
    let (mut next, mut sealed) = (0, Vec::new().into_iter());
    ListOp::new(values.len(), move || {
        let (plain, cx) = values.get(next)?;
        if sealed.len() == 0 {
            sealed = together(first_group(&values[next..])).into_iter();
        }
        next += 1;
        Some((sealed.next().unwrap_or_else(|| alone(plain, cx)), plain.len()))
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
