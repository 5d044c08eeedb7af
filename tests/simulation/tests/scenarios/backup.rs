//! Faults on the machine that a backup goes to, and a crashed writer on the one that it comes from.

use std::ops::ControlFlow;
use std::time::Duration;

use firmlog::{BackupReport, Batch, ConsumerOptions, Error, Log, Mode, Options, Result};
use firmlog_simulation::{Fault, Loss, Machine};

use crate::support::{
    after_cuts, append_each, assert_holds, before_each_step, open, open_reader, records, small_segments,
};

fn all_records() -> Vec<Vec<u8>> {
    records(0..5, 25_000)
}

fn original() -> Log {
    let (log, all) = (open(&Machine::new(1)), all_records());
    log.append_batch(Batch::new(&all[..1]).id(b"first").mark("feed", 7)).unwrap();
    append_each(&log, &all[1..]);
    log.consumer("billing", ConsumerOptions::new().hold(true)).unwrap().commit(3).unwrap();
    let group = log.group("mailers", ConsumerOptions::new()).unwrap();
    group.claim("worker", 2, Duration::from_secs(60), Some(Duration::ZERO)).unwrap();
    log
}

fn back_up(log: &Log, machine: &Machine) -> Result<BackupReport> {
    log.backup_simulated(Box::new(machine.spawn()), |_| ControlFlow::Continue(()))
}

#[track_caller]
fn assert_whole(machine: &Machine, context: &str) {
    let copy = open_reader(machine);
    assert_holds(&copy, &all_records(), context);
    let status = copy.status().unwrap();
    let bookmarks: Vec<_> =
        status.consumers.iter().map(|each| (each.position, each.hold, each.pending)).collect();
    assert_eq!(bookmarks, [(3, true, 0), (2, false, 2)], "{context}");
    assert_eq!(
        (copy.mark("feed").unwrap(), copy.position_of(b"first").unwrap()),
        (Some(7), Some(0)),
        "{context}"
    );
    assert!(copy.scrub().unwrap().ok(), "{context}");
}

/// Says whether the machine has the whole copy. If it has none, another backup must make one.
#[track_caller]
fn is_whole_or_absent(log: &Log, machine: &Machine, context: &str) -> bool {
    let found = machine.spawn().open(&Options::new().mode(Mode::Read)).map(drop);
    match &found {
        Err(Error::NotFound { .. }) => drop(back_up(log, machine).expect(context)),
        found => assert!(found.is_ok(), "{context}: {found:?}"),
    }
    assert_whole(machine, context);
    found.is_ok()
}

#[test]
fn a_power_cut_or_a_kill_at_every_step_leaves_a_whole_backup_or_none() {
    let (log, machine, mut outcomes) = (original(), Machine::new(2), [0, 0]);
    let steps = before_each_step(&machine, || _ = back_up(&log, &machine).unwrap());
    for (number, (step, before)) in steps.iter().enumerate() {
        for (crashed, words) in after_cuts(before, 1).chain([(before.fork(0), "a kill".to_owned())]) {
            let context = format!("{words} before step {number}, {step:?}");
            outcomes[usize::from(is_whole_or_absent(&log, &crashed, &context))] += 1;
        }
    }
    assert!(outcomes[0] > 0 && outcomes[1] > 0, "{outcomes:?}");
    after_cuts(&machine, 3).for_each(|(crashed, words)| assert_whole(&crashed, &words));
}

#[test]
fn a_failed_write_or_sync_fails_the_backup_and_leaves_the_original_running() {
    let log = original();
    for fault in [Fault::FailedWrite, Fault::FailedSync] {
        for steps in 0.. {
            let (machine, context) = (Machine::new(steps), format!("{fault:?} after {steps} steps"));
            machine.arm(steps, fault);
            let made = back_up(&log, &machine);
            if machine.disarm().is_none() {
                assert!(steps > 0 && made.is_ok());
                break;
            }
            assert!(made.is_err(), "{context}");
            machine.cut_power_losing(Loss::Random);
            is_whole_or_absent(&log, &machine, &context);
        }
    }
    assert_eq!(log.append(b"").unwrap(), 5);
}

#[test]
fn a_disk_that_fills_at_any_point_is_left_empty() {
    let log = original();
    for free_bytes in (0..).step_by(48 << 10) {
        let machine = Machine::new(free_bytes as u64);
        machine.set_free_bytes(Some(free_bytes));
        let Err(error) = back_up(&log, &machine) else {
            assert!(free_bytes > 0);
            return assert_whole(&machine, "with room");
        };
        assert!(matches!(error, Error::NoSpace { .. }), "with {free_bytes} bytes: {error}");
        assert_eq!(machine.file_names(), [""; 0], "with {free_bytes} bytes");
    }
}

#[test]
fn the_last_commit_of_a_crashed_writer_is_copied_without_a_recovery() {
    for may_write in [false, true] {
        let (machine, all) = (Machine::new(3), all_records());
        let writer = machine.spawn();
        let log = writer.open(&small_segments()).unwrap();
        append_each(&log, &all[..3]);
        let user = if may_write { machine.spawn() } else { machine.spawn_guest() };
        let reader = user.open(&Options::new().mode(Mode::Read)).unwrap();
        log.append_batch(Batch::new(&all[3..4]).id(b"last").mark("feed", 9)).unwrap();
        writer.kill();
        assert!(may_write || reader.status().unwrap().unproven_records == 1);

        let (steps, target) = (machine.steps(), Machine::new(4));
        back_up(&reader, &target).unwrap();
        assert_eq!(machine.steps(), steps, "the backup has written to the original");
        let copy = open(&target);
        assert_holds(&copy, &all[..4], "after a kill");
        assert_eq!((copy.mark("feed").unwrap(), copy.position_of(b"last").unwrap()), (Some(9), Some(3)));
    }
}

#[test]
fn an_ordered_group_keeps_its_order_in_the_copy() {
    let (log, machine) = (open(&Machine::new(1)), Machine::new(2));
    let append = |log: &Log, key: &[u8]| log.append_batch(Batch::new(&["order"]).keys(&[Some(key)])).unwrap();
    let claim = |log: &Log| {
        let group = log.group("packers", ConsumerOptions::new().ordered(true)).unwrap();
        let claims = group.claim("worker", 9, Duration::from_secs(60), Some(Duration::ZERO)).unwrap();
        Vec::from_iter(claims.iter().map(|claim| claim.position))
    };
    append(&log, b"ada");
    assert_eq!(claim(&log), [0]);
    back_up(&log, &machine).unwrap();
    let copy = open(&machine);
    assert_eq!([append(&copy, b"ada"), append(&copy, b"bob")], [1..2, 2..3]);
    assert_eq!(claim(&copy), [2]);
}
