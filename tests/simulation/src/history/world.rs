//! A machine, the handles that are open on it, and the model that they are held to.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use firmlog::{Error, Log, Mode, Options, Result};

use super::Counts;
use super::handles::Handle;
use super::workload::Workload;
use crate::disk::lock;
use crate::model::Model;
use crate::{Fault, Machine, Process, Step};

/// Far more than any call needs, so that one that never ends fails at once.
const CALL_BUDGET: u64 = 200_000;

pub struct World {
    pub machine: Machine,
    pub model: Model,
    pub rng: Rng,
    pub workload: Workload,
    pub writer: Option<Handle>,
    /// Handles in the modes that do not append.
    pub others: Vec<Handle>,
    /// How many calls in a hundred have a fault in store.
    pub fault_percent: u8,
    pub crash_at_every_step: bool,
    pub has_been_full: bool,
    /// Whether the history has policies and bookmarks.
    pub has_keeping: bool,
    pub has_ids: bool,
    pub has_compression: bool,
    pub counts: Counts,
    /// Whether another user looks at the log between any two steps of a call.
    has_onlooker: bool,
    onlooker: Arc<Mutex<Option<Log>>>,
    seed: u64,
    trace: Vec<Cow<'static, str>>,
}

/// How a call ended.
pub enum Ending<T> {
    /// The process died, so nobody heard the answer.
    Died,
    /// A write or a sync failed on the way.
    Failed(Result<T>),
    Returned(Result<T>),
}

/// The instant before a step.
struct Moment {
    step: Step,
    copy: Option<Machine>,
    /// The earliest and next positions that the onlooker saw.
    seen: Option<(u64, u64)>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let machine = Machine::new(rng.u64(..));
        machine.set_short_writes(rng.bool());
        let workload = Workload::choose(&mut rng);
        let mut world = Self::on(machine, Model::default(), workload, rng, seed);
        world.has_onlooker = world.rng.u8(..3) == 0;
        world.has_keeping = world.rng.bool();
        world.has_ids = !matches!(workload, Workload::Fixed(_)) && world.rng.bool();
        world.has_compression = world.rng.u8(..3) == 0;
        world.note(format!("{workload:?}"));
        world
    }

    fn on(machine: Machine, model: Model, workload: Workload, rng: Rng, seed: u64) -> Self {
        Self {
            has_been_full: !machine.has_plenty_of_space(),
            has_ids: false,
            machine,
            model,
            rng,
            workload,
            writer: None,
            others: Vec::new(),
            fault_percent: 0,
            crash_at_every_step: false,
            has_keeping: false,
            has_compression: false,
            counts: Counts::default(),
            has_onlooker: false,
            onlooker: Arc::default(),
            seed,
            trace: Vec::new(),
        }
    }

    /// Adds a line to what is printed after a failure.
    pub fn note(&mut self, line: impl Into<Cow<'static, str>>) {
        self.trace.push(line.into());
    }

    /// Makes a call of `process` into the engine, which a fault may interrupt after up to `steps`
    /// steps. The model must already allow for all that the call may do.
    pub fn call<T>(&mut self, process: &Process, steps: u64, call: impl FnOnce() -> Result<T>) -> Ending<T> {
        if self.rng.u8(..100) < self.fault_percent {
            self.arm_fault(steps);
        }
        self.machine.set_call_budget(CALL_BUDGET);
        let moments = self.start_watching();
        let result = call();
        self.machine.stop_watching();
        let struck = self.machine.disarm();
        for moment in moments.iter().flat_map(|moments| std::mem::take(&mut *lock(moments))) {
            self.relive(moment);
        }

        if let Some((fault, _)) = struck {
            self.note(format!("  struck by {fault:?}"));
            self.count(fault);
        }
        if let Err(error) = &result {
            self.note(format!("  {error}"));
        }
        if !process.is_alive() {
            self.bury_the_dead();
            return Ending::Died;
        }
        match struck {
            Some((Fault::FailedWrite | Fault::FailedSync, _)) => Ending::Failed(result),
            _ => Ending::Returned(result),
        }
    }

    /// Like [`World::call`], on an open handle. It checks that a failure stops the handle, and that a
    /// stopped one leaves the drive alone. `None` if the process died.
    pub fn call_on<T>(
        &mut self,
        handle: &Handle,
        steps: u64,
        call: impl FnOnce(&Log) -> Result<T>,
    ) -> Option<Result<T>> {
        let steps_before = self.machine.steps();
        let result = match self.call(&handle.process, steps, || call(&handle.log)) {
            Ending::Died => return None,
            Ending::Failed(result) => {
                handle.stopped.set(true);
                assert!(result.is_err(), "a call succeeded although a write or a sync of its own failed");
                result
            }
            Ending::Returned(result) => {
                let is_idle = self.machine.steps() == steps_before;
                assert!(is_idle || !handle.stopped.get(), "a stopped handle went on writing");
                result
            }
        };
        if let Err(error @ (Error::Stopped { .. } | Error::OutcomeUnknown { .. })) = &result {
            assert!(handle.stopped.get(), "no write or sync failed, and yet: {error}");
        }
        Some(result)
    }

    /// Like [`World::call_on`], for a call that only a fault may keep from succeeding.
    pub fn ask<T>(&mut self, handle: &Handle, steps: u64, call: impl FnOnce(&Log) -> Result<T>) -> Option<T> {
        match self.call_on(handle, steps, call)? {
            Ok(answer) => Some(answer),
            Err(Error::Stopped { .. } | Error::OutcomeUnknown { .. }) => None,
            Err(error) => panic!("a call on an undamaged log failed: {error}"),
        }
    }

    pub fn bury_the_dead(&mut self) {
        self.writer.take_if(|writer| !writer.process.is_alive());
        self.others.retain(|handle| handle.process.is_alive());
    }

    fn start_watching(&mut self) -> Option<Arc<Mutex<Vec<Moment>>>> {
        let (copies, looks) = (self.crash_at_every_step, self.has_onlooker && self.model.id.is_some());
        if !copies && !looks {
            return None;
        }
        let moments = Arc::<Mutex<Vec<Moment>>>::default();
        let (machine, onlooker, sink) = (self.machine.clone(), self.onlooker.clone(), moments.clone());
        let seed = self.rng.u64(..);
        self.machine.watch(move |step| {
            let seen = looks.then(|| look_on(&machine, &mut lock(&onlooker)));
            let copy = copies.then(|| machine.fork(seed.wrapping_add(machine.steps())));
            lock(&sink).push(Moment { step, copy, seen });
        });
        Some(moments)
    }

    fn relive(&mut self, moment: Moment) {
        if let Some((earliest_position, next_position)) = moment.seen {
            self.model.saw_earliest(earliest_position);
            self.model.saw_end(next_position);
        }
        if let Some(machine) = moment.copy {
            let mut copy = Self::on(machine, self.model.clone(), self.workload, self.rng.fork(), self.seed);
            copy.has_ids = self.has_ids;
            copy.note(format!(
                "a copy of the history below, before step {} ({:?})",
                copy.machine.steps(),
                moment.step
            ));
            copy.crash_and_check();
            self.counts += copy.counts;
        }
    }
}

fn look_on(machine: &Machine, onlooker: &mut Option<Log>) -> (u64, u64) {
    let ends = |log: &Log| Ok::<_, Error>((log.earliest_position()?, log.next_position()?));
    match onlooker.as_ref().map(ends) {
        Some(Ok(ends)) => return ends,
        Some(Err(error)) => assert_eq!(error.errno(), Some(libc::ESRCH), "the onlooker failed: {error}"),
        None => {}
    }
    let log = machine.spawn_guest().open(&Options::new().mode(Mode::Read)).expect("a guest opens the log");
    ends(onlooker.insert(log)).expect("a guest sees the ends")
}

impl Drop for World {
    fn drop(&mut self) {
        self.machine.stop_watching();
        self.writer.iter().for_each(|writer| writer.process.kill());
        if std::thread::panicking() {
            let (seed, trace) = (self.seed, self.trace[self.trace.len().saturating_sub(60)..].join("\n  "));
            eprintln!("seed {seed} failed after:\n  {trace}");
            eprintln!("repeat it with: cargo run -p firmlog-simulation --bin simulation-soak -- 1 {seed}");
        }
    }
}
