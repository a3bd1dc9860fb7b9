//! Stopping before etcd's quota, at which it would refuse every client's writes.
//!
//! Each write takes its cost out of the room that the members last reported. They are asked again
//! when that is used up, and once a second because others write too.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::lock::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use super::cluster::Cluster;
use super::member::Member;
use super::messages::{StatusReply, StatusRequest};
use super::metrics::Metrics;
use super::refusal;
use crate::error::{Error, ErrorKind, Result};
use crate::support::fork::PerProcess;

/// etcd commits to its file every 0.1 s by default. Only then does its size show a write.
const COMMIT_DELAY: Duration = Duration::from_millis(400);
const DEFAULT_QUOTA: i64 = 2 << 30;
const UNTOLD: &str = "etcd does not tell its size and its quota, so writing could fill it and stop every client's writes; \
    give the quota with --quota or `Options::quota`, or 0 to write without that check";
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How many times a poll that nobody answered is repeated at the next write.
const QUICK_RETRIES: u64 = 2;
/// How many times a write that finds no room waits for earlier ones, which have ended, to show in the size.
const MAX_WAITS: u32 = 4;

pub(super) struct Quota {
    /// What the caller said that it is.
    stated: Option<u64>,
    ledger: PerProcess<Mutex<Ledger>>,
    /// The cost of all writes that have ended.
    ended: PerProcess<AtomicU64>,
}

/// Costs are in bytes, and summed since the store was made.
#[derive(Default)]
struct Ledger {
    admitted: u64,
    /// The cost of the writes that the members' sizes are sure to show.
    shown: u64,
    /// The cost of the writes that had ended, and when they are sure to show.
    showing: Option<(u64, Instant)>,
    /// The fullest member at the last poll that had an answer.
    fullest: Option<Usage>,
    /// kine has no quota, so it need not tell one.
    is_etcd: bool,
    next_poll: Option<Instant>,
    unanswered_polls: u64,
    last_refusal: Option<Instant>,
}

struct Usage {
    size: u64,
    quota: u64,
    has_alarm: bool,
    /// What [`Ledger::shown`] was.
    shown: u64,
}

/// Leave to make one write. Keep it until the write has ended.
pub(super) struct Permit<'a> {
    quota: &'a Quota,
    cost: u64,
}

impl Quota {
    pub(super) fn new(stated: Option<u64>) -> Self {
        Self { stated, ledger: PerProcess::new(), ended: PerProcess::new() }
    }

    pub(super) async fn admit(&self, cluster: &Cluster, key_and_value_len: usize) -> Result<Permit<'_>> {
        if self.stated == Some(0) {
            return Ok(Permit { quota: self, cost: 0 });
        }
        // etcd adds fields of its own, and the pages of its file may be half empty.
        let cost = 2 * (key_and_value_len as u64 + 256);
        let (shared, arrival) = (self.ledger.get(), Instant::now());
        let is_etcd = cluster.id().await? != 0;
        let mut ledger = shared.lock().await;
        ledger.is_etcd = is_etcd;
        // A thousand writes may have been waiting behind the first that was refused, and each poll can take seconds.
        if let Some(refusal) = ledger.refusal(cost).filter(|_| ledger.last_refusal > Some(arrival)) {
            return Err(refusal);
        }
        if ledger.next_poll.is_none_or(|due| due <= Instant::now()) || ledger.refusal(cost).is_some() {
            self.poll(cluster, &mut ledger).await;
        }
        let mut waits = 0;
        while let Some(refusal) = ledger.refusal(cost) {
            if ledger.fullest.is_some() && ledger.shown == ledger.admitted || waits == MAX_WAITS {
                ledger.last_refusal = Some(Instant::now());
                return Err(refusal);
            }
            if let Some((_, due)) = ledger.showing {
                sleep_until(due).await;
            }
            self.poll(cluster, &mut ledger).await;
            // A write that is still under way ends within its own timeout.
            waits += u32::from(self.ended.get().load(Relaxed) == ledger.admitted);
        }
        ledger.admitted += cost;
        Ok(Permit { quota: self, cost })
    }

    /// Fails if no write would be admitted, however much room there is.
    pub(super) async fn check_is_known(&self, cluster: &Cluster) -> Result<()> {
        let admitted = self.admit(cluster, 0).await.map(drop);
        if self.ledger.get().lock().await.fullest.is_some() { Ok(()) } else { admitted }
    }

    async fn poll(&self, cluster: &Cluster, ledger: &mut Ledger) {
        let start = Instant::now();
        if let Some((cost, _)) = ledger.showing.take_if(|(_, due)| *due <= start) {
            ledger.shown = cost;
        }
        ledger.showing.get_or_insert((self.ended.get().load(Relaxed), start + COMMIT_DELAY));
        let usages =
            join_all(cluster.members.iter().map(|member| self.usage(cluster, member, ledger.shown))).await;
        match usages.into_iter().flatten().min_by_key(Usage::room) {
            Some(fullest) => (ledger.fullest, ledger.unanswered_polls) = (Some(fullest), 0),
            None => ledger.unanswered_polls += 1,
        }
        // A member that is slow to answer may take only a tenth of the time, once we have tried enough.
        let pause = match ledger.unanswered_polls {
            1..=QUICK_RETRIES if ledger.fullest.is_some() => Duration::ZERO,
            _ => POLL_INTERVAL.max(10 * start.elapsed()),
        };
        ledger.next_poll = Some(Instant::now() + pause);
    }

    /// What a member tells at once, in its status or else in its metrics.
    async fn usage(&self, cluster: &Cluster, member: &Member, shown: u64) -> Option<Usage> {
        let status = member.call(&StatusRequest {}, cluster.quick_timeout()).await.ok();
        status.iter().try_for_each(|status| cluster.check(&status.header)).ok()?;
        let (mut size, mut quota) =
            (status.as_ref().map(|status| status.db_size), status.as_ref().and_then(told_quota));
        if cluster.is_etcd()
            && quota.is_none()
            && let Ok(Some(metrics)) =
                timeout(cluster.quick_timeout(), Metrics::fetch(&member.endpoint)).await
        {
            size = size.or(metrics.get("etcd_mvcc_db_total_size_in_bytes"));
            quota = metrics.get("etcd_server_quota_backend_bytes");
        }
        Some(Usage {
            size: size?.try_into().ok()?,
            // A negative quota is none.
            quota: quota
                .map(|quota| quota.try_into().unwrap_or(u64::MAX))
                .into_iter()
                .chain(self.stated)
                .min()?,
            has_alarm: status.iter().flat_map(|status| &status.errors).any(|error| error.contains("NOSPACE")),
            shown,
        })
    }
}

fn told_quota(status: &StatusReply) -> Option<i64> {
    // kine gives a version of etcd as its own.
    let is_etcd_3_6 = status.version.starts_with("3.6.") && status.header.is_from_etcd();
    match status.db_size_quota {
        // Its first releases tell the flag as it was given, where 0 stands for the default.
        0 => is_etcd_3_6.then_some(DEFAULT_QUOTA),
        quota => Some(quota),
    }
}

impl Ledger {
    fn refusal(&self, cost: u64) -> Option<Error> {
        let Some(usage) = &self.fullest else { return self.is_etcd.then(|| Error::incomplete(UNTOLD)) };
        (self.admitted - usage.shown + cost > usage.room()).then(|| usage.refusal())
    }
}

impl Usage {
    /// A tenth of the quota is left to other writers.
    fn room(&self) -> u64 {
        (self.quota - self.quota / 10).saturating_sub(self.size)
    }

    fn refusal(&self) -> Error {
        if self.has_alarm {
            return refusal::out_of_space();
        }
        let [size, quota] = [self.size, self.quota].map(|bytes| bytes as f64 / f64::from(1 << 20));
        Error::new(
            ErrorKind::Incomplete,
            format_args!(
                "etcd's database takes {size:.1} MiB of its quota of {quota:.1} MiB, and the rest is left \
                 to other writers; compact its history, defragment each member, and then resume"
            ),
        )
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.quota.ended.get().fetch_add(self.cost, Relaxed);
    }
}
