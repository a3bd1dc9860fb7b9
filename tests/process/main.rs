//! What only a process of its own can show: forks, counts of sockets, memory caps and Valgrind.
//!
//! Each test runs itself again, alone in a child process, so that it shares no threads or limits.

#![cfg(target_os = "linux")]

use testkit::support;

mod child;
mod nonces;

#[cfg(feature = "kms-server")]
mod fork;
#[cfg(feature = "grpc")]
mod hung_plugin;
