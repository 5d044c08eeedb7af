//! Reading trimmed records without waiting for the archive.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use firmlog::{Chunk, ChunkEnd, Error, Log, ReadOptions, Reader, Trim};
use firmlog_tests::{PATIENCE, assert_fails, block_on, fill, readable, tag_of};

use crate::place::{append_each, everything, fold_tens, on_directory, rot_record};

const ANY: usize = usize::MAX;

/// Making this reader does not ask the archive.
fn follow_from(log: &Log, position: u64) -> Reader {
    log.read_with(&ReadOptions::new().archive(true).position(position).follow(true)).unwrap()
}

/// Reads until something other than a download stops it.
fn read_on(
    reader: &mut Reader,
    chunk: &mut Chunk,
    wait: fn(&mut Reader) -> bool,
) -> firmlog::Result<ChunkEnd> {
    loop {
        match reader.read_chunk(chunk, ANY, ANY)? {
            ChunkEnd::Downloading => assert!(wait(reader), "the download's end woke nobody"),
            end => return Ok(end),
        }
    }
}

fn sleep(reader: &mut Reader) -> bool {
    reader.wait(Some(PATIENCE)).unwrap()
}

fn tags(chunk: &Chunk) -> Vec<u64> {
    (0..chunk.len()).map(|index| tag_of(chunk.get(index).unwrap().data)).collect()
}

#[test]
fn each_kind_of_wait_leads_through_the_archive_into_the_log() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 5);
        log.trim(Trim::new().before(35).exact(true)).unwrap();
        let waits: [fn(&mut Reader) -> bool; 3] = [
            sleep,
            |reader| block_on(reader.wait_async()).unwrap(),
            |reader| readable(reader.fd().unwrap(), PATIENCE),
        ];
        for wait in waits {
            let (mut reader, mut chunk) = (follow_from(&log, 3), Chunk::new(0));
            assert_eq!(read_on(&mut reader, &mut chunk, wait).unwrap(), ChunkEnd::CaughtUp);
            assert_eq!(tags(&chunk), Vec::from_iter(3..50));
        }
    });
}

#[test]
fn an_archive_that_hangs_holds_up_neither_a_read_nor_a_timeout() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 2);
        let (gate, connect) = (Arc::new(Mutex::new(())), place.connector());
        let shut = gate.lock().unwrap();
        let hanging = site.options().mode(firmlog::Mode::Read).connector({
            let gate = gate.clone();
            move |url, create| {
                drop(gate.lock());
                connect(url, create)
            }
        });
        let guest = hanging.open(&site.path).unwrap();
        let (mut follower, mut chunk) = (follow_from(&guest, 20), Chunk::new(0));
        assert_eq!(follower.read_chunk(&mut chunk, ANY, ANY).unwrap(), ChunkEnd::CaughtUp);

        // A trim overtakes the follower between its read and its wait.
        fold_tens(&log, 1);
        log.trim(everything()).unwrap();
        assert!(!follower.wait(Some(Duration::from_millis(10))).unwrap());
        assert_eq!(follower.read_chunk(&mut chunk, ANY, ANY).unwrap(), ChunkEnd::Downloading);
        assert!(follower.next_if_ready().is_none());
        assert_fails!(
            firmlog::interruptible(|| true, || follower.next_record().map(drop)),
            Error::Interrupted
        );

        drop(shut);
        assert_eq!(tag_of(follower.next_record().unwrap().unwrap().data), 20);
        assert_eq!(read_on(&mut follower, &mut chunk, sleep).unwrap(), ChunkEnd::CaughtUp);
        assert_eq!(tags(&chunk), Vec::from_iter(21..30));
    });
}

#[test]
fn a_missing_object_is_reported_after_the_records_before_it_and_reading_can_go_on() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 3);
        log.trim(everything()).unwrap();
        let (lost, aside) = (place.object(2), site.beside("aside").path);
        std::fs::rename(&lost, &aside).unwrap();
        let (mut reader, mut chunk) = (follow_from(&log, 0), Chunk::new(0));
        assert_eq!(read_on(&mut reader, &mut chunk, sleep).unwrap(), ChunkEnd::BeforeError);
        assert_eq!(tags(&chunk.split_front(ANY, ANY).unwrap()), Vec::from_iter(0..10));
        assert_fails!(read_on(&mut reader, &mut chunk, sleep), Error::Corrupt { .. });
        std::fs::rename(&aside, &lost).unwrap();
        read_on(&mut reader, &mut chunk, sleep).unwrap();
        assert_eq!(tags(&chunk), Vec::from_iter(10..30));
    });
}

#[test]
fn a_gap_in_the_archive_is_reported_once() {
    on_directory(|site, place| {
        let log = place.writer(site);
        append_each(&log, 100);
        rot_record(site, 30, 1000);
        log.accept_loss(30..31, false).unwrap();
        log.archive().unwrap();
        log.trim(everything()).unwrap();
        let (mut reader, mut chunk) = (follow_from(&log, 0), Chunk::new(0));
        assert_eq!(read_on(&mut reader, &mut chunk, sleep).unwrap(), ChunkEnd::BeforeError);
        assert_eq!(tags(&chunk.split_front(ANY, ANY).unwrap()), Vec::from_iter(0..30));
        assert_fails!(read_on(&mut reader, &mut chunk, sleep), Error::Gap { positions } if *positions == (30..31));
        read_on(&mut reader, &mut chunk, sleep).unwrap();
        assert_eq!(tags(&chunk), Vec::from_iter(31..100));
    });
}

#[test]
fn what_was_trimmed_before_the_archive_was_set_is_still_trimmed() {
    on_directory(|site, place| {
        let log = place.open(site, firmlog::Mode::Append);
        fill(&log, 1, 10, 16);
        log.trim(Trim::new().before(5).exact(true)).unwrap();
        for url in [None, Some(&*place.url)] {
            if url.is_some() {
                log.set_archive(url).unwrap();
                log.archive().unwrap();
            }
            let read = read_on(&mut follow_from(&log, 2), &mut Chunk::new(0), sleep);
            assert_fails!(read, Error::Trimmed { position: 2, earliest_position: 5 });
        }
    });
}
