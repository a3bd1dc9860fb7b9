//! KMS v2: following the plugin's key ID, and holding the seed that writes.

use std::sync::Arc;
use std::time::Duration;

use super::V2;
use super::seed::Seed;
use crate::error::{Error, ErrorKind, Result};
use crate::format::envelope::{MAX_KEY_ID_LEN, SourceType};
use crate::kms::common::bad_answer;
use crate::kms::probe::MaxAge;
use crate::kms::service::{Status, method};
use crate::observe::Event;
use crate::op::Op;
use crate::secret::Secret;
use crate::support::clock::Moment;
use crate::support::escape::quoted;
use crate::support::random::Random;
use crate::support::sync::locked;

/// How long writes go on after the last good Status.
const COAST: Duration = Duration::from_secs(3 * 60);

/// What the last good Status left: a healthy answer, and a seed under the key ID that it named.
pub(super) struct Current {
    pub(super) seed: Arc<Seed>,
    confirmed: Moment,
}

impl Current {
    #[inline]
    pub(super) fn may_write(&self, now: Moment) -> bool {
        now.since(self.confirmed).is_none_or(|age| age <= COAST)
    }

    #[inline]
    pub(super) fn is_out_of_date(&self, now: Moment) -> bool {
        now.since(self.confirmed).is_some_and(|age| age >= MaxAge::POLL.good)
    }
}

/// A try for a Status, which a read has begun.
#[derive(Clone, Copy)]
pub(super) struct Round {
    begun: Moment,
    is_first: bool,
}

impl V2 {
    pub(in crate::kms) fn seed(&self) -> Option<Arc<Seed>> {
        self.current.load().as_ref().map(|current| Arc::clone(&current.seed))
    }

    pub(in crate::kms) fn check(self: &Arc<Self>, max_age: MaxAge) -> Op<()> {
        self.probe.ask(max_age, Arc::clone(self).poll())
    }

    pub(in crate::kms) fn refresh(self: &Arc<Self>) -> Op<()> {
        self.seeds.sweep();
        self.check(MaxAge::POLL)
    }

    /// Whether a read that finds the Status out of date should wait for a new one.
    ///
    /// All wait for the first try. Once that has failed or been given up, one read in 10 s waits, so that a
    /// plugin that hangs does not hold up the rest.
    pub(super) fn is_worth_waiting_for(&self) -> bool {
        let (now, timeout) = (self.common.now(), self.common.options.timeout);
        let mut round = locked(self.round.lock());
        if let Some(Round { begun, is_first }) = *round
            && let Some(age) = now.since(begun).filter(|age| *age < timeout.max(MaxAge::POLL.bad))
        {
            return is_first && age < timeout;
        }
        *round = Some(Round { begun: now, is_first: round.is_none() });
        true
    }

    async fn poll(self: Arc<Self>) -> Result<()> {
        let confirmed = self.common.now();
        let status = self.common.call(method::V2_STATUS, self.service.status()).await?;
        self.validate(&status)?;
        let seed = match self.seed().filter(|seed| seed.key_id == status.key_id) {
            Some(seed) => seed,
            None => self.new_seed(&status.key_id).await?,
        };
        if let Some(outgoing) = self.seed().filter(|outgoing| !Arc::ptr_eq(outgoing, &seed)) {
            self.seeds.insert(&outgoing.trailer, Arc::clone(&outgoing));
        }
        self.current.store(Some(Arc::new(Current { seed, confirmed })));
        *locked(self.round.lock()) = None;
        Ok(())
    }

    fn validate(&self, Status { version, healthz, key_id }: &Status) -> Result<()> {
        let valid = (1..=MAX_KEY_ID_LEN).contains(&key_id.len());
        self.common.emit(Event::KmsStatus { provider: &self.common.name, key_id, valid });
        let fault = |what: String| Err(not_ready(format!("Status {what}")));
        if healthz != "ok" {
            return fault(format!("says {}", quoted(healthz)));
        }
        if version != "v2" && version != "v2beta1" {
            return fault(format!("has version {}, not v2 or v2beta1", quoted(version)));
        }
        let first_version = self.version.get_or_init(|| version.clone());
        if version != first_version {
            return fault(format!("changed its version to {version}"));
        }
        if !valid {
            return fault(format!("has a key ID of {} bytes, not 1 to {MAX_KEY_ID_LEN}", key_id.len()));
        }
        Ok(())
    }

    async fn new_seed(&self, key_id: &str) -> Result<Arc<Seed>> {
        let secret = Secret::generate_from(&self.common.options.random)?;
        let wrapped = self.common.call(method::V2_ENCRYPT, self.service.encrypt(&secret, &uid()?)).await?;
        let source = wrapped.as_source(SourceType::Seed);
        source.validate().map_err(|fault| bad_answer(format_args!("Encrypt: {fault}")))?;
        if source.key_id != key_id {
            let (used, named) = (quoted(source.key_id), quoted(key_id));
            return Err(not_ready(format!("Encrypt used key ID {used}, but Status names {named}")));
        }
        Seed::new(&source, &secret).map(Arc::new)
    }
}

/// Plugins give such answers while they start or change keys, so asking again may help.
fn not_ready(message: String) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}

/// A fresh ID for one call: a random UUID, as kube-apiserver sends.
pub(super) fn uid() -> Result<String> {
    let hex = format!("{:032x}", u128::from_le_bytes(Random::System.array()?));
    Ok(format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..]))
}
