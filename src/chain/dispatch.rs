//! Reading and writing through the entries of a chain.

use bytes::Bytes;

use super::best_match::BestMatch;
use super::list;
use super::selector::Matches;
use super::table::Dispatch;
use crate::error::{Error, Result};
use crate::format::header::is_encrypted;
use crate::observe::Direction;
use crate::op::{Needs, Op, State, Step};
use crate::value::{Context, MAX_VALUE_LEN, Opened, Plaintext, Stored, Unsealed};

impl Dispatch<'_> {
    pub(crate) fn read(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        if stored.len() > MAX_VALUE_LEN {
            return self.refuse(Direction::FromStorage, too_long(stored.len()), cx);
        }
        match (self.table.selector.select(&stored), self.table.identity) {
            (Matches::One(position), _) => self.read_directly(position, stored, cx),
            (Matches::Many(positions), _) => self.read_with_each(positions, stored, cx),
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
    fn read_with_each(&self, positions: Vec<usize>, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        let (mut positions, mut best) = (positions.into_iter(), BestMatch::default());
        let waiting = loop {
            let Some(position) = positions.next() else {
                return Op::ready(best.finish());
            };
            if positions.len() == 0 {
                let last = self.read_with(position, stored, cx);
                return last.then(move |result| best.add(result).map_or_else(|| best.finish(), Ok));
            }
            match self.read_with(position, (&stored).into(), cx).into_state() {
                State::Ready(result) => match best.add(result) {
                    Some(opened) => return Op::ready(Ok(opened)),
                    None => continue,
                },
                State::Pending(future) => break future,
            }
        };
        let (this, stored, etcd_key) = (self.to_chain(), stored.into_owned(), cx.key().to_vec());
        Op::new(async move {
            let mut result = waiting.await;
            loop {
                match (best.add(result), positions.next()) {
                    (Some(opened), _) => return Ok(opened),
                    (None, Some(next)) => {
                        result =
                            this.dispatch().read_with(next, (&stored).into(), &Context::new(&etcd_key)).await
                    }
                    (None, None) => return best.finish(),
                }
            }
        })
    }

    pub(crate) fn write(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        if plain.len() > MAX_VALUE_LEN {
            return self.refuse(Direction::ToStorage, too_long(plain.len()), cx);
        }
        let (attempt, start) = (self.attempt(Direction::ToStorage, 0), out.len());
        let op = self.table.entries[0].seal(plain, cx, out);
        self.conclude(attempt, op, cx, move |out: &mut Vec<u8>| check_len(out.len().saturating_sub(start)))
    }

    pub(crate) fn write_bytes(&self, plain: Bytes, cx: &Context<'_>) -> Op<Bytes> {
        if self.writes_plaintext() && !is_encrypted(&plain) {
            let attempt = self.attempt(Direction::ToStorage, 0);
            return self
                .conclude(attempt, Op::ready(Ok(plain)), cx, |plain: &mut Bytes| check_len(plain.len()));
        }
        let plain = Plaintext::given_up(plain);
        self.write(&plain, cx, Vec::new()).and_then(|stored| Ok(stored.into()))
    }

    /// Appends one step to `steps` for each of `values`, which are sealed together if they can be.
    pub(crate) fn write_together(&self, values: &[Unsealed<'_>], steps: &mut Vec<Step<Vec<u8>>>) {
        let attempt = self.attempt(Direction::ToStorage, 0);
        let are_short_enough = values.iter().all(|(plain, _)| plain.len() <= MAX_VALUE_LEN);
        let sealed = if are_short_enough { self.table.entries[0].seal_together(values) } else { None };
        let attempt = attempt.shared_by(values.len());
        let needs = Needs { provider: Some(list::hash(&self.table.entries[0].prefix)), shared_call: None };
        let step = |op, (plain, _): &Unsealed<'_>| Step { op, len: plain.len(), needs };
        let conclude = |stored, value: &Unsealed<'_>| {
            let check = |stored: &mut Vec<u8>| check_len(stored.len());
            step(self.conclude(attempt, Op::ready(Ok(stored)), &value.1, check), value)
        };
        match sealed {
            Some(sealed) => {
                steps.extend(sealed.into_iter().zip(values).map(|(stored, value)| conclude(stored, value)))
            }
            None => steps
                .extend(values.iter().map(|value| step(self.write(value.0, &value.1, Vec::new()), value))),
        }
    }

    #[cfg(feature = "config")]
    pub(crate) fn reads_plaintext(&self) -> bool {
        self.table.identity.is_some()
    }

    pub(crate) fn is_identity(&self) -> bool {
        self.writes_plaintext() && self.table.entries.iter().all(|entry| entry.prefix.is_empty())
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
