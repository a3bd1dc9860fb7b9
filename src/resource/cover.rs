//! Which of a config's names could cover a key that the layout does not know.

use super::builtin::BUILT_IN;
use super::name::Resource;

/// Whether an API server could have written `key` for a resource that `listed` covers.
///
/// Its root may be any, and the resource may be newer than our table. The docs of
/// [`ByKey`](crate::config::ByKey) give the rules.
pub(crate) fn may_cover(listed: Resource<'_>, key: &[u8]) -> bool {
    // The last part is the object's own name.
    let parts = key.rsplit(|&byte| byte == b'/').skip(1).filter(|part| !part.is_empty());
    // kcp's cache server puts `:IDENTITY` after a resource's name.
    let directories = parts.filter_map(|part| part.split(|&byte| byte == b':').next());
    let has = |name: &str| directories.clone().any(|directory| directory == name.as_bytes());
    if listed.is_wildcard() {
        // A built-in resource's key does not show its group.
        return has(listed.group) || could_be_built_in(listed.group) && directories.clone().next().is_some();
    }
    let is_its_directory =
        |&(name, directory): &(&str, &str)| Resource::parse(name) == listed && directory.split('/').all(has);
    has(listed.name) || BUILT_IN.iter().any(is_its_directory)
}

/// Kubernetes' own groups have no dot, or end in `.k8s.io`.
pub(crate) fn could_be_built_in(group: &str) -> bool {
    !group.contains('.') || group.ends_with(".k8s.io")
}
