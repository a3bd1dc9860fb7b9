//! Many values in one call, values that are not copied, and operations that are handed back.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{self, Wake, Waker};

use futures_util::FutureExt;
use k8s_enc::bytes::Bytes;
use k8s_enc::kms::{Kms, Service};
use k8s_enc::testing::{FakeKms, Fault};
use k8s_enc::{Chain, Context, ErrorKind, MAX_VALUE_LEN, Provider};

use crate::support::*;

/// With an empty cache.
fn kms_chain(service: fn(FakeKms) -> Service, fake: &FakeKms) -> Chain {
    chain([Kms::new("k", service(fake.clone())).map(Provider::kms)])
}

fn every_chain() -> Vec<Chain> {
    let local = [
        Provider::aescbc([key("a", 1)]),
        Provider::aesgcm([key("a", 1)]),
        Provider::secretbox([key("a", 1)]),
    ];
    let kms = [Service::v1, Service::v2].map(|service| kms_chain(service, &FakeKms::new()));
    local.into_iter().map(|provider| chain([provider])).chain(kms).collect()
}

#[test]
fn a_list_and_single_calls_open_each_others_values_in_order() {
    let mut rng = fastrand::Rng::with_seed(1);
    for chain in every_chain().into_iter().chain([Chain::identity()]) {
        for count in [0, 1, 2, 3, 64, 65, 200] {
            let keys: Vec<_> = (0..count).map(|i| format!("/registry/secrets/default/{i}")).collect();
            let plain: Vec<_> = (0..count).map(|i| vec![i as u8; rng.usize(..300)]).collect();
            let contexts = || keys.iter().map(Context::new);
            let sealed = chain.transform_list_to_storage(plain.iter().zip(contexts())).wait();
            let singly = sealed.into_iter().zip(contexts()).map(|(stored, cx)| {
                let opened = chain.transform_from_storage(stored.unwrap(), &cx).wait().unwrap();
                (chain.transform_to_storage(&opened.data, &cx).wait().unwrap(), cx)
            });
            let opened = chain.transform_list_from_storage(singly).wait();
            let opened: Vec<_> = opened.into_iter().map(|opened| opened.unwrap().data.into_vec()).collect();
            assert_eq!(opened, plain, "{chain:?}");
        }
    }
}

#[test]
fn no_two_values_of_a_list_share_a_nonce() {
    for chain in every_chain() {
        chain.transform_to_storage(OBJECT, &cx()).wait().unwrap();
        let sealed = chain.transform_list_to_storage([(OBJECT, cx()); 200]).wait();
        assert_eq!(sealed.into_iter().map(Result::unwrap).collect::<HashSet<_>>().len(), 200, "{chain:?}");
    }
}

#[test]
fn a_bad_value_does_not_hide_the_rest() {
    let too_long = vec![0; MAX_VALUE_LEN + 1];
    for chain in every_chain() {
        let sealed =
            chain.transform_list_to_storage([OBJECT, &too_long, OBJECT].map(|plain| (plain, cx()))).wait();
        let [first, refused, last] = sealed.try_into().unwrap();
        assert_eq!(kind(refused), ErrorKind::InvalidInput);
        let (first, last) = (first.unwrap(), last.unwrap());
        let stored = [&first[..], &first[..first.len() - 1], b"k8s:enc:other:v1:", &last];
        let opened = chain.transform_list_from_storage(stored.map(|stored| (stored, cx()))).wait();
        let kinds: Vec<_> =
            opened.iter().map(|opened| opened.as_ref().err().map(|error| error.kind())).collect();
        assert_eq!(
            kinds,
            [None, Some(ErrorKind::Undecryptable), Some(ErrorKind::UnknownKey), None],
            "{chain:?}"
        );
    }
}

/// How many Decrypts a cold list of `stored` has under way while the KMS hangs, and how many in all.
fn decrypts(service: fn(FakeKms) -> Service, stored: &[Vec<u8>]) -> (usize, usize) {
    let fake = FakeKms::new();
    let chain = kms_chain(service, &fake);
    write(&chain, OBJECT);
    fake.set_fault(Some(Fault::Hang));
    let mut list = chain.transform_list_from_storage(stored.iter().map(|stored| (stored, cx())));
    assert!((0..100).all(|_| (&mut list).now_or_never().is_none()));
    let at_once = fake.calls().decrypt;
    fake.set_fault(None);
    let opened: Vec<_> = list.wait().into_iter().map(|opened| opened.unwrap().data.into_vec()).collect();
    assert_eq!(opened, (0..stored.len()).map(|i| i.to_string().into_bytes()).collect::<Vec<_>>());
    (at_once, fake.calls().decrypt)
}

#[test]
fn kms_misses_run_side_by_side_up_to_the_bound() {
    for service in [Service::v1, Service::v2] {
        let write = |i: usize| write(&kms_chain(service, &FakeKms::new()), i.to_string().as_bytes());
        let stored: Vec<_> = (0..50).map(write).collect();
        assert_eq!(decrypts(service, &stored), (32, 50));
    }
}

#[test]
fn a_long_run_of_one_seed_does_not_hold_up_the_other_seeds() {
    let writers = [(); 5].map(|()| kms_chain(Service::v2, &FakeKms::new()));
    let stored: Vec<_> = (0..500).map(|i| write(&writers[i / 100], i.to_string().as_bytes())).collect();
    assert_eq!(decrypts(Service::v2, &stored), (5, 5));
}

#[test]
fn a_list_gives_up_on_a_kms_that_is_down_and_on_no_other() {
    let (down, up) = (FakeKms::new(), FakeKms::new());
    let v1 = |name, fake: &FakeKms| Kms::new(name, Service::v1(fake.clone())).map(Provider::kms);
    let writers = [chain([v1("down", &down)]), chain([v1("up", &up)]), Chain::identity()];
    let stored: Vec<_> = (0..900).map(|i| write(&writers[i % 3], OBJECT)).collect();
    let both = chain([v1("down", &down), v1("up", &up), Ok(Provider::identity())]);
    down.set_fault(Some(Fault::Down));

    let reads = both.transform_list_from_storage(stored.iter().map(|stored| (stored, cx())));
    for (i, result) in reads.wait().into_iter().enumerate() {
        assert_eq!(result.err().map(|error| error.kind()), (i % 3 == 0).then_some(ErrorKind::Unavailable));
    }
    let writes = both.transform_list_to_storage([(OBJECT, cx()); 300]).wait();
    assert!(writes.into_iter().all(|result| kind(result) == ErrorKind::Unavailable));
    let calls = down.calls();
    assert!(calls.decrypt < 50 && calls.encrypt < 300 + 50, "{calls:?}");
}

#[test]
fn keys_that_a_kms_refuses_do_not_make_a_list_give_up_on_it() {
    let fake = FakeKms::new();
    let mut stored: Vec<_> = (0..101).map(|_| write(&kms_chain(Service::v1, &fake), OBJECT)).collect();
    stored[..100].iter_mut().for_each(|stored| stored[30] ^= 1);
    let values = stored.iter().map(|stored| (stored, cx()));
    let opened = kms_chain(Service::v1, &fake).transform_list_from_storage(values).wait();
    assert_eq!(opened.iter().position(Result::is_ok), Some(100));
}

#[test]
fn a_dropped_list_leaves_the_chain_working() {
    let fake = FakeKms::new();
    let (stored, chain) = (write(&kms_chain(Service::v1, &fake), OBJECT), kms_chain(Service::v1, &fake));
    fake.set_fault(Some(Fault::Hang));
    assert!(chain.transform_list_from_storage([(&stored, cx()); 3]).now_or_never().is_none());
    fake.set_fault(None);
    assert_eq!(is_stale(&chain, &stored), Ok(false));
}

/// How often `future` gives the executor a turn. Each time, it must ask to be polled again.
fn turns(mut future: impl Future + Unpin) -> usize {
    struct Count(AtomicUsize);

    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }

    let wakes = Arc::new(Count(AtomicUsize::new(0)));
    let (waker, mut turns) = (Waker::from(wakes.clone()), 0);
    while future.poll_unpin(&mut task::Context::from_waker(&waker)).is_pending() {
        turns += 1;
        assert_eq!(wakes.0.load(Ordering::Relaxed), turns);
    }
    turns
}

#[test]
fn a_list_of_many_values_or_many_bytes_yields_and_a_short_one_does_not() {
    let (chain, long) = (Chain::identity(), vec![0; 1 << 20]);
    for (values, expected) in [
        (vec![(OBJECT, cx()); 20], 0..=0),
        (vec![(OBJECT, cx()); 10_000], 20..=100),
        (vec![(&long[..], cx()); 10], 9..=10),
    ] {
        assert!(expected.contains(&turns(chain.transform_list_from_storage(values.clone()))));
        assert!(expected.contains(&turns(chain.transform_list_to_storage(values))));
    }
}

#[tokio::test]
async fn a_list_that_borrows_from_a_reply_can_be_awaited_in_a_spawned_task() {
    let chain = every_chain().remove(0);
    let mut reply = vec![(Bytes::from(ETCD_KEY), Bytes::from(write(&chain, OBJECT)))];
    let task = tokio::spawn(async move {
        let values = reply.iter_mut().map(|(key, value)| (std::mem::take(value), Context::new(key)));
        let opened = chain.transform_list_from_storage(values).await;
        for ((_, value), opened) in reply.iter_mut().zip(opened) {
            *value = opened.unwrap().data.into_bytes();
        }
        reply
    });
    assert_eq!(task.await.unwrap()[0].1, OBJECT);
}

#[test]
fn shared_bytes_pass_through_identity_uncopied_and_unharmed() {
    let (chain, shared) = (Chain::identity(), Bytes::from(OBJECT.to_vec()));
    let read = || chain.transform_from_storage(shared.clone(), &cx()).now().unwrap().data;
    let written = chain.transform_bytes_to_storage(shared.clone(), &cx()).now().unwrap();
    assert_eq!([read().as_ptr(), read().into_bytes().as_ptr(), written.as_ptr()], [shared.as_ptr(); 3]);

    let mut changed = read();
    changed[0] = b'K';
    assert_eq!((changed[0], &changed[1..]), (b'K', &OBJECT[1..]));
    assert_eq!(read().into_vec(), OBJECT);
    for chain in every_chain() {
        let stored = chain.transform_bytes_to_storage(shared.clone(), &cx()).wait().unwrap();
        let before = stored.to_vec();
        assert_eq!(chain.transform_from_storage(stored.clone(), &cx()).wait().unwrap().data, OBJECT);
        assert_eq!(stored, before);
    }
    assert_eq!(shared, OBJECT);

    for unreadable in [b"k8s:enc:".to_vec(), vec![0; MAX_VALUE_LEN + 1]] {
        assert_eq!(
            kind(chain.transform_bytes_to_storage(unreadable.into(), &cx()).now()),
            ErrorKind::InvalidInput
        );
    }
}

#[test]
fn an_operation_that_is_handed_back_warms_the_cache() {
    let fake = FakeKms::new();
    let (stored, chain) = (write(&kms_chain(Service::v2, &fake), OBJECT), kms_chain(Service::v2, &fake));
    write(&chain, OBJECT);
    let read = || chain.transform_from_storage(&stored, &cx()).try_now();
    let pending = read().unwrap_err();
    assert_eq!(fake.calls().decrypt, 0);
    std::thread::spawn(|| pending.wait()).join().unwrap().unwrap();
    assert_eq!(read().unwrap().unwrap().data, OBJECT);
    assert_eq!(kind(chain.transform_from_storage(OBJECT, &cx()).try_now().unwrap()), ErrorKind::UnknownKey);
}
