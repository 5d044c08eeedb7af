//! The blocks of a compressed segment, its table of them, and what its seal says about both.

#![no_main]

use firmlog_fuzz::layout::compressed::{DECODED_BYTES, blocks, repair_checksum};
use firmlog_fuzz::layout::{BLOCK_BYTES, FRAMES_START, SLOTS, commit, envelope, set_u32, u64_at};
use firmlog_fuzz::{Input, Visit, compressed_log, edit_block, segment_names};

/// The seal's last section, with its tag and its length.
const SECTION_BYTES: usize = 45;
/// Where that has the length of the file.
const STORED_BYTES_AT: usize = 13;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input(bytes);
    let ((machine, _), visit) = (compressed_log(), Visit::new(&mut input));
    let name = &segment_names(&machine)[input.below(2)];
    let mut file = machine.file(name).unwrap();
    let (salt, section_at) = (u64_at(&file, commit::SALT_AT), envelope::len(&file) - SECTION_BYTES);
    let mut stored: Vec<_> = blocks(&file).into_iter().map(|block| file[block].to_vec()).collect();
    let (of_blocks, of_layout): (Vec<_>, Vec<_>) = input.edits().partition(|(place, _)| *place < 0xc0);

    for (place, edit) in of_blocks {
        let number = place % 16 % stored.len();
        edit_block(&mut stored[number], place / 16, &edit);
        repair_checksum(&mut stored[number], salt, FRAMES_START + number * DECODED_BYTES);
    }
    let mut table = vec![0; BLOCK_BYTES];
    file.truncate(FRAMES_START + BLOCK_BYTES);
    for (number, block) in stored.iter().chain([&Vec::new()]).enumerate() {
        set_u32(&mut table, 4 + 4 * number, file.len() as u32);
        file.extend(block);
    }
    let second_table = file.len().next_multiple_of(BLOCK_BYTES);
    file.resize(second_table + BLOCK_BYTES, 0);
    let mut section = file[section_at..][..SECTION_BYTES].to_vec();
    set_u32(&mut section, STORED_BYTES_AT, file.len() as u32);

    for (place, edit) in of_layout {
        edit.apply(if place < 0xe0 { &mut table } else { &mut section });
    }
    table.resize(BLOCK_BYTES, 0);
    section.resize(SECTION_BYTES, 0);
    repair_checksum(&mut table, salt, 0);
    [FRAMES_START, second_table].into_iter().for_each(|at| file[at..][..BLOCK_BYTES].copy_from_slice(&table));
    for slot in SLOTS {
        file[slot + section_at..][..SECTION_BYTES].copy_from_slice(&section);
        envelope::repair_checksum(&mut file[slot..]);
    }
    machine.set_file(name, &file);
    visit.run(&machine);
});
