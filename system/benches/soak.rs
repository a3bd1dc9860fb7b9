//! Readers and writers at a steady rate, while KMS plugins on grpc-go hang, flap, restart and change
//! their key ID. Descriptors, memory and the time to recover should not grow from round to round.
//!
//!     testkit/tools/install.sh go
//!     cargo bench -p system --bench soak              about three minutes
//!     cargo bench -p system --bench soak -- --small   two short rounds
//!
//! Linux only. It fails if a read is wrong, an error is not retryable, or a job does not recover.

#[allow(dead_code, reason = "the benchmark uses a part")]
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use k8s_enc::kms::{Kms, Options, Version};
use k8s_enc::{Chain, Clock, Header, Provider, Result, Transformer};
use testkit::plugins::Plugin;
use testkit::support::{OBJECT, chain, cx, write};

const TIMEOUT: Duration = Duration::from_secs(1);
/// When an impatient caller gives up.
const PATIENCE: Duration = Duration::from_millis(100);
/// Each job begins a call this often, however many are still waiting.
const PERIOD: Duration = Duration::from_millis(2);
const SAMPLE_PERIOD: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// Stopped, and then continued.
    Hang,
    /// Stopped for good and replaced, while every caller is impatient.
    Successor,
    /// Killed and started five times a second.
    Flap,
    /// Killed, and started at the end.
    Restart,
    /// Recovery is the first write under the new ID.
    NewKeyId,
}

#[derive(Clone, Copy)]
enum Job {
    Read(Version),
    Write(Version),
}

const JOBS: [Job; 4] =
    [Job::Read(Version::V1), Job::Write(Version::V1), Job::Read(Version::V2), Job::Write(Version::V2)];

/// Runs 60 times too fast, so that Status is polled every second and writes coast for three.
struct FastClock(Instant);

impl Clock for FastClock {
    fn now(&self) -> Instant {
        self.0 + 60 * self.0.elapsed()
    }
}

/// With no cache, so that every read of another client's value needs the plugin.
fn client(plugin: &Plugin, version: Version, timeout: Duration) -> Chain {
    let mut entry = plugin.entry(version, "k");
    entry.timeout = timeout;
    let options = Options::new().cache_size(0).clock(Arc::new(FastClock(Instant::now())));
    chain([Kms::with_options("k", k8s_enc::grpc::connect(&entry).unwrap(), options).map(Provider::kms)])
}

struct Load {
    /// A chain and the values that it reads, for v1 and v2.
    clients: [(Chain, Vec<Vec<u8>>); 2],
    key_id: Mutex<String>,
    all_impatient: AtomicBool,
    /// For each job, when its latest successful call began.
    succeeded: Mutex<[Option<Instant>; 4]>,
    calls: AtomicUsize,
    failures: AtomicUsize,
}

impl Load {
    /// Whether the call was made under the plugin's current key ID.
    async fn call(&self, job: Job, count: usize) -> Result<bool> {
        let (Job::Read(version) | Job::Write(version)) = job;
        let (chain, values) = &self.clients[usize::from(version == Version::V2)];
        if let Job::Read(_) = job {
            assert_eq!(
                *chain.transform_from_storage(&values[count % values.len()], &cx()).await?.data,
                *OBJECT
            );
            return Ok(true);
        }
        let stored = chain.transform_to_storage(OBJECT, &cx()).await?;
        Ok(Header::parse(&stored)?.kms_key_id().is_none_or(|id| id == *self.key_id.lock().unwrap()))
    }

    async fn call_and_count(self: Arc<Self>, job: usize, count: usize) {
        let is_impatient = count.is_multiple_of(2) || self.all_impatient.load(Relaxed);
        let (began, patience) = (Instant::now(), if is_impatient { PATIENCE } else { Duration::MAX });
        self.calls.fetch_add(1, Relaxed);
        match tokio::time::timeout(patience, self.call(JOBS[job], count)).await {
            Ok(Ok(true)) => {
                let latest = &mut self.succeeded.lock().unwrap()[job];
                *latest = Some(began).max(*latest);
            }
            Ok(Ok(false)) => {}
            Ok(Err(error)) if !error.is_retryable() => panic!("{error:?}"),
            _ => _ = self.failures.fetch_add(1, Relaxed),
        }
    }

    async fn run(self: Arc<Self>) {
        let mut ticks = tokio::time::interval(PERIOD);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        for count in 0_usize.. {
            ticks.tick().await;
            for job in 0..JOBS.len() {
                tokio::spawn(Arc::clone(&self).call_and_count(job, count));
            }
            if count.is_multiple_of(10) {
                tokio::spawn(self.clients[1].0.refresh());
            }
        }
    }
}

#[derive(Default)]
struct Peaks {
    descriptors: usize,
    resident_kib: usize,
}

impl Peaks {
    fn watch_until(&mut self, mut is_done: impl FnMut() -> bool) {
        while !is_done() {
            let status = fs::read_to_string("/proc/self/status").unwrap();
            let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
            self.resident_kib =
                self.resident_kib.max(resident.trim_end_matches("kB").trim().parse().unwrap());
            self.descriptors = self.descriptors.max(fs::read_dir("/proc/self/fd").unwrap().count());
            thread::sleep(SAMPLE_PERIOD);
        }
    }

    fn watch_for(&mut self, time: Duration) {
        let start = Instant::now();
        self.watch_until(|| start.elapsed() >= time);
    }
}

/// Puts the plugins through `fault`, and gives the peaks and how long the slowest job took to recover.
fn suffer(fault: Fault, time: Duration, plugins: &mut [Plugin; 2], load: &Load) -> (Peaks, Duration) {
    let (mut peaks, mut hung) = (Peaks::default(), Vec::new());
    let signal = |plugins: &[Plugin], signal| {
        plugins.iter().for_each(|plugin| plugin.process.as_ref().unwrap().signal(signal));
    };
    let mut restart_after = |plugins: &mut [Plugin], time| {
        plugins.iter_mut().for_each(|plugin| plugin.process = None);
        peaks.watch_for(time);
        plugins.iter_mut().for_each(Plugin::start);
    };
    load.all_impatient.store(fault == Fault::Successor, Relaxed);
    match fault {
        Fault::Hang => {
            signal(plugins, libc::SIGSTOP);
            peaks.watch_for(time);
            signal(plugins, libc::SIGCONT);
        }
        Fault::Successor => {
            hung.extend(plugins.iter_mut().map(Plugin::hang));
            restart_after(plugins, time);
        }
        Fault::Flap => {
            for _ in 0..time.as_millis() / 200 {
                thread::sleep(Duration::from_millis(100));
                restart_after(plugins, Duration::from_millis(100));
            }
        }
        Fault::Restart => restart_after(plugins, time),
        Fault::NewKeyId => {
            let mut key_id = load.key_id.lock().unwrap();
            key_id.push('+');
            plugins[1].set_key_id(&key_id);
        }
    }
    let ended = Instant::now();
    peaks.watch_until(|| {
        assert!(ended.elapsed() < 30 * TIMEOUT, "no recovery from {fault:?}");
        load.succeeded.lock().unwrap().iter().all(|&began| began > Some(ended))
    });
    let recovery = ended.elapsed();
    peaks.watch_for(TIMEOUT);
    (peaks, recovery)
}

fn main() {
    let (rounds, seconds) = if env::args().any(|arg| arg == "--small") { (2, 1.5) } else { (6, 4.5) };
    let versions = [Version::V1, Version::V2];
    let mut plugins = versions.map(|version| Plugin::on_grpc_go(false, version));
    plugins.iter_mut().for_each(Plugin::start);
    let clients = [0, 1].map(|i| {
        let values =
            (0..64).map(|_| write(&client(&plugins[i], versions[i], 30 * TIMEOUT), OBJECT)).collect();
        (client(&plugins[i], versions[i], TIMEOUT), values)
    });
    let load = Arc::new(Load {
        clients,
        key_id: Mutex::new("kek-1".into()),
        all_impatient: AtomicBool::new(false),
        succeeded: Mutex::default(),
        calls: AtomicUsize::new(0),
        failures: AtomicUsize::new(0),
    });
    static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        HAS_PANICKED.store(true, Relaxed);
        report(panic);
    }));
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap();
    runtime.spawn(Arc::clone(&load).run());

    println!("Four jobs of 500 calls a second, a timeout of {TIMEOUT:?}, and faults of {seconds} s.\n");
    println!("| Fault | Round | Calls | Failed | Peak descriptors | Peak MiB | Recovery, ms |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for round in 1..=rounds {
        for fault in [Fault::Hang, Fault::Successor, Fault::Flap, Fault::Restart, Fault::NewKeyId] {
            let (peaks, recovery) = suffer(fault, Duration::from_secs_f64(seconds), &mut plugins, &load);
            assert!(!HAS_PANICKED.load(Relaxed), "a call panicked");
            let [calls, failed] = [&load.calls, &load.failures].map(|count| count.swap(0, Relaxed));
            let (descriptors, mib) = (peaks.descriptors, peaks.resident_kib as f64 / 1024.0);
            let recovery = recovery.as_millis();
            println!("| {fault:?} | {round} | {calls} | {failed} | {descriptors} | {mib:.1} | {recovery} |");
        }
    }
}
