//! A crash in a segment's first commit can leave frames in a file that still counts as unused.

use std::ops::Range;

use firmlog_simulation::{BLOCK_BYTES, Loss, Machine};

use crate::support::*;

/// Commits two records of a block each to an empty log, and cuts the power before the sync. All is written
/// but for `lost`, which is given the offset of the first record's block. Also returns the file's name.
fn tear(machine: &Machine, records: &[Vec<u8>], lost: fn(usize) -> Range<usize>) -> (Machine, String) {
    let log = open(machine);
    assert_holds(&log, &[], "before the commit");
    for record in records {
        log.submit(record).unwrap();
    }
    let crashed = before_last_sync(machine, || log.sync().unwrap());
    let find_first_record = |name: String| {
        let image = crashed.file(&name)?;
        let offset = image.windows(16).position(|bytes| bytes == &records[0][..16])?;
        Some((name, image, offset))
    };
    let (name, mut image, offset) = crashed.file_names().into_iter().find_map(find_first_record).unwrap();
    let lost = lost(offset - offset % BLOCK_BYTES);
    let old = after_cut(&crashed, Loss::Everything, 0).file(&name).unwrap();
    image[lost.clone()].copy_from_slice(&old[lost]);
    crashed.cut_power_losing(Loss::Nothing);
    crashed.set_file(&name, &image);
    (crashed, name)
}

#[test]
fn frames_of_a_torn_first_commit_never_complete_the_next_writers_first_commit() {
    let (slots, second_record) =
        (|frames| 0..frames, |frames| frames + BLOCK_BYTES..frames + 2 * BLOCK_BYTES);
    let (machine, first_file) = tear(&Machine::new(1), &records(0..2, BLOCK_RECORD_BYTES), slots);
    // A copy starts its random numbers anew from its seed, and the next writer must not draw the same.
    let (machine, second_file) = tear(&machine.fork(2), &records(2..4, BLOCK_RECORD_BYTES), second_record);
    assert_eq!(first_file, second_file, "the second commit went to another file, so this tests nothing");
    assert_holds(&open(&machine), &[], "after both torn commits");
}
