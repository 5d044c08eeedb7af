//! Waiting at the end of the log, through the writer's handle and through another.

use std::thread;
use std::time::{Duration, Instant};

use firmlog::{Mode, Reader, Trim};
use firmlog_tests::{PATIENCE, each_backend, fill, readable, tag_of};

fn follow(mut reader: Reader, count: u64) {
    for position in 0..count {
        assert!(reader.wait(Some(PATIENCE)).unwrap(), "record {position} never came");
        assert_eq!(tag_of(reader.next_record().unwrap().unwrap().data), position);
    }
}

#[test]
fn followers_see_every_record_once_across_rolls() {
    each_backend(|site| {
        let log = site.rolling_writer();
        let other = site.open(Mode::Read);
        thread::scope(|scope| {
            for handle in [&log, &log, &other, &other] {
                scope.spawn(|| follow(handle.read(None).unwrap(), 3000));
            }
            (0..500).for_each(|_| fill(&log, 2, 3, 200));
        });
    });
}

#[test]
fn a_wait_without_an_append_lasts_its_whole_timeout() {
    each_backend(|site| {
        let log = site.writer();
        fill(&log, 1, 1, 16);
        for handle in [&log, &site.open(Mode::Read)] {
            let mut reader = handle.read(Some(1)).unwrap();
            assert!(!reader.wait(Some(Duration::ZERO)).unwrap());
            let (start, timeout) = (Instant::now(), Duration::from_millis(30));
            assert!(!reader.wait(Some(timeout)).unwrap());
            assert!(start.elapsed() >= timeout);
            assert!(handle.read(Some(0)).unwrap().wait(Some(Duration::MAX)).unwrap());
        }
    });
}

#[test]
fn a_follower_outlasts_writers_that_come_and_go() {
    each_backend(|site| {
        drop(site.rolling_writer());
        let other = site.open(Mode::Read);
        thread::scope(|scope| {
            scope.spawn(|| follow(other.read(None).unwrap(), 200));
            (0..20).for_each(|_| fill(&site.writer(), 5, 2, 2000));
        });
    });
}

#[test]
fn an_event_loop_follows_by_the_readers_descriptor() {
    each_backend(|site| {
        let log = site.rolling_writer();
        let other = site.open(Mode::Read);
        let event_loop = |mut reader: Reader| {
            while reader.position() < 1000 {
                assert!(readable(reader.fd().unwrap(), PATIENCE), "asleep at {}", reader.position());
                while let Some(record) = reader.next_record().unwrap() {
                    assert_eq!(tag_of(record.data), record.position);
                }
            }
        };
        thread::scope(|scope| {
            for handle in [&log, &other] {
                scope.spawn(|| event_loop(handle.read(None).unwrap()));
            }
            (0..1000).for_each(|_| fill(&log, 1, 1, 300));
        });
    });
}

#[test]
fn a_readers_descriptor_shows_a_backlog_and_goes_quiet_once_it_is_read() {
    each_backend(|site| {
        fill(&site.writer(), 1, 3, 16);
        for mode in [Mode::Append, Mode::Read] {
            let log = site.open(mode);
            let mut reader = log.read(None).unwrap();
            assert!(readable(reader.fd().unwrap(), PATIENCE));
            // A false alarm is allowed, but not one after another.
            let goes_quiet = (0..10).any(|_| {
                while reader.next_record().unwrap().is_some() {}
                !readable(reader.fd().unwrap(), Duration::from_millis(20))
            });
            assert!(goes_quiet);
            assert_eq!(reader.position(), 3);
        }
    });
}

#[test]
fn handles_outlive_the_removal_of_the_board() {
    each_backend(|site| {
        fill(&site.rolling_writer(), 300, 10, 100);
        let operator = site.open(Mode::Maintain);
        let mut reader = operator.read(Some(3000)).unwrap();
        std::fs::remove_file(site.path.join("firmlog.live")).unwrap();

        let trim = |before| operator.trim(Trim::new().before(before).exact(true)).unwrap().earliest_position;
        assert_eq!((trim(1000), trim(10)), (1000, 1000));
        thread::scope(|scope| {
            scope.spawn(|| assert!(reader.wait(Some(PATIENCE)).unwrap()));
            fill(&site.writer(), 1, 1, 16);
        });
    });
}

#[test]
fn an_interruptible_wait_ends_when_the_host_says_so_and_the_reader_goes_on() {
    each_backend(|site| {
        let log = site.writer();
        let mut reader = log.read(None).unwrap();
        firmlog_tests::assert_fails!(
            firmlog::interruptible(|| true, || reader.wait(None)),
            firmlog::Error::Interrupted
        );
        firmlog::interruptible(|| false, || fill(&log, 3, 1, 16));
        follow(reader, 3);
    });
}
