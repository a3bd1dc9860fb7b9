//! Whole rotations in simulated time, under seeded faults. `K8S_ENC_CASES` sets the number of schedules.
//!
//! Writes land late, files are put back, overwritten or refused, servers restart, commands outlive their time, the
//! run crashes at any call, and the clock jumps. In a third of the schedules an argument is wrong, from the start
//! or from the middle: the store is a copy, another cluster's or one of two, a server is not named, a hash is that
//! of the live file, or the scan is too narrow. The simulation asserts these:
//!
//! - A run with a wrong argument writes nothing, and one whose argument turns wrong keeps the old key.
//! - A file on disk opens every write at every moment, and every server's file does at exit 0.
//! - Each live server reads what any other writes, unless someone has meddled. Even then, the run does not make
//!   that worse, except to give the new key back.
//! - Nothing is stored in plaintext unless a rule says so.
//! - The same command finishes once the faults stop.

mod cluster;
mod inputs;
mod world;

use std::collections::BTreeMap;
use std::sync::Mutex;

use self::cluster::Cluster;
use self::inputs::Slip;
use self::world::World;
use super::run::Driver;
use super::{Plan, Stage};
use crate::config::{Config, Loader, ProviderConfig, Rule};
use crate::error::Result;
use crate::resource::KubernetesLayout;
use crate::rotation::scan::{RewriteOptions, Scan};
use crate::secret::Key;

/// A new key, encryption on, encryption off, an old key that stays, one that only goes, and a target with a misspelt name.
fn rotations() -> [(Config, Config); 6] {
    let [old, new] = [
        ProviderConfig::AesCbc(vec![Key::new("old", [1; 32])]),
        ProviderConfig::AesGcm(vec![Key::new("new", [2; 32])]),
    ];
    let config = |providers: &[&ProviderConfig]| {
        Config::new([Rule::new(["secrets", "configmaps"], providers.iter().copied().cloned())]).unwrap()
    };
    [
        (config(&[&old]), config(&[&new])),
        (config(&[&ProviderConfig::Identity]), config(&[&new])),
        (config(&[&old]), config(&[&ProviderConfig::Identity])),
        (config(&[&old]), config(&[&new, &old])),
        (config(&[&new, &old]), config(&[&new])),
        (config(&[&old]), Config::new([Rule::new(["secrts", "configmaps"], [new.clone()])]).unwrap()),
    ]
}

/// The command that an operator types each time.
fn run(world: &Mutex<World>, fresh: &Plan) -> Result<()> {
    let saved = world.lock().unwrap().begin_run();
    let mut plan = saved.map_or_else(|| fresh.clone(), |state| Plan::from_bytes(&state).unwrap());
    let (cluster, loader) = (Cluster(world), Loader::new());
    let within = if world.lock().unwrap().slip == Some(Slip::NarrowScan) {
        "/registry/configmaps"
    } else {
        "/registry"
    };
    let scan = Scan::new(&cluster).page_size(2).layout(KubernetesLayout::new().within([within]));
    let ending = pollster::block_on(
        Driver::new(&mut plan, &cluster, &scan, &loader, RewriteOptions::new(), &mut Cluster(world)).run(),
    );
    world.lock().unwrap().end_run(ending.is_ok());
    assert_eq!(ending.is_ok(), plan.stage() == Stage::Done && !world.lock().unwrap().has_crashed);
    ending
}

#[test]
fn no_schedule_loses_a_write_and_each_finishes_once_its_faults_stop() {
    let schedules = std::env::var("K8S_ENC_CASES").map_or(600, |cases| cases.parse().unwrap());
    let plans =
        Vec::from_iter(rotations().iter().filter_map(|(current, target)| Plan::new(current, target).ok()));
    assert!(plans.len() >= 5);
    let mut met = BTreeMap::<_, u64>::new();
    for seed in 0..schedules {
        let plan = &plans[(seed as usize % (plans.len() + 3)).saturating_sub(3)];
        let world = Mutex::new(World::new(seed, plan));
        if (0..4).all(|_| run(&world, plan).is_err()) {
            world.lock().unwrap().calm_down();
            run(&world, plan).unwrap_or_else(|error| panic!("seed {seed} does not finish: {error}"));
        }
        world.into_inner().unwrap().events.into_iter().for_each(|event| *met.entry(event).or_default() += 1);
    }
    println!("schedules with each event: {met:#?}");
    assert_eq!(met.len(), 24, "some events never happened");
}
