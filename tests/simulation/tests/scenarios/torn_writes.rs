//! Power cuts during an append, and right after one.

use firmlog::{Batch, Log, Mode, Options, Trim};
use firmlog_simulation::{Loss, Machine, SECTOR_BYTES};

use crate::support::*;

#[test]
fn any_subset_of_the_last_batchs_sectors_leaves_a_prefix_of_whole_batches() {
    let all = records(0..7, 700);
    let machine = Machine::new(1);
    let log = open(&machine);
    append_each(&log, &all[..4]);
    let unsynced = before_last_sync(&machine, || append_together(&log, &all[4..]));

    let lost = after_cut(&unsynced, Loss::Everything, 0);
    let name = &newest_segment_in(&lost, &unsynced);
    let (old, new) = (lost.file(name).unwrap(), unsynced.file(&segments(&machine)[0]).unwrap());
    let sectors = (0..new.len()).step_by(SECTOR_BYTES).map(|at| at..at + SECTOR_BYTES);
    let changed: Vec<_> = sectors.filter(|sector| old[sector.clone()] != new[sector.clone()]).collect();
    assert!((10..=13).contains(&changed.len()), "a home block and a slot, not {} sectors", changed.len());

    let every_sector = (1 << changed.len()) - 1;
    for subset in 0..=every_sector {
        let mut image = old.clone();
        for (_, sector) in changed.iter().enumerate().filter(|(bit, _)| subset >> bit & 1 == 1) {
            image[sector.clone()].copy_from_slice(&new[sector.clone()]);
        }
        let crashed = lost.fork(subset);
        crashed.set_file(name, &image);
        let found = contents(&open_reader(&crashed));
        assert!(found == all || found == all[..4] && subset != every_sector, "sectors {subset:b}");
    }
}

#[test]
fn noise_in_every_block_being_written_spares_what_was_acknowledged() {
    let all = records(0..60, 1500);
    let machine = Machine::new(1);
    let log = open(&machine);
    for (acknowledged, record) in all.iter().enumerate() {
        for (step, copy) in before_each_step(&machine, || _ = log.append(record).unwrap()) {
            copy.cut_power_losing(Loss::Noise);
            let found = contents(&open(&copy));
            assert!(
                found.len() >= acknowledged && all.starts_with(&found),
                "record {acknowledged}, {step:?}"
            );
        }
    }
}

/// Appends, discards all that is not synced, and expects to find the record.
fn assert_next_append_survives(machine: &Machine, log: &Log) {
    let position = log.append(b"acknowledged").unwrap();
    let expected = contents(log);
    machine.cut_power_losing(Loss::Everything);
    let log = machine.spawn().open(&Options::new().create(false)).unwrap();
    assert_eq!(log.next_position().unwrap(), position + 1);
    assert_holds(&log, &expected, "after the cut");
}

fn with_defaults(machine: &Machine) -> Log {
    machine.spawn().open(&Options::new()).unwrap()
}

#[test]
fn the_first_append_ever_survives_the_loss_of_everything_unsynced() {
    let machine = Machine::new(1);
    assert_next_append_survives(&machine, &with_defaults(&machine));
}

#[test]
fn the_first_append_after_a_roll_survives_the_loss_of_everything_unsynced() {
    let machine = Machine::new(1);
    let log = with_defaults(&machine);
    let record = vec![0; 1 << 20];
    let mut position = 0;
    while segments(&machine).len() < 2 {
        position = log.append(&record).unwrap();
    }
    machine.cut_power_losing(Loss::Everything);
    let log = with_defaults(&machine);
    let mut reader = log.read(Some(position)).unwrap();
    assert!(reader.next_record().unwrap().unwrap().data == record);
}

#[test]
fn the_first_append_after_a_reopen_survives_the_loss_of_everything_unsynced() {
    for was_closed in [true, false] {
        let machine = Machine::new(1);
        let log = with_defaults(&machine);
        append_each(&log, &records(0..3, 3000));
        if was_closed {
            log.close().unwrap();
        }
        let machine = machine.fork(2);
        assert_next_append_survives(&machine, &with_defaults(&machine));
    }
}

#[test]
fn the_first_append_after_a_full_trim_survives_the_loss_of_everything_unsynced() {
    // A reader's recovery seals the segment, and the trim takes the file too.
    for (crashes, files) in [(false, 1), (true, 0)] {
        let machine = Machine::new(1);
        let mut log = with_defaults(&machine);
        append_each(&log, &records(0..3, 3000));
        if crashes {
            machine.cut_power();
            drop(open_reader(&machine));
            log = with_defaults(&machine);
        }
        assert_eq!(log.trim(Trim::new().before(3).exact(true)).unwrap().earliest_position, 3);
        assert_eq!(segments(&machine).len(), files);
        assert_next_append_survives(&machine, &log);
    }
}

#[test]
fn a_guest_sees_no_mark_ahead_of_the_records_when_the_other_slot_is_torn() {
    let machine = Machine::new(1);
    let log = open(&machine);
    let append = |value| log.append_batch(Batch::new(&["batch"]).mark("orders", value)).map(drop).unwrap();
    (1..=2).for_each(append);
    // The third commit turns the first one's slot into noise, so nothing vouches for the second.
    let crashed = after_cut(&before_last_sync(&machine, || append(3)), Loss::Noise, 0);
    let guest = crashed.spawn_guest().open(&Options::new().mode(Mode::Read)).unwrap();
    assert_eq!((guest.next_position().unwrap(), guest.mark("orders").unwrap()), (1, Some(1)));
    assert_eq!(open(&crashed).mark("orders").unwrap(), Some(2));
}
