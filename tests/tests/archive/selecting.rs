//! Keys in the archive, and reading it by key, by time and in reverse.

use std::fs;
use std::time::Duration;

use firmlog::{
    Batch, Chunk, ChunkEnd, Error, Log, Moment, OwnedRecord, Prune, ReadOptions, Reader, RestoreTo, Trim,
};
use firmlog_tests::{PATIENCE, assert_fails, fill, payload};

use crate::place::{append_each, everything, fold_tens, on_directory, quietly, rot_record};

const ANY: usize = usize::MAX;

fn archived() -> ReadOptions {
    ReadOptions::new().archive(true)
}

/// Folds 8 objects, each of two batches of 5 records, and returns the records. Every third has the key `a`.
pub fn fold_keyed(log: &Log) -> Vec<OwnedRecord> {
    for first in (0..80).step_by(5) {
        let data = Vec::from_iter((first..first + 5).map(|at| payload(at, 1000)));
        let keys =
            Vec::from_iter((first..first + 5).map(|at| [Some(&b"a"[..]), Some(b""), None][at as usize % 3]));
        log.append_batch(Batch::new(&data).keys(&keys)).unwrap();
        if first % 10 == 5 {
            log.archive().unwrap();
        }
    }
    log.await_upkeep().unwrap();
    Vec::from_iter((0..80).map(|at| log.get(at).unwrap()))
}

#[track_caller]
fn assert_gives<'a>(log: &Log, options: ReadOptions, records: impl Iterator<Item = &'a OwnedRecord>) {
    assert_readers_give([(); 2].map(|()| log.read_with(&options).unwrap()), records);
}

/// Reads with calls that wait for the archive, and with calls that do not.
#[track_caller]
pub fn assert_readers_give<'a>(readers: [Reader; 2], records: impl Iterator<Item = &'a OwnedRecord>) {
    let [mut waiting, mut polling] = readers;
    let mut chunk = Chunk::new(0);
    while polling.read_chunk(&mut chunk, ANY, ANY).unwrap() == ChunkEnd::Downloading {
        assert!(polling.wait(Some(PATIENCE)).unwrap() || polling.is_finished());
    }
    for record in records {
        assert_eq!(waiting.next_record().unwrap(), Some(record.as_record()));
        assert_eq!(chunk.get(0), Some(record.as_record()));
        chunk.skip(1);
    }
    assert!(waiting.next_record().unwrap().is_none() && chunk.is_empty());
}

#[test]
fn keys_come_back_from_a_repair_and_a_restore() {
    on_directory(|site, place| {
        let log = place.writer(site);
        let records = fold_keyed(&log);
        rot_record(site, 22, 1000);
        assert_eq!(log.repair_from_archive(false, quietly).unwrap().segments, 1);
        assert_gives(&log, ReadOptions::new(), records.iter());
        assert_gives(&place.restored(site, RestoreTo::End), ReadOptions::new(), records.iter());
    });
}

#[test]
fn every_option_reaches_across_objects_into_the_log() {
    on_directory(|site, place| {
        let log = place.writer(site);
        let records = fold_keyed(&log);
        log.trim(Trim::new().before(63).exact(true)).unwrap();
        let [since, until] = [15, 45].map(|at| Moment::At(records[at].arrival_ns));
        assert_gives(&log, archived().reverse(true), records.iter().rev());
        assert_gives(&log, archived().key("a"), records.iter().step_by(3));
        assert_gives(&log, archived().last(30), records[50..].iter());
        assert_gives(&log, archived().key("a").last(20), records[21..].iter().step_by(3));
        assert_gives(&log, archived().since(since).until(until).reverse(true), records[15..45].iter().rev());

        let mut reader = log.read_with(&archived()).unwrap();
        for position in [37, 32, 70, 5, 39] {
            reader.read_chunk(&mut Chunk::new(0), 3, ANY).unwrap();
            reader.seek(position).unwrap();
            assert_eq!(reader.next_record().unwrap(), Some(records[position as usize].as_record()));
        }

        let (mut reader, mut chunk) = (log.read_with(&archived().position(0)).unwrap(), Chunk::new(0));
        while reader.read_whole_batches(&mut chunk, ANY, ANY).unwrap() == ChunkEnd::Downloading {
            assert_eq!(chunk.len() % 5, 0);
            assert!(reader.wait(Some(PATIENCE)).unwrap());
        }
        assert_eq!(chunk.position_column(), Vec::from_iter(0..80));

        log.prune_archive(Prune::new(Duration::ZERO)).unwrap();
        assert_fails!(log.read_with(&archived().since(since)), Error::Trimmed { earliest_position: 60, .. });
        assert_gives(&log, archived().since(Moment::At(records[60].arrival_ns)), records[60..].iter());
        assert_gives(&log, archived().reverse(true), records[60..].iter().rev());
    });
}

#[test]
fn in_reverse_an_archived_gap_and_a_missing_object_are_reported() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 3);
        append_each(&log, 70);
        rot_record(site, 40, 1000);
        rot_record(site, 41, 1000);
        log.accept_loss(40..42, false).unwrap();
        log.archive().unwrap();
        log.trim(everything()).unwrap();
        fs::remove_file(place.object(2)).unwrap();

        let mut reader = log.read_with(&archived().reverse(true).position(42)).unwrap();
        assert_eq!(reader.next_record().unwrap().unwrap().position, 42);
        assert_fails!(reader.next_record(), Error::Gap { positions } if *positions == (40..42));
        for position in (20..40).rev() {
            assert_eq!(reader.next_record().unwrap().unwrap().position, position);
        }
        assert_fails!(reader.next_record(), Error::Corrupt { positions, .. } if *positions == (10..20));
        reader.seek(9).unwrap();
        assert_eq!(reader.next_record().unwrap().unwrap().position, 9);
    });
}

#[test]
fn a_batch_that_damage_cuts_short_is_held_back_and_then_counts_as_part_of_the_gap() {
    on_directory(|site, place| {
        let log = place.options(site).open(&site.path).unwrap();
        fill(&log, 3, 10, 40_000);
        rot_record(site, 15, 40_000);
        let (mut reader, mut chunk) = (log.read(None).unwrap(), Chunk::new(0));
        assert_eq!(reader.read_whole_batches(&mut chunk, ANY, ANY).unwrap(), ChunkEnd::BeforeError);
        assert_eq!(chunk.positions(), 0..10);
        chunk.skip(10);
        for _ in 0..2 {
            assert_fails!(reader.read_whole_batches(&mut chunk, ANY, ANY), Error::Corrupt { .. });
            assert_eq!((chunk.len(), reader.position()), (0, 10));
        }
        let lost = log.accept_loss(0..30, false).unwrap().gaps[0].clone();
        assert!(lost.start > 10 && lost.end < 20);
        let gap = 10..lost.end;
        assert_fails!(reader.read_whole_batches(&mut chunk, ANY, ANY), Error::Gap { positions } if *positions == gap);
        reader.read_whole_batches(&mut chunk, ANY, ANY).unwrap();
        assert_eq!(chunk.positions(), lost.end..30);
    });
}
