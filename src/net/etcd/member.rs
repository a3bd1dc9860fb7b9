//! One attempt at one endpoint, signed in if there is a user.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use futures_util::lock::Mutex;
use tonic::metadata::AsciiMetadataValue;
use tonic::{Code, Request, Status};

use super::call::Call;
use super::endpoint::Endpoint;
use super::messages::AuthenticateRequest;
use super::refusal;
use super::tls::Tls;
use crate::config::ByKey;
use crate::error::{ErrorKind, Result};
use crate::net::transport::Connection;
use crate::support::fork::PerProcess;

/// A new token can be outdated on arrival, if roles are being edited.
const MAX_SIGN_INS: u32 = 3;

pub(super) struct Member {
    pub(super) endpoint: Endpoint,
    /// Whether the last attempt here was answered by our cluster.
    pub(super) is_checked: AtomicBool,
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
            user,
            session: PerProcess::new(),
        }
    }

    pub(super) async fn call<C: Call>(&self, request: &C, timeout: Duration) -> Result<C::Reply> {
        self.call_as_user(request, timeout).await.map_err(|status| {
            let error = refusal::to_error(&status);
            let is_cut_off =
                error.kind() == ErrorKind::Unavailable && status.code() != Code::DeadlineExceeded;
            if is_cut_off && self.endpoint.tls.as_ref().is_some_and(Tls::lacks_certificate) {
                return error.followed_by("the likely cause is that etcd wants a client certificate");
            }
            error
        })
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
        let mut request = Request::new(message.clone());
        if let Some(token) = token {
            request.metadata_mut().insert("token", token);
        }
        let reply = self.connection.exchange(C::METHOD, request, timeout, message.max_reply_len()).await?;
        if reply.metadata().contains_key(ByKey::SHIM_HEADER) {
            return Err(Status::failed_precondition(
                "this is a shim that encrypts, and it hides what is stored; connect to the etcd behind it",
            ));
        }
        Ok(reply.into_inner())
    }
}
