//! Reading on into the archive.

use std::fs;

use firmlog::{ConsumerOptions, Error, RestoreTo, Trim};
use firmlog_tests::{assert_fails, fill, tag_of};

use crate::place::{append_each, everything, everywhere, flip, fold_tens, on_directory, rot_record};

#[test]
fn a_consumer_that_fell_behind_catches_up_without_loss() {
    everywhere(|site, place| {
        let log = place.writer(site);
        let consumer = log.consumer("late", ConsumerOptions::new()).unwrap();
        fold_tens(&log, 9);
        consumer.commit(15).unwrap();
        fill(&log, 1, 10, 100);
        log.trim(Trim::new().before(75).exact(true)).unwrap();
        assert_fails!(consumer.read(), Error::Trimmed { position: 15, earliest_position: 75 });

        let mut reader = consumer.read_archived().unwrap();
        for position in 15..100 {
            assert_eq!(tag_of(reader.next_record().unwrap().unwrap().data), position);
            consumer.commit(position + 1).unwrap();
        }
        assert!(reader.next_record().unwrap().is_none());
        assert_eq!(consumer.lag().unwrap().lost_records, 0);
    });
}

#[test]
fn a_reader_that_trims_keep_overtaking_misses_nothing() {
    on_directory(|site, place| {
        let log = place.writer(site);
        let mut reader = log.read_archived(None).unwrap();
        for round in 0..30 {
            fill(&log, 5, 4, 3000);
            log.archive().unwrap();
            log.trim(if round % 3 == 0 { everything() } else { Trim::new().max_records(round) }).unwrap();
            for position in round * 17..(round + 1) * 17 {
                assert_eq!(tag_of(reader.next_record().unwrap().unwrap().data), position);
            }
        }
    });
}

#[test]
fn a_lost_object_is_an_error_that_names_its_positions_and_hides_no_other() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 9);
        log.trim(everything()).unwrap();
        fs::remove_file(place.object(5)).unwrap();
        flip(&place.object(7), 700);
        let read_from = |start| {
            let mut reader = log.read_archived(Some(start)).unwrap();
            loop {
                match reader.next_record().map(|record| record.is_some()) {
                    Ok(true) => {}
                    Ok(false) => return (reader.position(), 0..0),
                    Err(Error::Corrupt { positions, .. }) => return (reader.position(), positions),
                    Err(error) => panic!("{error}"),
                }
            }
        };
        assert_eq!([0, 45, 50, 70].map(read_from), [(40, 40..50), (45, 45..50), (60, 60..70), (90, 0..0)]);
    });
}

#[test]
fn damage_stops_the_fold_and_an_accepted_gap_stays_a_gap() {
    on_directory(|site, place| {
        let log = place.writer(site);
        append_each(&log, 100);
        rot_record(site, 30, 1000);
        assert_fails!(log.archive(), Error::Corrupt { positions, .. } if *positions == (30..31));
        assert_eq!(log.trim(everything()).unwrap().earliest_position, 30);
        log.accept_loss(30..31, false).unwrap();
        assert_eq!(log.archive().unwrap(), 100);
        assert_fails!(log.wait_archived(30, None), Error::Gap { .. });
        log.trim(everything()).unwrap();

        let restored = place.restored(site, RestoreTo::End);
        for mut reader in [log.read_archived(Some(29)).unwrap(), restored.read(Some(29)).unwrap()] {
            assert_eq!(tag_of(reader.next_record().unwrap().unwrap().data), 29);
            assert_fails!(reader.next_record(), Error::Gap { positions } if *positions == (30..31));
            assert_eq!(tag_of(reader.next_record().unwrap().unwrap().data), 31);
        }
        for end in [30, 31, 32] {
            assert_eq!(place.restored(site, RestoreTo::Before(end)).append(b"next").unwrap(), end);
        }
    });
}

#[test]
fn a_search_by_time_finds_trimmed_records_in_the_archive() {
    on_directory(|site, place| {
        let log = place.writer(site);
        for timestamps in [[10, 90], [20, 30], [95, 40], [50, 99]] {
            log.append_batch(firmlog::Batch::new(&["a", "b"]).timestamps(&timestamps)).unwrap();
            log.archive().unwrap();
        }
        let arrivals = firmlog_tests::read_all(&log).into_iter().map(|record| record.arrival_ns);
        let searches: Vec<_> = (arrivals.flat_map(|ns| [ns, ns + 1]).map(|ns| (ns, firmlog::Clock::Arrival)))
            .chain([0, 11, 91, 96, 100].map(|ns| (ns, firmlog::Clock::Writer)))
            .map(|(ns, clock)| (ns, clock, log.position_at(ns, clock).unwrap()))
            .collect();
        for before in 0..=8 {
            log.trim(firmlog::Trim::new().before(before).exact(true)).unwrap();
            for &(ns, clock, expected) in &searches {
                assert_eq!(log.position_at_archived(ns, clock).unwrap(), expected, "{ns} by {clock:?}");
            }
        }
        log.prune_archive(firmlog::Prune::new(std::time::Duration::ZERO)).unwrap();
        assert_eq!(log.position_at_archived(0, firmlog::Clock::Arrival).unwrap(), 6);
    });
}

#[test]
fn a_reader_that_a_prune_overtakes_hears_of_a_trim_and_not_of_damage() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 30);
        log.trim(everything()).unwrap();
        let mut reader = log.read_archived(None).unwrap();
        reader.next_record().unwrap();
        place.archive().prune(std::time::Duration::ZERO, false).unwrap();
        let mut results = std::iter::repeat_with(|| reader.next_record().map(drop)).take(300);
        assert_fails!(results.find(Result::is_err).unwrap(), Error::Trimmed { earliest_position: 290, .. });
    });
}
