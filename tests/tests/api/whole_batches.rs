//! Chunks that never split an atomic batch.

use firmlog::{Batch, Chunk, ChunkEnd, Clock, Error, Moment, ReadOptions, Trim};
use firmlog_tests::{assert_fails, each_backend, fill};

use crate::selecting::{append_mixed, lose_a_segment};

const ANY: usize = usize::MAX;

#[test]
fn chunks_end_with_a_batch_and_pass_the_bounds_only_for_one_batch_alone() {
    each_backend(|site| {
        let log = site.rolling_writer();
        append_mixed(&log, 100);
        let records = Vec::from_iter((0..log.next_position().unwrap()).map(|at| log.get(at).unwrap()));
        let batch_of = |position: u64| records[..position as usize].iter().filter(|r| r.ends_batch).count();
        assert_eq!(batch_of(records.len() as u64), 100);
        for (options, step) in [(ReadOptions::new(), 1), (ReadOptions::new().key("a"), 3)] {
            for (max_records, max_bytes) in [(1, ANY), (5, ANY), (16, ANY), (ANY, 3000), (ANY, ANY)] {
                let (mut reader, mut seen) = (log.read_with(&options).unwrap(), Vec::new());
                loop {
                    let mut chunk = Chunk::new(0);
                    reader.read_whole_batches(&mut chunk, max_records, max_bytes).unwrap();
                    let Some(&last) = chunk.position_column().last() else { break };
                    let first_batch = batch_of(chunk.positions().start);
                    assert!(seen.last().is_none_or(|&before| batch_of(before) < first_batch));
                    let fits = chunk.len() <= max_records && chunk.data().1.len() <= max_bytes;
                    assert!(fits || batch_of(last) == first_batch);
                    seen.extend(chunk.position_column());
                }
                assert_eq!(seen, Vec::from_iter((0..records.len() as u64).step_by(step)));
            }
        }
    });
}

#[test]
fn a_batch_that_the_end_or_a_trim_cuts_short_is_held_back() {
    each_backend(|site| {
        let log = site.writer();
        fill(&log, 3, 10, 16);
        let (mut reader, mut chunk) = (log.read(None).unwrap().until(15), Chunk::new(0));
        for _ in 0..2 {
            assert_eq!(reader.read_whole_batches(&mut chunk, ANY, ANY).unwrap(), ChunkEnd::Finished);
            assert_eq!((chunk.positions(), reader.position()), (0..10, 10));
            assert!(reader.is_finished());
        }
        assert_eq!(reader.try_clone().unwrap().next_record().unwrap().unwrap().position, 10);
        chunk.skip(10);
        log.trim(Trim::new().before(12).exact(true)).unwrap();
        assert_fails!(reader.read_whole_batches(&mut chunk, ANY, ANY), Error::Trimmed { position: 10, .. });

        let mut reverse = log.read_with(&ReadOptions::new().reverse(true)).unwrap();
        assert_fails!(reverse.read_whole_batches(&mut chunk, ANY, ANY), Error::InvalidArgument(_));
    });
}

#[test]
fn a_batch_before_a_gap_is_given_if_it_is_whole() {
    each_backend(|site| {
        let log = site.rolling_writer();
        fill(&log, 30, 10, 1000);
        let (log, lost) = lose_a_segment(site, log);
        let (mut reader, mut chunk) = (log.read(None).unwrap(), Chunk::new(0));
        assert_eq!(reader.read_whole_batches(&mut chunk, ANY, ANY).unwrap(), ChunkEnd::BeforeError);
        assert_eq!(chunk.positions(), 0..lost.start);
        chunk.skip(ANY);
        assert_fails!(reader.read_whole_batches(&mut chunk, ANY, ANY), Error::Gap { positions } if *positions == lost);
        assert_eq!(reader.read_whole_batches(&mut chunk, ANY, ANY).unwrap(), ChunkEnd::CaughtUp);
        assert_eq!(chunk.positions(), lost.end..300);
    });
}

#[test]
fn submitted_records_that_share_a_frame_each_end_their_own_batch() {
    each_backend(|site| {
        let log = site.writer();
        for _ in 0..50 {
            log.submit(b"alone").unwrap();
        }
        log.append_batch(Batch::new(&["one", "two"])).unwrap();
        let ends = Vec::from_iter((0..52).map(|at| log.get(at).unwrap().ends_batch));
        assert_eq!(ends, Vec::from_iter((0..52).map(|at| at != 50)));
    });
}

#[test]
fn options_that_can_select_part_of_a_batch_are_refused_by_name() {
    each_backend(|site| {
        let log = site.writer();
        fill(&log, 2, 3, 16);
        let by_writer = || ReadOptions::new().clock(Clock::Writer);
        for (options, words) in [
            (ReadOptions::new().last(4), "with last"),
            (ReadOptions::new().last(4).key("a"), "with last"),
            (by_writer().since(Moment::At(5)), "writer's clock"),
            (by_writer().until(Moment::At(5)), "writer's clock"),
        ] {
            let mut reader = log.read_with(&options).unwrap().try_clone().unwrap();
            let read = reader.read_whole_batches(&mut Chunk::new(0), ANY, ANY);
            assert_fails!(read, Error::InvalidArgument(why) if why.contains(words));
        }
    });
}
