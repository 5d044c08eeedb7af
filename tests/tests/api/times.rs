//! Arrival times, writer timestamps, and finding a position by either.

use firmlog::{Batch, Clock, Error, Log, Mode, NO_TIMESTAMP, Trim};
use firmlog_tests::{Stored, assert_fails, each_backend, now_ns, payload, read_all};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

const YEAR_2200_NS: i64 = 7_258_118_400_000_000_000;

#[test]
fn a_record_arrives_during_its_append_whatever_its_timestamp_says() {
    each_backend(|site| {
        let log = site.writer();
        for timestamp_ns in [YEAR_2200_NS, 0, NO_TIMESTAMP] {
            let before_ns = now_ns();
            log.append_batch(Batch::new(&["x"]).timestamps(&[timestamp_ns])).unwrap();
            let during = before_ns..=now_ns();
            assert!(during.contains(&read_all(&log).pop().unwrap().arrival_ns));
        }
    });
}

#[test]
fn timestamps_come_back_as_they_were_given() {
    each_backend(|site| {
        let given = [YEAR_2200_NS, 0, NO_TIMESTAMP, -1, i64::MAX, i64::MIN + 1];
        let log = site.writer();
        log.append_batch(Batch::new(&["x"; 6]).timestamps(&given)).unwrap();
        log.append(b"none").unwrap();
        drop(log);
        let stored: Vec<_> = read_all(&site.writer()).iter().map(|record| record.timestamp_ns).collect();
        assert_eq!(
            stored,
            [Some(YEAR_2200_NS), Some(0), None, Some(-1), Some(i64::MAX), Some(i64::MIN + 1), None]
        );
    });
}

#[test]
fn a_batch_with_too_few_or_too_many_timestamps_is_refused() {
    each_backend(|site| {
        let log = site.writer();
        for timestamps in [&[1][..], &[1, 2, 3]] {
            let batch = Batch::new(&["a", "b"]).timestamps(timestamps);
            assert_fails!(log.append_batch(batch), Error::InvalidArgument(_));
        }
        assert_eq!(log.append(b"first").unwrap(), 0);
    });
}

#[test]
fn every_time_is_at_the_end_of_an_empty_log() {
    each_backend(|site| {
        let log = site.writer();
        for next in [0, 1] {
            for clock in [Clock::Arrival, Clock::Writer] {
                assert_eq!(log.position_at(i64::MIN, clock).unwrap(), next);
                assert_eq!(log.position_at(i64::MAX, clock).unwrap(), next);
            }
            log.append(b"soon gone").unwrap();
            log.trim(Trim::new().max_records(0).exact(true)).unwrap();
        }
    });
}

/// Appends about 12 MiB with timestamps that mostly rise, but jitter, leap, and are sometimes absent.
fn fill_with_unruly_timestamps(log: &Log, random: &mut SmallRng) {
    for batch in 0..6000 {
        let timestamps: Vec<_> = (0..random.random_range(1..8))
            .map(|_| match random.random_range(0..1000) {
                0 => batch * 100 + 50_000,
                1..10 => -batch,
                // An arrival time is later than all of these, and would hide those after it.
                10..200 if batch > 5500 => NO_TIMESTAMP,
                _ => batch * 100 + random.random_range(0..2000),
            })
            .collect();
        let records = vec![payload(0, random.random_range(0..1000)); timestamps.len()];
        log.submit_batch(Batch::new(&records).timestamps(&timestamps)).unwrap();
    }
    log.sync().unwrap();
}

fn assert_agrees_with_a_scan(log: &Log, random: &mut SmallRng) {
    let records = read_all(log);
    let next = log.next_position().unwrap();
    for clock in [Clock::Arrival, Clock::Writer] {
        let time = |record: &Stored| match clock {
            Clock::Writer => record.timestamp_ns.unwrap_or(record.arrival_ns),
            _ => record.arrival_ns,
        };
        let near_records = (0..80)
            .map(|_| time(&records[random.random_range(0..records.len())]) + random.random_range(-1..=1));
        for when_ns in near_records.chain([i64::MIN, 0, i64::MAX]) {
            let scanned = records.iter().find(|record| time(record) >= when_ns);
            let expected = scanned.map_or(next, |record| record.position);
            assert_eq!(log.position_at(when_ns, clock).unwrap(), expected, "at {when_ns} by {clock}");
        }
    }
}

#[test]
fn positions_found_by_time_agree_with_a_scan() {
    each_backend(|site| {
        let mut random = SmallRng::seed_from_u64(2);
        let log = site.options().segment_bytes(5 << 20).open(&site.path).unwrap();
        fill_with_unruly_timestamps(&log, &mut random);
        assert_agrees_with_a_scan(&log, &mut random);
        assert_agrees_with_a_scan(&site.open(Mode::Read), &mut random);
        drop(log);

        let log = site.writer();
        log.trim(Trim::new().before(12_345).exact(true)).unwrap();
        assert_agrees_with_a_scan(&log, &mut random);
    });
}

#[test]
fn a_trimmed_record_from_the_future_is_not_found() {
    each_backend(|site| {
        let log = site.writer();
        log.append_batch(Batch::new(&["x"; 4]).timestamps(&[YEAR_2200_NS, 10, 20, 30])).unwrap();
        assert_eq!(log.position_at(25, Clock::Writer).unwrap(), 0);
        log.trim(Trim::new().before(1).exact(true)).unwrap();
        assert_eq!(log.position_at(25, Clock::Writer).unwrap(), 3);
        assert_eq!(log.position_at(31, Clock::Writer).unwrap(), 4);
    });
}
