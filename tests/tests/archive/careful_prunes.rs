//! Prunes that meet somebody else's archive, or that end after their notice.

use std::fs;
use std::time::Duration;

use firmlog::{Check, Error, LimitedBy, Log, Mode, Prune, RestoreTo};
use firmlog_tests::{Site, assert_fails, assert_holds, fill};

use crate::place::{Place, eventually, everything, fold_tens, on_directory, quietly};

#[test]
fn a_prune_through_a_log_refuses_another_logs_archive() {
    // The other log's chain is as long as this log's, longer, or shorter.
    for objects in [3, 5, 2] {
        on_directory(|site, place| {
            let log = place.writer(site);
            fold_tens(&log, 3);
            log.trim(everything()).unwrap();
            fs::remove_dir_all(&place.url).unwrap();
            fold_tens(&place.writer(&site.beside("other")), objects);
            // The first handle would see that its directory was replaced. A new one cannot.
            let (log, prune) = (place.open(site, Mode::Maintain), Prune::new(Duration::ZERO));
            for prune in [prune, prune.dry_run(true), prune.force(true)] {
                let refusal = assert_fails!(log.prune_archive(prune), Error::Corrupt { .. });
                assert!(refusal.contains(if objects < 3 { "missing" } else { "another log" }), "{refusal}");
            }
            assert_holds(&place.restored(site, RestoreTo::End), 0..10 * objects);
        });
    }
}

#[test]
fn a_verification_does_not_take_the_start_of_another_logs_archive_for_its_own() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 3);
        fs::remove_dir_all(&place.url).unwrap();
        fold_tens(&place.writer(&site.beside("other")), 3);
        place.archive().prune(Duration::ZERO, false).unwrap();
        assert!(!log.verify_archive(quietly).unwrap().ok());
        let status = log.archive_status().unwrap().unwrap();
        assert_eq!((status.earliest_position, status.pruned_early), (0, false));
    });
}

#[test]
fn the_clone_that_lost_the_archive_cannot_prune_it() {
    on_directory(|site, place| {
        fold_tens(&place.writer(site), 2);
        // Writing the old bytes back keeps the files' identity, as a clone of the volume does.
        let original = site.contents();
        fold_tens(&place.writer(site), 2);
        original.iter().for_each(|(name, bytes)| fs::write(site.path.join(name), bytes).unwrap());
        let loser = place.writer(site);
        fill(&loser, 1, 5, 50);
        loser.trim(everything()).unwrap();
        let refuses = || {
            let refusal =
                assert_fails!(loser.prune_archive(Prune::new(Duration::ZERO)), Error::Archive { .. });
            assert!(refusal.contains("another history"), "{refusal}");
        };
        refuses();
        assert_holds(&place.restored(site, RestoreTo::End), 0..40);
        place.archive().prune(Duration::ZERO, false).unwrap();
        refuses();
    });
}

#[test]
fn an_upload_whose_watermark_was_never_stored_does_not_stop_a_prune() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 2);
        log.trim(everything()).unwrap();
        fill(&log, 1, 10, 100);
        drop(log);
        let control = site.path.join("firmlog.control");
        let stale = fs::read(&control).unwrap();
        place.open(site, Mode::Maintain).archive().unwrap();
        fs::write(&control, stale).unwrap();
        let log = place.writer(site);
        for _ in 0..2 {
            assert_eq!(log.prune_archive(Prune::new(Duration::ZERO)).unwrap().earliest_position, 20);
        }
    });
}

/// Leaves what a prune of three objects leaves if it may not delete, or is killed: only its notice.
fn prune_without_deleting(site: &Site, place: &Place) {
    let copy = Place::beside(site, "copy");
    fs::create_dir(&copy.url).unwrap();
    for sequence in 0..=3 {
        fs::copy(place.object(sequence), copy.object(sequence)).unwrap();
    }
    copy.archive().prune(Duration::ZERO, false).unwrap();
    let [from, to] = [&copy, place].map(|place| place.object(3).with_extension("pruned"));
    fs::rename(from, to).unwrap();
}

fn assert_noticed(before: fn(&Log), look: fn(&Log)) {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 2);
        before(&log);
        fill(&log, 1, 10, 100);
        log.wait_archived(29, None).unwrap();
        prune_without_deleting(site, place);
        look(&log);
        let status = log.archive_status().unwrap().unwrap();
        assert_eq!((status.earliest_position, status.pruned_early), (20, true));
        assert!(log.status().unwrap().problems(Check::new()).concat().contains("their only copy"));
        let report = log.trim(everything()).unwrap();
        assert_eq!((report.earliest_position, report.limited_by), (0, Some(LimitedBy::Archive)));

        log.prune_archive(Prune::new(Duration::MAX).force(true)).unwrap();
        assert_eq!(log.trim(everything()).unwrap().earliest_position, 30);
    });
}

#[test]
fn a_fold_notices_a_prune_that_could_not_delete() {
    assert_noticed(|_| {}, |log| assert_eq!(log.archive().unwrap(), 30));
}

#[test]
fn a_verification_notices_a_prune_that_could_not_delete() {
    assert_noticed(|_| {}, |log| assert_eq!(log.verify_archive(quietly).unwrap().earliest_position, 20));
}

#[test]
fn a_running_archiver_notices_a_prune_that_could_not_delete() {
    assert_noticed(
        |log| log.start_archiver(Duration::from_millis(5)).unwrap(),
        |log| eventually(|| log.archive_status().unwrap().unwrap().pruned_early),
    );
}
