//! KMS v2: reading and writing under seeds.

mod poller;
mod seed;

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwapOption;

use self::poller::{Current, Round, uid};
use self::seed::Seed;
use super::cache::Cache;
use super::common::Common;
use super::erased::DynV2;
use super::probe::{MaxAge, Probe};
use super::service::{Wrapped, method};
use crate::cipher::with_nonces;
use crate::error::{Error, ErrorKind, Result};
use crate::format::envelope::{self, Source};
use crate::observe::Direction;
use crate::op::Op;
use crate::value::{Context, Opened, Plaintext, Stored, Unsealed};

/// How long an unwrapped seed is used before the KMS is asked again. The one that writes is kept while it is current.
const SEED_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct V2 {
    common: Arc<Common>,
    service: Arc<dyn DynV2>,
    seeds: Arc<Cache<Seed>>,
    probe: Arc<Probe>,
    version: OnceLock<String>,
    /// A look at it takes no lock, and writes to no shared memory.
    current: ArcSwapOption<Current>,
    /// The reads' latest try for a Status, since the last good one.
    round: Mutex<Option<Round>>,
}

impl V2 {
    pub(super) fn new(common: Arc<Common>, service: Arc<dyn DynV2>) -> Arc<Self> {
        let (seeds, probe) = (Cache::new(common.clone(), Some(SEED_LIFETIME)), Probe::new(common.clone()));
        Arc::new(Self {
            common,
            service,
            seeds,
            probe,
            version: OnceLock::new(),
            current: ArcSwapOption::empty(),
            round: Mutex::default(),
        })
    }

    #[inline]
    pub(super) fn open(self: &Arc<Self>, body: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        let current = self.current.load();
        if current.as_ref().is_some_and(|current| current.is_out_of_date(self.common.now())) {
            return self.ask_and_open(body, cx);
        }
        self.open_by(current.as_deref(), body, cx)
    }

    /// Asks for Status first, if the caller may wait. The last known key ID stands if there is no good answer.
    #[cold]
    fn ask_and_open(self: &Arc<Self>, body: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        let (this, body, etcd_key) = (Arc::clone(self), body.into_owned(), cx.key().to_vec());
        Op::deferred(move |may_wait| {
            let asks = may_wait && this.is_worth_waiting_for();
            let status = if asks { this.check(MaxAge::POLL) } else { Op::ready(Ok(())) };
            status.then_op(move |_| {
                this.open_by(this.current.load().as_deref(), body, &Context::new(&etcd_key))
            })
        })
    }

    /// `current` decides what is stale.
    #[inline]
    fn open_by(
        self: &Arc<Self>,
        current: Option<&Current>,
        mut body: Stored<'_>,
        cx: &Context<'_>,
    ) -> Op<Opened> {
        let current = current.map(|current| &*current.seed);
        let Some(data) = envelope::leading_data(&body).filter(|_| self.can_read(current)) else {
            return self.parse_and_open(body, cx);
        };
        if let Some(seed) = current.filter(|seed| seed.trailer == body[data.end..]) {
            body.keep(data);
            return Op::ready(self.open_under(seed, current, body, cx));
        }
        let end = data.end;
        let hit = |seed: &Arc<Seed>, mut body: Stored<'_>| {
            body.keep(data);
            // The observer must not run under the cache's lock.
            let observed = self.common.options.hook.is_set().then(|| Arc::clone(seed));
            (open(seed, current, body, cx), observed)
        };
        match self.seeds.with(|body| &body[end..], body, hit) {
            Ok((result, observed)) => {
                if let Some(seed) = observed {
                    self.common.used(Direction::FromStorage, Some(&seed.key_id));
                }
                Op::ready(result)
            }
            Err(body) => self.parse_and_open(body, cx),
        }
    }

    /// For a seed that is not cached, or a message that is not in canonical form.
    #[cold]
    fn parse_and_open(self: &Arc<Self>, mut body: Stored<'_>, cx: &Context<'_>) -> Op<Opened> {
        let Some((data, source)) = envelope::parse(&body) else {
            return Op::ready(Err(Error::undecryptable()));
        };
        let trailer = source.encode();
        let needs = self.common.needs().shared_for(&trailer);
        let current = self.seed();
        let known =
            current.clone().filter(|seed| seed.trailer == trailer).or_else(|| self.seeds.get(&trailer));
        let can_read = self.can_read(current.as_deref());
        let seed = match known {
            Some(seed) if can_read => {
                body.keep(data);
                return Op::ready(self.open_under(&seed, current.as_deref(), body, cx));
            }
            Some(seed) => Op::ready(Ok(seed)),
            None if can_read => Op::new(self.seeds.fetch(&trailer, self.unwrap(&source))),
            // Joined only after Status, which could otherwise queue behind a Decrypt that nobody polls.
            None => {
                let (seeds, unwrap) = (Arc::clone(&self.seeds), self.unwrap(&source));
                Op::new(async move { seeds.fetch(&trailer, unwrap).await })
            }
        };
        // Without a key ID to compare with, a read could not say whether it is stale.
        let status = if can_read { Op::ready(Ok(())) } else { self.check(MaxAge::NEEDED) };
        body.keep(data);
        let (this, body, etcd_key) = (Arc::clone(self), body.into_owned(), cx.key().to_vec());
        Op::new(async move {
            status.await?;
            let seed = seed.await?;
            let current = this.seed();
            if !this.can_read(current.as_deref()) {
                return Err(no_seed());
            }
            this.open_under(&seed, current.as_deref(), body, &Context::new(&etcd_key))
        })
        .needing(needs)
    }

    #[inline]
    fn can_read(&self, current: Option<&Seed>) -> bool {
        current.is_some() || self.common.options.decrypt_only
    }

    #[inline(always)]
    fn open_under(
        &self,
        seed: &Seed,
        current: Option<&Seed>,
        data: Stored<'_>,
        cx: &Context<'_>,
    ) -> Result<Opened> {
        self.common.used(Direction::FromStorage, Some(&seed.key_id));
        open(seed, current, data, cx)
    }

    fn unwrap(self: &Arc<Self>, source: &Source<'_>) -> impl Future<Output = Result<Seed>> + Send + use<> {
        let (this, wrapped, source_type) =
            (Arc::clone(self), Wrapped::from_source(source), source.source_type);
        async move {
            let secret =
                this.common.call(method::V2_DECRYPT, this.service.decrypt(&wrapped, &uid()?)).await?;
            Seed::new(&wrapped.as_source(source_type), &secret)
        }
    }

    #[inline]
    pub(super) fn seal(self: &Arc<Self>, plain: &[u8], cx: &Context<'_>, mut out: Vec<u8>) -> Op<Vec<u8>> {
        if let Some(sealed) = self.try_seal(plain, cx, &mut out) {
            return Op::ready(sealed.map(|()| out));
        }
        let status = self.check(MaxAge::NEEDED);
        let (this, plain, etcd_key) = (Arc::clone(self), Plaintext::from(plain), cx.key().to_vec());
        Op::new(async move {
            status.await?;
            this.try_seal(&plain, &Context::new(&etcd_key), &mut out).ok_or_else(no_seed)??;
            Ok(out)
        })
        .needing(self.common.needs())
    }

    /// `None` if there is no seed, or its time is up.
    #[inline]
    fn try_seal(&self, plain: &[u8], cx: &Context<'_>, out: &mut Vec<u8>) -> Option<Result<()>> {
        let current = self.current.load();
        let seed = &current.as_ref().filter(|current| current.may_write(self.common.now()))?.seed;
        self.common.used(Direction::ToStorage, Some(&seed.key_id));
        let fresh = self.common.options.random.array().map_err(Error::from);
        Some(fresh.and_then(|fresh| seed.seal(&self.common.prefix, plain, cx, fresh, out)))
    }

    /// Like [`try_seal`](Self::try_seal), with the nonces of all `values` drawn at once.
    pub(super) fn seal_together(&self, values: &[Unsealed<'_>]) -> Option<Result<Vec<Vec<u8>>>> {
        let current = self.current.load();
        let seed = &current.as_ref().filter(|current| current.may_write(self.common.now()))?.seed;
        values.iter().for_each(|_| self.common.used(Direction::ToStorage, Some(&seed.key_id)));
        Some(with_nonces(values, &self.common.options.random, |fresh, (plain, cx)| {
            let mut out = Vec::new();
            seed.seal(&self.common.prefix, plain, cx, fresh, &mut out).map(|()| out)
        }))
    }

    pub(super) fn purge(&self) {
        self.current.store(None);
        self.probe.forget();
        self.seeds.clear();
    }
}

#[inline(always)]
fn open(seed: &Seed, current: Option<&Seed>, data: Stored<'_>, cx: &Context<'_>) -> Result<Opened> {
    let stale = seed.is_outdated() || current.is_some_and(|current| current.key_id != seed.key_id);
    let data = seed.open(data, cx).ok_or_else(Error::undecryptable)?;
    Ok(Opened::of(data, stale, true))
}

fn no_seed() -> Error {
    Error::new(ErrorKind::Unavailable, "the seed was purged or expired while the call waited")
}
