//! Names that no resource has.

use std::fmt;

use super::builtin::{BUILT_IN, is_built_in};
use super::name::Resource;

/// Why a name matches nothing. `Display` reads on from the name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Slip {
    Several,
    Malformed,
    NamedCoreGroup,
    /// It is this built-in resource's name in the singular, without its group, with a version, or with its parts swapped.
    Near(&'static str),
    /// Only a server with resources of its own in the core group could have it.
    NotInCoreGroup,
}

impl Slip {
    /// `None` for a wildcard, and for a name that a resource has or could have.
    pub(crate) fn of(resource: Resource<'_>) -> Option<Self> {
        let Resource { name, group } = resource;
        let is_name = |part: &str| {
            part == "*" || part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
        };
        if is_built_in(resource) {
            return None;
        }
        if name.is_empty() || name.contains('.') || !is_name(name) || !is_name(group) {
            let is_list = [name, group].iter().any(|part| part.trim().contains([',', ' ']));
            return Some(if is_list { Self::Several } else { Self::Malformed });
        }
        if matches!(group, "core" | "v1") {
            return Some(Self::NamedCoreGroup);
        }
        if resource.is_wildcard() {
            return None;
        }
        let after_version = group.split_once('.').filter(|(version, _)| version.starts_with('v'));
        let is_near = |known: Resource<'_>| {
            let is_its_group = group.is_empty()
                || group == known.group
                || after_version.is_some_and(|(_, rest)| rest == known.group);
            (name == known.name || is_singular_of(name, known.name)) && is_its_group
                || (group, name) == (known.name, known.group)
        };
        match BUILT_IN.iter().find(|(known, _)| is_near(Resource::parse(known))) {
            Some((known, _)) => Some(Self::Near(known)),
            // Any other group may be a custom one.
            None => group.is_empty().then_some(Self::NotInCoreGroup),
        }
    }
}

/// No group has both as the names of two resources.
pub(crate) fn is_singular_of(name: &str, plural: &str) -> bool {
    matches!(plural.strip_prefix(name), Some("s" | "es"))
        || name.strip_suffix('y').is_some_and(|stem| plural.strip_suffix("ies") == Some(stem))
}

impl fmt::Display for Slip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Several => "matches nothing; give each resource its own list item",
            Self::Malformed => "is not a resource's name, so it matches nothing",
            Self::NamedCoreGroup => "matches nothing; the core group has no name, as in secrets or '*.'",
            Self::Near(name) => return write!(f, "matches nothing; did you mean {name}?"),
            Self::NotInCoreGroup => "is not a stored resource of the core group",
        })
    }
}
