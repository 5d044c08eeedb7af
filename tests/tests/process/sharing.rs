//! A writer, followers and an operator, each in a process of its own.

use std::thread;

use firmlog::{Batch, Clock, Error, Log, Mode, Trim};
use firmlog_tests::{PATIENCE, assert_fails, assert_holds, each_backend, fill, payload, role, tag_of};

#[test]
fn a_second_writer_is_told_who_holds_the_log() {
    let writer = role("writer", |site, parent| {
        let log = site.writer();
        parent.say("open");
        parent.linger();
        fill(&log, 1, 3, 16);
    });
    each_backend(|site| {
        let holder = writer.start(site);
        holder.expect("open");
        let second = site.options().open(&site.path);
        let message = assert_fails!(second, Error::Locked { pid, .. } if *pid == Some(holder.pid()));
        assert!(message.contains(&holder.pid().to_string()), "{message}");
        assert_eq!(site.open(Mode::Read).status().unwrap().writer_pid, Some(holder.pid()));
        holder.finish();
        assert_holds(&site.writer(), 0..3);
    });
}

#[test]
fn a_follower_is_woken_for_each_record_across_restarts_of_the_writer() {
    let follower = role("follower", |site, parent| {
        let log = site.open(Mode::Read);
        let mut reader = log.read(None).unwrap().until(300);
        // Without a timeout, only the writer can end this wait.
        while reader.wait(None).unwrap() {
            parent.say(tag_of(reader.next_record().unwrap().unwrap().data));
        }
    });
    each_backend(|site| {
        drop(site.rolling_writer());
        let follower = follower.start(site);
        for first in (0..300).step_by(30) {
            let log = site.writer();
            for position in first..first + 30 {
                log.append(&payload(position, 1000)).unwrap();
                assert_eq!(follower.hear::<u64>(), position);
            }
        }
        follower.finish();
    });
}

#[test]
fn a_killed_follower_does_not_hold_up_the_others() {
    let follower = role("follower", |site, parent| {
        let log = site.open(Mode::Read);
        let mut reader = log.read(None).unwrap();
        parent.say("waiting");
        assert!(reader.wait(None).unwrap());
        parent.say("woken");
    });
    each_backend(|site| {
        let log = site.writer();
        let [killed, survivor] = [(); 2].map(|()| follower.start(site));
        killed.expect("waiting");
        survivor.expect("waiting");
        firmlog_tests::let_others_block();
        drop(killed);
        log.append(b"news").unwrap();
        survivor.expect("woken");
    });
}

#[test]
fn a_live_writer_learns_of_an_operators_trim_to_empty_and_goes_on() {
    let operator = role("operator", |site, parent| {
        let log = site.open(Mode::Maintain);
        while parent.listen().is_some() {
            parent.say(log.trim(Trim::new().max_records(0).exact(true)).unwrap().earliest_position);
        }
    });
    each_backend(|site| {
        let log = site.rolling_writer();
        log.append_batch(Batch::<&[u8]>::new(&[]).mark("orders", 812)).unwrap();
        let operator = operator.start(site);
        for next in [100, 200, 300] {
            fill(&log, 100, 1, 2000);
            assert_holds(&log, next - 100..next);
            operator.say("trim");
            assert_eq!(operator.hear::<u64>(), next);
            assert_fails!(log.read(Some(next - 1)), Error::Trimmed { .. });
            assert!(site.segment_starts().len() <= 1);
        }
        operator.finish();
        drop(log);
        let log = site.writer();
        assert_holds(&log, 300..300);
        assert_eq!(log.mark("orders").unwrap(), Some(812));
    });
}

/// Reads up to `end`, starting again at the earliest position whenever a trim overtakes it.
fn read_despite_trims(log: &Log, end: u64) {
    let mut position = 0;
    while position < end {
        let mut reader = log.read(None).unwrap().until(end);
        position = reader.position();
        match reader.wait(Some(PATIENCE)) {
            Ok(_) | Err(Error::Trimmed { .. }) => {}
            Err(error) => panic!("{error}"),
        }
        loop {
            match reader.next_record() {
                Ok(Some(record)) => assert_eq!((record.position, tag_of(record.data)), (position, position)),
                Ok(None) => break,
                Err(Error::Trimmed { position: lost, earliest_position }) => {
                    assert!(lost == position && lost < earliest_position);
                    break;
                }
                Err(error) => panic!("at {position}: {error}"),
            }
            position += 1;
        }
        assert_eq!(log.status().unwrap().damage, [""; 0]);
        assert!(log.position_at(0, Clock::Writer).unwrap() <= log.next_position().unwrap());
    }
}

#[test]
fn readers_racing_trims_and_recycling_get_right_records_or_trimmed() {
    const END: u64 = 8000;
    let operator = role("operator", |site, parent| {
        let log = site.open(Mode::Maintain);
        parent.say("open");
        let mut earliest = 0;
        for exact in [false, true].into_iter().cycle() {
            let done = log.next_position().unwrap() == END;
            let report = log.trim(Trim::new().max_records(20).exact(exact)).unwrap();
            assert!(report.earliest_position >= earliest);
            earliest = report.earliest_position;
            if done {
                break;
            }
        }
    });
    let reader = role("reader", |site, parent| {
        let log = site.open(Mode::Read);
        parent.say("open");
        read_despite_trims(&log, END);
    });
    each_backend(|site| {
        let log = site.rolling_writer();
        let children = [operator.start(site), operator.start(site), reader.start(site)];
        children.iter().for_each(|child| child.expect("open"));
        thread::scope(|scope| {
            scope.spawn(|| read_despite_trims(&log, END));
            (0..END / 20).for_each(|_| fill(&log, 10, 2, 1000));
        });
        children.into_iter().for_each(|child| child.finish());
        let earliest = log.earliest_position().unwrap();
        assert!((END - 100..=END - 20).contains(&earliest), "the log starts at {earliest}");
        drop(log);
        assert_holds(&site.writer(), earliest..END);
    });
}
