//! Compressed segments, as their users meet them.

use std::fs;
use std::time::{Duration, Instant};

use firmlog::{Batch, Clock, Compression, Error, Log, Mode, Options, ReadOptions, Trim, limits};
use firmlog_tests::{
    PATIENCE, Site, append_events, assert_events, assert_fails, each_backend, event, payload, read_all, role,
};

fn writer(site: &Site, segment_bytes: u64, compression: Compression) -> Log {
    site.options().segment_bytes(segment_bytes).compression(compression).open(&site.path).unwrap()
}

fn maintainer(site: &Site) -> Log {
    site.options().mode(Mode::Maintain).compression(Compression::Zstd).open(&site.path).unwrap()
}

fn segment_file_bytes(site: &Site) -> u64 {
    let segments = site.files().into_iter().filter(|file| file.extension().is_some_and(|end| end == "flog"));
    segments.map(|file| file.metadata().unwrap().len()).sum()
}

#[track_caller]
fn assert_sound(site: &Site, log: &Log) {
    let (findings, damage) = (log.scrub().unwrap().findings, log.status().unwrap().damage);
    assert!(findings.is_empty() && damage.is_empty(), "{findings:?} {damage:?}");
    assert!(!site.path.join("firmlog.compressing").exists() && !site.path.join("firmlog.replaced").exists());
}

#[test]
fn an_existing_log_is_compressed_and_reads_as_before_also_once_it_is_switched_off() {
    each_backend(|site| {
        // The first segment is long enough to be read ahead, and has index frames.
        let log = writer(site, 12 << 20, Compression::None);
        append_events(&log, 80_000);
        let records: Vec<_> = (80_000..80_300).map(event).collect();
        log.append_batch(Batch::new(&records).mark("orders", 7)).unwrap();
        assert!(assert_fails!(log.compress(), Error::InvalidArgument(_)).contains("compression is off"));
        drop(log);
        let reading = site.open(Mode::Read);
        assert_fails!(reading.compress(), Error::InvalidArgument(_));
        let (before, bytes_before) = (read_all(&reading), segment_file_bytes(site));
        let mut midway = reading.read(None).unwrap();
        assert_events(&mut midway, 0..100);

        let log = maintainer(site);
        assert_eq!((log.compress().unwrap(), log.compress().unwrap()), (2, 0));
        assert_events(&mut midway, 100..80_300);
        let status = reading.status().unwrap();
        assert_eq!(
            (
                status.compression,
                status.compressed_segments,
                status.uncompressed_bytes,
                status.compressed_bytes
            ),
            (Compression::Zstd, 2, bytes_before, segment_file_bytes(site))
        );
        assert!(status.compression_ratio().unwrap() > 6.0, "{status:?}");

        let log = writer(site, 12 << 20, Compression::None);
        assert!(read_all(&log) == before);
        for record in before.iter().step_by(997).chain(before.last()) {
            assert_eq!(reading.get(record.position).unwrap().data, record.data);
            assert_events(
                &mut log.read(Some(record.position)).unwrap(),
                record.position..record.position + 1,
            );
            let first = before.partition_point(|other| other.arrival_ns < record.arrival_ns);
            assert_eq!(log.position_at(record.arrival_ns, Clock::Arrival).unwrap(), first as u64);
        }
        let mut backwards = log.read_with(&ReadOptions::new().reverse(true)).unwrap();
        (0..80_300).rev().for_each(|position| assert_events(&mut backwards, position..position + 1));
        assert_eq!(log.position_at(54_321, Clock::Writer).unwrap(), 54_321);
        assert_eq!((log.mark("orders").unwrap(), log.append(b"more").unwrap()), (Some(7), 80_300));
        assert_sound(site, &log);
    });
}

#[test]
fn a_writer_compresses_by_itself_beside_a_follower_and_trims_in_another_process() {
    let follower = role("follower", |site, parent| {
        let log = site.open(Mode::Maintain);
        let mut reader = log.read(None).unwrap();
        for position in 0..30_000 {
            assert!(reader.wait(Some(PATIENCE)).unwrap());
            assert_events(&mut reader, position..position + 1);
            if position % 1000 == 0 && position <= 15_000 {
                log.trim(Trim::new().before(position)).unwrap();
            }
        }
        parent.say(log.earliest_position().unwrap());
    });
    each_backend(|site| {
        let log = writer(site, 128 << 10, Compression::Zstd);
        let follower = follower.start(site);
        (0..30).for_each(|_| append_events(&log, 1000));
        let (earliest, started): (u64, _) = (follower.hear(), Instant::now());
        while log.status().is_ok_and(|status| status.compressed_segments + 1 < status.segments) {
            assert!(started.elapsed() < PATIENCE, "{:?}", log.status());
            std::thread::sleep(Duration::from_millis(5));
        }
        log.close().unwrap();
        assert_eq!(site.segment_starts()[0], earliest, "a trimmed segment has come back");
        let log = site.open(Mode::Read);
        assert_events(&mut log.read(None).unwrap(), earliest..30_000);
        assert_sound(site, &log);
    });
}

#[test]
fn closing_leaves_a_small_folder_and_no_small_segments() {
    each_backend(|site| {
        let options = site.options().compression(Compression::Zstd);
        (0..3).for_each(|_| append_events(&options.open(&site.path).unwrap(), 1000));
        assert_eq!(site.segment_starts(), [0]);
        append_events(&options.open(&site.path).unwrap(), 5000);
        // Closing seals the segment. On a busy machine its time may run out, and the next close goes on.
        let (log, started) = (site.open(Mode::Read), Instant::now());
        while log.status().unwrap().compressed_segments == 0 {
            assert!(started.elapsed() < PATIENCE);
            drop(site.writer());
        }
        assert!(segment_file_bytes(site) < log.status().unwrap().record_bytes.unwrap() / 4);
        assert_events(&mut log.read(None).unwrap(), 0..8000);
    });
}

#[test]
fn the_largest_record_is_compressed_and_noise_hardly_grows() {
    let folder = firmlog_tests::scratch();
    let log =
        Options::new().segment_bytes(1 << 20).compression(Compression::Zstd).open(folder.path()).unwrap();
    let noise = payload(0, 900_000);
    log.append(&noise).unwrap();
    log.compress().unwrap();
    let status = log.status().unwrap();
    assert_eq!(status.compressed_segments, 1);
    assert!(status.compressed_bytes <= status.uncompressed_bytes + (12 << 10), "{status:?}");

    let largest = event(1)[..128].repeat(limits::RECORD_BYTES / 128);
    log.append(&largest).unwrap();
    log.compress().unwrap();
    assert!(log.status().unwrap().compressed_bytes < 2 << 20);
    assert!(log.get(0).unwrap().data == noise && log.get(1).unwrap().data == largest);
}

#[test]
fn status_adds_up_many_compressed_segments_and_misses_no_lost_or_shortened_one() {
    each_backend(|site| {
        let log = writer(site, limits::MIN_SEGMENT_BYTES, Compression::Zstd);
        append_events(&log, 15_000);
        log.compress().unwrap();
        log.trim(Trim::new().before(1000)).unwrap();
        // The trim has left a compressed file as the spare one.
        append_events(&log, 1000);
        log.compress().unwrap();
        drop(log);
        let (log, starts) = (site.open(Mode::Read), site.segment_starts());
        assert_events(&mut log.read(None).unwrap(), starts[0]..16_000);
        let path = |number: usize| site.path.join(format!("{:020}.flog", starts[number]));
        let (status, sealed) = (log.status().unwrap(), starts.len() - 1);
        let sealed_bytes = (0..sealed).map(|number| path(number).metadata().unwrap().len()).sum();
        assert!(sealed > 32);
        assert_eq!((status.compressed_segments, status.compressed_bytes), (sealed as u64, sealed_bytes));

        for number in [0, 20, sealed - 1] {
            let bytes = fs::read(path(number)).unwrap();
            fs::write(path(number), &bytes[..bytes.len() - 4096]).unwrap();
            assert!(log.status().unwrap().damage.concat().contains("of its"), "segment {number}");
            fs::remove_file(path(number)).unwrap();
            assert!(log.status().unwrap().damage.concat().contains("missing"), "segment {number}");
            fs::write(path(number), bytes).unwrap();
        }
        assert_sound(site, &log);
    });
}

#[test]
fn a_compression_that_is_killed_loses_nothing_and_its_files_are_cleared() {
    let compressing = role("compressing", |site, parent| {
        let log = maintainer(site);
        parent.say("starting");
        log.compress().unwrap();
        parent.linger();
    });
    each_backend(|site| {
        append_events(&writer(site, 128 << 10, Compression::None), 15_000);
        for round in 0..10 {
            let mut child = compressing.start(site);
            child.expect("starting");
            std::thread::sleep(Duration::from_micros(900 * round));
            child.kill();
            child.wait();
            let log = site.open(Mode::Maintain);
            assert_events(&mut log.read(None).unwrap(), 0..15_000);
            log.trim(Trim::new().before(0)).unwrap();
            assert_sound(site, &log);
        }
    });
}
