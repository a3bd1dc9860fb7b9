//! Backups, held against the programs that make and restore them.

mod bolt;
mod cluster;
mod command;
mod damage;
mod encodings;
mod etcd;
mod losses;
mod manifests;
mod repair;

use std::fs;
use std::path::Path;
use std::process::Command;

use k8s_enc::config::Config;

use testkit::servers::k8s_enc;

/// `k8s-enc backup`, to be run in `folder`.
fn backup_command(folder: &Path, args: &str) -> Command {
    let mut command = k8s_enc("backup");
    command.current_dir(folder).args(args.split(' '));
    command
}

fn write_configs<const N: usize>(folder: &Path, configs: [(&str, &Config); N]) {
    for (name, config) in configs {
        fs::write(folder.join(name), config.file()).unwrap();
    }
}

fn holds(path: &Path, text: &str) -> bool {
    occurrences(path, text) > 0
}

fn occurrences(path: &Path, text: &str) -> usize {
    let (bytes, text) = (fs::read(path).unwrap(), text.as_bytes());
    memchr::memmem::find_iter(&bytes, text).count()
}
