//! kube-apiserver's `EncryptionConfiguration` file, and its `StorageCompressionConfiguration`.
//!
//! | Type | Is |
//! |---|---|
//! | [`Config`] | A valid file: parsed, or built in code and written out |
//! | [`Registry`] | A config's chains, by resource |
//! | [`Reloader`] | A registry that follows its file |
//! | [`Loader`] | The settings for building those two: a KMS connector, an observer and compression |
//! | [`ByKey`] | Either of those two, choosing the chain from each value's etcd key |
//! | `CompressionConfig` | A valid file that says which resources are compressed |
//!
//! # Slips that fail, and do not store plaintext
//!
//! | The slip | What fails |
//! |---|---|
//! | The config names a resource that matches nothing, such as `secret` | Loading or reloading it. `Loader::allow_unmatched_names` takes such a file, for a program that has to follow another server's |
//! | You ask for the chain of a name that no resource can have, such as `Secrets`; or of `secret` or `deployments`, while the config encrypts `secrets` or `deployments.apps` | Each write |
//! | You ask for the chain of a name that is not built in and has no rule, such as `deployments.v1.apps`, and the object's `apiVersion` and `kind` are those of a resource that the config may encrypt | That write |
//! | The layout does not know a key, and the key's directories name a resource that the config encrypts | Each write under that key, and each read that the rule would not pass as plaintext |
//! | The layout does not know a key, or takes it for a custom resource's, and the object's `apiVersion` and `kind` are those of a resource that the config may encrypt | That write |
//! | A new config has no rule for a resource that is encrypted now | The reload |
//! | You keep a chain from `reloader.current()`, and a later config cannot read its key, or encrypts what it leaves in plaintext | Each write. The reloader's own chains follow the reloads |
//!
//! A kind does not tell a custom resource's plural, so under an unknown key a rule for any resource of the object's
//! group counts. To look into a value that Kubernetes 1.38 has compressed, the library needs the feature
//! `compression`, which `server` includes.
//!
//! # Warnings
//!
//! [`Config::warnings`] has one in each of these cases.
//!
//! - A resource's name matches nothing, as with `secret`, `secrets, configmaps`, or `deployments` without `.apps`.
//!   Since that would leave the resource in plaintext, a `Registry` or a `Loader` refuses such a config, unless you
//!   call `Loader::allow_unmatched_names`. The program's tools and the `pipe` example do, because they follow
//!   another server's file.
//! - `identity` is first in a rule that also has a provider that encrypts, so that new values are written
//!   unencrypted.
//! - One rule has two keys of the same name for the same kind of provider.
//! - A KMS endpoint can never connect, as with `unix://kms.sock`, which lacks a slash.
//! - A KMS provider uses v1. If its endpoint is wrong too, you are told of the endpoint first.
//! - A name looks like a variable that was never filled in, or has a character such as a curly quote.
//! - There is more text after the first document.

pub(crate) mod change;
pub(crate) mod file;
pub(crate) mod live;

pub use self::change::compare::{Hazard, HazardKind, compare};
#[cfg(feature = "compression")]
pub use self::file::CompressionConfig;
pub use self::file::{Config, ConfigError, Finding, KmsConfig, MAX_FILE_LEN, ProviderConfig, Rule};
pub use self::live::{ByKey, LiveChain, Loader, Registry, Reloader};
