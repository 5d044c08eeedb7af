//! Workers in processes of their own, which race and are paused.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::thread::sleep;
use std::time::{Duration, Instant};

use firmlog::disk::{self, Access, Caching, Lock};
use firmlog::{Batch, Mode};
use firmlog_tests::{Child, PATIENCE, each_backend, fill, role};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::{HOUR, NOW, plain};

fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.pid() as i32), signal).unwrap();
}

#[test]
fn workers_that_are_paused_at_random_get_each_record_once_and_each_key_in_order() {
    const RECORDS: u64 = 3000;
    let worker = role("worker", |site, parent| {
        let log = site.open(Mode::Read);
        let group = log.group("workers", plain()).unwrap();
        let path = site.path.with_file_name("processed");
        let mut processed = fs::File::options().create(true).append(true).open(path).unwrap();
        parent.say("ready");
        loop {
            for claim in group.claim("worker", 2, HOUR, None).unwrap() {
                processed.write_all(&claim.position.to_le_bytes()).unwrap();
                assert_eq!((claim.deliveries, group.ack(&[claim.position]).unwrap()), (1, 1));
            }
        }
    });
    each_backend(|site| {
        let (log, mut rng) = (site.writer(), SmallRng::seed_from_u64(1));
        let group = log.group("workers", plain().ordered(true)).unwrap();
        let workers =
            [(); 4].map(|()| Some(worker.start(site)).inspect(|child| child.expect("ready")).unwrap());
        let letters: Vec<[u8; 1]> = (0..RECORDS).map(|_| [rng.random_range(0..12)]).collect();
        let keys: Vec<_> = letters.iter().map(|key| Some(&key[..])).collect();
        log.append_batch(Batch::new(&letters).keys(&keys)).unwrap();
        let started = Instant::now();
        while group.lag().unwrap().records > 0 {
            assert!(started.elapsed() < PATIENCE, "the workers are stuck");
            let paused = &workers[rng.random_range(0..4)];
            signal(paused, Signal::SIGSTOP);
            sleep(Duration::from_millis(rng.random_range(0..30)));
            signal(paused, Signal::SIGCONT);
            sleep(Duration::from_micros(rng.random_range(0..5000)));
        }
        let (bytes, mut last) = (fs::read(site.path.with_file_name("processed")).unwrap(), BTreeMap::new());
        let processed: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        for &position in &processed {
            assert!(
                last.insert(letters[position as usize], position) < Some(position),
                "{position} came late"
            );
        }
        assert_eq!(BTreeSet::from_iter(processed), (0..RECORDS).collect());
    });
}

#[test]
fn a_claim_keeps_its_timeout_while_a_paused_worker_has_the_lock() {
    each_backend(|site| {
        let log = site.writer();
        fill(&log, 1, 2, 8);
        let group = log.group("workers", plain()).unwrap();
        group.claim("one", 1, HOUR, NOW).unwrap();
        // A signal would hardly ever meet a worker in the microseconds for which it has the lock.
        let folder = disk::real(&site.path.join("consumers")).unwrap();
        let paused = folder.open("workers.group", Access::Write, Caching::Cached).unwrap();
        assert!(paused.try_lock(Lock::Journal).unwrap());
        // Without its timeout, a claim would fail with `Error::Locked` after a minute.
        for timeout in [NOW, Some(Duration::from_millis(150))] {
            assert_eq!(group.claim("two", 1, HOUR, timeout).unwrap(), []);
        }
        assert_eq!((group.pending().unwrap().len(), log.status().unwrap().consumers[0].pending), (1, 1));
        drop(paused);
        assert_eq!(group.claim("two", 1, HOUR, NOW).unwrap().len(), 1);
    });
}
