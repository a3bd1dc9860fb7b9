//! Putting one plaintext into a frame or taking it out, under the policy for its key.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::policy::{Policies, Policy};
use crate::error::{Error, Result};
use crate::format::frame::{self, Frame, MAX_INFLATED_LEN, is_frame};
use crate::observe::{Direction, Event, Framing, Hook};
use crate::resource::layout::{Location, Locator};
use crate::resource::{RawResource, Resource};
use crate::value::{Context, Opened, Plaintext};

#[derive(Clone)]
pub(super) struct Framer {
    pub(super) selection: Selection,
    pub(super) hook: Hook,
}

#[derive(Clone)]
pub(super) enum Selection {
    One { resource: Arc<str>, policy: Policy },
    ByKey { policies: Arc<Policies>, locator: Arc<Locator> },
}

/// How many more bytes the frames of one list may inflate to.
pub(super) struct Allowance {
    limit: usize,
    left: AtomicUsize,
}

impl Framer {
    /// The frame to encrypt in place of `plain`, if it needs one.
    #[inline]
    pub(super) fn frame(&self, plain: &[u8], cx: &Context<'_>) -> Option<Plaintext> {
        let policy = self.policy(cx)?;
        let (framed, framing, elapsed) = if is_frame(plain) {
            (Some(frame::stored(plain)), Framing::Stored, None)
        } else if policy.frames(plain) {
            let stopwatch = self.hook.start();
            match frame::deflated(plain) {
                Some(framed) => (Some(framed), Framing::Deflated, Some(stopwatch.elapsed())),
                None => (Some(frame::stored(plain)), Framing::Stored, Some(stopwatch.elapsed())),
            }
        } else {
            (None, why_unframed(policy, plain), None)
        };
        if self.hook.is_set() && (framed.is_some() || policy != Policy::NONE) {
            self.report(Direction::ToStorage, framing, false, elapsed, cx);
        }
        framed
    }

    /// Replaces a frame with its value, and marks as stale what a write would give another form.
    #[inline]
    pub(super) fn unframe(
        &self,
        opened: &mut Opened,
        cx: &Context<'_>,
        allowance: Option<&Allowance>,
    ) -> Result<()> {
        let Some(policy) = self.policy(cx) else { return Ok(()) };
        if is_frame(&opened.data) {
            return self.open_frame(opened, policy, cx, allowance).map_err(|error| self.refuse(error, cx));
        }
        let stale = policy.frames(&opened.data);
        opened.stale |= stale;
        if self.hook.is_set() && policy != Policy::NONE {
            self.report(Direction::FromStorage, why_unframed(policy, &opened.data), stale, None, cx);
        }
        Ok(())
    }

    fn open_frame(
        &self,
        opened: &mut Opened,
        policy: Policy,
        cx: &Context<'_>,
        allowance: Option<&Allowance>,
    ) -> Result<()> {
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
        let stale = !policy.frames(&opened.data);
        opened.stale |= stale;
        if self.hook.is_set() {
            self.report(Direction::FromStorage, framing, stale, elapsed, cx);
        }
        Ok(())
    }

    /// `None` for a key that may be another program's, whose bytes are its own.
    #[inline]
    fn policy(&self, cx: &Context<'_>) -> Option<Policy> {
        match &self.selection {
            Selection::One { policy, .. } => Some(*policy),
            Selection::ByKey { policies, locator } => policy_by_key(policies, locator, cx.key()),
        }
    }

    fn report(
        &self,
        direction: Direction,
        framing: Framing,
        stale: bool,
        elapsed: Option<Duration>,
        cx: &Context<'_>,
    ) {
        let resource = &self.resource(cx.key());
        self.hook.emit(Event::Framed { resource, etcd_key: cx.key(), direction, framing, stale, elapsed });
    }

    #[cold]
    fn refuse(&self, error: Error, cx: &Context<'_>) -> Error {
        let (error, resource) = (error.about_key("cannot read", cx.key(), ""), &self.resource(cx.key()));
        self.hook.emit(Event::FrameRefused { resource, etcd_key: cx.key(), error: &error });
        error
    }

    fn resource<'a>(&'a self, key: &'a [u8]) -> Cow<'a, str> {
        match &self.selection {
            Selection::One { resource, .. } => Cow::Borrowed(resource),
            Selection::ByKey { locator, .. } => match locator.locate(key) {
                Location::Object(object) => object.resource,
                Location::Internal | Location::Unmapped => "".into(),
            },
        }
    }
}

fn policy_by_key(policies: &Policies, locator: &Locator, key: &[u8]) -> Option<Policy> {
    if let Some(resource) = locator.resource(key) {
        return Some(policies.of(resource));
    }
    match locator.locate(key) {
        Location::Object(object) => {
            // Under a root that is too short, a Secret looks like a custom resource that a wildcard selects.
            let of = |resource: Resource<'_>| policies.of(RawResource::from(resource));
            let may_be_spared = object.lookalikes().any(|other| of(other) == Policy::NONE);
            Some(if may_be_spared { Policy::NONE } else { of(Resource::parse(&object.resource)) })
        }
        Location::Internal => Some(Policy::NONE),
        Location::Unmapped => None,
    }
}

fn why_unframed(policy: Policy, plain: &[u8]) -> Framing {
    match plain.len() {
        _ if policy.frames(plain) => Framing::NotYet,
        ..=MAX_INFLATED_LEN => Framing::TooShort,
        _ => Framing::TooLong,
    }
}

impl Allowance {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, left: AtomicUsize::new(limit) }
    }

    fn take(&self, len: usize) -> Result<()> {
        let taken =
            self.left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(len));
        taken.map(drop).map_err(|_| {
            Error::invalid_input(format_args!(
                "its list would inflate to more than the limit of {} bytes; read fewer values at once",
                self.limit
            ))
        })
    }
}
