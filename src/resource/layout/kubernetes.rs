//! kube-apiserver's keys.

use super::location::{Layout, Location, Object, is_label, locate_below, normalize_root};
use crate::resource::builtin::BUILT_IN;

/// The keys of kube-apiserver 1.34: its built-in resources, and custom ones at `GROUP/PLURAL/`.
#[derive(Clone, Debug)]
pub struct KubernetesLayout {
    root: String,
    prefixes: Vec<String>,
}

impl KubernetesLayout {
    /// The layout under `/registry`.
    pub fn new() -> Self {
        Self { root: "/registry/".into(), prefixes: vec!["/".into()] }
    }

    /// The same layout under another `--etcd-prefix`.
    #[must_use]
    pub fn root(mut self, root: &str) -> Self {
        self.root = normalize_root(root);
        self
    }

    /// Takes `prefixes` for the whole store, where it is shared with other clusters or a shim serves
    /// one prefix at a time. **A proof says nothing of keys outside them.**
    #[must_use]
    pub fn within(mut self, prefixes: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.prefixes = prefixes.into_iter().map(|prefix| normalize_root(prefix.as_ref())).collect();
        self
    }
}

impl Default for KubernetesLayout {
    fn default() -> Self {
        Self::new()
    }
}

impl Layout for KubernetesLayout {
    fn locate<'k>(&self, key: &'k [u8]) -> Location<'k> {
        locate_below(&self.root, key, |path| {
            let built_in = BUILT_IN
                .iter()
                .find_map(|&(name, dir)| Some((name, path.strip_prefix(dir)?.strip_prefix('/')?)));
            if let Some((resource, tail)) = built_in {
                return Object::at(resource, None, tail);
            }
            let (group, rest) = path.split_once('/')?;
            let (plural, tail) = rest.split_once('/').filter(|(plural, _)| is_custom(plural, group))?;
            Object::at(format!("{plural}.{group}"), None, tail)
        })
    }

    fn prefixes(&self) -> Vec<String> {
        self.prefixes.clone()
    }

    fn id(&self) -> String {
        format!("kubernetes {}", self.root)
    }

    fn prefix_of(&self, resource: &str) -> Option<String> {
        let root = &self.root;
        let built_in =
            BUILT_IN.iter().find(|(name, _)| *name == resource).map(|(_, dir)| format!("{root}{dir}/"));
        let custom = resource.split_once('.').filter(|(plural, group)| is_custom(plural, group));
        built_in.or_else(|| custom.map(|(plural, group)| format!("{root}{group}/{plural}/")))
    }
}

/// A custom group always has a dot, and no built-in directory does.
fn is_custom(plural: &str, group: &str) -> bool {
    is_label(plural) && group.contains('.') && group.split('.').all(is_label)
}
