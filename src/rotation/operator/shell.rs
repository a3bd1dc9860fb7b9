//! Running a user's command through the shell, as it was typed, without blocking the executor.
//!
//! A command may hold a token, so no message quotes one.

use std::io::{self, Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use futures_timer::Delay;

use crate::rotation::scan::Cancel;
use crate::support::escape::Escaped;

/// A server's metrics take a few megabytes.
const MAX_OUTPUT_LEN: u64 = 64 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Leads a command's process group. It reads the command's process ID, and once its input closes, which the
/// death of this process does too, it ends the group. On Linux it also ends the descendants that have left
/// the group, as `timeout` does. A group in the background that uses the terminal would be stopped for good.
const GUARD: &str = r#"
    trap '' HUP
    trap 'echo "a command cannot use the terminal, so give it a way that needs no prompt" >&2' TTIN TTOU
    family() { for pid; do kill -STOP "$pid" && echo "$pid" && family $(cat /proc/"$pid"/task/*/children); done; }
    read -r command && read -r _
    exec 2>/dev/null
    kill -KILL $(family $command) 0
"#;

/// Runs `command` to its end, or to `limit`. What it prints goes to standard error, which leaves standard output to
/// the program. The error says how it failed.
pub(super) async fn run(command: &str, limit: Option<Duration>, cancel: &Cancel) -> Result<(), String> {
    let mut running = Running::start(shell(command).stdout(io::stderr()))?;
    let status = running.wait(limit, cancel, || true).await?;
    if status.success() { Ok(()) } else { Err(format!("ended with {status}")) }
}

/// What `command` prints, if it succeeds within `limit`.
pub(super) async fn output(command: &str, limit: Duration, cancel: &Cancel) -> Result<Vec<u8>, String> {
    let mut running = Running::start(shell(command).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let (output, errors) = (collect(running.shell.stdout.take())?, collect(running.shell.stderr.take())?);
    let status = running.wait(Some(limit), cancel, || output.is_finished() && errors.is_finished()).await?;
    if status.success() {
        return Ok(output.join().unwrap_or_default());
    }
    let errors = errors.join().unwrap_or_default();
    match errors.trim_ascii().rsplit(|&byte| byte == b'\n').next() {
        None | Some([]) => Err(format!("ended with {status}")),
        Some(last_line) => Err(format!("ended with {status}: {}", Escaped(last_line))),
    }
}

/// Fails if the shell cannot parse `command`, or if it starts with a program, or a shell's script, that is not there.
/// Nothing is run. A word that the shell would have to expand is believed.
#[cfg(unix)]
pub(super) fn check(command: &str) -> Result<(), &'static str> {
    let passes = |shell: &mut Command| {
        shell.stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|status| status.success())
    };
    if !passes(Command::new("/bin/sh").args(["-n", "-c", command]).stdin(Stdio::null())) {
        return Err("is not a whole command of the shell");
    }
    let is_plain = |word: &&str| {
        !word.starts_with('-') && word.chars().all(|c| c.is_alphanumeric() || "_-./+".contains(c))
    };
    let first_line = command.trim_start().lines().next().unwrap_or_default();
    match Vec::from_iter(first_line.split_whitespace().take_while(is_plain))[..] {
        [program, ..]
            if !passes(
                shell(r#"path=$(command -v "$0") && case $path in */*) test -x "$path"; esac"#).arg(program),
            ) =>
        {
            Err("starts with a program that does not exist, or may not be run")
        }
        ["sh" | "bash", script, ..] if !passes(shell(r#"test -r "$0" || command -v "$0""#).arg(script)) => {
            Err("names a script that does not exist")
        }
        _ => Ok(()),
    }
}

#[cfg(not(unix))]
pub(super) fn check(_: &str) -> Result<(), &'static str> {
    Ok(())
}

fn shell(command: &str) -> Command {
    let (program, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("/bin/sh", "-c") };
    let mut shell = Command::new(program);
    shell.args([flag, command]).stdin(Stdio::null());
    shell
}

fn collect(pipe: Option<impl Read + Send + 'static>) -> Result<JoinHandle<Vec<u8>>, String> {
    let read = || {
        let mut bytes = Vec::new();
        if let Some(pipe) = pipe {
            // Past the limit the pipe closes, and the command fails for that.
            _ = pipe.take(MAX_OUTPUT_LEN).read_to_end(&mut bytes);
        }
        bytes
    };
    thread::Builder::new().spawn(read).map_err(|error| format!("could not be read: {error}"))
}

/// A command that is ended, with its children, if nobody waits for it any more.
struct Running {
    shell: Child,
    guard: Option<Child>,
}

impl Running {
    fn start(shell: &mut Command) -> Result<Self, String> {
        let start = |shell: &mut Command| {
            let mut guard = guard(shell)?;
            let shell = shell.spawn().inspect_err(|_| _ = guard.as_mut().map(Child::wait))?;
            let running = Self { shell, guard };
            if let Some(mut input) = running.guard.as_ref().and_then(|guard| guard.stdin.as_ref()) {
                writeln!(input, "{}", running.shell.id())?;
            }
            Ok(running)
        };
        start(shell).map_err(|error: io::Error| format!("could not start: {error}"))
    }

    async fn wait(
        &mut self,
        limit: Option<Duration>,
        cancel: &Cancel,
        is_read: impl Fn() -> bool,
    ) -> Result<ExitStatus, String> {
        let start = Instant::now();
        loop {
            // Its ID stays its own until it has been waited for, and the guard may still need it.
            if is_read()
                && let Some(status) = self.shell.try_wait().map_err(|error| format!("was lost: {error}"))?
            {
                // What a command that has ended leaves running, such as a server, is meant to stay.
                _ = self.guard.as_mut().map(Child::kill);
                return Ok(status);
            }
            if cancel.is_cancelled() {
                return Err("was cancelled".into());
            }
            if let Some(limit) = limit.filter(|&limit| start.elapsed() >= limit) {
                return Err(format!("did not end within {} s", limit.as_secs()));
            }
            Delay::new(POLL_INTERVAL).await;
        }
    }
}

impl Drop for Running {
    /// Waiting for the guard closes its input.
    fn drop(&mut self) {
        _ = self.guard.as_mut().map(Child::wait);
        _ = self.shell.kill();
        _ = self.shell.wait();
    }
}

/// Starts a [`GUARD`], and has `command` join its group.
#[cfg(unix)]
fn guard(command: &mut Command) -> io::Result<Option<Child>> {
    use std::os::unix::process::CommandExt;

    let guard = shell(GUARD).stdin(Stdio::piped()).stdout(Stdio::null()).process_group(0).spawn()?;
    command.process_group(guard.id().cast_signed());
    Ok(Some(guard))
}

#[cfg(not(unix))]
fn guard(_: &mut Command) -> io::Result<Option<Child>> {
    Ok(None)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_hangs_is_given_up_on() {
        let result = pollster::block_on(output("exec sleep 600", Duration::from_millis(10), &Cancel::new()));
        assert_eq!(result.unwrap_err(), "did not end within 0 s");
    }
}
