//! Blocks that the drive refuses to read.

use firmlog::{Batch, Error, Log};
use firmlog_simulation::{BLOCK_BYTES, Machine};

use crate::support::*;

const FRAMES_START: usize = 32 << 10;

/// A live writer whose one mark is in the first block of frames, with the start of record 0.
fn marked_log(unreadable_block: usize) -> (Machine, Log) {
    let machine = Machine::new(1);
    let log = open(&machine);
    log.append_batch(Batch::new(&records(0..1, 10_000)).mark("orders", 7)).unwrap();
    append_each(&log, &records(1..3, 10_000));
    machine.make_unreadable(&segments(&machine)[0], FRAMES_START + unreadable_block * BLOCK_BYTES);
    (machine, log)
}

#[test]
fn an_unreadable_change_to_marks_is_damage_that_recovery_gets_past() {
    let (machine, _log) = marked_log(0);
    machine.cut_power();
    let log = open(&machine);
    assert!(matches!(log.mark("orders"), Err(Error::Corrupt { .. })));
    assert_eq!(log.append(b"goes on").unwrap(), 3);
    let report = log.accept_loss(0..3, false).unwrap();
    assert!(report.accepted_older_marks && matches!(&report.gaps[..], [gap] if *gap == (0..1)));
    assert_eq!(log.mark("orders").unwrap(), None);
}

#[test]
fn an_unreadable_block_next_to_a_change_costs_no_mark() {
    let (machine, log) = marked_log(1);
    assert_eq!(log.mark("orders").unwrap(), Some(7));
    machine.cut_power();
    assert_eq!(open(&machine).mark("orders").unwrap(), Some(7));
}

#[test]
fn marks_that_only_the_live_writer_still_has_are_explained_and_come_back_with_its_close() {
    let (machine, log) = marked_log(0);
    assert!(!log.accept_loss(0..3, false).unwrap().accepted_older_marks);
    for refused in [log.mark("orders").map(drop), log.accept_loss(0..3, false).map(drop)] {
        assert!(matches!(refused, Err(Error::Corrupt { cause, .. }) if cause.contains("when it closes")));
    }
    assert_eq!(log.status().unwrap().damage.len(), 1);
    log.close().unwrap();
    assert_eq!(open_reader(&machine).mark("orders").unwrap(), Some(7));
}
