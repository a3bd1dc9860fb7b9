//! Taking a snapshot, and clearing the members' files of old values before it.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use super::cluster::Cluster;
use super::member::Member;
use super::messages::{self, CompactRequest, DefragmentRequest, MemberListRequest, StatusRequest};
use super::store::EtcdStore;
use crate::error::{Error, ErrorKind, Result};
use crate::net::transport;
use crate::support::escape::quoted;

/// A member of several gigabytes takes minutes to compact or to defragment.
const LONG_TIMEOUT: Duration = Duration::from_secs(30 * 60);

impl EtcdStore {
    /// Fails if [`clear_old_values`](Self::clear_old_values) could not reach every member, and changes nothing.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) for kine, which has neither that call nor snapshots.
    /// [`Unavailable`](ErrorKind::Unavailable) if a member answers neither at an endpoint nor at the address that it advertises.
    pub async fn check_members(&self) -> Result<()> {
        let this = Arc::clone(&self.0);
        transport::run(async move { members(&this.cluster).await.map(drop) }).await
    }

    /// Compacts all history away, and then defragments each voting member, one at a time. Until then, etcd's files and its
    /// snapshots hold the values that a rewrite has replaced.
    ///
    /// A member does not answer while it is defragmented, and a client that watches from an earlier revision has to list again.
    /// Gives the names of the learners, whose files keep the old values, since etcd refuses to defragment one.
    ///
    /// # Errors
    ///
    /// As for [`check_members`](Self::check_members), or a member's error. Only etcd's root user has the right.
    pub async fn clear_old_values(&self) -> Result<Vec<String>> {
        let this = Arc::clone(&self.0);
        transport::run(async move {
            let Members { voters, learners } = members(&this.cluster).await?;
            let revision = this.cluster.call(messages::get("/".into())).await?.header.revision;
            for member in voters {
                let failed = |error: Error| error.context(&member.endpoint);
                // For a revision that is compacted already, a member still waits until it has done its own part.
                match member.call(&CompactRequest { revision, physical: true }, LONG_TIMEOUT).await {
                    Err(error) if !error.to_string().contains("has been compacted") => {
                        return Err(failed(error));
                    }
                    _ => member.call(&DefragmentRequest {}, LONG_TIMEOUT).await.map_err(failed)?,
                };
            }
            Ok(learners)
        })
        .await
    }

    /// Writes what `etcdctl snapshot save` would to `out`, and gives that back. It is written on the thread that makes
    /// this crate's gRPC calls.
    ///
    /// # Errors
    ///
    /// The error of etcd or of `out`. Only etcd's root user has the right.
    pub async fn save_snapshot<W: Write + Send + 'static>(&self, mut out: W) -> Result<W> {
        let this = Arc::clone(&self.0);
        transport::run(async move {
            // This finds a member that has every write so far, and renews its token.
            this.cluster.call(messages::get("/".into())).await?;
            let (member, timeout) = (this.cluster.preferred(), this.cluster.timeout);
            let not_written = |error| {
                Error::new(ErrorKind::Unavailable, format_args!("writing the snapshot failed: {error}"))
            };
            let saved = member.download(timeout, |part| out.write_all(&part).map_err(not_written)).await;
            saved.map(|()| out).map_err(|error| error.context(&member.endpoint))
        })
        .await
    }
}

struct Members {
    /// Each is at one of the endpoints, or else where it says that it is.
    voters: Vec<Member>,
    /// One that has never started has no name yet, and no file.
    learners: Vec<String>,
}

async fn members(cluster: &Cluster) -> Result<Members> {
    if cluster.id().await? == 0 {
        return Err(Error::invalid_input("this store is kine, which has no call for a snapshot"));
    }
    let mut listed = cluster.call(MemberListRequest {}).await?.members;
    let learners = listed.extract_if(.., |member| member.is_learner).map(|member| member.name);
    let learners = learners.filter(|name| !name.is_empty()).collect();
    let given = cluster.members.iter().map(|member| member.at(member.endpoint.clone()));
    let urls = Vec::from_iter(listed.iter().flat_map(|member| member.client_urls.clone()));
    let mut found = Vec::new();
    for member in given.chain(urls.iter().filter_map(|url| cluster.members[0].sibling(url))) {
        if listed.is_empty() {
            break;
        }
        if let Ok(status) = member.call(&StatusRequest {}, cluster.timeout).await
            && cluster.check(&status.header).is_ok()
            && let Some(position) = listed.iter().position(|member| member.id == status.header.member_id)
        {
            listed.remove(position);
            found.push(member);
        }
    }
    match listed.first().map(|member| quoted(&member.name)) {
        None => Ok(Members { voters: found, learners }),
        Some(name) => Err(Error::new(
            ErrorKind::Unavailable,
            format_args!(
                "etcd's member {name} does not answer, so it cannot be defragmented; start it, or give its endpoint"
            ),
        )),
    }
}
