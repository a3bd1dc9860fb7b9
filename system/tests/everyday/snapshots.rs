//! The snapshots that `rotate run` takes itself. The sum of the live file stands for an API server.

use std::fs;
use std::process::Command;

use k8s_enc::Context;
use k8s_enc::config::ProviderConfig::Identity;

use super::{Ended, command};
use testkit::servers::*;
use testkit::support::configs::{config, gcm, old};
use testkit::support::object;

const OLD: &[u8] = b"k8s:enc:aescbc:v1:old:";

fn fill(etcd: &Etcd) {
    let seal = |i| {
        let key = format!("/registry/secrets/a/s{i}");
        (
            key.clone(),
            old().chain("secrets").transform_to_storage(&object("text"), &Context::new(&key)).now().unwrap(),
        )
    };
    create_all(&etcd.store(), (0..300).map(seal));
    fs::write(etcd.dir.path().join("live"), old().config().file()).unwrap();
}

fn rotate(etcd: &Etcd, flags: &str) -> Command {
    let mut run = command(
        etcd.dir.path(),
        &format!("rotate run --config live --snapshot-dir saved --drain 0 --allow-file-sums {flags}"),
    );
    run.args(["--metrics-cmd", "sha256sum live"]);
    run
}

fn has_old_values(path: std::path::PathBuf) -> bool {
    memchr::memmem::find(&fs::read(path).unwrap(), OLD).is_some()
}

#[test]
fn every_member_is_cleared_though_only_one_is_named_and_one_that_is_down_stops_the_run() {
    for backend in [Backend::Etcd34, Backend::Etcd37] {
        let ports = [(); 3].map(|()| free_port());
        let mut members = [0, 1, 2].map(|index| Etcd::member_as(backend, &ports, index));
        members.iter_mut().for_each(Etcd::start);
        members.iter().for_each(Etcd::wait);
        fill(&members[0]);
        let (mut run, folder) =
            (rotate(&members[0], &format!("--etcd {}", members[0].url)), members[0].dir.path().join("saved"));
        members[2].process = None;
        members[0].wait();
        Ended::of(&mut run, b"").expect(1, "\"m2\" does not answer");
        assert!(!folder.exists());

        members[2].start();
        members[2].wait();
        Ended::of(&mut run, b"").expect(0, "needs no old key");
        assert!(!members.iter().any(|member| has_old_values(member.dir.path().join("data/member/snap/db"))));
        let mut saved = Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
        saved.sort_by_key(|path| path.to_string_lossy().contains("after"));
        for (number, snapshot) in saved.iter().enumerate() {
            let mut restore = Command::new(tool("etcd-files"));
            restore.current_dir(&members[0].dir).args([
                "snapshot",
                "restore",
                "--data-dir",
                &number.to_string(),
            ]);
            testkit::servers::run(restore.arg(snapshot), b"");
        }
        assert_eq!(Vec::from_iter(saved.into_iter().map(has_old_values)), [true, false]);
    }
}

#[test]
fn a_learner_is_named_since_etcd_does_not_defragment_one() {
    let ports = [(); 2].map(|()| free_port());
    let [mut voter, mut learner] =
        [0, 1].map(|index| Etcd::member_as(Backend::Etcd37, &ports[..=index], index));
    voter.start();
    voter.wait();
    fill(&voter);
    voter.ctl(
        &["member", "add", "m1", "--learner", &format!("--peer-urls=http://127.0.0.1:{}", ports[1])],
        b"",
    );
    learner.start_with("", &["--initial-cluster-state=existing"]);
    eventually("the learner has joined", || voter.ctl(&["member", "list"], b"").contains(&learner.url));
    let refusal = output(learner.etcdctl().arg("defrag"), b"");
    assert!(!refusal.status.success() && has_old_values(learner.dir.path().join("data/member/snap/db")));
    Ended::of(&mut rotate(&voter, &format!("--etcd {}", voter.url)), b"").expect(0, "the learner \"m1\"");
}

#[test]
fn a_user_who_may_not_take_one_changes_nothing() {
    let etcd = Etcd::started_as(Backend::Etcd36, &["--bcrypt-cost=4"]);
    fill(&etcd);
    let steps = "user add root:pw,user grant-role root root,user add clerk:pw,role add all,\
                 role grant-permission --prefix all readwrite /,user grant-role clerk all,auth enable";
    steps.split(',').for_each(|step| _ = etcd.ctl(&Vec::from_iter(step.split(' ')), b""));
    let as_user = |name| {
        Ended::of(
            rotate(&etcd, &format!("--etcd {} --user {name}", etcd.url)).env("ETCDCTL_PASSWORD", "pw"),
            b"",
        )
    };
    as_user("clerk").expect(1, "permission denied");
    assert_eq!(fs::read(etcd.dir.path().join("live")).unwrap(), old().config().file());
    as_user("root").expect(0, "needs no old key");
    assert_eq!(fs::read_dir(etcd.dir.path().join("saved")).unwrap().count(), 2);
}

#[test]
fn a_run_that_is_resumed_keeps_its_key_and_takes_no_second_snapshot_of_the_old_values() {
    let etcd = Etcd::started();
    fill(&etcd);
    let with = |roll_out| {
        Ended::of(&mut rotate(&etcd, &format!("--etcd {} --roll-out-cmd {roll_out}", etcd.url)), b"")
    };
    with("false").expect(1, "holds the old values");
    with("true").expect(0, "going on with the rotation");
    let names = |folder: &str| {
        fs::read_dir(etcd.dir.path().join(folder)).unwrap().map(|entry| entry.unwrap().file_name())
    };
    assert_eq!(names("saved").count(), 2);
    assert_eq!(names("").filter(|name| name.to_string_lossy().contains("archive")).count(), 1);
}

#[test]
fn a_run_that_is_resumed_names_the_earlier_snapshot_in_plaintext() {
    let etcd = Etcd::started();
    create_all(&etcd.store(), [("/registry/secrets/a/b".to_owned(), object("text"))]);
    for (name, providers) in [("live", vec![Identity]), ("target", vec![gcm("key1", 1), Identity])] {
        fs::write(etcd.dir.path().join(name), config("secrets", providers).file()).unwrap();
    }
    let with =
        |flags| Ended::of(&mut rotate(&etcd, &format!("--etcd {} --target target {flags}", etcd.url)), b"");
    with("--roll-out-cmd false").expect(1, "IN PLAINTEXT");
    let said = with("").expect(0, "IN PLAINTEXT").expect(0, "writes secrets with aesgcm \"key1\"").said;
    assert!(!said.contains("The old keys are in"), "{said}");
    let said = with("--dry-run").expect(0, "0 values").said;
    assert!(!said.contains("giving the servers"), "{said}");
}
