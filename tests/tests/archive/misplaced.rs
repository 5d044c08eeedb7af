//! Archives that lie in the wrong place, or that something other than their log has changed.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use firmlog::{Check, ConsumerOptions, Error, LimitedBy, Log, Mode, Prune, RestoreTo, Retention, Trim};
use firmlog_tests::{assert_fails, assert_holds, fill};

use crate::place::{Place, eventually, everything, fold_tens, on_directory, quietly};

#[test]
fn an_archive_inside_its_log_and_a_log_inside_its_archive_are_refused() {
    on_directory(|site, place| {
        let log = place.open(site, Mode::Append);
        let (path, link) = (site.path.display(), site.beside("link").path);
        symlink(&site.path, &link).unwrap();
        let inside = [format!("{path}/a/b"), format!("file://{path}/a"), format!("{}/a", link.display())];
        for url in inside.into_iter().chain([format!("{path}/consumers")]) {
            let refusal = assert_fails!(log.set_archive(Some(&url)), Error::Archive { .. });
            assert!(refusal.contains("inside the log's"), "{refusal}");
        }
        assert!(!site.path.join("a").exists());
        let refusal = assert_fails!(log.set_archive(Some(&format!("{path}/.."))), Error::Archive { .. });
        assert!(refusal.contains("inside the archive"), "{refusal}");

        log.set_archive(Some(&place.url)).unwrap();
        let target = site.beside("archive").path.join("new");
        assert_fails!(place.archive().restore(&target, RestoreTo::TakeOver), Error::Archive { .. });
        fold_tens(&log, 1);
    });
}

#[test]
fn expired_oldest_objects_are_named_and_a_prune_accepts_them() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 80);
        log.trim(everything()).unwrap();
        (0..=70).for_each(|sequence| fs::remove_file(place.object(sequence)).unwrap());
        let archive = place.archive();
        let [finding] = log.verify_archive(quietly).unwrap().findings.try_into().unwrap();
        for error in [
            finding,
            archive.restore(site.beside("new").path, RestoreTo::End).unwrap_err(),
            log.read_archived(Some(5)).and_then(|mut reader| reader.next_record().map(drop)).unwrap_err(),
            log.position_at_archived(0, firmlog::Clock::Arrival).unwrap_err(),
            archive.prune(Duration::from_secs(3600), false).unwrap_err(),
        ] {
            let message = error.to_string();
            assert!(message.contains("lifecycle rule") && message.contains("prune"), "{message}");
        }
        assert_eq!(log.read_archived(Some(700)).unwrap().next_record().unwrap().unwrap().position, 700);

        log.prune_archive(Prune::new(Duration::ZERO)).unwrap();
        assert!(log.verify_archive(quietly).unwrap().ok());
        assert_holds(&place.restored(site, RestoreTo::End), 790..800);
    });
}

#[test]
fn a_fold_notices_that_records_which_the_log_keeps_have_expired() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 3);
        log.trim(Trim::new().before(10).exact(true)).unwrap();
        for (sequence, is_wanted) in [(0, false), (1, false), (2, true)] {
            fs::remove_file(place.object(sequence)).unwrap();
            log.archive().unwrap();
            let problems = log.status().unwrap().problems(Check::new());
            assert_eq!(problems.concat().contains("lifecycle rule"), is_wanted, "{problems:?}");
        }
        assert_eq!(log.trim(everything()).unwrap().earliest_position, 10);
    });
}

#[test]
fn a_prune_by_address_of_records_that_the_log_keeps_holds_trims_until_it_is_accepted() {
    let looks: [fn(&Log, &Place); 4] = [
        |log, _| assert_eq!(log.archive().unwrap(), 30),
        |log, _| assert!(log.verify_archive(quietly).unwrap().ok()),
        |log, _| {
            log.start_archiver(Duration::from_millis(5)).unwrap();
            eventually(|| log.archive_status().unwrap().unwrap().pruned_early);
        },
        |log, place| [None, Some(&*place.url)].into_iter().for_each(|url| log.set_archive(url).unwrap()),
    ];
    for look in looks {
        on_directory(|site, place| {
            let log = place.writer(site);
            fold_tens(&log, 3);
            place.archive().prune(Duration::ZERO, false).unwrap();
            look(&log, place);
            assert_eq!(log.archive_status().unwrap().unwrap().earliest_position, 20);
            assert!(log.verify_archive(quietly).unwrap().ok());
            assert!(log.status().unwrap().problems(Check::new()).concat().contains("their only copy"));
            let report = log.trim(everything()).unwrap();
            assert_eq!((report.earliest_position, report.limited_by), (0, Some(LimitedBy::Archive)));

            log.prune_archive(Prune::new(Duration::MAX).force(true)).unwrap();
            assert_eq!(log.archive().unwrap(), 30);
            assert!(log.archive_status().unwrap().unwrap().damage.is_none());
            assert_eq!(log.trim(everything()).unwrap().earliest_position, 30);
        });
    }
}

#[test]
fn a_prune_by_address_of_what_the_policy_lets_go_is_no_problem_unless_a_consumer_holds_it() {
    for hold in [false, true] {
        on_directory(|site, place| {
            let (log, mut policy) = (place.writer(site), Retention::new(None));
            policy.max_records = Some(10);
            log.set_retention(policy).unwrap();
            fold_tens(&log, 3);
            log.consumer("billing", ConsumerOptions::new().hold(hold)).unwrap();
            place.archive().prune(Duration::ZERO, false).unwrap();
            log.archive().unwrap();
            let status = log.archive_status().unwrap().unwrap();
            assert_eq!((status.earliest_position, status.pruned_early), (20, hold));
        });
    }
}

#[test]
fn the_original_is_told_how_to_go_on_when_a_clone_of_its_volume_has_folded_first() {
    for is_pruned in [false, true] {
        on_directory(|site, place| {
            fold_tens(&place.writer(site), 1);
            // Writing the old bytes back keeps the files' identity, as a clone of the volume does.
            let original = site.contents();
            fold_tens(&place.writer(site), 3);
            original.iter().for_each(|(name, bytes)| fs::write(site.path.join(name), bytes).unwrap());
            if is_pruned {
                place.archive().prune(Duration::ZERO, false).unwrap();
            }

            let log = place.writer(site);
            fill(&log, 1, 5, 50);
            let refusal = assert_fails!(log.archive(), Error::Archive { .. });
            assert!(
                refusal.contains("clone") && refusal.contains("give this log a new archive"),
                "{refusal}"
            );
            assert!(is_pruned || refusal.contains("from position 10 on"), "{refusal}");
            let fresh = Place::beside(site, "fresh");
            log.set_archive(Some(&fresh.url)).unwrap();
            log.archive().unwrap();
            assert_holds(&fresh.restored(site, RestoreTo::End), 0..15);
        });
    }
}

#[test]
fn a_restore_into_inside_or_around_its_archive_is_refused() {
    on_directory(|site, _| {
        let (outer, link) = (site.beside("outer").path, site.beside("link").path);
        let place = Place::beside(site, "outer/vault");
        fold_tens(&place.writer(site), 1);
        symlink(&place.url, &link).unwrap();
        let entries = || [&outer, &link].map(|folder| fs::read_dir(folder).unwrap().count());
        let before = entries();
        for target in [outer.join("vault"), outer.join("vault/sub"), link.clone(), outer.clone()] {
            for to in [RestoreTo::End, RestoreTo::Before(10)] {
                let refusal = assert_fails!(place.archive().restore(&target, to), Error::Archive { .. });
                assert!(refusal.contains("keep them apart"), "{refusal}");
            }
        }
        assert_eq!(entries(), before);
    });
}
