//! Whether a job covers what its config and its scope say that it should.

use super::setup::Scan;
use crate::config::Config;
use crate::error::{GrpcCode, Result, Risk, Verdict};
use crate::resource::Resource;
use crate::resource::builtin::{BUILT_IN, is_built_in};
use crate::resource::layout::Location;
use crate::rotation::report::resources::StoredResources;
use crate::rotation::store::{Record, Scope, Store};
use crate::support::escape::quoted;

impl<S: Store> Scan<'_, S> {
    /// Fails if the layout's prefixes leave out a directory for which `config` has a key. A narrowed scope says so itself.
    pub(crate) fn check_reach(&self, config: &Config) -> Result<()> {
        if !self.scope.is_whole() {
            return Ok(());
        }
        // The directory of a resource that nobody has heard of is read only if those of all others are.
        let stand_in = |listed: &str| match Resource::parse(listed) {
            Resource::ALL => "any.example.com".into(),
            _ => listed.replacen('*', "any", 1),
        };
        let names = BUILT_IN.iter().map(|&(name, _)| name.into()).chain(config.listed().map(stand_in));
        let prefixes = self.layout.prefixes();
        let mut homes = names
            .filter(|name: &String| config.has_key_for(name))
            .filter_map(|name| self.layout.home_of(&name));
        let unread = homes.find(|home| !is_under(&prefixes, home.as_bytes()));
        let fact = |home| {
            format!(
                "the config has a key for what is stored under {}, which the scan's prefixes leave out",
                quoted(&home)
            )
        };
        self.refuse(Risk::Unread, unread.map(fact))
    }

    /// Fails if a rewrite under `config` would leave objects in plaintext that it is meant to encrypt.
    pub(in crate::rotation) fn check_no_leftovers(
        &self,
        stored: &StoredResources,
        config: &Config,
    ) -> Result<()> {
        self.refuse(Risk::UnmatchedNames, stored.find_slip(config))?;
        self.refuse(Risk::Plaintext, stored.find_stray(config))
    }

    /// The records under `prefix` that are wanted, and the store's revision. A prefix that the scan leaves out counts as
    /// empty if the store does not let us read it.
    pub(crate) async fn read_all(
        &self,
        prefix: &str,
        is_wanted: impl Fn(&Record) -> bool,
    ) -> Result<(Vec<Record>, i64)> {
        let (mut pager, mut records) = (self.pager(vec![prefix.into()]), Vec::new());
        let is_left_out = !is_under(&self.layout.prefixes(), prefix.as_bytes());
        loop {
            match pager.next_page().await {
                Ok(Some(page)) => records.extend(page.into_iter().filter(&is_wanted)),
                Err(error) if !is_left_out || error.grpc_code() != Some(GrpcCode::PermissionDenied) => {
                    return Err(error);
                }
                _ => return Ok((records, pager.revisions().1)),
            }
        }
    }
}

/// The names in a scope that no key has matched yet.
pub(super) struct Unmatched(Scope);

impl Unmatched {
    /// A built-in resource is rightly named, whether or not it has objects.
    pub(super) fn new(mut scope: Scope) -> Self {
        scope.resources.iter_mut().for_each(|names| names.retain(|name| !is_built_in(Resource::parse(name))));
        Self(scope)
    }

    pub(super) fn note(&mut self, location: &Location<'_>) {
        let (Location::Object(object), Scope { resources, namespaces, clusters }) = (location, &mut self.0)
        else {
            return;
        };
        if let Some(names) = resources {
            names.retain(|name| !Resource::parse(name).covers(Resource::parse(&object.resource)));
        }
        for (names, name) in [(namespaces, object.namespace), (clusters, object.cluster)] {
            _ = names.as_mut().zip(name).map(|(names, name)| names.remove(name));
        }
    }

    /// Fails for a name that is left, unless it is that of a namespace which the store has.
    pub(super) async fn check(&mut self, scan: &Scan<'_, impl Store>) -> Result<()> {
        let Scope { resources, namespaces, clusters } = &mut self.0;
        if let Some(names) = namespaces.as_mut().filter(|names| !names.is_empty())
            && let Some(home) = scan.layout.home_of("namespaces")
        {
            let (known, _) = scan.read_all(&home, |_| true).await?;
            names.retain(|name| {
                !known.iter().any(|record| record.key.ends_with(format!("/{name}").as_bytes()))
            });
        }
        let left = [("resource", resources), ("namespace", namespaces), ("cluster", clusters)]
            .into_iter()
            .find_map(|(what, names)| {
                Some(format!("the {what} {} matches nothing in the store", quoted(names.as_ref()?.first()?)))
            });
        scan.refuse(Risk::UnmatchedNames, left).map_err(|error| error.with_verdict(Verdict::Invalid))
    }
}

pub(crate) fn is_under(prefixes: &[String], key: &[u8]) -> bool {
    prefixes.iter().any(|prefix| key.starts_with(prefix.as_bytes()))
}

#[cfg(all(test, feature = "etcd-no-provider"))]
mod tests {
    use bytes::Bytes;

    use super::*;
    use crate::config::{ProviderConfig, Rule};
    use crate::error::Error;
    use crate::resource::layout::KubernetesLayout;
    use crate::rotation::store::{Page, StoreId, Swap};
    use crate::secret::Key;

    struct Refusing(GrpcCode);

    impl Store for Refusing {
        async fn range(&self, _: &str, _: Option<&[u8]>, _: usize) -> Result<Page> {
            Err(Error::incomplete("refused").with_grpc_code(self.0))
        }

        async fn swap(&self, _: &Record, _: Bytes) -> Result<Swap> {
            unreachable!()
        }

        async fn identify(&self) -> Result<StoreId> {
            unreachable!()
        }

        async fn check_writable(&self, _: &[u8]) -> Result<()> {
            unreachable!()
        }
    }

    #[test]
    fn only_a_prefix_that_is_left_out_and_forbidden_counts_as_empty() {
        let is_empty = |(code, prefix)| {
            let store = Refusing(code);
            let scan = Scan::new(&store).layout(KubernetesLayout::new().within(["/registry"]));
            pollster::block_on(scan.read_all(prefix, |_| true)).is_ok()
        };
        let reads = [
            (GrpcCode::PermissionDenied, "/bootstrap/"),
            (GrpcCode::PermissionDenied, "/registry/leases/"),
            (GrpcCode::Unavailable, "/bootstrap/"),
        ];
        assert_eq!(reads.map(is_empty), [true, false, false]);
    }

    #[test]
    fn every_built_in_directory_is_not_enough_for_the_widest_wildcard() {
        let config =
            Config::new([Rule::new(["*.*"], [ProviderConfig::AesGcm(vec![Key::new("k", [1; 32])])])])
                .unwrap();
        let layout = KubernetesLayout::new()
            .within(BUILT_IN.iter().map(|(_, directory)| format!("/registry/{directory}")));
        assert!(Scan::new(&Refusing(GrpcCode::Unknown)).layout(layout).check_reach(&config).is_err());
    }
}
