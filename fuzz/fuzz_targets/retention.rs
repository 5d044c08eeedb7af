//! The stored policy and segment age, and the bookmarks of a consumer and a group.

#![no_main]

use std::time::Duration;

use firmlog::{Check, ConsumerOptions, Log, Mode, Options, Result};
use firmlog_fuzz::layout::{BLOCK_BYTES, CONTROL, CONTROL_COPIES};
use firmlog_fuzz::{Input, answer, any_kept_log, assert_no_large_allocation};

const FILES: [(&str, [usize; 2]); 4] = [
    (CONTROL, CONTROL_COPIES),
    ("consumers/billing.consumer", [0, BLOCK_BYTES]),
    // The slot and the proof of its one commit.
    ("consumers/billing.consumer", [3 * BLOCK_BYTES, 4 * BLOCK_BYTES]),
    ("consumers/workers.group", [0, 1 << 20]),
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input(bytes);
    let (machine, is_owner, wait_ns) = (any_kept_log(&mut input), input.below(2) == 0, input.byte());
    // Copying a file is most of an input's time, so each edits one.
    let (name, copies) = FILES[input.below(FILES.len())];
    let mut file = machine.file(name).unwrap();
    for (place, edit) in input.edits() {
        for &copy in &copies[usize::from(place % 4 == 0)..] {
            edit.apply_to_envelope(&mut file[copy..copy + BLOCK_BYTES], |_| {});
        }
    }
    machine.set_file(name, &file);
    machine.step_clock(i64::from(wait_ns).pow(3));
    machine.set_call_budget(200_000);

    let opened = match is_owner {
        true => machine.spawn().open(&Options::new()),
        false => machine.spawn_subscriber().open(&Options::new().mode(Mode::Read)),
    };
    let Ok(log) = opened else { return };
    for _ in 0..2 {
        answer(log.status().map(|status| status.problems(Check::new().max_scrub_age(Some(Duration::ZERO)))));
        answer(consume(&log));
        answer(work(&log));
        answer(log.step_background());
        answer(log.apply_retention(false));
    }
    assert_no_large_allocation();
});

fn consume(log: &Log) -> Result<()> {
    let consumer = log.consumer("billing", ConsumerOptions::new())?;
    answer(consumer.lag());
    answer(consumer.read().and_then(|mut reader| reader.next_record().map(drop)));
    consumer.commit(log.next_position()?)
}

fn work(log: &Log) -> Result<()> {
    let (group, lease) = (log.group("workers", ConsumerOptions::new())?, Duration::from_secs(1));
    answer(group.lag());
    answer(group.claim("two", 6, lease, Some(Duration::ZERO)));
    let pending: Vec<u64> = group.pending()?.iter().map(|pending| pending.position).collect();
    answer(group.extend("two", &pending, lease));
    group.ack(&pending[..pending.len() / 2]).map(drop)
}
