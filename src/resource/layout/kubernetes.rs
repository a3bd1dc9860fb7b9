//! kube-apiserver's keys.

use super::location::{Layout, Location};
use super::path::{Parts, below, count_labels, is_label, is_text, location, normalize_root, split};
use crate::error::{Error, Result};
use crate::resource::builtin::{BUILT_IN, stored_in};
use crate::resource::slip::Slip;
use crate::resource::{RawResource, Resource};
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
    /// use k8s_enc::resource::{KubernetesLayout, Layout};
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
        let refuse = |why: &str| {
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
        if count_labels(resource.as_bytes()).is_none() {
            return refuse("a resource is its plural and its group in lower case, such as deployments.apps");
        }
        if let Some(slip) = Slip::of(Resource::parse(resource)).filter(|&slip| slip != Slip::NotInCoreGroup) {
            return refuse(&format!("that name {slip}"));
        }
        if self.taught.iter().any(|taught| taught.path == path) {
            return refuse("the directory is mapped already");
        }
        self.taught.push(Directory { path, resource: resource.into() });
        self.taught.sort_by(|a, b| (b.path.len(), &a.path).cmp(&(a.path.len(), &b.path)));
        Ok(self)
    }

    #[inline(always)]
    pub(super) fn parts<'r, 'k: 'r>(&'r self, key: &'k [u8]) -> Option<Parts<'r, 'k>> {
        if !is_text(key) {
            return None;
        }
        for Directory { path, resource } in &self.taught {
            let from_start =
                if path.starts_with('/') { Some(key) } else { key.strip_prefix(self.root.as_bytes()) };
            if let Some(tail) = from_start.and_then(|key| key.strip_prefix(path.as_bytes()))
                && let Some(parts) = Parts::at(Resource::parse(resource).into(), tail)
            {
                return Some(parts);
            }
        }
        let (root, path) = below(&self.root, key)?;
        let (first, tail) = split(path)?;
        if let Some(resource) = stored_in(first) {
            return Parts::at(resource, tail);
        }
        let (second, tail) = split(tail)?;
        if let Some(resource) = stored_in(&path[..first.len() + 1 + second.len()]) {
            return Parts::at(resource, tail);
        }
        let parts = Parts::at(RawResource { name: second, group: first }, tail)?;
        is_custom(second, first).then_some(Parts { custom_root: Some(root), ..parts })
    }
}

impl Default for KubernetesLayout {
    fn default() -> Self {
        Self::new()
    }
}

impl Layout for KubernetesLayout {
    fn locate<'k>(&self, key: &'k [u8]) -> Location<'k> {
        location(&self.root, key, self.parts(key))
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
        let custom =
            resource.split_once('.').filter(|(plural, group)| is_custom(plural.as_bytes(), group.as_bytes()));
        built_in.or_else(|| custom.map(|(plural, group)| format!("{root}{group}/{plural}/")))
    }
}

/// A custom group always has a dot, and no built-in directory does.
#[inline]
fn is_custom(plural: &[u8], group: &[u8]) -> bool {
    is_label(plural) && count_labels(group) > Some(1)
}
