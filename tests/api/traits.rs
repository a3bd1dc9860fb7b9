//! Auto traits are part of the API, and the listing in `public-api.txt` cannot show a future's.

use std::fmt::Debug;

fn shareable<T: Send + Sync + Debug + 'static>() {}

macro_rules! assert_shareable {
    ($($type:ty),* $(,)?) => { $(shareable::<$type>();)* };
}

/// Checked by the compiler.
const _: fn() = || {
    use k8s_enc::*;

    fn spawnable<T: Future + Send + Unpin + 'static>() {}
    spawnable::<Op<Opened>>();
    spawnable::<ListOp<'static, Opened>>();
    assert_shareable!(Chain, Provider, Key, Secret, Plaintext, Opened, Stored<'static>, Error, ErrorKind);
    assert_shareable!(Context<'static>, Header<'static>, Event<'static>, Direction);
    assert_shareable!(kms::Kms, kms::Options, kms::Service, kms::Status, kms::Wrapped, kms::Version);
    let _ = |_: &dyn Transformer, _: &dyn Observer, _: &dyn Clock| ();

    #[cfg(feature = "config")]
    {
        use k8s_enc::config::*;
        assert_shareable!(
            Config,
            ConfigError,
            Finding,
            Rule,
            ProviderConfig,
            KmsConfig,
            Loader,
            Registry,
            Reloader,
            LiveChain,
            ByKey
        );
    }
    #[cfg(feature = "compression")]
    assert_shareable!(
        compression::Compressed<Chain>,
        compression::Content<'static>,
        config::CompressionConfig
    );
    assert_shareable!(testing::FakeKms, testing::ManualClock, testing::Seeded);
    assert_shareable!(testing::Generator<'static>, testing::Case, testing::Sample, kms::Envelope);
    #[cfg(feature = "metrics")]
    assert_shareable!(metrics::Metrics);
    #[cfg(feature = "etcd")]
    assert_shareable!(etcd::EtcdStore, etcd::Options);
};

#[cfg(feature = "rotation")]
const _: fn() = || {
    use k8s_enc::config::{Loader, Registry};
    use k8s_enc::resource::{KcpLayout, KubernetesLayout, Location};
    use k8s_enc::rotation::*;

    assert_shareable!(
        Scan<'static, MemoryStore>,
        MemoryStore,
        Record,
        Page,
        Swap,
        Scope,
        Cancel,
        Checkpoint,
        Census
    );
    assert_shareable!(
        RewriteOptions,
        RewriteReport,
        VerifyReport,
        Summary,
        Problem,
        Proof,
        Plan,
        k8s_enc::config::Hazard
    );
    assert_shareable!(KubernetesLayout, KcpLayout, Location<'static>);

    #[expect(dead_code)]
    fn every_job_is_send(
        scan: &Scan<'_, impl Store>,
        registry: &Registry,
        plan: &mut Plan,
        operator: &mut impl Operator,
    ) {
        fn send(_: impl Future + Send) {}
        send(scan.census());
        send(scan.rewrite(registry, RewriteOptions::new()));
        send(scan.verify(registry));
        send(plan.run(scan, &Loader::new(), RewriteOptions::new(), operator));
    }
};
