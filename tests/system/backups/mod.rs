//! Backups, held against the programs that make and restore them.

mod bolt;
mod cluster;
mod command;
mod damage;
mod encodings;
mod etcd;
mod repair;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use k8s_enc::config::Config;

use crate::servers::example;

/// The example `backup`, to be run in `folder`.
fn backup_command(folder: &Path, args: &str) -> Command {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| example("backup"));
    let mut command = Command::new(&*PROGRAM);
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
