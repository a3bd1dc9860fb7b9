use insta::assert_snapshot;
use k8s_enc::ErrorKind::{Incomplete, InvalidInput};
use k8s_enc::config::ProviderConfig::Identity;
use k8s_enc::config::Rule;
use k8s_enc::config::{HazardKind, compare};
use k8s_enc::kms::Version;
use k8s_enc::rotation::{Cancel, Scope};
use k8s_enc::testing::FakeKms;

use super::*;
use crate::support::configs::{config, kms, loader, secretbox};
use crate::support::{kind, message_of, wording};

/// Two API servers, which take a file one at a time and write a value after each change.
struct Cluster<'a> {
    store: &'a MemoryStore,
    fuse: &'a Fuse,
    loader: Loader,
    servers: [Registry; 2],
    saved: Option<Vec<u8>>,
    snapshots: Vec<Vec<Record>>,
}

impl<'a> Cluster<'a> {
    fn new(store: &'a MemoryStore, fuse: &'a Fuse, config: &Config) -> Self {
        let loader = loader(&FakeKms::new());
        let servers = [0, 1].map(|_| loader.build(config.clone()).unwrap());
        (0..5).for_each(|i| put(store, &servers[0], &etcd_key(i)));
        Self { store, fuse, loader, servers, saved: None, snapshots: Vec::new() }
    }

    fn run(&mut self, plan: &mut Plan) -> Result<()> {
        let (fuse, loader) = (self.fuse, self.loader.clone());
        block_on(plan.run(
            &Scan::new(&hooked(self.store, |_| fuse.call())).page_size(2),
            &loader,
            no_drain(),
            self,
        ))
    }
}

impl Operator for Cluster<'_> {
    async fn save(&mut self, plan: &Plan) -> Result<()> {
        self.fuse.call()?;
        self.saved = Some(plan.to_bytes().into_vec());
        self.fuse.call()
    }

    async fn roll_out(&mut self, config: &Config) -> Result<()> {
        assert_eq!(
            Plan::from_bytes(self.saved.as_ref().unwrap())?.config().hash(),
            config.hash(),
            "not saved first"
        );
        for i in 0..2 {
            self.fuse.call()?;
            self.servers[i] = self.loader.build(config.clone())?;
            (0..2).for_each(|i| put(self.store, &self.servers[i], &etcd_key(i)));
            assert_eq!(self.servers.each_ref().map(|server| intact(self.store, server)), [5, 5]);
        }
        self.fuse.call()
    }

    async fn look(&mut self) -> Result<ClusterState> {
        self.fuse.call()?;
        ClusterState::of_hashes(self.servers.iter().map(|server| server.config().hash()))
    }

    async fn snapshot(&mut self) -> Result<()> {
        self.fuse.call().map(|()| self.snapshots.push(self.store.records()))
    }
}

#[test]
fn k3s_13763_a_crash_at_any_point_resumes_from_what_was_saved() {
    let current = old().config().clone();
    for at in 0.. {
        let (store, fuse) = (MemoryStore::new(), Fuse::new(at));
        let mut cluster = Cluster::new(&store, &fuse, &current);
        let mut plan = Plan::new_key(&current, "new").unwrap();
        if cluster.run(&mut plan).is_ok() {
            return assert!(at > 40 && cluster.snapshots.len() == 1);
        }
        let mut plan = cluster
            .saved
            .as_deref()
            .map_or_else(|| Plan::new_key(&current, "new"), Plan::from_bytes)
            .unwrap();
        cluster.run(&mut plan).unwrap();
        assert_eq!(
            (plan.stage(), intact(&store, &cluster.servers[1]), intact(&store, &old())),
            (Stage::Done, 5, 0)
        );
        // Twice only if the crash came between the snapshot and its being saved.
        assert!(matches!(cluster.snapshots.len(), 1 | 2));
        assert!(
            cluster
                .snapshots
                .concat()
                .iter()
                .all(|record| record.value.starts_with(b"k8s:enc:aescbc:v1:new:"))
        );
    }
}

#[test]
fn k3s_13598_servers_agree_throughout_any_change_on_and_off_included() {
    let local = [
        config("secrets", [Identity]),
        config("pods", [gcm("unrelated", 4)]),
        config("secrets", [cbc("a", 1), Identity]),
        config("secrets", [cbc("renamed", 1)]),
        config("*.", [secretbox("a", 2)]),
    ];
    let wide = [
        config("secrets", [Identity]),
        config("*.*", [cbc("a", 1)]),
        config("*.*", [kms(Version::V1, "k1")]),
        config("*.*", [kms(Version::V2, "k2")]),
    ];
    fn pairs(configs: &[Config]) -> impl Iterator<Item = (&Config, &Config)> {
        configs.iter().flat_map(move |current| configs.iter().map(move |target| (current, target)))
    }
    // A KMS provider cannot be written into both a name's rule and a wildcard's.
    assert_snapshot!(message_of(Plan::new(&local[2], &wide[3]).unwrap_err(), ErrorKind::InvalidConfig));
    for (current, target) in pairs(&local).chain(pairs(&wide)).chain([(&local[2], &wide[1])]) {
        let (store, fuse) = (MemoryStore::new(), Fuse::new(usize::MAX));
        let mut cluster = Cluster::new(&store, &fuse, current);
        let encrypted = |config: &Config| {
            let registry = loader(&FakeKms::new()).build(config.clone()).unwrap();
            ["secrets", "pods"].map(|name| registry.find_chain(name).map(|chain| !chain.is_identity()))
        };
        if encrypted(current).into_iter().zip(encrypted(target)).any(|change| change == (Some(true), None)) {
            assert_eq!(kind(Plan::new(current, target)), InvalidInput);
            continue;
        }
        let mut plan =
            Plan::new(current, target).unwrap_or_else(|error| panic!("{error}\n{current:?}\n{target:?}"));
        let mut at_the_promotion = compare(plan.config(), plan.archive()).unwrap();
        at_the_promotion.retain(|hazard| hazard.kind() != HazardKind::EncryptionOff);
        assert_eq!((compare(current, plan.config()).unwrap(), at_the_promotion), (vec![], vec![]));
        cluster.run(&mut plan).unwrap();
        assert!(cluster.servers.iter().all(|server| server.config().file() == target.file()));
    }
}

#[test]
fn a_narrowed_scan_cannot_run_a_plan() {
    let (store, mut server) = (filled(&old(), 2), Server::new(old().config()));
    let (narrowed, mut plan) = (
        Scan::new(&store).scope(Scope::whole().resources(["secrets"])),
        Plan::new(old().config(), new().config()).unwrap(),
    );
    let ending = block_on(plan.run(&narrowed, &Loader::new(), no_drain(), &mut server));
    assert_eq!((kind(ending), server.rolled_out), (InvalidInput, 0));
}

#[test]
fn a_hash_is_64_hex_digits_with_or_without_its_prefix() {
    let hash = old().config().hash().to_owned();
    for (reported, is_valid) in
        [(&hash["sha256:".len()..], true), (&hash[1..], false), (&"z".repeat(64), false)]
    {
        let mut server = Server { reports: Some(reported.into()), ..Server::new(old().config()) };
        let ending = server.run(&mut Plan::new(old().config(), new().config()).unwrap(), &filled(&old(), 1));
        assert_eq!(Verdict::of(&ending), if is_valid { Verdict::Ok } else { Verdict::Invalid });
    }
}

#[test]
fn a_value_written_with_an_old_key_after_the_rewrite_sends_the_plan_back() {
    // Under the first target the value does not open. Under the second it does, but is stale.
    for target in [new(), both()] {
        let (store, fuse) = (MemoryStore::new(), Fuse::new(usize::MAX));
        let mut cluster = Cluster::new(&store, &fuse, old().config());
        let mut plan = Plan::new(old().config(), target.config()).unwrap();
        let straggler = Scan::new(&store)
            .on_progress(|progress| _ = progress.checkpoint.inspect(|_| put(&store, &old(), &etcd_key(4))));
        assert_eq!(
            kind(block_on(plan.run(&straggler, &Loader::new(), no_drain(), &mut cluster))),
            Incomplete
        );
        assert_eq!(
            (Plan::from_bytes(cluster.saved.as_ref().unwrap()).unwrap().stage(), cluster.snapshots.len()),
            (Stage::Rewrite, 0)
        );
        cluster.run(&mut plan).unwrap();
        assert_eq!(intact(&store, &new()), 5);
    }
}

/// Runs a closure as a stage is saved or hashes are asked for, before the cluster sees the call.
struct Meddled<'c, 'a, F>(&'c mut Cluster<'a>, F);

impl<F: FnMut(&str, &mut Cluster<'_>) + Send> Operator for Meddled<'_, '_, F> {
    async fn save(&mut self, plan: &Plan) -> Result<()> {
        self.1(&plan.stage().to_string(), self.0);
        self.0.save(plan).await
    }

    async fn roll_out(&mut self, config: &Config) -> Result<()> {
        self.0.roll_out(config).await
    }

    async fn look(&mut self) -> Result<ClusterState> {
        self.1("hashes", self.0);
        self.0.look().await
    }

    async fn snapshot(&mut self) -> Result<()> {
        self.0.snapshot().await
    }
}

/// Runs a plan from `old` to `new` that must fail, and gives its error and its stage.
fn stopped_by(mut meddle: impl FnMut(&str, &mut Cluster<'_>, &Cancel) + Send) -> (String, Stage) {
    let (store, fuse, cancel) = (MemoryStore::new(), Fuse::new(usize::MAX), Cancel::new());
    let (mut cluster, mut plan) =
        (Cluster::new(&store, &fuse, old().config()), Plan::new(old().config(), new().config()).unwrap());
    let scan = Scan::new(&store).cancel_on(cancel.clone());
    let mut operator =
        Meddled(&mut cluster, |call: &str, cluster: &mut Cluster<'_>| meddle(call, cluster, &cancel));
    let error = block_on(plan.run(&scan, &Loader::new(), no_drain(), &mut operator)).unwrap_err();
    assert!(cluster.servers.iter().all(|server| server.config().hash() != new().config().hash()));
    (error.to_string(), plan.stage())
}

#[test]
fn the_rewrite_waits_for_a_server_that_came_back_with_an_older_file() {
    let mut is_rewriting = false;
    let (error, stage) = stopped_by(|call, cluster, cancel| match call {
        "rewrite" => (cluster.servers[0], is_rewriting) = (old(), true),
        "hashes" if is_rewriting => cancel.cancel(),
        _ => {}
    });
    assert_snapshot!(wording(error));
    assert_eq!(stage, Stage::Rewrite);
}

#[test]
fn a_server_that_changes_its_file_during_the_scan_voids_the_proof() {
    let (mut is_verifying, mut asked) = (false, 0);
    let (_, stage) = stopped_by(|call, cluster, cancel| {
        is_verifying |= call == "verify";
        asked += usize::from(is_verifying && call == "hashes");
        match asked {
            2 => cluster.servers[0] = old(),
            3 => cancel.cancel(),
            _ => {}
        }
    });
    assert_eq!(stage, Stage::Add);
}

#[test]
fn a_kms_with_a_new_endpoint_under_its_old_name_is_flagged_and_never_planned() {
    let moved = k8s_enc::config::KmsConfig::new(Version::V2, "k", "unix:///elsewhere");
    let before = config("*.*", [kms(Version::V2, "k")]);
    let after = config("*.*", [k8s_enc::config::ProviderConfig::Kms(moved)]);
    assert_eq!(hazards(&before, &after)[0].0, HazardKind::MovedKms);
    assert_snapshot!(message_of(Plan::new(&before, &after).unwrap_err(), ErrorKind::InvalidInput));
}

#[test]
fn an_old_write_or_a_cancellation_during_the_snapshot_keeps_the_key() {
    let (error, stage) = stopped_by(|call, cluster, _| {
        _ = (call == "retire").then(|| put(cluster.store, &old(), &etcd_key(0)))
    });
    assert!(error.contains("1 value failed") && stage == Stage::Rewrite, "{error}");
    let stopped = stopped_by(|call, _, cancel| _ = (call == "retire").then(|| cancel.cancel()));
    assert_eq!(stopped, ("the job was cancelled".into(), Stage::Retire));
}

#[test]
fn a_plan_resumed_at_its_last_stage_looks_at_the_store_again() {
    let (store, mut server) = (filled(&old(), 5), Server::new(old().config()));
    server.run(&mut Plan::new(old().config(), new().config()).unwrap(), &store).unwrap();
    put(&store, &old(), &etcd_key(4));
    server.run(&mut Plan::from_bytes(&server.saved[&Stage::Remove]).unwrap(), &store).unwrap();
    assert_eq!((server.rolled_out, intact(&store, &new())), (5, 5));
}

#[test]
fn nothing_is_rolled_out_for_an_outdated_current_config_or_a_dry_run() {
    let (store, fuse, live) = (MemoryStore::new(), Fuse::new(usize::MAX), config("*.*", [gcm("live", 5)]));
    let (mut cluster, mut plan) =
        (Cluster::new(&store, &fuse, &live), Plan::new(old().config(), new().config()).unwrap());
    assert_snapshot!(message_of(cluster.run(&mut plan).unwrap_err(), ErrorKind::Incomplete));
    let (mut plan, dry_run) =
        (Plan::new(&live, new().config()).unwrap(), RewriteOptions::new().dry_run(true));
    assert_eq!(
        kind(block_on(plan.run(&Scan::new(&store), &Loader::new(), dry_run, &mut cluster))),
        InvalidInput
    );
    assert!(cluster.servers.iter().all(|server| server.config().hash() == live.hash()));
}

#[test]
fn chains_that_multiply_past_the_limit_are_not_compared() {
    let (names, keys) = ((0..600).map(|i| format!("r{i}")), (0..600).map(|i| gcm(&i.to_string(), 1)));
    let repeats = names.clone().map(|name| Rule::new([name], [Identity]));
    let config = Config::new([Rule::new(names, keys)].into_iter().chain(repeats)).unwrap();
    assert_snapshot!(message_of(compare(&config, &config).unwrap_err(), ErrorKind::InvalidInput));
}

fn hazards(before: &Config, after: &Config) -> Vec<(HazardKind, String)> {
    compare(before, after).unwrap().iter().map(|hazard| (hazard.kind(), hazard.to_string())).collect()
}

#[test]
fn talos_13885_a_renamed_key_is_flagged_and_errors_name_the_missing_one() {
    let renamed = registry("*.*", [cbc("key1", 1)]);
    assert_eq!(
        hazards(old().config(), renamed.config()),
        [
            (HazardKind::RenamedKey, r#"*.*: aescbc key "old" is renamed to aescbc key "key1""#.into()),
            (
                HazardKind::UnreadableWriteKey,
                r#"*.*: aescbc key "key1" writes, and the previous config cannot read it"#.into()
            ),
        ]
    );
    assert_snapshot!(message_of(
        prove(&Scan::new(&filled(&old(), 1)), &renamed).unwrap_err(),
        ErrorKind::Incomplete
    ));
}

#[test]
fn kubespray_4196_a_new_secret_under_an_old_name_is_flagged_and_never_planned() {
    let mut messages = Vec::new();
    for replaced in [config("*.*", [cbc("old", 9)]), config("*.*", [cbc("old", 1), cbc("old", 9)])] {
        assert_eq!(hazards(old().config(), &replaced)[0].0, HazardKind::ReplacedSecret);
        messages.push(message_of(Plan::new(old().config(), &replaced).unwrap_err(), ErrorKind::InvalidInput));
    }
    assert_eq!(kind(Plan::new_key(old().config(), "old")), InvalidInput);
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_removed_key_is_flagged_also_where_a_new_rule_hides_it() {
    assert_eq!(
        hazards(both().config(), new().config()),
        [(HazardKind::RemovedKey, r#"*.*: aescbc key "old" is removed"#.into())]
    );
    let hidden =
        Config::new([Rule::new(["secrets"], [gcm("new", 2)]), both().config().rules()[0].clone()]).unwrap();
    assert_eq!(
        hazards(both().config(), &hidden),
        [(HazardKind::RemovedKey, r#"secrets: aescbc key "old" is removed"#.into())]
    );
    assert_eq!(hazards(&config("pods", [Identity]), &config("secrets", [Identity, gcm("new", 2)])), []);
}

#[test]
fn one_kms_can_take_over_from_several_rules() {
    let current =
        Config::new([Rule::new(["secrets"], [cbc("a", 1)]), Rule::new(["configmaps"], [gcm("b", 2)])])
            .unwrap();
    let target = Config::new([Rule::new(["secrets", "configmaps"], [kms(Version::V2, "k")])]).unwrap();
    let plan = Plan::new(&current, &target).unwrap();
    assert_eq!(
        (compare(&current, plan.config()).unwrap(), compare(&target, plan.archive()).unwrap()),
        (vec![], vec![])
    );
}

#[test]
fn damaged_state_is_refused_without_being_quoted() {
    let mut messages = Vec::new();
    let state =
        String::from_utf8(Plan::new(old().config(), new().config()).unwrap().to_bytes().into_vec()).unwrap();
    let refusal = |text: &str| Plan::from_bytes(text.as_bytes()).unwrap_err().to_string();
    assert_eq!(
        refusal(&state.replace("\"format\": 1", "\"format\": 2")),
        "the rotation state has format 2, and this release reads 1"
    );
    assert_eq!(
        refusal(&state.replacen("YXBp", "YXBq", 1)),
        "the rotation state is damaged in its field \"added\""
    );
    assert_eq!(
        refusal(&state.replace("\"format\": 1", "\"format\": \"KEY\"")),
        "the rotation state is damaged at line 2, column 17"
    );
    messages.push(wording(refusal(&state[..100])));
    messages.push(wording(refusal(&" ".repeat((32 << 20) + 1))));
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_rewrite_saves_each_page_and_stops_when_the_servers_move_on() {
    let (store, fuse) = (MemoryStore::new(), Fuse::new(usize::MAX));
    let (mut cluster, mut plan) =
        (Cluster::new(&store, &fuse, old().config()), Plan::new(old().config(), new().config()).unwrap());
    let mut saves = 0;
    let mut operator = Meddled(&mut cluster, |call: &str, cluster: &mut Cluster<'_>| {
        saves += usize::from(call == "rewrite");
        if saves == 2 {
            cluster.servers[0] = registry("*.*", [gcm("third", 3)]);
        }
    });
    let result =
        block_on(plan.run(&Scan::new(&store).page_size(2), &Loader::new(), no_drain(), &mut operator));
    assert_snapshot!(message_of(result.unwrap_err(), ErrorKind::Incomplete));
    assert!(state_of(&Plan::from_bytes(cluster.saved.as_ref().unwrap()).unwrap())["checkpoint"].is_object());
    // The servers wrote two values, and the first page had one more.
    assert_eq!(intact(&store, &new()), 3);
}
