//! Working on the values of a page side by side, and again if a KMS fails for a moment.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::jobs::Scan;
use super::pace::{Cancel, Pace};
use super::patience::{pause_after, wait_until_healthy};
use super::pressure::{Advice, Pressure};
use crate::config::Registry;
use crate::error::{Error, Result};
use crate::format::envelope;
use crate::rotation::report::summary::Outcome;
use crate::rotation::store::{Record, Store, USUAL_CONCURRENCY};

const KMS_PREFIX: &[u8] = b"k8s:enc:kms:";

/// So that memory stays flat.
const MAX_LOST_SEEDS: usize = 1000;

pub(super) struct Visitor<'s> {
    registry: Registry,
    cancel: &'s Cancel,
    pace: Option<Pace>,
    retries: Retries,
}

struct Retries {
    pressure: Pressure,
    /// The KMS v2 seeds that have been given up on, and why. Their other values fail without a call.
    lost_seeds: HashMap<Vec<u8>, Error>,
}

impl<'s> Visitor<'s> {
    pub(super) fn new<S: Store>(scan: &'s Scan<'_, S>, registry: &Registry) -> Self {
        let has_kms = !registry.kms_providers().is_empty();
        let usual = if has_kms { USUAL_CONCURRENCY } else { scan.store.concurrency().max(1) };
        let pressure = Pressure::new(scan.concurrency.unwrap_or(usual), has_kms);
        Self {
            registry: registry.clone(),
            cancel: &scan.cancel,
            pace: scan.rate.map(Pace::new),
            retries: Retries { pressure, lost_seeds: HashMap::new() },
        }
    }

    /// Runs `visit` on each record until it has an outcome, which goes to `count`.
    ///
    /// An error from `visit` ends the job, once the other visits under way have ended.
    pub(super) async fn visit_page<F: Future<Output = Result<Outcome>>>(
        &mut self,
        records: Vec<Record>,
        visit: impl Fn(Record) -> F,
        mut count: impl FnMut(&Record, Outcome),
    ) -> Result<()> {
        let mut queue = VecDeque::from(records);
        loop {
            self.round(&mut queue, &visit, &mut count).await?;
            if queue.is_empty() {
                self.retries.pressure.end_page();
                return Ok(());
            }
            // No visit is under way here. One that sat unpolled could hold a lock that the health
            // check needs.
            self.cancel.check()?;
            let fruitless_rounds = self.retries.pressure.end_round(Instant::now());
            if fruitless_rounds > 0 {
                wait_until_healthy(&self.registry, self.cancel).await?;
            }
            self.cancel.sleep(pause_after(fruitless_rounds)).await?;
        }
    }

    /// Visits each record at most once. Those that are to be retried go to the back of `queue`.
    async fn round<F: Future<Output = Result<Outcome>>>(
        &mut self,
        queue: &mut VecDeque<Record>,
        visit: &impl Fn(Record) -> F,
        count: &mut impl FnMut(&Record, Outcome),
    ) -> Result<()> {
        let Self { cancel, pace, retries, .. } = self;
        let (cancel, pace) = (*cancel, pace.as_ref());
        let start = |record: Record| async move {
            let turn = match pace {
                Some(pace) => pace.wait_for_turn(cancel).await,
                None => cancel.check(),
            };
            let started = Instant::now();
            let result = match turn {
                Ok(()) => visit(record.clone()).await,
                Err(cancelled) => Err(cancelled),
            };
            (record, started, result)
        };
        let (mut running, mut to_start, mut ending) = (FuturesUnordered::new(), queue.len(), Ok(()));
        loop {
            while to_start > 0 && running.len() < retries.pressure.limit() {
                let Some(record) = queue.pop_front() else { break };
                to_start -= 1;
                match retries.known_failure(&record) {
                    Some(error) => count(&record, Outcome::Failed(error)),
                    None => running.push(start(record)),
                }
            }
            let Some((record, started, result)) = running.next().await else {
                return ending;
            };
            let has_opened = matches!(result, Ok(Outcome::NotSealed(_)));
            match result {
                // The cancellation may be what it failed for.
                Ok(Outcome::Failed(_) | Outcome::NotSealed(_)) if cancel.is_cancelled() => {
                    (to_start, ending) = (0, ending.and(cancel.check()));
                }
                Ok(Outcome::Failed(error) | Outcome::NotSealed(error)) if error.is_retryable() => {
                    match retries.pressure.failed(started, Instant::now()) {
                        Advice::Retry => queue.push_back(record),
                        Advice::Pause => {
                            queue.push_back(record);
                            to_start = 0;
                        }
                        Advice::GiveUp => {
                            if !has_opened {
                                retries.give_up_on(&record, &error);
                            }
                            count(&record, Outcome::Failed(error));
                        }
                        Advice::EndJob => {
                            (to_start, ending) = (0, ending.and(Err(error.context("a KMS keeps failing"))));
                        }
                    }
                }
                Ok(outcome) => {
                    if shows_a_working_kms(&record, &outcome) {
                        retries.pressure.served(started, Instant::now());
                    }
                    count(&record, outcome);
                }
                Err(error) => (to_start, ending) = (0, ending.and(Err(error))),
            }
        }
    }
}

impl Retries {
    fn give_up_on(&mut self, record: &Record, error: &Error) {
        if self.lost_seeds.len() < MAX_LOST_SEEDS {
            self.lost_seeds.extend(wrapped_seed(record).map(|seed| (seed, error.clone())));
        }
    }

    fn known_failure(&self, record: &Record) -> Option<Error> {
        if self.lost_seeds.is_empty() {
            return None;
        }
        let earlier = self.lost_seeds.get(&wrapped_seed(record)?)?.clone();
        Some(earlier.about_key("cannot read", &record.key, ", as another value of its seed failed"))
    }
}

fn shows_a_working_kms(record: &Record, outcome: &Outcome) -> bool {
    match outcome {
        Outcome::Rewritten(_) => true,
        Outcome::Current | Outcome::Stale => record.value.starts_with(KMS_PREFIX),
        _ => false,
    }
}

/// What the values under one KMS v2 seed have in common: the provider's name, and all but the data.
fn wrapped_seed(record: &Record) -> Option<Vec<u8>> {
    let mut parts =
        record.value.strip_prefix(KMS_PREFIX)?.strip_prefix(b"v2:")?.splitn(2, |&byte| byte == b':');
    let (name, message) = (parts.next()?, parts.next()?);
    Some([name, &message[envelope::leading_data(message)?.end..]].concat())
}
