//! Bytes that once were records, or look like them, never come back as records.

use firmlog::{Log, Trim};
use firmlog_simulation::{BLOCK_BYTES, Loss, Machine};

use crate::support::*;

/// Tears batch N and keeps N+1, which share a commit. After recovery one batch of the same size
/// takes N's place, and N+1 would fit right behind it.
fn tear_one_batch_and_keep_the_next(machine: &Machine, log: &Log, [torn, kept, replacement]: [&[u8]; 3]) {
    let mut expected = contents(log);
    log.submit(torn).unwrap();
    log.submit(kept).unwrap();
    let crashed = before_last_sync(machine, || log.sync().unwrap());

    let name = segments(&crashed).pop().unwrap();
    let lost = after_cut(&crashed, Loss::Everything, 0);
    let old = lost.file(&newest_segment_in(&lost, &crashed)).unwrap();
    let mut image = crashed.file(&name).unwrap();
    let marker = &torn[..16];
    let block = image.windows(marker.len()).rposition(|bytes| bytes == marker).unwrap() / BLOCK_BYTES;
    let block = block * BLOCK_BYTES..(block + 1) * BLOCK_BYTES;
    image[block.clone()].copy_from_slice(&old[block]);
    crashed.cut_power_losing(Loss::Nothing);
    crashed.set_file(&name, &image);

    let log = open(&crashed);
    assert_holds(&log, &expected, "after the torn batch");
    let before = expected.clone();
    expected.push(replacement.to_vec());
    for (step, copy) in before_each_step(&crashed, || _ = log.append(replacement).unwrap()) {
        for (copy, cut) in after_cuts(&copy, 4) {
            let found = contents(&open(&copy));
            assert!(found == before || found == expected, "{cut} before {step:?}");
        }
    }
    crashed.cut_power();
    assert_holds(&open(&crashed), &expected, "after the second crash");
}

fn three(records: &[Vec<u8>]) -> [&[u8]; 3] {
    [&records[0], &records[1], &records[2]]
}

/// A log whose active segment, which has two records, is a file that had others in the same places.
fn log_in_recycled_segment(machine: &Machine) -> Log {
    let log = open(machine);
    let mut numbers = (0..).map(|number| number..number + 1);
    let mut fill_a_segment = || {
        let active = segments(machine).pop();
        while segments(machine).pop() == active {
            append_each(&log, &records(numbers.next().unwrap(), BLOCK_RECORD_BYTES));
        }
    };
    fill_a_segment();
    fill_a_segment();
    log.trim(Trim::new().max_records(1)).unwrap();
    assert!(machine.file("firmlog.spare").is_some());
    fill_a_segment();
    assert!(machine.file("firmlog.spare").is_none());
    fill_a_segment();
    append_each(&log, &records(99..100, BLOCK_RECORD_BYTES));
    log
}

#[test]
fn the_batch_after_a_torn_one_never_reappears() {
    let machine = Machine::new(1);
    let log = open(&machine);
    append_each(&log, &records(0..2, BLOCK_RECORD_BYTES));
    tear_one_batch_and_keep_the_next(&machine, &log, three(&records(100..103, BLOCK_RECORD_BYTES)));
}

#[test]
fn records_from_a_recycled_segments_earlier_life_never_reappear() {
    let machine = Machine::new(1);
    let log = log_in_recycled_segment(&machine);
    tear_one_batch_and_keep_the_next(&machine, &log, three(&records(100..103, BLOCK_RECORD_BYTES)));
}

#[test]
fn a_payload_that_is_a_copy_of_its_own_segment_never_passes_for_records() {
    let machine = Machine::new(1);
    let log = machine.spawn().open(&small_segments().segment_bytes(1 << 20)).unwrap();
    append_each(&log, &records(0..3, BLOCK_RECORD_BYTES));
    let segment = machine.file(&segments(&machine)[0]).unwrap();
    // The padding puts the copied slots and frames on block boundaries, like the real ones.
    let payloads: Vec<_> = records(100..103, BLOCK_BYTES - 24)
        .iter()
        .map(|padding| [padding, &segment[..48 << 10], &[0; BLOCK_BYTES - 4][..]].concat())
        .collect();
    tear_one_batch_and_keep_the_next(&machine, &log, three(&payloads));
}
