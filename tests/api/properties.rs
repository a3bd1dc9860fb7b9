use k8s_enc::{Chain, Context, ErrorKind, Header, Key, Provider};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::support::*;

const AUTHENTICATED: &[&str] = &[
    "aesgcm",
    "secretbox",
    #[cfg(feature = "testing")]
    "kms:v1",
    #[cfg(feature = "testing")]
    "kms:v2",
];

fn provider(kind: &str, secret: &[u8]) -> k8s_enc::Result<Provider> {
    match kind {
        "aescbc" => Provider::aescbc([Key::new("k", secret)]),
        "aesgcm" => Provider::aesgcm([Key::new("k", secret)]),
        #[cfg(feature = "testing")]
        "kms:v1" => k8s_enc::testing::Seeded::new(secret[0].into()).kms_v1("k", &Default::default()),
        #[cfg(feature = "testing")]
        "kms:v2" => k8s_enc::testing::Seeded::new(secret[0].into()).kms_v2("k", &Default::default()),
        _ => Provider::secretbox([key("k", secret[0])]),
    }
}

fn chains(kinds: Vec<&'static str>) -> impl Strategy<Value = Chain> {
    (select(kinds), any::<[u8; 32]>(), select(vec![16, 24, 32]))
        .prop_map(|(kind, secret, len)| chain([provider(kind, &secret[..len])]))
}

fn all_kinds() -> Vec<&'static str> {
    [AUTHENTICATED, &["aescbc"]].concat()
}

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

proptest! {
    #![proptest_config(config(500))]

    #[test]
    fn what_is_written_is_read(chain in chains(all_kinds()), plain in vec(any::<u8>(), 0..600), repeat in select(vec![1, 1, 40]), etcd_key: Vec<u8>) {
        let (plain, cx) = (plain.repeat(repeat), Context::new(&etcd_key));
        let stored = chain.transform_to_storage(&plain, &cx).wait()?;
        prop_assert_ne!(&stored, &chain.transform_to_storage(&plain, &cx).wait()?);
        for opened in [chain.transform_from_storage(&stored, &cx), chain.transform_from_storage(stored.clone(), &cx)] {
            let opened = opened.wait()?;
            prop_assert_eq!((&*opened.data, opened.stale), (&plain[..], false));
        }
    }

    #[test]
    fn junk_after_a_prefix_is_an_error_or_unauthenticated(kind in select(all_kinds()), junk in vec(any::<u8>(), 0..80)) {
        let version = if kind.contains(':') { "" } else { ":v1" };
        let stored = [format!("k8s:enc:{kind}{version}:k:").as_bytes(), &junk].concat();
        prop_assert!(Header::parse(&stored)?.is_encrypted());
        match chain([provider(kind, &[1; 32]), Ok(Provider::identity())]).transform_from_storage(stored, &cx()).wait() {
            Ok(opened) => prop_assert!(kind == "aescbc" && !opened.authenticated),
            Err(error) => prop_assert!(matches!(error.kind(), ErrorKind::Undecryptable | ErrorKind::Rejected)),
        }
    }
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn any_truncation_or_bit_flip_of_an_authenticated_value_fails(chain in chains(AUTHENTICATED.into()), plain in vec(any::<u8>(), 0..50)) {
        let stored = write(&chain, &plain);
        let cuts = (0..stored.len()).map(|len| stored[..len].to_vec());
        let flips = (0..stored.len() * 8).map(|bit| {
            let mut flipped = stored.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            flipped
        });
        for damaged in cuts.chain(flips) {
            prop_assert!(chain.transform_from_storage(&damaged, &cx()).wait().is_err(), "{damaged:?}");
        }
    }
}
