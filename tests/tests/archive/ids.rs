//! Ids through restores, take-overs, prunes and repairs.

use std::ops::Range;
use std::time::Duration;

use firmlog::{Batch, Error, Log, Mode, Prune, PruneLimit, RestoreTo, Result};
use firmlog_tests::{assert_fails, eventually, payload};

use crate::place::{everything, on_directory, quietly, rot_record};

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

#[test]
fn a_restore_that_starts_within_the_window_says_that_it_lacks_ids() {
    on_directory(|site, place| {
        let (log, restored) = (place.writer(site), site.beside("restored"));
        (0..3).for_each(|object| fold_batches(&log, 5 * object..5 * object + 5));
        log.prune_archive(Prune::new(Duration::ZERO).force(true)).unwrap();
        assert!(place.archive().restore(&restored.path, RestoreTo::End).unwrap().ids_lost);
        let log = restored.writer();
        assert_eq!(send(&log, 12).unwrap(), 24..26);
        assert!(assert_fails!(send(&log, 3), Error::Corrupt { .. }).contains("the ids of positions 0..20"));
        assert!(log.accept_loss(0..0, false).unwrap().accepted_lost_ids);
        assert_eq!(send(&log, 15).unwrap(), 30..32);
    });
}
