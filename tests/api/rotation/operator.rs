//! The ready operator, with a file in place of each API server.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use insta::assert_snapshot;
use k8s_enc::rotation::{FileOperator, Risk, Servers};

use super::rig::Rig;
use super::*;
use crate::support::message_of;

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn a_rotation_keeps_its_keys_private_and_the_configs_permissions_and_link() {
    let (rig, said) = (Rig::new(), Arc::new(Mutex::new(Vec::new())));
    fs::rename(rig.path("live"), rig.path("real")).unwrap();
    symlink("real", rig.path("live")).unwrap();
    fs::set_permissions(rig.path("real"), fs::Permissions::from_mode(0o640)).unwrap();
    fs::write(rig.path("state.draft"), "left by a crash").unwrap();
    let lines = said.clone();
    let mut operator = rig
        .operator("echo >>snapshots")
        .on_status(move |status| lines.lock().unwrap().push(status.to_owned()));
    let mut plan = operator.plan_new_key("key2").unwrap();
    rig.run(&mut plan, &mut operator).unwrap();

    let archive = operator.archive_path(&plan).unwrap();
    assert_eq!(
        [&rig.path("state"), &archive, &rig.path("real")].map(|path| mode(path)),
        [0o600, 0o600, 0o640]
    );
    assert!(rig.path("live").is_symlink() && fs::read(rig.path("snapshots")).unwrap() == b"\n");
    assert_eq!((rig.intact_under(&rig.path("live")), intact(&rig.store, &old())), (5, 0));
    assert_eq!(intact(&filled(&old(), 1), &Registry::load(archive).unwrap()), 1);
    let stages: Vec<_> =
        said.lock().unwrap().iter().map(|line| line.split(':').next().unwrap().to_owned()).collect();
    assert_eq!(stages[0], "checking the servers and the store");
    assert_eq!(stages[1..], ["add", "promote", "rewrite", "verify", "snapshot", "retire", "remove"]);
}

#[test]
fn the_state_serves_one_operator_and_one_rotation_at_a_time() {
    let mut messages = Vec::new();
    let rig = Rig::new();
    let mut operator = rig.operator("exit 3");
    messages.push(message_of(rig.stuck_operator("true").unwrap_err(), ErrorKind::InvalidInput));
    let mut plan = operator.plan_new_key("key2").unwrap();
    messages.push(message_of(rig.run(&mut plan, &mut operator).unwrap_err(), ErrorKind::Incomplete));
    drop(operator);

    let mut operator = rig.operator("true");
    messages.push(message_of(operator.plan_new_key("key3").unwrap_err(), ErrorKind::InvalidInput));
    messages.push(message_of(operator.plan_target(new().config()).unwrap_err(), ErrorKind::InvalidInput));
    let mut resumed = operator.plan_new_key("key2").unwrap();
    assert_eq!((resumed.stage(), resumed.target().hash()), (Stage::Snapshot, plan.target().hash()));
    rig.run(&mut resumed, &mut operator).unwrap();

    // The same question, about the same file, only has the store checked, and leaves the state that names the archive.
    let (mut again, state) = (operator.plan_new_key("key2").unwrap(), rig.read("state"));
    rig.run(&mut again, &mut operator).unwrap();
    assert!(rig.read("state") == state && operator.archive_path(&again) == operator.archive_path(&plan));
    assert_eq!(operator.plan_new_key("key3").unwrap().stage(), Stage::Add);
    fs::write(rig.path("live"), old().config().file()).unwrap();
    assert_eq!(operator.plan_new_key("key2").unwrap().stage(), Stage::Add);
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_run_that_is_resumed_with_fewer_servers_is_refused() {
    let rig = Rig::new();
    rig.write("other", old().config().file());
    let servers = Servers::new(["sha256sum loaded", "sha256sum other"].map(|sum| rig.command(sum))).unwrap();
    let with_both = FileOperator::new(rig.path("live"), rig.path("state"), servers, "true").unwrap();
    rig.rotate(with_both.roll_out_command(rig.command("cp live loaded")).timeout(Duration::from_secs(2)))
        .unwrap_err();

    let refusal = rig.rotate(rig.operator("true")).unwrap_err();
    assert_eq!((refusal.risk(), rig.intact_under(&rig.path("other"))), (Some(Risk::UnnamedServers), 5));
    let (mut operator, scan) = (rig.operator("true"), Scan::new(&rig.store).allow([Risk::UnnamedServers]));
    let mut plan = operator.plan_new_key("key2").unwrap();
    block_on(plan.run(&scan, &Loader::new(), RewriteOptions::new(), &mut operator)).unwrap();
    rig.assert_done();
}

#[test]
fn a_file_that_no_server_has_is_not_taken_for_the_live_one() {
    let rig = Rig::new();
    rig.write("live", new().config().file());
    for (target, words) in [(old(), "swapped"), (both(), "is not the file that the servers read")] {
        let mut operator = rig.operator("true");
        let mut plan = operator.plan_target(target.config()).unwrap();
        let refusal = message_of(rig.run(&mut plan, &mut operator).unwrap_err(), ErrorKind::Incomplete);
        assert!(refusal.contains(words) && rig.read("live") == new().config().file(), "{refusal}");
    }
}

#[test]
fn a_retired_key_comes_back_only_once_its_archive_has_been_moved() {
    let rig = Rig::new();
    let mut operator = rig.operator("true");
    let mut plan = operator.plan_new_key("key2").unwrap();
    rig.run(&mut plan, &mut operator).unwrap();

    let refusal = message_of(operator.plan_target(old().config()).unwrap_err(), ErrorKind::InvalidInput);
    assert!(refusal.contains("which an earlier rotation retired"), "{refusal}");
    // As after an older backup has been restored with its config.
    fs::write(rig.path("live"), old().config().file()).unwrap();
    operator.plan_target(plan.target()).unwrap();
    operator.plan_target(old().config()).unwrap();

    fs::write(rig.path("live"), plan.target().file()).unwrap();
    fs::rename(operator.archive_path(&plan).unwrap(), rig.path("elsewhere")).unwrap();
    operator.plan_target(old().config()).unwrap();
}

#[test]
fn a_target_that_says_what_the_live_file_says_changes_no_file() {
    let rig = Rig::new();
    let operator = rig.operator("false");
    let plan = operator.plan_target(&Config::parse(old().config().to_json()).unwrap()).unwrap();
    assert_eq!((plan.target().hash(), operator.archive_path(&plan)), (old().config().hash(), None));
}

#[test]
fn it_says_which_server_it_gave_up_on_and_why() {
    let mut messages = Vec::new();
    let rig = Rig::new();
    let commands =
        ["sha256sum live", "sha256sum loaded", "echo refused >&2; exit 7 # secret-token", "echo up 1"];
    let servers = Servers::new(commands.map(|command| rig.command(command))).unwrap();
    let mut operator = FileOperator::new(rig.path("live"), rig.path("state"), servers.clone(), "true")
        .unwrap()
        .timeout(Duration::ZERO);
    let error = rig.run(&mut operator.plan_new_key("key2").unwrap(), &mut operator).unwrap_err();
    messages.push(message_of(&error, ErrorKind::Incomplete));
    let scan = Scan::new(&rig.store).allow([Risk::SilentServers, Risk::FileSums]);
    let error = block_on(operator.plan_new_key("key2").unwrap().run(
        &scan,
        &Loader::new(),
        no_drain(),
        &mut operator,
    ))
    .unwrap_err();
    messages.push(message_of(&error, ErrorKind::Incomplete));
    assert!(!format!("{error} {operator:?} {servers:?}").contains("secret-token"));

    let check = |servers| block_on(scan.check_servers(&old(), Some(&servers)));
    messages.push(message_of(check(servers).unwrap_err(), ErrorKind::Incomplete));
    check(Servers::new([rig.command(commands[1])]).unwrap()).unwrap();
    messages.push(message_of(Servers::new([""; 0]).unwrap_err(), ErrorKind::InvalidInput));
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn it_gives_up_on_a_roll_out_command_that_hangs() {
    let rig = Rig::new();
    let mut operator = rig.stuck_operator("true").unwrap().roll_out_command("exec sleep 20");
    let error = rig.run(&mut operator.plan_new_key("key2").unwrap(), &mut operator).unwrap_err();
    assert_snapshot!(message_of(error, ErrorKind::Incomplete));
}

#[test]
fn a_file_that_someone_has_just_changed_is_not_replaced() {
    let rig = Rig::new();
    let mut operator = rig.operator("true");
    let mut plan = operator.plan_new_key("key2").unwrap();
    fs::write(rig.path("live"), both().config().file()).unwrap();
    assert_snapshot!(message_of(rig.run(&mut plan, &mut operator).unwrap_err(), ErrorKind::Incomplete));
    assert_eq!(fs::read(rig.path("live")).unwrap(), both().config().file());
}

#[test]
fn a_damaged_state_is_left_as_it_is() {
    let rig = Rig::new();
    fs::write(rig.path("state"), "{\"format\": 1, \"sta").unwrap();
    assert_snapshot!(message_of(rig.stuck_operator("true").unwrap_err(), ErrorKind::InvalidInput));
}

#[test]
fn a_first_release_state_that_has_not_yet_replaced_a_hand_written_file_finishes() {
    let rig = Rig::new();
    let by_hand = Config::parse([b"# Ours.\n", old().config().file()].concat()).unwrap();
    ["live", "loaded"].iter().for_each(|name| rig.write(name, by_hand.file()));
    let plan = Plan::new_key(&by_hand, "key2").unwrap();
    let mut state = state_of(&plan);
    state.as_object_mut().unwrap().retain(|name, _| !name.starts_with("current"));
    rig.write("state", state.to_string());
    rig.rotate(rig.operator("true")).unwrap();
    rig.assert_done();
    assert!(rig.read("live") == plan.target().file());
}
