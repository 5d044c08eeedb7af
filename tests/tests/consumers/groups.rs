//! Workers that wait, fall behind and die.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use firmlog::{Claim, Error, Group, Mode, Result, Trim, limits};
use firmlog_tests::{Child, PATIENCE, assert_fails, each_backend, figure, fill, role, tag_of};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::{HOUR, NOW, holding, plain, wait_until};

/// What a claim without a timeout returns, if `event` happens while it waits.
fn claim_during(group: &Group, event: impl FnOnce()) -> Result<Vec<(u64, u32)>> {
    let outcome = |claim: Claim| (tag_of(&claim.data), claim.deliveries);
    thread::scope(|scope| {
        let (sender, task) = mpsc::channel();
        let waiter = scope.spawn(move || {
            sender.send(nix::unistd::gettid()).unwrap();
            group.claim("waiter", 9, HOUR, None)
        });
        let call = format!("/proc/self/task/{}/syscall", task.recv().unwrap());
        let sleeps = |call: String| call.starts_with(&format!("{} ", libc::SYS_futex));
        wait_until("the claim sleeps", || {
            waiter.is_finished() || fs::read_to_string(&call).is_ok_and(sleeps)
        });
        event();
        Ok(waiter.join().unwrap()?.into_iter().map(outcome).collect())
    })
}

#[test]
fn a_waiting_claim_ends_with_an_append_the_end_of_a_lease_or_its_timeout() {
    each_backend(|site| {
        let (log, other) = (site.writer(), site.open(Mode::Read));
        let group = other.group("workers", plain()).unwrap();
        assert_eq!(group.claim("one", 1, HOUR, Some(Duration::from_millis(20))).unwrap(), []);
        assert_eq!(claim_during(&group, || fill(&log, 1, 1, 100)).unwrap(), [(0, 1)]);
        fill(&log, 1, 1, 100);
        group.claim("one", 1, Duration::from_millis(150), NOW).unwrap();
        assert_eq!(claim_during(&group, || {}).unwrap(), [(1, 2)]);
    });
}

#[test]
fn a_waiting_claim_notices_what_others_do_to_its_group() {
    each_backend(|site| {
        let (log, other) = (site.writer(), site.open(Mode::Read));
        let [ours, theirs] = [&log, &other].map(|log| log.group("workers", plain()).unwrap());
        fill(&log, 1, 1, 100);
        ours.claim("one", 1, HOUR, NOW).unwrap();
        let give_back = || drop(ours.extend("one", &[0], limits::MIN_PERIOD).unwrap());
        assert_eq!(claim_during(&theirs, give_back).unwrap(), [(0, 2)]);
        assert_eq!(claim_during(&theirs, || ours.seek(0).unwrap()).unwrap(), [(0, 1)]);
        assert_fails!(claim_during(&theirs, || ours.delete().unwrap()), Error::NoConsumer { .. });
    });
}

#[test]
fn closing_the_log_ends_a_waiting_claim() {
    each_backend(|site| {
        for mode in [Mode::Append, Mode::Read] {
            let log = site.open(mode);
            let group = log.group("workers", plain()).unwrap();
            assert_fails!(claim_during(&group, || log.close().unwrap()), Error::Closed);
            assert_fails!(group.ack(&[]), Error::Closed);
        }
    });
}

#[test]
fn the_pending_list_is_bounded_and_a_full_one_is_stored_whole() {
    let (folder, limit) = (firmlog_tests::scratch(), limits::PENDING_RECORDS);
    let log = firmlog::Log::open(folder.path()).unwrap();
    fill(&log, 1, limit as u64 + 10, 8);
    let group = log.group("workers", plain()).unwrap();
    assert_eq!(group.claim("é", usize::MAX, HOUR, NOW).unwrap().len(), limit);
    let message = assert_fails!(group.claim("two", 1, HOUR, NOW), Error::TooLarge { .. });
    assert!(message.contains("acknowledge") && !message.contains("written"), "{message}");
    let other = firmlog::Options::new().mode(Mode::Read).open(folder.path()).unwrap();
    let pending = other.group("workers", plain()).unwrap().pending().unwrap();
    assert!(pending.len() == limit && pending.iter().all(|pending| pending.worker == "é"));
    group.ack(&[5, 6]).unwrap();
    assert_eq!(group.claim("two", 9, HOUR, NOW).unwrap().len(), 2);
}

#[test]
fn bad_arguments_change_nothing() {
    each_backend(|site| {
        let log = site.writer();
        fill(&log, 1, 3, 8);
        let group = log.group("workers", plain()).unwrap();
        group.claim("one", 1, HOUR, NOW).unwrap();
        let before = group.pending().unwrap();
        for (worker, count, lease) in
            [("", 1, HOUR), ("one", 0, HOUR), ("one", 1, Duration::ZERO), ("one", 1, Duration::MAX)]
        {
            assert_fails!(group.claim(worker, count, lease, NOW), Error::InvalidArgument(_));
        }
        assert_fails!(
            group.claim(&"w".repeat(limits::WORKER_NAME_BYTES + 1), 1, HOUR, NOW),
            Error::TooLarge { .. }
        );
        assert_fails!(group.ack(&[0, 1]), Error::InvalidArgument(_));
        assert_eq!(group.pending().unwrap(), before);
    });
}

#[test]
fn four_workers_killed_at_random_leave_no_record_unprocessed() {
    const KILLS: u64 = 100;
    const RECORDS_A_KILL: u64 = 20;
    let worker = role("worker", |site, parent| {
        let log = site.open(Mode::Read);
        let group = log.group("workers", plain()).unwrap();
        let path = site.path.with_file_name("processed");
        let mut processed = fs::File::options().create(true).append(true).open(path).unwrap();
        parent.say("ready");
        loop {
            for claim in group.claim("worker", 5, Duration::from_millis(200), Some(PATIENCE)).unwrap() {
                processed.write_all(&tag_of(&claim.data).to_le_bytes()).unwrap();
                group.ack(&[claim.position]).unwrap();
            }
        }
    });
    each_backend(|site| {
        let (log, mut rng) = (site.rolling_writer(), SmallRng::seed_from_u64(1));
        let group = log.group("workers", holding()).unwrap();
        let start = || Some(worker.start(site)).inspect(|child| child.expect("ready")).unwrap();
        let mut workers = [(); 4].map(|()| start());
        let bury = |mut child: Child| {
            child.kill();
            assert_eq!(child.wait().code(), None, "a worker ended by itself");
        };
        for _ in 0..KILLS {
            let successor = start();
            fill(&log, 1, RECORDS_A_KILL, 1000);
            thread::sleep(Duration::from_micros(rng.random_range(0..4000)));
            bury(std::mem::replace(&mut workers[rng.random_range(0..4)], successor));
            log.trim(Trim::new().max_records(0)).unwrap();
        }
        wait_until("all is acknowledged", || group.lag().unwrap().records == 0);
        workers.into_iter().for_each(bury);
        let bytes = fs::read(site.path.with_file_name("processed")).unwrap();
        let processed = bytes.as_chunks().0;
        assert_eq!(
            BTreeSet::from_iter(processed.iter().copied().map(u64::from_le_bytes)),
            (0..KILLS * RECORDS_A_KILL).collect()
        );
        figure(&format!("{} deliveries of {} records", processed.len(), KILLS * RECORDS_A_KILL));
    });
}
