//! Reading one record by its position, and the cache behind that.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, thread};

use firmlog::{Batch, Error, Io, Log, Mode, Trim, limits};
use firmlog_tests::{Site, Stored, assert_fails, each_backend, fill, payload, read_all, tag_of};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

fn reader_with_cache(site: &Site, cache_bytes: u64) -> Log {
    site.options().mode(Mode::Read).cache_bytes(cache_bytes).open(&site.path).unwrap()
}

#[track_caller]
fn assert_gets(log: &Log, position: u64) {
    let record = log.get(position).unwrap();
    assert_eq!((record.position, tag_of(&record.data)), (position, position));
}

/// How many blocks of 4 KiB this thread reads to get the record. A look at the live state is less than one.
fn blocks_to_get(log: &Log, position: u64) -> u64 {
    let bytes_read = || {
        let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
        counts.lines().find_map(|line| line.strip_prefix("rchar: ")?.parse::<u64>().ok()).unwrap()
    };
    let before = bytes_read();
    assert_gets(log, position);
    (bytes_read() - before) / 4096
}

/// A few calls read the live state or the control file anew, because a quarter of a second has passed.
#[track_caller]
fn assert_cached(log: &Log, positions: impl Iterator<Item = u64>) {
    let reads: Vec<_> = positions.map(|position| blocks_to_get(log, position) > 0).collect();
    let count = reads.iter().filter(|&&has_read| has_read).count();
    assert!(count <= reads.len() / 20, "{count} of {} calls read from a file", reads.len());
}

fn open_segments(site: &Site) -> usize {
    let files = fs::read_dir("/proc/self/fd").unwrap().filter_map(|fd| fs::read_link(fd.ok()?.path()).ok());
    files.filter(|file| file.starts_with(&site.path) && file.to_string_lossy().contains(".flog")).count()
}

#[test]
fn get_gives_what_a_reader_gives_whatever_the_sizes_of_records_segments_and_the_cache() {
    each_backend(|site| {
        let mut random = SmallRng::seed_from_u64(3);
        // Strides of 1 MiB, of 32 KiB, and many small segments.
        for (segment_bytes, bytes) in [(2 << 30, 8 << 20), (64 << 20, 3 << 20), (64 << 10, 1 << 20)] {
            let site = site.beside(&segment_bytes.to_string());
            let log = site.options().segment_bytes(segment_bytes).open(&site.path).unwrap();
            let mut written = 0;
            while written < bytes {
                let shapes =
                    [(1, 200_000), (1, 300), (1, 0), (30, 5000), (120, 3000), (2000, 20), (500, 200)];
                let (records, longest) = shapes[random.random_range(0..shapes.len())];
                let batch: Vec<_> = (0..records)
                    .map(|_| payload(random.random(), random.random_range(0..=longest)))
                    .collect();
                let (timestamps, plain) = (Vec::from_iter(0..records), Batch::new(&batch));
                written += batch.iter().map(|record| record.len() + 1).sum::<usize>();
                let marked = plain.timestamps(&timestamps).mark("source", written as u64);
                log.submit_batch(if random.random() { plain } else { marked }).unwrap();
            }
            log.sync().unwrap();
            let records = read_all(&log);
            for log in [&log, &reader_with_cache(&site, 0), &reader_with_cache(&site, 200_000)] {
                let anywhere = (0..300).map(|_| random.random_range(0..records.len()));
                for position in anywhere.chain([0, records.len() - 1]) {
                    let record = log.get(position as u64).unwrap();
                    assert!(Stored::from(record.as_record()) == records[position], "record {position}");
                }
            }
        }
    });
}

#[test]
fn a_record_in_the_largest_segment_costs_a_small_part_of_its_stride() {
    each_backend(|site| {
        let log = site.options().segment_bytes(limits::MAX_SEGMENT_BYTES).open(&site.path).unwrap();
        fill(&log, 20, 1000, 200);
        let cold = reader_with_cache(site, 0);
        let blocks: Vec<_> =
            (0..20_000).step_by(199).map(|position| blocks_to_get(&cold, position)).collect();
        assert!(blocks.iter().all(|&blocks| blocks > 0) && blocks.iter().sum::<u64>() < 1000, "{blocks:?}");
    });
}

#[test]
fn positions_outside_the_log_are_refused_by_name() {
    each_backend(|site| {
        let log = site.writer();
        assert_fails!(log.get(0), Error::InvalidArgument(_));
        fill(&log, 1, 10, 100);
        let other = site.open(Mode::Read);
        for log in [&log, &other] {
            (0..10).for_each(|position| assert_gets(log, position));
            assert!(assert_fails!(log.get(10), Error::InvalidArgument(_)).contains("next position is 10"));
            assert_fails!(log.get(u64::MAX), Error::InvalidArgument(_));
        }
        // Both have every record in their caches, and hear of this trim only through the files.
        site.open(Mode::Maintain).trim(Trim::new().before(4).exact(true)).unwrap();
        for log in [&log, &other] {
            for _ in 0..2 {
                assert_fails!(log.get(3), Error::Trimmed { position: 3, earliest_position: 4 });
                assert_gets(log, 4);
            }
            log.close().unwrap();
            assert_fails!(log.get(4), Error::Closed);
        }
        let too_large = site.options().cache_bytes(limits::MAX_CACHE_BYTES + 1);
        assert!(assert_fails!(too_large.open(&site.path), Error::InvalidArgument(_)).contains("cache_bytes"));
    });
}

#[test]
fn a_trim_that_has_returned_is_seen_by_a_handle_that_has_only_just_looked() {
    // In memory, where syncs take no time.
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let site = Site { path: folder.path().join("log"), io: Io::Sync };
    fill(&site.writer(), 1, 100, 100);
    let (log, trimmer) = (site.open(Mode::Read), site.open(Mode::Maintain));
    thread::scope(|scope| {
        let trims = scope.spawn(|| {
            for position in 0..99 {
                assert_gets(&log, position);
                trimmer.trim(Trim::new().before(position + 1).exact(true)).unwrap();
                assert_fails!(log.get(position), Error::Trimmed { .. });
            }
        });
        // So the handle's last look may fall just before the trim shows.
        while !trims.is_finished() {
            assert_gets(&log, 99);
        }
    });
}

#[test]
fn a_trim_is_noticed_after_the_live_state_was_removed() {
    each_backend(|site| {
        fill(&site.writer(), 1, 10, 100);
        let log = site.open(Mode::Read);
        assert_gets(&log, 3);
        fs::remove_file(site.path.join("firmlog.live")).unwrap();
        site.open(Mode::Maintain).trim(Trim::new().before(4).exact(true)).unwrap();
        assert_fails!(log.get(3), Error::Trimmed { .. });
    });
}

#[test]
fn the_newest_records_and_those_just_read_come_from_memory() {
    each_backend(|site| {
        let log = site.options().segment_bytes(3 << 20).open(&site.path).unwrap();
        fill(&log, 12, 1000, 1000);
        let newest = || (12_000 - (4 << 20) / 1000..12_000).step_by(20);
        for log in [&log, &site.open(Mode::Read)] {
            assert!(blocks_to_get(log, 100) < 100, "an old record loads the newest");
            assert!(blocks_to_get(log, 11_999) > 1000);
            assert_cached(log, newest());
            assert_cached(log, [100; 40].into_iter());
        }
        let appended = (12_000..12_100).map(|position| log.append(&payload(position, 700)).unwrap());
        assert_cached(&log, appended);
    });
}

#[test]
fn a_rare_get_beside_a_busy_writer_does_not_load_all_that_was_written() {
    each_backend(|site| {
        let log = site.writer();
        fill(&log, 1, 10, 1000);
        let other = site.open(Mode::Read);
        assert_gets(&other, 9);
        fill(&log, 2, 1000, 1000);
        assert!(blocks_to_get(&other, 2000) < 50);
        (10..2010).step_by(50).for_each(|position| assert_gets(&other, position));
        assert_cached(&other, (35..2010).step_by(50));
    });
}

#[test]
fn a_small_cache_forgets_what_it_read_first_and_keeps_the_newest() {
    each_backend(|site| {
        let log = site.options().cache_bytes(256 << 10).open(&site.path).unwrap();
        fill(&log, 40, 50, 1000);
        assert_gets(&log, 1999);
        (0..1000).for_each(|position| assert_gets(&log, position));
        assert!(blocks_to_get(&log, 0) > 0, "the cache holds more than its size");
        assert_cached(&log, (950..1000).chain(1950..2000));
    });
}

#[test]
fn few_segments_stay_open_and_none_after_a_trim() {
    each_backend(|site| {
        fill(&site.rolling_writer(), 30, 50, 1000);
        let log = site.open(Mode::Maintain);
        (0..1500).step_by(25).for_each(|position| assert_gets(&log, position));
        assert_eq!(open_segments(site), 1);
        log.trim(Trim::new().before(1000)).unwrap();
        assert_eq!(open_segments(site), 0);
    });
}

#[test]
fn threads_get_the_right_records_while_segments_are_trimmed_and_recycled() {
    each_backend(|site| {
        let options = site.options().segment_bytes(limits::MIN_SEGMENT_BYTES).cache_bytes(128 << 10);
        let log = options.open(&site.path).unwrap();
        fill(&log, 1, 10, 1000);
        let (other, is_writing) = (reader_with_cache(site, 128 << 10), &AtomicBool::new(true));
        thread::scope(|scope| {
            for (seed, log) in [&log, &log, &other].into_iter().enumerate() {
                scope.spawn(move || {
                    let mut random = SmallRng::seed_from_u64(seed as u64);
                    while is_writing.load(Relaxed) {
                        let (earliest, next) =
                            (log.earliest_position().unwrap(), log.next_position().unwrap());
                        let position = random.random_range(earliest.saturating_sub(20)..next);
                        match log.get(position) {
                            Ok(record) => assert!(tag_of(&record.data) == position && position >= earliest),
                            Err(Error::Trimmed { earliest_position, .. }) => {
                                assert!(position < earliest_position)
                            }
                            Err(error) => panic!("{error}"),
                        }
                        thread::yield_now();
                    }
                });
            }
            for _ in 0..25 {
                fill(&log, 4, 10, 1000);
                log.trim(Trim::new().max_records(150)).unwrap();
            }
            is_writing.store(false, Relaxed);
        });
    });
}
