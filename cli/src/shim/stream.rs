//! A connection, whether over TCP or a unix socket, and with or without TLS.

use std::error::Error;
use std::iter;

pub(crate) type Stream = Box<dyn k8s_enc::internal::Stream>;

pub(crate) type Failure = Box<dyn Error + Send + Sync>;

/// hyper's own message only says that a connection has failed. A peer may have had a say in the cause's.
pub(crate) fn cause_of(failure: &Failure) -> String {
    let causes = iter::successors(Some(&**failure as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default().replace(char::is_control, " ")
}
