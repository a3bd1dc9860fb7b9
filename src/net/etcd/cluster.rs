//! Calls to a cluster: failing over, retrying, and staying with the same cluster.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;

use super::call::Call;
use super::endpoint::Endpoint;
use super::member::Member;
use super::messages::{self, AuthenticateRequest, Header, StatusReply, StatusRequest, TxnRequest};
use super::options::Options;
use super::tls::Tls;
use crate::error::{Error, ErrorKind, GrpcCode, Result};
use crate::net::transport::MAX_TIMEOUT;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(2);
/// Writes wait while members are asked for their size.
const STATUS_TIMEOUT: Duration = Duration::from_secs(2);

/// Use it within [`transport::run`](crate::net::transport::run).
pub(super) struct Cluster {
    members: Vec<Member>,
    /// The member to try first.
    preferred: AtomicUsize,
    id: OnceLock<u64>,
    timeout: Duration,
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
            members.push(Member::new(endpoint, user.clone()));
        }
        if members.is_empty() {
            return Err(Error::invalid_input("etcd needs at least one endpoint"));
        }
        let (timeout, retries) = (options.timeout.min(MAX_TIMEOUT), options.retries);
        Ok(Self { members, preferred: 0.into(), id: OnceLock::new(), timeout, retries })
    }

    pub(super) fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.members.iter().map(|member| &member.endpoint)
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

    /// The status of each member that gives it at once.
    pub(super) async fn statuses(&self) -> Vec<StatusReply> {
        let timeout = self.timeout.min(STATUS_TIMEOUT);
        let replies =
            join_all(self.members.iter().map(|member| member.call(&StatusRequest {}, timeout))).await;
        let is_ours = |reply: &StatusReply| self.id.get().is_none_or(|id| *id == reply.header.cluster_id);
        replies.into_iter().flatten().filter(is_ours).collect()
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

    /// Before a write to an unchecked endpoint, reads the same key, which any role that writes it may do.
    async fn attempt<C: Call>(&self, member: &Member, request: &C) -> Result<C::Reply> {
        if let Some(key) = request.written_key()
            && !member.is_checked.load(Relaxed)
        {
            self.check(&member.call(&messages::get(key.clone()), self.timeout).await?.header)?;
        }
        let reply = member.call(request, self.timeout).await?;
        self.check(C::header(&reply))?;
        Ok(reply)
    }

    /// Catches the endpoint of an unrelated etcd. It cannot catch a restored copy, which may have the
    /// same ID, or a second kine, which has none.
    fn check(&self, header: &Header) -> Result<()> {
        if *self.id.get_or_init(|| header.cluster_id) != header.cluster_id {
            return Err(Error::new(ErrorKind::Rejected, "the endpoints belong to different clusters"));
        }
        Ok(())
    }
}
