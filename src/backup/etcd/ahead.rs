//! Reading the short values of a scan ahead of it.
//!
//! A scan goes by key and the file by revision, so each value would take a system call of its own. For a short
//! value that costs more than all the work on it. So many are fetched in one pass, in the order of the file.

use std::collections::VecDeque;
use std::mem;

use bytes::Bytes;

use crate::backup::index::Entry;
use crate::backup::input::Input;
use crate::error::Result;

/// For a longer message, a call of its own is no great part of its time.
const MAX_MESSAGE_LEN: u32 = 1 << 10;

/// Reading this many bytes that are not wanted takes about as long as a call.
const MAX_GAP_LEN: u64 = 8 << 10;
const MAX_READ_LEN: u64 = 128 << 10;

#[derive(Default)]
pub(super) struct ReadAhead {
    messages: Bytes,
    /// In the order in which they will be asked for.
    queue: VecDeque<Place>,
}

#[derive(Clone, Copy)]
struct Place {
    in_file: u64,
    in_memory: u32,
    len: u32,
}

impl ReadAhead {
    /// Fetches up to `budget` bytes from the front of `upcoming`, unless some are still waiting.
    pub(super) fn fill<'a>(
        &mut self,
        input: &Input,
        upcoming: impl Iterator<Item = &'a Entry>,
        budget: u32,
    ) -> Result<()> {
        if !self.queue.is_empty() {
            return Ok(());
        }
        let (mut places, mut len, mut left) = (Vec::new(), 0, budget);
        // Long messages count too, so that looking ahead has a bound.
        for entry in upcoming {
            let Some(rest) = left.checked_sub(entry.len) else { break };
            left = rest;
            if entry.len <= MAX_MESSAGE_LEN {
                places.push(Place { in_file: entry.at, in_memory: len, len: entry.len });
                len += entry.len;
            }
        }
        // The last buffer serves again, unless a record of it is still held.
        let mut messages = mem::take(&mut self.messages).try_into_mut().unwrap_or_default();
        messages.resize(len as usize, 0);
        let (mut in_file_order, mut buffer) = (places.clone(), Vec::new());
        in_file_order.sort_unstable_by_key(|place| place.in_file);
        let are_near = |a: &Place, b: &Place| {
            b.in_file <= a.end() + MAX_GAP_LEN && a.in_file / MAX_READ_LEN == b.in_file / MAX_READ_LEN
        };
        for run in in_file_order.chunk_by(are_near) {
            let start = run[0].in_file;
            let len = (run.iter().map(Place::end).fold(start, u64::max) - start) as usize;
            buffer.resize(buffer.len().max(len), 0);
            input.fill(start, &mut buffer[..len])?;
            for place in run {
                let message = &buffer[(place.in_file - start) as usize..][..place.len as usize];
                messages[place.in_memory as usize..][..message.len()].copy_from_slice(message);
            }
        }
        (self.messages, self.queue) = (messages.freeze(), places.into());
        Ok(())
    }

    /// The message of `entry`, if it is the next one.
    pub(super) fn take(&mut self, entry: &Entry) -> Option<Bytes> {
        let place =
            *self.queue.front().filter(|place| (place.in_file, place.len) == (entry.at, entry.len))?;
        self.queue.pop_front();
        Some(self.messages.slice(place.in_memory as usize..(place.in_memory + place.len) as usize))
    }
}

impl Place {
    fn end(&self) -> u64 {
        self.in_file + u64::from(self.len)
    }
}
