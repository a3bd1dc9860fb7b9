//! Backups, with nothing but this process. `tests/system` holds them against the real servers.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod files;

mod archives;
mod bad_etcd;
mod etcd;
mod forms;
mod frames;
mod kine;
mod reencrypt;
mod repair;
mod verdicts;
