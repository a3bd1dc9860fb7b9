//! Real servers on loopback, each ended when it is dropped. `tests/tools/install.sh` installs them.

#![allow(dead_code, unused_imports, reason = "the tests and the benchmarks each use a part")]

#[path = "servers/apiserver.rs"]
mod apiserver;
#[path = "servers/certificates.rs"]
mod certificates;
#[path = "servers/database.rs"]
mod database;
#[path = "servers/etcd.rs"]
mod etcd;
#[path = "servers/grpc.rs"]
pub(crate) mod grpc;
#[path = "servers/process.rs"]
mod process;
#[path = "servers/records.rs"]
mod records;
#[path = "servers/relay.rs"]
mod relay;

pub(crate) use self::apiserver::ApiServer;
pub(crate) use self::certificates::{CALLING, Certificates, SERVING};
pub(crate) use self::etcd::{Backend, Etcd};
pub(crate) use self::process::{Process, eventually, example, free_port, output, run, tool};
pub(crate) use self::records::{all_records, create_all, keys_under, load};
pub(crate) use self::relay::Relay;
