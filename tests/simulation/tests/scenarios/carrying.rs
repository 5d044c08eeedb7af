//! Crashes and lost requests while the archive takes consumers and ids, and gives them back.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::time::Duration;

use firmlog::{Batch, ConsumerOptions, Error, Log, Mode, Options, Prune, Restore, RestoreTo, Trim};
use firmlog_simulation::{Bucket, Loss, Machine};

use crate::archive::{MISHAPS, archived_log, crashes, open_with};
use crate::support::*;

/// The consumer's position, and the group's pending records.
type Progress = (u64, Vec<u64>);

fn send(log: &Log, number: u64) -> u64 {
    log.append_batch(Batch::new(&records(number..number + 1, 50)).id(&number.to_le_bytes())).unwrap().start
}

/// Appends three records, and lets the consumer and the group finish two of them.
fn work(log: &Log) {
    let (start, options) = (log.next_position().unwrap(), ConsumerOptions::new().hold(true));
    (start..start + 3).for_each(|number| assert_eq!(send(log, number), number));
    log.consumer("billing", options).unwrap().commit(start + 2).unwrap();
    let group = log.group("workers", options).unwrap();
    group.claim("one", 3, Duration::from_secs(3600), None).unwrap();
    group.ack(&[start, start + 2]).unwrap();
}

fn progress(log: &Log) -> Progress {
    let existing = ConsumerOptions::new().create(false);
    let pending = log.group("workers", existing).unwrap().pending().unwrap();
    let position = log.consumer("billing", existing).unwrap().position().unwrap();
    (position, pending.iter().map(|pending| pending.position).collect())
}

fn take_over(bucket: &Bucket, machine: &Machine, request: Restore) -> firmlog::Result<()> {
    bucket.archive().restore_simulated(Box::new(machine.spawn()), request).map(drop)
}

fn heir(bucket: &Bucket) -> Log {
    let (bucket, machine) = (bucket.fork(), Machine::new(99));
    assert!(bucket.archive().verify(|_| ControlFlow::Continue(())).unwrap().ok());
    take_over(&bucket, &machine, RestoreTo::TakeOver.into()).unwrap();
    machine.cut_power_losing(Loss::Everything);
    open_with(&machine, &bucket)
}

/// One round of work is in the archive, and a second is not.
fn half_folded() -> (Machine, Bucket, Log) {
    let (machine, bucket, log) = archived_log(1);
    work(&log);
    log.archive().unwrap();
    work(&log);
    (machine, bucket, log)
}

#[test]
fn a_crash_at_each_step_of_a_fold_leaves_the_old_bookmarks_or_the_new() {
    let ((machine, bucket, log), mut outcomes) = (half_folded(), BTreeSet::new());
    for (crashed, bucket, context) in crashes(&machine, &bucket, || _ = log.archive().unwrap()) {
        outcomes.insert(progress(&heir(&bucket)));
        open_with(&crashed, &bucket).archive().unwrap();
        assert_eq!(progress(&heir(&bucket)), (5, vec![1, 4]), "{context}");
    }
    assert!(outcomes.is_subset(&[(2, vec![1]), (5, vec![1, 4])].into()), "{outcomes:?}");
}

#[test]
fn a_mishap_at_each_request_of_a_fold_is_reported_or_harmless() {
    let ((machine, bucket, log), mut outcomes) = (half_folded(), BTreeSet::new());
    drop(log);
    for mishap in MISHAPS {
        for requests in 0.. {
            let bucket = bucket.fork();
            let log = open_with(&machine.fork(0), &bucket);
            bucket.arm(requests, mishap);
            let folded = log.archive();
            if !bucket.disarm() {
                break;
            }
            let heir = heir(&bucket);
            outcomes.insert((folded.is_ok(), heir.next_position().unwrap(), progress(&heir)));
        }
    }
    let (old, new) = ((2, vec![1]), (5, vec![1, 4]));
    assert_eq!(
        outcomes,
        [(false, 3, old.clone()), (false, 6, old), (false, 6, new.clone()), (true, 6, new)].into()
    );
}

#[test]
fn a_crash_at_each_step_of_a_take_over_leaves_a_log_with_all_its_bookmarks_and_ids_or_none() {
    let ((_, bucket, log), machine, mut outcomes) = (half_folded(), Machine::new(2), BTreeSet::new());
    log.archive().unwrap();
    let request = Restore::new(RestoreTo::TakeOver).start(5);
    for (crashed, bucket, context) in
        crashes(&machine, &bucket, || take_over(&bucket, &machine, request).unwrap())
    {
        let found = crashed.spawn().open(&Options::new().mode(Mode::Read));
        outcomes.insert(found.is_ok());
        if let Err(error) = found {
            assert!(matches!(error, Error::NotFound { .. }), "{context}: {error}");
            take_over(&bucket, &crashed, request).expect(&context);
        }
        let log = open_with(&crashed, &bucket);
        assert_eq!((progress(&log), log.earliest_position().unwrap()), ((5, vec![1, 4]), 1), "{context}");
        assert_eq!(send(&log, 0), 0, "{context}");
    }
    assert_eq!(outcomes, [false, true].into());
}

#[test]
fn a_mishap_at_each_request_of_a_prune_loses_no_id_and_no_bookmark() {
    let (machine, bucket, log) = half_folded();
    log.archive().and_then(|_| log.trim(Trim::new().before(1).exact(true))).unwrap();
    drop(log);
    machine.step_clock(1_000_000);
    let mut starts = BTreeSet::new();
    for mishap in MISHAPS {
        for requests in 0.. {
            let bucket = bucket.fork();
            let log = open_with(&machine.fork(0), &bucket);
            bucket.arm(requests, mishap);
            let _ = log.prune_archive(Prune::new(Duration::ZERO).force(true));
            if !bucket.disarm() {
                break;
            }
            let heir = heir(&bucket);
            starts.insert(heir.earliest_position().unwrap());
            assert_eq!(
                (progress(&heir), send(&heir, 0)),
                ((5, vec![1, 4]), 0),
                "{mishap:?} after {requests}"
            );
        }
    }
    assert_eq!(starts, [0, 3].into());
}
