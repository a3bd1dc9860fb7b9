//! One attempt at one endpoint, signed in if there is a user.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::lock::Mutex;
use tonic::metadata::AsciiMetadataValue;
use tonic::{Code, Request, Status};

use super::call::Call;
use super::endpoint::Endpoint;
use super::messages::{AuthenticateRequest, SnapshotReply, SnapshotRequest};
use super::refusal;
use crate::config::ByKey;
use crate::error::{Error, ErrorKind, Result};
use crate::net::transport::{self, Connection};
use crate::support::fork::PerProcess;

/// A new token can be outdated on arrival, if roles are being edited.
const MAX_SIGN_INS: u32 = 3;

pub(super) struct Member {
    pub(super) endpoint: Endpoint,
    /// Whether the last attempt here was answered by our cluster.
    pub(super) is_checked: AtomicBool,
    has_answered: AtomicBool,
    connection: Connection<Endpoint>,
    user: Option<AuthenticateRequest>,
    /// Locked while signing in, so that calls wait for one token: each costs etcd a bcrypt hash.
    session: PerProcess<Mutex<Session>>,
}

#[derive(Clone, Default)]
struct Session {
    /// How many times we have signed in.
    number: u64,
    token: Option<AsciiMetadataValue>,
}

impl Member {
    pub(super) fn new(endpoint: Endpoint, user: Option<AuthenticateRequest>) -> Self {
        Self {
            connection: endpoint.connection(),
            endpoint,
            is_checked: false.into(),
            has_answered: false.into(),
            user,
            session: PerProcess::new(),
        }
    }

    /// The same user at `endpoint`.
    pub(super) fn at(&self, endpoint: Endpoint) -> Self {
        Self::new(endpoint, self.user.clone())
    }

    /// Another member of the same cluster, reached in the same way. `None` if `url` cannot be, or not as safely.
    pub(super) fn sibling(&self, url: &str) -> Option<Self> {
        let endpoint = Endpoint::parse(url, self.endpoint.tls.as_ref()).ok()?;
        let exposes_password =
            self.user.is_some() && endpoint.is_in_the_clear() && !self.endpoint.is_in_the_clear();
        (!exposes_password).then(|| self.at(endpoint))
    }

    pub(super) async fn call<C: Call>(&self, request: &C, timeout: Duration) -> Result<C::Reply> {
        let reply = self.call_as_user(request, timeout).await;
        let is_cut_off = reply.as_ref().is_err_and(transport::is_disconnected);
        let has_answered = self.has_answered.fetch_or(!is_cut_off, Relaxed);
        reply.map_err(|status| {
            let error = refusal::to_error(&status);
            let may_be_tls = match self.endpoint.tls {
                Some(_) => error.kind() == ErrorKind::Unavailable && status.code() != Code::DeadlineExceeded,
                None => is_cut_off && !has_answered,
            };
            self.endpoint.likely_cause().filter(|_| may_be_tls).into_iter().fold(error, Error::followed_by)
        })
    }

    /// Gives `take` each part of a snapshot. `timeout` is for each.
    pub(super) async fn download(
        &self,
        timeout: Duration,
        mut take: impl FnMut(Bytes) -> Result<()>,
    ) -> Result<()> {
        let failed = |status| refusal::to_error(&status);
        let token = match &self.user {
            Some(user) => self.session_after(0, user, timeout).await.map_err(failed)?.token,
            None => None,
        };
        let (request, method) = (signed(SnapshotRequest {}, token), "/etcdserverpb.Maintenance/Snapshot");
        self.connection
            .stream(method, request, timeout, |part: SnapshotReply| take(part.blob))
            .await
            .map_err(failed)?
    }

    async fn call_as_user<C: Call>(&self, request: &C, timeout: Duration) -> Result<C::Reply, Status> {
        let Some(user) = &self.user else {
            return self.send(request, None, timeout).await;
        };
        let mut session = self.session_after(0, user, timeout).await?;
        for _ in 1..MAX_SIGN_INS {
            match self.send(request, session.token, timeout).await {
                Err(status) if refusal::wants_new_token(&status) => {
                    session = self.session_after(session.number, user, timeout).await?;
                }
                reply => return reply,
            }
        }
        self.send(request, session.token, timeout).await
    }

    /// A later session than the one with this number, which another call may have opened already.
    async fn session_after(
        &self,
        number: u64,
        user: &AuthenticateRequest,
        timeout: Duration,
    ) -> Result<Session, Status> {
        let sign_in = async {
            let shared = self.session.get();
            let mut session = shared.lock().await;
            if session.number == number {
                *session = Session { number: number + 1, token: self.token(user, timeout).await? };
            }
            Ok(session.clone())
        };
        // Calls that queue for a member that hangs must not each wait their turn to time out.
        let outcome = tokio::time::timeout(2 * timeout, sign_in).await;
        outcome.unwrap_or_else(|_| Err(Status::deadline_exceeded("could not sign in within the deadline")))
    }

    async fn token(
        &self,
        user: &AuthenticateRequest,
        timeout: Duration,
    ) -> Result<Option<AsciiMetadataValue>, Status> {
        match self.send(user, None, timeout).await {
            Ok(reply) => {
                let mut token: AsciiMetadataValue =
                    reply.token.parse().map_err(|_| Status::data_loss("the auth token is not text"))?;
                token.set_sensitive(true);
                Ok(Some(token))
            }
            Err(status) if refusal::has_no_users(&status) => Ok(None),
            Err(status) if status.code() == Code::Unimplemented => {
                Err(Status::unimplemented("this store has no users, so give none"))
            }
            Err(status) => Err(status),
        }
    }

    async fn send<C: Call>(
        &self,
        message: &C,
        token: Option<AsciiMetadataValue>,
        timeout: Duration,
    ) -> Result<C::Reply, Status> {
        let request = signed(message.clone(), token);
        let reply = self.connection.exchange(C::METHOD, request, timeout, message.max_reply_len()).await?;
        if reply.metadata().contains_key(ByKey::SHIM_HEADER) {
            return Err(Status::failed_precondition(
                "this is a shim that encrypts, and it hides what is stored; connect to the etcd behind it",
            ));
        }
        Ok(reply.into_inner())
    }
}

fn signed<T>(message: T, token: Option<AsciiMetadataValue>) -> Request<T> {
    let mut request = Request::new(message);
    if let Some(token) = token {
        request.metadata_mut().insert("token", token);
    }
    request
}
