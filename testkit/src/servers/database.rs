//! The SQL servers that kine can keep its data in.

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use tempfile::TempDir;

use super::process::{Process, eventually, free_port, output, run, tool};

const NOBODY: u32 = 65534;

pub(super) struct Database {
    process: Process,
    /// The signal that ends the server and its children at once.
    stop: i32,
    /// What kine takes as its `--endpoint`.
    pub(super) url: String,
    _dir: TempDir,
}

impl Database {
    pub(super) fn postgres() -> Self {
        let (dir, port) = (TempDir::new().unwrap(), free_port().to_string());
        // PostgreSQL refuses to run as root.
        let is_root = dir.path().metadata().unwrap().uid() == 0;
        if is_root {
            chown(dir.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let command = |name| {
            let mut command = Command::new(tool(name).canonicalize().unwrap());
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command.current_dir(dir.path());
            command
        };
        run(
            command("initdb").args(["--pgdata=data", "--username=kine", "--no-sync", "--encoding=UTF8"]),
            b"",
        );
        let mut server = command("postgres");
        server.args(["-D", "data", "-F", "-h", "127.0.0.1", "-p", &port, "-k", ""]);
        let process = Process::logged(&mut server, &dir.path().join("log"));
        eventually("PostgreSQL is ready", || {
            output(command("pg_isready").args(["-h", "127.0.0.1", "-p", &port]), b"").status.success()
        });
        let url = format!("postgres://kine@127.0.0.1:{port}/kine?sslmode=disable");
        Self { process, stop: libc::SIGQUIT, url, _dir: dir }
    }

    pub(super) fn mysql() -> Self {
        let dir = TempDir::new().unwrap();
        let socket = dir.path().join("socket").display().to_string();
        let server = || {
            let mut command = Command::new(tool("mysqld"));
            command.args(["--no-defaults", &format!("--datadir={}/data", dir.path().display())]);
            command.args(["--user=root", "--skip-log-bin", "--innodb-flush-log-at-trx-commit=0"]);
            command.args(["--innodb-doublewrite=OFF", "--performance-schema=OFF"]);
            command
        };
        run(server().arg("--initialize-insecure"), b"");
        let flags = ["--skip-networking", "--mysqlx=OFF", &format!("--socket={socket}")];
        let process = Process::logged(server().args(flags), &dir.path().join("log"));
        eventually("MySQL is ready", || {
            let flags = ["--no-defaults", "--user=root", "--socket", &socket, "ping"];
            output(Command::new(tool("mysqladmin")).args(flags), b"").status.success()
        });
        Self { process, stop: libc::SIGKILL, url: format!("mysql://root@unix({socket})/kine"), _dir: dir }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.process.signal(self.stop);
        _ = self.process.0.wait();
    }
}
