//! Doubles for your tests and fuzzers. **Nothing here protects data.**
//!
//! ```
//! use std::sync::Arc;
//! use std::time::Duration;
//!
//! use k8s_enc::kms::{Kms, Options, Service};
//! use k8s_enc::testing::{FakeKms, Fault, ManualClock};
//! use k8s_enc::{Chain, Context, ErrorKind, Provider};
//!
//! let (plugin, clock) = (FakeKms::new(), Arc::new(ManualClock::new()));
//! let kms = Kms::with_options("fake", Service::v2(plugin.clone()), Options::new().clock(clock.clone()))?;
//! let chain = Chain::new([Provider::kms(kms)])?;
//! let cx = Context::new("/registry/secrets/default/db");
//! let stored = chain.transform_to_storage(b"hello", &cx).wait()?;
//!
//! plugin.set_fault(Some(Fault::Down));
//! clock.advance(Duration::from_secs(181));
//! assert_eq!(chain.transform_to_storage(b"hello", &cx).wait().unwrap_err().kind(), ErrorKind::Unavailable);
//! assert_eq!(&*chain.transform_from_storage(stored, &cx).now()?.data, b"hello");
//! # Ok::<(), k8s_enc::Error>(())
//! ```
//!
//! | Call | Gives |
//! |---|---|
//! | `case()` | A chain of any providers, and samples: an etcd key, a plaintext, its stored value, and whether it is stale |
//! | `Case::config()` | A config that gives `secrets` that chain, for code that loads a file |
//! | `near_miss(stored)` | The value with one slip, such as a flipped bit, a lost block or a KMS v2 field at its limit |
//! | `frame()`, `frame_near_miss(frame)` | A plaintext with its compression frame, and that frame with one slip. They need the feature `compression` |
//! | `config()` | A config that kube-apiserver accepts, in YAML or JSON |
//! | `invalid_config()` | A file that it refuses, for one slip |
//!
//! A case's own `chain` writes the same bytes in every run. A registry that is built from a config takes its nonces
//! from the system, so only its reads repeat.
//!
//! With these features, a failing input shrinks to fewer providers, samples and bytes. Each turns `testing` on.
//!
//! | Feature | Gives |
//! |---|---|
//! | `proptest` | `any::<Case>()` and `any::<Config>()`, and `testing::strategy`, which makes a strategy of any function of a `Generator` |
//! | `arbitrary` | `Arbitrary` for `Case`, `Config` and `Generator`, so that a fuzz target can take one as its argument |

mod clock;
mod generate;
mod kms;
mod seeded;

pub use self::clock::ManualClock;
#[cfg(feature = "proptest")]
pub use self::generate::strategy;
pub use self::generate::{Case, Generator, Sample};
pub use self::kms::{Calls, FakeKms, Fault};
pub use self::seeded::Seeded;
