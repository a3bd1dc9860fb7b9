//! kube-apiserver's keys.

use super::location::{Layout, Location, Object, is_label, locate_below, normalize_root};
use crate::error::{Error, Result};
use crate::resource::builtin::BUILT_IN;
use crate::support::escape::quoted;

/// The keys of kube-apiserver up to 1.37: its built-in resources, and custom ones at `GROUP/PLURAL/`.
#[derive(Clone, Debug)]
pub struct KubernetesLayout {
    root: String,
    prefixes: Vec<String>,
    /// Longest directory first.
    taught: Vec<Directory>,
}

#[derive(Clone, Debug)]
struct Directory {
    /// It ends in `/`, and is below the root unless it starts with one.
    path: String,
    resource: String,
}

impl KubernetesLayout {
    /// The layout under `/registry`.
    pub fn new() -> Self {
        Self { root: "/registry/".into(), prefixes: vec!["/".into()], taught: Vec::new() }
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

    /// Teaches the layout that `directory` holds the objects of `resource`, which is named as in a
    /// config. Use it for a built-in resource that is newer than this release, or for the resources
    /// of your own aggregated API server.
    ///
    /// `directory` is below the root, unless it starts with `/`.
    ///
    /// ```
    /// use k8s_enc::rotation::{KubernetesLayout, Layout};
    ///
    /// let layout = KubernetesLayout::new().directory("gadgets", "gadgets.node.k8s.io")?;
    /// assert_eq!(layout.prefix_of("gadgets.node.k8s.io").unwrap(), "/registry/gadgets/");
    /// # Ok::<(), k8s_enc::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if `directory` is empty or has been taught
    /// already, or if `resource` is not the name of one resource.
    pub fn directory(mut self, directory: &str, resource: &str) -> Result<Self> {
        let refuse = |why| {
            let (directory, resource) = (quoted(directory), quoted(resource));
            Err(Error::invalid_input(format_args!("cannot map {directory} to {resource}: {why}")))
        };
        let mut path = normalize_root(directory);
        if path == "/" {
            return refuse("the directory is empty");
        }
        if !directory.starts_with('/') {
            path.remove(0);
        }
        if !resource.split('.').all(is_label) {
            return refuse("a resource is its plural and its group in lower case, such as deployments.apps");
        }
        if self.taught.iter().any(|taught| taught.path == path) {
            return refuse("the directory is mapped already");
        }
        self.taught.push(Directory { path, resource: resource.into() });
        self.taught.sort_by(|a, b| (b.path.len(), &a.path).cmp(&(a.path.len(), &b.path)));
        Ok(self)
    }

    fn taught_object<'k>(&self, key: &'k [u8]) -> Option<Object<'k>> {
        self.taught.iter().find_map(|Directory { path, resource }| {
            let key = str::from_utf8(key).ok()?;
            let below = if path.starts_with('/') { key } else { key.strip_prefix(&self.root)? };
            Object::at(resource.clone(), None, below.strip_prefix(path)?)
        })
    }
}

impl Default for KubernetesLayout {
    fn default() -> Self {
        Self::new()
    }
}

impl Layout for KubernetesLayout {
    fn locate<'k>(&self, key: &'k [u8]) -> Location<'k> {
        if let Some(object) = self.taught_object(key) {
            return Location::Object(object);
        }
        locate_below(&self.root, key, |root, path| {
            let built_in = BUILT_IN
                .iter()
                .find_map(|&(name, dir)| Some((name, path.strip_prefix(dir)?.strip_prefix('/')?)));
            if let Some((resource, tail)) = built_in {
                return Object::at(resource, None, tail);
            }
            let (group, rest) = path.split_once('/')?;
            let (plural, tail) = rest.split_once('/').filter(|(plural, _)| is_custom(plural, group))?;
            Some(Object { custom_root: Some(root), ..Object::at(format!("{plural}.{group}"), None, tail)? })
        })
    }

    fn prefixes(&self) -> Vec<String> {
        self.prefixes.clone()
    }

    fn id(&self) -> String {
        let taught = self.taught.iter().map(|Directory { path, resource }| format!(" {path}={resource}"));
        format!("kubernetes {}{}", self.root, taught.collect::<String>())
    }

    fn prefix_of(&self, resource: &str) -> Option<String> {
        let root = &self.root;
        let mut taught = self.taught.iter().filter(|taught| taught.resource == resource);
        if let Some(Directory { path, .. }) = taught.next() {
            let is_only = taught.next().is_none() && !BUILT_IN.iter().any(|(name, _)| *name == resource);
            return is_only
                .then(|| if path.starts_with('/') { path.clone() } else { format!("{root}{path}") });
        }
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
