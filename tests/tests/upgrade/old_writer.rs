//! The first stage of an upgrade: everything is new but the writer.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use firmlog::{ConsumerOptions, Error, Mode, Trim};
use firmlog_tests::{PATIENCE, Site, assert_fails, each_backend};

use crate::old::{Old, assert_holds, format_of, record};

const ROUNDS: u64 = 30;
const RECORDS_A_ROUND: u64 = 40;
const END: u64 = ROUNDS * RECORDS_A_ROUND;

#[track_caller]
fn assert_0_1_reads(site: &Site, positions: Range<u64>) {
    let printed = Old::start(site, "read DIR").succeeds();
    assert!(printed.into_iter().eq(positions.map(record)), "firmlog 0.1 reads other records");
    Old::start(site, "scrub DIR").succeeds();
    Old::start(site, "status DIR --check").succeeds();
}

fn holding() -> ConsumerOptions {
    ConsumerOptions::new().hold(true)
}

/// Follows the log to its end as the consumer `billing`.
fn consume(site: &Site) {
    let log = site.open(Mode::Read);
    let consumer = log.consumer("billing", holding()).unwrap();
    let mut reader = consumer.read().unwrap();
    for position in 0..END {
        assert!(reader.wait(Some(PATIENCE)).unwrap(), "record {position} never came");
        assert!(reader.next_record().unwrap().unwrap().data == record(position).as_bytes());
        if position % 25 == 0 {
            consumer.commit(position).unwrap();
        }
    }
    consumer.commit(END - 1).unwrap();
}

/// Finishes every record as a worker of the group `mailers`, but for the last.
fn work(site: &Site) {
    let log = site.open(Mode::Read);
    let (group, mut next) = (log.group("mailers", holding()).unwrap(), 0);
    while next < END {
        let claims = group.claim("worker", 50, Duration::from_secs(3600), Some(PATIENCE)).unwrap();
        assert!(!claims.is_empty(), "record {next} never came");
        for claim in &claims {
            assert!((claim.position, &claim.data[..]) == (next, record(next).as_bytes()));
            next += 1;
        }
        let finished = claims.iter().map(|claim| claim.position).filter(|&position| position < END - 1);
        group.ack(&Vec::from_iter(finished)).unwrap();
    }
}

#[test]
fn a_rolling_0_1_writer_goes_on_beside_new_readers_consumers_and_trims() {
    each_backend(|site| {
        let mut writer = Old::writer(site);
        writer.append(0..RECORDS_A_ROUND);
        let operator = site.open(Mode::Maintain);
        // One bookmark comes from each version.
        operator.group("mailers", holding()).unwrap();
        Old::start(site, "consumer create DIR billing --hold").succeeds();

        thread::scope(|scope| {
            scope.spawn(|| consume(site));
            scope.spawn(|| work(site));
            let writing = scope.spawn(|| {
                for start in (1..ROUNDS).map(|round| round * RECORDS_A_ROUND) {
                    writer.append(start..start + RECORDS_A_ROUND);
                }
            });
            for exact in [true, false].into_iter().cycle().take_while(|_| !writing.is_finished()) {
                operator.trim(Trim::new().max_records(200).exact(exact)).unwrap();
                let status = site.open(Mode::Read).status().unwrap();
                assert_eq!((status.format_version, status.writer_alive, status.damage), (1, true, vec![]));
            }
        });
        let earliest = operator.trim(Trim::new().max_records(150).exact(true)).unwrap().earliest_position;
        assert_eq!(earliest, END - 150);
        assert!(operator.scrub().unwrap().ok());
        assert_holds(&site.open(Mode::Read), earliest..END);
        assert_0_1_reads(site, earliest..END);
        assert!(Old::start(site, "consumer pending DIR mailers").succeeds().concat().contains("worker"));
        Old::start(site, &format!("consumer ack DIR mailers {}", END - 1)).succeeds();
        assert_eq!(operator.group("mailers", holding()).unwrap().pending().unwrap(), []);
        assert!(Old::start(site, "read DIR --consumer billing").succeeds() == [record(END - 1)]);

        writer.append(END..END + 100);
        writer.succeeds();
        assert_0_1_reads(site, earliest..END + 100);
        assert_eq!(format_of(&operator), 1);
    });
}

#[test]
fn a_new_reader_recovers_a_killed_0_1_writers_log_in_format_1() {
    each_backend(|site| {
        for start in [0, 100, 200] {
            Old::writer(site).append(start..start + 100);
            let log = site.open(Mode::Read);
            assert_holds(&log, 0..start + 100);
            assert_eq!(format_of(&log), 1);
        }
        assert_0_1_reads(site, 0..300);
    });
}

#[test]
fn a_new_writer_upgrades_nothing_while_a_0_1_writer_lives() {
    each_backend(|site| {
        let mut writer = Old::writer(site);
        writer.append(0..100);
        let follower = site.open(Mode::Read);
        let mut reader = follower.read(Some(100)).unwrap();
        let refusal = assert_fails!(site.options().open(&site.path), Error::Locked { .. });
        assert!(refusal.contains("a writer in process"), "{refusal}");
        writer.append(100..200);
        assert_0_1_reads(site, 0..200);

        drop(writer);
        let log = site.writer();
        assert_eq!(log.append(record(200).as_bytes()).unwrap(), 200);
        for position in 100..=200 {
            assert!(reader.wait(Some(PATIENCE)).unwrap(), "record {position} never came");
            assert!(reader.next_record().unwrap().unwrap().data == record(position).as_bytes());
        }
        assert_eq!(format_of(&follower), 2);
    });
}
