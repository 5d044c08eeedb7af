//! Folding before any trim.

use std::fs;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use firmlog::{Batch, Check, Error, KeptBecause, LimitedBy, Mode, RestoreTo, Retention, Trim};
use firmlog_tests::{Site, assert_fails, assert_holds, fill, read_all};

use crate::meddling::meddling;
use crate::place::{Place, assert_history, eventually, everything, everywhere, on_directory, quietly};

fn copy(site: &Site, name: &str) -> Site {
    let copy = site.beside(name);
    assert!(Command::new("cp").arg("-a").args([&site.path, &copy.path]).status().unwrap().success());
    copy
}

#[test]
fn no_trim_passes_the_watermark_even_through_a_handle_that_cannot_archive() {
    everywhere(|site, place| {
        let log = place.writer(site);
        fill(&log, 30, 10, 1000);
        assert_eq!(log.archive().unwrap(), 300);
        fill(&log, 30, 10, 1000);
        drop(log);

        let plain = site.writer();
        let report = plain.trim(everything()).unwrap();
        assert_eq!((report.earliest_position, report.limited_by), (300, Some(LimitedBy::Archive)));
        let mut policy = Retention::new(None);
        policy.max_records = Some(0);
        plain.set_retention(policy).unwrap();
        assert_eq!(plain.apply_retention(false).unwrap().earliest_position, 300);
        let status = plain.status().unwrap();
        assert_eq!(status.retention.unwrap().kept_because, Some(KeptBecause::Archive));
        assert_eq!(status.archive.unwrap().lag_records, 300);
        assert_fails!(plain.archive(), Error::Unsupported(_));
        assert_fails!(plain.wait_archived(599, None), Error::Unsupported(_));
        assert_eq!(plain.status().unwrap().archive.unwrap().last_error, None);

        let beside = place.open(site, Mode::Maintain);
        assert_eq!(beside.archive().unwrap(), 600);
        assert_eq!(plain.trim(everything()).unwrap().earliest_position, 600);
        assert_history(&beside, 0..600);
        assert_holds(&place.restored(site, RestoreTo::End), 0..600);
    });
}

#[test]
fn folding_again_uploads_nothing() {
    everywhere(|site, place| {
        let log = place.writer(site);
        fill(&log, 3, 10, 100);
        for _ in 0..3 {
            assert_eq!(log.archive().unwrap(), 30);
            log.set_archive(Some(&format!("{}/", place.url))).unwrap();
        }
        assert_eq!(place.count_objects(), 2);
    });
}

#[test]
fn every_shape_of_batch_comes_back_identical_across_objects() {
    on_directory(|site, place| {
        let log = place.writer(site);
        log.append(b"").unwrap();
        log.append_batch(Batch::new(&[&b""[..], b"a", b""]).timestamps(&[5, firmlog::NO_TIMESTAMP, -7]))
            .unwrap();
        for number in 0..5000u32 {
            log.submit(&number.to_le_bytes()).unwrap();
        }
        log.append_batch(Batch::new(&vec![[7u8; 3]; 200_000])).unwrap();
        log.append_batch(Batch::new(&vec![vec![1; 1 << 20]; 20])).unwrap();
        fill(&log, 12, 1000, 1000);
        log.archive().unwrap();
        assert_eq!(place.count_objects(), 4);
        let (records, bytes) = (read_all(&log), log.status().unwrap().record_bytes);
        let restored = place.restored(site, RestoreTo::End);
        assert!(read_all(&restored) == records);
        assert_eq!(restored.status().unwrap().record_bytes, bytes);

        log.trim(everything()).unwrap();
        for start in [0, 2, 3000, 5004, 100_000, 205_004, 210_000] {
            let mut reader = log.read_archived(Some(start)).unwrap();
            for record in &records[start as usize..] {
                assert!(*record == reader.next_record().unwrap().unwrap().into());
            }
        }
    });
}

#[test]
fn an_archive_set_late_starts_at_the_earliest_record() {
    on_directory(|site, place| {
        let log = site.rolling_writer();
        fill(&log, 20, 10, 1000);
        log.trim(Trim::new().before(73).exact(true)).unwrap();
        drop(log);
        let log = place.writer(site);
        assert_eq!((log.archived_position().unwrap(), log.archive().unwrap()), (73, 200));
        assert_fails!(log.wait_archived(72, None), Error::Trimmed { earliest_position: 73, .. });
        assert_fails!(log.read_archived(Some(72)), Error::Trimmed { earliest_position: 73, .. });
        assert_holds(&place.restored(site, RestoreTo::End), 73..200);
    });
}

#[test]
fn unsetting_is_recorded_and_only_an_unbroken_archive_is_resumed() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fill(&log, 2, 10, 100);
        log.archive().unwrap();
        fill(&log, 2, 10, 100);
        log.set_archive(None).unwrap();
        let former = log.status().unwrap().former_archive.unwrap();
        assert_eq!((&former.url, former.archived_position), (&place.url, 20));
        assert_fails!(log.archive(), Error::InvalidArgument(_));

        log.set_archive(Some(&place.url)).unwrap();
        assert_eq!(log.archive().unwrap(), 40);
        fill(&log, 2, 10, 100);
        log.set_archive(None).unwrap();
        assert_eq!(log.trim(everything()).unwrap().earliest_position, 60);
        let refusal = assert_fails!(log.set_archive(Some(&place.url)), Error::Archive { .. });
        assert!(refusal.contains("trimmed to 60"), "{refusal}");
    });
}

#[test]
fn a_copied_folder_does_not_inherit_the_right_to_archive() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fill(&log, 2, 10, 100);
        log.archive().unwrap();
        drop(log);
        let twin = place.open(&copy(site, "copy"), Mode::Append);
        twin.append(b"only in the copy").unwrap();
        for refused in
            [twin.archive().map(drop), twin.set_archive(Some(&place.url)), twin.wait_archived(20, None)]
        {
            assert!(assert_fails!(refused, Error::Archive { .. }).contains("a copy"));
        }

        // A renamed folder is the same log.
        let moved = site.beside("moved");
        fs::rename(&site.path, &moved.path).unwrap();
        let log = place.open(&moved, Mode::Append);
        log.append(b"only in the original").unwrap();
        assert_eq!(log.archive().unwrap(), 21);
        log.append_batch(Batch::<&str>::new(&[]).mark("in an object without records", 1)).unwrap();
        log.archive().unwrap();
        twin.set_archive(None).unwrap();
        let refusal = assert_fails!(twin.set_archive(Some(&place.url)), Error::Archive { .. });
        assert!(refusal.contains("another history of this log from position 20"), "{refusal}");
    });
}

#[test]
fn two_histories_under_one_id_never_both_get_confirmed() {
    on_directory(|site, place| {
        fill(&site.writer(), 1, 10, 100);
        let twin = place.writer(&copy(site, "copy"));
        let log = place.writer(site);
        log.append(b"one way").unwrap();
        twin.append(b"another").unwrap();
        assert_eq!(log.archive().unwrap(), 11);
        assert!(assert_fails!(twin.archive(), Error::Archive { .. }).contains("position 10"));
        assert_eq!(twin.trim(everything()).unwrap().earliest_position, 0);
    });
}

#[test]
fn the_status_shows_the_lag_and_a_check_fails_once_it_is_overdue() {
    on_directory(|site, place| {
        let log = place.writer(site);
        let problems = |limit| log.status().unwrap().problems(Check::new().max_archive_lag(limit));
        assert_eq!(problems(Some(Duration::ZERO)), [""; 0]);
        log.append(b"waits").unwrap();
        std::thread::sleep(Duration::from_millis(20));
        assert!(log.status().unwrap().archive.unwrap().lag.unwrap() >= Duration::from_millis(20));
        assert_eq!(problems(None), [""; 0]);
        let [problem] = problems(Some(Duration::from_millis(10))).try_into().unwrap();
        assert!(problem.contains("overdue") && problem.contains("no archiver"), "{problem}");
        log.archive().unwrap();
        assert_eq!(problems(Some(Duration::ZERO)), [""; 0]);
    });
}

#[test]
fn an_archive_that_has_vanished_holds_every_trim_until_it_is_back() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fill(&log, 2, 10, 100);
        log.archive().unwrap();
        let away = Place::beside(site, "away");
        fs::rename(&place.url, &away.url).unwrap();
        assert_fails!(place.open(site, Mode::Maintain).archive(), Error::Archive { .. });
        // A mount point without its mount. A waiter is in a hurry, and still writes nothing there.
        fs::create_dir(&place.url).unwrap();
        assert_fails!(log.wait_archived(log.append(b"paid").unwrap(), None), Error::Archive { .. });
        assert!(assert_fails!(log.archive(), Error::Corrupt { .. }).contains("missing from the archive"));
        assert_eq!(log.trim(everything()).unwrap().limited_by, Some(LimitedBy::Archive));
        assert_eq!(log.earliest_position().unwrap(), 0);
        assert_eq!(fs::read_dir(&place.url).unwrap().count(), 0);

        fs::rename(&away.url, &place.url).unwrap();
        assert_fails!(site.open(Mode::Read).wait_archived(19, None), Error::Archive { .. });
        eventually(|| log.wait_archived(20, None).is_ok());
        assert!(log.verify_archive(quietly).unwrap().ok());
        assert_eq!(log.trim(everything()).unwrap().earliest_position, 21);
    });
}

#[test]
fn an_object_gets_its_number_only_after_the_watermark_has_passed_the_one_before() {
    on_directory(|site, place| {
        fill(&place.writer(site), 3, 1, 8 << 20);
        let (observer, (sender, watermarks)) = (place.open(site, Mode::Read), mpsc::channel());
        let connector = meddling(place, move |_, put| {
            sender.send(observer.archived_position().unwrap()).unwrap();
            put()
        });
        site.options().connector(connector).open(&site.path).unwrap().archive().unwrap();
        assert_eq!(Vec::from_iter(watermarks.try_iter()), [0, 1, 2]);
    });
}
