//! Measuring one job in a process of its own, so that its peak memory is its own. Linux only.

use std::process::Command;
use std::time::Instant;
use std::{env, fs};

const FLAG: &str = "--job";

/// The arguments of the job, if this process is a child.
pub fn job() -> Option<Vec<String>> {
    let args: Vec<_> = env::args().skip(1).collect();
    args.first().is_some_and(|first| first == FLAG).then(|| args[1..].to_vec())
}

/// In the child: times `work`, and prints the seconds and the process's peak resident MiB.
pub fn measure(work: impl FnOnce()) {
    let start = Instant::now();
    work();
    let seconds = start.elapsed().as_secs_f64();
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    println!("{seconds} {}", peak.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0);
}

/// In the parent: runs a job, and gives what it printed.
pub fn run(args: &[&str]) -> (f64, f64) {
    let output = Command::new(env::current_exe().unwrap()).arg(FLAG).args(args).output().unwrap();
    assert!(
        output.status.success(),
        "{args:?}: {}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    let text = String::from_utf8(output.stdout).unwrap();
    let (seconds, mebibytes) = text.trim().split_once(' ').unwrap();
    (seconds.parse().unwrap(), mebibytes.parse().unwrap())
}
