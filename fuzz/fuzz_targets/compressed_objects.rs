//! The blocks of an archive's object, and the length that it claims for them.

#![no_main]

use std::ops::ControlFlow;

use firmlog::objects::Store;
use firmlog::{Mode, Options, RestoreTo};
use firmlog_fuzz::layout::compressed::{
    DECODED_BYTES, HEADER_BYTES, LENGTH_AT, object_blocks, repair_checksum,
};
use firmlog_fuzz::layout::{envelope, set_u32, u32_at};
use firmlog_fuzz::{Input, answer, assert_no_large_allocation, compressed_log, edit_block};
use firmlog_simulation::Machine;

const NAME: &str = "00000000000000000001.fold";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut input, (machine, bucket)) = (Input(bytes), compressed_log());
    let chore = input.below(3);
    let mut object = bucket.get(NAME, usize::MAX).recv().unwrap().unwrap().unwrap();
    let ((salt, frames_at, blocks_at), mut stored) = (object_blocks(&object), Vec::new());
    while object.len() > blocks_at {
        let end = blocks_at + HEADER_BYTES + u32_at(&object, blocks_at + LENGTH_AT);
        stored.push(object.drain(blocks_at..end).collect::<Vec<_>>());
    }
    for (place, edit) in input.edits() {
        let number = place % 16 % stored.len();
        if place < 0xe0 {
            edit_block(&mut stored[number], place / 16, &edit);
            repair_checksum(&mut stored[number], salt, frames_at + number * DECODED_BYTES);
        } else {
            edit.apply_to_envelope(&mut object[frames_at..], |_| {});
        }
    }
    object.extend(stored.concat());
    // The label ends with the object's size.
    let (size_at, size) = (envelope::len(&object) - 8, object.len() as u32);
    set_u32(&mut object, size_at, size);
    envelope::repair_checksum(&mut object);
    bucket.delete(vec![NAME.to_owned()]).recv().unwrap().unwrap();
    bucket.create(NAME, object).recv().unwrap().unwrap();

    match chore {
        0 => answer(bucket.archive().verify(|_| ControlFlow::Continue(()))),
        1 => answer(bucket.archive().restore_simulated(Box::new(Machine::new(0).spawn()), RestoreTo::End)),
        _ => {
            let log = machine.spawn().open(&bucket.connect(Options::new().mode(Mode::Maintain))).unwrap();
            log.trim(firmlog::Trim::new().max_records(0).exact(true)).unwrap();
            answer(log.read_archived(None).and_then(|mut reader| {
                while reader.next_record()?.is_some() {}
                Ok(())
            }));
        }
    }
    assert_no_large_allocation();
});
