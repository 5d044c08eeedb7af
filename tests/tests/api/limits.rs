//! Sizes and counts at their limits, and one past.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use firmlog::{Batch, Error, Mode, limits};
use firmlog_tests::{assert_fails, assert_holds, block_on, each_backend, fill, payload};

#[test]
fn the_largest_record_is_accepted_and_one_more_byte_is_not() {
    each_backend(|site| {
        let log = site.writer();
        let too_large = vec![0; limits::RECORD_BYTES + 1];
        assert_fails!(log.append(&too_large), Error::TooLarge { size, limit, .. } if *size == limit + 1);
        assert_fails!(log.submit(&too_large), Error::TooLarge { .. });
        assert_fails!(log.append_batch(Batch::new(&[&b"small"[..], &too_large])), Error::TooLarge { .. });
        fill(&log, 1, 1, 100);
        assert_eq!(log.append(&payload(1, limits::RECORD_BYTES)).unwrap(), 1);
        fill(&log, 1, 1, 100);
        drop(log);
        assert_holds(&site.open(Mode::Read), 0..3);
    });
}

#[test]
fn the_largest_batch_is_accepted_and_one_more_byte_is_not() {
    let record = payload(7, limits::BATCH_BYTES / 64);
    each_backend(|site| {
        let log = site.writer();
        let mut records = vec![&record[..]; 64];
        records.push(b"x");
        let refused = log.append_batch(Batch::new(&records));
        assert_fails!(refused, Error::TooLarge { size, limit, .. } if *size == limit + 1);
        assert_eq!(log.append_batch(Batch::new(&records[..64])).unwrap(), 0..64);
        drop(log);
        let log = site.writer();
        let mut reader = log.read(None).unwrap();
        (0..64).for_each(|_| assert!(reader.next_record().unwrap().unwrap().data == record));
    });
}

#[test]
fn the_longest_batch_is_accepted_and_one_more_record_is_not() {
    static RECORDS: [[u8; 0]; limits::BATCH_RECORDS + 1] = [[]; limits::BATCH_RECORDS + 1];
    each_backend(|site| {
        let log = site.writer();
        assert_fails!(log.append_batch(Batch::new(&RECORDS)), Error::TooLarge { .. });
        let positions = log.append_batch(Batch::new(&RECORDS[1..])).unwrap();
        assert_eq!(positions, 0..limits::BATCH_RECORDS as u64);
        let mut reader = log.read(Some(positions.end - 1)).unwrap();
        assert_eq!(reader.next_record().unwrap().unwrap().data, b"");
        assert!(reader.next_record().unwrap().is_none());
    });
}

#[test]
fn records_and_batches_may_be_larger_than_a_segment() {
    each_backend(|site| {
        let log = site.rolling_writer();
        fill(&log, 2, 1, 1 << 20);
        fill(&log, 3, 1, 50);
        fill(&log, 2, 500, 1000);
        fill(&log, 1, 1, 50);
        assert_holds(&log, 0..1006);
        drop(log);
        assert_holds(&site.writer(), 0..1006);
    });
}

#[test]
fn a_source_with_too_long_a_name_is_refused() {
    each_backend(|site| {
        let log = site.writer();
        let name = "n".repeat(limits::MARK_NAME_BYTES + 1);
        assert_fails!(log.append_batch(Batch::new(&["x"]).mark(&name, 1)), Error::TooLarge { .. });
        assert_eq!(log.append_batch(Batch::new(&["x"]).mark(&name[1..], 1)).unwrap(), 0..1);
        drop(log);
        assert_eq!(site.writer().mark(&name[1..]).unwrap(), Some(1));
    });
}

#[test]
fn a_log_full_of_marks_refuses_new_sources_and_serves_the_old_ones() {
    each_backend(|site| {
        let name = |source: u64| format!("{source:0width$}", width = limits::MARK_NAME_BYTES);
        let room = (limits::MARKS_BYTES / (limits::MARK_NAME_BYTES + 17)) as u64;
        let log = site.options().segment_bytes(4 << 20).open(&site.path).unwrap();
        for source in 0..room {
            log.submit_batch(Batch::new(&[payload(source, 16)]).mark(&name(source), 1)).unwrap();
        }
        let record = [payload(room, 16)];
        assert_fails!(log.append_batch(Batch::new(&record).mark(&name(room), 1)), Error::TooLarge { .. });
        log.append_batch(Batch::new(&record).mark(&name(0), 2)).unwrap();
        fill(&log, 4, 1, 2 << 20);
        drop(log);
        let log = site.writer();
        assert_eq!(log.status().unwrap().marks.len() as u64, room);
        assert_eq!(log.mark(&name(0)).unwrap(), Some(2));
        assert_holds(&log, 0..room + 5);
    });
}

#[test]
fn a_segment_size_out_of_range_is_refused_before_anything_is_made() {
    each_backend(|site| {
        for bytes in [0, limits::MIN_SEGMENT_BYTES - 1, limits::MAX_SEGMENT_BYTES + 1, u64::MAX] {
            assert_fails!(site.options().segment_bytes(bytes).open(&site.path), Error::InvalidArgument(_));
        }
        assert!(!site.path.exists());
    });
}

#[test]
fn segments_may_have_the_largest_size_or_an_odd_one() {
    each_backend(|site| {
        for bytes in [limits::MAX_SEGMENT_BYTES, limits::MIN_SEGMENT_BYTES + 1, 100_003] {
            let site = site.beside(&format!("log-{bytes}"));
            fill(&site.options().segment_bytes(bytes).open(&site.path).unwrap(), 3000, 1, 73);
            assert_holds(&site.writer(), 0..3000);
        }
    });
}

#[test]
fn a_batch_larger_than_a_segment_rolls_once_however_busy_the_log_is() {
    each_backend(|site| {
        let (log, done) = (site.rolling_writer(), AtomicBool::new(false));
        let large = payload(0, 200_000);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    while !done.load(Relaxed) {
                        log.append(b"small").unwrap();
                    }
                });
            }
            for _ in 0..10 {
                log.append(&large).unwrap();
                block_on(log.append_async(&large)).unwrap();
            }
            done.store(true, Relaxed);
        });
        // One segment for each large record, one after it, and those that the small ones filled.
        let allowed = 2 * 20 + 1 + log.next_position().unwrap() as usize / 1500;
        assert!(site.segment_starts().len() <= allowed, "{} segments", site.segment_starts().len());
    });
}
