//! Upgrades of the logs that firmlog 0.1 left in tests/released, interrupted at every step.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use firmlog::disk::{Access, Caching, Disk, Lock};
use firmlog::{ConsumerOptions, Error, Log, Mode, Options, Pending};
use firmlog_simulation::{Fault, Loss, Machine, Step};
use firmlog_tests::{Stored, scratch};

use crate::support::*;

const BILLING: &str = "consumers/billing.consumer";

/// A machine with one of the released logs.
fn released(name: &str) -> Machine {
    let (folder, machine) = (scratch(), Machine::new(1));
    let tarball = Path::new(env!("CARGO_MANIFEST_DIR")).join("../released/format-1/files.tar.gz");
    let mut tar = Command::new("tar");
    tar.arg("-xzf").arg(tarball).arg("-C").arg(folder.path()).args(["--no-same-owner", name]);
    assert!(tar.status().unwrap().success());
    machine.spawn().subfolder("consumers", true).unwrap();
    for prefix in ["", "consumers/"] {
        for entry in fs::read_dir(folder.path().join(name).join(prefix)).unwrap().map(Result::unwrap) {
            if entry.path().is_file() {
                let name = format!("{prefix}{}", entry.file_name().display());
                machine.set_file(&name, &fs::read(entry.path()).unwrap());
            }
        }
    }
    machine
}

/// Like [`released`], with bookmarks that this version has made. The log itself stays as it was.
fn released_with_bookmarks(name: &str) -> Machine {
    let machine = released(name);
    let subscriber = machine.spawn_subscriber().open(&Options::new().mode(Mode::Read)).unwrap();
    subscriber.consumer("billing", ConsumerOptions::new().hold(true)).unwrap().commit(2).unwrap();
    let group = subscriber.group("mailers", ConsumerOptions::new()).unwrap();
    assert_eq!(group.claim("worker", 3, Duration::from_secs(60), Some(Duration::ZERO)).unwrap().len(), 3);
    machine.fork(1)
}

/// The format of each copy of each bookmark that a power cut has not torn, as firmlog 0.1 would find it.
fn bookmark_formats(machine: &Machine) -> Vec<u8> {
    let names = machine.file_names().into_iter().filter(|name| name.starts_with("consumers/"));
    names.flat_map(|name| formats_of(machine, &name)).collect()
}

fn formats_of(machine: &Machine, name: &str) -> Vec<u8> {
    let bytes = machine.file(name).unwrap();
    let copy_bytes = if name.ends_with(".group") { 1 << 20 } else { 4096 };
    bytes.chunks(copy_bytes).take(2).filter_map(|copy| Some(copy.strip_prefix(b"firmlogK")?[0])).collect()
}

/// Likewise for the settings. Firmlog 0.1 refuses the log as soon as one copy is in format 2.
fn log_formats(machine: &Machine) -> Vec<u8> {
    let bytes = machine.file("firmlog.control").unwrap();
    [0, 320 << 10].iter().filter_map(|&at| Some(bytes[at..].strip_prefix(b"firmlogC")?[0])).collect()
}

/// Everything that an upgrade must keep.
#[derive(PartialEq)]
struct Holdings {
    /// `None` is a gap.
    records: Vec<Option<Stored>>,
    marks: Vec<(String, u64)>,
    /// Each one's name, position, hold and pending records.
    bookmarks: Vec<(String, u64, bool, Vec<Pending>)>,
}

impl Holdings {
    fn of(log: &Log) -> Self {
        let (status, mut reader) = (log.status().unwrap(), log.read(None).unwrap());
        assert_eq!(status.damage, [""; 0]);
        let records = std::iter::from_fn(|| match reader.next_record() {
            Err(Error::Gap { .. }) => Some(None),
            record => record.unwrap().map(|record| Some(record.into())),
        });
        let bookmarks = status.consumers.into_iter().map(|found| {
            let group = found.is_group.then(|| log.group(&found.name, ConsumerOptions::new()).unwrap());
            let pending = group.map(|group| group.pending().unwrap()).unwrap_or_default();
            (found.name, found.position, found.hold, pending)
        });
        Self { records: records.collect(), marks: status.marks, bookmarks: bookmarks.collect() }
    }

    #[track_caller]
    fn assert_kept(&self, log: &Log, context: &str) {
        let found = Self::of(log);
        assert_eq!((&found.marks, &found.bookmarks), (&self.marks, &self.bookmarks), "{context}");
        assert!(found == *self, "{context}: the records differ");
    }
}

/// Without a change to the settings, which would hide a step of the upgrade that is missing.
fn open_writer(machine: &Machine) -> firmlog::Result<Log> {
    machine.spawn().open(&Options::new().lock_timeout(Some(Duration::ZERO)))
}

fn assert_upgrades(machine: &Machine, expected: &Holdings, context: &str) {
    let log = open_writer(machine).unwrap_or_else(|error| panic!("{context}: {error}"));
    expected.assert_kept(&log, context);
    assert_eq!(log.status().unwrap().format_version, 2, "{context}");
    let names = machine.file_names().into_iter().filter(|name| name.starts_with("consumers/"));
    for formats in names.map(|name| formats_of(machine, &name)) {
        assert!(
            formats.contains(&2) && !formats.contains(&1),
            "{context}: a bookmark has formats {formats:?}"
        );
    }
    machine.set_free_bytes(None);
    let end = log.next_position().unwrap();
    assert_eq!(log.append(b"new").unwrap_or_else(|error| panic!("{context}: {error}")), end);
}

/// `records` and `marks` are what tests/released says of the log.
fn interrupt_at_every_step(original: &Machine, records: usize, marks: usize) {
    let expected = Holdings::of(&open_reader(&original.fork(0)));
    assert_eq!((expected.records.len(), expected.marks.len()), (records, marks));
    assert!(expected.bookmarks.iter().any(|(.., pending)| !pending.is_empty()));
    for free_bytes in [None, Some(0)] {
        let machine = original.fork(1);
        machine.set_free_bytes(free_bytes);
        let mut steps = before_each_step(&machine, || drop(open_writer(&machine).unwrap()));
        assert!(steps.len() > 20, "there was nothing to upgrade");
        steps.push((Step::Sync, machine));
        for (step, (_, stopped)) in steps.iter().enumerate() {
            // The moment of the upgrade gets more of the ways in which a power cut can go.
            let random = if matches!(log_formats(stopped)[..], [1, 2] | [2, 1]) { 12 } else { 1 };
            for (crashed, how) in after_cuts(stopped, random).chain([(stopped.fork(2), "a kill".to_owned())])
            {
                let context = format!("{how} at step {step}, with {free_bytes:?} bytes free");
                let looked_at = crashed.fork(3);
                let reader = open_reader(&looked_at);
                expected.assert_kept(&reader, &context);
                if reader.status().unwrap().format_version == 1 {
                    assert!(!bookmark_formats(&looked_at).contains(&2), "{context}: a bookmark went first");
                }
                assert_upgrades(&crashed, &expected, &context);
            }
        }
    }
}

#[test]
fn a_crash_at_every_step_of_upgrading_a_closed_log_loses_nothing() {
    interrupt_at_every_step(&released("trimmed"), 239, 3);
}

#[test]
fn a_crash_at_every_step_of_upgrading_a_crashed_log_loses_nothing() {
    interrupt_at_every_step(&released_with_bookmarks("crashed"), 146, 2);
}

#[test]
fn a_failed_write_or_sync_at_every_step_of_an_upgrade_loses_nothing() {
    let original = released_with_bookmarks("crashed");
    let expected = Holdings::of(&open_reader(&original.fork(0)));
    for fault in [Fault::FailedSync, Fault::FailedWrite] {
        for step in 0.. {
            let machine = original.fork(step);
            machine.arm(step, fault);
            let opened = open_writer(&machine);
            if machine.disarm().is_none() {
                assert!(step > 20, "there was nothing to upgrade");
                break;
            }
            let context = format!("{fault:?} at step {step}");
            assert!(opened.is_err(), "{context} went unreported");
            // The second upgrade builds on bytes that the drive may not have, and the power cut shows that.
            let retried = machine.fork(step);
            let log = open_writer(&retried).unwrap_or_else(|error| panic!("{context}: {error}"));
            retried.cut_power_losing(Loss::Everything);
            drop(log);
            assert!(!log_formats(&retried).contains(&1), "{context}: format 1 could still come back");
            assert_upgrades(&retried, &expected, &context);
        }
    }
}

#[test]
fn a_bookmark_is_written_in_the_format_of_its_log() {
    let machine = released_with_bookmarks("crashed");
    let reader = open_reader(&machine);
    let billing = reader.consumer("billing", ConsumerOptions::new()).unwrap();
    billing.commit(3).unwrap();
    let group = reader.group("mailers", ConsumerOptions::new()).unwrap();
    assert_eq!(bookmark_formats(&machine), [1; 4]);

    drop(open_writer(&machine).unwrap());
    assert_eq!(bookmark_formats(&machine), [2; 4]);
    // An acknowledgement does not look at the log, so this handle has not seen the upgrade.
    assert_eq!(group.ack(&[0]).unwrap(), 1);
    assert_eq!(bookmark_formats(&machine), [2; 4]);
    reader.consumer("audit", ConsumerOptions::new()).unwrap();
    assert_eq!(bookmark_formats(&machine), [2; 6]);
}

#[test]
fn a_stopped_consumer_does_not_hold_up_an_upgrade_and_its_bookmark_is_converted_later() {
    let machine = released("trimmed");
    let stopped = Disk::open(&machine.spawn(), BILLING, Access::Write, Caching::Direct).unwrap();
    assert!(stopped.try_lock(Lock::Change).unwrap());
    // That is too few calls to wait a minute for the lock.
    machine.set_call_budget(3000);
    let log = machine.spawn().open(&Options::new()).unwrap();
    log.append(b"new").unwrap();
    assert_eq!(bookmark_formats(&machine), [2, 2, 1, 1, 2, 2]);
    drop(stopped);

    let restarted = machine.fork(0);
    drop(open_writer(&restarted).unwrap());
    assert_eq!(formats_of(&restarted, BILLING), [2, 2], "the next writer converts it");
    log.consumer("billing", ConsumerOptions::new()).unwrap().commit(211).unwrap();
    assert_eq!(formats_of(&machine, BILLING), [2, 2], "its next change converts it");
}

#[test]
fn a_bookmark_that_changes_during_an_upgrade_never_gets_ahead_of_its_log() {
    let machine = released("trimmed");
    for (step, (_, killed)) in before_each_step(&machine, || drop(open_writer(&machine))).iter().enumerate() {
        // This user cannot finish the upgrade.
        let subscriber = killed.spawn_subscriber().open(&Options::new().mode(Mode::Read)).unwrap();
        subscriber.consumer("billing", ConsumerOptions::new()).unwrap().commit(211).unwrap();
        killed.cut_power_losing(Loss::Everything);
        let status = killed.spawn_guest().open(&Options::new().mode(Mode::Read)).unwrap().status().unwrap();
        assert_eq!(status.consumers[1].position, 211, "step {step}");
        assert!(log_formats(killed).contains(&2) || formats_of(killed, BILLING) == [1, 1], "step {step}");
    }
}

#[test]
fn a_group_of_format_1_refuses_the_new_options_and_can_give_records_back() {
    let machine = released_with_bookmarks("trimmed");
    let reader = open_reader(&machine);
    for name in ["mailers", "new"] {
        let refusal = reader.group(name, ConsumerOptions::new().ordered(true)).unwrap_err();
        assert!(refusal.to_string().contains("upgrade the log"), "{refusal}");
    }
    let group = reader.group("mailers", ConsumerOptions::new()).unwrap();
    let first = group.pending().unwrap()[0].position;
    assert_eq!(group.nack(&[first], Duration::ZERO).unwrap(), 1);
    let again = &group.claim("other", 1, Duration::from_secs(60), Some(Duration::ZERO)).unwrap()[0];
    assert_eq!((again.position, again.deliveries, bookmark_formats(&machine)), (first, 2, vec![1; 6]));
}

#[test]
fn an_upgraded_group_gets_its_journal_atomically_and_works_without_the_space_for_it() {
    // With long names, its copies lie where a short file has its journal.
    for (worker, needs_space) in [("w".to_owned(), false), ("w".repeat(80), true)] {
        let machine = released("closed");
        let reader = open_reader(&machine);
        let group = reader.group("late", ConsumerOptions::new()).unwrap();
        let claimed = group.claim(&worker, 60, Duration::from_secs(60), Some(Duration::ZERO)).unwrap();
        assert_eq!(claimed.len(), 60);
        drop(open_writer(&machine).unwrap());
        machine.set_free_bytes(Some(0));
        let mut before = group.pending().unwrap();
        if needs_space {
            assert_eq!(group.ack(&[before.remove(0).position]).unwrap(), 1);
            let refusal = reader.group("late", ConsumerOptions::new().max_deliveries(3));
            assert!(matches!(refusal, Err(Error::NoSpace { .. })), "{refusal:?}");
            machine.set_free_bytes(None);
        }
        let bytes = group.lag().unwrap().bytes - claimed[usize::from(needs_space)].data.len() as u64;
        let steps = before_each_step(&machine, || assert_eq!(group.ack(&[before[0].position]).unwrap(), 1));
        for pair in steps.windows(2).filter(|pair| pair.iter().any(|(step, _)| *step == Step::Sync)) {
            for (cut, context) in after_cuts(&pair[1].1, 2) {
                let log = open_reader(&cut);
                let group = log.group("late", ConsumerOptions::new()).unwrap();
                let found = group.pending().unwrap();
                assert!(found == before || found == before[1..], "{context}");
                group.ack(&[before[0].position]).unwrap();
                assert_eq!(group.lag().unwrap().bytes, bytes, "{context}");
            }
        }
        machine.set_free_bytes(Some(0));
        reader.group("late", ConsumerOptions::new().max_deliveries(3)).unwrap();
    }
}

#[test]
fn an_upgraded_consumer_commits_with_one_sync_once_its_file_can_grow() {
    let machine = released_with_bookmarks("trimmed");
    let log = open_writer(&machine).unwrap();
    append_each(&log, &records(0..3, 10));
    let (consumer, end) =
        (log.consumer("billing", ConsumerOptions::new()).unwrap(), log.next_position().unwrap());
    let syncs = [(Some(0), end - 2), (None, end - 1), (Some(0), end)].map(|(free_bytes, position)| {
        machine.set_free_bytes(free_bytes);
        let steps = before_each_step(&machine, || consumer.commit(position).unwrap());
        steps.iter().filter(|(step, _)| *step == Step::Sync).count()
    });
    assert_eq!((syncs, consumer.position().unwrap()), ([2, 3, 1], end));
}

#[test]
fn a_failure_while_a_large_group_gets_its_journal_loses_nothing() {
    let (released, name) = (released("trimmed"), "w".repeat(80));
    let packers = |log: &Log| log.group("packers", ConsumerOptions::new());
    let claims =
        packers(&open_reader(&released)).unwrap().claim(&name, 60, Duration::from_secs(60), None).unwrap();
    assert_eq!(claims.len(), 60, "they have to fill more than a block");
    for fault in [Fault::FailedWrite, Fault::FailedSync] {
        for steps in 0.. {
            let machine = released.fork(steps);
            machine.arm(steps, fault);
            let _ = open_writer(&machine).and_then(|log| packers(&log)?.ack(&[claims[0].position]));
            if !machine.has_fault_struck() {
                break;
            }
            for (cut, context) in after_cuts(&machine, 0) {
                let pending = packers(&open_reader(&cut)).and_then(|group| Ok(group.pending()?.len()));
                assert!(matches!(pending, Ok(59 | 60)), "{fault:?} at {steps}, {context}: {pending:?}");
            }
        }
    }
}
