//! Archivers and the server killed at random, while a trim takes all that it may.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use firmlog::{Mode, RestoreTo};
use firmlog_tests::{S3Server, assert_holds, each_backend, figure, fill, role};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::place::{Place, assert_history, eventually, everything, quietly};

const ARCHIVER_KILLS: usize = 40;

struct RaiseOnDrop<'a>(&'a AtomicBool);

impl Drop for RaiseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn archive_plus_log_is_always_every_acknowledged_record() {
    let archiver = role("archiver", |site, parent| {
        let log = Place::hear(parent).open(site, Mode::Maintain);
        log.start_archiver(Duration::from_millis(1)).unwrap();
        parent.linger();
    });
    let Some(mut server) = S3Server::or_skip() else { return };
    each_backend(|site| {
        let place = Place::on(&server, &format!("logs/{}", site.io));
        let (log, is_done, mut random) =
            (&place.writer(site), &AtomicBool::new(false), SmallRng::seed_from_u64(1));
        let start = || {
            let child = archiver.start(site);
            place.tell(&child);
            child
        };
        thread::scope(|scope| {
            let _done = RaiseOnDrop(is_done);
            scope.spawn(move || {
                while !is_done.load(Relaxed) {
                    fill(log, 2, 3, 1500);
                    thread::sleep(Duration::from_millis(2));
                }
            });
            scope.spawn(move || {
                while !is_done.load(Relaxed) {
                    log.trim(everything()).unwrap();
                    thread::sleep(Duration::from_millis(1));
                }
            });
            // Two run at any time, so they also race for every object.
            let mut archivers = [start(), start()];
            for kill in 0..ARCHIVER_KILLS {
                let earliest = log.earliest_position().unwrap();
                eventually(|| log.earliest_position().unwrap() > earliest);
                thread::sleep(Duration::from_micros(random.random_range(0..20_000)));
                archivers[kill % 2] = start();
                if kill % 10 == 5 {
                    server.start();
                    let (end, mut reader) = (log.next_position().unwrap(), log.read_archived(None).unwrap());
                    for position in 0..end {
                        assert_eq!(
                            firmlog_tests::tag_of(reader.next_record().unwrap().unwrap().data),
                            position
                        );
                    }
                }
            }
        });
        let end = log.next_position().unwrap();
        assert_history(log, 0..end);
        assert_eq!(log.archive().unwrap(), end);
        let report = log.verify_archive(quietly).unwrap();
        assert!(report.ok(), "{report:?}");
        assert_holds(&place.restored(site, RestoreTo::End), 0..end);
        figure(&format!(
            "{ARCHIVER_KILLS} kills of an archiver, 4 of the server: all {end} records in {} objects",
            report.objects
        ));
    });
}
