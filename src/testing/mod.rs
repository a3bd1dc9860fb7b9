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
