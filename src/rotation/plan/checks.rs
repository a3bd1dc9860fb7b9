//! What a run makes sure of before it writes, beside that its file opens the store and what the leases show.

use super::cluster::ClusterState;
use super::definition::Plan;
use super::reconcile::foreign_holder;
use crate::config::change::transition::changes_writer;
use crate::config::{Config, ProviderConfig, Registry};
use crate::error::{Error, ErrorKind, Result, Risk, Verdict};
use crate::kms::Version;
use crate::resource::Resource;
use crate::resource::builtin::{is_built_in, is_built_in_group};
use crate::resource::layout::is_k3s_bootstrap;
use crate::rotation::report::resources::StoredResources;
use crate::rotation::scan::coverage::is_under;
use crate::rotation::scan::timeouts::{wait, wait_until_healthy};
use crate::rotation::scan::{Cancel, Scan};
use crate::rotation::store::{Record, Store, StoreId};
use crate::support::escape::quoted;
use crate::value::Context;

/// Fails if a run's first look lacks servers that the run before it knew of. Servers on one host share a Lease, so nothing
/// else might show them.
pub(super) fn check_no_server_is_forgotten(
    scan: &Scan<'_, impl Store>,
    plan: &Plan,
    seen: &ClusterState,
) -> Result<()> {
    let (before, now) = (plan.servers, seen.servers.len());
    let fact = (now < before).then(|| {
        format!("this rotation was begun with {before} servers, and now knows of {now}; name each as before")
    });
    scan.refuse(Risk::UnnamedServers, fact)
}

/// Fails if a plan is about to begin by replacing a file that the servers do not seem to read.
pub(super) fn check_live_file_is_theirs(plan: &Plan, seen: &ClusterState) -> Result<()> {
    let (live, target) = (seen.live_hash.as_deref(), plan.target().hash());
    if !plan.is_new() || plan.servers > 0 || live.is_none() || live != plan.current_hash() {
        return Ok(());
    }
    let why = match foreign_holder(plan, seen) {
        Some((server, hash)) => format!(
            "{server} has {hash}, so the config that was given is not the file that the servers read, or they have not loaded it yet"
        ),
        None if live != Some(target) && seen.all_servers(|hash| hash == target) => {
            "every server has the target already, and the live file differs; unless the two are swapped, put the target in that file's place".into()
        }
        None => return Ok(()),
    };
    Err(Error::incomplete(format_args!("nothing was changed: {why}")).with_verdict(Verdict::Outdated))
}

/// Fails unless every server answers, while the plan has changed nothing yet.
pub(super) fn check_servers_answer(
    scan: &Scan<'_, impl Store>,
    plan: &Plan,
    seen: &ClusterState,
) -> Result<()> {
    let is_untouched = plan.is_new() && seen.holders().all(|(_, hash)| Some(hash) == plan.current_hash());
    let silence = || seen.laggards(|_| true).unwrap_or("no server was named".into());
    let fact =
        (is_untouched && !seen.are_all_up()).then(|| format!("nothing was changed, since {}", silence()));
    scan.refuse(Risk::SilentServers, fact)
}

/// Fails if the way in which the servers are asked could not show that they work with the plan's files.
pub(super) fn check_answers_count(
    scan: &Scan<'_, impl Store>,
    plan: &Plan,
    seen: &ClusterState,
) -> Result<()> {
    let Some(has_command) = seen.has_roll_out_command else { return Ok(()) };
    let sum = seen.find(|signs| signs.is_file_sum && !has_command).map(|number| {
        format!("server {number} is known only by the sum of a file, and there is no roll-out command that makes it load that file")
    });
    scan.refuse(Risk::FileSums, sum)?;

    let files = &plan.files;
    let gets_kms_v1 = files.promoted.listed().any(|name| {
        let writer = files.promoted.providers(Resource::parse(name).into()).next();
        matches!(writer, Some(ProviderConfig::Kms(kms)) if kms.version == Version::V1)
            && changes_writer(&files.added, &files.promoted, name)
    });
    let unasked = seen.find(|signs| gets_kms_v1 && has_command && signs.is_kubernetes && !signs.tells_readiness).map(|number| {
        format!("server {number} may be restarted on a KMS v1 that it cannot reach, and only a readiness command would show that")
    });
    scan.refuse(Risk::UnconfirmedKms, unasked)
}

/// Fails if the store has k3s's or RKE2's own data, in which they keep a config that they manage.
pub(super) async fn check_unmanaged(scan: &Scan<'_, impl Store>) -> Result<()> {
    let is_sealed = |record: &Record| is_k3s_bootstrap(&record.key) && !record.value.is_empty();
    let fact = scan.read_all("/bootstrap/", is_sealed).await?.0.pop().map(|record| {
        format!(
            "k3s or RKE2 may keep the encryption config in {}, and would not start on another file",
            quoted(&record.key)
        )
    });
    scan.refuse(Risk::ManagedConfig, fact)
}

/// Fails if a server may keep values under a key of `config` in another store than the scan's.
pub(in crate::rotation) async fn check_one_store(
    scan: &Scan<'_, impl Store>,
    config: &Config,
    seen: &ClusterState,
) -> Result<()> {
    let told = seen.find(|signs| signs.has_second_store == Some(true)).map(|number| {
        format!("server {number} has a second etcd (--etcd-servers-overrides), whose values this job does not reach")
    });
    scan.refuse(Risk::SecondStore, told)?;

    for (number, server) in (1..).zip(&seen.servers) {
        let may_have_second = server.signs.is_kubernetes && server.signs.has_second_store.is_none();
        // A server counts a read under the name that the request had, which may not be that of a stored resource.
        let is_stored = |resource: Resource<'_>| {
            is_built_in(resource) || !is_built_in_group(resource.group) && resource.group != "events.k8s.io"
        };
        let is_at_stake =
            |name: &&String| may_have_second && config.has_key_for(name) && is_stored(Resource::parse(name));
        for name in server.signs.resources.iter().filter(is_at_stake) {
            let home =
                scan.layout.home_of(name).filter(|home| is_under(&scan.layout.prefixes(), home.as_bytes()));
            if let Some(home) = home
                && scan.store.range(&home, None, 1).await?.records.is_empty()
            {
                let fact = format!(
                    "server {number} has read {}, of which this store has none, so it may have a second etcd; a readiness \
                     command that asks for /readyz?verbose would tell",
                    quoted(name)
                );
                scan.refuse(Risk::SecondStore, Some(fact))?;
            }
        }
    }
    Ok(())
}

/// Fails if the plan turns encryption on in a store that keeps what a write has replaced. The servers write a value only once.
pub(super) fn check_one_write_is_enough(
    scan: &Scan<'_, impl Store>,
    plan: &Plan,
    store: &StoreId,
) -> Result<()> {
    let files = &plan.files;
    let is_turned_on = |name: &&str| {
        files.promoted.encrypts(Resource::parse(name)) && !files.added.encrypts(Resource::parse(name))
    };
    let fact = files.promoted.listed().find(is_turned_on).filter(|_| store.keeps_old_values).map(|name| {
        format!(
            "after a rewrite through the API, kine would keep {} in plaintext in its column old_value",
            quoted(name)
        )
    });
    scan.refuse(Risk::Plaintext, fact)
}

/// Fails unless the store would take the rewrite's writes.
pub(super) async fn check_writable(store: &impl Store, plan: &Plan, stored: &StoredResources) -> Result<()> {
    let files = &plan.files;
    for (resource, key) in &stored.first_keys {
        if stored.with_stale_values.contains(resource)
            || changes_writer(&files.added, &files.promoted, resource)
        {
            store.check_writable(key).await.map_err(|error| match error.kind() {
                ErrorKind::Incomplete => error,
                _ => error
                    .context(format_args!("the store would not take a write to {}", quoted(resource)))
                    .with_hint("a user who may only read can have the values rewritten through the API"),
            })?;
        }
    }
    Ok(())
}

/// Fails unless each KMS that `writer` writes with can wrap a key, and unwrap it for `reader`, which has
/// the same config and no cache yet. A health check shows neither.
pub(super) async fn check_kms(writer: &Registry, reader: &Registry, cancel: &Cancel) -> Result<()> {
    const PROBE: &[u8] = b"{}";
    wait_until_healthy(writer.kms_providers(), cancel).await?;
    for resource in writer.config().rules().iter().filter_map(|rule| rule.resources.first()) {
        let cx = Context::new("a trial before a rotation");
        let stored = wait(writer.chain(resource).transform_to_storage(PROBE, &cx), cancel).await?;
        let opened = wait(reader.chain(resource).transform_from_storage(stored, &cx), cancel).await?;
        if *opened.data != *PROBE {
            return Err(Error::incomplete("the new write key does not open what it has sealed"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Rule;
    use crate::rotation::store::MemoryStore;
    use crate::secret::Key;

    #[test]
    fn one_write_is_enough_unless_it_leaves_plaintext_behind() {
        let key = |name: &str| ProviderConfig::AesGcm(vec![Key::new(name, [name.len() as u8; 32])]);
        let config = |provider| Config::new([Rule::new(["secrets"], [provider])]).unwrap();
        let is_enough = |(before, keeps_old_values)| {
            let (plan, store) = (
                Plan::new(&config(before), &config(key("second"))).unwrap(),
                StoreId { keeps_old_values, ..StoreId::default() },
            );
            check_one_write_is_enough(&Scan::new(&MemoryStore::new()), &plan, &store).is_ok()
        };
        assert_eq!(
            [(ProviderConfig::Identity, true), (ProviderConfig::Identity, false), (key("first"), true)]
                .map(is_enough),
            [false, true, true]
        );
    }
}
