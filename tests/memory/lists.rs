//! What lists, shared bytes and look-ups by key allocate, and that they wipe what they copy.

use bytes::Bytes;
use futures_util::FutureExt;
use k8s_enc::kms::{Kms, Service};
use k8s_enc::testing::{FakeKms, Fault};
use k8s_enc::{Chain, Provider};

use crate::support::*;
use crate::{allocations, chains, leaks};

#[test]
fn a_list_of_owned_values_allocates_at_most_four_times_however_long_it_is() {
    for chain in chains() {
        for count in [1, 1000] {
            let values = vec![(write(&chain, OBJECT), cx()); count];
            let borrowed =
                || chain.transform_list_from_storage(values.iter().map(|(stored, cx)| (stored, *cx))).wait();
            let for_borrowed = allocations(borrowed);
            let for_owned = allocations(|| chain.transform_list_from_storage(values).wait());
            assert!(for_owned <= 4 && for_borrowed <= 4 + count, "{chain:?}: {for_owned}, {for_borrowed}");
        }
    }
}

#[test]
fn a_list_of_writes_allocates_little_more_than_once_for_each() {
    for chain in chains() {
        write(&chain, OBJECT);
        let count = allocations(|| chain.transform_list_to_storage([(OBJECT, cx()); 1000]).wait());
        assert!((1000..1100).contains(&count), "{chain:?}: {count}");
    }
}

#[test]
fn shared_bytes_pass_through_identity_with_no_allocation() {
    let (chain, bytes) = (Chain::identity(), Bytes::from(OBJECT.to_vec()));
    let (first, second) = (bytes.clone(), bytes.clone());
    assert_eq!(
        allocations(|| chain.transform_from_storage(first, &cx()).now().unwrap().data.into_bytes()),
        0
    );
    assert_eq!(allocations(|| chain.transform_bytes_to_storage(second, &cx()).now().unwrap()), 0);
}

#[cfg(feature = "config")]
#[test]
fn finding_a_chain_by_key_allocates_nothing() {
    use k8s_enc::Context;
    use k8s_enc::config::{Config, Loader, Rule};
    use k8s_enc::resource::{KcpLayout, KubernetesLayout};

    let file = tempfile::NamedTempFile::new().unwrap();
    let rule = Rule::new(["secrets", "deployments.apps", "*.example.com"], [configs::gcm("a", 1)]);
    std::fs::write(&file, Config::new([rule]).unwrap().file()).unwrap();
    let reloader = Loader::new().watch(file.path()).unwrap();
    let kubernetes =
        reloader.by_key(KubernetesLayout::new().directory("gadgets", "gadgets.example.com").unwrap());
    let kcp = reloader.current().by_key(KcpLayout::new());
    for (by_key, key) in [
        (&kubernetes, ETCD_KEY),
        (&kubernetes, "/registry/deployments/default/web"),
        (&kubernetes, "/registry/pods/default/web"),
        (&kubernetes, "/registry/gadgets/one"),
        (&kubernetes, "/registry/example.com/widgets/default/one"),
        (&kubernetes, "/registry/masterleases/10.0.0.1"),
        (&kcp, "/registry/core/secrets/root/default/db"),
        (&kcp, "/registry/example.com/widgets/customresources/root/one"),
    ] {
        let cx = Context::new(key);
        let stored = by_key.transform_to_storage(OBJECT, &cx).now().unwrap();
        assert_eq!(allocations(|| by_key.transform_from_storage(stored, &cx).now().unwrap()), 0, "{key}");
    }
}

#[test]
fn lists_wipe_what_they_copy_whether_they_finish_or_are_dropped() {
    for chain in chains() {
        let stored = Bytes::from(write(&chain, OBJECT));
        let (writes, reads) = ([(OBJECT, cx()); 400], || (0..400).map(|_| (stored.clone(), cx())));
        assert_eq!(leaks(|| chain.transform_list_to_storage(writes).wait()), 0, "{chain:?}");
        assert_eq!(leaks(|| chain.transform_list_from_storage(reads()).wait()), 0, "{chain:?}");
        assert_eq!(leaks(|| assert!(chain.transform_list_to_storage(writes).now_or_never().is_none())), 0);
        assert_eq!(leaks(|| assert!(chain.transform_list_from_storage(reads()).now_or_never().is_none())), 0);
    }
    for service in [Service::v1 as fn(FakeKms) -> Service, Service::v2] {
        let fake = FakeKms::new();
        fake.set_fault(Some(Fault::Hang));
        let chain = chain([Kms::new("k", service(fake)).map(Provider::kms)]);
        assert_eq!(leaks(|| chain.transform_list_to_storage([(OBJECT, cx()); 40]).now_or_never()), 0);
    }
}

#[test]
fn bytes_that_are_given_up_and_the_copy_of_shared_ones_are_wiped() {
    for chain in chains() {
        let given_up = Bytes::from(OBJECT.to_vec());
        assert_eq!(leaks(|| chain.transform_bytes_to_storage(given_up, &cx()).wait().unwrap()), 0);
    }
    let shared = Bytes::from(OBJECT.to_vec());
    let changed =
        || Chain::identity().transform_from_storage(shared.clone(), &cx()).now().unwrap().data[0] = 0;
    assert_eq!(leaks(changed), 0);
    assert_eq!(shared, OBJECT);
}

#[cfg(feature = "config")]
#[test]
fn bytes_that_are_refused_by_key_are_wiped() {
    let registry = configs::registry("secrets", [configs::gcm("a", 1)]);
    let by_key = registry.by_key(k8s_enc::resource::KubernetesLayout::new());
    let (given_up, cx) = (Bytes::from(OBJECT.to_vec()), k8s_enc::Context::new("/other/secrets/default/db"));
    assert_eq!(leaks(|| by_key.transform_bytes_to_storage(given_up, &cx).now().unwrap_err()), 0);
}
