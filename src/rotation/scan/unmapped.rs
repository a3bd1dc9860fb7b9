//! Values whose resource the layout does not know. They are never written, but they can stand in the
//! way of a proof.

use super::cancel::Cancel;
use super::open::{check_not_shadowed, open, unreadable};
use super::summary::Outcome;
use crate::config::Registry;
use crate::error::{ErrorKind, Result};
use crate::format::object::looks_like_object;
use crate::resource::Resource;
use crate::resource::layout::{Layout, Location, is_label};
use crate::rotation::store::Record;
use crate::support::escape::quoted;

/// An encrypted value is shown to open only if it does under every rule that could be its own: those
/// that name a directory of its key, and all the wildcards.
pub(super) async fn judge_encrypted(
    registry: &Registry,
    record: &Record,
    cancel: &Cancel,
) -> Result<Outcome> {
    let is_named = |text: &str| {
        record.key.split(|&byte| byte == b'/').any(|part| part == Resource::parse(text).name.as_bytes())
    };
    if !listed(registry).any(|text| is_named(text) || Resource::parse(text) == Resource::ALL) {
        let why = "it is encrypted, and the layout does not know its resource";
        return Err(unreadable(record, ErrorKind::UnknownKey, why));
    }
    let mut stale = false;
    for resource in listed(registry) {
        if is_named(resource) || Resource::parse(resource).is_wildcard() {
            let opened = open(&registry.chain(resource), record, cancel).await;
            let opened = opened.map_err(|error| error.context("the layout does not know this key"))?;
            check_not_shadowed(record, &opened)?;
            stale |= opened.stale;
        }
    }
    Ok(Outcome::Unmapped { stale })
}

/// An unencrypted object may be of a built-in resource that is newer than this release. Each rule that
/// could then be its own must read it.
pub(super) async fn judge_plain(
    registry: &Registry,
    layout: &dyn Layout,
    record: &Record,
    cancel: &Cancel,
) -> Result<Outcome> {
    if let Some(directory) = directory_below_root(layout, &record.key) {
        for text in listed(registry) {
            if could_cover_built_in(Resource::parse(text), directory) {
                expect_readable(registry, text, directory, record, cancel).await?;
            }
        }
    }
    Ok(Outcome::Unmapped { stale: false })
}

/// Fails if `record` is an object that the API server could not read, were it of `resource`.
pub(super) async fn expect_readable(
    registry: &Registry,
    resource: &str,
    directory: &str,
    record: &Record,
    cancel: &Cancel,
) -> Result<()> {
    if !looks_like_object(&record.value) || open(&registry.chain(resource), record, cancel).await.is_ok() {
        return Ok(());
    }
    let why = format!(
        "it is not encrypted, and may be of a built-in resource that is newer than this release, which the \
         config could not read without identity; map the directory {} to its resource, or leave it out of the scan",
        quoted(directory)
    );
    Err(unreadable(record, ErrorKind::UnknownKey, &why))
}

fn listed(registry: &Registry) -> impl Iterator<Item = &String> {
    registry.config().rules().iter().flat_map(|rule| &rule.resources)
}

/// Kubernetes' own groups have no dot, or end in `.k8s.io`.
fn could_cover_built_in(listed: Resource<'_>, plural: &str) -> bool {
    let is_kubernetes = !listed.group.contains('.') || listed.group.ends_with(".k8s.io");
    is_kubernetes && (listed.is_wildcard() || listed.name == plural)
}

/// The `DIRECTORY` of a key that has a built-in object's shape, `ROOT/DIRECTORY/[NAMESPACE/]NAME`.
///
/// A layout does not tell its root. But a directory is right below it if the layout would find a
/// Secret there, were the directory called `secrets`.
fn directory_below_root<'k>(layout: &dyn Layout, key: &'k [u8]) -> Option<&'k str> {
    let key = str::from_utf8(key).ok()?;
    key.rmatch_indices('/').skip(1).take(2).find_map(|(slash, _)| {
        let (root, path) = key.split_at(slash + 1);
        let (directory, tail) = path.split_once('/')?;
        let as_secret = format!("{root}secrets/{tail}");
        let is_below_root = matches!(layout.locate(as_secret.as_bytes()), Location::Object(_));
        (is_below_root && is_label(directory)).then_some(directory)
    })
}
