//! The index of ids: the pages of its list and its tables, and its sections in the control file.

#![no_main]

use std::sync::LazyLock;

use firmlog::{Batch, Log, Mode, Options, Trim, limits};
use firmlog_fuzz::layout::{BLOCK_BYTES, CONTROL, CONTROL_COPIES, ROOT_COPIES, envelope, section_at};
use firmlog_fuzz::{Input, Visit, answer, assert_no_large_allocation};
use firmlog_simulation::Machine;

const IDS: u16 = 420;

/// Three tables, one of them with several buckets, ids in the list, and ids that only a killed writer's segment has.
static LOG: LazyLock<Machine> = LazyLock::new(|| {
    let mut machine = Machine::new(1);
    for numbers in [0..250, 250..260, 260..270, 270..280, 280..290, 290..400, 400..IDS] {
        let log = writer(&machine).unwrap();
        numbers.for_each(|number| _ = send(&log, number).unwrap());
        machine = machine.fork(log.next_position().unwrap());
    }
    machine
});

fn writer(machine: &Machine) -> firmlog::Result<Log> {
    machine.spawn().open(&Options::new().segment_bytes(limits::MIN_SEGMENT_BYTES).tiny_id_list())
}

fn send(log: &Log, number: u16) -> firmlog::Result<std::ops::Range<u64>> {
    log.append_batch(Batch::new(&["a", "b"]).id(&number.to_le_bytes()))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input(bytes);
    let (machine, visit, first_id) = (LOG.fork(0), Visit::new(&mut input), input.byte());
    let mut names = machine.file_names();
    names.retain(|name| name.starts_with("firmlog.ids"));
    assert!(names.len() >= 3, "the log has a list and tables");
    for (place, edit) in input.edits() {
        let name = if place % 2 == 0 { CONTROL } else { &names[place / 2 % names.len()] };
        let mut file = machine.file(name).unwrap();
        if name == CONTROL {
            let (copies, tag) = if place % 8 == 0 { (CONTROL_COPIES, b'J') } else { (ROOT_COPIES, b'I') };
            for room in copies.map(|copy| copy..copy + BLOCK_BYTES) {
                let (room, mut section) = (&mut file[room], Vec::new());
                let Some(at) = section_at(room, tag) else { continue };
                section.extend_from_slice(&room[at..envelope::len(room)]);
                edit.apply(&mut section);
                room[at..].iter_mut().zip(section).for_each(|(old, new)| *old = new);
                envelope::repair_checksum(room);
            }
        } else {
            let page = place / 16 % (file.len() / BLOCK_BYTES);
            edit.apply_to_envelope(&mut file[page * BLOCK_BYTES..][..BLOCK_BYTES], |_| {});
        }
        machine.set_file(name, &file);
    }

    machine.set_call_budget(200_000);
    let numbers = (u16::from(first_id)..IDS + 40).step_by(23);
    if let Ok(log) = machine.spawn_guest().open(&Options::new().mode(Mode::Read)) {
        numbers.clone().for_each(|number| answer(log.position_of(&number.to_le_bytes())));
        answer(log.scrub());
    }
    if let Ok(log) = writer(&machine) {
        if first_id % 4 == 0 {
            answer(log.trim(Trim::new().max_records(0)));
        }
        for number in numbers {
            answer(send(&log, number));
            answer(log.step_background());
        }
    }
    assert_no_large_allocation();
    visit.run(&machine);
});
