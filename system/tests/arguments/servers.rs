//! Arguments that only a real kube-apiserver can bear out.

use std::thread;
use std::time::Duration;

use k8s_enc::config::ProviderConfig::Kms;
use k8s_enc::config::Rule;
use k8s_enc::kms::Version;
use k8s_enc::rotation::{Plan, Stage};
use testkit::plugins::Plugin;

use super::*;

const LIVE_RUN: &str =
    "rotate run --config=live --state=state --new-key=key2 --snapshot-cmd=true --timeout=0";
const ASKING: &str = "--metrics-cmd=sh~metrics";

fn name_server(desk: &Desk, server: &ApiServer) {
    desk.write("metrics", server.shell("get --raw /metrics"));
    desk.write("ready", server.shell("get --raw '/readyz?verbose'"));
}

fn cluster(backend: Backend) -> (Etcd, ApiServer, Desk) {
    cluster_on(Etcd::started_as(backend, &[]))
}

fn cluster_on(etcd: Etcd) -> (Etcd, ApiServer, Desk) {
    let (server, desk) = (ApiServer::start(&etcd, &first()), Desk::new(&etcd.url, &first()));
    server.create_secrets(3);
    name_server(&desk, &server);
    (etcd, server, desk)
}

#[test]
fn a_restored_copy_is_not_taken_for_the_store() {
    let (etcd, _server, desk) = cluster(Backend::Etcd34);
    let copy = etcd.restored_copy();
    let on_copy = format!("{LIVE_RUN} --endpoints={}", copy.url);
    let (as_a_shim, facts) =
        ("--metrics-cmd=sha256sum~loaded --roll-out-cmd=true", ["renew", "--allow-unconfirmed-store"]);
    thread::scope(|scope| {
        scope.spawn(|| {
            Desk::new(&etcd.url, &first()).refuses(&copy, &format!("{on_copy} {as_a_shim}"), &facts)
        });
        desk.refuses(&copy, &format!("{on_copy} {ASKING}"), &facts);
    });
    for urls in [[&etcd.url, &copy.url], [&copy.url, &etcd.url]] {
        desk.refuses(
            &copy,
            &format!("rotate verify --config=live --endpoints={},{}", urls[0], urls[1]),
            &["is a copy"],
        );
    }
    desk.expect(0, &format!("{on_copy} {ASKING} --dry-run --allow-unconfirmed-store"));
    desk.expect(
        0,
        &format!("{LIVE_RUN} {ASKING} --dry-run --within=/registry/secrets --endpoints={0},{0}", etcd.url),
    );
}

/// Both servers are on this host, so their Leases have one name.
#[test]
fn the_store_of_another_cluster_is_not_taken_for_it_either() {
    let (etcd, _server, desk) = cluster(Backend::Etcd36);
    let busier = Etcd::started_as(Backend::Etcd36, &[]);
    create_all(&busier.store(), (0..500).map(|i| (format!("/other/{i}"), Vec::new())));
    let (busier, _its_server, its_desk) = cluster_on(busier);
    thread::scope(|scope| {
        for (desk, wrong) in [(&desk, &busier), (&its_desk, &etcd)] {
            let words = format!("{LIVE_RUN} {ASKING} --endpoints={}", wrong.url);
            scope.spawn(move || desk.refuses(wrong, &words, &["revision", "--allow-unconfirmed-store"]));
        }
    });
}

#[test]
fn a_second_etcd_is_noticed() {
    let [etcd, second] = [0, 1].map(|_| Etcd::started_as(Backend::Etcd36, &[]));
    let config = Config::new([Rule::new(["secrets", "configmaps"], [cbc("key1", 1)])]).unwrap();
    let server = ApiServer::start_with(
        &etcd.url,
        Some(&config),
        &[&format!("--etcd-servers-overrides=/secrets#{}", second.url)],
    );
    server.create_secrets(3);
    let desk = Desk::new(&etcd.url, &config);
    name_server(&desk, &server);
    desk.refuses(&second, &format!("{LIVE_RUN} {ASKING}"), &["has read \"secrets\"", "--allow-second-store"]);
    let asking = format!("{ASKING} --ready-cmd=sh~ready");
    desk.refuses(&second, &format!("{LIVE_RUN} {asking}"), &["has a second etcd", "--allow-second-store"]);
    desk.refuses(&second, &format!("rotate rewrite --config=live {asking}"), &["--allow-second-store"]);
    desk.expect(0, &format!("{LIVE_RUN} {asking} --dry-run --allow-second-store"));
}

#[test]
fn the_sum_of_a_file_is_not_taken_for_what_a_server_has_loaded() {
    let (etcd, mut server, desk) = cluster(Backend::KineSqlite);
    desk.refuses(
        &etcd,
        &format!("{LIVE_RUN} --drain=0 --metrics-cmd=sha256sum~live"),
        &["sum of a file", "--allow-file-sums"],
    );
    desk.expect(0, &format!("{LIVE_RUN} {ASKING} --ready-cmd=sh~ready --dry-run"));

    // The guide's way for a server before 1.34: restart it, and then save the sum.
    desk.write("roll-out", "touch restart; while [ -e restart ]; do sleep 0.1; done; sha256sum live >saved");
    desk.write("saved", first().hash());
    let run = "rotate run --config=live --state=state --new-key=key2 --snapshot-cmd=true --drain=0 --metrics-cmd=cat~saved --roll-out-cmd=sh~roll-out";
    thread::scope(|scope| {
        let running = scope.spawn(|| desk.expect(0, run));
        while !running.is_finished() {
            if desk.path("restart").exists() {
                drop(server);
                server = ApiServer::start(&etcd, &Config::load(desk.path("live")).unwrap());
                fs::remove_file(desk.path("restart")).unwrap();
            }
            thread::sleep(Duration::from_millis(100));
        }
        assert_eq!(server.get_json("/api/v1/secrets")["items"].as_array().unwrap().len(), 3);
    });
    assert!(are_all_under(&etcd, "key2"));
}

#[test]
fn a_rewrite_and_a_repair_do_not_write_behind_a_servers_back() {
    let (etcd, server, desk) = cluster(Backend::Etcd36);
    desk.write("both", config("secrets", [cbc("key2", 2), cbc("key1", 1)]).file());
    put(&etcd, &config("secrets", [cbc("lost", 9)]), "/registry/secrets/default/lost", SECRET);
    thread::scope(|scope| {
        for job in ["rotate rewrite", "rotate repair --quarantine=q --delete"] {
            let (desk, etcd) = (&desk, &etcd);
            scope.spawn(move || {
                desk.refuses(
                    etcd,
                    &format!("{job} --config=both"),
                    &["kube-system/apiserver-", "--allow-unnamed-servers"],
                );
                desk.refuses(etcd, &format!("{job} --config=both {ASKING}"), &["server 1 has"]);
            });
        }
    });
    desk.expect(0, &format!("rotate repair --quarantine=q --lost-key=lost --delete --config=live {ASKING}"));
    drop(server);
    desk.expect(0, "rotate rewrite --config=both");
    assert!(are_all_under(&etcd, "key2"));
}

/// The plugin's socket is in the working directory of the run, and not in that of the server.
#[test]
fn a_kms_that_only_we_reach_is_not_promoted() {
    let ((etcd, server, desk), plugin) = (cluster(Backend::Etcd36), Plugin::started());
    let mut entry = plugin.entry(Version::V2, "kms");
    std::os::unix::fs::symlink(&entry.endpoint["unix://".len()..], desk.path("kms.sock")).unwrap();
    (entry.endpoint, entry.timeout) = ("unix:///proc/self/cwd/kms.sock".into(), Duration::from_secs(5));
    desk.write("target", config("secrets", [Kms(entry.clone())]).file());
    entry.version = Version::V1;
    desk.write("v1", config("secrets", [Kms(entry)]).file());
    let run = format!(
        "rotate run --config=live --state=state --snapshot-cmd=true --roll-out-cmd=touch~restart {ASKING}"
    );

    let running = Process::logged(&mut desk.command(&format!("{run} --target=target")), &desk.path("log"));
    eventually("the first file is out", || desk.path("restart").exists());
    drop(server);
    let server = ApiServer::start_unready(&etcd.url, Some(&Config::load(desk.path("live")).unwrap()), &[]);
    name_server(&desk, &server);
    let stage = || Plan::from_bytes(&desk.read("state")).unwrap().stage();
    eventually("the run has asked the server", || {
        stage() != Stage::Add || String::from_utf8_lossy(&desk.read("log")).contains("cannot use the KMS")
    });
    assert_eq!(stage(), Stage::Add);
    drop(running);

    // A server has no such metrics for a KMS v1.
    fs::remove_file(desk.path("state")).unwrap();
    desk.write("live", first().file());
    desk.write("saved", format!("kubernetes_build_info 1\napiserver_encryption_config_controller_last_config_info{{hash=\"{}\"}} 1", first().hash()));
    desk.write("metrics", "cat saved");
    desk.refuses(&etcd, &format!("{run} --target=v1"), &["KMS v1", "--allow-unconfirmed-kms"]);
}
