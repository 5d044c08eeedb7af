//! The archiver, and those who wait for it.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use firmlog::{Check, Error, Mode, RestoreTo};
use firmlog_tests::{
    PATIENCE, S3Server, assert_fails, assert_holds, block_on, each_backend, fill, let_others_block, payload,
    readable, role,
};

use crate::place::{Place, eventually, everywhere, on_directory};

const NEVER: Duration = Duration::from_secs(86_400);

#[test]
fn a_waiter_gets_a_fold_at_once_with_or_without_an_archiver() {
    everywhere(|site, place| {
        let log = place.writer(site);
        log.wait_archived(log.append(&payload(0, 50)).unwrap(), Some(PATIENCE)).unwrap();
        log.wait_archived(log.submit(&payload(1, 50)).unwrap(), Some(PATIENCE)).unwrap();
        log.start_archiver(NEVER).unwrap();
        for position in 2..20 {
            log.submit(&payload(position, 50)).unwrap();
            block_on(log.wait_archived_async(position)).unwrap();
            assert_eq!(log.archived_position().unwrap(), position + 1);
        }
        assert_fails!(log.wait_archived(20, None), Error::InvalidArgument(_));
        assert_holds(&place.restored(site, RestoreTo::End), 0..20);
    });
}

#[test]
fn concurrent_waiters_share_one_upload() {
    everywhere(|site, place| {
        let (log, appended) = (&place.writer(site), &Barrier::new(32));
        thread::scope(|scope| {
            for _ in 0..32 {
                scope.spawn(move || {
                    let position = log.append(b"paid").unwrap();
                    appended.wait();
                    log.wait_archived(position, Some(PATIENCE)).unwrap();
                });
            }
        });
        assert_eq!((log.archived_position().unwrap(), place.count_objects()), (32, 2));
    });
}

#[test]
fn the_archiver_folds_the_active_segment_on_its_interval() {
    on_directory(|site, place| {
        let log = place.writer(site);
        log.start_archiver(Duration::from_millis(5)).unwrap();
        for end in 1..4 {
            log.append(b"unattended").unwrap();
            eventually(|| log.archived_position().unwrap() == end);
        }
        let archive = site.open(Mode::Read).status().unwrap().archive.unwrap();
        assert_eq!(
            (archive.interval, archive.archiver_pid),
            (Some(Duration::from_millis(5)), Some(std::process::id()))
        );
        log.close().unwrap();
        assert_eq!(site.open(Mode::Read).status().unwrap().archive.unwrap().archiver_pid, None);
    });
}

#[test]
fn a_writer_that_cannot_reach_the_archive_is_served_by_an_archiver_in_another_process() {
    let archiver = role("archiver", |site, parent| {
        let log = Place::hear(parent).open(site, Mode::Maintain);
        log.start_archiver(NEVER).unwrap();
        parent.linger();
    });
    on_directory(|site, place| {
        drop(place.writer(site));
        let (log, child) = (site.writer(), archiver.start(site));
        place.tell(&child);
        eventually(|| log.status().unwrap().archive.unwrap().archiver_pid == Some(child.pid()));
        for _ in 0..20 {
            log.wait_archived(log.submit(b"paid").unwrap(), Some(PATIENCE)).unwrap();
        }
        child.finish();
    });
}

#[test]
fn an_event_loop_hears_of_the_fold_through_a_descriptor() {
    on_directory(|site, place| {
        let log = place.writer(site);
        let fd = log.archive_fd().unwrap();
        for _ in 0..50 {
            let position = log.submit(b"paid").unwrap();
            while let Err(error) = log.wait_archived(position, Some(Duration::ZERO)) {
                assert!(matches!(error, Error::Timeout) && readable(fd, PATIENCE), "{error}");
                nix::unistd::read(fd, &mut [0; 8]).unwrap();
            }
        }
    });
}

#[test]
fn an_outage_delays_only_the_waiters_and_shows_in_the_status() {
    let Some(mut server) = S3Server::or_skip() else { return };
    each_backend(|site| {
        let place = Place::on(&server, &format!("logs/{}", site.io));
        let log = place.writer(site);
        log.start_archiver(Duration::from_millis(10)).unwrap();
        server.kill();
        fill(&log, 100, 5, 1000);
        assert_fails!(log.wait_archived(499, Some(Duration::from_millis(30))), Error::Timeout);
        eventually(|| log.status().unwrap().archive.unwrap().last_error.is_some());
        let problems = log.status().unwrap().problems(Check::new());
        assert!(problems[0].starts_with("the last fold failed"), "{problems:?}");
        assert!(problems[0].contains("the server cannot be reached"), "{problems:?}");
        assert_eq!(log.status().unwrap().problems(Check::new().max_archive_lag(Some(NEVER))), [""; 0]);

        // Neither a close nor a start waits for the archive.
        thread::scope(|scope| {
            let waiter = scope.spawn(|| log.wait_archived(499, None));
            let_others_block();
            log.close().unwrap();
            assert_fails!(waiter.join().unwrap(), Error::Closed);
        });
        let log = place.writer(site);
        thread::scope(|scope| {
            let waiter = scope.spawn(|| log.wait_archived(499, Some(PATIENCE)));
            server.start();
            waiter.join().unwrap().unwrap();
        });
        assert_eq!(log.status().unwrap().problems(Check::new()), [""; 0]);
        assert_holds(&place.restored(site, RestoreTo::End), 0..500);
    });
}
