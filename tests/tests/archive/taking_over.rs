//! Promoting another log, and stopping the old one.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{fs, thread};

use firmlog::{Error, Log, Mode, RestoreTo};
use firmlog_tests::{
    Line, PATIENCE, S3Server, Site, assert_fails, assert_holds, block_on, each_backend, figure, fill,
    let_others_block, payload, read_all, role, tag_of,
};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::place::{
    Place, assert_history, eventually, everything, everywhere, fold_tens, on_directory, quietly,
};

#[test]
fn the_old_owner_is_fenced_and_stays_stopped() {
    everywhere(|site, place| {
        let old = place.writer(site);
        fold_tens(&old, 2);
        let new = place.restored(site, RestoreTo::TakeOver);
        old.append(b"on this drive only").unwrap();
        assert_fails!(old.wait_archived(20, None), Error::Fenced { by } if *by == new.id());
        assert_fails!(old.append(b"late"), Error::Fenced { .. });
        assert_fails!(old.submit(b"late"), Error::Fenced { .. });
        old.wait_archived(19, None).unwrap();
        old.close().unwrap();
        assert_fails!(place.options(site).open(&site.path), Error::Fenced { .. });
        let old = place.open(site, Mode::Maintain);
        assert_fails!(old.set_archive(None), Error::Fenced { .. });
        assert_eq!((read_all(&old).len(), old.status().unwrap().fenced_by), (21, Some(new.id())));
        assert_eq!(old.trim(everything()).unwrap().earliest_position, 20);

        fold_tens(&new, 2);
        new.trim(everything()).unwrap();
        assert_history(&new, 0..40);
        assert_eq!(new.verify_archive(quietly).unwrap().id, Some(new.id()));
        assert_eq!(
            place.restored(site, RestoreTo::Before(20)).status().unwrap().origin.unwrap().id,
            old.id()
        );
    });
}

#[test]
fn an_idle_archiver_beside_the_writer_notices_the_fence_and_stops_the_writer() {
    on_directory(|site, place| {
        fold_tens(&place.writer(site), 1);
        let (writer, archiver) = (site.writer(), place.open(site, Mode::Maintain));
        archiver.start_archiver(Duration::from_millis(5)).unwrap();
        place.restored(site, RestoreTo::TakeOver);
        eventually(|| writer.status().unwrap().stopped.is_some());
        assert_fails!(writer.append(b"late"), Error::Fenced { .. });
    });
}

#[test]
fn a_fence_outlives_every_prune_and_a_second_take_over_fences_the_first() {
    on_directory(|site, place| {
        fold_tens(&place.writer(site), 1);
        // As if it had crashed between its last upload and its watermark.
        let control = site.path.join("firmlog.control");
        fill(&site.writer(), 1, 10, 100);
        let stale = fs::read(&control).unwrap();
        place.open(site, Mode::Maintain).archive().unwrap();
        fs::write(&control, stale).unwrap();

        let [first, second] = [(); 2].map(|()| place.restored(site, RestoreTo::TakeOver));
        fold_tens(&second, 2);
        assert_eq!(place.archive().prune(Duration::ZERO, false).unwrap().earliest_position, 30);
        for old in [place.open(site, Mode::Append), first] {
            old.append(b"late").unwrap();
            assert_fails!(old.archive(), Error::Fenced { .. });
        }
        assert_eq!(place.count_objects(), 3);
        assert_holds(&place.restored(site, RestoreTo::End), 30..40);
    });
}

/// Appends from several threads, and names every record that `wait_archived` confirms.
fn own(site: &Site, parent: &Line) {
    let log = &Place::hear(parent).open(site, Mode::Append);
    let round: u64 = parent.hear();
    thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                for tag in round << 40 | thread << 32.. {
                    let confirm = |position| log.wait_archived(position, None).map(|()| position);
                    match log.append(&payload(tag, 200)).and_then(confirm) {
                        Ok(position) => parent.say(format!("{position} {tag}")),
                        Err(Error::Fenced { .. }) => return,
                        Err(Error::OutcomeUnknown { cause, .. })
                            if matches!(*cause, Error::Fenced { .. }) =>
                        {
                            return;
                        }
                        Err(error) => return parent.say(error),
                    }
                }
            });
        }
    });
}

fn assert_has(log: &Log, confirmed: &BTreeMap<u64, u64>, round: u64) {
    let tags: BTreeMap<_, _> =
        read_all(log).iter().map(|record| (record.position, tag_of(&record.data))).collect();
    for (position, tag) in confirmed {
        assert_eq!(tags.get(position), Some(tag), "position {position} after round {round}");
    }
}

/// 50 rounds kill the owner and delete its folder. As many leave it running.
#[test]
fn no_confirmed_record_is_lost_in_a_hundred_take_overs() {
    let owner = role("owner", own);
    let Some(server) = S3Server::or_skip() else { return };
    let mut total = 0;
    each_backend(|site| {
        let mut random = SmallRng::seed_from_u64(8);
        // Every take-over downloads the whole chain, so there is a new one every ten rounds.
        for chain in 0..5 {
            let place = Place::on(&server, &format!("logs/{}/{chain}", site.io));
            let (mut site, mut confirmed) = (site.beside(&format!("{chain}")), BTreeMap::new());
            drop(place.writer(&site));
            for round in 0..10 {
                let mut child = owner.start(&site);
                place.tell(&child);
                child.say(round);
                let mut lines: Vec<String> = (0..random.random_range(1..12)).map(|_| child.hear()).collect();
                thread::sleep(Duration::from_micros(random.random_range(0..5000)));
                let is_killed = round % 2 == 0;
                if is_killed {
                    child.kill();
                    child.wait();
                    fs::remove_dir_all(&site.path).unwrap();
                }
                site = site.beside(&format!("{chain}-{round}"));
                place.archive().restore(&site.path, RestoreTo::TakeOver).unwrap();
                // An owner that runs on ends by itself, once all its threads are fenced.
                lines.extend(std::iter::from_fn(|| child.listen()));
                assert!(is_killed || child.wait().success());
                for line in lines {
                    let pair =
                        line.split_once(' ').and_then(|(at, tag)| at.parse().ok().zip(tag.parse().ok()));
                    let (position, tag) = pair.unwrap_or_else(|| panic!("{line}"));
                    assert_eq!(
                        confirmed.insert(position, tag),
                        None,
                        "position {position} was confirmed twice"
                    );
                }
                assert_has(&site.open(Mode::Read), &confirmed, round);
            }
            total += confirmed.len();
        }
    });
    figure(&format!("{total} confirmed records, none lost"));
}

#[test]
fn a_verification_meets_the_fence_and_followers_are_told() {
    on_directory(|site, place| {
        let old = place.writer(site);
        fold_tens(&old, 1);
        place.restored(site, RestoreTo::TakeOver);
        let follower = place.open(site, Mode::Read);
        assert_fails!(follower.verify_archive(quietly), Error::Fenced { .. });
        thread::scope(|scope| {
            let waiter = scope.spawn(|| follower.read(Some(10)).unwrap().wait(Some(PATIENCE)));
            let_others_block();
            assert_fails!(old.verify_archive(quietly), Error::Fenced { .. });
            assert_fails!(waiter.join().unwrap(), Error::Fenced { .. });
        });
        assert_fails!(old.append(b"late"), Error::Fenced { .. });
        assert_fails!(block_on(follower.read(Some(10)).unwrap().wait_async()), Error::Fenced { .. });
        assert!(!follower.read(Some(10)).unwrap().wait(Some(Duration::ZERO)).unwrap());
        assert_holds(&follower, 0..10);
    });
}

#[test]
fn the_new_owner_has_the_newest_policy_although_no_record_followed_it() {
    on_directory(|site, place| {
        let (mut log, [mut tight, mut loose]) = (place.writer(site), [firmlog::Retention::new(None); 2]);
        (tight.max_records, loose.max_age) = (Some(2), Some(Duration::from_secs(30 * 86_400)));
        log.set_retention(tight).unwrap();
        fold_tens(&log, 1);
        for policy in [Some(loose), None] {
            policy.map_or_else(|| log.clear_retention(), |policy| log.set_retention(policy)).unwrap();
            log.archive().unwrap();
            let objects = place.count_objects();
            log.archive().unwrap();
            assert_eq!(place.count_objects(), objects);
            log = place.restored(site, RestoreTo::TakeOver);
            assert_eq!(log.retention().unwrap(), policy);
            assert_holds(&log, 0..10);
        }
    });
}
