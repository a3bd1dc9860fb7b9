//! Backups, with nothing but this process. `system/tests` holds them against the real servers.

#![cfg(unix)]

use testkit::support;

mod files;

mod archives;
mod bad_etcd;
mod etcd;
mod forms;
mod frames;
mod kine;
mod reencrypt;
mod repair;
mod repair_model;
mod verdicts;
