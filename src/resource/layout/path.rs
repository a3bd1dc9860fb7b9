//! Taking a key apart, with no allocation.

use super::location::{Location, Object};
use crate::resource::RawResource;
use crate::resource::builtin::full_name;

/// An [`Object`] as pieces of its key (`'k`), whose resource may come from the layout instead (`'r`).
pub(super) struct Parts<'r, 'k> {
    pub(super) resource: RawResource<'r>,
    pub(super) namespace: Option<&'k [u8]>,
    pub(super) cluster: Option<&'k [u8]>,
    pub(super) custom_root: Option<&'k [u8]>,
}

impl<'r, 'k> Parts<'r, 'k> {
    /// From the `[NAMESPACE/]NAME` that ends every key.
    #[inline(always)]
    pub(super) fn at(resource: RawResource<'r>, tail: &'k [u8]) -> Option<Self> {
        let (namespace, name) = match split(tail) {
            Some((namespace, name)) if namespace.is_empty() || split(name).is_some() => return None,
            Some((namespace, name)) => (Some(namespace), name),
            None => (None, tail),
        };
        (!name.is_empty()).then_some(Self { resource, namespace, cluster: None, custom_root: None })
    }
}

/// The location of `key`, given the parts that a layout under `root` has found in it.
pub(super) fn location<'k>(root: &str, key: &'k [u8], parts: Option<Parts<'_, 'k>>) -> Location<'k> {
    let text = |part: Option<&'k [u8]>| str::from_utf8(part?).ok();
    match parts {
        Some(Parts { resource, namespace, cluster, custom_root }) => Location::Object(Object {
            resource: full_name(resource),
            namespace: text(namespace),
            cluster: text(cluster),
            custom_root: text(custom_root),
        }),
        None if is_text(key) && is_bookkeeping(root, key) => Location::Internal,
        None => Location::Unmapped,
    }
}

/// Whether `key` is UTF-8, as every object's is.
#[inline]
pub(super) fn is_text(key: &[u8]) -> bool {
    key.is_ascii() || str::from_utf8(key).is_ok()
}

/// Splits `key` into `root` and the path below it, unless the path is the API server's bookkeeping.
#[inline(always)]
pub(super) fn below<'k>(root: &str, key: &'k [u8]) -> Option<(&'k [u8], &'k [u8])> {
    let path = key.strip_prefix(root.as_bytes()).filter(|path| !is_server_bookkeeping(path))?;
    Some((&key[..root.len()], path))
}

/// Some keys stay where they are whatever the root: the compaction marks, kine's health key, and k3s's own.
fn is_bookkeeping(root: &str, key: &[u8]) -> bool {
    key.strip_prefix(root.as_bytes()).is_some_and(is_server_bookkeeping)
        || matches!(key, b"compact_rev_key" | b"compact_rev_key_apiserver" | b"/registry/health")
        || is_k3s_bootstrap(key)
}

/// Whether `key` is where k3s and RKE2 keep the cluster's certificates and its encryption config.
pub(crate) fn is_k3s_bootstrap(key: &[u8]) -> bool {
    key.strip_prefix(b"/bootstrap/").is_some_and(|name| !name.contains(&b'/'))
}

#[inline]
fn is_server_bookkeeping(path: &[u8]) -> bool {
    path.starts_with(b"ranges/")
        || path.starts_with(b"masterleases/")
        || path.starts_with(b"peerserverleases/")
}

/// Splits `path` at its first `/`.
#[inline(always)]
pub(super) fn split(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = memchr::memchr(b'/', path)?;
    Some((&path[..at], &path[at + 1..]))
}

/// `root` with one `/` at each end, as `--etcd-prefix` is understood.
pub(super) fn normalize_root(root: &str) -> String {
    let parts = root.split('/').filter(|part| !part.is_empty());
    parts.fold("/".into(), |normal, part| normal + part + "/")
}

/// Whether `part` could be a resource's plural, or one label of its group.
#[inline]
pub(crate) fn is_label(part: impl AsRef<[u8]>) -> bool {
    count_labels(part.as_ref()) == Some(1)
}

/// How many labels `text` has, if it is labels with dots between them.
#[inline]
pub(super) fn count_labels(text: &[u8]) -> Option<usize> {
    /// Looking a byte up is quicker than comparing it with three ranges.
    static IS_IN_LABEL: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0);
        while byte < table.len() {
            table[byte] = matches!(byte as u8, b'a'..=b'z' | b'0'..=b'9' | b'-');
            byte += 1;
        }
        table
    };
    let (mut count, mut start) = (1, 0);
    for (at, &byte) in text.iter().enumerate() {
        if !IS_IN_LABEL[usize::from(byte)] {
            if byte != b'.' || at == start {
                return None;
            }
            (count, start) = (count + 1, at + 1);
        }
    }
    (start < text.len()).then_some(count)
}
