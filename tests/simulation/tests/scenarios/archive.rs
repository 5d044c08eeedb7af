//! Crashes and lost requests while folding, restoring and healing.

use std::collections::BTreeSet;
use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crc32c::{crc32c, crc32c_append};
use firmlog::objects::Store;
use firmlog::{Batch, Error, Log, Mode, Options, RestoreTo, Trim};
use firmlog_simulation::{Bucket, Fault, Loss, Machine, Mishap};

use crate::support::*;

pub const MISHAPS: [Mishap; 4] =
    [Mishap::LostRequest, Mishap::LostAnswer, Mishap::RefusedRetry, Mishap::Conflict];

pub fn open_with(machine: &Machine, bucket: &Bucket) -> Log {
    settled(machine.spawn().open(&bucket.connect(small_segments())).unwrap())
}

pub fn archived_log(seed: u64) -> (Machine, Bucket, Log) {
    let (machine, bucket) = (Machine::new(seed), Bucket::default());
    let log = open_with(&machine, &bucket);
    log.set_archive(Some(Bucket::URL)).unwrap();
    (machine, bucket, log)
}

fn trim_all(log: &Log) -> firmlog::Result<u64> {
    Ok(log.trim(Trim::new().max_records(0).exact(true))?.earliest_position)
}

fn history(log: &Log) -> Vec<Vec<u8>> {
    let mut reader = log.read_archived(None).unwrap();
    std::iter::from_fn(|| reader.next_record().unwrap().map(|record| record.data.to_vec())).collect()
}

fn restore(bucket: &Bucket, machine: &Machine, to: RestoreTo) -> firmlog::Result<u64> {
    Ok(bucket.archive().restore_simulated(Box::new(machine.spawn()), to)?.next_position)
}

fn restored(bucket: &Bucket, to: RestoreTo) -> Log {
    let machine = Machine::new(99);
    restore(bucket, &machine, to).unwrap();
    machine.cut_power_losing(Loss::Everything);
    open_with(&machine, bucket)
}

/// What each crash at each step of `work` leaves, with words for a failure.
pub fn crashes(machine: &Machine, bucket: &Bucket, work: impl FnOnce()) -> Vec<(Machine, Bucket, String)> {
    let copies = Arc::new(Mutex::new(Vec::new()));
    let (watched, store, sink) = (machine.clone(), bucket.clone(), copies.clone());
    machine.watch(move |_| sink.lock().unwrap().push((watched.fork(0), store.fork())));
    work();
    machine.stop_watching();
    let mut copies = std::mem::take(&mut *copies.lock().unwrap());
    copies.push((machine.fork(0), bucket.fork()));
    let mut crashes = Vec::new();
    for (step, (copy, bucket)) in copies.iter().enumerate() {
        for (crashed, words) in after_cuts(copy, 3).chain([(copy.fork(0), "a kill".to_owned())]) {
            crashes.push((crashed, bucket.fork(), format!("{words} at step {step}")));
        }
    }
    crashes
}

#[test]
fn a_crash_at_each_step_of_setting_folding_and_trimming_loses_nothing() {
    let (all, machine, bucket) = (records(0..6, 25_000), Machine::new(1), Bucket::default());
    let log = open_with(&machine, &bucket);
    append_each(&log, &all);
    let mut watermarks = BTreeSet::new();
    let work = || {
        log.set_archive(Some(Bucket::URL)).unwrap();
        log.archive().unwrap();
        assert_eq!(trim_all(&log).unwrap(), 6);
    };
    for (crashed, bucket, context) in crashes(&machine, &bucket, work) {
        let log = open_with(&crashed, &bucket);
        let in_bucket = bucket.archive().verify(|_| ControlFlow::Continue(())).unwrap().next_position;
        watermarks.insert((log.archived_position().unwrap(), in_bucket));
        log.set_archive(Some(Bucket::URL)).unwrap();
        trim_all(&log).unwrap();
        assert!(history(&log) == all, "{context}");
        assert_eq!(log.archive().unwrap(), 6, "{context}");
        assert_holds(&restored(&bucket, RestoreTo::End), &all, &context);
    }
    assert_eq!(watermarks, [(0, 0), (0, 6), (6, 6)].into());
}

#[test]
fn a_failed_object_is_never_passed_and_is_retried_without_a_duplicate() {
    // Three objects.
    let all = records(0..5, 4_300_000);
    let (machine, bucket, log) = archived_log(2);
    append_each(&log, &all);
    drop(log);
    let mut watermarks = BTreeSet::new();
    for mishap in MISHAPS {
        for requests in 0.. {
            let bucket = bucket.fork();
            let log = open_with(&machine.fork(0), &bucket);
            bucket.arm(requests, mishap);
            let folded = log.archive();
            if !bucket.disarm() {
                break;
            }
            assert!(
                folded.is_ok() || matches!(mishap, Mishap::LostRequest | Mishap::LostAnswer),
                "{folded:?}"
            );
            watermarks.insert(trim_all(&log).unwrap());
            assert_eq!(log.archive().unwrap(), 5);
            assert!(history(&log) == all, "{mishap:?} after {requests} requests");
        }
    }
    assert_eq!(watermarks, [0, 2, 4, 5].into());
}

#[test]
fn a_crash_at_each_step_of_a_take_over_leaves_a_whole_log_or_none() {
    let (all, (_, bucket, log)) = (records(0..6, 25_000), archived_log(3));
    append_each(&log, &all);
    log.archive().unwrap();
    let (machine, mut outcomes) = (Machine::new(4), BTreeSet::new());
    for (crashed, bucket, context) in
        crashes(&machine, &bucket, || _ = restore(&bucket, &machine, RestoreTo::TakeOver).unwrap())
    {
        let found = crashed.spawn().open(&Options::new().mode(Mode::Read));
        outcomes.insert(found.is_ok());
        if let Err(error) = found {
            assert!(matches!(error, Error::NotFound { .. }), "{context}: {error}");
            assert_eq!(restore(&bucket, &crashed, RestoreTo::TakeOver).expect(&context), 6);
        }
        let log = open_with(&crashed, &bucket);
        assert_holds(&log, &all, &context);
        log.wait_archived(log.append(b"goes on").unwrap(), None).expect(&context);
    }
    assert_eq!(outcomes, [false, true].into());
}

#[test]
fn a_crash_at_each_step_of_a_repair_costs_no_other_record_and_it_can_be_run_again() {
    let (all, (machine, bucket, log)) = (records(0..40, 5000), archived_log(5));
    append_each(&log, &all[..20]);
    log.archive().unwrap();
    append_each(&log, &all[20..]);
    log.trim(Trim::new().before(2).exact(true)).unwrap();
    // The first file is partly trimmed. The second also loses a record that is not archived.
    for position in [5, 15, 21] {
        rot(&machine, &all[position][..64]);
    }
    let unreadable = |log: &Log| {
        let is_intact = |&position: &u64| {
            let mut reader = log.read(Some(position)).unwrap();
            reader.next_record().is_ok_and(|record| record.unwrap().data == all[position as usize])
        };
        (2..40).filter(|position| !is_intact(position)).collect::<Vec<_>>()
    };
    let mut states = BTreeSet::new();
    for (crashed, bucket, context) in crashes(&machine, &bucket, || _ = repair(&log)) {
        let log = open_with(&crashed, &bucket);
        states.insert(unreadable(&log));
        assert_eq!((repair(&log), unreadable(&log)), (vec![21..22; 1], vec![21]), "{context}");
        log.accept_loss(21..22, false).unwrap();
        let findings = log.scrub().unwrap().findings;
        assert!(findings.is_empty(), "{context}: {findings:?}");
    }
    assert_eq!(states, [vec![5, 15, 21], vec![15, 21], vec![21]].into());
}

/// Random work with crashes of the machine and mishaps of the store, against a list of what was acknowledged.
#[test]
fn random_histories_keep_every_record_and_every_mark() {
    for seed in 0..60 {
        println!("seed {seed}");
        let (mut random, (mut machine, bucket, mut log)) =
            (fastrand::Rng::with_seed(seed), archived_log(seed));
        // Each batch has a mark, whose value is the position after it.
        let (mut all, mut ends, mut confirmed) = (Vec::new(), vec![0], 0);
        for _ in 0..40 {
            match random.u8(..8) {
                0 => machine.arm(
                    random.u64(..12),
                    *random.choice(&[Fault::Kill, Fault::PowerCut(Loss::Random), Fault::FailedSync]).unwrap(),
                ),
                1 | 2 => bucket.arm(random.u64(..4), random.choice(MISHAPS).unwrap()),
                _ => {}
            }
            let end = all.len() as u64;
            let done = match random.u8(..10) {
                0..4 => {
                    let first = random.u64(..1 << 60);
                    let batch = records(first..first + random.u64(1..6), random.usize(..9000));
                    all.extend(batch.iter().cloned());
                    ends.push(all.len() as u64);
                    log.append_batch(Batch::new(&batch).mark("source", all.len() as u64)).map(drop)
                }
                4 => log.archive().map(|position| confirmed = position),
                5 | 6 if end > 0 => log.wait_archived(end - 1, None).map(|()| confirmed = end),
                7 | 8 => log.trim(Trim::new().max_records(random.u64(..4)).exact(random.bool())).map(drop),
                _ => {
                    let next = Machine::new(random.u64(..));
                    let taken = restore(&bucket, &next, RestoreTo::TakeOver).map(|end| {
                        assert!(end >= confirmed);
                        bucket.disarm();
                        machine.disarm();
                        assert!(matches!(log.archive(), Err(Error::Fenced { .. })));
                        all.truncate(end as usize);
                        (log, machine) = (open_with(&next, &bucket), next.clone());
                    });
                    taken.inspect_err(|_| {
                        // It may have got as far as its fence.
                        bucket.disarm();
                        all.truncate(restore(&bucket, &next, RestoreTo::TakeOver).unwrap() as usize);
                        (log, machine) = (open_with(&next, &bucket), next);
                    })
                }
            };
            let (has_crashed, has_mishap) = (machine.disarm().is_some(), bucket.disarm());
            assert!(
                done.is_ok() || has_crashed || has_mishap && matches!(done, Err(Error::Archive { .. })),
                "{done:?}"
            );
            if has_crashed {
                drop(log);
                log = open_with(&machine, &bucket);
                if done.is_err() && log.next_position().unwrap() == end {
                    all.truncate(end as usize);
                }
            }
            ends.retain(|&end| end <= all.len() as u64);
            assert!(history(&log) == all && all.len() as u64 >= confirmed);
        }
        log.archive().unwrap();
        let before = random.u64(..=all.len() as u64);
        let (copy, end) = (
            restored(&bucket, RestoreTo::Before(before)),
            *ends.iter().rfind(|&&end| end <= before).unwrap(),
        );
        assert_holds(&copy, &all[..end as usize], "restored");
        assert_eq!(copy.mark("source").unwrap().unwrap_or(0), end);

        // The simulated clock stands in the past, so all but the last object go.
        let start = bucket.archive().prune(Duration::ZERO, false).unwrap().earliest_position;
        assert_holds(&restored(&bucket, RestoreTo::End), &all[start as usize..], "pruned");
    }
}

/// Flips a bit wherever a segment has these bytes.
fn rot(machine: &Machine, wanted: &[u8]) {
    for name in segments(machine) {
        let mut bytes = machine.file(&name).unwrap();
        if let Some(at) = bytes.windows(wanted.len()).rposition(|window| window == wanted) {
            bytes[at] ^= 1;
            machine.set_file(&name, &bytes);
        }
    }
}

fn repair(log: &Log) -> Vec<Range<u64>> {
    log.repair_from_archive(false, |_| ControlFlow::Continue(())).unwrap().damaged
}

#[test]
fn a_last_commit_that_was_folded_is_never_taken_for_torn() {
    let all = records(0..2, 9000);
    for rots_slot in [false, true] {
        let (machine, bucket, log) = archived_log(6);
        append_each(&log, &all);
        log.archive().unwrap();
        let crashed = machine.fork(0);
        let end = all[1].len();
        if rots_slot {
            let name = segments(&crashed).remove(0);
            let mut bytes = crashed.file(&name).unwrap();
            let at = bytes[..32 << 10].windows(64).position(|window| window == &all[1][end - 64..]).unwrap();
            bytes[at] ^= 1;
            crashed.set_file(&name, &bytes);
        } else {
            rot(&crashed, &all[1][5000..5064]);
        }
        let log = open_with(&crashed, &bucket);
        assert!(log.append(b"next").unwrap() >= 2);
        repair(&log);
        assert_eq!(log.read(Some(1)).unwrap().next_record().unwrap().unwrap().data, all[1]);
    }
}

#[test]
fn a_repair_brings_back_lost_marks_also_for_a_live_writer() {
    for is_folded in [true, false] {
        let (machine, bucket, log) = archived_log(7);
        let apply = |log: &Log, source, value| {
            log.append_batch(Batch::new(&records(value..value + 1, 5000)).mark(source, value))
        };
        for (source, value) in [("first source", 1), ("other source", 2), ("first source", 3)] {
            apply(&log, source, value).unwrap();
        }
        append_each(&log, &records(7..9, 5000));
        if is_folded {
            log.archive().unwrap();
        }
        let crashed = machine.fork(0);
        rot(&crashed, b"first source");
        let log = open_with(&crashed, &bucket);
        assert!(matches!(log.mark("first source"), Err(Error::Corrupt { .. })));
        repair(&crashed.spawn().open(&bucket.connect(Options::new().mode(Mode::Maintain))).unwrap());
        if is_folded {
            assert!(matches!(apply(&log, "first source", 3), Err(Error::Conflict { stored: Some(3), .. })));
            drop(log);
            assert_eq!(open(&crashed).mark("other source").unwrap(), Some(2));
        } else {
            assert!(matches!(apply(&log, "first source", 3), Err(Error::Corrupt { .. })));
        }
    }
}

/// Checksums stop accidents. Behind them, no number in a label or a preamble may be believed blindly.
#[test]
fn nonsense_under_a_right_checksum_is_an_error_or_harmless() {
    let (all, (machine, bucket, log)) = (records(0..6, 100), archived_log(8));
    for (batch, value) in all.chunks(2).zip(1..) {
        log.append_batch(Batch::new(batch).mark("source", value)).unwrap();
        log.archive().unwrap();
    }
    trim_all(&log).unwrap();
    let mut refusals = 0;
    for name in [1, 3].map(|sequence| format!("{sequence:020}.fold")) {
        let intact = bucket.get(&name, usize::MAX).recv().unwrap().unwrap().unwrap();
        let end_of = |start: usize| {
            start + 24 + u32::from_le_bytes(*intact[start + 20..].first_chunk().unwrap()) as usize
        };
        for envelope in [0..end_of(0), end_of(0)..end_of(end_of(0))] {
            for (at, value) in
                (envelope.start + 24..envelope.end).flat_map(|at| [(at, 0), (at, 1), (at, 0x3f), (at, 0xff)])
            {
                let (mut bytes, bucket) = (intact.clone(), bucket.fork());
                bytes[at] = value;
                let part = &mut bytes[envelope.clone()];
                let checksum = crc32c_append(crc32c(&part[..16]), &part[20..]);
                part[16..20].copy_from_slice(&checksum.to_le_bytes());
                bucket.delete(vec![name.clone()]);
                bucket.create(&name, bytes);

                let log = open_with(&machine.fork(0), &bucket);
                let _ = log.read_archived(None).map(|mut reader| {
                    while let Ok(Some(record)) = reader.next_record() {
                        assert_eq!(record.data, all[record.position as usize], "byte {at} of {name}");
                    }
                });
                let _ = (
                    log.append(b"more").and_then(|_| log.archive()),
                    log.verify_archive(|_| ControlFlow::Continue(())),
                );
                for to in [RestoreTo::Before(3), RestoreTo::End] {
                    let target = Machine::new(1);
                    match restore(&bucket, &target, to) {
                        Ok(_) => {
                            assert_eq!(open(&target).scrub().unwrap().damaged, [], "byte {at} of {name}")
                        }
                        Err(_) => refusals += 1,
                    }
                }
            }
        }
    }
    assert!(refusals > 500, "{refusals}");
}

const DAY_NS: i64 = 86_400_000_000_000;

/// One record is appended and folded on each of 200 days. On the days of `wrong`, the clock is a year ahead.
fn log_with_wrong_clock(wrong: Range<u64>) -> (Machine, Bucket, Log, i64) {
    let (machine, bucket, log) = archived_log(9);
    let start_ns = machine.now_ns();
    for day in 0..200 {
        let error_ns = if wrong.contains(&day) { 365 * DAY_NS } else { 0 };
        machine.step_clock(error_ns);
        append_each(&log, &records(day..day + 1, 10));
        log.archive().unwrap();
        machine.step_clock(DAY_NS - error_ns);
    }
    (machine, bucket, log, start_ns)
}

#[test]
fn times_that_were_stored_a_year_ahead_do_not_stall_a_prune() {
    for wrong in [3..4, 99..101, 10..110] {
        let (_, _, log, _) = log_with_wrong_clock(wrong);
        trim_all(&log).unwrap();
        let prune = firmlog::Prune::new(Duration::from_secs(10 * 86_400 + 3600));
        assert_eq!(log.prune_archive(prune).unwrap().earliest_position, 190);
    }
}

#[test]
fn a_restore_until_an_instant_is_refused_where_a_wrong_clock_hides_the_answer() {
    // Arrivals never decrease, so all records from day 5 on have an arrival that is a year ahead.
    let (machine, bucket, _log, start_ns) = log_with_wrong_clock(5..6);
    for days_later in [0, 1000] {
        let restore_until = |day: i64| {
            let target = Machine::new(1);
            target.step_clock(machine.now_ns() - target.now_ns() + days_later * DAY_NS);
            restore(&bucket, &target, RestoreTo::Until(start_ns + day * DAY_NS + DAY_NS / 2))
        };
        assert_eq!(restore_until(2).unwrap(), 3);
        let refusal = restore_until(50).unwrap_err().to_string();
        assert!(refusal.contains("clock") && refusal.contains("position 5"), "{refusal}");
    }
}

#[test]
fn an_upload_under_a_clock_that_was_ahead_does_not_vouch_for_later_instants() {
    let (machine, bucket, log) = archived_log(10);
    append_each(&log, &records(0..1, 10));
    machine.step_clock(365 * DAY_NS);
    log.archive().unwrap();
    machine.step_clock(-365 * DAY_NS);
    append_each(&log, &records(1..2, 10));
    let target = Machine::new(1);
    target.step_clock(2 * DAY_NS);
    let restored = restore(&bucket, &target, RestoreTo::Until(machine.now_ns() + DAY_NS));
    assert!(matches!(restored, Err(Error::Archive { .. })), "{restored:?}");
}
