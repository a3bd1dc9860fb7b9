//! A plan on a host's own store, with a host's own operator.

use std::time::Duration;

use k8s_enc::rotation::{Cancel, StoreId};

use super::*;

/// A store that API servers may be writing to.
struct Table(MemoryStore);

impl Store for Table {
    async fn range(&self, prefix: &str, after: Option<&[u8]>, limit: usize) -> Result<Page> {
        self.0.range(prefix, after, limit).await
    }

    async fn swap(&self, old: &Record, value: Bytes) -> Result<Swap> {
        self.0.swap(old, value).await
    }

    async fn identify(&self) -> Result<StoreId> {
        Ok(StoreId::new(["table"]))
    }

    async fn check_writable(&self, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

/// Ends the run when it is told of a wait.
struct Impatient(Server, Cancel);

impl Operator for Impatient {
    async fn save(&mut self, plan: &Plan) -> Result<()> {
        self.0.save(plan).await
    }

    async fn roll_out(&mut self, config: &Config) -> Result<()> {
        self.0.roll_out(config).await
    }

    async fn look(&mut self) -> Result<ClusterState> {
        self.0.look().await
    }

    async fn snapshot(&mut self) -> Result<()> {
        Ok(())
    }

    fn note(&mut self, line: &str) {
        if line.contains("waiting for writes") {
            self.1.cancel();
        }
    }
}

fn stage_at_the_first_wait(store: &impl Store) -> Stage {
    let mut plan = Plan::new(old().config(), new().config()).unwrap();
    let mut operator = Impatient(Server::new(old().config()), Cancel::new());
    let scan = Scan::new(store).cancel_on(operator.1.clone());
    _ = block_on(plan.run(&scan, &Loader::new(), RewriteOptions::new(), &mut operator));
    plan.stage()
}

#[test]
fn only_a_store_in_memory_has_no_drain() {
    assert_eq!(stage_at_the_first_wait(&filled(&old(), 3)), Stage::Done);
    assert_eq!(stage_at_the_first_wait(&Table(filled(&old(), 3))), Stage::Verify);
}

#[test]
fn an_operator_gives_up_after_ten_minutes() {
    let mut server = Server::new(old().config());
    let seen = block_on(server.look()).unwrap();
    let mut wait = |seconds| server.waiting(new().config(), &seen, Duration::from_secs(seconds));
    wait(599).unwrap();
    assert_eq!(wait(600).unwrap_err().verdict(), Verdict::Outdated);
}

#[test]
fn a_store_that_never_says_that_it_has_more_loses_nothing() {
    let store = filled(&old(), 30);
    let careless = hooked(&store, |call| {
        if let Call::Range(page) = call {
            page.records.truncate(10);
            page.more = false;
        }
        Ok(())
    });
    let mut plan = Plan::new(old().config(), new().config()).unwrap();
    Server::new(old().config()).run(&mut plan, &careless).unwrap();
    assert_eq!(intact(&store, &new()), 30);
}
