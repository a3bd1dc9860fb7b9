//! Holding what an API server lists against the store. An object's `resourceVersion` is its key's revision there.

use std::time::Duration;

use futures_util::future::try_join_all;
use k8s_enc::{Error, ErrorKind, Result};
use serde_json::Value;

use super::Cluster;
use super::api::{ApiServer, items};

/// kube-apiserver marks the groups that it serves itself. Only those can be sent to a second etcd.
const BUILT_IN_GROUPS: &str = "/apis/apiregistration.k8s.io/v1/apiservices?labelSelector=kube-aggregator.kubernetes.io/automanaged%3Donstart";
const LEASES: &str = "leases.coordination.k8s.io";
pub(super) const IDENTITIES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases?labelSelector=apiserver.kubernetes.io/identity%3Dkube-apiserver";
/// A server renews its Lease every 10 s.
const MAX_LEASE_AGE: Duration = Duration::from_secs(30);
/// An object may change between the list and the read.
const ATTEMPTS: usize = 4;

impl Cluster {
    /// Fails if a server keeps one of the resources that are `at_stake` anywhere else than in this store.
    pub(crate) async fn check_lists(
        &self,
        servers: &[ApiServer],
        at_stake: impl Fn(&str) -> bool,
    ) -> Result<()> {
        for server in servers {
            for (resource, path) in
                resources(server).await?.into_iter().filter(|(resource, _)| at_stake(resource))
            {
                self.check_list(server, &resource, &format!("{path}?limit=5")).await?;
            }
        }
        Ok(())
    }

    /// Fails if the servers' Leases are not the store's, as in a copy, where nothing renews them.
    pub(crate) async fn check_leases(&self, server: &ApiServer) -> Result<()> {
        self.check_list(server, LEASES, IDENTITIES).await
    }

    /// Every object that is listed must be found in the store at its revision, in one of a few attempts.
    async fn check_list(&self, server: &ApiServer, resource: &str, path: &str) -> Result<()> {
        let Some(home) = self.layout.home_of(resource) else { return Ok(()) };
        let (mut confirmed, mut stray) = (Vec::new(), None);
        for _ in 0..ATTEMPTS {
            stray = None;
            for object in server.list(path).await? {
                let names = ["namespace", "name"].into_iter().filter_map(|field| object[field].as_str());
                let key = format!("{home}{}", Vec::from_iter(names).join("/"));
                let revision = self.store.get(&key).await?.map(|record| record.mod_revision.to_string());
                if revision.as_deref() == object["resourceVersion"].as_str() {
                    confirmed.push(key);
                } else if !confirmed.contains(&key) {
                    stray = Some(key);
                }
            }
            if stray.is_none() {
                break;
            }
        }
        let Some(key) = stray else { return Ok(()) };
        let why = format!(
            "{} lists {key:?}, and this store does not have it at that revision; the server keeps {resource} in another \
             etcd, or under another prefix, or this is a copy",
            server.url
        );
        Err(Error::new(ErrorKind::Incomplete, why))
    }
}

/// How many servers have renewed their Leases lately. Servers on one host share one.
pub(crate) async fn count_live_hosts(server: &ApiServer) -> Result<usize> {
    let leases = server.json(IDENTITIES).await?.unwrap_or_default();
    let time = |lease: &Value| humantime::parse_rfc3339(lease["spec"]["renewTime"].as_str()?).ok();
    let times = Vec::from_iter(items(&leases["items"]).filter_map(time));
    // They are held against each other, since our clock may differ.
    let Some(&latest) = times.iter().max() else { return Ok(0) };
    Ok(times.iter().filter(|&&time| time + MAX_LEASE_AGE > latest).count())
}

/// Each built-in resource that is stored, by its name in a config, with the path of its list.
async fn resources(server: &ApiServer) -> Result<Vec<(String, String)>> {
    let services = server.list(BUILT_IN_GROUPS).await?;
    let named = services.iter().filter_map(|service| service["name"].as_str()?.split_once('.'));
    // The core group is always there. The events of the other group are stored as its own.
    let groups = named.filter(|(_, group)| !["", "events.k8s.io"].contains(group));
    let groups = groups.map(|(version, group)| (format!("/apis/{group}/{version}"), format!(".{group}")));
    let of_group = |(path, suffix): (String, String)| async move {
        let list = server.json(&path).await?.unwrap_or_default();
        let can_be_watched = |resource: &&Value| items(&resource["verbs"]).any(|verb| verb == "watch");
        let names =
            items(&list["resources"]).filter(can_be_watched).filter_map(|resource| resource["name"].as_str());
        Ok::<_, Error>(Vec::from_iter(
            names.map(|name| (format!("{name}{suffix}"), format!("{path}/{name}"))),
        ))
    };
    Ok(try_join_all(groups.chain([("/api/v1".into(), String::new())]).map(of_group)).await?.concat())
}
