//! The program's verdicts and exit statuses.

use std::fs;
use std::process::Command;

use k8s_enc::config::ProviderConfig;
use k8s_enc::kms::Version;
use serde_json::json;
use tempfile::TempDir;

use super::{backup_command, write_configs};
use testkit::plugins::Plugin;
use testkit::servers::{Etcd, output, seal_as_k3s};
use testkit::support::configs::{both, cbc, config, new, old};
use testkit::support::{assert_says, path, write};

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::copy(path("tests/corpus/backups/etcd-3.6.db.gz"), folder.path().join("db.gz")).unwrap();
        write_configs(
            folder.path(),
            [("old", old().config()), ("both", both().config()), ("new", new().config())],
        );
        Self(folder)
    }

    /// Gives standard output, and then standard error.
    #[track_caller]
    fn expect(&self, status: i32, args: &str) -> String {
        let result = output(&mut backup_command(self.0.path(), args), b"");
        let text = String::from_utf8_lossy(&[result.stdout, result.stderr].concat()).into_owned();
        assert_eq!(result.status.code(), Some(status), "{args}: {text}");
        text
    }
}

#[test]
fn only_a_success_exits_with_0() {
    let folder = Folder::new();
    for (status, args, words) in [
        (0, "census db.gz", "aescbc v1"),
        (0, "census db.gz --history", "Unencrypted values of Secrets in this file"),
        (1, "census db.gz --within /other/", "no live keys"),
        (1, "census old --json", r#""verdict":"invalid""#),
        (1, "census db.gz --max-unpacked 0", "more than the limit"),
        (0, "verify db.gz --config both", "Every live value"),
        (1, "verify db.gz --config both --deny-stale --json", r#""verdict":"stale""#),
        (1, "verify db.gz --config new --json", r#""verdict":"unreadable""#),
        (1, "verify db.gz --config old --etcd-prefix /other", "the etcd prefix is wrong"),
        (1, "which-config db.gz new missing", "\nmissing: failed: "),
        (0, "which-config db.gz new old", "\nold: opens all 22 values\n"),
        (0, "get db.gz /registry/events/", "/registry/events/default/leased\n"),
        (0, "get db.gz / --deleted", "/registry/secrets/default/deleted\n"),
        (1, "get db.gz /none/", "no live key"),
        (1, "get db.gz --config old /registry/secrets/default/deleted", "--deleted gives its last value"),
        (1, "get db.gz /registry/secrets/default/s1 --raw", "give --config"),
        (1, "get db.gz --config new /registry/secrets/default/s1 --raw", "cannot read"),
        (1, "reencrypt db.gz --config new --out copy", "22 values failed"),
        (1, "reencrypt db.gz --config both --out db.gz", "nothing is overwritten"),
        (0, "reencrypt db.gz --config both --out copy", "at revision 48"),
        (0, "census copy --history", "No unencrypted Secret was found"),
        (0, "census db.gz --deny-plaintext --deny-key new", "nothing that is denied"),
        (1, "census db.gz --deny-plaintext --history --json", r#""verdict":"denied""#),
        (1, "census db.gz --deny-key new --deny-key old", "denied (live)"),
        (1, "census db.gz --deny-plaintext --etcd-prefix /other --json", r#""verdict":"incomplete""#),
        (
            1,
            "census copy --history --deny-plaintext --within /registry/events --allow-unread",
            "cannot be ruled out",
        ),
        (1, "verify db.gz --config both --deny-plaintext --history", "denied (free space)"),
        (0, "verify copy --config new --history --deny-plaintext --deny-key old", "other files"),
        (0, "verify db.gz --config old --deny-malformed", "no authentication"),
        (1, "verify db.gz --config new --all-failures", "failed \"/registry/secrets/default/s19\""),
        (0, "get db.gz /registry/secrets/default/deleted --revisions", "deleted"),
        (1, "get db.gz /registry/secrets/default/s1 --revision 49", "from 1 to 48"),
        (1, "verify db.gz --k3s-token-file old", "not from k3s"),
    ] {
        assert_says(folder.expect(status, args), words);
    }
    let raw = folder.expect(0, "get copy --config new /registry/secrets/default/s1 --raw");
    assert_eq!(raw, format!("k8s\0\n\x0c\n\x02v1\x12\x06Secret\x1a\x0cplaintext of\x22\x02s1{:598}", ""));
}

#[test]
fn a_disk_that_fills_leaves_no_file() {
    let folder = Folder::new();
    folder.expect(0, "reencrypt db.gz --config old --out db");
    let backup = backup_command(folder.0.path(), "reencrypt db --config both --out copy");
    // Past the limit on a file's size, writes fail as they do on a full disk.
    let mut limited = Command::new("sh");
    limited.current_dir(&folder.0).args(["-c", r#"trap '' XFSZ; ulimit -f 16; exec "$@""#, "sh"]);
    let result = output(limited.arg(backup.get_program()).args(backup.get_args()), b"");
    assert_eq!(result.status.code(), Some(1));
    assert_says(String::from_utf8_lossy(&result.stderr), "writing failed");
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), ["db.gz", "db", "old", "both", "new"].len());
}

#[test]
fn a_kms_that_only_decrypts_verifies_a_backup_but_cannot_deny_staleness() {
    let (folder, plugin) = (Folder::new(), Plugin::started());
    let kms = config("*.*", [ProviderConfig::Kms(plugin.entry(Version::V2, "kms")), cbc("old", 1)]);
    write_configs(folder.0.path(), [("kms", &kms)]);
    folder.expect(0, "reencrypt db.gz --config kms --out db");
    folder.expect(0, "verify db --config kms --deny-stale");

    plugin.set_status(json!({"healthz": "may not encrypt"}));
    assert_says(folder.expect(0, "verify db --config kms"), "may be stale");
    assert_says(folder.expect(1, "verify db --config kms --deny-stale"), "decrypt-only");
    assert_says(folder.expect(0, "get db --config kms /registry/secrets/default/s1 --raw"), "plaintext of");
}

#[test]
fn a_k3s_snapshot_opens_with_its_token_and_gives_each_revision_as_etcd_does() {
    let (folder, etcd, key) = (Folder::new(), Etcd::started(), "/registry/secrets/default/db");
    seal_as_k3s(&etcd, "pass:word", old().config().file());
    for revision in 3..=6 {
        etcd.ctl(
            &["put", key],
            &write(&old().chain("secrets"), format!(r#"{{"at":{revision}}}"#).as_bytes()),
        );
    }
    etcd.ctl(&["compact", "--physical", "4"], b"");
    etcd.save(&folder.0.path().join("db"));
    for (name, token) in [
        ("long", "\u{feff}K10abc::server:pass:word\r\n"),
        ("bare", "pass:word\n"),
        ("wrong", "K10abc::server:hunter2"),
    ] {
        fs::write(folder.0.path().join(name), token).unwrap();
    }
    folder.expect(0, "verify db --k3s-token-file long");
    let wrong = folder.expect(1, "verify db --k3s-token-file wrong");
    let sealed_under_none = path("tests/corpus/inputs/k3s-empty-token.db.gz");
    folder.expect(0, &format!("verify {} --k3s-token-file wrong", sealed_under_none.display()));
    assert!(wrong.contains("rotated since") && !wrong.contains("hunter2"), "{wrong}");
    for revision in 3..=6 {
        let has_it =
            output(etcd.etcdctl().args(["get", key, &format!("--rev={revision}")]), b"").status.success();
        let said = folder.expect(
            (!has_it).into(),
            &format!("get db {key} --k3s-token-file bare --raw --revision {revision}"),
        );
        assert_says(said, &if has_it { format!(r#"{{"at":{revision}}}"#) } else { "compacted".into() });
    }
}
