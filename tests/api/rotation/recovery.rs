//! A run that finds the cluster otherwise than it left it.

use std::fs;
use std::time::{Duration, Instant};

use insta::assert_snapshot;
use k8s_enc::rotation::Cancel;

use super::rig::Rig;
use super::*;
use crate::support::configs::config;
use crate::support::{assert_says, kind, message_of};

/// A rotation that has stopped at its snapshot.
fn at_snapshot() -> Rig {
    let rig = Rig::new();
    rig.write("first", old().config().file());
    assert_eq!(kind(rig.rotate(rig.operator("false"))), ErrorKind::Incomplete);
    assert_eq!(rig.saved().stage(), Stage::Snapshot);
    rig
}

#[test]
fn a_config_on_disk_opens_the_store_when_the_live_file_is_lost_and_each_failure_names_it() {
    let rig = Rig::new();
    let mut operator = rig.operator("echo '# Not ours.' >>live; false");
    let mut plan = operator.plan_new_key("key2").unwrap();
    let archive = operator.archive_path(&plan).unwrap();
    for verdict in [Verdict::Incomplete, Verdict::Outdated] {
        let ending = rig.run(&mut plan, &mut operator);
        assert_eq!(rig.intact_under(&archive), 5);
        assert_eq!(Verdict::of(&ending), verdict);
        assert_says(ending.unwrap_err(), archive.to_str().unwrap());
    }
    fs::copy(&archive, rig.path("live")).unwrap();
    drop(operator);
    rig.rotate(rig.operator("true")).unwrap();
    rig.assert_done();
}

#[test]
fn each_of_the_plans_files_is_recovered_from_in_the_live_file_and_on_a_server() {
    for places in [&["live"][..], &["loaded"], &["live", "loaded"]] {
        for file in 0..3 {
            let rig = at_snapshot();
            let (first, target) = (old().config().clone(), rig.saved().target().clone());
            let added = Plan::new(&first, &target).unwrap().config().clone();
            places.iter().for_each(|place| rig.write(place, [&first, &added, &target][file].file()));
            put(&rig.store, &old(), &etcd_key(0));
            rig.rotate(rig.operator("true").timeout(Duration::from_secs(5))).unwrap();
            rig.assert_done();
        }
    }
}

#[test]
fn a_server_that_is_put_back_again_and_again_is_named_and_keeps_the_old_key() {
    let rig = at_snapshot();
    let error = rig
        .rotate(rig.operator("cp first loaded; echo >>count").timeout(Duration::from_secs(5)))
        .unwrap_err();
    assert_snapshot!(message_of(&error, ErrorKind::Incomplete));
    assert_eq!((rig.saved().stage(), rig.read("count").len()), (Stage::Rewrite, 4));
    assert_eq!(error.verdict(), Verdict::Outdated);
    assert_eq!(rig.intact_under(&rig.path("live")), 5);
}

#[test]
fn a_last_file_that_is_put_back_four_times_leaves_every_key_in_place() {
    let rig = at_snapshot();
    let promoted = rig.saved().archive().clone();
    rig.write("promoted", promoted.file());
    let put_back = "echo >>count; if [ $(wc -l <count) -le 4 ]; then cp promoted live; fi; cp live loaded";
    let error = rig.rotate(rig.operator("true").roll_out_command(rig.command(put_back))).unwrap_err();
    assert_eq!(error.verdict(), Verdict::Outdated);
    assert!(rig.read("live") == promoted.file() && rig.read("loaded") == promoted.file());
    rig.rotate(rig.operator("true")).unwrap();
    rig.assert_done();
}

#[test]
fn a_copy_that_was_put_back_before_its_server_loaded_the_new_one_is_delivered_again() {
    let rig = Rig::new();
    let second_time = rig.command("if [ -e tried ]; then cp live loaded; fi; touch tried");
    rig.rotate(rig.operator("true").roll_out_command(second_time).timeout(Duration::from_secs(4))).unwrap();
    rig.assert_done();
}

/// A server that runs a closure when it has been given a file.
struct Watched<F>(Server, F);

impl<F: FnMut(&Config) + Send> Operator for Watched<F> {
    async fn save(&mut self, plan: &Plan) -> Result<()> {
        self.0.save(plan).await
    }

    async fn roll_out(&mut self, config: &Config) -> Result<()> {
        self.1(config);
        self.0.roll_out(config).await
    }

    async fn look(&mut self) -> Result<ClusterState> {
        self.0.look().await
    }

    async fn snapshot(&mut self) -> Result<()> {
        Ok(())
    }
}

#[test]
fn a_write_that_lands_as_the_old_key_goes_brings_the_key_back() {
    for (late_writes, is_done) in [(1, true), (3, true), (usize::MAX, false)] {
        let (store, mut left) = (filled(&old(), 5), late_writes);
        let mut server = Watched(Server::new(old().config()), |config: &Config| {
            if config.hash() == new().config().hash() && left > 0 {
                put(&store, &old(), &etcd_key(0));
                left -= 1;
            }
        });
        let mut plan = Plan::new(old().config(), new().config()).unwrap();
        let ending = block_on(plan.run(&Scan::new(&store), &Loader::new(), no_drain(), &mut server));
        assert_eq!((ending.is_ok(), plan.stage() == Stage::Done), (is_done, is_done));
        assert_eq!(intact(&store, &server.0.registry()), 5);
    }
}

#[test]
fn nothing_is_rolled_out_once_the_run_is_cancelled() {
    /// Cancels the run during the call with this number.
    struct Interrupted(Server, Fuse, Cancel);

    impl Interrupted {
        fn call(&self) {
            _ = self.1.call().map_err(|_| self.2.cancel());
        }
    }

    impl Operator for Interrupted {
        async fn save(&mut self, _: &Plan) -> Result<()> {
            self.call();
            Ok(())
        }

        async fn roll_out(&mut self, config: &Config) -> Result<()> {
            assert!(!self.2.is_cancelled());
            self.0.roll_out(config).await
        }

        async fn look(&mut self) -> Result<ClusterState> {
            self.call();
            self.0.look().await
        }

        async fn snapshot(&mut self) -> Result<()> {
            assert!(!self.2.is_cancelled());
            Ok(())
        }
    }

    for at in 0.. {
        let (store, cancel) = (filled(&old(), 2), Cancel::new());
        let mut server = Interrupted(Server::new(old().config()), Fuse::new(at), cancel.clone());
        let (scan, mut plan) =
            (Scan::new(&store).cancel_on(cancel), Plan::new(old().config(), new().config()).unwrap());
        if block_on(plan.run(&scan, &Loader::new(), no_drain(), &mut server)).is_ok() {
            return assert!(at > 15);
        }
    }
}

#[test]
fn a_kms_that_wraps_and_does_not_unwrap_is_never_given_to_a_server() {
    use k8s_enc::kms::Version;
    use k8s_enc::testing::{FakeKms, Fault};

    use crate::support::configs::{kms, loader};

    for faulty_from in [0, 1] {
        let (store, fake) = (filled(&old(), 2), FakeKms::new());
        let mut server =
            Watched(Server::new(old().config()), |_: &Config| fake.set_fault(Some(Fault::DecryptDenied)));
        fake.set_fault((faulty_from == 0).then_some(Fault::DecryptDenied));
        let mut plan = Plan::new(old().config(), &config("*.*", [kms(Version::V2, "k")])).unwrap();
        let ending = block_on(plan.run(&Scan::new(&store), &loader(&fake), no_drain(), &mut server));
        assert_eq!(
            (server.0.rolled_out, ending.map_err(|error| error.kind())),
            (faulty_from, Err(ErrorKind::Rejected))
        );
    }
}

#[test]
fn a_rehearsal_that_is_cancelled_at_any_page_or_has_no_server_does_not_pass() {
    let (store, plan) = (filled(&old(), 5), Plan::new(old().config(), new().config()).unwrap());
    for pages in 0.. {
        let (cancel, fuse) = (Cancel::new(), Fuse::new(pages));
        let store = hooked(&store, |_| {
            _ = fuse.call().map_err(|_| cancel.cancel());
            Ok(())
        });
        let (scan, mut server) =
            (Scan::new(&store).page_size(2).cancel_on(cancel.clone()), Server::new(old().config()));
        match block_on(plan.rehearse(&scan, &Loader::new(), RewriteOptions::new(), &mut server)) {
            Ok(summary) => assert_eq!(summary.stale, 5),
            Err(error) => assert!(fuse.has_blown() && error.kind() == ErrorKind::Incomplete, "{error}"),
        }
        if !fuse.has_blown() {
            break;
        }
    }

    struct Nobody;

    impl Operator for Nobody {
        async fn save(&mut self, _: &Plan) -> Result<()> {
            unreachable!()
        }

        async fn roll_out(&mut self, _: &Config) -> Result<()> {
            unreachable!()
        }

        async fn look(&mut self) -> Result<ClusterState> {
            Ok(ClusterState::new(Vec::new()))
        }

        async fn snapshot(&mut self) -> Result<()> {
            unreachable!()
        }
    }

    let (scan, loader) = (Scan::new(&store), Loader::new());
    let rehearsal = block_on(plan.rehearse(&scan, &loader, RewriteOptions::new(), &mut Nobody));
    assert_eq!(kind(rehearsal), ErrorKind::Incomplete);
}

#[test]
fn a_forced_plan_counts_every_value_and_writes_none_before_the_drain_is_over() {
    let (store, drain, start) = (filled(&old(), 5), Duration::from_millis(500), Instant::now());
    let store = hooked(&store, |call| {
        assert!(matches!(call, Call::Range(_)) || start.elapsed() >= drain);
        Ok(())
    });
    let (scan, options) = (Scan::new(&store), RewriteOptions::new().force(true).drain(drain));
    let (mut plan, mut server) =
        (Plan::new(old().config(), old().config()).unwrap(), Server::new(old().config()));
    let rehearsal = block_on(plan.rehearse(&scan, &Loader::new(), options.clone(), &mut server));
    block_on(plan.run(&scan, &Loader::new(), options, &mut server)).unwrap();
    assert_eq!(rehearsal.unwrap().stale, 5);
}
