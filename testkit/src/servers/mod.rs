//! Real servers on loopback, each ended when it is dropped. `testkit/tools/install.sh` installs them.

mod apiserver;
mod certificates;
mod database;
mod etcd;
mod k3s;
mod process;
mod programs;
mod records;
mod relay;

pub use self::apiserver::ApiServer;
pub use self::certificates::{CALLING, Certificates, SERVING};
pub use self::etcd::{Backend, Etcd};
pub use self::k3s::seal_as_k3s;
pub use self::process::{Process, eventually, free_port, output, run, tool};
pub use self::programs::{example, k8s_enc, program};
pub use self::records::{all_records, create_all, keys_under, load};
pub use self::relay::Relay;
