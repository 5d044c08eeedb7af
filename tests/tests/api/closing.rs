//! Closing a handle, also while other threads are inside it.

use std::thread;

use firmlog::{Batch, Clock, Error, Log, Mode, Result, Trim};
use firmlog_tests::{
    PATIENCE, assert_fails, assert_holds, block_on, each_backend, fill, let_others_block, payload, read_all,
    readable, tag_of,
};

#[test]
fn closing_and_dropping_both_drain_the_queue() {
    each_backend(|site| {
        let submit = |log: &Log, first| {
            for position in first..first + 500 {
                log.submit(&payload(position, 1000)).unwrap();
            }
        };
        let closed = site.rolling_writer();
        submit(&closed, 0);
        closed.close().unwrap();
        submit(&site.writer(), 500);
        assert_holds(&site.open(Mode::Read), 0..1000);
    });
}

#[test]
fn a_closed_handle_refuses_everything_but_another_close_and_a_wait_for_its_records() {
    each_backend(|site| {
        let log = site.writer();
        fill(&log, 1, 3, 16);
        log.close().unwrap();
        assert_fails!(log.append(b"x"), Error::Closed);
        assert_fails!(log.submit(b"x"), Error::Closed);
        assert_fails!(log.try_submit_batch(Batch::new(&["x"])), Error::Closed);
        assert_fails!(block_on(log.append_async(b"x")), Error::Closed);
        assert_fails!(log.read(None), Error::Closed);
        assert_fails!(log.mark("orders"), Error::Closed);
        assert_fails!(log.next_position(), Error::Closed);
        assert_fails!(log.position_at(0, Clock::Arrival), Error::Closed);
        assert_fails!(log.trim(Trim::new().before(3).exact(true)), Error::Closed);
        assert_fails!(log.status(), Error::Closed);
        assert_fails!(log.wait(3, None), Error::Closed);
        log.wait(2, None).unwrap();
        log.close().unwrap();
        assert_holds(&site.writer(), 0..3);
    });
}

#[test]
fn a_reader_that_outlives_its_handle_is_closed_and_keeps_no_lock() {
    each_backend(|site| {
        let log = site.writer();
        fill(&log, 1, 3, 16);
        let mut reader = log.read(None).unwrap();
        drop(log);
        assert_fails!(reader.next_record(), Error::Closed);
        assert_fails!(reader.wait(None), Error::Closed);
        assert_holds(&site.writer(), 0..3);
    });
}

#[test]
fn closing_wakes_every_kind_of_follower() {
    each_backend(|site| {
        for mode in [Mode::Append, Mode::Maintain, Mode::Read] {
            let log = site.open(mode);
            let [mut blocking, mut awaiting, mut polling] = [(); 3].map(|()| log.read(None).unwrap());
            polling.fd().unwrap();
            assert!(polling.next_record().unwrap().is_none());
            thread::scope(|scope| {
                scope.spawn(|| assert_fails!(blocking.wait(None), Error::Closed));
                scope.spawn(|| assert_fails!(block_on(awaiting.wait_async()), Error::Closed));
                let fd = polling.fd().unwrap();
                let_others_block();
                log.close().unwrap();
                assert!(readable(fd, PATIENCE));
            });
            assert_fails!(polling.next_record(), Error::Closed);
        }
    });
}

type Append = fn(&Log, &[u8]) -> Result<u64>;

/// Appends until the log is closed, and returns the positions and tags that it accepted.
fn append_until_closed(log: &Log, append: Append, first_tag: u64, len: usize) -> Vec<(u64, u64)> {
    let accepted = |tag| match append(log, &payload(tag, len)) {
        Ok(position) => Some((position, tag)),
        Err(Error::Closed) => None,
        Err(error) => panic!("{error}"),
    };
    (first_tag..).map_while(accepted).collect()
}

fn submit_and_wait(log: &Log, data: &[u8]) -> Result<u64> {
    let position = log.submit(data)?;
    log.wait(position, None).expect("a close commits what was submitted");
    Ok(position)
}

#[test]
fn an_append_that_races_a_close_is_either_stored_or_refused() {
    let callers: [(Append, usize); 5] = [
        (Log::append, 100),
        (Log::append, 10_000),
        (|log, data| block_on(log.append_async(data)), 100),
        (submit_and_wait, 100),
        (Log::submit, 1 << 20),
    ];
    each_backend(|site| {
        for round in 0..8 {
            let site = site.beside(&format!("log-{round}"));
            let log = &if round % 2 == 0 { site.writer() } else { site.rolling_writer() };
            let mut accepted: Vec<_> = thread::scope(|scope| {
                let start = |(caller, (append, len)): (u64, _)| {
                    scope.spawn(move || append_until_closed(log, append, caller << 32, len))
                };
                let threads: Vec<_> = (0..).zip(callers).map(start).collect();
                log.read(None).unwrap().wait(None).unwrap();
                thread::sleep(std::time::Duration::from_millis(3 * round));
                scope.spawn(|| log.close().unwrap());
                log.close().unwrap();
                threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
            });
            accepted.sort();
            let stored = read_all(&site.writer());
            assert!(stored.iter().map(|record| (record.position, tag_of(&record.data))).eq(accepted));
        }
    });
}
