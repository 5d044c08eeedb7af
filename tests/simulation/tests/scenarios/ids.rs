//! Ids under wrong clocks, and beside a damaged last commit.

use firmlog::{Batch, Error, Log, Mode, Trim};
use firmlog_simulation::{BLOCK_BYTES, Machine};

use firmlog_tests::assert_fails;

use crate::support::{open_reader, segments, settled, small_segments};

const HOUR_NS: i64 = 3_600_000_000_000;
const YEAR_NS: i64 = 365 * 24 * HOUR_NS;

fn open(machine: &Machine) -> Log {
    settled(machine.spawn().open(&small_segments().tiny_id_list()).unwrap())
}

fn send(log: &Log, id: &str) -> u64 {
    log.append_batch(Batch::new(&["record"]).id(id.as_bytes())).unwrap().start
}

fn tables(machine: &Machine) -> usize {
    machine.file_names().iter().filter(|name| name.starts_with("firmlog.ids.")).count()
}

#[test]
fn one_append_under_a_clock_that_was_ahead_does_not_keep_later_ids_for_ever() {
    let machine = Machine::new(1);
    machine.step_clock(YEAR_NS);
    open(&machine).append(b"from the future").unwrap();
    machine.step_clock(-YEAR_NS);
    assert_eq!(["a", "b"].map(|id| send(&open(&machine), id)), [1, 2]);
    machine.step_clock(23 * HOUR_NS);
    let log = open(&machine);
    assert_eq!((send(&log, "a"), tables(&machine)), (1, 1));
    machine.step_clock(2 * HOUR_NS);
    (0..3).for_each(|_| log.step_background().unwrap());
    assert_eq!((open_reader(&machine).position_of(b"b").unwrap(), tables(&machine)), (None, 0));
    assert_eq!(send(&log, "a"), 3);
}

#[test]
fn ids_outlive_a_boot_whose_clock_is_far_behind() {
    let machine = Machine::new(1);
    let crashed = open(&machine);
    send(&crashed, "before the crash");
    machine.cut_power();
    machine.step_clock(-YEAR_NS);
    ["after the boot", "and later"].into_iter().for_each(|id| _ = send(&open(&machine), id));
    assert!(tables(&machine) > 0);
    machine.step_clock(YEAR_NS + HOUR_NS);
    let log = open(&machine);
    (0..3).for_each(|_| log.step_background().unwrap());
    assert_eq!(["before the crash", "after the boot", "and later"].map(|id| send(&log, id)), [0, 1, 2]);
}

#[test]
fn a_commit_whose_ids_are_stored_never_passes_for_torn() {
    let machine = Machine::new(1);
    let log = open(&machine);
    send(&log, "first");
    // So many ids are stored right after their commit, which no later one has proven.
    for id in 0..100u8 {
        log.submit_batch(Batch::new(&[[id; 200]]).id(&[id])).unwrap();
    }
    log.sync().and_then(|()| log.await_upkeep()).unwrap();
    let machine = machine.fork(2);
    let name = segments(&machine).pop().unwrap();
    let mut file = machine.file(&name).unwrap();
    file[10 * BLOCK_BYTES] ^= 1;
    machine.set_file(&name, &file);

    let log = open(&machine);
    assert_eq!(log.next_position().unwrap(), 101);
    assert_eq!(log.scrub().unwrap().damaged.len(), 1);
    assert_eq!(send(&log, "next"), 101);
}

#[test]
fn a_full_disk_refuses_an_id_that_the_list_has_no_room_for_although_its_segment_has() {
    let machine = Machine::new(1);
    let log = open(&machine);
    send(&log, "0");
    machine.set_free_bytes(Some(0));
    let try_send = |number: u64| log.append_batch(Batch::new(&["record"]).id(number.to_string().as_bytes()));
    let end = (1..).find(|&number| log.step_background().and_then(|()| try_send(number)).is_err()).unwrap();
    assert_fails!(try_send(end), Error::NoSpace { .. });
    assert_eq!(log.append(b"without an id").unwrap(), end);

    machine.cut_power();
    let beside = machine.spawn().open(&small_segments().mode(Mode::Maintain)).unwrap();
    assert_eq!(beside.trim(Trim::new().max_records(0)).unwrap().earliest_position, end + 1);
    assert_eq!(beside.status().unwrap().damage, [""; 0]);
    let log = open(&machine);
    (0..end).for_each(|number| assert_eq!(send(&log, &number.to_string()), number));
}
