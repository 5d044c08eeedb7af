//! A group's journal against power cuts, failed syncs, rot, paused workers and full disks.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use firmlog::{ConsumerOptions, Error, Group, Log, Mode, Options, Trim};
use firmlog_simulation::{BLOCK_BYTES, Fault, Loss, Machine, Step};
use firmlog_tests::assert_fails;

use crate::support::*;

const FILE: &str = "consumers/workers.group";
const LIVE_BLOCK: usize = 1;
const FIRST_COMMIT_BLOCK: usize = 2;
const SMALL_FILE_BYTES: usize = 2 << 20;

/// A process of its own with the group open.
struct Worker {
    group: Group,
    log: Log,
}

impl Worker {
    fn on(machine: &Machine) -> Self {
        let log = machine.spawn().open(&Options::new().mode(Mode::Maintain)).unwrap();
        Self { group: log.group("workers", ConsumerOptions::new().hold(true)).unwrap(), log }
    }

    fn claim_as(&self, name: &str, count: usize) -> firmlog::Result<Vec<u64>> {
        let claims = self.group.claim(name, count, Duration::from_secs(60), Some(Duration::ZERO))?;
        Ok(claims.iter().map(|claim| claim.position).collect())
    }

    fn claim(&self, count: usize) -> firmlog::Result<Vec<u64>> {
        self.claim_as("worker", count)
    }

    fn pending(&self) -> Vec<u64> {
        self.group.pending().unwrap().iter().map(|pending| pending.position).collect()
    }

    fn trim(&self) -> u64 {
        self.log.trim(Trim::new().max_records(0).exact(true)).unwrap().earliest_position
    }
}

fn with_records(count: usize) -> Machine {
    let machine = Machine::new(1);
    append_together(&open(&machine), &vec![vec![7]; count]);
    machine
}

fn file_bytes(machine: &Machine) -> usize {
    machine.file(FILE).unwrap().len()
}

fn flip(machine: &Machine, offset: usize) {
    let mut bytes = machine.file(FILE).unwrap();
    bytes[offset] ^= 1;
    machine.set_file(FILE, &bytes);
}

/// Cuts the power around every sync of `work`, which turns the pending records into `after`, and at its end.
fn assert_atomic(machine: &Machine, after: &[u64], work: impl FnOnce()) {
    let (before, copies) = (Worker::on(machine).pending(), Arc::new(Mutex::new(Vec::new())));
    let (watched, sink, last) = (machine.clone(), copies.clone(), Mutex::new(Step::Sync));
    machine.watch(move |step| {
        if [std::mem::replace(&mut *last.lock().unwrap(), step), step].contains(&Step::Sync) {
            sink.lock().unwrap().push(watched.fork(0));
        }
    });
    work();
    machine.stop_watching();
    for (cut, context) in copies.lock().unwrap().iter().flat_map(|copy| after_cuts(copy, 1)) {
        let worker = Worker::on(&cut);
        let found = worker.pending();
        assert!(found == before || found == after, "{context}");
        // It goes on from there, and that lasts.
        worker.group.ack(&found[..1]).unwrap();
        assert!(Worker::on(&after_cut(&cut, Loss::Noise, 0)).pending() == found[1..], "{context}");
    }
    for (cut, context) in after_cuts(machine, 1) {
        assert!(Worker::on(&cut).pending() == after, "{context}");
    }
}

#[test]
fn a_claim_and_an_acknowledgement_cost_one_sync_and_a_few_blocks_however_much_is_pending() {
    let machine = with_records(30_010);
    let (worker, other) = (Worker::on(&machine), Worker::on(&machine));
    worker.claim(30_000).unwrap();
    other.claim(1).unwrap();
    let bytes_read = machine.bytes_read();
    let steps = before_each_step(&machine, || {
        worker.group.ack(&[5]).unwrap();
        other.claim(1).unwrap();
    });
    let one_change = [Step::CachedWrite, Step::CachedWrite, Step::Sync, Step::CachedWrite];
    assert_eq!(Vec::from_iter(steps.iter().map(|(step, _)| *step)), [one_change; 2].concat());
    assert!(machine.bytes_read() - bytes_read < 4 * BLOCK_BYTES as u64);
}

#[test]
fn trims_status_and_lag_do_not_load_the_table() {
    let machine = with_records(30_000);
    let worker = Worker::on(&machine);
    worker.claim(30_000).unwrap();
    worker.group.ack(&[0, 1, 7]).unwrap();
    let (operator, bytes_read) = (Worker::on(&machine), machine.bytes_read());
    assert_eq!(operator.trim(), 2);
    assert_eq!(operator.log.status().unwrap().consumers[0].pending, 29_997);
    let lag = operator.group.lag().unwrap();
    assert_eq!((lag.records, lag.bytes), (29_997, 29_997));
    assert!(machine.bytes_read() - bytes_read < 30_000 * 35, "{}", machine.bytes_read() - bytes_read);
}

#[test]
fn a_power_cut_while_a_full_journal_is_replaced_loses_nothing() {
    let machine = with_records(600);
    let (worker, sleeper) = (Worker::on(&machine), Worker::on(&machine));
    sleeper.claim(1).unwrap();
    let mut checkpoints = 0;
    for position in 1..600 {
        // An area has 254 blocks, and keeps the last in reserve. The second snapshot takes three.
        if [253, 254, 503, 504].contains(&position) {
            let root = machine.file(FILE).unwrap()[..BLOCK_BYTES].to_vec();
            assert_atomic(&machine, &Vec::from_iter(0..=position), || drop(worker.claim(1).unwrap()));
            checkpoints += usize::from(machine.file(FILE).unwrap()[..BLOCK_BYTES] != root);
        } else {
            worker.claim(1).unwrap();
        }
    }
    assert_eq!((checkpoints, sleeper.pending().len()), (2, 600));
}

#[test]
fn a_power_cut_while_the_file_grows_or_shrinks_loses_nothing() {
    let (machine, name) = (with_records(5001), "w".repeat(80));
    let worker = Worker::on(&machine);
    worker.claim(1).unwrap();
    assert_atomic(&machine, &Vec::from_iter(0..5001), || drop(worker.claim_as(&name, 5000).unwrap()));
    assert!(file_bytes(&machine) > SMALL_FILE_BYTES);
    worker.group.ack(&Vec::from_iter(2..5001)).unwrap();
    assert_atomic(&machine, &[0, 1], || assert_eq!(worker.group.nack(&[0], Duration::ZERO).unwrap(), 1));
    assert_eq!(file_bytes(&machine), SMALL_FILE_BYTES);
}

#[test]
fn on_a_full_disk_only_a_claim_that_needs_a_longer_file_is_refused() {
    let (machine, name) = (with_records(9000), "w".repeat(80));
    let worker = Worker::on(&machine);
    machine.set_free_bytes(Some(100_000));
    let all = worker.claim_as(&name, 4400).unwrap();
    assert_fails!(worker.claim_as(&name, 4400), Error::NoSpace { .. });
    assert_eq!((file_bytes(&machine), worker.group.position().unwrap()), (SMALL_FILE_BYTES, 4400));
    machine.set_free_bytes(Some(0));
    assert_eq!(worker.group.extend(&name, &all, Duration::from_secs(90)).unwrap(), all);
    assert_eq!(worker.group.nack(&all, Duration::ZERO).unwrap(), 4400);
    (0..400).for_each(|position| assert_eq!(worker.group.ack(&[position]).unwrap(), 1));
    machine.cut_power();
    let worker = Worker::on(&machine);
    assert_eq!(worker.group.ack(&all).unwrap(), 4000);
    assert_eq!(worker.trim(), 4400);
}

#[test]
fn what_follows_a_failed_sync_does_not_rest_on_it_even_if_nobody_was_told() {
    for is_told in [true, false] {
        let machine = with_records(9);
        let (unlucky, other) = (Worker::on(&machine), Worker::on(&machine));
        other.claim(3).unwrap();
        machine.arm(0, Fault::FailedSync);
        let steps = before_each_step(&machine, || {
            drop(assert_fails!(unlucky.group.ack(&[0]), Error::Stopped { .. }))
        });
        assert_eq!((other.trim(), other.log.status().unwrap().consumers[0].pending), (0, 3));
        // Its last step is to tell the others, so before that it is as if it had been killed.
        let untold = &steps.last().unwrap().1;
        let (machine, other) = if is_told { (&machine, other) } else { (untold, Worker::on(untold)) };
        assert_eq!(other.trim(), 0);
        assert_eq!(other.group.ack(&[0, 1]).unwrap(), 1);
        for (cut, context) in after_cuts(machine, 4) {
            assert_eq!(Worker::on(&cut).pending(), [2], "{context}");
        }
    }
}

#[test]
fn an_acknowledgement_that_finds_nothing_to_do_still_makes_the_first_one_durable() {
    let machine = with_records(9);
    let worker = Worker::on(&machine);
    worker.claim(2).unwrap();
    let killed = before_last_sync(&machine, || assert_eq!(worker.group.ack(&[0]).unwrap(), 1));
    assert_eq!(Worker::on(&killed).group.ack(&[0]).unwrap(), 0);
    assert_eq!(Worker::on(&after_cut(&killed, Loss::Everything, 0)).pending(), [1]);
}

#[test]
fn others_go_on_while_a_leader_is_paused_before_its_sync_whatever_comes_of_that() {
    for fails in [false, true] {
        let machine = with_records(9);
        let (paused, other) = (Worker::on(&machine), Arc::new(Worker::on(&machine)));
        let (watched, meanwhile) = (machine.clone(), other.clone());
        machine.watch(move |step| {
            if step == Step::Sync {
                watched.stop_watching();
                assert_eq!(meanwhile.log.status().unwrap().consumers[0].pending, 0, "that is not durable");
                assert_eq!(meanwhile.claim(2).unwrap(), [1, 2]);
                assert_eq!(meanwhile.group.ack(&[1]).unwrap(), 1);
                if fails {
                    watched.arm(0, Fault::FailedSync);
                }
            }
        });
        assert_eq!(paused.claim(1).ok(), (!fails).then(|| vec![0]));
        assert_eq!(other.claim(1).unwrap(), [3]);
        for (cut, context) in after_cuts(&machine, 4) {
            assert_eq!(Worker::on(&cut).pending(), [0, 2, 3], "{context}");
        }
    }
}

#[test]
fn rot_in_an_acknowledged_change_is_an_error_that_stops_trims() {
    for (commit, has_live_block) in [(0, true), (1, true), (2, true), (0, false), (1, false)] {
        let machine = with_records(9);
        let worker = Worker::on(&machine);
        (0..3).for_each(|_| drop(worker.claim(1).unwrap()));
        flip(&machine, (FIRST_COMMIT_BLOCK + commit) * BLOCK_BYTES + 30);
        if !has_live_block {
            flip(&machine, LIVE_BLOCK * BLOCK_BYTES + 20);
        }
        let worker = Worker::on(&machine);
        let message = assert_fails!(worker.claim(1), Error::Corrupt { path, .. } if path.ends_with(FILE));
        assert!(message.contains("delete"), "{message}");
        assert_fails!(worker.group.pending(), Error::Corrupt { .. });
        assert_eq!(worker.log.scrub().unwrap().findings.len(), 1);
        assert_eq!(worker.trim(), 0);
        worker.group.seek(1).unwrap_err();
        worker.log.delete_consumer("workers").unwrap();
    }
}

#[test]
fn rot_in_the_live_block_or_in_one_copy_of_the_root_costs_nothing() {
    for offset in [40, BLOCK_BYTES + 4, BLOCK_BYTES + 20, BLOCK_BYTES + 140, (1 << 20) + 40] {
        let machine = with_records(9);
        let worker = Worker::on(&machine);
        worker.claim(3).unwrap();
        worker.group.ack(&[0]).unwrap();
        flip(&machine, offset);
        let log = open(&machine);
        log.scrub().unwrap();
        assert!(log.scrub().unwrap().ok());
        assert_eq!((Worker::on(&machine).pending(), worker.trim()), (vec![1, 2], 1), "at {offset}");
        assert_eq!(worker.claim(1).unwrap(), [3]);
    }
}

#[test]
fn after_a_power_cut_reports_are_exact_at_once_and_trims_once_a_writer_has_opened() {
    let machine = with_records(9);
    let worker = Worker::on(&machine);
    worker.claim(3).unwrap();
    worker.group.ack(&[0, 1]).unwrap();
    for (cut, context) in after_cuts(&machine, 4) {
        let guest = cut.spawn_guest().open(&Options::new().mode(Mode::Read)).unwrap();
        let status = guest.status().unwrap();
        assert_eq!((status.consumers[0].pending, status.damage.len()), (1, 0), "{context}");
        drop(open(&cut));
        assert_eq!(Worker::on(&cut).trim(), 2, "{context}");
    }
}
