//! Reading and writing through the entries of a chain.

use std::vec;

use bytes::Bytes;

use super::best_match::BestMatch;
use super::selector::Matches;
use super::table::Dispatch;
use crate::error::{Error, Result};
use crate::format::header::is_encrypted;
use crate::observe::Direction;
use crate::op::{self, Op};
use crate::value::{Context, MAX_VALUE_LEN, Opened, Plaintext, Stored, Unsealed};

impl Dispatch<'_> {
    pub(crate) fn read(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        if stored.len() > MAX_VALUE_LEN {
            return self.refuse(Direction::FromStorage, too_long(stored.len()), cx);
        }
        match (self.table.selector.select(&stored), self.table.identity) {
            (Matches::One(position), _) => self.read_directly(position, stored, cx),
            (Matches::Many(positions), _) => {
                self.read_with_each(positions.into_iter(), BestMatch::default(), stored, cx)
            }
            (Matches::None, Some(identity)) if !is_encrypted(&stored) => {
                if self.reports_success() {
                    return self.read_with(identity, stored, cx);
                }
                Op::ready(Ok(Opened::of(stored.into_unencrypted(), identity != 0, false)))
            }
            (Matches::None, _) => self.refuse(Direction::FromStorage, self.unknown_key(&stored), cx),
        }
    }

    /// [`read_with`](Self::read_with), but a local key that nobody observes builds its result in one go.
    #[inline(always)]
    fn read_directly(&self, position: usize, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        let entry = &self.table.entries[position];
        let Some(cipher) = entry.cipher().filter(|_| !self.reports_success()) else {
            return self.read_with(position, stored, cx);
        };
        match cipher.open(entry.prefix.len(), stored, cx) {
            Some(data) => Op::ready(Ok(Opened::of(data, position != 0, cipher.authenticates()))),
            None => {
                let attempt = self.attempt(Direction::FromStorage, position);
                Op::ready(Err(self.fail(attempt, Error::undecryptable(), cx)))
            }
        }
    }

    #[inline(never)]
    fn read_with(&self, position: usize, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        let attempt = self.attempt(Direction::FromStorage, position);
        let op = self.table.entries[position].open(stored, cx);
        self.conclude(attempt, op, cx, move |opened: &mut Opened| {
            opened.stale |= position != 0;
            Ok(())
        })
    }

    /// Entries borrow the value, as a failed open may ruin it. Only the last may have the buffer.
    #[cold]
    fn read_with_each(
        &self,
        mut positions: vec::IntoIter<usize>,
        mut best: BestMatch,
        stored: Stored<'_>,
        cx: &Context<'_>,
    ) -> Op<Opened> {
        let unfinished = loop {
            let Some(position) = positions.next() else {
                return Op::ready(best.finish());
            };
            if positions.len() == 0 {
                let last = self.read_with(position, stored, cx);
                return last.then(move |result| best.add(result).map_or_else(|| best.finish(), Ok));
            }
            match self.read_with(position, (&stored).into(), cx).finished().map(|result| best.add(result)) {
                Ok(Some(opened)) => return Op::ready(Ok(opened)),
                Ok(None) => {}
                Err(op) => break op,
            }
        };
        let (this, stored, etcd_key) = (self.keep(), stored.into_owned(), cx.key().to_vec());
        unfinished.then_op(move |result| match best.add(result) {
            Some(opened) => Op::ready(Ok(opened)),
            None => this.dispatch().read_with_each(positions, best, stored, &Context::new(&etcd_key)),
        })
    }

    pub(crate) fn write(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        if plain.len() > MAX_VALUE_LEN {
            return self.refuse(Direction::ToStorage, too_long(plain.len()), cx);
        }
        let (attempt, start) = (self.attempt(Direction::ToStorage, 0), out.len());
        if self.writes_plaintext() && !self.table.is_left_to_identity(plain) {
            let why =
                "the data starts \"k8s:enc:\", or with a provider's prefix, so it could never be read back";
            return Op::ready(Err(self.fail(attempt, Error::invalid_input(why), cx)));
        }
        let op = self.table.entries[0].seal(plain, cx, out);
        self.conclude(attempt, op, cx, move |out: &mut Vec<u8>| check_len(out.len().saturating_sub(start)))
    }

    pub(crate) fn write_bytes(&self, plain: Bytes, cx: &Context<'_>) -> Op<Bytes> {
        if self.writes_plaintext() && self.table.is_left_to_identity(&plain) {
            let attempt = self.attempt(Direction::ToStorage, 0);
            return self
                .conclude(attempt, Op::ready(Ok(plain)), cx, |plain: &mut Bytes| check_len(plain.len()));
        }
        let plain = Plaintext::given_up(plain);
        self.write(&plain, cx, Vec::new()).and_then(|stored| Ok(stored.into()))
    }

    pub(crate) fn may_write_together(&self) -> bool {
        self.table.entries[0].may_seal_together()
    }

    /// A finished write for each of `values`, or none if they have to be written one by one.
    pub(crate) fn write_together(&self, values: &[Unsealed<'_>]) -> Vec<Op<Vec<u8>>> {
        if !self.may_write_together() || values.iter().any(|(plain, _)| plain.len() > MAX_VALUE_LEN) {
            return Vec::new();
        }
        let attempt = self.attempt(Direction::ToStorage, 0);
        let sealed = self.table.entries[0].seal_together(values).unwrap_or_default();
        let attempt = attempt.shared_by(values.len());
        let conclude = |(stored, (_, cx)): (Vec<u8>, &Unsealed<'_>)| {
            self.conclude(attempt, Op::ready(Ok(stored)), cx, |stored: &mut Vec<u8>| check_len(stored.len()))
        };
        sealed.into_iter().zip(values).map(conclude).collect()
    }

    pub(crate) fn refresh(&self) -> Op<()> {
        op::all(self.table.entries.iter().map(|entry| entry.refresh()))
    }

    pub(crate) fn check_health(&self) -> Op<()> {
        op::all(self.table.entries.iter().map(|entry| entry.check_health()))
    }

    #[cfg(feature = "config")]
    pub(crate) fn reads_plaintext(&self) -> bool {
        self.table.identity.is_some()
    }

    pub(crate) fn is_identity(&self) -> bool {
        self.writes_plaintext() && self.table.entries.iter().all(|entry| entry.is_identity())
    }

    pub(crate) fn writes_plaintext(&self) -> bool {
        self.table.identity == Some(0)
    }
}

/// What could not be read back is not written.
#[inline]
fn check_len(stored_len: usize) -> Result<()> {
    if stored_len <= MAX_VALUE_LEN { Ok(()) } else { Err(too_long(stored_len)) }
}

#[cold]
fn too_long(len: usize) -> Error {
    Error::invalid_input(format_args!(
        "the value has {len} bytes, over the limit of {} MiB",
        MAX_VALUE_LEN >> 20
    ))
}
