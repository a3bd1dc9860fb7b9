//! kcp's keys, as its source has them.

use super::location::{Layout, Location, Object, is_label, locate_below, normalize_root};

/// The keys of kcp: `GROUP/RESOURCE/[customresources/|IDENTITY/][SHARD/]CLUSTER/[NAMESPACE/]NAME`.
#[derive(Clone, Debug)]
pub struct KcpLayout {
    root: String,
    has_shards: bool,
}

impl KcpLayout {
    /// A shard's layout, under `/registry`.
    pub fn new() -> Self {
        Self { root: "/registry/".into(), has_shards: false }
    }

    /// The cache server's layout, under `/cache`, which has a shard before each cluster.
    pub fn cache_server() -> Self {
        Self { root: "/cache/".into(), has_shards: true }
    }

    /// The same layout under another `--etcd-prefix`.
    #[must_use]
    pub fn root(mut self, root: &str) -> Self {
        self.root = normalize_root(root);
        self
    }

    fn object<'k>(&self, path: &'k str) -> Option<Object<'k>> {
        let next = |path: &'k str| path.split_once('/').filter(|(part, _)| !part.is_empty());
        let (group, rest) = next(path)?;
        let (plural, rest) = next(rest)?;
        let plural =
            plural.split(':').next().filter(|plural| is_label(plural) && group.split('.').all(is_label))?;
        let rest = match next(rest)? {
            (kind, rest) if kind == "customresources" || is_identity(kind) => rest,
            _ => rest,
        };
        let (cluster, tail) = next(if self.has_shards { next(rest)?.1 } else { rest })?;
        let resource = if group == "core" { plural.into() } else { format!("{plural}.{group}") };
        Object::at(resource, Some(cluster), tail)
    }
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
        locate_below(&self.root, key, |path| self.object(path))
    }

    fn id(&self) -> String {
        format!("{} {}", if self.has_shards { "kcp-cache" } else { "kcp" }, self.root)
    }
}
