//! Verifying and pruning.

use std::fs;
use std::time::Duration;

use firmlog::{Batch, Check, Error, LimitedBy, Mode, RestoreTo};
use firmlog_tests::{assert_fails, assert_holds, now_ns, payload};

use crate::place::{Place, assert_history, everything, everywhere, flip, fold_tens, on_directory, quietly};

#[test]
fn no_flipped_byte_of_any_object_passes_verification() {
    on_directory(|site, place| {
        let log = place.writer(site);
        log.append_batch(Batch::new(&["a", "bc"]).mark("orders", 1).timestamps(&[1, 2])).unwrap();
        log.archive().unwrap();
        place.restored(site, RestoreTo::TakeOver);
        let archive = place.archive();
        for path in [0, 1, 2].map(|sequence| place.object(sequence)) {
            for at in 0..path.metadata().unwrap().len() as usize {
                flip(&path, at);
                let findings = archive.verify(quietly).unwrap().findings;
                assert!(
                    matches!(&findings[..], [Error::Corrupt { path: named, .. }] if *named == path),
                    "{at}: {findings:?}"
                );
                flip(&path, at);
            }
        }
        assert!(archive.verify(quietly).unwrap().ok());
    });
}

#[test]
fn a_missing_damaged_or_misplaced_object_holds_every_trim_until_it_is_mended() {
    on_directory(|site, place| {
        let (log, other) = (place.writer(site), Place::beside(site, "other archive"));
        fold_tens(&log, 5);
        fold_tens(&other.writer(&site.beside("other")), 5);
        for sequence in [0, 2, 5] {
            let (path, intact) = (place.object(sequence), fs::read(place.object(sequence)).unwrap());
            let strangers =
                [place.object(3), other.object(sequence)].map(|path| Some(fs::read(path).unwrap()));
            for harmed in [None, Some(Vec::new()), Some(intact[..intact.len() - 1].to_vec())]
                .into_iter()
                .chain(strangers)
            {
                harmed.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
                assert!(!log.verify_archive(quietly).unwrap().ok());
                let report = log.trim(everything()).unwrap();
                assert_eq!((report.earliest_position, report.limited_by), (0, Some(LimitedBy::Archive)));
                assert!(log.status().unwrap().problems(Check::new())[0].contains("the archive is damaged"));
                fs::write(&path, &intact).unwrap();
                assert!(log.verify_archive(quietly).unwrap().ok());
            }
        }
        assert_eq!(log.trim(everything()).unwrap().earliest_position, 50);
    });
}

#[test]
fn what_remains_after_a_prune_still_restores() {
    everywhere(|site, place| {
        let log = place.writer(site);
        log.append_batch(
            Batch::new(&(0..10).map(|tag| payload(tag, 10)).collect::<Vec<_>>()).mark("orders", 1),
        )
        .unwrap();
        fold_tens(&log, 2);
        let old_ns = now_ns();
        std::thread::sleep(Duration::from_millis(1500));
        fold_tens(&log, 2);
        log.trim(everything()).unwrap();

        let archive = place.archive();
        let prune = |dry_run| {
            let report = archive
                .prune(Duration::from_nanos((now_ns() - old_ns) as u64 - 1_400_000_000), dry_run)
                .unwrap();
            (report.earliest_position, report.removed_objects)
        };
        assert_eq!((prune(true), place.count_objects()), ((30, 3), 5));
        assert_eq!([prune(false), prune(false)], [(30, 3), (30, 0)]);
        let report = log.verify_archive(quietly).unwrap();
        assert_eq!(
            (report.ok(), report.earliest_position..report.next_position, report.objects),
            (true, 30..50, 2)
        );
        let restored = place.restored(site, RestoreTo::End);
        assert_holds(&restored, 30..50);
        assert_eq!(restored.mark("orders").unwrap(), Some(1));
        assert_history(&log, 30..50);
        assert_fails!(log.read_archived(Some(29)), Error::Trimmed { earliest_position: 30, .. });
        assert_fails!(
            archive.restore(site.beside("early").path, RestoreTo::Before(29)),
            Error::Archive { .. }
        );

        assert_eq!(archive.prune(Duration::ZERO, false).unwrap().earliest_position, 40);
        drop(log);
        fold_tens(&place.open(site, Mode::Append), 1);
        assert_holds(&place.restored(site, RestoreTo::End), 40..60);
    });
}

#[test]
fn a_prune_during_a_verification_is_no_damage() {
    on_directory(|site, place| {
        let log = place.writer(site);
        assert_eq!(place.archive().prune(Duration::ZERO, false).unwrap().removed_objects, 0);
        fold_tens(&log, 20);
        let report = log.verify_archive(|done| {
            place.archive().prune(Duration::ZERO, false).unwrap();
            quietly(done)
        });
        assert_eq!(report.map(|report| (report.ok(), report.earliest_position)).unwrap(), (true, 190));
    });
}

#[test]
fn damage_far_back_stops_no_waiter() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 3);
        flip(&place.object(1), 500);
        assert!(!log.verify_archive(quietly).unwrap().ok());
        log.wait_archived(log.append(b"paid").unwrap(), None).unwrap();
        assert_eq!(log.trim(everything()).unwrap().earliest_position, 0);
    });
}

#[test]
fn a_slow_verification_does_not_store_damage_that_was_mended_meanwhile() {
    // Object 1 is damaged or missing, or the oldest object has expired.
    for (sequence, is_missing) in [(1, false), (1, true), (0, true)] {
        on_directory(|site, place| {
            let log = place.writer(site);
            fold_tens(&log, 6);
            let path = place.object(sequence);
            let mut intact = Some(fs::read(&path).unwrap());
            if is_missing {
                fs::remove_file(&path).unwrap()
            } else {
                flip(&path, 500)
            }
            let report = log.verify_archive(|done| {
                if let Some(bytes) = intact.take_if(|_| done.records >= 30) {
                    fs::write(&path, bytes).unwrap();
                    assert!(log.verify_archive(quietly).unwrap().ok());
                }
                quietly(done)
            });
            assert_eq!(log.status().unwrap().problems(Check::new()), [""; 0]);
            assert_eq!(report.map(|report| (report.ok(), report.objects)).unwrap(), (true, 7));
            assert_eq!(log.trim(everything()).unwrap().earliest_position, 60);
        });
    }
}

#[test]
fn a_slow_verification_does_not_clear_damage_that_was_found_meanwhile() {
    type Find = fn(&firmlog::Log);
    let finders: [(u64, Find); 2] = [
        (1, |log| assert!(!log.verify_archive(quietly).unwrap().ok())),
        (6, |log| assert!(log.archive().is_err())),
    ];
    for (sequence, find) in finders {
        on_directory(|site, place| {
            let log = place.writer(site);
            fold_tens(&log, 6);
            let mut unharmed = Some(place.object(sequence));
            log.verify_archive(|done| {
                if let Some(path) = unharmed.take_if(|_| done.records == 60) {
                    flip(&path, 500);
                    find(&log);
                }
                quietly(done)
            })
            .unwrap();
            assert_eq!(log.trim(everything()).unwrap().earliest_position, 0);
        });
    }
}
