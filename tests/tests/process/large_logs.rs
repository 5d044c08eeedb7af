//! `status` and retention passes on a log with hundreds of segments or consumers.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use firmlog::{Batch, Clock, ConsumerOptions, Io, KeptBecause, LimitedBy, Retention};
use firmlog_tests::{Site, figure, fill, scratch};

use crate::read_only_users::ROLLING_RECORD_BYTES;
use crate::watched_disk::Watch;

#[test]
fn status_and_a_pass_open_only_a_few_segments() {
    const SEGMENTS: u64 = 300;
    const FEW: usize = 30;
    let folder = scratch();
    let site = Site { path: folder.path().join("log"), io: Io::Auto };
    let log = site.rolling_writer();
    for _ in 0..SEGMENTS {
        log.append_batch(Batch::new(&[[0; ROLLING_RECORD_BYTES]]).timestamps(&[1])).unwrap();
    }
    log.close().unwrap();
    let watch = Arc::<Watch>::default();
    let log = watch.open(&site);
    log.consumer("billing", ConsumerOptions::new().start(1).hold(true)).unwrap();

    let mut by_bytes = Retention::new(None);
    by_bytes.max_bytes = Some(SEGMENTS / 3 * ROLLING_RECORD_BYTES as u64);
    // Every record is young by its arrival, and decades old by its timestamp.
    let mut by_timestamps = Retention::new(None);
    (by_timestamps.max_age, by_timestamps.clock) = (Some(Duration::from_secs(86_400)), Clock::Writer);
    for policy in [by_bytes, by_timestamps] {
        log.set_retention(policy).unwrap();
        watch.take_opened_segments();
        let report = log.apply_retention(false).unwrap();
        let by_pass = watch.take_opened_segments();
        let status = log.status().unwrap();
        let by_status = watch.take_opened_segments();
        figure(&format!("of {SEGMENTS} segments, a pass opens {by_pass} and status {by_status}"));
        assert_eq!(
            (report.earliest_position, report.limited_by),
            (1, Some(LimitedBy::Consumer("billing".into())))
        );
        assert_eq!(status.retention.unwrap().kept_because, Some(KeptBecause::Consumer("billing".into())));
        assert!(by_pass <= FEW && by_status <= FEW, "under {policy:?}");
    }
}

#[test]
fn status_gives_each_of_hundreds_of_bookmarks_its_own_lag() {
    const RECORDS: u64 = 300;
    const RECORD_BYTES: u64 = 1000;
    let folder = scratch();
    let site = Site { path: folder.path().join("log"), io: Io::Auto };
    let log = site.rolling_writer();
    fill(&log, RECORDS / 10, 10, RECORD_BYTES as usize);
    let mut policy = Retention::new(None);
    policy.max_age = Some(Duration::from_secs(86_400));
    log.set_retention(policy).unwrap();
    // The last ones share their positions with the first, and differ from them in their holds.
    let start_and_hold = |number: u64| (number * 7 % RECORDS, number >= RECORDS);
    for number in 0..RECORDS + 20 {
        let (start, hold) = start_and_hold(number);
        log.consumer(&format!("{number:03}"), ConsumerOptions::new().start(start).hold(hold)).unwrap();
    }
    let group = log.group("mailers", ConsumerOptions::new()).unwrap();
    group.claim("worker", 7, Duration::from_secs(3600), None).unwrap();
    group.ack(&[0, 3]).unwrap();
    log.consumer("rotten", ConsumerOptions::new()).unwrap();
    let files = fs::read_dir(site.path.join("consumers")).unwrap().map(|file| file.unwrap());
    let rotten = { files }.find(|file| file.file_name().to_string_lossy().contains("rotten")).unwrap();
    fs::write(rotten.path(), [0; 8192]).unwrap();

    let mut status = log.status().unwrap();
    assert!(matches!(&status.damage[..], [line] if line.contains("rotten")), "{:?}", status.damage);
    let group = status.consumers.pop().unwrap();
    assert_eq!((group.pending, group.lag.unwrap().bytes), (5, (RECORDS - 2) * RECORD_BYTES));
    assert_eq!(status.consumers.len() as u64, RECORDS + 20);
    for (number, consumer) in (0..).zip(status.consumers) {
        let ((start, hold), lag) = (start_and_hold(number), consumer.lag.unwrap());
        assert_eq!((consumer.name, consumer.position), (format!("{number:03}"), start));
        assert_eq!((lag.records, lag.bytes), (RECORDS - start, (RECORDS - start) * RECORD_BYTES));
        assert_eq!(lag.until_loss.is_none(), hold);
    }
}
