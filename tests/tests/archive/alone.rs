//! Reading an archive without its log.

use std::fs;
use std::ops::Range;
use std::time::Duration;

use firmlog::{
    Archive, Chunk, ChunkEnd, Clock, Compression, Error, Log, Moment, ReadOptions, Reader, RestoreTo,
};
use firmlog_tests::{
    PATIENCE, Requests, append_events, assert_events, assert_fails, block_on, fill, readable, tag_of,
};

use crate::place::{Place, append_each, everywhere, flip, fold_tens, on_directory, rot_record};
use crate::selecting::{assert_readers_give, fold_keyed};

fn all() -> ReadOptions {
    ReadOptions::new()
}

fn arrival(log: &Log, position: u64) -> Moment {
    Moment::At(log.get(position).unwrap().arrival_ns)
}

/// It can neither put nor delete.
fn read_only(place: &Place) -> Archive {
    Requests::count(&place.url, place.connector()).0
}

fn bounds(archive: &Archive) -> Range<u64> {
    archive.earliest_position().unwrap()..archive.next_position().unwrap()
}

#[track_caller]
fn assert_next(reader: &mut Reader, positions: impl Iterator<Item = u64>) {
    for position in positions {
        let record = reader.next_record().unwrap().expect("a record");
        assert_eq!((record.position, tag_of(record.data)), (position, position));
    }
}

#[track_caller]
fn assert_rest(mut reader: Reader, positions: impl Iterator<Item = u64>) {
    assert_next(&mut reader, positions);
    assert!(reader.next_record().unwrap().is_none() && reader.is_finished());
}

#[test]
fn every_option_gives_what_the_log_gives() {
    everywhere(|site, place| {
        let log = place.writer(site);
        let (records, archive) = (fold_keyed(&log), read_only(place));
        let [since, until] = [15, 45].map(|at| arrival(&log, at));
        for (options, positions) in [
            (all(), Vec::from_iter(0..80)),
            (all().position(37).end(52), Vec::from_iter(37..52)),
            (all().position(80), Vec::new()),
            (all().reverse(true), Vec::from_iter((0..80).rev())),
            (all().last(13), Vec::from_iter(67..80)),
            (all().key("a").last(20), Vec::from_iter((21..80).step_by(3))),
            (all().since(since).until(until).key("a"), Vec::from_iter((15..45).step_by(3))),
            (all().since(since).until(until).reverse(true), Vec::from_iter((15..45).rev())),
            (all().since(since).until(until).clock(Clock::Writer), Vec::from_iter(15..45)),
            (all().since(Moment::At(i64::MAX)), Vec::new()),
            (all().until(Moment::At(0)), Vec::new()),
        ] {
            let readers = [(); 2].map(|()| archive.read_with(&options).unwrap());
            assert_readers_give(readers, positions.into_iter().map(|at| &records[at]));
        }
        assert!([79, 0, 41, 40].into_iter().all(|at| archive.get(at).unwrap() == records[at as usize]));
        assert_eq!(archive.position_at(records[47].arrival_ns, Clock::Arrival).unwrap(), 45);
        assert_eq!(archive.position_at(i64::MAX, Clock::Writer).unwrap(), 80);

        let status = archive.status().unwrap();
        assert_eq!((status.id, status.earliest_position..status.next_position), (log.id(), 0..80));
        assert_eq!(
            [status.oldest_arrival_ns, status.newest_arrival_ns],
            [0, 79].map(|at| Some(records[at].arrival_ns))
        );
        assert_eq!((status.objects, status.damage.len()), (place.count_objects() as u64, 0));
    });
}

#[test]
fn a_reader_seeks_and_waits_and_never_passes_its_end() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 3);
        let (mut reader, mut chunk) = (read_only(place).read(None).unwrap().until(u64::MAX), Chunk::new(0));
        fold_tens(&log, 1);
        while reader.read_whole_batches(&mut chunk, 99, usize::MAX).unwrap() == ChunkEnd::Downloading {
            assert!(readable(reader.fd().unwrap(), PATIENCE));
        }
        assert_eq!(chunk.positions(), 0..30);
        assert!(!reader.wait(None).unwrap() && !block_on(reader.wait_async()).unwrap());
        assert_fails!(reader.seek(31), Error::InvalidArgument(_));
        reader.seek(7).unwrap();
        assert!(block_on(reader.wait_async()).unwrap());
        assert_rest(reader.try_clone().unwrap(), 7..30);
    });
}

#[test]
fn a_handle_keeps_up_with_folds_a_take_over_and_a_prune() {
    on_directory(|site, place| {
        let (log, archive) = (place.writer(site), read_only(place));
        assert_eq!((bounds(&archive), archive.status().unwrap().oldest_arrival_ns), (0..0, None));
        fold_tens(&log, 1);
        assert_eq!(bounds(&archive), 0..10);
        fold_tens(&log, 5);
        assert_eq!(archive.get(59).unwrap().position, 59);
        assert_fails!(archive.get(60), Error::InvalidArgument(_));

        let heir = place.restored(site, RestoreTo::TakeOver);
        assert_eq!((bounds(&archive), archive.status().unwrap().id), (0..60, heir.id()));
        fold_tens(&heir, 2);
        assert_rest(archive.read(None).unwrap(), 0..80);
        assert_rest(archive.read_with(&all().reverse(true)).unwrap(), (0..80).rev());

        let mut overtaken = archive.read(None).unwrap();
        place.archive().prune(Duration::ZERO, false).unwrap();
        assert_fails!(overtaken.next_record(), Error::Trimmed { position: 0, earliest_position: 70 });
        assert_eq!(bounds(&archive), 70..80);
        assert_fails!(archive.get(69), Error::Trimmed { earliest_position: 70, .. });
        assert_fails!(archive.read(Some(69)), Error::Trimmed { earliest_position: 70, .. });
        assert_fails!(archive.read_with(&all().since(arrival(&heir, 65))), Error::Trimmed { .. });
        assert_rest(archive.read_with(&all().since(arrival(&heir, 70))).unwrap(), 70..80);
        assert_rest(archive.read_with(&all().last(99)).unwrap(), 70..80);
        assert_eq!(archive.status().unwrap().damage, [""; 0]);
    });
}

#[test]
fn a_gap_is_reported_in_both_directions() {
    on_directory(|site, place| {
        let log = place.writer(site);
        append_each(&log, 70);
        rot_record(site, 10, 1000);
        log.accept_loss(10..11, false).unwrap();
        log.archive().unwrap();
        let archive = read_only(place);
        assert_fails!(archive.get(10), Error::Gap { .. });
        let [mut forwards, mut backwards] =
            [false, true].map(|it| archive.read_with(&all().reverse(it)).unwrap());
        assert_next(&mut forwards, 0..10);
        assert_next(&mut backwards, (11..70).rev());
        for reader in [&mut forwards, &mut backwards] {
            assert_fails!(reader.next_record(), Error::Gap { positions } if *positions == (10..11));
        }
        assert_rest(forwards, 11..70);
        assert_rest(backwards, (0..10).rev());
    });
}

#[test]
fn damage_at_either_end_or_between_is_never_taken_for_the_end() {
    on_directory(|site, place| {
        fold_tens(&place.writer(site), 5);
        [0, 1, 3].into_iter().for_each(|sequence| fs::remove_file(place.object(sequence)).unwrap());
        flip(&place.object(5), 40);
        let archive = read_only(place);
        let mut reader = archive.read(None).unwrap();
        for (lost, intact) in [(0..10, 10..20), (20..30, 30..40)] {
            assert_fails!(reader.next_record(), Error::Corrupt { positions, .. } if *positions == lost);
            reader.seek(intact.start).unwrap();
            assert_next(&mut reader, intact);
        }
        assert_fails!(reader.next_record(), Error::Corrupt { path, .. } if *path == place.object(5));
        assert_fails!(archive.next_position(), Error::Corrupt { .. });
        assert_fails!(archive.get(45), Error::Corrupt { .. });
        assert_fails!(archive.position_at(i64::MAX, Clock::Arrival), Error::Corrupt { .. });
        assert_eq!(archive.status().unwrap().damage.len(), 3);

        flip(&place.object(5), 40);
        assert_rest(archive.read(Some(30)).unwrap(), 30..50);
    });
}

#[test]
fn compressed_objects_and_large_ones_behind_small_ones_are_read() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 5);
        fill(&log, 1, 3, 500_000);
        log.archive().unwrap();
        drop(log);
        let log = place.options(site).compression(Compression::Zstd).open(&site.path).unwrap();
        append_events(&log, 300);
        log.archive().unwrap();
        assert!(fs::metadata(place.object(7)).unwrap().len() < 30_000);
        let mut reader = read_only(place).read(None).unwrap();
        assert_next(&mut reader, 0..53);
        assert_events(&mut reader, 53..353);
    });
}

#[test]
fn only_the_objects_that_are_needed_are_fetched() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 60);
        let (archive, requests) = Requests::count(&place.url, place.connector());
        assert_rest(archive.read_with(&all().since(arrival(&log, 570))).unwrap(), 570..600);
        assert!(matches!(requests.take(), [1, ..=12, 3]));
        assert_rest(archive.read_with(&all().position(105).end(295)).unwrap(), 105..295);
        assert!(matches!(requests.take(), [0, ..=9, 20]));
        // The search for `until` reads one more.
        let hour = all().since(arrival(&log, 200)).until(arrival(&log, 300));
        assert_rest(archive.read_with(&hour).unwrap(), 200..300);
        assert!(matches!(requests.take(), [0, ..=15, 11]));
        assert_rest(archive.read_with(&all().reverse(true).last(25)).unwrap(), (575..600).rev());
        assert!(matches!(requests.take(), [0, _, 3]));
        assert!((400..410).all(|position| archive.get(position).unwrap().position == position));
        assert!(matches!(requests.take(), [0, ..=6, 1]));
    });
}

#[test]
fn what_cannot_work_is_refused() {
    on_directory(|site, place| {
        fs::create_dir(&place.url).unwrap();
        let archive = read_only(place);
        assert!(
            assert_fails!(archive.read(None), Error::Archive { .. }).contains("there is no archive here")
        );
        assert_fails!(archive.status(), Error::Archive { .. });
        fold_tens(&place.writer(site), 1);
        assert!(
            assert_fails!(archive.read_with(&all().follow(true)), Error::InvalidArgument(_))
                .contains("follow the log")
        );
        assert_fails!(archive.read(Some(11)), Error::InvalidArgument(_));
    });
}
