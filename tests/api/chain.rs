use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::{Bytes, BytesMut};
use insta::assert_snapshot;
use k8s_enc::ErrorKind;
use k8s_enc::ErrorKind::{InvalidInput, Unavailable, Undecryptable, UnknownKey, WouldBlock};
use k8s_enc::{
    Chain, Context, Error, Header, Key, MAX_VALUE_LEN, Op, Opened, Provider, Secret, Stored, Transformer,
};

use crate::support::*;

#[test]
fn only_the_first_key_is_fresh() {
    let all = chain([
        Provider::aesgcm([key("a", 1), key("b", 2)]),
        Ok(Provider::identity()),
        Provider::aescbc([key("a", 3)]),
    ]);
    assert_eq!(is_stale(&all, &write(&all, OBJECT)), Ok(false));
    for writer in [Provider::aesgcm([key("b", 2)]), Provider::aescbc([key("a", 3)]), Ok(Provider::identity())]
    {
        assert_eq!(is_stale(&all, &write(&chain([writer]), OBJECT)), Ok(true));
    }
}

#[test]
fn a_failed_entry_does_not_ruin_an_owned_value_for_the_next() {
    for provider in [Provider::aescbc, Provider::aesgcm, Provider::secretbox] {
        let stored = write(&chain([provider(vec![key("a:b", 3)])]), OBJECT);
        let reader = chain([provider(vec![key("a", 1), key("a:b", 2), key("a:b", 3), key("a:b", 4)])]);
        let opened = reader.transform_from_storage(stored, &cx()).now().unwrap();
        assert_eq!((&*opened.data, opened.stale), (OBJECT, true));
    }
}

#[test]
fn a_wrong_aescbc_key_of_the_same_name_never_gives_garbage() {
    // Seeded, because garbage passes for CBOR once in 2^24.
    let seeded = k8s_enc::testing::Seeded::new(1);
    let (wrong, right) = (key("key1", 1), seeded.key("key1"));
    let writer = chain([seeded.aescbc("key1")]);
    let [wrong_only, both] =
        [vec![wrong.clone()], vec![wrong, right]].map(|keys| chain([Provider::aescbc(keys)]));
    let mut fooled = 0;
    for i in 0..100_000 {
        let object = [format!("k8s\0{i}"), format!(r#"{{"n":{i}}}"#)][i % 2].clone().into_bytes();
        let stored = write(&writer, &object);
        fooled += usize::from(wrong_only.transform_from_storage(&stored, &cx()).now().is_ok());
        assert_eq!(*both.transform_from_storage(stored, &cx()).now().unwrap().data, object);
    }
    assert!((250..550).contains(&fooled), "{fooled}");
}

#[test]
fn with_nothing_better_the_first_success_stands() {
    let twice = chain([Provider::aescbc([key("a", 1), key("a", 1)])]);
    let opened = twice.transform_from_storage(write(&twice, b"no object"), &cx()).now().unwrap();
    assert_eq!((&*opened.data, opened.stale, opened.authenticated), (&b"no object"[..], false, false));
}

#[test]
fn errors_name_the_etcd_key_the_provider_and_the_key_and_escape_them() {
    let stored = write(&chain([Provider::aesgcm([key("new\n\x1b[0m", 1)])]), OBJECT);
    let read = |provider, stored: &[u8]| {
        chain([provider]).transform_from_storage(stored, &Context::new("/k\n")).now().unwrap_err()
    };
    let error = read(Provider::aesgcm([key("new\n\x1b[0m", 2)]), &stored);
    let expected =
        r#"cannot read "/k\n" with aesgcm key "new\n\u{1b}[0m": the value is damaged or the key is wrong"#;
    assert_eq!((error.kind(), error.to_string().as_str()), (Undecryptable, expected));

    let error = read(Ok(Provider::identity()), &stored);
    let expected =
        r#"cannot read "/k\n": it was written with aesgcm v1 "new\n\u{1b}[0m", which is not configured"#;
    assert_eq!((error.kind(), error.to_string().as_str()), (UnknownKey, expected));

    let error = read(Provider::aescbc([key("a", 1)]), OBJECT);
    let expected = r#"cannot read "/k\n": it is not encrypted, and the identity provider is not configured"#;
    assert_eq!((error.kind(), error.to_string().as_str()), (UnknownKey, expected));
}

#[test]
fn debug_shows_no_key_and_no_plaintext() {
    let chain = chain([Provider::secretbox([key("a", 77)])]);
    let op = chain.transform_from_storage(write(&chain, OBJECT), &cx());
    assert_eq!(
        format!("{:?} {chain:?} {:?} {op:?}", key("a", 77), Stored::from(OBJECT)),
        r#"Key { name: "a", secret: Secret(32 bytes) } Chain([secretbox key "a"]) Stored(38 bytes) Op { ready: true }"#
    );
    assert_eq!(
        format!("{:?}", op.now().unwrap()),
        "Opened { data: Plaintext(38 bytes), stale: false, authenticated: true, is_shadowed: false }"
    );
}

#[test]
fn bad_providers_are_refused() {
    let short = || [Key::new("a", Secret::from([0; 16]))];
    assert_snapshot!(message_of(Provider::secretbox(short()).unwrap_err(), ErrorKind::InvalidInput));
    assert_eq!(kind(Provider::aesgcm([Key::new("a", [0; 33])])), InvalidInput);
    assert_eq!(kind(Provider::aescbc([key("", 0)])), InvalidInput);
    assert_eq!(kind(Provider::aescbc([])), InvalidInput);
    assert_eq!(kind(Chain::new([])), InvalidInput);
}

#[test]
fn what_could_not_be_read_back_is_not_written() {
    let (plain, gcm) = (Chain::identity(), chain([Provider::aesgcm([key("a", 1)])]));
    assert_eq!(kind(plain.transform_to_storage(b"k8s:enc:x", &cx()).now()), InvalidInput);

    let (long, overhead) = (vec![0; MAX_VALUE_LEN + 1], write(&gcm, b"").len());
    assert_snapshot!(message_of(
        plain.transform_from_storage(&long, &cx()).now().unwrap_err(),
        ErrorKind::InvalidInput
    ));
    assert_eq!(kind(plain.transform_to_storage(&long, &cx()).now()), InvalidInput);
    assert_eq!(kind(gcm.transform_to_storage(&long[overhead..], &cx()).now()), InvalidInput);
    let longest = write(&gcm, &long[overhead + 1..]);
    assert_eq!(
        gcm.transform_from_storage(longest, &cx()).now().unwrap().data.len(),
        MAX_VALUE_LEN - overhead
    );
}

#[test]
fn every_kind_of_buffer_opens_and_shared_bytes_stay_as_they_are() {
    let chain = chain([Provider::aesgcm([key("a", 1)])]);
    let stored = write(&chain, OBJECT);
    let shared = Bytes::from(stored.clone());
    let inputs = || -> [Stored; 4] {
        [
            stored.clone().into(),
            shared.clone().into(),
            Bytes::from(stored.clone()).into(),
            BytesMut::from(&stored[..]).into(),
        ]
    };
    let open = |input| chain.transform_from_storage(input, &cx()).now().unwrap().data;
    assert_eq!(inputs().map(|input| open(input).into_vec()), [OBJECT; 4]);
    assert_eq!(inputs().map(|input| open(input).into_bytes()), [OBJECT; 4]);
    assert_eq!(shared, stored);
}

/// Stores the plaintext as it is, and answers only when awaited.
struct Remote(Arc<AtomicBool>);

impl Transformer for Remote {
    fn open(&self, stored: Stored<'_>, _: &Context<'_>) -> Op<Opened> {
        let (stored, is_up) = (stored.into_owned(), self.0.clone());
        Op::new(async move {
            is_up.load(Ordering::Relaxed).then(|| Opened::new(stored)).ok_or(Error::new(Unavailable, "down"))
        })
    }

    fn seal(&self, plain: &[u8], _: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        Op::ready(Ok([&out, plain].concat()))
    }

    fn refresh(&self) -> Op<()> {
        Op::ready(Ok(()))
    }

    fn check_health(&self) -> Op<()> {
        Op::ready(Ok(()))
    }
}

#[tokio::test]
async fn a_custom_provider_can_wait_and_its_outage_outranks_other_errors() {
    let is_up = Arc::new(AtomicBool::new(true));
    let remote = || Ok(Provider::custom("k8s:enc:aesgcm:v1:a:", Remote(is_up.clone())));
    let local = |fill| Provider::aesgcm([key("a", fill)]);
    let (stored, mixed) = (write(&chain([remote()]), OBJECT), chain([local(1), remote(), local(2)]));
    assert_eq!(kind(mixed.transform_from_storage(&stored, &cx()).now()), WouldBlock);
    assert_eq!(*mixed.transform_from_storage(&stored, &cx()).await.unwrap().data, *OBJECT);
    assert_eq!(is_stale(&mixed, &write(&chain([local(2)]), OBJECT)), Ok(true));

    is_up.store(false, Ordering::Relaxed);
    assert!(mixed.transform_from_storage(&stored, &cx()).await.unwrap_err().is_retryable());
    assert_eq!(is_stale(&mixed, &write(&chain([local(2)]), OBJECT)), Ok(true));
}

#[test]
fn headers_find_the_end_of_a_name_with_a_time_in_it() {
    for name in ["key1", "key-2022-08-08T16:08:16Z", "key-2022-08-08T16:08:16-07:00", "é"] {
        for provider in [Provider::aescbc, Provider::aesgcm, Provider::secretbox] {
            let stored = write(&chain([provider(vec![key(name, 1)])]), OBJECT);
            assert_eq!(Header::parse(&stored).unwrap().name(), Some(name));
        }
    }
    assert_eq!(Header::parse(b"k8s:enc:aesgcm:v1:\xff").unwrap().name(), None);
    assert_eq!(kind(Header::parse(b"k8s:enc:aesgcm")), Undecryptable);
}

struct Careless;

impl Transformer for Careless {
    fn open(&self, stored: Stored<'_>, _: &Context<'_>) -> Op<Opened> {
        Op::ready(Ok(Opened::new(stored)))
    }

    fn seal(&self, plain: &[u8], _: &Context<'_>, _: Vec<u8>) -> Op<Vec<u8>> {
        Op::ready(Ok(plain.into()))
    }

    fn refresh(&self) -> Op<()> {
        Op::ready(Ok(()))
    }

    fn check_health(&self) -> Op<()> {
        Op::ready(Ok(()))
    }
}

#[test]
fn a_custom_provider_that_drops_the_prefix_writes_nothing() {
    assert_eq!(try_write(&chain([Ok(Provider::custom("k8s:enc:mine:v1:", Careless))])), Err(InvalidInput));
}

#[test]
fn an_observed_chain_reports_each_call_with_its_resource() {
    let seen = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let events = seen.clone();
    let observer = move |event: &k8s_enc::Event<'_>| {
        if let k8s_enc::Event::Transformed { resource, direction, key_name, error, .. } = event {
            let error = error.map(|error| error.kind());
            events.lock().unwrap().push(format!("{resource} {direction:?} {key_name:?} {error:?}"));
        }
    };
    let observed =
        chain([Provider::aesgcm([key("a", 1)])]).observed("secrets", std::sync::Arc::new(observer));
    assert_eq!(is_stale(&observed, &write(&observed, OBJECT)), Ok(false));
    assert_eq!(is_stale(&observed, OBJECT), Err(UnknownKey));
    assert_eq!(
        *seen.lock().unwrap(),
        [
            r#"secrets ToStorage Some("a") None"#,
            r#"secrets FromStorage Some("a") None"#,
            "secrets FromStorage None Some(UnknownKey)",
        ]
    );
}

#[test]
fn identity_leaves_a_custom_providers_prefix_alone() {
    let mine = || Ok(Provider::custom("mine:", chain([Provider::aesgcm([key("a", 1)])])));
    let (stored, both) = (write(&chain([mine()]), OBJECT), chain([Ok(Provider::identity()), mine()]));
    assert_eq!([&stored[..], OBJECT].map(|stored| is_stale(&both, stored)), [Ok(true), Ok(false)]);
    assert_eq!(is_stale(&both, &stored[..stored.len() - 1]), Err(Undecryptable));
    assert_eq!(kind(both.transform_to_storage(&stored, &cx()).now()), InvalidInput);
    assert_eq!(kind(both.transform_bytes_to_storage(stored.into(), &cx()).now()), InvalidInput);
}

#[test]
fn a_custom_provider_may_have_no_prefix() {
    let bare = chain([Ok(Provider::custom("", chain([Provider::aesgcm([key("a", 1)])])))]);
    assert!(!bare.is_identity() && write(&bare, OBJECT) != OBJECT);
    assert_eq!(is_stale(&bare, &write(&bare, OBJECT)), Ok(false));
}

#[test]
fn thousands_of_entries_can_wait_in_turn() {
    let down = Provider::custom("k8s:enc:a:", Remote(Arc::new(false.into())));
    assert_eq!(is_stale(&Chain::new(vec![down; 20_000]).unwrap(), b"k8s:enc:a:"), Err(Unavailable));
}
