//! Blocking appends of records and batches.

use std::thread;

use firmlog::{Batch, Error, Mode};
use firmlog_tests::{assert_fails, assert_holds, each_backend, fill, payload, read_all, tag_of};

#[test]
fn positions_are_dense_from_zero_and_go_on_after_reopening() {
    each_backend(|site| {
        for first in [0, 3, 6] {
            let log = site.writer();
            assert_eq!(log.append(&payload(first, 20)).unwrap(), first);
            let batch = [payload(first + 1, 9), payload(first + 2, 5000)];
            assert_eq!(log.append_batch(Batch::new(&batch)).unwrap(), first + 1..first + 3);
            assert_holds(&log, 0..first + 3);
        }
    });
}

#[test]
fn an_acknowledged_record_is_visible_to_another_handle_at_once() {
    each_backend(|site| {
        let log = site.rolling_writer();
        let other = site.open(Mode::Read);
        for position in 0..200 {
            log.append(&payload(position, 1000)).unwrap();
            assert_eq!(other.next_position().unwrap(), position + 1);
            let mut reader = other.read(Some(position)).unwrap();
            assert_eq!(tag_of(reader.next_record().unwrap().unwrap().data), position);
        }
    });
}

#[test]
fn empty_records_take_positions() {
    each_backend(|site| {
        let log = site.writer();
        assert_eq!(log.append(b"").unwrap(), 0);
        assert_eq!(log.append_batch(Batch::new(&["", "x", "", ""])).unwrap(), 1..5);
        drop(log);
        let data: Vec<_> = read_all(&site.writer()).into_iter().map(|record| record.data).collect();
        assert_eq!(data, ["", "", "x", "", ""].map(str::as_bytes));
    });
}

#[test]
fn an_empty_batch_takes_no_position() {
    each_backend(|site| {
        let log = site.writer();
        assert_eq!(log.append_batch(Batch::<&[u8]>::new(&[])).unwrap(), 0..0);
        fill(&log, 1, 2, 16);
        assert_eq!(log.append_batch(Batch::<&[u8]>::new(&[])).unwrap(), 2..2);
        drop(log);
        assert_holds(&site.writer(), 0..2);
    });
}

#[test]
fn commits_that_end_around_a_block_edge_survive_reopening() {
    each_backend(|site| {
        for len in (4060..4076).chain([4096, 8163, 8164, 8165]) {
            let site = site.beside(&format!("log-{len}"));
            for position in 0..2 {
                site.writer().append(&payload(position, len)).unwrap();
                assert_holds(&site.open(Mode::Read), 0..position + 1);
            }
        }
    });
}

#[test]
fn records_of_zeros_and_copies_of_a_segment_are_only_data() {
    each_backend(|site| {
        fill(&site.rolling_writer(), 10, 3, 100);
        let mut records: Vec<_> = site.contents().into_values().collect();
        records.extend([vec![0; 20_000], vec![0xff; 20_000]]);
        let log = site.writer();
        for record in &records {
            log.append(record).unwrap();
        }
        drop(log);
        let stored = read_all(&site.writer());
        assert!(stored[30..].iter().map(|record| &record.data).eq(&records));
    });
}

#[test]
fn batches_from_many_threads_never_interleave() {
    each_backend(|site| {
        let log = site.rolling_writer();
        let append_batches = |thread: u64| {
            let append = |batch: u64| {
                let first_tag = thread * 1000 + batch * 5;
                let data: Vec<_> = (first_tag..first_tag + 5).map(|tag| payload(tag, 300)).collect();
                log.append_batch(Batch::new(&data)).unwrap().zip(first_tag..)
            };
            (0..100).flat_map(append).collect::<Vec<_>>()
        };
        let mut acknowledged: Vec<_> = thread::scope(|scope| {
            let threads: Vec<_> = (0..8).map(|thread| scope.spawn(move || append_batches(thread))).collect();
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        });
        acknowledged.sort();
        let stored = read_all(&log);
        assert!(stored.iter().map(|record| (record.position, tag_of(&record.data))).eq(acknowledged));
        assert!(stored.is_sorted_by_key(|record| record.arrival_ns));
    });
}

#[test]
fn the_threads_that_opened_and_appended_may_exit() {
    each_backend(|site| {
        let log = thread::scope(|scope| scope.spawn(|| site.rolling_writer()).join().unwrap());
        for position in 0..100 {
            let call = if position % 2 == 0 { firmlog::Log::submit } else { firmlog::Log::append };
            thread::scope(|scope| scope.spawn(|| call(&log, &payload(position, 5000))).join().unwrap())
                .unwrap();
        }
        assert_holds(&log, 0..100);
    });
}

#[test]
fn a_wrong_expected_position_writes_nothing_and_tells_the_right_one() {
    each_backend(|site| {
        let log = site.writer();
        log.append_batch(Batch::new(&[payload(0, 16)]).expect_position(0)).unwrap();
        log.submit(&payload(1, 16)).unwrap();
        let record = [payload(2, 16)];
        for wrong in [0, 1, 3, u64::MAX] {
            let batch = Batch::new(&record).expect_position(wrong);
            assert_fails!(log.append_batch(batch), Error::Conflict { stored: Some(2), .. });
        }
        log.append_batch(Batch::new(&record).expect_position(2)).unwrap();
        assert_holds(&log, 0..3);
    });
}

#[test]
fn of_threads_that_expect_the_same_position_one_wins() {
    each_backend(|site| {
        let log = site.rolling_writer();
        let race = || {
            for position in 0..200 {
                match log.append_batch(Batch::new(&[payload(position, 2000)]).expect_position(position)) {
                    Ok(positions) => assert_eq!(positions, position..position + 1),
                    Err(error) => assert!(matches!(error, Error::Conflict { .. }), "{error}"),
                }
            }
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(race))));
        assert_holds(&log, 0..200);
    });
}
