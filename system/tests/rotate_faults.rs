//! `rotate run` on a real etcd, with a copy of the live file in place of an API server.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use k8s_enc::rotation::{Plan, Stage};

use crate::rotate::etcd_with_secrets;
use testkit::servers::*;
use testkit::support::assert_says;
use testkit::support::configs::{both, old};

struct Rig(Etcd);

impl Rig {
    fn new() -> Self {
        let rig = Self(etcd_with_secrets());
        ["live", "loaded"]
            .iter()
            .for_each(|name| fs::write(rig.0.dir.path().join(name), old().config().file()).unwrap());
        rig
    }

    /// `hook` runs each time that the server is asked.
    fn rotate(&self, hook: &str) -> Command {
        let mut command = k8s_enc("rotate");
        command.current_dir(self.0.dir.path()).args(["run", "--etcd", &self.0.url]);
        command.args("--config=live --state=state --new-key=key2 --snapshot-cmd=true --drain=0".split(' '));
        command.args(["--roll-out-cmd=cp live loaded", &format!("--metrics-cmd={hook}\nsha256sum loaded")]);
        command
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.dir.path().join(name)).unwrap()
    }

    fn saved(&self) -> Plan {
        Plan::from_bytes(&self.read("state")).unwrap()
    }

    fn status(&self) -> serde_json::Value {
        let mut command = k8s_enc("rotate");
        serde_json::from_str(&run(
            command.current_dir(self.0.dir.path()).args(["status", "--state=state", "--json"]),
            b"",
        ))
        .unwrap()
    }
}

#[test]
fn ctrl_c_just_before_the_last_file_keeps_the_old_key() {
    let rig = Rig::new();
    let result = output(&mut rig.rotate(r#"grep -qs '"stage": "remove"' state && kill -INT $PPID"#), b"");
    assert!(result.status.code() == Some(1) && rig.read("live") == rig.saved().archive().file());
    let status = rig.status();
    assert_eq!((&status["stage"], &status["running"]), (&"remove".into(), &false.into()));
    assert_says(String::from_utf8_lossy(&result.stderr), status["archive"].as_str().unwrap());
}

/// The command holds the run's standard error, which is read to its end.
#[test]
fn a_command_does_not_outlive_a_run_that_is_ended_by_any_signal() {
    for signal in ["INT", "TERM", "KILL"] {
        let rig = Rig::new();
        let command =
            format!("--rewrite-cmd=touch started; true | (kill -{signal} $PPID; sleep 20; touch survived)");
        assert!(!output(rig.rotate("").arg(command), b"").status.success());
        assert_eq!(
            ["started", "survived"].map(|name| rig.0.dir.path().join(name).exists()),
            [true, false],
            "{signal}"
        );
    }
}

#[test]
fn a_user_who_may_only_read_is_told_before_any_file_changes_and_can_rewrite_through_the_api() {
    let rig = Rig::new();
    for step in [
        "user add reader:word",
        "role add reading",
        "role grant-permission reading --prefix read /",
        "user grant-role reader reading",
        "user add root:root",
        "user grant-role root root",
        "auth enable",
    ] {
        rig.0.ctl(&Vec::from_iter(step.split(' ')), b"");
    }
    let rotate = |flags: &[&str]| {
        output(rig.rotate("").arg("--user=reader").env("ETCDCTL_PASSWORD", "word").args(flags), b"")
    };
    let refused = rotate(&[]);
    assert!(refused.status.code() == Some(1) && rig.read("live") == old().config().file());
    assert_says(String::from_utf8_lossy(&refused.stderr), "permission denied");

    let (program, url) = (program(), &rig.0.url);
    let as_root = format!(
        "ETCDCTL_PASSWORD=root '{}' rotate rewrite --etcd {url} --user root --config live",
        program.display()
    );
    assert!(rotate(&["--rewrite-cmd", &as_root]).status.success());
    assert_eq!(rig.status()["stage"], "done");
}

#[test]
fn no_tool_panics_when_standard_error_is_full_or_closed() {
    let full = || Stdio::from(fs::File::create("/dev/full").unwrap());
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    for stderr in [full as fn() -> Stdio, closed] {
        let rig = Rig::new();
        assert!(rig.rotate("").stderr(stderr()).output().unwrap().status.success());
        assert_eq!(rig.saved().stage(), Stage::Done);
        for (mut command, args, status) in [
            (k8s_enc("rotate"), "compare missing missing", 1),
            (k8s_enc("backup"), "census missing", 1),
            (example("pipe"), "missing", 2),
            (example("kms_plugin"), "--socket=socket --key-file=missing", 1),
            (k8s_enc("shim"), "--listen=127.0.0.1:0 --etcd=http://127.0.0.1:1 --config=missing", 2),
        ] {
            command.current_dir(rig.0.dir.path()).args(args.split(' ')).stderr(stderr());
            assert_eq!(command.output().unwrap().status.code(), Some(status), "{command:?}");
        }
    }
}

#[test]
fn a_shim_whose_log_has_closed_still_follows_its_config() {
    let (rig, address) = (Rig::new(), format!("127.0.0.1:{}", free_port()));
    let mut command = k8s_enc("shim");
    command.args(["--config=live", "--reload-interval=1", "--listen", &address, "--etcd", &rig.0.url]);
    let mut shim = Process(command.current_dir(rig.0.dir.path()).stderr(Stdio::piped()).spawn().unwrap());
    let log = BufReader::new(shim.0.stderr.take().unwrap());
    assert!(log.lines().any(|line| line.unwrap().contains("listening")));
    for (registry, prefix) in [(both(), "k8s:enc:aesgcm:"), (old(), "k8s:enc:aescbc:")] {
        fs::write(rig.0.dir.path().join("live"), registry.config().file()).unwrap();
        eventually("the shim writes with the new file", || {
            run(
                Command::new(tool("etcdctl")).args([
                    "--endpoints",
                    &address,
                    "put",
                    "/registry/secrets/a/b",
                    "{}",
                ]),
                b"",
            );
            rig.0.ctl(&["get", "/registry/secrets/a/b"], b"").contains(prefix)
        });
    }
}

#[test]
fn the_program_finds_etcd_as_etcdctl_does() {
    let rig = Rig::new();
    for step in [
        "user add root:a:b",
        "user grant-role root root",
        "user passwd root --interactive=false",
        "auth enable",
    ] {
        rig.0.ctl(&Vec::from_iter(step.split(' ')), "pä:ss\n".as_bytes());
    }
    let in_utf16 = "\u{feff}pä:ss\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    fs::write(rig.0.dir.path().join("password"), Vec::from_iter(in_utf16)).unwrap();
    let (url, dead) = (&*rig.0.url, &*format!("127.0.0.1:{}", free_port()));
    let status = |variables: &[(&str, &str)], flags: &[&str]| {
        let mut command = k8s_enc("rotate");
        command.current_dir(rig.0.dir.path()).env_clear().arg("census").args(flags);
        command.envs(variables.iter().map(|(name, text)| (format!("ETCDCTL_{name}"), text)));
        output(&mut command, b"").status.code().unwrap()
    };
    assert_eq!(status(&[("ENDPOINTS", &format!("{dead},{url}")), ("USER", "root:pä:ss")], &[]), 0);
    assert_eq!(status(&[("ENDPOINTS", url), ("USER", "root"), ("PASSWORD", "pä:ss")], &[]), 0);
    assert_eq!(status(&[("ENDPOINTS", url), ("USER", "root:pä:ss"), ("CACERT", "missing")], &[]), 1);
    assert_eq!(
        status(&[("ENDPOINTS", url), ("USER", "other:x")], &["--user=root", "--password-file=password"]),
        0
    );
    // A flag names another cluster, which must not be sent these.
    assert_eq!(status(&[("USER", "root:pä:ss")], &["--endpoints", url]), 1);
    assert_eq!(status(&[("USER", "root:pä:ss")], &[]), 2);
}
