//! kcp's keys.

use super::location::{Layout, Location, Object, is_label, locate_below, normalize_root};
use crate::resource::builtin::is_built_in_group;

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
}

fn object<'k>(root: &'k str, path: &'k str, has_shard: bool) -> Option<Object<'k>> {
    let next = |path: &'k str| path.split_once('/').filter(|(part, _)| !part.is_empty());
    let (group, rest) = next(path)?;
    let (directory, rest) = next(rest)?;
    let plural =
        directory.split(':').next().filter(|plural| is_label(plural) && group.split('.').all(is_label))?;
    let (is_marked, rest) = match next(rest)? {
        (kind, rest) if kind == "customresources" || is_identity(kind) => (true, rest),
        _ => (plural != directory, rest),
    };
    let (cluster, tail) = next(if has_shard { next(rest)?.1 } else { rest })?;
    let resource = if group == "core" { plural.into() } else { format!("{plural}.{group}") };
    // kcp marks the key of each resource that is not built in, so any other may be another server's.
    let is_kcps = is_marked || group == "core" || is_built_in_group(group);
    Some(Object { custom_root: (!is_kcps).then_some(root), ..Object::at(resource, Some(cluster), tail)? })
}

/// A bound API's identity is a SHA-256 in hex, one character longer than a cluster's name may be.
fn is_identity(part: &str) -> bool {
    part.len() == 64 && part.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Default for KcpLayout {
    fn default() -> Self {
        Self::new()
    }
}

impl Layout for KcpLayout {
    fn locate<'k>(&self, key: &'k [u8]) -> Location<'k> {
        // The cache server comes first, since a shard's root may be `/`.
        if !self.is_cache_server
            && !self.root.starts_with(CACHE_ROOT)
            && key.starts_with(CACHE_ROOT.as_bytes())
        {
            return locate_below(CACHE_ROOT, key, |root, path| object(root, path, true));
        }
        locate_below(&self.root, key, |root, path| object(root, path, self.is_cache_server))
    }

    fn prefixes(&self) -> Vec<String> {
        self.prefixes.clone()
    }

    fn id(&self) -> String {
        format!("{} {}", if self.is_cache_server { "kcp-cache" } else { "kcp" }, self.root)
    }
}
