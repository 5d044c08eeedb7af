//! Frames of records, of the index and of marks, and the search for the next one after damage.

#![no_main]

use firmlog_fuzz::layout::{Frame, Segment};
use firmlog_fuzz::{Input, Visit, any_log, segment_names};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input(bytes);
    let (machine, visit) = (any_log(&mut input), Visit::new(&mut input));
    let names = segment_names(&machine);
    let name = &names[names.len() - 1 - input.below(names.len())];
    let mut file = machine.file(name).unwrap();
    let mut segment = Segment::parse(&file);

    // The rare kinds come first, so that few choices reach them even in a long segment.
    let mut frames: Vec<Frame> = segment.frames.clone();
    frames.sort_by_key(|frame| frame.kind == b'R');
    for (place, edit) in input.edits() {
        let at = frames[(place & 0xf) % frames.len()].bytes.clone();
        let mut frame = segment.bytes[at.clone()].to_vec();
        edit.apply(&mut frame);
        frame.resize(at.len(), 0);
        segment.bytes[at.clone()].copy_from_slice(&frame);
        if place < 0xe0 {
            segment.repair_checksums(at.start);
        }
    }
    segment.store(&mut file);
    machine.set_file(name, &file);
    visit.run(&machine);
});
