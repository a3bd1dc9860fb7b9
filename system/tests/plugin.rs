//! The gRPC client against plugins on two other gRPC stacks.

use std::sync::Arc;
use std::time::Duration;

use k8s_enc::ErrorKind::{Rejected, Unavailable};
use k8s_enc::kms::{Kms, Options, Version};
use k8s_enc::testing::ManualClock;
use k8s_enc::{Chain, Provider, Transformer};
use serde_json::json;

use testkit::plugins::Plugin;
use testkit::support::*;

struct Client {
    clock: Arc<ManualClock>,
    kms: Kms,
    chain: Chain,
}

impl Client {
    fn new(plugin: &Plugin, version: Version, timeout: Duration) -> Self {
        let (mut entry, clock) = (plugin.entry(version, "k"), Arc::new(ManualClock::new()));
        entry.timeout = timeout;
        let service = k8s_enc::grpc::connect(&entry).unwrap();
        let kms = Kms::with_options("k", service, Options::new().clock(clock.clone())).unwrap();
        Self { clock, chain: chain([Ok(Provider::kms(kms.clone()))]), kms }
    }

    /// Moves past the coast, so that the next write needs the plugin.
    fn later(&self) -> &Chain {
        self.clock.advance(Duration::from_secs(181));
        &self.chain
    }
}

const SHORT: Duration = Duration::from_secs(5);
const LONG: Duration = Duration::from_secs(60);

fn each_kind(test: impl Fn(Plugin, Version) + Sync) {
    std::thread::scope(|scope| {
        for (is_abstract, version) in
            [(false, Version::V1), (true, Version::V1), (false, Version::V2), (true, Version::V2)]
        {
            let test = &test;
            scope.spawn(move || test(Plugin::new(is_abstract), version));
            scope.spawn(move || test(Plugin::on_grpc_go(is_abstract, version), version));
        }
    });
}

#[test]
fn a_plugin_that_is_absent_then_killed_then_hung_is_unavailable_and_recovers() {
    each_kind(|mut plugin, version| {
        let client = Client::new(&plugin, version, SHORT);
        let error = client.chain.check_health().wait().unwrap_err();
        assert!(error.is_retryable() && error.to_string().contains("kms.sock"), "{error}");
        plugin.start();
        let stored = write(client.later(), OBJECT);

        plugin.process = None;
        assert_eq!(
            (try_write(client.later()), is_stale(&client.chain, &stored)),
            (Err(Unavailable), Ok(false))
        );
        plugin.start();
        client.kms.purge();
        assert_eq!(is_stale(client.later(), &stored), Ok(false));

        plugin.process.as_ref().unwrap().signal(libc::SIGSTOP);
        assert_says(
            client.later().transform_to_storage(OBJECT, &cx()).wait().unwrap_err(),
            "DeadlineExceeded",
        );
        assert_eq!(is_stale(&client.chain, &stored), Ok(false));
        plugin.process.as_ref().unwrap().signal(libc::SIGCONT);
        assert!(try_write(client.later()).is_ok());
    });
}

#[test]
fn a_call_waits_for_a_plugin_that_starts_late() {
    each_kind(|mut plugin, version| {
        let client = Client::new(&plugin, version, LONG);
        let op = client.chain.transform_to_storage(OBJECT, &cx());
        let early = std::thread::spawn(|| op.wait());
        plugin.start();
        let stored = early.join().unwrap().unwrap();
        assert_eq!(is_stale(&Client::new(&plugin, version, LONG).chain, &stored), Ok(false));
    });
}

#[tokio::test]
async fn bad_answers_to_status_are_named_and_pass() {
    let plugin = Plugin::started();
    let client = Client::new(&plugin, Version::V2, LONG);
    let stored = client.chain.transform_to_storage(OBJECT, &cx()).await.unwrap();
    for (status, why) in [
        (json!({"healthz": "sealed\n"}), r#"Status says "sealed\n""#),
        (json!({"key_id": ""}), "a key ID of 0 bytes"),
        (json!({"key_id": "k".repeat(1025)}), "a key ID of 1025 bytes"),
        (json!({"key_id": "kek-2"}), r#"Encrypt used key ID "kek-1", but Status names "kek-2""#),
        (json!({"version": "v2beta1"}), "changed its version"),
    ] {
        plugin.set_status(status);
        assert_says(client.later().refresh().await.unwrap_err(), why);
        assert_eq!(
            (try_write(&client.chain), is_stale(&client.chain, &stored)),
            (Err(Unavailable), Ok(false))
        );
        plugin.set_status(json!({}));
        assert!(try_write(client.later()).is_ok());
    }
    for (key_id, stale) in [("kek-2", true), ("kek-1", false)] {
        plugin.set_key_id(key_id);
        client.later().refresh().await.unwrap();
        assert_eq!(is_stale(&client.chain, &stored), Ok(stale));
    }
}

#[test]
fn decrypt_gets_the_annotations_back_and_its_refusal_is_not_an_outage() {
    let plugin = Plugin::started();
    let [writer, reader] = [0, 1].map(|_| Client::new(&plugin, Version::V2, LONG).chain);
    let mut stored = write(&writer, OBJECT);
    assert_eq!(is_stale(&reader, &stored), Ok(false));
    let last_annotation_byte = stored.len() - 3;
    stored[last_annotation_byte] ^= 1;
    assert_eq!(is_stale(&reader, &stored), Err(Rejected));
}

#[test]
fn a_grpc_go_plugin_rotates_its_key_and_calls_a_refusal_unknown() {
    let mut plugin = Plugin::on_grpc_go(false, Version::V2);
    plugin.start();
    let [writer, reader] = [0, 1].map(|_| Client::new(&plugin, Version::V2, LONG));
    let mut stored = write(&writer.chain, OBJECT);
    plugin.set_key_id("kek-2");
    assert_eq!((is_stale(&reader.chain, &stored), reader.kms.key_id()), (Ok(true), Some("kek-2".into())));
    let last_wrapped_byte = stored.len() - 3;
    stored[last_wrapped_byte] ^= 1;
    let error = reader.chain.transform_from_storage(stored, &cx()).wait().unwrap_err();
    assert_eq!(error.kind(), Unavailable);
    assert_says(error, "Unknown: cipher: message authentication failed");
}
