//! Small logs whose records follow from their numbers.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use firmlog::limits::MIN_SEGMENT_BYTES;
use firmlog::{Batch, Log, Mode, Options};
use firmlog_simulation::{BLOCK_BYTES, Loss, Machine, Step};

/// A record of this size, appended alone, fills exactly one block.
pub const BLOCK_RECORD_BYTES: usize = BLOCK_BYTES - 28;

pub fn small_segments() -> Options {
    Options::new().segment_bytes(MIN_SEGMENT_BYTES)
}

pub fn open(machine: &Machine) -> Log {
    settled(machine.spawn().open(&small_segments()).unwrap())
}

/// Lets the upkeep record what opening the log has found, as its thread would at once.
pub fn settled(log: Log) -> Log {
    log.await_upkeep().unwrap();
    log
}

/// What the newest segment of `machine` is called in `cut`, a copy that may have lost its renaming.
pub fn newest_segment_in(cut: &Machine, machine: &Machine) -> String {
    let (name, now) = (segments(machine).pop().unwrap(), machine.file_names());
    let is_former = |former: &String| former.starts_with("firmlog.next.") && !now.contains(former);
    if cut.file(&name).is_some() { name } else { cut.file_names().into_iter().find(is_former).unwrap() }
}

pub fn open_reader(machine: &Machine) -> Log {
    machine.spawn().open(&Options::new().mode(Mode::Read)).unwrap()
}

pub fn records(numbers: Range<u64>, bytes: usize) -> Vec<Vec<u8>> {
    let record = |number| {
        let mut record = vec![0; bytes];
        fastrand::Rng::with_seed(number).fill(&mut record);
        record
    };
    numbers.map(record).collect()
}

/// The upkeep keeps pace, so each segment has its name before the next record.
pub fn append_each(log: &Log, records: &[Vec<u8>]) {
    for record in records {
        log.append(record).unwrap();
        log.await_upkeep().unwrap();
    }
}

pub fn append_together(log: &Log, records: &[Vec<u8>]) {
    log.append_batch(Batch::new(records)).unwrap();
}

pub fn contents(log: &Log) -> Vec<Vec<u8>> {
    let mut reader = log.read(None).unwrap();
    std::iter::from_fn(|| reader.next_record().unwrap().map(|record| record.data.to_vec())).collect()
}

/// Compares without printing the records.
#[track_caller]
pub fn assert_holds(log: &Log, expected: &[Vec<u8>], context: &str) {
    let found = contents(log);
    assert!(found == expected, "{context}: {} records are not the {} expected", found.len(), expected.len());
}

pub fn segments(machine: &Machine) -> Vec<String> {
    machine.file_names().into_iter().filter(|name| name.ends_with(".flog")).collect()
}

/// The machine as it was before each step of `work`, with its processes killed.
pub fn before_each_step(machine: &Machine, work: impl FnOnce()) -> Vec<(Step, Machine)> {
    let copies = Arc::new(Mutex::new(Vec::new()));
    let (watched, sink) = (machine.clone(), copies.clone());
    machine.watch(move |step| sink.lock().unwrap().push((step, watched.fork(0))));
    work();
    machine.stop_watching();
    std::mem::take(&mut *copies.lock().unwrap())
}

/// The machine just before the last sync of `work`.
pub fn before_last_sync(machine: &Machine, work: impl FnOnce()) -> Machine {
    let copies = before_each_step(machine, work);
    copies.into_iter().rfind(|(step, _)| *step == Step::Sync).expect("the work syncs").1
}

pub fn after_cut(machine: &Machine, loss: Loss, seed: u64) -> Machine {
    let copy = machine.fork(seed);
    copy.cut_power_losing(loss);
    copy
}

/// The extremes, and `random` seeded outcomes of a power cut, each with words for a failure.
pub fn after_cuts(machine: &Machine, random: usize) -> impl Iterator<Item = (Machine, String)> {
    let losses = [Loss::Everything, Loss::Nothing, Loss::Noise].into_iter().chain(vec![Loss::Random; random]);
    losses.zip(0..).map(|(loss, seed)| (after_cut(machine, loss, seed), format!("{loss:?} with seed {seed}")))
}
