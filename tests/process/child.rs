//! Running part of a test in another process.

use std::io::{Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::{env, io, thread};

const IS_CHILD: &str = "K8S_ENC_TEST_CHILD";

/// Runs `test` in a new process that runs no other test.
pub(crate) fn alone(test: impl FnOnce()) {
    alone_under(&[], test);
}

/// The same, with `wrapper` in front of the command line.
pub(crate) fn alone_under(wrapper: &[&str], test: impl FnOnce()) {
    if env::var_os(IS_CHILD).is_some() {
        return test();
    }
    let (program, thread) = (env::current_exe().unwrap(), thread::current());
    let mut line = wrapper.to_vec();
    line.extend([program.to_str().unwrap(), "--exact", "--include-ignored", thread.name().unwrap()]);
    let output = Command::new(line[0]).args(&line[1..]).env(IS_CHILD, "1").output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {}: {error}", line[0]));
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains(" 1 passed"), "{}\n{said}", output.status);
}

/// What `work` returns in a forked child, which is killed if it takes 20 s.
pub(crate) fn forked(work: impl FnOnce() -> Vec<u8>) -> Vec<u8> {
    let (mut reader, mut writer) = io::pipe().unwrap();
    // SAFETY: callers run `alone`, and no other thread of theirs holds a lock that the child takes.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "cannot fork");
    if child == 0 {
        // SAFETY: neither call touches memory.
        unsafe { libc::alarm(20) };
        let result = catch_unwind(AssertUnwindSafe(|| writer.write_all(&work()).unwrap()));
        unsafe { libc::_exit(result.is_err().into()) };
    }
    drop(writer);
    let (mut output, mut status) = (Vec::new(), 0);
    reader.read_to_end(&mut output).unwrap();
    // SAFETY: `status` outlives the call.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    assert_eq!(status, 0, "the child panicked (256), hung (14) or crashed");
    output
}
