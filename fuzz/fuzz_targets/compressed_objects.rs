//! The blocks of an archive's object, and the length that it claims for them. Or else its preamble and attachments.

#![no_main]

use std::ops::ControlFlow;
use std::time::Duration;

use firmlog::objects::Store;
use firmlog::{ConsumerOptions, Mode, Options, Restore, RestoreTo};
use firmlog_fuzz::layout::compressed::{
    DECODED_BYTES, HEADER_BYTES, LENGTH_AT, object_blocks, repair_checksum,
};
use firmlog_fuzz::layout::{envelope, set_u32, u32_at};
use firmlog_fuzz::{Input, answer, assert_no_large_allocation, carrying_archive, compressed_log, edit_block};
use firmlog_simulation::Machine;

const NAME: &str = "00000000000000000001.fold";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input(bytes);
    match input.below(5) {
        chore @ 0..3 => edit_blocks(input, chore),
        _ => edit_what_is_carried(input),
    }
    assert_no_large_allocation();
});

fn edit_what_is_carried(mut input: Input<'_>) {
    let (bucket, start) = (carrying_archive(), 100 + u64::from(input.byte()));
    let suffix = [".bookmarks", ".ids", NAME][input.below(3)];
    let mut names = bucket.list().into_iter().map_while(Result::unwrap).map(|(name, _)| name);
    let name = names.find(|name| name.ends_with(suffix)).unwrap();
    let mut object = bucket.get(&name, usize::MAX).recv().unwrap().unwrap().unwrap();
    let at = if name == NAME { envelope::len(&object) } else { 0 };
    // An attachment's envelope may grow.
    object.extend(vec![0; if name == NAME { 0 } else { 256 }]);
    input.edits().for_each(|(_, edit)| edit.apply_to_envelope(&mut object[at..], |_| {}));
    bucket.delete(vec![name.clone()]).recv().unwrap().unwrap();
    bucket.create(&name, object).recv().unwrap().unwrap();

    answer(bucket.archive().verify(|_| ControlFlow::Continue(())));
    let (heir, request) = (Machine::new(0), Restore::new(RestoreTo::TakeOver));
    let request = if start < 120 { request.retained(true) } else { request.start(start) };
    if bucket.archive().restore_simulated(Box::new(heir.spawn()), request).is_ok() {
        let log = heir.spawn().open(&bucket.connect(Options::new())).unwrap();
        answer(log.status().and_then(|_| log.position_of(b"0")));
        let group = log.group("workers", ConsumerOptions::new());
        answer(group.and_then(|group| group.claim("three", 9, Duration::from_secs(1), Some(Duration::ZERO))));
        answer(
            log.archive().and_then(|_| log.prune_archive(firmlog::Prune::new(Duration::ZERO).force(true))),
        );
    }
}

fn edit_blocks(input: Input<'_>, chore: usize) {
    let (machine, bucket) = compressed_log();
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
}
