//! kcp's keys.

use super::location::{Layout, Location};
use super::path::{Parts, below, count_labels, is_label, is_text, location, normalize_root, split};
use crate::resource::builtin::is_built_in_group;
use crate::resource::{RawResource, Resource};

const CACHE_ROOT: &str = "/cache/";

/// The keys of kcp: `GROUP/RESOURCE/[customresources/|IDENTITY/][SHARD/]CLUSTER/[NAMESPACE/]NAME`.
#[derive(Clone, Debug)]
pub struct KcpLayout {
    root: String,
    /// Whether `root` is a cache server's, whose keys have a shard before each cluster.
    is_cache_server: bool,
    prefixes: Vec<String>,
}

impl KcpLayout {
    /// A shard under `/registry`, with its cache server under `/cache`.
    ///
    /// By default kcp runs both in one process, with one store and one config. If the cache server
    /// in your store has a config of its own, leave it out with [`within`](Self::within).
    pub fn new() -> Self {
        Self { root: "/registry/".into(), is_cache_server: false, prefixes: vec!["/".into()] }
    }

    /// A cache server alone, under `/cache`.
    pub fn cache_server() -> Self {
        Self { root: CACHE_ROOT.into(), is_cache_server: true, ..Self::new() }
    }

    /// The same layout under another `--etcd-prefix`.
    #[must_use]
    pub fn root(mut self, root: &str) -> Self {
        self.root = normalize_root(root);
        self
    }

    /// Takes `prefixes` for the whole store, where it is shared with other shards or servers.
    /// **A proof says nothing of keys outside them.**
    #[must_use]
    pub fn within(mut self, prefixes: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.prefixes = prefixes.into_iter().map(|prefix| normalize_root(prefix.as_ref())).collect();
        self
    }

    /// The root that `key` would be under, and whether the keys there have a shard.
    #[inline]
    fn root_of(&self, key: &[u8]) -> (&str, bool) {
        // The cache server comes first, since a shard's root may be `/`.
        let is_beside_shard = key.starts_with(CACHE_ROOT.as_bytes())
            && !self.is_cache_server
            && !self.root.starts_with(CACHE_ROOT);
        if is_beside_shard { (CACHE_ROOT, true) } else { (&self.root, self.is_cache_server) }
    }

    #[inline(always)]
    pub(super) fn parts<'k>(&self, key: &'k [u8]) -> Option<Parts<'k, 'k>> {
        let (root, has_shard) = self.root_of(key);
        let (root, path) = below(root, key).filter(|_| is_text(key))?;
        let next = |path: &'k [u8]| split(path).filter(|(part, _)| !part.is_empty());
        let (group, rest) = next(path)?;
        let (directory, rest) = next(rest)?;
        let name = if is_label(directory) { directory } else { before_identity(directory)? };
        count_labels(group)?;
        let (is_marked, rest) = match next(rest)? {
            (kind, rest) if kind == b"customresources" || is_identity(kind) => (true, rest),
            _ => (name.len() != directory.len(), rest),
        };
        let (cluster, tail) = next(if has_shard { next(rest)?.1 } else { rest })?;
        let group = if group == b"core" { &[] } else { group };
        // kcp marks the key of each resource that is not built in, so any other may be another server's.
        let is_kcps = is_marked || is_built_in_group(group);
        let parts = Parts::at(RawResource { name, group }, tail)?;
        Some(Parts { cluster: Some(cluster), custom_root: (!is_kcps).then_some(root), ..parts })
    }
}

/// A bound API's identity is a SHA-256 in hex, one character longer than a cluster's name may be.
#[inline]
fn is_identity(part: &[u8]) -> bool {
    part.len() == 64 && part.iter().all(u8::is_ascii_hexdigit)
}

/// The plural in the cache server's `RESOURCE:IDENTITY`.
fn before_identity(directory: &[u8]) -> Option<&[u8]> {
    directory.split(|&byte| byte == b':').next().filter(|plural| is_label(plural))
}

impl Default for KcpLayout {
    fn default() -> Self {
        Self::new()
    }
}

impl Layout for KcpLayout {
    fn locate<'k>(&self, key: &'k [u8]) -> Location<'k> {
        location(self.root_of(key).0, key, self.parts(key))
    }

    fn prefixes(&self) -> Vec<String> {
        self.prefixes.clone()
    }

    fn home_of(&self, resource: &str) -> Option<String> {
        let Resource { name, group } = Resource::parse(resource);
        Some(format!("{}{}/{name}/", self.root, if group.is_empty() { "core" } else { group }))
    }

    fn id(&self) -> String {
        format!("{} {}", if self.is_cache_server { "kcp-cache" } else { "kcp" }, self.root)
    }
}
