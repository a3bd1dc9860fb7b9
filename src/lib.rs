//! Reads and writes Kubernetes' encrypted storage values (`k8s:enc:aescbc|aesgcm|secretbox|kms:…`)
//! byte for byte as kube-apiserver does, and rotates their keys without losing one.
//!
//! ```
//! use k8s_enc::{Chain, Context, Header, Key, Opened, Provider, Secret};
//!
//! let key = Key::new("key1", Secret::generate()?);
//! let chain = Chain::new([Provider::aesgcm([key])?, Provider::identity()])?;
//! let cx = Context::new("/registry/secrets/default/db");
//!
//! let stored = chain.transform_to_storage(b"hello", &cx).now()?;
//! assert_eq!(Header::parse(&stored)?.name(), Some("key1"));
//!
//! let Opened { data, stale, .. } = chain.transform_from_storage(stored, &cx).now()?;
//! assert_eq!((&*data, stale), (&b"hello"[..], false));
//! # Ok::<(), k8s_enc::Error>(())
//! ```
//!
//! Each call returns an [`Op`]: `.await` it in async code, or use `.now()` or `.wait()`. The [manual] has a
//! guide for each job.
//!
//! | To | Start at |
//! |---|---|
//! | Use a cluster's own config file | `config::Registry`, or `config::Reloader` to follow it |
//! | Encrypt by etcd key, as a storage shim does | `config::ByKey` |
//! | Read or write many values at once | [`ListOp`] |
//! | Build a chain in code | [`Chain`] and [`Provider`] |
//! | Inspect a value without keys | [`Header`] |
//! | Use a KMS | [`kms`], and `grpc::connect` for plugins |
//! | Share a store with Kubernetes 1.38, which compresses | `compression` |
//! | Add a cipher, or wrap a chain | [`Transformer`], and [`TransformerExt`] to call one |
//! | Rotate keys | `rotation` |
//! | Open, audit or re-encrypt a backup, or repair a store from one | `backup` |
//!
//! # Go's names in Rust
//!
//! | k8s.io/apiserver | k8s-enc |
//! |---|---|
//! | `value.Transformer` | `Transformer` to implement, and `TransformerExt` for its calls |
//! | `TransformFromStorage`, giving `(data, stale, err)` | `transform_from_storage`, giving `Op<Opened>`; then `Opened::into_parts` |
//! | `TransformToStorage` | `transform_to_storage` |
//! | A loop over a list's values | `transform_list_from_storage`, `transform_list_to_storage` |
//! | `value.DefaultContext` | `Context::new` |
//! | `value.PrefixTransformer`, `NewPrefixTransformers` | `Provider`, or `Provider::custom` with any prefix; `Chain::new` |
//! | `aes.NewCBCTransformer`, `NewGCMTransformer`, `secretbox.NewSecretboxTransformer` | `Provider::aescbc`, `aesgcm`, `secretbox` |
//! | `identity.NewEncryptCheckTransformer` | `Provider::identity` |
//! | `NewEnvelopeTransformer` | `kms::Kms`, `Provider::kms` |
//! | `envelope.Service`, `service.Service` | `kms::V1Service`, `kms::V2Service` |
//! | `kmstypes.EncryptedObject`, `ValidateEncryptedObject` | `kms::Envelope`, `Envelope::validate` |
//! | `NewGRPCService` | `grpc::connect` |
//! | `apiserver.EncryptionConfiguration`, `ResourceConfiguration` | `config::Config`, `config::Rule` |
//! | `LoadEncryptionConfig` | `Config::load`, then `Loader::build` |
//! | `TransformerForResource` | `Registry::chain`, or `chain_in` for a `GroupResource`'s two parts |
//! | The storage factory's `ResourcePrefix` | `resource::Layout`, which `Registry::by_key` follows from a key back to its chain |
//! | `compression.WithCompression`, `LoadCompressionConfig` | `Loader::compression` or `compression::Compressed`; `CompressionConfig::load` |
//! | `DynamicTransformers` | `config::Reloader` |
//! | `HealthChecks`, `EncryptionFileContentHash` | `check_health`, `Config::hash` |
//!
//! # Features
//!
//! A feature adds items or speed, and changes no result. With none, the crate is pure Rust, does no
//! I/O and needs no runtime.
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `aws-lc` | yes | Faster AES, through aws-lc-rs. Needs a C compiler |
//! | `dryoc` | yes | Faster secretbox. Needs Rust 1.89 |
//! | `config` | yes | The modules `config` and `resource`. It also lets `.wait()` outlast the budget of a tokio task |
//! | `compression` | no | The module `compression` with its config file, and `config` |
//! | `libdeflate` | no | Faster compression, and `compression`. Needs a C compiler |
//! | `rotation` | no | The module `rotation`, and `compression` |
//! | `grpc` | no | The module `grpc`, a client for KMS plugins, and `config` |
//! | `kms-server` | no | `grpc::Server`, a KMS plugin for your own service (Unix only), and `grpc` |
//! | `etcd-no-provider` | no | The module `etcd`, a store to rotate, and `rotation`. TLS uses the process's default rustls provider |
//! | `etcd` | no | The same, but TLS uses aws-lc, and rustls's feature `aws_lc_rs` is turned on. Needs a C compiler |
//! | `backup` | no | On Unix, the module `backup` for etcd's files, and `rotation` |
//! | `backup-kine` | no | kine's SQLite files too. Needs a C compiler |
//! | `server` | no | What an API server needs: `aws-lc`, `grpc`, `libdeflate` and `tokio` |
//! | `tokio` | no | `Registry::run` and `Reloader::run`, and `config` |
//! | `metrics` | no | The module `metrics`, with upstream's names |
//! | `tracing` | no | The module `tracing`, which logs what the library does |
//! | `testing` | no | The module `testing`: seeded providers, a fake KMS and generators for fuzzers |
//! | `proptest`, `arbitrary` | no | Generators that shrink, for the crate of that name, and `testing` |

#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_docs, clippy::missing_errors_doc)]
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

// Each group imports only from the groups above it. `.ci/run` checks that.

mod support;

mod error;
mod observe;
mod op;
mod secret;
mod value;

mod format;

mod cipher;
mod transformer;

pub mod kms;

mod chain;

#[cfg(feature = "config")]
pub mod resource;

#[cfg(feature = "compression")]
pub mod compression;

#[cfg(feature = "config")]
pub mod config;

#[cfg(feature = "rotation")]
pub mod rotation;

#[cfg(all(feature = "backup", unix))]
pub mod backup;

#[cfg(any(feature = "grpc", feature = "etcd-no-provider"))]
mod net;

#[cfg(feature = "metrics")]
pub mod metrics;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(feature = "tracing")]
pub mod tracing;

#[doc(hidden)]
pub mod internal;
#[cfg(any(doc, doctest))]
pub mod manual;

/// The one dependency whose types are in this API.
pub use bytes;

pub use crate::chain::{Chain, Provider};
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::format::header::Header;
#[cfg(feature = "etcd-no-provider")]
pub use crate::net::etcd;
#[cfg(feature = "grpc")]
pub use crate::net::grpc;
pub use crate::observe::{Direction, Event, Framing, Observer};
pub use crate::op::{ListOp, Op};
pub use crate::secret::{Key, Secret};
pub use crate::support::clock::Clock;
pub use crate::transformer::{Transformer, TransformerExt};
pub use crate::value::{Context, MAX_VALUE_LEN, Opened, Plaintext, Stored};

/// The README's code is compiled with the doctests.
#[cfg(all(doctest, feature = "config"))]
#[doc = include_str!("../README.md")]
struct Readme;
