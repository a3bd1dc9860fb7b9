//! Reaching the right store: users, learners, shims and copies.

use std::time::Duration;
use std::{fs, thread};

use k8s_enc::ErrorKind;
use k8s_enc::config::{Config, Loader};
use k8s_enc::etcd::{EtcdStore, Options};
use k8s_enc::resource::KubernetesLayout;
use k8s_enc::rotation::{ClusterState, Operator, Plan, Record, RewriteOptions, Scan, Stage, Store, StoreId};
use pollster::block_on;

use testkit::grpc::{Action, Proxy};
use testkit::servers::*;
use testkit::support::configs::{both, new, old};
use testkit::support::{assert_says, object, write};

const PASSWORD: &str = "hunter2:@ x";

fn fill(etcd: &Etcd) {
    let value = write(&old().chain("secrets"), &object("object"));
    create_all(&etcd.store(), (0..200).map(|i| (format!("/registry/secrets/a/s{i}"), value.clone())));
}

/// An etcd whose user `rotator` may touch only `/registry/`.
fn with_users(backend: Backend) -> Etcd {
    let etcd = Etcd::started_as(backend, &["--bcrypt-cost=4"]);
    fill(&etcd);
    etcd.ctl(&["user", "add", "rotator", "--new-user-password", PASSWORD], b"");
    for step in [
        "role add registry",
        "role grant-permission registry --prefix readwrite /registry/",
        "user grant-role rotator registry",
        "user add root:root",
        "user grant-role root root",
        "auth enable",
    ] {
        etcd.ctl(&Vec::from_iter(step.split(' ')), b"");
    }
    etcd
}

#[test]
fn a_role_limited_to_the_registry_rotates_it_and_a_lost_token_is_renewed() {
    for backend in [Backend::Etcd34, Backend::Etcd36, Backend::Etcd37] {
        let mut etcd = with_users(backend);
        let options = Options::new().user("rotator", PASSWORD.as_bytes()).retries(60);
        let store = EtcdStore::new([&etcd.url], &options).unwrap();
        assert!(!format!("{options:?} {store:?}").contains("hunter2"));
        assert_ne!(block_on(store.identify()).unwrap(), StoreId::default());
        assert_says(block_on(Scan::new(&store).census()).unwrap_err(), "limit the scan to that prefix");

        let scan = Scan::new(&store).layout(KubernetesLayout::new().within(["/registry"]));
        assert_eq!(block_on(scan.verify(&both())).unwrap().summary().stale, 200);
        // Deleting a user ends its tokens.
        etcd.ctl(&["--user=root:root", "user", "delete", "rotator"], b"");
        etcd.ctl(&["--user=root:root", "user", "add", "rotator", "--new-user-password", PASSWORD], b"");
        etcd.ctl(&["--user=root:root", "user", "grant-role", "rotator", "registry"], b"");
        block_on(scan.rewrite(&both(), RewriteOptions::new())).unwrap().check().unwrap();
        etcd.process = None;
        etcd.start();
        block_on(scan.verify(&new())).unwrap().proof().unwrap();
    }
}

#[test]
fn an_expired_token_is_renewed() {
    let mut etcd = with_users(Backend::Etcd36);
    etcd.process = None;
    fs::write(etcd.dir.path().join("jwt"), "a key for tests").unwrap();
    etcd.start_with("", &["--auth-token=jwt,sign-method=HS256,priv-key=jwt,ttl=2s"]);
    let options = Options::new().user("rotator", PASSWORD.as_bytes()).retries(60);
    let store = EtcdStore::new([&etcd.url], &options).unwrap();
    assert_eq!(keys_under(&store, "/registry/", 1000).len(), 200);
    thread::sleep(Duration::from_secs(3));
    assert_eq!(keys_under(&store, "/registry/", 1000).len(), 200);
    assert_says(fs::read_to_string(etcd.dir.path().join("log")).unwrap(), "expired");
}

#[test]
fn the_program_takes_a_password_from_the_environment_or_a_file_and_never_prints_it() {
    let (etcd, open) = (with_users(Backend::Etcd36), Etcd::started());
    fill(&open);
    etcd.ctl(&["--user=root:root", "user", "grant-role", "rotator", "root"], b"");
    fs::write(etcd.dir.path().join("password"), format!("{PASSWORD}\n")).unwrap();
    let census = |url: &str, flags: &str, password: Option<&str>| {
        let mut command = k8s_enc("rotate");
        command.current_dir(etcd.dir.path()).args(["census", "--etcd", url]);
        command.args(flags.split_whitespace()).env_remove("ETCDCTL_PASSWORD");
        let result = output(command.envs(password.map(|password| ("ETCDCTL_PASSWORD", password))), b"");
        let text = String::from_utf8([result.stdout, result.stderr].concat()).unwrap();
        assert!(!text.contains("hunter"), "{text}");
        format!("status {}: {text}", result.status.code().unwrap())
    };
    let with_password = etcd.url.replace("//", "//rotator:hunter2@");
    for (url, flags, password, outcome) in [
        (&etcd.url[..], "--user=rotator", Some(PASSWORD), "status 0"),
        (&etcd.url, "--user=rotator --password-file=password", Some("hunter3"), "status 0"),
        (&open.url, "--user=rotator", Some(PASSWORD), "status 0"),
        (&etcd.url, "--user=rotator", Some("hunter3"), "invalid user ID or password"),
        (&etcd.url, "--user=rotator", None, "set ETCDCTL_PASSWORD"),
        (&etcd.url, "--user=rotator:hunter2", None, "takes only a name"),
        (&etcd.url, "", None, "give a user and a password"),
        (&with_password, "", None, "must not hold a user or a password"),
    ] {
        assert_says(census(url, flags, password), outcome);
    }
}

#[test]
fn a_learner_as_the_first_endpoint_is_passed_over() {
    for backend in [Backend::Etcd34, Backend::Etcd36, Backend::Etcd37] {
        let ports = [free_port(), free_port()];
        let (mut voter, mut learner) =
            (Etcd::member_as(backend, &ports[..1], 0), Etcd::member_as(backend, &ports, 1));
        voter.start();
        voter.wait();
        fill(&voter);
        voter.ctl(
            &["member", "add", "m1", "--learner", &format!("--peer-urls=http://127.0.0.1:{}", ports[1])],
            b"",
        );
        learner.start_with("", &["--initial-cluster-state=existing"]);
        let alone = EtcdStore::new([&learner.url], &Options::new().retries(0)).unwrap();
        eventually("the learner answers", || {
            block_on(alone.range("/", None, 1)).unwrap_err().to_string().contains("learner")
        });
        let store = EtcdStore::new([&learner.url, &voter.url], &Options::new()).unwrap();
        block_on(Scan::new(&store).rewrite(&both(), RewriteOptions::new())).unwrap().check().unwrap();
    }
}

#[test]
fn an_encrypting_shim_is_refused_before_any_write() {
    let etcd = Etcd::started_as(Backend::Etcd36, &[]);
    fill(&etcd);
    let (before, shim) =
        (all_records(&etcd.store()), Proxy::start(&etcd.url, |_, _| Action::Mark("k8s-enc-shim")));
    let store = || EtcdStore::new([&shim.url], &Options::new()).unwrap();
    for error in [
        block_on(store().range("/", None, 1)).unwrap_err(),
        block_on(store().swap(&before[0], "v".into())).unwrap_err(),
        block_on(store().swap(&Record::new("/new", "", 0), "v".into())).unwrap_err(),
        block_on(store().identify()).unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Rejected);
        assert_says(error, "connect to the etcd behind it");
    }
    assert_eq!(all_records(&etcd.store()), before);
}

#[test]
fn a_store_has_one_identity_however_its_address_is_spelt() {
    let identify = |url: &str| block_on(EtcdStore::new([url], &Options::new()).unwrap().identify()).unwrap();
    for backend in [Backend::Etcd36, Backend::KineSqlite] {
        let [etcd, other] = [0, 1].map(|_| Etcd::started_as(backend, &[]));
        let port = etcd.url.rsplit(':').next().unwrap();
        assert_eq!(identify(&format!("{}/", etcd.url)), identify(&format!("LocalHost:{port}")));
        assert_ne!(identify(&etcd.url), identify(&other.url));
    }
}

/// One API server that loads a file the moment it is given it.
struct Server {
    loaded: Config,
    /// The state that was saved after the rewrite.
    at_verify: Option<Vec<u8>>,
}

impl Operator for Server {
    async fn save(&mut self, plan: &Plan) -> k8s_enc::Result<()> {
        if plan.stage() == Stage::Verify {
            self.at_verify = Some(plan.to_bytes().into_vec());
        }
        Ok(())
    }

    async fn roll_out(&mut self, config: &Config) -> k8s_enc::Result<()> {
        self.loaded = config.clone();
        Ok(())
    }

    async fn look(&mut self) -> k8s_enc::Result<ClusterState> {
        ClusterState::of_hashes([self.loaded.hash()])
    }

    async fn snapshot(&mut self) -> k8s_enc::Result<()> {
        Ok(())
    }
}

/// The copy has the same values, revisions and cluster ID as the live store.
#[test]
fn a_plan_refuses_a_proof_that_was_made_on_a_restored_copy() {
    for backend in [Backend::Etcd34, Backend::KineSqlite] {
        let live = Etcd::started_as(backend, &[]);
        fill(&live);
        let mut server = Server { loaded: old().config().clone(), at_verify: None };
        let mut run = |plan: &mut Plan, etcd: &Etcd| {
            let options = RewriteOptions::new().drain(Duration::ZERO);
            let ending = block_on(plan.run(&Scan::new(&etcd.store()), &Loader::new(), options, &mut server));
            ending.map(|()| server.at_verify.take())
        };
        let saved = run(&mut Plan::new(old().config(), new().config()).unwrap(), &live).unwrap().unwrap();

        let (copy, mut plan) = (live.restored_copy(), Plan::from_bytes(&saved).unwrap());
        assert_eq!(cluster_id(&copy), cluster_id(&live));
        assert_says(run(&mut plan, &copy).unwrap_err(), "another store");
        run(&mut plan, &live).unwrap();
    }
}

fn cluster_id(etcd: &Etcd) -> serde_json::Value {
    let mut reply: serde_json::Value = etcd.ctl(&["get", "/", "--write-out=json"], b"").parse().unwrap();
    reply["header"]["cluster_id"].take()
}
