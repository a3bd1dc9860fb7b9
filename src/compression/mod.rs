//! Kubernetes 1.38's compressed values.
//!
//! Such a server may compress a value before it encrypts it, and keeps it in a *frame*, which has a checksum.
//! A plain [`Chain`](crate::Chain) gives a frame back as it is. Wrap it in [`Compressed`] to read and write as that
//! server does. [The guide](crate::manual::compression) has the rules and the risks.
//!
//! ```
//! use k8s_enc::compression::{Compressed, Policy};
//! use k8s_enc::{Chain, Context, Key, Provider, Secret};
//!
//! let chain = Chain::new([Provider::aesgcm([Key::new("key1", Secret::generate()?)])?])?;
//! let config_maps = Compressed::new(chain, "configmaps", Policy::deflate(1024)?);
//! let (plain, cx) = (b"verbose ".repeat(1000), Context::new("/registry/configmaps/default/notes"));
//!
//! let stored = config_maps.transform_to_storage(&plain, &cx).now()?;
//! assert!(stored.len() < 200);
//! assert_eq!(config_maps.transform_from_storage(stored, &cx).now()?.data, plain);
//! # Ok::<(), k8s_enc::Error>(())
//! ```
//!
//! To take the policies from a server's own file, give it to [`Loader::compression`](crate::config::Loader::compression).

mod compressed;
mod framer;
mod policy;

pub use self::compressed::Compressed;
pub(crate) use self::framer::Framer;
pub use self::policy::Policy;
pub(crate) use self::policy::{Policies, SECRETS};
pub use crate::format::content::Content;
pub use crate::format::frame::MAX_INFLATED_LEN;
pub use crate::format::object::Encoding;
