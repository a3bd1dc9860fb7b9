//! Whether a value may be stored as it is under a name or an etcd key that is not surely known.

use crate::config::file::Config;
use crate::error::{Error, Result};
use crate::format::object::FRAME_MAGIC;
use crate::format::type_meta::TypeMeta;
use crate::resource::builtin::is_built_in;
use crate::resource::{RawResource, Resource, is_singular_of, of_kind};
use crate::support::escape::quoted;

/// The name in `config` that may encrypt the object that `plain` says it is. `claimed` is the resource that the host or
/// the shape of the key gives, if any.
pub(super) fn rule_for<'c>(
    config: &'c Config,
    claimed: Option<RawResource<'_>>,
    plain: &[u8],
) -> Result<Option<&'c str>> {
    if !config.listed().any(|listed| config.encrypts(Resource::parse(listed))) {
        return Ok(None);
    }
    Ok(type_of(plain)?.and_then(|object| rule_for_type(config, claimed, &object)))
}

pub(crate) fn rule_for_type<'c>(
    config: &'c Config,
    claimed: Option<RawResource<'_>>,
    object: &TypeMeta,
) -> Option<&'c str> {
    let encrypted = || config.listed().filter(|listed| config.encrypts(Resource::parse(listed)));
    let group = object.group();
    // A kind does not give a custom resource's plural, so its whole group counts.
    let may_cover = |listed: &&str| match Resource::parse(listed) {
        Resource::ALL => config.encrypts(Resource { name: "*", group }),
        listed => listed.group == group && !is_built_in(listed),
    };
    let own_name = claimed.filter(|claimed| claimed.group == group.as_bytes()).map(|claimed| claimed.name);
    match (of_kind(group, &object.kind), own_name.map(String::from_utf8_lossy)) {
        (Some(name), _) => config.encrypts(Resource::parse(name)).then_some(name),
        (None, Some(name)) => encrypted().find(|listed| {
            let listed = Resource::parse(listed);
            listed.group == group && is_singular_of(&name, listed.name)
        }),
        (None, None) => encrypted().find(may_cover),
    }
}

pub(crate) fn type_of(plain: &[u8]) -> Result<Option<TypeMeta>> {
    if !plain.starts_with(FRAME_MAGIC) {
        return Ok(TypeMeta::of(plain));
    }
    #[cfg(feature = "compression")]
    let content = crate::format::content::Content::of(plain).map(|content| TypeMeta::of(content.bytes()));
    #[cfg(not(feature = "compression"))]
    let content = Err("to read its compression frame needs the feature `compression`");
    content.map_err(|why| {
        Error::invalid_input(format_args!("only the value can tell whether a rule covers it, and {why}"))
    })
}

/// The message names the rule, since the object's own words are plaintext.
#[cold]
pub(super) fn may_be_covered(listed: &str) -> Error {
    Error::invalid_input(format_args!(
        "the layout does not know this key, and the rule for {} may cover it; \
         check the layout's root, or teach it this directory",
        quoted(listed)
    ))
}
