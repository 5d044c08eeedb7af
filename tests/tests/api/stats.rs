//! The counters and latencies of a handle.

use std::time::{Duration, Instant};
use std::{fs, thread};

use firmlog::{Batch, Error, Mode, Retention, Stats};
use firmlog_tests::{PATIENCE, assert_fails, each_backend, fill};

#[test]
fn commits_records_and_their_times_are_counted() {
    each_backend(|site| {
        let log = site.writer();
        assert_eq!(log.stats().unwrap(), Stats::default());
        let started = Instant::now();
        (0..10).for_each(|position| assert_eq!(log.append(b"12345").unwrap(), position));
        log.append_batch(Batch::new(&["a", "bc", ""])).unwrap();
        assert_fails!(log.append_batch(Batch::new(&["refused"]).expect_position(0)), Error::Conflict { .. });
        log.close().unwrap();

        let stats = log.stats().unwrap();
        assert_eq!((stats.commits, stats.records, stats.record_bytes, stats.rolls), (11, 13, 53, 1));
        assert_eq!((stats.commit_time.count(), stats.sync_time.count()), (11, stats.syncs));
        assert!(stats.syncs > stats.commits, "closing proves the last commit with a sync");
        let times = [0.5, 0.99].map(|share| stats.commit_time.quantile(share));
        assert!(Duration::ZERO < times[0] && times[0] <= times[1] && times[1] <= stats.commit_time.max());
        assert!((stats.commit_time.max()..started.elapsed()).contains(&stats.commit_time.sum()));
        assert_eq!(stats.background_failures, 0);
        assert_eq!(site.open(Mode::Read).stats().unwrap(), Stats::default());
        assert_eq!(site.writer().stats().unwrap().records, 0);
    });
}

#[test]
fn rolls_and_waits_for_room_are_counted() {
    each_backend(|site| {
        let log = site.rolling_writer();
        (0..5).for_each(|_| fill(&log, 1, 1, 60_000));
        let before = log.stats().unwrap();
        assert_eq!((before.rolls, before.roll_time.count()), (5, 5));
        // No segment that was prepared ahead is large enough for this.
        log.append(&vec![0; 1 << 20]).unwrap();
        let after = log.stats().unwrap();
        assert_eq!(after.waits_for_room, before.waits_for_room + 1);
        assert_eq!(after.wait_time.count(), before.wait_time.count() + 1);
        assert!(after.wait_time.sum() > before.wait_time.sum());
    });
}

#[test]
fn a_retention_pass_that_fails_in_the_background_is_counted() {
    each_backend(|site| {
        let log = site.writer();
        fill(&log, 10, 1, 100);
        log.consumer("damaged", Default::default()).unwrap();
        fs::write(site.path.join("consumers/damaged.consumer"), [0xff; 8192]).unwrap();
        let mut policy = Retention::new(Some(Duration::from_millis(10)));
        policy.max_records = Some(1);
        log.set_retention(policy).unwrap();
        let started = Instant::now();
        while log.stats().unwrap().background_failures == 0 {
            assert!(started.elapsed() < PATIENCE / 6, "{:?}", log.status().unwrap().retention);
            thread::sleep(Duration::from_millis(5));
        }
    });
}
