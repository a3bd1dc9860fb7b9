//! What etcd's errors mean for a job. etcd tells them apart only by their wording.

use tonic::{Code, Status};

use crate::error::{Error, ErrorKind};
use crate::net::transport;

pub(super) fn to_error(status: &Status) -> Error {
    let error = transport::to_error(status);
    let says = |words| status.message().contains(words);
    match status.code() {
        _ if says("database space exceeded") => out_of_space(),
        // The revision is compacted or still to come. etcd's own proxy passes this on as `Unknown`.
        _ if says("required revision") => error.with_kind(ErrorKind::Rejected),
        // A reply that is too large for us, and a request that is for etcd.
        Code::OutOfRange => error.with_kind(ErrorKind::InvalidInput),
        Code::InvalidArgument | Code::ResourceExhausted if says("large") => {
            error.with_kind(ErrorKind::InvalidInput)
        }
        // A member that cannot vote yet serves no clients, but the next one may.
        Code::FailedPrecondition if says("learner") => error.with_kind(ErrorKind::Unavailable),
        Code::InvalidArgument if says("user name is empty") => {
            error.followed_by("give a user and a password")
        }
        Code::PermissionDenied => {
            error.followed_by("if the user's role covers only a prefix, limit the scan to that prefix")
        }
        _ => error,
    }
}

/// Whether signing in again would help.
pub(super) fn wants_new_token(status: &Status) -> bool {
    let says = |words| status.message().contains(words);
    status.code() == Code::Unauthenticated
        || says("revision of auth store is old")
        || says("user name is empty")
}

pub(super) fn has_no_users(status: &Status) -> bool {
    status.message().contains("authentication is not enabled")
}

pub(super) fn out_of_space() -> Error {
    Error::new(
        ErrorKind::Incomplete,
        "etcd is out of space and refuses all writes; compact its history, defragment each member, \
         run `etcdctl alarm disarm`, and then resume",
    )
}
