//! What a bookmark remembers in format 2: that it was moved back, when it last granted a lease, and its commits.

use std::time::Duration;

use firmlog::limits::PENDING_RECORDS;
use firmlog::{Check, Consumer, ConsumerOptions, Error, Group, Log, Mode, Options, Trim};
use firmlog_simulation::{BLOCK_BYTES, Fault, Machine, Step};
use firmlog_tests::assert_fails;

use crate::support::*;

const MINUTE_NS: i64 = 60_000_000_000;
const DECADE_NS: i64 = 10 * 365 * 24 * 60 * MINUTE_NS;
const MINUTE: Duration = Duration::from_secs(60);

fn group(log: &Log) -> Group {
    log.group("workers", ConsumerOptions::new()).unwrap()
}

fn claim(group: &Group, worker: &str, count: usize) -> firmlog::Result<usize> {
    group.claim(worker, count, MINUTE, Some(Duration::ZERO)).map(|claims| claims.len())
}

/// The kind and name of each bookmark that is reported as moved back from position 8.
fn moved_back(machine: &Machine) -> Vec<String> {
    let problems = open_reader(machine).status().unwrap().problems(Check::new());
    let subject = |problem: &String| {
        problem.split_once(" was moved back from position 8,").expect(problem).0.to_owned()
    };
    problems.iter().map(subject).collect()
}

#[test]
fn a_bookmark_that_was_moved_back_is_reported_until_it_seeks_or_finishes_a_record() {
    let machine = Machine::new(1);
    let log = open(&machine);
    append_each(&log, &records(0..5, 10));
    let copy = machine.fork(0);
    append_each(&log, &records(5..8, 10));
    for name in ["audit", "billing"] {
        log.consumer(name, ConsumerOptions::new().start(8)).unwrap();
    }
    assert_eq!(claim(&group(&log), "one", 8).unwrap(), 8);
    for name in machine.file_names().iter().filter(|name| name.starts_with("consumers/")) {
        copy.set_file(name, &machine.file(name).unwrap());
    }

    append_each(&open(&copy), &records(5..9, 20));
    copy.cut_power();
    let log = open(&copy);
    let consumer = |name| log.consumer(name, ConsumerOptions::new().hold(true)).unwrap();
    consumer("billing").commit(4).unwrap();
    assert_eq!(claim(&group(&log), "one", 1).unwrap(), 1);
    assert_eq!(moved_back(&copy), ["consumer audit", "consumer billing", "group workers"]);
    consumer("audit").seek(5).unwrap();
    assert_eq!(moved_back(&copy), ["consumer billing", "group workers"]);
    consumer("billing").commit(6).unwrap();
    assert_eq!(moved_back(&copy), ["group workers"]);
    group(&log).ack(&[5]).unwrap();
    assert_eq!(moved_back(&copy), [""; 0]);
}

#[test]
fn a_lease_from_a_clock_that_was_far_ahead_lasts_its_length_once_the_clock_is_right() {
    for extends in [false, true] {
        let machine = Machine::new(1);
        let log = open(&machine);
        append_each(&log, &records(0..1, 10));
        if extends {
            assert_eq!(claim(&group(&log), "one", 1).unwrap(), 1);
            machine.step_clock(DECADE_NS);
            assert_eq!(group(&log).extend("one", &[0], MINUTE).unwrap(), [0]);
        } else {
            machine.step_clock(DECADE_NS);
            assert_eq!(claim(&group(&log), "one", 1).unwrap(), 1);
        }
        machine.step_clock(-DECADE_NS);
        machine.cut_power();

        let log = open(&machine);
        for (wait_ns, claims) in [(0, 0), (MINUTE_NS - 1, 0), (1, 1)] {
            machine.step_clock(wait_ns);
            assert_eq!(claim(&group(&log), "two", 1).unwrap(), claims);
        }
    }
}

#[test]
fn the_leases_of_a_full_group_follow_the_clock_while_claims_are_refused() {
    let machine = Machine::new(1);
    let log = open(&machine);
    append_together(&log, &vec![Vec::new(); PENDING_RECORDS + 1]);
    let group = group(&log);
    machine.step_clock(DECADE_NS);
    assert_eq!(claim(&group, "one", PENDING_RECORDS).unwrap(), PENDING_RECORDS);
    machine.step_clock(-DECADE_NS);
    assert_fails!(claim(&group, "two", 1), Error::TooLarge { .. });
    machine.step_clock(MINUTE_NS);
    assert_eq!(claim(&group, "two", 1).unwrap(), 1);
}

fn billing(log: &Log) -> Consumer {
    log.consumer("billing", ConsumerOptions::new().hold(true)).unwrap()
}

fn trim(log: &Log) -> u64 {
    log.trim(Trim::new().max_records(0).exact(true)).unwrap().earliest_position
}

#[test]
fn a_commit_costs_one_sync_and_survives_rot_in_any_block() {
    let machine = Machine::new(1);
    let log = open(&machine);
    append_together(&log, &records(0..9, 10));
    let consumer = billing(&log);
    for position in 1..4 {
        let steps = before_each_step(&machine, || consumer.commit(position).unwrap());
        assert_eq!(steps.iter().filter(|(step, _)| *step == Step::Sync).count(), 1);
    }
    assert_eq!(trim(&log), 3);
    for block in 0..5 {
        let (rotten, name) = (machine.fork(0), "consumers/billing.consumer");
        let mut bytes = rotten.file(name).unwrap();
        bytes[block * BLOCK_BYTES + 40] ^= 1;
        rotten.set_file(name, &bytes);
        assert_eq!(billing(&open_reader(&rotten)).position().unwrap(), 3, "block {block}");
    }
}

#[test]
fn a_commit_without_a_proof_is_neither_overwritten_nor_trusted() {
    let machine = Machine::new(1);
    let log = open(&machine);
    append_together(&log, &records(0..9, 10));
    billing(&log).commit(1).unwrap();
    let operator = |machine: &Machine| machine.spawn().open(&Options::new().mode(Mode::Maintain)).unwrap();
    // These two look the same, but one was acknowledged and the other is not on the drive.
    let failed = machine.fork(0);
    let unlucky = operator(&failed);
    let consumer = billing(&unlucky);
    failed.arm(0, Fault::FailedSync);
    assert_fails!(consumer.commit(2), Error::Stopped { .. });
    let acknowledged = before_each_step(&machine, || billing(&log).commit(2).unwrap()).pop().unwrap().1;

    for (machine, least) in [(failed, 1), (acknowledged, 2)] {
        let log = operator(&machine);
        assert_eq!(trim(&log), 1);
        for (_, copy) in before_each_step(&machine, || billing(&log).commit(3).unwrap()) {
            for (cut, context) in after_cuts(&copy, 3) {
                assert!(billing(&open_reader(&cut)).position().unwrap() >= least, "{context}");
            }
        }
        assert_eq!(trim(&log), 3);
    }
}
