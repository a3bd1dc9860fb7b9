//! etcd, or kine in its place.

use std::fs;
use std::path::Path;
use std::process::Command;

use k8s_enc::etcd::{EtcdStore, Options};
use tempfile::TempDir;

use super::database::Database;
use super::process::{Process, eventually, free_port, output, run, tool};

/// The program that serves etcd's API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Etcd34,
    Etcd36,
    Etcd37,
    /// Its database is `state.db` in [`Etcd::dir`].
    KineSqlite,
    KinePostgres,
    KineMysql,
    /// kine 0.13 on SQLite, which takes a range's prefix from its end.
    OldKine,
}

impl Backend {
    pub fn is_kine(self) -> bool {
        self.program().starts_with("kine")
    }

    fn program(self) -> &'static str {
        match self {
            Self::Etcd34 => "etcd",
            Self::Etcd36 => "etcd-3.6",
            Self::Etcd37 => "etcd-3.7",
            Self::KineSqlite | Self::KinePostgres | Self::KineMysql => "kine",
            Self::OldKine => "kine-0.13",
        }
    }
}

pub struct Etcd {
    pub process: Option<Process>,
    pub url: String,
    pub backend: Backend,
    flags: Vec<String>,
    _database: Option<Database>,
    /// The server's working directory. etcd's files are in `data`.
    pub dir: TempDir,
}

impl Etcd {
    /// etcd 3.4, ready for use.
    pub fn started() -> Self {
        Self::started_as(Backend::Etcd34, &[])
    }

    /// A server with these extra flags, ready for use.
    pub fn started_as(backend: Backend, flags: &[&str]) -> Self {
        let mut etcd = Self::new(backend);
        etcd.start_with("", flags);
        etcd.wait();
        etcd
    }

    /// A single server, not yet started.
    pub fn new(backend: Backend) -> Self {
        let database = match backend {
            Backend::Etcd34 | Backend::Etcd36 | Backend::Etcd37 => {
                return Self::member_as(backend, &[free_port()], 0);
            }
            Backend::KineSqlite | Backend::OldKine => None,
            Backend::KinePostgres => Some(Database::postgres()),
            Backend::KineMysql => Some(Database::mysql()),
        };
        let sqlite = "sqlite://state.db?_journal=WAL&_busy_timeout=30000&_txlock=immediate";
        let endpoint = database.as_ref().map_or(sqlite, |database| &database.url);
        let flags = vec![format!("--endpoint={endpoint}"), "--metrics-bind-address=0".into()];
        Self::with_flags(backend, flags, database)
    }

    /// One member of the etcd 3.4 cluster with these peer ports, not yet started.
    pub fn member(peer_ports: &[u16], index: usize) -> Self {
        Self::member_as(Backend::Etcd34, peer_ports, index)
    }

    pub fn member_as(backend: Backend, peer_ports: &[u16], index: usize) -> Self {
        let peer = |i: usize| format!("http://127.0.0.1:{}", peer_ports[i]);
        let cluster: Vec<_> = (0..peer_ports.len()).map(|i| format!("m{i}={}", peer(i))).collect();
        let flags = vec![
            format!("--name=m{index}"),
            format!("--listen-peer-urls={}", peer(index)),
            format!("--initial-advertise-peer-urls={}", peer(index)),
            format!("--initial-cluster={}", cluster.join(",")),
            "--data-dir=data".into(),
        ];
        Self::with_flags(backend, flags, None)
    }

    fn with_flags(backend: Backend, flags: Vec<String>, database: Option<Database>) -> Self {
        let url = format!("http://127.0.0.1:{}", free_port());
        Self { process: None, url, backend, flags, _database: database, dir: TempDir::new().unwrap() }
    }

    pub fn start(&mut self) {
        self.start_with("", &[]);
    }

    /// Only etcd takes `more_urls`, each of which follows a comma.
    pub fn start_with(&mut self, more_urls: &str, flags: &[&str]) {
        let mut command = Command::new(tool(self.backend.program()));
        command.current_dir(self.dir.path()).args(&self.flags).args(flags);
        if self.backend.is_kine() {
            command.arg(format!("--listen-address={}", self.url.trim_start_matches("http://")));
        } else {
            command.arg(format!("--listen-client-urls={}{more_urls}", self.url));
            command.arg(format!("--advertise-client-urls={}", self.url));
        }
        self.process = Some(Process::logged(&mut command, &self.dir.path().join("log")));
    }

    /// Starts etcd with a second URL, which it gives, where it serves TLS under these flags.
    pub fn start_with_tls(&mut self, flags: &[String]) -> String {
        let url = format!("https://127.0.0.1:{}", free_port());
        self.start_with(&format!(",{url}"), &Vec::from_iter(flags.iter().map(String::as_str)));
        url
    }

    pub fn wait(&self) {
        eventually(&format!("{:?} is healthy", self.backend), || {
            let log = fs::read_to_string(self.dir.path().join("log")).unwrap_or_default();
            assert!(!log.contains("level=fatal") && !log.contains(r#""level":"fatal""#), "{log}");
            output(self.etcdctl().args(["endpoint", "health"]), b"").status.success()
        });
    }

    pub fn store(&self) -> EtcdStore {
        EtcdStore::new([&self.url], &Options::new()).unwrap()
    }

    pub fn ctl(&self, args: &[&str], input: &[u8]) -> String {
        run(self.etcdctl().args(args), input)
    }

    pub fn etcdctl(&self) -> Command {
        let mut command = Command::new(tool("etcdctl"));
        command.args(["--endpoints", &self.url]);
        command
    }

    /// Saves a backup of etcd, or of kine on SQLite.
    pub fn save(&self, file: &Path) {
        if self.backend.is_kine() {
            self.sqlite(&format!("VACUUM INTO '{}'", file.display()));
        } else {
            self.ctl(&["snapshot", "save", file.to_str().unwrap()], b"");
        }
    }

    /// Runs statements on the database of kine on SQLite.
    pub fn sqlite(&self, statements: &str) {
        let script = "import sqlite3, sys; sqlite3.connect('state.db', 60).executescript(sys.stdin.read())";
        run(
            Command::new(tool("python")).current_dir(self.dir.path()).args(["-c", script]),
            statements.as_bytes(),
        );
    }

    /// A second server, restored from a backup of this etcd 3.4 or kine on SQLite.
    pub fn restored_copy(&self) -> Self {
        let mut copy = Self::with_flags(self.backend, self.flags.clone(), None);
        self.save(&copy.dir.path().join("state.db"));
        if !self.backend.is_kine() {
            // The cluster's ID comes from the address that a member advertises, not the one it listens on.
            copy.flags.retain(|flag| !flag.starts_with("--listen-peer-urls"));
            let mut restore = copy.etcdctl();
            run(
                restore
                    .current_dir(copy.dir.path())
                    .args(["snapshot", "restore", "state.db"])
                    .args(&copy.flags),
                b"",
            );
            copy.flags.push(format!("--listen-peer-urls=http://127.0.0.1:{}", free_port()));
        }
        copy.start();
        copy.wait();
        copy
    }

    /// etcd's page of metrics.
    pub fn metrics(&self) -> String {
        run(Command::new("curl").args(["-fsS", "--noproxy", "*", &format!("{}/metrics", self.url)]), b"")
    }

    /// The processor time that the server has used. Linux only.
    pub fn cpu_seconds(&self) -> f64 {
        let stat = fs::read_to_string(self.proc_file("stat")).unwrap();
        let user_and_system = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
    }

    /// The server's resident memory, less the pages of files that it has mapped. Linux only.
    pub fn heap_mib(&self) -> f64 {
        let status = fs::read_to_string(self.proc_file("status")).unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        kib.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
    }

    fn proc_file(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.process.as_ref().unwrap().0.id())
    }
}
