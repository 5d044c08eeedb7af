//! Making a new log from an archive.

use std::fs;
use std::ops::ControlFlow;
use std::time::Duration;

use firmlog::{Batch, Error, KeptBecause, Log, Mode, RestoreTo, Retention, Trim};
use firmlog_tests::{assert_fails, assert_holds, fill, now_ns, payload, read_all, role};

use crate::place::{Place, everything, everywhere, flip, fold_tens, on_directory};

/// Appends 10 records, and marks them as applied.
fn apply(log: &Log, source: &str) {
    let start = log.next_position().unwrap();
    let records: Vec<_> = (start..start + 10).map(|position| payload(position, 1000)).collect();
    log.append_batch(Batch::new(&records).mark(source, start + 10)).unwrap();
}

#[test]
fn a_mistaken_trim_is_undone() {
    everywhere(|site, place| {
        let log = place.writer(site);
        (0..30).for_each(|_| apply(&log, "orders"));
        let mut policy = Retention::new(Some(Duration::from_millis(1)));
        policy.max_records = Some(0);
        policy.exact = true;
        let records = read_all(&log);
        log.set_retention(policy).unwrap();
        log.archive().unwrap();
        log.trim(everything()).unwrap();
        assert_eq!(read_all(&log), []);

        let restored = place.restored(site, RestoreTo::End);
        let status = restored.status().unwrap();
        let (origin, retention) = (status.origin.unwrap(), status.retention.unwrap());
        assert!(restored.id() != log.id() && status.archive.is_none());
        assert_eq!(
            (origin.id, origin.position, restored.mark("orders").unwrap()),
            (log.id(), 300, Some(300))
        );
        assert_eq!((retention.policy, retention.kept_because), (policy, Some(KeptBecause::Paused)));
        assert_fails!(restored.apply_retention(false), Error::InvalidArgument(_));
        std::thread::sleep(Duration::from_millis(20));
        assert!(read_all(&restored) == records);
        assert_eq!(restored.position_at(records[150].arrival_ns, firmlog::Clock::Arrival).unwrap(), 150);

        restored.set_retention(policy).unwrap();
        assert_eq!(restored.apply_retention(false).unwrap().earliest_position, 300);
    });
}

#[test]
fn a_restore_to_a_position_has_whole_batches_and_the_marks_as_of_its_end() {
    on_directory(|site, place| {
        let log = place.writer(site);
        for batch in 0..9 {
            apply(&log, ["even", "odd"][batch % 2]);
            if batch % 3 == 2 {
                log.archive().unwrap();
            }
        }
        for before in [0, 1, 10, 19, 20, 29, 30, 31, 45, 60, 89, 90] {
            let (restored, end) = (place.restored(site, RestoreTo::Before(before)), before / 10 * 10);
            assert_holds(&restored, 0..end);
            let last = |first| (first..=end).step_by(20).last();
            assert_eq!(
                (restored.mark("even").unwrap(), restored.mark("odd").unwrap()),
                (last(10), last(20)),
                "{before}"
            );
        }
        let refusal = assert_fails!(
            place.archive().restore(site.beside("far").path, RestoreTo::Before(91)),
            Error::Archive { .. }
        );
        assert!(refusal.contains("ends at position 90"), "{refusal}");
    });
}

#[test]
fn records_that_were_submitted_one_by_one_are_each_a_batch() {
    on_directory(|site, place| {
        let log = place.writer(site);
        for position in 0..3000 {
            log.submit(&payload(position, 20)).unwrap();
        }
        log.wait_archived(2999, None).unwrap();
        for before in [1, 1234, 2999] {
            assert_holds(&place.restored(site, RestoreTo::Before(before)), 0..before);
        }
    });
}

#[test]
fn a_restore_to_an_instant_ends_there_or_fails() {
    everywhere(|site, place| {
        let (log, mut instants) = (place.writer(site), vec![now_ns()]);
        for batch in 0..4 {
            apply(&log, "orders");
            instants.push(now_ns());
            if batch % 2 == 1 {
                log.archive().unwrap();
            }
        }
        for (batches, &when_ns) in (1..).zip(&instants[1..]) {
            let restored = place.restored(site, RestoreTo::Until(when_ns));
            assert_holds(&restored, 0..10 * batches);
            assert_eq!(restored.mark("orders").unwrap(), Some(10 * batches));
        }
        assert_holds(&place.restored(site, RestoreTo::Until(read_all(&log)[25].arrival_ns)), 0..30);

        apply(&log, "orders");
        for unreachable in [instants[0], now_ns()] {
            let path = site.beside("unreachable").path;
            assert_fails!(
                place.archive().restore(&path, RestoreTo::Until(unreachable)),
                Error::Archive { .. }
            );
            assert!(!path.exists());
        }
    });
}

#[test]
fn marks_without_records_and_marks_of_trimmed_records_are_restored() {
    on_directory(|site, place| {
        let log = site.rolling_writer();
        for source in ["gone", "both", "other", "both", "other"] {
            apply(&log, source);
        }
        log.trim(Trim::new().before(25).exact(true)).unwrap();
        drop(log);
        let log = place.writer(site);
        log.archive().unwrap();
        log.append_batch(Batch::<&[u8]>::new(&[]).mark("bare", 7)).unwrap();
        log.archive().unwrap();
        assert_eq!(place.restored(site, RestoreTo::End).status().unwrap().marks, log.status().unwrap().marks);

        // As of 30 "both" was 20, which only a trimmed record said.
        let path = site.beside("early").path;
        assert!(place.archive().restore(&path, RestoreTo::Before(30)).unwrap().marks_lost);
        assert_fails!(Log::open(path).unwrap().mark("both"), Error::Corrupt { .. });
    });
}

#[test]
fn a_restore_never_writes_over_a_log() {
    on_directory(|site, place| {
        fold_tens(&place.writer(site), 2);
        for to in [RestoreTo::End, RestoreTo::TakeOver] {
            let before = site.contents();
            assert_fails!(place.archive().restore(&site.path, to), Error::Exists { .. });
            assert!(site.contents() == before);
        }
        assert_eq!(place.count_objects(), 3, "a refused take-over has left a fence");
        fs::remove_file(site.path.join("firmlog.control")).unwrap();
        assert_fails!(place.archive().restore(&site.path, RestoreTo::End), Error::Exists { .. });
        assert_eq!(site.segment_starts(), [0]);
    });
}

#[test]
fn a_restore_that_fails_or_is_interrupted_leaves_nothing() {
    on_directory(|site, place| {
        fold_tens(&place.writer(site), 5);
        let (new, existing) = (site.beside("new"), site.beside("existing"));
        fs::create_dir(&existing.path).unwrap();
        let names = || fs::read_dir(site.path.parent().unwrap()).unwrap().count();
        let before = names();
        for target in [&new, &existing] {
            let stop_midway = |done: firmlog::Progress| match done.records {
                30 => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            };
            assert_fails!(
                place.archive().restore_with(&target.path, RestoreTo::End, stop_midway),
                Error::Interrupted
            );
            flip(&place.object(4), 500);
            assert_fails!(place.archive().restore(&target.path, RestoreTo::TakeOver), Error::Corrupt { positions, .. } if *positions == (30..40));
            flip(&place.object(4), 500);
        }
        assert_eq!((names(), existing.files().len(), place.count_objects()), (before, 0, 6));
    });
}

#[test]
fn a_killed_restore_leaves_no_log_and_can_be_run_again() {
    let restorer = role("restorer", |site, parent| {
        let _ = Place::hear(parent).archive().restore_with(&site.path, RestoreTo::End, |done| {
            if done.records == 200 {
                parent.say("midway");
                parent.linger();
            }
            ControlFlow::Continue(())
        });
    });
    on_directory(|site, place| {
        let log = place.writer(site);
        for _ in 0..3 {
            fill(&log, 10, 10, 1000);
            log.archive().unwrap();
        }
        let (new, existing) = (site.beside("new"), site.beside("existing"));
        fs::create_dir(&existing.path).unwrap();
        for target in [&new, &existing] {
            let mut child = restorer.start(target);
            place.tell(&child);
            child.expect("midway");
            assert_fails!(place.archive().restore(&target.path, RestoreTo::End), Error::Locked { .. });
            child.kill();
            child.wait();
            assert_fails!(target.options().mode(Mode::Read).open(&target.path), Error::NotFound { .. });
            assert!(!new.path.exists() || target.path == existing.path);
            if target.path == existing.path {
                assert!(
                    assert_fails!(Log::open(&target.path), Error::InvalidArgument(_))
                        .contains("run it again")
                );
            }
            place.archive().restore(&target.path, RestoreTo::Before(100)).unwrap();
            assert_holds(&target.writer(), 0..100);
            assert_eq!(target.files().len(), 2 + 3, "{:?}", target.files());
        }
    });
}
