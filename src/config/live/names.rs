//! Whether a value may be written under the name that a host has given its resource.

use crate::config::file::Config;
use crate::error::{Error, Result};
use crate::resource::{RawResource, Resource, Slip};
use crate::support::escape::quoted;

pub(super) fn covers(config: &Config, resource: Resource<'_>) -> bool {
    !config.positions(resource).is_empty() && check_name(config, resource, slip_in(resource)).is_ok()
}

/// A config may list a wildcard, but no resource is named so.
pub(super) fn slip_in(resource: Resource<'_>) -> Option<Slip> {
    if resource.is_wildcard() { Some(Slip::Malformed) } else { Slip::of(resource) }
}

#[inline]
pub(super) fn check_name(config: &Config, resource: Resource<'_>, slip: Option<Slip>) -> Result<()> {
    let slip = match slip {
        None | Some(Slip::NotInCoreGroup) => return Ok(()),
        Some(Slip::Near(meant)) => {
            let meant = Resource::parse(meant);
            let does_harm = config.encrypts(meant) && config.positions(meant) != config.positions(resource);
            slip.filter(|_| does_harm)
        }
        Some(_) => slip,
    };
    // A name that the config itself lists is the host's own.
    match slip.filter(|_| !config.listed().any(|listed| Resource::parse(listed) == resource)) {
        Some(slip) => Err(Error::invalid_input(format_args!(
            "{} {slip}",
            quoted(&RawResource::from(resource).joined())
        ))),
        None => Ok(()),
    }
}
