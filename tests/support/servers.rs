//! Real servers on loopback, each ended when it is dropped. `tests/tools/install.sh` installs them.

#![allow(dead_code, reason = "the tests and the benchmark each use a part")]

use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use futures_util::StreamExt;
use k8s_enc::config::Config;
use k8s_enc::etcd::{EtcdStore, Options};
use k8s_enc::rotation::{Record, Store, Swap};
use tempfile::TempDir;

use crate::support::path;

pub(crate) fn tool(name: &str) -> PathBuf {
    let tool = path(if name == "python" { "target/tools/venv/bin" } else { "target/tools/bin" }).join(name);
    assert!(tool.exists(), "{name} is missing; run tests/tools/install.sh");
    tool
}

pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !is_done() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(50));
    }
}

pub(crate) fn output(command: &mut Command, input: &[u8]) -> Output {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    })
}

#[track_caller]
pub(crate) fn run(command: &mut Command, input: &[u8]) -> String {
    let Output { status, stdout, stderr } = output(command, input);
    assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8_lossy(&stdout).into()
}

pub(crate) struct Process(pub(crate) Child);

impl Process {
    pub(crate) fn logged(command: &mut Command, log: &Path) -> Self {
        let log = fs::File::create(log).unwrap();
        Self(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    pub(crate) fn signal(&self, signal: i32) {
        // SAFETY: the ID is of our own child, which has not been waited for.
        assert_eq!(unsafe { libc::kill(self.0.id() as i32, signal) }, 0);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub(crate) struct Etcd {
    pub(crate) process: Option<Process>,
    pub(crate) url: String,
    pub(crate) dir: TempDir,
    flags: Vec<String>,
}

impl Etcd {
    pub(crate) fn started() -> Self {
        let mut etcd = Self::member(&[free_port()], 0);
        etcd.start();
        etcd.wait();
        etcd
    }

    /// One member of the cluster with these peer ports, not yet started.
    pub(crate) fn member(peer_ports: &[u16], index: usize) -> Self {
        let peer = |i: usize| format!("http://127.0.0.1:{}", peer_ports[i]);
        let cluster: Vec<_> = (0..peer_ports.len()).map(|i| format!("m{i}={}", peer(i))).collect();
        let flags = vec![
            format!("--name=m{index}"),
            format!("--listen-peer-urls={}", peer(index)),
            format!("--initial-advertise-peer-urls={}", peer(index)),
            format!("--initial-cluster={}", cluster.join(",")),
        ];
        Self {
            process: None,
            url: format!("http://127.0.0.1:{}", free_port()),
            dir: TempDir::new().unwrap(),
            flags,
        }
    }

    pub(crate) fn start(&mut self) {
        self.start_with("", &[]);
    }

    pub(crate) fn start_with(&mut self, more_urls: &str, flags: &[&str]) {
        let mut command = Command::new(tool("etcd"));
        command.current_dir(self.dir.path()).args(&self.flags).args(flags).arg("--data-dir=data");
        command.args([
            format!("--listen-client-urls={}{more_urls}", self.url),
            format!("--advertise-client-urls={}", self.url),
        ]);
        self.process = Some(Process::logged(&mut command, &self.dir.path().join("log")));
    }

    pub(crate) fn wait(&self) {
        eventually("etcd is healthy", || {
            output(self.etcdctl().args(["endpoint", "health"]), b"").status.success()
        });
    }

    pub(crate) fn store(&self) -> EtcdStore {
        EtcdStore::new([&self.url], &Options::new()).unwrap()
    }

    pub(crate) fn ctl(&self, args: &[&str], input: &[u8]) -> String {
        run(self.etcdctl().args(args), input)
    }

    fn etcdctl(&self) -> Command {
        let mut command = Command::new(tool("etcdctl"));
        command.args(["--endpoints", &self.url]);
        command
    }
}

pub(crate) struct ApiServer {
    _process: Process,
    dir: TempDir,
    url: String,
}

const TOKEN: &str = "test-admin-token";

impl ApiServer {
    pub(crate) fn start(etcd: &Etcd, config: &Config) -> Self {
        let (dir, port) = (TempDir::new().unwrap(), free_port());
        fs::write(dir.path().join("encryption"), config.file()).unwrap();
        fs::write(dir.path().join("tokens"), format!("{TOKEN},admin,1,system:masters\n")).unwrap();
        run(Command::new("openssl").args(["genrsa", "-out", "sa.key", "2048"]).current_dir(dir.path()), b"");
        let mut command = Command::new(tool("kube-apiserver"));
        command
            .current_dir(dir.path())
            .args([format!("--etcd-servers={}", etcd.url), format!("--secure-port={port}")]);
        command.args(
            "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=certs \
             --token-auth-file=tokens --authorization-mode=RBAC --service-account-issuer=https://127.0.0.1 \
             --service-account-key-file=sa.key --service-account-signing-key-file=sa.key \
             --service-cluster-ip-range=10.96.0.0/24 --disable-admission-plugins=ServiceAccount \
             --feature-gates=KMSv1=true --encryption-provider-config=encryption \
             --encryption-provider-config-automatic-reload"
                .split_whitespace(),
        );
        let log = dir.path().join("log");
        let mut process = Process::logged(&mut command, &log);
        let url = format!("https://127.0.0.1:{port}");
        eventually("kube-apiserver is ready", || {
            assert!(process.0.try_wait().unwrap().is_none(), "{}", fs::read_to_string(&log).unwrap());
            let answers = |path| output(curl(&dir).arg(format!("{url}{path}")), b"").status.success();
            answers("/readyz") && answers("/api/v1/namespaces/default")
        });
        Self { _process: process, dir, url }
    }

    /// The server finds the new file by itself, within a minute.
    pub(crate) fn replace_config(&self, config: &Config) {
        fs::write(self.dir.path().join("draft"), config.file()).unwrap();
        fs::rename(self.dir.path().join("draft"), self.dir.path().join("encryption")).unwrap();
    }

    pub(crate) fn get(&self, path: &str) -> String {
        run(curl(&self.dir).arg(format!("{}{path}", self.url)), b"")
    }

    pub(crate) fn get_json(&self, path: &str) -> serde_json::Value {
        serde_json::from_str(&self.get(path)).unwrap()
    }

    /// Creates the objects, several at a time.
    pub(crate) fn create(&self, path: &str, objects: impl IntoIterator<Item = serde_json::Value>) {
        let (dir, url) = (self.dir.path(), &self.url);
        let request = |(i, object): (usize, serde_json::Value)| {
            fs::write(dir.join(format!("object-{i}")), object.to_string()).unwrap();
            format!(
                "url={url}{path}\njson=@object-{i}\noauth2-bearer={TOKEN}\ncacert=certs/apiserver.crt\nnoproxy=*\nfail\n"
            )
        };
        let requests: Vec<_> = objects.into_iter().enumerate().map(request).collect();
        let flags =
            ["--no-progress-meter", "--fail-early", "--parallel", "--parallel-max", "32", "--config", "-"];
        run(Command::new("curl").current_dir(dir).args(flags), requests.join("next\n").as_bytes());
    }

    pub(crate) fn create_secrets(&self, count: usize) {
        let secret = |i| serde_json::json!({"metadata": {"name": format!("s{i}")}, "stringData": {"k": format!("{i:0>600}")}});
        self.create("/api/v1/namespaces/default/secrets", (0..count).map(secret));
    }

    pub(crate) fn kubectl(&self) -> Command {
        let mut command = Command::new(tool("kubectl"));
        command.current_dir(self.dir.path()).env("HOME", self.dir.path()).env_remove("KUBECONFIG");
        command.args([
            "--server",
            &self.url,
            "--token",
            TOKEN,
            "--certificate-authority=certs/apiserver.crt",
        ]);
        command
    }
}

fn curl(dir: &TempDir) -> Command {
    let mut command = Command::new("curl");
    command.current_dir(dir.path()).args([
        "-fsS",
        "--noproxy",
        "*",
        "--cacert",
        "certs/apiserver.crt",
        "--oauth2-bearer",
        TOKEN,
    ]);
    command
}

/// Builds an example with all features, and gives its path.
pub(crate) fn example(name: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(path("")).args(["build", "--all-features", "--message-format=json", "--example", name]);
    // Cargo's variables for this test would look like a changed environment to build scripts.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("CARGO_PKG_"))
    {
        cargo.env_remove(name);
    }
    let messages = run(cargo.env_remove("CARGO_MANIFEST_DIR"), b"");
    let built =
        |line| Some(serde_json::from_str::<serde_json::Value>(line).ok()?["executable"].as_str()?.into());
    messages.lines().filter_map(built).next_back().unwrap()
}

/// To etcd, a key that does not exist has revision 0.
pub(crate) fn create_all(store: &EtcdStore, values: impl IntoIterator<Item = (String, Vec<u8>)>) {
    let create =
        |(key, value): (String, Vec<u8>)| async { store.swap(&Record::new(key, "", 0), value.into()).await };
    let results = futures_util::stream::iter(values).map(create).buffer_unordered(64);
    pollster::block_on(results.for_each(async |swap| assert!(matches!(swap.unwrap(), Swap::Done))));
}

pub(crate) fn all_records(store: &EtcdStore) -> Vec<Record> {
    let mut all: Vec<Record> = Vec::new();
    loop {
        let page = pollster::block_on(store.range("/", all.last().map(|last| &last.key[..]), 1000)).unwrap();
        all.extend(page.records);
        if !page.more {
            return all;
        }
    }
}
