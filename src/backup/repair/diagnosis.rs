//! Whether a value that does not open is lost for good.

use std::slice;

use futures_util::future::join_all;

use crate::config::Registry;
use crate::error::{Error, ErrorKind, GrpcCode, Result};
use crate::format::content::{Content, parses_to_its_end};
use crate::format::header::{Header, is_encrypted};
use crate::format::object::looks_like_object;
use crate::resource::Location;
use crate::rotation::report::summary::Outcome;
use crate::rotation::scan::judge::{Judge, Judgement};
use crate::rotation::scan::patience::wait;
use crate::rotation::{Record, Scan, Store};
use crate::value::{Context, Plaintext};

/// Each rewrite through a shim adds a layer.
const MAX_LAYERS: usize = 8;

pub(super) enum Diagnosis {
    /// Bookkeeping, a key of no known resource that stands in nobody's way, or one out of scope.
    NoObject,
    /// If it opens only after layers of encryption have been taken off, `wrapped` says so.
    Opens {
        resource: String,
        plain: Plaintext,
        wrapped: Option<Error>,
        is_malformed: bool,
    },
    Lost {
        resource: String,
        cause: Error,
    },
    /// It does not open now, or not here.
    InDoubt(Error),
}

pub(super) struct Doctor<'a, S> {
    scan: &'a Scan<'a, S>,
    registry: Registry,
    judge: Judge<'a, S>,
    /// The prefix of each KMS that failed its check. Each of its values would otherwise take a timeout.
    down: Vec<(String, Error)>,
}

impl<'a, S: Store> Doctor<'a, S> {
    pub(super) async fn new(scan: &'a Scan<'a, S>, registry: &Registry) -> Result<Self> {
        let providers = registry.kms_providers();
        let checks = join_all(providers.iter().map(|kms| wait(kms.poll(), &scan.cancel))).await;
        scan.cancel.check()?;
        let down =
            providers.iter().zip(checks).filter_map(|(kms, check)| Some((kms.prefix().into(), check.err()?)));
        Ok(Self { scan, registry: registry.clone(), judge: Judge::new(scan, registry), down: down.collect() })
    }

    pub(super) async fn diagnose(&mut self, stored: &Record) -> Result<Diagnosis> {
        self.judge.load_definitions(slice::from_ref(stored)).await?;
        let (mut record, mut wrapped) = (stored.clone(), None);
        for _ in 0..MAX_LAYERS {
            if let Some((_, error)) =
                self.down.iter().find(|(prefix, _)| record.value.starts_with(prefix.as_bytes()))
            {
                return Ok(Diagnosis::InDoubt(error.clone()));
            }
            let cause = match self.judge.judge(&record).await {
                Judgement::Object { resource, opened } => {
                    let is_malformed = !opened.authenticated && !parses_to_its_end(&opened.data);
                    return Ok(Diagnosis::Opens { resource, plain: opened.data, wrapped, is_malformed });
                }
                Judgement::Other(Outcome::Failed(cause)) => cause,
                Judgement::Other(_) => return Ok(Diagnosis::NoObject),
            };
            let Location::Object(object) = self.scan.layout.locate(&stored.key) else {
                return Ok(Diagnosis::InDoubt(cause));
            };
            if !is_loss(&cause, &record.value) {
                return Ok(Diagnosis::InDoubt(cause));
            }
            if self.judge.may_be_anothers(stored, &object).await? {
                return Ok(Diagnosis::InDoubt(
                    cause.followed_by("it may be another server's, so name its resource in the config"),
                ));
            }
            let opening = self
                .registry
                .chain(&object.resource)
                .transform_from_storage(&record.value, &Context::new(&record.key));
            let opened = match wait(opening, &self.scan.cancel).await {
                Err(error) if !is_loss(&error, &record.value) => return Ok(Diagnosis::InDoubt(error)),
                opened => opened.ok(),
            };
            match opened.as_ref().and_then(|opened| Content::of(&opened.data).ok()) {
                Some(inner) if is_encrypted(inner.bytes()) => record.value = inner.bytes().to_vec().into(),
                _ => return Ok(Diagnosis::Lost { resource: object.resource.into(), cause }),
            }
            wrapped.get_or_insert(cause);
        }
        Ok(wrapped.map_or(Diagnosis::NoObject, Diagnosis::InDoubt))
    }
}

fn is_loss(error: &Error, value: &[u8]) -> bool {
    match error.kind() {
        ErrorKind::UnknownKey => match Header::parse(value) {
            // An unencrypted object only needs `identity`.
            Ok(header) if !header.is_encrypted() => !looks_like_object(value),
            // A newer release may have more providers.
            Ok(header) => matches!(
                (header.provider(), header.version()),
                ("aescbc" | "aesgcm" | "secretbox" | "kms", Some("v1")) | ("kms", Some("v2"))
            ),
            Err(_) => true,
        },
        ErrorKind::Undecryptable | ErrorKind::DamagedFrame => true,
        // A healthy KMS says this of the value. Its other refusals speak of the caller, or of a key that is only disabled.
        ErrorKind::Rejected => matches!(
            error.grpc_code(),
            Some(GrpcCode::InvalidArgument | GrpcCode::NotFound | GrpcCode::DataLoss)
        ),
        _ => false,
    }
}
