//! Reading what is already in the log.

use std::thread;

use firmlog::{Batch, Error, Log, Mode};
use firmlog_tests::{assert_fails, each_backend, fill, payload, tag_of};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// Appends about 40 MiB in batches of every shape, and returns each record's length.
fn fill_unevenly(log: &Log, random: &mut SmallRng) -> Vec<usize> {
    let mut lengths = Vec::new();
    let mut bytes = 0;
    while bytes < 40 << 20 {
        let (records, longest) = match random.random_range(0..200) {
            0 => (1, 1 << 20),
            1 => (3000, 100),
            2..20 => (random.random_range(2..40), 5000),
            _ => (1, 400),
        };
        let first = lengths.len();
        lengths.extend((0..records).map(|_| random.random_range(0..=longest)));
        let batch: Vec<_> = (first..lengths.len()).map(|at| payload(at as u64, lengths[at])).collect();
        bytes += lengths[first..].iter().sum::<usize>();
        log.submit_batch(Batch::new(&batch)).unwrap();
    }
    log.sync().unwrap();
    lengths
}

fn assert_reads(log: &Log, lengths: &[usize], from: usize, count: usize) {
    let mut reader = log.read(Some(from as u64)).unwrap();
    for (position, &len) in (0..).zip(lengths).skip(from).take(count) {
        assert_eq!(reader.position(), position);
        let record = reader.next_record().unwrap().unwrap();
        assert_eq!(record.position, position);
        assert!(record.data == payload(position, len), "record {position}, read from {from}");
    }
}

#[test]
fn reading_starts_at_any_position_of_big_segments() {
    each_backend(|site| {
        let mut random = SmallRng::seed_from_u64(1);
        let log = site.options().segment_bytes(24 << 20).open(&site.path).unwrap();
        let lengths = fill_unevenly(&log, &mut random);
        let roll = site.segment_starts()[1] as usize;
        let mut check = |log: &Log| {
            let anywhere = (0..150).map(|_| random.random_range(0..lengths.len()));
            for from in anywhere.chain([0, roll - 1, roll, roll + 1, lengths.len() - 1]) {
                assert_reads(log, &lengths, from, 3);
            }
            assert_reads(log, &lengths, 0, lengths.len());
        };
        check(&log);
        check(&site.open(Mode::Read));
        drop(log);
        check(&site.open(Mode::Read));
    });
}

#[test]
fn reading_starts_at_every_position_of_small_segments() {
    each_backend(|site| {
        let log = site.rolling_writer();
        fill(&log, 100, 7, 450);
        (0..700).for_each(|from| assert_reads(&log, &[450; 700], from, 2));
    });
}

#[test]
fn the_next_position_can_be_read_from_but_nothing_above_it() {
    each_backend(|site| {
        let log = site.writer();
        for next in [0, 5] {
            assert!(log.read(Some(next)).unwrap().next_record().unwrap().is_none());
            assert_fails!(log.read(Some(next + 1)), Error::InvalidArgument(_));
            assert_fails!(log.read(Some(u64::MAX)), Error::InvalidArgument(_));
            fill(&log, 1, 5, 16);
        }
    });
}

#[test]
fn a_reader_stops_before_its_end_even_inside_a_batch() {
    each_backend(|site| {
        let log = site.writer();
        fill(&log, 1, 10, 16);
        let mut reader = log.read(Some(3)).unwrap().until(5);
        assert_eq!(reader.next_record().unwrap().unwrap().position, 3);
        assert_eq!(reader.next_record().unwrap().unwrap().position, 4);
        assert!(reader.next_record().unwrap().is_none());
        assert!(!reader.wait(None).unwrap());
        assert_eq!(reader.position(), 5);
    });
}

#[test]
fn a_reader_at_the_end_picks_up_later_appends() {
    each_backend(|site| {
        let log = site.rolling_writer();
        let other = site.open(Mode::Read);
        let mut readers = [log.read(None).unwrap(), other.read(None).unwrap()];
        for position in 0..400 {
            log.append(&payload(position, 8 + position as usize * 3)).unwrap();
            for reader in &mut readers {
                assert_eq!(tag_of(reader.next_record().unwrap().unwrap().data), position);
                assert!(reader.next_record().unwrap().is_none());
            }
        }
    });
}

#[test]
fn the_last_record_is_readable_while_commits_reuse_its_place() {
    each_backend(|site| {
        let log = site.writer();
        let other = site.open(Mode::Read);
        log.append(&payload(0, 24)).unwrap();
        let chase = |log: &Log| {
            let mut last = 0;
            while last < 2999 {
                last = log.next_position().unwrap() - 1;
                let mut reader = log.read(Some(last)).unwrap();
                assert_eq!(tag_of(reader.next_record().unwrap().unwrap().data), last);
            }
        };
        thread::scope(|scope| {
            scope.spawn(|| chase(&log));
            scope.spawn(|| chase(&other));
            (1..3000).for_each(|position| assert_eq!(log.append(&payload(position, 24)).unwrap(), position));
        });
    });
}
