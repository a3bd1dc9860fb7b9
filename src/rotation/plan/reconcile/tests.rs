//! Single decisions that a whole run would hide, since it recovers from the wrong one too.

use super::*;
use crate::config::{ProviderConfig, Registry, Rule};
use crate::rotation::scan::Scan;
use crate::rotation::store::MemoryStore;
use crate::secret::Key;

struct Run {
    plan: Plan,
    reconciler: Reconciler,
    store: MemoryStore,
    start: Instant,
}

impl Run {
    fn at(stage: Stage) -> Self {
        let config = |name, fill| {
            Config::new([Rule::new(["secrets"], [ProviderConfig::AesGcm(vec![Key::new(name, [fill; 32])])])])
                .unwrap()
        };
        let (plan, store) =
            (Plan { stage, ..Plan::new(&config("old", 1), &config("new", 2)).unwrap() }, MemoryStore::new());
        store.put("/registry/pods/a/b", "{}");
        Self {
            plan,
            reconciler: Reconciler::new(Duration::from_secs(45), false),
            store,
            start: Instant::now(),
        }
    }

    /// A server with the plan's current, added, promoted or target file.
    fn server(&self, file: usize) -> ServerState {
        ServerState::new(self.plan.files.hashes()[file].unwrap()).unwrap()
    }

    fn next(&mut self, server: &ServerState, seconds: u64) -> Result<Step> {
        let mut seen = ClusterState::new(vec![server.clone()]);
        seen.resend_after = Some(Duration::from_secs(100));
        self.reconciler.next(&mut self.plan, &seen, self.start + Duration::from_secs(seconds))
    }

    /// Does the scan that is due, and gives the step after it.
    fn scan(&mut self, server: &ServerState, seconds: u64, passes: bool) -> Result<Step> {
        let Ok(Step::Scan(config)) = self.next(server, seconds) else { panic!("no scan is due") };
        let proof = pollster::block_on(Scan::new(&self.store).verify(&Registry::new(config).unwrap()))
            .unwrap()
            .proof();
        self.reconciler.scanned(if passes { proof } else { Err(Error::incomplete("a value does not open")) });
        self.next(server, seconds)
    }
}

#[test]
fn the_drain_counts_down_and_a_value_under_an_old_key_sends_the_run_no_further_back_than_it_must() {
    for (stage, file, back) in [(Stage::Verify, 2, Stage::Rewrite), (Stage::Remove, 3, Stage::Promote)] {
        let mut run = Run::at(stage);
        let server = run.server(file);
        for (seconds, left) in [(0, 45), (10, 35)] {
            assert!(matches!(run.next(&server, seconds), Ok(Step::Drain(drain)) if drain.as_secs() == left));
        }
        assert!(matches!(run.scan(&server, 45, false), Ok(Step::Save(Some(_)))) && run.plan.stage() == back);
    }
    let mut run = Run::at(Stage::Remove);
    assert!(
        matches!(run.scan(&run.server(2), 0, false), Ok(Step::Save(Some(_))))
            && run.plan.stage() == Stage::Promote
    );
}

#[test]
fn a_proof_of_another_store_ends_the_run_at_a_stage_that_has_every_key() {
    for (stage, file, back) in
        [(Stage::Add, 0, Stage::Add), (Stage::Promote, 1, Stage::Promote), (Stage::Remove, 2, Stage::Promote)]
    {
        let mut run = Run::at(stage);
        run.plan.binding.names.insert("elsewhere".into());
        assert!(matches!(run.scan(&run.server(file), 0, true), Err(_) | Ok(Step::SaveAndFail(_))));
        assert_eq!(run.plan.stage(), back);
    }
}

#[test]
fn a_file_is_sent_again_once_and_only_to_servers_that_are_up_and_late() {
    let mut run = Run::at(Stage::Promote);
    let (late, down) = (run.server(1), run.server(1).not_ready("down"));
    assert!(matches!(run.scan(&late, 0, true), Ok(Step::RollOut)));
    let looks = [(&late, 0), (&late, 100), (&down, 101), (&late, 102), (&late, 500)];
    assert_eq!(
        looks.map(|(server, seconds)| matches!(run.next(server, seconds), Ok(Step::RollOut))),
        [false, false, false, true, false]
    );
}

#[test]
fn a_file_with_every_key_is_put_back_without_a_scan() {
    let mut run = Run::at(Stage::Promote);
    assert!(matches!(run.scan(&run.server(1).reloads(1, 0), 0, true), Ok(Step::RollOut)));
    assert!(matches!(run.next(&run.server(1).reloads(1, 1), 1), Ok(Step::PutBack(..))));
}

#[test]
fn servers_that_have_the_new_key_already_spare_only_a_plan_that_has_been_checked_its_scan() {
    let mut new = Run::at(Stage::Add);
    assert!(matches!(new.scan(&new.server(1), 0, true), Ok(Step::Save(None))));
    let mut bound = Run::at(Stage::Add);
    bound.plan.binding.names.insert("etcd".into());
    assert!(matches!(bound.next(&bound.server(1), 0), Ok(Step::Save(None))));
}

#[test]
fn a_sum_is_believed_only_after_this_run_has_rolled_the_file_out() {
    for (file, is_rolled_out) in [(1, true), (3, false)] {
        let mut run = Run::at(Stage::Add);
        let mut server = run.server(file);
        server.signs.is_file_sum = true;
        assert_eq!(matches!(run.scan(&server, 0, true), Ok(Step::RollOut)), is_rolled_out);
    }
}
