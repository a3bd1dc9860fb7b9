//! The shim as it is deployed: between kube-apiserver and three members of etcd, with TLS on both sides and a KMS.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use k8s_enc::config::ProviderConfig::Kms;
use k8s_enc::kms::Version;
use serde_json::json;

use super::{PLAIN, has_seen};
use testkit::plugins::Plugin;
use testkit::servers::*;
use testkit::shims::Shim;
use testkit::support::assert_says;
use testkit::support::configs::config;

const SECRETS: &str = "/api/v1/namespaces/default/secrets";

/// Ends the writers even if the test fails.
struct Over<'a>(&'a AtomicBool);

impl Drop for Over<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn nothing_acknowledged_is_lost_through_a_restart_two_outages_and_a_rotation() {
    let (files, ports, mut plugin) = (Certificates::new(), [(); 3].map(|()| free_port()), Plugin::started());
    let mut members = [0, 1, 2].map(|index| Etcd::member_as(Backend::Etcd36, &ports, index));
    let endpoints = members.each_mut().map(|member| member.start_with_tls(&files.flags(SERVING))).join(",");
    members.iter().for_each(Etcd::wait);
    let [first, target] = ["first", "second"].map(|name| {
        let mut entry = plugin.entry(Version::V2, name);
        entry.timeout = Duration::from_secs(5);
        config("secrets", [Kms(entry)])
    });
    let [address, health] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let flags =
        format!("{SERVING} --client-cert-auth {CALLING} --health-listen={health} --reload-interval=1");
    let mut shim = Shim::start_at(&address, &endpoints, &first, &files.flags(&flags));
    let flags = files.flags("--etcd-cafile=@ca --etcd-certfile=@client --etcd-keyfile=@client.key");
    let flags = Vec::from_iter(flags.iter().map(String::as_str));
    let server = ApiServer::start_with(&format!("https://{address}"), None, &flags);

    let curl = |path| format!("curl -sS --noproxy '*' --fail-with-body http://{health}/{path}");
    let ask = |path| {
        let reply = output(Command::new("sh").args(["-c", &curl(path)]), b"");
        (reply.status.success(), String::from_utf8(reply.stdout).unwrap())
    };
    let (acknowledged, is_over) = (Mutex::new(BTreeSet::new()), AtomicBool::new(false));
    let becomes_ready_and_takes_writes = || {
        eventually("the shim is ready", || ask("readyz").0);
        let before = acknowledged.lock().unwrap().len();
        eventually("writes go on", || acknowledged.lock().unwrap().len() > before + 10);
    };

    thread::scope(|scope| {
        let _over = Over(&is_over);
        for writer in 0..2 {
            let (server, acknowledged, is_over) = (&server, &acknowledged, &is_over);
            scope.spawn(move || {
                for name in
                    (0..).take_while(|_| !is_over.load(Relaxed)).map(|turn| format!("w{writer}-{turn}"))
                {
                    let secret =
                        json!({"metadata": {"name": name}, "stringData": {"k": format!("{PLAIN} {name}")}});
                    if server.request("POST", SECRETS, &secret.to_string()).is_some() {
                        acknowledged.lock().unwrap().insert(name);
                    }
                    thread::sleep(Duration::from_millis(200));
                }
            });
        }
        becomes_ready_and_takes_writes();

        shim.process.signal(libc::SIGTERM);
        assert!(shim.process.0.wait().unwrap().success(), "{}", shim.log());
        assert!(!ask("readyz").0);
        shim.restart();
        becomes_ready_and_takes_writes();

        plugin.process = None;
        let (is_ready, why) = ask("readyz");
        assert!(!is_ready && ask("livez").0);
        assert_says(why, "KMS \"first\"");
        plugin.start();
        becomes_ready_and_takes_writes();

        // A member that hangs keeps its connections open. With a second one gone, there is no quorum.
        members[0].process.as_ref().unwrap().signal(libc::SIGSTOP);
        let is_missed = format!("{:?} does not answer", endpoints.split(',').next().unwrap());
        eventually("the shim misses the member", || shim.log().contains(&is_missed));
        becomes_ready_and_takes_writes();
        members[1].process = None;
        eventually("the shim is not ready", || ask("readyz").1.matches("does not answer").count() == 3);
        assert!(!ask("readyz").0 && ask("livez").0);
        members[0].process.as_ref().unwrap().signal(libc::SIGCONT);
        becomes_ready_and_takes_writes();

        fs::write(shim.dir.path().join("target"), target.file()).unwrap();
        let mut rotate = k8s_enc("rotate");
        rotate.current_dir(&shim.dir).args(["run", "--endpoints", &endpoints]).args(files.flags(CALLING));
        rotate.args([
            "--config=config",
            "--target=target",
            "--state=state",
            "--drain=5",
            "--snapshot-cmd=true",
        ]);
        run(rotate.args(["--metrics-cmd", &curl("metrics"), "--ready-cmd", &curl("readyz")]), b"");
        assert_says(ask("metrics").1, target.hash());
        becomes_ready_and_takes_writes();
    });
    assert!(!members.iter().any(|member| has_seen(member, PLAIN)) && !ask("metrics").1.contains(PLAIN));

    // A server with no cache reads them from etcd itself, under the last file alone.
    drop((server, shim));
    let list = ApiServer::start(&members[2], &target).get_json(SECRETS);
    let whole = list["items"].as_array().unwrap().iter().map(|item| {
        let name = item["metadata"]["name"].as_str().unwrap();
        assert_eq!(item["data"]["k"], BASE64.encode(format!("{PLAIN} {name}")));
        name.to_owned()
    });
    let acknowledged = acknowledged.into_inner().unwrap();
    println!("{} Secrets were acknowledged", acknowledged.len());
    assert!(BTreeSet::from_iter(whole).is_superset(&acknowledged));
}
