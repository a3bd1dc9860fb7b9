//! Calls to a cluster: failing over, retrying, and staying with the same cluster.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::join_all;

use super::call::Call;
use super::endpoint::Endpoint;
use super::member::Member;
use super::messages::{self, AuthenticateRequest, Header, TxnRequest};
use super::options::Options;
use super::tls::Tls;
use crate::error::{Error, ErrorKind, GrpcCode, Result};
use crate::net::transport::MAX_TIMEOUT;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(2);
const QUICK_TIMEOUT: Duration = Duration::from_secs(2);
/// Each kine on one database learns of the others' writes within a second.
const MAX_LAG: Duration = Duration::from_secs(3);

/// Use it within [`transport::run`](crate::net::transport::run).
pub(super) struct Cluster {
    pub(super) members: Vec<Member>,
    /// The member to try first.
    preferred: AtomicUsize,
    id: OnceLock<u64>,
    /// The highest revision that a member has told, if there are several.
    latest: AtomicI64,
    pub(super) timeout: Duration,
    retries: u32,
}

impl Cluster {
    pub(super) fn new(
        endpoints: impl IntoIterator<Item = impl AsRef<str>>,
        options: &Options,
    ) -> Result<Self> {
        let tls = Tls::new(options)?;
        let user = options.user.clone();
        let user = user.map(|(name, password)| AuthenticateRequest {
            name: name.into_bytes(),
            password: password.into_bytes(),
        });
        let mut members = Vec::new();
        for text in endpoints {
            let endpoint = Endpoint::parse(text.as_ref(), tls.as_ref())
                .map_err(|error| error.context(format_args!("etcd endpoint {}", members.len() + 1)))?;
            if user.is_some() && endpoint.is_in_the_clear() && !options.allows_clear_password {
                return Err(Error::invalid_input(format_args!(
                    "the password would cross the network to {endpoint} in the clear; use TLS, or allow that with \
                     --allow-clear-password or `Options::allow_clear_password`"
                )));
            }
            members.push(Member::new(endpoint, user.clone()));
        }
        if members.is_empty() {
            return Err(Error::invalid_input("etcd needs at least one endpoint"));
        }
        let (timeout, retries) = (options.timeout.min(MAX_TIMEOUT), options.retries);
        Ok(Self { members, preferred: 0.into(), id: OnceLock::new(), latest: 0.into(), timeout, retries })
    }

    pub(super) fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.members.iter().map(|member| &member.endpoint)
    }

    /// The member that answered last.
    pub(super) fn preferred(&self) -> &Member {
        &self.members[self.preferred.load(Relaxed)]
    }

    /// Whether it is known to be etcd. kine has no cluster ID.
    pub(super) fn is_etcd(&self) -> bool {
        self.id.get().is_some_and(|id| *id != 0)
    }

    pub(super) async fn id(&self) -> Result<u64> {
        if let Some(id) = self.id.get() {
            return Ok(*id);
        }
        let header = match self.call(messages::get("/".into())).await {
            // Every role may send an empty transaction, but kine refuses it.
            Err(error) if error.grpc_code() == Some(GrpcCode::PermissionDenied) => {
                self.call(TxnRequest::default()).await?.header
            }
            reply => reply?.header,
        };
        Ok(header.cluster_id)
    }

    /// Gives the cluster's ID, once the members that answer at once have shown that they are of one store. Any other
    /// has to show that when it is first used.
    pub(super) async fn check_members(&self) -> Result<u64> {
        if self.members.len() > 1 {
            let timeout = self.quick_timeout();
            let headers = join_all(self.members.iter().map(|member| header(member, None, timeout))).await;
            self.latest
                .store(headers.iter().flatten().map(|header| header.revision).max().unwrap_or(0), Relaxed);
            for (member, _) in self.members.iter().zip(&headers).filter(|(_, header)| header.is_ok()) {
                match self.check_member(member, None).await {
                    Err(error) if !error.is_retryable() => return Err(error.context(&member.endpoint)),
                    _ => {}
                }
            }
        }
        self.id().await
    }

    /// How long a job may wait for a member that it can do without.
    pub(super) fn quick_timeout(&self) -> Duration {
        self.timeout.min(QUICK_TIMEOUT)
    }

    pub(super) async fn call<C: Call>(&self, mut request: C) -> Result<C::Reply> {
        let (first, count) = (self.preferred.load(Relaxed), self.members.len());
        let (mut attempts, mut pause) = (0, FIRST_PAUSE);
        loop {
            let position = (first + attempts) % count;
            let member = &self.members[position];
            let outcome = self.attempt(member, &request).await;
            // After a failure, whatever answers there next may be another server.
            member.is_checked.store(outcome.is_ok(), Relaxed);
            let error = match outcome {
                Ok(reply) => {
                    self.preferred.store(position, Relaxed);
                    return Ok(reply);
                }
                Err(error) => error.context(&member.endpoint),
            };
            attempts += 1;
            if !error.is_retryable() || attempts >= count.saturating_add(self.retries as usize) {
                return Err(error);
            }
            if error.grpc_code() == Some(GrpcCode::DeadlineExceeded) {
                request.shrink();
            }
            if attempts >= count {
                tokio::time::sleep(pause).await;
                pause = MAX_PAUSE.min(2 * pause);
            }
        }
    }

    async fn attempt<C: Call>(&self, member: &Member, request: &C) -> Result<C::Reply> {
        if !member.is_checked.load(Relaxed)
            && (request.written_key().is_some() || self.latest.load(Relaxed) > 0)
        {
            self.check_member(member, request.written_key()).await?;
        }
        let reply = member.call(request, self.timeout).await?;
        self.check(C::header(&reply))?;
        if self.members.len() > 1 {
            self.latest.fetch_max(C::header(&reply).revision, Relaxed);
        }
        Ok(reply)
    }

    /// A restored copy may have the cluster's ID, and kine has none. But only a member has every revision that another has told.
    async fn check_member(&self, member: &Member, key: Option<&Bytes>) -> Result<()> {
        let (wanted, start) = (self.latest.load(Relaxed), Instant::now());
        loop {
            let header = header(member, key, self.timeout).await?;
            self.check(&header)?;
            if header.revision >= wanted {
                return Ok(());
            }
            if start.elapsed() > MAX_LAG {
                let why = format!(
                    "it stays at revision {}, and an endpoint has told of {wanted}, so one is a copy or has been restored",
                    header.revision
                );
                return Err(Error::new(ErrorKind::Rejected, why));
            }
            tokio::time::sleep(FIRST_PAUSE).await;
        }
    }

    pub(super) fn check(&self, header: &Header) -> Result<()> {
        if *self.id.get_or_init(|| header.cluster_id) != header.cluster_id {
            return Err(Error::new(ErrorKind::Rejected, "the endpoints belong to different clusters"));
        }
        Ok(())
    }
}

/// Reads `key` for the sake of the reply's header. Any role that writes a key may read it.
async fn header(member: &Member, key: Option<&Bytes>, timeout: Duration) -> Result<Header> {
    match member.call(&messages::get(key.cloned().unwrap_or("/".into())), timeout).await {
        Err(error) if error.grpc_code() == Some(GrpcCode::PermissionDenied) => {
            Ok(member.call(&TxnRequest::default(), timeout).await?.header)
        }
        reply => Ok(reply?.header),
    }
}
