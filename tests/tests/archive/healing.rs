//! Repairing a log from its archive.

use std::fs;

use firmlog::{Error, Log, Mode, Trim};
use firmlog_tests::{assert_fails, assert_holds, fill, read_all, role};

use crate::layout::{SLOTS, envelope, set_u32};
use crate::place::{Place, append_each, everywhere, flip, on_directory, quietly, rot_record, segment_of};

#[track_caller]
fn assert_sound(log: &Log) {
    let (findings, status) = (log.scrub().unwrap().findings, log.status().unwrap());
    assert!(
        findings.is_empty() && status.damage.is_empty() && status.gaps.is_empty(),
        "{findings:?} {status:?}"
    );
}

#[test]
fn a_flipped_bit_is_found_by_scrub_and_healed_to_identical_records() {
    everywhere(|site, place| {
        let log = place.writer(site);
        append_each(&log, 220);
        log.archive().unwrap();
        let (records, bytes) = (read_all(&log), log.status().unwrap().record_bytes);
        let mut early_reader = log.read(None).unwrap();
        early_reader.next_record().unwrap();
        // The last is in the active segment.
        for position in [40, 41, 100, 200] {
            rot_record(site, position, 1000);
        }
        let damaged = [40..42, 100..101, 200..201];
        assert_eq!(log.scrub().unwrap().damaged, damaged);

        assert_eq!(log.repair_from_archive(true, quietly).unwrap().healed, damaged);
        assert_eq!(log.scrub().unwrap().damaged, damaged);
        let report = log.repair_from_archive(false, quietly).unwrap();
        assert_eq!((&report.healed[..], &report.damaged[..], report.segments), (&damaged[..], &[][..], 3));
        assert_eq!(log.status().unwrap().damage, [""; 0]);
        assert_sound(&log);
        assert!(read_all(&log) == records);
        assert_eq!(log.status().unwrap().record_bytes, bytes);
        for record in &records[1..] {
            assert!(*record == early_reader.next_record().unwrap().unwrap().into());
        }
        append_each(&log, 1);
        assert_eq!(log.archive().unwrap(), 221);
    });
}

#[test]
fn a_segment_with_a_feature_that_only_writers_must_know_is_not_rebuilt() {
    on_directory(|site, place| {
        let log = place.writer(site);
        append_each(&log, 100);
        log.archive().unwrap();
        log.close().unwrap();
        rot_record(site, 10, 1000);
        let path = segment_of(site, 10);
        let mut bytes = fs::read(&path).unwrap();
        for &at in &SLOTS[..2] {
            set_u32(&mut bytes, at + envelope::FEATURES_AT, 0x40_0000);
            envelope::repair_checksum(&mut bytes[at..]);
        }
        fs::write(&path, &bytes).unwrap();
        let repair = place.open(site, Mode::Maintain).repair_from_archive(false, quietly);
        assert!(assert_fails!(repair, Error::Unsupported(_)).contains("flags 0x400000"));
        assert!(fs::read(&path).unwrap() == bytes);
    });
}

#[test]
fn the_active_segment_is_healed_beside_a_writer_in_another_process() {
    let writer = role("writer", |site, parent| {
        let log = site.options().segment_bytes(64 << 20).open(&site.path).unwrap();
        append_each(&log, 100);
        parent.say("filled");
        parent.expect("go on");
        std::thread::scope(|scope| {
            let repair = scope.spawn(|| parent.linger());
            while !repair.is_finished() {
                fill(&log, 1, 1, 100);
            }
        });
        assert_holds(&log, 0..log.next_position().unwrap());
    });
    on_directory(|site, place| {
        drop(place.writer(site));
        let (log, child) = (place.open(site, Mode::Maintain), writer.start(site));
        child.expect("filled");
        log.archive().unwrap();
        rot_record(site, 50, 1000);
        child.say("go on");
        assert_eq!(log.repair_from_archive(false, quietly).unwrap().healed, vec![50..51; 1]);
        child.finish();
        assert_sound(&log);
    });
}

#[test]
fn missing_and_shortened_segments_and_rotten_seals_are_healed() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fill(&log, 100, 4, 1000);
        log.archive().unwrap();
        log.trim(Trim::new().before(7).exact(true)).unwrap();
        let (records, bytes) = (read_all(&log), log.status().unwrap().record_bytes);
        drop(log);
        let [first, a, b, shortened, sealed, .., head] = site.segment_starts()[..] else { panic!() };
        let [first, a, b, shortened, sealed, head] =
            [first, a, b, shortened, sealed, head].map(|at| segment_of(site, at));
        fs::File::options().write(true).open(shortened).unwrap().set_len(50_000).unwrap();
        flip(&sealed, 100);
        flip(&first, 60_000);
        [a, b, head].into_iter().for_each(|path| fs::remove_file(path).unwrap());

        let log = place.open(site, Mode::Maintain);
        assert_eq!(log.repair_from_archive(false, quietly).unwrap().damaged, []);
        assert_sound(&log);
        assert!(read_all(&log) == records);
        assert_eq!(log.status().unwrap().record_bytes, bytes);
        fill(&site.writer(), 1, 1, 100);
        assert_holds(&log, 7..401);
    });
}

#[test]
fn a_gap_is_filled_again_and_what_the_archive_lacks_stays_damaged() {
    on_directory(|site, place| {
        let log = place.writer(site);
        append_each(&log, 20);
        log.archive().unwrap();
        append_each(&log, 100);
        for position in [5, 10, 30] {
            rot_record(site, position, 1000);
        }
        log.accept_loss(5..6, false).unwrap();
        for healed in [vec![5..6, 10..11], vec![]] {
            let report = log.repair_from_archive(false, quietly).unwrap();
            assert_eq!((report.healed, report.damaged), (healed, vec![30..31; 1]));
        }
        assert!(site.path.join("firmlog.damaged.30-31").exists());
        let mut reader = log.read(None).unwrap();
        (0..30).for_each(|position| assert_eq!(reader.next_record().unwrap().unwrap().position, position));
        assert_fails!(reader.next_record(), Error::Corrupt { positions, .. } if *positions == (30..31));
        log.accept_loss(30..31, false).unwrap();
        assert_eq!(log.archive().unwrap(), 120);
        log.trim(Trim::new().before(31).exact(true)).unwrap();
        assert_holds(&log, 31..120);
    });
}

#[test]
fn a_damaged_or_foreign_archive_heals_nothing() {
    on_directory(|site, place| {
        let (log, other) = (place.writer(site), Place::beside(site, "other archive"));
        for log in [&log, &other.writer(&site.beside("other"))] {
            append_each(log, 100);
            log.archive().unwrap();
        }
        drop(log);
        let log = place.open(site, Mode::Maintain);
        rot_record(site, 5, 1000);
        let before = fs::read(segment_of(site, 5)).unwrap();
        flip(&place.object(1), 9000);
        assert_fails!(log.repair_from_archive(false, quietly), Error::Corrupt { path, .. } if *path == place.object(1));
        fs::copy(other.object(1), place.object(1)).unwrap();
        assert!(
            assert_fails!(log.repair_from_archive(false, quietly), Error::Corrupt { .. })
                .contains("another log")
        );
        assert!(fs::read(segment_of(site, 5)).unwrap() == before);
    });
}

#[test]
fn a_closed_head_that_was_cut_short_is_healed_whole() {
    for (records, bytes) in [(50, 20_000), (2, 20_000), (100, 20_000), (50, 0), (50, 32 << 10), (50, 50_000)]
    {
        on_directory(|site, place| {
            let log = place.writer(site);
            append_each(&log, records);
            log.archive().unwrap();
            drop(log);
            fs::File::options().write(true).open(segment_of(site, records)).unwrap().set_len(bytes).unwrap();
            let log = place.open(site, Mode::Maintain);
            for dry_run in [true, false] {
                let report = log.repair_from_archive(dry_run, quietly).unwrap();
                assert_eq!(report.damaged, [], "{records} records cut to {bytes} bytes: {report:?}");
            }
            assert_sound(&log);
            fill(&site.writer(), 1, 1, 100);
            assert_holds(&log, 0..records + 1);
        });
    }
}

#[test]
fn get_follows_a_record_from_damage_through_a_gap_to_its_repair() {
    on_directory(|site, place| {
        let log = place.writer(site);
        append_each(&log, 220);
        log.archive().unwrap();
        let reader = |bytes| site.options().mode(Mode::Read).cache_bytes(bytes).open(&site.path).unwrap();
        let (cached, uncached) = (reader(1 << 20), reader(0));
        let record = cached.get(40).unwrap();
        rot_record(site, 40, 1000);
        assert_fails!(uncached.get(40), Error::Corrupt { positions, .. } if *positions == (40..41));
        assert_eq!(cached.get(40).unwrap(), record);

        log.accept_loss(40..41, false).unwrap();
        for handle in [&cached, &uncached] {
            assert_eq!(handle.get(41).unwrap().position, 41);
            assert_fails!(handle.get(40), Error::Gap { positions } if *positions == (40..41));
        }
        log.repair_from_archive(false, quietly).unwrap();
        for handle in [&cached, &uncached] {
            assert_eq!(handle.get(40).unwrap(), record);
        }
    });
}
