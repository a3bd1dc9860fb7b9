//! The same calls on a chain, a wrapper and a `dyn`, and one operation after another.

use std::sync::Arc;

use k8s_enc::bytes::Bytes;
use k8s_enc::kms::{Kms, Service};
use k8s_enc::testing::FakeKms;
use k8s_enc::{Chain, Context, ErrorKind, Op, Opened, Provider, Stored, Transformer};

use crate::support::*;

/// Says nothing that it need not.
struct Wrapper(Chain);

impl Transformer for Wrapper {
    fn open(&self, stored: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        self.0.open(stored, cx)
    }

    fn seal(&self, plain: &[u8], cx: &Context<'_>, out: Vec<u8>) -> Op<Vec<u8>> {
        self.0.seal(plain, cx, out)
    }

    fn refresh(&self) -> Op<()> {
        self.0.refresh()
    }

    fn check_health(&self) -> Op<()> {
        self.0.check_health()
    }
}

fn gcm() -> Chain {
    chain([Provider::aesgcm([key("a", 1)])])
}

macro_rules! make_every_call {
    ($($transformer:expr),*) => {$(
        let transformer = $transformer;
        let stored = [
            transformer.transform_to_storage(OBJECT, &cx()).now(),
            transformer.transform_bytes_to_storage(Bytes::from(OBJECT), &cx()).now().map(Vec::from),
            transformer.transform_list_to_storage([(OBJECT, cx())]).wait().remove(0),
        ]
        .map(Result::unwrap);
        assert!(stored.iter().all(|stored| stored != OBJECT) && !transformer.is_identity());
        assert_eq!(transformer.transform_from_storage(stored[0].clone(), &cx()).now().unwrap().data, OBJECT);
        let opened = transformer.transform_list_from_storage(stored.map(|stored| (stored, cx()))).wait();
        assert!(opened.into_iter().all(|opened| opened.unwrap().data == OBJECT));
    )*};
}

#[test]
fn a_chain_and_a_dyn_have_every_call() {
    let boxed: Box<dyn Transformer> = Box::new(Wrapper(gcm()));
    make_every_call!(gcm(), Arc::new(gcm()), &*boxed, &boxed);
}

#[test]
fn the_extension_gives_a_wrapper_every_call_and_breaks_none() {
    use k8s_enc::TransformerExt;

    let shared: Arc<dyn Transformer + Send + Sync> = Arc::new(gcm());
    make_every_call!(Wrapper(gcm()), gcm(), Arc::new(gcm()), &*shared, &shared);
}

#[test]
fn a_wrapper_that_says_nothing_is_not_identity() {
    let transformers: [Box<dyn Transformer>; 2] =
        [Box::new(Chain::identity()), Box::new(Wrapper(Chain::identity()))];
    assert_eq!(
        transformers.map(|it| (it.is_identity(), it.is_identity_at(&cx()))),
        [(true, true), (false, false)]
    );
}

#[test]
fn a_dyn_passes_bytes_through_uncopied() {
    let (identity, shared): (Arc<dyn Transformer>, _) =
        (Arc::new(Chain::identity()), Bytes::from(OBJECT.to_vec()));
    assert_eq!(
        identity.transform_bytes_to_storage(shared.clone(), &cx()).now().unwrap().as_ptr(),
        shared.as_ptr()
    );
}

#[test]
fn one_operation_follows_another() {
    let kms = chain([Kms::new("k", Service::v1(FakeKms::new())).map(Provider::kms)]);
    let reencrypt = |from: &Chain, stored: &[u8], to: Chain| {
        let read = from.transform_from_storage(stored, &cx());
        read.and_then_op(move |opened| to.transform_to_storage(&opened.into_parts().0, &cx()))
    };
    let local = reencrypt(&Chain::identity(), OBJECT, gcm()).now().unwrap();
    let waiting = reencrypt(&gcm(), &local, kms.clone()).try_now().unwrap_err();
    assert_eq!(is_stale(&kms, &waiting.wait().unwrap()), Ok(false));
    assert_eq!(kind(reencrypt(&gcm(), OBJECT, kms).now()), ErrorKind::UnknownKey);
}

#[test]
fn a_service_can_be_called_and_so_wrapped() {
    let chain = chain([Kms::new("k", Service::v2(Service::v2(FakeKms::new()))).map(Provider::kms)]);
    assert_eq!(is_stale(&chain, &write(&chain, OBJECT)), Ok(false));
    let status = pollster::block_on(k8s_enc::kms::V2Service::status(&Service::v1(FakeKms::new())));
    assert_eq!(kind(status), ErrorKind::InvalidInput);
}
