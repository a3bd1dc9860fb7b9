//! How hard to press a KMS, and when to stop trying.
//!
//! A plugin gives the same error whether it is overloaded, down, or has lost a key. They are told
//! apart by what happens next: an overloaded one serves some values after a pause, one that is down
//! fails its health check, and a lost key goes on failing under a healthy one.

use std::time::{Duration, Instant};

/// How many values a job with a KMS works on at first. A plugin that serves one call at a time would
/// miss its deadlines if it were given all at once.
const FIRST_LIMIT: usize = 4;
/// A KMS whose answers take longer than this is given no more at once.
const SLOW: Duration = Duration::from_secs(1);
/// A round ends after this many failures in a row.
const MAX_FAILURES_IN_A_ROW: u32 = 8;
/// After this many rounds in which nothing was served, or after this long, a failure is final.
const MAX_FRUITLESS_ROUNDS: u32 = 7;
const MAX_RETRYING: Duration = Duration::from_secs(10);
/// A KMS that has served nothing for this long is down, whatever its health check says.
const MAX_FAILING: Duration = Duration::from_secs(30);

pub(super) struct Pressure {
    limit: usize,
    max_limit: usize,
    /// Quick successes since the limit last changed.
    successes: usize,
    halved_at: Option<Instant>,
    failing: Option<Failing>,
}

/// What has happened since the KMS last served a value.
struct Failing {
    since: Instant,
    in_this_round: u32,
    rounds: u32,
    is_final: bool,
}

/// What to do with a value that failed in a way that may pass.
#[derive(Debug, PartialEq)]
pub(super) enum Advice {
    Retry,
    /// Retry, but start no more values before a pause.
    Pause,
    GiveUp,
    EndJob,
}

impl Pressure {
    pub(super) fn new(max_limit: usize) -> Self {
        Self { limit: FIRST_LIMIT.min(max_limit), max_limit, successes: 0, halved_at: None, failing: None }
    }

    /// How many values to work on at once.
    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    /// The limit grows by one for each success, and much more slowly once there has been a failure.
    pub(super) fn served(&mut self, started: Instant, now: Instant) {
        self.failing = None;
        if now - started >= SLOW {
            return;
        }
        self.successes += 1;
        if self.halved_at.is_none() || self.successes >= self.limit {
            (self.limit, self.successes) = (self.max_limit.min(self.limit.saturating_add(1)), 0);
        }
    }

    pub(super) fn failed(&mut self, started: Instant, now: Instant) -> Advice {
        // Values that were under way together met the same trouble, so it counts once.
        if self.halved_at.is_none_or(|halved_at| started >= halved_at) {
            (self.limit, self.successes, self.halved_at) = (self.limit.div_ceil(2), 0, Some(now));
        }
        let failing = self.failing.get_or_insert(Failing {
            since: started,
            in_this_round: 0,
            rounds: 0,
            is_final: false,
        });
        failing.in_this_round += 1;
        let for_how_long = now - failing.since;
        if for_how_long >= MAX_FAILING {
            Advice::EndJob
        } else if failing.is_final {
            Advice::GiveUp
        } else if failing.in_this_round >= MAX_FAILURES_IN_A_ROW || for_how_long >= SLOW {
            Advice::Pause
        } else {
            Advice::Retry
        }
    }

    /// Ends a round that left values to retry. Gives how many rounds before it served nothing either.
    pub(super) fn end_round(&mut self, now: Instant) -> u32 {
        let Some(failing) = &mut self.failing else { return 0 };
        let earlier = failing.rounds;
        (failing.rounds, failing.in_this_round) = (earlier + 1, 0);
        failing.is_final = failing.rounds >= MAX_FRUITLESS_ROUNDS || now - failing.since >= MAX_RETRYING;
        earlier
    }

    /// Ends a page. If the KMS failed no value in it, the time that it took says nothing of the KMS.
    pub(super) fn end_page(&mut self) {
        match &mut self.failing {
            Some(failing) if failing.in_this_round > 0 => failing.in_this_round = 0,
            _ => self.failing = None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock() -> impl Fn(u64) -> Instant {
        let start = Instant::now();
        move |millis| start + Duration::from_millis(millis)
    }

    #[test]
    fn the_limit_grows_fast_at_first_halves_once_for_one_trouble_and_then_grows_slowly() {
        let (at, mut pressure) = (clock(), Pressure::new(20));
        assert_eq!([pressure.limit(), Pressure::new(2).limit()], [4, 2]);
        pressure.served(at(0), at(1000));
        assert_eq!(pressure.limit(), 4);
        let limit_after = |pressure: &mut Pressure, successes| {
            (0..successes).for_each(|_| pressure.served(at(0), at(999)));
            pressure.limit()
        };
        assert_eq!([3, 99].map(|successes| limit_after(&mut pressure, successes)), [7, 20]);
        for (started, limit) in [(1, 10), (1, 10), (2, 5)] {
            pressure.failed(at(started), at(2));
            assert_eq!(pressure.limit(), limit);
        }
        assert_eq!([4, 1, 5, 1].map(|successes| limit_after(&mut pressure, successes)), [5, 6, 6, 7]);
    }

    #[test]
    fn quick_failures_are_final_after_seven_rounds_and_until_a_value_is_served() {
        let (at, mut pressure) = (clock(), Pressure::new(20));
        for round in 0..7 {
            (0..7).for_each(|_| assert_eq!(pressure.failed(at(0), at(1)), Advice::Retry));
            assert_eq!((pressure.failed(at(0), at(1)), pressure.end_round(at(1))), (Advice::Pause, round));
        }
        assert_eq!(pressure.failed(at(0), at(1)), Advice::GiveUp);
        pressure.end_page();
        assert_eq!(pressure.failed(at(0), at(1)), Advice::GiveUp);
        pressure.served(at(0), at(1));
        assert_eq!((pressure.end_round(at(1)), pressure.failed(at(0), at(1))), (0, Advice::Retry));
    }

    #[test]
    fn slow_failures_are_final_after_10_seconds_and_end_the_job_after_30() {
        let (at, mut pressure) = (clock(), Pressure::new(20));
        for second in [3, 9, 10] {
            assert_eq!(pressure.failed(at(0), at(second * 1000)), Advice::Pause);
            pressure.end_round(at(second * 1000));
        }
        assert_eq!(pressure.failed(at(20_000), at(29_999)), Advice::GiveUp);
        assert_eq!(pressure.failed(at(20_000), at(30_000)), Advice::EndJob);
    }

    #[test]
    fn pages_that_need_no_kms_do_not_count_as_its_downtime() {
        let (at, mut pressure) = (clock(), Pressure::new(20));
        pressure.failed(at(0), at(1));
        pressure.end_page();
        pressure.end_page();
        assert_eq!(pressure.failed(at(60_000), at(60_001)), Advice::Retry);
    }
}
