//! API servers, their files and their store, second by second.
//!
//! Two things are left out, since no program could guard against them. No write lands after the last server has
//! dropped the old key and the drain is over. And a server that restarts, and so forgets its count of
//! reloads, loads no second file between the same two looks of a run.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::inputs::{Etcd, SLIPS, Slip, lease_name};
use crate::config::{Config, ProviderConfig, Registry};
use crate::format::header::is_encrypted;
use crate::rotation::plan::Plan;
use crate::value::Context;

pub(super) const KEYS: usize = 5;
const PLAINTEXT: &[u8] = br#"{"kind":"Secret"}"#;
/// In seconds, as in kube-apiserver.
const MAX_WRITE_TIME: u64 = 34;

/// An index into [`World::files`].
pub(super) type File = usize;
const FIRST: File = 0;
const ADDED: File = 1;
const PROMOTED: File = 2;
const TARGET: File = 3;
/// The first file with a comment, as a configuration manager might write it.
const FOREIGN: File = 4;

pub(super) struct Server {
    /// The file on its disk.
    pub(super) copy: File,
    pub(super) loaded: File,
    pub(super) is_up: bool,
    pub(super) reloads: u64,
    pub(super) refusals: u64,
    refuses: Option<File>,
    /// Since a run last looked, it has loaded a file, and has done that by restarting.
    pub(super) has_loaded: bool,
    pub(super) has_restarted: bool,
}

struct Write {
    lands_at: u64,
    /// It has outlasted every deadline, and lands at the latest as the old key goes.
    is_overdue: bool,
    key: usize,
    value: Bytes,
}

pub(super) struct World {
    seed: u64,
    pub(super) rng: fastrand::Rng,
    /// The faults that this schedule has. Each schedule has some of them.
    faults: BTreeSet<&'static str>,
    pub(super) events: BTreeSet<&'static str>,
    pub(super) seconds: u64,
    /// How far the run's clock is from the true time.
    pub(super) clock_error: i64,
    pub(super) has_crashed: bool,
    is_running: bool,

    pub(super) files: [Registry; 5],
    pub(super) live: File,
    pub(super) has_archive: bool,
    pub(super) state: Option<Vec<u8>>,
    /// Whether the servers read the live file itself, and not copies of it.
    pub(super) is_shared: bool,
    pub(super) rewrites_through_the_api: bool,
    /// What commands that have outlived their time will still deliver: when, to whom, and what.
    pub(super) deliveries: Vec<(u64, usize, File)>,

    pub(super) servers: Vec<Server>,
    reload_interval: u64,
    writes: Vec<Write>,
    pub(super) etcd: Etcd,
    /// For each two files, whether the first reads what the second writes.
    reads: [[bool; 5]; 5],
    /// Whether a rule of the first file or of the target names `identity`.
    may_have_plaintext: bool,
    /// The files that the run last saw servers with. It is empty if meddling had mixed them badly already.
    seen: Vec<File>,

    /// What is wrong with the run's arguments.
    pub(super) slip: Option<Slip>,
    /// What will be, once the servers write with the new key.
    late_slip: Option<(&'static str, Slip)>,
    /// Whether the slip has been there from the start.
    is_refusal_due: bool,
    /// The store that the run has been given, if that is not the servers'.
    pub(super) other: Option<Etcd>,
}

impl World {
    pub(super) fn new(seed: u64, plan: &Plan) -> Self {
        let (mut rng, files) = (fastrand::Rng::with_seed(seed), &plan.files);
        let first = files.current_file.as_ref().unwrap();
        let foreign = Config::parse([b"# Theirs.\n", first.file()].concat()).unwrap();
        let faults = [
            "crash",
            "clock jump",
            "overdue write",
            "live file put back",
            "copy put back",
            "foreign file",
            "refusal",
            "restart",
            "file that comes and goes",
            "command that outlives its time",
        ];
        let server = |_| Server {
            copy: FIRST,
            loaded: FIRST,
            is_up: true,
            reloads: 0,
            refusals: 0,
            refuses: None,
            has_loaded: false,
            has_restarted: false,
        };
        let mut world = Self {
            seed,
            faults: faults.into_iter().filter(|_| rng.u8(..3) == 0).collect(),
            events: BTreeSet::new(),
            seconds: 0,
            clock_error: 0,
            has_crashed: false,
            is_running: false,
            files: [first, &files.added, &files.promoted, &files.target, &foreign]
                .map(|file| Registry::new(file.clone()).unwrap()),
            live: FIRST,
            has_archive: false,
            state: None,
            is_shared: rng.bool(),
            rewrites_through_the_api: rng.u8(..4) == 0,
            deliveries: Vec::new(),
            servers: (0..rng.usize(1..=3)).map(server).collect(),
            reload_interval: rng.choice([1, 5, 60]).unwrap(),
            writes: Vec::new(),
            etcd: Etcd { records: Default::default(), revision: 1_000_000 },
            reads: [[true; 5]; 5],
            may_have_plaintext: [first, &files.target]
                .iter()
                .any(|file| file.rules()[0].providers.contains(&ProviderConfig::Identity)),
            seen: Vec::new(),
            slip: None,
            late_slip: None,
            is_refusal_due: false,
            other: None,
            rng,
        };
        (0..KEYS).for_each(|key| world.put(etcd_key(key), world.seal(FIRST, key)));
        (0..world.servers.len()).for_each(|server| world.etcd.renew(&lease_name(server)));
        world.reads = std::array::from_fn(|reader| {
            std::array::from_fn(|writer| world.opens(reader, &etcd_key(0), &world.seal(writer, 0)))
        });
        if world.rng.u8(..3) == 0 {
            let (name, slip) = world.rng.choice(SLIPS).unwrap();
            // A server that is down, or a clock that races, hides a renewal from any program.
            world.faults.retain(|fault| !["restart", "clock jump"].contains(fault));
            if matches!(slip, Slip::FileSum | Slip::NarrowScan) || world.rng.bool() {
                world.is_refusal_due = true;
                world.make(name, slip);
            } else {
                world.late_slip = Some((name, slip));
            }
        }
        world
    }

    fn make(&mut self, name: &'static str, slip: Slip) {
        self.events.insert(name);
        self.slip = Some(slip);
        self.other = match slip {
            Slip::Copy => Some(self.etcd.clone()),
            Slip::AnotherStore { offset, .. } => {
                Some(Etcd { revision: self.etcd.revision + offset, ..self.etcd.clone() })
            }
            _ => None,
        };
        self.pass(25);
    }

    /// The arguments turn wrong, as when etcd is moved or a server is added.
    pub(super) fn make_late_slip(&mut self) {
        if let Some((name, slip)) = self.late_slip.take() {
            self.events.insert("a slip in the middle");
            self.make(name, slip);
        }
    }

    /// The store that the run reads and writes.
    pub(super) fn given_store(&mut self) -> &mut Etcd {
        self.other.as_mut().unwrap_or(&mut self.etcd)
    }

    pub(super) fn named_servers(&self) -> usize {
        self.servers.len() - usize::from(self.slip == Some(Slip::UnnamedServer))
    }

    /// Whether `fault` strikes now.
    pub(super) fn strikes(&mut self, fault: &'static str, one_in: u32) -> bool {
        let strikes = self.faults.contains(fault) && self.rng.u32(..one_in) == 0;
        if strikes {
            self.events.insert(fault);
        }
        strikes
    }

    pub(super) fn seal(&self, file: File, key: usize) -> Bytes {
        let sealing =
            self.files[file].chain("secrets").transform_to_storage(PLAINTEXT, &Context::new(&etcd_key(key)));
        sealing.now().unwrap().into()
    }

    pub(super) fn put(&mut self, key: Bytes, value: Bytes) {
        self.etcd.put(key, value);
        self.check();
    }

    pub(super) fn set_live(&mut self, file: File) {
        self.live = file;
        if self.is_shared {
            self.servers.iter_mut().for_each(|server| server.copy = file);
        }
        self.check();
    }

    pub(super) fn pass(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.seconds += 1;
            self.meddle();
            (0..self.servers.len()).for_each(|server| self.serve(server));
            let (now, old_key_is_gone) =
                (self.seconds, self.servers.iter().all(|server| self.is(server.loaded, TARGET)));
            self.land(|write| write.lands_at <= now || write.is_overdue && old_key_is_gone);
            self.check_servers_agree();
        }
    }

    fn meddle(&mut self) {
        let (server, file) = (self.rng.usize(..self.servers.len()), self.rng.usize(FIRST..=TARGET));
        // Until a plan has been saved, nobody has its files.
        let file = if self.state.is_some() { file } else { FIRST };
        if self.strikes("live file put back", 150) {
            self.set_live(file);
        }
        if self.strikes("foreign file", 300) {
            self.set_live(FOREIGN);
        }
        if !self.is_shared && self.strikes("copy put back", 150) {
            self.servers[server].copy = file;
        }
        if file != FIRST && self.strikes("refusal", 50) {
            self.servers[server].refuses = Some(file);
        }
        if !self.servers[server].has_loaded && self.strikes("restart", 100) {
            self.servers[server].is_up = false;
        }
        let Server { is_up, has_restarted, .. } = self.servers[server];
        if self.is_running && is_up && !has_restarted && self.strikes("file that comes and goes", 100) {
            (self.servers[server].reloads, self.servers[server].has_loaded) =
                (self.servers[server].reloads + 2, true);
            self.writes.push(Write {
                lands_at: self.seconds + MAX_WRITE_TIME,
                is_overdue: self.clock_error != 0,
                key: 0,
                value: self.seal(FIRST, 0),
            });
        }
        if self.strikes("clock jump", 60) {
            self.clock_error += self.rng.i64(-100..=3600);
            self.writes.iter_mut().for_each(|write| write.is_overdue = true);
        }
        for (_, server, file) in self.deliveries.extract_if(.., |(at, ..)| *at <= self.seconds) {
            self.servers[server].copy = file;
        }
    }

    fn serve(&mut self, i: usize) {
        if self.servers[i].is_up && (self.seconds + 3 * i as u64).is_multiple_of(10) {
            self.etcd.renew(&lease_name(i));
            if let (Some(other), Some(Slip::AnotherStore { has_our_names, .. })) =
                (&mut self.other, self.slip)
            {
                other.renew(&lease_name(if has_our_names { i } else { i + 10 }));
            }
        }
        let is_due = (self.seconds + 17 * i as u64).is_multiple_of(self.reload_interval);
        let is_other = !self.is(self.servers[i].copy, self.servers[i].loaded);
        let server = &mut self.servers[i];
        if server.refuses == Some(server.copy) && (is_other || !server.is_up) {
            server.refusals += u64::from(is_due && server.is_up);
        } else if !server.is_up && self.rng.u8(..8) == 0 {
            (server.loaded, server.is_up, server.reloads, server.refusals) = (server.copy, true, 0, 0);
            (server.has_loaded, server.has_restarted) = (self.is_running, self.is_running);
        } else if server.is_up && is_due && is_other && !server.has_restarted {
            server.has_loaded = self.is_running;
            (server.loaded, server.reloads) = (server.copy, server.reloads + 1);
        }
        if server.is_up && self.rng.u8(..6) == 0 {
            let (file, key, is_overdue) =
                (server.loaded, self.rng.usize(..KEYS), self.strikes("overdue write", 10));
            let delay = if is_overdue {
                1000
            } else {
                self.rng.choice([0, 0, 1, MAX_WRITE_TIME / 2, MAX_WRITE_TIME]).unwrap()
            };
            let is_overdue = is_overdue || self.clock_error != 0;
            self.writes.push(Write {
                lands_at: self.seconds + delay,
                is_overdue,
                key,
                value: self.seal(file, key),
            });
        }
    }

    fn land(&mut self, is_due: impl Fn(&Write) -> bool) {
        for Write { key, value, .. } in Vec::from_iter(self.writes.extract_if(.., |write| is_due(write))) {
            self.put(etcd_key(key), value);
        }
    }

    fn is(&self, file: File, other: File) -> bool {
        self.files[file].config().hash() == self.files[other].config().hash()
    }

    fn opens(&self, file: File, key: &[u8], value: &[u8]) -> bool {
        let opening = self.files[file].chain("secrets").transform_from_storage(value, &Context::new(key));
        opening.now().is_ok_and(|opened| opened.data == PLAINTEXT)
    }

    fn opens_the_store(&self, file: File) -> bool {
        self.etcd.secrets().all(|record| self.opens(file, &record.key, &record.value))
    }

    /// Whether the file opens the store, now and once every write under way has landed.
    fn opens_everything(&self, file: File) -> bool {
        self.opens_the_store(file)
            && self.writes.iter().all(|write| self.opens(file, &etcd_key(write.key), &write.value))
    }

    /// Whether something has happened that can leave a server unable to read, whatever a run does.
    fn is_disturbed(&self) -> bool {
        let harmless = ["crash", "refusal", "restart", "put back for a refusal", "gave up waiting"];
        let is_refused = |event| self.is_refusal_due && SLIPS.iter().any(|(name, _)| name == event);
        self.events.iter().any(|event| !harmless.contains(event) && !is_refused(event))
    }

    fn check(&self) {
        let is_on_disk =
            self.has_archive && self.opens_the_store(PROMOTED) || self.opens_the_store(self.live);
        assert!(is_on_disk, "seed {}: no file on disk opens the store", self.seed);
        let all_read = || self.servers.iter().all(|server| self.opens_the_store(server.loaded));
        assert!(self.is_disturbed() || all_read(), "seed {}: the run made a value unreadable", self.seed);
        let is_sealed = || self.etcd.secrets().all(|record| is_encrypted(&record.value));
        assert!(
            self.may_have_plaintext || is_sealed(),
            "seed {}: no rule has asked for plaintext",
            self.seed
        );
    }

    fn agree(&self, files: impl Iterator<Item = File> + Clone) -> bool {
        files.clone().all(|reader| files.clone().all(|writer| self.reads[reader][writer]))
    }

    fn check_servers_agree(&self) {
        let agree = self.agree(self.servers.iter().filter(|server| server.is_up).map(|server| server.loaded));
        assert!(agree || self.is_disturbed(), "seed {}: a server cannot read what another writes", self.seed);
    }

    pub(super) fn note_look(&mut self) {
        let all = self.servers.iter().flat_map(|server| [server.loaded, server.copy]).chain([self.live]);
        let named = self.servers[..self.named_servers()].iter().filter(|server| server.is_up);
        self.seen = if self.agree(all) { named.map(|server| server.loaded).collect() } else { Vec::new() };
    }

    /// The run is about to change the store or a file.
    pub(super) fn check_write(&self) {
        assert!(
            !self.is_refusal_due || self.slip.is_none(),
            "seed {}: the run writes in spite of {:?}",
            self.seed,
            self.slip
        );
    }

    /// Whatever has disturbed the cluster, the run must not make it worse. Only the first file may have to.
    pub(super) fn check_roll_out(&self, file: File) {
        self.check_write();
        let agree = self.agree(self.seen.iter().copied().chain([file]));
        assert!(
            agree || self.is(file, ADDED) && self.is_disturbed(),
            "seed {}: a server that the run saw cannot run beside {file}",
            self.seed
        );
    }

    pub(super) fn check_snapshot(&self) {
        assert_eq!(self.slip, None, "seed {}: the old key is about to go", self.seed);
        assert!(
            self.is_disturbed() || self.opens_everything(TARGET),
            "seed {}: the snapshot is too early",
            self.seed
        );
    }

    /// Gives the saved state.
    pub(super) fn begin_run(&mut self) -> Option<Vec<u8>> {
        (self.has_crashed, self.is_running) = (false, true);
        self.state.clone()
    }

    pub(super) fn end_run(&mut self, is_done: bool) {
        if is_done {
            assert_eq!(self.slip, None, "seed {}: the run succeeds", self.seed);
            let reads_all =
                |server: &Server| self.is(server.loaded, TARGET) && self.opens_everything(server.loaded);
            assert!(self.servers.iter().all(reads_all), "seed {}: a write is lost at exit 0", self.seed);
            return;
        }
        self.is_running = false;
        self.servers.iter_mut().for_each(|server| (server.has_loaded, server.has_restarted) = (false, false));
        let pause = self.rng.choice([0, 0, 10, 200]).unwrap();
        self.pass(pause);
    }

    /// No new fault comes. Someone replaces a foreign file as the run's message says, and mends the servers and the arguments.
    pub(super) fn calm_down(&mut self) {
        self.faults.clear();
        (self.slip, self.late_slip, self.other) = (None, None, None);
        self.pass(300);
        self.land(|write| write.is_overdue);
        let own = if self.has_archive { PROMOTED } else { FIRST };
        if self.live == FOREIGN {
            self.set_live(own);
        }
        self.servers.iter_mut().for_each(|server| server.refuses = None);
        self.pass(120);
    }
}

pub(super) fn etcd_key(key: usize) -> Bytes {
    format!("/registry/secrets/default/{key}").into()
}
