//! Taking a key apart, with no allocation.

use super::location::{Location, Object};
use crate::resource::Resource;

/// An [`Object`] whose resource borrows from the layout (`'r`) or the key, and is not yet one string.
pub(super) struct Parts<'r, 'k> {
    pub(super) resource: Resource<'r>,
    pub(super) namespace: Option<&'k str>,
    pub(super) cluster: Option<&'k str>,
    pub(super) custom_root: Option<&'k str>,
}

impl<'r, 'k> Parts<'r, 'k> {
    /// From the `[NAMESPACE/]NAME` that ends every key.
    #[inline]
    pub(super) fn at(resource: Resource<'r>, tail: &'k str) -> Option<Self> {
        let (namespace, name) = split(tail).map_or((None, tail), |(namespace, name)| (Some(namespace), name));
        let is_valid = namespace != Some("") && !name.is_empty() && split(name).is_none();
        is_valid.then_some(Self { resource, namespace, cluster: None, custom_root: None })
    }
}

/// The location of `key`, given the parts that a layout under `root` has found in it.
pub(super) fn location<'k>(root: &str, key: &'k [u8], parts: Option<Parts<'_, 'k>>) -> Location<'k> {
    match parts {
        Some(Parts { resource, namespace, cluster, custom_root }) => {
            Location::Object(Object { resource: resource.joined().into(), namespace, cluster, custom_root })
        }
        None if str::from_utf8(key).is_ok_and(|key| is_bookkeeping(root, key)) => Location::Internal,
        None => Location::Unmapped,
    }
}

/// Splits `key` into `root` and the path below it, unless the path is the API server's bookkeeping.
#[inline]
pub(super) fn below<'k>(root: &str, key: &'k str) -> Option<(&'k str, &'k str)> {
    let path = key.strip_prefix(root).filter(|path| !is_server_bookkeeping(path))?;
    Some((&key[..root.len()], path))
}

/// Some keys stay where they are whatever the root: the compaction marks, kine's health key, and the
/// cluster's certificates that k3s keeps.
fn is_bookkeeping(root: &str, key: &str) -> bool {
    key.strip_prefix(root).is_some_and(is_server_bookkeeping)
        || matches!(key, "compact_rev_key" | "compact_rev_key_apiserver" | "/registry/health")
        || key.starts_with("/bootstrap/")
}

#[inline]
fn is_server_bookkeeping(path: &str) -> bool {
    path.starts_with("ranges/") || path.starts_with("masterleases/") || path.starts_with("peerserverleases/")
}

/// Splits `path` at its first `/`.
#[inline]
pub(super) fn split(path: &str) -> Option<(&str, &str)> {
    let at = memchr::memchr(b'/', path.as_bytes())?;
    Some((&path[..at], &path[at + 1..]))
}

/// `root` with one `/` at each end, as `--etcd-prefix` is understood.
pub(super) fn normalize_root(root: &str) -> String {
    let mut normal = String::from("/");
    for part in root.split('/').filter(|part| !part.is_empty()) {
        normal.push_str(part);
        normal.push('/');
    }
    normal
}

/// Whether `part` could be a resource's plural, or one label of its group.
#[inline]
pub(crate) fn is_label(part: &str) -> bool {
    !part.is_empty() && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// Whether `text` is one or more labels with dots between them.
#[inline]
pub(super) fn is_dotted(text: &str) -> bool {
    text.split('.').all(is_label)
}
