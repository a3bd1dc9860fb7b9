//! Which values are compressed.

use std::ops::RangeInclusive;

use crate::error::{Error, Result};
use crate::format::frame::{MAX_INFLATED_LEN, is_frame};
use crate::resource::{Index, Location, RawResource, Resource};

/// No wildcard selects it, since a compressed value's length tells something of its content.
pub(crate) const SECRETS: &str = "secrets";

/// How one resource's values are written. Every policy reads every value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Policy {
    min_size: Option<usize>,
}

impl Policy {
    /// Compresses nothing. That is what a 1.38 server does without a config.
    pub const NONE: Self = Self { min_size: None };

    pub(crate) const MIN_SIZES: RangeInclusive<usize> = 64..=MAX_INFLATED_LEN - 1;

    /// Compresses the values that have from `min_size` to [`MAX_INFLATED_LEN`] bytes. A config's default is 1,024.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless `min_size` is from 64 to 1,507,327, as in a config.
    pub fn deflate(min_size: usize) -> Result<Self> {
        if !Self::MIN_SIZES.contains(&min_size) {
            let (least, most) = Self::MIN_SIZES.into_inner();
            return Err(Error::invalid_input(format_args!(
                "the least size to compress must be from {least} to {most}"
            )));
        }
        Ok(Self { min_size: Some(min_size) })
    }

    /// The length from which values are compressed, if any are.
    pub fn min_size(self) -> Option<usize> {
        self.min_size
    }

    /// Whether a write gives `plain` a frame. What would be taken for one needs one, under every policy.
    #[inline]
    pub(super) fn frames(self, plain: &[u8]) -> bool {
        is_frame(plain)
            || self.min_size.is_some_and(|least| (least..=MAX_INFLATED_LEN).contains(&plain.len()))
    }
}

/// The policy of every resource.
#[derive(Debug)]
pub(crate) struct Policies {
    index: Index,
    /// One for each of the index's positions.
    policies: Vec<Policy>,
}

impl Policies {
    pub(crate) fn new(mut entries: Vec<(Vec<String>, Policy)>) -> Self {
        // A name goes before any wildcard, and an earlier entry before a later one.
        entries.push((vec![SECRETS.into()], Policy::NONE));
        let index = Index::new(entries.iter().map(|(resources, _)| &resources[..]));
        Self { index, policies: entries.into_iter().map(|(_, policy)| policy).collect() }
    }

    #[inline]
    pub(crate) fn of(&self, resource: RawResource<'_>) -> Policy {
        self.index.slot(resource).map_or(Policy::NONE, |slot| self.policies[self.index.lists()[slot][0]])
    }

    /// `None` for a key that may be another program's, whose bytes are its own.
    pub(crate) fn at(&self, location: &Location<'_>) -> Option<Policy> {
        match location {
            Location::Object(object) => {
                // Under a root that is too short, a Secret looks like a custom resource that a wildcard selects.
                let of = |resource: Resource<'_>| self.of(resource.into());
                let may_be_spared = object.lookalikes().any(|other| of(other) == Policy::NONE);
                Some(if may_be_spared { Policy::NONE } else { of(Resource::parse(&object.resource)) })
            }
            Location::Internal => Some(Policy::NONE),
            Location::Unmapped => None,
        }
    }
}
