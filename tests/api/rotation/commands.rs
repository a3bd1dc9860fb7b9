//! The ready operator's commands, and the checks that it makes before it changes anything.

use std::fs;
use std::time::Duration;

use insta::assert_snapshot;
use k8s_enc::rotation::{Cancel, FileOperator, SavedRun, Servers};

use super::rig::Rig;
use super::*;
use crate::support::{kind, message_of};

/// Starts a pipeline's end, an orphan and a child in a process group of its own. Each holds the pipe
/// `held` open, writes to it once it has started, and would write again much later.
const FAMILY: &str = "late='printf s; sleep 30; printf L'; exec 3>held; (sh -c \"$late\" >&3 &); \
                      timeout 60 sh -c \"$late\" >&3 & true | sh -c \"$late\" >&3";

/// What is written to the pipe `held` until nobody holds it. `started` is called after three bytes.
fn listen(rig: &Rig, started: impl FnOnce() + Send + 'static) -> std::thread::JoinHandle<String> {
    use std::io::Read;

    let path = rig.path("held");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    std::thread::spawn(move || {
        let (mut pipe, mut rest) = (fs::File::open(path).unwrap(), String::new());
        pipe.read_exact(&mut [0; 3]).unwrap();
        started();
        pipe.read_to_string(&mut rest).unwrap();
        rest
    })
}

#[test]
fn a_command_and_all_its_children_end_at_its_timeout() {
    let rig = Rig::new();
    let written = listen(&rig, || {});
    let operator = rig.operator("true").roll_out_command(rig.command(&format!("{{ {FAMILY}; }}")));
    assert_eq!(kind(rig.rotate(operator.timeout(Duration::from_secs(3)))), ErrorKind::Incomplete);
    assert_eq!(written.join().unwrap(), "");
}

#[test]
fn a_command_and_all_its_children_end_when_the_run_is_cancelled() {
    let (rig, cancel) = (Rig::new(), Cancel::new());
    let scan = Scan::new(&rig.store).cancel_on(cancel.clone());
    let written = listen(&rig, move || cancel.cancel());
    let mut operator = rig.operator(&format!("{{ {FAMILY}; }}"));
    let mut plan = operator.plan_new_key("key2").unwrap();
    let ending = block_on(plan.run(&scan, &Loader::new(), RewriteOptions::new(), &mut operator));
    assert_eq!((written.join().unwrap(), kind(ending)), (String::new(), ErrorKind::Incomplete));
    assert_eq!(rig.saved().stage(), Stage::Snapshot);
}

#[test]
fn a_server_that_a_command_starts_in_the_background_outlives_it() {
    let rig = Rig::new();
    let written = listen(&rig, || {});
    rig.rotate(rig.operator("{ (printf sss; sleep 1; printf L) >held & }")).unwrap();
    assert_eq!(written.join().unwrap(), "L");
}

/// The attribute in which Linux keeps an ACL that lets only the owner and the user 1234 read.
#[cfg(target_os = "linux")]
fn acl() -> Vec<u8> {
    let entries =
        [(1_u16, 6_u16, u32::MAX), (2, 4, 1234), (4, 0, u32::MAX), (0x10, 4, u32::MAX), (0x20, 0, u32::MAX)];
    let entries = entries
        .map(|(tag, rights, id)| [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    [2_u32.to_le_bytes().to_vec(), entries.concat()].concat()
}

#[cfg(target_os = "linux")]
#[test]
fn the_live_file_keeps_its_acl_and_its_attributes_and_gains_none_from_its_folder() {
    const ACL: &str = "system.posix_acl_access";
    for is_the_folders in [false, true] {
        let rig = Rig::new();
        let (place, name) = if is_the_folders { ("", "system.posix_acl_default") } else { ("live", ACL) };
        xattr::set(rig.path(place), name, &acl()).unwrap();
        xattr::set(rig.path("live"), "user.note", b"kept").unwrap();
        let facts = || {
            let attributes = [ACL, "user.note"].map(|name| xattr::get(rig.path("live"), name).unwrap());
            (attributes, fs::metadata(rig.path("live")).unwrap().permissions())
        };
        let before = facts();
        rig.rotate(rig.operator("true")).unwrap();
        assert_eq!(facts(), before);
    }
}

#[track_caller]
fn assert_untouched(rig: &Rig) {
    assert!(rig.read("live") == old().config().file() && !rig.path("state").exists());
}

fn operator_of(rig: &Rig, servers: Servers) -> FileOperator {
    let operator = FileOperator::new(rig.path("live"), rig.path("state"), servers, "true").unwrap();
    operator.roll_out_command(rig.command("cp live loaded")).timeout(Duration::from_secs(20))
}

/// Prints what kube-apiserver does that has loaded `file`.
fn metrics(rig: &Rig, file: &str, started: &str) -> String {
    let name = "apiserver_encryption_config_controller";
    rig.command(&format!(
        r#"echo '{name}_last_config_info{{apiserver_id_hash="host",hash="sha256:'$(sha256sum <{file} | cut -c-64)'"}} 1'
        echo '{name}_automatic_reloads_total{{apiserver_id_hash="host",status="failure"}}' $(cat {file}.failures || echo 0)
        echo process_start_time_seconds {started}"#
    ))
}

#[test]
fn one_server_is_not_counted_twice() {
    let mut messages = Vec::new();
    let rig = Rig::new();
    let sum = rig.command("sha256sum loaded");
    let twins = [metrics(&rig, "loaded", "1.7e+09"), metrics(&rig, "./loaded", "1.7e+09")];
    for commands in [[sum.clone(), sum], twins] {
        let error = rig.rotate(operator_of(&rig, Servers::new(commands).unwrap())).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        messages.push(message_of(error, ErrorKind::InvalidInput));
        assert_untouched(&rig);
    }
    let on_one_host =
        Servers::new(["1.7e+09", "1.70000001e+09"].map(|started| metrics(&rig, "loaded", started)));
    rig.rotate(operator_of(&rig, on_one_host.unwrap())).unwrap();
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_config_serves_one_run_at_a_time_whatever_its_state_file_and_its_name() {
    let rig = Rig::new();
    let _first = rig.operator("true");
    std::os::unix::fs::symlink("live", rig.path("link")).unwrap();
    let second =
        FileOperator::new(rig.path("link"), rig.path("other"), Servers::new(["true"]).unwrap(), "true");
    assert_eq!(kind(second), ErrorKind::InvalidInput);
}

#[test]
fn a_file_that_a_server_refuses_is_put_back_and_the_server_is_named() {
    let mut messages = Vec::new();
    for refused in 1..=3 {
        let rig = Rig::new();
        rig.write("second", old().config().file());
        rig.write("second.failures", "7");
        let servers = Servers::new([metrics(&rig, "loaded", "1"), metrics(&rig, "second", "2")]).unwrap();
        let roll_out = format!(
            "cp live loaded; echo >>count; if [ $(wc -l <count) = {refused} ]; then cp second before; echo 8 \
             >second.failures; else cp live second; fi"
        );
        let operator = || operator_of(&rig, servers.clone()).roll_out_command(rig.command(&roll_out));
        messages.push(message_of(rig.rotate(operator()).unwrap_err(), ErrorKind::Incomplete));
        assert!(["live", "loaded", "second"].iter().all(|name| rig.read(name) == rig.read("before")));
        assert_eq!(rig.intact_under(&rig.path("live")), 5);
        rig.rotate(operator()).unwrap();
        rig.assert_done();
    }
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_file_that_leaves_a_server_down_or_not_ready_is_put_back() {
    let mut messages = Vec::new();
    let (sum, is_first) = ("sha256sum loaded", "cmp -s first loaded");
    for (metrics, ready) in [(sum.into(), is_first), (format!("{is_first} && {sum}"), "true")] {
        let rig = Rig::new();
        rig.write("first", old().config().file());
        let servers =
            Servers::new([rig.command(&metrics)]).unwrap().ready_commands([rig.command(ready)]).unwrap();
        let error = rig.rotate(operator_of(&rig, servers).timeout(Duration::from_secs(2))).unwrap_err();
        messages.push(message_of(error, ErrorKind::Incomplete));
        assert!(rig.read("live") == rig.read("first") && rig.read("loaded") == rig.read("first"));

        // Nothing is left of that rotation, so another may begin.
        let mut operator = rig.operator("true");
        rig.run(&mut operator.plan_new_key("key3").unwrap(), &mut operator).unwrap();
        rig.assert_done();
    }
    assert_eq!(kind(Servers::new(["a", "b"]).unwrap().ready_commands(["a"])), ErrorKind::InvalidInput);
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn the_first_file_is_not_put_back_once_a_value_needs_the_new_key() {
    let rig = Rig::new();
    rig.rotate(rig.operator("false")).unwrap_err();
    ["live", "loaded"].iter().for_each(|name| rig.write(name, old().config().file()));
    let operator = operator_of(&rig, Servers::new([metrics(&rig, "loaded", "1")]).unwrap());
    let error = rig.rotate(operator.roll_out_command(rig.command("echo 1 >loaded.failures"))).unwrap_err();
    assert_snapshot!(message_of(error, ErrorKind::Incomplete));
    assert_eq!(rig.intact_under(&rig.path("live")), 5);
}

#[test]
fn a_rewrite_command_is_judged_by_the_store_and_not_by_its_exit_status() {
    let rig = Rig::new();
    let before = rig.store.records();
    let rotate = |command| rig.rotate(rig.operator("true").rewrite_command(rig.command(command)));
    assert_eq!(rotate("echo >>count").unwrap_err().verdict(), Verdict::Stale);
    assert_snapshot!(message_of(rotate("echo >>count; exit 9").unwrap_err(), ErrorKind::Incomplete));
    assert!(rig.read("count").len() == 5 && rig.store.records() == before);

    (0..5).for_each(|i| put(&rig.store, &Registry::load(rig.path("loaded")).unwrap(), &etcd_key(i)));
    rotate("exit 9").unwrap();
    rig.assert_done();
}

#[test]
fn a_rewrite_command_cannot_be_forced_since_no_scan_could_judge_it() {
    let rig = Rig::new();
    let mut operator = rig.operator("true").rewrite_command("exit 1");
    let mut plan = Plan::new(old().config(), old().config()).unwrap();
    let forced = RewriteOptions::new().force(true);
    let ending = block_on(plan.run(&Scan::new(&rig.store), &Loader::new(), forced, &mut operator));
    assert_eq!((kind(ending), plan.stage()), (ErrorKind::InvalidInput, Stage::Add));
}

#[test]
fn the_largest_numbers_overflow_nothing() {
    let rig = Rig::new();
    let scan = Scan::new(&rig.store).concurrency(usize::MAX).page_size(usize::MAX).rate_limit(u32::MAX);
    let mut operator = rig.operator("true").timeout(Duration::MAX);
    let mut plan = operator.plan_new_key("key2").unwrap();
    let options = RewriteOptions::new().rate_limit(u32::MAX);
    block_on(plan.run(&scan, &Loader::new(), options, &mut operator)).unwrap();
    rig.assert_done();
}

#[test]
fn a_rehearsal_counts_and_changes_nothing_and_a_status_needs_no_lock() {
    let rig = Rig::new();
    let (mut operator, before) = (rig.operator("false"), rig.store.records());
    let rehearse = |operator: &mut FileOperator| {
        let plan = operator.plan_new_key("key2").unwrap();
        block_on(plan.rehearse(&Scan::new(&rig.store), &Loader::new(), RewriteOptions::new(), operator))
    };
    assert_eq!(rehearse(&mut operator).unwrap().stale, 5);
    fs::rename(rig.path("loaded"), rig.path("away")).unwrap();
    assert_eq!(rehearse(&mut operator).unwrap_err().verdict(), Verdict::Unreachable);
    assert!(rig.store.records() == before && fs::read_dir(rig.path("")).unwrap().count() == 4);
    assert_untouched(&rig);
    assert_eq!(kind(SavedRun::read(rig.path("state"))), ErrorKind::InvalidInput);

    fs::rename(rig.path("away"), rig.path("loaded")).unwrap();
    rig.run(&mut operator.plan_new_key("key2").unwrap(), &mut operator).unwrap_err();
    let saved = SavedRun::read(rig.path("state")).unwrap();
    assert!(saved.is_running && saved.plan.stage() == Stage::Snapshot);
    assert_eq!(saved.archive, operator.archive_path(&saved.plan));
    drop(operator);
    assert!((0..1000).any(|_| {
        std::thread::sleep(Duration::from_millis(5));
        !SavedRun::read(rig.path("state")).unwrap().is_running
    }));
}

#[test]
fn a_sum_and_a_state_are_read_as_any_tool_or_editor_saves_them() {
    let rig = Rig::new();
    rig.rotate(rig.operator("false")).unwrap_err();
    let (plan, state) = (rig.saved(), String::from_utf8(rig.read("state")).unwrap());
    let sum = format!("SHA2-256(live)= {}\r\n", &plan.config().hash()["sha256:".len()..]);
    let encodings: [fn(String) -> Vec<u8>; 3] = [
        String::into_bytes,
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for encode in encodings {
        rig.write("sum", encode(format!("\u{feff}{sum}")));
        let (servers, registry) =
            (Servers::new([rig.command("cat sum")]).unwrap(), Registry::new(plan.config().clone()).unwrap());
        block_on(Scan::new(&rig.store).check_servers(&registry, Some(&servers))).unwrap();
        assert!(Plan::from_bytes(&encode(format!("\u{feff}{state}"))).unwrap().to_bytes() == plan.to_bytes());
    }
}
