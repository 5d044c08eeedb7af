//! Opening a log whose writer was killed.

use std::thread;
use std::time::Duration;

use firmlog::disk::{self, Access, Caching, Lock};
use firmlog::{Batch, Error, Mode, Trim};
use firmlog_tests::{PATIENCE, assert_fails, assert_holds, each_backend, fill, payload, role};
use nix::sys::signal::{Signal, raise};

#[test]
fn whoever_opens_first_finds_every_acknowledged_record() {
    let writer = role("writer", |site, _| {
        let log = site.writer();
        fill(&log, 10, 1, 700);
        raise(Signal::SIGKILL).unwrap();
    });
    each_backend(|site| {
        for (round, mode) in (1..).zip([Mode::Read, Mode::Maintain, Mode::Append]) {
            writer.start(site).wait();
            let log = site.open(mode);
            assert_holds(&log, 0..round * 10);
            let status = log.status().unwrap();
            assert_eq!((status.unproven_records, status.damage), (0, vec![]));
            assert_eq!(status.writer_pid, (mode == Mode::Append).then(std::process::id));
        }
    });
}

#[test]
fn writers_killed_before_their_first_append_leave_the_log_as_it_was() {
    let writer = role("writer", |site, _| {
        let _log = site.writer();
        raise(Signal::SIGKILL).unwrap();
    });
    each_backend(|site| {
        for next in [0, 5] {
            writer.start(site).wait();
            writer.start(site).wait();
            let log = site.writer();
            assert_holds(&log, 0..next);
            fill(&log, 1, 5, 100);
        }
    });
}

#[test]
fn a_trim_to_empty_and_its_marks_survive_a_kill() {
    let writer = role("writer", |site, _| {
        let log = site.rolling_writer();
        fill(&log, 100, 1, 2000);
        let next = log.next_position().unwrap();
        log.append_batch(Batch::<&[u8]>::new(&[]).mark("orders", next)).unwrap();
        log.trim(Trim::new().before(next).exact(true)).unwrap();
        raise(Signal::SIGKILL).unwrap();
    });
    each_backend(|site| {
        for next in [100, 200, 300] {
            writer.start(site).wait();
            let log = site.open(Mode::Read);
            assert_holds(&log, next..next);
            assert_eq!(log.mark("orders").unwrap(), Some(next));
        }
    });
}

#[test]
fn a_source_resumes_from_its_mark_without_gap_or_repeat() {
    let importer = role("importer", |site, parent| {
        let log = site.rolling_writer();
        let mut applied = log.mark("orders").unwrap();
        parent.say("importing");
        loop {
            let first = applied.unwrap_or(0);
            let records: Vec<_> = (first..first + 3).map(|order| payload(order, 500)).collect();
            let batch = Batch::new(&records).expect_mark("orders", applied).mark("orders", first + 3);
            let positions = log.submit_batch(batch).unwrap();
            if first % 30 == 0 {
                log.wait(positions.start, None).unwrap();
            }
            applied = Some(first + 3);
        }
    });
    each_backend(|site| {
        for round in 0..20 {
            let importer = importer.start(site);
            importer.expect("importing");
            thread::sleep(Duration::from_millis(round));
        }
        let log = site.writer();
        let applied = log.mark("orders").unwrap().expect("some batch was committed");
        assert_holds(&log, 0..applied);
        assert_fails!(
            log.append_batch(Batch::new(&["again"]).mark("orders", applied)),
            Error::Conflict { .. }
        );
    });
}

#[test]
fn a_handle_that_was_open_during_the_kill_keeps_up() {
    let writer = role("writer", |site, _| {
        let log = site.writer();
        fill(&log, 5, 1, 700);
        raise(Signal::SIGKILL).unwrap();
    });
    each_backend(|site| {
        drop(site.writer());
        let log = site.open(Mode::Maintain);
        for next in [5, 10, 15] {
            let mut reader = log.read(Some(next - 5)).unwrap();
            writer.start(site).wait();
            assert!(reader.wait(Some(PATIENCE)).unwrap());
            assert_holds(&log, (next - 5).saturating_sub(1)..next);
            assert_eq!(log.status().unwrap().writer_pid, None);
            log.trim(Trim::new().max_records(1).exact(true)).unwrap();
        }
    });
}

#[test]
fn a_reader_gets_the_durable_records_while_a_recovery_outlasts_its_timeout() {
    let writer = role("writer", |site, parent| {
        let log = site.writer();
        parent.say("open");
        parent.expect("append");
        fill(&log, 10, 1, 100);
        raise(Signal::SIGKILL).unwrap();
    });
    each_backend(|site| {
        let mut writer = writer.start(site);
        writer.expect("open");
        let log = site.open(Mode::Read);
        let mut reader = log.read(None).unwrap();
        writer.say("append");
        writer.wait();
        let recovery =
            disk::real(&site.path).unwrap().open("firmlog.lock", Access::Locks, Caching::Cached).unwrap();
        assert!(recovery.try_lock(Lock::Root).unwrap());
        for position in 0..10 {
            assert!(reader.wait(Some(Duration::ZERO)).unwrap(), "{position}");
            assert_eq!(reader.next_record().unwrap().unwrap().position, position);
        }
        assert!(!reader.wait(Some(Duration::ZERO)).unwrap());
    });
}
