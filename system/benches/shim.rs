//! One list of Secrets through `k8s-enc shim`, against `etcd grpc-proxy`, which decrypts nothing. Both have TLS with
//! client certificates on both sides, and the shim records its metrics. Linux only.
//!
//!     testkit/tools/install.sh cluster stores python
//!     cargo bench -p system --bench shim [-- SECRETS ROUNDS]

use std::fs;
use std::net::TcpStream;
use std::process::Command;
use std::time::Instant;

use benches::sizes::secret_sizes;
use k8s_enc::config::ProviderConfig;
use k8s_enc::kms::Version;
use testkit::grpc::{Client, field};
use testkit::plugins::Plugin;
use testkit::servers::{Backend, CALLING, Certificates, Etcd, Process, SERVING, eventually, free_port, tool};
use testkit::shims::Shim;
use testkit::support::configs::{cbc, config, gcm, secretbox};

fn main() {
    let mut numbers = std::env::args().filter_map(|arg| arg.parse().ok());
    let (secrets, rounds) = (numbers.next().unwrap_or(10_000), numbers.next().unwrap_or(41));
    let plugin = Plugin::started();

    println!("{secrets} Secrets in one Range from etcd 3.6. Times are medians of {rounds} rounds, in ms.\n");
    println!(
        "| Provider | etcd alone | grpc-proxy | etcd_shim | Ratio | grpc-proxy's CPU | etcd_shim's CPU |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    row("aesgcm", gcm("key1", 1), secrets, rounds);
    row("aescbc", cbc("key1", 1), secrets, rounds);
    row("secretbox", secretbox("key1", 1), secrets, rounds);
    row("KMS v2", ProviderConfig::Kms(plugin.entry(Version::V2, "kms")), secrets, rounds);
    println!("\nThe ratio is the shim's time over the proxy's. CPU time is the mean for one list.\n");

    println!("| Secrets | Reply, MiB | The shim's peak, MiB | Ratio |\n|---|--:|--:|--:|");
    for (count, len) in [(54, 1 << 20), (13_500, 4000), (200_000, 200)] {
        memory_row(count, len);
    }
}

fn row(name: &str, provider: ProviderConfig, secrets: usize, rounds: usize) {
    let files = Certificates::new();
    let (etcd, etcd_url, shim) = start(&files, provider);
    let (proxy, proxy_url) = grpc_proxy(&etcd, &etcd_url, &files);
    let clients = [&etcd_url, &proxy_url, &shim.url].map(|url| Client::with_tls(url, &files));
    let plain_len = fill(&clients[2], &secret_sizes(secrets));

    let is_encrypted = |reply: &[u8]| reply.windows(8).any(|window| window == b"k8s:enc:");
    assert_eq!(clients.each_ref().map(|client| is_encrypted(&list(client))), [true, true, false]);

    let cpu = || [&proxy, &shim.process].map(cpu_milliseconds);
    let (cpu_before, mut times) = (cpu(), [const { Vec::new() }; 3]);
    for round in 0..rounds {
        // They take turns, and a different one goes first each time.
        for turn in (0..3).map(|turn| (turn + round) % 3) {
            let start = Instant::now();
            assert!(list(&clients[turn]).len() > plain_len);
            times[turn].push(start.elapsed().as_secs_f64() * 1e3);
        }
    }
    let [proxy_cpu, shim_cpu] = [0, 1].map(|i| (cpu()[i] - cpu_before[i]) / rounds as f64);
    let [alone, proxy, shim] = times.map(median);
    let ratio = shim / proxy;
    println!(
        "| {name} | {alone:.1} | {proxy:.1} | {shim:.1} | {ratio:.2} | {proxy_cpu:.1} | {shim_cpu:.1} |"
    );
}

/// The shim's peak memory, from its start until it has served three lists.
fn memory_row(count: usize, len: usize) {
    let files = Certificates::new();
    let (_etcd, _, mut shim) = start(&files, gcm("key1", 1));
    fill(&Client::with_tls(&shim.url, &files), &vec![len; count]);
    shim.process.0.kill().and_then(|()| shim.process.0.wait()).unwrap();
    shim.restart();
    let client = Client::with_tls(&shim.url, &files);
    let reply = [(); 3].map(|()| list(&client).len())[0] as f64 / f64::from(1 << 20);
    let status = fs::read_to_string(format!("/proc/{}/status", shim.process.0.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).unwrap();
    let peak = peak.trim().parse::<f64>().unwrap() / 1024.0;
    println!("| {count} of {len} B | {reply:.0} | {peak:.0} | {:.1} |", peak / reply);
}

/// etcd, its URL with TLS, and a shim in front of that.
fn start(files: &Certificates, provider: ProviderConfig) -> (Etcd, String, Shim) {
    let mut etcd = Etcd::new(Backend::Etcd36);
    let url = etcd.start_with_tls(&files.flags(SERVING));
    etcd.wait();
    let flags = files.flags(&format!("{SERVING} {CALLING} --health-listen=127.0.0.1:0"));
    let shim =
        Shim::start_at(&format!("127.0.0.1:{}", free_port()), &url, &config("secrets", [provider]), &flags);
    (etcd, url, shim)
}

fn list(client: &Client) -> bytes::Bytes {
    client.kv("Range", &[field(1, "/registry/secrets/"), field(2, "/registry/secrets0")].concat()).message()
}

fn grpc_proxy(etcd: &Etcd, etcd_url: &str, files: &Certificates) -> (Process, String) {
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = Command::new(tool("etcd-3.6"));
    command.current_dir(etcd.dir.path()).args(["grpc-proxy", "start", "--endpoints", etcd_url]);
    // It refuses to present a certificate that has a common name.
    files.openssl("req -new -key client.key -subj /O=proxy -out request");
    files.openssl("x509 -req -in request -CA ca -CAkey ca.key -set_serial 2 -extfile names -out proxy");
    command.args(files.flags(&format!("{SERVING} --cacert=@ca --cert=@proxy --key=@client.key")));
    command.args(["--listen-addr", &address, "--advertise-client-url", &address]);
    let process = Process::logged(&mut command, &etcd.dir.path().join("proxy-log"));
    eventually("grpc-proxy listens", || TcpStream::connect(&address).is_ok());
    (process, format!("http://{address}"))
}

/// Writes the Secrets, and gives their total length.
fn fill(client: &Client, sizes: &[usize]) -> usize {
    let put = |(i, &size)| {
        let key = format!("/registry/secrets/default/secret-{i:05}");
        field(2, field(2, [field(1, key), field(2, vec![b'x'; size])].concat()))
    };
    let puts: Vec<_> = sizes.iter().enumerate().map(put).collect();
    for txn in puts.chunks((1_000_000 / sizes.iter().max().unwrap()).clamp(1, 100)) {
        client.kv("Txn", &txn.concat()).message();
    }
    sizes.iter().sum()
}

fn cpu_milliseconds(process: &Process) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", process.0.id())).unwrap();
    let user_and_system = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap() * 10.0).sum()
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
