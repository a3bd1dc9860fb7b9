//! Working on the values of a page side by side, and again if a KMS fails for a moment.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::pace::{Cancel, Pace};
use super::pressure::{Advice, Pressure};
use super::setup::Scan;
use super::timeouts::{pause_after, wait_until_healthy};
use crate::error::{Error, Result};
use crate::format::envelope;
use crate::kms::Kms;
use crate::rotation::store::{Record, USUAL_CONCURRENCY};
use crate::support::sync::locked;

/// So that memory stays flat.
const MAX_LOST_SEEDS: usize = 1000;

/// What one attempt has shown of a KMS.
pub(super) enum KmsSign {
    None,
    Served,
    /// In a way that may pass.
    Failed(Error),
}

pub(super) struct Retries<'s> {
    /// Those that are waited for.
    providers: Vec<Kms>,
    cancel: &'s Cancel,
    pace: Pace,
    pressure: Pressure,
}

impl<'s> Retries<'s> {
    pub(super) fn new<S>(scan: &'s Scan<'_, S>, providers: Vec<Kms>) -> Self {
        let pressure = Pressure::new(scan.concurrency.unwrap_or(USUAL_CONCURRENCY));
        Self { providers, cancel: &scan.cancel, pace: Pace::new(scan.rate), pressure }
    }

    /// False if no value waits or is tried again. Arranging for that costs as much as opening a short one.
    pub(super) fn are_needed(&self) -> bool {
        !self.providers.is_empty() || self.pace.is_limited()
    }

    /// The last result of `attempt` for each index below `len`, in order. An attempt must write nothing, since it may
    /// be dropped halfway. `give_up` is told at once of each failure that is final.
    pub(super) async fn run<T, F: Future<Output = (T, KmsSign)>>(
        &mut self,
        len: usize,
        attempt: impl Fn(usize) -> F,
        give_up: impl Fn(usize, Error),
    ) -> Result<Vec<T>> {
        let (mut queue, mut results) = (VecDeque::from_iter(0..len), Vec::with_capacity(len));
        loop {
            self.round(&mut queue, &attempt, &give_up, &mut results).await?;
            if queue.is_empty() {
                break;
            }
            // No attempt is under way here. One that sat unpolled could hold a lock that the health check needs.
            let fruitless_rounds = self.pressure.end_round(Instant::now());
            if fruitless_rounds > 0 {
                wait_until_healthy(&self.providers, self.cancel).await?;
            }
            self.cancel.sleep(pause_after(fruitless_rounds)).await?;
        }
        self.pressure.end_page();
        results.sort_by_key(|&(index, _)| index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// Makes at most one attempt for each index. Those that are to be retried go to the back of `queue`.
    async fn round<T, F: Future<Output = (T, KmsSign)>>(
        &mut self,
        queue: &mut VecDeque<usize>,
        attempt: &impl Fn(usize) -> F,
        give_up: &impl Fn(usize, Error),
        results: &mut Vec<(usize, T)>,
    ) -> Result<()> {
        let (cancel, pace, pressure) = (self.cancel, &self.pace, &mut self.pressure);
        let start = |index| async move {
            pace.wait_for_turn(cancel).await?;
            Ok::<_, Error>((index, Instant::now(), attempt(index).await))
        };
        let (mut running, mut to_start) = (FuturesUnordered::new(), queue.len());
        loop {
            let starting = to_start.min(pressure.limit().saturating_sub(running.len()));
            running.extend(queue.drain(..starting).map(start));
            to_start -= starting;
            let Some((index, started, (result, sign))) = running.next().await.transpose()? else {
                return Ok(());
            };
            // The cancellation may be what the attempt failed for.
            cancel.check()?;
            match sign {
                KmsSign::None => results.push((index, result)),
                KmsSign::Served => {
                    pressure.served(started, Instant::now());
                    results.push((index, result));
                }
                KmsSign::Failed(error) => match pressure.failed(started, Instant::now()) {
                    Advice::Retry => queue.push_back(index),
                    Advice::Pause => {
                        queue.push_back(index);
                        to_start = 0;
                    }
                    Advice::GiveUp => {
                        give_up(index, error);
                        results.push((index, result));
                    }
                    Advice::EndJob => return Err(error.context("a KMS keeps failing")),
                },
            }
        }
    }
}

/// What has failed for good, so that its other values fail without a call.
#[derive(Default)]
pub(super) struct KnownFailures {
    /// The prefix of each KMS that is down.
    pub(super) providers: Vec<(String, Error)>,
    /// The KMS v2 seeds that have been given up on.
    seeds: Mutex<HashMap<Vec<u8>, Error>>,
}

impl KnownFailures {
    pub(super) fn add(&self, record: &Record, error: Error) {
        let mut seeds = locked(self.seeds.lock());
        if seeds.len() < MAX_LOST_SEEDS {
            seeds.extend(wrapped_seed(record).map(|seed| (seed, error)));
        }
    }

    pub(super) fn check(&self, record: &Record) -> Result<()> {
        if !is_under_a_kms(record) {
            return Ok(());
        }
        if let Some((_, error)) =
            self.providers.iter().find(|(prefix, _)| record.value.starts_with(prefix.as_bytes()))
        {
            return Err(error.clone());
        }
        let seeds = locked(self.seeds.lock());
        let seed = if seeds.is_empty() { None } else { wrapped_seed(record) };
        match seed.and_then(|seed| seeds.get(&seed)) {
            Some(error) => Err(error.clone().about_key(
                "cannot read",
                &record.key,
                ", as another value of its seed failed",
            )),
            None => Ok(()),
        }
    }
}

pub(super) fn is_under_a_kms(record: &Record) -> bool {
    record.value.starts_with(b"k8s:enc:kms:")
}

/// What the values under one KMS v2 seed have in common: the provider's name, and all but the data.
fn wrapped_seed(record: &Record) -> Option<Vec<u8>> {
    let mut parts = record.value.strip_prefix(b"k8s:enc:kms:v2:")?.splitn(2, |&byte| byte == b':');
    let (name, message) = (parts.next()?, parts.next()?);
    Some([name, &message[envelope::leading_data(message)?.end..]].concat())
}
