//! Running a user's command through the shell, as it was typed, without blocking the executor.
//!
//! A command may hold a token, so no message quotes one.

use std::io::{self, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use futures_timer::Delay;

use crate::support::escape::Escaped;

/// A server's metrics take a few megabytes.
const MAX_OUTPUT_LEN: u64 = 64 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Runs `command` to its end, or to `limit`. What it prints goes to standard error, which leaves standard output to
/// the program. The error says how it failed.
pub(super) async fn run(command: &str, limit: Option<Duration>) -> Result<(), String> {
    let mut running = Running::start(shell(command).stdout(io::stderr()))?;
    let status = running.wait(limit, || true).await?;
    if status.success() { Ok(()) } else { Err(format!("ended with {status}")) }
}

/// What `command` prints, if it succeeds within `limit`.
pub(super) async fn output(command: &str, limit: Duration) -> Result<Vec<u8>, String> {
    let mut running = Running::start(shell(command).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let (output, errors) = (collect(running.0.stdout.take())?, collect(running.0.stderr.take())?);
    let status = running.wait(Some(limit), || output.is_finished() && errors.is_finished()).await?;
    if status.success() {
        return Ok(output.join().unwrap_or_default());
    }
    let errors = errors.join().unwrap_or_default();
    match errors.trim_ascii().rsplit(|&byte| byte == b'\n').next() {
        None | Some([]) => Err(format!("ended with {status}")),
        Some(last_line) => Err(format!("ended with {status}: {}", Escaped(last_line))),
    }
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

/// A shell that is ended if nobody waits for it any more.
struct Running(Child);

impl Running {
    fn start(shell: &mut Command) -> Result<Self, String> {
        shell.spawn().map(Self).map_err(|error| format!("could not start: {error}"))
    }

    async fn wait(
        &mut self,
        limit: Option<Duration>,
        is_read: impl Fn() -> bool,
    ) -> Result<ExitStatus, String> {
        let start = Instant::now();
        loop {
            let status = self.0.try_wait().map_err(|error| format!("was lost: {error}"))?;
            if let Some(status) = status.filter(|_| is_read()) {
                return Ok(status);
            }
            if let Some(limit) = limit.filter(|&limit| start.elapsed() >= limit) {
                return Err(format!("did not end within {} s", limit.as_secs()));
            }
            Delay::new(POLL_INTERVAL).await;
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_hangs_is_given_up_on() {
        let result = pollster::block_on(output("exec sleep 600", Duration::from_millis(10)));
        assert_eq!(result.unwrap_err(), "did not end within 0 s");
    }
}
