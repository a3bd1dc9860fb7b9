//! Plans driven at random through crashes, outdated state, restored stores, copies, a second operator
//! and servers that lag. After every step, each server must read every value.
//!
//! Two things are taken to happen in an instant, since no program could guard against a change within
//! them: asking the servers and then replacing their file, and writing one page.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use k8s_enc::config::ProviderConfig::Identity;
use k8s_enc::rotation::{Cancel, ClusterState, ServerState, StoreId};

use super::*;
use crate::support::configs::config;

const VALUES: usize = 6;

#[derive(Clone, Default)]
struct Data {
    records: BTreeMap<Bytes, Record>,
    revision: i64,
}

impl Data {
    fn put(&mut self, key: Bytes, value: Bytes) {
        self.revision += 1;
        self.records.insert(key.clone(), Record::new(key, value, self.revision));
    }

    fn opens_under(&self, registry: &Registry) -> bool {
        self.records.values().all(|Record { key, value, .. }| {
            let opened = registry.chain("secrets").transform_from_storage(value, &Context::new(key)).now();
            opened.is_ok_and(|opened| opened.data == object(str::from_utf8(key).unwrap()))
        })
    }
}

struct World {
    seed: u64,
    rng: fastrand::Rng,
    /// The live store, and a copy of it.
    stores: [Data; 2],
    backups: Vec<Data>,
    /// The file that the servers will load when they next look.
    file: Registry,
    servers: [Registry; 3],
    reloads: [u64; 3],
    /// Every state that was ever saved, and which of them each operator saved last.
    states: Vec<Vec<u8>>,
    latest: [Option<usize>; 2],
    is_running: [bool; 2],
    /// In calm, nothing crashes or lags.
    is_calm: bool,
    seen: BTreeMap<&'static str, usize>,
}

struct Model(Mutex<World>);

impl Model {
    fn new(seed: u64) -> Self {
        let mut world = World {
            seed,
            rng: fastrand::Rng::with_seed(seed),
            stores: Default::default(),
            backups: Vec::new(),
            file: old(),
            servers: [old(), old(), old()],
            reloads: [0; 3],
            states: Vec::new(),
            latest: [None; 2],
            is_running: [false; 2],
            is_calm: false,
            seen: BTreeMap::new(),
        };
        (0..VALUES).for_each(|i| world.write(0, i));
        Self(Mutex::new(world))
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }

    /// What else happens during a call to the store or the operator.
    fn meanwhile(&self) -> Result<()> {
        let mut world = self.world();
        world.servers_act();
        if world.one_in(60) {
            return Err(Error::new(ErrorKind::Unavailable, "crashed"));
        }
        let idle = world.is_running.iter().position(|is_running| !is_running);
        if let Some(operator) = idle.filter(|_| world.one_in(25)) {
            let runs = world.rng.usize(1..10);
            drop(world);
            (0..runs).for_each(|_| _ = self.run(operator));
        }
        Ok(())
    }

    /// One operator runs one plan, until it ends or would have to wait.
    fn run(&self, operator: usize) -> Result<()> {
        let mut world = self.world();
        let (mut plan, is_new) = world.choose_plan(operator)?;
        // Nothing can tell a plan that has met no store yet which one is live.
        let on_copy = !is_new && plan.stage() != Stage::Add && world.one_in(10);
        world.is_running[operator] = true;
        drop(world);

        let (store, cancel) = (ModelStore(self, usize::from(on_copy)), Cancel::new());
        let scan = Scan::new(&store).page_size(3).cancel_on(cancel.clone());
        let mut admin = Admin { model: self, operator, cancel, awaits: None };
        let result = block_on(plan.run(&scan, &Loader::new(), no_drain(), &mut admin));

        let mut world = self.world();
        world.is_running[operator] = false;
        let ending = result.as_ref().err().map_or("done".into(), Error::to_string);
        for words in ["done", "crashed", "cancelled", "outdated", "another store", "does not open"] {
            *world.seen.entry(words).or_default() += usize::from(ending.contains(words));
        }
        result
    }
}

impl World {
    fn one_in(&mut self, chances: u32) -> bool {
        !self.is_calm && self.rng.u32(..chances) == 0
    }

    #[track_caller]
    fn check(&self) {
        assert_eq!(self.stores[0].records.len(), VALUES);
        assert!(self.servers.iter().all(|server| self.stores[0].opens_under(server)), "seed {}", self.seed);
    }

    fn write(&mut self, server: usize, value: usize) {
        let key = etcd_key(value);
        let sealed = seal(&self.servers[server], &key, &object(&key));
        self.stores[0].put(key.into(), sealed.into());
    }

    fn servers_act(&mut self) {
        for server in 0..self.servers.len() {
            if self.is_calm || self.one_in(3) {
                self.reloads[server] +=
                    u64::from(self.servers[server].config().hash() != self.file.config().hash());
                self.servers[server] = self.file.clone();
            }
            if self.one_in(8) {
                let value = self.rng.usize(..VALUES);
                self.write(server, value);
            }
        }
        self.check();
    }

    /// Between runs: a backup, a copy, or a restore of a backup whose keys the cluster still has.
    fn disaster(&mut self) {
        self.backups.push(self.stores[0].clone());
        let backup = self.rng.choice(&self.backups).unwrap().clone();
        if self.one_in(4) && self.servers.iter().chain([&self.file]).all(|server| backup.opens_under(server))
        {
            self.stores[0] = backup;
        } else {
            self.stores[1] = backup;
        }
    }

    /// The operator's own plan, any state that was ever saved, or a new plan from some server's file.
    fn choose_plan(&mut self, operator: usize) -> Result<(Plan, bool)> {
        let any = self.rng.choice(0..self.states.len()).filter(|_| self.one_in(4));
        let own = self.latest[operator].filter(|_| !self.one_in(6));
        let saved = any.or(own).map(|state| Plan::from_bytes(&self.states[state]).unwrap());
        if let Some(plan) = saved.filter(|plan| plan.stage() != Stage::Done) {
            return Ok((plan, false));
        }
        let targets = [cbc("old", 1), gcm("new", 2), gcm("third", 3), Identity];
        let target = config("*.*", [self.rng.choice(targets).unwrap()]);
        Ok((Plan::new(self.rng.choice(&self.servers).unwrap().config(), &target)?, true))
    }
}

struct ModelStore<'m>(&'m Model, usize);

impl Store for ModelStore<'_> {
    async fn range(&self, prefix: &str, after: Option<&[u8]>, limit: usize) -> Result<Page> {
        self.0.meanwhile()?;
        let data = &self.0.world().stores[self.1];
        let mut rest = data.records.values().filter(|record| {
            record.key.starts_with(prefix.as_bytes()) && after.is_none_or(|after| record.key > after)
        });
        let records = rest.by_ref().take(limit).cloned().collect();
        Ok(Page::new(records, rest.next().is_some(), data.revision))
    }

    async fn swap(&self, old: &Record, value: Bytes) -> Result<Swap> {
        let mut world = self.0.world();
        let current = world.stores[self.1].records[&old.key].clone();
        if current.mod_revision != old.mod_revision {
            return Ok(Swap::Conflict(current));
        }
        world.stores[self.1].put(old.key.clone(), value);
        world.check();
        if world.one_in(60) { Err(Error::new(ErrorKind::Unavailable, "crashed")) } else { Ok(Swap::Done) }
    }

    async fn identify(&self) -> Result<StoreId> {
        Ok(StoreId::new([self.1.to_string()]))
    }

    async fn check_writable(&self, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

struct Admin<'m> {
    model: &'m Model,
    operator: usize,
    cancel: Cancel,
    /// The hash for which the plan would wait.
    awaits: Option<String>,
}

impl Operator for Admin<'_> {
    async fn save(&mut self, plan: &Plan) -> Result<()> {
        self.model.meanwhile()?;
        let rolls_out = [Stage::Add, Stage::Promote, Stage::Remove].contains(&plan.stage());
        self.awaits = (!rolls_out).then(|| plan.config().hash().into());
        let mut world = self.model.world();
        world.latest[self.operator] = Some(world.states.len());
        world.states.push(plan.to_bytes().into_vec());
        Ok(())
    }

    async fn roll_out(&mut self, config: &Config) -> Result<()> {
        self.model.world().file = Registry::new(config.clone())?;
        self.awaits = Some(config.hash().into());
        (0..4).try_for_each(|_| self.model.meanwhile())
    }

    async fn look(&mut self) -> Result<ClusterState> {
        self.model.meanwhile()?;
        let hashes = self.model.world().servers.each_ref().map(|server| server.config().hash().to_owned());
        if self.awaits.as_ref().is_some_and(|awaited| hashes.iter().any(|hash| hash != awaited)) {
            self.cancel.cancel();
        }
        let reloads = self.model.world().reloads;
        let state = |(hash, reloads): (&String, _)| ServerState::new(hash).unwrap().reloads(reloads, 0);
        Ok(ClusterState::new(hashes.iter().zip(reloads).map(state).collect()))
    }

    async fn snapshot(&mut self) -> Result<()> {
        self.model.meanwhile()
    }
}

#[test]
fn every_server_reads_every_value_after_every_step() {
    let seeds = std::env::var("K8S_ENC_CASES").map_or(40, |cases| cases.parse().unwrap());
    let mut seen = BTreeMap::<_, usize>::new();
    for seed in 0..seeds {
        let model = Model::new(seed);
        for round in 0..20 {
            model.world().disaster();
            _ = model.run(round % 2);
        }
        // Whatever has happened, a new plan gets through once it is calm.
        let mut world = model.world();
        (world.is_calm, world.latest) = (true, [None; 2]);
        world.servers_act();
        drop(world);
        model.run(0).unwrap();
        model.world().seen.iter().for_each(|(ending, count)| *seen.entry(*ending).or_default() += count);
    }
    assert!(seen.values().all(|&count| count > 0), "some endings were never met: {seen:?}");
}
