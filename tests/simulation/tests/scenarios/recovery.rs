//! Recovery that is itself interrupted.

use std::time::Duration;

use firmlog::{Batch, Log, Mode, Options, Retention};
use firmlog_simulation::{Fault, Loss, Machine};

use crate::support::*;

/// An open that makes more calls than this is not going to end.
const CALLS_TO_OPEN: u64 = 1000;

fn open_in_time(machine: &Machine) -> Log {
    machine.set_call_budget(CALLS_TO_OPEN);
    let log = open(machine);
    machine.set_call_budget(u64::MAX);
    log
}

/// A log whose last commit is acknowledged, vouched for by nothing, and has records of `bytes`.
fn crashed_log(bytes: usize) -> (Machine, Vec<Vec<u8>>) {
    let all = [records(0..3, 1000), records(3..6, bytes)].concat();
    let machine = Machine::new(1);
    let log = machine.spawn().open(&small_segments().segment_bytes(2 << 20)).unwrap();
    append_each(&log, &all[..3]);
    log.append_batch(Batch::new(&all[3..]).mark("orders", 812)).unwrap();
    machine.cut_power();
    (machine, all)
}

fn assert_recovers(machine: &Machine, all: &[Vec<u8>], context: &str) {
    let log = open_in_time(machine);
    assert_holds(&log, all, context);
    assert_eq!(log.mark("orders").expect(context), Some(812), "{context}");
}

#[test]
fn a_kill_at_every_step_of_two_recoveries_in_a_row_gives_the_same_log() {
    let (machine, all) = crashed_log(3000);
    let first = before_each_step(&machine, || drop(open_in_time(&machine)));
    assert!(first.len() > 20, "there was nothing to recover");
    for (first_step, (_, killed)) in first.iter().enumerate() {
        let second =
            before_each_step(killed, || assert_recovers(killed, &all, &format!("step {first_step}")));
        for (second_step, (_, killed_again)) in second.iter().enumerate() {
            assert_recovers(killed_again, &all, &format!("steps {first_step} and {second_step}"));
        }
    }
}

#[test]
fn a_power_cut_at_every_step_of_recovering_a_large_commit_gives_the_same_log() {
    let (machine, all) = crashed_log(400_000);
    for (step, (_, copy)) in before_each_step(&machine, || drop(open_in_time(&machine))).iter().enumerate() {
        for (crashed, cut) in after_cuts(copy, 2) {
            assert_recovers(&crashed, &all, &format!("{cut} at step {step}"));
        }
    }
}

#[test]
fn a_failed_sync_at_every_step_of_recovery_is_reported_and_loses_nothing() {
    let (machine, all) = crashed_log(3000);
    for mode in [Mode::Append, Mode::Read] {
        for step in 0.. {
            let copy = machine.fork(step);
            copy.arm(step, Fault::FailedSync);
            let opened = copy.spawn().open(&Options::new().mode(mode));
            if copy.disarm().is_none() {
                assert!(step > 2, "there was nothing to recover");
                break;
            }
            assert!(opened.is_err(), "mode {mode} kept quiet about a failed sync at step {step}");
            assert_recovers(&copy.fork(0), &all, &format!("step {step}"));
            for (crashed, cut) in after_cuts(&copy, 2) {
                assert_recovers(&crashed, &all, &format!("{cut} after step {step}"));
            }
        }
    }
}

#[test]
fn a_killed_writers_late_writes_never_land_in_a_recovered_log() {
    let all = records(0..8, 3000);
    let machine = Machine::new(1);
    let log = open(&machine);
    append_each(&log, &all[..2]);
    let mut late_writes = 0;
    for seed in 0..200 {
        let copy = machine.fork(seed);
        let log = open(&copy);
        append_each(&log, &all[2..4]);
        copy.arm(seed % 5, Fault::Kill);
        log.append_batch(Batch::new(&all[4..])).unwrap_err();
        late_writes += copy.writes_in_flight();

        let successor = open(&copy);
        assert_eq!(copy.writes_in_flight(), 0, "seed {seed}");
        let mut expected = contents(&successor);
        assert!(expected == all || expected == all[..4], "seed {seed}");
        expected.extend(records(8..9, 3000));
        append_each(&successor, &expected[expected.len() - 1..]);
        successor.close().unwrap();
        assert_holds(&open(&copy), &expected, &format!("seed {seed}"));
    }
    assert!(late_writes > 0, "no write outlived its process");
}

#[test]
fn a_guest_counts_the_records_that_an_interrupted_recovery_has_torn() {
    let (machine, all) = crashed_log(3000);
    for (step, (_, copy)) in before_each_step(&machine, || drop(open(&machine))).iter().enumerate() {
        copy.cut_power_losing(Loss::Noise);
        let status = copy.spawn_guest().open(&Options::new().mode(Mode::Read)).unwrap().status().unwrap();
        assert_eq!(status.next_position + status.unproven_records, all.len() as u64, "step {step}");
    }
}

#[test]
fn a_scrub_right_after_opening_does_not_take_a_torn_slot_for_damage() {
    let machine = Machine::new(1);
    let log = open(&machine);
    append_each(&log, &records(0..2, 100));
    // This prepares the next segment, and stamps the last commit.
    (0..4).for_each(|_| log.step_background().unwrap());
    let crashed = before_last_sync(&machine, || append_each(&log, &records(2..3, 100)));
    for (crashed, cut) in after_cuts(&crashed, 4) {
        let report = crashed.spawn().open(&Options::new()).unwrap().scrub().unwrap();
        assert!(report.findings.is_empty(), "{cut}: {:?}", report.findings);
    }
}

#[test]
fn a_scrub_right_after_opening_does_not_take_a_torn_seal_for_damage() {
    for is_closed in [false, true] {
        let (machine, all) = (Machine::new(1), records(0..2, 100));
        let log = open(&machine);
        append_each(&log, &all);
        (0..4).for_each(|_| log.step_background().unwrap());
        if is_closed {
            log.close().unwrap();
        }
        let (crashed, name) = (machine.fork(2), "00000000000000000000.flog");
        let mut bytes = crashed.file(name).unwrap();
        // The first seal slot starts the file.
        bytes[..4096].fill(0xa5);
        crashed.set_file(name, &bytes);
        let log = crashed.spawn().open(&Options::new()).unwrap();
        let report = log.scrub().unwrap();
        assert!(report.findings.is_empty(), "closed: {is_closed}: {:?}", report.findings);
        assert_holds(&log, &all, "after a torn seal");
    }
}

#[test]
fn recovery_needs_no_space_after_a_power_cut_has_taken_back_a_files_growth() {
    let all = records(0..2, 10_000);
    let machine = Machine::new(1);
    append_each(&open(&machine), &all[..1]);
    // Closing gave the space back, so this append grows the file.
    let log = open(&machine);
    let killed = before_last_sync(&machine, || append_each(&log, &all[1..]));
    for (step, (_, copy)) in before_each_step(&killed, || drop(open(&killed))).iter().enumerate() {
        copy.cut_power_losing(Loss::Everything);
        copy.set_free_bytes(Some(0));
        let found = contents(&open(copy));
        assert!(found == all || found == all[..1], "step {step}");
    }
}

/// The block that recovery rewrites starts with proven records, and the slot with their other copy is gone.
#[test]
fn a_guest_reads_through_the_patch_of_an_interrupted_recovery() {
    let all = [records(0..3, 1000), records(3..6, 3000)].concat();
    let machine = Machine::new(1);
    let log = open(&machine);
    append_each(&log, &all[..3]);
    append_together(&log, &all[3..]);
    let crashed = before_last_sync(&machine, || append_each(&log, &records(6..7, 10)));
    crashed.cut_power_losing(Loss::Noise);
    for (step, (_, copy)) in before_each_step(&crashed, || drop(open(&crashed))).iter().enumerate() {
        copy.cut_power_losing(Loss::Noise);
        let found = contents(&copy.spawn_guest().open(&Options::new().mode(Mode::Read)).unwrap());
        assert!(found == all || found == all[..3], "step {step}");
    }
}

/// The first creator dies before the board is durable, and much later the disk is full after a power cut.
#[test]
fn the_board_of_an_interrupted_creation_is_made_again() {
    let (machine, all) = (Machine::new(1), records(0..2, 1000));
    for (step, (_, killed)) in before_each_step(&machine, || drop(open(&machine))).iter().enumerate() {
        let log = open(killed);
        append_each(&log, &all);
        killed.cut_power_losing(Loss::Everything);
        killed.set_free_bytes(Some(0));
        assert_holds(&open(killed), &all, &format!("step {step}"));
    }
}

/// A cleanly closed log of three records, the last of them in its tail.
fn closed_log() -> (Machine, Vec<Vec<u8>>, String) {
    let (machine, all) = (Machine::new(11), records(0..3, 3000));
    append_each(&open(&machine), &all);
    let name = segments(&machine).remove(0);
    (machine, all, name)
}

#[test]
fn a_writer_finishes_the_interrupted_sealing_of_a_closed_head() {
    for slot in [16 << 10, 24 << 10] {
        let (machine, all, name) = closed_log();
        let mut bytes = machine.file(&name).unwrap();
        bytes[slot + 30] ^= 1;
        machine.set_file(&name, &bytes);
        let options = Options::new().mode(Mode::Maintain).segment_age(Duration::from_secs(1));
        let log = machine.spawn().open(&options).unwrap();
        let mut policy = Retention::new(None);
        policy.max_records = Some(100);
        log.set_retention(policy).unwrap();
        machine.step_clock(2_000_000_000);
        for (step, (_, copy)) in
            before_each_step(&machine, || _ = log.apply_retention(false).unwrap()).iter().enumerate()
        {
            for (crashed, cut) in after_cuts(copy, 3) {
                let (log, more) = (open(&crashed), records(3..5, 60_000));
                append_each(&log, &more);
                assert_holds(&log, &[&all[..], &more].concat(), &format!("{cut} at step {step}"));
            }
        }
    }
}

#[test]
fn commit_slots_that_were_unreadable_only_while_a_closed_log_was_opened_cost_nothing() {
    let (machine, all, name) = closed_log();
    let (slots, intact) = (16 << 10..32 << 10, machine.file(&name).unwrap());
    let mut bytes = intact.clone();
    bytes[slots.clone()].fill(0);
    machine.set_file(&name, &bytes);
    drop(open(&machine));
    let mut bytes = machine.file(&name).unwrap();
    bytes[slots.clone()].copy_from_slice(&intact[slots]);
    machine.set_file(&name, &bytes);
    assert_holds(&open(&machine), &all, "the slots are back");
}
