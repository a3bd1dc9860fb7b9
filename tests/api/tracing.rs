//! The observer that logs.

use std::fmt::{Debug, Write};
use std::sync::{Arc, Mutex};

use k8s_enc::Context;
use k8s_enc::kms::Version;
use k8s_enc::testing::{FakeKms, Fault};
use k8s_enc::tracing::Tracing;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::support::configs::{config, kms, loader};
use crate::support::*;

/// Keeps each event as a line, without its timing.
#[derive(Default)]
struct Lines(Mutex<Vec<String>>);

impl Subscriber for Lines {
    fn event(&self, event: &Event<'_>) {
        assert_eq!(event.metadata().target(), "k8s_enc");
        let mut line = event.metadata().level().to_string();
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "elapsed" => {}
            "message" => write!(line, " {value:?}").unwrap(),
            name => write!(line, " {name}={value:?}").unwrap(),
        });
        self.0.lock().unwrap().push(line);
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn events_are_logged_at_their_levels_escaped_and_without_plaintext() {
    let (lines, fake, file) =
        (Arc::new(Lines::default()), FakeKms::new(), tempfile::NamedTempFile::new().unwrap());
    tracing::subscriber::with_default(lines.clone(), || {
        std::fs::write(&file, config("secrets", [kms(Version::V2, "vault")]).file()).unwrap();
        let reloader = loader(&fake).observer(Arc::new(Tracing)).watch(file.path()).unwrap();
        let chain = reloader.current().chain("secrets");
        let stored = write(&chain, OBJECT);
        chain.transform_from_storage(stored, &Context::new(b"/a\n\xff")).wait().unwrap_err();
        for fault in [Fault::Down, Fault::EmptyKeyId] {
            fake.set_fault(Some(fault));
            reloader.current().kms_providers()[0].poll().wait().unwrap_err();
        }
        std::fs::write(&file, "{").unwrap();
        reloader.reload().wait().unwrap_err();
    });
    let log = lines.0.lock().unwrap().join("\n");
    for line in [
        "INFO a config came into force hash=\"sha256:",
        "DEBUG a KMS call succeeded provider=vault method=\"/v2.KeyManagementService/Encrypt\"",
        "DEBUG a KMS named its key provider=vault key_id=kek-1",
        "TRACE a write succeeded resource=secrets etcd_key=/registry/secrets/default/db prefix=k8s:enc:kms:v2:vault:",
        r"WARN a read failed resource=secrets etcd_key=/a\n\xff prefix=k8s:enc:kms:v2:vault: kind=Undecryptable error=",
        "WARN a KMS call failed provider=vault method=\"/v2.KeyManagementService/Status\" kind=Unavailable",
        "WARN a KMS named an invalid key ID provider=vault len=0",
        "WARN a reload failed, so the last good config stays error=",
    ] {
        assert_says(&log, line);
    }
    assert!(!log.contains("plaintext"), "{log}");
}
