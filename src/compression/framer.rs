//! Putting one plaintext into a frame or taking it out.

use std::time::Duration;

use bytes::Bytes;

use super::policy::Policy;
use crate::error::{Error, Result};
use crate::format::frame::{self, Frame, MAX_INFLATED_LEN, is_frame};
use crate::observe::{Direction, Event, Framing, Hook};
use crate::op::Op;
use crate::resource::{RawResource, Resource};
use crate::value::{Allowance, Caller, Context, Opened, Plaintext};

/// One resource's policy, and who is told of its work.
#[derive(Clone, Copy)]
pub(crate) struct Framer<'a> {
    pub(crate) policy: Policy,
    pub(crate) hook: &'a Hook,
    pub(crate) resource: RawResource<'a>,
}

impl Framer<'_> {
    /// Has `seal` encrypt `plain`, or its frame if it needs one.
    #[inline]
    pub(crate) fn write(
        &self,
        plain: &[u8],
        cx: &Context<'_>,
        seal: impl FnOnce(&[u8], &Context<'_>) -> Op<Vec<u8>>,
    ) -> Op<Vec<u8>> {
        match self.frame(plain, cx) {
            Ok(None) => seal(plain, &cx.called_by(Caller::Compression)),
            Ok(Some(frame)) => seal(&frame, &cx.called_by(Caller::Frame(&plain))),
            Err(error) => Op::ready(Err(error)),
        }
    }

    /// Like [`write`](Self::write), but a value that needs no frame is not copied.
    pub(crate) fn write_bytes(
        &self,
        plain: Bytes,
        cx: &Context<'_>,
        seal: impl FnOnce(Bytes, &Context<'_>) -> Op<Bytes>,
    ) -> Op<Bytes> {
        let op = match self.frame(&plain, cx) {
            Ok(None) => return seal(plain, &cx.called_by(Caller::Compression)),
            Ok(Some(frame)) => seal(frame.into_bytes(), &cx.called_by(Caller::Frame(&&plain[..]))),
            Err(error) => Op::ready(Err(error)),
        };
        drop(Plaintext::given_up(plain));
        op
    }

    /// Whether a write of `plain` needs nothing of this layer.
    pub(crate) fn passes(&self, plain: &[u8]) -> bool {
        !self.policy.frames(plain) && (!self.hook.is_set() || self.policy == Policy::NONE)
    }

    /// The frame to encrypt in place of `plain`, if it needs one.
    #[inline]
    fn frame(&self, plain: &[u8], cx: &Context<'_>) -> Result<Option<Plaintext>> {
        if matches!(cx.caller, Caller::Compression | Caller::Frame(_)) {
            return Err(compressed_twice(cx));
        }
        Ok(if self.passes(plain) { None } else { self.frame_in_full(plain, cx) })
    }

    fn frame_in_full(&self, plain: &[u8], cx: &Context<'_>) -> Option<Plaintext> {
        let (framed, framing, elapsed) = if is_frame(plain) {
            (Some(frame::stored(plain)), Framing::Stored, None)
        } else if self.policy.frames(plain) {
            let stopwatch = self.hook.start();
            match frame::deflated(plain) {
                Some(framed) => (Some(framed), Framing::Deflated, Some(stopwatch.elapsed())),
                None => (Some(frame::stored(plain)), Framing::Stored, Some(stopwatch.elapsed())),
            }
        } else {
            (None, why_unframed(self.policy, plain), None)
        };
        self.report(Direction::ToStorage, framing, false, elapsed, cx);
        framed
    }

    /// Takes the value that `op` opens out of its frame, now or when it comes.
    #[inline]
    pub(crate) fn read(&self, op: &mut Op<Opened>, cx: &Context<'_>) {
        match op.success_mut() {
            Some(opened) if self.passes(&opened.data) => {}
            _ => self.read_in_full(op, cx),
        }
    }

    #[inline(never)]
    fn read_in_full(&self, op: &mut Op<Opened>, cx: &Context<'_>) {
        let allowance = if let Caller::List(allowance) = cx.caller { Some(allowance) } else { None };
        if let Some(opened) = op.success_mut() {
            if let Err(error) = self.unframe(opened, cx, allowance) {
                *op = Op::ready(Err(error));
            }
            return;
        }
        let (policy, hook, resource) = (self.policy, self.hook.clone(), self.resource.joined());
        let (etcd_key, allowance) = (cx.key().to_vec(), allowance.map(Allowance::share));
        *op = op.take().and_then(move |mut opened| {
            let framer = Framer { policy, hook: &hook, resource: Resource::parse(&resource).into() };
            framer.unframe(&mut opened, &Context::new(&etcd_key), allowance.as_ref()).map(|()| opened)
        });
    }

    /// Replaces a frame with its value, and marks as stale what a write would give another form.
    fn unframe(&self, opened: &mut Opened, cx: &Context<'_>, allowance: Option<&Allowance>) -> Result<()> {
        if is_frame(&opened.data) {
            return self.open_frame(opened, cx, allowance).map_err(|error| self.refuse(error, cx));
        }
        let stale = self.policy.frames(&opened.data);
        opened.stale |= stale;
        if self.policy != Policy::NONE {
            self.report(Direction::FromStorage, why_unframed(self.policy, &opened.data), stale, None, cx);
        }
        Ok(())
    }

    fn open_frame(&self, opened: &mut Opened, cx: &Context<'_>, allowance: Option<&Allowance>) -> Result<()> {
        let (framing, elapsed) = match Frame::parse(&opened.data)? {
            Frame::Stored => {
                let len = opened.data.len();
                opened.data.keep(frame::HEADER_LEN..len);
                (Framing::Stored, None)
            }
            Frame::Deflated(stream) => {
                allowance.map_or(Ok(()), |allowance| allowance.take(stream.len))?;
                let stopwatch = self.hook.start();
                opened.data = stream.inflate()?;
                (Framing::Deflated, Some(stopwatch.elapsed()))
            }
        };
        let stale = !self.policy.frames(&opened.data);
        opened.stale |= stale;
        self.report(Direction::FromStorage, framing, stale, elapsed, cx);
        Ok(())
    }

    fn report(
        &self,
        direction: Direction,
        framing: Framing,
        stale: bool,
        elapsed: Option<Duration>,
        cx: &Context<'_>,
    ) {
        if self.hook.is_set() {
            let (resource, etcd_key) = (&self.resource.joined(), cx.key());
            self.hook.emit(Event::Framed { resource, etcd_key, direction, framing, stale, elapsed });
        }
    }

    #[cold]
    fn refuse(&self, error: Error, cx: &Context<'_>) -> Error {
        let (error, resource) = (error.about_key("cannot read", cx.key(), ""), &self.resource.joined());
        self.hook.emit(Event::FrameRefused { resource, etcd_key: cx.key(), error: &error });
        error
    }
}

fn why_unframed(policy: Policy, plain: &[u8]) -> Framing {
    match plain.len() {
        _ if policy.frames(plain) => Framing::NotYet,
        ..=MAX_INFLATED_LEN => Framing::TooShort,
        _ => Framing::TooLong,
    }
}

#[cold]
fn compressed_twice(cx: &Context<'_>) -> Error {
    let why =
        "one compression layer wraps another, and no server reads a frame inside a frame; leave one out";
    Error::invalid_input(why).about_key("cannot write", cx.key(), "")
}
