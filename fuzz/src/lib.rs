//! Inputs that several targets share.

use arbitrary::Arbitrary;
use k8s_enc::testing::{FakeKms, Seeded};
use k8s_enc::{Chain, Context, ErrorKind, Opened, Provider};

pub const ETCD_KEY: &str = "/registry/secrets/default/db";

/// A provider from a small pool, so that names repeat and overlap.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Spec {
    pub kind: Kind,
    name: u8,
    other_secret: bool,
}

#[derive(Arbitrary, Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Identity,
    AesCbc,
    AesGcm,
    Secretbox,
    KmsV1,
    KmsV2,
}

impl Spec {
    pub fn provider(self) -> Provider {
        let name = ["a", "a:b", "a:", "key1"][usize::from(self.name % 4)];
        let seeded = Seeded::new(self.other_secret.into());
        match self.kind {
            Kind::Identity => Ok(Provider::identity()),
            Kind::AesCbc => seeded.aescbc(name),
            Kind::AesGcm => seeded.aesgcm(name),
            Kind::Secretbox => seeded.secretbox(name),
            Kind::KmsV1 => seeded.kms_v1(name, &FakeKms::new()),
            Kind::KmsV2 => seeded.kms_v2(&name.replace(':', "-"), &FakeKms::new()),
        }
        .unwrap()
    }
}

pub fn chain(specs: &[Spec]) -> Chain {
    Chain::new(specs.iter().map(|spec| spec.provider())).unwrap()
}

/// Replaces `len` bytes at `at` with others.
#[derive(Arbitrary, Debug)]
pub struct Edit<'a> {
    at: u16,
    len: u8,
    with: &'a [u8],
}

pub fn edited(value: &[u8], edits: &[Edit<'_>]) -> Vec<u8> {
    let mut value = value.to_vec();
    for edit in edits {
        let at = usize::from(edit.at) % (value.len() + 1);
        value.splice(at..value.len().min(at + usize::from(edit.len)), edit.with.iter().copied());
    }
    value
}

pub fn write(chain: &Chain, plain: &[u8]) -> Option<Vec<u8>> {
    chain.transform_to_storage(plain, &Context::new(ETCD_KEY)).wait().ok()
}

/// Reads twice: borrowed and cold, then owned and with whatever the first read cached.
pub fn read(chain: &Chain, stored: &[u8]) -> Result<Opened, ErrorKind> {
    let cx = Context::new(ETCD_KEY);
    let borrowed = chain.transform_from_storage(stored, &cx).wait();
    let owned = chain.transform_from_storage(stored.to_vec(), &cx).wait();
    match (borrowed, owned) {
        (Ok(a), Ok(b)) if (&*a.data, a.stale, a.authenticated) == (&*b.data, b.stale, b.authenticated) => {
            Ok(a)
        }
        (Err(a), Err(b)) if a.kind() == b.kind() => {
            assert_printable(&a.to_string());
            Err(a.kind())
        }
        differing => panic!("the two reads differ: {differing:?}"),
    }
}

pub fn assert_printable(text: &str) {
    assert!(!text.contains(char::is_control), "{text:?}");
}

/// The data and whether it is stale, or the kind of failure.
pub fn outcome(result: &k8s_enc::Result<Opened>) -> Result<(&[u8], bool), ErrorKind> {
    result.as_ref().map(|opened| (&*opened.data, opened.stale)).map_err(k8s_enc::Error::kind)
}
