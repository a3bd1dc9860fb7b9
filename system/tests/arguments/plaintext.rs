//! Plaintext that nobody has asked for.

use k8s_enc::config::ProviderConfig::Identity;
use k8s_enc::config::Rule;

use super::*;

const CONFIG_MAP: &[u8] = br#"{"apiVersion":"v1","kind":"ConfigMap"}"#;
const WIDGET: &[u8] = br#"{"apiVersion":"example.com/v1","kind":"Widget"}"#;

fn none() -> Config {
    config("secrets", [Identity])
}

fn turned_on(resources: &[&str]) -> Config {
    Config::new([Rule::new(resources.iter().copied(), [cbc("key1", 1), Identity])]).unwrap()
}

#[test]
fn a_target_decrypts_only_what_it_gives_identity() {
    let (etcd, desk) = started(Backend::Etcd36, &first());
    for name in ["configmaps", "secret"] {
        desk.write("target", config(name, [cbc("key2", 2)]).file());
        desk.refuses(&etcd, &format!("{RUN} --target=target"), &["\"secrets\" is encrypted", "identity"]);
        desk.refuses(&etcd, "rotate plan --config=live --target=target --out=staged", &["identity"]);
    }
    desk.write("target", none().file());
    desk.expect(0, &format!("{RUN} --target=target"));
    assert!(secrets(&etcd).iter().all(|record| record.value == SECRET));
}

#[test]
fn a_backup_is_not_decrypted_by_the_order_of_a_rule() {
    let (etcd, desk) = started(Backend::Etcd36, &first());
    etcd.save(&desk.path("db"));
    desk.write("upside-down", config("secrets", [Identity, cbc("key1", 1)]).file());
    desk.write("none", none().file());
    desk.refuses(
        &etcd,
        "backup reencrypt db --config=upside-down --out=copy",
        &["identity comes first", "--allow-plaintext"],
    );
    desk.expect(0, "backup reencrypt db --config=upside-down --out=copy --allow-plaintext");
    desk.refuses(&etcd, "backup reencrypt copy --config=none --out=second", &["no key", "--allow-plaintext"]);
}

#[test]
fn a_wrong_prefix_that_maps_some_object_leaves_no_secret_behind() {
    for root in ["/registry/cluster", "/registry/my.cluster"] {
        let etcd = Etcd::started_as(Backend::Etcd36, &[]);
        let desk = Desk::new(&etcd.url, &none());
        put(&etcd, &none(), "/registry/configmaps/a/b", CONFIG_MAP);
        put(&etcd, &none(), &format!("{root}/secrets/a/b"), SECRET);
        desk.write("target", turned_on(&["secrets"]).file());
        etcd.save(&desk.path("db"));
        for job in [
            &format!("{RUN} --target"),
            "rotate rewrite --json --config",
            "rotate verify --config",
            "backup reencrypt db --out=copy --config",
        ] {
            desk.refuses(
                &etcd,
                &format!("{job}=target"),
                &["/secrets/a/b\" would stay in plaintext", "--allow-plaintext"],
            );
        }
        desk.expect(0, &format!("{RUN} --target=target --etcd-prefix={root}"));
        assert!(are_all_under(&etcd, "key1"));
    }
}

#[test]
fn a_misspelt_name_beside_a_right_one_fails_a_rewrite() {
    let (etcd, desk) = started(Backend::Etcd36, &none());
    put(&etcd, &none(), "/registry/configmaps/a/b", CONFIG_MAP);
    put(&etcd, &none(), "/registry/namespaces/empty", b"{}");
    desk.write("on", turned_on(&["secrets", "configmaps"]).file());
    for flags in ["--resource=secret --resource=configmaps", "--namespace=a --namespace=emtpy"] {
        assert_says(
            desk.expect(1, &format!("rotate rewrite --config=on {flags}")),
            "--allow-unmatched-names",
        );
    }
    desk.expect(
        0,
        "rotate rewrite --config=on --resource=secrets --resource=pods --namespace=a --namespace=empty",
    );
}

#[test]
fn a_misspelt_name_in_a_config_is_not_only_a_warning() {
    let (etcd, desk) = started(Backend::Etcd36, &none());
    put(&etcd, &none(), "/registry/configmaps/a/b", CONFIG_MAP);
    put(&etcd, &none(), "/registry/example.com/widgets/a/b", WIDGET);
    for name in ["secret", "secrtes", "widget.example.com", "widgets.example.con"] {
        desk.write("target", turned_on(&["configmaps", name]).file());
        desk.refuses(
            &etcd,
            &format!("{RUN} --target=target"),
            &["would stay in plaintext", "--allow-unmatched-names"],
        );
    }
    desk.write("target", turned_on(&["secrets", "pods", "pandas.bears.example"]).file());
    desk.expect(0, &format!("{RUN} --target=target"));
}

#[test]
fn an_object_that_a_rule_may_cover_and_no_rewrite_reaches_is_in_the_verdict() {
    let (etcd, desk) = started(Backend::Etcd36, &none());
    put(&etcd, &none(), "/registry/example.com/widgets/a/b", WIDGET);
    desk.write("target", turned_on(&["*.*"]).file());
    desk.refuses(
        &etcd,
        &format!("{RUN} --target=target --json"),
        &[r#""verdict":"plaintext""#, "widgets/a/b"],
    );
    desk.expect(0, &format!("{RUN} --target=target --allow-plaintext"));
}

#[test]
fn kine_keeps_no_plaintext_beside_a_live_value() {
    for job in [format!("{RUN} --target=target"), "rotate rewrite --config=target".into()] {
        let (kine, desk) = started(Backend::KineSqlite, &none());
        desk.write("target", turned_on(&["secrets"]).file());
        desk.expect(0, &job);
        kine.sqlite(
            "CREATE TEMP TABLE found(plain CHECK (plain = 0));
             INSERT INTO found SELECT count(*) FROM kine
             WHERE instr(old_value, CAST('cHJlY2lvdXM' AS BLOB)) AND id IN (SELECT max(id) FROM kine GROUP BY name)",
        );
        assert!(are_all_under(&kine, "key1"));
    }
    let (kine, desk) = started(Backend::KineSqlite, &none());
    desk.write("target", turned_on(&["secrets"]).file());
    desk.refuses(
        &kine,
        &format!("{RUN} --target=target --rewrite-cmd=true"),
        &["old_value", "--allow-plaintext"],
    );
}
