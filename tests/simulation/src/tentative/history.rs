//! One history on the simulated machine.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use firmlog::{Error, Io, Log, Mode, Options, Result};

use super::contents::Shown;
use super::{Call, Counts, Ledger, choose_options};
use crate::disk::lock;
use crate::{Fault, Loss, Machine, Process};

const LOSSES: [Loss; 6] =
    [Loss::Random, Loss::Random, Loss::Random, Loss::Everything, Loss::Nothing, Loss::Noise];
/// Far more than any call needs, so that one that never ends fails at once.
const CALL_BUDGET: u64 = 400_000;

/// Runs the history of this seed, and adds to `counts`. A failure is a panic, and prints the seed.
///
/// Most histories are long, with faults at random steps. Every fourth ends with calls at each step of which a copy of the
/// machine crashes, and another user looks at the log.
pub fn run(seed: u64, counts: &mut Counts) {
    let mut rng = Rng::with_seed(seed);
    let (machine, first_position) = (Machine::new(rng.u64(..)), [0, 1, 1 << 40][rng.usize(..3)]);
    machine.set_short_writes(rng.bool());
    let (ledger, fault_percent) = (Ledger::new(first_position), [1, 5, 20][rng.usize(..3)]);
    let mut history =
        History { seed, machine, first_position, ledger, rng, fault_percent, counts, trace: Vec::new() };
    let mut handles = history.recover();
    let (calls, watched_calls) = if seed % 4 == 3 { (history.rng.u32(..60), 12) } else { (200, 0) };
    for number in 0..calls + watched_calls {
        handles = history.go_on(handles, number >= calls);
    }
    history.cut_power();
    history.recover();
    history.counts.histories += 1;
}

struct History<'a> {
    seed: u64,
    machine: Machine,
    first_position: u64,
    ledger: Ledger,
    rng: Rng,
    /// How many calls in a hundred have a fault in store.
    fault_percent: u8,
    counts: &'a mut Counts,
    trace: Vec<String>,
}

/// An open log in a process of its own, which ends without closing it.
struct Handle {
    log: Arc<Log>,
    process: Process,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.process.kill();
    }
}

struct Handles {
    writer: Handle,
    other: Handle,
}

impl History<'_> {
    fn go_on(&mut self, handles: Handles, is_watched: bool) -> Handles {
        let Handles { writer, other } = &handles;
        let goes_on = match self.rng.u8(..100) {
            0..12 => {
                let step = |_: &mut Ledger| writer.log.step_background();
                self.attempt("a background step", is_watched, step)
            }
            12..15 => {
                self.attempt("close", is_watched, |ledger| writer.log.close().map(|()| ledger.note_close()));
                false
            }
            15 => (self.cut_power(), false).1,
            16 => (self.counts.kills += 1, self.trace.push("kill".to_owned()), false).2,
            17..19 => (self.change_free_space(), true).1,
            _ => {
                let call = self.ledger.plan(&mut self.rng);
                self.counts.note(&call);
                let make = |ledger: &mut Ledger| match ledger.make(&call, &writer.log, &other.log) {
                    Err(Error::NoSpace { .. }) if !may_need_space(&call) => panic!("the call needs space"),
                    made => made,
                };
                // Appends and the onlooker read while the writer is in the middle of a step.
                let is_append =
                    matches!(call, Call::Append(_) | Call::Retry { .. } | Call::DeleteMark { .. });
                if !is_append && !is_watched && self.rng.u8(..3) == 0 {
                    self.overtake_a_read(writer.log.clone());
                }
                let goes_on = self.attempt(&format!("{call:?}"), is_watched, make);
                self.machine.cancel_before_read();
                goes_on
            }
        };
        if goes_on {
            return handles;
        }
        let Handles { writer, other } = handles;
        drop(writer);
        // A handle that outlives the writer has caches from before its crash.
        let is_fit =
            other.process.is_alive() && other.log.status().is_ok_and(|status| status.stopped.is_none());
        let other = (is_fit && self.rng.bool()).then_some(other);
        self.recover_beside(other)
    }

    /// Lets the writer's background catch up before one of the next reads, as its thread could.
    fn overtake_a_read(&mut self, writer: Arc<Log>) {
        let (machine, horizon) = (self.machine.clone(), [12, 60][self.rng.usize(..2)]);
        self.machine.before_read(self.rng.u64(..horizon), move || {
            // The call's checks do not expect the writer to fail under them.
            if !machine.has_fault_struck() {
                machine.disarm();
                (0..3).for_each(|_| drop(writer.step_writer()));
            }
        });
    }

    /// Does `work`, which a fault may interrupt. False if one did.
    fn attempt(
        &mut self,
        name: &str,
        is_watched: bool,
        work: impl FnOnce(&mut Ledger) -> Result<()>,
    ) -> bool {
        self.trace.push(name.to_owned());
        self.machine.set_call_budget(CALL_BUDGET);
        if !is_watched && self.rng.u8(..100) < self.fault_percent {
            let loss = LOSSES[self.rng.usize(..LOSSES.len())];
            let faults = [
                Fault::PowerCut(loss),
                Fault::PowerCut(loss),
                Fault::Kill,
                Fault::FailedWrite,
                Fault::FailedSync,
            ];
            let steps = [4, 12, 40][self.rng.usize(..3)];
            self.machine.arm(self.rng.u64(..steps), faults[self.rng.usize(..faults.len())]);
        }
        let watch = is_watched.then(|| (self.ledger.clone(), self.watch()));
        let result = work(&mut self.ledger);
        self.machine.stop_watching();
        let struck = self.machine.disarm().map(|(fault, _)| fault);
        for (ledger, moments) in watch.iter() {
            for (machine, glimpse) in std::mem::take(&mut *lock(moments)) {
                ledger.check_glimpse(&glimpse);
                self.crash_a_copy(machine, ledger.clone());
            }
        }
        match (struck, result) {
            (None, Ok(())) => {}
            (None, Err(Error::NoSpace { .. })) if !self.machine.has_plenty_of_space() => {
                self.counts.refusals += 1
            }
            (None, Err(error)) => panic!("a call failed without a fault: {error}"),
            (Some(Fault::PowerCut(_)), _) => self.counts.power_cuts += 1,
            (Some(Fault::Kill), _) => self.counts.kills += 1,
            (Some(_), _) => self.counts.failures += 1,
        }
        self.trace.extend(struck.map(|fault| format!("  struck by {fault:?}")));
        struck.is_none()
    }

    /// Before each step, copies the machine and has a user who may only read look at the log.
    fn watch(&mut self) -> Arc<Mutex<Vec<(Machine, Shown)>>> {
        let moments = Arc::<Mutex<Vec<_>>>::default();
        let (machine, sink, seed) = (self.machine.clone(), moments.clone(), self.rng.u64(..));
        let onlooker =
            machine.spawn_guest().open(&Options::new().mode(Mode::Read)).expect("a guest opens the log");
        let ids = self.ledger.sample_of_ids();
        self.machine.watch(move |_| {
            let glimpse = Shown::by(&onlooker, &ids).expect("a guest reads the log");
            lock(&sink).push((machine.fork(seed.wrapping_add(machine.steps())), glimpse));
        });
        moments
    }

    /// The second cut shows whether what recovery found is durable.
    fn crash_a_copy(&mut self, machine: Machine, ledger: Ledger) {
        let trace = vec![format!("a copy of the history below, before step {}", machine.steps())];
        let Self { seed, first_position, .. } = *self;
        let (rng, counts) = (self.rng.fork(), &mut *self.counts);
        let mut copy =
            History { seed, machine, first_position, ledger, rng, fault_percent: 30, counts, trace };
        copy.cut_power();
        let handles = copy.recover();
        if copy.rng.u8(..3) == 0 {
            let _handles = copy.go_on(handles, false);
            copy.cut_power();
            copy.recover();
        }
    }

    fn recover(&mut self) -> Handles {
        self.recover_beside(None)
    }

    /// Opens the log through further faults, and checks all of it.
    fn recover_beside(&mut self, mut other: Option<Handle>) -> Handles {
        loop {
            let exists = self.machine.file("firmlog.control").is_some();
            if exists && self.rng.u8(..4) == 0 {
                let process = self.machine.spawn();
                let look = |ledger: &mut Ledger| {
                    ledger.check_after_crash(&process.open(&Options::new().mode(Mode::Read))?)
                };
                self.attempt("look without a writer", false, look);
            }
            let io = if self.rng.u8(..4) == 0 { Io::Sync } else { Io::Uring };
            let options = choose_options(self.first_position, &mut self.rng).io(io);
            let (process, mut writer) = (self.machine.spawn(), None);
            if !self.attempt("open", false, |_| process.open(&options).map(|log| writer = Some(log))) {
                process.kill();
                continue;
            }
            let writer = Handle { log: writer.expect("a log opens on a full disk").into(), process };
            self.ledger.check_new_writer(&writer.log).expect("a new writer reads its log");
            let other = other.take().filter(|other| other.process.is_alive()).unwrap_or_else(|| {
                let process = self.machine.spawn();
                Handle {
                    log: process.open(&Options::new().mode(Mode::Maintain)).expect("the log opens").into(),
                    process,
                }
            });
            return Handles { writer, other };
        }
    }

    fn cut_power(&mut self) {
        let loss = LOSSES[self.rng.usize(..LOSSES.len())];
        self.trace.push(format!("power cut, losing {loss:?}"));
        self.machine.cut_power_losing(loss);
        self.counts.power_cuts += 1;
    }

    fn change_free_space(&mut self) {
        let fills = self.machine.has_plenty_of_space() && self.rng.u8(..3) == 0;
        let free_bytes = fills.then(|| if self.rng.bool() { 0 } else { self.rng.usize(..200_000) });
        self.trace.push(format!("free bytes: {free_bytes:?}"));
        self.machine.set_free_bytes(free_bytes);
    }
}

/// A new bookmark needs a file, and taking back marks needs room for the changes.
fn may_need_space(call: &Call) -> bool {
    use Call::{Append, DeleteMark, MoveBookmark, Reset, Truncate};
    matches!(call, Append(_) | DeleteMark { .. } | MoveBookmark { .. } | Truncate { .. } | Reset { .. })
}

impl Drop for History<'_> {
    fn drop(&mut self) {
        self.machine.stop_watching();
        if std::thread::panicking() {
            let (seed, trace) = (self.seed, self.trace[self.trace.len().saturating_sub(40)..].join("\n  "));
            eprintln!("seed {seed} failed after:\n  {trace}");
            eprintln!("repeat it with: FIRMLOG_TEST_SEED={seed} cargo test --workspace --test tentative");
        }
    }
}
