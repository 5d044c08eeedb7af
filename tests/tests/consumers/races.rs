//! Processes that make and move holds while others trim as fast as they can.

use std::collections::BTreeSet;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use firmlog::{Error, Log, Mode, Result, Trim};
use firmlog_tests::{each_backend, figure, fill, role, tag_of};

use crate::{holding, plain};

const ROUNDS: u64 = 150;

/// Puts a hold on the earliest record, in one of the three ways. A trim may get there first.
fn hold_the_front(log: &Log, name: &str, round: u64) -> Result<u64> {
    let consumer = match round % 3 {
        0 => log.consumer(name, holding())?,
        1 => {
            let consumer = log.consumer(name, holding().start(log.next_position()?))?;
            consumer.seek(log.earliest_position()?)?;
            consumer
        }
        _ => {
            log.consumer(name, plain())?;
            log.consumer(name, holding())?;
            // It holds whatever was left by then.
            return log.earliest_position();
        }
    };
    consumer.position()
}

#[test]
fn no_trim_passes_a_hold_that_is_made_or_moved_back_meanwhile() {
    let holder = role("holder", |site, parent| {
        let (log, name) = (site.open(Mode::Read), format!("holder-{}", std::process::id()));
        let (operator, mut held) = (site.open(Mode::Maintain), BTreeSet::new());
        for round in 0..ROUNDS {
            match hold_the_front(&log, &name, round) {
                Ok(position) => {
                    // This waits for any trim that is under way.
                    let report = operator.trim(Trim::new().before(0).dry_run(true)).unwrap();
                    assert!(report.earliest_position <= position, "a trim passed the hold at {position}");
                    if let Some(record) = log.read(Some(position)).unwrap().next_record().unwrap() {
                        assert_eq!(tag_of(record.data), position);
                    }
                    held.insert(position);
                }
                Err(Error::Trimmed { .. }) => {}
                Err(error) => panic!("{error}"),
            }
            assert!(matches!(log.delete_consumer(&name), Ok(()) | Err(Error::NoConsumer { .. })));
            thread::sleep(Duration::from_micros(round % 7 * 500));
        }
        parent.say(held.len());
    });
    let trimmer = role("trimmer", |site, _| {
        let log = site.open(Mode::Maintain);
        loop {
            log.trim(Trim::new().max_records(1).exact(true)).unwrap();
            thread::sleep(Duration::from_micros(200));
        }
    });
    each_backend(|site| {
        let log = site.rolling_writer();
        let (holders, trimmers) =
            ([(); 2].map(|()| holder.start(site)), [(); 2].map(|()| trimmer.start(site)));
        let places: usize = thread::scope(|scope| {
            let listener = scope.spawn(|| holders.iter().map(|holder| holder.hear::<usize>()).sum());
            while !listener.is_finished() {
                fill(&log, 1, 1, 2000);
                thread::sleep(Duration::from_micros(200));
            }
            listener.join().unwrap()
        });
        for mut trimmer in trimmers {
            trimmer.kill();
            assert_eq!(trimmer.wait().code(), None, "a trimmer failed");
        }
        figure(&format!("{} holds, at {places} different places", 2 * ROUNDS));
        assert!(places > 10, "the trims hardly ever moved the front");
    });
}

#[test]
fn rivals_that_create_one_bookmark_all_get_the_same() {
    each_backend(|site| {
        let (log, barrier) = (site.writer(), Barrier::new(4));
        fill(&log, 1, 4, 8);
        let rival = |start| {
            let log = site.open(Mode::Read);
            let create = |round| {
                barrier.wait();
                log.consumer(&format!("billing-{round}"), plain().start(start))?.position()
            };
            Vec::from_iter((0..100).map(create))
        };
        let seen = thread::scope(|scope| {
            [0, 1, 2, 3].map(|start| scope.spawn(move || rival(start))).map(|rival| rival.join().unwrap())
        });
        let seen = seen.map(|positions| Vec::from_iter(positions.into_iter().map(Result::unwrap)));
        assert!(seen.iter().all(|positions| *positions == seen[0]), "{seen:?}");
        assert_eq!(std::fs::read_dir(site.path.join("consumers")).unwrap().count(), 100);
    });
}
