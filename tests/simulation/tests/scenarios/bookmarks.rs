//! What a bookmark remembers in format 2: that it was moved back, and when it last granted a lease.

use std::time::Duration;

use firmlog::limits::PENDING_RECORDS;
use firmlog::{Check, ConsumerOptions, Error, Group, Log};
use firmlog_simulation::Machine;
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
