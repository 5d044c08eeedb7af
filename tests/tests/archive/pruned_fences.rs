//! A prune frees the numbers of old objects. An owner that was fenced must never win one of those.

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, RwLock, mpsc};
use std::thread;
use std::time::Duration;

use firmlog::{Archive, Error, Log, Mode, RestoreTo};
use firmlog_tests::{
    Line, PATIENCE, S3Server, Site, assert_fails, each_backend, figure, fill, payload, read_all, role, tag_of,
};
use nix::sys::signal::{Signal, raise};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::meddling::meddling;
use crate::place::{Place, fold_tens, on_directory};

/// A second archiver uploads one object, and is gone before it has stored the watermark.
fn upload_and_die(site: &Site, place: &Place) {
    let dying = meddling(place, |_, put| {
        assert!(put());
        std::panic::resume_unwind(Box::new(()))
    });
    let archiver = site.options().mode(Mode::Maintain).connector(dying).open(&site.path).unwrap();
    assert!(thread::scope(|scope| scope.spawn(|| archiver.archive()).join().is_err()));
}

fn take_over_fold_and_prune(site: &Site, place: &Place) -> Log {
    let new = place.restored(site, RestoreTo::TakeOver);
    fold_tens(&new, 1);
    place.archive().prune(Duration::ZERO, false).unwrap();
    new
}

#[test]
fn a_record_behind_a_pruned_fence_is_never_confirmed() {
    on_directory(|site, place| {
        let mut old = place.writer(site);
        // In the second round, the old owner's own fence is the object before the freed number.
        for (site, folds) in [(site.clone(), 1), (site.beside("restored-0"), 0)] {
            fold_tens(&old, folds);
            old.archive().unwrap();
            fill(&old, 1, 10, 100);
            upload_and_die(&site, place);
            let new = take_over_fold_and_prune(&site, place);
            let position = old.append(b"not in the new log").unwrap();
            assert_fails!(old.wait_archived(position, Some(PATIENCE)), Error::Fenced { by } if *by == new.id());
            old = new;
        }
    });
}

#[test]
fn an_owner_that_is_paused_between_its_check_and_its_put_is_fenced() {
    on_directory(|site, place| {
        fold_tens(&place.writer(site), 1);
        let (paused_site, paused_place, is_first) = (site.clone(), place.clone(), AtomicBool::new(true));
        let paused = meddling(place, move |_, put| {
            if is_first.swap(false, SeqCst) {
                upload_and_die(&paused_site, &paused_place);
                take_over_fold_and_prune(&paused_site, &paused_place);
            }
            put()
        });
        let old = site.options().connector(paused).open(&site.path).unwrap();
        fill(&old, 1, 10, 100);
        assert_fails!(old.archive(), Error::Fenced { .. });
    });
}

#[test]
fn an_object_that_a_dead_owner_left_behind_a_pruned_fence_is_never_adopted() {
    on_directory(|site, place| {
        let old = place.writer(site);
        fold_tens(&old, 1);
        fill(&old, 1, 10, 100);
        upload_and_die(site, place);
        let late = fs::read(place.object(2)).unwrap();
        take_over_fold_and_prune(site, place);
        fs::write(place.object(2), late).unwrap();
        assert_fails!(old.archive(), Error::Fenced { .. });
        assert_eq!(site.open(Mode::Read).archived_position().unwrap(), 10);
    });
}

#[test]
fn an_upload_that_came_just_before_the_fence_still_counts() {
    on_directory(|site, place| {
        fold_tens(&place.writer(site), 1);
        let (new_site, new_place) = (site.beside("new"), place.clone());
        let overtaken = meddling(place, move |_, put| {
            put() && new_place.archive().restore(&new_site.path, RestoreTo::TakeOver).is_ok()
        });
        let old = site.options().connector(overtaken).open(&site.path).unwrap();
        old.wait_archived(old.append(b"in both logs").unwrap(), Some(PATIENCE)).unwrap();
        assert_eq!(read_all(&site.beside("new").writer()).len(), 11);
    });
}

/// Folds again and again. Once it is told to, it dies right after its next upload.
fn second_archiver(site: &Site, parent: &Line) {
    let is_doomed = Arc::new(AtomicBool::new(false));
    let doom = is_doomed.clone();
    let connector = meddling(&Place::hear(parent), move |_, put| {
        let is_new = put();
        if is_new && doom.load(SeqCst) {
            raise(Signal::SIGKILL).unwrap();
        }
        is_new
    });
    let log = site.options().mode(Mode::Maintain).connector(connector).open(&site.path).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            while !matches!(log.archive(), Err(Error::Fenced { .. })) {
                thread::sleep(Duration::from_millis(2));
            }
        });
        parent.expect("die");
        is_doomed.store(true, SeqCst);
        parent.say("doomed");
    });
}

/// Appends until the log is fenced, and sends each position and tag that `wait_archived` confirms.
fn serve(log: &Log, first_tag: u64, pause: &RwLock<()>, confirmed: &mpsc::Sender<(u64, u64)>) {
    for tag in first_tag.. {
        let _running = pause.read().unwrap();
        let confirm = |position| log.wait_archived(position, Some(PATIENCE)).map(|()| position);
        match log.append(&payload(tag, 200)).and_then(confirm) {
            Ok(position) => confirmed.send((position, tag)).unwrap(),
            // A prune was quicker than this thread.
            Err(Error::Trimmed { .. }) => {}
            Err(Error::Fenced { .. }) => return,
            Err(Error::OutcomeUnknown { cause, .. }) if matches!(*cause, Error::Fenced { .. }) => return,
            Err(error) => panic!("{error}"),
        }
    }
}

fn take_over(archive: &Archive, site: &Site) {
    while let Err(error) = archive.restore(&site.path, RestoreTo::TakeOver) {
        assert!(error.to_string().contains("run it again"), "{error}");
    }
}

/// Stops the threads of a round, also when the round fails.
struct Finish<'a>(&'a Log, &'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.1.store(true, SeqCst);
        if thread::panicking() {
            self.0.close().ok();
        }
    }
}

/// In each round the old owner runs on beside a second archiver, which is killed, and beside random prunes.
#[test]
fn no_confirmed_record_is_lost_in_two_hundred_take_overs_beside_prunes() {
    let archiver = role("archiver", second_archiver);
    let server = S3Server::or_skip();
    let (mut seed, mut checked) = (0, 0);
    each_backend(|site| {
        // Fences stay for ever and slow every listing, so there is a new chain every ten rounds.
        for chain in 0..10 {
            let place = match server.as_ref().filter(|_| chain == 0) {
                Some(server) => Place::on(server, &format!("logs/{}", site.io)),
                None => Place::beside(site, &format!("archive-{chain}")),
            };
            let mut site = site.beside(&format!("log-{chain}"));
            let (mut old, archive) = (place.writer(&site), place.archive());
            for _ in 0..10 {
                seed += 1;
                let (mut child, new_site) = (archiver.start(&site), site.beside(&format!("round-{seed}")));
                place.tell(&child);
                let random = Mutex::new(SmallRng::seed_from_u64(seed));
                let below = |end: u64| random.lock().unwrap().random_range(0..end);
                let (pause, is_over, (sender, confirmations)) =
                    (RwLock::new(()), AtomicBool::new(false), mpsc::channel());
                let (pause, sender, mut confirmed) = (&pause, &sender, BTreeMap::new());
                let new = thread::scope(|scope| {
                    let (_finish, old) = (Finish(&old, &is_over), &old);
                    for thread in 0..2 {
                        scope.spawn(move || serve(old, seed << 40 | thread << 32, pause, sender));
                    }
                    scope.spawn(|| {
                        while !is_over.load(SeqCst) {
                            archive.prune(Duration::from_millis(below(100)), false).unwrap();
                            thread::sleep(Duration::from_millis(below(30)));
                        }
                    });
                    confirmed.extend((0..=below(4)).map(|_| confirmations.recv_timeout(PATIENCE).unwrap()));

                    // In half of the rounds, the owner is idle from here until after the take-over.
                    let idle = (below(2) == 0).then(|| pause.write().unwrap());
                    child.say("die");
                    child.expect("doomed");
                    old.append(&payload(0, 200)).unwrap();
                    thread::sleep(Duration::from_micros(below(15_000)));
                    child.kill();
                    child.wait();

                    take_over(&archive, &new_site);
                    let new = place.open(&new_site, Mode::Append);
                    if below(4) > 0 {
                        fold_tens(&new, 1);
                        archive.prune(Duration::ZERO, false).unwrap();
                    }
                    drop(idle);
                    new
                });
                confirmed.extend(confirmations.try_iter());
                // The records before the new log's start were old enough for a prune.
                let wanted = confirmed.split_off(&new.earliest_position().unwrap());
                let tags: BTreeMap<_, _> =
                    read_all(&new).iter().map(|record| (record.position, tag_of(&record.data))).collect();
                for (position, tag) in &wanted {
                    assert_eq!(tags.get(position), Some(tag), "position {position} with seed {seed}");
                }
                checked += wanted.len();
                drop(std::mem::replace(&mut old, new));
                fs::remove_dir_all(std::mem::replace(&mut site, new_site).path).unwrap();
            }
        }
    });
    assert!(checked > 0);
    figure(&format!("{checked} confirmed records in {seed} rounds, none lost"));
}
