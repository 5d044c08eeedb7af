//! A sync fails, and later ones would succeed without saving anything.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use firmlog::{Error, Log, Trim};
use firmlog_simulation::{Fault, Machine, Step};

use crate::support::*;

/// Holds the next sync back until it is dropped.
struct Gate {
    arrival: Receiver<()>,
    _release: Sender<()>,
}

impl Gate {
    fn before_next_sync(machine: &Machine) -> Self {
        let ((arrive, arrival), (release, released)) = (channel(), channel());
        let once = Mutex::new(Some((arrive, released)));
        machine.watch(move |step| {
            let ends = once.lock().unwrap().take_if(|_| step == Step::Sync);
            if let Some((arrive, released)) = ends {
                arrive.send(()).unwrap();
                released.recv().unwrap_err();
            }
        });
        Self { arrival, _release: release }
    }

    fn wait_for_sync(&self) {
        self.arrival.recv_timeout(Duration::from_secs(60)).expect("the commit syncs");
    }
}

fn wait_until_submitted(log: &Log, position: u64) {
    while let Err(Error::InvalidArgument(_)) = log.wait(position, Some(Duration::ZERO)) {
        thread::yield_now();
    }
}

#[test]
fn one_failed_sync_under_concurrent_appenders_leaves_the_whole_group_in_doubt() {
    const APPENDERS: u64 = 8;
    let all = records(0..2 + APPENDERS, 1000);
    let machine = Machine::new(1);
    let log = open(&machine);
    log.append(&all[0]).unwrap();
    let beside = open_reader(&machine);

    // The appenders gather behind a sync that succeeds, and share the next one, which fails.
    let gate = Gate::before_next_sync(&machine);
    let results: Vec<_> = thread::scope(|scope| {
        let leader = scope.spawn(|| log.append(&all[1]));
        gate.wait_for_sync();
        let group: Vec<_> = all[2..].iter().map(|record| scope.spawn(|| log.append(record))).collect();
        wait_until_submitted(&log, 1 + APPENDERS);
        let second_gate = Gate::before_next_sync(&machine);
        drop(gate);
        second_gate.wait_for_sync();
        let seen = [contents(&log), contents(&beside)];
        machine.arm(0, Fault::FailedSync);
        drop(second_gate);
        assert!(seen.iter().all(|seen| *seen == all[..2]), "a reader saw the group before its sync");
        assert_eq!(leader.join().unwrap().unwrap(), 1);
        group.into_iter().map(|appender| appender.join().unwrap()).collect()
    });
    let in_doubt = results.into_iter().flat_map(|result| match result {
        Err(Error::OutcomeUnknown { positions, .. }) => positions,
        result => panic!("an appender got {result:?}"),
    });
    let mut in_doubt: Vec<u64> = in_doubt.collect();
    in_doubt.sort_unstable();
    assert_eq!(in_doubt, Vec::from_iter(2..2 + APPENDERS));

    let steps = machine.steps();
    assert!(matches!(log.append(b"later"), Err(Error::Stopped { .. })));
    assert!(matches!(log.submit(b"later"), Err(Error::Stopped { .. })));
    assert!(matches!(log.trim(Trim::new().before(1)), Err(Error::Stopped { .. })));
    assert!(matches!(log.sync(), Err(Error::OutcomeUnknown { .. })));
    assert_holds(&log, &all[..2], "through the stopped handle");
    let guest = machine.spawn_guest().open(&firmlog::Options::new().mode(firmlog::Mode::Read)).unwrap();
    assert_holds(&guest, &all[..2], "through a handle that cannot recover");
    assert_eq!(machine.steps(), steps, "the stopped handle went on writing");

    let reopened = open(&machine);
    assert_eq!(reopened.append(b"later").unwrap(), 2 + APPENDERS);
}

#[test]
fn what_is_visible_after_a_failed_sync_and_a_reopen_survives_a_power_cut() {
    // In the slot alone, in home blocks too, and in several patches.
    for bytes in [100, 10_000, 700_000] {
        let all =
            [records(0..1, 70_000), records(1..2, 1000), records(2..3, bytes), records(3..4, 1000)].concat();
        let machine = Machine::new(1);
        let log = machine.spawn().open(&small_segments().segment_bytes(1 << 20)).unwrap();
        append_each(&log, &all[..1]);
        // The segment grows to its full size now, so that the next sync is the commit's.
        log.step_background().unwrap();
        append_each(&log, &all[1..2]);
        machine.arm(0, Fault::FailedSync);
        assert!(matches!(log.append(&all[2]), Err(Error::OutcomeUnknown { .. })));

        let steps = machine.steps();
        assert!(matches!(log.close(), Err(Error::OutcomeUnknown { positions, .. }) if positions == (2..3)));
        assert_eq!(machine.steps(), steps, "close wrote something");

        let log = open(&machine);
        assert_holds(&log, &all[..3], "the bytes are still readable");
        for (crashed, cut) in after_cuts(&machine, 4) {
            assert_holds(&open(&crashed), &all[..3], &cut);
        }
        log.append(&all[3]).unwrap();
        for (crashed, cut) in after_cuts(&machine, 4) {
            assert_holds(&open(&crashed), &all, &cut);
        }
    }
}

#[test]
fn get_gives_no_record_before_its_sync_or_after_that_has_failed() {
    let (all, machine) = (records(0..2, 1000), Machine::new(1));
    let log = open(&machine);
    log.append(&all[0]).unwrap();
    // From here on, the writer adds its commits to the cache.
    assert_eq!(log.get(0).unwrap().data, all[0]);

    let gate = Gate::before_next_sync(&machine);
    thread::scope(|scope| {
        let append = scope.spawn(|| log.append(&all[1]));
        gate.wait_for_sync();
        let during_sync = log.get(1);
        machine.arm(0, Fault::FailedSync);
        drop(gate);
        assert!(matches!(during_sync, Err(Error::InvalidArgument(_))));
        assert!(matches!(append.join().unwrap(), Err(Error::OutcomeUnknown { .. })));
    });
    assert!(matches!(log.get(1), Err(Error::InvalidArgument(_))));
}
