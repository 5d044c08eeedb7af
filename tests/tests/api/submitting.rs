//! Queued appends: waiting for them, back-pressure, and the descriptor for event loops.

use std::time::Duration;

use firmlog::{Batch, Error, Log, limits};
use firmlog_tests::{PATIENCE, assert_fails, assert_holds, each_backend, fill, payload, readable};

const MIB: usize = 1 << 20;

fn await_commit(log: &Log) {
    assert!(readable(log.fd().unwrap(), PATIENCE), "the descriptor never became readable");
    assert_eq!(nix::unistd::read(log.fd().unwrap(), &mut [0; 8]), Ok(8));
}

#[test]
fn waiting_for_a_record_makes_all_before_it_durable() {
    each_backend(|site| {
        let log = site.rolling_writer();
        for position in 0..1000 {
            assert_eq!(log.submit(&payload(position, 300)).unwrap(), position);
        }
        log.wait(600, None).unwrap();
        assert!(log.next_position().unwrap() > 600);
        log.wait(999, Some(Duration::MAX)).unwrap();
        assert_holds(&log, 0..1000);
    });
}

#[test]
fn a_submitted_record_becomes_durable_though_nobody_waits() {
    each_backend(|site| {
        let log = site.writer();
        let mut reader = log.read(None).unwrap();
        log.submit(&payload(0, 16)).unwrap();
        assert!(reader.wait(Some(PATIENCE)).unwrap());
        assert_holds(&log, 0..1);
    });
}

#[test]
fn a_wait_that_times_out_withdraws_nothing() {
    each_backend(|site| {
        let log = site.writer();
        let timed_out = (0..50).find(|&position| {
            log.submit(&payload(position, 4 * MIB)).unwrap();
            let outcome = log.wait(position, Some(Duration::ZERO));
            assert!(matches!(outcome, Ok(()) | Err(Error::Timeout)), "{outcome:?}");
            outcome.is_err()
        });
        let position = timed_out.expect("a wait that only asks should not see every commit finish");
        log.sync().unwrap();
        log.wait(position, Some(Duration::ZERO)).unwrap();
        assert_holds(&log, 0..position + 1);
    });
}

#[test]
fn waiting_for_a_record_that_was_never_submitted_is_refused() {
    each_backend(|site| {
        let log = site.writer();
        fill(&log, 1, 3, 16);
        for position in [3, 4, u64::MAX] {
            assert_fails!(log.wait(position, Some(PATIENCE)), Error::InvalidArgument(_));
        }
    });
}

#[test]
fn a_sync_with_nothing_queued_commits_nothing() {
    each_backend(|site| {
        let log = site.writer();
        log.sync().unwrap();
        assert_eq!(log.status().unwrap().commits, 0);
    });
}

#[test]
fn a_producer_faster_than_the_drive_is_held_back() {
    each_backend(|site| {
        let log = site.writer();
        let record = payload(0, MIB);
        // One queue is being written while the next one fills.
        let most_queued = (2 * limits::QUEUE_BYTES / MIB) as u64;
        for _ in 0..100 {
            let submitted = log.submit(&record).unwrap() + 1;
            let queued = submitted - log.next_position().unwrap();
            assert!(queued <= most_queued, "{queued} MiB are waiting");
        }
        log.sync().unwrap();
        assert_eq!(log.next_position().unwrap(), 100);
    });
}

#[test]
fn a_batch_larger_than_the_queue_gets_in() {
    each_backend(|site| {
        let log = site.writer();
        fill(&log, 2, 3, limits::QUEUE_BYTES / 2);
        assert_holds(&log, 0..6);
    });
}

#[test]
fn an_event_loop_retries_refused_batches_when_the_descriptor_is_readable() {
    each_backend(|site| {
        for (segment_bytes, count, len) in [(64 << 20, 48, MIB), (64 << 10, 300, 5000)] {
            let site = site.beside(&format!("log-{segment_bytes}"));
            let log = site.options().segment_bytes(segment_bytes).open(&site.path).unwrap();
            log.fd().unwrap();
            let records: Vec<_> = (0..count).map(|position| [payload(position, len)]).collect();
            let mut refusals = 0;
            for record in &records {
                while let Err(error) = log.try_submit_batch(Batch::new(record)) {
                    assert!(matches!(error, Error::Again), "{error}");
                    refusals += 1;
                    await_commit(&log);
                }
            }
            while log.next_position().unwrap() < count {
                await_commit(&log);
            }
            assert!(refusals > 0, "nothing was refused, so the retry was not tested");
            assert_holds(&log, 0..count);
        }
    });
}

#[test]
fn the_descriptor_is_quiet_until_a_commit_and_after_it_is_read() {
    each_backend(|site| {
        let log = site.writer();
        assert!(!readable(log.fd().unwrap(), Duration::ZERO));
        assert_eq!(nix::unistd::read(log.fd().unwrap(), &mut [0; 8]), Err(nix::errno::Errno::EAGAIN));
        log.append(b"blocking appends count too").unwrap();
        await_commit(&log);
        assert!(!readable(log.fd().unwrap(), Duration::ZERO));
        log.submit(b"queued").unwrap();
        await_commit(&log);
        // That may have been the stamp of the first commit.
        if matches!(log.wait(1, Some(Duration::ZERO)), Err(Error::Timeout)) {
            await_commit(&log);
        }
        log.wait(1, Some(Duration::ZERO)).unwrap();
    });
}

#[test]
fn small_records_that_share_frames_keep_their_bytes_and_arrive_between_call_and_commit() {
    each_backend(|site| {
        let log = site.rolling_writer();
        let record = |position: u64| vec![position as u8; (position * 37 % 1100) as usize];
        let submitted_ns: Vec<i64> = (0..5000)
            .map(|position| {
                let before_ns = firmlog_tests::now_ns();
                assert_eq!(log.submit(&record(position)).unwrap(), position);
                before_ns
            })
            .collect();
        log.sync().unwrap();
        let durable_ns = firmlog_tests::now_ns();
        let mut reader = log.read(None).unwrap();
        for (position, before_ns) in (0..).zip(submitted_ns) {
            let stored = reader.next_record().unwrap().unwrap();
            assert_eq!(stored.data, record(position));
            assert!((before_ns..=durable_ns).contains(&stored.arrival_ns), "position {position}");
        }
    });
}
