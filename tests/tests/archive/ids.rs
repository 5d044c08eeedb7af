//! Ids through restores, take-overs, prunes and repairs.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use firmlog::{Batch, Error, Log, Mode, Prune, PruneLimit, Restore, RestoreTo, Result, Trim, limits};
use firmlog_tests::{assert_fails, eventually, payload};

use crate::place::{everything, everywhere, flip, fold_tens, on_directory, quietly, rot_record};

/// The batch with this number has two records.
fn send(log: &Log, number: u64) -> Result<Range<u64>> {
    log.append_batch(
        Batch::new(&[2 * number, 2 * number + 1].map(|position| payload(position, 1000)))
            .id(&number.to_le_bytes()),
    )
}

fn fold_batches(log: &Log, numbers: Range<u64>) {
    numbers.for_each(|number| assert_eq!(send(log, number).unwrap().start, 2 * number));
    log.archive().unwrap();
}

#[test]
fn a_restore_and_a_take_over_know_the_ids_of_their_records_and_no_others() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_batches(&log, 0..40);
        log.trim(everything()).unwrap();
        let week = Duration::from_secs(7 * 86_400);
        drop(place.options(site).mode(Mode::Maintain).id_window(week).open(&site.path).unwrap());
        fold_batches(&log, 40..80);
        send(&log, 80).unwrap();
        for (to, known) in [(RestoreTo::Before(61), 30), (RestoreTo::End, 80), (RestoreTo::TakeOver, 80)] {
            let restored = place.restored(site, to);
            assert_eq!(restored.position_of(&u64::to_le_bytes(known)).unwrap(), None);
            (0..=known)
                .for_each(|number| assert_eq!(send(&restored, number).unwrap(), 2 * number..2 * number + 2));
            assert_eq!(restored.next_position().unwrap(), 2 * known + 2);
            assert_eq!(restored.status().unwrap().id_window == week, known == 80);
        }
    });
}

#[test]
fn a_prune_keeps_the_objects_whose_ids_are_within_the_window() {
    on_directory(|site, place| {
        let log = place.writer(site);
        (0..3).for_each(|object| fold_batches(&log, 5 * object..5 * object + 5));
        log.trim(everything()).unwrap();
        let prune = || log.prune_archive(Prune::new(Duration::ZERO)).unwrap();
        assert_eq!((prune().earliest_position, prune().limited_by), (0, Some(PruneLimit::Ids)));
        drop(
            place
                .options(site)
                .mode(Mode::Maintain)
                .id_window(Duration::from_millis(1))
                .open(&site.path)
                .unwrap(),
        );
        eventually(|| prune().earliest_position == 20);
    });
}

#[test]
fn ids_that_damage_hid_come_back_with_a_repair_from_the_archive() {
    on_directory(|site, place| {
        fold_batches(&place.writer(site), 0..60);
        std::fs::remove_file(site.path.join("firmlog.ids")).unwrap();
        rot_record(site, 7, 1000);
        let log = place.writer(site);
        assert_fails!(send(&log, 3), Error::Corrupt { .. });
        log.repair_from_archive(false, quietly).unwrap();
        (0..=60).for_each(|number| assert_eq!(send(&log, number).unwrap().start, 2 * number));
    });
}

/// The first `count` batches are repeats, and the next is new.
#[track_caller]
fn assert_knows(log: &Log, count: u64) {
    assert_eq!(log.next_position().unwrap(), 2 * count);
    (0..=count).for_each(|number| assert_eq!(send(log, number).unwrap(), 2 * number..2 * number + 2));
}

#[test]
fn a_restore_with_a_start_knows_the_ids_of_what_it_leaves_out() {
    on_directory(|site, place| {
        let log = place.writer(site);
        (0..3).for_each(|object| fold_batches(&log, 5 * object..5 * object + 5));
        for (to, start) in [(RestoreTo::End, 23), (RestoreTo::End, 30), (RestoreTo::TakeOver, 20)] {
            let (restored, report) = place.rehearsed_and_restored(site, Restore::new(to).start(start));
            assert_eq!((report.earliest_position, report.ids_lost), (start, false));
            assert_knows(&restored, 15);
        }
    });
}

#[test]
fn ids_outlive_a_trim_before_the_archive_was_set_and_every_prune_and_take_over() {
    everywhere(|site, place| {
        let log = place.options(site).segment_bytes(limits::MIN_SEGMENT_BYTES).open(&site.path).unwrap();
        (0..40).for_each(|number| drop(send(&log, number).unwrap()));
        log.trim(Trim::new().before(75).exact(true)).unwrap();
        log.set_archive(Some(&place.url)).unwrap();
        fold_batches(&log, 40..42);
        fold_batches(&log, 42..44);
        assert_eq!(place.archive().prune(Duration::ZERO, false).unwrap().earliest_position, 84);
        let heir = place.restored(site, RestoreTo::TakeOver);
        assert_knows(&heir, 44);
        fold_batches(&heir, 45..46);
        fold_batches(&heir, 46..47);
        assert_eq!(heir.prune_archive(Prune::new(Duration::ZERO).force(true)).unwrap().earliest_position, 92);
        assert!(heir.verify_archive(quietly).unwrap().ok());
        assert_knows(&place.rehearsed_and_restored(site, RestoreTo::End.into()).0, 47);

        let moment = place.options(site).mode(Mode::Maintain).id_window(Duration::from_millis(1));
        moment.open(site.beside("restored-0").path).unwrap().archive().unwrap();
        assert_eq!(place.names_ending(".ids").len(), 3);
        eventually(|| {
            place.archive().prune(Duration::MAX, false).is_ok() && place.names_ending(".ids").is_empty()
        });
    });
}

#[test]
fn a_log_whose_ids_began_after_the_start_of_its_archive_lacks_none() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 2);
        place.archive().prune(Duration::ZERO, false).unwrap();
        log.append_batch(Batch::new(&["first"]).id(b"id")).unwrap();
        log.archive().unwrap();
        assert!(!place.rehearsed_and_restored(site, RestoreTo::End.into()).1.ids_lost);
    });
}

#[test]
fn a_restore_says_when_damage_has_taken_the_ids_before_its_start() {
    on_directory(|site, place| {
        let log = place.writer(site);
        (0..3).for_each(|object| fold_batches(&log, 5 * object..5 * object + 5));
        log.prune_archive(Prune::new(Duration::ZERO).force(true)).unwrap();
        flip(&Path::new(&place.url).join(&place.names_ending(".ids")[0]), 200);
        assert!(place.archive().verify(quietly).unwrap().findings[0].to_string().contains(".ids"));
        let (log, report) = place.rehearsed_and_restored(site, RestoreTo::End.into());
        assert!(report.ids_lost);
        assert_eq!(send(&log, 12).unwrap(), 24..26);
        assert!(assert_fails!(send(&log, 3), Error::Corrupt { .. }).contains("the ids of positions 0..20"));
        assert!(log.accept_loss(0..0, false).unwrap().accepted_lost_ids);
        assert_eq!(send(&log, 15).unwrap(), 30..32);
    });
}
