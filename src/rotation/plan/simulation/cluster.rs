//! The world as a run meets it: a store, an operator and a clock.

use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::inputs::{Slip, lease_name};
use super::world::{KEYS, World, etcd_key};
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::rotation::plan::time::Time;
use crate::rotation::plan::{ClusterState, Operator, Plan, ServerState, Signs, Stage};
use crate::rotation::scan::Cancel;
use crate::rotation::store::{Page, Record, Store, StoreId, Swap};
use crate::support::hash::sha256;

const TIMEOUT: Duration = Duration::from_secs(400);

pub(super) struct Cluster<'w>(pub(super) &'w Mutex<World>);

impl Cluster<'_> {
    fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }

    /// One call, which may take time. The run may crash before it or after it, and then does nothing more.
    fn call<T>(&self, act: impl FnOnce(&mut World) -> T) -> Result<T> {
        let mut world = self.world();
        let survive = |world: &mut World| {
            world.has_crashed = world.has_crashed || world.strikes("crash", 150);
            if world.has_crashed { Err(Error::new(ErrorKind::Unavailable, "crashed")) } else { Ok(()) }
        };
        survive(&mut world)?;
        let seconds = u64::from(world.rng.u8(..8) == 0);
        world.pass(seconds);
        let result = act(&mut world);
        survive(&mut world).map(|()| result)
    }
}

impl Time for Cluster<'_> {
    fn now(&self) -> Instant {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        let world = self.world();
        *START + Duration::from_secs((1_000_000 + world.seconds).saturating_add_signed(world.clock_error))
    }

    async fn sleep(&self, duration: Duration, _: &Cancel) -> Result<()> {
        self.call(|world| world.pass(duration.as_secs()))
    }
}

impl Store for Cluster<'_> {
    async fn range(&self, prefix: &str, after: Option<&[u8]>, limit: usize) -> Result<Page> {
        self.call(|world| {
            let store = world.given_store();
            let is_next = |record: &&Record| {
                record.key.starts_with(prefix.as_bytes()) && after.is_none_or(|after| record.key > after)
            };
            let mut rest = store.records.values().filter(is_next);
            let records = rest.by_ref().take(limit).cloned().collect();
            Page::new(records, rest.next().is_some(), store.revision)
        })
    }

    async fn swap(&self, old: &Record, value: Bytes) -> Result<Swap> {
        self.call(|world| {
            world.check_write();
            let current = world.given_store().records[&old.key].clone();
            match &mut world.other {
                _ if current.mod_revision != old.mod_revision => return Swap::Conflict(current),
                Some(other) => other.put(current.key, value),
                None => world.put(current.key, value),
            }
            Swap::Done
        })
    }

    async fn identify(&self) -> Result<StoreId> {
        Ok(StoreId::new(["etcd"]))
    }

    async fn check_writable(&self, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

impl Operator for Cluster<'_> {
    /// The last save is the run's exit, so neither time nor a crash comes between it and the last look.
    async fn save(&mut self, plan: &Plan) -> Result<()> {
        if plan.stage() == Stage::Done {
            return Ok(());
        }
        self.call(|world| {
            world.state = Some(plan.to_bytes().into_vec());
            if plan.stage() == Stage::Rewrite {
                world.make_late_slip();
            }
        })
    }

    async fn archive(&mut self, plan: &Plan) -> Result<Option<String>> {
        if plan.stage() == Stage::Done {
            return Ok(None);
        }
        self.call(|world| world.has_archive = true).map(|()| None)
    }

    async fn roll_out(&mut self, config: &Config) -> Result<()> {
        let is_late = self.call(|world| {
            let file = world.files.iter().position(|file| file.config().hash() == config.hash()).unwrap();
            if Plan::from_bytes(world.state.as_ref().unwrap()).unwrap().config().hash() != config.hash() {
                world.events.insert("put back for a refusal");
            }
            world.check_roll_out(file);
            world.set_live(file);
            let is_late = !world.is_shared && world.strikes("command that outlives its time", 4);
            for server in 0..world.servers.len() {
                if is_late && world.rng.bool() {
                    world.deliveries.push((world.seconds + world.rng.u64(..300), server, file));
                } else {
                    world.servers[server].copy = file;
                }
            }
            is_late
        })?;
        if is_late { Err(Error::new(ErrorKind::Incomplete, "timed out")) } else { Ok(()) }
    }

    async fn look(&mut self) -> Result<ClusterState> {
        self.call(|world| {
            world.note_look();
            world
                .servers
                .iter_mut()
                .for_each(|server| (server.has_loaded, server.has_restarted) = (false, false));
            let servers = (0..world.named_servers()).map(|server| answer(world, server));
            let mut seen = ClusterState::new(servers.collect()).live_file(world.files[world.live].config());
            seen.has_roll_out_command = Some(world.slip != Some(Slip::FileSum));
            seen.resend_after = (!world.is_shared).then_some(TIMEOUT / 2);
            seen
        })
    }

    fn has_own_rewrite(&self) -> bool {
        self.world().rewrites_through_the_api
    }

    async fn rewrite(&mut self) -> Result<()> {
        (0..KEYS).try_for_each(|key| {
            self.call(|world| {
                world.check_write();
                world.put(etcd_key(key), world.seal(world.servers[0].loaded, key));
            })
        })
    }

    async fn snapshot(&mut self) -> Result<()> {
        self.call(|world| {
            world.check_snapshot();
            let seconds = world.rng.choice([0, 0, 30]).unwrap();
            world.pass(seconds);
        })
    }

    fn note(&mut self, line: &str) {
        if line.starts_with("going back") {
            self.world().events.insert(if line.contains(" file, ") {
                "went back for a file"
            } else {
                "went back for a value"
            });
        }
    }

    fn waiting(&mut self, _: &Config, _: &ClusterState, waited: Duration) -> Result<()> {
        if waited < TIMEOUT {
            return Ok(());
        }
        self.world().events.insert("gave up waiting");
        Err(Error::new(ErrorKind::Incomplete, "gave up"))
    }
}

fn answer(world: &World, i: usize) -> ServerState {
    let (server, is_file_sum) = (&world.servers[i], world.slip == Some(Slip::FileSum));
    if !server.is_up {
        return ServerState::new("").unwrap();
    }
    let file = if is_file_sum { world.live } else { server.loaded };
    let mut state =
        ServerState::new(world.files[file].config().hash()).unwrap().reloads(server.reloads, server.refusals);
    let second_store = match world.slip {
        Some(Slip::SecondStore { is_told_by_readiness }) => Some(is_told_by_readiness),
        _ => None,
    };
    state.signs = Signs {
        is_file_sum,
        is_kubernetes: true,
        lease: Some(sha256(lease_name(i).as_bytes())),
        revision: Some(world.etcd.revision),
        resources: ["secrets"]
            .into_iter()
            .chain((second_store == Some(false)).then_some("configmaps"))
            .map(Into::into)
            .collect(),
        has_second_store: second_store.filter(|&is_told| is_told),
        ..Signs::default()
    };
    state
}
