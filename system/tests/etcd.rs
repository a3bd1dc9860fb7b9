//! Rotation on a real etcd, while things go wrong.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

use k8s_enc::config::Registry;
use k8s_enc::etcd::{EtcdStore, Options};
use k8s_enc::rotation::{Record, RewriteOptions, Scan, Store, Swap};
use k8s_enc::{Context, ErrorKind};
use pollster::block_on;

use testkit::servers::*;
use testkit::support::configs::{both, cbc, gcm, new, old, registry};
use testkit::support::*;

type Objects = BTreeMap<String, Vec<u8>>;

fn seal(registry: &Registry, key: &str, plain: &[u8]) -> Vec<u8> {
    registry.chain("secrets").transform_to_storage(plain, &Context::new(key)).now().unwrap()
}

fn fill(store: &EtcdStore, sizes: impl IntoIterator<Item = usize>) -> Objects {
    let object = |(i, size)| {
        (
            format!("/registry/secrets/a/s{i:05}"),
            testkit::support::object([format!("{i}").into(), vec![7; size]].concat()),
        )
    };
    let (objects, old): (Objects, _) = (sizes.into_iter().enumerate().map(object).collect(), old());
    create_all(store, objects.iter().map(|(key, plain)| (key.clone(), seal(&old, key, plain))));
    objects
}

fn read_all(store: &EtcdStore, registry: &Registry) -> Objects {
    let open = |record: Record| {
        let opened =
            registry.chain("secrets").transform_from_storage(record.value, &Context::new(&record.key));
        (String::from_utf8(record.key.into()).unwrap(), opened.now().unwrap().data.into_vec())
    };
    all_records(store).into_iter().map(open).collect()
}

fn proves(store: &EtcdStore, registry: &Registry) -> bool {
    block_on(Scan::new(store).verify(registry)).unwrap().proof().is_ok()
}

#[test]
fn compaction_between_pages_and_large_values_do_not_end_a_scan() {
    let etcd = Etcd::started();
    // The large values come after many small ones, so one page is first asked for too long.
    let (store, sizes) = (etcd.store(), [[10; 600].as_slice(), &[1 << 20; 24], &[10; 50]].concat());
    let objects = fill(&store, sizes);
    let scan = Scan::new(&store).on_progress(|_| {
        etcd.ctl(&["put", "compact_rev_key", "x"], b"");
        let revision = block_on(store.range("/none/", None, 1)).unwrap().revision;
        etcd.ctl(&["compact", "--physical", &revision.to_string()], b"");
    });
    block_on(scan.rewrite(&both(), RewriteOptions::new())).unwrap().check().unwrap();
    assert_eq!(block_on(scan.verify(&new())).unwrap().summary().current, 674);
    assert!(read_all(&store, &new()) == objects);
}

#[test]
fn only_three_kinds_of_request_reach_etcd_and_one_that_is_too_large_is_one_problem() {
    let etcd = Etcd::started_as(Backend::Etcd34, &["--max-request-bytes=10000"]);
    let store = etcd.store();
    let objects = fill(&store, [10, 9000, 10]);
    let long_name = registry("*.*", [gcm(&"n".repeat(2000), 2), cbc("old", 1)]);
    let report = block_on(Scan::new(&store).rewrite(&long_name, RewriteOptions::new())).unwrap();
    assert_says(report.check().unwrap_err(), "1 value failed: cannot rewrite \"/registry/secrets/a/s00001\"");
    assert!(read_all(&store, &long_name) == objects);

    let metrics = etcd.metrics();
    let started =
        metrics.lines().filter(|line| line.starts_with("grpc_server_started_total") && !line.ends_with(" 0"));
    assert_eq!(
        started.map(|line| line.split('"').nth(1).unwrap()).collect::<Vec<_>>(),
        ["Range", "Status", "Txn"]
    );
}

#[test]
fn etcd_killed_midway_gives_no_proof_and_the_rewrite_resumes() {
    let etcd = Mutex::new(Etcd::started());
    let store = EtcdStore::new([&etcd.lock().unwrap().url], &Options::new().retries(1)).unwrap();
    let (objects, checkpoint) = (fill(&store, [100; 2000]), Mutex::new(None));
    let restart = || {
        let mut etcd = etcd.lock().unwrap();
        etcd.start();
        etcd.wait();
    };
    let scan = Scan::new(&store).page_size(100).on_progress(|progress| {
        *checkpoint.lock().unwrap() = progress.checkpoint.cloned();
        if (900..1000).contains(&progress.scanned) {
            etcd.lock().unwrap().process = None;
        }
    });
    assert_eq!(kind(block_on(scan.rewrite(&both(), RewriteOptions::new()))), ErrorKind::Unavailable);
    restart();
    assert!(!proves(&store, &new()));
    let options = RewriteOptions::new().resume(checkpoint.lock().unwrap().take());
    let report = block_on(Scan::new(&store).rewrite(&both(), options)).unwrap();
    assert!(report.check().is_ok() && report.summary().current == 0 && read_all(&store, &new()) == objects);
    assert_eq!(kind(block_on(scan.verify(&new()))), ErrorKind::Unavailable);
}

#[test]
fn the_client_fails_over_from_a_hung_endpoint_and_from_a_member_that_dies() {
    let ports = [0; 3].map(|_| free_port());
    let mut members = [0, 1, 2].map(|i| Etcd::member(&ports, i));
    members.iter_mut().for_each(Etcd::start);
    members.iter().for_each(Etcd::wait);
    let objects = fill(&members[0].store(), [100; 1000]);

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoints = [silent.local_addr().unwrap().to_string()]
        .into_iter()
        .chain(members.iter().map(|member| member.url.clone()));
    let store =
        EtcdStore::new(endpoints, &Options::new().timeout(Duration::from_secs(2)).retries(20)).unwrap();
    let first = Mutex::new(members[0].process.take());
    let scan = Scan::new(&store).on_progress(|_| drop(first.lock().unwrap().take()));
    block_on(scan.rewrite(&both(), RewriteOptions::new())).unwrap().check().unwrap();
    assert!(read_all(&store, &new()) == objects);
}

#[test]
fn failing_over_to_another_cluster_is_refused() {
    let [mut first, second] = [0, 1].map(|_| Etcd::started());
    let store = EtcdStore::new([&first.url, &second.url], &Options::new()).unwrap();
    fill(&store, [1]);
    first.process = None;
    assert_says(
        block_on(store.swap(&Record::new("/k", "", 0), "v".into())).unwrap_err(),
        "different clusters",
    );
    assert_eq!(all_records(&second.store()), []);
}

#[test]
fn another_cluster_that_takes_over_an_address_is_not_scanned() {
    let (mut first, mut second) = (Etcd::started(), Etcd::member(&[free_port()], 0));
    let store = first.store();
    fill(&store, [1]);
    first.process = None;
    second.url = first.url.clone();
    second.start();
    second.wait();
    assert_says(block_on(Scan::new(&store).census()).unwrap_err(), "different clusters");
}

#[test]
fn another_client_that_updates_and_deletes_throughout_loses_nothing() {
    let (etcd, done) = (Etcd::started(), AtomicBool::new(false));
    let (store, mut rng) = (etcd.store(), fastrand::Rng::with_seed(1));
    let mut objects = fill(&store, [100; 1000]);
    let summary = thread::scope(|scope| {
        let rewrite = scope.spawn(|| {
            let report = block_on(Scan::new(&store).rewrite(&both(), RewriteOptions::new().rate_limit(250)));
            done.store(true, Relaxed);
            report.inspect(|report| report.check().unwrap()).unwrap().summary().clone()
        });
        for round in (0..).take_while(|_| !done.load(Relaxed)) {
            let key = rng.choice(objects.keys()).unwrap().clone();
            if round % 10 == 0 {
                etcd.ctl(&["del", &key], b"");
                objects.remove(&key);
                continue;
            }
            let plain = format!("k8s\0edit {round}").into_bytes();
            let mut current = Record::new(key.clone(), "", 0);
            while let Swap::Conflict(found) =
                block_on(store.swap(&current, seal(&new(), &key, &plain).into())).unwrap()
            {
                current = found;
            }
            objects.insert(key, plain);
        }
        rewrite.join().unwrap()
    });
    assert!(summary.current > 0 && summary.rewritten > 0, "{summary:?}");
    assert!(proves(&store, &new()) && read_all(&store, &new()) == objects);
}

fn rotate(etcd: &Etcd, command: &str, registry: &Registry) -> Command {
    fs::write(etcd.dir.path().join("config"), registry.config().file()).unwrap();
    let mut rotate = k8s_enc("rotate");
    rotate.current_dir(etcd.dir.path()).args([command, "--etcd", &etcd.url, "--config=config"]);
    rotate
}

fn succeeds(command: &mut Command) -> bool {
    output(command, b"").status.success()
}

#[test]
fn the_program_survives_being_killed_and_exits_0_only_when_the_job_is_complete() {
    let etcd = Etcd::started();
    assert!(!succeeds(&mut rotate(&etcd, "verify", &new())), "an empty store proves nothing");
    let (store, checkpoint) = (etcd.store(), etcd.dir.path().join("checkpoint"));
    let (objects, before) = (fill(&store, [100; 3000]), all_records(&store));

    let wrong = registry("*.*", [gcm("new", 2), cbc("old", 7)]);
    assert!(
        !succeeds(&mut rotate(&etcd, "rewrite", &wrong)) && !succeeds(&mut rotate(&etcd, "verify", &wrong))
    );
    assert!(!succeeds(rotate(&etcd, "rewrite", &both()).arg("--dry-run")));
    assert!(all_records(&store) == before);

    let slow = Process(
        rotate(&etcd, "rewrite", &both()).args(["--checkpoint=checkpoint", "--rate=50"]).spawn().unwrap(),
    );
    eventually("a checkpoint is saved", || checkpoint.exists());
    drop(slow);
    assert!(!succeeds(&mut rotate(&etcd, "verify", &new())));
    run(rotate(&etcd, "rewrite", &both()).arg("--checkpoint=checkpoint"), b"");
    assert_says(
        run(&mut rotate(&etcd, "verify", &new()), b""),
        &new().config().hash()[.."sha256:".len() + 12],
    );
    assert!(!checkpoint.exists() && read_all(&store, &new()) == objects);
}

#[test]
fn mutual_tls_and_unix_sockets_work_and_strangers_are_refused() {
    let mut etcd = Etcd::member(&[free_port()], 0);
    let dir = etcd.dir.path().to_owned();
    let openssl = |args: &str| run(Command::new("openssl").current_dir(&dir).args(args.split(' ')), b"");
    let new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    fs::write(dir.join("names"), "subjectAltName=IP:127.0.0.1,DNS:etcd.test,DNS:localhost").unwrap();
    for ca in ["ca", "stranger"] {
        openssl(&format!("req -x509 {new_key} -subj /CN={ca} -keyout {ca}.key -out {ca}.crt"));
    }
    // Without extensions, some versions of openssl make the client an X.509 v1 certificate.
    for (name, extensions) in [("server", " -extfile names"), ("client", "")] {
        openssl(&format!("req {new_key} -subj /CN={name} -keyout {name}.key -out {name}.csr"));
        openssl(&format!(
            "x509 -req -in {name}.csr -CA ca.crt -CAkey ca.key -set_serial 1 -out {name}.crt{extensions}"
        ));
    }
    let secure = format!("https://127.0.0.1:{}", free_port());
    let flags =
        ["--cert-file=server.crt", "--key-file=server.key", "--client-cert-auth", "--trusted-ca-file=ca.crt"];
    etcd.start_with(&format!(",{secure},unix://localhost:1,unixs://localhost:2"), &flags);
    etcd.wait();
    fill(
        &EtcdStore::new([format!("unix://{}/localhost:1", dir.display())], &Options::new()).unwrap(),
        [1; 3],
    );

    let [ca, certificate, key] =
        ["ca.crt", "client.crt", "client.key"].map(|name| fs::read(dir.join(name)).unwrap());
    let options = Options::new().ca_certificate(ca).client_certificate(certificate, key);
    let over_tls = EtcdStore::new([format!("unixs://{}/localhost:2", dir.display())], &options).unwrap();
    assert_eq!(all_records(&over_tls).len(), 3);
    // This etcd tells its quota only at /metrics, which then needs TLS too.
    block_on(over_tls.check_writable(b"/k")).unwrap();

    let census = |flags: &str| {
        let mut rotate = k8s_enc("rotate");
        rotate.env("SSL_CERT_FILE", "ca.crt").env_remove("SSL_CERT_DIR");
        let result = output(
            rotate.current_dir(&dir).args(["census", "--etcd", &secure]).args(flags.split_whitespace()),
            b"",
        );
        (result.status.success(), String::from_utf8([result.stdout, result.stderr].concat()).unwrap())
    };
    for trust in ["--cacert ca.crt", "--system-roots", "--cacert ca.crt --tls-server-name etcd.test"] {
        let (is_complete, table) = census(&format!("{trust} --cert client.crt --key client.key"));
        assert!(is_complete && table.contains("secrets   aescbc v1  old"), "{trust}: {table}");
    }
    for (flags, why) in [
        ("", "TLS needs a CA certificate"),
        ("--cacert ca.crt", "etcd wants a client certificate"),
        ("--system-roots --tls-server-name other.test", "not valid for name"),
        ("--tls-server-name etcd.test", "needs a CA certificate"),
        ("--cacert stranger.crt --cert client.crt --key client.key", "UnknownIssuer"),
        ("--cacert ca.crt --cert server.crt --key client.key", "does not belong"),
        ("--cacert ca.crt --cert client.crt --key client.crt", "not an RSA, ECDSA or Ed25519 key"),
    ] {
        let (is_complete, message) = census(flags);
        assert!(!is_complete && message.contains(why), "{flags}: {message}");
    }
}
