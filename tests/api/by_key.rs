//! Choosing the chain from the etcd key.

use std::sync::{Arc, Mutex};

use insta::assert_snapshot;
use k8s_enc::bytes::Bytes;
use k8s_enc::config::{ByKey, Config, Loader, ProviderConfig, Registry, Rule};
use k8s_enc::resource::{KcpLayout, KubernetesLayout, Layout, Location, Object};
use k8s_enc::{Context, ErrorKind, Event, Header, Transformer};

use crate::support::configs::{cbc, config, gcm, registry};
use crate::support::*;

const REFUSED: &str = "refused";
const PLAIN: &str = "plaintext";

/// The name of the key that writes under `key`, by each of the three ways to write.
#[track_caller]
fn writer(by_key: &ByKey, key: impl AsRef<[u8]>) -> String {
    let cx = Context::new(&key);
    let results = [
        by_key.transform_to_storage(OBJECT, &cx).now(),
        by_key.transform_bytes_to_storage(OBJECT.into(), &cx).now().map(Vec::from),
        by_key.transform_list_to_storage([(OBJECT, cx)]).wait().remove(0),
    ];
    let [first, second, third] = results.map(|result| match result {
        Ok(stored) => {
            assert_eq!(by_key.transform_from_storage(&stored, &cx).now().unwrap().data, OBJECT);
            Header::parse(&stored).unwrap().name().unwrap_or(PLAIN).to_owned()
        }
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            REFUSED.into()
        }
    });
    assert!(first == second && first == third, "{first}, {second}, {third}");
    first
}

/// Each resource has a key of its own name.
fn each_its_own(resources: &[&str]) -> Registry {
    Registry::new(Config::new(resources.iter().map(|name| Rule::new([*name], [gcm(name, 1)]))).unwrap())
        .unwrap()
}

#[test]
fn a_key_gets_the_chain_of_its_resource() {
    let registry =
        each_its_own(&["secrets", "nodes", "endpoints", "a.example.com", "*.example.com", "*.apps", "*.*"]);
    // A layout in a box takes the path of a user's own.
    for by_key in
        [registry.by_key(KubernetesLayout::new()), registry.by_key(Box::new(KubernetesLayout::new()))]
    {
        for (key, expected) in [
            ("/registry/secrets/default/db", "secrets"),
            ("/registry/minions/one", "nodes"),
            ("/registry/services/endpoints/default/web", "endpoints"),
            ("/registry/services/specs/default/web", "*.*"),
            ("/registry/deployments/default/web", "*.apps"),
            ("/registry/example.com/a/default/é", "a.example.com"),
            ("/registry/example.com/b/one", "*.example.com"),
            ("/registry/masterleases/10.0.0.1", PLAIN),
            ("/registry/ranges/serviceips", PLAIN),
            ("/registry/health", PLAIN),
            ("/bootstrap/abc", PLAIN),
            ("/bootstrap/secrets/default/db", REFUSED),
            ("compact_rev_key", PLAIN),
        ] {
            assert_eq!(writer(&by_key, key), expected, "{key}");
        }
    }
    let kcp = registry.by_key(KcpLayout::new());
    assert_eq!(writer(&kcp, "/registry/core/secrets/root/default/db"), "secrets");
    assert_eq!(writer(&kcp, "/cache/example.com/a/customresources/shard/root/one"), "a.example.com");
}

#[test]
fn an_unknown_key_is_refused_only_if_the_config_may_cover_it() {
    for (listed, key, expected) in [
        ("secrets", &b"/kubernetes.io/secrets/default/db"[..], REFUSED),
        ("secrets", b"/registry/cluster-a/secrets/default/db", REFUSED),
        ("secrets", b"/registry/core/secrets/root/default/db", REFUSED),
        ("secrets", b"/registry/secrets/default/\xff", REFUSED),
        ("secrets", b"/registry/secrets/a/b/c", REFUSED),
        ("secrets", b"/registry/secrets/", REFUSED),
        ("secrets", b"secrets/db", REFUSED),
        ("secrets", b"/registry/pods/default/\xff", PLAIN),
        ("secrets", b"/registry/gadgets/default/secrets", PLAIN),
        ("secrets", b"/kubernetes.io/pods/default/web", PLAIN),
        ("secrets", b"", PLAIN),
        ("nodes", b"/other/minions/one", REFUSED),
        ("services", b"/other/services/specs/default/web", REFUSED),
        ("gadgets.node.k8s.io", b"/registry/gadgets/one", REFUSED),
        ("gadgets.node.k8s.io", b"/registry/gizmos/one", PLAIN),
        ("a.example.com", b"/cache/example.com/a:1234/shard/root/one", REFUSED),
        ("*.", b"/registry/gadgets/one", REFUSED),
        ("*.apps", b"/registry/gadgets/one", REFUSED),
        ("*.future.k8s.io", b"/registry/gadgets/one", REFUSED),
        ("*.example.com", b"/registry/gadgets/one", PLAIN),
        ("*.example.com", b"/other/example.com/a/one", REFUSED),
        ("*.*", b"/other/pods/default/web", REFUSED),
        ("*.*", b"/\xff/\xff", REFUSED),
        ("*.*", b"/lock", PLAIN),
        ("*.*", b"health", PLAIN),
    ] {
        let by_key = each_its_own(&[listed]).by_key(KubernetesLayout::new());
        assert_eq!(writer(&by_key, key), expected, "{listed}: {}", key.escape_ascii());
    }
}

#[test]
fn no_built_in_resource_is_stored_in_plaintext_under_a_wrong_root() {
    let table = std::fs::read_to_string(path("tests/corpus/keys.tsv")).unwrap();
    let rows = table.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let built_in: Vec<_> = rows.filter(|row| row[2] == "built-in" && row[5] == "yes").collect();
    assert!(built_in.len() > 50);
    for row in built_in {
        let group = row[4].split_once('.').unwrap_or_default().1;
        for listed in [row[4], &format!("*.{group}"), "*.*"] {
            let by_key = each_its_own(&[listed]).by_key(KubernetesLayout::new().root("/wrong"));
            assert_eq!(writer(&by_key, format!("{}name", row[1])), REFUSED, "{listed}: {}", row[1]);
        }
    }
}

#[test]
fn a_root_that_is_too_short_does_not_pass_a_secret_off_as_a_custom_resource() {
    for listed in ["secrets", "*."] {
        let registry = each_its_own(&[listed]);
        let kubernetes = |root| registry.by_key(KubernetesLayout::new().root(root));
        let kcp = |root| registry.by_key(KcpLayout::new().root(root));
        for (by_key, key, expected) in [
            (kubernetes("/"), "/kubernetes.io/secrets/default/db", REFUSED),
            (kubernetes("/"), "/example.com/widgets/secrets/one", PLAIN),
            (kubernetes("/registry"), "/registry/example.com/secrets/default/db", PLAIN),
            (kcp("/"), "/registry/secrets/default/db", REFUSED),
            (kcp("/"), "/registry/core/secrets/root/db", REFUSED),
            (kcp("/registry"), "/registry/example.com/secrets/customresources/root/db", PLAIN),
        ] {
            assert_eq!(writer(&by_key, key), expected, "{listed}: {key}");
        }
    }
}

#[test]
fn an_unknown_key_is_plaintext_only_where_every_rule_that_may_cover_it_agrees() {
    let mut messages = Vec::new();
    let cx = Context::new("/other/secrets/default/db");
    let encrypted =
        registry("secrets", [gcm("a", 1)]).chain("secrets").transform_to_storage(OBJECT, &cx).now().unwrap();
    for (providers, reads, writes) in [
        (vec![gcm("a", 1)], false, false),
        (vec![gcm("a", 1), ProviderConfig::Identity], true, false),
        (vec![ProviderConfig::Identity, gcm("a", 1)], true, true),
    ] {
        let by_key = registry("secrets", providers).by_key(KubernetesLayout::new());
        assert_eq!(by_key.transform_from_storage(OBJECT, &cx).now().is_ok(), reads);
        assert_eq!(by_key.transform_to_storage(OBJECT, &cx).now().is_ok(), writes);
        let error = by_key.transform_from_storage(&encrypted, &cx).now().unwrap_err();
        messages.push(message_of(error, ErrorKind::InvalidInput));
    }
    let rules = [Rule::new(["secrets"], [ProviderConfig::Identity]), Rule::new(["*.*"], [gcm("a", 1)])];
    let by_key = Registry::new(Config::new(rules).unwrap()).unwrap().by_key(KubernetesLayout::new());
    assert_eq!(writer(&by_key, cx.key()), REFUSED);
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn a_root_a_taught_directory_or_a_layout_of_ones_own_serves_what_was_refused() {
    struct Flat;

    impl Layout for Flat {
        fn locate<'k>(&self, key: &'k [u8]) -> Location<'k> {
            if key.starts_with(b"s-") { Location::Object(Object::new("secrets")) } else { Location::Unmapped }
        }
    }

    let registry = each_its_own(&["secrets", "gadgets.node.k8s.io"]);
    let layout = KubernetesLayout::new().root("/other").directory("gadgets", "gadgets.node.k8s.io").unwrap();
    let by_key = registry.by_key(layout);
    assert_eq!(writer(&by_key, "/other/secrets/default/db"), "secrets");
    assert_eq!(writer(&by_key, "/other/gadgets/one"), "gadgets.node.k8s.io");
    assert_eq!(
        ["s-db", "p-web", ETCD_KEY].map(|key| writer(&registry.by_key(Flat), key)),
        ["secrets", PLAIN, REFUSED]
    );
}

#[test]
fn a_list_of_several_resources_gives_each_value_its_own_chain() {
    let registry = Registry::new(
        Config::new([Rule::new(["secrets"], [cbc("s", 1)]), Rule::new(["*.example.com"], [gcm("e", 2)])])
            .unwrap(),
    )
    .unwrap();
    let kinds = [
        ("/registry/secrets/default/", Some("s")),
        ("/registry/example.com/a/", Some("e")),
        ("/registry/pods/default/", Some(PLAIN)),
        ("/registry/ranges/", Some(PLAIN)),
        ("/other/secrets/default/", None),
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let runs = (0..60).flat_map(|_| vec![kinds[rng.usize(..kinds.len())]; rng.usize(..12)]);
    let (keys, expected): (Vec<_>, Vec<_>) =
        runs.zip(0..).map(|((dir, name), i)| (format!("{dir}{i}"), name)).unzip();
    for by_key in
        [registry.by_key(KubernetesLayout::new()), registry.by_key(Box::new(KubernetesLayout::new()))]
    {
        let sealed = by_key.transform_list_to_storage(keys.iter().map(|key| (key, Context::new(key)))).wait();
        let names = sealed
            .iter()
            .map(|stored| Some(Header::parse(stored.as_ref().ok()?).unwrap().name().unwrap_or(PLAIN)));
        assert_eq!(names.collect::<Vec<_>>(), expected);
        let stored = sealed.into_iter().map(Result::unwrap_or_default);
        let opened = by_key.transform_list_from_storage(stored.zip(keys.iter().map(Context::new))).wait();
        for ((opened, key), name) in opened.into_iter().zip(&keys).zip(&expected) {
            assert_eq!(
                opened.ok().map(|opened| opened.data.into_vec()),
                name.map(|_| key.clone().into_bytes())
            );
        }
    }
}

#[test]
fn a_key_in_a_list_is_read_as_it_is_alone_whatever_key_comes_before_it() {
    let registry = each_its_own(&["secrets", "services", "endpoints", "*.example.com", "*.*"]);
    let directories = [
        "",
        "secrets/",
        "secrets/a/",
        "services/",
        "services/specs/",
        "example.com/b/",
        "core/secrets/root/",
    ];
    let names: [&[u8]; 9] =
        [b"", b"a", b"a/", b"a/b", b"a/b/c", b"\xff", "é".as_bytes(), b"endpoints/a", b"ranges/a"];
    let keys = Vec::from_iter(
        directories
            .iter()
            .flat_map(|directory| names.map(|name| [b"/registry/", directory.as_bytes(), name].concat())),
    );
    for by_key in [registry.by_key(KubernetesLayout::new()), registry.by_key(KcpLayout::new())] {
        for (first, second) in keys.iter().flat_map(|first| keys.iter().map(move |second| (first, second))) {
            // It opens under the second key only if that has the first one's chain.
            let before = by_key.transform_to_storage(OBJECT, &Context::new(first)).now().unwrap_or_default();
            let chain = registry.chain(Header::parse(&before).unwrap().name().unwrap_or("pods"));
            let cx = Context::new(second);
            let stored = chain.transform_to_storage(OBJECT, &cx).now().unwrap();
            let in_list =
                by_key.transform_list_from_storage([(&before, Context::new(first)), (&stored, cx)]).wait();
            let alone = by_key.transform_from_storage(&stored, &cx).now();
            assert_eq!(
                in_list[1].as_ref().err().map(|error| error.kind()),
                alone.err().map(|error| error.kind())
            );
        }
    }
}

#[test]
fn it_follows_a_reloader_and_so_does_a_list_of_writes() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config("deployments.apps", [gcm("old", 1)]).file()).unwrap();
    let reloader = Loader::new().watch(file.path()).unwrap();
    let (by_key, live) = (reloader.by_key(KubernetesLayout::new()), reloader.chain_in("apps", "deployments"));
    let cx = Context::new("/registry/deployments/default/web");
    let lists =
        [by_key.transform_list_to_storage([(OBJECT, cx)]), live.transform_list_to_storage([(OBJECT, cx)])];

    std::fs::write(&file, config("deployments.apps", [gcm("new", 2)]).file()).unwrap();
    assert!(reloader.reload().wait().unwrap());
    assert_eq!(writer(&by_key, cx.key()), "new");
    let stored = live.transform_bytes_to_storage(Bytes::from(OBJECT), &cx).now().unwrap();
    assert!(
        reloader.current().chain_in("apps", "deployments").transform_from_storage(&stored, &cx).now().is_ok()
    );
    assert!(live.transform_list_from_storage([(stored, cx)]).wait()[0].is_ok());
    for list in lists {
        assert_eq!(Header::parse(list.wait()[0].as_ref().unwrap()).unwrap().name(), Some("new"));
    }
    by_key.refresh().now().and(by_key.check_health().now()).unwrap();
}

#[test]
fn every_failure_reaches_the_observer_with_its_key() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let sink = seen.clone();
    let loader = Loader::new().observer(Arc::new(move |event: &Event<'_>| {
        if let Event::Transformed { resource, etcd_key, error, .. } = event {
            sink.lock().unwrap().push(format!(
                "{resource} {} {:?}",
                etcd_key.escape_ascii(),
                error.map(|e| e.kind())
            ));
        }
    }));
    let registry = loader.build(config("*.example.com", [gcm("a", 1)])).unwrap();
    let (by_key, unknown) = (registry.by_key(KubernetesLayout::new()), b"k8s:enc:aesgcm:v1:gone:");
    _ = registry.chain("pods").transform_from_storage(OBJECT, &cx()).now();
    _ = registry.chain("pods").transform_from_storage(unknown, &cx()).now();
    _ = by_key.transform_from_storage(unknown, &Context::new("/registry/jobs/a/b")).now();
    _ = by_key.transform_to_storage(OBJECT, &Context::new("/other/example.com/a/b")).now();
    let keys = ["/registry/example.com/a/1", "/registry/example.com/b/2"];
    by_key.transform_list_to_storage(keys.map(|key| (OBJECT, Context::new(key)))).wait();
    assert_eq!(
        *seen.lock().unwrap(),
        [
            "pods /registry/secrets/default/db Some(UnknownKey)",
            "jobs.batch /registry/jobs/a/b Some(UnknownKey)",
            " /other/example.com/a/b Some(InvalidInput)",
            "a.example.com /registry/example.com/a/1 None",
            "b.example.com /registry/example.com/b/2 None",
        ]
    );
}

#[test]
fn its_own_ciphertext_is_not_sealed_again() {
    use k8s_enc::kms::Version::{V1, V2};

    use crate::support::configs::{kms, loader, secretbox};

    let providers = [gcm("a", 1), cbc("b", 2), secretbox("c", 3), kms(V1, "d"), kms(V2, "e")];
    let loader = loader(&k8s_enc::testing::FakeKms::new());
    let rules = [Rule::new(["secrets"], providers.clone()), Rule::new(["pods"], [gcm("f", 4)])];
    let registry = loader.build(Config::new(rules).unwrap()).unwrap();
    let (by_key, pod) = (registry.by_key(KubernetesLayout::new()), Context::new("/registry/pods/a/b"));
    for provider in providers {
        let stored = write(&loader.build(config("secrets", [provider])).unwrap().chain("secrets"), OBJECT);
        for cx in [cx(), pod] {
            assert_eq!(kind(by_key.transform_to_storage(&stored, &cx).wait()), ErrorKind::InvalidInput);
            let whole = by_key.transform_bytes_to_storage(stored.clone().into(), &cx);
            assert_eq!(kind(whole.wait()), ErrorKind::InvalidInput);
            let list = [OBJECT, &stored, &stored, OBJECT, OBJECT, &stored].map(|plain| (plain, cx));
            let sealed = by_key.transform_list_to_storage(list).wait();
            assert_eq!(
                Vec::from_iter(sealed.iter().map(Result::is_ok)),
                [true, false, false, true, true, false]
            );
        }
        assert!(registry.chain("secrets").transform_to_storage(&stored, &cx()).wait().is_ok());
    }
    // What a server has encrypted under a config of its own is data like any other.
    by_key.transform_to_storage(b"k8s:enc:aesgcm:v1:theirs:...", &cx()).wait().unwrap();
    assert_snapshot!(message_of(
        by_key.transform_to_storage(b"k8s:enc:aesgcm:v1:a:", &cx()).now().unwrap_err(),
        ErrorKind::InvalidInput,
    ));
}

#[test]
fn a_host_can_ask_what_it_may_skip_and_what_no_rule_covers() {
    let rules = [
        Rule::new(["secrets"], [gcm("a", 1)]),
        Rule::new(["configmaps"], [ProviderConfig::Identity, gcm("a", 1)]),
        Rule::new(["events", "*.apps"], [ProviderConfig::Identity]),
    ];
    let reloader = Loader::new().reloadable(Config::new(rules).unwrap()).unwrap();
    let (registry, by_key) = (reloader.current(), reloader.by_key(KubernetesLayout::new()));
    for (resource, is_covered, is_identity) in [
        ("secrets", true, false),
        ("configmaps", true, false),
        ("events", true, true),
        ("deployments.apps", true, true),
        ("pods", false, true),
        ("secret", false, false),
    ] {
        assert_eq!(
            registry.find_chain(resource).map(|chain| chain.is_identity()),
            is_covered.then_some(is_identity)
        );
        assert_eq!(
            [registry.chain(resource).is_identity(), reloader.chain(resource).is_identity()],
            [is_identity; 2]
        );
    }
    for key in ["/registry/pods/a/b", "/registry/events/a/b", "/registry/masterleases/a"] {
        assert!(by_key.is_identity_at(&Context::new(key)) && writer(&by_key, key) == PLAIN, "{key}");
    }
    for key in
        ["/registry/secrets/a/b", "/registry/configmaps/a/b", "/other/secrets/a/b", "/other/configmaps/a/b"]
    {
        assert!(!by_key.is_identity_at(&Context::new(key)), "{key}");
    }
    assert!(
        !registry
            .by_key(KubernetesLayout::new().root("/"))
            .is_identity_at(&Context::new("/kubernetes.io/secrets/a/b"))
    );
    // Under these keys, the value decides.
    for key in ["/my-app/settings", "/registry/example.com/a/b"] {
        assert!(!by_key.is_identity_at(&Context::new(key)), "{key}");
    }
    let plain = configs::registry("secrets", [ProviderConfig::Identity]).by_key(KubernetesLayout::new());
    assert!(
        !by_key.is_identity()
            && plain.is_identity()
            && plain.is_identity_at(&Context::new("/my-app/settings"))
    );
}
