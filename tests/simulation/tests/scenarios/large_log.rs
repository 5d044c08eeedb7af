//! Opening costs what the tail costs, however long the log is.

use firmlog::{Mode, Options};
use firmlog_simulation::Machine;

use crate::support::*;

/// The bytes that opening reads: in each mode after a crash, and then after a close.
fn bytes_to_open(megabytes: u64) -> Vec<u64> {
    let machine = Machine::new(1);
    let log = machine.spawn().open(&Options::new()).unwrap();
    // Zeros take no memory on the simulated disk.
    let record = vec![0; 1 << 20];
    for _ in 0..megabytes {
        log.append(&record).unwrap();
    }
    append_each(&log, &records(0..3, 5000));
    let crashed = machine.fork(0);
    crashed.cut_power();
    log.close().unwrap();

    let cost = |(machine, mode): (&Machine, Mode)| {
        let machine = machine.fork(0);
        let before = machine.bytes_read();
        let log = machine.spawn().open(&Options::new().mode(mode)).unwrap();
        assert_eq!(log.next_position().unwrap(), megabytes + 3);
        machine.bytes_read() - before
    };
    let modes = [Mode::Append, Mode::Maintain, Mode::Read];
    [&crashed, &machine].into_iter().flat_map(|machine| modes.map(|mode| (machine, mode))).map(cost).collect()
}

#[test]
fn opening_a_log_of_a_gibibyte_reads_only_its_tail() {
    let (small, large) = (bytes_to_open(1), bytes_to_open(1050));
    firmlog_tests::figure(&format!("opening reads {small:?} bytes of 1 MiB, and {large:?} of 1,050 MiB"));
    for (small, large) in small.into_iter().zip(large) {
        assert!(large <= small + (32 << 10) && large <= 256 << 10, "{large} bytes, against {small}");
    }
}
