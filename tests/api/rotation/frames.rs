//! Stores that hold compression frames, or YAML.

use insta::assert_snapshot;
use k8s_enc::config::ProviderConfig::Identity;

use super::*;
use crate::support::frames::{forged, frame};
use crate::support::wording;

fn long_frame() -> Vec<u8> {
    frame(&object("a long object ").repeat(50))
}

fn plaintexts(store: &MemoryStore, registry: &Registry) -> Vec<Vec<u8>> {
    let open = |record: &Record| {
        let opening =
            registry.chain("secrets").transform_from_storage(&record.value, &Context::new(&record.key));
        opening.now().unwrap().data.into_vec()
    };
    store.records().iter().map(open).collect()
}

#[test]
fn a_whole_rotation_keeps_frames_and_yaml_byte_for_byte() {
    let yaml = b"apiVersion: v1\ndata:\n  k: dg==\nkind: Secret\n".to_vec();
    let (store, first) = (MemoryStore::new(), registry("*.*", [cbc("old", 1), Identity]));
    for (i, plain) in [long_frame(), frame(b"\0stored"), yaml].into_iter().enumerate() {
        store.put(etcd_key(2 * i), seal(&first, &etcd_key(2 * i), &plain));
        store.put(etcd_key(2 * i + 1), plain);
    }
    let census = block_on(Scan::new(&store).census()).unwrap();
    assert_eq!(Vec::from_iter(census.rows.iter().map(|row| (row.values, row.compressed))), [(3, 0), (3, 2)]);

    let before = plaintexts(&store, &first);
    Server::new(first.config()).run(&mut Plan::new(first.config(), new().config()).unwrap(), &store).unwrap();
    assert_eq!(plaintexts(&store, &new()), before);
}

#[test]
fn an_unknown_algorithm_is_rewritten_with_a_warning() {
    let (store, unknown) = (MemoryStore::new(), forged(long_frame(), 4, 2));
    store.put(etcd_key(0), seal(&old(), &etcd_key(0), &unknown));
    let rewritten = rewrite(&Scan::new(&store), &both()).unwrap();
    let verified = block_on(Scan::new(&store).verify(&new())).unwrap();
    assert!(rewritten.check().is_ok() && verified.proof().is_ok());
    assert_eq!(plaintexts(&store, &new()), [unknown]);
    assert_eq!(
        (&rewritten.summary().warnings, verified.summary().warnings.len()),
        (&verified.summary().warnings, 1)
    );
    assert_snapshot!(wording(&verified.summary().warnings[0]));
}

#[test]
fn a_frame_that_a_server_could_not_use_is_left_alone_under_any_cipher() {
    let cut = long_frame()[..30].to_vec();
    let twice = frame(&[&b"k8s:enc:aesgcm:v1:inner:"[..], &[b'.'; 99]].concat());
    for (plain, kind) in [
        (cut, ErrorKind::DamagedFrame),
        (forged(long_frame(), 10, 1), ErrorKind::MalformedFrame),
        (twice, ErrorKind::Undecryptable),
    ] {
        for provider in [cbc("old", 1), gcm("old", 1), Identity] {
            let store = MemoryStore::new();
            store.put(etcd_key(0), seal(&registry("*.*", [provider.clone()]), &etcd_key(0), &plain));
            let before = store.records();
            let report = rewrite(&Scan::new(&store), &registry("*.*", [gcm("new", 2), provider])).unwrap();
            assert_eq!((report.summary().causes[0].kind, store.records()), (kind, before));
            assert_eq!(Verdict::of(&report.check()), Verdict::Unreadable);
        }
    }
}

#[test]
fn a_compressed_object_of_an_unknown_resource_stands_in_the_way_of_a_proof() {
    let store = filled(&new(), 1);
    store.put("/registry/novelties/default/n", long_frame());
    let report = block_on(Scan::new(&store).verify(&new())).unwrap();
    assert_eq!(
        Vec::from_iter(report.summary().causes.iter().map(|cause| cause.kind)),
        [ErrorKind::UnknownKey]
    );
    prove(&Scan::new(&store), &registry("*.*", [gcm("new", 2), Identity])).unwrap();
}
