//! An operator's everyday commands.

mod advice;
mod commands;
mod guides;
mod servers;
mod snapshots;

use std::path::Path;
use std::process::{Command, Output};

use testkit::servers::{output, program};

/// How a command ended. What it printed is in `said`, and the part on standard output in `out` too.
struct Ended {
    status: i32,
    out: String,
    said: String,
}

impl Ended {
    fn of(command: &mut Command, input: &[u8]) -> Self {
        let Output { status, stdout, stderr } = output(command, input);
        let [out, said] =
            [stdout.clone(), [stderr, stdout].concat()].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Self { status: status.code().unwrap(), out, said }
    }

    #[track_caller]
    fn expect(self, status: i32, words: &str) -> Self {
        assert!(
            self.status == status && self.said.contains(words),
            "{}, and not {status} with {words:?}:\n{}",
            self.status,
            self.said
        );
        self
    }
}

fn command(folder: &Path, args: &str) -> Command {
    let mut command = Command::new(program());
    command.current_dir(folder).args(args.split_whitespace());
    command
}

fn k8s_enc(folder: &Path, args: &str) -> Ended {
    Ended::of(&mut command(folder, args), b"")
}
