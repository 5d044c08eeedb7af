//! The control file's copies: head, patch, gaps, known damage and marks.

#![no_main]

use firmlog_fuzz::layout::{BLOCK_BYTES, CONTROL, CONTROL_COPIES};
use firmlog_fuzz::{Input, Visit, any_log};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input(bytes);
    let (machine, visit) = (any_log(&mut input), Visit::new(&mut input));
    let mut file = machine.file(CONTROL).unwrap();
    for (place, edit) in input.edits() {
        let copies = match place % 4 {
            0 | 1 => &CONTROL_COPIES[..],
            2 => &CONTROL_COPIES[..1],
            _ => &CONTROL_COPIES[1..],
        };
        for &copy in copies {
            edit.apply_to_envelope(&mut file[copy..copy + 2 * BLOCK_BYTES], |_| {});
        }
    }
    machine.set_file(CONTROL, &file);
    visit.run(&machine);
});
