//! Consumers and groups in the archive.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use firmlog::{Batch, Check, ConsumerOptions, Error, Group, Log, Mode, Restore, RestoreTo, limits};
use firmlog_tests::{PATIENCE, Site, assert_fails, figure, fill, role, setting};

use crate::meddling::meddling;
use crate::place::{
    Place, eventually, everything, everywhere, flip, fold_tens, on_directory, quietly, rot_record,
};

const HOUR: Duration = Duration::from_secs(3600);

fn claim(group: &Group, count: usize) -> Vec<u64> {
    group
        .claim("worker", count, HOUR, Some(Duration::ZERO))
        .unwrap()
        .iter()
        .map(|claim| claim.position)
        .collect()
}

fn commit(log: &Log, name: &str, position: u64) {
    log.consumer(name, ConsumerOptions::new()).unwrap().commit(position).unwrap();
}

fn positions(log: &Log) -> Vec<(String, u64)> {
    log.status().unwrap().consumers.into_iter().map(|consumer| (consumer.name, consumer.position)).collect()
}

fn with_consumers(to: RestoreTo) -> Restore {
    Restore::new(to).consumers(true)
}

/// The position of the only bookmark that a restore would bring back.
fn archived_position(site: &Site, place: &Place) -> u64 {
    positions(&place.rehearsed_and_restored(site, with_consumers(RestoreTo::End)).0)[0].1
}

#[test]
fn after_a_take_over_an_ordered_group_goes_on_with_its_pending_delayed_dead_and_waiting_records() {
    everywhere(|site, place| {
        let (log, options) =
            (place.writer(site), ConsumerOptions::new().hold(true).ordered(true).max_deliveries(3));
        let append = |log: &Log, key: &str| {
            log.append_batch(Batch::new(&[key]).keys(&[Some(key.as_bytes())])).unwrap()
        };
        ["dead", "done", "leased", "delayed", "leased"].into_iter().for_each(|key| _ = append(&log, key));
        let old = log.group("workers", options).unwrap();
        for _ in 0..3 {
            assert_eq!(old.nack(&claim(&old, 1), Duration::ZERO).unwrap(), 1);
        }
        assert_eq!(claim(&old, 9), [1, 2, 3]);
        old.ack(&[1]).and_then(|_| old.nack(&[3], HOUR)).unwrap();
        log.consumer("billing", ConsumerOptions::new().hold(true)).unwrap().commit(4).unwrap();
        log.archive().unwrap();
        assert_eq!(positions(&place.restored(site, RestoreTo::End)), []);

        let (heir, report) = place.rehearsed_and_restored(site, RestoreTo::TakeOver.into());
        assert_eq!((report.consumers, report.moved_back.len()), (2, 0));
        let summary = |log: &Log| {
            let mut consumers = log.status().unwrap().consumers;
            consumers
                .iter_mut()
                .flat_map(|consumer| &mut consumer.lag)
                .for_each(|lag| lag.age = Duration::ZERO);
            format!("{consumers:?}")
        };
        assert_eq!(summary(&heir), summary(&log));
        let new = heir.group("workers", ConsumerOptions::new().create(false)).unwrap();
        assert_eq!(
            (new.pending().unwrap(), new.dead().unwrap()),
            (old.pending().unwrap(), old.dead().unwrap())
        );
        assert_eq!(heir.trim(everything()).unwrap().earliest_position, 0);

        // New records wait behind those of the old log that have their key.
        ["leased", "delayed", "other"].into_iter().for_each(|key| _ = append(&heir, key));
        assert_eq!(claim(&new, 9), [7]);
        new.ack(&[2, 3]).and_then(|_| new.requeue(&[0])).unwrap();
        assert_eq!(claim(&new, 9), [0, 4, 6]);
    });
}

#[test]
fn every_change_is_carried_without_records_and_an_idle_log_uploads_nothing() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 1);
        let group = || log.group("b", ConsumerOptions::new()).unwrap();
        let changes: [&dyn Fn(); 7] = [
            &|| commit(&log, "a", 5),
            &|| drop(claim(&group(), 3)),
            &|| drop(claim(&group(), 3)),
            &|| group().seek(1).unwrap(),
            &|| log.consumer("a", ConsumerOptions::new()).unwrap().seek(2).unwrap(),
            &|| log.delete_consumer("a").unwrap(),
            &|| log.delete_consumer("b").unwrap(),
        ];
        for change in changes {
            change();
            log.archive().unwrap();
            let names = place.names();
            log.archive().and_then(|_| place.open(site, Mode::Maintain).archive()).unwrap();
            assert_eq!(place.names(), names);
            assert_eq!(
                positions(&place.rehearsed_and_restored(site, with_consumers(RestoreTo::End)).0),
                positions(&log)
            );
        }
        assert_eq!(place.names_ending(".bookmarks").len(), changes.len());
    });
}

#[test]
fn a_waiter_uploads_no_bookmarks_and_a_running_archiver_does() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fill(&log, 1, 10, 100);
        commit(&log, "billing", 5);
        log.wait_archived(9, None).unwrap();
        assert_eq!(place.names_ending(".bookmarks").len(), 0);
        log.start_archiver(Duration::from_millis(2)).unwrap();
        eventually(|| place.count_objects() == 3);
        commit(&log, "billing", 7);
        eventually(|| place.count_objects() == 4);
        log.close().unwrap();
        assert_eq!((archived_position(site, place), place.names().len()), (7, 6));
    });
}

#[test]
fn a_restore_to_an_earlier_point_moves_bookmarks_back_and_says_so() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 3);
        commit(&log, "ahead", 25);
        commit(&log, "behind", 5);
        let group = log.group("workers", ConsumerOptions::new()).unwrap();
        group.ack(&claim(&group, 28)[..8]).unwrap();
        log.archive().unwrap();
        let (restored, report) = place.rehearsed_and_restored(site, with_consumers(RestoreTo::Before(15)));
        assert_eq!(report.moved_back, ["ahead", "workers"]);
        assert_eq!(
            positions(&restored),
            [("ahead".into(), 10), ("behind".into(), 5), ("workers".into(), 10)]
        );
        let pending = restored.group("workers", ConsumerOptions::new()).unwrap().pending().unwrap();
        assert_eq!(Vec::from_iter(pending.iter().map(|pending| pending.position)), [8, 9]);
        assert!(
            restored
                .status()
                .unwrap()
                .problems(Check::new())
                .concat()
                .contains("moved back from position 25")
        );
    });
}

/// The archive then has `billing` at 30, and only the records before 10, because the fold meets damage there.
fn archive_a_bookmark_ahead_of_the_records(site: &Site, place: &Place) {
    let log = place.writer(site);
    fold_tens(&log, 1);
    fill(&log, 20, 1, 1000);
    commit(&log, "billing", 30);
    drop(log);
    rot_record(site, 10, 1000);
    assert_fails!(place.open(site, Mode::Maintain).archive(), Error::Corrupt { .. });
}

#[test]
fn a_bookmark_that_is_ahead_of_the_archive_skips_no_record_of_any_later_owner() {
    on_directory(|site, place| {
        archive_a_bookmark_ahead_of_the_records(site, place);
        let (first, report) = place.rehearsed_and_restored(site, RestoreTo::TakeOver.into());
        assert_eq!((positions(&first)[0].1, report.moved_back.len()), (10, 1));
        fill(&first, 3, 10, 100);
        first.wait_archived(39, None).unwrap();
        assert_eq!(positions(&place.rehearsed_and_restored(site, RestoreTo::TakeOver.into()).0)[0].1, 10);
    });
}

#[test]
fn a_fenced_owner_cannot_change_the_bookmarks_although_its_upload_was_under_way() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fill(&log, 1, 10, 100);
        commit(&log, "billing", 3);
        log.archive().unwrap();
        commit(&log, "billing", 9);
        let (heir, heirs_place) = (site.beside("heir"), place.clone());
        let overtaken = meddling(place, move |name, put| {
            if name.ends_with(".bookmarks") {
                heirs_place.archive().restore(&heir.path, RestoreTo::TakeOver).unwrap();
            }
            put()
        });
        let old = site.options().mode(Mode::Maintain).connector(overtaken).open(&site.path).unwrap();
        assert_fails!(old.archive(), Error::Fenced { .. });
        assert_eq!(place.names_ending(".bookmarks").len(), 2);
        place.archive().prune(Duration::ZERO, false).unwrap();
        assert_eq!(archived_position(site, place), 3);
    });
}

#[test]
fn an_archiver_that_was_paused_does_not_bring_older_bookmarks_back() {
    on_directory(|site, place| {
        let log = Arc::new(place.writer(site));
        fill(&log, 1, 10, 100);
        commit(&log, "billing", 9);
        let (other, is_first) = (log.clone(), AtomicBool::new(true));
        let paused = meddling(place, move |_, put| {
            if is_first.swap(false, SeqCst) {
                other.consumer("billing", ConsumerOptions::new()).unwrap().seek(2).unwrap();
                other.archive().unwrap();
            }
            put()
        });
        site.options().mode(Mode::Maintain).connector(paused).open(&site.path).unwrap().archive().unwrap();
        assert_eq!(archived_position(site, place), 2);
    });
}

#[test]
fn a_prune_keeps_only_the_newest_bookmarks_and_a_fold_replaces_damaged_ones() {
    on_directory(|site, place| {
        let log = place.writer(site);
        for position in 0..3 {
            commit(&log, "billing", position);
            fold_tens(&log, 1);
        }
        fold_tens(&log, 2);
        log.trim(everything()).unwrap();
        assert_eq!(log.prune_archive(firmlog::Prune::new(Duration::ZERO)).unwrap().earliest_position, 40);
        let [name] = &place.names_ending(".bookmarks")[..] else { panic!("{:?}", place.names()) };
        assert_eq!(archived_position(site, place), 2);

        flip(&Path::new(&place.url).join(name), 30);
        assert!(log.verify_archive(quietly).unwrap().findings[0].to_string().contains(name));
        let refused = place.archive().restore(site.beside("heir").path, RestoreTo::TakeOver);
        assert!(assert_fails!(refused, Error::Corrupt { .. }).contains("restore without consumers"));
        place.restored(site, RestoreTo::End);
        log.archive().unwrap();
        assert!(log.verify_archive(quietly).unwrap().ok());
        assert_eq!(archived_position(site, place), 2);
    });
}

#[test]
fn a_prune_keeps_what_a_holding_consumer_would_need_after_a_take_over() {
    on_directory(|site, place| {
        let log = place.writer(site);
        let billing = log.consumer("billing", ConsumerOptions::new().hold(true)).unwrap();
        fold_tens(&log, 3);
        billing.commit(30).and_then(|()| log.trim(everything())).unwrap();
        let prune = || log.prune_archive(firmlog::Prune::new(Duration::ZERO)).unwrap().earliest_position;
        assert_eq!(prune(), 0);
        fold_tens(&log, 1);
        assert_eq!(prune(), 30);
    });
}

#[test]
fn a_damaged_bookmark_of_a_later_owner_skips_no_record_either() {
    on_directory(|site, place| {
        archive_a_bookmark_ahead_of_the_records(site, place);
        let heir = site.beside("later-owner");
        place.archive().restore(&heir.path, RestoreTo::TakeOver).unwrap();
        let log = place.open(&heir, Mode::Append);
        fs::write(heir.path.join("consumers/billing.consumer"), "damaged").unwrap();
        fold_tens(&log, 3);
        assert_eq!(archived_position(site, place), 10);
    });
}

#[test]
fn a_damaged_bookmark_stays_as_the_archive_has_it_and_holds_up_no_other() {
    on_directory(|site, place| {
        let log = place.writer(site);
        fill(&log, 1, 10, 100);
        commit(&log, "known", 4);
        log.archive().unwrap();
        ["known", "new", "sound"].into_iter().for_each(|name| commit(&log, name, 8));
        for name in ["known", "new"] {
            fs::write(site.path.join(format!("consumers/{name}.consumer")), "damaged").unwrap();
        }
        log.archive().unwrap();
        let heir = place.restored(site, RestoreTo::TakeOver);
        assert_eq!(positions(&heir), [("known".into(), 4), ("new".into(), 0), ("sound".into(), 8)]);
    });
}

#[test]
fn bookmarks_that_cannot_be_uploaded_keep_no_record_out_and_fail_the_check() {
    on_directory(|site, place| {
        fill(&place.writer(site), 1, 10, 100);
        let refusing = meddling(place, |name, put| !name.ends_with(".bookmarks") && put());
        let log = site.options().connector(refusing).open(&site.path).unwrap();
        commit(&log, "billing", 4);
        assert_fails!(log.archive(), Error::Archive { .. });
        assert_eq!(log.archived_position().unwrap(), 10);
        let problems = || log.status().unwrap().problems(Check::new()).concat();
        assert!(problems().contains("not the consumers"));
        log.wait_archived(log.append(b"more").unwrap(), None).unwrap();
        assert!(problems().contains("not the consumers"), "a waiter's fold does not try them");
        place.open(site, Mode::Maintain).archive().unwrap();
        assert_eq!(problems(), "");
    });
}

#[test]
fn workers_that_are_stopped_at_any_moment_hold_up_no_fold() {
    let worker = role("worker", |site, parent| {
        let log = site.open(Mode::Read);
        let group = log.group("workers", ConsumerOptions::new()).unwrap();
        let consumer = log.consumer("billing", ConsumerOptions::new()).unwrap();
        parent.say("working");
        loop {
            group.ack(&claim(&group, 2)).and_then(|_| group.seek(0)).and_then(|()| consumer.seek(0)).unwrap();
        }
    });
    on_directory(|site, place| {
        let log = place.writer(site);
        fold_tens(&log, 1);
        let mut child = worker.start(site);
        child.expect("working");
        for _ in 0..10 {
            child.pause();
            fold_tens(&log, 1);
            child.resume();
            std::thread::sleep(Duration::from_millis(2));
        }
        child.kill();
        child.wait();
        assert_eq!(positions(&place.restored(site, RestoreTo::TakeOver)).len(), 2);
    });
}

/// `make soak` runs this with far more of both.
#[test]
fn many_consumers_and_pending_records_are_carried_beside_a_waiter() {
    on_directory(carry_many);
}

fn carry_many(site: &Site, place: &Place) {
    let consumers = setting("FIRMLOG_TEST_CONSUMERS", 20).min(limits::CONSUMERS as u64 - 1);
    let pending = setting("FIRMLOG_TEST_PENDING", 16_000);
    let log = place.options(site).open(&site.path).unwrap();
    log.set_archive(Some(&place.url)).unwrap();
    fill(&log, pending / 1000, 1000, 16);
    let group = log.group("workers", ConsumerOptions::new()).unwrap();
    (0..pending / 1000).for_each(|_| assert_eq!(claim(&group, 1000).len(), 1000));
    // With every other record delayed, no two neighbours are alike.
    group.nack(&Vec::from_iter((0..pending).step_by(2)), HOUR).unwrap();
    (0..consumers)
        .for_each(|number| drop(log.consumer(&format!("c{number}"), ConsumerOptions::new()).unwrap()));

    let timed = |work: &dyn Fn()| Some(Instant::now()).inspect(|_| work()).unwrap().elapsed();
    let [changed, idle] = [(); 2].map(|()| timed(&|| _ = log.archive().unwrap()));
    let bytes = fs::metadata(Path::new(&place.url).join(&place.names_ending(".bookmarks")[0])).unwrap().len();
    assert!(bytes < 20 * consumers + 34 * pending, "{bytes}");
    let wait = || timed(&|| log.wait_archived(log.append(b"more").unwrap(), Some(PATIENCE)).unwrap());
    let mut alone = Vec::from_iter((0..21).map(|_| wait()));
    group.ack(&[1]).and_then(|_| log.start_archiver(HOUR)).unwrap();
    let mut beside = Vec::from_iter((0..21).map(|_| wait()));
    eventually(|| place.names_ending(".bookmarks").len() == 2 && log.archive().is_ok());
    let heir = site.beside("heir");
    let restore = timed(&|| drop(place.archive().restore(&heir.path, RestoreTo::TakeOver).unwrap()));
    let heir = heir.open(Mode::Read);
    assert_eq!(positions(&heir).len() as u64, consumers + 1);
    assert!(
        heir.group("workers", ConsumerOptions::new()).unwrap().pending().unwrap() == group.pending().unwrap()
    );
    [&mut alone, &mut beside].into_iter().for_each(|waits| waits.sort());
    figure(&format!(
        "{consumers} consumers, {pending} pending: {bytes} bytes, fold {changed:?}, idle fold {idle:?}, take-over \
         {restore:?}; a waiter's median {:?} alone and {:?} beside a survey",
        alone[10], beside[10]
    ));
}
