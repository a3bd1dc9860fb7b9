//! Whether a value may be stored as it is under an etcd key that the layout does not surely know.

use crate::config::file::Config;
use crate::error::{Error, Result};
use crate::format::object::FRAME_MAGIC;
use crate::format::type_meta::TypeMeta;
use crate::resource::builtin::is_built_in;
use crate::resource::{Resource, of_kind};
use crate::support::escape::quoted;

/// Fails if a rule of `config` may encrypt the object that `plain` says it is. `key_group` is the group of the custom
/// resource that its key is shaped like, if any.
pub(super) fn check_object(config: &Config, key_group: Option<&[u8]>, plain: &[u8]) -> Result<()> {
    let encrypted = || config.listed().filter(|listed| config.encrypts(Resource::parse(listed)));
    if encrypted().next().is_none() {
        return Ok(());
    }
    let Some(object) = type_of(plain)? else { return Ok(()) };
    let group = object.group();
    // A kind does not give a custom resource's plural, so its whole group counts.
    let may_cover = |listed: &&str| match Resource::parse(listed) {
        Resource::ALL => config.encrypts(Resource { name: "*", group }),
        listed => listed.group == group && !is_built_in(listed),
    };
    let rule = match of_kind(group, &object.kind) {
        Some(name) => config.encrypts(Resource::parse(name)).then_some(name),
        None if key_group == Some(group.as_bytes()) => None,
        None => encrypted().find(may_cover),
    };
    // The message names the rule, since the object's own words are plaintext.
    rule.map_or(Ok(()), |listed| Err(may_be_covered(listed)))
}

fn type_of(plain: &[u8]) -> Result<Option<TypeMeta>> {
    if !plain.starts_with(FRAME_MAGIC) {
        return Ok(TypeMeta::of(plain));
    }
    #[cfg(feature = "compression")]
    let content = crate::format::content::Content::of(plain).map(|content| TypeMeta::of(content.bytes()));
    #[cfg(not(feature = "compression"))]
    let content = Err("to read its compression frame needs the feature `compression`");
    content.map_err(|why| {
        Error::invalid_input(format_args!(
            "only the value can tell whether a rule covers this key, and {why}"
        ))
    })
}

#[cold]
pub(super) fn may_be_covered(listed: &str) -> Error {
    Error::invalid_input(format_args!(
        "the layout does not know this key, and the rule for {} may cover it; \
         check the layout's root, or teach it this directory",
        quoted(listed)
    ))
}
