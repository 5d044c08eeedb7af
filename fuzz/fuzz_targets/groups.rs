//! A group's journal: its records, its live block, and the checkpoint in its root.

#![no_main]

use std::sync::LazyLock;
use std::time::Duration;

use crc32c::{crc32c, crc32c_append};
use firmlog::{Batch, ConsumerOptions, Log, Mode, Options, Result, Trim};
use firmlog_fuzz::layout::BLOCK_BYTES;
use firmlog_fuzz::{Edit, Input, answer, assert_no_large_allocation};
use firmlog_simulation::Machine;

const FILE: &str = "consumers/workers.group";
const LEASE: Duration = Duration::from_millis(2);
const HEAD_AT: usize = BLOCK_BYTES + 8;
const PROOF_AT: usize = BLOCK_BYTES + 132;
/// The second generation has a snapshot and three commits here, each one record in a block of its own.
const JOURNAL_AT: usize = (1 << 20) + BLOCK_BYTES;
const RECORDS: usize = 4;
const RECORD_HEADER_BYTES: usize = 21;

static LOG: LazyLock<Machine> = LazyLock::new(|| {
    let machine = Machine::new(1);
    let log = machine.spawn().open(&Options::new()).unwrap();
    let keys = [b"a", b"a", b"b", b"c", b"b", b"d", b"e", b"a"].map(|key| Some(&key[..]));
    log.append_batch(Batch::new(&[b"job"; 8]).keys(&keys)).unwrap();
    let group = log.group("workers", ConsumerOptions::new().ordered(true)).unwrap();
    group.claim("one", 3, LEASE, None).unwrap();
    log.group("workers", ConsumerOptions::new().max_deliveries(1)).unwrap();
    group.nack(&[0], LEASE).unwrap();
    group.ack(&[2]).unwrap();
    group.claim("two", 1, LEASE, None).unwrap();
    drop((group, log));
    machine
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut input, machine) = (Input(bytes), LOG.fork(0));
    let (mode, wait_ns) = ([Mode::Append, Mode::Maintain][input.below(2)], input.byte());
    let mut file = machine.file(FILE).unwrap();
    for (place, edit) in input.edits() {
        match place % 8 {
            0 => [0, 1 << 20]
                .into_iter()
                .for_each(|at| edit.apply_to_envelope(&mut file[at..][..BLOCK_BYTES], |_| {})),
            1 => edit_live(&mut file[HEAD_AT..][..120], &edit),
            2 => edit_live(&mut file[PROOF_AT..][..120], &edit),
            3 => file[HEAD_AT] ^= 1,
            record => edit_record(&mut file, record - RECORDS, &edit),
        }
    }
    machine.set_file(FILE, &file);
    machine.step_clock(i64::from(wait_ns).pow(3));
    machine.set_call_budget(200_000);
    // A root may name areas of a gibibyte, which the simulated disk would keep in memory.
    machine.set_free_bytes(Some(1 << 20));

    let Ok(log) = machine.spawn().open(&Options::new().mode(mode)) else { return };
    for _ in 0..2 {
        answer(log.status());
        answer(work(&log));
        answer(log.scrub());
        answer(log.trim(Trim::new().max_records(5).exact(true)));
    }
    assert_no_large_allocation();
});

fn work(log: &Log) -> Result<()> {
    let group = log.group("workers", ConsumerOptions::new())?;
    answer(group.lag());
    answer(group.claim("three", 6, LEASE, Some(Duration::ZERO)));
    let listed = [group.pending()?, group.dead()?].concat();
    let positions: Vec<u64> = listed.iter().map(|pending| pending.position).collect();
    answer(group.extend("three", &positions, LEASE));
    answer(group.nack(&positions, Duration::ZERO));
    answer(group.requeue(&positions));
    group.ack(&positions[..positions.len() / 2]).map(drop)
}

/// `room` starts with a checksum and a length of one byte.
fn edit_live(room: &mut [u8], edit: &Edit) {
    let mut body = room[5..][..room[4].into()].to_vec();
    edit.apply(&mut body);
    body.truncate(room.len() - 5);
    room[4] = body.len() as u8;
    room[5..][..body.len()].copy_from_slice(&body);
    let checksum = crc32c(&room[4..5 + body.len()]);
    room[..4].copy_from_slice(&checksum.to_le_bytes());
}

/// Edits all that follows a record's length, and then mends the chain of checksums up to the head.
fn edit_record(file: &mut [u8], index: usize, edit: &Edit) {
    let start = |index| JOURNAL_AT + index * BLOCK_BYTES;
    let end = |file: &[u8], at: usize| {
        at + RECORD_HEADER_BYTES + usize::from(u16::from_le_bytes([file[at + 4], file[at + 5]]))
    };
    let mut rest = file[start(index) + 8..end(file, start(index))].to_vec();
    edit.apply(&mut rest);
    rest.resize(rest.len().clamp(RECORD_HEADER_BYTES - 8, BLOCK_BYTES - 8), 0);
    file[start(index) + 4..][..4]
        .copy_from_slice(&((rest.len() + 8 - RECORD_HEADER_BYTES) as u32).to_le_bytes());
    file[start(index) + 8..][..rest.len()].copy_from_slice(&rest);

    let nonce = LOG.file(FILE).unwrap()[HEAD_AT + 5..][..8].to_vec();
    for at in (index..RECORDS).map(start) {
        let seed = crc32c_append(crc32c(&nonce), &(at as u64).to_le_bytes());
        let (old, new) =
            (file[at..at + 4].to_vec(), crc32c_append(seed, &file[at + 4..end(file, at)]).to_le_bytes());
        file[at..at + 4].copy_from_slice(&new);
        // The next record repeats the checksum, and so may the root and the head.
        for holder in [at + BLOCK_BYTES, 0, 1 << 20, HEAD_AT] {
            if let Some(found) = file[holder..][..256].windows(4).position(|window| window == old) {
                file[holder + found..][..4].copy_from_slice(&new);
            }
        }
    }
    [0, 1 << 20]
        .into_iter()
        .for_each(|at| firmlog_fuzz::layout::envelope::repair_checksum(&mut file[at..][..BLOCK_BYTES]));
    let checksum = crc32c(&file[HEAD_AT + 4..][..1 + usize::from(file[HEAD_AT + 4])]);
    file[HEAD_AT..][..4].copy_from_slice(&checksum.to_le_bytes());
}
