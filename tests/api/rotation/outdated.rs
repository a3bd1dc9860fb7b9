//! Saved plans that the cluster has left behind.

use super::*;
use crate::support::configs::config;
use crate::support::{message_of, path};
use insta::assert_snapshot;

const ROLL_OUTS: [Stage; 3] = [Stage::Add, Stage::Promote, Stage::Remove];
const SCANS: [Stage; 4] = [Stage::Rewrite, Stage::Verify, Stage::Snapshot, Stage::Retire];

/// A cluster that has been rotated from `old` to `new`, and the state that was saved at each stage.
fn rotated() -> (MemoryStore, Server, HashMap<Stage, Vec<u8>>) {
    let (store, mut server) = (filled(&old(), 10), Server::new(old().config()));
    server.run(&mut Plan::new(old().config(), new().config()).unwrap(), &store).unwrap();
    let saved = std::mem::take(&mut server.saved);
    (store, server, saved)
}

/// The state as it is, and with only the fields that the first release wrote.
fn both_shapes(state: &[u8]) -> [Plan; 2] {
    let mut first: serde_json::Map<_, _> = serde_json::from_slice(state).unwrap();
    let fields = ["format", "stage", "added", "promoted", "target", "checkpoint", "rewritten_at"];
    first.retain(|name, _| fields.contains(&name.as_str()));
    [state, &serde_json::to_vec(&first).unwrap()].map(|state| Plan::from_bytes(state).unwrap())
}

#[track_caller]
fn assert_outdated(server: &mut Server, store: &MemoryStore, state: &[u8]) {
    let is_silent = server.reports.is_some();
    for mut plan in both_shapes(state) {
        let (stage, before) = (plan.stage(), (server.rolled_out, store.records()));
        for _ in 0..3 {
            let error = server.run(&mut plan, store).unwrap_err();
            let if_silent = if stage == Stage::Add { Verdict::Unreachable } else { Verdict::Unreadable };
            assert_eq!(error.verdict(), if is_silent { if_silent } else { Verdict::Outdated });
            assert_eq!(error.kind(), ErrorKind::Incomplete);
            assert!((server.rolled_out, store.records()) == before, "{stage}");
        }
    }
}

#[test]
fn after_a_later_rotation_no_stage_rolls_anything_out() {
    let (store, mut server, saved) = rotated();
    server.run(&mut Plan::new_key(new().config(), "third").unwrap(), &store).unwrap();
    for stage in ROLL_OUTS.into_iter().chain(SCANS) {
        assert_outdated(&mut server, &store, &saved[&stage]);
    }
    // A server that does not answer is no sign, so the store has to be.
    server.reports = Some(String::new());
    for stage in ROLL_OUTS {
        assert_outdated(&mut server, &store, &saved[&stage]);
    }
    assert_eq!(intact(&store, &server.registry()), 10);
}

#[test]
fn an_outdated_plan_and_a_value_that_does_not_open_are_told_apart() {
    let (store, mut server, saved) = rotated();
    server.run(&mut Plan::new_key(new().config(), "third").unwrap(), &store).unwrap();
    for stage in ROLL_OUTS.into_iter().chain(SCANS) {
        let error = server.run(&mut Plan::from_bytes(&saved[&stage]).unwrap(), &store).unwrap_err();
        assert_eq!(error.verdict(), Verdict::Outdated);
    }
    put(&store, &registry("*.*", [gcm("lost", 9)]), &etcd_key(0));
    let mut fresh = Plan::new_key(&server.loaded, "fourth").unwrap();
    let error = server.run(&mut fresh, &store).unwrap_err();
    assert!(error.verdict() == Verdict::Unreadable && !error.to_string().contains("outdated"), "{error}");
}

#[test]
fn a_foreign_file_stops_a_plan_before_any_value_needs_it() {
    let (store, mut server, saved) = rotated();
    server.loaded = config("*.*", [gcm("third", 3), gcm("new", 2)]);
    for stage in ROLL_OUTS.into_iter().chain(SCANS) {
        assert_outdated(&mut server, &store, &saved[&stage]);
    }
}

#[test]
fn a_plan_that_has_been_finished_does_not_bring_the_old_write_key_back() {
    let (store, mut server, saved) = rotated();
    for stage in [Stage::Add, Stage::Rewrite, Stage::Verify] {
        server.rolled_out = 0;
        server.run(&mut Plan::from_bytes(&saved[&stage]).unwrap(), &store).unwrap();
        assert_eq!((server.rolled_out, server.loaded.hash()), (2, new().config().hash()));
    }
}

#[test]
fn no_file_is_skipped_for_servers_that_went_back() {
    let (store, mut server, saved) = rotated();
    let added = Plan::from_bytes(&saved[&Stage::Add]).unwrap().config().clone();
    for (loaded, files_left) in [(added, 2), (old().config().clone(), 3)] {
        for stage in [Stage::Promote, Stage::Remove].into_iter().chain(SCANS) {
            (server.loaded, server.rolled_out) = (loaded.clone(), 0);
            server.run(&mut Plan::from_bytes(&saved[&stage]).unwrap(), &store).unwrap();
            assert_eq!((server.rolled_out, intact(&store, &server.registry())), (files_left, 10));
        }
    }
}

#[test]
fn a_state_that_is_not_outdated_resumes_in_either_shape() {
    let (store, mut server, saved) = rotated();
    for stage in ROLL_OUTS.into_iter().chain(SCANS) {
        for mut plan in both_shapes(&saved[&stage]) {
            server.loaded = if stage == Stage::Add { old().config().clone() } else { plan.archive().clone() };
            server.run(&mut plan, &store).unwrap();
            assert_eq!((server.loaded.hash(), intact(&store, &new())), (new().config().hash(), 10));
        }
    }
}

#[test]
fn a_first_release_state_at_the_first_stage_cannot_know_a_file_written_by_hand() {
    let by_hand = Config::parse([b"# Ours.\n", old().config().file()].concat()).unwrap();
    let (store, mut server) = (filled(&old(), 3), Server::new(&by_hand));
    let [mut plan, mut first] = both_shapes(&Plan::new(&by_hand, new().config()).unwrap().to_bytes());
    assert_snapshot!(message_of(server.run(&mut first, &store).unwrap_err(), ErrorKind::Incomplete));
    server.run(&mut plan, &store).unwrap();
}

#[test]
fn the_message_names_the_file_that_does_not_open_the_store() {
    let (store, mut server, saved) = rotated();
    put(&store, &registry("*.*", [gcm("lost", 9)]), &etcd_key(0));
    let error = server.run(&mut Plan::from_bytes(&saved[&Stage::Promote]).unwrap(), &store).unwrap_err();
    assert_snapshot!(message_of(error, ErrorKind::Incomplete));
}

#[test]
fn a_stored_plan_misses_its_second_server() {
    let mut plan =
        Plan::from_bytes(&std::fs::read(path("tests/fixtures/plan-1-servers.json")).unwrap()).unwrap();
    let store = filled(&Registry::new(plan.added().clone()).unwrap(), 3);
    let refusal = Server::new(plan.config()).run(&mut plan, &store).unwrap_err();
    assert_eq!(refusal.risk(), Some(k8s_enc::rotation::Risk::UnnamedServers));
}

#[test]
fn each_stored_plan_finishes() {
    for name in ["plan-1.json", "plan-1-bound.json", "plan-1-current.json"] {
        let mut plan = Plan::from_bytes(&std::fs::read(path("tests/fixtures").join(name)).unwrap()).unwrap();
        let (store, mut server) =
            (filled(&Registry::new(plan.added().clone()).unwrap(), 3), Server::new(plan.config()));
        if name == "plan-1-bound.json" {
            assert_eq!(Verdict::of(&server.run(&mut plan, &store)), Verdict::Incomplete);
            plan.forget_store();
        }
        server.run(&mut plan, &store).unwrap();
        assert_eq!((server.loaded.hash(), intact(&store, &server.registry())), (plan.target().hash(), 3));
    }
}
