//! Checkpoints, reports and proofs belong to the store that they were made on.

use insta::assert_snapshot;
use k8s_enc::rotation::{Cancel, Checkpoint, StoreId};

use super::*;
use crate::support::configs::config;
use crate::support::message_of;

/// The same store, but one that cannot say which it is.
fn nameless(store: &MemoryStore) -> impl Store {
    hooked(store, |_| Ok(()))
}

/// Whatever store is behind it, it gives this ID.
struct Named<'a>(&'a MemoryStore, StoreId);

impl Store for Named<'_> {
    async fn range(&self, prefix: &str, after: Option<&[u8]>, limit: usize) -> Result<Page> {
        self.0.range(prefix, after, limit).await
    }

    async fn swap(&self, old: &Record, value: Bytes) -> Result<Swap> {
        self.0.swap(old, value).await
    }

    async fn identify(&self) -> Result<StoreId> {
        Ok(self.1.clone())
    }

    async fn check_writable(&self, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

fn at_one_address(store: &MemoryStore) -> Named<'_> {
    Named(store, StoreId::new(["here"]))
}

/// The checkpoint after the first 10 keys.
fn halfway(store: &impl Store, registry: &Registry, force: bool) -> Checkpoint {
    let cancel = Cancel::new();
    let scan = Scan::new(store).page_size(10).cancel_on(cancel.clone()).on_progress(|_| cancel.cancel());
    let report = block_on(scan.rewrite(registry, RewriteOptions::new().force(force))).unwrap();
    Checkpoint::from_bytes(&report.checkpoint().unwrap().to_bytes()).unwrap()
}

/// Resumes a rewrite that must succeed.
fn resume(store: &impl Store, registry: &Registry, checkpoint: Checkpoint, force: bool) -> RewriteReport {
    let options = RewriteOptions::new().force(force).resume(checkpoint);
    let report = block_on(Scan::new(store).page_size(4).rewrite(registry, options)).unwrap();
    report.check().unwrap();
    report
}

#[test]
fn a_resumed_rewrite_leaves_nothing_stale_on_any_store() {
    let store = filled(&old(), 20);
    let [named, unnamed, restored] = [(); 3].map(|()| copy_of(&store));
    let checkpoint = halfway(&at_one_address(&store), &both(), false);
    assert_eq!(resume(&named, &both(), checkpoint.clone(), false).summary().rewritten, 20);
    _ = resume(&nameless(&unnamed), &both(), checkpoint.clone(), false);
    let report = resume(&at_one_address(&restored), &both(), checkpoint.clone(), false);
    assert_eq!((report.summary().caught_up, report.summary().rewritten), (10, 10));
    put(&store, &old(), &etcd_key(0));
    _ = resume(&at_one_address(&store), &both(), checkpoint, false);
    assert_eq!([store, named, unnamed, restored].map(|store| intact(&store, &new())), [20; 4]);
}

#[test]
fn a_resumed_forced_rewrite_skips_only_what_it_wrote_on_this_store() {
    let written = |store: &MemoryStore, checkpoint: &Checkpoint| {
        let before = store.records();
        _ = resume(&nameless(store), &new(), checkpoint.clone(), true);
        store.records().iter().filter(|record| !before.contains(record)).count()
    };
    let (store, other) = (filled(&new(), 20), filled(&new(), 20));
    // Every value in the other store is newer than the start of the rewrite.
    (0..20).for_each(|i| put(&other, &new(), &etcd_key(i)));
    let restored = copy_of(&store);
    let checkpoint = halfway(&nameless(&store), &new(), true);
    assert_eq!([&other, &restored, &store].map(|store| written(store, &checkpoint)), [20, 20, 10]);
}

/// A plan from `old` to `new` that was cancelled after the first 10 keys of its rewrite.
fn within_rewrite(store: &impl Store) -> Plan {
    let (cancel, mut plan) = (Cancel::new(), Plan::new(old().config(), new().config()).unwrap());
    let scan = Scan::new(store).page_size(10).cancel_on(cancel.clone());
    let scan = scan.on_progress(|progress| progress.checkpoint.iter().for_each(|_| cancel.cancel()));
    block_on(plan.run(&scan, &Loader::new(), no_drain(), &mut Server::new(old().config()))).unwrap_err();
    assert!(state_of(&plan)["checkpoint"].is_object());
    plan
}

/// The plan that was saved once its rewrite had run on `store`.
fn at_verify(store: &impl Store) -> Plan {
    let mut server = Server::new(old().config());
    server.run(&mut Plan::new(old().config(), new().config()).unwrap(), store).unwrap();
    Plan::from_bytes(&server.saved[&Stage::Verify]).unwrap()
}

/// Whether a scan of `store` takes the plan on to its snapshot, with no second rewrite.
fn is_proven_on(plan: &Plan, store: &impl Store) -> bool {
    let mut server = Server::new(plan.archive());
    _ = server.run(&mut plan.clone(), store);
    server.saved.contains_key(&Stage::Snapshot) && !server.saved.contains_key(&Stage::Rewrite)
}

#[test]
fn a_proof_made_on_an_exact_copy_is_refused() {
    let store = filled(&old(), 5);
    let (plan, copy) = (at_verify(&store), copy_of(&store));
    (0..10).for_each(|_| put(&copy, &new(), "/registry/secrets/a/later"));
    assert_eq!([&copy, &store].map(|store| is_proven_on(&plan, store)), [false, true]);
}

#[test]
fn a_copy_that_was_rewritten_apart_is_told_by_its_values() {
    for count in [1, 5, 200] {
        let store = filled(&old(), count);
        let (other, copy) = (copy_of(&store), copy_of(&store));
        rewrite(&Scan::new(&copy), &both()).unwrap().check().unwrap();
        let (unnamed, named) = (at_verify(&nameless(&store)), at_verify(&at_one_address(&other)));
        assert_eq!([&copy, &store].map(|store| is_proven_on(&unnamed, &nameless(store))), [false, true]);
        assert_eq!([&copy, &other].map(|store| is_proven_on(&named, &at_one_address(store))), [false, true]);
    }
}

#[test]
fn a_busy_store_is_still_itself() {
    let (store, other) = (filled(&old(), 5), filled(&old(), 5));
    let (named, unnamed) = (at_verify(&store), at_verify(&nameless(&other)));
    (0..5).for_each(|i| put(&store, &new(), &etcd_key(i)));
    (1..5).for_each(|i| put(&other, &new(), &etcd_key(i)));
    assert!(is_proven_on(&named, &store) && is_proven_on(&unnamed, &nameless(&other)));
    // With no name and no value left to know it by, it could be any store.
    put(&other, &new(), &etcd_key(0));
    assert!(!is_proven_on(&unnamed, &nameless(&other)));
}

#[test]
fn a_plan_keeps_to_the_store_of_its_checkpoint() {
    let store = filled(&old(), 20);
    let (copy, mut plan) = (copy_of(&store), within_rewrite(&store));
    assert_snapshot!(message_of(
        Server::new(both().config()).run(&mut plan, &copy).unwrap_err(),
        ErrorKind::Incomplete
    ));
    assert_eq!(intact(&copy, &old()), 20);
}

#[test]
fn a_plan_does_not_run_on_a_copy() {
    let mut messages = Vec::new();
    let (store, mut server) = (filled(&old(), 5), Server::new(old().config()));
    let copy = copy_of(&store);
    server.run(&mut Plan::new(old().config(), new().config()).unwrap(), &store).unwrap();
    for stage in [Stage::Promote, Stage::Rewrite, Stage::Retire, Stage::Remove] {
        let mut plan = Plan::from_bytes(&server.saved[&stage]).unwrap();
        server.loaded = plan.archive().clone();
        messages.push(message_of(server.run(&mut plan, &copy).unwrap_err(), ErrorKind::Incomplete));
        assert_eq!((plan.stage(), server.rolled_out, intact(&copy, &old())), (stage, 3, 5));
    }

    // Once it is told that the copy has become the live store, it does all of its work there.
    let mut plan = Plan::from_bytes(&server.saved[&Stage::Retire]).unwrap();
    plan.forget_store();
    assert_eq!(plan.stage(), Stage::Rewrite);
    server.run(&mut plan, &copy).unwrap();
    assert_eq!(intact(&copy, &new()), 5);
    assert_snapshot!(messages.join("\n"));
}

/// Orders keys as a database does that ignores case.
struct Folding<'a>(&'a MemoryStore, fn(&[u8]) -> Vec<u8>);

impl Store for Folding<'_> {
    async fn range(&self, _: &str, after: Option<&[u8]>, limit: usize) -> Result<Page> {
        let mut records = self.0.records();
        records.retain(|record| after.is_none_or(|after| self.1(&record.key) > self.1(after)));
        records.sort_by_key(|record| self.1(&record.key));
        let more = records.len() > limit;
        records.truncate(limit);
        Ok(Page::new(records, more, 1))
    }

    async fn swap(&self, old: &Record, value: Bytes) -> Result<Swap> {
        self.0.swap(old, value).await
    }

    async fn identify(&self) -> Result<StoreId> {
        Ok(StoreId::default())
    }

    async fn check_writable(&self, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

#[test]
fn a_store_may_order_keys_without_regard_to_case() {
    let names = ["admin", "edit", "Viewer", "view", "_x", "Zed", "a_b", "aB"];
    for fold in [<[u8]>::to_ascii_uppercase, <[u8]>::to_ascii_lowercase] {
        for page_size in 1..=names.len() {
            let store = MemoryStore::new();
            names.iter().for_each(|name| put(&store, &old(), &format!("/registry/clusterroles/{name}")));
            let folding = Folding(&store, fold);
            rewrite(&Scan::new(&folding).page_size(page_size), &both()).unwrap().check().unwrap();
            assert_eq!(intact(&store, &new()), names.len());
        }
    }
}

#[test]
fn a_store_that_changes_its_order_could_hide_keys() {
    let store = MemoryStore::new();
    ["B", "a", "c", "d"]
        .iter()
        .for_each(|name| put(&store, &new(), &format!("/registry/clusterroles/{name}")));
    let switching = hooked(&store, |call| {
        if let Call::Range(page) = call {
            page.records[3].key = "/registry/clusterroles/D".into();
        }
        Ok(())
    });
    assert_snapshot!(message_of(prove(&Scan::new(&switching), &new()).unwrap_err(), ErrorKind::Rejected));
}

#[test]
fn the_sample_is_of_the_32_encrypted_values_with_the_lowest_key_hashes() {
    use sha2::{Digest, Sha256};

    let store = filled(&registry("secrets", [cbc("old", 1)]), 200);
    (0..200).for_each(|i| store.put(format!("/registry/pods/a/{i}"), "{}"));
    let [current, target] = [cbc("old", 1), gcm("new", 2)].map(|provider| config("secrets", [provider]));
    let mut server = Server::new(&current);
    server.run(&mut Plan::new(&current, &target).unwrap(), &store).unwrap();

    let state: serde_json::Value = serde_json::from_slice(&server.saved[&Stage::Verify]).unwrap();
    let marks = state["sample"]["marks"].as_array().unwrap().iter().map(|mark| mark["key"].as_str().unwrap());
    let mut hashes: Vec<_> = (0..200).map(|i| hex::encode(&Sha256::digest(etcd_key(i))[..8])).collect();
    hashes.sort();
    assert_eq!(marks.collect::<Vec<_>>(), hashes[..32]);
}

#[test]
fn a_value_that_differs_with_no_new_revision_gives_a_copy_away() {
    let store = filled(&old(), 5);
    let plan = at_verify(&nameless(&store));
    let copy = filled(&new(), 1);
    store.records().into_iter().skip(1).for_each(|record| copy.put(record.key, record.value));
    (0..10).for_each(|_| put(&copy, &new(), "/registry/secrets/a/later"));
    assert!(!is_proven_on(&plan, &nameless(&copy)));
}

#[test]
fn a_plan_goes_on_under_a_layout_that_its_checkpoint_does_not_fit() {
    let (store, mut server) = (filled(&old(), 20), Server::new(both().config()));
    let mut plan = within_rewrite(&store);
    let layout = k8s_enc::resource::KubernetesLayout::new().directory("gadgets", "gadgets").unwrap();
    block_on(plan.run(&Scan::new(&store).layout(layout), &Loader::new(), no_drain(), &mut server)).unwrap();
    assert_eq!(intact(&store, &new()), 20);
}
