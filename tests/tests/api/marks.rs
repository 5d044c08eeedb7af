//! Marks, and the conditions on them.

use std::thread;

use firmlog::{Batch, Error, Log, Mode, Trim};
use firmlog_tests::{assert_fails, assert_holds, each_backend, fill, payload};

fn append_marked(log: &Log, source: &str, value: u64) -> firmlog::Result<u64> {
    let record = [payload(log.next_position()?, 100)];
    Ok(log.append_batch(Batch::new(&record).mark(source, value))?.start)
}

#[test]
fn an_absent_mark_differs_from_zero() {
    each_backend(|site| {
        let log = site.writer();
        assert_eq!(log.mark("orders").unwrap(), None);
        append_marked(&log, "orders", 0).unwrap();
        assert_eq!(log.mark("orders").unwrap(), Some(0));
        assert_eq!(log.mark("Orders").unwrap(), None);
    });
}

#[test]
fn a_mark_that_does_not_rise_is_a_conflict() {
    each_backend(|site| {
        let log = site.writer();
        append_marked(&log, "orders", 812).unwrap();
        for stale in [812, 811, 0] {
            assert_fails!(append_marked(&log, "orders", stale), Error::Conflict { stored: Some(812), .. });
        }
        append_marked(&log, "orders", u64::MAX).unwrap();
        assert_holds(&log, 0..2);
    });
}

#[test]
fn a_batch_whose_expected_mark_is_wrong_changes_nothing() {
    each_backend(|site| {
        let log = site.writer();
        let records = [payload(0, 16), payload(1, 16)];
        let first = Batch::new(&records[..1]).mark("orders", 5);
        let second = Batch::new(&records[1..]).mark("refunds", 1);

        assert_fails!(
            log.append_batch(first.expect_mark("orders", Some(0))),
            Error::Conflict { stored: None, .. }
        );
        log.append_batch(first.expect_mark("orders", None)).unwrap();
        for wrong in [None, Some(4), Some(6)] {
            let batch = second.expect_mark("orders", wrong);
            assert_fails!(log.append_batch(batch), Error::Conflict { stored: Some(5), .. });
        }
        assert_fails!(log.append_batch(second.expect_position(0)), Error::Conflict { .. });
        assert_eq!(log.mark("refunds").unwrap(), None);
        log.append_batch(second.expect_mark("orders", Some(5))).unwrap();
        assert_holds(&log, 0..2);
    });
}

#[test]
fn conditions_count_batches_that_are_still_queued() {
    each_backend(|site| {
        let log = site.rolling_writer();
        for value in 0..500_u64 {
            let record = [payload(value, 500)];
            let batch = Batch::new(&record).mark("orders", value);
            log.submit_batch(batch.expect_mark("orders", value.checked_sub(1))).unwrap();
            assert_fails!(log.submit_batch(batch), Error::Conflict { stored, .. } if *stored == Some(value));
            // A mark shows only once its batch is durable.
            assert!(log.mark("orders").unwrap() <= log.next_position().unwrap().checked_sub(1));
        }
        log.sync().unwrap();
        assert_holds(&log, 0..500);
    });
}

#[test]
fn threads_that_replay_one_source_apply_each_step_once() {
    each_backend(|site| {
        let log = site.rolling_writer();
        let replay = || {
            for step in 0..200 {
                let outcome = log.append_batch(Batch::new(&[payload(step, 2000)]).mark("orders", step));
                assert!(matches!(outcome, Ok(_) | Err(Error::Conflict { .. })), "{outcome:?}");
            }
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(replay))));
        assert_holds(&log, 0..200);
    });
}

#[test]
fn an_empty_batch_can_move_a_mark() {
    each_backend(|site| {
        for value in 1..=3 {
            let batch = Batch::<&[u8]>::new(&[]).mark("orders", value);
            assert_eq!(site.writer().append_batch(batch).unwrap(), 0..0);
            assert_eq!(site.open(Mode::Read).mark("orders").unwrap(), Some(value));
        }
        let log = site.writer();
        fill(&log, 1, 1, 16);
        assert_holds(&log, 0..1);
    });
}

#[test]
fn marks_without_records_can_fill_whole_segments() {
    each_backend(|site| {
        let source = "s".repeat(200);
        let log = site.rolling_writer();
        fill(&log, 1, 1, 16);
        for value in 1..=1500 {
            log.submit_batch(Batch::<&[u8]>::new(&[]).mark(&source, value)).unwrap();
        }
        fill(&log, 1, 1, 16);
        drop(log);
        let log = site.writer();
        assert_eq!(log.mark(&source).unwrap(), Some(1500));
        assert_holds(&log, 0..2);
    });
}

#[test]
fn a_mark_outlives_rolls_reopening_and_a_trim_to_empty() {
    each_backend(|site| {
        let log = site.rolling_writer();
        append_marked(&log, "orders", 812).unwrap();
        fill(&log, 50, 10, 1000);
        append_marked(&log, "refunds", 7).unwrap();
        log.trim(Trim::new().max_records(0).exact(true)).unwrap();
        assert_eq!(log.mark("orders").unwrap(), Some(812));
        drop(log);

        for mode in [Mode::Read, Mode::Maintain, Mode::Append] {
            let marks = site.open(mode).status().unwrap().marks;
            assert_eq!(marks, [("orders".to_owned(), 812), ("refunds".to_owned(), 7)], "in mode {mode}");
        }
        assert_fails!(append_marked(&site.writer(), "orders", 812), Error::Conflict { .. });
    });
}

#[test]
fn another_handle_sees_each_mark_as_it_is_committed() {
    each_backend(|site| {
        let log = site.rolling_writer();
        let other = site.open(Mode::Read);
        for value in 0..40 {
            append_marked(&log, "orders", value).unwrap();
            assert_eq!(other.mark("orders").unwrap(), Some(value));
            fill(&log, 1, 1, 10_000);
            assert_eq!(other.mark("orders").unwrap(), Some(value));
        }
    });
}

#[test]
fn thousands_of_sources_keep_their_marks() {
    each_backend(|site| {
        let marks: Vec<_> = (0..3000).map(|value| (format!("größe/{value:04} \"\n"), value)).collect();
        let log = site.rolling_writer();
        for (source, value) in &marks {
            log.submit_batch(Batch::new(&[payload(*value, 100)]).mark(source, *value)).unwrap();
        }
        log.sync().unwrap();
        assert!(site.open(Mode::Read).status().unwrap().marks == marks);
        drop(log);
        let log = site.writer();
        assert!(log.status().unwrap().marks == marks);
        assert_holds(&log, 0..3000);
    });
}

#[test]
fn a_conflict_is_reported_only_once_what_it_lost_to_is_durable() {
    each_backend(|site| {
        let log = site.writer();
        for round in 0..50 {
            let batch = Batch::new(&[b"once"]);
            let batch =
                if round % 2 == 0 { batch.mark("orders", round + 1) } else { batch.expect_position(round) };
            log.submit_batch(batch).unwrap();
            assert_fails!(log.submit_batch(batch), Error::Conflict { .. });
            assert_eq!(log.next_position().unwrap(), round + 1);
        }
    });
}
