//! Commit records with their index and tail: in a segment's slots, and on a live writer's board.

#![no_main]

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crc32c::{crc32c, crc32c_append};
use firmlog::{Batch, Mode, Options};
use firmlog_fuzz::layout::{BLOCK_BYTES, BOARD, PULSE_AT, SLOTS, commit, envelope, set_u32, u32_at};
use firmlog_fuzz::{Input, Visit, any_log, assert_no_large_allocation, closed_log, segment_names};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input(bytes);
    let visit = Visit::new(&mut input);
    if input.below(4) == 3 { edit_board(input, &visit) } else { edit_slots(input, &visit) }
});

fn edit_slots(mut input: Input<'_>, visit: &Visit) {
    let machine = any_log(&mut input);
    let names = segment_names(&machine);
    let name = &names[names.len() - 1 - input.below(names.len())];
    let mut file = machine.file(name).unwrap();
    let lost_bytes = usize::from(input.byte().saturating_sub(200)) * 1024;
    for (place, edit) in input.edits() {
        for (_, slot) in SLOTS.into_iter().enumerate().filter(|(number, _)| place >> number & 1 == 0) {
            edit.apply_to_envelope(&mut file[slot..slot + 2 * BLOCK_BYTES], mend(place));
        }
    }
    machine.set_file(name, &file[..file.len().saturating_sub(lost_bytes)]);
    visit.run(&machine);
}

/// Mostly gives a commit record the length that its counts and its end call for.
fn mend(place: usize) -> impl FnOnce(&mut Vec<u8>) {
    move |record| {
        if place < 0xe0 && record.len() >= commit::ENTRIES_AT {
            let entries = usize::from(record[commit::SPANS_AT]) + usize::from(record[commit::STRIDES_AT]);
            let tail_bytes = u32_at(record, commit::END_OFFSET_AT) % BLOCK_BYTES;
            record.resize(commit::ENTRIES_AT + entries * commit::ENTRY_BYTES + tail_bytes, 0);
        }
    }
}

fn edit_board(input: Input<'_>, visit: &Visit) {
    let machine = closed_log();
    let writer = machine.spawn().open(&Options::new()).unwrap();
    writer.append_batch(Batch::new(&["live"]).mark("orders", 999)).unwrap();
    let good = machine.file(BOARD).unwrap();
    machine.set_file(BOARD, &edited_board(good.clone(), input));

    // A reader gives the writer seconds to finish a notice that looks torn. This finishes it sooner.
    let (opening, opened) = mpsc::channel::<()>();
    let log = thread::scope(|scope| {
        let machine = &machine;
        scope.spawn(move || {
            if opened.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
                machine.set_file(BOARD, &good);
            }
        });
        let _opening = opening;
        machine.spawn().open(&Options::new().mode(Mode::Maintain))
    });
    if let Ok(log) = log {
        visit.work_on(&log, &machine);
    }
    visit.append(&writer);
    assert_no_large_allocation();
}

fn edited_board(mut board: Vec<u8>, input: Input<'_>) -> Vec<u8> {
    const GENERATION_AT: usize = 512;
    const RECORD_AT: usize = PULSE_AT + 12;
    for (place, edit) in input.edits() {
        match place % 8 {
            6 => edit.apply_to_envelope(&mut board[..GENERATION_AT], |_| {}),
            7 => {
                let mut words = board[GENERATION_AT..RECORD_AT].to_vec();
                edit.apply(&mut words);
                words.resize(RECORD_AT - GENERATION_AT, 0);
                board[GENERATION_AT..RECORD_AT].copy_from_slice(&words);
            }
            _ => {
                edit.apply_to_envelope(&mut board[RECORD_AT..RECORD_AT + 2 * BLOCK_BYTES], mend(place));
                let len = envelope::len(&board[RECORD_AT..]);
                set_u32(&mut board, PULSE_AT + 4, len as u32);
            }
        }
    }
    let covered = u32_at(&board, PULSE_AT + 4).min(envelope::HEADER_BYTES);
    let check = crc32c_append(crc32c(&board[PULSE_AT..PULSE_AT + 4]), &board[RECORD_AT..RECORD_AT + covered]);
    set_u32(&mut board, PULSE_AT + 8, check);
    board
}
