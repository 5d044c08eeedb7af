//! Reading many records at once, without waiting.

use std::ops::Range;

use firmlog::{Batch, Chunk, ChunkEnd, Error, NO_TIMESTAMP, Trim};
use firmlog_tests::{PATIENCE, assert_fails, each_backend, fill, payload, readable, tag_of};

const ANY: usize = usize::MAX;

#[track_caller]
fn assert_has(chunk: &Chunk, positions: Range<u64>) {
    assert_eq!(chunk.positions(), positions);
    for (index, position) in positions.enumerate() {
        let record = chunk.get(index).unwrap();
        assert_eq!((record.position, tag_of(record.data)), (position, position));
    }
    assert!(chunk.get(chunk.len()).is_none());
}

#[test]
fn a_read_says_why_it_stopped() {
    each_backend(|site| {
        let log = site.rolling_writer();
        fill(&log, 100, 10, 200);
        let (mut reader, mut chunk) = (log.read(None).unwrap().until(1001), Chunk::new(0));
        assert_eq!(reader.read_chunk(&mut chunk, 7, ANY).unwrap(), ChunkEnd::Full);
        assert_has(&chunk, 0..7);
        assert_eq!(reader.read_chunk(&mut chunk, ANY, 2001).unwrap(), ChunkEnd::Full);
        assert_has(&chunk, 0..11);
        assert_eq!(reader.read_chunk(&mut chunk, ANY, ANY).unwrap(), ChunkEnd::CaughtUp);
        assert_has(&chunk, 0..1000);
        fill(&log, 1, 5, 200);
        assert_eq!(reader.read_chunk(&mut chunk, ANY, ANY).unwrap(), ChunkEnd::Finished);
        drop((reader, log));
        assert_has(&chunk, 0..1001);
    });
}

#[test]
fn any_mix_of_reads_skips_and_splits_gives_each_record_once() {
    each_backend(|site| {
        let log = site.writer();
        let records: Vec<_> =
            (0..3000).map(|position| payload(position, 8 + position as usize * 37 % 500)).collect();
        log.append_batch(Batch::new(&records)).unwrap();
        let (mut reader, mut chunk, mut next) = (log.read(None).unwrap(), Chunk::new(0), 0);
        for step in 0.. {
            reader.read_chunk(&mut chunk, [0, 5, 90][step % 3], [1, 4000, ANY, 700][step % 4]).unwrap();
            if chunk.is_empty() {
                break;
            }
            let (max_records, max_bytes) = ([1, ANY, 4, 90, 5][step % 5], [4000, 1, ANY][step / 5 % 3]);
            let front = chunk.split_front(max_records, max_bytes).unwrap();
            assert_has(&front, next..next + front.len() as u64);
            assert!(
                front.len() == 1
                    || (2..=max_records).contains(&front.len()) && front.data().1.len() <= max_bytes
            );
            next = front.positions().end + chunk.len().min(step % 7) as u64;
            chunk.skip(step % 7);
            assert_has(&chunk, next..reader.position());
        }
        assert_eq!(next, 3000);
    });
}

#[test]
fn the_columns_hold_the_records_and_a_split_moves_them_without_a_copy() {
    each_backend(|site| {
        let log = site.writer();
        log.append_batch(Batch::new(&["a", "", "bcd"]).timestamps(&[5, NO_TIMESTAMP, 7])).unwrap();
        let mut chunk = Chunk::new(0);
        log.read(None).unwrap().read_chunk(&mut chunk, ANY, ANY).unwrap();
        let address = chunk.data().1.as_ptr();
        let mut all = chunk.split_front(ANY, ANY).unwrap();
        assert_eq!((all.data().1.as_ptr(), chunk.positions()), (address, 3..3));
        assert_eq!(all.get(2), log.read(Some(2)).unwrap().next_record().unwrap());
        all.skip(1);
        assert_eq!(all.data(), (&[1, 1, 4][..], &b"abcd"[..]));
        assert_eq!((all.timestamps_ns(), all.get(0).unwrap().timestamp_ns), (&[NO_TIMESTAMP, 7][..], None));
        assert_eq!(all.arrivals_ns(), [all.get(0).unwrap().arrival_ns; 2]);
    });
}

#[test]
fn an_error_comes_only_after_the_records_before_it_are_taken() {
    each_backend(|site| {
        let log = site.writer();
        fill(&log, 1, 10, 16);
        let (mut reader, mut chunk) = (log.read(None).unwrap(), Chunk::new(0));
        reader.read_chunk(&mut chunk, 3, ANY).unwrap();
        log.trim(Trim::new().before(5).exact(true)).unwrap();
        assert_eq!(reader.read_chunk(&mut chunk, ANY, ANY).unwrap(), ChunkEnd::BeforeError);
        assert_has(&chunk, 0..3);
        chunk.skip(3);
        assert!(reader.next_if_ready().is_none());
        assert_fails!(reader.read_chunk(&mut chunk, ANY, ANY), Error::Trimmed { position: 3, .. });
    });
}

#[test]
fn a_gap_is_reported_once_however_often_a_read_stops_before_it() {
    each_backend(|site| {
        let log = site.rolling_writer();
        fill(&log, 300, 1, 1000);
        drop(log);
        let lost = site.segment_starts()[1]..site.segment_starts()[2];
        std::fs::remove_file(site.path.join(format!("{:020}.flog", lost.start))).unwrap();
        let log = site.writer();
        log.accept_loss(lost.clone(), false).unwrap();

        let (mut reader, mut chunk) = (log.read(None).unwrap(), Chunk::new(0));
        for _ in 0..2 {
            assert_eq!(reader.read_chunk(&mut chunk, ANY, ANY).unwrap(), ChunkEnd::BeforeError);
            assert!(reader.next_if_ready().is_none());
            assert_eq!(reader.position(), lost.start);
        }
        assert_has(&chunk.split_front(ANY, ANY).unwrap(), 0..lost.start);
        assert_fails!(reader.read_chunk(&mut chunk, ANY, ANY), Error::Gap { positions } if *positions == lost);
        assert_eq!(chunk.positions(), lost.end..lost.end);
        assert_eq!(reader.next_if_ready().unwrap().position, lost.end);
        assert_eq!(reader.read_chunk(&mut chunk, ANY, ANY).unwrap(), ChunkEnd::CaughtUp);
        assert_has(&chunk, lost.end + 1..300);
    });
}

#[test]
fn the_descriptor_wakes_a_reader_that_has_caught_up() {
    each_backend(|site| {
        let log = site.writer();
        let (mut reader, mut chunk) = (log.read(None).unwrap(), Chunk::new(0));
        reader.fd().unwrap();
        for end in 1..=5 {
            assert_eq!(reader.read_chunk(&mut chunk, ANY, ANY).unwrap(), ChunkEnd::CaughtUp);
            assert_has(&chunk, 0..end - 1);
            fill(&log, 1, 1, 16);
            assert!(readable(reader.fd().unwrap(), PATIENCE));
        }
    });
}

#[test]
fn a_chunk_that_the_reader_does_not_continue_is_refused() {
    each_backend(|site| {
        let log = site.writer();
        fill(&log, 1, 10, 16);
        let mut chunk = Chunk::new(77);
        log.read(None).unwrap().read_chunk(&mut chunk, 3, ANY).unwrap();
        assert_fails!(log.read(Some(4)).unwrap().read_chunk(&mut chunk, ANY, ANY), Error::InvalidArgument(_));
        assert_has(&chunk, 0..3);
    });
}
