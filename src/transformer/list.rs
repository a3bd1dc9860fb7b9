//! Turning a list of values into a [`ListOp`].

use crate::op::{ListOp, Op};
use crate::value::{Allowance, Caller, Context, Opened, Stored, Unsealed};

/// The most values that are sealed together. It fills the widest AES unit.
const MAX_TOGETHER: usize = 64;

/// No more values join a group that has this many bytes, so that a list of long values yields too.
const MAX_BYTES_TOGETHER: usize = 1 << 20;

/// `read` may keep the etcd key that it is given. The frames among `values` may inflate to `limit` bytes together.
#[inline]
pub(crate) fn read<'a>(
    values: Vec<(Stored<'a>, Context<'a>)>,
    limit: usize,
    mut read: impl FnMut(Stored<'a>, &'a [u8], &Context<'_>) -> Op<Opened> + Send + 'a,
) -> ListOp<'a, Opened> {
    let allowance = Allowance::new(limit);
    ListOp::new(values.into_iter(), move |(stored, cx), len| {
        *len = stored.len();
        let mut op = read(stored, cx.key(), &cx.called_by(Caller::List(&allowance)));
        // A compressed value costs what it inflates to.
        *len = op.success_mut().map_or(0, |opened| opened.data.len()).max(*len);
        op
    })
}

/// `together` seals a first part of the values that it is given, if it can. Each other value goes to `alone`.
pub(crate) fn write<'a>(
    values: Vec<Unsealed<'a>>,
    together: impl Fn(&[Unsealed<'a>]) -> Vec<Op<Vec<u8>>> + Send + 'a,
    alone: impl Fn(&[u8], &Context<'_>) -> Op<Vec<u8>> + Send + 'a,
) -> ListOp<'a, Vec<u8>> {
    let mut sealed = Vec::new().into_iter();
    ListOp::new(0..values.len(), move |at, len| {
        let (plain, cx) = &values[at];
        if sealed.len() == 0 {
            sealed = together(first_group(&values[at..])).into_iter();
        }
        *len = plain.len();
        sealed.next().unwrap_or_else(|| alone(plain, cx))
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
