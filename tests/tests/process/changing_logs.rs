//! A replay and `status` on a log whose segments come or go all the while.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use firmlog::{ConsumerOptions, Error, Io, Log, Retention, Trim};
use firmlog_tests::{Site, assert_fails, figure, payload, scratch, tag_of};

use crate::read_only_users::ROLLING_RECORD_BYTES;
use crate::watched_disk::Watch;

/// Appends records that each fill a segment.
fn roll(log: &Log, segments: u64) {
    for _ in 0..segments {
        log.append(&payload(log.next_position().unwrap(), ROLLING_RECORD_BYTES)).unwrap();
    }
}

#[test]
fn a_replay_beside_a_rolling_writer_does_not_list_the_folder_again() {
    const SEGMENTS: u64 = 60;
    let folder = scratch();
    let site = Site { path: folder.path().join("log"), io: Io::Auto };
    let writer = site.rolling_writer();
    roll(&writer, SEGMENTS);
    let watch = Arc::<Watch>::default();
    let log = watch.open_to_read(&site);
    let mut reader = log.read(None).unwrap();
    for position in 0..SEGMENTS {
        roll(&writer, 1);
        // The handle takes note of the roll, as it does in a program that shows its progress.
        assert_eq!(log.next_position().unwrap(), SEGMENTS + position + 1);
        assert_eq!(tag_of(reader.next_record().unwrap().unwrap().data), position);
    }
    let listings = watch.take_listings();
    assert!(listings <= 1, "{listings} listings for {SEGMENTS} segments");
}

/// Each listing is out of date by the time that `status` gets it, which is the worst that a trim can do.
#[test]
fn status_ends_while_segments_are_steadily_trimmed_and_obeys_an_interrupt() {
    const SEGMENTS: u64 = 300;
    static TRIMS: AtomicUsize = AtomicUsize::new(0);
    let folder = scratch();
    let site = Site { path: folder.path().join("log"), io: Io::Auto };
    let writer = site.rolling_writer();
    roll(&writer, SEGMENTS);
    let mut policy = Retention::new(None);
    policy.max_age = Some(Duration::from_secs(86_400));
    writer.set_retention(policy).unwrap();
    writer.consumer("behind", ConsumerOptions::new()).unwrap();
    let watch = Arc::<Watch>::default();
    let log = watch.open_to_read(&site);
    watch.after_each_listing(move || {
        let oldest = writer.earliest_position().unwrap();
        assert_eq!(writer.trim(Trim::new().before(oldest + 1)).unwrap().removed_records, 1);
        TRIMS.fetch_add(1, Relaxed);
    });

    let status = log.status().unwrap();
    let (listings, opened) = (watch.take_listings(), watch.take_opened_segments());
    figure(&format!(
        "beside steady trims, status lists {listings} times and opens {opened} of {SEGMENTS} segments"
    ));
    assert_eq!(status.damage, [""; 0]);
    assert_eq!(status.segments, status.next_position - status.earliest_position);
    assert!(status.record_bytes.is_some() && status.consumers[0].lag.is_some_and(|lag| lag.lost_records > 0));
    assert!(listings <= 10 && opened <= 50);

    // Real damage is still found, and does not make it start over and over either.
    fs::remove_file(site.path.join(format!("{:020}.flog", 200))).unwrap();
    let damage = log.status().unwrap().damage;
    assert!(matches!(&damage[..], [line] if line.contains("200..201")), "{damage:?}");
    assert!(watch.take_listings() <= 20);

    TRIMS.store(0, Relaxed);
    assert_fails!(firmlog::interruptible(|| TRIMS.load(Relaxed) > 0, || log.status()), Error::Interrupted);
    assert!(watch.take_listings() <= 2);
}
