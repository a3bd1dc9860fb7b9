//! kube-apiserver.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use k8s_enc::config::Config;
use tempfile::TempDir;

use super::etcd::Etcd;
use super::process::{Process, eventually, free_port, output, run, tool};

pub struct ApiServer {
    _process: Process,
    dir: TempDir,
    pub url: String,
}

const TOKEN: &str = "test-admin-token";

impl ApiServer {
    pub fn start(etcd: &Etcd, config: &Config) -> Self {
        Self::start_at(&etcd.url, Some(config))
    }

    /// A server that stores at `etcd_url`. Without a config, it encrypts nothing.
    pub fn start_at(etcd_url: &str, config: Option<&Config>) -> Self {
        Self::start_with(etcd_url, config, &["--feature-gates=KMSv1=true"])
    }

    /// Its config is the file `encryption` in [`dir`](Self::dir).
    pub fn start_with(etcd_url: &str, config: Option<&Config>, flags: &[&str]) -> Self {
        Self::start_until("/readyz", etcd_url, config, flags)
    }

    /// For a store with a value that the server cannot read, which keeps it from getting ready.
    pub fn start_unready(etcd_url: &str, config: Option<&Config>, flags: &[&str]) -> Self {
        Self::start_until("/livez/ping", etcd_url, config, flags)
    }

    fn start_until(probe: &str, etcd_url: &str, config: Option<&Config>, flags: &[&str]) -> Self {
        Self::start_on(("127.0.0.1", free_port()), probe, etcd_url, config, flags)
    }

    /// Another server of the same cluster, on the same port of another loopback address. It follows this one's config file.
    pub fn start_beside(&self, host: &str, etcd_url: &str) -> Self {
        let flags = [
            format!("--encryption-provider-config={}", self.dir().join("encryption").display()),
            "--encryption-provider-config-automatic-reload".into(),
            format!("--cert-dir={}", self.dir().join("certs").display()),
        ];
        let port = self.url.rsplit(':').next().unwrap().parse().unwrap();
        Self::start_on((host, port), "/readyz", etcd_url, None, &flags.each_ref().map(String::as_str))
    }

    fn start_on(
        (host, port): (&str, u16),
        probe: &str,
        etcd_url: &str,
        config: Option<&Config>,
        flags: &[&str],
    ) -> Self {
        let dir = TempDir::new().unwrap();
        if let Some(certificates) = flags.iter().find_map(|flag| flag.strip_prefix("--cert-dir=")) {
            symlink(certificates, dir.path().join("certs")).unwrap();
        }
        fs::write(dir.path().join("tokens"), format!("{TOKEN},admin,1,system:masters\n")).unwrap();
        run(Command::new("openssl").args(["genrsa", "-out", "sa.key", "2048"]).current_dir(dir.path()), b"");
        let mut command = Command::new(tool("kube-apiserver"));
        command.current_dir(dir.path()).args([
            format!("--etcd-servers={etcd_url}"),
            format!("--secure-port={port}"),
            format!("--bind-address={host}"),
        ]);
        command.args(
            "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=certs \
             --token-auth-file=tokens --authorization-mode=RBAC --service-account-issuer=https://127.0.0.1 \
             --service-account-key-file=sa.key --service-account-signing-key-file=sa.key \
             --service-cluster-ip-range=10.96.0.0/24 --disable-admission-plugins=ServiceAccount"
                .split_whitespace(),
        );
        command.args(flags);
        if let Some(config) = config {
            fs::write(dir.path().join("encryption"), config.file()).unwrap();
            command.arg("--encryption-provider-config=encryption");
            command.arg("--encryption-provider-config-automatic-reload");
        }
        let log = dir.path().join("log");
        let mut process = Process::logged(&mut command, &log);
        let url = format!("https://{host}:{port}");
        eventually("kube-apiserver is ready", || {
            assert!(process.0.try_wait().unwrap().is_none(), "{}", fs::read_to_string(&log).unwrap());
            // A certificate that servers share has only the usual address.
            let route = format!("127.0.0.1:{port}:{host}:{port}");
            let answers = |path| {
                let url = format!("https://127.0.0.1:{port}{path}");
                output(curl(&dir).args(["--connect-to", &route, &url]), b"").status.success()
            };
            answers(probe) && answers("/api/v1/namespaces/default")
        });
        Self { _process: process, dir, url }
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// [`kubectl`](Self::kubectl) with these arguments, as a line for a shell in any folder.
    pub fn shell(&self, args: &str) -> String {
        let kubectl = self.kubectl();
        let words = [kubectl.get_program()].into_iter().chain(kubectl.get_args());
        let words = Vec::from_iter(words.map(|word| format!("'{}'", word.display())));
        format!("(cd '{}' && HOME=. KUBECONFIG= {} {args})", self.dir().display(), words.join(" "))
    }

    /// Makes one request, with a JSON body unless that is empty. Gives the reply if it is a success.
    pub fn request(&self, method: &str, path: &str, body: &str) -> Option<serde_json::Value> {
        let mut curl = curl(&self.dir);
        curl.args(["-X", method, &format!("{}{path}", self.url)]);
        if !body.is_empty() {
            curl.args(["--json", body]);
        }
        serde_json::from_slice(&output(&mut curl, b"").stdout).ok()
    }

    /// The server finds the new file by itself, within a minute.
    pub fn replace_config(&self, config: &Config) {
        fs::write(self.dir.path().join("draft"), config.file()).unwrap();
        fs::rename(self.dir.path().join("draft"), self.dir.path().join("encryption")).unwrap();
    }

    /// A server answers 429 until it has filled its cache of a resource, so that is retried.
    pub fn get(&self, path: &str) -> String {
        run(curl(&self.dir).args(["--retry", "30"]).arg(format!("{}{path}", self.url)), b"")
    }

    pub fn get_json(&self, path: &str) -> serde_json::Value {
        serde_json::from_str(&self.get(path)).unwrap()
    }

    /// Creates the objects, several at a time.
    pub fn create(&self, path: &str, objects: impl IntoIterator<Item = serde_json::Value>) {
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

    pub fn create_secrets(&self, count: usize) {
        let secret = |i| serde_json::json!({"metadata": {"name": format!("s{i}")}, "stringData": {"k": format!("{i:0>600}")}});
        self.create("/api/v1/namespaces/default/secrets", (0..count).map(secret));
    }

    pub fn kubeconfig(&self) -> String {
        let config = serde_json::json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": self.dir().join("certs/apiserver.crt")}}],
            "users": [{"name": "test", "user": {"token": TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        config.to_string()
    }

    pub fn kubectl(&self) -> Command {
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
